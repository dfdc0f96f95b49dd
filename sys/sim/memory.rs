//! Simulated allocations: poisoned when new, fenced by guard pages, and unmapped when freed.

use crate::sys::CUresult;
use once_cell::sync::OnceCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::os::fd::{AsRawFd, FromRawFd};

const POISON: u8 = 0xa5;
const POISON_BYTES: usize = 8 << 20;
/// No smaller than any system's page.
const GUARD_BYTES: usize = 64 << 10;
/// All that the driver promises.
const ALIGNMENT: usize = 256;
const CAPACITY: usize = 16 << 30;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Device,
    Pinned,
    /// A module's variable. The module owns the memory.
    Global,
}

struct Region {
    bytes: usize,
    kind: Kind,
    _mapping: Option<Mapping>,
}

#[derive(Default)]
pub struct Memory(BTreeMap<u64, Region>);

impl Memory {
    pub fn allocate(&mut self, bytes: usize, kind: Kind) -> Result<u64, CUresult> {
        if bytes == 0 {
            return Err(CUresult::INVALID_VALUE);
        }
        if bytes > CAPACITY.saturating_sub(self.bytes()) {
            return Err(CUresult::OUT_OF_MEMORY);
        }
        let usable = bytes.next_multiple_of(GUARD_BYTES);
        let mapping = Mapping::new(usable).ok_or(CUresult::OUT_OF_MEMORY)?;
        // Against the upper guard, so that an overrun faults early.
        let address =
            (mapping.start + GUARD_BYTES + usable - bytes.next_multiple_of(ALIGNMENT)) as u64;
        self.0.insert(address, Region { bytes, kind, _mapping: Some(mapping) });
        Ok(address)
    }

    pub fn add_global(&mut self, address: u64, bytes: usize) {
        self.0.insert(address, Region { bytes, kind: Kind::Global, _mapping: None });
    }

    pub fn free(&mut self, address: u64, kind: Kind) -> Result<(), CUresult> {
        self.0.get(&address).filter(|region| region.kind == kind).ok_or(CUresult::INVALID_VALUE)?;
        self.0.remove(&address);
        Ok(())
    }

    /// The kind of the one allocation that holds the whole range.
    pub fn find(&self, address: u64, bytes: usize) -> Result<Kind, CUresult> {
        let (start, region) =
            self.0.range(..=address).next_back().ok_or(CUresult::INVALID_VALUE)?;
        let inside = (address - start).saturating_add(bytes as u64) <= region.bytes as u64;
        inside.then_some(region.kind).ok_or(CUresult::INVALID_VALUE)
    }

    pub fn allocations(&self) -> usize {
        self.0.values().filter(|region| region.kind != Kind::Global).count()
    }

    pub fn bytes(&self) -> usize {
        self.0.values().map(|region| region.bytes).sum()
    }
}

struct Mapping {
    start: usize,
    bytes: usize,
}

impl Mapping {
    /// Private mappings of one poisoned file, so that a large heap costs only the pages it touches.
    fn new(usable: usize) -> Option<Self> {
        let file = poison_file()?.as_raw_fd();
        let bytes = usable + 2 * GUARD_BYTES;
        let private = libc::MAP_PRIVATE | libc::MAP_NORESERVE;
        let anonymous = private | libc::MAP_ANONYMOUS;
        // SAFETY: the kernel picks an unused range.
        let start =
            unsafe { libc::mmap(std::ptr::null_mut(), bytes, libc::PROT_NONE, anonymous, -1, 0) };
        let mapping = (start != libc::MAP_FAILED).then(|| Self { start: start as usize, bytes })?;
        for offset in (0..usable).step_by(POISON_BYTES) {
            let (at, length) =
                (mapping.start + GUARD_BYTES + offset, POISON_BYTES.min(usable - offset));
            let access = libc::PROT_READ | libc::PROT_WRITE;
            // SAFETY: this replaces a part of the range reserved above, which nothing uses yet.
            let part =
                unsafe { libc::mmap(at as _, length, access, private | libc::MAP_FIXED, file, 0) };
            if part == libc::MAP_FAILED {
                return None;
            }
        }
        Some(mapping)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // AddressSanitizer intercepts this call, and forgets what `poison.cuh` told it of the range.
        // SAFETY: the range is this mapping's own.
        unsafe { libc::munmap(self.start as _, self.bytes) };
    }
}

fn poison_file() -> Option<&'static File> {
    static FILE: OnceCell<File> = OnceCell::new();
    let create = || {
        // SAFETY: the name ends in a NUL.
        let descriptor =
            unsafe { libc::memfd_create(c"cuheap-poison".as_ptr(), libc::MFD_CLOEXEC) };
        if descriptor < 0 {
            return Err(std::io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, and nobody else's.
        let mut file = unsafe { File::from_raw_fd(descriptor) };
        file.write_all(&vec![POISON; POISON_BYTES]).map(|()| file)
    };
    FILE.get_or_try_init(create).ok()
}

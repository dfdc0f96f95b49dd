//! Simulated allocations: poisoned when new, fenced by guard pages, and unmapped when freed.

use super::pin::Pin;
use super::reserved::Reserved;
use crate::sys::{CUdevice, CUresult};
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
pub const CAPACITY: usize = 16 << 30;
const PRIVATE: i32 = libc::MAP_PRIVATE | libc::MAP_NORESERVE;
const NOTHING: i32 = PRIVATE | libc::MAP_ANONYMOUS;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Device,
    /// Host memory. The caller owns it, so a reset leaves it readable.
    Pinned,
    /// A module's variable. The module owns the memory.
    Global,
}

struct Region {
    bytes: usize,
    kind: Kind,
    _mapping: Option<Mapping>,
    _pin: Option<Pin>,
}

#[derive(Default)]
pub struct Memory {
    regions: BTreeMap<u64, Region>,
    pub reserved: Reserved,
}

impl Memory {
    pub fn allocate(&mut self, bytes: usize) -> Result<u64, CUresult> {
        if bytes == 0 {
            return Err(CUresult::INVALID_VALUE);
        }
        self.check_room(bytes)?;
        let usable = bytes.next_multiple_of(GUARD_BYTES);
        let mapping = Mapping::reserve(usable, 0)
            // SAFETY: the range has just been reserved, and nothing uses it yet.
            .filter(|mapping| unsafe { poison(mapping.inside(), usable) })
            .ok_or(CUresult::OUT_OF_MEMORY)?;
        // Against the upper guard, so that an overrun faults early.
        let address = (mapping.inside() + usable - bytes.next_multiple_of(ALIGNMENT)) as u64;
        self.regions.insert(
            address,
            Region { bytes, kind: Kind::Device, _mapping: Some(mapping), _pin: None },
        );
        Ok(address)
    }

    /// Unlike the driver, this poisons the start of the range, so that nobody counts on its zeros.
    ///
    /// # Safety
    /// The range must be writable.
    pub unsafe fn pin(
        &mut self,
        address: u64,
        bytes: usize,
        device: CUdevice,
    ) -> Result<(), CUresult> {
        if bytes == 0 {
            return Err(CUresult::INVALID_VALUE);
        }
        self.check_room(bytes)?;
        let _pin = Some(Pin::new(address, bytes, device)?);
        // SAFETY: as the caller promises.
        unsafe { (address as *mut u8).write_bytes(POISON, bytes.min(POISON_BYTES)) };
        self.regions.insert(address, Region { bytes, kind: Kind::Pinned, _mapping: None, _pin });
        Ok(())
    }

    pub fn check_room(&self, bytes: usize) -> Result<(), CUresult> {
        (bytes <= CAPACITY.saturating_sub(self.bytes()))
            .then_some(())
            .ok_or(CUresult::OUT_OF_MEMORY)
    }

    pub fn add_global(&mut self, address: u64, bytes: usize) {
        self.regions
            .insert(address, Region { bytes, kind: Kind::Global, _mapping: None, _pin: None });
    }

    pub fn free(&mut self, address: u64, kind: Kind) -> Result<(), CUresult> {
        self.regions
            .get(&address)
            .filter(|region| region.kind == kind)
            .ok_or(CUresult::INVALID_VALUE)?;
        self.regions.remove(&address);
        Ok(())
    }

    /// The kind of the one allocation that holds the whole range.
    pub fn find(&self, address: u64, bytes: usize) -> Result<Kind, CUresult> {
        if self.reserved.holds(address, bytes) {
            return Ok(Kind::Device);
        }
        let (start, region) =
            self.regions.range(..=address).next_back().ok_or(CUresult::INVALID_VALUE)?;
        let inside = (address - start).saturating_add(bytes as u64) <= region.bytes as u64;
        inside.then_some(region.kind).ok_or(CUresult::INVALID_VALUE)
    }

    pub fn allocations(&self) -> usize {
        self.regions.values().filter(|region| region.kind != Kind::Global).count()
            + self.reserved.handles()
    }

    pub fn bytes(&self) -> usize {
        self.regions.values().map(|region| region.bytes).sum::<usize>() + self.reserved.bytes()
    }
}

/// Addresses between two guards, with no memory behind them at first.
pub struct Mapping {
    start: usize,
    bytes: usize,
}

impl Mapping {
    /// The system takes `hint` for the start of the usable part, if it can.
    pub fn reserve(usable: usize, hint: usize) -> Option<Self> {
        let (bytes, hint) = (usable + 2 * GUARD_BYTES, hint.saturating_sub(GUARD_BYTES));
        // SAFETY: the kernel picks an unused range.
        let start = unsafe { libc::mmap(hint as _, bytes, libc::PROT_NONE, NOTHING, -1, 0) };
        (start != libc::MAP_FAILED).then(|| Self { start: start as usize, bytes })
    }

    pub fn inside(&self) -> usize {
        self.start + GUARD_BYTES
    }
}

/// Maps one poisoned file privately, so that a large heap costs only the pages it touches. Returns
/// whether it could.
///
/// # Safety
/// The range must be whole pages inside a `Mapping`, that nothing uses.
pub unsafe fn poison(start: usize, bytes: usize) -> bool {
    let Some(file) = poison_file().map(File::as_raw_fd) else { return false };
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, PRIVATE | libc::MAP_FIXED);
    (0..bytes).step_by(POISON_BYTES).all(|offset| {
        let (at, length) = (start + offset, POISON_BYTES.min(bytes - offset));
        // SAFETY: as the caller promises.
        unsafe { libc::mmap(at as _, length, access, flags, file, 0) != libc::MAP_FAILED }
    })
}

/// Takes the memory away from a range, and keeps its addresses.
///
/// # Safety
/// As for `poison`.
pub unsafe fn clear(start: usize, bytes: usize) {
    // SAFETY: as the caller promises.
    unsafe { libc::mmap(start as _, bytes, libc::PROT_NONE, NOTHING | libc::MAP_FIXED, -1, 0) };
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

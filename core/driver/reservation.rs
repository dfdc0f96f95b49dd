//! A range of device addresses, whose chunks get memory and give it back.

use super::caller::{allocation_error, call};
use super::context::Context;
use crate::error::Result;
use crate::sys::{self, Api, CUmemAccessDesc, CUmemAllocationProp, CUmemLocation, CUresult};
use crate::types::plain::DevicePtr;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

/// Linux and the driver put nothing here by themselves, so a range here is likely to be free in another
/// process too.
const QUIET_ADDRESSES: Range<u64> = 1 << 45..1 << 46;
/// A range that moves keeps its place within this many bytes, and so its blocks keep their alignment.
const KEPT_ALIGN: u64 = 1 << 30;
/// The driver heeds a hint only if it is a multiple of this, and the size is no less. Smaller ranges it cuts
/// from those that it has, where they may happen to fall on the hint.
const HINT_UNIT: u64 = 32 << 20;

pub struct Reservation {
    context: Context,
    /// All that is reserved. The chunks lie in it, from `address` on.
    reserved: Range<u64>,
    address: DevicePtr,
    start: DevicePtr,
    bytes: u64,
    chunk_bytes: u64,
    /// For the first chunk of each mapping, the chunk at which it ends.
    mappings: BTreeMap<usize, usize>,
    /// The devices that may use the memory, its own first.
    users: Vec<CUmemAccessDesc>,
}

/// Memory that has no addresses yet. A mapping keeps it alive without this.
struct Physical<'a>(&'a Context, sys::CUmemGenericAllocationHandle);

impl Drop for Physical<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        self.0.clean_up(|api| unsafe { (api.cuMemRelease)(self.1) });
    }
}

fn location(device: sys::CUdevice) -> CUmemLocation {
    CUmemLocation { kind: sys::CU_MEM_LOCATION_TYPE_DEVICE, id: device }
}

fn access(device: sys::CUdevice) -> CUmemAccessDesc {
    CUmemAccessDesc { location: location(device), flags: sys::CU_MEM_ACCESS_FLAGS_PROT_READWRITE }
}

fn properties(context: &Context) -> CUmemAllocationProp {
    CUmemAllocationProp {
        kind: sys::CU_MEM_ALLOCATION_TYPE_PINNED,
        handle_types: 0,
        location: location(context.device().handle),
        metadata: std::ptr::null_mut(),
        flags: 0,
    }
}

impl Reservation {
    /// As many addresses as `like` has, in a quiet part of the address space if the driver allows. There
    /// are at most `most_chunks`, and each starts at a multiple of `align`, which is a power of two.
    pub fn new(context: &Context, like: Range<u64>, align: u64, most_chunks: u64) -> Result<Self> {
        let room = QUIET_ADDRESSES.end - QUIET_ADDRESSES.start;
        let base = QUIET_ADDRESSES.start + RandomState::new().hash_one(()) % room;
        let start = base / KEPT_ALIGN * KEPT_ALIGN + like.start % KEPT_ALIGN;
        let at =
            |start| Self::near(context, start..start + (like.end - like.start), align, most_chunks);
        // A system with fewer address bits may refuse the hint.
        at(start).or_else(|_| at(like.start % align.max(2 << 20)))
    }

    /// Whole units around `wanted`, or else as many wherever the driver likes.
    pub fn near(
        context: &Context,
        wanted: Range<u64>,
        align: u64,
        most_chunks: u64,
    ) -> Result<Self> {
        let mut granularity = 0;
        let minimum = sys::CU_MEM_ALLOC_GRANULARITY_MINIMUM;
        // SAFETY: both pointers are to live values of the types that the call takes.
        unsafe {
            call!(
                context,
                cuMemGetAllocationGranularity(&mut granularity, &properties(context), minimum)
            )
        }?;
        let unit = align.max(granularity as u64);
        let hint = wanted.start / unit * unit;
        let bytes = (wanted.end - hint).next_multiple_of(unit);
        let chunk_bytes = (wanted.end - hint).div_ceil(most_chunks).next_multiple_of(unit);
        let reserve = |outer: u64| -> Result<Self> {
            let outer = outer.max(unit);
            let (first, mut got) = (hint / outer * outer, 0);
            let all = (hint + bytes).next_multiple_of(outer) - first;
            // SAFETY: `got` is a live integer for the driver to fill.
            unsafe {
                call!(
                    context,
                    cuMemAddressReserve(&mut got, all as usize, outer as usize, first, 0)
                )
            }?;
            let address = DevicePtr(got + hint - first);
            let (mappings, users) = (BTreeMap::new(), vec![access(context.device().handle)]);
            let start = address.offset(wanted.start - hint);
            let (context, reserved) = (context.clone(), got..got + all);
            Ok(Self { context, reserved, address, start, bytes, chunk_bytes, mappings, users })
        };
        let exact = |outer| reserve(outer).ok().filter(|it| it.start.0 == wanted.start);
        [HINT_UNIT, unit].into_iter().find_map(exact).map_or_else(|| reserve(unit), Ok)
    }

    /// Where the range that was asked for has come to lie.
    pub fn start(&self) -> DevicePtr {
        self.start
    }

    pub fn chunks(&self) -> Range<usize> {
        0..self.bytes.div_ceil(self.chunk_bytes) as usize
    }

    /// The chunks that hold some of these addresses, which lie in the reservation.
    pub fn chunks_of(&self, addresses: Range<u64>) -> Range<usize> {
        let [start, end] = [addresses.start, addresses.end].map(|at| at - self.address.0);
        (start / self.chunk_bytes) as usize..end.div_ceil(self.chunk_bytes) as usize
    }

    pub fn addresses_of(&self, chunk: usize) -> Range<u64> {
        let at = |chunk| self.address.0 + self.bytes.min(chunk as u64 * self.chunk_bytes);
        at(chunk)..at(chunk + 1)
    }

    /// Gives uninitialised memory to those of these chunks that have none, in as few mappings as can be.
    /// If the device has too little, none gets any.
    pub fn fill(&mut self, wanted: &[Range<usize>]) -> Result<()> {
        let context = self.context.clone();
        let create = |chunks: Range<usize>| {
            let (bytes, mut handle) = (self.place_of(&chunks).1, 0);
            // SAFETY: the pointers are to live values.
            unsafe { call!(context, cuMemCreate(&mut handle, bytes, &properties(&context), 0)) }
                .map_err(|error| allocation_error(error, bytes as u64, "device"))?;
            Ok((chunks, Physical(&context, handle)))
        };
        let created: Vec<_> = self.gaps(wanted).into_iter().map(create).collect::<Result<_>>()?;
        for (chunks, memory) in created {
            let (start, bytes) = self.place_of(&chunks);
            // SAFETY: the addresses are ours and have no memory, and nothing uses the new mapping yet.
            unsafe {
                call!(context, cuMemMap(start, bytes, 0, memory.1, 0))?;
                self.allow(&chunks, &self.users).inspect_err(|_| {
                    context.clean_up(|api| (api.cuMemUnmap)(start, bytes));
                })?;
            }
            self.mappings.insert(chunks.start, chunks.end);
        }
        Ok(())
    }

    /// Gives back the memory of each mapping whose chunks are not wanted.
    ///
    /// # Safety
    /// No work, queued or to come, may use those chunks until they are filled again.
    pub unsafe fn retain(&mut self, is_wanted: impl Fn(&Range<usize>) -> bool) -> Result<()> {
        for chunks in Vec::from_iter(self.mapped().filter(|chunks| !is_wanted(chunks))) {
            let (start, bytes) = self.place_of(&chunks);
            // SAFETY: the range is one whole mapping, and the caller vouches that it is unused.
            unsafe { call!(self.context, cuMemUnmap(start, bytes)) }?;
            self.mappings.remove(&chunks.start);
        }
        Ok(())
    }

    /// Lets another device use all the memory, that of later mappings too.
    pub fn share_with(&mut self, device: sys::CUdevice) -> Result<()> {
        if self.users.iter().all(|user| user.location.id != device) {
            self.mapped().try_for_each(|chunks| self.allow(&chunks, &[access(device)]))?;
            self.users.push(access(device));
        }
        Ok(())
    }

    fn allow(&self, mapping: &Range<usize>, users: &[CUmemAccessDesc]) -> Result<()> {
        let (start, bytes) = self.place_of(mapping);
        // SAFETY: the range is ours, and there are that many descriptions.
        unsafe { call!(self.context, cuMemSetAccess(start, bytes, users.as_ptr(), users.len())) }
    }

    fn mapped(&self) -> impl Iterator<Item = Range<usize>> + '_ {
        self.mappings.iter().map(|(&first, &end)| first..end)
    }

    /// The address and the size of some chunks.
    fn place_of(&self, chunks: &Range<usize>) -> (u64, usize) {
        let start = self.addresses_of(chunks.start).start;
        (start, (self.addresses_of(chunks.end - 1).end - start) as usize)
    }

    /// The stretches of the `wanted` chunks that have no memory. Those may overlap, and come in any order.
    fn gaps(&self, wanted: &[Range<usize>]) -> Vec<Range<usize>> {
        let (mut wanted, mut gaps, mut next) = (wanted.to_vec(), Vec::new(), 0);
        wanted.sort_by_key(|chunks| chunks.start);
        for Range { start, end } in wanted {
            let last = self.mappings.range(..=start).next_back();
            next = next.max(start).max(last.map_or(0, |(_, &end)| end));
            for (&first, &after) in self.mappings.range(next..end.max(next)) {
                gaps.push(next..first);
                next = after;
            }
            gaps.push(next..end);
            next = next.max(end);
        }
        gaps.retain(|gap| !gap.is_empty());
        gaps
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // A kernel on any stream may have been given the addresses.
        if !self.mappings.is_empty() && !self.context.is_idle() {
            return;
        }
        // This memory belongs to no context. A reset leaves it, and then there is none to make current.
        let was_reset = self.context.was_reset();
        let give_back = |call: &dyn Fn(&Api) -> CUresult| match was_reset {
            true => call(self.context.api()) == CUresult::SUCCESS,
            false => self.context.clean_up(call),
        };
        for (start, bytes) in self.mapped().map(|chunks| self.place_of(&chunks)) {
            // SAFETY: the range is one whole mapping, and no work is left that could use it.
            give_back(&|api| unsafe { (api.cuMemUnmap)(start, bytes) });
        }
        let (address, bytes) =
            (self.reserved.start, (self.reserved.end - self.reserved.start) as usize);
        // SAFETY: the reservation is ours. The driver refuses if a mapping is left.
        give_back(&|api| unsafe { (api.cuMemAddressFree)(address, bytes) });
    }
}

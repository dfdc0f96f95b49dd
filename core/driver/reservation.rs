//! A range of device addresses, whose chunks get memory and give it back one by one.

use super::caller::{allocation_error, call};
use super::context::Context;
use crate::error::Result;
use crate::sys::{self, Api, CUmemAccessDesc, CUmemAllocationProp, CUmemLocation, CUresult};
use crate::types::plain::DevicePtr;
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
    chunks: Vec<Chunk>,
}

#[derive(Clone, Copy, PartialEq)]
enum Chunk {
    Empty,
    /// It has memory, which the device may not use yet.
    Mapped,
    Usable,
}

fn properties(context: &Context) -> CUmemAllocationProp {
    CUmemAllocationProp {
        kind: sys::CU_MEM_ALLOCATION_TYPE_PINNED,
        handle_types: 0,
        location: CUmemLocation {
            kind: sys::CU_MEM_LOCATION_TYPE_DEVICE,
            id: context.device().handle,
        },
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
            let chunks = vec![Chunk::Empty; bytes.div_ceil(chunk_bytes) as usize];
            let start = address.offset(wanted.start - hint);
            let (context, reserved) = (context.clone(), got..got + all);
            Ok(Self { context, reserved, address, start, bytes, chunk_bytes, chunks })
        };
        let exact = |outer| reserve(outer).ok().filter(|it| it.start.0 == wanted.start);
        [HINT_UNIT, unit].into_iter().find_map(exact).map_or_else(|| reserve(unit), Ok)
    }

    /// Where the range that was asked for has come to lie.
    pub fn start(&self) -> DevicePtr {
        self.start
    }

    pub fn chunks(&self) -> Range<usize> {
        0..self.chunks.len()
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

    /// Gives a chunk uninitialised memory, unless it has some.
    pub fn fill(&mut self, chunk: usize) -> Result<()> {
        let (context, Range { start, end }) = (&self.context, self.addresses_of(chunk));
        let (bytes, properties) = ((end - start) as usize, properties(context));
        if self.chunks[chunk] == Chunk::Empty {
            let mut memory = 0;
            // SAFETY: the pointers are to live values, and the addresses are ours and have no memory.
            // A mapping keeps its memory alive without the handle.
            unsafe {
                call!(context, cuMemCreate(&mut memory, bytes, &properties, 0))
                    .map_err(|error| allocation_error(error, end - start, "device"))?;
                let mapped = call!(context, cuMemMap(start, bytes, 0, memory, 0));
                context.clean_up(|api| (api.cuMemRelease)(memory));
                mapped?;
            }
            self.chunks[chunk] = Chunk::Mapped;
        }
        if self.chunks[chunk] == Chunk::Mapped {
            let flags = sys::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
            let access = CUmemAccessDesc { location: properties.location, flags };
            // SAFETY: the range is one of our mappings, and there is one description.
            unsafe { call!(context, cuMemSetAccess(start, bytes, &access, 1)) }?;
            self.chunks[chunk] = Chunk::Usable;
        }
        Ok(())
    }

    /// Gives a chunk's memory back, if it has any.
    ///
    /// # Safety
    /// No work, queued or to come, may use the chunk until it is filled again.
    pub unsafe fn empty(&mut self, chunk: usize) -> Result<()> {
        if self.chunks[chunk] != Chunk::Empty {
            let Range { start, end } = self.addresses_of(chunk);
            // SAFETY: the range is one whole mapping, and the caller vouches that it is unused.
            unsafe { call!(self.context, cuMemUnmap(start, (end - start) as usize)) }?;
            self.chunks[chunk] = Chunk::Empty;
        }
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // A kernel on any stream may have been given the addresses.
        if self.chunks.iter().any(|&it| it != Chunk::Empty) && !self.context.is_idle() {
            return;
        }
        // This memory belongs to no context. A reset leaves it, and then there is none to make current.
        let was_reset = self.context.was_reset();
        let give_back = |call: &dyn Fn(&Api) -> CUresult| match was_reset {
            true => call(self.context.api()) == CUresult::SUCCESS,
            false => self.context.clean_up(call),
        };
        for chunk in self.chunks().filter(|&chunk| self.chunks[chunk] != Chunk::Empty) {
            let Range { start, end } = self.addresses_of(chunk);
            // SAFETY: the range is one whole mapping, and no work is left that could use it.
            give_back(&|api| unsafe { (api.cuMemUnmap)(start, (end - start) as usize) });
        }
        let (address, bytes) =
            (self.reserved.start, (self.reserved.end - self.reserved.start) as usize);
        // SAFETY: the reservation is ours. The driver refuses if a mapping is left.
        give_back(&|api| unsafe { (api.cuMemAddressFree)(address, bytes) });
    }
}

//! Simulated address reservations, and the memory that is mapped into them.

use super::device::new_handle;
use super::memory::{clear, poison, Mapping};
use crate::sys::CUresult;
use std::collections::BTreeMap;

/// A GPU's is 2 MiB. This one lets small heaps have many chunks.
pub const GRANULARITY: usize = 64 << 10;

struct Mapped {
    bytes: usize,
    usable: bool,
}

#[derive(Default)]
pub struct Reserved {
    ranges: BTreeMap<u64, (usize, Mapping)>,
    /// Each one's size, until it is mapped. The driver could map it more than once.
    handles: BTreeMap<u64, Option<usize>>,
    mapped: BTreeMap<u64, Mapped>,
}

fn require(holds: bool) -> Result<(), CUresult> {
    holds.then_some(()).ok_or(CUresult::INVALID_VALUE)
}

fn is_whole(bytes: usize) -> bool {
    bytes != 0 && bytes % GRANULARITY == 0
}

impl Reserved {
    /// At `hint` if that is not zero and the range there is free.
    pub fn reserve(&mut self, bytes: usize, align: usize, hint: u64) -> Result<u64, CUresult> {
        require(is_whole(bytes) && align <= GRANULARITY && hint % GRANULARITY as u64 == 0)?;
        let mapping = Mapping::reserve(bytes + GRANULARITY, hint as usize);
        let mapping = mapping.ok_or(CUresult::OUT_OF_MEMORY)?;
        let address = mapping.inside().next_multiple_of(GRANULARITY) as u64;
        self.ranges.insert(address, (bytes, mapping));
        Ok(address)
    }

    pub fn free(&mut self, address: u64, bytes: usize) -> Result<(), CUresult> {
        require(self.ranges.get(&address).is_some_and(|range| range.0 == bytes))?;
        require(self.is_unmapped(address, bytes))?;
        self.ranges.remove(&address);
        Ok(())
    }

    pub fn create(&mut self, bytes: usize) -> Result<u64, CUresult> {
        require(is_whole(bytes))?;
        let handle = new_handle() as u64;
        self.handles.insert(handle, Some(bytes));
        Ok(handle)
    }

    pub fn release(&mut self, handle: u64) -> Result<(), CUresult> {
        require(self.handles.remove(&handle).is_some())
    }

    pub fn map(&mut self, address: u64, bytes: usize, handle: u64) -> Result<(), CUresult> {
        let range = self.ranges.range(..=address).next_back();
        let room = range.map(|(start, range)| (start + range.0 as u64).saturating_sub(address));
        require(room >= Some(bytes as u64) && address % GRANULARITY as u64 == 0)?;
        require(
            self.handles.get(&handle) == Some(&Some(bytes)) && self.is_unmapped(address, bytes),
        )?;
        self.handles.insert(handle, None);
        self.mapped.insert(address, Mapped { bytes, usable: false });
        Ok(())
    }

    pub fn allow(&mut self, address: u64, bytes: usize) -> Result<(), CUresult> {
        let mapped = self.mapped.get_mut(&address).filter(|mapped| mapped.bytes == bytes);
        let mapped = mapped.ok_or(CUresult::INVALID_VALUE)?;
        // SAFETY: the range lies in one of our reservations, and nothing can be using it yet.
        mapped.usable = mapped.usable || unsafe { poison(address as usize, bytes) };
        mapped.usable.then_some(()).ok_or(CUresult::OUT_OF_MEMORY)
    }

    pub fn unmap(&mut self, address: u64, bytes: usize) -> Result<(), CUresult> {
        require(self.mapped.get(&address).is_some_and(|mapped| mapped.bytes == bytes))?;
        self.mapped.remove(&address);
        // SAFETY: the range lies in one of our reservations, and the caller has finished with it.
        unsafe { clear(address as usize, bytes) };
        Ok(())
    }

    /// Whether usable mappings, side by side, hold the whole range.
    pub fn holds(&self, mut address: u64, bytes: usize) -> bool {
        let end = address.saturating_add(bytes as u64);
        loop {
            let Some((start, mapped)) = self.mapped.range(..=address).next_back() else {
                return false;
            };
            let reach = start + mapped.bytes as u64;
            if !mapped.usable || reach >= end || reach <= address {
                return mapped.usable && reach >= end;
            }
            address = reach;
        }
    }

    pub fn handles(&self) -> usize {
        self.ranges.len() + self.handles.len() + self.mapped.len()
    }

    pub fn bytes(&self) -> usize {
        let waiting: usize = self.handles.values().flatten().sum();
        waiting + self.mapped.values().map(|mapped| mapped.bytes).sum::<usize>()
    }

    fn is_unmapped(&self, address: u64, bytes: usize) -> bool {
        let last = self.mapped.range(..address + bytes as u64).next_back();
        last.is_none_or(|(start, mapped)| start + mapped.bytes as u64 <= address)
    }
}

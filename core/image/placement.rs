//! Checks that an image's blocks fit their slabs and spans, and that those lie apart in the arena.

use super::header::{senseless, Header, HOLDER_WORDS};
use crate::error::{reserve, Error, Result};
use crate::heap::checks::Checking;
use crate::heap::messages::{Adopted, GRANULE_BYTES, LEAD_BYTES, TAIL_BYTES};
use crate::types::plain::DevicePtr;

/// Takes the blocks one by one, in address order.
pub struct Placement {
    header: Header,
    pub holders: Vec<Adopted>,
    /// How many holders have had a block. The last of them ends at `end`.
    entered: usize,
    end: u64,
    /// The first slot in it that may have the next block, and the size of its slots.
    slot: u64,
    slot_bytes: u64,
    /// Where the values of the blocks so far end.
    values_end: u64,
}

impl Placement {
    /// Each holder is its address, its size, and that of its slots or zero for a span.
    pub fn new(header: Header, words: &[u64]) -> Result<Self> {
        let (mut holders, mut free_from, page) = (Vec::new(), 0, header.page_bytes);
        reserve(&mut holders, words.len() / HOLDER_WORDS)?;
        for holder in words.chunks_exact(HOLDER_WORDS) {
            let (start, bytes, slot_bytes) =
                (holder[0].wrapping_sub(header.arena.0), holder[1], holder[2]);
            let is_sound = (start | bytes) % page == 0
                && (free_from..header.max_capacity).contains(&start)
                && (1..=header.max_capacity - start).contains(&bytes)
                && slot_bytes <= bytes.min(u32::MAX.into())
                && slot_bytes % GRANULE_BYTES == 0;
            if !is_sound {
                return Err(senseless(format!(
                    "the slab or span at {} is out of place",
                    DevicePtr(holder[0])
                )));
            }
            let (first, pages) = ((start / page) as u32, (bytes / page) as u32);
            holders.push(Adopted {
                first,
                pages,
                slot_bytes: slot_bytes as u32,
                blocks: 0,
                size: 0,
            });
            free_from = start + bytes;
        }
        Ok(Self { header, holders, entered: 0, end: 0, slot: 0, slot_bytes: 0, values_end: 0 })
    }

    /// Gives the byte of the values at which the block ends.
    #[inline]
    pub fn admit(&mut self, address: u64, size: u64) -> Result<u64> {
        self.place(address.wrapping_sub(self.header.arena.0), size)
            .ok_or_else(|| misplaced(address, size))?;
        self.values_end = self.values_end.next_multiple_of(GRANULE_BYTES) + size;
        Ok(self.values_end)
    }

    /// Once all blocks are in.
    pub fn finish(&self) -> Result<()> {
        let is_whole = self.entered == self.holders.len()
            && self.values_end.next_multiple_of(GRANULE_BYTES) == self.header.value_bytes;
        is_whole.then_some(()).ok_or_else(|| senseless("its blocks do not add up"))
    }

    #[inline]
    fn place(&mut self, start: u64, size: u64) -> Option<()> {
        let page = self.header.page_bytes;
        if start >= self.end {
            let next = self.holders.get(self.entered)?;
            let bytes = u64::from(next.pages) * page;
            self.slot = u64::from(next.first) * page;
            self.slot_bytes = if next.slot_bytes == 0 { bytes } else { next.slot_bytes.into() };
            (self.entered, self.end) = (self.entered + 1, self.slot + bytes);
        }
        let mut lead = start.checked_sub(self.slot).filter(|_| start < self.end)?;
        if lead >= self.slot_bytes {
            lead %= self.slot_bytes;
        }
        self.slot = start - lead + self.slot_bytes;
        let raw_size = match self.header.checking {
            Checking::Off => Some(size).filter(|_| lead == 0),
            _ => size
                .checked_add(lead + TAIL_BYTES)
                .filter(|_| lead >= LEAD_BYTES && lead.is_power_of_two()),
        }?;
        let holder = &mut self.holders[self.entered - 1];
        (holder.blocks, holder.size) = (holder.blocks + 1, raw_size);
        let fills_span = || raw_size.max(1).div_ceil(page) == u64::from(holder.pages);
        (raw_size <= self.slot_bytes
            && self.slot <= self.end
            && (holder.slot_bytes != 0 || fills_span()))
        .then_some(())
    }
}

#[cold]
fn misplaced(address: u64, size: u64) -> Error {
    senseless(format!("the block of {size} bytes at {} is out of place", DevicePtr(address)))
}

//! The memory of an elastic heap: that of its first pages and their records, which comes in steps.

use super::geometry::Geometry;
use super::layout::{Layout, SCRATCH_BYTES};
use crate::driver::reservation::Reservation;
use crate::error::{Error, Result};
use crate::types::plain::DevicePtr;
use std::ops::Range;

/// Each step stops the kernels for a while, so there must be few. One adds three times the capacity, up to
/// this or to half of the capacity, whichever is more.
const LONG_STEP_BYTES: u64 = 1 << 30;

pub struct Extent {
    pub memory: Reservation,
    layout: Layout,
    scratch: DevicePtr,
    /// The pages that have had memory after each step.
    steps: Vec<u32>,
}

impl Extent {
    /// It has no page yet, but the records that cover absent pages too.
    pub fn new(memory: Reservation, geometry: &Geometry) -> Result<Self> {
        let Geometry { layout, scratch, .. } = *geometry;
        let mut extent = Self { memory, layout, scratch, steps: Vec::new() };
        extent.memory.fill(&extent.chunks_under(0)).map(|()| extent)
    }

    pub fn pages(&self) -> u32 {
        self.steps.last().copied().unwrap_or(0)
    }

    /// Gives at least the first `pages` memory, in one step.
    pub fn grow_to(&mut self, pages: u32) -> Result<()> {
        if pages <= self.pages() {
            return Ok(());
        }
        let chunks = self.chunks_under(pages);
        let end = self.memory.addresses_of(chunks[1].end - 1).end;
        let whole = ((end - self.layout.arena.0) >> self.layout.page_shift) as u32;
        let pages = whole.min(self.layout.pages);
        self.memory.fill(&self.chunks_under(pages))?;
        self.steps.push(pages);
        Ok(())
    }

    /// The same with room to spare, as far as the device has any.
    pub fn grow_beyond(&mut self, needed: u32) -> Result<()> {
        let (pages, most) = (self.pages(), self.layout.pages);
        if needed <= pages || needed > most {
            return Ok(());
        }
        let long_step = (LONG_STEP_BYTES >> self.layout.page_shift) as u32;
        let mut wanted = (pages + (pages * 3).min(long_step.max(pages / 2))).clamp(needed, most);
        loop {
            match self.grow_to(wanted) {
                Err(Error::AllocationFailed { .. }) if wanted > needed => {
                    wanted = needed + (wanted - needed) / 4;
                }
                other => return other,
            }
        }
    }

    /// The fewest pages to which it can shrink, and keep the first `pages`.
    pub fn step_with(&self, pages: u32) -> u32 {
        let mut ends = [0].into_iter().chain(self.steps.iter().copied());
        ends.find(|&end| end >= pages).unwrap_or(self.pages())
    }

    /// Takes the steps beyond `pages` back.
    ///
    /// # Safety
    /// No work, queued or to come, may use their pages until they have memory again.
    pub unsafe fn shrink_to(&mut self, pages: u32) -> Result<()> {
        self.steps.retain(|&end| end <= pages);
        let kept = self.chunks_under(self.pages());
        let is_kept = |chunks: &Range<usize>| {
            kept.iter().any(|it| it.start.max(chunks.start) < it.end.min(chunks.end))
        };
        // SAFETY: what goes holds nothing of the remaining pages, and the caller vouches for the others.
        unsafe { self.memory.retain(is_kept) }
    }

    /// Those from the heads of the first `pages` to their scratch, and from their slot tables to their end.
    fn chunks_under(&self, pages: u32) -> [Range<usize>; 2] {
        let (layout, count) = (&self.layout, u64::from(pages));
        let heads = layout.page_heads(pages);
        let records = self.memory.chunks_of(heads..self.scratch.0 + count * SCRATCH_BYTES);
        let arena = layout.slot_tables(pages)..layout.arena.0 + (count << layout.page_shift);
        [records, if pages == 0 { 0..0 } else { self.memory.chunks_of(arena) }]
    }
}

//! Divides a heap's memory between records and pages. `layout.cuh` has the picture.

use super::layout::{Layout, MAX_PAGES, MAX_STRIPES, PAGES_PER_STRIPE, SCRATCH_BYTES};
use crate::error::{Error, Result};
use crate::types::plain::DevicePtr;
use std::ops::Range;

pub const MIN_HEAP_BYTES: u64 = 64 << 10;
pub const MAX_HEAP_BYTES: u64 = MAX_PAGES * MAX_PAGE_BYTES;
pub const MAX_PAGE_BYTES: u64 = 1 << PAGE_SHIFTS.1;

pub const PAGE_SHIFTS: (u32, u32) = (12, 16);
/// Pages shrink until there are about this many, so that a slab for each class is a small share.
const WANTED_PAGES: u64 = 512;
/// Device memory starts at a multiple of this.
const BASE_ALIGN: u64 = 256;

pub struct Geometry {
    pub layout: Layout,
    pub scratch: DevicePtr,
    /// The records that must start out as zeros. A slot table is cleared when its page is added.
    pub zeroed: Range<u64>,
    /// What it takes at any base that is aligned as device memory is, with the gap that aligns the arena.
    most_bytes: u64,
}

pub fn check_size(bytes: u64) -> Result<()> {
    match bytes {
        MIN_HEAP_BYTES..=MAX_HEAP_BYTES => Ok(()),
        _ => Err(Error::invalid(format!(
            "a heap has from {MIN_HEAP_BYTES} to {MAX_HEAP_BYTES} bytes, not {bytes}"
        ))),
    }
}

impl Geometry {
    /// The most pages that fit `bytes` at `base`. The count does not depend on how `base` is aligned.
    pub fn fit(base: DevicePtr, bytes: u64) -> Self {
        let shift = (bytes / WANTED_PAGES).ilog2().clamp(PAGE_SHIFTS.0, PAGE_SHIFTS.1);
        let place = |base, pages| Self::place(base, pages, shift);
        let (mut fitting, mut too_many) = (1, bytes >> shift);
        while fitting + 1 < too_many {
            let pages = (fitting + too_many) / 2;
            match place(DevicePtr::NULL, pages).most_bytes <= bytes {
                true => fitting = pages,
                false => too_many = pages,
            }
        }
        place(base, fitting)
    }

    pub fn place(base: DevicePtr, pages: u64, page_shift: u32) -> Self {
        // A second stripe any sooner would leave heaps of about 1 MiB under 90% of their memory.
        let stripes =
            1 << (pages / PAGES_PER_STRIPE).saturating_sub(1).clamp(1, MAX_STRIPES).ilog2();
        let (layout, scratch) = Layout::place(base, pages as u32, page_shift, stripes);
        let records = scratch.0 - base.0 + pages * (SCRATCH_BYTES + u64::from(layout.table_bytes));
        let gap = (1 << page_shift) - BASE_ALIGN;
        let most_bytes = records.next_multiple_of(BASE_ALIGN) + gap + layout.arena_bytes;
        Self { layout, scratch, zeroed: base.0..scratch.0, most_bytes }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_size_and_alignment_fits_its_memory_and_wastes_little() {
        let sizes =
            (16..40).flat_map(|shift| [1 << shift, (1 << shift) + 12_345, (2 << shift) - 1]);
        // The records take the largest share just above the sizes at which the promise changes.
        let close = (0..2000).flat_map(|i| [(1 << 20) + i * 511, (1 << 30) + i * 511]);
        for bytes in sizes.chain(close).filter(|&bytes| check_size(bytes).is_ok()) {
            for base in [1 << 40, (1 << 40) + 256, (1 << 40) - 256] {
                let Geometry { layout, .. } = Geometry::fit(DevicePtr(base), bytes);
                assert!(layout.arena.0 + layout.arena_bytes <= base + bytes, "{bytes} at {base}");
                assert_eq!(layout.arena.0 % (1 << layout.page_shift), 0);
                assert!(u64::from(layout.pages) < MAX_PAGES);
                let least = match bytes.ilog2() {
                    ..20 => 0.6,
                    20..30 => 0.9,
                    30.. => 0.924,
                };
                assert!(layout.arena_bytes as f64 > least * bytes as f64, "{bytes}");
            }
        }
    }
}

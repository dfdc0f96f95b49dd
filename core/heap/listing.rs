//! Has the device count and list the live blocks, and say what each page holds.

use super::kernels::Step;
use super::messages::{Block, Description, Holder, Job};
use super::records::layout::PRESENT_SET;
use super::turn::Turn;
use crate::driver::pinned::Pinned;
use crate::error::{reserve, Error, Result};
use crate::types::blocks::BlockInfo;
use crate::types::plain::{cast, zeroed, DevicePtr};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Also a slab with no live block. A cursor keeps it, and gives it up when a request needs it.
    Free,
    Slab {
        slot_bytes: u32,
    },
    Span,
    /// It has no memory.
    Absent,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Page {
    pub kind: Kind,
    /// The blocks that start here.
    pub blocks: u32,
    /// The requested bytes that lie here.
    pub bytes: u32,
}

pub struct Listing {
    pub page_bytes: u64,
    /// Up to the last one that has memory.
    pub pages: Vec<Page>,
    pub blocks: Vec<BlockInfo>,
    /// On a checked heap, the number of the kernel that made each block.
    pub kernels: Vec<u16>,
}

impl Turn<'_> {
    /// Leaves the live blocks and their bytes up to each page in `page_ends`, and fills in the outcome.
    ///
    /// # Safety
    /// The job's `page_ends` and `partials` must be the heap's own, and its other pointers null or sound.
    pub unsafe fn enqueue_numbering(&self, job: &Job) -> Result<()> {
        let threads = self.heap.layout().page_walkers();
        // SAFETY: as the caller promises. The two steps share a grid, as their scan needs.
        unsafe {
            self.stream().enqueue_fill(job.partials, 0, self.heap.partials_bytes())?;
            self.enqueue(Step::CountBlocks, threads, job)?;
            self.enqueue(Step::NumberBlocks, threads, job)
        }
    }

    /// A job that has only the heap's own scratch.
    pub fn bare_job(&self) -> Job {
        let heap = self.heap;
        Job {
            page_ends: heap.page_ends(),
            partials: heap.partials(),
            outcome: heap.report(),
            ..zeroed()
        }
    }

    /// Blocks until the device has told of each page's holder, and of the first `blocks` blocks. They go
    /// straight to host memory, since the device may have none to spare.
    pub fn describe(&self, blocks: u64) -> Result<Described> {
        let (layout, job) = (self.heap.layout(), self.bare_job());
        let holders_at = blocks * size_of::<Block>() as u64;
        let kernels_at = holders_at + u64::from(layout.pages) * size_of::<Holder>() as u64;
        let bytes = kernels_at + if layout.is_checked() { blocks * 2 } else { 0 };
        let mut memory = Pinned::new(self.stream().context(), bytes)?;
        let description = Description {
            page_ends: job.page_ends,
            blocks: memory.address(),
            kernels: memory.address().offset(kernels_at),
            block_capacity: blocks,
            holders: memory.address().offset(holders_at),
        };
        // SAFETY: the memory has room for the lists, and is reclaimed after the wait for them.
        unsafe {
            memory.bytes_mut().fill(0);
            memory.lend();
            self.enqueue_numbering(&job)?;
            self.enqueue(Step::Describe, layout.page_walkers(), &description)?;
            self.stream().synchronize()?;
            memory.reclaim();
        }
        Ok(Described { memory, holders_at: holders_at as usize, kernels_at: kernels_at as usize })
    }

    pub fn list(&self, live_blocks: u64) -> Result<Listing> {
        let (layout, found) = (self.heap.layout(), self.describe(live_blocks)?);
        let present = self.read_set(PRESENT_SET)?;
        let end = (0..layout.pages).rfind(|&page| present.has(page)).map_or(0, |last| last + 1);
        let mut last = Holder { pages: 0, slot_bytes: 0 };
        let kind = |(page, &holder): (u32, &Holder)| {
            last.pages = last.pages.saturating_sub(1);
            last = if holder.pages != 0 { holder } else { last };
            match last {
                _ if !present.has(page) => Kind::Absent,
                Holder { pages: 0, .. } => Kind::Free,
                Holder { slot_bytes: 0, .. } => Kind::Span,
                Holder { slot_bytes, .. } => Kind::Slab { slot_bytes },
            }
        };
        let kinds = (0..end).zip(found.holders()).map(kind);
        let mut listing =
            Listing::new(layout.arena, 1 << layout.page_shift, kinds, found.blocks())?;
        reserve(&mut listing.kernels, found.kernels().len())?;
        listing.kernels.extend(found.kernels());
        Ok(listing)
    }
}

pub struct Described {
    memory: Pinned,
    holders_at: usize,
    kernels_at: usize,
}

impl Described {
    pub fn blocks(&self) -> &[Block] {
        cast(&self.memory.bytes()[..self.holders_at]).unwrap_or_default()
    }

    /// For each page, the slab or span with a live block that starts there, or zeros.
    pub fn holders(&self) -> &[Holder] {
        cast(&self.memory.bytes()[self.holders_at..self.kernels_at]).unwrap_or_default()
    }

    /// Empty unless the heap is checked.
    pub fn kernels(&self) -> &[u16] {
        cast(&self.memory.bytes()[self.kernels_at..]).unwrap_or_default()
    }
}

impl Listing {
    /// Shares the blocks' bytes out among the pages. A kernel may have overwritten any of its input.
    fn new(
        arena: DevicePtr,
        page_bytes: u64,
        kinds: impl ExactSizeIterator<Item = Kind>,
        found: &[Block],
    ) -> Result<Self> {
        let (mut pages, mut blocks) = (Vec::new(), Vec::new());
        reserve(&mut pages, kinds.len())?;
        reserve(&mut blocks, found.len())?;
        pages.extend(kinds.map(|kind| Page { kind, blocks: 0, bytes: 0 }));
        let mut free_from = 0;
        for &Block { start: address, size } in found {
            let start = address.0.wrapping_sub(arena.0);
            let end = start.saturating_add(size.max(1));
            if start < free_from || end > pages.len() as u64 * page_bytes {
                return Err(Error::Corrupt {
                    reason: format!("the block of {size} bytes at {address} is out of place"),
                });
            }
            pages[(start / page_bytes) as usize].blocks += 1;
            for page in start / page_bytes..end.div_ceil(page_bytes) {
                let from = start.max(page * page_bytes);
                pages[page as usize].bytes +=
                    ((start + size).min((page + 1) * page_bytes) - from) as u32;
            }
            blocks.push(BlockInfo { address, size });
            free_from = end;
        }
        Ok(Self { page_bytes, pages, blocks, kernels: Vec::new() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const PAGE_BYTES: u64 = 4096;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 20_000, failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_list_gives_an_error_or_disjoint_blocks_in_the_arena(
            numbers in prop::collection::vec(
                prop::array::uniform2(prop_oneof![0..17_u64, 0..3 * PAGE_BYTES, any::<u64>(), Just(u64::MAX)]),
                1..4,
            ),
        ) {
            let found = numbers.iter().map(|&[start, size]| Block { start: DevicePtr(start), size });
            match Listing::new(DevicePtr::NULL, PAGE_BYTES, [Kind::Span; 4].into_iter(), &Vec::from_iter(found)) {
                Err(error) => assert!(matches!(error, Error::Corrupt { .. })),
                Ok(Listing { pages, blocks, .. }) => {
                    let starts = blocks.iter().skip(1).map(|block| block.address.0);
                    for (block, next) in blocks.iter().zip(starts.chain([4 * PAGE_BYTES])) {
                        assert!(block.address.0 + block.size.max(1) <= next);
                    }
                    assert!(pages.iter().all(|page| u64::from(page.bytes) <= PAGE_BYTES));
                    let in_pages: u64 = pages.iter().map(|page| u64::from(page.bytes)).sum();
                    assert_eq!(in_pages, blocks.iter().map(|block| block.size).sum());
                }
            }
        }
    }
}

//! What is on a heap: its use by size class, a list of its blocks, and a picture of its pages.

mod picture;
mod records;
mod text;

use crate::layout::{slot_bytes, CLASS_COUNT};
use crate::{BlockInfo, Heap, Result, Stats};
use records::{Kind, Page, Records};
use std::fmt;

/// A heap's records at one moment, without the blocks' bytes. Made by [`Heap::inspect`].
///
/// It prints as the totals, the free pages and a table of [`usage`](Self::usage).
#[derive(Clone)]
pub struct Inspection {
    stats: Stats,
    page_bytes: u64,
    pages: Vec<Page>,
    blocks: Vec<BlockInfo>,
}

/// The live blocks of one size class, or all those that take whole pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The size of the class's slots, or `None` for the spans of whole pages.
    pub slot_bytes: Option<u64>,
    /// The number of blocks.
    pub live_blocks: u64,
    /// The sizes that were asked for them, added up.
    pub live_bytes: u64,
    /// The size of the pages that hold them.
    pub held_bytes: u64,
}

impl Heap {
    /// Blocks until earlier launches are done, and reads the heap's records. It changes nothing, and
    /// works after requests have failed. The result takes 16 bytes for each block and page.
    ///
    /// # Errors
    /// [`Error::Corrupt`](crate::Error::Corrupt) if a page's record makes no sense, and
    /// [`Error::AllocationFailed`](crate::Error::AllocationFailed) if the host has no room.
    pub fn inspect(&self) -> Result<Inspection> {
        let turn = self.take_turn()?;
        let stats = turn.stats()?;
        let Records { page_bytes, pages, blocks, .. } = Records::read(&turn, stats.live_blocks)?;
        Ok(Inspection { stats, page_bytes, pages, blocks })
    }
}

impl Inspection {
    /// The totals, with the failed requests and bad frees.
    pub fn stats(&self) -> &Stats {
        &self.stats
    }

    /// Every live block, in address order.
    pub fn blocks(&self) -> &[BlockInfo] {
        &self.blocks
    }

    /// Each size class that has a live block, smallest first, and then the spans if there are any.
    pub fn usage(&self) -> Vec<Usage> {
        let slots = (0..CLASS_COUNT as u32).map(|class| Some(slot_bytes(class)));
        let unused =
            |slot_bytes| Usage { slot_bytes, live_blocks: 0, live_bytes: 0, held_bytes: 0 };
        let mut table: Vec<_> = slots.chain([None]).map(unused).collect();
        for page in &self.pages {
            let usage = match page.kind {
                Kind::Free | Kind::Absent => continue,
                Kind::Slab { class } => &mut table[class as usize],
                Kind::Span => &mut table[CLASS_COUNT as usize],
            };
            usage.live_blocks += u64::from(page.blocks);
            usage.live_bytes += u64::from(page.bytes);
            usage.held_bytes += self.page_bytes;
        }
        table.retain(|usage| usage.live_blocks != 0);
        table
    }

    /// The size of all pages that hold no live block.
    pub fn free_bytes(&self) -> u64 {
        self.free_runs().sum()
    }

    /// The bytes in the longest run of such pages. Unless it is zero, it is the largest request that
    /// the heap can serve.
    pub fn largest_free_run(&self) -> u64 {
        self.free_runs().max().unwrap_or(0)
    }

    /// The live blocks as text: a line for each size, with its count and its lowest addresses. It has
    /// the 20 sizes that take the most bytes, and one line for the rest.
    pub fn leaks(&self) -> String {
        text::Leaks(&self.blocks).to_string()
    }

    /// An SVG document with a cell for each page, or for each few in a heap of over 4,096 pages. A
    /// cell's colour tells the size of its blocks, and it is filled as far as they fill it.
    pub fn svg(&self) -> String {
        picture::Picture(self).to_string()
    }

    fn capacity(&self) -> u64 {
        self.pages.iter().filter(|page| page.kind != Kind::Absent).count() as u64 * self.page_bytes
    }

    fn free_runs(&self) -> impl Iterator<Item = u64> + '_ {
        let runs = self.pages.split(|page| page.kind != Kind::Free);
        runs.map(|run| run.len() as u64 * self.page_bytes)
    }
}

impl fmt::Debug for Inspection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inspection").field("stats", &self.stats).finish_non_exhaustive()
    }
}

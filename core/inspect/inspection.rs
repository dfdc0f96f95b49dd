//! Reads a heap's records, and sums them up.

use super::leaks::Leaks;
use crate::error::Result;
use crate::heap::listing::{Kind, Listing, Page};
use crate::heap::records::validate::REGISTRY_FLAWS;
use crate::heap::shared::Heap;
use crate::heap::stats::Stats;
use crate::types::blocks::BlockInfo;
use std::collections::BTreeMap;
use std::fmt;

/// A heap's records at one moment, without the blocks' bytes. Made by [`Heap::inspect`].
///
/// It prints as the totals, the free pages and a table of [`usage`](Self::usage).
#[derive(Clone)]
pub struct Inspection {
    pub(super) stats: Stats,
    pub(super) page_bytes: u64,
    pub(super) pages: Vec<Page>,
    /// All of them.
    blocks: Leaks,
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
    /// works after requests have failed. The result takes 16 bytes for each block and page, and making it
    /// as much again in pinned memory.
    ///
    /// # Errors
    /// [`Error::Corrupt`](crate::Error::Corrupt) if a page's record makes no sense, and
    /// [`Error::AllocationFailed`](crate::Error::AllocationFailed) if the host has no room.
    pub fn inspect(&self) -> Result<Inspection> {
        let turn = self.take_checked_turn()?;
        turn.audit(REGISTRY_FLAWS)?;
        let stats = turn.stats()?;
        let Listing { page_bytes, pages, blocks, kernels } = turn.list(stats.live_blocks)?;
        Ok(Inspection { stats, page_bytes, pages, blocks: Leaks::new(self, blocks, kernels) })
    }
}

impl Inspection {
    /// The totals, with the failed requests and bad frees.
    pub fn stats(&self) -> &Stats {
        &self.stats
    }

    /// Every live block, in address order.
    pub fn blocks(&self) -> &[BlockInfo] {
        self.blocks.blocks()
    }

    /// The live blocks as text: a line for each size, with its count and its lowest addresses. It has
    /// the 20 sizes that take the most bytes, and one line for the rest. On a checked heap it also groups
    /// them by the kernel that made them. [`Heap::find_leaks`] leaves out those that are still in use.
    pub fn leaks(&self) -> String {
        match self.blocks() {
            [] => "no block is live".into(),
            _ => self.blocks.to_string(),
        }
    }

    /// Each size class that has a live block, smallest first, and then the spans if there are any.
    pub fn usage(&self) -> Vec<Usage> {
        let mut table = BTreeMap::new();
        for page in &self.pages {
            let slot_bytes = match page.kind {
                Kind::Free | Kind::Absent => continue,
                Kind::Slab { slot_bytes } => Some(slot_bytes.into()),
                Kind::Span => None,
            };
            let unused = Usage { slot_bytes, live_blocks: 0, live_bytes: 0, held_bytes: 0 };
            let usage = table.entry(slot_bytes.unwrap_or(u64::MAX)).or_insert(unused);
            usage.live_blocks += u64::from(page.blocks);
            usage.live_bytes += u64::from(page.bytes);
            usage.held_bytes += self.page_bytes;
        }
        table.into_values().collect()
    }

    /// The size of all pages that hold no live block.
    pub fn free_bytes(&self) -> u64 {
        self.free_runs().sum()
    }

    /// The bytes in the longest run of such pages. Unless it is zero, the heap can serve a request of
    /// that size, and a larger one only from a free slot, which has at most 224 KiB.
    pub fn largest_free_run(&self) -> u64 {
        self.free_runs().max().unwrap_or(0)
    }

    pub(super) fn capacity(&self) -> u64 {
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

//! Finds the blocks that no pointer leads to.

use super::leaks::Leaks;
use crate::driver::region::Region;
use crate::error::{push, reserve, Result};
use crate::heap::shared::Heap;
use crate::pack::blocks::Blocks;
use crate::types::blocks::BlockInfo;
use crate::types::plain::{cast, DevicePtr};

/// A root is read in pieces of this many words.
const PIECE_WORDS: u64 = 1 << 20;

impl Heap {
    /// Blocks until earlier launches are done, and lists the live blocks that no root leads to.
    ///
    /// As in any leak checker, each word at a multiple of 8 that points into a block counts as a pointer to
    /// it. So a stale pointer can hide a leak, and a pointer that is encoded or misaligned is not followed.
    /// It takes as much host memory as a [`snapshot`](Self::snapshot), and works after requests have failed.
    ///
    /// # Errors
    /// [`Error::AllocationFailed`](crate::Error::AllocationFailed) if the host has no room.
    pub fn find_leaks(&self, roots: &[Region<'_>]) -> Result<Leaks> {
        let mut turn = self.take_checked_turn()?;
        turn.follow_all(roots)?;
        let blocks = turn.snapshot(true)?;
        let mut search =
            Search { heap: self, blocks: &blocks, is_reached: Vec::new(), waiting: Vec::new() };
        reserve(&mut search.is_reached, blocks.len())?;
        search.is_reached.resize(blocks.len(), false);
        for root in roots {
            let skipped = root.address.0.wrapping_neg() % 8;
            let words = root.bytes.saturating_sub(skipped) / 8;
            for first in (0..words).step_by(PIECE_WORDS as usize) {
                let (at, count) =
                    (root.address.offset(skipped + first * 8), PIECE_WORDS.min(words - first));
                // SAFETY: the range is the root's own.
                search.follow(&unsafe { turn.stream().read(at, count as usize) }?)?;
            }
        }
        while let Some(block) = search.waiting.pop().and_then(|index| blocks.get(index)) {
            search.follow(cast(block.bytes).unwrap_or_default())?;
        }

        let described =
            self.is_checked().then(|| turn.describe(blocks.len() as u64)).transpose()?;
        let (mut leaked, mut kernels) = (Vec::new(), Vec::new());
        for (index, block) in blocks.iter().enumerate().filter(|it| !search.is_reached[it.0]) {
            push(
                &mut leaked,
                BlockInfo { address: block.address, size: block.bytes.len() as u64 },
            )?;
            described.iter().try_for_each(|it| push(&mut kernels, it.kernels()[index]))?;
        }
        Ok(Leaks::new(self, leaked, kernels))
    }
}

struct Search<'a> {
    heap: &'a Heap,
    blocks: &'a Blocks,
    is_reached: Vec<bool>,
    /// Blocks that have been reached, and not looked through yet.
    waiting: Vec<usize>,
}

impl Search<'_> {
    fn follow(&mut self, words: &[DevicePtr]) -> Result<()> {
        for &pointer in words.iter().filter(|&&word| self.heap.contains(word)) {
            let Some(index) = self.blocks.last_up_to(pointer) else { continue };
            // A pointer just past a block's end keeps it, as that of an empty array does.
            if !self.is_reached[index]
                && self.blocks.get(index).and_then(|it| it.rest_from::<u8>(pointer)).is_some()
            {
                self.is_reached[index] = true;
                push(&mut self.waiting, index)?;
            }
        }
        Ok(())
    }
}

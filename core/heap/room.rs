//! How much more fits a heap.

use super::kernels::Step;
use super::messages::RoomQuery;
use super::shared::Heap;
use super::turn::Turn;
use crate::error::Result;

impl Heap {
    /// Blocks until earlier launches are done, and tells how many more blocks of `size` bytes fit, if
    /// nothing else is allocated. It is never too high, and within a tenth of what fits. Only for blocks above
    /// half a page on a fragmented heap can it be lower, by a slab or a span for each run of free pages.
    /// It leaves out what an [elastic](Self::elastic) heap may gain by growing.
    ///
    /// # Errors
    /// [`Error::ContextLost`](crate::Error::ContextLost) if a kernel has crashed.
    pub fn room_for(&self, size: u64) -> Result<u64> {
        let (turn, count) = (self.take_turn()?, self.report());
        turn.enqueue_flush()?;
        // SAFETY: the report has room for the count, and is ours for the turn.
        unsafe {
            turn.enqueue(Step::CountRoom, 1, &RoomQuery { size, count })?;
            turn.stream().read_one(count)
        }
    }
}

impl Turn<'_> {
    /// Makes the cursors give up their slots, and a checked heap the blocks that it holds back.
    pub fn enqueue_flush(&self) -> Result<()> {
        let layout = self.heap.layout();
        // SAFETY: these steps take nothing but the layout.
        unsafe {
            if layout.is_checked() {
                self.enqueue(Step::LetGo, layout.page_walkers(), &0_u8)?;
            }
            self.enqueue(Step::FlushCursors, layout.flushers(), &0_u8)
        }
    }
}

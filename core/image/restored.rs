//! What a restore gives.

use crate::driver::buffer::Buffer;
use crate::error::{Error, Result};
use crate::heap::kernels::Step;
use crate::heap::messages::Rebase;
use crate::heap::shared::Heap;
use crate::pack::column::Column;
use crate::types::plain::Plain;

/// A new heap with an image's blocks, and new buffers with its roots. Made by [`Heap::restore`].
#[derive(Debug)]
pub struct Restored {
    pub(super) heap: Heap,
    pub(super) offset: i64,
    pub(super) roots: Vec<Option<Buffer<u8>>>,
}

impl Restored {
    /// It has the size and the kind of the heap that was saved. Clone it to keep it.
    pub fn heap(&self) -> &Heap {
        &self.heap
    }

    /// What has been added to every block's address. It is zero unless the restore was allowed
    /// [`anywhere`](crate::Restore::anywhere).
    pub fn offset(&self) -> i64 {
        self.offset
    }

    /// How many roots were saved with the heap.
    pub fn root_count(&self) -> usize {
        self.roots.len()
    }

    /// Hands over a root's buffer. Its pointers are as they were saved.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if there is no such root, it has been taken, or it is no array of `T`.
    pub fn take_root<T: Plain>(&mut self, index: usize) -> Result<Buffer<T>> {
        let (count, size) = (self.roots.len(), size_of::<T>());
        let place = self.roots.get_mut(index).ok_or_else(|| {
            Error::invalid(format!("the image has {count} roots, and none with index {index}"))
        })?;
        match place.take_if(|root| root.len().checked_rem(size) == Some(0)) {
            Some(root) => Ok(root.cast()),
            None => Err(Error::invalid(match place {
                Some(root) => format!(
                    "root {index} has {} bytes, which is no array of {size}-byte elements",
                    root.len()
                ),
                None => format!("root {index} has been taken already"),
            })),
        }
    }

    /// Adds the [`offset`](Self::offset) to each pointer of a column that pointed into the saved heap, and
    /// blocks until that is done. Do it once for each column. Null and other pointers stay.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if the pointers do not fit the buffer's elements.
    pub fn rebase(&self, column: Column<'_>) -> Result<()> {
        column.check_as_target()?;
        let (turn, pointers) = (self.heap.take_turn()?, column.pointers);
        turn.follow_all(&[pointers.region()])?;
        let old_arena = self.heap.layout().arena.offset(self.offset.wrapping_neg() as u64);
        let job = Rebase { column: pointers.at, rows: pointers.count, old_arena };
        // SAFETY: the column has been checked, and outlasts the wait.
        unsafe { turn.enqueue(Step::RebaseColumn, job.rows, &job) }?;
        turn.stream().synchronize()
    }
}

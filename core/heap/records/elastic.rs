//! What the host does to an elastic heap between kernels. While they run, its supplier serves it.

use super::layout::POOL_SET;
use crate::error::{Error, Result};
use crate::heap::kernels::Step;
use crate::heap::shared::Memory;
use crate::heap::supplier::Supplier;
use crate::heap::turn::Turn;

impl Turn<'_> {
    /// The pages that have a head and scratch. For an elastic heap it blocks until the work so far is done.
    pub fn recorded_pages(&self) -> Result<u32> {
        let layout = self.heap.layout();
        let Memory::Elastic(supplier) = &self.heap.0.memory else { return Ok(layout.pages) };
        // SAFETY: the count lies in the records, and no kernel runs during the turn.
        let present: u32 = unsafe { self.stream().read_one(layout.present_count()) }?;
        match present <= supplier.pages() {
            true => Ok(present),
            false => Err(Error::Corrupt {
                reason: "the count of pages that have memory is wrong".into(),
            }),
        }
    }

    /// Gives `more` pages memory, and puts all that have some in the pool.
    pub(super) fn stretch(&self, supplier: &Supplier, more: u32) -> Result<()> {
        let present = self.recorded_pages()?;
        supplier.with_extent(|extent| extent.grow_to(extent.pages() + more))?;
        match present..supplier.pages() {
            added if added.is_empty() => Ok(()),
            // SAFETY: the step takes a run, and these pages have memory.
            added => unsafe { self.enqueue_for_run(Step::AddPages, added) },
        }?;
        self.stream().synchronize()
    }

    /// Takes back the last steps, as long as they have no block and `least` pages remain.
    pub(super) fn contract(&self, supplier: &Supplier, least: u32) -> Result<()> {
        self.enqueue_flush()?;
        let (present, free) = (self.recorded_pages()?, self.read_set(POOL_SET)?);
        let used = (0..present).rfind(|&page| !free.has(page)).map_or(0, |last| last + 1);
        let kept = supplier.with_extent(|extent| extent.step_with(used.max(least)));
        if kept < present {
            // SAFETY: the step takes a run.
            unsafe { self.enqueue_for_run(Step::RemovePages, kept..present) }?;
        }
        self.stream().synchronize()?;
        // SAFETY: no kernel is running, and later ones find those pages absent.
        supplier.with_extent(|extent| unsafe { extent.shrink_to(kept) })
    }
}

//! What is on a heap, and what has gone wrong on it.

use super::kernels::Step;
use super::messages::Census;
use super::shared::Heap;
use super::turn::Turn;
use crate::error::Result;
use crate::types::blocks::Faults;
use std::fmt;

/// A heap's totals at one moment. [`Heap::inspect`] tells more.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Blocks that have not been freed.
    pub live_blocks: u64,
    /// The sizes that were asked for them, added up.
    pub live_bytes: u64,
    /// Failed requests and bad frees.
    pub faults: Faults,
}

impl Heap {
    /// Blocks until earlier launches are done, and counts what they left.
    ///
    /// # Errors
    /// [`Error::ContextLost`](crate::Error::ContextLost) if a kernel has crashed.
    pub fn stats(&self) -> Result<Stats> {
        self.take_checked_turn()?.stats()
    }

    /// Blocks until earlier launches are done, gives the faults, and clears them. No block is freed.
    ///
    /// # Errors
    /// [`Error::ContextLost`](crate::Error::ContextLost) if a kernel has crashed. The faults then stand.
    pub fn take_faults(&self) -> Result<Faults> {
        let turn = self.take_turn()?;
        let faults = turn.stats()?.faults;
        // SAFETY: this step takes nothing but the layout.
        unsafe { turn.enqueue(Step::ClearFaults, 1, &0_u8) }?;
        Ok(faults)
    }
}

impl Turn<'_> {
    pub fn stats(&self) -> Result<Stats> {
        let report = self.heap.report();
        // SAFETY: the report has room for a census, and is ours for the turn.
        let census: Census = unsafe {
            self.stream().enqueue_fill(report, 0, size_of::<Census>() as u64)?;
            self.enqueue(Step::Census, self.heap.layout().page_walkers(), &report)?;
            self.stream().read_one(report)?
        };
        Ok(Stats {
            live_blocks: census.live_blocks,
            live_bytes: census.live_bytes,
            faults: census.faults.into(),
        })
    }
}

/// One line for each total.
impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { live_blocks, live_bytes, faults } = self;
        write!(f, "live blocks: {live_blocks}\nlive bytes: {live_bytes}\n{faults}")
    }
}

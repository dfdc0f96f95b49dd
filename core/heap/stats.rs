//! What is on a heap, and what has gone wrong on it.

use super::{Heap, Step};
use crate::layout::Census;
use crate::{DevicePtr, Result};

/// What kernels got wrong since the last drain or reset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Faults {
    /// Requests that returned null, for lack of room or for an impossible size or alignment.
    pub failed_requests: u64,
    /// Their sizes added up, or `u64::MAX` if that is less.
    pub failed_bytes: u64,
    /// The size of one of the first.
    pub first_failed_size: u64,
    /// Frees of something that was neither null nor the start of a live block. They changed nothing.
    pub bad_frees: u64,
    /// The address in the first of them, or null.
    pub first_bad_free: DevicePtr,
}

/// A heap's contents at one moment.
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
        let turn = self.take_turn()?;
        // SAFETY: the report has room for a census, and is ours for the turn.
        let census: Census = unsafe {
            turn.stream().enqueue_fill(self.report(), 0, size_of::<Census>() as u64)?;
            turn.enqueue(Step::Census, self.page_walkers(), &self.report())?;
            turn.stream().read_one(self.report())?
        };
        Ok(Stats {
            live_blocks: census.live_blocks,
            live_bytes: census.live_bytes,
            faults: census.faults.into(),
        })
    }
}

//! Keeps the host's work on a heap apart from kernels that use it, on whatever stream they run.

use super::kernels::Step;
use super::shared::{Heap, State};
use crate::driver::memory::DeviceMemory;
use crate::driver::region::Region;
use crate::driver::stream::Stream;
use crate::error::{Error, Result};
use crate::types::lock::lock;
use crate::types::plain::Plain;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, MutexGuard};

const KEPT_SCRATCH_BYTES: u64 = 32 << 20;

/// While it lasts no launch is queued, and work on the heap's stream comes after all earlier ones.
pub struct Turn<'a> {
    pub heap: &'a Heap,
    pub state: MutexGuard<'a, State>,
}

impl Heap {
    /// Makes the heap's stream wait for the launches so far that use the heap on other streams. It does
    /// not block.
    ///
    /// The heap's own operations do that themselves. Call this before work that cuheap does not see: a
    /// capture of the heap's stream, a graph's replay, or another library's kernel that reads blocks.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] during a capture, if one of those launches is outside it.
    pub fn enqueue_join(&self) -> Result<()> {
        self.take_turn().map(drop)
    }

    pub(crate) fn take_turn(&self) -> Result<Turn<'_>> {
        let mut state = self.lock_state()?;
        if self.1.is_none() {
            state.order.join()?;
        }
        Ok(Turn { heap: self, state })
    }

    /// Lets a launch of `kernel` on `stream` use these heaps. Hold the result until the launch is queued.
    pub(crate) fn visit<'a>(
        mut heaps: Vec<&'a Self>,
        stream: &Stream,
        kernel: &str,
    ) -> Result<Vec<Turn<'a>>> {
        // One order of locking, so that two launches cannot wait for each other.
        heaps.sort_by_key(|heap| Arc::as_ptr(&heap.0));
        heaps.dedup_by_key(|heap| Arc::as_ptr(&heap.0));
        heaps.into_iter().map(|heap| heap.admit(stream, kernel)).collect()
    }

    /// The same for one heap, on a stream of its context. The result only holds the lock.
    pub(crate) fn admit(&self, stream: &Stream, kernel: &str) -> Result<Turn<'_>> {
        let mut state = self.lock_state()?;
        if self.1.is_none() {
            state.order.admit(stream)?;
        }
        // SAFETY: the caller has checked the stream's context.
        unsafe { self.note_launch(stream.as_raw(), kernel) }?;
        Ok(Turn { heap: self, state })
    }

    /// For the holder of the lock, before the user's code runs.
    pub(crate) fn mark_user(&self) -> Mark<'_> {
        self.0.calling_user.store(this_thread(), Ordering::Relaxed);
        Mark(&self.0.calling_user)
    }

    fn lock_state(&self) -> Result<MutexGuard<'_, State>> {
        if self.0.calling_user.load(Ordering::Relaxed) == this_thread() {
            return Err(Error::invalid(
                "a heap cannot be used while one of its packs is delivered, it is being saved, or its launch guard is held",
            ));
        }
        Ok(lock(&self.0.state))
    }
}

/// While it lasts, this thread gets an error from the heap, where it would wait for itself.
pub struct Mark<'a>(&'a AtomicUsize);

impl Drop for Mark<'_> {
    fn drop(&mut self) {
        self.0.store(0, Ordering::Relaxed);
    }
}

/// Never zero.
fn this_thread() -> usize {
    // SAFETY: the call takes nothing and always succeeds.
    unsafe { libc::pthread_self() as usize }
}

impl Turn<'_> {
    pub fn stream(&self) -> &Stream {
        self.heap.stream()
    }

    /// Makes the rest of the turn wait for the work so far on the stream that owns some buffer.
    pub fn follow(&self, owner: &Stream) -> Result<()> {
        self.stream().check_context(owner.context(), "buffer")?;
        self.order(owner, self.stream())
    }

    /// Makes later work on the stream that owns some buffer wait for the turn's work so far.
    pub fn hand_back(&self, owner: &Stream) -> Result<()> {
        self.order(self.stream(), owner)
    }

    /// `follow` for each region that has an owner.
    pub fn follow_all(&self, regions: &[Region]) -> Result<()> {
        regions.iter().filter_map(|it| it.owner).try_for_each(|owner| self.follow(owner))
    }

    /// `hand_back` likewise.
    pub fn hand_back_all(&self, regions: &[Region]) -> Result<()> {
        regions.iter().filter_map(|it| it.owner).try_for_each(|owner| self.hand_back(owner))
    }

    /// At least `bytes` of device memory, from an earlier turn if it has left enough.
    pub fn take_scratch(&mut self, bytes: u64) -> Result<DeviceMemory> {
        match self.state.index.take().filter(|kept| kept.bytes() >= bytes) {
            Some(kept) => Ok(kept),
            None => DeviceMemory::new(self.stream().context(), bytes),
        }
    }

    /// Keeps it for a later turn, unless it is large.
    pub fn return_scratch(&mut self, scratch: DeviceMemory) {
        self.state.index = Some(scratch).filter(|it| it.bytes() <= KEPT_SCRATCH_BYTES);
    }

    fn order(&self, first: &Stream, then: &Stream) -> Result<()> {
        match first.raw() == then.raw() {
            true => Ok(()),
            false => self.state.order.sequence(first, then).map(drop),
        }
    }

    /// Runs the user's code. If that uses the heap it gets an error, where it would wait for itself.
    pub fn call_user<R>(&self, code: impl FnOnce() -> R) -> R {
        let _mark = self.heap.mark_user();
        code()
    }

    /// # Safety
    /// `argument` must be the step's second parameter, if it has one, and what it points to must be
    /// alive until the step is done.
    pub unsafe fn enqueue<T: Plain>(&self, step: Step, threads: u64, argument: &T) -> Result<()> {
        // SAFETY: the turn keeps other kernels away, and the heap's memory waits before it goes.
        unsafe {
            self.heap.0.kernels.enqueue(self.stream(), step, threads, self.heap.layout(), argument)
        }
    }
}

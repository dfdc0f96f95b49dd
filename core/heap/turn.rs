//! Keeps the host's work on a heap apart from kernels that use it, on whatever stream they run.

use super::{Heap, Step};
use crate::driver::{lock, DeviceMemory};
use crate::{Plain, Result, Stream};
use std::sync::{Arc, MutexGuard};

#[derive(Default)]
pub struct State {
    /// The other streams that have had a launch since the host's last turn.
    visitors: Vec<Stream>,
    /// Kept between packs to the host, for their rows' addresses and offsets.
    pub index: Option<DeviceMemory>,
}

/// While it lasts no launch is queued, and work on the heap's stream comes after all earlier ones.
pub struct Turn<'a> {
    pub heap: &'a Heap,
    pub state: MutexGuard<'a, State>,
}

impl Heap {
    pub(crate) fn take_turn(&self) -> Result<Turn<'_>> {
        let mut state = lock(&self.0.state);
        for visitor in &state.visitors {
            self.order(visitor, self.stream())?;
        }
        state.visitors.clear();
        Ok(Turn { heap: self, state })
    }

    /// Lets a launch on `stream` use these heaps. Hold the result until the launch is queued.
    pub(crate) fn visit<'a>(
        mut heaps: Vec<&'a Self>,
        stream: &Stream,
    ) -> Result<Vec<MutexGuard<'a, State>>> {
        // One order of locking, so that two launches cannot wait for each other.
        heaps.sort_by_key(|heap| Arc::as_ptr(&heap.0));
        heaps.dedup_by_key(|heap| Arc::as_ptr(&heap.0));
        let visit = |heap: &'a Self| {
            let mut state = lock(&heap.0.state);
            if !state
                .visitors
                .iter()
                .chain([heap.stream()])
                .any(|known| known.raw() == stream.raw())
            {
                heap.order(heap.stream(), stream)?;
                state.visitors.push(stream.clone());
            }
            Ok(state)
        };
        heaps.into_iter().map(visit).collect()
    }

    /// Makes later work on `then` wait for the work so far on `first`. The caller holds the lock.
    fn order(&self, first: &Stream, then: &Stream) -> Result<()> {
        self.0.event.record(first)?;
        then.enqueue_wait(&self.0.event)
    }
}

impl Turn<'_> {
    pub fn stream(&self) -> &Stream {
        self.heap.stream()
    }

    /// Makes the rest of the turn wait for the work so far on the stream that owns some buffer.
    pub fn follow(&self, owner: &Stream) -> Result<()> {
        self.stream().check_context(owner.context(), "buffer")?;
        match owner.raw() == self.stream().raw() {
            true => Ok(()),
            false => self.heap.order(owner, self.stream()),
        }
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

//! The one way to ask for a pack: what to copy, what becomes of it, and where it goes.

use super::destination::Destination;
use super::device::DeviceResult;
use super::job::Request;
use super::selection::Selection;
use crate::error::{Error, Result};
use crate::heap::shared::Heap;
use std::marker::PhantomData;

/// A pack that has not run yet. Made by [`Heap::pack`].
///
/// It is a drain unless told to [`keep`](Self::keep) the blocks. A drain either delivers everything or
/// frees nothing.
#[derive(Debug)]
#[must_use = "a pack does nothing until it is sent somewhere"]
pub struct Pack<'a, S> {
    pub(super) heap: &'a Heap,
    pub(super) request: Request<'a>,
    selection: PhantomData<S>,
}

impl Heap {
    /// Starts to describe a copy of some columns' rows, or of [`AllBlocks`](crate::AllBlocks).
    ///
    /// ```no_run
    /// # fn run(heap: &cuheap::Heap, pointers: &cuheap::Buffer<cuheap::DevicePtr>) -> cuheap::Result<()> {
    /// let rows = heap.pack(pointers.column(0)).keep().allow_partial().to_host::<u32>()?;
    /// let blocks = heap.pack(cuheap::AllBlocks).to_host()?;
    /// # Ok(()) }
    /// ```
    pub fn pack<'a, S: Selection<'a>>(&'a self, what: S) -> Pack<'a, S> {
        Pack { heap: self, request: Request::drain(what.parts()), selection: PhantomData }
    }
}

impl<S> Pack<'_, S> {
    /// Makes it a snapshot, which leaves the heap as it is.
    pub fn keep(mut self) -> Self {
        self.request.keep = true;
        self
    }

    /// Lets this one pack go ahead after `malloc` has returned null. It leaves the faults standing, so
    /// that another job on the heap still learns of them. [`Heap::take_faults`] clears them.
    pub fn allow_partial(mut self) -> Self {
        self.request.allow_partial = true;
        self
    }

    /// Has the device send every address and start to the host. Otherwise it sends fewer bytes, and the
    /// host fills those arrays when they are first asked for, which takes longer in all.
    pub fn whole_index(mut self) -> Self {
        self.request.whole_index = true;
        self
    }

    /// Frees the blocks without copying them, and blocks until that is done. It goes ahead after `malloc`
    /// has returned null, and leaves the faults standing.
    ///
    /// # Errors
    /// [`Error::BadRow`] for a pointer that is neither null nor in a live block, and
    /// [`Error::InvalidArgument`] after [`keep`](Self::keep). Nothing is then freed.
    pub fn discard(self) -> Result<()> {
        if self.request.keep {
            return Err(Error::invalid("a pack cannot both keep its blocks and discard them"));
        }
        self.heap.take_checked_turn()?.discard(&self.allow_partial().request)
    }

    /// Queues the pack into `result`, on the heap's stream. It neither blocks nor allocates on the
    /// device. [`DeviceResult::summary`] tells how it went.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if `result` was made for another stream than the heap's.
    pub fn enqueue(self, result: &mut DeviceResult) -> Result<()> {
        self.enqueue_each(&mut [result])
    }

    /// As [`enqueue`](Self::enqueue), with a result for each of several columns.
    ///
    /// # Errors
    /// As there, and if the counts differ.
    pub fn enqueue_each(self, results: &mut [&mut DeviceResult]) -> Result<()> {
        self.check_for_device(results.len())?;
        DeviceResult::enqueue_pack(results, self.heap, &self.request)
    }

    /// Queues the pack into your own arrays, on the heap's stream. It neither blocks nor allocates on the
    /// device, and can be captured into a graph. Unless the outcome's status is 0, it frees nothing.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if an array is null or misaligned, or overlaps another or the heap's
    /// blocks. What goes wrong on the device is in the outcome.
    ///
    /// # Safety
    /// The arrays must be memory of the stated sizes that the heap's device can write, apart from the
    /// column. They must stay so, and nothing else may use them, until the stream has done this work.
    /// If it is captured, that holds for each replay, and the heap and the column must be alive then.
    pub unsafe fn enqueue_into(self, to: &Destination) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.enqueue_each_into(std::slice::from_ref(to)) }
    }

    /// As [`enqueue_into`](Self::enqueue_into), with a destination for each of several columns.
    ///
    /// # Errors
    /// As there, and if the counts differ.
    ///
    /// # Safety
    /// As there.
    pub unsafe fn enqueue_each_into(self, all: &[Destination]) -> Result<()> {
        self.check_for_device(all.len())?;
        Destination::check(all, self.heap)?;
        let turn = self.heap.take_turn()?;
        // SAFETY: as the caller promises, and the arrays are aligned.
        unsafe { Destination::enqueue_pack(all, &turn, turn.jobs(&self.request)?, &self.request) }
    }

    fn check_for_device(&self, results: usize) -> Result<()> {
        let parts = &self.request.parts;
        if parts.iter().flatten().any(|column| column.multiple.is_some()) {
            Err(Error::invalid("only a pack to the host can check `multiple_of`"))
        } else if results != parts.len() {
            Err(Error::invalid(format!(
                "the pack needs {} results, and got {results}",
                parts.len()
            )))
        } else {
            Ok(())
        }
    }
}

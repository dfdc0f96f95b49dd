//! Keeps the host's work on a heap apart from kernels, most of which other libraries launch.

use crate::error::detached;
use cuheap::{Heap, Result, Stream};
use pyo3::prelude::*;
use std::sync::{PoisonError, RwLock};

pub struct Ordered {
    /// It orders nothing by itself.
    pub heap: Heap,
    pub is_simulated: bool,
    /// Whoever only queues work is a reader.
    lock: RwLock<()>,
}

impl Ordered {
    pub fn new(heap: &Heap, is_simulated: bool) -> Result<Self> {
        // SAFETY: it is used only through `alone` and `on_stream`.
        let heap = unsafe { heap.unordered(heap.stream()) }?;
        Ok(Self { heap, is_simulated, lock: RwLock::default() })
    }

    /// Runs `work` after everything on the device, and before anything that this package queues later.
    pub fn alone<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&Heap) -> Result<T> + Send,
    ) -> PyResult<T> {
        detached(py, || {
            let (_alone, heap) =
                (self.lock.write().unwrap_or_else(PoisonError::into_inner), &self.heap);
            // What a checked heap has found says more than the crash that it led to.
            heap.stream()
                .context()
                .synchronize()
                .map_err(|error| heap.check().err().unwrap_or(error))?;
            let value = work(heap)?;
            // An error here would lose a result whose blocks are being freed. The next call reports it.
            let _ = heap.stream().synchronize();
            Ok(value)
        })
    }

    /// Lets `work` queue something on the caller's stream, with no other order.
    ///
    /// # Safety
    /// `stream` must be zero or a stream.
    pub unsafe fn on_stream(
        &self,
        py: Python,
        stream: usize,
        work: impl FnOnce(&Stream) -> Result<()> + Send,
    ) -> PyResult<()> {
        detached(py, || {
            let _queueing = self.lock.read().unwrap_or_else(PoisonError::into_inner);
            // SAFETY: as the caller promises.
            work(&unsafe { Stream::from_raw(self.heap.stream().context(), stream as _) }?)
        })
    }
}

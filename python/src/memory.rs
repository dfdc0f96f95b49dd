//! Device memory that the package owns.

use crate::dlpack::capsule;
use crate::error::detached;
use cuheap::{Buffer, Context, Stream};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use std::sync::Arc;

#[pyclass(frozen)]
pub struct Memory {
    buffer: Arc<Buffer<u8>>,
    context: Context,
}

impl Memory {
    pub fn new(buffer: Buffer<u8>, stream: &Stream) -> Self {
        Self { buffer: buffer.into(), context: stream.context().clone() }
    }
}

#[pymethods]
impl Memory {
    /// Its address and its size.
    fn range(&self) -> (u64, usize) {
        (self.buffer.address().0, self.buffer.len())
    }

    /// Waits for all work on its device.
    fn synchronize(&self, py: Python) -> PyResult<()> {
        detached(py, || self.context.synchronize())
    }

    fn read<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        self.synchronize(py)?;
        Ok(PyBytes::new(py, &detached(py, || self.buffer.to_vec())?))
    }

    /// A DLPack capsule of its first `count` elements.
    fn capsule<'py>(
        &self,
        py: Python<'py>,
        device: [i32; 2],
        kind: [u8; 2],
        count: i64,
    ) -> PyResult<Bound<'py, PyAny>> {
        capsule(py, self.buffer.clone(), device, kind, count)
    }
}

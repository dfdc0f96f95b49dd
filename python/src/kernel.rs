//! Modules and launches.

use crate::error::detached;
use crate::order::Ordered;
use cuheap::{Argument, RawArgument};
use pyo3::prelude::*;
use std::sync::Arc;

#[pyclass(frozen)]
pub struct Module(pub cuheap::Module, pub Arc<Ordered>);

#[pyclass(frozen)]
pub struct Kernel(cuheap::Kernel, Arc<Ordered>);

#[pymethods]
impl Module {
    fn kernel(&self, py: Python, name: &str) -> PyResult<Kernel> {
        detached(py, || Ok(Kernel(self.0.kernel(name)?, self.1.clone())))
    }
}

#[pymethods]
impl Kernel {
    fn launch(
        &self,
        py: Python,
        shape: [[u32; 3]; 2],
        shared_bytes: u32,
        values: Vec<Vec<u8>>,
        stream: usize,
    ) -> PyResult<()> {
        // SAFETY: the package passes a stream, and a kernel is trusted as any native code is.
        unsafe {
            self.1.on_stream(py, stream, |stream| {
                let values = Vec::from_iter(values.iter().map(|bytes| RawArgument(bytes)));
                let values = Vec::from_iter(values.iter().map(|value| value as &dyn Argument));
                self.0
                    .clone()
                    .with_shared_memory(shared_bytes)?
                    .launch(stream, shape[0], shape[1], &values)
            })
        }
    }
}

//! The module `cuheap._native`. It takes device addresses and streams as numbers and trusts them, so only
//! the package's own Python calls it. `_native.pyi` has its types.

mod dlpack;
mod error;
mod heap;
mod kernel;
mod memory;
mod order;
mod result;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        error::{Error, MisuseError, OutOfMemoryError},
        heap::Heap,
        kernel::{Kernel, Module},
        memory::Memory,
        result::HostResult,
    };
}

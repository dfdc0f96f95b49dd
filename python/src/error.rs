//! The library's errors, as exceptions with its messages.

use pyo3::create_exception;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;

create_exception!(cuheap, Error, PyException, "A call of cuheap has failed.");
create_exception!(cuheap, OutOfMemoryError, Error, "The heap had no room for a request.");
create_exception!(cuheap, MisuseError, Error, "A checked heap has found a kernel's fault.");

/// Runs `work` without the GIL.
pub fn detached<T: Send>(
    py: Python,
    work: impl FnOnce() -> cuheap::Result<T> + Send,
) -> PyResult<T> {
    py.detach(work).map_err(|error| match error {
        cuheap::Error::OutOfMemory { .. } | cuheap::Error::NoRoom { .. } => {
            OutOfMemoryError::new_err(error.to_string())
        }
        cuheap::Error::Misuse { .. } => MisuseError::new_err(error.to_string()),
        _ => Error::new_err(error.to_string()),
    })
}

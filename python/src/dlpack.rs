//! Lends a buffer to another library, as DLPack's `DLManagedTensor` of one dimension.

use cuheap::Buffer;
use pyo3::ffi;
use pyo3::prelude::*;
use std::ffi::CStr;
use std::ptr::{null, null_mut};
use std::sync::Arc;

/// Whoever takes the tensor renames its capsule.
const NAME: &CStr = c"dltensor";

/// Up to `delete` its fields are DLPack's.
#[repr(C)]
struct Tensor {
    data: u64,
    device: [i32; 2],
    dimensions: i32,
    code_and_bits: [u8; 2],
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    offset: u64,
    context: *mut (),
    delete: unsafe extern "C" fn(*mut Tensor),
    count: i64,
    owner: Arc<Buffer<u8>>,
}

/// It may be called without the GIL, so a tensor holds no Python object.
unsafe extern "C" fn delete(tensor: *mut Tensor) {
    // SAFETY: `capsule` has made it, and its one owner calls this once.
    drop(unsafe { Box::from_raw(tensor) });
}

unsafe extern "C" fn delete_unless_taken(capsule: *mut ffi::PyObject) {
    // SAFETY: Python passes the capsule, which owns its tensor for as long as it has that name.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, NAME.as_ptr()) != 0 {
            delete(ffi::PyCapsule_GetPointer(capsule, NAME.as_ptr()).cast());
        }
    }
}

pub fn capsule(
    py: Python<'_>,
    owner: Arc<Buffer<u8>>,
    device: [i32; 2],
    code_and_bits: [u8; 2],
    count: i64,
) -> PyResult<Bound<'_, PyAny>> {
    let tensor = Box::into_raw(Box::new(Tensor {
        data: owner.address().0,
        device,
        dimensions: 1,
        code_and_bits,
        lanes: 1,
        shape: null(),
        strides: null(),
        offset: 0,
        context: null_mut(),
        delete,
        count,
        owner,
    }));
    // SAFETY: the tensor is live, and belongs to the capsule if that is made.
    unsafe {
        (*tensor).shape = &raw const (*tensor).count;
        let capsule = ffi::PyCapsule_New(tensor.cast(), NAME.as_ptr(), Some(delete_unless_taken));
        Bound::from_owned_ptr_or_err(py, capsule).inspect_err(|_| delete(tensor))
    }
}

//! A module that was built with the drop-in's header, and that the program loads by the Driver API.

use super::unit::{find_variable, MARK};
use super::{cuheap_drop_in_prepare, with_device};
use crate::status::{invalid, Outcome};
use cuheap::sys::{self, Api, CUdeviceptr, CUmodule, CUresult, CUstream};
use cuheap::Heap;
use std::ffi::{CStr, CString};

/// Gives the module the heap of the current device, if its kernels can reach one.
///
/// # Safety
/// The module must be loaded in the current context.
pub unsafe fn bind(api: &Api, module: CUmodule) -> Outcome {
    // SAFETY: as the caller promises.
    let find = |name: &CStr| unsafe { find_variable(api, module, name) }.ok();
    let Some(layout) = find(MARK).and_then(|_| find(&layout_symbol())) else { return Ok(()) };
    // Otherwise making a heap would spoil any capture that is under way.
    let mut mode = sys::CU_STREAM_CAPTURE_MODE_RELAXED;
    // SAFETY: the mode is a live variable, and the name shows that a handle fits the other.
    unsafe {
        let _ = (api.cuThreadExchangeStreamCaptureMode)(&mut mode);
        let outcome = write_handle(api, layout);
        let _ = (api.cuThreadExchangeStreamCaptureMode)(&mut mode);
        outcome
    }
}

/// The variable of `drop_in_unit.cuh`. One of another layout has another name.
fn layout_symbol() -> CString {
    let space = format!("layout_{}", Heap::LAYOUT_VERSION);
    CString::new(format!("_ZN6cuheap6detail{}{space}14drop_in_layoutE", space.len()))
        .unwrap_or_default()
}

/// # Safety
/// A handle must fit at `layout`, in the current context.
unsafe fn write_handle(api: &Api, layout: CUdeviceptr) -> Outcome {
    let check = |result| match result {
        CUresult::SUCCESS => Ok(()),
        CUresult(code) => Err(invalid(format!("the driver gave error {code}"))),
    };
    let (mut device, mut stream, mut made) = (0, CUstream::NULL, std::ptr::null_mut());
    // SAFETY: the results go to live variables, and the handle outlasts the wait for its copy.
    unsafe {
        check((api.cuCtxGetDevice)(&mut device))?;
        // This prints why, if it gives no heap.
        cuheap_drop_in_prepare(device, None, &mut made);
        let heap = with_device(device, |it| it.keep_heap().cloned());
        let Some(heap) = heap.filter(|_| !made.is_null()) else { return Ok(()) };
        let handle = heap.handle();
        check((api.cuStreamCreate)(&mut stream, sys::CU_STREAM_NON_BLOCKING))?;
        let queued =
            (api.cuMemcpyHtoDAsync_v2)(layout, handle.as_ptr().cast(), handle.len(), stream);
        let done = (api.cuStreamSynchronize)(stream);
        let _ = (api.cuStreamDestroy_v2)(stream);
        check(queued).and(check(done))
    }
}

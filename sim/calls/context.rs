//! Driver calls for devices and contexts. A context's handle is its device's ordinal plus one.

use super::{put, put_text};
use crate::simulated::beside::{on_busy_device, reach};
use crate::simulated::device::{in_context, on_device, outside_capture, Device, CURRENT};
use crate::simulated::memory::CAPACITY;
use crate::sys::*;
use std::ffi::{c_char, c_int, c_uint};

const MULTIPROCESSORS: c_int = 1;

fn code(result: Result<(), CUresult>) -> CUresult {
    result.err().unwrap_or(CUresult::SUCCESS)
}

pub fn handle(ordinal: CUdevice) -> CUcontext {
    CUcontext((ordinal as usize + 1) as _)
}

pub extern "C" fn init(flags: c_uint) -> CUresult {
    code((flags == 0).then_some(()).ok_or(CUresult::INVALID_VALUE))
}

pub unsafe extern "C" fn driver_version(out: *mut c_int) -> CUresult {
    // SAFETY: the caller passes a place for the result.
    code(unsafe { put(out, 12000) })
}

pub unsafe extern "C" fn error_string(error: CUresult, out: *mut *const c_char) -> CUresult {
    let text = match error {
        CUresult::INVALID_VALUE => c"an argument is out of range",
        CUresult::OUT_OF_MEMORY => c"the simulated device is out of memory",
        CUresult::INVALID_PTX => c"the image is not one that the simulator can load",
        CUresult::SHARED_OBJECT_INIT_FAILED => {
            c"the simulator cannot run code from the temporary folder; set TMPDIR"
        }
        CUresult::ILLEGAL_ADDRESS => c"a kernel or a copy touched memory that is not mapped",
        CUresult::LAUNCH_TIMEOUT => {
            c"the kernel stopped making progress: a deadlock or an endless wait"
        }
        CUresult::ASSERT => c"an assertion failed in a kernel",
        CUresult::LAUNCH_FAILED => c"a kernel trapped",
        CUresult::STREAM_CAPTURE_UNSUPPORTED => c"not permitted while a stream is being captured",
        CUresult::STREAM_CAPTURE_INVALIDATED => c"an earlier error has spoilt the capture",
        CUresult::UNKNOWN => c"the simulator was told to fail this call",
        _ => c"the simulator refused the call",
    };
    // SAFETY: the caller passes a place for the result.
    code(unsafe { put(out, text.as_ptr()) })
}

pub unsafe extern "C" fn device_count(out: *mut c_int) -> CUresult {
    // SAFETY: the caller passes a place for the result.
    code(unsafe { put(out, Device::count() as c_int) })
}

pub unsafe extern "C" fn device(out: *mut CUdevice, ordinal: c_int) -> CUresult {
    // SAFETY: the caller passes a place for the result.
    on_device(ordinal, |_| unsafe { put(out, ordinal) })
}

pub unsafe extern "C" fn name(out: *mut c_char, capacity: c_int, device: CUdevice) -> CUresult {
    on_device(device, |_| {
        // SAFETY: the caller passes a buffer of that capacity.
        unsafe { put_text(out.cast(), capacity.max(0) as usize, "simulator") };
        Ok(())
    })
}

pub unsafe extern "C" fn total_memory(out: *mut usize, device: CUdevice) -> CUresult {
    // SAFETY: the caller passes a place for the result.
    on_device(device, |_| unsafe { put(out, CAPACITY) })
}

pub unsafe extern "C" fn attribute(
    out: *mut c_int,
    attribute: c_uint,
    device: CUdevice,
) -> CUresult {
    on_device(device, |_| {
        let value = match attribute {
            CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT => MULTIPROCESSORS,
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR => 7,
            _ => return Err(CUresult::INVALID_VALUE),
        };
        // SAFETY: the caller passes a place for the result.
        unsafe { put(out, value) }
    })
}

pub unsafe extern "C" fn retain(out: *mut CUcontext, ordinal: CUdevice) -> CUresult {
    on_device(ordinal, |device| {
        device.retained.push(Device::find(ordinal)?);
        // SAFETY: the caller passes a place for the result.
        unsafe { put(out, handle(ordinal)) }
    })
}

pub extern "C" fn release(ordinal: CUdevice) -> CUresult {
    on_device(ordinal, |device| {
        device.retained.pop().ok_or(CUresult::INVALID_CONTEXT)?;
        if device.retained.is_empty() {
            device.end_context();
        }
        Ok(())
    })
}

pub extern "C" fn reset(ordinal: CUdevice) -> CUresult {
    on_device(ordinal, |device| {
        device.reset();
        Ok(())
    })
}

/// It comes before every other call, so it is not counted, and cannot be told to fail.
pub unsafe extern "C" fn id(context: CUcontext, out: *mut u64) -> CUresult {
    let ordinal = (context.0 as CUdevice).wrapping_sub(1);
    // SAFETY: the caller passes a place for the result.
    code(reach(ordinal, |device| unsafe { put(out, device.context_id as u64) }))
}

pub extern "C" fn push(context: CUcontext) -> CUresult {
    let ordinal = (context.0 as CUdevice).wrapping_sub(1);
    on_busy_device(ordinal, |device| {
        device.retained.last().ok_or(CUresult::INVALID_CONTEXT)?;
        CURRENT
            .try_with(|stack| stack.borrow_mut().push(ordinal))
            .or(Err(CUresult::INVALID_CONTEXT))
    })
}

pub unsafe extern "C" fn pop(out: *mut CUcontext) -> CUresult {
    let Ok(Some(ordinal)) = CURRENT.try_with(|stack| stack.borrow().last().copied()) else {
        return CUresult::INVALID_CONTEXT;
    };
    on_busy_device(ordinal, |_| {
        CURRENT.with_borrow_mut(Vec::pop);
        // SAFETY: the caller passes a place for the result.
        unsafe { put(out, handle(ordinal)) }
    })
}

pub unsafe extern "C" fn current(out: *mut CUcontext) -> CUresult {
    let ordinal = CURRENT.try_with(|stack| stack.borrow().last().copied()).ok().flatten();
    // SAFETY: the caller passes a place for the result.
    code(unsafe { put(out, ordinal.map_or(CUcontext::NULL, handle)) })
}

pub unsafe extern "C" fn current_device(out: *mut CUdevice) -> CUresult {
    // SAFETY: the caller passes a place for the result.
    in_context(|device| unsafe { put(out, device.ordinal) })
}

pub extern "C" fn synchronize() -> CUresult {
    outside_capture(Device::run_all)
}

/// The simulator has no built-in heap, and no other limit to set.
pub extern "C" fn set_limit(_: c_uint, _: usize) -> CUresult {
    in_context(|_| Err(CUresult::INVALID_VALUE))
}

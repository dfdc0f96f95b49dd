//! Driver calls for streams and events.

use super::put;
use crate::simulated::device::{in_context, new_handle, outside_capture, Device, DEFAULT_STREAM};
use crate::simulated::queue::{Mark, Queue, Work};
use crate::sys::*;
use std::ffi::c_uint;

pub unsafe extern "C" fn create(out: *mut CUstream, _flags: c_uint) -> CUresult {
    in_context(|device| {
        let handle = new_handle();
        device.streams.insert(handle, Queue::default());
        // SAFETY: the caller passes a place for the result.
        unsafe { put(out, CUstream(handle as _)) }
    })
}

pub extern "C" fn destroy(stream: CUstream) -> CUresult {
    in_context(|device| {
        let mark = device.mark(stream.0 as usize)?;
        if mark.stream == DEFAULT_STREAM {
            return Err(CUresult::INVALID_HANDLE);
        }
        device.streams.entry(mark.stream).or_default().destroyed = true;
        Ok(())
    })
}

pub extern "C" fn synchronize(stream: CUstream) -> CUresult {
    outside_capture(|device| device.run_to(device.mark(stream.0 as usize)?))
}

pub unsafe extern "C" fn context(stream: CUstream, out: *mut CUcontext) -> CUresult {
    // Before the current device is locked, since the search locks each in turn.
    let owner = Device::owner_of(stream.0 as usize);
    in_context(|device| {
        let owner = match stream.0 as usize {
            // A driver refuses it only if the captured stream is a blocking one.
            DEFAULT_STREAM => device.captures.forbid().map(|()| device.ordinal)?,
            _ => owner.ok_or(CUresult::INVALID_HANDLE)?,
        };
        // SAFETY: the caller passes a place for the result.
        unsafe { put(out, super::context::handle(owner)) }
    })
}

fn recorded(device: &Device, event: CUevent) -> Result<Option<Mark>, CUresult> {
    if device.captures.has_event(event.0 as usize) {
        return Err(CUresult::CAPTURED_EVENT);
    }
    device.events.get(&(event.0 as usize)).copied().ok_or(CUresult::INVALID_HANDLE)
}

pub extern "C" fn wait_event(stream: CUstream, event: CUevent, _flags: c_uint) -> CUresult {
    in_context(|device| {
        if device.captures.has_event(event.0 as usize) {
            let stream = device.mark(stream.0 as usize)?.stream;
            return device.captures.wait(stream, event.0 as usize);
        }
        recorded(device, event)?
            .map_or(Ok(()), |mark| device.enqueue(stream.0 as usize, Work::Wait(mark)))
    })
}

pub unsafe extern "C" fn create_event(out: *mut CUevent, _flags: c_uint) -> CUresult {
    in_context(|device| {
        let handle = new_handle();
        device.events.insert(handle, None);
        // SAFETY: the caller passes a place for the result.
        unsafe { put(out, CUevent(handle as _)) }
    })
}

pub extern "C" fn destroy_event(event: CUevent) -> CUresult {
    in_context(|device| {
        device.captures.forget(event.0 as usize);
        device.events.remove(&(event.0 as usize)).map(drop).ok_or(CUresult::INVALID_HANDLE)
    })
}

pub extern "C" fn record_event(event: CUevent, stream: CUstream) -> CUresult {
    in_context(|device| {
        device.captures.forget(event.0 as usize);
        recorded(device, event)?;
        device.events.insert(event.0 as usize, Some(device.mark(stream.0 as usize)?));
        device.captures.record(event.0 as usize, stream.0 as usize)
    })
}

pub extern "C" fn synchronize_event(event: CUevent) -> CUresult {
    outside_capture(|device| recorded(device, event)?.map_or(Ok(()), |mark| device.run_to(mark)))
}

/// Always zero: a time from the simulator must never pass for a GPU's.
pub unsafe extern "C" fn elapsed_time(out: *mut f32, start: CUevent, end: CUevent) -> CUresult {
    in_context(|device| {
        for event in [start, end] {
            let mark = recorded(device, event)?.ok_or(CUresult::INVALID_HANDLE)?;
            device.has_reached(mark).then_some(()).ok_or(CUresult::NOT_READY)?;
        }
        // SAFETY: the caller passes a place for the result.
        unsafe { put(out, 0.0) }
    })
}

//! Driver calls that capture a stream, and replay the graph.

use super::put;
use crate::simulated::capture::MODE;
use crate::simulated::device::{in_context, new_handle, DEFAULT_STREAM};
use crate::sys::*;
use std::ffi::c_uint;

pub extern "C" fn begin_capture(stream: CUstream, _mode: c_uint) -> CUresult {
    in_context(|device| match device.mark(stream.0 as usize)?.stream {
        DEFAULT_STREAM => Err(CUresult::STREAM_CAPTURE_UNSUPPORTED),
        stream => device.captures.begin(stream),
    })
}

/// It is a call on no device, so it is not counted.
pub unsafe extern "C" fn exchange_mode(mode: *mut c_uint) -> CUresult {
    // SAFETY: the caller passes a mode, which is also the place for the old one.
    unsafe { *mode = MODE.replace(*mode) };
    CUresult::SUCCESS
}

/// Gives the status and the id, and nothing of the graph.
pub unsafe extern "C" fn capture_info(
    stream: CUstream,
    out: *mut c_uint,
    out_id: *mut u64,
    graph: *mut CUgraph,
    dependencies: *mut *const CUgraphNode,
    count: *mut usize,
) -> CUresult {
    in_context(|device| {
        if !(graph.is_null() && dependencies.is_null() && count.is_null()) {
            return Err(CUresult::INVALID_VALUE);
        }
        let stream = device.mark(stream.0 as usize)?.stream;
        let (status, id) = match device.captures.status(stream) {
            None => (CU_STREAM_CAPTURE_STATUS_NONE, 0),
            Some((id, true)) => (CU_STREAM_CAPTURE_STATUS_ACTIVE, id),
            Some((id, false)) => (CU_STREAM_CAPTURE_STATUS_INVALIDATED, id),
        };
        // SAFETY: the caller passes places for the results.
        unsafe { put(out, status).and(put(out_id, id as u64)) }
    })
}

pub unsafe extern "C" fn end_capture(stream: CUstream, out: *mut CUgraph) -> CUresult {
    in_context(|device| {
        let handle = new_handle();
        device.graphs.insert(handle, device.captures.end(stream.0 as usize)?);
        // SAFETY: the caller passes a place for the result.
        unsafe { put(out, CUgraph(handle as _)) }
    })
}

pub unsafe extern "C" fn instantiate(out: *mut CUgraphExec, graph: CUgraph, _: u64) -> CUresult {
    in_context(|device| {
        let graph = device.graphs.get(&(graph.0 as usize)).ok_or(CUresult::INVALID_VALUE)?;
        let handle = new_handle();
        device.executables.insert(handle, graph.clone());
        // SAFETY: the caller passes a place for the result.
        unsafe { put(out, CUgraphExec(handle as _)) }
    })
}

pub extern "C" fn launch(executable: CUgraphExec, stream: CUstream) -> CUresult {
    in_context(|device| {
        let graph = device.executables.get(&(executable.0 as usize));
        let work = graph.ok_or(CUresult::INVALID_VALUE)?.schedule(&mut device.random);
        work.into_iter().try_for_each(|work| device.enqueue(stream.0 as usize, work))
    })
}

pub extern "C" fn destroy_executable(executable: CUgraphExec) -> CUresult {
    in_context(|device| {
        device.executables.remove(&(executable.0 as usize)).map(drop).ok_or(CUresult::INVALID_VALUE)
    })
}

pub extern "C" fn destroy(graph: CUgraph) -> CUresult {
    in_context(|device| {
        device.graphs.remove(&(graph.0 as usize)).map(drop).ok_or(CUresult::INVALID_VALUE)
    })
}

//! The function table's entries. Each trusts its pointers just as far as the driver's does.

mod code;
mod context;
mod graph;
mod mapping;
mod memory;
mod stream;

use crate::sys::{Api, CUresult};

/// Stores a call's result.
///
/// # Safety
/// `out` must be null or writable.
unsafe fn put<T>(out: *mut T, value: T) -> Result<(), CUresult> {
    // SAFETY: as the caller promises.
    *unsafe { out.as_mut() }.ok_or(CUresult::INVALID_VALUE)? = value;
    Ok(())
}

/// Stores as much of `text` as fits, and a NUL.
///
/// # Safety
/// `out` must be writable for `capacity` bytes.
unsafe fn put_text(out: *mut u8, capacity: usize, text: &str) {
    let Some(room) = capacity.checked_sub(1) else { return };
    let length = text.len().min(room);
    // SAFETY: `length` is less than `capacity`.
    unsafe {
        out.copy_from(text.as_ptr(), length);
        out.add(length).write(0);
    }
}

pub static API: Api = Api {
    cuInit: context::init,
    cuDriverGetVersion: context::driver_version,
    cuGetErrorString: context::error_string,
    cuDeviceGetCount: context::device_count,
    cuDeviceGet: context::device,
    cuDeviceGetName: context::name,
    cuDeviceTotalMem_v2: context::total_memory,
    cuDeviceGetAttribute: context::attribute,
    cuDevicePrimaryCtxRetain: context::retain,
    cuDevicePrimaryCtxRelease_v2: context::release,
    cuCtxPushCurrent_v2: context::push,
    cuCtxPopCurrent_v2: context::pop,
    cuCtxSynchronize: context::synchronize,
    cuCtxSetLimit: context::set_limit,
    cuStreamCreate: stream::create,
    cuStreamDestroy_v2: stream::destroy,
    cuStreamSynchronize: stream::synchronize,
    cuStreamWaitEvent: stream::wait_event,
    cuEventCreate: stream::create_event,
    cuEventDestroy_v2: stream::destroy_event,
    cuEventRecord: stream::record_event,
    cuEventSynchronize: stream::synchronize_event,
    cuEventElapsedTime: stream::elapsed_time,
    cuMemAlloc_v2: memory::allocate,
    cuMemFree_v2: memory::free,
    cuMemHostRegister_v2: memory::pin,
    cuMemHostGetDevicePointer_v2: memory::device_pointer,
    cuMemHostUnregister: memory::unpin,
    cuPointerGetAttributes: memory::attributes,
    cuMemcpyHtoDAsync_v2: memory::upload,
    cuMemcpyDtoHAsync_v2: memory::download,
    cuMemcpyDtoDAsync_v2: memory::copy,
    cuMemsetD8Async: memory::fill,
    cuMemGetAllocationGranularity: mapping::granularity,
    cuMemAddressReserve: mapping::reserve,
    cuMemAddressFree: mapping::free,
    cuMemCreate: mapping::create,
    cuMemRelease: mapping::release,
    cuMemMap: mapping::map,
    cuMemUnmap: mapping::unmap,
    cuMemSetAccess: mapping::set_access,
    cuLinkCreate_v2: code::create_link,
    cuLinkAddData_v2: code::add_input,
    cuLinkComplete: code::complete_link,
    cuLinkDestroy: code::destroy_link,
    cuModuleLoadData: code::load,
    cuModuleUnload: code::unload,
    cuModuleGetFunction: code::function,
    cuModuleGetGlobal_v2: code::global,
    cuFuncGetModule: code::module_of,
    cuFuncGetAttribute: code::function_attribute,
    cuFuncSetAttribute: code::set_function_attribute,
    cuLaunchKernelEx: code::launch,
    cuCtxGetDevice: context::current_device,
    cuStreamGetCtx: stream::context,
    cuStreamGetCaptureInfo_v2: graph::capture_info,
    cuCtxGetId: context::id,
    cuCtxGetCurrent: context::current,
    cuThreadExchangeStreamCaptureMode: graph::exchange_mode,
    cuStreamBeginCapture_v2: graph::begin_capture,
    cuStreamEndCapture: graph::end_capture,
    cuGraphInstantiateWithFlags: graph::instantiate,
    cuGraphLaunch: graph::launch,
    cuGraphExecDestroy: graph::destroy_executable,
    cuGraphDestroy: graph::destroy,
    cuDevicePrimaryCtxReset_v2: context::reset,
};

//! The backend's driver, with a hook before some of its calls.

use cuheap::support::Backend;
use cuheap::sys::{
    Api, CUcontext, CUdeviceptr, CUfunction, CUlaunchConfig, CUmodule, CUresult, CUstream,
};
use cuheap::{internals, Context};
use std::cell::RefCell;
use std::ffi::{c_uint, c_void};

/// What a spied context has done on this thread.
#[derive(Default)]
pub struct Log {
    real: Option<&'static Api>,
    pub modules_loaded: usize,
    pub live_streams: isize,
    pub context_waits: usize,
    pub last_allocation: CUdeviceptr,
    /// Runs before each launch and each wait for a stream, with the context current.
    pub before_step: Option<Box<dyn FnMut(CUstream)>>,
}

thread_local! {
    pub static LOG: RefCell<Log> = RefCell::default();
}

/// A table of its own, so the library knows nothing of its context yet. Use it on this thread only.
pub fn driver(backend: &Backend) -> &'static Api {
    let real = internals::api(&backend.context);
    LOG.set(Log { real: Some(real), ..Log::default() });
    Box::leak(Box::new(Api {
        cuModuleLoadData: load,
        cuStreamCreate: create_stream,
        cuStreamDestroy_v2: destroy_stream,
        cuMemAlloc_v2: allocate,
        cuCtxSynchronize: synchronize_context,
        cuStreamSynchronize: synchronize,
        cuLaunchKernelEx: launch,
        ..real.clone()
    }))
}

/// The backend's context, through `driver`. Drop it before the backend.
pub fn context(backend: &Backend, driver: &'static Api) -> Context {
    // SAFETY: the table leads to the context's own driver, and the backend outlives each case.
    unsafe { internals::borrow_context(driver, CUcontext(backend.context.as_raw())) }.unwrap()
}

fn note(change: impl FnOnce(&mut Log)) -> &'static Api {
    LOG.with_borrow_mut(|log| {
        change(log);
        log.real.unwrap()
    })
}

fn step(stream: CUstream) -> &'static Api {
    note(|log| log.before_step.iter_mut().for_each(|hook| hook(stream)))
}

unsafe extern "C" fn load(out: *mut CUmodule, image: *const c_void) -> CUresult {
    // SAFETY: the arguments are the caller's.
    unsafe { (note(|log| log.modules_loaded += 1).cuModuleLoadData)(out, image) }
}

unsafe extern "C" fn create_stream(out: *mut CUstream, flags: c_uint) -> CUresult {
    // SAFETY: the arguments are the caller's.
    unsafe { (note(|log| log.live_streams += 1).cuStreamCreate)(out, flags) }
}

unsafe extern "C" fn destroy_stream(stream: CUstream) -> CUresult {
    // SAFETY: the argument is the caller's.
    unsafe { (note(|log| log.live_streams -= 1).cuStreamDestroy_v2)(stream) }
}

unsafe extern "C" fn allocate(out: *mut CUdeviceptr, bytes: usize) -> CUresult {
    // SAFETY: the arguments are the caller's, whose result has a value before the call too.
    unsafe {
        let result = (note(|_| ()).cuMemAlloc_v2)(out, bytes);
        note(|log| log.last_allocation = *out);
        result
    }
}

unsafe extern "C" fn synchronize_context() -> CUresult {
    // SAFETY: it takes no argument.
    unsafe { (note(|log| log.context_waits += 1).cuCtxSynchronize)() }
}

unsafe extern "C" fn synchronize(stream: CUstream) -> CUresult {
    // SAFETY: the argument is the caller's.
    unsafe { (step(stream).cuStreamSynchronize)(stream) }
}

unsafe extern "C" fn launch(
    config: *const CUlaunchConfig,
    kernel: CUfunction,
    values: *mut *mut c_void,
    extra: *mut *mut c_void,
) -> CUresult {
    // SAFETY: the arguments are the caller's.
    unsafe { (step((*config).stream).cuLaunchKernelEx)(config, kernel, values, extra) }
}

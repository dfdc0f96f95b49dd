//! A device's context, through which every other driver call goes.

use super::caller::{call, Caller};
use super::device::Device;
use super::pool::Pool;
use crate::error::{Error, Result};
use crate::sys::{self, Api, CUcontext, CUresult};
use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;

/// A GPU's primary context, which is the one that the CUDA runtime and most libraries share, or
/// a context that is [borrowed](Self::from_raw).
///
/// Clones, and everything made from them, keep a primary context alive. This crate makes a context
/// current only during its own calls.
#[derive(Clone)]
pub struct Context(Arc<Shared>);

struct Shared {
    caller: Caller,
    pool: Pool,
}

impl Context {
    /// Opens GPU number `ordinal`, counting from 0.
    ///
    /// # Errors
    /// [`Error::NoDriver`], [`Error::StubDriver`], [`Error::MissingSymbol`], [`Error::NoDevice`],
    /// [`Error::UnsupportedDevice`] or [`Error::Forked`], if there is no GPU to use.
    pub fn new(ordinal: u32) -> Result<Self> {
        Self::open(sys::driver()?, ordinal)
    }

    pub(crate) fn open(api: &'static Api, ordinal: u32) -> Result<Self> {
        Caller::retain(api, ordinal).map(Self::around)
    }

    /// Borrows a `CUcontext`, primary or not, from another library. It is never destroyed or released.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for null, [`Error::UnsupportedDevice`], or if the driver fails.
    ///
    /// # Safety
    /// `raw` must be null, or a context of the installed driver. It must not be destroyed until this
    /// value, its clones and everything made from them are dropped, except for results on the host:
    /// [`Rows`](crate::Rows), [`Blocks`](crate::Blocks) and their Arrow arrays stay valid without it. It
    /// must be neither destroyed nor [reset](Self::was_reset) during a call or a drop of any of these.
    pub unsafe fn from_raw(raw: *mut c_void) -> Result<Self> {
        // SAFETY: as the caller promises.
        unsafe { Self::borrow(sys::driver()?, CUcontext(raw)) }
    }

    /// # Safety
    /// As for `from_raw`, with a context of the driver behind `api`.
    pub(crate) unsafe fn borrow(api: &'static Api, raw: CUcontext) -> Result<Self> {
        if raw == CUcontext::NULL {
            return Err(Error::invalid("the context to borrow is null"));
        }
        // SAFETY: as the caller promises.
        unsafe { Caller::borrow(api, raw) }.map(Self::around)
    }

    fn around(caller: Caller) -> Self {
        Self(Arc::new(Shared { caller, pool: Pool::default() }))
    }

    /// The `CUcontext`, for another library to use but not to destroy. It is valid while this value
    /// lives. A simulator's means nothing to a real driver.
    pub fn as_raw(&self) -> *mut c_void {
        self.0.caller.raw.0
    }

    /// The device's name, such as `NVIDIA H100 80GB HBM3`, or `simulator`.
    pub fn device_name(&self) -> &str {
        &self.0.caller.device.name
    }

    /// All the device's memory, in use or not.
    pub fn device_bytes(&self) -> u64 {
        self.0.caller.device.bytes
    }

    /// Blocks until all work in the context is done, that of other libraries too.
    ///
    /// # Errors
    /// [`Error::ContextLost`] if a kernel has crashed.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the call takes no arguments.
        unsafe { call!(self, cuCtxSynchronize()) }
    }

    /// Whether the calling thread has some other context than this one current. The CUDA runtime would
    /// launch into that one.
    pub fn is_displaced(&self) -> bool {
        let mut current = CUcontext::NULL;
        // SAFETY: the result goes to a live handle, which stays null on failure.
        let _ = unsafe { (self.api().cuCtxGetCurrent)(&mut current) };
        current != CUcontext::NULL && current != self.0.caller.raw
    }

    /// Whether `cudaDeviceReset` has destroyed the context since this value was made. Calls on what was
    /// made from it then fail, and dropping those things is harmless. Results on the host stay valid.
    pub fn was_reset(&self) -> bool {
        self.0.caller.was_reset()
    }

    /// Gives back the pinned host memory that dropped results have left for the next ones. It may wait
    /// for the device.
    pub fn release_pinned_memory(&self) {
        self.0.pool.empty(&self.0.caller);
    }

    /// Runs `work`, which touches no stream, so that it spoils no capture.
    pub(crate) fn beside_captures<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut mode = sys::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: `mode` is a live and valid mode, for which the call cannot fail.
        let mut swap = || unsafe { _ = (self.api().cuThreadExchangeStreamCaptureMode)(&mut mode) };
        swap();
        let result = work();
        swap();
        result
    }

    pub(crate) fn caller(&self) -> &Caller {
        &self.0.caller
    }

    pub(super) fn pool(&self) -> &Pool {
        &self.0.pool
    }

    pub(crate) fn api(&self) -> &'static Api {
        self.0.caller.api
    }

    pub(crate) fn device(&self) -> &Device {
        &self.0.caller.device
    }

    pub(crate) fn same_as(&self, other: &Self) -> bool {
        (self.0.caller.raw, self.0.caller.id) == (other.0.caller.raw, other.0.caller.id)
    }

    pub(crate) fn call(
        &self,
        name: &'static str,
        call: impl FnOnce(&Api) -> CUresult,
    ) -> Result<()> {
        self.0.caller.call(name, call)
    }

    /// Waits for all work in the context. False if some may still be running.
    pub(crate) fn is_idle(&self) -> bool {
        // SAFETY: the call takes no arguments.
        self.clean_up(|api| unsafe { (api.cuCtxSynchronize)() })
    }

    pub(crate) fn clean_up(&self, call: impl Fn(&Api) -> CUresult) -> bool {
        self.0.caller.clean_up(call)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.pool.empty(&self.caller);
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Context").field(&self.device_name()).finish()
    }
}

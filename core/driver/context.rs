//! A device's context, through which every other driver call goes.

use super::device::{self, check, Device};
use super::pinned::{Pinned, Pool};
use super::{lock, Stream};
use crate::sys::{self, Api, CUcontext, CUresult};
use crate::{DevicePtr, Error, Result};
use std::fmt;
use std::sync::{Arc, Mutex};

/// A GPU's primary context, which is the one that the CUDA runtime and most libraries share.
///
/// Clones, and everything made from them, keep it alive. It is current only during this crate's calls.
#[derive(Clone)]
pub struct Context(pub(super) Arc<Shared>);

pub(crate) struct Shared {
    api: &'static Api,
    raw: CUcontext,
    device: Device,
    pub(super) pool: Pool,
    /// The host address of each live `HostFlag`.
    flags: Mutex<Vec<usize>>,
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
        let device = device::find(api, ordinal)?;
        let mut raw = CUcontext::NULL;
        // SAFETY: `raw` is a live handle for the driver to fill.
        let retained = unsafe { (api.cuDevicePrimaryCtxRetain)(&mut raw, device.handle) };
        check(api, "cuDevicePrimaryCtxRetain", retained)?;
        Ok(Self(Arc::new(Shared {
            api,
            raw,
            device,
            pool: Pool::default(),
            flags: Mutex::default(),
        })))
    }

    /// A new stream, which does not wait for CUDA's default stream.
    ///
    /// # Errors
    /// If the driver fails.
    pub fn stream(&self) -> Result<Stream> {
        Stream::new(self)
    }

    /// The device's name, such as `NVIDIA H100 80GB HBM3`, or `simulator`.
    pub fn device_name(&self) -> &str {
        &self.0.device.name
    }

    pub(crate) fn device(&self) -> &Device {
        &self.0.device
    }

    pub(crate) fn same_as(&self, other: &Self) -> bool {
        self.0.raw == other.0.raw
    }

    pub(crate) fn call(
        &self,
        name: &'static str,
        call: impl FnOnce(&Api) -> CUresult,
    ) -> Result<()> {
        self.0.call(name, call)
    }

    /// Waits for all work in the context. False if some may still be running.
    pub(crate) fn is_idle(&self) -> bool {
        // SAFETY: the call takes no arguments.
        self.clean_up(|api| unsafe { (api.cuCtxSynchronize)() })
    }

    pub(crate) fn clean_up(&self, call: impl Fn(&Api) -> CUresult) -> bool {
        self.0.clean_up(call)
    }
}

impl Shared {
    fn call(&self, name: &'static str, call: impl FnOnce(&Api) -> CUresult) -> Result<()> {
        // SAFETY: this holds a reference to the context.
        self.check("cuCtxPushCurrent", unsafe { (self.api.cuCtxPushCurrent_v2)(self.raw) })?;
        let result = call(self.api);
        let mut popped = CUcontext::NULL;
        // An error here must not hide that the call took effect. It may also be an earlier launch's, and
        // if the pop worked all the same, another would take the caller's own context.
        twice(|| {
            // SAFETY: `popped` is a live handle for the driver to fill.
            let result = unsafe { (self.api.cuCtxPopCurrent_v2)(&mut popped) };
            result == CUresult::SUCCESS || popped != CUcontext::NULL
        });
        self.check(name, result)
    }

    fn check(&self, name: &'static str, result: CUresult) -> Result<()> {
        check(self.api, name, result).map_err(|mut error| {
            if let Error::ContextLost { heap_ran_out, .. } = &mut error {
                // SAFETY: a flag leaves the list before its memory goes, and we hold the list's lock.
                let is_set = |&flag: &usize| unsafe { (flag as *const u32).read_volatile() } != 0;
                *heap_ran_out = lock(&self.flags).iter().any(is_set);
            }
            error
        })
    }

    /// Makes a call for a `Drop`. True if it succeeded, or if the context is lost and runs nothing more.
    pub(super) fn clean_up(&self, call: impl Fn(&Api) -> CUresult) -> bool {
        twice(|| matches!(self.call("", &call), Ok(()) | Err(Error::ContextLost { .. })))
    }
}

/// Gives a second try to a step whose failure nobody could be told of.
fn twice(mut attempt: impl FnMut() -> bool) -> bool {
    attempt() || attempt()
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.pool.empty(self);
        // SAFETY: this gives up the reference that `open` took, and nothing uses the context after it.
        let release = || unsafe { (self.api.cuDevicePrimaryCtxRelease_v2)(self.device.handle) };
        twice(|| matches!(check(self.api, "", release()), Ok(()) | Err(Error::ContextLost { .. })));
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Context").field(&self.device_name()).finish()
    }
}

/// A word of host memory in which kernels say that a heap ran out. It outlives a lost context.
pub(crate) struct HostFlag(Pinned);

impl HostFlag {
    pub fn new(context: &Context) -> Result<Self> {
        let mut memory = Pinned::new(context, size_of::<u32>() as u64)?;
        // SAFETY: no work has been given this memory yet.
        unsafe { memory.bytes_mut() }.fill(0);
        lock(&context.0.flags).push(memory.host() as usize);
        memory.lend();
        Ok(Self(memory))
    }

    pub fn address(&self) -> DevicePtr {
        self.0.address()
    }
}

impl Drop for HostFlag {
    fn drop(&mut self) {
        lock(&self.0.context().0.flags).retain(|&flag| flag != self.0.host() as usize);
    }
}

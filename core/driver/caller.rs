//! Makes driver calls in one context, and turns their codes into errors.

use super::device::{self, check, Device};
use crate::error::{Error, Result};
use crate::sys::{Api, CUcontext, CUresult};
use crate::types::lock::lock;
use std::sync::Mutex;

/// Makes one driver call with the context current, and turns its code into an error.
macro_rules! call {
    ($context:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $context.call(stringify!($function), |api| (api.$function)($($argument),*))
    };
}
pub(crate) use call;

/// One life of a `CUcontext`. A reset keeps the handle, but starts another.
pub struct Caller {
    pub api: &'static Api,
    pub raw: CUcontext,
    /// The driver's number for this life, which it never gives out again.
    pub id: u64,
    pub device: Device,
    /// The host address of the flag in each live `Mailbox`.
    pub flags: Mutex<Vec<usize>>,
    /// Whether this holds a reference to the primary context. If not, the context is borrowed.
    pub retained: bool,
}

impl Caller {
    /// Takes a reference to a device's primary context.
    pub fn retain(api: &'static Api, ordinal: u32) -> Result<Self> {
        let device = device::find(api, ordinal)?;
        let mut raw = CUcontext::NULL;
        // SAFETY: `raw` is a live handle for the driver to fill.
        let retained = unsafe { (api.cuDevicePrimaryCtxRetain)(&mut raw, device.handle) };
        check(api, "cuDevicePrimaryCtxRetain", retained)?;
        Self::assemble(api, raw, true, device)
    }

    /// # Safety
    /// `raw` must be a context of the driver behind `api`, and outlive the result.
    pub unsafe fn borrow(api: &'static Api, raw: CUcontext) -> Result<Self> {
        let mut handle = 0;
        // SAFETY: the caller vouches for the context, and the result goes to a live integer.
        let found = unsafe {
            check(api, "cuCtxPushCurrent", (api.cuCtxPushCurrent_v2)(raw))?;
            (api.cuCtxGetDevice)(&mut handle)
        };
        pop(api);
        check(api, "cuCtxGetDevice", found)?;
        Self::assemble(api, raw, false, device::describe(api, handle)?)
    }

    fn assemble(api: &'static Api, raw: CUcontext, retained: bool, device: Device) -> Result<Self> {
        let mut caller = Self { api, raw, id: 0, device, flags: Mutex::default(), retained };
        // SAFETY: the context is alive, and the result goes to a live field.
        check(api, "cuCtxGetId", unsafe { (api.cuCtxGetId)(raw, &mut caller.id) })?;
        Ok(caller)
    }

    pub fn was_reset(&self) -> bool {
        let mut id = self.id;
        // SAFETY: a reset leaves the handle valid, and the result goes to a live integer.
        let result = unsafe { (self.api.cuCtxGetId)(self.raw, &mut id) };
        match result {
            CUresult::SUCCESS => id != self.id,
            CUresult::CONTEXT_IS_DESTROYED | CUresult::INVALID_CONTEXT => true,
            // The call that follows will report anything else.
            _ => false,
        }
    }

    pub fn call(&self, name: &'static str, call: impl FnOnce(&Api) -> CUresult) -> Result<()> {
        // After a reset our handles dangle, or name what somebody else has made since.
        if self.was_reset() {
            return Err(Error::ContextLost {
                code: CUresult::CONTEXT_IS_DESTROYED.0,
                description: "the device was reset".into(),
                heap_ran_out: false,
            });
        }
        // SAFETY: this holds a reference to the context, or whoever lent it keeps it alive.
        self.check("cuCtxPushCurrent", unsafe { (self.api.cuCtxPushCurrent_v2)(self.raw) })?;
        let result = call(self.api);
        pop(self.api);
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
    pub fn clean_up(&self, call: impl Fn(&Api) -> CUresult) -> bool {
        twice(|| matches!(self.call("", &call), Ok(()) | Err(Error::ContextLost { .. })))
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        if !self.retained {
            return;
        }
        // SAFETY: this gives up the reference that `retain` took, and nothing uses the context after it.
        let release = || unsafe { (self.api.cuDevicePrimaryCtxRelease_v2)(self.device.handle) };
        twice(|| matches!(check(self.api, "", release()), Ok(()) | Err(Error::ContextLost { .. })));
    }
}

/// Undoes a push, so that the caller's context is current again.
fn pop(api: &Api) {
    let mut popped = CUcontext::NULL;
    // An error here must not hide that the call took effect. It may also be an earlier launch's, and
    // if the pop worked all the same, another would take the caller's own context.
    twice(|| {
        // SAFETY: `popped` is a live handle for the driver to fill.
        let result = unsafe { (api.cuCtxPopCurrent_v2)(&mut popped) };
        result == CUresult::SUCCESS || popped != CUcontext::NULL
    });
}

/// Gives a second try to a step whose failure nobody could be told of.
pub fn twice(mut attempt: impl FnMut() -> bool) -> bool {
    attempt() || attempt()
}

/// Gives the driver's "out of memory" its numbers.
pub fn allocation_error(error: Error, bytes: u64, memory: &'static str) -> Error {
    match error {
        Error::Driver { code, .. }
            if [CUresult::OUT_OF_MEMORY, CUresult::INVALID_VALUE].contains(&CUresult(code)) =>
        {
            Error::AllocationFailed { bytes, memory }
        }
        other => other,
    }
}

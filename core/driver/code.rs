//! A loaded module, and its kernels.

use super::caller::call;
use super::context::Context;
use super::stream::Stream;
use crate::error::{Error, Result};
use crate::sys::{self, CUfunction, CUlaunchAttribute, CUlaunchConfig, CUmodule, CUresult};
use crate::types::plain::DevicePtr;
use std::ffi::{c_void, CString};
use std::ptr::null_mut;

/// A module that the driver has loaded.
pub struct Loaded {
    context: Context,
    raw: CUmodule,
}

impl Loaded {
    /// # Safety
    /// `image` must be a whole cubin, or PTX that ends in a NUL.
    pub unsafe fn from_image(context: &Context, image: *const c_void) -> Result<Self> {
        let mut raw = CUmodule::NULL;
        // SAFETY: the caller vouches for the image, and `raw` is a live handle for the driver to fill.
        unsafe { call!(context, cuModuleLoadData(&mut raw, image)) }?;
        Ok(Self { context: context.clone(), raw })
    }

    /// Leaves the module loaded until its context goes.
    pub fn leave(mut self) {
        self.raw = CUmodule::NULL;
    }

    pub fn context(&self) -> &Context {
        &self.context
    }

    pub fn function(&self, symbol: &str) -> Result<Function> {
        let (mut raw, name) = (CUfunction::NULL, c_name(symbol)?);
        // SAFETY: the module is loaded, the name ends in a NUL, and the result goes to a live local.
        unsafe { call!(self.context, cuModuleGetFunction(&mut raw, self.raw, name.as_ptr())) }?;
        Ok(Function(raw))
    }

    pub fn attribute(&self, function: Function, attribute: u32) -> Result<u32> {
        let mut value = 0;
        // SAFETY: the function is this module's, and the result goes to a live `int`.
        unsafe { call!(self.context, cuFuncGetAttribute(&mut value, attribute, function.0)) }?;
        Ok(value as u32)
    }

    /// A variable's address and size, if there is one with that symbol.
    pub fn variable(&self, symbol: &str) -> Result<Option<(DevicePtr, usize)>> {
        let (mut address, mut bytes, name) = (0, 0, c_name(symbol)?);
        // SAFETY: the module is loaded, the name ends in a NUL, and the results go to live locals.
        match unsafe {
            call!(
                self.context,
                cuModuleGetGlobal_v2(&mut address, &mut bytes, self.raw, name.as_ptr())
            )
        } {
            Err(Error::Driver { code, .. }) if CUresult(code) == CUresult::NOT_FOUND => Ok(None),
            other => other.map(|()| Some((DevicePtr(address), bytes))),
        }
    }
}

fn c_name(symbol: &str) -> Result<CString> {
    CString::new(symbol).map_err(|_| Error::invalid(format!("the name {symbol:?} contains a NUL")))
}

impl Drop for Loaded {
    fn drop(&mut self) {
        if self.raw != CUmodule::NULL && self.context.is_idle() {
            // SAFETY: this is the last use of the handle, and none of the module's kernels is running.
            self.context.clean_up(|api| unsafe { (api.cuModuleUnload)(self.raw) });
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct LaunchOptions {
    pub shared_bytes: u32,
    pub is_cooperative: bool,
    pub cluster: Option<[u32; 3]>,
}

/// A kernel's handle. It is valid while its module is loaded.
#[derive(Clone, Copy)]
pub struct Function(pub CUfunction);

impl Function {
    /// # Safety
    /// The module must be loaded in the stream's context, `arguments` must point to one value for each
    /// parameter, and the kernel must be sound with them.
    pub unsafe fn enqueue(
        self,
        stream: &Stream,
        [grid, block]: [[u32; 3]; 2],
        options: LaunchOptions,
        arguments: &mut [*const u8],
    ) -> Result<()> {
        let asked = [
            options.is_cooperative.then_some((sys::CU_LAUNCH_ATTRIBUTE_COOPERATIVE, [1, 0, 0])),
            options.cluster.map(|size| (sys::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, size)),
        ];
        let (mut attributes, mut count) = ([CUlaunchAttribute::default(); 2], 0);
        for ((id, value), attribute) in asked.into_iter().flatten().zip(&mut attributes) {
            (attribute.id, count) = (id, count + 1);
            attribute.value[..3].copy_from_slice(&value);
        }
        let config = CUlaunchConfig {
            grid,
            block,
            shared_bytes: options.shared_bytes,
            stream: stream.raw(),
            attributes: attributes.as_mut_ptr(),
            count,
        };
        let arguments = arguments.as_mut_ptr().cast();
        // SAFETY: as the caller promises. The driver copies the arguments before it returns.
        unsafe { call!(stream.context(), cuLaunchKernelEx(&config, self.0, arguments, null_mut())) }
    }
}

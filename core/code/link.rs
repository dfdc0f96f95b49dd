//! Compiles and links PTX with the driver, and owns the module that results.

use super::admit::Admitted;
use crate::driver::call;
use crate::sys::{self, CUfunction, CUlinkState, CUmodule, CUresult};
use crate::{Context, DevicePtr, Error, Result, Stream};
use std::ffi::{c_uint, c_void, CStr, CString};
use std::ptr::null_mut;

const BINDING: &str = concat!(include_str!("../../kernels/ptx/bind.ptx"), "\0");
const SLOW_PATHS: &str = concat!(include_str!("../../kernels/ptx/slow.ptx"), "\0");
/// A linked function's registers count against its caller's launch bounds, and this many always fit.
const BINDING_REGISTERS: usize = 32;
const LOG_BYTES: usize = 16 << 10;

/// The driver keeps pointers to all of this until the link is destroyed.
struct LinkOptions {
    keys: [c_uint; 2],
    values: [*mut c_void; 2],
    log: [u8; LOG_BYTES],
}

struct Link<'a> {
    context: &'a Context,
    raw: CUlinkState,
    options: *mut LinkOptions,
}

impl<'a> Link<'a> {
    fn new(context: &'a Context) -> Result<Self> {
        let keys = [sys::CU_JIT_ERROR_LOG_BUFFER, sys::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let options = Box::into_raw(Box::new(LinkOptions {
            keys,
            values: [null_mut(); 2],
            log: [0; LOG_BYTES],
        }));
        let mut link = Self { context, raw: CUlinkState::NULL, options };
        // SAFETY: `options` is live until `Drop`. The log's last byte is kept back, so it stays a NUL.
        unsafe {
            (*options).values = [(&raw mut (*options).log).cast(), (LOG_BYTES - 1) as _];
            let (keys, values) = (&raw mut (*options).keys, &raw mut (*options).values);
            call!(context, cuLinkCreate_v2(2, keys.cast(), values.cast(), &mut link.raw))?;
        }
        Ok(link)
    }

    /// `text` ends in a NUL.
    fn add(&self, name: &CStr, text: &[u8], registers: Option<usize>) -> Result<()> {
        let (mut key, mut value) =
            (sys::CU_JIT_MAX_REGISTERS, registers.unwrap_or(0) as *mut c_void);
        let (data, count) = (text.as_ptr().cast_mut().cast(), c_uint::from(registers.is_some()));
        // SAFETY: the driver only reads the text, and keeps none of these pointers.
        let added = unsafe {
            call!(
                self.context,
                cuLinkAddData_v2(
                    self.raw,
                    sys::CU_JIT_INPUT_PTX,
                    data,
                    text.len(),
                    name.as_ptr(),
                    count,
                    &mut key,
                    &mut value
                )
            )
        };
        added.map_err(|error| self.explain(error))
    }

    fn load(&self) -> Result<Loaded> {
        let (mut image, mut bytes) = (null_mut(), 0);
        // SAFETY: the results go to live locals, and the image lives as long as the link.
        unsafe {
            call!(self.context, cuLinkComplete(self.raw, &mut image, &mut bytes))
                .map_err(|error| self.explain(error))?;
            Loaded::from_image(self.context, image)
        }
    }

    /// Adds the compiler's log, if the fault was the code's.
    fn explain(&self, error: Error) -> Error {
        // SAFETY: the log is live, and the driver writes it only during a call on this link.
        let log = CStr::from_bytes_until_nul(unsafe { &(*self.options).log }).unwrap_or_default();
        match error {
            Error::Driver { code, description, .. } if !log.is_empty() => {
                let advice = match CUresult(code) {
                    CUresult::UNSUPPORTED_PTX_VERSION => {
                        " Update the driver, or compile with an older toolkit."
                    }
                    _ => "",
                };
                let log = log.to_string_lossy();
                Error::bad_module(format!(
                    "{description} (CUDA error {code}).{advice} The compiler's log:\n{}",
                    log.trim_end()
                ))
            }
            other => other,
        }
    }
}

impl Drop for Link<'_> {
    fn drop(&mut self) {
        // SAFETY: this is the last use of the link, and once it is gone nothing points to the options.
        unsafe {
            if self.raw == CUlinkState::NULL
                || self.context.clean_up(|api| (api.cuLinkDestroy)(self.raw))
            {
                drop(Box::from_raw(self.options));
            }
        }
    }
}

/// A module that the driver has loaded.
pub struct Loaded {
    context: Context,
    raw: CUmodule,
}

impl Loaded {
    /// Loads a user's PTX. With `bind`, its calls to `malloc` go to `bind.cu`.
    pub fn link(context: &Context, module: &Admitted, bind: bool) -> Result<Self> {
        let link = Link::new(context)?;
        link.add(c"module.ptx", &module.text, None)?;
        if module.needs_slow_paths {
            link.add(c"cuheap_slow.ptx", SLOW_PATHS.as_bytes(), Some(BINDING_REGISTERS))?;
        }
        if bind {
            link.add(c"cuheap.ptx", BINDING.as_bytes(), Some(BINDING_REGISTERS))?;
        }
        link.load()
    }

    /// # Safety
    /// `image` must be a whole cubin, or PTX that ends in a NUL.
    pub unsafe fn from_image(context: &Context, image: *const c_void) -> Result<Self> {
        let mut raw = CUmodule::NULL;
        // SAFETY: the caller vouches for the image, and `raw` is a live handle for the driver to fill.
        unsafe { call!(context, cuModuleLoadData(&mut raw, image)) }?;
        Ok(Self { context: context.clone(), raw })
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
        if self.context.is_idle() {
            // SAFETY: this is the last use of the handle, and none of the module's kernels is running.
            self.context.clean_up(|api| unsafe { (api.cuModuleUnload)(self.raw) });
        }
    }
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
        shared_bytes: u32,
        arguments: &mut [*const u8],
    ) -> Result<()> {
        let ([gx, gy, gz], [bx, by, bz], arguments) = (grid, block, arguments.as_mut_ptr().cast());
        // SAFETY: as the caller promises. The driver copies the arguments before it returns.
        unsafe {
            call!(
                stream.context(),
                cuLaunchKernel(
                    self.0,
                    gx,
                    gy,
                    gz,
                    bx,
                    by,
                    bz,
                    shared_bytes,
                    stream.raw(),
                    arguments,
                    null_mut()
                )
            )
        }
    }
}

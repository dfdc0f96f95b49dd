//! Compiles and links PTX with the driver.

use super::calls::Calls;
use super::inline::inline;
use super::program::{Program, WHOLE_PROGRAM};
use super::symbols::{BINDING, BOUND_HEAP};
use crate::driver::caller::call;
use crate::driver::context::Context;
use crate::error::{reserve, Error, Result};
use crate::sys::{self, CUlinkState, CUresult};
use std::borrow::Cow;
use std::ffi::{c_uint, c_void, CStr};
use std::ptr::null_mut;

/// A linked function's registers count against its caller's limit. Launch bounds always allow the
/// larger number, and `ptxas` raises any `.maxnreg` to the smaller.
const BINDING_REGISTERS: [u64; 2] = [24, 32];
const LOG_BYTES: usize = 16 << 10;

/// What the linker compiles or reads by itself.
pub struct Input<'a> {
    name: &'static CStr,
    kind: c_uint,
    /// PTX ends in a NUL.
    pub bytes: Cow<'a, [u8]>,
    pub registers: Option<usize>,
}

/// A user's program, with each text's `calls` inlined. Its other calls to the heap go to `binding`.
pub fn inputs<'a>(
    program: &'a Program,
    calls: &[Calls],
    binding: Option<&'a str>,
) -> Result<Vec<Input<'a>>> {
    let ptx =
        |name, bytes, registers| Input { name, kind: sys::CU_JIT_INPUT_PTX, bytes, registers };
    let mut all = Vec::new();
    for (module, calls) in program.texts.iter().zip(calls) {
        all.push(ptx(c"module.ptx", inline(&module.text, calls)?, None));
    }
    let binary = |&(kind, bytes): &(_, &'a [u8])| Input {
        name: c"binary",
        kind,
        bytes: bytes.into(),
        registers: None,
    };
    all.extend(program.binaries.iter().map(binary));
    let needs_slow_paths = program.texts.iter().any(|it| it.needs_slow_paths);
    if let Some(binding) = binding.or(needs_slow_paths.then_some(BINDING)) {
        let [least, most] = BINDING_REGISTERS;
        let limits = program.texts.iter().filter_map(|it| it.declarations.register_limit);
        let limit = limits.min().unwrap_or(most).clamp(least, most);
        all.push(ptx(c"cuheap.ptx", binding.as_bytes().into(), Some(limit as usize)));
    }
    Ok(all)
}

/// The binding without its NUL, in which the heap's variable starts out with these bytes.
pub fn binding_with(layout: &[u8]) -> String {
    let variable = format!("{BOUND_HEAP}[{}]", layout.len());
    let values = Vec::from_iter(layout.iter().map(u8::to_string)).join(", ");
    BINDING.trim_end_matches('\0').replacen(&variable, &format!("{variable} = {{{values}}}"), 1)
}

/// Gives the cubin.
pub fn link(context: &Context, inputs: &[Input]) -> Result<Vec<u8>> {
    let link = Link::new(context)?;
    inputs.iter().try_for_each(|input| link.add(input))?;
    link.complete()
}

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

    fn add(&self, input: &Input) -> Result<()> {
        let Input { name, kind, bytes: ref text, registers } = *input;
        let (mut key, mut value) =
            (sys::CU_JIT_MAX_REGISTERS, registers.unwrap_or(0) as *mut c_void);
        let (data, count) = (text.as_ptr().cast_mut().cast(), c_uint::from(registers.is_some()));
        // SAFETY: the driver only reads the text, and keeps none of these pointers.
        let added = unsafe {
            call!(
                self.context,
                cuLinkAddData_v2(
                    self.raw,
                    kind,
                    data,
                    text.len(),
                    name.as_ptr(),
                    count,
                    &mut key,
                    &mut value
                )
            )
        };
        added.map_err(|error| self.explain(error, kind == sys::CU_JIT_INPUT_FATBINARY))
    }

    fn complete(&self) -> Result<Vec<u8>> {
        let (mut image, mut bytes, mut copy) = (null_mut(), 0, Vec::new());
        // SAFETY: the results go to live locals, and the image lives as long as the link.
        unsafe {
            call!(self.context, cuLinkComplete(self.raw, &mut image, &mut bytes))
                .map_err(|error| self.explain(error, false))?;
            reserve(&mut copy, bytes)?;
            copy.extend_from_slice(std::slice::from_raw_parts(image.cast(), bytes));
        }
        Ok(copy)
    }

    /// Adds the compiler's log, if the fault was the code's.
    fn explain(&self, error: Error, is_fatbin: bool) -> Error {
        // SAFETY: the log is live, and the driver writes it only during a call on this link.
        let log = CStr::from_bytes_until_nul(unsafe { &(*self.options).log }).unwrap_or_default();
        match error {
            Error::Driver { code, .. }
                if CUresult(code) == CUresult::NO_BINARY_FOR_GPU && is_fatbin =>
            {
                Error::bad_module(WHOLE_PROGRAM)
            }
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

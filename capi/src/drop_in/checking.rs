//! Makes the drop-in's heaps checked, if `CUHEAP_CHECK` asks for that.

use crate::heap::{CUHEAP_CHECKED, CUHEAP_STOP_AT_BAD_FREE};
use crate::status::{invalid, Outcome};
use std::ffi::{c_char, c_uint, c_void, CStr};
use std::sync::LazyLock;

const VARIABLE: &str = "CUHEAP_CHECK";

/// Those for a heap's options.
pub fn flags() -> Outcome<u64> {
    static VALUE: LazyLock<String> =
        LazyLock::new(|| std::env::var_os(VARIABLE).unwrap_or_default().to_string_lossy().into());
    match VALUE.trim() {
        "" | "0" => Ok(0),
        "1" => Ok(CUHEAP_CHECKED),
        "stop" => Ok(CUHEAP_STOP_AT_BAD_FREE),
        other => Err(invalid(format!("{VARIABLE} is `{other}`, and must be 0, 1 or stop"))),
    }
}

/// What a report calls a kernel.
///
/// # Safety
/// `namer` must behave as `cudaFuncGetName` does.
pub unsafe fn name(
    kernel: *const c_void,
    namer: Option<unsafe extern "C" fn(*mut *const c_char, *const c_void) -> c_uint>,
) -> String {
    let mut name = std::ptr::null();
    // SAFETY: as the caller promises. A name that it gives ends in a NUL.
    unsafe {
        match namer {
            _ if kernel.is_null() => "a graph".into(),
            Some(namer) if namer(&mut name, kernel) == 0 && !name.is_null() => {
                CStr::from_ptr(name).to_string_lossy().into()
            }
            _ => format!("the kernel at {kernel:?}"),
        }
    }
}

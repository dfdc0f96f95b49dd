//! The drain through the C library and its C++ views, by `views.cu`.

use crate::nvcc::{succeeded, Library};
use crate::rig::Rig;
use crate::work::Work;
use cuheap::support::Fallible;
use cuheap::DevicePtr;
use std::ffi::{c_char, c_void};
use std::mem::transmute;

const PREFIX: &str = "target/prefix";
const ROUNDS: usize = 8;

type TimeViews =
    unsafe extern "C" fn(u64, DevicePtr, u32, u32, *mut [f64; 2], u32) -> *const c_char;

/// Without a GPU it is only built, for which any target will do.
pub fn start_building(has_gpu: bool) -> Fallible<Option<Library>> {
    let Ok(prefix) = std::fs::canonicalize(PREFIX) else {
        eprintln!("the C++ views are skipped, since `capi/install {PREFIX}` has not run");
        return Ok(None);
    };
    let (prefix, target) = (prefix.display(), if has_gpu { "native" } else { "sm_90" });
    let flags = [
        &format!("-arch={target}"),
        &format!("-I{prefix}/include"),
        &format!("-L{prefix}/lib"),
        &format!("-Xlinker=-rpath={prefix}/lib"),
        "-lcuheap",
        "-O2",
    ];
    Library::start("benches/speed/views.cu", &flags)
}

/// The median microseconds for all blocks and for rows, of blocks of one size. `None` without the
/// library or a GPU.
pub fn time(rig: &Rig, work: Work) -> Fallible<Option<[f64; 2]>> {
    let function = rig.views.as_ref().map(|library| library.symbol(c"time_views")).transpose()?;
    let Some(function) = function.filter(|_| rig.backend.is_gpu()) else { return Ok(None) };
    let (rows, mut times) =
        (rig.stream.zeroed::<DevicePtr>(work.threads as usize)?, [[0.0; 2]; ROUNDS]);
    rig.stream.synchronize()?;
    // SAFETY: this is the function's type in `views.cu`, and both arrays have the stated lengths. The
    // result is null, or a string that lasts until the next call.
    unsafe {
        succeeded(transmute::<*mut c_void, TimeViews>(function)(
            rig.heap_bytes(work),
            rows.address(),
            work.threads,
            work.high / 4,
            times.as_mut_ptr(),
            ROUNDS as u32,
        ))?;
    }
    Ok(Some([0, 1].map(|order| {
        times[1..].sort_by(|a, b| a[order].total_cmp(&b[order]));
        times[ROUNDS / 2][order]
    })))
}

//! Driver calls that link, load and launch.

use super::{put, put_text};
use crate::simulated::capture::MODE;
use crate::simulated::device::{in_context, new_handle, outside_capture, Device, Link, Module};
use crate::simulated::image;
use crate::simulated::memory::Kind;
use crate::simulated::queue::{Line, Work};
use crate::simulated::rewrite::DYNAMIC_SHARED_BYTES;
use crate::simulated::scheduler::Launch;
use crate::sys::*;
use std::ffi::{c_char, c_int, c_uint, c_void, CStr};
use std::sync::Arc;

const MAX_THREADS_PER_BLOCK: u32 = 1024;
/// What a kernel may have without asking.
const DEFAULT_SHARED_BYTES: u32 = 48 << 10;

pub unsafe extern "C" fn create_link(
    count: c_uint,
    options: *mut c_uint,
    values: *mut *mut c_void,
    out: *mut CUlinkState,
) -> CUresult {
    in_context(|device| {
        // SAFETY: the caller passes `count` options with their values.
        let value = |option| unsafe {
            (0..count as usize)
                .find(|&i| *options.add(i) == option)
                .map_or(0, |i| *values.add(i) as usize)
        };
        let log = (value(CU_JIT_ERROR_LOG_BUFFER), value(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES));
        let handle = new_handle();
        device.links.insert(handle, Link { log, image: None });
        // SAFETY: the caller passes a place for the result.
        unsafe { put(out, CUlinkState(handle as _)) }
    })
}

fn link(device: &mut Device, link: CUlinkState) -> Result<&mut Link, CUresult> {
    device.links.get_mut(&(link.0 as usize)).ok_or(CUresult::INVALID_HANDLE)
}

pub unsafe extern "C" fn add_input(
    handle: CUlinkState,
    kind: c_uint,
    data: *mut c_void,
    bytes: usize,
    _name: *const c_char,
    _count: c_uint,
    _options: *mut c_uint,
    _values: *mut *mut c_void,
) -> CUresult {
    in_context(|device| {
        let link = link(device, handle)?;
        // SAFETY: the caller passes that many readable bytes.
        let input = unsafe { std::slice::from_raw_parts(data.cast(), bytes) };
        // A binary is no image, which `find` then says.
        let input = if kind == CU_JIT_INPUT_PTX { input } else { b"\0" };
        let input = CStr::from_bytes_with_nul(input).or(Err(CUresult::INVALID_PTX))?;
        let text = input.to_string_lossy();
        if image::is_binding(&text) {
            return Ok(());
        }
        let alone = link.image.as_ref().map_or(Ok(()), |_| {
            Err("the simulator takes one input: have one .cu file include the others.")
        });
        if let Err(reason) = image::find(&text).and(alone) {
            // SAFETY: the log that the caller gave to `create_link` lives as long as the link.
            unsafe { put_text(link.log.0 as *mut u8, link.log.1, reason) };
            return Err(CUresult::INVALID_PTX);
        }
        link.image = Some(input.into());
        Ok(())
    })
}

pub unsafe extern "C" fn complete_link(
    handle: CUlinkState,
    out: *mut *mut c_void,
    bytes: *mut usize,
) -> CUresult {
    in_context(|device| {
        let image = link(device, handle)?.image.as_ref().ok_or(CUresult::INVALID_VALUE)?;
        // SAFETY: the caller passes places for the results. The image lives as long as the link.
        unsafe { put(out, image.as_ptr() as _).and(put(bytes, image.as_bytes_with_nul().len())) }
    })
}

pub extern "C" fn destroy_link(handle: CUlinkState) -> CUresult {
    in_context(|device| {
        device.links.remove(&(handle.0 as usize)).map(drop).ok_or(CUresult::INVALID_HANDLE)
    })
}

pub unsafe extern "C" fn load(out: *mut CUmodule, image: *const c_void) -> CUresult {
    in_context(|device| {
        if MODE.get() != CU_STREAM_CAPTURE_MODE_RELAXED {
            device.captures.forbid()?;
        }
        // SAFETY: the caller passes PTX, or what `complete_link` gave; both end in a NUL.
        let text = unsafe { CStr::from_ptr(image.cast()) }.to_string_lossy();
        let object = image::load(&text).or(Err(CUresult::SHARED_OBJECT_INIT_FAILED))?;
        let handle = new_handle();
        let shared_limits = vec![DEFAULT_SHARED_BYTES; object.kernels.len()];
        let module = Module {
            object: Arc::new(object),
            globals: Vec::new(),
            is_own: image::is_own(&text),
            shared_limits,
        };
        device.modules.insert(handle, module);
        // SAFETY: the caller passes a place for the result.
        unsafe { put(out, CUmodule(handle as _)) }
    })
}

pub extern "C" fn unload(handle: CUmodule) -> CUresult {
    outside_capture(|device| {
        let handle = handle.0 as usize;
        let module = device.modules.remove(&handle).ok_or(CUresult::INVALID_HANDLE)?;
        device.functions.retain(|_, &mut (owner, _)| owner != handle);
        module.globals.iter().try_for_each(|&address| device.memory.free(address, Kind::Global))
    })
}

pub unsafe extern "C" fn function(
    out: *mut CUfunction,
    module: CUmodule,
    name: *const c_char,
) -> CUresult {
    in_context(|device| {
        // SAFETY: the caller passes a name that ends in a NUL.
        let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
        let object =
            &device.modules.get(&(module.0 as usize)).ok_or(CUresult::INVALID_HANDLE)?.object;
        let index = object.kernels.iter().position(|kernel| kernel.name == name);
        let handle = new_handle();
        device.functions.insert(handle, (module.0 as usize, index.ok_or(CUresult::NOT_FOUND)?));
        // SAFETY: the caller passes a place for the result.
        unsafe { put(out, CUfunction(handle as _)) }
    })
}

pub unsafe extern "C" fn global(
    out: *mut CUdeviceptr,
    out_bytes: *mut usize,
    module: CUmodule,
    name: *const c_char,
) -> CUresult {
    in_context(|device| {
        // SAFETY: the caller passes a name that ends in a NUL.
        let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
        let module =
            device.modules.get_mut(&(module.0 as usize)).ok_or(CUresult::INVALID_HANDLE)?;
        let (address, bytes) = module.object.global(&name).ok_or(CUresult::NOT_FOUND)?;
        if !module.globals.contains(&address) {
            // SAFETY: the range is the variable's.
            if !unsafe { module.object.make_writable(address, bytes) } {
                return Err(CUresult::OUT_OF_MEMORY);
            }
            module.globals.push(address);
            device.memory.add_global(address, bytes);
        }
        // SAFETY: the caller passes places for the results.
        unsafe { put(out, address).and(put(out_bytes, bytes)) }
    })
}

fn find(device: &mut Device, function: CUfunction) -> Result<(&mut Module, usize), CUresult> {
    let &(module, index) =
        device.functions.get(&(function.0 as usize)).ok_or(CUresult::INVALID_HANDLE)?;
    Ok((device.modules.get_mut(&module).ok_or(CUresult::INVALID_HANDLE)?, index))
}

pub unsafe extern "C" fn module_of(out: *mut CUmodule, function: CUfunction) -> CUresult {
    in_context(|device| {
        let found = device.functions.get(&(function.0 as usize)).ok_or(CUresult::INVALID_HANDLE)?;
        // SAFETY: the caller passes a place for the result.
        unsafe { put(out, CUmodule(found.0 as _)) }
    })
}

pub unsafe extern "C" fn function_attribute(
    out: *mut c_int,
    attribute: c_uint,
    function: CUfunction,
) -> CUresult {
    in_context(|device| {
        let (module, index) = find(device, function)?;
        let value = match attribute {
            CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK => MAX_THREADS_PER_BLOCK,
            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => module.shared_limits[index],
            _ => return Err(CUresult::INVALID_VALUE),
        };
        // SAFETY: the caller passes a place for the result.
        unsafe { put(out, value as c_int) }
    })
}

pub extern "C" fn set_function_attribute(
    function: CUfunction,
    attribute: c_uint,
    value: c_int,
) -> CUresult {
    in_context(|device| {
        let (module, index) = find(device, function)?;
        module.shared_limits[index] = match (attribute, value as u32) {
            (CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, ..=DYNAMIC_SHARED_BYTES) => {
                value as u32
            }
            _ => return Err(CUresult::INVALID_VALUE),
        };
        Ok(())
    })
}

/// Attributes change nothing here: a kernel that relies on one does not compile.
pub unsafe extern "C" fn launch(
    config: *const CUlaunchConfig,
    function: CUfunction,
    arguments: *mut *mut c_void,
    _extra: *mut *mut c_void,
) -> CUresult {
    in_context(|device| {
        // SAFETY: the caller passes a configuration.
        let CUlaunchConfig { grid, block, shared_bytes, stream, .. } = unsafe { config.read() };
        let threads = block.into_iter().fold(1, u32::saturating_mul);
        let (Module { object, shared_limits, .. }, index) = find(device, function)?;
        if grid.contains(&0)
            || !(1..=MAX_THREADS_PER_BLOCK).contains(&threads)
            || shared_bytes > shared_limits[index]
        {
            return Err(CUresult::INVALID_VALUE);
        }
        let kernel = &object.kernels[index];
        let copy = |(i, &size): (usize, &u32)| {
            let mut lines = vec![Line([0; 128]); (size as usize).div_ceil(size_of::<Line>())];
            // SAFETY: the caller passes one argument of the right size for each parameter.
            unsafe {
                lines.as_mut_ptr().cast::<u8>().copy_from((*arguments.add(i)).cast(), size as usize)
            };
            lines
        };
        let work = Work::Launch {
            launch: Launch {
                run: kernel.run,
                grid,
                block,
                one_block_at_a_time: object.has_shared_variables(),
            },
            module: Arc::downgrade(object),
            arguments: kernel.parameter_sizes.iter().enumerate().map(copy).collect(),
        };
        device.enqueue(stream.0 as usize, work)
    })
}

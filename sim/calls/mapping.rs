//! Driver calls that reserve addresses, and map memory to them.

use super::put;
use crate::simulated::beside::beside_kernels;
use crate::simulated::device::{in_context, outside_capture, Device};
use crate::simulated::reserved::GRANULARITY;
use crate::sys::*;
use std::ffi::c_uint;

fn is_on(device: &Device, location: CUmemLocation) -> bool {
    (location.kind, location.id) == (CU_MEM_LOCATION_TYPE_DEVICE, device.ordinal)
}

/// # Safety
/// `properties` must be null or readable.
unsafe fn check(device: &Device, properties: *const CUmemAllocationProp) -> Result<(), CUresult> {
    // SAFETY: as the caller promises.
    unsafe { properties.as_ref() }
        .filter(|it| it.kind == CU_MEM_ALLOCATION_TYPE_PINNED && is_on(device, it.location))
        .map(drop)
        .ok_or(CUresult::INVALID_VALUE)
}

pub unsafe extern "C" fn granularity(
    out: *mut usize,
    properties: *const CUmemAllocationProp,
    _option: c_uint,
) -> CUresult {
    // SAFETY: the caller passes properties, and a place for the result.
    in_context(|device| unsafe { check(device, properties).and_then(|()| put(out, GRANULARITY)) })
}

pub unsafe extern "C" fn reserve(
    out: *mut CUdeviceptr,
    bytes: usize,
    align: usize,
    hint: CUdeviceptr,
    _flags: u64,
) -> CUresult {
    // SAFETY: the caller passes a place for the result.
    outside_capture(|device| unsafe {
        put(out, device.memory.reserved.reserve(bytes, align, hint)?)
    })
}

pub extern "C" fn free(address: CUdeviceptr, bytes: usize) -> CUresult {
    outside_capture(|device| device.memory.reserved.free(address, bytes))
}

pub unsafe extern "C" fn create(
    out: *mut CUmemGenericAllocationHandle,
    bytes: usize,
    properties: *const CUmemAllocationProp,
    _flags: u64,
) -> CUresult {
    // SAFETY: the caller passes properties, and a place for the result.
    beside_kernels(|device| unsafe {
        check(device, properties)?;
        device.memory.check_room(bytes)?;
        put(out, device.memory.reserved.create(bytes)?)
    })
}

pub extern "C" fn release(memory: CUmemGenericAllocationHandle) -> CUresult {
    beside_kernels(|device| device.memory.reserved.release(memory))
}

pub extern "C" fn map(
    address: CUdeviceptr,
    bytes: usize,
    offset: usize,
    memory: CUmemGenericAllocationHandle,
    _flags: u64,
) -> CUresult {
    beside_kernels(|device| match offset {
        0 => device.memory.reserved.map(address, bytes, memory),
        _ => Err(CUresult::INVALID_VALUE),
    })
}

pub extern "C" fn unmap(address: CUdeviceptr, bytes: usize) -> CUresult {
    outside_capture(|device| device.memory.reserved.unmap(address, bytes))
}

pub unsafe extern "C" fn set_access(
    address: CUdeviceptr,
    bytes: usize,
    access: *const CUmemAccessDesc,
    count: usize,
) -> CUresult {
    beside_kernels(|device| {
        // SAFETY: the caller passes that many descriptions.
        for user in unsafe { std::slice::from_raw_parts(access, count) } {
            let CUmemLocation { kind, id } = user.location;
            if (user.flags, kind)
                != (CU_MEM_ACCESS_FLAGS_PROT_READWRITE, CU_MEM_LOCATION_TYPE_DEVICE)
            {
                return Err(CUresult::INVALID_VALUE);
            }
            // The process's other simulators can reach all its memory anyway.
            Device::find(id)?;
            if id == device.ordinal {
                device.memory.reserved.allow(address, bytes)?;
            }
        }
        Ok(())
    })
}

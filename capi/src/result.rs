//! The results of snapshots and drains.

use crate::block::on_device;
use crate::handle::{Handles, Kind};
use crate::heap::cuheap_faults;
use crate::pointer::{give_slice, place};
use crate::status::{cuheap_status, guard, Failure};
use cuheap::{Blocks, DevicePtr, Rows};
use std::ffi::c_void;

/// A copy on the host, of rows or of all blocks. It outlasts its heap, and a reset of its device.
pub enum cuheap_result {
    Rows(Rows<u8>),
    Blocks(Blocks),
}

impl Kind for cuheap_result {
    const NAME: &'static str = "result";
}

pub static RESULTS: Handles<cuheap_result> = Handles::new();

/// A result's arrays, which last until it is destroyed. Item `i` is the bytes of `values` from `starts[i]`
/// up to `ends[i]`. Blocks start at multiples of 16. Rows have no gaps, and one more entry in `starts`.
#[repr(C)]
pub struct cuheap_view {
    /// The number of rows or blocks.
    pub count: u64,
    /// Aligned to 256.
    pub values: *const u8,
    /// The size of `values`.
    pub bytes: u64,
    /// Where each item starts.
    pub starts: *const u64,
    /// Where each item ends.
    pub ends: *const u64,
    /// Where each item was on the device. Null marks a null row.
    pub addresses: *const *const c_void,
    /// What kernels had got wrong by then.
    pub faults: cuheap_faults,
}

impl cuheap_result {
    pub fn view(&self) -> cuheap_view {
        let (values, starts, offsets, addresses, faults) = match self {
            Self::Rows(it) => {
                (it.values(), it.offsets(), it.offsets(), it.addresses(), it.faults())
            }
            Self::Blocks(it) => {
                (it.bytes(), it.starts(), it.offsets(), it.addresses(), it.faults())
            }
        };
        cuheap_view {
            count: addresses.len() as u64,
            values: values.as_ptr(),
            bytes: values.len() as u64,
            starts: starts.as_ptr(),
            ends: offsets[1..].as_ptr(),
            addresses: addresses.as_ptr().cast(),
            faults: faults.into(),
        }
    }
}

/// Gives a result's arrays.
#[no_mangle]
pub unsafe extern "C" fn cuheap_result_view(
    result: *const cuheap_result,
    view: *mut cuheap_view,
) -> cuheap_status {
    guard(|| {
        let result = RESULTS.get(result)?;
        // SAFETY: the caller passes a place for the result.
        unsafe { place(view, "view") }?.write(result.view());
        Ok(())
    })
}

/// Follows an old device pointer: gives the place of its copy, and the bytes from there to its item's end.
#[no_mangle]
pub unsafe extern "C" fn cuheap_result_resolve(
    result: *const cuheap_result,
    address: *const c_void,
    copy: *mut *const c_void,
    bytes: *mut u64,
) -> cuheap_status {
    guard(|| {
        let (result, address) = (RESULTS.get(result)?, on_device(address));
        let found = match &*result {
            cuheap_result::Rows(rows) => rows.resolve::<u8>(address),
            cuheap_result::Blocks(blocks) => blocks.resolve::<u8>(address),
        };
        // SAFETY: the caller passes places for the results.
        unsafe { give_slice(found.ok_or_else(|| points_nowhere(address, "result"))?, copy, bytes) }
    })
}

pub fn points_nowhere(address: DevicePtr, within: &str) -> Failure {
    Failure(cuheap_status::CuheapNotLive, format!("{address} points into nothing in this {within}"))
}

/// Ignores null.
#[no_mangle]
pub extern "C" fn cuheap_result_destroy(result: *mut cuheap_result) -> cuheap_status {
    guard(|| RESULTS.remove(result))
}

//! Snapshots and drains, and their results.

use crate::block::on_device;
use crate::handle::Handles;
use crate::heap::{cuheap_faults, cuheap_heap, on_heap};
use crate::pointer::place;
use crate::status::{cuheap_status, guard, invalid, Failure, Outcome};
use cuheap::internals::{self, Then};
use cuheap::{Blocks, Column, DevicePtr, Error, Heap, Rows};
use std::ffi::c_void;
use std::num::NonZeroU64;

/// A copy on the host, of rows or of all blocks. It outlasts its heap.
pub struct cuheap_result(Copy);

enum Copy {
    Rows(Rows<u8>),
    Blocks { blocks: Blocks, starts: Vec<u64>, ends: Vec<u64>, addresses: Vec<DevicePtr> },
}

static RESULTS: Handles<cuheap_result> = Handles::new("result");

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

fn index(blocks: Blocks) -> Copy {
    let base = blocks.bytes().as_ptr() as u64;
    let ranges = || blocks.iter().map(|block| block.bytes.as_ptr_range());
    Copy::Blocks {
        starts: ranges().map(|range| range.start as u64 - base).collect(),
        ends: ranges().map(|range| range.end as u64 - base).collect(),
        addresses: blocks.iter().map(|block| block.address).collect(),
        blocks,
    }
}

/// # Safety
/// `result` must be null or writable.
unsafe fn pack(
    heap: *const cuheap_heap,
    result: *mut *mut cuheap_result,
    copy: impl FnOnce(&Heap) -> Outcome<Copy>,
) -> cuheap_status {
    on_heap(heap, |heap| {
        // SAFETY: as the caller promises.
        let out = unsafe { place(result, "result") }?;
        out.write(RESULTS.add(cuheap_result(copy(heap)?)));
        Ok(())
    })
}

fn rows(
    heap: &Heap,
    column: DevicePtr,
    [stride, count, element_bytes]: [u64; 3],
    then: Then,
) -> Outcome<Copy> {
    let element_bytes =
        NonZeroU64::new(element_bytes).ok_or_else(|| invalid("`element_bytes` is zero"))?;
    // A host array in place of the device's would crash a kernel, and take every block with it.
    let last = count.saturating_sub(1).saturating_mul(stride).saturating_add(column.0);
    for entry in [column, DevicePtr(last)].into_iter().filter(|_| count != 0) {
        // SAFETY: the driver refuses an address that is not the device's.
        unsafe { internals::read_raw(heap.stream(), entry, 8) }.map_err(|error| match error {
            Error::Driver { .. } => {
                invalid(format!("the column's entry at {entry} is not in device memory"))
            }
            other => other.into(),
        })?;
    }
    // SAFETY: both ends are device memory, the caller vouches for the rest, and the device is idle.
    let column = unsafe { Column::from_raw(column, stride, count) };
    Ok(Copy::Rows(internals::pack_rows(heap, column, element_bytes, then)?))
}

/// Copies every live block to the host, in address order.
#[no_mangle]
pub unsafe extern "C" fn cuheap_snapshot(
    heap: *mut cuheap_heap,
    result: *mut *mut cuheap_result,
) -> cuheap_status {
    // SAFETY: the caller passes a place for the result.
    unsafe { pack(heap, result, |heap| Ok(index(heap.snapshot()?))) }
}

/// As `cuheap_snapshot`, and frees them all. It delivers everything or frees nothing.
#[no_mangle]
pub unsafe extern "C" fn cuheap_drain(
    heap: *mut cuheap_heap,
    result: *mut *mut cuheap_result,
) -> cuheap_status {
    // SAFETY: the caller passes a place for the result.
    unsafe { pack(heap, result, |heap| Ok(index(heap.drain()?))) }
}

/// Copies rows to the host, in order. Their `count` pointers lie in device memory, from `column` on and
/// `stride` bytes apart. Each row runs to the end of its block, and must be a multiple of `element_bytes`.
#[no_mangle]
pub unsafe extern "C" fn cuheap_snapshot_rows(
    heap: *mut cuheap_heap,
    column: *const c_void,
    stride: u64,
    count: u64,
    element_bytes: u64,
    result: *mut *mut cuheap_result,
) -> cuheap_status {
    let shape = [stride, count, element_bytes];
    // SAFETY: the caller passes a place for the result.
    unsafe { pack(heap, result, |heap| rows(heap, on_device(column), shape, Then::Keep)) }
}

/// As `cuheap_snapshot_rows`, and frees their blocks. It delivers everything or frees nothing.
#[no_mangle]
pub unsafe extern "C" fn cuheap_drain_rows(
    heap: *mut cuheap_heap,
    column: *const c_void,
    stride: u64,
    count: u64,
    element_bytes: u64,
    result: *mut *mut cuheap_result,
) -> cuheap_status {
    let shape = [stride, count, element_bytes];
    // SAFETY: the caller passes a place for the result.
    unsafe { pack(heap, result, |heap| rows(heap, on_device(column), shape, Then::Free)) }
}

/// Gives a result's arrays.
#[no_mangle]
pub unsafe extern "C" fn cuheap_result_view(
    result: *const cuheap_result,
    view: *mut cuheap_view,
) -> cuheap_status {
    guard(|| {
        let result = RESULTS.get(result)?;
        let (values, starts, ends, addresses, faults) = match &result.0 {
            Copy::Rows(it) => {
                (it.values(), it.offsets(), &it.offsets()[1..], it.addresses(), it.faults())
            }
            Copy::Blocks { blocks, starts, ends, addresses } => {
                (blocks.bytes(), &starts[..], &ends[..], &addresses[..], blocks.faults())
            }
        };
        // SAFETY: the caller passes a place for the result.
        unsafe { place(view, "view") }?.write(cuheap_view {
            count: addresses.len() as u64,
            values: values.as_ptr(),
            bytes: values.len() as u64,
            starts: starts.as_ptr(),
            ends: ends.as_ptr(),
            addresses: addresses.as_ptr().cast(),
            faults: faults.into(),
        });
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
        // SAFETY: the caller passes places for the results.
        let (copy, bytes) = unsafe { (place(copy, "copy")?, place(bytes, "bytes")?) };
        let (result, address) = (RESULTS.get(result)?, on_device(address));
        let found = match &result.0 {
            Copy::Rows(rows) => rows.resolve::<u8>(address),
            Copy::Blocks { blocks, .. } => blocks.resolve::<u8>(address),
        };
        let found = found.ok_or_else(|| {
            Failure(
                cuheap_status::CuheapNotLive,
                format!("{address} points into nothing in this result"),
            )
        })?;
        copy.write(found.as_ptr().cast());
        bytes.write(found.len() as u64);
        Ok(())
    })
}

/// Ignores null.
#[no_mangle]
pub extern "C" fn cuheap_result_destroy(result: *mut cuheap_result) -> cuheap_status {
    guard(|| RESULTS.remove(result))
}

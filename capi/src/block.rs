//! Single blocks.

use crate::heap::{cuheap_heap, on_heap};
use crate::pointer::{array, give, place};
use crate::status::cuheap_status;
use cuheap::DevicePtr;
use std::ffi::c_void;

pub fn on_device(address: *const c_void) -> DevicePtr {
    DevicePtr(address as u64)
}

/// Allocates as a kernel does, and kernels may resize or free the block. `align` is a power of two, or
/// zero for the usual 16. If there is no room, that is CUHEAP_OUT_OF_MEMORY, and none of the heap's faults.
#[no_mangle]
pub unsafe extern "C" fn cuheap_allocate(
    heap: *mut cuheap_heap,
    size: u64,
    align: u64,
    address: *mut *mut c_void,
) -> cuheap_status {
    on_heap(heap, |heap| {
        // SAFETY: the caller passes a place for the result.
        let out = unsafe { place(address, "address") }?;
        out.write(heap.allocate_aligned(size, align.max(1))?.0 as _);
        Ok(())
    })
}

/// Tells how many more blocks of that size fit. It is never too high, and within a tenth of what fits.
/// Only for blocks of several pages on a fragmented heap can it be lower, by one for each run of free pages.
#[no_mangle]
pub unsafe extern "C" fn cuheap_room_for(
    heap: *mut cuheap_heap,
    size: u64,
    count: *mut u64,
) -> cuheap_status {
    on_heap(heap, |heap| {
        // SAFETY: the caller passes a place for the result.
        unsafe { place(count, "count") }?.write(heap.room_for(size)?);
        Ok(())
    })
}

/// Gives the start and the size of the live block that an address points into.
#[no_mangle]
pub unsafe extern "C" fn cuheap_lookup(
    heap: *mut cuheap_heap,
    address: *const c_void,
    start: *mut *mut c_void,
    size: *mut u64,
) -> cuheap_status {
    on_heap(heap, |heap| {
        // SAFETY: the caller passes places for the results.
        let (start, size) = unsafe { (place(start, "start")?, place(size, "size")?) };
        let block = heap.lookup(on_device(address))?;
        start.write(block.address.0 as _);
        size.write(block.size);
        Ok(())
    })
}

/// Copies from anywhere in a live block to the host. It refuses to pass the block's end.
#[no_mangle]
pub unsafe extern "C" fn cuheap_read(
    heap: *mut cuheap_heap,
    to: *mut c_void,
    address: *const c_void,
    bytes: usize,
) -> cuheap_status {
    // SAFETY: the caller passes that much room.
    on_heap(heap, |heap| unsafe { give(&heap.read(on_device(address), bytes)?, to.cast(), "to") })
}

/// Copies from the host to anywhere in a live block. It refuses to pass the block's end.
#[no_mangle]
pub unsafe extern "C" fn cuheap_write(
    heap: *mut cuheap_heap,
    address: *mut c_void,
    from: *const c_void,
    bytes: usize,
) -> cuheap_status {
    on_heap(heap, |heap| {
        // SAFETY: the caller passes that many bytes.
        let values = unsafe { array::<u8>(from.cast(), bytes, "from") }?;
        Ok(heap.write(on_device(address), values)?)
    })
}

/// Frees the live block that starts at an address. Ignores a null address.
#[no_mangle]
pub extern "C" fn cuheap_free(heap: *mut cuheap_heap, address: *mut c_void) -> cuheap_status {
    on_heap(heap, |heap| Ok(heap.free(on_device(address))?))
}

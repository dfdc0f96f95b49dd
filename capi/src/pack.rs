//! Snapshots and drains to the host. All are `cuheap_pack` with some options.

use crate::arrays::cuheap_column;
use crate::heap::{cuheap_heap, on_heap};
use crate::pack_options::{cuheap_pack_options, CUHEAP_PACK_DISCARD, CUHEAP_PACK_KEEP};
use crate::pointer::place;
use crate::result::{cuheap_result, RESULTS};
use crate::status::{collect, cuheap_status, invalid, need_room, Failure, Outcome};
use cuheap::{AllBlocks, Heap};
use std::ffi::c_void;

/// Everything that can fail happens inside `deliver`, which frees only afterwards.
///
/// # Safety
/// The caller vouches for `accept`, and for each array between its two ends. The device must be idle.
unsafe fn run(
    heap: &Heap,
    options: &cuheap_pack_options,
    columns: Option<&[cuheap_column]>,
) -> Outcome<Vec<cuheap_result>> {
    let offer = |results: Vec<cuheap_result>| {
        let views = Vec::from_iter(results.iter().map(cuheap_result::view));
        // SAFETY: as the caller promises.
        match options.accept.map_or(0, |accept| unsafe { accept(views.as_ptr(), options.context) })
        {
            0 => Ok(results),
            code => Err(Failure(
                cuheap_status::CuheapOtherError,
                format!("`accept` returned {code}, so nothing was freed"),
            )),
        }
    };
    let discards = options.has(CUHEAP_PACK_DISCARD);
    let Some(columns) = columns else {
        return match options.start(heap, AllBlocks) {
            pack if discards => Ok(pack.discard().map(|()| Vec::new())?),
            pack => pack.deliver(|blocks| offer(vec![cuheap_result::Blocks(blocks)])),
        };
    };
    let borrow = |it: &cuheap_column| match it.element_bytes {
        0 if !discards => Err(invalid("`element_bytes` is zero")),
        // SAFETY: as the caller promises.
        bytes => Ok(unsafe { it.borrow(Some(heap.stream())) }?.multiple_of(bytes)),
    };
    match options.start(heap, &collect(columns.iter().map(borrow))?[..]) {
        pack if discards => Ok(pack.discard().map(|()| Vec::new())?),
        pack => pack.deliver(|all| offer(all.into_iter().map(cuheap_result::Rows).collect())),
    }
}

/// A snapshot or a drain, with options. A drain delivers everything or frees nothing. `results` has room
/// for one, or for one for each column. It may be null with CUHEAP_PACK_DISCARD, or if there is an
/// `accept`, whose views then last only until it returns.
#[no_mangle]
pub unsafe extern "C" fn cuheap_pack(
    heap: *mut cuheap_heap,
    options: *const cuheap_pack_options,
    results: *mut *mut cuheap_result,
) -> cuheap_status {
    // SAFETY: the caller passes the options and room for the results, and `on_heap` waits for the device.
    on_heap(heap, |heap| unsafe {
        let (options, columns) = cuheap_pack_options::read(options)?;
        need_room()?;
        if results.is_null() && (options.accept.is_some() || options.has(CUHEAP_PACK_DISCARD)) {
            return run(heap, options, columns).map(drop);
        }
        place(results, "result")?;
        for (index, result) in run(heap, options, columns)?.into_iter().enumerate() {
            results.add(index).write(RESULTS.add(result));
        }
        Ok(())
    })
}

fn plain_column(
    pointers: *const c_void,
    stride: u64,
    count: u64,
    element_bytes: u64,
) -> cuheap_column {
    cuheap_column {
        pointers,
        stride,
        count,
        element_bytes,
        lengths: std::ptr::null(),
        length_stride: 0,
        length_bytes: 0,
    }
}

/// Copies every live block to the host, in address order.
#[no_mangle]
pub unsafe extern "C" fn cuheap_snapshot(
    heap: *mut cuheap_heap,
    result: *mut *mut cuheap_result,
) -> cuheap_status {
    // SAFETY: the caller passes a place for the result.
    unsafe { cuheap_pack(heap, &cuheap_pack_options::of(CUHEAP_PACK_KEEP, None), result) }
}

/// As `cuheap_snapshot`, and frees them all. It delivers everything or frees nothing.
#[no_mangle]
pub unsafe extern "C" fn cuheap_drain(
    heap: *mut cuheap_heap,
    result: *mut *mut cuheap_result,
) -> cuheap_status {
    // SAFETY: the caller passes a place for the result.
    unsafe { cuheap_pack(heap, &cuheap_pack_options::of(0, None), result) }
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
    let column = plain_column(column, stride, count, element_bytes);
    // SAFETY: the caller vouches for the column, and passes a place for the result.
    unsafe { cuheap_pack(heap, &cuheap_pack_options::of(CUHEAP_PACK_KEEP, Some(&column)), result) }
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
    let column = plain_column(column, stride, count, element_bytes);
    // SAFETY: the caller vouches for the column, and passes a place for the result.
    unsafe { cuheap_pack(heap, &cuheap_pack_options::of(0, Some(&column)), result) }
}

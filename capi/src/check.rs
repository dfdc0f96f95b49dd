//! Finding a kernel's heap bugs.

use crate::arrays::{self, cuheap_region};
use crate::heap::{cuheap_heap, on_heap, HEAPS};
use crate::pointer::{give, place, text};
use crate::status::{cuheap_status, guard};
use std::ffi::{c_char, c_void};

/// On a checked heap, looks at the guards of every block. CUHEAP_MISUSE means that this or a kernel's `free`
/// has found a fault since the last report. Snapshots, drains, saves and `cuheap_get_stats` do this first.
#[no_mangle]
pub extern "C" fn cuheap_check(heap: *mut cuheap_heap) -> cuheap_status {
    on_heap(heap, |heap| Ok(heap.check()?))
}

/// Tells a checked heap which kernel you launch next on a `cudaStream_t`, for its reports. `cuheap_launch`
/// and the drop-in do that themselves.
#[no_mangle]
pub unsafe extern "C" fn cuheap_note_launch(
    heap: *mut cuheap_heap,
    kernel: *const c_char,
    stream: *mut c_void,
) -> cuheap_status {
    // SAFETY: the caller passes a string, and a stream of the heap's device.
    guard(|| unsafe { Ok(HEAPS.get(heap)?.0.note_launch(stream, text(kernel, "kernel")?)?) })
}

/// Counts the live blocks that no root leads to, on any heap. Each word at a multiple of 8 that points into
/// a block counts as a pointer. `report` gets as much of their listing as fits `report_bytes`, with a NUL.
#[no_mangle]
pub unsafe extern "C" fn cuheap_find_leaks(
    heap: *mut cuheap_heap,
    roots: *const cuheap_region,
    root_count: usize,
    count: *mut u64,
    report: *mut c_char,
    report_bytes: usize,
) -> cuheap_status {
    // SAFETY: the caller passes that many roots, a place for the count, and that much room.
    on_heap(heap, |heap| unsafe {
        let out = place(count, "count")?;
        let leaks = heap.find_leaks(&arrays::roots(heap.stream(), roots, root_count)?)?;
        let mut text = leaks.to_string().into_bytes();
        text.truncate(report_bytes.saturating_sub(1));
        text.extend((report_bytes != 0).then_some(0));
        give(&text, report.cast(), "report")?;
        out.write(leaks.blocks().len() as u64);
        Ok(())
    })
}

//! Uploads: the mirror of a drain.

use crate::arrays::cuheap_column;
use crate::block::on_device;
use crate::heap::{cuheap_heap, on_heap};
use crate::pointer::array;
use crate::queued::{cuheap_outcome, on_stream};
use crate::status::{cuheap_status, invalid};
use cuheap::{DeviceRows, HostRows, Region};
use std::ffi::c_void;

/// As many rows as a column has, to be uploaded.
#[repr(C)]
pub struct cuheap_rows {
    /// The values of all rows.
    pub values: *const c_void,
    /// The size of `values`.
    pub bytes: u64,
    /// Row `i` runs from element `offsets[i]` up to `offsets[i + 1]`. The column has the element's size.
    pub offsets: *const u64,
    /// Null, or a bit for each row, lowest first, which is clear for a null row.
    pub validity: *const u8,
}

/// Gives each of some rows in host memory a block with a copy of its values, and stores its address in the
/// column. A null row gets null. It places every row or none.
#[no_mangle]
pub unsafe extern "C" fn cuheap_upload(
    heap: *mut cuheap_heap,
    rows: *const cuheap_rows,
    column: *const cuheap_column,
) -> cuheap_status {
    // SAFETY: the caller passes both structs, with arrays of those lengths.
    on_heap(heap, |heap| unsafe {
        let (rows, column) = (&array(rows, 1, "rows")?[0], &array(column, 1, "column")?[0]);
        let (target, count) = (column.borrow(Some(heap.stream()))?, column.count as usize);
        let values = array(rows.values.cast(), rows.bytes as usize, "values")?;
        let offsets = array(rows.offsets, count.saturating_add(1), "offsets")?;
        let mut all = HostRows::from_bytes(values, offsets, column.element_bytes as usize);
        if !rows.validity.is_null() {
            all = all.with_validity(array(rows.validity, count.div_ceil(8), "validity")?);
        }
        Ok(heap.upload(all, target)?)
    })
}

/// The same from device memory, queued on a `cudaStream_t` as by `cuheap_enqueue_pack`. The device writes
/// `outcome`, and unless its status is zero, the column is all nulls.
#[no_mangle]
pub unsafe extern "C" fn cuheap_enqueue_upload(
    heap: *mut cuheap_heap,
    rows: *const cuheap_rows,
    column: *const cuheap_column,
    outcome: *mut cuheap_outcome,
    stream: *mut c_void,
) -> cuheap_status {
    // SAFETY: the caller passes both structs, and vouches for the device's side.
    unsafe {
        on_stream(heap, stream, |heap| {
            let (rows, column) = (&array(rows, 1, "rows")?[0], &array(column, 1, "column")?[0]);
            if outcome.is_null()
                || rows.offsets.is_null()
                || (rows.values.is_null() && rows.bytes != 0)
            {
                return Err(invalid("`outcome`, `offsets` or `values` is null"));
            }
            let region = |at: *const c_void, bytes| Region::from_raw(on_device(at), bytes);
            let offsets =
                region(rows.offsets.cast(), column.count.saturating_add(1).saturating_mul(8));
            let mut all = DeviceRows::new(
                region(rows.values, rows.bytes),
                offsets,
                column.element_bytes as usize,
            );
            if !rows.validity.is_null() {
                all = all.with_validity(region(rows.validity.cast(), column.count.div_ceil(8)));
            }
            let outcome = region(outcome.cast(), size_of::<cuheap_outcome>() as u64);
            Ok(heap.enqueue_upload(all, column.borrow(None)?, outcome)?)
        })
    }
}

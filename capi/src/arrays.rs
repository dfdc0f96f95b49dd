//! The caller's arrays in device memory.

use crate::block::on_device;
use crate::pointer::array;
use crate::status::{collect, invalid, Outcome};
use cuheap::{Column, Lengths, Region, Stream};
use std::ffi::c_void;

/// Pointers at even steps in device memory. Each is one row: null, or a pointer into a live block.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct cuheap_column {
    /// The first row's pointer.
    pub pointers: *const c_void,
    /// The bytes from one row's pointer to the next.
    pub stride: u64,
    /// The number of rows.
    pub count: u64,
    /// The size of an element. Each row on the host must be a whole number of them.
    pub element_bytes: u64,
    /// The first row's length in elements, or null if each row runs to the end of its block.
    pub lengths: *const c_void,
    /// The bytes from one row's length to the next.
    pub length_stride: u64,
    /// The size of a length, which is unsigned: 1, 2, 4 or 8.
    pub length_bytes: u64,
}

/// Bytes in device memory, outside any heap.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct cuheap_region {
    /// Where they start.
    pub address: *const c_void,
    /// How many there are.
    pub bytes: u64,
}

impl cuheap_column {
    /// With a stream it blocks, and checks both ends of each array. A host array in place of the device's
    /// would crash a kernel, and take every block with it.
    ///
    /// # Safety
    /// The caller vouches for the arrays, as far as they are not checked.
    pub unsafe fn borrow<'a>(&self, checking: Option<&Stream>) -> Outcome<Column<'a>> {
        let (pointers, lengths) = (on_device(self.pointers), on_device(self.lengths));
        // SAFETY: as the caller promises.
        unsafe {
            let column = match checking {
                Some(stream) => {
                    Column::from_raw_checked(stream, pointers, self.stride, self.count)?
                }
                None if pointers.is_null() && self.count != 0 => {
                    return Err(invalid("the column is null"))
                }
                None => Column::from_raw(pointers, self.stride, self.count),
            };
            if lengths.is_null() {
                return Ok(column);
            }
            if let (Some(stream), Some(last)) = (checking, self.count.checked_sub(1)) {
                let bytes =
                    last.saturating_mul(self.length_stride).saturating_add(self.length_bytes);
                Region::from_raw_checked(stream, lengths, bytes)?;
            }
            let lengths =
                Lengths::from_raw(lengths, self.length_stride, self.count, self.length_bytes);
            Ok(column.with_lengths(lengths, self.element_bytes as usize))
        }
    }
}

/// # Safety
/// The caller passes that many regions, and vouches for each between its two ends.
pub unsafe fn roots<'a>(
    stream: &Stream,
    at: *const cuheap_region,
    count: usize,
) -> Outcome<Vec<Region<'a>>> {
    // SAFETY: as the caller promises.
    unsafe {
        let borrow = |it: &cuheap_region| {
            Ok(Region::from_raw_checked(stream, on_device(it.address), it.bytes)?)
        };
        collect(array(at, count, "roots")?.iter().map(borrow))
    }
}

//! Rows that are to be uploaded: values, offsets and validity, as a drain gives them.

use super::blocks::Blocks;
use super::device::DeviceResult;
use super::rows::Rows;
use crate::driver::region::Region;
use crate::types::plain::{as_bytes, DevicePtr, Plain};

/// Rows in host memory, for [`Heap::upload`](crate::Heap::upload). Make them from slices, from a `&Rows`
/// or from a `&Blocks`.
#[derive(Clone, Copy)]
pub struct HostRows<'a> {
    pub(super) values: &'a [u8],
    pub(super) offsets: &'a [u64],
    pub(super) validity: Option<&'a [u8]>,
    pub(super) element_bytes: u64,
    /// Each row starts at a multiple of 16.
    pub(super) has_padding: bool,
}

impl<'a> HostRows<'a> {
    /// Row `i` is `values[offsets[i]..offsets[i + 1]]`.
    pub fn new<T: Plain>(values: &'a [T], offsets: &'a [u64]) -> Self {
        Self::from_bytes(as_bytes(values), offsets, size_of::<T>())
    }

    /// The same, for elements whose type is known only at run time.
    pub fn from_bytes(values: &'a [u8], offsets: &'a [u64], element_bytes: usize) -> Self {
        let element_bytes = element_bytes as u64;
        Self { values, offsets, validity: None, element_bytes, has_padding: false }
    }

    /// Row `i` is null unless bit `i % 8` of byte `i / 8` is set.
    pub fn with_validity(self, validity: &'a [u8]) -> Self {
        Self { validity: Some(validity), ..self }
    }
}

impl<'a, T: Plain> From<&'a Rows<T>> for HostRows<'a> {
    fn from(rows: &'a Rows<T>) -> Self {
        Self::new(rows.values(), rows.offsets()).with_validity(rows.validity())
    }
}

impl<'a> From<&'a Blocks> for HostRows<'a> {
    fn from(blocks: &'a Blocks) -> Self {
        Self { has_padding: true, ..Self::new(blocks.bytes(), blocks.offsets()) }
    }
}

impl std::fmt::Debug for HostRows<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (offsets, bytes) = (self.offsets.len(), self.values.len());
        f.debug_struct("HostRows").field("offsets", &offsets).field("bytes", &bytes).finish()
    }
}

/// Rows in device memory, for [`Heap::enqueue_upload`](crate::Heap::enqueue_upload). Make them from
/// regions, or from a `&DeviceResult`.
#[derive(Clone, Copy, Debug)]
pub struct DeviceRows<'a> {
    pub(super) values: Region<'a>,
    pub(super) offsets: Region<'a>,
    pub(super) validity: Option<Region<'a>>,
    pub(super) element_bytes: u64,
    pub(super) has_padding: bool,
    /// The outcome of the pack that made them, or null. `None` if that pack was never queued whole.
    pub(super) origin: Option<DevicePtr>,
}

impl<'a> DeviceRows<'a> {
    /// Row `i` runs from element `offsets[i]` of the values up to `offsets[i + 1]`. The offsets are `u64`.
    pub fn new(
        values: impl Into<Region<'a>>,
        offsets: impl Into<Region<'a>>,
        element_bytes: usize,
    ) -> Self {
        let (values, offsets, element_bytes) =
            (values.into(), offsets.into(), element_bytes as u64);
        Self {
            values,
            offsets,
            validity: None,
            element_bytes,
            has_padding: false,
            origin: Some(DevicePtr::NULL),
        }
    }

    /// Row `i` is null unless bit `i % 8` of byte `i / 8` is set.
    pub fn with_validity(self, validity: impl Into<Region<'a>>) -> Self {
        Self { validity: Some(validity.into()), ..self }
    }
}

impl<'a> From<&'a DeviceResult> for DeviceRows<'a> {
    fn from(result: &'a DeviceResult) -> Self {
        let rows = Self::new(result.values(), result.offsets(), 1).with_validity(result.validity());
        let origin = result.capacity.map(|_| result.outcome.address());
        Self { has_padding: result.has_padding, origin, ..rows }
    }
}

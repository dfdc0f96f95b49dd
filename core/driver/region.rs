//! A borrowed range of device memory.

use super::buffer::Buffer;
use super::stream::Stream;
use crate::error::{Error, Result};
use crate::types::plain::{DevicePtr, Plain};

/// Bytes in device memory, outside any heap. Make it from a `&Buffer` or a `&Global`.
#[derive(Clone, Copy, Debug)]
pub struct Region<'a> {
    pub(crate) address: DevicePtr,
    pub(crate) bytes: u64,
    /// The stream on which its owner uses it.
    pub(crate) owner: Option<&'a Stream>,
}

impl Region<'_> {
    /// Memory that another library owns.
    ///
    /// # Safety
    /// The heap's device must be able to read it, and to write it if it takes a result, until the work
    /// that uses it has finished. Other work on it must be ordered with that.
    pub unsafe fn from_raw(address: DevicePtr, bytes: u64) -> Self {
        Self { address, bytes, owner: None }
    }

    /// As [`from_raw`](Self::from_raw), but first has the driver read the first and the last byte, and
    /// blocks until `stream` has done that.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if either is not in device memory.
    ///
    /// # Safety
    /// If both are, as for `from_raw`.
    pub unsafe fn from_raw_checked(
        stream: &Stream,
        address: DevicePtr,
        bytes: u64,
    ) -> Result<Self> {
        let last = DevicePtr(address.0.saturating_add(bytes.saturating_sub(1)));
        for end in [address, last].into_iter().filter(|_| bytes != 0) {
            // SAFETY: the driver refuses an address that is not the device's.
            unsafe { stream.read_one::<u8>(end) }.map_err(|error| match error {
                Error::Driver { .. } => {
                    Error::invalid(format!("the array's byte at {end} is not in device memory"))
                }
                other => other,
            })?;
        }
        // SAFETY: as the caller promises.
        Ok(unsafe { Self::from_raw(address, bytes) })
    }

    pub(crate) fn overlaps(&self, other: &Region) -> bool {
        let end = |it: &Region| it.address.0.saturating_add(it.bytes);
        self.address.0.max(other.address.0) < end(self).min(end(other))
    }
}

impl<'a, T: Plain> From<&'a Buffer<T>> for Region<'a> {
    fn from(buffer: &'a Buffer<T>) -> Self {
        let bytes = (buffer.len() * size_of::<T>()) as u64;
        Self { address: buffer.address(), bytes, owner: Some(buffer.stream()) }
    }
}

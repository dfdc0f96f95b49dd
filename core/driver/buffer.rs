//! Typed arrays in ordinary device memory.

use super::memory::DeviceMemory;
use super::stream::Stream;
use crate::error::{Error, Result};
use crate::types::plain::{DevicePtr, Plain};
use std::fmt;
use std::marker::PhantomData;

/// An array in ordinary device memory, outside any heap. Pass `&buffer` to a kernel as a pointer.
///
/// Its methods run on the stream that made it. Dropping it waits for all work in the context.
pub struct Buffer<T> {
    memory: DeviceMemory,
    stream: Stream,
    len: usize,
    element: PhantomData<T>,
}

impl Stream {
    /// A buffer of `len` values whose bytes are all zero. Blocks until it is ready for any stream.
    ///
    /// # Errors
    /// [`Error::AllocationFailed`] if the device has no room.
    pub fn zeroed<T: Plain>(&self, len: usize) -> Result<Buffer<T>> {
        let mut buffer = Buffer::uninitialised(self, len)?;
        buffer.clear()?;
        Ok(buffer)
    }

    /// A buffer that holds a copy of `values`. Blocks until it is ready for any stream.
    ///
    /// # Errors
    /// [`Error::AllocationFailed`] if the device has no room.
    pub fn upload<T: Plain>(&self, values: &[T]) -> Result<Buffer<T>> {
        let mut buffer = Buffer::uninitialised(self, values.len())?;
        buffer.write(values)?;
        Ok(buffer)
    }
}

impl<T: Plain> Buffer<T> {
    pub(crate) fn uninitialised(stream: &Stream, len: usize) -> Result<Self> {
        let memory =
            DeviceMemory::new(stream.context(), len.saturating_mul(size_of::<T>()) as u64)?;
        Ok(Self { memory, stream: stream.clone(), len, element: PhantomData })
    }

    /// The number of values.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no values.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The address of the first value.
    pub fn address(&self) -> DevicePtr {
        self.memory.address()
    }

    /// Blocks until the stream's work is done, and copies the values to the host.
    ///
    /// # Errors
    /// [`Error::ContextLost`] if a kernel has crashed.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        // SAFETY: the range is the buffer's own.
        unsafe { self.stream.read(self.address(), self.len) }
    }

    /// Overwrites the first values, and blocks until that is done.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if there are more values than the buffer holds.
    pub fn write(&mut self, values: &[T]) -> Result<()> {
        if values.len() > self.len {
            return Err(Error::invalid(format!(
                "{} values do not fit a buffer of {}",
                values.len(),
                self.len
            )));
        }
        // SAFETY: the range lies within the buffer.
        unsafe { self.stream.write(self.address(), values) }
    }

    /// Sets every byte to zero, and blocks until that is done.
    ///
    /// # Errors
    /// [`Error::ContextLost`] if a kernel has crashed.
    pub fn clear(&mut self) -> Result<()> {
        // SAFETY: the range is the buffer's own, and its `Drop` waits.
        unsafe { self.stream.enqueue_fill(self.address(), 0, self.memory.bytes()) }?;
        self.stream.synchronize()
    }

    pub(crate) fn stream(&self) -> &Stream {
        &self.stream
    }
}

impl Buffer<u8> {
    /// The caller has checked that the length is a whole number of values, which have a size.
    pub(crate) fn cast<T: Plain>(self) -> Buffer<T> {
        let Self { memory, stream, len, .. } = self;
        Buffer { memory, stream, len: len / size_of::<T>(), element: PhantomData }
    }
}

impl<T: Plain> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer").field("address", &self.address()).field("len", &self.len).finish()
    }
}

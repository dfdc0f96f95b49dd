//! The values that can cross between host and device as bytes.

use std::fmt;

/// A type that is nothing but its bytes.
///
/// # Safety
/// Every bit pattern must be a valid value, and the type must have no padding and no interior
/// mutability. A `#[repr(C)]` struct of `Plain` fields with no gaps between or after them qualifies.
pub unsafe trait Plain: Copy + Send + Sync + 'static {}

macro_rules! plain {
    ($($type:ty),*) => {$(
        // SAFETY: a number has no padding, and any bits make one.
        unsafe impl Plain for $type {}
    )*};
}

plain!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize, f32, f64, DevicePtr);

// SAFETY: an array's elements follow each other with no gaps.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

/// An address on the device. Use it for the pointer members of a struct that mirrors a kernel's.
#[repr(transparent)]
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DevicePtr(pub u64);

impl DevicePtr {
    /// The null pointer.
    pub const NULL: Self = Self(0);

    /// Whether this is the null pointer.
    pub fn is_null(self) -> bool {
        self == Self::NULL
    }

    /// The address that lies `bytes` further on.
    #[must_use]
    pub fn offset(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes))
    }
}

impl fmt::Display for DevicePtr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl fmt::Debug for DevicePtr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

pub(crate) fn zeroed<T: Plain>() -> T {
    // SAFETY: any bits make a `Plain` value.
    unsafe { std::mem::zeroed() }
}

pub(crate) fn as_bytes<T: Plain>(values: &[T]) -> &[u8] {
    // SAFETY: `Plain` values have no padding, so every byte is initialised.
    unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}

pub(crate) fn as_bytes_mut<T: Plain>(values: &mut [T]) -> &mut [u8] {
    // SAFETY: as above, and any bytes make a `Plain` value.
    unsafe { std::slice::from_raw_parts_mut(values.as_mut_ptr().cast(), size_of_val(values)) }
}

/// The whole values that `bytes` starts with, unless it is misaligned or `T` has no size.
pub(crate) fn cast<T: Plain>(bytes: &[u8]) -> Option<&[T]> {
    let (start, count) = (bytes.as_ptr().cast::<T>(), bytes.len().checked_div(size_of::<T>())?);
    // SAFETY: the values lie within `bytes`, are aligned, and may have any bits.
    start.is_aligned().then(|| unsafe { std::slice::from_raw_parts(start, count) })
}

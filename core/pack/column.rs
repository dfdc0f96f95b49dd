//! A column of pointers in the user's own data.

use crate::driver::buffer::Buffer;
use crate::driver::region::Region;
use crate::driver::stream::Stream;
use crate::error::{Error, Result};
use crate::heap::messages::Strided;
use crate::types::plain::{DevicePtr, Plain};

const POINTER_BYTES: u64 = size_of::<DevicePtr>() as u64;

/// Pointers at even steps in device memory. Each is one row: null, or a pointer into a live block.
///
/// A row runs from its pointer to the end of its block, unless it has a [length](Self::with_lengths).
#[derive(Clone, Copy, Debug)]
pub struct Column<'a> {
    pub(crate) pointers: Members<'a>,
    /// With the bytes that a length of one stands for.
    pub(super) lengths: Option<(Members<'a>, u64)>,
    /// Every row on the host must be a multiple of this.
    pub(super) multiple: Option<u64>,
}

/// The length of each row of a [`Column`]: unsigned integers at even steps in device memory.
#[derive(Clone, Copy, Debug)]
pub struct Lengths<'a>(Members<'a>);

/// One member of each element of an array.
#[derive(Clone, Copy, Debug)]
pub struct Members<'a> {
    pub at: Strided,
    pub count: u64,
    pub bytes: u64,
    /// The buffer's stream, and the member's offset in each element.
    buffer: Option<(&'a Stream, u64)>,
}

impl<'a> Members<'a> {
    fn of<T: Plain>(buffer: &'a Buffer<T>, offset: usize, bytes: u64) -> Self {
        let (offset, stride) = (offset as u64, size_of::<T>() as u64);
        let at = Strided { first: buffer.address().offset(offset), stride };
        Self { at, count: buffer.len() as u64, bytes, buffer: Some((buffer.stream(), offset)) }
    }

    /// From the first member to the last.
    pub fn region(&self) -> Region<'a> {
        let last = self.count.checked_sub(1).map(|last| last.saturating_mul(self.at.stride));
        let bytes = last.map_or(0, |last| last.saturating_add(self.bytes));
        Region { address: self.at.first, bytes, owner: self.buffer.map(|it| it.0) }
    }

    fn check(&self, name: &str) -> Result<()> {
        match self.buffer {
            Some((_, offset)) if offset.saturating_add(self.bytes) > self.at.stride => {
                Err(Error::invalid(format!(
                    "a {name} at offset {offset} does not fit an element of {} bytes",
                    self.at.stride
                )))
            }
            _ => Ok(()),
        }
    }
}

impl Lengths<'_> {
    /// `rows` integers of `bytes` each, the first at `address` and each `stride` bytes after the last.
    ///
    /// # Safety
    /// As for [`Column::from_raw`].
    pub unsafe fn from_raw(address: DevicePtr, stride: u64, rows: u64, bytes: u64) -> Self {
        Self(Members { at: Strided { first: address, stride }, count: rows, bytes, buffer: None })
    }
}

impl<'a> Column<'a> {
    /// Ends each row after its length, in elements of `element_bytes`. That suits vectors with a pointer, a
    /// length and a capacity. A drain still frees the whole block.
    pub fn with_lengths(self, lengths: Lengths<'a>, element_bytes: usize) -> Self {
        Self { lengths: Some((lengths.0, element_bytes as u64)), ..self }
    }

    /// Demands that each row's size be a multiple of `element_bytes`, for elements whose type is known
    /// only at run time. Take such rows to the host as `u8`. It must itself be a multiple of the size of
    /// that type.
    pub fn multiple_of(self, element_bytes: u64) -> Self {
        Self { multiple: Some(element_bytes), ..self }
    }

    /// `rows` pointers, the first at `address` and each `stride` bytes after the last.
    ///
    /// # Safety
    /// They must lie in memory that the heap's device can read, until the pack has finished. The work
    /// that writes them must be ordered before it. For an upload or a rebase they must be writable too.
    pub unsafe fn from_raw(address: DevicePtr, stride: u64, rows: u64) -> Self {
        let at = Strided { first: address, stride };
        let pointers = Members { at, count: rows, bytes: POINTER_BYTES, buffer: None };
        Self { pointers, lengths: None, multiple: None }
    }

    /// As [`from_raw`](Self::from_raw), but first has the driver read the first and the last pointer, and
    /// blocks until `stream` has done that. A host array in place of the device's would otherwise crash the
    /// pack, and take every block with it.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if either is not in device memory.
    ///
    /// # Safety
    /// If both are, as for `from_raw`.
    pub unsafe fn from_raw_checked(
        stream: &Stream,
        address: DevicePtr,
        stride: u64,
        rows: u64,
    ) -> Result<Self> {
        // SAFETY: as the caller promises.
        unsafe {
            let column = Self::from_raw(address, stride, rows);
            Region::from_raw_checked(stream, address, column.pointers.region().bytes)
                .map(|_| column)
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        self.pointers.check("pointer")?;
        let Some((lengths, element_bytes)) = self.lengths else { return Ok(()) };
        let (rows, Members { count, bytes, .. }) = (self.pointers.count, lengths);
        lengths.check("length")?;
        if ![1, 2, 4, 8].contains(&bytes) || element_bytes == 0 {
            Err(Error::invalid(format!(
                "a length needs 1, 2, 4 or 8 bytes and an element more than 0, not {bytes} and {element_bytes}"
            )))
        } else if count != rows {
            Err(Error::invalid(format!("the column has {rows} rows, but {count} lengths")))
        } else {
            Ok(())
        }
    }

    /// For a column that is to be written.
    pub(crate) fn check_as_target(&self) -> Result<()> {
        let Members { at: Strided { stride, .. }, count, .. } = self.pointers;
        self.pointers.check("pointer")?;
        match stride < POINTER_BYTES && count > 1 {
            true => Err(Error::invalid(format!(
                "pointers that lie {stride} bytes apart would overwrite each other"
            ))),
            false => Ok(()),
        }
    }

    pub(super) fn regions(&self) -> Vec<Region<'a>> {
        let lengths = self.lengths.map(|it| it.0);
        [self.pointers].iter().chain(&lengths).map(Members::region).collect()
    }
}

impl<T: Plain> Buffer<T> {
    /// The pointer that lies `offset` bytes into each element, as `offset_of!` gives it. For a buffer of
    /// plain pointers the offset is 0. A pack refuses an offset that is outside the element.
    pub fn column(&self, offset: usize) -> Column<'_> {
        Column { pointers: Members::of(self, offset, POINTER_BYTES), lengths: None, multiple: None }
    }

    /// The integer of type `L` that lies `offset` bytes into each element, for [`Column::with_lengths`].
    /// It is read as unsigned.
    pub fn lengths<L: Plain + TryInto<u64>>(&self, offset: usize) -> Lengths<'_> {
        Lengths(Members::of(self, offset, size_of::<L>() as u64))
    }
}

//! The part of a result that says where each row was and where it now is.

use super::job::validity_bytes;
use crate::driver::Pinned;
use crate::layout::Job;
use crate::plain::cast;
use crate::{DevicePtr, Error, Result};

/// Three arrays in one allocation, so that one copy brings them all: offsets, sources and validity.
#[derive(Clone, Copy)]
pub struct Shape {
    pub rows: u64,
}

impl Shape {
    /// Saturates, so that an absurd count fails as an allocation.
    pub fn bytes(self) -> u64 {
        self.rows.saturating_mul(16).saturating_add(8).saturating_add(validity_bytes(self.rows))
    }

    pub fn lay_out(self, base: DevicePtr, job: &mut Job) {
        job.offsets = base;
        job.sources = base.offset(self.sources_at());
        job.validity = base.offset(self.validity_at());
        job.row_capacity = self.rows;
    }

    fn sources_at(self) -> u64 {
        (self.rows + 1) * 8
    }

    fn validity_at(self) -> u64 {
        self.sources_at() + self.rows * 8
    }
}

/// An index on the host. Any kernel could have overwritten it, so whoever slices by it must check.
/// Checking it all beforehand would take longer than small rows take to arrive.
pub struct Index {
    memory: Pinned,
    shape: Shape,
}

impl Index {
    pub fn new(memory: Pinned, shape: Shape) -> Self {
        Self { memory, shape }
    }

    /// Checks that the rows lie in order within `len` values, for those who will not.
    pub fn check(&self, len: usize) -> Result<()> {
        let offsets = self.offsets();
        match offsets[0] == 0 && offsets.is_sorted() && offsets.last() <= Some(&(len as u64)) {
            true => Ok(()),
            false => Err(Error::Corrupt { reason: "the rows' offsets are out of order".into() }),
        }
    }

    /// Counts the offsets in elements from now on, if every row is a whole number of them.
    pub fn count_in(&mut self, element_bytes: u64) -> Result<()> {
        let offsets = self.offsets_mut();
        if element_bytes == 1 {
            return Ok(());
        }
        // Shifting is several times as fast as dividing, and most elements allow it.
        let shift = element_bytes.is_power_of_two().then(|| element_bytes.ilog2());
        let mut start = 0;
        for (row, offset) in (0..).zip(&mut offsets[1..]) {
            let elements = shift.map_or_else(|| *offset / element_bytes, |shift| *offset >> shift);
            if elements * element_bytes != *offset {
                return Err(Error::UnevenRow {
                    row,
                    bytes: offset.wrapping_sub(start),
                    element_bytes,
                });
            }
            start = std::mem::replace(offset, elements);
        }
        Ok(())
    }

    /// Undoes `count_in`.
    pub fn count_in_bytes(&mut self, element_bytes: u64) {
        self.offsets_mut().iter_mut().for_each(|offset| *offset *= element_bytes);
    }

    fn offsets_mut(&mut self) -> &mut [u64] {
        let count = self.shape.rows as usize + 1;
        // SAFETY: the memory is ours alone, is aligned to a page, and starts with that many offsets.
        unsafe {
            std::slice::from_raw_parts_mut(self.memory.bytes_mut().as_mut_ptr().cast(), count)
        }
    }

    pub fn offsets(&self) -> &[u64] {
        cast(self.part(0, self.shape.sources_at())).unwrap_or(&[0])
    }

    pub fn sources(&self) -> &[DevicePtr] {
        cast(self.part(self.shape.sources_at(), self.shape.rows * 8)).unwrap_or_default()
    }

    pub fn validity(&self) -> &[u8] {
        self.part(self.shape.validity_at(), self.shape.rows.div_ceil(8))
    }

    fn part(&self, start: u64, bytes: u64) -> &[u8] {
        &self.memory.bytes()[start as usize..][..bytes as usize]
    }
}

//! The usual packs, each in one call.

use super::blocks::Blocks;
use super::builder::Pack;
use super::column::Column;
use super::destination::Destination;
use super::device::DeviceResult;
use super::host::Units;
use super::job::Request;
use super::rows::Rows;
use super::selection::AllBlocks;
use crate::driver::buffer::Buffer;
use crate::error::Result;
use crate::heap::shared::Heap;
use crate::heap::turn::Turn;
use crate::types::plain::Plain;

/// Short forms of [`pack`](Self::pack). Each blocks until earlier launches are done and the result is on
/// the host. A drain either delivers everything or frees nothing.
impl Heap {
    /// Copies every live block to the host, and frees them all on the device.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`](crate::Error::OutOfMemory) if a request has failed, unless
    /// [partial results](Self::allow_partial_results) are allowed.
    pub fn drain(&self) -> Result<Blocks> {
        self.pack(AllBlocks).to_host()
    }

    /// Copies every live block to the host, and leaves the heap as it is.
    ///
    /// # Errors
    /// As for [`drain`](Self::drain).
    pub fn snapshot(&self) -> Result<Blocks> {
        self.pack(AllBlocks).keep().to_host()
    }

    /// A snapshot, and from the same moment a copy of `roots`: objects in ordinary device memory whose
    /// members point into the heap. Follow those pointers with [`Blocks::resolve`].
    ///
    /// # Errors
    /// As for [`drain`](Self::drain).
    pub fn snapshot_with<T: Plain>(&self, roots: &Buffer<T>) -> Result<(Vec<T>, Blocks)> {
        let mut turn = self.take_checked_turn()?;
        turn.follow(roots.stream())?;
        // SAFETY: the range is the buffer's own.
        let roots = unsafe { turn.stream().read(roots.address(), roots.len()) }?;
        Ok((roots, turn.snapshot(false)?))
    }

    /// Copies a column's rows to the host, in order, and frees their blocks. Other blocks stay.
    ///
    /// # Errors
    /// As for [`drain`](Self::drain). Also [`Error::BadRow`](crate::Error::BadRow) for a pointer that is
    /// neither null nor in a live block, and [`Error::UnevenRow`](crate::Error::UnevenRow) for a row that
    /// is no array of `T`.
    pub fn drain_rows<T: Plain>(&self, column: Column<'_>) -> Result<Rows<T>> {
        self.pack(column).to_host()
    }

    /// Copies a column's rows to the host, in order, and leaves the heap as it is.
    ///
    /// # Errors
    /// As for [`drain_rows`](Self::drain_rows).
    pub fn snapshot_rows<T: Plain>(&self, column: Column<'_>) -> Result<Rows<T>> {
        self.pack(column).keep().to_host()
    }
}

/// Short forms of [`pack`](Self::pack) that stay on the device. They neither block nor allocate there.
impl Heap {
    /// Queues a drain of every live block into `result`.
    ///
    /// # Errors
    /// As for [`Pack::enqueue`](crate::Pack::enqueue).
    pub fn enqueue_drain(&self, result: &mut DeviceResult) -> Result<()> {
        self.pack(AllBlocks).enqueue(result)
    }

    /// Queues a drain of a column's rows into `result`.
    ///
    /// # Errors
    /// As for [`Pack::enqueue`](crate::Pack::enqueue).
    pub fn enqueue_drain_rows(&self, column: Column<'_>, result: &mut DeviceResult) -> Result<()> {
        self.pack(column).enqueue(result)
    }

    /// Queues a drain of a column's rows, or with `None` of every live block, into your own arrays.
    ///
    /// # Errors
    /// As for [`Pack::enqueue_into`](crate::Pack::enqueue_into).
    ///
    /// # Safety
    /// As for [`Pack::enqueue_into`](crate::Pack::enqueue_into).
    pub unsafe fn enqueue_drain_into(
        &self,
        column: Option<Column<'_>>,
        to: &Destination,
    ) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.pack_any(column).enqueue_into(to) }
    }

    /// As [`enqueue_drain_into`](Self::enqueue_drain_into), but it leaves the heap as it is.
    ///
    /// # Errors
    /// As for [`Pack::enqueue_into`](crate::Pack::enqueue_into).
    ///
    /// # Safety
    /// As for [`Pack::enqueue_into`](crate::Pack::enqueue_into).
    pub unsafe fn enqueue_snapshot_into(
        &self,
        column: Option<Column<'_>>,
        to: &Destination,
    ) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.pack_any(column).keep().enqueue_into(to) }
    }

    fn pack_any<'a>(&'a self, column: Option<Column<'a>>) -> Pack<'a, AllBlocks> {
        let mut pack = self.pack(AllBlocks);
        pack.request.parts = vec![column];
        pack
    }
}

impl Turn<'_> {
    pub(crate) fn snapshot(&mut self, allow_partial: bool) -> Result<Blocks> {
        let request = Request { allow_partial, ..Request::snapshot(None) };
        self.pack_to_host(&request, &[Units::BYTES], |mut all| Ok(Blocks::new(all.remove(0))))
    }
}

//! Drains that stay on the device. Their sizes never visit the host, so queueing one does not block.

use super::host::Then;
use super::job::{read_outcome, validity_bytes};
use super::{Column, Destination};
use crate::layout::Outcome;
use crate::{Buffer, DevicePtr, Error, Faults, Heap, Result};
use std::fmt;

/// Device buffers that a drain fills, and that can be filled again and again.
///
/// Row or block `i` ends at byte `offsets[i + 1]` of the values. A row starts at `offsets[i]`, and a
/// block of a whole heap at the first multiple of 16 from there on.
pub struct DeviceResult {
    values: Buffer<u8>,
    offsets: Buffer<u64>,
    addresses: Buffer<DevicePtr>,
    validity: Buffer<u8>,
    outcome: Buffer<Outcome>,
    /// That of the heap that was drained last.
    capacity: u64,
}

/// How much of a [`DeviceResult`] or a [`Destination`] a pack has filled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// The number of rows or blocks.
    pub rows: u64,
    /// The size of their values.
    pub bytes: u64,
    /// What kernels had got wrong by then.
    pub faults: Faults,
}

impl Summary {
    pub(super) fn of(outcome: Outcome) -> Self {
        Self { rows: outcome.rows, bytes: outcome.bytes, faults: outcome.faults.into() }
    }
}

impl DeviceResult {
    /// Room for `rows` rows or blocks and `bytes` of values, for the heaps that run on `stream`.
    ///
    /// # Errors
    /// [`Error::AllocationFailed`] if the device has no room.
    pub fn new(stream: &crate::Stream, rows: usize, bytes: usize) -> Result<Self> {
        Ok(Self {
            values: stream.zeroed(bytes)?,
            offsets: stream.zeroed(rows.saturating_add(1))?,
            addresses: stream.zeroed(rows)?,
            validity: stream.zeroed(validity_bytes(rows as u64) as usize)?,
            outcome: stream.zeroed(1)?,
            capacity: 0,
        })
    }

    /// Blocks until the last drain into this is done, and tells how it went.
    ///
    /// # Errors
    /// [`Error::TooSmall`] with the room that is needed, [`Error::OutOfMemory`] or [`Error::BadRow`].
    /// That drain has then freed nothing.
    pub fn summary(&self) -> Result<Summary> {
        // SAFETY: the buffer holds one outcome.
        let outcome =
            unsafe { read_outcome(self.outcome.stream(), self.outcome.address(), self.capacity) }?;
        Ok(Summary::of(outcome))
    }

    /// The rows' or blocks' bytes.
    pub fn values(&self) -> &Buffer<u8> {
        &self.values
    }

    /// Zero, and then the byte at which each row or block ends.
    pub fn offsets(&self) -> &Buffer<u64> {
        &self.offsets
    }

    /// Where each row or block was on the heap.
    pub fn addresses(&self) -> &Buffer<DevicePtr> {
        &self.addresses
    }

    /// Bit `i % 8` of byte `i / 8` is set unless row `i` is null.
    pub fn validity(&self) -> &Buffer<u8> {
        &self.validity
    }
}

impl fmt::Debug for DeviceResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeviceResult")
            .field("rows", &self.addresses.len())
            .field("bytes", &self.values.len())
            .finish()
    }
}

/// These neither block nor allocate on the device. [`DeviceResult::summary`] tells how they went.
impl Heap {
    /// Queues a drain of every live block into `result`.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if `result` was made for another stream than the heap's.
    pub fn enqueue_drain(&self, result: &mut DeviceResult) -> Result<()> {
        self.enqueue(None, result)
    }

    /// Queues a drain of a column's rows into `result`.
    ///
    /// # Errors
    /// As for [`enqueue_drain`](Self::enqueue_drain).
    pub fn enqueue_drain_rows(&self, column: Column<'_>, result: &mut DeviceResult) -> Result<()> {
        self.enqueue(Some(column), result)
    }

    fn enqueue(&self, column: Option<Column>, result: &mut DeviceResult) -> Result<()> {
        if result.outcome.stream().raw() != self.stream().raw() {
            return Err(Error::invalid("the result was made for another stream than the heap's"));
        }
        self.stream().check_context(result.outcome.stream().context(), "result")?;
        let to = Destination {
            values: result.values.address(),
            bytes: result.values.len() as u64,
            rows: result.addresses.len() as u64,
            offsets: result.offsets.address(),
            addresses: result.addresses.address(),
            validity: result.validity.address(),
            outcome: result.outcome.address(),
        };
        result.capacity = self.capacity();
        // SAFETY: the capacities are the buffers' own, and buffers wait before they go.
        unsafe { self.enqueue_pack(column, &to, Then::Free) }
    }
}

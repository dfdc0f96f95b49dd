//! Results that stay on the device. Their sizes never visit the host, so queueing a pack does not block.

use super::destination::Destination;
use super::index::validity_bytes;
use super::job::Request;
use super::outcome::{judge, never_filled, Summary};
use crate::driver::buffer::Buffer;
use crate::driver::stream::Stream;
use crate::error::{Error, Result};
use crate::heap::messages::Outcome;
use crate::heap::shared::{Heap, Sizing};
use crate::types::plain::DevicePtr;
use std::fmt;

/// Device buffers that a pack fills, and that can be filled again and again.
///
/// Row or block `i` ends at byte `offsets[i + 1]` of the values. A row starts at `offsets[i]`, and a
/// block of a whole heap at the first multiple of 16 from there on.
pub struct DeviceResult {
    values: Buffer<u8>,
    offsets: Buffer<u64>,
    addresses: Buffer<DevicePtr>,
    validity: Buffer<u8>,
    pub(super) outcome: Buffer<Outcome>,
    /// That of the heap that was packed last, if all steps of that pack were queued.
    pub(super) capacity: Option<u64>,
    pub(super) has_padding: bool,
}

impl DeviceResult {
    /// Room for `rows` rows or blocks and `bytes` of values, for the heaps that run on `stream`.
    ///
    /// # Errors
    /// [`Error::AllocationFailed`] if the device has no room.
    pub fn new(stream: &Stream, rows: usize, bytes: usize) -> Result<Self> {
        Ok(Self {
            values: stream.zeroed(bytes)?,
            offsets: stream.zeroed(rows.saturating_add(1))?,
            addresses: stream.zeroed(rows)?,
            validity: stream.zeroed(validity_bytes(rows as u64) as usize)?,
            outcome: stream.zeroed(1)?,
            capacity: None,
            has_padding: false,
        })
    }

    /// Blocks until the last pack into this is done, and tells how it went.
    ///
    /// # Errors
    /// [`Error::TooSmall`] with the room that is needed, or another of those that an
    /// [`Outcome`](crate::Outcome) can hold. That pack has then freed nothing. [`Error::InvalidArgument`] if no pack has filled this.
    pub fn summary(&self) -> Result<Summary> {
        let capacity = self.capacity.ok_or_else(never_filled)?;
        // SAFETY: the buffer holds one outcome.
        judge(unsafe { self.outcome.stream().read_one(self.outcome.address()) }?, capacity)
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

    /// Queues a pack with a result for each part.
    pub(super) fn enqueue_pack(
        all: &mut [&mut Self],
        heap: &Heap,
        request: &Request,
    ) -> Result<()> {
        let destinations = all.iter().map(|it| it.destination(heap)).collect::<Result<Vec<_>>>()?;
        let turn = heap.take_turn()?;
        let jobs = turn.jobs(request)?;
        // A pack that is queued only in part leaves a good outcome beside stale values.
        all.iter_mut().for_each(|it| it.capacity = None);
        // SAFETY: the capacities are the buffers' own, and buffers are aligned and wait before they go.
        unsafe { Destination::enqueue_pack(&destinations, &turn, jobs, request) }?;
        // Kernels that are still queued may make an elastic heap grow.
        let is_elastic = heap.sizing() == Sizing::Elastic;
        let capacity = if is_elastic { heap.max_capacity() } else { heap.capacity() };
        for (it, part) in all.iter_mut().zip(&request.parts) {
            (it.capacity, it.has_padding) = (Some(capacity), part.is_none());
        }
        Ok(())
    }

    fn destination(&self, heap: &Heap) -> Result<Destination> {
        if self.outcome.stream().raw() != heap.stream().raw() {
            return Err(Error::invalid("the result was made for another stream than the heap's"));
        }
        heap.stream().check_context(self.outcome.stream().context(), "result")?;
        Ok(Destination {
            values: self.values.address(),
            bytes: self.values.len() as u64,
            rows: self.addresses.len() as u64,
            offsets: self.offsets.address(),
            addresses: self.addresses.address(),
            validity: self.validity.address(),
            outcome: self.outcome.address(),
        })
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

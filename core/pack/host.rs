//! Snapshots and drains to the host. The copy kernel writes straight into pinned memory.

use super::index::{Index, Shape};
use super::job::read_outcome;
use super::{Blocks, Column, Rows};
use crate::driver::{DeviceMemory, Pinned};
use crate::heap::Turn;
use crate::layout::Outcome;
use crate::{Buffer, Error, Faults, Heap, Plain, Result};
use std::num::NonZeroU64;

/// An index up to this size stays on the device for the next pack.
const KEPT_INDEX_BYTES: u64 = 32 << 20;
/// All that the driver promises for an allocation.
const MAX_ELEMENT_ALIGN: usize = 256;

/// A finished copy.
pub struct Packed {
    pub index: Index,
    pub values: Pinned,
    pub faults: Faults,
}

/// What becomes of the blocks after the copy.
#[derive(PartialEq)]
pub enum Then {
    /// A snapshot.
    Keep,
    /// A drain.
    Free,
}

/// Each of these blocks until earlier launches are done and the result is on the host. A drain either
/// delivers everything or frees nothing.
impl Heap {
    /// Copies every live block to the host, and frees them all on the device.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`] if a request has failed, unless [partial results] are allowed.
    ///
    /// [partial results]: Self::allow_partial_results
    pub fn drain(&self) -> Result<Blocks> {
        self.take_turn()?.pack(None, 1, Then::Free).map(Blocks::new)
    }

    /// Copies every live block to the host, and leaves the heap as it is.
    ///
    /// # Errors
    /// As for [`drain`](Self::drain).
    pub fn snapshot(&self) -> Result<Blocks> {
        self.take_turn()?.pack(None, 1, Then::Keep).map(Blocks::new)
    }

    /// A snapshot, and from the same moment a copy of `roots`: objects in ordinary device memory whose
    /// members point into the heap. Follow those pointers with [`Blocks::resolve`].
    ///
    /// # Errors
    /// As for [`drain`](Self::drain).
    pub fn snapshot_with<T: Plain>(&self, roots: &Buffer<T>) -> Result<(Vec<T>, Blocks)> {
        let mut turn = self.take_turn()?;
        turn.follow(roots.stream())?;
        // SAFETY: the range is the buffer's own.
        let roots = unsafe { turn.stream().read(roots.address(), roots.len()) }?;
        Ok((roots, Blocks::new(turn.pack(None, 1, Then::Keep)?)))
    }

    /// Copies a column's rows to the host, in order, and frees their blocks. Other blocks stay.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`] as for [`drain`](Self::drain), [`Error::BadRow`] for a pointer that is
    /// neither null nor in a live block, and [`Error::UnevenRow`] for a row that is no array of `T`.
    pub fn drain_rows<T: Plain>(&self, column: Column<'_>) -> Result<Rows<T>> {
        self.take_turn()?.pack(Some(column), element_bytes::<T>()?, Then::Free).map(Rows::new)
    }

    /// Copies a column's rows to the host, in order, and leaves the heap as it is.
    ///
    /// # Errors
    /// As for [`drain_rows`](Self::drain_rows).
    pub fn snapshot_rows<T: Plain>(&self, column: Column<'_>) -> Result<Rows<T>> {
        self.take_turn()?.pack(Some(column), element_bytes::<T>()?, Then::Keep).map(Rows::new)
    }
}

/// Rows as bytes, for a caller whose element's size is known only at run time.
pub fn pack_rows(
    heap: &Heap,
    column: Column,
    element_bytes: NonZeroU64,
    then: Then,
) -> Result<Rows<u8>> {
    let mut packed = heap.take_turn()?.pack(Some(column), element_bytes.get(), then)?;
    packed.index.count_in_bytes(element_bytes.get());
    packed.index.check(packed.values.bytes().len())?;
    Ok(Rows::new(packed))
}

fn element_bytes<T>() -> Result<u64> {
    match (size_of::<T>(), align_of::<T>()) {
        (size @ 1.., ..=MAX_ELEMENT_ALIGN) => Ok(size as u64),
        (size, align) => Err(Error::invalid(format!(
            "a row's element needs a size above 0 and an alignment up to {MAX_ELEMENT_ALIGN}, not {size} and {align}"
        ))),
    }
}

impl Turn<'_> {
    fn pack(&mut self, column: Option<Column>, element_bytes: u64, then: Then) -> Result<Packed> {
        let (heap, stream) = (self.heap, self.heap.stream());
        let mut job = self.job(column)?;
        let rows = match column {
            Some(column) => column.rows,
            // SAFETY: counting uses only the heap's own scratch, where it leaves the count.
            None => unsafe {
                self.enqueue_count(&job)?;
                stream.read_one::<Outcome>(job.outcome)?.rows
            },
        };

        let shape = Shape { rows };
        let scratch = match self.state.index.take().filter(|kept| kept.bytes() >= shape.bytes()) {
            Some(kept) => kept,
            None => DeviceMemory::new(stream.context(), shape.bytes())?,
        };
        shape.lay_out(scratch.address(), &mut job);
        job.byte_capacity = u64::MAX;
        // SAFETY: the index has room for the rows, and waits before it goes. No values are written yet.
        let outcome = unsafe {
            self.enqueue_measure(&job)?;
            read_outcome(stream, job.outcome, heap.capacity())?
        };

        let mut values = Pinned::new(stream.context(), outcome.bytes)?;
        (job.values, job.byte_capacity) = (values.address(), outcome.bytes);
        values.lend();
        // The host counts the offsets in elements while the values are on their way.
        // SAFETY: the values have the size that was measured. Each buffer is reclaimed only after a wait
        // for the work that fills it.
        let mut index = unsafe {
            let mut index = stream.enqueue_download(scratch.address(), shape.bytes())?;
            let arrived = stream.record()?;
            self.enqueue_copy(&job)?;
            arrived.synchronize()?;
            index.reclaim();
            Index::new(index, shape)
        };
        index.count_in(element_bytes)?;
        stream.synchronize()?;
        // SAFETY: the copy has finished, and it writes every byte.
        unsafe { values.reclaim() };

        // Nothing may fail once this is queued. Later work on the heap is ordered after it.
        if then == Then::Free {
            // SAFETY: the index is still there, and waits before it goes.
            unsafe { self.enqueue_free(&job) }?;
        }
        self.state.index = Some(scratch).filter(|scratch| scratch.bytes() <= KEPT_INDEX_BYTES);
        Ok(Packed { index, values, faults: outcome.faults.into() })
    }
}

#[cfg(all(test, feature = "sim"))]
mod tests {
    use super::*;
    use crate::plain::as_bytes;
    use crate::sim::Simulator;

    /// Two rows that are not null, in 32 bytes.
    fn packed(offsets: [u64; 3]) -> Packed {
        let (context, shape) = (Simulator::new(0).context().unwrap(), Shape { rows: 2 });
        let [mut index, mut values] =
            [shape.bytes(), 32].map(|n| Pinned::new(&context, n).unwrap());
        // SAFETY: nothing has been queued.
        unsafe {
            values.bytes_mut().fill(7);
            index.bytes_mut().fill(0xff);
            index.bytes_mut()[..24].copy_from_slice(as_bytes(&offsets));
        }
        Packed { index: Index::new(index, shape), values, faults: Faults::default() }
    }

    #[test]
    fn overwritten_offsets_give_no_slice_outside_the_values() {
        for (offsets, lengths) in [
            ([0, 16, 32], [16, 16]),
            ([0, 16, 33], [16, 0]),
            ([0, 16, 3], [16, 0]),
            ([0, u64::MAX, 32], [0, 0]),
            ([16, 16, 32], [0, 16]),
        ] {
            assert_eq!(packed(offsets).index.check(32).is_ok(), lengths == [16, 16]);
            let (blocks, rows) = (Blocks::new(packed(offsets)), Rows::<u8>::new(packed(offsets)));
            assert!(blocks.iter().map(|block| block.bytes.len()).eq(lengths));
            assert!(rows.iter().map(|row| row.map_or(0, <[u8]>::len)).eq(lengths));
        }
    }
}

//! Snapshots and drains into the caller's own device memory. They only launch kernels, so a graph can
//! capture them.

use super::host::Then;
use super::job::{judge, validity_bytes};
use super::{Column, Summary};
use crate::layout::{Outcome, GRANULE_BYTES};
use crate::{DevicePtr, Error, Heap, Result};

/// Five arrays in the caller's device memory, for a pack to fill. One that has no size may be null.
///
/// Row or block `i` ends at byte `offsets[i + 1]` of the values. A row starts at `offsets[i]`, and a
/// block of a whole heap at the first multiple of 16 from there on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Destination {
    /// How many rows or blocks there is room for.
    pub rows: u64,
    /// How many bytes of values there is room for.
    pub bytes: u64,
    /// `bytes` bytes, aligned to 16.
    pub values: DevicePtr,
    /// `rows + 1` of `u64`: zero, and then the byte at which each row or block ends.
    pub offsets: DevicePtr,
    /// `rows` of `u64`: where each row or block was on the heap.
    pub addresses: DevicePtr,
    /// `rows.div_ceil(32)` of `u32`. Bit `i % 32` of word `i / 32` is set unless row `i` is null.
    pub validity: DevicePtr,
    /// [`OUTCOME_WORDS`](Self::OUTCOME_WORDS) of `u64`, which every pack overwrites. The other arrays
    /// mean something only if the status is 0.
    ///
    /// | Word | Meaning |
    /// |---|---|
    /// | 0 | The status: 0 packed, 1 a request had failed, 2 a bad row, 3 too small |
    /// | 1, 2 | The rows and the bytes that were packed, or that need room |
    /// | 3, 4 | With status 2, the first bad row and its pointer |
    /// | 5 to 9 | The fields of [`Faults`](crate::Faults), in their order |
    pub outcome: DevicePtr,
}

impl Destination {
    /// The length of an outcome, in `u64`.
    pub const OUTCOME_WORDS: usize = 10;

    /// Refuses what would certainly crash the pack, or let it overwrite its own input.
    fn check(&self, heap: &Heap) -> Result<()> {
        let words = |count: u64| count.saturating_mul(8);
        let parts = [
            ("`values`", self.values, self.bytes, GRANULE_BYTES),
            ("`offsets`", self.offsets, words(self.rows.saturating_add(1)), 8),
            ("`addresses`", self.addresses, words(self.rows), 8),
            ("`validity`", self.validity, validity_bytes(self.rows), 4),
            ("`outcome`", self.outcome, size_of::<Outcome>() as u64, 8),
        ];
        let arena = heap.layout().arena.0;
        let mut taken = vec![("the heap's blocks", arena..arena + heap.max_capacity())];
        for (name, start, bytes, align) in parts.into_iter().filter(|part| part.2 != 0) {
            let refuse = |flaw: &str| {
                Error::invalid(format!(
                    "the destination's {name}, {bytes} bytes at {start}, {flaw}"
                ))
            };
            if start.is_null() {
                return Err(refuse("is null"));
            }
            if start.0 % align != 0 {
                return Err(refuse(&format!("must be aligned to {align}")));
            }
            let end =
                start.0.checked_add(bytes).ok_or_else(|| refuse("passes the last address"))?;
            if let Some((other, _)) =
                taken.iter().find(|(_, at)| start.0 < at.end && at.start < end)
            {
                return Err(refuse(&format!("overlaps {other}")));
            }
            taken.push((name, start.0..end));
        }
        Ok(())
    }
}

/// These packs neither block nor allocate on the device, and can be captured into a graph.
impl Heap {
    /// Queues a drain of a column's rows, or with `None` of every live block, on the heap's stream.
    /// Unless the outcome's status is 0, it frees nothing.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if an array is null or misaligned, or overlaps another or the heap's
    /// blocks. What goes wrong on the device is in the outcome.
    ///
    /// # Safety
    /// The arrays must be memory of the stated sizes that the heap's device can write, apart from the
    /// column. They must stay so, and nothing else may use them, until the stream has done this work.
    /// If it is captured, that holds for each replay, and the heap and the column must be alive then.
    pub unsafe fn enqueue_drain_into(
        &self,
        column: Option<Column<'_>>,
        to: &Destination,
    ) -> Result<()> {
        to.check(self)?;
        // SAFETY: as the caller promises.
        unsafe { self.enqueue_pack(column, to, Then::Free) }
    }

    /// As [`enqueue_drain_into`](Self::enqueue_drain_into), but it leaves the heap as it is.
    ///
    /// # Errors
    /// As for `enqueue_drain_into`.
    ///
    /// # Safety
    /// As for `enqueue_drain_into`.
    pub unsafe fn enqueue_snapshot_into(
        &self,
        column: Option<Column<'_>>,
        to: &Destination,
    ) -> Result<()> {
        to.check(self)?;
        // SAFETY: as the caller promises.
        unsafe { self.enqueue_pack(column, to, Then::Keep) }
    }

    /// Interprets the outcome of one of this heap's packs, once you have copied it to the host.
    ///
    /// # Errors
    /// [`Error::TooSmall`] with the room that is needed, [`Error::OutOfMemory`] or [`Error::BadRow`].
    /// That pack has then freed nothing.
    pub fn summarize(&self, outcome: &[u64; Destination::OUTCOME_WORDS]) -> Result<Summary> {
        // SAFETY: an `Outcome` is `Plain`, and the compiler checks that the sizes agree.
        let outcome = unsafe { std::mem::transmute::<[u64; 10], Outcome>(*outcome) };
        judge(outcome, self.capacity()).map(Summary::of)
    }

    /// # Safety
    /// As for `enqueue_drain_into`, and the arrays must be aligned.
    pub(super) unsafe fn enqueue_pack(
        &self,
        column: Option<Column>,
        to: &Destination,
        then: Then,
    ) -> Result<()> {
        let turn = self.take_turn()?;
        let mut job = turn.job(column)?;
        (job.values, job.byte_capacity) = (to.values, to.bytes);
        (job.sources, job.row_capacity) = (to.addresses, to.rows);
        (job.offsets, job.validity, job.outcome) = (to.offsets, to.validity, to.outcome);
        // SAFETY: as the caller promises.
        unsafe {
            turn.enqueue_count(&job)?;
            turn.enqueue_measure(&job)?;
            turn.enqueue_copy(&job)?;
            match then {
                Then::Keep => Ok(()),
                Then::Free => turn.enqueue_free(&job),
            }
        }
    }
}

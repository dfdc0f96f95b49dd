//! Snapshots and drains into the caller's own device memory. They only launch kernels, so a graph can
//! capture them.

use super::index::validity_bytes;
use super::job::Request;
use super::outcome::{Outcome, Summary};
use crate::error::{Error, Result};
use crate::heap::messages::{Job, GRANULE_BYTES};
use crate::heap::shared::Heap;
use crate::heap::turn::Turn;
use crate::types::plain::DevicePtr;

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
    /// One [`Outcome`], aligned to 8, which every pack overwrites. The other arrays mean something only if
    /// its status is 0.
    pub outcome: DevicePtr,
}

impl Destination {
    /// The length of an outcome, in `u64`.
    pub const OUTCOME_WORDS: usize = 10;

    /// Queues a pack with a destination for each part.
    ///
    /// # Safety
    /// As for `Pack::enqueue_into`. The arrays must be aligned.
    pub(super) unsafe fn enqueue_pack(
        all: &[Self],
        turn: &Turn,
        mut jobs: Vec<Job>,
        request: &Request,
    ) -> Result<()> {
        turn.enqueue_check()?;
        for ((to, job), part) in all.iter().zip(&mut jobs).zip(&request.parts) {
            (job.values, job.byte_capacity) = (to.values, to.bytes);
            (job.sources, job.row_capacity) = (to.addresses, to.rows);
            (job.offsets, job.validity, job.outcome) = (to.offsets, to.validity, to.outcome);
            // SAFETY: as the caller promises.
            unsafe {
                turn.enqueue_measure(job)?;
                // No later step reads the column, and a failure here still frees nothing.
                turn.hand_back_all(&part.map(|column| column.regions()).unwrap_or_default())?;
                turn.enqueue_list(job)?;
                if part.is_none() && !request.keep {
                    return turn.enqueue_drain_all(job);
                }
                turn.enqueue_copy(job)?;
            }
        }
        match request.keep {
            true => Ok(()),
            // SAFETY: as the caller promises.
            false => unsafe { turn.enqueue_free(&jobs) },
        }
    }

    /// Refuses what would certainly crash the pack, or let it overwrite its own input.
    pub(super) fn check(all: &[Self], heap: &Heap) -> Result<()> {
        let words = |count: u64| count.saturating_mul(8);
        let parts = all.iter().flat_map(|it| {
            [
                ("`values`", it.values, it.bytes, GRANULE_BYTES),
                ("`offsets`", it.offsets, words(it.rows.saturating_add(1)), 8),
                ("`addresses`", it.addresses, words(it.rows), 8),
                ("`validity`", it.validity, validity_bytes(it.rows), 4),
                ("`outcome`", it.outcome, size_of::<Outcome>() as u64, 8),
            ]
        });
        let arena = heap.layout().arena.0;
        let mut taken = vec![("the heap's blocks", arena..arena + heap.max_capacity())];
        for (name, start, bytes, align) in parts.filter(|part| part.2 != 0) {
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

impl Heap {
    /// [`Outcome::summary`], for its ten words.
    ///
    /// # Errors
    /// As there.
    pub fn summarize(&self, outcome: &[u64; Destination::OUTCOME_WORDS]) -> Result<Summary> {
        Outcome(*outcome).summary(self)
    }
}

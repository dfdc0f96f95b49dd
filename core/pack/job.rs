//! Queues the steps of a pack.

use super::column::Column;
use crate::error::{Error, Result};
use crate::heap::kernels::Step;
use crate::heap::messages::{
    FreedColumn, Freeing, Job, Strided, GRANULE_BYTES, MAX_COLUMNS, PACK_THREADS,
};
use crate::heap::turn::Turn;
use crate::types::plain::zeroed;

/// What a pack is asked to do, wherever its results go.
#[derive(Clone, Debug)]
pub struct Request<'a> {
    /// One for each result. `None` takes every live block, and is then the only one.
    pub parts: Vec<Option<Column<'a>>>,
    pub keep: bool,
    pub allow_partial: bool,
    pub whole_index: bool,
}

impl<'a> Request<'a> {
    pub fn drain(parts: Vec<Option<Column<'a>>>) -> Self {
        Self { parts, keep: false, allow_partial: false, whole_index: false }
    }

    pub fn snapshot(part: Option<Column<'a>>) -> Self {
        Self { keep: true, ..Self::drain(vec![part]) }
    }
}

impl Turn<'_> {
    /// A job for each part, with no destination yet.
    pub(crate) fn jobs(&self, request: &Request) -> Result<Vec<Job>> {
        let count = request.parts.len();
        if !(1..=MAX_COLUMNS).contains(&count) {
            return Err(Error::invalid(format!(
                "a pack takes from 1 to {MAX_COLUMNS} columns, not {count}"
            )));
        }
        let job = |part: &Option<Column>| {
            let mut job = Job {
                all_blocks: part.is_none().into(),
                allow_partial: (request.allow_partial || self.heap.allows_partial_results()).into(),
                keep_faults: request.allow_partial.into(),
                ..self.bare_job()
            };
            let Some(column) = part else { return Ok(job) };
            column.check()?;
            self.follow_all(&column.regions())?;
            (job.column, job.rows) = (column.pointers.at, column.pointers.count);
            if let Some((lengths, unit)) = column.lengths {
                (job.lengths, job.length_bytes, job.length_unit) =
                    (lengths.at, lengths.bytes as u16, unit);
            }
            Ok(job)
        };
        request.parts.iter().map(job).collect()
    }

    /// Fills in the outcome, and a column's index: its sources, offsets and validity.
    ///
    /// # Safety
    /// Here and in the steps below, which must follow in order, the job's pointers must be to device
    /// memory of the stated capacities that lives until the work is done.
    pub(super) unsafe fn enqueue_measure(&self, job: &Job) -> Result<()> {
        // SAFETY: as the caller promises. The last two steps share a grid, as their scan needs.
        unsafe {
            if job.all_blocks != 0 {
                return self.enqueue_numbering(job);
            }
            // The last thread block judges the outcome, and is done sooner if it has no rows.
            let threads = job.rows.saturating_add(PACK_THREADS.into());
            self.enqueue(Step::MeasureRows, threads, job)?;
            self.enqueue(Step::PlaceRows, threads, job)
        }
    }

    /// Fills in the index of all blocks, if the outcome is good. A column has its own by now.
    pub(super) unsafe fn enqueue_list(&self, job: &Job) -> Result<()> {
        match job.all_blocks {
            0 => Ok(()),
            // SAFETY: as the caller promises.
            _ => unsafe { self.enqueue(Step::ListBlocks, self.heap.layout().page_walkers(), job) },
        }
    }

    /// Does nothing unless the outcome is good.
    pub(super) unsafe fn enqueue_copy(&self, job: &Job) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.enqueue(Step::CopyRows, job.byte_capacity / GRANULE_BYTES, job) }
    }

    /// The same for all blocks, which it also frees.
    pub(super) unsafe fn enqueue_drain_all(&self, job: &Job) -> Result<()> {
        let threads = (job.byte_capacity / GRANULE_BYTES).max(self.heap.layout().pages.into());
        // SAFETY: as the caller promises.
        unsafe { self.enqueue(Step::DrainAll, threads, job) }
    }

    /// Does nothing unless each column that has an outcome has a good one. It is one launch, so it frees
    /// everything or nothing. A judged job with no sources frees straight from its column.
    pub(super) unsafe fn enqueue_free(&self, jobs: &[Job]) -> Result<()> {
        let (layout, mut freeing) = (self.heap.layout(), zeroed::<Freeing>());
        let mut threads = layout.flushers();
        for (job, column) in jobs.iter().zip(&mut freeing.columns) {
            if job.all_blocks != 0 {
                // SAFETY: as the caller promises.
                return unsafe { self.enqueue(Step::FreeAll, layout.page_walkers(), job) };
            }
            let sources = Strided { first: job.sources, stride: 8 };
            // The sources are read before the outcome is, so only as far as they have room.
            let (pointers, rows) = match job.sources.is_null() && job.outcome.is_null() {
                true => (job.column, job.rows),
                false => (sources, job.rows.min(job.row_capacity)),
            };
            *column = FreedColumn { pointers, rows, seals: job.seals, outcome: job.outcome };
            (freeing.count, freeing.keep_faults) = (freeing.count + 1, job.keep_faults.into());
            threads += rows.next_multiple_of(PACK_THREADS.into());
        }
        // SAFETY: as the caller promises. This is the grid that the step needs.
        unsafe { self.enqueue(Step::FreeRows, threads, &freeing) }
    }
}

//! Packs to the host. The kernels write straight into pinned memory.

use super::index::{Index, Packed, Shape};
use super::job::Request;
use super::outcome::{judge, Summary};
use crate::driver::memory::DeviceMemory;
use crate::driver::pinned::Pinned;
use crate::error::{Error, Result};
use crate::heap::kernels::Step;
use crate::heap::messages::{Delivery, Job, Outcome, Receipt, GRANULE_BYTES};
use crate::heap::turn::Turn;
use crate::types::plain::DevicePtr;

/// How a result's rows divide. Neither size is zero.
#[derive(Clone, Copy)]
pub struct Units {
    /// Every row must be a multiple of this.
    pub element_bytes: u64,
    /// The offsets count in these. It divides `element_bytes`.
    pub unit_bytes: u64,
}

impl Units {
    pub const BYTES: Self = Self { element_bytes: 1, unit_bytes: 1 };
}

/// An index on the device, and what the job that made it found.
pub struct Indexed {
    pub job: Job,
    pub summary: Summary,
    pub scratch: DeviceMemory,
    shape: Shape,
}

impl Turn<'_> {
    /// Copies each part, hands the copies to `accept`, and frees only if that succeeds. There are `units`
    /// for each part.
    pub(crate) fn pack_to_host<R, E: From<Error>>(
        &mut self,
        request: &Request,
        units: &[Units],
        accept: impl FnOnce(Vec<Packed>) -> Result<R, E>,
    ) -> Result<R, E> {
        let (mut indexes, mut copies) = (Vec::new(), Vec::new());
        for (job, &units) in self.jobs(request)?.into_iter().zip(units) {
            let indexed = self.index(job)?;
            copies.push(self.copy_to_host(&indexed, units, request.whole_index)?);
            indexes.push(indexed);
        }
        let accepted = self.call_user(|| accept(copies))?;
        if !request.keep {
            let judged = |it: &Indexed| Job { outcome: DevicePtr::NULL, ..it.job };
            // Nothing may fail once this is queued. Later work on the heap is ordered after it.
            // SAFETY: the indexes are still there, and wait before they go.
            unsafe { self.enqueue_free(&Vec::from_iter(indexes.iter().map(judged))) }?;
        }
        indexes.into_iter().for_each(|it| self.return_scratch(it.scratch));
        Ok(accepted)
    }

    /// Frees what a drain would, with no copy.
    pub(super) fn discard(&self, request: &Request) -> Result<()> {
        let mut jobs = self.jobs(request)?;
        for job in &mut jobs {
            // SAFETY: a job with no room writes only its outcome.
            let outcome = unsafe {
                self.enqueue_measure(job)?;
                self.stream().read_one(job.outcome)?
            };
            match judge(outcome, self.heap.capacity()) {
                Ok(_) | Err(Error::TooSmall { .. }) => job.outcome = DevicePtr::NULL,
                Err(error) => return Err(error),
            }
        }
        // SAFETY: the jobs have nothing but their columns, which outlast the wait.
        unsafe { self.enqueue_free(&jobs) }?;
        self.stream().synchronize()
    }

    /// Blocks until the job has been measured and judged. The index of all blocks may still be queued.
    pub(crate) fn index(&mut self, mut job: Job) -> Result<Indexed> {
        (job.row_capacity, job.byte_capacity) = (u64::MAX, u64::MAX);
        job.ragged = job.outcome.offset(size_of::<Outcome>() as u64);
        // A column's index is made while it is measured, and that of all blocks afterwards.
        let early =
            (job.all_blocks == 0).then(|| self.place_index(job.rows, &mut job)).transpose()?;
        // SAFETY: the index has the job's capacity, and waits before it goes. The report has room for an
        // outcome and one more word.
        let (outcome, ragged) = unsafe {
            self.enqueue_measure(&job)?;
            let [outcome @ .., ragged]: [u64; 11] = self.stream().read_one(job.outcome)?;
            (outcome.into(), ragged)
        };
        let summary = judge(outcome, self.heap.capacity())?;
        let scratch = early.map_or_else(|| self.place_index(summary.rows, &mut job), Ok)?;
        job.byte_capacity = summary.bytes;
        // SAFETY: as above.
        unsafe { self.enqueue_list(&job) }?;
        let shape = Shape::new(job.row_capacity, job.all_blocks != 0 && ragged != 0);
        Ok(Indexed { job, summary, scratch, shape })
    }

    fn place_index(&mut self, rows: u64, job: &mut Job) -> Result<DeviceMemory> {
        let shape = Shape::new(rows, false);
        let scratch = self.take_scratch(shape.device_bytes())?;
        (job.offsets, job.row_capacity) = (scratch.address(), rows);
        job.sources = job.offsets.offset(shape.sources_at);
        job.validity = job.offsets.offset(shape.validity_at);
        // The host's validity is made from the sources, so the seals can take the place of this one.
        job.seals = job.validity;
        Ok(scratch)
    }

    fn copy_to_host(&self, indexed: &Indexed, units: Units, is_whole: bool) -> Result<Packed> {
        let Indexed { mut job, summary, shape, .. } = *indexed;
        let context = self.stream().context();
        let mut index = Index::new(Pinned::new(context, shape.bytes)?, shape, is_whole);
        let mut values = Pinned::new(context, summary.bytes)?;
        job.values = values.address();
        values.lend();
        // SAFETY: the values have the size that was measured, and are reclaimed after the wait for them.
        let receipt = unsafe {
            self.enqueue(Step::CopyRowsWarily, summary.bytes / GRANULE_BYTES, &job)?;
            let receipt = self.deliver_index(job, &mut index, units, is_whole)?;
            values.reclaim();
            receipt
        };
        if receipt.uneven != 0 {
            // SAFETY: the index is the job's, and the work on it has finished.
            unsafe { self.deliver_index(job, &mut index, Units::BYTES, is_whole) }?;
            return Err(first_uneven_row(index.offsets(), units.element_bytes));
        }
        Ok(Packed { index, values, faults: summary.faults })
    }

    /// Blocks until the job's index has been checked and is in `index`, and all earlier work is done.
    ///
    /// # Safety
    /// The job's index must be device memory of the same shape, and no queued work may touch `index`.
    unsafe fn deliver_index(
        &self,
        job: Job,
        index: &mut Index,
        units: Units,
        is_whole: bool,
    ) -> Result<Receipt> {
        let (shape, base) = (index.shape, index.memory.address());
        let delivery = Delivery {
            job,
            offsets: base,
            starts: shape
                .starts_at
                .filter(|_| is_whole)
                .map_or(DevicePtr::NULL, |at| base.offset(at)),
            sources: base.offset(shape.sources_at),
            progressions: if is_whole {
                DevicePtr::NULL
            } else {
                base.offset(shape.progressions_at)
            },
            validity: base.offset(shape.validity_at),
            receipt: base.offset(shape.receipt_at),
            element_bytes: units.element_bytes,
            unit_bytes: units.unit_bytes,
        };
        // SAFETY: as the caller promises. The memory is reclaimed after the wait for the step.
        unsafe {
            index.memory.bytes_mut()[shape.receipt_at as usize..].fill(0);
            index.memory.lend();
            self.enqueue(Step::DeliverIndex, shape.rows + 1, &delivery)?;
            self.stream().synchronize()?;
            index.memory.reclaim();
        }
        index.receipt().copied().filter(|receipt| receipt.damaged == 0).ok_or_else(overwritten)
    }
}

fn overwritten() -> Error {
    let reason = "a pack's index or column was overwritten while it ran, so nothing was freed";
    Error::Corrupt { reason: reason.into() }
}

fn first_uneven_row(offsets: &[u64], element_bytes: u64) -> Error {
    let mut sizes = (0..).zip(offsets.windows(2).map(|ends| ends[1].wrapping_sub(ends[0])));
    match sizes.find(|(_, bytes)| bytes % element_bytes != 0) {
        Some((row, bytes)) => Error::UnevenRow { row, bytes, element_bytes },
        None => overwritten(),
    }
}

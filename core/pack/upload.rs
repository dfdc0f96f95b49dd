//! The mirror of a drain: the host makes blocks, and fills them.

use super::column::Column;
use super::outcome::{judge, never_filled, Outcome};
use super::sources::{DeviceRows, HostRows};
use crate::driver::region::Region;
use crate::error::{Error, Result};
use crate::heap::kernels::Step;
use crate::heap::messages::{Strided, Trouble, Upload, GRANULE_BYTES};
use crate::heap::shared::Heap;
use crate::heap::turn::Turn;
use crate::types::plain::{zeroed, DevicePtr};

/// Values from the host pass through this much device memory.
const PIECE_BYTES: u64 = 16 << 20;
/// The heap's report has an outcome, then the trouble, and then the offsets and pointer of a lone block.
const TROUBLE_AT: u64 = size_of::<Outcome>() as u64;
const LONE_BLOCK_AT: u64 = TROUBLE_AT + size_of::<Trouble>() as u64;

/// None of these counts a refusal among the heap's faults. The first in a context also blocks while the
/// driver compiles their kernels.
impl Heap {
    /// Blocks until earlier launches are done, and allocates as a kernel's `malloc` does. Kernels may
    /// resize the block or free it.
    ///
    /// # Errors
    /// [`Error::NoRoom`].
    pub fn allocate(&self, size: u64) -> Result<DevicePtr> {
        self.allocate_aligned(size, GRANULE_BYTES)
    }

    /// As [`allocate`](Self::allocate), at a multiple of `align`.
    ///
    /// # Errors
    /// [`Error::NoRoom`], or [`Error::InvalidArgument`] unless `align` is a power of two.
    pub fn allocate_aligned(&self, size: u64, align: u64) -> Result<DevicePtr> {
        if !align.is_power_of_two() {
            return Err(Error::invalid(format!(
                "an alignment must be a power of two, not {align}"
            )));
        }
        let (turn, offsets) = (self.take_turn()?, self.report().offset(LONE_BLOCK_AT));
        let column = Strided { first: offsets.offset(16), stride: 8 };
        let job = Upload {
            column,
            rows: 1,
            offsets,
            unit_bytes: 1,
            units: size,
            align,
            ..turn.upload_job()
        };
        // SAFETY: the report has room for all that, and is ours for the turn.
        let block = unsafe {
            turn.stream().write(offsets, &[0, size])?;
            turn.place(&job, |_| turn.stream().read_one::<DevicePtr>(column.first))
        }?;
        match block {
            DevicePtr::NULL => {
                Err(Error::NoRoom { rows: 1, bytes: size, capacity: self.capacity() })
            }
            block => Ok(block),
        }
    }

    /// Gives each row a block with a copy of its values, and stores the block's address in `column`. A
    /// null row gets null. It blocks until that is done, and is fastest from pinned memory, such as that of
    /// a drain's result.
    ///
    /// # Errors
    /// [`Error::NoRoom`], or [`Error::InvalidArgument`] for offsets that make no sense. No row is then
    /// placed, and the column has either its old pointers or nulls.
    pub fn upload<'a>(&self, rows: impl Into<HostRows<'a>>, column: Column<'_>) -> Result<()> {
        let HostRows { values, offsets, validity, element_bytes, has_padding } = rows.into();
        let (mut turn, count) = (self.take_turn()?, column.pointers.count);
        if offsets.len() as u64 != count.saturating_add(1) && !(offsets.is_empty() && count == 0) {
            return Err(Error::invalid(format!(
                "the column has {count} rows, and needs one offset more, not {}",
                offsets.len()
            )));
        }
        let sizes = [values.len(), offsets.len() * 8, validity.map_or(usize::MAX, <[u8]>::len)];
        let mut job =
            turn.upload_to(column, sizes.map(|it| it as u64), element_bytes, has_padding)?;
        let position =
            |offset: Option<&u64>| offset.map_or(0, |&it| it.min(job.units) * element_bytes);
        let (start, end) = (position(offsets.first()), position(offsets.last()));

        let validity = validity.map(|bits| &bits[..count.div_ceil(8) as usize]);
        let offsets_at =
            (end.saturating_sub(start).min(PIECE_BYTES) + GRANULE_BYTES).next_multiple_of(256);
        let validity_at = offsets_at + size_of_val(offsets) as u64;
        let scratch = turn.take_scratch(validity_at + count.div_ceil(8))?;
        let piece = scratch.address();
        job.offsets = piece.offset(offsets_at);
        job.validity = validity.map_or(DevicePtr::NULL, |_| piece.offset(validity_at));
        let fill = |job: &Upload| {
            for from in (start..end).step_by(PIECE_BYTES as usize) {
                let before = end.min(from + PIECE_BYTES);
                // A block's last granule may start in one piece and end in the next.
                let bytes = &values[from as usize..end.min(before + GRANULE_BYTES) as usize];
                let job =
                    Upload { values: piece.offset(from.wrapping_neg()), from, before, ..*job };
                // SAFETY: the scratch has room for a piece, and waits before it goes.
                unsafe {
                    turn.stream().write(piece, bytes)?;
                    turn.enqueue(Step::FillRows, (before - from) / GRANULE_BYTES, &job)?;
                }
            }
            // SAFETY: as above. The outcome is in the report.
            unsafe {
                turn.enqueue(Step::FinishUpload, job.rows, job)?;
                turn.stream().read_one(job.outcome)
            }
        };
        // SAFETY: the scratch has room for both arrays, and the column has been checked.
        let outcome = unsafe {
            turn.stream().write(job.offsets, offsets)?;
            turn.stream().write(job.validity, validity.unwrap_or_default())?;
            turn.place(&job, fill)
        }?;
        turn.return_scratch(scratch);
        judge(outcome, self.capacity()).map(drop)
    }

    /// As [`upload`](Self::upload), from device memory. It takes as many rows as the column has. It neither
    /// blocks nor allocates on the device, and can be captured. The device writes an [`Outcome`], and
    /// unless its status is 0, the column is all nulls.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if an array is too short or misaligned, or one that is written overlaps
    /// another.
    pub fn enqueue_upload<'a>(
        &self,
        rows: impl Into<DeviceRows<'a>>,
        column: Column<'a>,
        outcome: impl Into<Region<'a>>,
    ) -> Result<()> {
        let DeviceRows { values, offsets, validity, element_bytes, has_padding, origin } =
            rows.into();
        let (target, outcome) = (column.pointers.region(), outcome.into());
        let regions =
            Vec::from_iter([target, outcome, values, offsets].into_iter().chain(validity));
        if regions[1..].iter().any(|it| it.overlaps(&target))
            || regions[2..].iter().any(|it| it.overlaps(&outcome))
        {
            return Err(Error::invalid(
                "an upload's column or outcome overlaps another of its arrays",
            ));
        }
        if outcome.bytes < size_of::<Outcome>() as u64
            || (outcome.address.0 | offsets.address.0) % 8 != 0
        {
            return Err(Error::invalid(
                "an upload's outcome needs 80 bytes, and it and the offsets must be aligned to 8",
            ));
        }
        let turn = self.take_turn()?;
        let sizes = [values.bytes, offsets.bytes, validity.map_or(u64::MAX, |it| it.bytes)];
        let job = Upload {
            offsets: offsets.address,
            validity: validity.map_or(DevicePtr::NULL, |it| it.address),
            values: values.address,
            before: values.bytes,
            origin: origin.ok_or_else(never_filled)?,
            outcome: outcome.address,
            ..turn.upload_to(column, sizes, element_bytes, has_padding)?
        };
        turn.follow_all(&regions)?;
        // SAFETY: the arrays have been checked, and their owners wait for this work.
        unsafe {
            turn.place(&job, |job| {
                turn.enqueue(Step::FillRows, values.bytes / GRANULE_BYTES, job)?;
                turn.enqueue(Step::FinishUpload, job.rows, job)?;
                turn.hand_back_all(&regions)
            })
        }
    }
}

impl Turn<'_> {
    fn upload_job(&self) -> Upload {
        let outcome = self.heap.report();
        Upload { outcome, trouble: outcome.offset(TROUBLE_AT), align: GRANULE_BYTES, ..zeroed() }
    }

    /// A job that has no arrays yet. Their sizes in bytes are given.
    fn upload_to(
        &self,
        column: Column,
        [values, offsets, validity]: [u64; 3],
        unit_bytes: u64,
        has_padding: bool,
    ) -> Result<Upload> {
        let rows = column.pointers.count;
        column.check_as_target()?;
        let units = values
            .checked_div(unit_bytes)
            .ok_or_else(|| Error::invalid("an element needs a size above 0"))?;
        if rows != 0 && (offsets / 8 <= rows || validity < rows.div_ceil(8)) {
            return Err(Error::invalid(format!(
                "the offsets or the validity are too short for the column's {rows} rows"
            )));
        }
        self.follow_all(&[column.pointers.region()])?;
        let padding = if has_padding { GRANULE_BYTES - 1 } else { 0 };
        Ok(Upload {
            column: column.pointers.at,
            rows,
            unit_bytes,
            units,
            padding,
            ..self.upload_job()
        })
    }

    /// Allocates the rows' blocks, and runs the `rest` of the upload. If that fails, it takes them back.
    ///
    /// # Safety
    /// The job's pointers must be to device memory of the stated sizes, until the work is done.
    unsafe fn place<T>(&self, job: &Upload, rest: impl FnOnce(&Upload) -> Result<T>) -> Result<T> {
        self.enqueue_note_host()?;
        // SAFETY: as the caller promises.
        unsafe {
            self.stream().enqueue_fill(job.trouble, 0, size_of::<Trouble>() as u64)?;
            self.enqueue(Step::AllocateRows, job.rows, job)?;
            rest(job).inspect_err(|_| {
                // Should this fail too, the blocks stay live, with their addresses in the column.
                let _ =
                    self.enqueue(Step::FinishUpload, job.rows, &Upload { is_abandoned: 1, ..*job });
                let _ = self.stream().synchronize();
            })
        }
    }
}

//! Reads what the device says about how a pack went.

use crate::error::{Error, Result};
use crate::heap::messages::{self as device, NO_ROW};
use crate::heap::shared::Heap;
use crate::types::blocks::Faults;
use crate::types::plain::Plain;

/// What the device says about a pack or an upload that the host did not wait for. Make a
/// [`Buffer`](crate::Buffer) of one, and ask its copy on the host for the [`summary`](Self::summary).
///
/// To a kernel it is ten `u64`:
///
/// | Word | Meaning |
/// |---|---|
/// | 0 | The status: 0 done, 1 a request had failed, 2 a bad row, 3 too small, 4 a row is longer than its block, 5 another column failed, 6 no room for an upload, 7 an upload's offsets are wrong |
/// | 1, 2 | The rows and their bytes, also if they need more room |
/// | 3, 4 | With status 2, 4 or 7, the first such row and its pointer |
/// | 5 to 9 | The fields of [`Faults`], in their order |
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outcome(pub [u64; 10]);

// SAFETY: it is an array of numbers.
unsafe impl Plain for Outcome {}

impl Outcome {
    /// Tells how the work on `heap` went.
    ///
    /// # Errors
    /// The error that its status stands for. Nothing was then freed or placed.
    /// [`Error::InvalidArgument`] if it is still all zeros.
    pub fn summary(&self, heap: &Heap) -> Result<Summary> {
        judge(self.0.into(), heap.capacity())
    }
}

/// How much of a [`DeviceResult`](crate::DeviceResult) or a [`Destination`](crate::Destination) a pack
/// has filled, or how much an upload has placed.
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

/// Turns a bad outcome into its error. `capacity` is the heap's.
pub(super) fn judge(outcome: device::Outcome, capacity: u64) -> Result<Summary> {
    let device::Outcome { status, rows, bytes, bad_row, bad_address, .. } = outcome;
    let faults = outcome.faults.into();
    match status {
        device::STATUS_PACKED if bad_row == NO_ROW => Ok(Summary { rows, bytes, faults }),
        // Zeroed memory has that status too, but not that row.
        device::STATUS_PACKED => Err(never_filled()),
        device::STATUS_OUT_OF_MEMORY => Err(Error::OutOfMemory { faults, capacity }),
        device::STATUS_BAD_ROW => Err(Error::BadRow { row: bad_row, address: bad_address }),
        device::STATUS_TOO_SMALL => Err(Error::TooSmall { rows, bytes }),
        device::STATUS_LONG_ROW => Err(Error::LongRow { row: bad_row, address: bad_address }),
        device::STATUS_OTHER_COLUMN => Err(Error::invalid(
            "another column of the same drain has failed, so nothing was freed. Its outcome says why",
        )),
        device::STATUS_NO_ROOM => Err(Error::NoRoom { rows, bytes, capacity }),
        device::STATUS_BAD_OFFSETS => Err(Error::invalid(format!(
            "the offsets of row {bad_row} run backwards or pass the end of the values, or are those of a \
             pack that failed; no row was placed"
        ))),
        other => {
            Err(Error::Corrupt { reason: format!("a pack ended with the unknown status {other}") })
        }
    }
}

pub(super) fn never_filled() -> Error {
    Error::invalid("no pack has filled this result. Queue one, or replay the graph that holds it")
}

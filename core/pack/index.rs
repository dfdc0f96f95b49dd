//! A finished copy on the host: its values, and the index that says where each row was and now is.

use crate::driver::pinned::Pinned;
use crate::heap::messages::{Progression, Receipt, GRANULE_BYTES, UNEVEN_STEPS};
use crate::types::blocks::Faults;
use crate::types::plain::{cast, DevicePtr, Plain};
use once_cell::sync::OnceCell;

/// Each array starts at a multiple of this, so that a warp's stores cover whole lines.
const ARRAY_ALIGN: u64 = 256;
/// The device deals with this many rows at a time.
const GROUP_ROWS: usize = 32;

/// The size of a validity bitmap.
pub fn validity_bytes(rows: u64) -> u64 {
    rows.div_ceil(GROUP_ROWS as u64) * 4
}

/// Where an index has its parts. The offsets start at byte 0, and the device's copy ends with the validity.
#[derive(Clone, Copy)]
pub struct Shape {
    pub rows: u64,
    pub sources_at: u64,
    pub validity_at: u64,
    pub progressions_at: u64,
    /// Only blocks that have padding need starts apart from their offsets.
    pub starts_at: Option<u64>,
    pub receipt_at: u64,
    pub bytes: u64,
}

impl Shape {
    /// Saturates, so that an absurd count fails as an allocation.
    pub fn new(rows: u64, has_padding: bool) -> Self {
        let after = |start: u64, bytes| {
            start.saturating_add(bytes).checked_next_multiple_of(ARRAY_ALIGN).unwrap_or(u64::MAX)
        };
        let (words, groups) = (rows.saturating_mul(8), rows.div_ceil(GROUP_ROWS as u64));
        let sources_at = after(8, words);
        let validity_at = after(sources_at, words);
        let progressions_at = after(validity_at, validity_bytes(rows));
        let end = after(progressions_at, groups * size_of::<Progression>() as u64);
        let receipt_at = if has_padding { after(end, words) } else { end };
        let bytes = receipt_at.saturating_add(size_of::<Receipt>() as u64);
        let starts_at = has_padding.then_some(end);
        Self { rows, sources_at, validity_at, progressions_at, starts_at, receipt_at, bytes }
    }

    pub fn device_bytes(&self) -> u64 {
        self.progressions_at
    }
}

/// The device checked it on the way here. But kernels can write pinned memory at any time, so whoever
/// slices by it still uses checked ranges.
pub struct Index {
    pub memory: Pinned,
    pub shape: Shape,
    /// Unless the device sends the whole index, the host fills these in when they are first asked for.
    has_sources: OnceCell<()>,
    has_starts: OnceCell<()>,
}

impl Index {
    pub fn new(memory: Pinned, shape: Shape, is_whole: bool) -> Self {
        let flag = || if is_whole { OnceCell::with_value(()) } else { OnceCell::new() };
        Self { memory, shape, has_sources: flag(), has_starts: flag() }
    }

    pub fn len(&self) -> usize {
        self.shape.rows as usize
    }

    pub fn offsets(&self) -> &[u64] {
        self.array(0, 0, self.len() + 1)
    }

    /// Each offset but the last, rounded up to a granule.
    pub fn starts(&self) -> &[u64] {
        let Some(at) = self.shape.starts_at else { return &self.offsets()[..self.len()] };
        self.has_starts.get_or_init(|| {
            for (row, end) in self.offsets()[..self.len()].iter().enumerate() {
                // SAFETY: no slice of the starts exists before this has returned.
                unsafe {
                    self.set(at, row, end.wrapping_add(GRANULE_BYTES - 1) & !(GRANULE_BYTES - 1))
                };
            }
        });
        self.array(at, 0, self.len())
    }

    /// That of one row, which exists.
    pub fn source(&self, row: usize) -> DevicePtr {
        match self.progression(row / GROUP_ROWS) {
            Some(it) => it.first.offset(it.step.wrapping_mul((row % GROUP_ROWS) as u64)),
            None => self.array(self.shape.sources_at, row, 1)[0],
        }
    }

    pub fn sources(&self) -> &[DevicePtr] {
        self.has_sources.get_or_init(|| {
            for group in 0..self.len().div_ceil(GROUP_ROWS) {
                let Some(Progression { first, step }) = self.progression(group) else { continue };
                for (lane, row) in
                    (0..).zip(group * GROUP_ROWS..self.len().min((group + 1) * GROUP_ROWS))
                {
                    // SAFETY: until this has returned, only the sources of the other groups are read.
                    unsafe {
                        self.set(
                            self.shape.sources_at,
                            row,
                            first.offset(step.wrapping_mul(lane)).0,
                        )
                    };
                }
            }
        });
        self.array(self.shape.sources_at, 0, self.len())
    }

    /// Only an index of rows has one.
    pub fn validity(&self) -> &[u8] {
        self.array(self.shape.validity_at, 0, self.len().div_ceil(8))
    }

    pub fn receipt(&self) -> Option<&Receipt> {
        self.array(self.shape.receipt_at, 0, 1).first()
    }

    /// Unless the group's sources are in their array.
    fn progression(&self, group: usize) -> Option<Progression> {
        let sent = self.has_sources.get().is_none();
        let found =
            sent.then(|| self.array::<Progression>(self.shape.progressions_at, group, 1)[0]);
        found.filter(|it| it.step != UNEVEN_STEPS)
    }

    fn array<T: Plain>(&self, at: u64, first: usize, count: usize) -> &[T] {
        let bytes = |count: usize| (count * size_of::<T>()) as u64;
        cast(self.memory.part(at + bytes(first), bytes(count))).unwrap_or_default()
    }

    /// # Safety
    /// `at` must be that of an array with a word for each row, and nothing else may be using this one.
    unsafe fn set(&self, at: u64, row: usize, value: u64) {
        // SAFETY: the word lies in the memory and is aligned, and the caller vouches for the rest.
        unsafe { self.memory.host().add(at as usize).cast::<u64>().add(row).write(value) };
    }
}

pub struct Packed {
    pub index: Index,
    pub values: Pinned,
    pub faults: Faults,
}

//! The mirror of the structs in `kernels/pack`: what the host and its kernels tell each other.

use super::mirror::mirrors;
use crate::types::blocks::Faults;
use crate::types::plain::DevicePtr;

pub const GRANULE_BYTES: u64 = 16;
pub const PARTIAL_BYTES: u64 = 32;
pub const PACK_THREADS: u32 = 256;

pub const NO_ROW: u64 = u64::MAX;
pub const UNEVEN_STEPS: u64 = u64::MAX;
pub const MAX_COLUMNS: usize = 8;
pub const STATUS_PACKED: u64 = 0;
pub const STATUS_OUT_OF_MEMORY: u64 = 1;
pub const STATUS_BAD_ROW: u64 = 2;
pub const STATUS_TOO_SMALL: u64 = 3;
pub const STATUS_LONG_ROW: u64 = 4;
pub const STATUS_OTHER_COLUMN: u64 = 5;
pub const STATUS_NO_ROOM: u64 = 6;
pub const STATUS_BAD_OFFSETS: u64 = 7;

/// The least lead of a checked heap's block, and its tail.
pub const LEAD_BYTES: u64 = 32;
pub const TAIL_BYTES: u64 = 32;
pub const MAX_FINDINGS: usize = 16;
pub const OVERRUN: u32 = 1;
pub const USE_AFTER_FREE: u32 = 2;
pub const DOUBLE_FREE: u32 = 3;

/// C++ expressions, and the values that this mirror assumes for them.
pub const CONSTANTS: &[(&str, u64)] = &[
    ("granule_bytes", GRANULE_BYTES),
    ("partial_count * sizeof(u64)", PARTIAL_BYTES),
    ("pack_threads", PACK_THREADS as u64),
    ("no_row", NO_ROW),
    ("uneven_steps", UNEVEN_STEPS),
    ("max_columns", MAX_COLUMNS as u64),
    ("packed", STATUS_PACKED),
    ("out_of_memory", STATUS_OUT_OF_MEMORY),
    ("bad_row", STATUS_BAD_ROW),
    ("too_small", STATUS_TOO_SMALL),
    ("long_row", STATUS_LONG_ROW),
    ("other_column", STATUS_OTHER_COLUMN),
    ("no_room", STATUS_NO_ROOM),
    ("bad_offsets", STATUS_BAD_OFFSETS),
    ("1u << least_lead_shift", LEAD_BYTES),
    ("tail_bytes", TAIL_BYTES),
    ("max_findings", MAX_FINDINGS as u64),
    ("overrun", OVERRUN as u64),
    ("use_after_free", USE_AFTER_FREE as u64),
    ("double_free", DOUBLE_FREE as u64),
];

mirrors! {
    Strided { first: DevicePtr, stride: u64 }
    Job {
        column: Strided, lengths: Strided, length_unit: u64, rows: u64,
        sources: DevicePtr, offsets: DevicePtr, validity: DevicePtr, values: DevicePtr,
        row_capacity: u64, byte_capacity: u64, first_byte: u64,
        page_ends: DevicePtr, partials: DevicePtr, outcome: DevicePtr, ragged: DevicePtr,
        seals: DevicePtr, all_blocks: u16, allow_partial: u16, keep_faults: u16, length_bytes: u16
    }
    Delivery {
        job: Job, offsets: DevicePtr, starts: DevicePtr, sources: DevicePtr, progressions: DevicePtr,
        validity: DevicePtr, receipt: DevicePtr, element_bytes: u64, unit_bytes: u64
    }
    Progression { first: DevicePtr, step: u64 }
    FreedColumn { pointers: Strided, rows: u64, seals: DevicePtr, outcome: DevicePtr }
    Freeing { count: u32, keep_faults: u32, columns: [FreedColumn; MAX_COLUMNS] }
    Trouble { flaw: u64, nulls: u64 }
    Upload {
        column: Strided, rows: u64, offsets: DevicePtr, unit_bytes: u64, units: u64, padding: u64,
        align: u64, validity: DevicePtr, values: DevicePtr, from: u64, before: u64,
        origin: DevicePtr, trouble: DevicePtr, outcome: DevicePtr, is_abandoned: u64
    }
    RoomQuery { size: u64, count: DevicePtr }
    Adopted { first: u32, pages: u32, slot_bytes: u32, blocks: u32, size: u64 }
    Adoption { holders: DevicePtr, holder_count: u64, sources: DevicePtr, offsets: DevicePtr, rows: u64 }
    Summed { words: DevicePtr, count: u64, first_index: u64, sum: DevicePtr }
    Rebase { column: Strided, rows: u64, old_arena: DevicePtr }
    Checks {
        cells: DevicePtr, findings: DevicePtr, launch: u64, cell_mask: u32, stops: u32, found: u32,
        is_closed: u32
    }
    Label { launch: u32, thread_block: u32, bits: u32, seal: u32 }
    Finding { owner: Label, culprit: Label, raw: Block, address: DevicePtr, misuse: u32, unused: u32 }
    Receipt { damaged: u32, uneven: u32 }
    Outcome { status: u64, rows: u64, bytes: u64, bad_row: u64, bad_address: DevicePtr, faults: FaultCounts }
    Census { live_blocks: u64, live_bytes: u64, faults: FaultCounts }
    FaultCounts {
        failed_requests: u64, failed_bytes: u64, first_failed_size: u64,
        bad_frees: u64, first_bad_free: DevicePtr
    }
    Holder { pages: u32, slot_bytes: u32 }
    Description {
        page_ends: DevicePtr, blocks: DevicePtr, kernels: DevicePtr, block_capacity: u64, holders: DevicePtr
    }
    Block { start: DevicePtr, size: u64 }
}

impl From<[u64; 10]> for Outcome {
    fn from(words: [u64; 10]) -> Self {
        // SAFETY: an `Outcome` is `Plain`, and the compiler checks that the sizes agree.
        unsafe { std::mem::transmute::<[u64; 10], Self>(words) }
    }
}

impl From<FaultCounts> for Faults {
    fn from(counts: FaultCounts) -> Self {
        let FaultCounts {
            failed_requests,
            failed_bytes,
            first_failed_size,
            bad_frees,
            first_bad_free,
        } = counts;
        Self { failed_requests, failed_bytes, first_failed_size, bad_frees, first_bad_free }
    }
}

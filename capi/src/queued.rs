//! Packs on the caller's stream, into the caller's device memory.

use crate::block::on_device;
use crate::heap::{cuheap_heap, HEAPS};
use crate::pack_options::{cuheap_pack_options, CUHEAP_PACK_DISCARD};
use crate::pointer::array;
use crate::status::{collect, cuheap_status, guard, invalid, Outcome};
use cuheap::{AllBlocks, Destination, Heap, Stream};
use std::ffi::c_void;

/// What the device says about a pack or an upload on a stream. Copy it to the host for `cuheap_judge`.
#[repr(C)]
pub struct cuheap_outcome {
    /// Zero if all went well.
    pub status: u64,
    /// The rows or blocks, also if they need more room.
    pub rows: u64,
    /// The size of their values, likewise.
    pub bytes: u64,
    /// The first row that is wrong.
    pub bad_row: u64,
    /// That row's pointer, and the heap's faults.
    pub details: [u64; 6],
}

/// Arrays in the caller's device memory, for a pack to fill. One that has no size may be null. Item `i`
/// ends at byte `offsets[i + 1]`. A row starts at `offsets[i]`, and a block at the next multiple of 16.
#[repr(C)]
pub struct cuheap_destination {
    /// How many rows or blocks there is room for.
    pub rows: u64,
    /// How many bytes of values there is room for.
    pub bytes: u64,
    /// Aligned to 16.
    pub values: *mut c_void,
    /// `rows + 1` of them.
    pub offsets: *mut u64,
    /// Where each item was on the heap.
    pub addresses: *mut *mut c_void,
    /// A bit for each item, lowest first, which is clear for a null row.
    pub validity: *mut u32,
    /// The other arrays mean something only if its status is zero.
    pub outcome: *mut cuheap_outcome,
}

/// Runs `work` on the heap, with no order but that of the caller's stream.
///
/// # Safety
/// `stream` must be null or a stream, and the caller keeps kernels that use the heap apart from the work.
pub unsafe fn on_stream(
    heap: *const cuheap_heap,
    stream: *mut c_void,
    work: impl FnOnce(&Heap) -> Outcome,
) -> cuheap_status {
    guard(|| {
        let heap = &HEAPS.get(heap)?.0;
        // SAFETY: as the caller promises.
        work(&unsafe { heap.unordered(&Stream::from_raw(heap.stream().context(), stream)?) }?)
    })
}

/// Queues a snapshot or a drain on a `cudaStream_t`, with one destination, or one for each column. It waits
/// for nothing else, does not block, and can be captured. No kernel that uses the heap may run beside it on
/// another stream, and device addresses are not checked. The options can have no `accept`.
#[no_mangle]
pub unsafe extern "C" fn cuheap_enqueue_pack(
    heap: *mut cuheap_heap,
    options: *const cuheap_pack_options,
    destinations: *const cuheap_destination,
    stream: *mut c_void,
) -> cuheap_status {
    // SAFETY: the caller passes the options and the destinations, and vouches for the device's side.
    unsafe {
        on_stream(heap, stream, |heap| {
            let (options, columns) = cuheap_pack_options::read(options)?;
            if options.accept.is_some() || options.has(CUHEAP_PACK_DISCARD) {
                return Err(invalid(
                    "a pack on a stream takes neither `accept` nor CUHEAP_PACK_DISCARD",
                ));
            }
            let all = array(destinations, columns.map_or(1, <[_]>::len), "destinations")?;
            let all = collect(all.iter().map(|it| Ok(it.to_rust())))?;
            let Some(columns) = columns else {
                return Ok(options.start(heap, AllBlocks).enqueue_each_into(&all)?);
            };
            let columns = collect(columns.iter().map(|it| it.borrow(None)))?;
            Ok(options.start(heap, &columns[..]).enqueue_each_into(&all)?)
        })
    }
}

impl cuheap_destination {
    fn to_rust(&self) -> Destination {
        Destination {
            rows: self.rows,
            bytes: self.bytes,
            values: on_device(self.values),
            offsets: on_device(self.offsets.cast()),
            addresses: on_device(self.addresses.cast()),
            validity: on_device(self.validity.cast()),
            outcome: on_device(self.outcome.cast()),
        }
    }
}

/// Gives the status and the message that the host's copy of an outcome stands for.
#[no_mangle]
pub unsafe extern "C" fn cuheap_judge(
    heap: *mut cuheap_heap,
    outcome: *const cuheap_outcome,
) -> cuheap_status {
    const _: () = assert!(size_of::<cuheap_outcome>() == size_of::<cuheap::Outcome>());
    guard(|| {
        // SAFETY: the caller passes an outcome, which is ten words.
        let outcome = unsafe { array(outcome.cast::<cuheap::Outcome>(), 1, "outcome") }?[0];
        Ok(outcome.summary(&HEAPS.get(heap)?.0).map(drop)?)
    })
}

//! A heap as a whole.

use crate::handle::{Handles, Kind};
use crate::pointer::{self, check_flags, give, place};
use crate::status::{cuheap_status, guard, invalid, need_room, Outcome};
use cuheap::{Buffer, Context, Faults, Heap, HeapBuilder, Restored, Stream};
use std::ffi::{c_int, c_void};

/// The `device` that stands for a new simulator on the CPU. The library must be built with it.
pub const CUHEAP_SIMULATOR_DEVICE: c_int = -1;
/// The size of a `cuheap::Heap`.
pub const CUHEAP_HANDLE_BYTES: usize = 88;

/// The first release's callers hard-code this version, and compile their kernels at run time from the
/// headers that are installed then. So it is accepted for ever, and stands for the current layout.
const INSTALLED_HEADERS: u32 = 1;

/// Device memory from which kernels allocate. Each call on it first waits for all work on its device,
/// and has finished when it returns. Only `cuheap_launch` and the calls that take a stream do neither.
pub struct cuheap_heap(pub Heap, pub Option<Origin>);

/// What a heap keeps of the image from which it was restored.
pub struct Origin {
    pub restored: Restored,
    pub roots: Vec<Buffer<u8>>,
}

/// Finds kernels' overruns, uses after free and bad frees. See `cuheap_check`.
pub const CUHEAP_CHECKED: u64 = 1;
/// The same, and a bad free stops its kernel at once, so that a debugger shows the line.
pub const CUHEAP_STOP_AT_BAD_FREE: u64 = 2;
/// It grows by itself while kernels run, from `bytes` up to `max_bytes`, or to half of the device if that is
/// zero. A request gets null at that maximum, on a full device, or if the host takes 4 s to answer.
pub const CUHEAP_ELASTIC: u64 = 4;

/// What `cuheap_create_with` is to make. Start from zeros, and set `size`: later releases may add fields.
#[repr(C)]
pub struct cuheap_heap_options {
    /// `sizeof(cuheap_heap_options)`.
    pub size: usize,
    /// Any of CUHEAP_CHECKED, CUHEAP_STOP_AT_BAD_FREE and CUHEAP_ELASTIC.
    pub flags: u64,
    /// As for `cuheap_create`.
    pub bytes: u64,
    /// As for `cuheap_create`.
    pub max_bytes: u64,
}

impl cuheap_heap_options {
    pub fn new(flags: u64, bytes: u64, max_bytes: u64) -> Self {
        Self { size: size_of::<Self>(), flags, bytes, max_bytes }
    }

    pub fn build(&self, stream: &Stream) -> Outcome<Heap> {
        check_flags(self.flags, CUHEAP_CHECKED | CUHEAP_STOP_AT_BAD_FREE | CUHEAP_ELASTIC)?;
        let builder = with_checks(Heap::builder(self.bytes), self.flags);
        let builder = match (self.flags & CUHEAP_ELASTIC != 0, self.max_bytes) {
            (false, 0) => builder,
            (false, max_bytes) => builder.growable(max_bytes),
            (true, 0) => builder.elastic(stream.context().device_bytes() / 2),
            (true, max_bytes) => builder.elastic(max_bytes),
        };
        Ok(builder.build(stream)?)
    }
}

pub fn with_checks(builder: HeapBuilder, flags: u64) -> HeapBuilder {
    match flags {
        _ if flags & CUHEAP_STOP_AT_BAD_FREE != 0 => builder.stop_at_bad_free(),
        _ if flags & CUHEAP_CHECKED != 0 => builder.checked(),
        _ => builder,
    }
}

impl Kind for cuheap_heap {
    const NAME: &'static str = "heap";

    fn context(&self) -> Option<&Context> {
        Some(self.0.stream().context())
    }
}

pub static HEAPS: Handles<cuheap_heap> = Handles::new();

/// What kernels got wrong since the last drain, reset or `cuheap_take_faults`.
#[repr(C)]
pub struct cuheap_faults {
    /// Requests that returned null.
    pub failed_requests: u64,
    /// Their sizes added up.
    pub failed_bytes: u64,
    /// Frees of something that was neither null nor the start of a live block.
    pub bad_frees: u64,
    /// The address in the first of them.
    pub first_bad_free: *const c_void,
}

impl From<Faults> for cuheap_faults {
    fn from(faults: Faults) -> Self {
        let Faults { failed_requests, failed_bytes, bad_frees, .. } = faults;
        Self {
            failed_requests,
            failed_bytes,
            bad_frees,
            first_bad_free: faults.first_bad_free.0 as _,
        }
    }
}

/// A heap's totals at one moment.
#[repr(C)]
pub struct cuheap_stats {
    /// Blocks that have not been freed.
    pub live_blocks: u64,
    /// The sizes that were asked for them, added up.
    pub live_bytes: u64,
    /// The bytes that blocks can occupy now.
    pub capacity: u64,
    /// The capacity to which the heap can grow.
    pub max_capacity: u64,
    /// Failed requests and bad frees.
    pub faults: cuheap_faults,
}

/// The legacy default stream of a device's primary context, which is what the runtime API uses.
pub fn default_stream(device: c_int) -> Outcome<Stream> {
    let context = match device {
        #[cfg(feature = "sim")]
        CUHEAP_SIMULATOR_DEVICE => cuheap::sim::Simulator::new(0).context()?,
        #[cfg(not(feature = "sim"))]
        CUHEAP_SIMULATOR_DEVICE => return Err(no_simulator()),
        0.. => Context::new(device as u32)?,
        _ => return Err(invalid(format!("there is no device {device}"))),
    };
    // SAFETY: that stream lasts as long as its context.
    Ok(unsafe { Stream::from_raw(&context, std::ptr::null_mut()) }?)
}

#[cfg(not(feature = "sim"))]
pub fn no_simulator() -> crate::status::Failure {
    invalid("this library has no simulator. Install it with `--sim`")
}

pub fn check_layout(version: u32) -> Outcome {
    match version {
        Heap::LAYOUT_VERSION => Ok(()),
        _ => Err(invalid(format!(
            "the kernels were built against version {version} of the heap's layout, and the library has \
             version {}. Compile them again",
            Heap::LAYOUT_VERSION
        ))),
    }
}

/// Runs `work` after everything on the device, since the caller's launches are not ours to order.
pub fn alone<T>(heap: &Heap, work: impl FnOnce(&Heap) -> Outcome<T>) -> Outcome<T> {
    // What a checked heap has found says more than the crash that it led to.
    heap.stream().context().synchronize().map_err(|error| heap.check().err().unwrap_or(error))?;
    let value = work(heap)?;
    // An error here would lose a result whose blocks are being freed. The next call reports it.
    let _ = heap.stream().synchronize();
    Ok(value)
}

pub fn on_heap(heap: *const cuheap_heap, work: impl FnOnce(&Heap) -> Outcome) -> cuheap_status {
    guard(|| alone(&HEAPS.get(heap)?.0, work))
}

/// Makes a heap in a device's primary context. With a `max_bytes` of zero it takes `bytes` for good, of
/// which about 7.5% hold its records. Otherwise it starts with room for `bytes`, and can grow.
#[no_mangle]
pub unsafe extern "C" fn cuheap_create(
    device: c_int,
    bytes: u64,
    max_bytes: u64,
    heap: *mut *mut cuheap_heap,
) -> cuheap_status {
    // SAFETY: the caller passes a place for the result.
    unsafe { cuheap_create_with(device, &cuheap_heap_options::new(0, bytes, max_bytes), heap) }
}

/// As `cuheap_create`, with options.
#[no_mangle]
pub unsafe extern "C" fn cuheap_create_with(
    device: c_int,
    options: *const cuheap_heap_options,
    heap: *mut *mut cuheap_heap,
) -> cuheap_status {
    guard(|| {
        need_room()?;
        // SAFETY: the caller passes the options, and a place for the result.
        let (options, out) = unsafe { (pointer::options(options)?, place(heap, "heap")?) };
        out.write(HEAPS.add(cuheap_heap(options.build(&default_stream(device)?)?, None)));
        Ok(())
    })
}

/// Ignores null. The memory goes once the heap's modules are unloaded too. Results stay valid.
#[no_mangle]
pub extern "C" fn cuheap_destroy(heap: *mut cuheap_heap) -> cuheap_status {
    guard(|| HEAPS.remove(heap))
}

/// Adds at least `bytes` to the capacity. No block moves.
#[no_mangle]
pub extern "C" fn cuheap_grow(heap: *mut cuheap_heap, bytes: u64) -> cuheap_status {
    on_heap(heap, |heap| Ok(heap.grow(bytes)?))
}

/// Gives unused memory of a heap that can grow back to the driver, as long as `capacity` bytes remain.
#[no_mangle]
pub extern "C" fn cuheap_shrink_to(heap: *mut cuheap_heap, capacity: u64) -> cuheap_status {
    on_heap(heap, |heap| Ok(heap.shrink_to(capacity)?))
}

/// Lets the kernels of another device use the blocks of a heap that can grow or was restored. Peer access
/// must be enabled too.
#[no_mangle]
pub extern "C" fn cuheap_allow_peer(heap: *mut cuheap_heap, device: c_int) -> cuheap_status {
    guard(|| Ok(HEAPS.get(heap)?.0.allow_peer(device as u32)?))
}

/// Frees every block without copying it, and forgets all faults.
#[no_mangle]
pub extern "C" fn cuheap_reset(heap: *mut cuheap_heap) -> cuheap_status {
    on_heap(heap, |heap| Ok(heap.reset()?))
}

/// Whether snapshots and drains go ahead after `malloc` has returned null. At first they do not.
/// It holds for all who share the heap. CUHEAP_PACK_ALLOW_PARTIAL holds for one call.
#[no_mangle]
pub extern "C" fn cuheap_allow_partial_results(
    heap: *mut cuheap_heap,
    allow: c_int,
) -> cuheap_status {
    guard(|| HEAPS.get(heap).map(|heap| heap.0.allow_partial_results(allow != 0)))
}

/// Gives the faults and clears them, so that snapshots and drains go ahead again. It frees nothing.
#[no_mangle]
pub unsafe extern "C" fn cuheap_take_faults(
    heap: *mut cuheap_heap,
    faults: *mut cuheap_faults,
) -> cuheap_status {
    on_heap(heap, |heap| {
        // SAFETY: the caller passes a place for the result.
        let out = unsafe { place(faults, "faults") }?;
        out.write(heap.take_faults()?.into());
        Ok(())
    })
}

/// Gives back the pinned host memory that the heap's destroyed results have left for the next ones.
#[no_mangle]
pub extern "C" fn cuheap_release_pinned_memory(heap: *mut cuheap_heap) -> cuheap_status {
    on_heap(heap, |heap| {
        heap.stream().context().release_pinned_memory();
        Ok(())
    })
}

/// Counts the live blocks and the faults.
#[no_mangle]
pub unsafe extern "C" fn cuheap_get_stats(
    heap: *mut cuheap_heap,
    stats: *mut cuheap_stats,
) -> cuheap_status {
    on_heap(heap, |heap| {
        // SAFETY: the caller passes a place for the result.
        let (out, found) = (unsafe { place(stats, "stats") }?, heap.stats()?);
        out.write(cuheap_stats {
            live_blocks: found.live_blocks,
            live_bytes: found.live_bytes,
            capacity: heap.capacity(),
            max_capacity: heap.max_capacity(),
            faults: found.faults.into(),
        });
        Ok(())
    })
}

/// Writes the value for a kernel's `cuheap::Heap` parameter. Pass CUHEAP_LAYOUT_VERSION and
/// CUHEAP_HANDLE_BYTES of the headers that the kernel was built with. A caller that compiles its kernel
/// at run time, from the headers that were installed with this library, may always pass 1 and 88.
#[no_mangle]
pub unsafe extern "C" fn cuheap_get_handle(
    heap: *mut cuheap_heap,
    layout_version: u32,
    handle: *mut c_void,
    bytes: usize,
) -> cuheap_status {
    guard(|| {
        let heap = HEAPS.get(heap)?;
        if layout_version != INSTALLED_HEADERS {
            check_layout(layout_version)?;
        }
        if bytes != CUHEAP_HANDLE_BYTES {
            return Err(invalid(format!("a handle has {CUHEAP_HANDLE_BYTES} bytes, not {bytes}")));
        }
        // SAFETY: the caller passes that much room.
        unsafe { give(&heap.0.handle()[..bytes], handle.cast(), "handle") }
    })
}

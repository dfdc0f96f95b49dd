//! The host's side of `cuheap/drop_in.cuh`: one heap for each device, made at its first launch.
//!
//! The header makes every runtime-API call, so that the library needs no runtime of its own. The
//! program checks none of our statuses, so failures are also printed.

mod checking;
mod report;
mod size;

use crate::block::on_device;
use crate::heap::{alone, check_layout, cuheap_heap, cuheap_heap_options, default_stream, HEAPS};
use crate::lock::lock;
use crate::pointer::place;
use crate::status::{cuheap_status, guard, invalid, Outcome};
use cuheap::Heap;
use std::collections::BTreeMap;
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::Mutex;

/// Gives the current device's kernels of one translation unit their heap.
pub type cuheap_drop_in_binder = Option<unsafe extern "C" fn(handle: *const c_void)>;
/// Gives the current device's free memory.
pub type cuheap_drop_in_gauge = Option<unsafe extern "C" fn() -> u64>;
/// `cudaFuncGetName`, or null in a runtime that lacks it.
pub type cuheap_drop_in_namer =
    Option<unsafe extern "C" fn(name: *mut *const c_char, kernel: *const c_void) -> c_uint>;

struct Unit {
    /// Never used again, unlike the binder's address.
    number: u64,
    bind: unsafe extern "C" fn(*const c_void),
    layout_version: u32,
}

#[derive(Default)]
struct Device {
    limit: Option<u64>,
    /// The heap, and its handle for the program.
    heap: Option<(Heap, usize)>,
    /// The units up to this number have been bound.
    bound: u64,
    has_complained: bool,
}

struct State {
    units: Vec<Unit>,
    last_unit: u64,
    devices: BTreeMap<c_int, Device>,
}

static STATE: Mutex<State> =
    Mutex::new(State { units: Vec::new(), last_unit: 0, devices: BTreeMap::new() });

impl Device {
    /// Starts afresh after a reset that came from code without the header.
    fn of(devices: &mut BTreeMap<c_int, Self>, ordinal: c_int) -> &mut Self {
        let it = devices.entry(ordinal).or_default();
        if let Some((_, handle)) = it.heap.take_if(|(heap, _)| heap.stream().context().was_reset())
        {
            // The program may have destroyed the handle itself.
            let _ = HEAPS.remove(handle as _);
            *it = Self::default();
        }
        it
    }

    fn prepare(
        &mut self,
        ordinal: c_int,
        units: &[Unit],
        gauge: cuheap_drop_in_gauge,
    ) -> Outcome<usize> {
        let (heap, handle) = match &self.heap {
            Some(made) => made,
            None => {
                let stream = default_stream(ordinal)?;
                // SAFETY: the header passes a function that only asks the runtime.
                let free = gauge.map_or(u64::MAX, |gauge| unsafe { gauge() });
                let bytes = size::heap_bytes(self.limit, free)?;
                let heap = cuheap_heap_options::new(checking::flags()?, bytes, 0).build(&stream)?;
                report::request_at_exit();
                self.heap.insert((heap.clone(), HEAPS.add(cuheap_heap(heap, None)) as usize))
            }
        };
        if heap.stream().context().is_displaced() {
            return Err(invalid(
                "the drop-in works only in a device's primary context, and another is current",
            ));
        }
        for unit in &units[units.partition_point(|unit| unit.number <= self.bound)..] {
            self.bound = unit.number;
            check_layout(unit.layout_version)?;
            // SAFETY: a unit leaves the list before its code goes, and it takes a handle of this version.
            unsafe { (unit.bind)(heap.handle().as_ptr().cast()) };
        }
        Ok(*handle)
    }

    /// It is the `last` unless a heap of another size will follow.
    fn drop_heap(&mut self, ordinal: c_int, last: bool) -> Outcome {
        (self.bound, self.has_complained) = (0, false);
        let Some((heap, handle)) = self.heap.take() else { return Ok(()) };
        report::print(ordinal, &heap, last);
        HEAPS.remove(handle as _)
    }
}

/// Adds a translation unit.
#[no_mangle]
pub unsafe extern "C" fn cuheap_drop_in_add_unit(
    bind: cuheap_drop_in_binder,
    layout_version: u32,
) -> cuheap_status {
    guard(|| {
        let (bind, state) = (bind.ok_or_else(|| invalid("`bind` is null"))?, &mut *lock(&STATE));
        state.last_unit += 1;
        state.units.push(Unit { number: state.last_unit, bind, layout_version });
        Ok(())
    })
}

/// Removes a translation unit.
#[no_mangle]
pub extern "C" fn cuheap_drop_in_remove_unit(bind: cuheap_drop_in_binder) -> cuheap_status {
    guard(|| {
        let bind = bind.ok_or_else(|| invalid("`bind` is null"))?;
        lock(&STATE).units.retain(|unit| unit.bind as usize != bind as usize);
        Ok(())
    })
}

/// Gives the heap of the current device, with every unit bound to it.
#[no_mangle]
pub unsafe extern "C" fn cuheap_drop_in_prepare(
    device: c_int,
    gauge: cuheap_drop_in_gauge,
    heap: *mut *mut cuheap_heap,
) -> cuheap_status {
    guard(|| {
        // SAFETY: the caller passes a place for the result.
        let out = unsafe { place(heap, "heap") }?;
        let State { units, devices, .. } = &mut *lock(&STATE);
        let it = Device::of(devices, device);
        let handle = it.prepare(device, units, gauge).inspect_err(|failure| {
            if !std::mem::replace(&mut it.has_complained, true) {
                report::say(&format!("kernels on device {device} have no heap: {}", failure.1));
            }
        })?;
        out.write(handle as _);
        Ok(())
    })
}

/// Tells a checked heap of the launch that follows. A null `kernel` is a graph. `stream` is read only on
/// such a heap, and if it is null there, `default_stream` stands for it.
#[no_mangle]
pub unsafe extern "C" fn cuheap_drop_in_note_launch(
    heap: *mut cuheap_heap,
    kernel: *const c_void,
    namer: cuheap_drop_in_namer,
    stream: *const *mut c_void,
    default_stream: c_uint,
) -> cuheap_status {
    guard(|| {
        if heap.is_null() || stream.is_null() || checking::flags()? == 0 {
            return Ok(());
        }
        // SAFETY: the header passes the launch's own kernel and stream, and the runtime's function.
        unsafe {
            let stream =
                Some(*stream).filter(|it| !it.is_null()).unwrap_or(default_stream as usize as _);
            Ok(HEAPS.get(heap)?.0.note_launch(stream, &checking::name(kernel, namer))?)
        }
    })
}

/// Frees a block, and says in any case whether the address is on a heap.
#[no_mangle]
pub unsafe extern "C" fn cuheap_drop_in_free(
    address: *mut c_void,
    is_ours: *mut c_int,
) -> cuheap_status {
    guard(|| {
        // SAFETY: the caller passes a place for the result.
        let (is_ours, address) = (unsafe { place(is_ours, "is_ours") }?, on_device(address));
        let owner = heaps(|heap| heap.contains(address)).pop();
        is_ours.write(owner.is_some().into());
        let Some((_, heap)) = owner else { return Ok(()) };
        alone(&heap, |heap| Ok(heap.free(address)?)).inspect_err(|failure| {
            // Any other error is the runtime's too, and the header lets it say so.
            if matches!(
                failure.0,
                cuheap_status::CuheapNotLive | cuheap_status::CuheapInvalidArgument
            ) {
                report::say(&format!("cudaFree: {}", failure.1));
            }
        })
    })
}

/// Sets the size of a device's heap, which must have no live block.
#[no_mangle]
pub extern "C" fn cuheap_drop_in_set_limit(device: c_int, bytes: u64) -> cuheap_status {
    guard(|| {
        let devices = &mut lock(&STATE).devices;
        let it = Device::of(devices, device);
        if it.limit.unwrap_or(size::DEFAULT_LIMIT) == bytes {
            return Ok(());
        }
        if let Some((heap, _)) = &it.heap {
            report::misuse(heap);
            if alone(heap, |heap| Ok(heap.stats()?.live_blocks))? != 0 {
                let reason =
                    "cudaDeviceSetLimit cannot change the size of a heap that has live blocks";
                report::say(reason);
                return Err(invalid(reason));
            }
        }
        // The program may have destroyed the handle itself.
        let _ = it.drop_heap(device, false);
        it.limit = Some(bytes);
        Ok(())
    })
}

/// Gives the size that was set, or CUDA's default.
#[no_mangle]
pub unsafe extern "C" fn cuheap_drop_in_get_limit(device: c_int, bytes: *mut u64) -> cuheap_status {
    guard(|| {
        let limit = Device::of(&mut lock(&STATE).devices, device).limit;
        // SAFETY: the caller passes a place for the result.
        unsafe { place(bytes, "bytes") }?.write(limit.unwrap_or(size::DEFAULT_LIMIT));
        Ok(())
    })
}

/// Forgets a device that is about to be reset.
#[no_mangle]
pub extern "C" fn cuheap_drop_in_reset(device: c_int) -> cuheap_status {
    guard(|| {
        let mut forgotten = std::mem::take(Device::of(&mut lock(&STATE).devices, device));
        forgotten.drop_heap(device, true)
    })
}

/// The wanted ones among the heaps that no reset has taken, each with its device.
fn heaps(is_wanted: impl Fn(&Heap) -> bool) -> Vec<(c_int, Heap)> {
    let devices = &lock(&STATE).devices;
    let all = devices.iter().filter_map(|(&device, it)| Some((device, &it.heap.as_ref()?.0)));
    all.filter(|(_, heap)| is_wanted(heap) && !heap.stream().context().was_reset())
        .map(|(device, heap)| (device, heap.clone()))
        .collect()
}

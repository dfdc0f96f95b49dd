//! What no C program can provoke on the simulator, since it takes a hand in the driver. The programs
//! in `tests/` have the rest.

use crate::heap::{
    cuheap_destroy, cuheap_get_handle, cuheap_get_stats, cuheap_heap, cuheap_reset, HEAPS,
};
use crate::module::{
    cuheap_argument, cuheap_global, cuheap_launch, cuheap_load_source, cuheap_module, cuheap_unload,
};
use crate::pack::{cuheap_drain, cuheap_drain_rows};
use crate::result::{
    cuheap_result, cuheap_result_destroy, cuheap_result_resolve, cuheap_result_view,
};
use crate::status::cuheap_last_error;
use crate::status::cuheap_status::{self, *};
use cuheap::sim::Simulator;
use cuheap::sys::{Api, CUcontext, CUdeviceptr, CUfunction, CUlaunchConfig, CUresult};
use cuheap::{internals, Context, Heap};
use std::cell::Cell;
use std::ffi::{c_void, CStr, CString};
use std::mem::MaybeUninit;

/// The rows that `tests/client.cu` makes.
const ROWS: [&[i32]; 3] = [&[900], &[901, 911], &[902, 912, 922]];

fn last_error() -> String {
    // SAFETY: it is never null, and ends in a NUL.
    unsafe { CStr::from_ptr(cuheap_last_error()) }.to_string_lossy().into()
}

/// What a call writes to its last parameter.
fn output<T>(call: impl FnOnce(*mut T) -> cuheap_status) -> Result<T, cuheap_status> {
    let mut value = MaybeUninit::uninit();
    match call(value.as_mut_ptr()) {
        // SAFETY: a call that succeeds has written it.
        CuheapOk => Ok(unsafe { value.assume_init() }),
        status => Err(status),
    }
}

struct Client {
    heap: *mut cuheap_heap,
    module: *mut cuheap_module,
    column: *mut c_void,
}

impl Client {
    fn new(context: &Context) -> Self {
        let heap =
            HEAPS.add(cuheap_heap(Heap::new(&context.stream().unwrap(), 1 << 20).unwrap(), None));
        let source = CString::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/client.cu")).unwrap();
        // SAFETY: the strings and the places are live, and the source is ours.
        unsafe {
            let module = output(|out| cuheap_load_source(heap, source.as_ptr(), out)).unwrap();
            let column =
                output(|out| cuheap_global(module, c"rows".as_ptr(), out, &mut 0)).unwrap();
            Self { heap, module, column }
        }
    }

    fn fill(&self) -> cuheap_status {
        let (first, extra) = (900_i32, 0_u64);
        let arguments = [
            cuheap_argument { value: (&raw const first).cast(), bytes: 4 },
            cuheap_argument { value: (&raw const extra).cast(), bytes: 8 },
        ];
        let (name, grid, block) = (c"fill".as_ptr(), [1, 1, 1], [3, 1, 1]);
        // SAFETY: those are the kernel's parameters, and its column has room for three threads.
        unsafe {
            cuheap_launch(
                self.module,
                name,
                grid.as_ptr(),
                block.as_ptr(),
                0,
                arguments.as_ptr(),
                2,
            )
        }
    }

    fn drain(&self, as_rows: bool) -> Result<*mut cuheap_result, cuheap_status> {
        // SAFETY: the column has three pointers, and the place is live.
        output(|out| unsafe {
            match as_rows {
                true => cuheap_drain_rows(self.heap, self.column, 8, 3, 4, out),
                false => cuheap_drain(self.heap, out),
            }
        })
    }

    fn live_blocks(&self) -> u64 {
        // SAFETY: the place is live.
        output(|out| unsafe { cuheap_get_stats(self.heap, out) }).unwrap().live_blocks
    }
}

fn sorted_items(result: *mut cuheap_result) -> Vec<Vec<i32>> {
    // SAFETY: the place is live, and a view's arrays have the lengths that it gives.
    let mut items: Vec<_> = unsafe {
        let view = output(|out| cuheap_result_view(result, out)).unwrap();
        let item = |i| {
            let (start, end) = (*view.starts.add(i) as usize, *view.ends.add(i) as usize);
            std::slice::from_raw_parts(view.values.add(start).cast(), (end - start) / 4).to_vec()
        };
        (0..view.count as usize).map(item).collect()
    };
    items.sort();
    items
}

thread_local! {
    static REAL: Cell<Option<&'static Api>> = const { Cell::new(None) };
    static LAST_ALLOCATION: Cell<(CUdeviceptr, usize)> = const { Cell::new((0, 0)) };
    /// The launches that are to pass before one is preceded by zeros over that allocation.
    static LAUNCHES_BEFORE_DAMAGE: Cell<Option<u32>> = const { Cell::new(None) };
}

unsafe extern "C" fn allocate(out: *mut CUdeviceptr, bytes: usize) -> CUresult {
    // SAFETY: the arguments are the caller's, whose result has a value before the call too.
    unsafe {
        let result = (REAL.get().unwrap().cuMemAlloc_v2)(out, bytes);
        LAST_ALLOCATION.set((*out, bytes));
        result
    }
}

unsafe extern "C" fn launch(
    config: *const CUlaunchConfig,
    function: CUfunction,
    arguments: *mut *mut c_void,
    extra: *mut *mut c_void,
) -> CUresult {
    let (real, (index, bytes)) = (REAL.get().unwrap(), LAST_ALLOCATION.get());
    let left =
        LAUNCHES_BEFORE_DAMAGE.replace(LAUNCHES_BEFORE_DAMAGE.get().and_then(|n| n.checked_sub(1)));
    // SAFETY: the arguments are the caller's, and the simulator refuses a range that is not allocated.
    unsafe {
        if left == Some(0) {
            assert!((real.cuMemsetD8Async)(index, 0, bytes, (*config).stream) == CUresult::SUCCESS);
        }
        (real.cuLaunchKernelEx)(config, function, arguments, extra)
    }
}

#[test]
fn a_drain_whose_index_is_overwritten_fails_and_frees_nothing() {
    let simulated = Simulator::new(0).context().unwrap();
    let real = internals::api(&simulated);
    REAL.set(Some(real));
    let api = Box::leak(Box::new(Api {
        cuMemAlloc_v2: allocate,
        cuLaunchKernelEx: launch,
        ..real.clone()
    }));
    // SAFETY: the table leads to the context's own driver, and the context outlives the handles.
    let it = Client::new(
        &unsafe { internals::borrow_context(api, CUcontext(simulated.as_raw())) }.unwrap(),
    );
    // The heap keeps the index of its first pack, which is then its last allocation.
    assert_eq!((it.fill(), cuheap_result_destroy(it.drain(false).unwrap())), (CuheapOk, CuheapOk));

    for as_rows in [false, true] {
        let mut refusals = 0;
        for launches in 0.. {
            assert_eq!(it.fill(), CuheapOk);
            LAUNCHES_BEFORE_DAMAGE.set(Some(launches));
            let damaged = it.drain(as_rows);
            let was_spared = LAUNCHES_BEFORE_DAMAGE.take().is_some();
            let result = damaged.unwrap_or_else(|status| {
                assert!(last_error().contains("index"), "{}", last_error());
                assert_eq!((status, it.live_blocks()), (CuheapOtherError, 3));
                refusals += 1;
                it.drain(as_rows).unwrap()
            });
            assert_eq!(sorted_items(result), ROWS);
            // Damage that comes after the copy can keep delivered blocks from being freed.
            assert!(it.live_blocks() == 0 || !was_spared);
            assert_eq!([cuheap_result_destroy(result), cuheap_reset(it.heap)], [CuheapOk; 2]);
            if was_spared {
                break;
            }
        }
        assert_ne!(refusals, 0);
    }
    assert_eq!([cuheap_unload(it.module), cuheap_destroy(it.heap)], [CuheapOk; 2]);
}

#[test]
fn a_reset_keeps_results_and_other_handles_can_only_be_destroyed() {
    let simulator = Simulator::new(0);
    let context = simulator.context().unwrap();
    let old = Client::new(&context);
    assert_eq!(old.fill(), CuheapOk);
    let result = old.drain(true).unwrap();
    // SAFETY: the place is live.
    let view = unsafe { output(|out| cuheap_result_view(result, out)) }.unwrap();

    let (api, mut device, mut popped) = (internals::api(&context), 0, CUcontext::NULL);
    // SAFETY: the context is alive, and the places are live.
    let codes = unsafe {
        [
            (api.cuCtxPushCurrent_v2)(CUcontext(context.as_raw())),
            (api.cuCtxGetDevice)(&mut device),
            (api.cuCtxPopCurrent_v2)(&mut popped),
            (api.cuDevicePrimaryCtxReset_v2)(device),
        ]
    };
    assert!(codes == [CUresult::SUCCESS; 4]);
    // SAFETY: the result has not been destroyed.
    let values =
        unsafe { std::slice::from_raw_parts(view.values.cast::<i32>(), view.bytes as usize / 4) };
    assert_eq!(values, ROWS.concat());
    let new = Client::new(&simulator.context().unwrap());
    assert_eq!(new.fill(), CuheapOk);

    // SAFETY: each place is live, and large enough.
    let refusals = unsafe {
        [
            output(|out| cuheap_global(old.module, c"rows".as_ptr(), out, &mut 0)).err(),
            output(|out: *mut [u64; 11]| cuheap_get_handle(old.heap, 1, out.cast(), 88)).err(),
            old.drain(false).err(),
            Some(old.fill()),
        ]
    };
    assert_eq!(refusals, [Some(CuheapContextLost); 4]);
    assert!(last_error().contains("reset of its device"), "{}", last_error());
    // SAFETY: the view has three addresses, and the places are live.
    let second =
        unsafe { output(|out| cuheap_result_resolve(result, *view.addresses.add(1), out, &mut 0)) };
    assert_eq!(second.ok(), Some(values[1..].as_ptr().cast()));
    assert_eq!(sorted_items(result), ROWS);
    let ends = [cuheap_result_destroy(result), cuheap_unload(old.module), cuheap_destroy(old.heap)];
    assert_eq!(ends, [CuheapOk; 3]);
    assert_eq!(sorted_items(new.drain(true).unwrap()), ROWS);
}

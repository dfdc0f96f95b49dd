//! Contexts and streams that belong to another library, and several devices.

use crate::foreign::Library;
use crate::harness::{assert_error, example, text, Loaded, MIB};
use crate::RAGGED;
use cuheap::support::Backend;
use cuheap::sys::{CUcontext, CU_STREAM_PER_THREAD};
use cuheap::{internals, Context, DevicePtr, DeviceResult, Error, Heap, Stream};
use std::process::Command;
use std::ptr::null_mut;

cases! {
    Nothing: [
        a_borrowed_stream_and_context_outlive_the_heap,
        a_heap_dropped_on_another_thread_with_work_in_flight_leaves_them_working,
        the_default_stream_can_be_borrowed,
        a_null_context_and_the_per_thread_stream_are_refused,
        joining_orders_the_heaps_stream_after_other_streams,
    ],
    OwnProcess: [borrowing_the_default_stream_spoils_no_capture],
    Simulator: [
        heaps_on_two_simulated_devices_are_independent,
        borrowing_takes_and_gives_back_nothing_whichever_call_fails,
    ],
    TwoGpus: [heaps_on_two_gpus_are_independent],
    Examples: [the_cudarc_example_says_that_it_needs_a_gpu],
    GpuAndExamples: [cudarc_owns_the_context_the_stream_and_the_destination],
}

fn assert_drains(it: &Loaded) {
    let column = it.stream.zeroed::<DevicePtr>(2).unwrap();
    it.launch("ragged", 1, 2, &[&column, &2_u32]);
    assert_eq!(it.heap.drain_rows::<i32>(column.column(0)).unwrap().values(), [900, 901, 911]);
}

fn a_borrowed_stream_and_context_outlive_the_heap(backend: &Backend) {
    let library = Library::new(backend);
    for _ in 0..2 {
        let it = Loaded::on(library.lend(), backend, &RAGGED, MIB);
        assert_eq!(it.stream.as_raw(), library.stream.0);
        assert_eq!(it.stream.context().as_raw(), library.context.0);
        assert_eq!(it.stream.context().device_name(), backend.context.device_name());
        assert_drains(&it);
        library.assert_works();
        drop(it);
        library.assert_works();
    }
}

fn a_heap_dropped_on_another_thread_with_work_in_flight_leaves_them_working(backend: &Backend) {
    let library = Library::new(backend);
    let column = backend.context.stream().unwrap().zeroed::<DevicePtr>(5000).unwrap();
    let it = Loaded::on(library.lend(), backend, &RAGGED, 8 * MIB);
    it.launch("ragged", 20, 256, &[&column, &5000_u32]);
    let drop_it = || {
        drop(it);
        library.current_context()
    };
    assert_eq!(std::thread::scope(|scope| scope.spawn(drop_it).join()).unwrap(), CUcontext::NULL);
    assert!(column.to_vec().unwrap().iter().all(|row| !row.is_null()));
    library.assert_works();
}

fn default_stream(context: &Context) -> Stream {
    // SAFETY: the default stream lives as long as its context.
    unsafe { Stream::from_raw(context, null_mut()) }.unwrap()
}

fn the_default_stream_can_be_borrowed(backend: &Backend) {
    assert_drains(&Loaded::on(default_stream(&backend.context), backend, &RAGGED, MIB));
}

fn borrowing_the_default_stream_spoils_no_capture(backend: &Backend) {
    let (library, mut borrowed) = (Library::new(backend), None);
    let graph = library.capture(|| borrowed = Some(default_stream(&backend.context)));
    assert_eq!(graph.map(drop), Ok(()));
}

fn a_null_context_and_the_per_thread_stream_are_refused(backend: &Backend) {
    // SAFETY: both handles are allowed, and are refused.
    unsafe {
        let context = internals::borrow_context(internals::api(&backend.context), CUcontext::NULL);
        assert_error(context, &["context to borrow is null"]);
        assert_error(Stream::from_raw(&backend.context, CU_STREAM_PER_THREAD.0), &["each thread"]);
    }
}

fn joining_orders_the_heaps_stream_after_other_streams(backend: &Backend) {
    let mut it = Loaded::new(backend, &RAGGED, MIB);
    let column = it.stream.zeroed::<DevicePtr>(100).unwrap();
    it.stream = backend.context.stream().unwrap();
    it.launch("ragged", 1, 100, &[&column, &100_u32]);
    it.heap.enqueue_join().unwrap();
    assert!(column.to_vec().unwrap().iter().all(|row| !row.is_null()));
}

/// The second device's context is current throughout.
fn assert_independent(backends: [&Backend; 2]) {
    let libraries = backends.map(Library::new);
    let [a, b] = [0, 1].map(|i| Loaded::on(libraries[i].lend(), backends[i], &RAGGED, MIB));
    let columns = [(&a, 10_u32), (&b, 20)].map(|(it, count)| {
        let column = it.stream.zeroed::<DevicePtr>(count as usize).unwrap();
        it.launch("ragged", 1, 32, &[&column, &count]);
        column
    });
    assert_error(a.heap.drain_rows::<i32>(columns[1].column(0)), &["different contexts"]);
    // SAFETY: the stream is alive.
    let mixed = unsafe { Stream::from_raw(a.stream.context(), b.stream.as_raw()) };
    assert_error(mixed, &["belongs to another context"]);

    // Both default streams have the same handle.
    let [first, second] = backends.map(|backend| default_stream(&backend.context));
    let mut result = DeviceResult::new(&second, 1, 16).unwrap();
    let mixed = Heap::new(&first, MIB).unwrap().enqueue_drain(&mut result);
    assert_error(mixed, &["different contexts"]);

    assert_eq!(a.heap.drain_rows::<i32>(columns[0].column(0)).unwrap().get(9).unwrap()[0], 909);
    assert_eq!((a.live_blocks(), b.live_blocks()), (0, 20));
    drop(a);
    assert_eq!(b.heap.drain_rows::<i32>(columns[1].column(0)).unwrap().get(19).unwrap()[0], 919);
    libraries[1].assert_works();
}

fn heaps_on_two_simulated_devices_are_independent(backend: &Backend) {
    assert_independent([backend, &Backend::simulated(2).unwrap()]);
}

fn heaps_on_two_gpus_are_independent(backend: &Backend) {
    assert_independent([backend, &Backend { context: Context::new(1).unwrap(), simulator: None }]);
}

fn borrowing_takes_and_gives_back_nothing_whichever_call_fails(backend: &Backend) {
    let (simulator, library) = (backend.simulator.as_ref().unwrap(), Library::new(backend));
    let other = Backend::simulated(2).unwrap();
    let (current, handles) = (Library::new(&other), simulator.open_handles());
    for call in 1.. {
        let failing = simulator.calls() + call;
        simulator.fail_call(failing);
        // SAFETY: the library outlives the loop.
        let borrowed = unsafe {
            internals::borrow_context(internals::api(&backend.context), library.context)
                .and_then(|context| Stream::from_raw(&context, library.stream.0))
                .map(drop)
        };
        assert!(matches!(borrowed, Ok(()) | Err(Error::Driver { code: 999, .. })), "call {call}");
        assert_eq!(simulator.open_handles(), handles, "call {call}");
        assert_eq!(current.current_context(), current.context, "call {call}");
        if simulator.calls() < failing {
            assert!(call > 5 && borrowed.is_ok());
            break;
        }
    }
}

fn the_cudarc_example_says_that_it_needs_a_gpu(_: &Backend) {
    let output = Command::new(example("cudarc")).env("CUDA_VISIBLE_DEVICES", "").output().unwrap();
    let printed = text(&output);
    assert!(output.status.code() == Some(1) && printed.starts_with("error: "), "{printed}");
    assert!(
        ["needs a GPU", "NO_DEVICE", "STUB"].iter().any(|cause| printed.contains(cause)),
        "{printed}"
    );
}

fn cudarc_owns_the_context_the_stream_and_the_destination(_: &Backend) {
    for context in [None, Some("--new-context")] {
        let output = Command::new(example("cudarc")).args(["--rows", "640"]).args(context).output();
        let expected =
            "replays: 1000, rows: 640, bytes: 83200\nlive blocks: 0\nvalues: 20800, as on the CPU\n";
        assert_eq!(text(&output.unwrap()), expected, "{context:?}");
    }
}

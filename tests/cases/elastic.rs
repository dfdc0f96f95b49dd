//! Heaps that grow by themselves while kernels run.

use crate::foreign::{ragged_row, Library};
use crate::harness::{assert_error, scaled, text, Loaded, MIB};
use crate::{spy, RAGGED};
use cuheap::support::Backend;
use cuheap::sys::{Api, CUmemAllocationProp, CUmemGenericAllocationHandle, CUresult};
use cuheap::{internals, DevicePtr, Heap};
use cuheap_model::{Model, Request};
use std::env;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

cases! {
    Nothing: [
        a_job_of_any_size_runs_once,
        it_fills_as_far_as_a_fixed_heap_and_then_gives_counted_nulls,
        a_large_block_takes_the_free_pages_at_the_top_and_new_ones,
        a_hopeless_request_takes_no_memory,
        room_that_is_freed_is_used_again,
        memory_above_the_highest_block_goes_back_and_comes_again,
        a_pointer_beyond_its_memory_is_no_block,
        a_checked_one_grows_and_finds_faults,
        the_host_uploads_to_it_and_an_image_stays_elastic,
        dropping_it_serves_the_kernel_that_is_running,
        a_full_device_gives_nulls_only_while_it_is_full,
        a_host_that_does_not_answer_is_waited_for_once,
        a_peer_is_let_in_once_and_a_missing_one_is_named,
        under_the_sanitizer_it_starts_with_what_it_can_get,
        making_it_waits_for_no_other_stream,
    ],
    OwnProcess: [a_graph_makes_it_grow, a_queued_free_is_captured_and_counts_a_bad_address],
    Simulator: [it_holds_only_the_memory_in_use, a_failure_at_any_call_loses_nothing],
}

/// The driver's unit of memory.
fn unit(backend: &Backend) -> u64 {
    scaled(backend, 2 * MIB, 64 << 10)
}

fn has_null(blocks: &[DevicePtr]) -> bool {
    blocks.contains(&DevicePtr::NULL)
}

fn assert_ragged(heap: &Heap, column: &cuheap::Buffer<DevicePtr>) {
    let rows = heap.drain_rows::<u8>(column.column(0)).unwrap();
    assert_eq!(rows.len(), column.len());
    assert!((0..).zip(rows.iter()).all(|(t, row)| row == Some(&ragged_row(t)[..])));
}

fn a_job_of_any_size_runs_once(backend: &Backend) {
    let (stream, count) =
        (backend.context.stream().unwrap(), scaled(backend, 2_000_000, 30_000_u32));
    let heap = Heap::elastic(&stream, backend.context.device_bytes() / 2).unwrap();
    let before = heap.capacity();
    assert!((2 * MIB..=4 * MIB).contains(&before));
    let (job, column) =
        (Loaded::of(backend, &RAGGED, heap), stream.zeroed(count as usize).unwrap());
    job.launch("ragged", count / 256 + 1, 256, &[&column, &count]);
    assert_eq!(job.live_blocks(), count.into());
    let bytes = job.heap.stats().unwrap().live_bytes;
    assert!((before + 1..16 * bytes).contains(&job.heap.capacity()), "{:?}", job.heap);
    assert_ragged(&job.heap, &column);
    assert_eq!(job.live_blocks(), 0);
}

fn it_fills_as_far_as_a_fixed_heap_and_then_gives_counted_nulls(backend: &Backend) {
    let (max_bytes, size) = (30 * unit(backend) + 12_345, unit(backend) / 64);
    let [fixed, elastic] = [Model::new, Model::elastic].map(|make| {
        let mut model = make(backend, max_bytes);
        assert!(has_null(&model.allocate(vec![size; 31 * 64])));
        model.check();
        (model.live.len(), model.failed_requests, model.heap.capacity())
    });
    assert_eq!(fixed, elastic);
}

fn a_large_block_takes_the_free_pages_at_the_top_and_new_ones(backend: &Backend) {
    let mut model = Model::elastic(backend, 16 * unit(backend));
    // This leaves slabs at the top that only cursors hold.
    let small = model.allocate((1..=8).flat_map(|granules| [granules * 16; 100]));
    model.release(&small);
    assert!(model.heap.capacity() < model.heap.max_capacity());
    assert!(!has_null(&model.allocate([model.heap.max_capacity()])));
    model.drain(false);
    model.shrink_to(0);
    let aligned = [Request::aligned(100, 4 * unit(backend)); 3];
    assert!(!has_null(&model.serve(&aligned, 3, [32, 1, 1])));
    model.check();
}

fn a_hopeless_request_takes_no_memory(backend: &Backend) {
    let mut model = Model::elastic(backend, 256 * unit(backend));
    model.allocate([10]);
    let (capacity, most) = (model.heap.capacity(), model.heap.max_capacity());
    assert_eq!(model.allocate([most, most + 1, u64::MAX]), [DevicePtr::NULL; 3]);
    assert_eq!(model.heap.capacity(), capacity);
    // Their verdict must not stop a request that growing can serve.
    assert!(!has_null(&model.allocate([8 * unit(backend)])));
    model.check();
}

fn room_that_is_freed_is_used_again(backend: &Backend) {
    let model = Model::elastic(backend, 1024 * MIB);
    let grid = scaled(backend, 64, 2);
    model.churn([grid, 128], scaled(backend, 2000, 100), [2000, 4000]);
    let most_live = u64::from(grid) * 128 * 4096;
    assert!(model.heap.capacity() <= 16 * most_live, "{:?}", model.heap);
    model.check();
}

fn memory_above_the_highest_block_goes_back_and_comes_again(backend: &Backend) {
    let (mut model, size) = (Model::elastic(backend, 64 * unit(backend)), unit(backend) / 256);
    model.allocate([40]);
    let first = model.heap.capacity();
    for _ in 0..2 {
        let mut blocks = model.allocate(vec![size; 2500]);
        let grown = model.heap.capacity();
        assert!(!has_null(&blocks) && grown > first);
        blocks.sort();
        let highest = blocks.pop().unwrap();
        model.release(&blocks);
        model.shrink_to(0);
        assert!(model.heap.capacity() >= 2500 * size);
        model.check();
        model.release(&[highest]);
        model.shrink_to(0);
        assert_eq!(model.heap.capacity(), first);
        model.check();
    }
    model.grow(5 * unit(backend));
    assert!(model.heap.room_for(unit(backend)).unwrap() >= 4);
    assert_error(model.heap.grow(u64::MAX), &["cannot grow"]);
    model.check();
}

fn a_pointer_beyond_its_memory_is_no_block(backend: &Backend) {
    let mut model = Model::elastic(backend, 8192 * MIB);
    model.allocate([40]);
    let absent = internals::arena(&model.heap).0.offset(7000 * MIB);
    model.release(&[absent, absent.offset(16)]);
    model.read(absent, 1);
    model.free(absent);
    model.pack_rows(&[absent], false, true);
    assert_eq!(model.bad_frees, 2);
    model.check();
}

fn a_checked_one_grows_and_finds_faults(backend: &Backend) {
    let heap = Heap::builder(0).checked().elastic(1024 * MIB);
    let mut model = Model::on(backend, heap.build(&backend.context.stream().unwrap()).unwrap());
    let blocks = model.allocate((0..3000).map(|i| i * 7 % 5000));
    assert!(!has_null(&blocks));
    model.release(&blocks[..100]);
    model.release(&blocks[..1]);
    assert_eq!(model.bad_frees, 1);
    model.check();
}

fn the_host_uploads_to_it_and_an_image_stays_elastic(backend: &Backend) {
    let stream = backend.context.stream().unwrap();
    let (heap, mut image) = (Heap::elastic(&stream, 1024 * MIB).unwrap(), Vec::new());
    let block = heap.allocate(5 * MIB).unwrap();
    heap.fill(block, 7_u8, 5 << 20).unwrap();
    heap.save().to_writer(&mut image).unwrap();
    let restored = Heap::restore(&stream).anywhere().read(&image[..]).unwrap();
    let copy = restored.heap();
    assert_eq!(copy.capacity(), heap.capacity());
    copy.free(copy.allocate(100 * MIB).unwrap()).unwrap();
    copy.validate().unwrap();
    assert!(copy.drain().unwrap().bytes() == vec![7; 5 << 20]);
}

fn dropping_it_serves_the_kernel_that_is_running(backend: &Backend) {
    let (stream, count) =
        (backend.context.stream().unwrap(), scaled(backend, 1 << 20, 1_u32 << 12));
    let heap = Heap::builder(0).elastic(1024 * MIB).build(&stream).unwrap();
    let column = stream.zeroed::<DevicePtr>(count as usize).unwrap();
    Loaded::of(backend, &RAGGED, heap).launch("ragged", count / 256, 256, &[&column, &count]);
    assert!(!has_null(&column.to_vec().unwrap()));
}

/// The backend's driver. Its `cuMemCreate` waits for `DOOR`, and refuses sizes above `MOST`.
static REAL: OnceLock<&Api> = OnceLock::new();
static DOOR: Mutex<()> = Mutex::new(());
static MOST: AtomicUsize = AtomicUsize::new(usize::MAX);

fn with_stingy_driver(backend: &Backend, case: impl FnOnce(Model)) {
    unsafe extern "C" fn create(
        out: *mut CUmemGenericAllocationHandle,
        bytes: usize,
        properties: *const CUmemAllocationProp,
        flags: u64,
    ) -> CUresult {
        drop(DOOR.lock());
        match bytes <= MOST.load(Relaxed) {
            // SAFETY: the arguments are the caller's.
            true => unsafe { (REAL.get().unwrap().cuMemCreate)(out, bytes, properties, flags) },
            false => CUresult::OUT_OF_MEMORY,
        }
    }
    static ONE_CASE: Mutex<()> = Mutex::new(());
    let _alone = ONE_CASE.lock();
    MOST.store(usize::MAX, Relaxed);
    let real = REAL.get_or_init(|| internals::api(&backend.context));
    let driver = Box::leak(Box::new(Api { cuMemCreate: create, ..(*real).clone() }));
    let stream = spy::context(backend, driver).stream().unwrap();
    case(Model::on(backend, Heap::elastic(&stream, 1024 * MIB).unwrap()));
}

fn a_full_device_gives_nulls_only_while_it_is_full(backend: &Backend) {
    with_stingy_driver(backend, |mut model| {
        let (capacity, size) = (model.heap.capacity(), 8192);
        MOST.store(0, Relaxed);
        model.allocate(vec![size; 700]);
        assert_eq!((model.live.len() as u64, model.heap.capacity()), (capacity / size, capacity));
        model.check();
        // Small steps still serve, and a request that they cannot serve stops no other.
        MOST.store(2 << 20, Relaxed);
        let blocks = model.allocate([100 * MIB].into_iter().chain([size; 700]));
        assert!(blocks[0].is_null() && !has_null(&blocks[1..]));
        MOST.store(usize::MAX, Relaxed);
        assert!(!has_null(&model.allocate([20 * MIB])));
        model.check();
    });
}

fn a_host_that_does_not_answer_is_waited_for_once(backend: &Backend) {
    with_stingy_driver(backend, |mut model| {
        let shut = DOOR.lock();
        // A wait for each of these would take minutes.
        let refused = model.serve(&[Request::plain(8 * MIB); 100], 1, [1; 3]);
        assert_eq!((refused, model.failed_requests), (vec![DevicePtr::NULL; 100], 100));
        assert!(!has_null(&model.allocate([100])));
        model.check();
        drop(shut);
        while model.heap.capacity() < 8 * MIB {
            std::thread::yield_now();
        }
        model.grow(0);
        assert!(!has_null(&model.allocate([8 * MIB, 8 * MIB])));
        model.check();
    });
}

fn a_peer_is_let_in_once_and_a_missing_one_is_named(backend: &Backend) {
    let mut model = Model::elastic(backend, 64 * MIB);
    model.allocate([10]);
    // A GPU may have no peer but itself.
    let other = Backend::simulated(0).unwrap();
    let peer = scaled(backend, 0, Library::new(&other).device() as u32);
    (0..2).for_each(|_| model.heap.allow_peer(peer).unwrap());
    assert_error(model.heap.allow_peer(u32::MAX), &["4294967295"]);
    assert!(!has_null(&model.allocate([5 * MIB])));
    model.check();
}

fn under_the_sanitizer_it_starts_with_what_it_can_get(backend: &Backend) {
    const SIGN: &str = "NV_SANITIZER_INJECTION_PORT_BASE";
    if env::var_os(SIGN).is_none() {
        let mut again = Command::new(env::current_exe().unwrap());
        let run = again.arg("elastic::under_the_sanitizer").env(SIGN, "1").output().unwrap();
        return assert!(text(&run).contains("ok. 1 passed"), "{}", text(&run));
    }
    let stream = backend.context.stream().unwrap();
    let heap = Heap::elastic(&stream, 64 * MIB).unwrap();
    assert_eq!(heap.capacity(), heap.max_capacity());
    assert!(Heap::growable(&stream, 0, 64 * MIB).unwrap().capacity() < 8 * MIB);
    with_stingy_driver(backend, |model| {
        MOST.store(100 << 20, Relaxed);
        let heap = Heap::elastic(model.heap.stream(), 1024 * MIB).unwrap();
        assert!((45 * MIB..105 * MIB).contains(&heap.capacity()), "{heap:?}");
    });
}

/// The drop-in may have to make one during a capture, which such a wait would spoil.
fn making_it_waits_for_no_other_stream(backend: &Backend) {
    let waits = || spy::LOG.with_borrow(|log| log.context_waits);
    let context = spy::context(backend, spy::driver(backend));
    let heap = Heap::elastic(&context.stream().unwrap(), 64 * MIB).unwrap();
    assert_eq!(waits(), 0);
    drop(heap);
    assert_ne!(waits(), 0);
}

fn a_graph_makes_it_grow(backend: &Backend) {
    let (library, count) = (Library::new(backend), scaled(backend, 1 << 20, 1_u32 << 10));
    let stream = library.lend();
    let job =
        Loaded::of(backend, &RAGGED, Heap::builder(0).elastic(1024 * MIB).build(&stream).unwrap());
    let column = stream.zeroed(count as usize).unwrap();
    let graph =
        library.capture(|| job.launch("ragged", count / 256, 256, &[&column, &count])).unwrap();
    for _ in 0..2 {
        graph.replay();
        assert_ragged(&job.heap, &column);
        job.heap.shrink_to(0).unwrap();
        assert_eq!(job.heap.capacity(), 0);
    }
}

fn a_queued_free_is_captured_and_counts_a_bad_address(backend: &Backend) {
    let library = Library::new(backend);
    let heap = Heap::elastic(&library.lend(), 64 * MIB).unwrap();
    let [first, second] = [10, 5 * MIB].map(|size| heap.allocate(size).unwrap());
    heap.enqueue_free(&backend.context.stream().unwrap(), first).unwrap();
    assert_eq!(heap.stats().unwrap().live_bytes, 5 * MIB);
    let graph = library.capture(|| heap.enqueue_free(heap.stream(), second).unwrap()).unwrap();
    for (live_blocks, bad_frees) in [(1, 0), (0, 0), (0, 1)] {
        let stats = heap.stats().unwrap();
        assert_eq!((stats.live_blocks, stats.faults.bad_frees), (live_blocks, bad_frees));
        graph.replay();
    }
}

fn it_holds_only_the_memory_in_use(backend: &Backend) {
    let simulator = backend.simulator.as_ref().unwrap();
    let (stream, held) = (backend.context.stream().unwrap(), || simulator.allocated_bytes() as u64);
    drop(Heap::elastic(&stream, MIB).unwrap());
    let before = (held(), simulator.open_handles());
    let heap = Heap::elastic(&stream, 40 << 30).unwrap();
    let new = held();
    assert!(new - before.0 < 10 * MIB, "{new}");
    heap.free(heap.allocate(100 * MIB).unwrap()).unwrap();
    assert!((100 * MIB..110 * MIB).contains(&(held() - new)));
    // The simulated device has 16 GiB.
    assert_error(heap.allocate(20 << 30), &["no room"]);
    heap.shrink_to(2 * MIB).unwrap();
    assert_eq!(held(), new);
    drop(heap);
    assert_eq!((held(), simulator.open_handles()), before);
}

fn a_failure_at_any_call_loses_nothing(backend: &Backend) {
    let simulator = backend.simulator.as_ref().unwrap();
    let mut model = Model::elastic(backend, 16 * unit(backend));
    model.allocate([10, 5000]);
    for call in 1.. {
        let failing = simulator.calls() + call;
        simulator.fail_call(failing);
        let heap = &model.heap;
        let _ = heap.grow(2 * unit(backend)).and_then(|()| heap.shrink_to(0));
        let ended_first = simulator.calls() < failing;
        simulator.fail_call(0);
        let filling = model.allocate(vec![4000; 150]);
        assert!(!has_null(&filling));
        model.check();
        model.release(&filling);
        model.shrink_to(0);
        if ended_first {
            assert!(call > 40);
            break;
        }
    }
}

//! Heaps that grow, and give memory back.

use crate::foreign::{ragged_row, Library};
use crate::harness::{assert_error, scaled, MIB};
use crate::RAGGED;
use cuheap::support::Backend;
use cuheap::{DevicePtr, Error, Heap};
use cuheap_model::{Model, Request};

cases! {
    Nothing: [
        a_job_that_ran_out_grows_and_runs_again,
        no_block_moves_and_the_largest_heap_equals_a_fixed_one,
        unused_memory_goes_back_around_the_live_blocks,
        a_large_block_gets_its_new_pages_in_one_stretch,
        a_heap_that_was_found_full_serves_from_its_new_pages,
        a_heap_far_below_its_maximum_has_pages_for_every_class,
        a_heap_that_was_found_full_serves_after_it_has_shrunk,
        growing_too_far_changes_nothing,
        a_pointer_to_an_absent_page_is_no_block,
    ],
    OwnProcess: [a_graph_from_before_uses_the_new_room],
    Simulator: [the_device_holds_only_the_memory_in_use, a_change_that_fails_at_any_call_loses_nothing],
}

/// The driver's unit of memory.
fn step(backend: &Backend) -> u64 {
    scaled(backend, 2 * MIB, 64 << 10)
}

fn a_job_that_ran_out_grows_and_runs_again(backend: &Backend) {
    let (stream, count) = (backend.context.stream().unwrap(), scaled(backend, 1_000_000, 4000_u32));
    let heap = Heap::growable(&stream, 1, 256 * step(backend)).unwrap();
    let kernel = backend.load(&heap, &RAGGED).unwrap().kernel("ragged").unwrap();
    let column = stream.zeroed::<DevicePtr>(count as usize).unwrap();
    let mut runs = 0;
    let rows = loop {
        // SAFETY: the kernel takes a column and its length.
        unsafe { kernel.launch(&stream, count / 64 + 1, 64, &[&column, &count]) }.unwrap();
        runs += 1;
        match heap.drain_rows::<u8>(column.column(0)) {
            Err(Error::OutOfMemory { faults, capacity, .. }) => {
                assert_eq!(capacity, heap.capacity());
                heap.reset().unwrap();
                heap.grow(faults.failed_bytes * 2).unwrap();
            }
            other => break other.unwrap(),
        }
    };
    assert_eq!(runs, 2);
    assert!((0..).zip(rows.iter()).all(|(t, row)| row == Some(&ragged_row(t)[..])));
    assert_eq!((rows.len(), heap.stats().unwrap().live_blocks), (count as usize, 0));
}

fn no_block_moves_and_the_largest_heap_equals_a_fixed_one(backend: &Backend) {
    let max_bytes = 20 * step(backend) + 12_345;
    let mut model = Model::growable(backend, 0, max_bytes);
    assert_eq!(model.allocate([1]), [DevicePtr::NULL]);
    while model.heap.capacity() < model.heap.max_capacity() {
        model.grow(1);
        model.allocate([0, 100, 3000, step(backend) / 3]);
        model.check();
    }
    assert_eq!(model.heap.capacity(), Model::new(backend, max_bytes).heap.capacity());
    model.reset();
    assert!(!model.allocate([model.heap.capacity()])[0].is_null());
    model.check();
}

fn unused_memory_goes_back_around_the_live_blocks(backend: &Backend) {
    let step = step(backend);
    let mut model = Model::growable(backend, 30 * step, 64 * step);
    let mut blocks = model.allocate(vec![step / 4; 100]);
    blocks.sort();
    model.release(&blocks[1..99]);
    // This leaves slabs that only a cursor holds.
    let small = model.allocate([16, 500]);
    model.release(&small);

    model.shrink_to(10 * step);
    assert!(model.heap.capacity() < 11 * step);
    model.shrink_to(0);
    assert!(model.heap.capacity() <= 4 * step, "{}", model.heap.capacity());
    model.check();
    let inspection = model.heap.inspect().unwrap();
    assert_eq!(inspection.free_bytes(), model.heap.capacity() - step / 2);
    assert!(inspection.largest_free_run() < 2 * step);
    assert!(inspection.blocks().iter().map(|block| &block.address).eq(model.live.keys()));

    model.drain(false);
    model.shrink_to(0);
    assert_eq!((model.heap.capacity(), model.allocate([1])[0]), (0, DevicePtr::NULL));
    assert!(model.heap.inspect().unwrap().svg().contains("of 0 B"));
    model.check();
}

fn a_large_block_gets_its_new_pages_in_one_stretch(backend: &Backend) {
    let step = step(backend);
    let mut model = Model::growable(backend, 6 * step, 64 * step);
    let mut blocks = model.allocate(vec![step; 5]);
    blocks.sort();
    model.release(&blocks[..4]);
    model.shrink_to(0);
    model.grow(10 * step);
    assert!(!model.allocate([10 * step])[0].is_null());
    model.check();
}

/// No reset comes between, and the second time the new pages lie below those in use.
fn a_heap_that_was_found_full_serves_from_its_new_pages(backend: &Backend) {
    let step = step(backend);
    let mut model = Model::growable(backend, 4 * step, 64 * step);
    let size = step / 32;
    let fill = |model: &mut Model| {
        model.allocate(vec![size; (model.heap.capacity() / size) as usize + 40]);
        assert_eq!(model.live.len() as u64, model.heap.capacity() / size);
        model.check_counts();
    };
    fill(&mut model);
    let low = Vec::from_iter(model.live.keys().copied());
    model.grow(2 * step);
    fill(&mut model);
    model.release(&low);
    model.shrink_to(0);
    fill(&mut model);
    model.grow(step);
    fill(&mut model);
    model.check();
}

/// Were each SM to open slabs of its own, the first classes would take all the pages.
fn a_heap_far_below_its_maximum_has_pages_for_every_class(backend: &Backend) {
    let mut model = Model::growable(backend, 4 * MIB, 512 * MIB);
    for _ in 0..2 {
        for size in (16..=256).step_by(16) {
            model.serve(&[Request::plain(size); 200], 200, [4, 1, 1]);
        }
        assert_eq!(model.failed_requests, 0);
        model.release_all();
        model.grow(64 * MIB);
        model.check();
        model.shrink_to(4 * MIB);
        model.check();
    }
}

/// Shrinking leaves stripes idle that had run out of pages.
fn a_heap_that_was_found_full_serves_after_it_has_shrunk(backend: &Backend) {
    let mut model = Model::growable(backend, 6_000_000, 6_000_000);
    assert!(model.allocate(vec![2048; 4000]).contains(&DevicePtr::NULL));
    model.release_all();
    model.shrink_to(1_500_000);
    assert!(!model.serve(&[Request::plain(2048); 256], 256, [8, 1, 1]).contains(&DevicePtr::NULL));
    model.check();
}

fn growing_too_far_changes_nothing(backend: &Backend) {
    let stream = backend.context.stream().unwrap();
    assert_error(Heap::growable(&stream, 2 * MIB, MIB), &["2097152", "maximum of 1048576"]);
    assert_error(Heap::growable(&stream, 0, u64::MAX), &["a heap has from"]);
    for heap in [Heap::new(&stream, MIB), Heap::growable(&stream, MIB, 64 * MIB)] {
        let heap = heap.unwrap();
        let (capacity, room) = (heap.capacity(), heap.max_capacity() - heap.capacity());
        for bytes in [room + 1, u64::MAX] {
            assert_error(heap.grow(bytes), &[&format!("by {bytes} bytes, but only by {room}")]);
        }
        heap.shrink_to(u64::MAX).unwrap();
        assert_eq!(heap.capacity(), capacity);
        heap.grow(room).unwrap();
        assert_eq!(heap.capacity(), heap.max_capacity());
    }
}

fn a_pointer_to_an_absent_page_is_no_block(backend: &Backend) {
    let mut model = Model::growable(backend, step(backend), 64 * step(backend));
    let absent = model.allocate([40])[0].offset(40 * step(backend));
    model.release(&[absent]);
    model.read(absent, 1);
    model.free(absent);
    model.pack_rows(&[absent], false, true);
    assert_eq!(model.bad_frees, 1);
    model.check();
}

fn a_graph_from_before_uses_the_new_room(backend: &Backend) {
    let library = Library::new(backend);
    let stream = library.lend();
    let heap = Heap::growable(&stream, 0, 64 * MIB).unwrap();
    let kernel = backend.load(&heap, &RAGGED).unwrap().kernel("ragged").unwrap();
    let column = stream.zeroed::<DevicePtr>(64).unwrap();
    // SAFETY: the kernel takes a column and its length, and the graph is dropped first.
    let graph =
        library.capture(|| unsafe { kernel.launch(&stream, 1, 64, &[&column, &64_u32]) }.unwrap());
    heap.grow(4 * MIB).unwrap();
    graph.unwrap().replay();
    let rows = heap.drain_rows::<u8>(column.column(0)).unwrap();
    assert_eq!(rows.get(63), Some(&ragged_row(63)[..]));
}

fn the_device_holds_only_the_memory_in_use(backend: &Backend) {
    let held = || backend.simulator.as_ref().unwrap().allocated_bytes() as u64;
    let (stream, before) = (backend.context.stream().unwrap(), held());
    let heap = Heap::growable(&stream, 0, 1024 * MIB).unwrap();
    let empty = held() - before;
    assert!(empty < 4 * MIB, "{empty}");
    heap.grow(100 * MIB).unwrap();
    assert!((100 * MIB..110 * MIB).contains(&(held() - before - empty)));
    heap.shrink_to(0).unwrap();
    assert_eq!(held() - before, empty);

    let huge = Heap::growable(&stream, 0, 64 << 30).unwrap();
    let empty = held();
    assert!(matches!(huge.grow(32 << 30), Err(Error::AllocationFailed { .. })));
    assert_eq!((huge.capacity(), held()), (0, empty));
}

fn a_change_that_fails_at_any_call_loses_nothing(backend: &Backend) {
    let (simulator, step) = (backend.simulator.as_ref().unwrap(), step(backend));
    let mut model = Model::growable(backend, step, 8 * step);
    model.allocate([10, 5000]);
    for call in 1.. {
        let failing = simulator.calls() + call;
        simulator.fail_call(failing);
        let _ = model.heap.grow(2 * step).and_then(|()| model.heap.shrink_to(2 * step));
        let ended_first = simulator.calls() < failing;
        simulator.fail_call(0);
        // Every page that the heap hands out has memory.
        let mut filling = model.allocate(vec![4000; 8 * step as usize / 4000]);
        model.check();
        filling.retain(|block| !block.is_null());
        model.release(&filling);
        model.shrink_to(0);
        if ended_first {
            assert!(call > 40);
            break;
        }
    }
}

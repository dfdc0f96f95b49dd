//! Running out: null comes promptly, and only when there is no room.

use crate::harness::{assert_error, scaled, MIB};
use cuheap::support::Backend;
use cuheap::{internals, DevicePtr, Error};
use cuheap_model::{Model, Request};

cases! {
    Nothing: [
        every_request_on_a_small_heap_is_served_or_counted,
        a_drain_after_a_failed_request_frees_nothing_unless_allowed,
        the_last_slots_go_to_some_of_the_lanes_that_ask,
        a_crowd_gets_as_many_blocks_as_one_thread,
        each_fill_reaches_a_fresh_heaps_count,
        pages_that_only_cursors_hold_are_given_up,
        no_slot_is_refused_while_another_class_has_a_spare_page,
        a_small_block_takes_a_larger_slot_when_nothing_else_is_left,
        a_block_freed_on_a_full_heap_can_be_had_again_at_once,
        holes_too_few_to_list_their_slabs_are_all_served,
        neighbours_who_free_at_once_each_find_room_again,
        those_who_empty_a_slab_together_each_find_room_again,
        no_span_is_refused_for_a_slab_that_nobody_uses,
        scattered_free_pages_serve_every_run_that_fits,
        holes_are_filled_before_new_pages,
        churn_at_low_occupancy_never_fails,
        a_thousand_rounds_do_not_grow_anything,
    ],
}

fn served(blocks: &[DevicePtr]) -> u64 {
    blocks.iter().filter(|block| !block.is_null()).count() as u64
}

/// Asks for more blocks of one size than fit, and gives the number that did.
fn fill(model: &mut Model, size: u64) -> u64 {
    served(&model.allocate(vec![size; (model.heap.capacity() / size) as usize + 40]))
}

fn every_request_on_a_small_heap_is_served_or_counted(backend: &Backend) {
    let (count, bytes) = scaled(backend, (1_000_000, 8 * MIB), (60_000, 2 * MIB));
    let mut model = Model::new(backend, bytes);
    let successes = served(&model.allocate(vec![64; count]));
    assert_eq!(successes, model.heap.capacity() / 64);
    assert_eq!(successes + model.heap.stats().unwrap().faults.failed_requests, count as u64);
    model.check();
}

fn a_drain_after_a_failed_request_frees_nothing_unless_allowed(backend: &Backend) {
    let mut model = Model::new(backend, MIB);
    let blocks = model.allocate([100, 2 * MIB, 2 * MIB]);
    let column = model.stream.upload(&blocks).unwrap();
    let parts = ["2 requests for 4194304 bytes", "nothing was freed"];
    assert!(matches!(assert_error(model.heap.drain(), &parts), Error::OutOfMemory { .. }));
    assert_error(model.heap.drain_rows::<u8>(column.column(0)), &parts);
    model.drain_on_device(None, false, [0, 0]);
    model.check();
    model.pack_rows(&blocks, true, true);
    assert!(model.live.is_empty());
    model.drain(false);
}

fn the_last_slots_go_to_some_of_the_lanes_that_ask(backend: &Backend) {
    let mut model = Model::new(backend, MIB);
    fill(&mut model, 256);
    for spare in [1, 5, 45] {
        model.release(&Vec::from_iter(model.live.keys().copied().step_by(37).take(spare)));
        assert_eq!(served(&model.allocate([256; 64])), spare as u64);
        model.check();
    }
}

fn a_crowd_gets_as_many_blocks_as_one_thread(backend: &Backend) {
    for bytes in [4 * MIB, 64 * MIB] {
        let mut model = Model::new(backend, bytes);
        let requests = vec![Request::plain(8192); (bytes / 8192) as usize];
        let alone = served(&model.serve(&requests, 1, [1; 3]));
        model.reset();
        assert_eq!(fill(&mut model, 8192), alone);
        assert_eq!(alone, model.heap.capacity() / 8192);
        model.check_counts();
    }
}

fn each_fill_reaches_a_fresh_heaps_count(backend: &Backend) {
    let (bytes, large) = scaled(backend, (8 * MIB, MIB), (MIB, MIB / 16));
    let mut model = Model::new(backend, bytes);
    let capacity = model.heap.capacity();
    for size in [16, large, capacity - 100, 16] {
        assert_eq!(fill(&mut model, size), capacity / size, "{size}");
        model.release_all();
        model.check();
    }
}

fn pages_that_only_cursors_hold_are_given_up(backend: &Backend) {
    let mut model = Model::new(backend, 4_000_000);
    for size in [model.heap.capacity(), 2048] {
        model.allocate((0..1000).map(|lane| lane * 2 % 1024));
        model.release_all();
        assert_eq!(fill(&mut model, size), model.heap.capacity() / size);
        model.check_counts();
        model.reset();
    }
}

/// The class's own cursors come and go while those of others hold the last pages. The model fails a
/// null for which there was room.
fn no_slot_is_refused_while_another_class_has_a_spare_page(backend: &Backend) {
    let mut model = Model::new(backend, 2_000_000);
    for _ in 0..100 {
        model.allocate((0..200).map(|lane| lane * 10 % 1024));
        model.release_all();
        assert_eq!(fill(&mut model, 2048), model.heap.capacity() / 2048);
        model.reset();
    }
}

fn a_small_block_takes_a_larger_slot_when_nothing_else_is_left(backend: &Backend) {
    let mut model = Model::new(backend, MIB);
    fill(&mut model, 320);
    let freed: Vec<_> = model.live.keys().copied().step_by(50).take(9).collect();
    model.release(&freed);
    assert_eq!(model.serve(&[Request::aligned(1, 128)], 1, [1; 3]), [DevicePtr::NULL]);
    assert_eq!(served(&model.allocate([0, 1, 16, 17, 100, 200, 255, 256, 257, 300])), 9);
    model.check();
}

fn a_block_freed_on_a_full_heap_can_be_had_again_at_once(backend: &Backend) {
    let mut model = Model::new(backend, scaled(backend, 8 * MIB, 2_000_000));
    let (_, page) = internals::arena(&model.heap);
    for (size, step) in [(128, 3), (1024, 1), (page / 2, 1), (page, 2)] {
        fill(&mut model, size);
        model.renew(
            &Vec::from_iter(
                model.live.keys().copied().step_by(step).take(scaled(backend, 4000, 300)),
            ),
            6,
            64,
        );
        model.check_counts();
        model.reset();
    }
}

fn holes_too_few_to_list_their_slabs_are_all_served(backend: &Backend) {
    let mut model = Model::new(backend, scaled(backend, 32 * MIB, MIB));
    // No request fails, so the first holes are in slabs that no survey has seen.
    let count = model.heap.capacity() / 16;
    assert_eq!(served(&model.allocate(vec![16; count as usize / 2])), count / 2);
    for step in [300, 47] {
        let holes = Vec::from_iter(model.live.keys().copied().step_by(step));
        model.release(&holes);
        let room = count - model.live.len() as u64;
        assert_eq!(served(&model.allocate(vec![16; room as usize + 40])), room);
        model.check_counts();
    }
}

fn neighbours_who_free_at_once_each_find_room_again(backend: &Backend) {
    let mut model = Model::new(backend, 128 << 10);
    fill(&mut model, 256);
    // One slab has all the room that there is, and is listed and taken again in every round.
    for threads in [2, 3] {
        model.renew(&Vec::from_iter(model.live.keys().copied().take(threads)), 10_000, 1);
        model.check();
    }
}

/// The slab keeps emptying, at times before it has been listed, and its page is all that there is.
fn those_who_empty_a_slab_together_each_find_room_again(backend: &Backend) {
    let mut model = Model::new(backend, 128 << 10);
    let (_, page) = internals::arena(&model.heap);
    fill(&mut model, page / 16);
    // Whether two warps fall into step depends on the launch.
    for _ in 0..40 {
        model.renew(&Vec::from_iter(model.live.keys().copied().take(16)), 500, 15);
    }
    model.check();
}

/// Cursors wake and take pages while spans search. The model fails a null for which there was room.
fn no_span_is_refused_for_a_slab_that_nobody_uses(backend: &Backend) {
    let mut model = Model::new(backend, 4_000_000);
    let request = |lane| match lane {
        ..256 => Request::plain(240),
        256..284 => Request::aligned(13, 8192),
        _ => Request::aligned(13, 65536),
    };
    let requests = Vec::from_iter((0..367_u32).map(request));
    for _ in 0..100 {
        assert!(model.serve(&requests, 367, [96, 1, 1]).contains(&DevicePtr::NULL));
        model.reset();
    }
}

fn scattered_free_pages_serve_every_run_that_fits(backend: &Backend) {
    let mut model = Model::new(backend, 4_000_000);
    let (_, page) = internals::arena(&model.heap);
    let pages = fill(&mut model, page);
    // Runs of three free pages, some of them across two words of the pool's bitmap.
    let all = model.live.keys().copied().take(pages as usize / 5 * 5);
    model.release(&Vec::from_iter(
        all.enumerate().filter(|(i, _)| i % 5 < 3).map(|(_, block)| block),
    ));
    assert_eq!(served(&model.allocate([3 * page + 1; 70])), 0);
    assert_eq!(fill(&mut model, 3 * page), pages / 5);
    model.check();
}

fn holes_are_filled_before_new_pages(backend: &Backend) {
    // On the simulator's small heap, one refill is an eighth of all the requests.
    let trials = Vec::from_iter((0..scaled(backend, 1, 6)).map(|_| refill_holes(backend)));
    assert!(trials.iter().sum::<f64>() >= 0.9 * trials.len() as f64, "{trials:?}");
}

/// Frees a random half of some blocks and asks for as many. Gives the share that land in the holes.
fn refill_holes(backend: &Backend) -> f64 {
    let mut model = Model::new(backend, scaled(backend, 256 * MIB, 2_000_000));
    let blocks = model.allocate(vec![64; scaled(backend, 1 << 19, 1 << 13)]);
    let mut holes: Vec<_> = (0..)
        .zip(blocks)
        .filter(|(i, _)| cuheap::support::pattern::mix(*i).is_multiple_of(2))
        .map(|(_, b)| b)
        .collect();
    model.release(&holes);
    holes.sort();
    let reused = model
        .allocate(vec![64; holes.len()])
        .iter()
        .filter(|block| holes.binary_search(block).is_ok())
        .count();
    model.check();
    reused as f64 / holes.len() as f64
}

fn churn_at_low_occupancy_never_fails(backend: &Backend) {
    // Each set of threads holds a tenth of the heap.
    let rounds = scaled(backend, 300, 60);
    Model::new(backend, MIB).churn([2, 25], rounds, [16, 4096]);
    Model::new(backend, MIB).churn([4, 100], rounds, [1, 512]);
    Model::new(backend, 8 * MIB).churn([8, 1], rounds, [1, 200_000]);
    Model::new(backend, 16 * MIB).churn([8, 100], rounds / 4, [16, 4096]);
}

fn a_thousand_rounds_do_not_grow_anything(backend: &Backend) {
    let mut model = Model::new(backend, 128 << 10);
    let usage = || match &backend.simulator {
        Some(simulator) => (simulator.open_handles(), simulator.allocated_bytes()),
        None => (0, 0),
    };
    let mut before = usage();
    // Each round takes half of the heap, so a leak would soon show as a null.
    for round in 0..scaled(backend, 1000, 150) {
        for finish in 0..3 {
            let blocks = model.allocate([16, 700, 20_000, 30_000]);
            assert_eq!(served(&blocks), 4);
            match finish {
                0 => model.drain(false),
                1 => model.pack_rows(&blocks, false, true),
                _ => model.reset(),
            }
        }
        assert!(round == 0 || usage() == before);
        before = usage();
    }
    assert_eq!(fill(&mut model, 4096), model.heap.capacity() / 4096);
}

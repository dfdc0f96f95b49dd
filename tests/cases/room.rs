//! The host's count of the blocks that still fit.

use crate::harness::{scaled, Loaded, MIB};
use crate::FAULTS;
use cuheap::support::pattern::mix;
use cuheap::support::Backend;
use cuheap::{DevicePtr, Heap};

cases! {
    Nothing: [
        on_a_new_heap_it_is_within_a_tenth,
        on_a_fragmented_heap_it_misses_at_most_a_slab_or_span_in_each_run,
        it_does_not_count_on_wide_slabs_where_narrow_ones_come_within_a_tenth,
        a_run_that_only_a_survey_finds_still_becomes_wide_slabs,
        single_pages_serve_a_class_that_prefers_wide_slabs,
        on_a_checked_heap_it_allows_for_the_guards,
    ],
}

fn make(it: &Loaded, count: u64, size: u32) -> Vec<DevicePtr> {
    let rows = it.stream.zeroed::<DevicePtr>(count as usize).unwrap();
    let (whole, rest) = (count as u32 / 256, count as u32 % 256);
    for (grid, block, first) in [(whole, 256, 0), (1, rest, count - u64::from(rest))] {
        if grid * block != 0 {
            it.launch(
                "user::make",
                grid,
                block,
                &[&rows.address().offset(8 * first), &size, &16_u32],
            );
        }
    }
    rows.to_vec().unwrap()
}

fn free(it: &Loaded, blocks: &[DevicePtr]) {
    it.heap.pack(it.stream.upload(blocks).unwrap().column(0)).discard().unwrap();
}

/// Takes what is promised, and then all the rest. It leaves the heap with the blocks that it had.
fn assert_room(it: &Loaded, size: u32, allowance: u64) {
    let promised = it.heap.room_for(size.into()).unwrap();
    let mut blocks = make(it, promised, size);
    // If room is left, the nulls were false. Otherwise the promise was too high.
    let nulls = blocks.iter().filter(|block| block.is_null()).count();
    assert!(
        nulls == 0,
        "{nulls} of {promised} blocks of {size} bytes are null, and there is room for {}",
        it.heap.room_for(size.into()).unwrap()
    );
    blocks.extend(make(it, promised / 2 + 8, size).into_iter().filter(|block| !block.is_null()));
    let fitting = blocks.len() as u64;
    assert!(
        10 * (promised + allowance) >= 9 * fitting,
        "{fitting} blocks of {size} bytes fit, not {promised}"
    );
    assert_eq!(it.heap.room_for(size.into()).unwrap(), 0);
    free(it, &blocks);
}

fn sizes(backend: &Backend) -> Vec<u32> {
    let small = scaled(backend, &[16, 100, 1000][..], &[]);
    [
        small,
        &[
            7000,
            14_000,
            24_000,
            40_000,
            65_536,
            66_000,
            100_000,
            200_000,
            300_000,
            1 << 20,
            9 << 20,
        ],
    ]
    .concat()
}

fn on_a_new_heap_it_is_within_a_tenth(backend: &Backend) {
    let it = Loaded::new(backend, &FAULTS, scaled(backend, 512, 48) * MIB);
    for size in sizes(backend).into_iter().chain([it.heap.capacity() as u32 / 3]) {
        assert_room(&it, size, 0);
    }
    let counts = [0, 1, u64::MAX - it.heap.capacity()]
        .map(|more| it.heap.room_for(it.heap.capacity() + more).unwrap());
    assert_eq!(counts, [1, 0, 0]);
}

/// About one page in so many is `kept`, by a block of half its size.
fn fragmented(backend: &Backend, kept: u64) -> Loaded {
    let it = Loaded::new(backend, &FAULTS, scaled(backend, 512, 48) * MIB);
    let mut blocks = make(&it, it.heap.capacity() >> 15, 1 << 15);
    blocks.retain(|block| !mix((block.0 >> 15) % 100_003).is_multiple_of(2 * kept));
    free(&it, &blocks);
    it
}

fn on_a_fragmented_heap_it_misses_at_most_a_slab_or_span_in_each_run(backend: &Backend) {
    for kept in [3, 10, 40] {
        let it = fragmented(backend, kept);
        let runs = it.live_blocks() + 1;
        for size in sizes(backend) {
            let in_each = match size >> 10 {
                ..=32 => 0,
                33..=224 => 8,
                _ => 1,
            };
            assert_room(&it, size, runs * in_each);
        }
    }
}

/// Whether a run becomes a wide slab depends on the order of threads.
fn it_does_not_count_on_wide_slabs_where_narrow_ones_come_within_a_tenth(backend: &Backend) {
    let it = fragmented(backend, 3);
    // A page holds four of either, but seven pages hold 32 of the first.
    assert_eq!(it.heap.room_for(14_000).unwrap(), it.heap.room_for(16_384).unwrap());
}

fn a_run_that_only_a_survey_finds_still_becomes_wide_slabs(backend: &Backend) {
    let it = Loaded::new(backend, &FAULTS, 48 * MIB);
    let mut pages = make(&it, it.heap.capacity() >> 16, 1 << 16);
    pages.sort_unstable();
    free(&it, &[&pages[..300], &pages[301..611]].concat());
    // This span fits only the upper run, and leaves the rover beyond the lower one.
    assert_eq!(make(&it, 1, 310 << 16), [pages[301]]);
    assert_eq!(make(&it, 1, 24_000), [pages[0]]);
    // Its slab has three pages, which hold eight such blocks. One page holds only two.
    assert_eq!([297, 298].map(|left| it.heap.room_for(left << 16).unwrap()), [1, 0]);
}

/// A heap that can grow has a long run of absent pages too, which it does not need.
fn single_pages_serve_a_class_that_prefers_wide_slabs(backend: &Backend) {
    for most in [48 * MIB, 256 * MIB] {
        let heap = Heap::builder(48 * MIB).elastic(most).build(&backend.context.stream().unwrap());
        let it = Loaded::of(backend, &FAULTS, heap.unwrap());
        let mut pages = make(&it, it.heap.capacity() >> 16, 1 << 16);
        pages.retain(|page| (page.0 >> 16) % 2 == 0);
        free(&it, &pages);
        assert_eq!(it.heap.room_for(24_000).unwrap(), 2 * pages.len() as u64);
        assert!(pages.contains(&make(&it, 1, 24_000)[0]));
    }
}

fn on_a_checked_heap_it_allows_for_the_guards(backend: &Backend) {
    let heap = Heap::builder(MIB).checked().build(&backend.context.stream().unwrap()).unwrap();
    let it = Loaded::of(backend, &FAULTS, heap);
    [192, 4096].into_iter().for_each(|size| assert_room(&it, size, 0));
}

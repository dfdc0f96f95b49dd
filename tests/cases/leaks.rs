//! Leaks that can be told from live data.

use crate::harness::{scaled, Loaded, MIB};
use crate::FAULTS;
use cuheap::support::Backend;
use cuheap::{DevicePtr, Heap};

cases! {
    Nothing: [
        only_blocks_that_no_root_reaches_are_listed,
        a_cycle_leaks_and_a_long_list_does_not,
        a_checked_heap_groups_them_by_kernel,
    ],
}

fn only_blocks_that_no_root_reaches_are_listed(backend: &Backend) {
    let (it, threads) =
        (Loaded::new(backend, &FAULTS, 64 * MIB), scaled(backend, 200_000, 2000_u32));
    let (heads, kept) = (
        it.stream.zeroed::<DevicePtr>(threads as usize).unwrap(),
        it.module.global("kept").unwrap(),
    );
    it.launch("link", threads / 100, 100, &[&heads, &5_u32, &200_u32]);
    let count = |roots: &[_]| it.heap.find_leaks(roots).unwrap().blocks().len() as u32;
    assert_eq!(count(&[]), 5 * threads);
    assert_eq!(count(&[(&heads).into()]), 5 * threads / 200);
    let leaks = it.heap.find_leaks(&[(&heads).into(), (&kept).into()]).unwrap();
    assert_eq!(leaks.blocks().len() as u32, 5 * threads / 200 - 5);

    // Freeing them all leaves every list whole.
    let leaked = Vec::from_iter(leaks.blocks().iter().map(|block| block.address));
    it.heap.pack(it.stream.upload(&leaked).unwrap().column(0)).discard().unwrap();
    let blocks = it.heap.snapshot().unwrap();
    let next = |at: &DevicePtr| {
        Some(blocks.resolve::<DevicePtr>(DevicePtr(at.0.checked_sub(12)?)).unwrap()[0])
    };
    for head in heads.to_vec().unwrap().into_iter().filter(|head| !head.is_null()) {
        assert_eq!(std::iter::successors(Some(head), next).count(), 6);
    }
    assert_eq!(
        it.heap.find_leaks(&[(&heads).into(), (&kept).into()]).unwrap().to_string(),
        "no block has leaked"
    );
}

fn a_cycle_leaks_and_a_long_list_does_not(backend: &Backend) {
    let it = Loaded::new(backend, &FAULTS, 16 * MIB);
    let (head, kept) =
        (it.stream.zeroed::<DevicePtr>(1).unwrap(), it.module.global("kept").unwrap());
    it.launch("link", 1, 1, &[&head, &scaled(backend, 100_000, 20_000_u32), &1_u32]);
    let mut pair = [8, 100_000].map(|size| it.heap.allocate(size).unwrap());
    it.heap.write(pair[0], &pair[1..]).unwrap();
    it.heap.fill(pair[1], pair[0], 12_500).unwrap();
    pair.sort();
    let leaks = it.heap.find_leaks(&[(&kept).into()]).unwrap();
    assert!(leaks.blocks().iter().map(|block| block.address).eq(pair));
}

fn a_checked_heap_groups_them_by_kernel(backend: &Backend) {
    let heap = Heap::builder(4 * MIB).checked().build(&backend.context.stream().unwrap()).unwrap();
    let it = Loaded::of(backend, &FAULTS, heap);
    let rows = it.stream.zeroed::<DevicePtr>(64).unwrap();
    it.launch("user::make", 1, 10, &[&rows, &24_u32, &16_u32]);
    it.launch("link", 1, 64, &[&rows, &3_u32, &16_u32]);
    it.heap.allocate(5).unwrap();
    let text = it.heap.find_leaks(&[(&rows).into()]).unwrap().to_string();
    let totals = [
        "leaked by `link`: 12 blocks, 288 bytes",
        "leaked by `user::make`: 10 blocks, 240 bytes",
        "leaked by the host: 1 blocks, 5 bytes",
    ];
    assert!(text.lines().take(3).eq(totals), "{text}");
    assert!(it.heap.inspect().unwrap().leaks().starts_with("leaked by `link`: 192 blocks"));
}

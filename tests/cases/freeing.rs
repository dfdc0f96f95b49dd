//! One call of `free` in many slabs, and the retirement of those that it empties.

use crate::harness::MIB;
use cuheap::support::Backend;
use cuheap::DevicePtr;
use cuheap_model::Model;

cases! {
    Nothing: [
        slots_of_different_slabs_are_not_taken_for_neighbours,
        a_warp_that_empties_many_slabs_at_once_leaves_them_all_clean,
        a_slab_that_is_emptied_right_after_a_survey_retires,
    ],
}

const HEAP_BYTES: u64 = 8 * MIB;
const PAGE_BYTES: u64 = HEAP_BYTES / 512;

/// Fills about `count` pages, and gives the blocks of each, in order.
fn fill_pages(model: &mut Model, size: u64, count: u64) -> Vec<Vec<DevicePtr>> {
    let mut blocks = model.allocate(vec![size; (count * PAGE_BYTES / size) as usize]);
    blocks.sort_unstable();
    let pages = blocks.chunk_by(|a, b| a.0 / PAGE_BYTES == b.0 / PAGE_BYTES);
    pages.filter(|page| page.len() as u64 == PAGE_BYTES / size).map(Vec::from).collect()
}

fn slots_of_different_slabs_are_not_taken_for_neighbours(backend: &Backend) {
    let mut model = Model::new(backend, HEAP_BYTES);
    let slabs = fill_pages(&mut model, 256, 24);
    assert!(slabs.len() > 16);
    // Each warp frees a slot of the first slab, and the next slot of another.
    let mut pointers = vec![DevicePtr::NULL; 32 * slabs.len()];
    for (number, slab) in slabs.iter().enumerate().skip(1) {
        pointers[32 * number..][..2].copy_from_slice(&[slabs[0][2 * number], slab[2 * number + 1]]);
    }
    model.release(&pointers);
    model.check();
}

/// The slabs differ in their number of slots, and some lanes have none.
fn a_warp_that_empties_many_slabs_at_once_leaves_them_all_clean(backend: &Backend) {
    for lanes in [!0_u32, 0x7e5b_01fd, 0xaaaa_aaaa] {
        let mut model = Model::new(backend, HEAP_BYTES);
        let mut slabs = [fill_pages(&mut model, 16, 8), fill_pages(&mut model, 32, 64)].concat();
        slabs.sort_by_key(|slab| slab[0].0 / PAGE_BYTES % 3);
        let mut last = slabs.iter_mut().filter_map(Vec::pop);
        let mut pointers = Vec::new();
        for lane in (0..32).cycle() {
            let pointer = if lanes >> lane & 1 == 1 { last.next() } else { Some(DevicePtr::NULL) };
            let Some(pointer) = pointer else { break };
            pointers.push(pointer);
        }
        model.release(&slabs.concat());
        model.release(&pointers);
        model.check();
    }
}

/// The survey leaves the gate watched, so `free` cannot slip through it.
fn a_slab_that_is_emptied_right_after_a_survey_retires(backend: &Backend) {
    let mut model = Model::new(backend, HEAP_BYTES);
    let (block, capacity) = (model.allocate([100]), model.heap.capacity());
    assert!(model.allocate([capacity])[0].is_null());
    model.release(&block);
    assert!(!model.allocate([capacity])[0].is_null());
}

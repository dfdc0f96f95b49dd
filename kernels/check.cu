// The kernels that the host runs only on a checked heap.
#include "pack/sweep.cuh"

using namespace cuheap::detail;

KERNEL cuheap_check_blocks(Layout heap) { check_blocks(heap); }
KERNEL cuheap_let_go(Layout heap) { let_go(heap); }

// These two may run beside a user's kernels.
KERNEL cuheap_free_checked_block(Layout heap, const void *start) {
  if (grid_thread() == 0) heap_free(heap, start);
}

KERNEL cuheap_note_launch(Layout heap, u64 launch) {
  if (grid_thread() == 0) store(&heap.control->checks.value.launch, launch);
}

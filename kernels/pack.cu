// The kernels that the host runs on a heap. No other kernel uses the heap meanwhile.
//
//   the index   of all blocks: count_blocks, number_blocks, list_blocks
//               of rows: measure_rows, place_rows
//   the copy    copy_rows, or to the host copy_rows_warily and deliver_index
//   a drain     then free_rows or free_all; drain_all both copies and frees all blocks
//
// The host's other kernels have files of their own, since the driver takes seconds to compile them
// all, and few programs need them.
#include "pack/copy.cuh"
#include "pack/deliver.cuh"
#include "pack/describe.cuh"
#include "pack/free.cuh"
#include "pack/growth.cuh"
#include "pack/measure.cuh"
#include "pack/validate.cuh"

using namespace cuheap::detail;

DENSE_KERNEL(4) cuheap_count_blocks(Layout heap, Job job) { count_blocks(heap, job); }
KERNEL cuheap_number_blocks(Layout heap, Job job) { number_blocks(heap, job); }
DENSE_KERNEL(4) cuheap_list_blocks(Layout heap, Job job) { list_blocks(heap, job); }
DENSE_KERNEL(8) cuheap_measure_rows(Layout heap, Job job) { measure_rows(heap, job); }
DENSE_KERNEL(8) cuheap_place_rows(Layout heap, Job job) { place_rows(heap, job); }

DENSE_KERNEL(6) cuheap_copy_rows(Layout, Job job) {
  if (job.outcome->status == packed)
    copy_rows(Trusting(), job, job.outcome->rows, 0, job.outcome->bytes);
}

// The copy needs no record, so they can be wiped beside it.
DENSE_KERNEL(6) cuheap_drain_all(Layout heap, Job job) {
  const u32 pages = smaller(heap.control->totals.value.numbered, recorded_pages(heap));
  if (job.outcome->status != packed) return;
  if (!job.keep_faults) clear_faults(heap);
  wipe(heap, pages);
  job.all_blocks = true;
  copy_rows(Wiping(), job, job.outcome->rows, 0, job.outcome->bytes);
}

// The host has judged the outcome, and made the capacities the exact sizes.
DENSE_KERNEL(4) cuheap_copy_rows_warily(Layout heap, Job job) {
  copy_rows(Wary{heap}, job, job.row_capacity, job.first_byte, job.byte_capacity);
}

KERNEL cuheap_deliver_index(Layout heap, Delivery to) { deliver_index(heap, to); }

DENSE_KERNEL(8) cuheap_free_rows(Layout heap, const __grid_constant__ Freeing job) {
  free_rows(heap, job);
}

KERNEL cuheap_free_all(Layout heap, Job job) {
  if (!job.keep_faults) clear_faults(heap);
  wipe(heap, recorded_pages(heap));
}

KERNEL cuheap_reset(Layout heap) {
  clear_faults(heap);
  wipe(heap, recorded_pages(heap));
}

KERNEL cuheap_clear_faults(Layout heap) { clear_faults(heap); }
KERNEL cuheap_flush_cursors(Layout heap) { flush_each_cursor(heap); }
KERNEL cuheap_add_pages(Layout heap, Run run) { add_pages(heap, run); }
KERNEL cuheap_remove_pages(Layout heap, Run run) { remove_pages(heap, run); }
KERNEL cuheap_census(Layout heap, Census *census) { take_census(heap, census); }

// `block->start` holds the address to look up.
KERNEL cuheap_locate(Layout heap, Block *block) {
  if (grid_thread() == 0) *block = block_at(heap, block->start);
}

// This one may run beside a user's kernels.
KERNEL cuheap_free_block(Layout heap, const void *start) {
  if (grid_thread() == 0) release(heap, start, shape_at(heap, start), Freer::user);
}

KERNEL cuheap_describe(Layout heap, Description to) { describe(heap, to); }

KERNEL cuheap_audit_holders(Layout heap, Audited job) { audit_holders(heap, job); }
KERNEL cuheap_audit_pages(Layout heap, Audited job) { audit_pages(heap, job); }
KERNEL cuheap_audit_totals(Layout heap, Audited job) { audit_totals(heap, job); }

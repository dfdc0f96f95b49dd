// The kernels that the host runs on a heap. No other kernel uses the heap meanwhile.
//
//   all live blocks:  count_blocks, number_blocks, list_blocks, and then as for rows
//   rows:             measure_rows, place_rows, copy_rows, and for a drain free_rows or free_all
#include "pack/copy.cuh"
#include "pack/free.cuh"
#include "pack/growth.cuh"
#include "pack/measure.cuh"
#include "pack/validate.cuh"

using namespace cuheap::detail;

#define KERNEL extern "C" __global__ void __launch_bounds__(pack_threads)

KERNEL cuheap_count_blocks(Layout heap, Job job) { count_blocks(heap, job); }
KERNEL cuheap_number_blocks(Layout heap, Job job) { number_blocks(heap, job); }
KERNEL cuheap_list_blocks(Layout heap, Job job) { list_blocks(heap, job); }
KERNEL cuheap_measure_rows(Layout heap, Job job) { measure_rows(heap, job); }
KERNEL cuheap_place_rows(Layout heap, Job job) { place_rows(heap, job); }

// The grid is a whole number of such waves.
extern "C" __global__ void __launch_bounds__(pack_threads, 4) cuheap_copy_rows(Layout, Job job) {
  copy_rows(job);
}

KERNEL cuheap_free_rows(Layout heap, Job job) {
  if (job.outcome->status == packed) free_rows(heap, job);
}

KERNEL cuheap_free_all(Layout heap, Job job) {
  if (job.outcome->status == packed) wipe(heap);
}

KERNEL cuheap_reset(Layout heap) { wipe(heap); }
KERNEL cuheap_flush_cursors(Layout heap) { flush_each_cursor(heap); }
KERNEL cuheap_add_pages(Layout heap, Run run) { add_pages(heap, run); }
KERNEL cuheap_remove_pages(Layout heap, Run run) { remove_pages(heap, run); }
KERNEL cuheap_census(Layout heap, Census *census) { take_census(heap, census); }

// `block->start` holds the address to look up.
KERNEL cuheap_locate(Layout heap, Block *block) {
  if (grid_thread() == 0) *block = locate(heap, block->start);
}

KERNEL cuheap_free_block(Layout heap, const void *start) {
  if (grid_thread() == 0) release(heap, start, BadFree::ignore);
}

KERNEL cuheap_audit_cursors(Layout heap, Audited job) {
  for_each_cursor(heap,
                  [&](u32 size_class, u32 stripe) { audit_cursor(heap, job, size_class, stripe); });
}

KERNEL cuheap_audit_pages(Layout heap, Audited job) { audit_pages(heap, job); }
KERNEL cuheap_audit_totals(Layout heap, Audited job) { audit_totals(heap, job); }

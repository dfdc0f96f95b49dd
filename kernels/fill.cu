// The kernels that copy into a heap. A restore runs adopt_holders and adopt_blocks, and then
// add_checksum and fill_rows for each piece of the values.
#include "pack/restore.cuh"
#include "pack/upload.cuh"

using namespace cuheap::detail;

DENSE_KERNEL(4) cuheap_fill_rows(Layout, Upload job) { fill_rows(job); }
KERNEL cuheap_adopt_holders(Layout heap, Adoption job) { adopt_holders(heap, job); }
KERNEL cuheap_adopt_blocks(Layout heap, Adoption job) { adopt_blocks(heap, job); }
KERNEL cuheap_add_checksum(Layout, Summed job) { add_checksum(job); }
KERNEL cuheap_rebase_column(Layout heap, Rebase job) { rebase_column(heap, job); }

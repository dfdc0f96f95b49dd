// The kernels that allocate for the host. An upload runs allocate_rows, then fill_rows of fill.cu,
// and then finish_upload.
#include "pack/room.cuh"
#include "pack/upload.cuh"

using namespace cuheap::detail;

DENSE_KERNEL(8) cuheap_allocate_rows(Layout heap, Upload job) {
  heap.modes |= quiet_mode;
  allocate_rows(heap, job);
}

KERNEL cuheap_finish_upload(Layout heap, Upload job) { finish_upload(heap, job); }
KERNEL cuheap_count_room(Layout heap, RoomQuery job) { count_room(heap, job); }

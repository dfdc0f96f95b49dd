// The C interface of cuheap. `capi/header` generates this file from the Rust source.
//
// A function that returns a status writes its results only if that is CUHEAP_OK. Null, and a handle
// that is stale or of another kind, give an error. Any other host pointer must be valid for what the
// function does with it. Device addresses are checked. Any thread may call any function.

// The drop-in comes before a program's first line, where it is too early for any header of libc.
#ifndef CUHEAP_BEFORE_LIBC
#include <stdint.h>
#endif

#ifndef CUHEAP_H
#define CUHEAP_H

#include <stddef.h>
#include "cuheap/detail/layout_version.h"

// The `device` that stands for a new simulator on the CPU. The library must be built with it.
#define CUHEAP_SIMULATOR_DEVICE -1

// The size of a `cuheap::Heap`.
#define CUHEAP_HANDLE_BYTES 88

// Finds kernels' overruns, uses after free and bad frees. See `cuheap_check`.
#define CUHEAP_CHECKED 1

// The same, and a bad free stops its kernel at once, so that a debugger shows the line.
#define CUHEAP_STOP_AT_BAD_FREE 2

// It grows by itself while kernels run, from `bytes` up to `max_bytes`, or to half of the device if that is
// zero. A request gets null at that maximum, on a full device, or if the host takes 4 s to answer.
#define CUHEAP_ELASTIC 4

// Packs the rows of `columns`. Without it, a pack takes every live block.
#define CUHEAP_PACK_ROWS 1

// Frees nothing: a snapshot.
#define CUHEAP_PACK_KEEP 2

// Goes ahead after `malloc` has returned null, and leaves the heap's faults standing.
#define CUHEAP_PACK_ALLOW_PARTIAL 4

// Frees without copying, and so gives no result. It is only for `cuheap_pack`.
#define CUHEAP_PACK_DISCARD 8

// If the image's addresses are taken, a restore moves all blocks by one offset.
#define CUHEAP_RESTORE_ANYWHERE 1

// What a call came to. Later releases may add more.
typedef enum cuheap_status {
  // Success.
  CUHEAP_OK = 0,
  // Null, a wrong handle, or a value that makes no sense.
  CUHEAP_INVALID_ARGUMENT = 1,
  // There is no usable driver or GPU.
  CUHEAP_NO_DEVICE = 2,
  // A driver call failed.
  CUHEAP_DRIVER_ERROR = 3,
  // A kernel has crashed, or the device has been reset.
  CUHEAP_CONTEXT_LOST = 4,
  // The device or the host has no room for what the host asked for.
  CUHEAP_ALLOCATION_FAILED = 5,
  // Kernels got null from `malloc`, so a result would be incomplete. Or the host's blocks do not fit.
  CUHEAP_OUT_OF_MEMORY = 6,
  // The heap would pass its maximum.
  CUHEAP_CANNOT_GROW = 7,
  // A row's pointer is in no live block, its length passes that, or it has no whole number of elements.
  CUHEAP_BAD_ROW = 8,
  // The address is in no live block.
  CUHEAP_NOT_LIVE = 9,
  // The range passes the end of its block.
  CUHEAP_OUT_OF_BOUNDS = 10,
  // The code cannot be loaded.
  CUHEAP_BAD_MODULE = 11,
  // The module has no kernel or variable of that name.
  CUHEAP_UNKNOWN_NAME = 12,
  // Anything else, such as damaged records.
  CUHEAP_OTHER_ERROR = 13,
  // A checked heap has found an overrun, a use after free or a bad free. The message has the report.
  CUHEAP_MISUSE = 14,
  // A destination has too little room.
  CUHEAP_TOO_SMALL = 15,
  // An image is cut short, altered, too new, or no image at all.
  CUHEAP_BAD_IMAGE = 16,
  // Something else in the process has the addresses at which an image was saved.
  CUHEAP_ADDRESSES_TAKEN = 17,
  // An image could not be read or written.
  CUHEAP_IO_ERROR = 18,
} cuheap_status;

// Device memory from which kernels allocate. Each call on it first waits for all work on its device,
// and has finished when it returns. Only `cuheap_launch` and the calls that take a stream do neither.
typedef struct cuheap_heap cuheap_heap;

// A saved heap in host memory. It needs no GPU. What it gives lasts until it is closed.
typedef struct cuheap_image cuheap_image;

// A kernel that is ready to launch. It keeps its module loaded.
typedef struct cuheap_kernel cuheap_kernel;

// Loaded code whose `malloc`, `free`, `new` and `delete` use one heap.
typedef struct cuheap_module cuheap_module;

// A copy on the host, of rows or of all blocks. It outlasts its heap, and a reset of its device.
typedef struct cuheap_result cuheap_result;

// Bytes in device memory, outside any heap.
typedef struct cuheap_region {
  // Where they start.
  const void *address;
  // How many there are.
  uint64_t bytes;
} cuheap_region;

// What `cuheap_create_with` is to make. Start from zeros, and set `size`: later releases may add fields.
typedef struct cuheap_heap_options {
  // `sizeof(cuheap_heap_options)`.
  size_t size;
  // Any of CUHEAP_CHECKED, CUHEAP_STOP_AT_BAD_FREE and CUHEAP_ELASTIC.
  uint64_t flags;
  // As for `cuheap_create`.
  uint64_t bytes;
  // As for `cuheap_create`.
  uint64_t max_bytes;
} cuheap_heap_options;

// What kernels got wrong since the last drain, reset or `cuheap_take_faults`.
typedef struct cuheap_faults {
  // Requests that returned null.
  uint64_t failed_requests;
  // Their sizes added up.
  uint64_t failed_bytes;
  // Frees of something that was neither null nor the start of a live block.
  uint64_t bad_frees;
  // The address in the first of them.
  const void *first_bad_free;
} cuheap_faults;

// A heap's totals at one moment.
typedef struct cuheap_stats {
  // Blocks that have not been freed.
  uint64_t live_blocks;
  // The sizes that were asked for them, added up.
  uint64_t live_bytes;
  // The bytes that blocks can occupy now.
  uint64_t capacity;
  // The capacity to which the heap can grow.
  uint64_t max_capacity;
  // Failed requests and bad frees.
  struct cuheap_faults faults;
} cuheap_stats;

// Where an image goes to or comes from. Start from zeros, and set `size` and either `path` or `transfer`.
typedef struct cuheap_image_options {
  // `sizeof(cuheap_image_options)`.
  size_t size;
  // CUHEAP_RESTORE_ANYWHERE or zero.
  uint64_t flags;
  // A file. Saving leaves an earlier one whole until the new one is on the disk.
  const char *path;
  // Takes the next `count` bytes of a save, or fills them for a restore, such as in memory. It gives the
  // number that it has moved, and zero at the end or on an error. It must neither throw nor use the heap.
  size_t (*transfer)(void *bytes, size_t count, void *context);
  // Unless null, it is told every few MiB how many of the image's bytes are done.
  void (*progress)(uint64_t done, uint64_t all, void *context);
  // Passed to both.
  void *context;
} cuheap_image_options;

// One argument of a kernel.
typedef struct cuheap_argument {
  // Where its value is, on the host.
  const void *value;
  // The value's size.
  size_t bytes;
} cuheap_argument;

// Pointers at even steps in device memory. Each is one row: null, or a pointer into a live block.
typedef struct cuheap_column {
  // The first row's pointer.
  const void *pointers;
  // The bytes from one row's pointer to the next.
  uint64_t stride;
  // The number of rows.
  uint64_t count;
  // The size of an element. Each row on the host must be a whole number of them.
  uint64_t element_bytes;
  // The first row's length in elements, or null if each row runs to the end of its block.
  const void *lengths;
  // The bytes from one row's length to the next.
  uint64_t length_stride;
  // The size of a length, which is unsigned: 1, 2, 4 or 8.
  uint64_t length_bytes;
} cuheap_column;

// A result's arrays, which last until it is destroyed. Item `i` is the bytes of `values` from `starts[i]`
// up to `ends[i]`. Blocks start at multiples of 16. Rows have no gaps, and one more entry in `starts`.
typedef struct cuheap_view {
  // The number of rows or blocks.
  uint64_t count;
  // Aligned to 256.
  const uint8_t *values;
  // The size of `values`.
  uint64_t bytes;
  // Where each item starts.
  const uint64_t *starts;
  // Where each item ends.
  const uint64_t *ends;
  // Where each item was on the device. Null marks a null row.
  const void *const *addresses;
  // What kernels had got wrong by then.
  struct cuheap_faults faults;
} cuheap_view;

// What a pack is to do. Start from zeros, and set `size`: later releases may add fields.
typedef struct cuheap_pack_options {
  // `sizeof(cuheap_pack_options)`.
  size_t size;
  // Any of the `CUHEAP_PACK_` flags.
  uint64_t flags;
  // With CUHEAP_PACK_ROWS, from one to eight columns. They are drained all or not at all.
  const struct cuheap_column *columns;
  // How many there are.
  size_t column_count;
  // Unless null, it sees a view of each copy before anything is freed. If it returns anything but zero,
  // the call fails with CUHEAP_OTHER_ERROR and frees nothing. It must neither throw nor use the heap.
  int (*accept)(const struct cuheap_view *views, void *context);
  // Passed to `accept`.
  void *context;
} cuheap_pack_options;

// What the device says about a pack or an upload on a stream. Copy it to the host for `cuheap_judge`.
typedef struct cuheap_outcome {
  // Zero if all went well.
  uint64_t status;
  // The rows or blocks, also if they need more room.
  uint64_t rows;
  // The size of their values, likewise.
  uint64_t bytes;
  // The first row that is wrong.
  uint64_t bad_row;
  // That row's pointer, and the heap's faults.
  uint64_t details[6];
} cuheap_outcome;

// Arrays in the caller's device memory, for a pack to fill. One that has no size may be null. Item `i`
// ends at byte `offsets[i + 1]`. A row starts at `offsets[i]`, and a block at the next multiple of 16.
typedef struct cuheap_destination {
  // How many rows or blocks there is room for.
  uint64_t rows;
  // How many bytes of values there is room for.
  uint64_t bytes;
  // Aligned to 16.
  void *values;
  // `rows + 1` of them.
  uint64_t *offsets;
  // Where each item was on the heap.
  void **addresses;
  // A bit for each item, lowest first, which is clear for a null row.
  uint32_t *validity;
  // The other arrays mean something only if its status is zero.
  struct cuheap_outcome *outcome;
} cuheap_destination;

// As many rows as a column has, to be uploaded.
typedef struct cuheap_rows {
  // The values of all rows.
  const void *values;
  // The size of `values`.
  uint64_t bytes;
  // Row `i` runs from element `offsets[i]` up to `offsets[i + 1]`. The column has the element's size.
  const uint64_t *offsets;
  // Null, or a bit for each row, lowest first, which is clear for a null row.
  const uint8_t *validity;
} cuheap_rows;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Allocates as a kernel does, and kernels may resize or free the block. `align` is a power of two, or
// zero for the usual 16. If there is no room, that is CUHEAP_OUT_OF_MEMORY, and none of the heap's faults.
enum cuheap_status cuheap_allocate(struct cuheap_heap *heap,
                                   uint64_t size,
                                   uint64_t align,
                                   void **address);

// Tells how many more blocks of that size fit. It is never too high, and within a tenth of what fits.
// Only for blocks of several pages on a fragmented heap can it be lower, by one for each run of free pages.
enum cuheap_status cuheap_room_for(struct cuheap_heap *heap,
                                   uint64_t size,
                                   uint64_t *count);

// Gives the start and the size of the live block that an address points into.
enum cuheap_status cuheap_lookup(struct cuheap_heap *heap,
                                 const void *address,
                                 void **start,
                                 uint64_t *size);

// Copies from anywhere in a live block to the host. It refuses to pass the block's end.
enum cuheap_status cuheap_read(struct cuheap_heap *heap,
                               void *to,
                               const void *address,
                               size_t bytes);

// Copies from the host to anywhere in a live block. It refuses to pass the block's end.
enum cuheap_status cuheap_write(struct cuheap_heap *heap,
                                void *address,
                                const void *from,
                                size_t bytes);

// Frees the live block that starts at an address. Ignores a null address.
enum cuheap_status cuheap_free(struct cuheap_heap *heap, void *address);

// On a checked heap, looks at the guards of every block. CUHEAP_MISUSE means that this or a kernel's `free`
// has found a fault since the last report. Snapshots, drains, saves and `cuheap_get_stats` do this first.
enum cuheap_status cuheap_check(struct cuheap_heap *heap);

// Tells a checked heap which kernel you launch next on a `cudaStream_t`, for its reports. `cuheap_launch`
// and the drop-in do that themselves.
enum cuheap_status cuheap_note_launch(struct cuheap_heap *heap,
                                      const char *kernel,
                                      void *stream);

// Counts the live blocks that no root leads to, on any heap. Each word at a multiple of 8 that points into
// a block counts as a pointer. `report` gets as much of their listing as fits `report_bytes`, with a NUL.
enum cuheap_status cuheap_find_leaks(struct cuheap_heap *heap,
                                     const struct cuheap_region *roots,
                                     size_t root_count,
                                     uint64_t *count,
                                     char *report,
                                     size_t report_bytes);

// Makes a heap in a device's primary context. With a `max_bytes` of zero it takes `bytes` for good, of
// which about 7.5% hold its records. Otherwise it starts with room for `bytes`, and can grow.
enum cuheap_status cuheap_create(int device,
                                 uint64_t bytes,
                                 uint64_t max_bytes,
                                 struct cuheap_heap **heap);

// As `cuheap_create`, with options.
enum cuheap_status cuheap_create_with(int device,
                                      const struct cuheap_heap_options *options,
                                      struct cuheap_heap **heap);

// Ignores null. The memory goes once the heap's modules are unloaded too. Results stay valid.
enum cuheap_status cuheap_destroy(struct cuheap_heap *heap);

// Adds at least `bytes` to the capacity. No block moves.
enum cuheap_status cuheap_grow(struct cuheap_heap *heap, uint64_t bytes);

// Gives unused memory of a heap that can grow back to the driver, as long as `capacity` bytes remain.
enum cuheap_status cuheap_shrink_to(struct cuheap_heap *heap,
                                    uint64_t capacity);

// Lets the kernels of another device use the blocks of a heap that can grow or was restored. Peer access
// must be enabled too.
enum cuheap_status cuheap_allow_peer(struct cuheap_heap *heap,
                                     int device);

// Frees every block without copying it, and forgets all faults.
enum cuheap_status cuheap_reset(struct cuheap_heap *heap);

// Whether snapshots and drains go ahead after `malloc` has returned null. At first they do not.
// It holds for all who share the heap. CUHEAP_PACK_ALLOW_PARTIAL holds for one call.
enum cuheap_status cuheap_allow_partial_results(struct cuheap_heap *heap, int allow);

// Gives the faults and clears them, so that snapshots and drains go ahead again. It frees nothing.
enum cuheap_status cuheap_take_faults(struct cuheap_heap *heap, struct cuheap_faults *faults);

// Gives back the pinned host memory that the heap's destroyed results have left for the next ones.
enum cuheap_status cuheap_release_pinned_memory(struct cuheap_heap *heap);

// Counts the live blocks and the faults.
enum cuheap_status cuheap_get_stats(struct cuheap_heap *heap, struct cuheap_stats *stats);

// Writes the value for a kernel's `cuheap::Heap` parameter. Pass CUHEAP_LAYOUT_VERSION and
// CUHEAP_HANDLE_BYTES of the headers that the kernel was built with. A caller that compiles its kernel
// at run time, from the headers that were installed with this library, may always pass 1 and 88.
enum cuheap_status cuheap_get_handle(struct cuheap_heap *heap,
                                     uint32_t layout_version,
                                     void *handle,
                                     size_t bytes);

// Reads an image, and checks all of it. It also gives the number of its blocks.
enum cuheap_status cuheap_image_open(const struct cuheap_image_options *options,
                                     struct cuheap_image **image,
                                     uint64_t *blocks);

// Gives a root's bytes.
enum cuheap_status cuheap_image_root(const struct cuheap_image *image,
                                     size_t index,
                                     const void **copy,
                                     uint64_t *bytes);

// Gives the device address of a block. They are numbered in address order.
enum cuheap_status cuheap_image_block(const struct cuheap_image *image,
                                      uint64_t index,
                                      const void **address);

// Follows a device pointer, as `cuheap_result_resolve` does.
enum cuheap_status cuheap_image_resolve(const struct cuheap_image *image,
                                        const void *address,
                                        const void **copy,
                                        uint64_t *bytes);

// Ignores null.
enum cuheap_status cuheap_image_close(struct cuheap_image *image);

// Loads PTX, and binds it to the heap.
enum cuheap_status cuheap_load(struct cuheap_heap *heap,
                               const char *ptx,
                               size_t bytes,
                               struct cuheap_module **module);

// Compiles a `.cu` file of device code for a heap on the simulator, and loads it. It runs in this process.
enum cuheap_status cuheap_load_source(struct cuheap_heap *heap,
                                      const char *path,
                                      struct cuheap_module **module);

// Ignores null. It waits for the module's kernels.
enum cuheap_status cuheap_unload(struct cuheap_module *module);

// Queues a kernel on the default stream, by its name in the source or by its symbol. `grid` and `block`
// have three numbers each. The arguments' count and sizes are checked, and their types are not.
enum cuheap_status cuheap_launch(struct cuheap_module *module,
                                 const char *name,
                                 const uint32_t *grid,
                                 const uint32_t *block,
                                 uint32_t shared_bytes,
                                 const struct cuheap_argument *arguments,
                                 size_t count);

// Looks a kernel up, by its name in the source or by its symbol. Each of its thread blocks gets
// `shared_bytes` of `extern __shared__` memory.
enum cuheap_status cuheap_get_kernel(struct cuheap_module *module,
                                     const char *name,
                                     uint32_t shared_bytes,
                                     struct cuheap_kernel **kernel);

// Ignores null.
enum cuheap_status cuheap_kernel_destroy(struct cuheap_kernel *kernel);

// As `cuheap_launch`, on a `cudaStream_t`. It waits for nothing else, does not block, and can be captured.
enum cuheap_status cuheap_enqueue_launch(struct cuheap_kernel *kernel,
                                         const uint32_t *grid,
                                         const uint32_t *block,
                                         const struct cuheap_argument *arguments,
                                         size_t count,
                                         void *stream);

// Gives the device address and the size of a `__device__` or `__constant__` variable.
enum cuheap_status cuheap_global(struct cuheap_module *module,
                                 const char *name,
                                 void **address,
                                 size_t *bytes);

// A snapshot or a drain, with options. A drain delivers everything or frees nothing. `results` has room
// for one, or for one for each column. It may be null with CUHEAP_PACK_DISCARD, or if there is an
// `accept`, whose views then last only until it returns.
enum cuheap_status cuheap_pack(struct cuheap_heap *heap,
                               const struct cuheap_pack_options *options,
                               struct cuheap_result **results);

// Copies every live block to the host, in address order.
enum cuheap_status cuheap_snapshot(struct cuheap_heap *heap, struct cuheap_result **result);

// As `cuheap_snapshot`, and frees them all. It delivers everything or frees nothing.
enum cuheap_status cuheap_drain(struct cuheap_heap *heap, struct cuheap_result **result);

// Copies rows to the host, in order. Their `count` pointers lie in device memory, from `column` on and
// `stride` bytes apart. Each row runs to the end of its block, and must be a multiple of `element_bytes`.
enum cuheap_status cuheap_snapshot_rows(struct cuheap_heap *heap,
                                        const void *column,
                                        uint64_t stride,
                                        uint64_t count,
                                        uint64_t element_bytes,
                                        struct cuheap_result **result);

// As `cuheap_snapshot_rows`, and frees their blocks. It delivers everything or frees nothing.
enum cuheap_status cuheap_drain_rows(struct cuheap_heap *heap,
                                     const void *column,
                                     uint64_t stride,
                                     uint64_t count,
                                     uint64_t element_bytes,
                                     struct cuheap_result **result);

// Queues a snapshot or a drain on a `cudaStream_t`, with one destination, or one for each column. It waits
// for nothing else, does not block, and can be captured. No kernel that uses the heap may run beside it on
// another stream, and device addresses are not checked. The options can have no `accept`.
enum cuheap_status cuheap_enqueue_pack(struct cuheap_heap *heap,
                                       const struct cuheap_pack_options *options,
                                       const struct cuheap_destination *destinations,
                                       void *stream);

// Gives the status and the message that the host's copy of an outcome stands for.
enum cuheap_status cuheap_judge(struct cuheap_heap *heap, const struct cuheap_outcome *outcome);

// Gives a result's arrays.
enum cuheap_status cuheap_result_view(const struct cuheap_result *result, struct cuheap_view *view);

// Follows an old device pointer: gives the place of its copy, and the bytes from there to its item's end.
enum cuheap_status cuheap_result_resolve(const struct cuheap_result *result,
                                         const void *address,
                                         const void **copy,
                                         uint64_t *bytes);

// Ignores null.
enum cuheap_status cuheap_result_destroy(struct cuheap_result *result);

// Writes an image of every live block, and of some roots: arrays outside the heap, such as those whose
// pointers lead into it. It leaves the heap as it is.
enum cuheap_status cuheap_save(struct cuheap_heap *heap,
                               const struct cuheap_region *roots,
                               size_t root_count,
                               const struct cuheap_image_options *options);

// Makes a heap with an image's blocks, at the addresses that they had. With CUHEAP_RESTORE_ANYWHERE they
// may all move by `offset`, which may be null without it.
enum cuheap_status cuheap_restore(int device,
                                  const struct cuheap_image_options *options,
                                  struct cuheap_heap **heap,
                                  int64_t *offset);

// Gives one of a restored heap's roots. It is device memory that you may write, and goes with the heap.
enum cuheap_status cuheap_get_root(struct cuheap_heap *heap,
                                   size_t index,
                                   struct cuheap_region *root);

// Adds a restored heap's offset to each pointer of a column that pointed into the saved heap. Do it once
// for each column.
enum cuheap_status cuheap_rebase(struct cuheap_heap *heap,
                                 const struct cuheap_column *column);

// What went wrong in this thread's latest failed call, and what to do. It is never null, and lasts
// until the thread's next failure.
const char *cuheap_last_error(void);

// Gives each of some rows in host memory a block with a copy of its values, and stores its address in the
// column. A null row gets null. It places every row or none.
enum cuheap_status cuheap_upload(struct cuheap_heap *heap,
                                 const struct cuheap_rows *rows,
                                 const struct cuheap_column *column);

// The same from device memory, queued on a `cudaStream_t` as by `cuheap_enqueue_pack`. The device writes
// `outcome`, and unless its status is zero, the column is all nulls.
enum cuheap_status cuheap_enqueue_upload(struct cuheap_heap *heap,
                                         const struct cuheap_rows *rows,
                                         const struct cuheap_column *column,
                                         struct cuheap_outcome *outcome,
                                         void *stream);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* CUHEAP_H */

// Faults that the sanitizer must report. See `scripts/fuzz-selftest`.
using Byte = volatile unsigned char;

constexpr size_t slot_size = 21, span_size = 9001;

__device__ Byte *kept;

__device__ Byte *allocate(size_t size) { return static_cast<Byte *>(malloc(size)); }

__device__ Byte *freed(size_t size) {
  Byte *const block = allocate(size);
  free(const_cast<unsigned char *>(block));
  return block;
}

// Volatile reads keep the tests apart, so that each has edges of its own.
__global__ void planted(const Byte *input) {
  if (input[0] != 'b' || input[1] != 'u' || input[2] != 'g') return;
  switch (input[3]) {
  case '0': // No fault: the last byte of each kind of block.
    allocate(slot_size)[slot_size - 1] = allocate(span_size)[span_size - 1] = 1;
    break;
  case '1':
    allocate(slot_size)[slot_size] = 1;
    break;
  case '2':
    allocate(span_size)[span_size] = 1;
    break;
  case '3':
    *freed(slot_size) = 1;
    break;
  case '4':
    freed(span_size)[span_size - 1] = 1;
    break;
  default: // The host drains this block, and launches again.
    if (kept == nullptr) kept = allocate(slot_size);
    *kept = 1;
  }
}

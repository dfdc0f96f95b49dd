// Kernels that hold up to as many values across `malloc` as the manual allows. The registers that
// `ptxas` gives them do not grow steadily with that number. They are only compiled.
template <int live> __global__ void keep(volatile float *data) {
  float kept[live];
#pragma unroll
  for (int i = 0; i < live; ++i) kept[i] = data[i];
  float *const block = static_cast<float *>(malloc(sizeof kept));
#pragma unroll
  for (int i = 0; i < live; ++i)
    if (block != nullptr) block[i] = kept[i];
  data[64] = block != nullptr;
}

template __global__ void keep<8>(volatile float *);
template __global__ void keep<12>(volatile float *);
template __global__ void keep<16>(volatile float *);
template __global__ void keep<20>(volatile float *);
template __global__ void keep<24>(volatile float *);

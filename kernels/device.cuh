// Memory and arithmetic primitives that differ between precisions or generations of cards.
// The host puts `real`, the sizes in capitals and the traced integrand in front of these files.

typedef long long offset;

// Indices of the `StepCoefficients`, which a field's `Constants` begin with. Passed by value, they cost no loads.
enum { FACTOR, HALF_STEP, RATE, KEEP };
struct Constants {
  real values[CONSTANTS];
};

__device__ __forceinline__ float divide(float a, float b) { return __fdividef(a, b); }
__device__ __forceinline__ double divide(double a, double b) { return a / b; }

// Copy from global to shared memory. Where the card allows, the copy bypasses registers and ends at `await_copies`.
template <int BYTES>
__device__ __forceinline__ void start_copy(real* to, const real* from) {
#if __CUDA_ARCH__ >= 800
  const unsigned address = (unsigned)__cvta_generic_to_shared(to);
  if constexpr (BYTES == 16)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(from));
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(address), "l"(from), "n"(BYTES));
#else
#pragma unroll
  for (int n = 0; n < BYTES / (int)sizeof(real); n++) to[n] = from[n];
#endif
}

__device__ __forceinline__ void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// Start bringing `count` values into the L2 cache. Called by one warp.
template <class Value>
__device__ __forceinline__ void prefetch(const Value* from, int count) {
  const offset first = (offset)from & ~15ll, end = (offset)(from + count);
#if __CUDA_ARCH__ >= 900
  const unsigned bytes = (unsigned)(end - first) & ~15u;
  if (threadIdx.x % 32 == 0 && bytes) asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(first), "r"(bytes));
#elif defined(__CUDA_ARCH__)
  for (offset line = first + threadIdx.x % 32 * 128; line < end; line += 32 * 128)
    asm volatile("prefetch.global.L2 [%0];" ::"l"(line));
#endif
}

__device__ __forceinline__ offset thread_number() { return (offset)blockIdx.x * blockDim.x + threadIdx.x; }

template <class Value>
__device__ __forceinline__ Value warp_sum(Value value) {
#pragma unroll
  for (int distance = 16; distance; distance /= 2) value += __shfl_xor_sync(0xffffffffu, value, distance);
  return value;
}

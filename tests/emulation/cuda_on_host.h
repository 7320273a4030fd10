// Just enough CUDA for a C++ compiler to run the kernels. scheduler.cpp runs their threads.
// The tests compile hundreds of modules, so this includes no system header: <cmath> alone takes longer than a small one.

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes)
#define __shared__

typedef decltype(sizeof 0) size_t;
struct Index { unsigned x; };
extern "C" {
extern Index threadIdx, blockIdx, blockDim, gridDim;
void __syncthreads();
bool run_grid(void (*thread)(void*), void* launch, int blocks, int threads, void* shared, int shared_bytes);
}

#ifndef SCHEDULER
extern "C" { __attribute__((visibility("hidden"))) alignas(16) real shared[1 << 16]; }

#define MATH(name)                                              \
  inline float name(float a) { return __builtin_##name##f(a); } \
  inline double name(double a) { return __builtin_##name(a); }
MATH(exp) MATH(fabs) MATH(log) MATH(sqrt)
#undef MATH

inline float __fdividef(float a, float b) { return a / b; }
template <class T> T min(T a, T b) { return b < a ? b : a; }
template <class T> T max(T a, T b) { return a < b ? b : a; }
template <class T> T __ldg(const T* at) { return *at; }
template <class T> T __ldca(const T* at) { return *at; }
template <class T> T __ldcs(const T* at) { return *at; }
template <class T> void __stcs(T* at, T value) { *at = value; }
template <class T> void atomicAdd(T* at, T value) { *at += value; }
inline void atomicOr(int* at, int value) { *at |= value; }

template <class T> T __shfl_xor_sync(unsigned, T value, int distance) {
  static T offered[1024];
  offered[threadIdx.x] = value;
  __syncthreads();
  value = offered[threadIdx.x ^ distance];
  __syncthreads();
  return value;
}

inline bool __any_sync(unsigned mask, bool vote) {
  for (int distance = 16; distance; distance /= 2) vote |= __shfl_xor_sync(mask, vote, distance);
  return vote;
}

// Returns 0, or the number of an argument that has the wrong size, or -1 if a block wrote past its shared memory.
template <class... Parameters>
int launch(void (*kernel)(Parameters...), int blocks, int threads, int shared_bytes, void** values, int* sizes) {
  int n = 0;
  if (!((sizes[n++] == sizeof(Parameters)) && ...)) return n;
  struct Call {
    Call(decltype(kernel) function, const Parameters&... arguments) { function(arguments...); }
  };
  auto body = [&] {
    void** next = values;
    Call{kernel, *(Parameters*)*next++...};  // only braces make sure that arguments are evaluated in order
  };
  auto thread = [](void* launch) { (*(decltype(body)*)launch)(); };
  return run_grid(thread, &body, blocks, threads, shared, shared_bytes) ? 0 : -1;
}
#endif

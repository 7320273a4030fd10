// Just enough CUDA for a C++ compiler to run the kernels. The threads of a block are coroutines that take turns at
// each barrier, and blocks run one after another.

#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <utility>
#include <vector>

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes)
#define __shared__
using std::exp;
using std::log;
using std::min;
using std::sqrt;

static struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;
static ucontext_t scheduler, contexts[1024];
static bool finished[1024];
static std::function<void()> body;
extern "C" { alignas(16) real shared[1 << 16]; }

inline void __syncthreads() { swapcontext(&contexts[threadIdx.x], &scheduler); }
inline float __fdividef(float a, float b) { return a / b; }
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

template <class... Parameters, size_t... N>
void call(void (*kernel)(Parameters...), void** values, std::index_sequence<N...>) {
  kernel(*(Parameters*)values[N]...);
}

template <class... Parameters>
int launch(void (*kernel)(Parameters...), int blocks, int threads, int shared_bytes, void** values, int* sizes) {
  int n = 0;
  if (!((sizes[n++] == sizeof(Parameters)) && ...)) return n;
  static std::vector<char> stacks(1024 << 15);
  body = [&] { call(kernel, values, std::index_sequence_for<Parameters...>()); };
  gridDim.x = blocks, blockDim.x = threads;
  for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++) {
    memset(shared, 0xff, shared_bytes + 64);  // not a number, so that reading what was never written shows
    for (int t = 0; t < threads; t++) {
      getcontext(&contexts[t]);
      contexts[t].uc_stack = {&stacks[t << 15], 0, 1 << 15};
      contexts[t].uc_link = &scheduler;
      makecontext(&contexts[t], [] { body(), finished[threadIdx.x] = true; }, 0);
      finished[t] = false;
    }
    // Alternate the order, so that a missing barrier changes the result.
    for (int turn = 0; !std::all_of(finished, finished + threads, [](bool done) { return done; }); turn++)
      for (int t = 0; t < threads; t++)
        if (threadIdx.x = turn % 2 ? threads - 1 - t : t; !finished[threadIdx.x])
          swapcontext(&scheduler, &contexts[threadIdx.x]);
    const unsigned char* beyond = (unsigned char*)shared + shared_bytes;
    if (std::count(beyond, beyond + 64, 0xff) < 64) return -1;
  }
  return 0;
}

// Runs the threads of a block as coroutines that take turns at each barrier, and blocks one after another.
// The coroutines are made once and switch by _longjmp, because swapcontext makes a system call each time.

#undef _FORTIFY_SOURCE  // it forbids jumps between stacks
#include <setjmp.h>
#include <string.h>
#include <ucontext.h>

#define SCHEDULER
#include "cuda_on_host.h"

constexpr int MOST_THREADS = 1024, STACK_BYTES = 1 << 15, GUARD_BYTES = 64;

Index threadIdx, blockIdx, blockDim, gridDim;
static jmp_buf scheduler, paused[MOST_THREADS];
static bool finished[MOST_THREADS];
static void (*body)(void*);
static void* body_argument;

void __syncthreads() {
  if (!_setjmp(paused[threadIdx.x])) _longjmp(scheduler, 1);
}

static void resume(int thread) {
  threadIdx.x = thread;
  if (!_setjmp(scheduler)) _longjmp(paused[thread], 1);
}

static void serve() {
  for (;;) {
    __syncthreads();
    body(body_argument);
    finished[threadIdx.x] = true;
  }
}

static void create(int thread) {
  alignas(16) static char stacks[MOST_THREADS][STACK_BYTES];
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stacks[thread];
  context.uc_stack.ss_size = STACK_BYTES;
  context.uc_link = nullptr;
  makecontext(&context, serve, 0);
  threadIdx.x = thread;
  if (!_setjmp(scheduler)) setcontext(&context);
}

// Returns whether every block kept within its shared memory.
bool run_grid(void (*thread)(void*), void* launch, int blocks, int threads, void* shared, int shared_bytes) {
  static int created = 0;
  while (created < threads) create(created++);
  body = thread, body_argument = launch;
  gridDim.x = blocks, blockDim.x = threads;
  for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++) {
    memset(shared, 0xff, shared_bytes + GUARD_BYTES);  // not a number, so that reading what was never written shows
    memset(finished, false, threads);
    // Alternate the order, so that a missing barrier changes the result.
    for (int turn = 0; memchr(finished, false, threads); turn++)
      for (int n = 0; n < threads; n++)
        if (const int t = turn % 2 ? threads - 1 - n : n; !finished[t]) resume(t);
    for (int n = 0; n < GUARD_BYTES; n++)
      if (((unsigned char*)shared)[shared_bytes + n] != 0xff) return false;
  }
  return true;
}

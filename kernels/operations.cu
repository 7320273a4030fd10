// The kernel of any node operation; see sem/backends/node_kernel.py. A thread loads one number of each row for each of
// its items, calls the traced `operate`, and stores what that has changed. The compiler drops the loads that are unused.

// `pointers` holds the start of each row, then the node lists, and then the counters of steps.
struct Arguments {
  void* pointers[ROWS + LISTS + 1];
  offset count;
  offset counter, shift, stride, capacity, frame_length;  // as in `Frames`
};

extern "C" __global__ void apply_operation(const Arguments at, const Constants constants) {
  constexpr int lists[] = ROW_LISTS, in_frame[] = ROW_IN_FRAME, written[] = ROW_WRITTEN;
  offset frame = 0;
  if (FRAMED) {
    const int* const counters = (const int*)at.pointers[ROWS + LISTS];
    const int step = counters[0] + counters[at.counter] + (int)at.shift;
    if (step % (int)at.stride) return;
    frame = step / (int)at.stride % (int)at.capacity * at.frame_length;
  }

  // All loads come first: on a small mesh, their latency is the kernel's whole cost.
  offset places[ITEMS][1 + LISTS];
  bool used[ITEMS];
  real values[ITEMS][ROWS];
  const auto address = [&](int n, int row) {
    return (real*)at.pointers[row] + places[n][lists[row]] + (in_frame[row] ? frame : 0);
  };
#pragma unroll
  for (int n = 0; n < ITEMS; n++) {
    places[n][0] = ((offset)blockIdx.x * ITEMS + n) * blockDim.x + threadIdx.x;
    used[n] = places[n][0] < at.count;
#pragma unroll
    for (int list = 0; list < LISTS; list++)
      places[n][1 + list] = used[n] ? ((const int*)at.pointers[ROWS + list])[places[n][0]] : -1;
#pragma unroll
    for (int list = 0; list < LISTS; list++) used[n] &= places[n][1 + list] >= 0;
#pragma unroll
    for (int row = 0; row < ROWS; row++)
      if (used[n]) values[n][row] = *address(n, row);
  }
#pragma unroll
  for (int n = 0; n < ITEMS; n++) {
    if (!used[n]) continue;
    operate(values[n], constants.values);
#pragma unroll
    for (int row = 0; row < ROWS; row++)
      if (written[row]) *address(n, row) = values[n][row];
  }
}

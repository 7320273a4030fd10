// The lines of an element on which nodes hang. `sem.space.hanging_nodes` has the method.

// An element has one word for each axis, with two bits for each class of line along it.
struct HangingLines {
  unsigned words[DIMENSION];

  __device__ HangingLines(const unsigned* all, offset element) {
#pragma unroll
    for (int axis = 0; axis < DIMENSION; axis++) words[axis] = __ldg(all + element * DIMENSION + axis);
  }

  // Return -1 or 1 if a line covers the low or the high half of a coarse one, and else 0. The line runs along `axis`,
  // and has the indices `first` and `second` along the other axes. In 2-D, `second` is 0.
  __device__ __forceinline__ int half(int axis, int first, int second) const {
    const int line_class = (first > 0) + (first == SIZE - 1) + 3 * ((second > 0) + (second == SIZE - 1));
    return int(words[axis] << (30 - 2 * line_class)) >> 30;
  }
};

template <bool TRANSPOSED>
__device__ __forceinline__ void interpolate_line(real* line, int half) {
  if constexpr (TRANSPOSED) to_half_transposed(line, real(half));
  else to_half(line, real(half));
}

// The correlation of two tapes: products of their frames, summed over some steps. A thread has one GLL point of an
// element, or one node, and keeps its sums and filters in registers from the first step to the last.

struct Correlation {
  const int* nodes;         // [item][POINTS]
  const real* parameters;   // [row][count]
  real* states;             // the same: the sums, and then the filters
  const offset* first_rows;  // where each patch starts in `coefficients`
  const real* coefficients;
  const int* pairs;  // [pair][left, right]: frames
  const real* weights;
  const unsigned* hanging_lines;  // [element][axis]
  offset count, pair_count;
};

struct Tapes {
  const real *left, *right;
  offset pitch, left_frames, right_frames;
};

struct CorrelationConstants {
  real values[PRODUCT_CONSTANTS];
};

struct alignas(2 * sizeof(real)) Both {
  real left, right;
};

extern "C" __global__ void __launch_bounds__(THREADS)
    correlate_tapes(const Correlation given, const Tapes tapes, offset steps, offset right_step, real scale,
               const CorrelationConstants constants) {
  constexpr int AXES = POINTS > 1 ? DIMENSION : 1;
  constexpr real matrix[] = DERIVATIVES, heights[] = GLL_POINTS, weights[] = GLL_WEIGHTS;
  extern __shared__ __align__(16) real shared[];  // [BUFFERS][COMPONENTS][THREADS] of `Both`, used in turn
  const offset item = min(thread_number(), given.count - 1), element = item / POINTS, frame = COMPONENTS * tapes.pitch;
  const int node = given.nodes[item], point = threadIdx.x % POINTS;

  real uniform[UNIFORM + 1], pointwise[POINTWISE + 1], place[DIMENSION], rows[AXES][SIZE], weight = 1;
  int lines[AXES];
  if constexpr (POINTS > 1) {
    const real* stored = given.coefficients + given.first_rows[element / LANES] * LANES + element % LANES;
#pragma unroll
    for (int n = 0; n < UNIFORM; n++) uniform[n] = stored[n * LANES];
#pragma unroll
    for (int n = 0; n < POINTWISE; n++) pointwise[n] = stored[(UNIFORM + n * POINTS + point) * LANES];
#pragma unroll
    for (int axis = 0, stride = 1; axis < DIMENSION; axis++, stride *= SIZE) {
      const int index = point / stride % SIZE;
      lines[axis] = threadIdx.x - index * stride;
#pragma unroll
      for (int i = 0; i < SIZE; i++)  // so that the tables are never indexed at run time
        if (i == index) {
          place[axis] = heights[i], weight *= weights[i];
#pragma unroll
          for (int j = 0; j < SIZE; j++) rows[axis][j] = matrix[i * SIZE + j];
        }
    }
  }
  // Barriers must be passed by all threads, so the whole block interpolates if any of its elements has hanging nodes.
  int halves[AXES] = {};
  bool any_hang = false;
  if constexpr (HANGING) {
    const HangingLines own(given.hanging_lines, element);
    const int i = point % SIZE, j = point / SIZE % SIZE, k = point / SIZE / SIZE;
#pragma unroll
    for (int axis = 0; axis < AXES; axis++) halves[axis] = own.half(axis, axis ? i : j, axis < 2 ? k : j);
    const offset first = (offset)blockIdx.x * (THREADS / POINTS), end = min(first + THREADS / POINTS, given.count / POINTS);
    for (offset word = first * DIMENSION; word < end * DIMENSION; word++) any_hang |= given.hanging_lines[word] != 0;
  }
  real parameters[PARAMETERS + 1], sums[SUMS] = {}, filters[PRODUCT_FILTERS + 1];
  Both next[COMPONENTS];
#pragma unroll
  for (int n = 0; n < PARAMETERS; n++) parameters[n] = given.parameters[n * given.count + item];
#pragma unroll
  for (int n = 0; n < PRODUCT_FILTERS; n++) filters[n] = given.states[(SUMS + n) * given.count + item];

  int step = 0, pair = 0;
  const auto load = [&] {
    const real* left = tapes.left + (step * tapes.left_frames + __ldg(given.pairs + 2 * pair)) * frame + node;
    const real* right =
        tapes.right + ((right_step - step) * tapes.right_frames + __ldg(given.pairs + 2 * pair + 1)) * frame + node;
#pragma unroll
    for (int c = 0; c < COMPONENTS; c++) next[c] = {__ldg(left + c * tapes.pitch), __ldg(right + c * tapes.pitch)};
  };
  load();
#pragma unroll 1
  for (int turn = 0; step < steps; turn++) {
    real left[COMPONENTS * AXES] = {}, right[COMPONENTS * AXES] = {}, terms[SUMS];
    Both* const room = (Both*)shared + turn % BUFFERS * COMPONENTS * THREADS;
    if constexpr (POINTS > 1 && BUFFERS == 1) __syncthreads();  // until all have read the last frame
#pragma unroll
    for (int c = 0; c < COMPONENTS; c++)
      if constexpr (POINTS > 1) room[c * THREADS + threadIdx.x] = next[c];
      else left[c] = next[c].left, right[c] = next[c].right;
    const real share = __ldg(given.weights + pair);
    if (++pair == given.pair_count) pair = 0, step++;
    if (step < steps) load();  // the next frames arrive during the arithmetic
    if constexpr (POINTS > 1) {
      __syncthreads();
      if (any_hang)
#pragma unroll
        for (int axis = 0, stride = 1; axis < DIMENSION; axis++, stride *= SIZE) {
          if (halves[axis] && lines[axis] == threadIdx.x)  // the line's first thread takes all of it
            for (int row = 0; row < 2 * COMPONENTS; row++) {
              real* const start = (real*)(room + row / 2 * THREADS + threadIdx.x) + row % 2;
              real line[SIZE];
#pragma unroll
              for (int j = 0; j < SIZE; j++) line[j] = start[2 * j * stride];
              interpolate_line<false>(line, halves[axis]);
#pragma unroll
              for (int j = 0; j < SIZE; j++) start[2 * j * stride] = line[j];
            }
          __syncthreads();
        }
#pragma unroll
      for (int c = 0; c < COMPONENTS; c++)
#pragma unroll
        for (int axis = 0, stride = 1; axis < DIMENSION; axis++, stride *= SIZE)
#pragma unroll
          for (int j = 0; j < SIZE; j++) {
            const Both value = room[c * THREADS + lines[axis] + j * stride];
            left[c * AXES + axis] += rows[axis][j] * value.left, right[c * AXES + axis] += rows[axis][j] * value.right;
          }
    }
    correlate(left, right, uniform, pointwise, place, parameters, constants.values, weight, terms, filters);
#pragma unroll
    for (int n = 0; n < SUMS; n++) sums[n] += share * terms[n];
  }
  if (thread_number() >= given.count) return;
#pragma unroll
  for (int n = 0; n < SUMS; n++) given.states[n * given.count + item] += scale * sums[n];
#pragma unroll
  for (int n = 0; n < PRODUCT_FILTERS; n++) given.states[(SUMS + n) * given.count + item] = filters[n];
}

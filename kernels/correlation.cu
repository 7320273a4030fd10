// The correlation of two tapes: products of their frames, summed over some steps. A thread has one GLL point of an
// element, or one node, and keeps its sums and filters in registers from the first step to the last.

struct Scan {
  const int* nodes;         // [item][POINTS]
  const real* parameters;   // [row][count]
  real* states;             // the same: the sums, and then the filters
  const offset* first_rows;  // where each patch starts in `coefficients`
  const real* coefficients;
  const int* pairs;  // [pair][left, right]: frames
  const real* weights;
  offset count, pair_count;
};

struct Tapes {
  const real *left, *right;
  offset pitch, left_frames, right_frames;
};

struct ScanConstants {
  real values[SCAN_CONSTANTS];
};

struct alignas(2 * sizeof(real)) Both {
  real left, right;
};

extern "C" __global__ void __launch_bounds__(THREADS)
    correlate_tapes(const Scan scan, const Tapes tapes, offset steps, offset right_step, real scale,
               const ScanConstants constants) {
  constexpr int AXES = POINTS > 1 ? DIMENSION : 1;
  constexpr real matrix[] = DERIVATIVES, heights[] = GLL_POINTS, weights[] = GLL_WEIGHTS;
  extern __shared__ __align__(16) real shared[];  // [BUFFERS][COMPONENTS][THREADS] of `Both`, used in turn
  const offset own = min(thread_number(), scan.count - 1), element = own / POINTS, frame = COMPONENTS * tapes.pitch;
  const int node = scan.nodes[own], point = threadIdx.x % POINTS;

  real uniform[UNIFORM + 1], pointwise[POINTWISE + 1], place[DIMENSION], rows[AXES][SIZE], weight = 1;
  int lines[AXES];
  if constexpr (POINTS > 1) {
    const real* stored = scan.coefficients + scan.first_rows[element / LANES] * LANES + element % LANES;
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
  real parameters[PARAMETERS + 1], sums[SUMS] = {}, filters[SCAN_FILTERS + 1];
  Both next[COMPONENTS];
#pragma unroll
  for (int n = 0; n < PARAMETERS; n++) parameters[n] = scan.parameters[n * scan.count + own];
#pragma unroll
  for (int n = 0; n < SCAN_FILTERS; n++) filters[n] = scan.states[(SUMS + n) * scan.count + own];

  int step = 0, pair = 0;
  const auto load = [&] {
    const real* left = tapes.left + (step * tapes.left_frames + __ldg(scan.pairs + 2 * pair)) * frame + node;
    const real* right =
        tapes.right + ((right_step - step) * tapes.right_frames + __ldg(scan.pairs + 2 * pair + 1)) * frame + node;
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
    const real share = __ldg(scan.weights + pair);
    if (++pair == scan.pair_count) pair = 0, step++;
    if (step < steps) load();  // the next frames arrive during the arithmetic
    if constexpr (POINTS > 1) {
      __syncthreads();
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
  if (thread_number() >= scan.count) return;
#pragma unroll
  for (int n = 0; n < SUMS; n++) scan.states[n * scan.count + own] += scale * sums[n];
#pragma unroll
  for (int n = 0; n < SCAN_FILTERS; n++) scan.states[(SUMS + n) * scan.count + own] = filters[n];
}

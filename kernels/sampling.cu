// Samples of the field over time, for snapshots, for gradients and for PGD, PGV and PGA. Fields are [component][pitch].

// Add `weight` times the field to `sum`, which is [component][count]. Each value has a node, and a slot as in `Rows`.
extern "C" __global__ void add_to_sum(const real* u, const real* q, offset pitch, const int* nodes,
                                      const signed char* slots, offset count, real weight, real* __restrict__ sum) {
  const offset n = thread_number();
  if (n >= count) return;
  const real* field = slots[n] < 0 ? q : u + slots[n] * COMPONENTS * pitch;
#pragma unroll
  for (int c = 0; c < COMPONENTS; c++) sum[c * count + n] += weight * field[c * pitch + nodes[n]];
}

// Copy one frame of each step of a tape at `nodes` into `values`, which is [step][node][component].
extern "C" __global__ void read_frames(const real* frame, offset step_length, offset pitch, const int* nodes,
                                       offset count, offset steps, real* values) {
  for (offset n = thread_number(); n < steps * count * COMPONENTS; n += gridDim.x * blockDim.x)
    values[n] = frame[n / COMPONENTS / count * step_length + n % COMPONENTS * pitch + nodes[n / COMPONENTS % count]];
}

// Raise the squared peaks to the motions that `weights` make of the ring buffer `history`, which is
// [frames][u or its last increment][component][count].
// `weights` is [time derivative][times][frames], and `squares` [time derivative][horizontal, vertical, whole][count].
extern "C" __global__ void update_peaks(const real* __restrict__ history, offset frames, offset count,
                                        const real* __restrict__ weights, offset times, double* __restrict__ squares) {
  constexpr int BATCH = 8;  // times that share each load of the history
  const offset n = thread_number();
  if (n >= count) return;
#pragma unroll 1
  for (int derivative = 0; derivative < 3; derivative++) {
    const real* series = history + (derivative > 0) * COMPONENTS * count + n;
    double largest[3];
#pragma unroll
    for (int m = 0; m < 3; m++) largest[m] = squares[(3 * derivative + m) * count + n];
#pragma unroll 1
    for (offset first = 0; first < times; first += BATCH) {
      real motion[BATCH][COMPONENTS] = {};
#pragma unroll 1
      for (offset frame = 0; frame < frames; frame++) {
        real values[COMPONENTS];
#pragma unroll
        for (int c = 0; c < COMPONENTS; c++) values[c] = series[(2 * frame * COMPONENTS + c) * count];
#pragma unroll
        for (int t = 0; t < BATCH; t++) {
          const real weight = first + t < times ? weights[(derivative * times + first + t) * frames + frame] : 0;
#pragma unroll
          for (int c = 0; c < COMPONENTS; c++) motion[t][c] += weight * values[c];
        }
      }
#pragma unroll
      for (int t = 0; t < BATCH; t++) {
        double horizontal = 0, vertical = 0;
#pragma unroll
        for (int c = 0; c < COMPONENTS; c++) horizontal += vertical, vertical = (double)motion[t][c] * motion[t][c];
        const double measures[3] = {horizontal, vertical, horizontal + vertical};
#pragma unroll
        for (int m = 0; m < 3; m++) largest[m] = measures[m] > largest[m] ? measures[m] : largest[m];
      }
    }
#pragma unroll
    for (int m = 0; m < 3; m++) squares[(3 * derivative + m) * count + n] = largest[m];
  }
}

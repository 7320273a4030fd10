// The sponge layer's damping, which applies a dense matrix along each line of nodes that leads outwards. Each block
// takes one bundle of lines that share a matrix.

struct Bundle {
  offset first_item;
  int first_line, matrix, lines, length;
};

struct Sponge {
  const Bundle* bundles;
  const int* nodes;
  const unsigned short* places;  // position along the line * lines + line
  const real *speeds, *matrices;
};

struct alignas(ROWS_AT_ONCE * sizeof(real)) Entries {
  real values[ROWS_AT_ONCE];
};

extern "C" __global__ void __launch_bounds__(THREADS)
    apply_sponge(const real* u, real* q, const real* inverse_mass, offset pitch, const Sponge sponge,
              const Constants constants) {
  constexpr int ROUNDS = BUNDLE_ROOM / THREADS;
  extern __shared__ __align__(16) real shared[];
  real *const motion = shared, *const forces = shared + COMPONENTS * BUNDLE_ROOM;  // [component][place]
  const Bundle bundle = sponge.bundles[blockIdx.x];
  const int items = bundle.lines * bundle.length;

  int nodes[ROUNDS], places[ROUNDS];
  real roots[ROUNDS], momentum[ROUNDS][COMPONENTS];
#pragma unroll
  for (int r = 0; r < ROUNDS; r++) {
    const offset item = bundle.first_item + min(r * THREADS + (int)threadIdx.x, items - 1);
    nodes[r] = __ldcs(sponge.nodes + item), places[r] = __ldcs(sponge.places + item);
  }
#pragma unroll
  for (int r = 0; r < ROUNDS; r++) {
    roots[r] = inverse_mass[nodes[r]];
#pragma unroll
    for (int c = 0; c < COMPONENTS; c++) momentum[r][c] = q[c * pitch + nodes[r]];
  }
#pragma unroll
  for (int r = 0; r < ROUNDS; r++) {
    if (r * THREADS + threadIdx.x >= items) break;
    roots[r] = sqrt(roots[r]);
#pragma unroll
    for (int c = 0; c < COMPONENTS; c++)
      motion[c * BUNDLE_ROOM + places[r]] = constants.values[KEEP] ? constants.values[FACTOR] * roots[r] * momentum[r][c]
                                                                   : divide(u[c * pitch + nodes[r]], roots[r]);
  }
  __syncthreads();

  for (int task = threadIdx.x; task / bundle.lines * ROWS_AT_ONCE < bundle.length; task += THREADS) {
    const int line = task % bundle.lines, row = task / bundle.lines * ROWS_AT_ONCE;
    const Entries* block = (const Entries*)(sponge.matrices + bundle.matrix + row * bundle.length);
    const real strength = -constants.values[RATE] * sponge.speeds[bundle.first_line + line];
    real sums[ROWS_AT_ONCE][COMPONENTS] = {};
#pragma unroll 4
    for (int level = 0; level < bundle.length; level++) {
      const Entries entries = block[level];
#pragma unroll
      for (int c = 0; c < COMPONENTS; c++) {
        const real value = motion[c * BUNDLE_ROOM + level * bundle.lines + line];
#pragma unroll
        for (int n = 0; n < ROWS_AT_ONCE; n++) sums[n][c] += entries.values[n] * value;
      }
    }
#pragma unroll
    for (int n = 0; n < ROWS_AT_ONCE; n++)
#pragma unroll
      for (int c = 0; c < COMPONENTS; c++)
        if (row + n < bundle.length) forces[c * BUNDLE_ROOM + (row + n) * bundle.lines + line] = strength * sums[n][c];
  }
  __syncthreads();

#pragma unroll
  for (int r = 0; r < ROUNDS; r++) {
    if (r * THREADS + threadIdx.x >= items) break;
#pragma unroll
    for (int c = 0; c < COMPONENTS; c++)
      q[c * pitch + nodes[r]] = momentum[r][c] + divide(forces[c * BUNDLE_ROOM + places[r]], roots[r]);
  }
}

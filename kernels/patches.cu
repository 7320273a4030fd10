// The patch kernel has one block per patch. It gathers u, finds the elements' forces, sums them at the patch's nodes,
// and advances the inner nodes at once. Forces on shared nodes are summed by the chosen ASSEMBLY, and
// `advance_shared_nodes` in nodes.cu then advances those nodes.
//
// Elements lie across threads, so neighbouring threads touch neighbouring words. A thread has two roles: it holds one
// *column* along the last axis, for all components, and it may work on one *slab* across it, for one component.

constexpr int SLAB_POINTS = DIMENSION == 3 ? SIZE * SIZE : SIZE;
constexpr int COLUMNS = SLAB_POINTS * LANES;
constexpr int WORD = 16 / sizeof(real);

struct alignas(16) Patch {
  int inner_start, inner_count;
  unsigned shared_start;  // in `shared_nodes`
  int shared_count;
  offset first_row;
  int table;
  unsigned short rows, layout;
};

// A patch in a PML has one block of `damping` and of `states` for each axis that leads outwards. A patch with a
// nonlinear law has one block of `law_states`.
struct PointStates {
  const unsigned* patches;  // 8 * first block + a bit for each such axis
  const real* damping;      // [block][LAYER_STRIDE]
  real* states;             // [block][LAYER_STATES][LAYER_STRIDE]
  const int* law_blocks;
  real* law_states;  // [block][LAW_STATES][LAYER_STRIDE]
};

struct Hanging {
  const int* blocks;      // for each patch, or -1 if none of its nodes hang
  const unsigned* lines;  // [block][lane][axis]
};

struct Arrays {
  real *u, *q;  // [component][pitch]; behind u comes the memory, [state][component][pitch]
  const real* inverse_mass;  // [pitch], and then the memory's weights
  const real *coefficients, *columns;
  const int* shared_nodes;
  const unsigned* tables;
  real* partial_forces;  // [component][shared_total]
  offset pitch, shared_total;
};

// Derivatives along the first axis replace the field in `first`; those along the second go to `second`.
__device__ __forceinline__ void differentiate_slab(real* first, real* second) {
  real line[SIZE];
  if constexpr (DIMENSION == 3) {
#pragma unroll SLAB_UNROLL
    for (int i = 0; i < SIZE; i++) {
#pragma unroll
      for (int j = 0; j < SIZE; j++) line[j] = first[(j * SIZE + i) * LANES];
      differentiate(line);
#pragma unroll
      for (int j = 0; j < SIZE; j++) second[(j * SIZE + i) * LANES] = line[j];
    }
  }
#pragma unroll SLAB_UNROLL
  for (int row = 0; row < SLAB_POINTS; row += SIZE) {
#pragma unroll
    for (int i = 0; i < SIZE; i++) line[i] = first[(row + i) * LANES];
    differentiate(line);
#pragma unroll
    for (int i = 0; i < SIZE; i++) first[(row + i) * LANES] = line[i];
  }
}

// Apply the transposed derivative to the fluxes in `first` and `second`, and leave their summed force in `first`.
__device__ __forceinline__ void sum_slab_forces(real* first, const real* second) {
  real line[SIZE];
#pragma unroll SLAB_UNROLL
  for (int row = 0; row < SLAB_POINTS; row += SIZE) {
#pragma unroll
    for (int i = 0; i < SIZE; i++) line[i] = first[(row + i) * LANES];
    differentiate_transposed(line);
#pragma unroll
    for (int i = 0; i < SIZE; i++) first[(row + i) * LANES] = line[i];
  }
  if constexpr (DIMENSION == 3) {
#pragma unroll SLAB_UNROLL
    for (int i = 0; i < SIZE; i++) {
#pragma unroll
      for (int j = 0; j < SIZE; j++) line[j] = second[(j * SIZE + i) * LANES];
      differentiate_transposed(line);
#pragma unroll
      for (int j = 0; j < SIZE; j++) first[(j * SIZE + i) * LANES] += line[j];
    }
  }
}

template <int FIELDS, class Work>
__device__ __forceinline__ void for_each_slab(Work work) {
  constexpr int SLABS = FIELDS * SIZE * LANES;
#pragma unroll
  for (int start = 0; start < SLABS; start += THREADS) {
    const int slab = start + threadIdx.x;
    if (slab < SLABS) work(slab / LANES * SLAB_PITCH + slab % LANES);
  }
}

// Interpolate along the lines of all slabs in `first` on which nodes hang, between two barriers.
template <int FIELDS, bool TRANSPOSED>
__device__ __forceinline__ void interpolate_slabs(real* first, const HangingLines& lines) {
  __syncthreads();
  for_each_slab<FIELDS>([&](int at) {
    const int k = at / SLAB_PITCH % SIZE;
#pragma unroll
    for (int turn = 0; turn < DIMENSION - 1; turn++) {
      const int axis = TRANSPOSED ? DIMENSION - 2 - turn : turn;
      const int along = (axis ? SIZE : 1) * LANES, across = (axis ? 1 : SIZE) * LANES;
#pragma unroll 1
      for (int other = 0; other < SLAB_POINTS / SIZE; other++)
        if (const int half = DIMENSION == 3 ? lines.half(axis, other, k) : lines.half(axis, k, 0)) {
          real line[SIZE];
#pragma unroll
          for (int i = 0; i < SIZE; i++) line[i] = first[at + other * across + i * along];
          interpolate_line<TRANSPOSED>(line, half);
#pragma unroll
          for (int i = 0; i < SIZE; i++) first[at + other * across + i * along] = line[i];
        }
    }
  });
  __syncthreads();
}

// Take the columns `along` from the nodes' values to those at the GLL points, or if TRANSPOSED, take the forces the
// other way. `first` is scratch space.
template <int FIELDS, bool TRANSPOSED>
__device__ __forceinline__ void interpolate_patch(real (*along)[SIZE], real* first, const Hanging& hanging, int block) {
  const int thread = threadIdx.x, place = thread / LANES;
  const HangingLines lines(hanging.lines, (offset)block * LANES + thread % LANES);
  const int half = lines.half(DIMENSION - 1, place % SIZE, place / SIZE % SIZE);
  if (thread < COLUMNS)
#pragma unroll
    for (int c = 0; c < FIELDS; c++) {
      if (TRANSPOSED && half) interpolate_line<TRANSPOSED>(along[c], half);
#pragma unroll
      for (int k = 0; k < SIZE; k++) first[(c * SIZE + k) * SLAB_PITCH + thread] = along[c][k];
    }
  interpolate_slabs<FIELDS, TRANSPOSED>(first, lines);
  if (thread < COLUMNS)
#pragma unroll
    for (int c = 0; c < FIELDS; c++) {
#pragma unroll
      for (int k = 0; k < SIZE; k++) along[c][k] = first[(c * SIZE + k) * SLAB_PITCH + thread];
      if (!TRANSPOSED && half) interpolate_line<TRANSPOSED>(along[c], half);
    }
}

// Convert one column's reference gradients into fluxes, for the patch's coefficient layout. Every thread passes one
// barrier.
template <int LAYOUT = 0>
__device__ __forceinline__ void column_fluxes(const Arrays& arrays, const Patch& patch, const PointStates& layer,
                                              unsigned outward, const real* constants, int column, real* first,
                                              real* second, real (&along)[INPUTS][SIZE]) {
  constexpr int uniform_counts[] = UNIFORM_COUNTS, pointwise_counts[] = POINTWISE_COUNTS;
  constexpr int UNIFORM = uniform_counts[LAYOUT], POINTWISE = pointwise_counts[LAYOUT];
  constexpr real heights[] = GLL_POINTS, weights[] = GLL_WEIGHTS;
  if constexpr (LAYOUT + 1 < LAYOUTS)
    if (patch.layout != LAYOUT)
      return column_fluxes<LAYOUT + 1>(arrays, patch, layer, outward, constants, column, first, second, along);

  const real* coefficients = arrays.coefficients + patch.first_row * LANES;
  real uniform[UNIFORM + 1], pointwise[SIZE][POINTWISE + 1], place[DIMENSION];
  const auto load_point = [&](int k) {
#pragma unroll
    for (int n = 0; n < POINTWISE; n++)
      pointwise[k][n] = __ldcs(coefficients + UNIFORM * LANES + (n * SIZE + k) * COLUMNS + column);
  };
  // What fits in registers is loaded before the barrier, so that the wait hides its latency.
  constexpr bool EARLY = POINTWISE * SIZE * sizeof(real) <= 80;
#pragma unroll
  for (int n = 0; n < UNIFORM; n++) uniform[n] = __ldg(coefficients + n * LANES + column % LANES);
#pragma unroll
  for (int axis = 0; axis < DIMENSION; axis++) place[axis] = __ldg(arrays.columns + column / LANES * DIMENSION + axis);
  const real weight = place[DIMENSION - 1];
  const offset law_block = LAW_STATES ? layer.law_blocks[blockIdx.x] : 0;
  real* const law_states = layer.law_states + law_block * (LAW_STATES * LAYER_STRIDE) + column;
#pragma unroll
  for (int k = 0; k < SIZE; k++)
    if (EARLY) load_point(k);
  __syncthreads();
  if (threadIdx.x >= COLUMNS) return;

#pragma unroll
  for (int k = 0; k < SIZE; k++) {
    if (!EARLY) load_point(k);
    real derivatives[INPUTS][DIMENSION], damping[DIMENSION];
#pragma unroll
    for (int c = 0; c < INPUTS; c++) {
      const int at = (c * SIZE + k) * SLAB_PITCH + column;
      derivatives[c][0] = first[at];
      if (DIMENSION == 3) derivatives[c][1] = second[at];
      derivatives[c][DIMENSION - 1] = along[c][k];
    }
    place[DIMENSION - 1] = heights[k];
    real* states[DIMENSION];
    offset block = outward >> 3;
#pragma unroll
    for (int axis = 0; axis < DIMENSION; axis++)
      if (outward >> axis & 1) {
        damping[axis] = __ldcs(layer.damping + block * LAYER_STRIDE + k * COLUMNS + column);
        states[axis] = layer.states + block++ * (LAYER_STATES * LAYER_STRIDE) + k * COLUMNS + column;
        before_flux(axis, derivatives, states[axis], constants, damping[axis]);
      }
    turn_into_flux(LAYOUT, derivatives, law_states + k * COLUMNS, constants, uniform, pointwise[k], place, weight * weights[k]);
#pragma unroll
    for (int axis = 0; axis < DIMENSION; axis++)
      if (outward >> axis & 1) after_flux(axis, derivatives, states[axis], constants, damping[axis]);
#pragma unroll
    for (int c = 0; c < COMPONENTS; c++) {
      const int at = (c * SIZE + k) * SLAB_PITCH + column;
      first[at] = derivatives[c][0];
      if (DIMENSION == 3) second[at] = derivatives[c][1];
      along[c][k] = derivatives[c][DIMENSION - 1];
    }
  }
}

// Prefetch, while the block computes, what this patch needs last and what a later patch needs first.
__device__ __forceinline__ void prefetch_streams(const Arrays& arrays, const Patch* patches, const Patch& patch,
                                                 const PointStates& layer, unsigned outward, unsigned later) {
  if (patch.rows <= PREFETCHED_ROWS) prefetch(arrays.coefficients + patch.first_row * LANES, patch.rows * LANES);
  if (LAYER_STATES) {
    const offset block = outward >> 3;
    const int blocks = (outward & 1) + (outward >> 1 & 1) + (outward >> 2 & 1);
    prefetch(layer.damping + block * LAYER_STRIDE, blocks * LAYER_STRIDE);
    prefetch(layer.states + block * (LAYER_STATES * LAYER_STRIDE), blocks * LAYER_STATES * LAYER_STRIDE);
  }
  const auto prefetch_inner = [&](const Patch& patch, const real* field, int first_row, int end_row) {
#pragma unroll
    for (int row = first_row; row < end_row; row++)
      prefetch(field + row * arrays.pitch + patch.inner_start, patch.inner_count);
  };
  prefetch_inner(patch, arrays.inverse_mass, 0, 1 + WEIGHTS);
  prefetch_inner(patch, arrays.q, 0, COMPONENTS);
  prefetch_inner(patch, arrays.u, INPUTS, COMPONENTS * (1 + STATES));
  if (later >= gridDim.x) return;
  const Patch next = patches[later];
  prefetch(arrays.shared_nodes + next.shared_start, next.shared_count);
  prefetch_inner(next, arrays.u, 0, INPUTS);
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
    advance_patches(const Arrays arrays, const Patch* __restrict__ patches, const PointStates layer,
                    const Hanging hanging, int ahead, const Constants constants) {
  extern __shared__ __align__(16) real shared[];
  real* const nodal = shared;                               // [component][NODE_ROOM]: inner, then shared nodes
  real* const first = nodal + COMPONENTS * NODE_ROOM;       // [input][k][SLAB_PITCH]
  real* const second = first + FIRST_ROOM;  // the same; earlier the memory's nodes; later [component][FORCE_ROOM]
  const auto nodes_of = [&](int c) { return c < COMPONENTS ? nodal + c * NODE_ROOM : second + (c - COMPONENTS) * NODE_ROOM; };

  const unsigned outward = LAYER_STATES ? layer.patches[blockIdx.x] : 0;
  const int hanging_block = HANGING ? hanging.blocks[blockIdx.x] : -1;
  const Patch patch = patches[blockIdx.x];
  const int thread = threadIdx.x, column = min(thread, COLUMNS - 1);
  const int shared_base = (patch.inner_count + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  const int* const shared_nodes = arrays.shared_nodes + patch.shared_start;
  // The table holds each GLL point's node and the place for its force, and then each node's range of further forces.
  const unsigned* const table = arrays.tables + (offset)patch.table * (SIZE * COLUMNS + NODE_ROOM);

  int shared_node[SHARED_ROUNDS];
#pragma unroll
  for (int r = 0; r < SHARED_ROUNDS; r++)
    if (r * THREADS + thread < patch.shared_count) shared_node[r] = __ldg(shared_nodes + r * THREADS + thread);
  for (int n = thread * WORD; n < shared_base; n += THREADS * WORD)
#pragma unroll
    for (int c = 0; c < INPUTS; c++) start_copy<16>(nodes_of(c) + n, arrays.u + c * arrays.pitch + patch.inner_start + n);
  unsigned places[SIZE];
#pragma unroll
  for (int k = 0; k < SIZE; k++) places[k] = __ldg(table + k * COLUMNS + column);
#pragma unroll
  for (int r = 0; r < SHARED_ROUNDS; r++)
    if (r * THREADS + thread < patch.shared_count)
#pragma unroll
      for (int c = 0; c < INPUTS; c++)
        start_copy<sizeof(real)>(nodes_of(c) + shared_base + r * THREADS + thread, arrays.u + c * arrays.pitch + shared_node[r]);
  if (thread >= THREADS - 32)  // the idlest warp
    prefetch_streams(arrays, patches, patch, layer, outward, blockIdx.x + ahead);
  await_copies();
  __syncthreads();

  real along[INPUTS][SIZE];
  const auto gather = [&](int c) {
#pragma unroll
    for (int k = 0; k < SIZE; k++) along[c][k] = nodes_of(c)[places[k] & 0xffff];
  };
  if (hanging_block >= 0) {
#pragma unroll
    for (int c = 0; c < INPUTS; c++) gather(c);
    interpolate_patch<INPUTS, false>(along, first, hanging, hanging_block);
  }
  if (thread < COLUMNS) {
#pragma unroll
    for (int c = 0; c < INPUTS; c++) {
      if (hanging_block < 0) gather(c);
#pragma unroll
      for (int k = 0; k < SIZE; k++) first[(c * SIZE + k) * SLAB_PITCH + column] = along[c][k];
      differentiate(along[c]);
    }
  }
  __syncthreads();
  for_each_slab<INPUTS>([&](int at) { differentiate_slab(first + at, second + at); });
  column_fluxes(arrays, patch, layer, outward, constants.values, column, first, second, along);
  __syncthreads();
  for_each_slab<COMPONENTS>([&](int at) { sum_slab_forces(first + at, second + at); });

  // To hide their latency, these are loaded here and used after two barriers.
  real momentum[INNER_ROUNDS][COMPONENTS], inverse_mass[INNER_ROUNDS][1 + WEIGHTS];
  real memory[INNER_ROUNDS][COMPONENTS][STATES + 1];
  unsigned inner_ranges[INNER_ROUNDS], shared_ranges[SHARED_ROUNDS];
#pragma unroll
  for (int k = 0; k < SIZE; k++) places[k] = __ldca(table + k * COLUMNS + column);
#pragma unroll
  for (int r = 0; r < INNER_ROUNDS; r++) {
    const int n = r * THREADS + thread;
    if (n >= patch.inner_count) break;
#pragma unroll
    for (int w = 0; w <= WEIGHTS; w++)
      inverse_mass[r][w] = __ldcs(arrays.inverse_mass + w * arrays.pitch + patch.inner_start + n);
#pragma unroll
    for (int c = 0; c < COMPONENTS; c++) {
      momentum[r][c] = __ldcs(arrays.q + c * arrays.pitch + patch.inner_start + n);
#pragma unroll
      for (int s = 0; s < STATES; s++)
        memory[r][c][s] = __ldcs(arrays.u + ((1 + s) * COMPONENTS + c) * arrays.pitch + patch.inner_start + n);
    }
  }
  __syncthreads();

  real* const forces = second;
  const auto sum_column_forces = [&](int c) {
    differentiate_transposed(along[c]);
#pragma unroll
    for (int k = 0; k < SIZE; k++) along[c][k] += first[(c * SIZE + k) * SLAB_PITCH + column];
  };
  if (hanging_block >= 0) {
#pragma unroll
    for (int c = 0; c < COMPONENTS; c++)
      if (thread < COLUMNS) sum_column_forces(c);
    interpolate_patch<COMPONENTS, true>(along, first, hanging, hanging_block);
  }
  if (thread < COLUMNS) {
#pragma unroll
    for (int c = 0; c < COMPONENTS; c++) {
      if (hanging_block < 0) sum_column_forces(c);
#pragma unroll
      for (int k = 0; k < SIZE; k++) forces[c * FORCE_ROOM + (places[k] >> 16)] = along[c][k];
    }
  }
#pragma unroll
  for (int r = 0; r < INNER_ROUNDS; r++)
    if (r * THREADS + thread < patch.inner_count) inner_ranges[r] = __ldg(table + SIZE * COLUMNS + r * THREADS + thread);
#pragma unroll
  for (int r = 0; r < SHARED_ROUNDS; r++) {
    const int n = r * THREADS + thread;
    if (n >= patch.shared_count) break;
    shared_ranges[r] = __ldg(table + SIZE * COLUMNS + shared_base + n);
    if (ASSEMBLY != SEGMENTED) shared_node[r] = __ldcs(shared_nodes + n);
  }
  __syncthreads();

  const auto sum_forces = [&](int node, unsigned range, real* force) {
#pragma unroll
    for (int c = 0; c < COMPONENTS; c++) force[c] = forces[c * FORCE_ROOM + node];
#pragma unroll 1
    for (unsigned at = range & 0xffff; at < range >> 16; at++)
#pragma unroll
      for (int c = 0; c < COMPONENTS; c++) force[c] += forces[c * FORCE_ROOM + at];
  };
  real force[COMPONENTS], old[SHARED_ROUNDS][COMPONENTS];
  if (ASSEMBLY == COLORING)  // no other block of this launch touches these nodes
#pragma unroll
    for (int r = 0; r < SHARED_ROUNDS; r++)
      if (r * THREADS + thread < patch.shared_count)
#pragma unroll
        for (int c = 0; c < COMPONENTS; c++) old[r][c] = arrays.q[c * arrays.pitch + shared_node[r]];
#pragma unroll
  for (int r = 0; r < INNER_ROUNDS; r++) {
    const int n = r * THREADS + thread;
    if (n >= patch.inner_count) break;
    sum_forces(n, inner_ranges[r], force);
#pragma unroll
    for (int c = 0; c < COMPONENTS; c++) {
      const offset at = c * arrays.pitch + patch.inner_start + n;
      real u = nodal[c * NODE_ROOM + n], q = momentum[r][c] + force[c];
      advance_node(u, q, inverse_mass[r][0], memory[r][c], inverse_mass[r] + 1, constants.values);
      __stcs(arrays.q + at, q);
      __stcs(arrays.u + at, u);
#pragma unroll
      for (int s = 0; s < STATES; s++) __stcs(arrays.u + (1 + s) * COMPONENTS * arrays.pitch + at, memory[r][c][s]);
    }
  }
#pragma unroll
  for (int r = 0; r < SHARED_ROUNDS; r++) {
    const int n = r * THREADS + thread;
    if (n >= patch.shared_count) break;
    sum_forces(shared_base + n, shared_ranges[r], force);
#pragma unroll
    for (int c = 0; c < COMPONENTS; c++) {
      if (ASSEMBLY == ATOMICS) atomicAdd(arrays.q + c * arrays.pitch + shared_node[r], force[c]);
      if (ASSEMBLY == COLORING) arrays.q[c * arrays.pitch + shared_node[r]] = old[r][c] + force[c];
      if (ASSEMBLY == SEGMENTED) arrays.partial_forces[c * arrays.shared_total + patch.shared_start + n] = force[c];
    }
  }
}

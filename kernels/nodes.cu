// Kernels on nodes: the update of shared nodes, fluid-solid coupling, sources, receivers and checks of the field. Names
// with `skin` refer to the shared nodes. Fields are [component][pitch], and blocks are whole warps.

// A vector field in a PML has one stabilising filter, before the filter of each axis.
constexpr int GUARDS = COMPONENTS > 1, FILTERS = GUARDS + DIMENSION;

// Advance the shared nodes by one step. The last `damped` of them have `previous` momenta, [component][damped]. In a
// PML, `damping` is [filter][damped] with the zeros last, and the filters' states follow `previous`, as
// [filter][component][damped]. Otherwise `damping` is [row][column][damped]. Under segmented assembly,
// `shares[share_starts[n]...]` are node n's places in `partial_forces`.
extern "C" __global__ void advance_shared_nodes(real* __restrict__ u, real* __restrict__ q,
                                        const real* __restrict__ inverse_mass, offset pitch, int first, int count,
                                        const real* __restrict__ partial_forces, offset shared_total,
                                        const unsigned* __restrict__ share_starts, const unsigned* __restrict__ shares,
                                        const real* __restrict__ damping, real* __restrict__ previous, int damped,
                                        const Constants constants, int* steps_done) {
  if (steps_done && thread_number() == 0) ++*steps_done;
  // Blocks go backwards: the patches have just left the last nodes in the cache, and will want the first ones next.
  const int n = (gridDim.x - 1 - blockIdx.x) * blockDim.x + threadIdx.x;
  if (n >= count) return;
  const offset node = first + n, at = n - (count - damped);
  // All loads come first: on a small mesh, their latency is the kernel's whole cost.
  real momentum[COMPONENTS], displacement[COMPONENTS], old[COMPONENTS], matrix[COMPONENTS][COMPONENTS];
  real own[1 + WEIGHTS], memory[COMPONENTS][STATES + 1], gains[FILTERS];
#pragma unroll
  for (int w = 0; w <= WEIGHTS; w++) own[w] = __ldcs(inverse_mass + w * pitch + node);
#pragma unroll
  for (int filter = 0; filter < FILTERS; filter++)
    if (PML && at >= 0) gains[filter] = __ldcs(damping + filter * (offset)damped + at);
#pragma unroll
  for (int c = 0; c < COMPONENTS; c++) {
    momentum[c] = q[c * pitch + node], displacement[c] = u[c * pitch + node];
#pragma unroll
    for (int s = 0; s < STATES; s++) memory[c][s] = u[((1 + s) * COMPONENTS + c) * pitch + node];
    if (at < 0) continue;
    old[c] = __ldcs(previous + c * (offset)damped + at);
#pragma unroll
    for (int d = 0; d <= c && !PML; d++)  // it is symmetric
      matrix[c][d] = matrix[d][c] = __ldcs(damping + (c * COMPONENTS + d) * (offset)damped + at);
  }
  if (ASSEMBLY == SEGMENTED) {
    // Most nodes have two partial forces, so pairs are loaded together.
    for (unsigned at = share_starts[n], end = share_starts[n + 1]; at < end; at += 2) {
      const unsigned one = shares[at], other = shares[min(at + 1, end - 1)];
#pragma unroll
      for (int c = 0; c < COMPONENTS; c++) {
        const real a = partial_forces[c * shared_total + one], b = partial_forces[c * shared_total + other];
        momentum[c] += at + 1 < end ? a + b : a;
      }
    }
  }
  if (PML && at >= 0) {
#pragma unroll
    for (int c = 0; c < COMPONENTS; c++) momentum[c] -= old[c];
#pragma unroll
    for (int filter = 0; filter < FILTERS; filter++) {
      if (gains[filter] == 0) break;
      real* const states = previous + (1 + filter) * COMPONENTS * (offset)damped + at;
      const real pole = constants.values[filter < GUARDS ? GUARD_POLE : SHIFT] + gains[filter];
      real state[COMPONENTS];
#pragma unroll
      for (int c = 0; c < COMPONENTS; c++) state[c] = __ldcs(states + c * (offset)damped);
#pragma unroll
      for (int c = 0; c < COMPONENTS; c++) {
        stretch(momentum[c], state[c], -gains[filter], pole, constants.values[HALF_STEP]);
        __stcs(states + c * (offset)damped, state[c]);
      }
    }
#pragma unroll
    for (int c = 0; c < COMPONENTS; c++) momentum[c] += old[c];
  } else if (at >= 0) {
    real sum[COMPONENTS];
#pragma unroll
    for (int c = 0; c < COMPONENTS; c++) sum[c] = momentum[c] + old[c];
#pragma unroll
    for (int c = 0; c < COMPONENTS; c++) {
      momentum[c] = -old[c];
#pragma unroll
      for (int d = 0; d < COMPONENTS; d++) momentum[c] += matrix[c][d] * sum[d];
    }
  }
#pragma unroll
  for (int c = 0; c < COMPONENTS; c++) {
    advance_node(displacement[c], momentum[c], own[0], memory[c], own + 1, constants.values);
    if (at >= 0) previous[c * (offset)damped + at] = momentum[c];
    if (ASSEMBLY == SEGMENTED || WEIGHTS || at >= 0) q[c * pitch + node] = momentum[c];
    u[c * pitch + node] = displacement[c];
#pragma unroll
    for (int s = 0; s < STATES; s++) u[((1 + s) * COMPONENTS + c) * pitch + node] = memory[c][s];
  }
}

// Pairs of nodes where a fluid meets a solid. `normals` is [axis][count], and `previous` the fluid's last momenta.
struct Interface {
  const int *fluid_nodes, *solid_nodes;
  const real* normals;
  real* previous;
  offset count;
  real *fluid_q, *solid_u, *solid_q;
  const real* fluid_inverse_mass;
  offset solid_pitch;
};

// Load the fluid with the solid's normal displacement.
extern "C" __global__ void push_fluid(const Interface at) {
  const offset n = thread_number();
  if (n >= at.count) return;
  real swept = 0;
#pragma unroll
  for (int c = 0; c < DIMENSION; c++)
    swept += at.normals[c * at.count + n] * at.solid_u[c * at.solid_pitch + at.solid_nodes[n]];
  at.fluid_q[at.fluid_nodes[n]] -= swept;
}

// Load the solid with the potential's second time derivative, which is minus the fluid's pressure.
extern "C" __global__ void push_solid(const Interface at, offset from_rest) {
  const offset n = thread_number();
  if (n >= at.count) return;
  const real momentum = at.fluid_q[at.fluid_nodes[n]];
  const real tension = (from_rest ? momentum : momentum - at.previous[n]) * at.fluid_inverse_mass[at.fluid_nodes[n]];
  at.previous[n] = momentum;
#pragma unroll
  for (int c = 0; c < DIMENSION; c++)
    at.solid_q[c * at.solid_pitch + at.solid_nodes[n]] += at.normals[c * at.count + n] * tension;
}

// A sparse matrix whose rows are padded to one length, which saves a dependent load.
struct Rows {
  const int* columns;
  const real* weights;
  const signed char* slots;  // what each row reads: u, a state of the memory from 1 on, or q if negative
  offset count, length;
};

// The source nodes, sorted so that those with the most time functions (`histories`) come first. The first terms of all
// nodes are stored first, then the second terms of the `counts[1]` nodes that have one, and so on. So loads coalesce
// with no padding, however uneven a finite fault makes the rows.
struct Sources {
  const int *nodes, *counts, *histories;
  const real* weights;  // [component][terms]
  offset count, terms, longest;
};

// Sample the receivers and add the sources. Each receiver row has `width` threads, a warp or one, and after those each
// source node has one. The host passes both at once only where no receiver reads a momentum that a source changes. With
// `steps_done`, samples are of the last step done and amplitudes of the next, so one graph serves any steps.
extern "C" __global__ void exchange(const real* u, real* q, offset pitch, const Rows receivers, int width,
                                    real* samples, const Sources sources,
                                    const real* amplitudes, offset signals, const int* steps_done) {
  constexpr int BATCH = 4;
  const offset done = steps_done ? *steps_done : 1;
  const int lane = threadIdx.x & (width - 1);
  offset row = width == 1 ? thread_number() : thread_number() / 32;
  if (row < receivers.count) {
    const int slot = __ldg(receivers.slots + row);
    const real* field = slot < 0 ? q : u + slot * COMPONENTS * pitch;
    real sum[COMPONENTS] = {};
#pragma unroll 1
    for (offset at = row * receivers.length + lane, end = (row + 1) * receivers.length; at < end; at += BATCH * width) {
      int nodes[BATCH];  // loaded together, so that their latencies overlap
      real weights[BATCH];
#pragma unroll
      for (int n = 0; n < BATCH; n++) {
        const bool used = at + n * width < end;
        nodes[n] = __ldg(receivers.columns + (used ? at + n * width : at));
        weights[n] = used ? __ldg(receivers.weights + at + n * width) : 0;
      }
#pragma unroll
      for (int n = 0; n < BATCH; n++)
#pragma unroll
        for (int c = 0; c < COMPONENTS; c++) sum[c] += weights[n] * field[c * pitch + nodes[n]];
    }
#pragma unroll
    for (int c = 0; c < COMPONENTS; c++) {
      if (width > 1) sum[c] = warp_sum(sum[c]);
      if (lane == 0) samples[((done - 1) * receivers.count + row) * COMPONENTS + c] = sum[c];
    }
  } else if ((row = thread_number() - width * receivers.count) < sources.count) {
    real* const target = q + sources.nodes[row];
    real sum[COMPONENTS];
#pragma unroll
    for (int c = 0; c < COMPONENTS; c++) sum[c] = target[c * pitch];
    offset at = row, count = sources.count;
#pragma unroll 1
    for (int term = 1; row < count; term++) {
      const real amplitude = amplitudes[done * signals + __ldcs(sources.histories + at)];
#pragma unroll
      for (int c = 0; c < COMPONENTS; c++) sum[c] += __ldcs(sources.weights + c * sources.terms + at) * amplitude;
      at += count;
      count = term < sources.longest ? sources.counts[term] : 0;
    }
#pragma unroll
    for (int c = 0; c < COMPONENTS; c++) target[c * pitch] = sum[c];
  }
}

// The kernels below stride over their arrays, so any grid serves.

// Set `flag` if any value is past the bound, or is not a number.
extern "C" __global__ void guard(const real* u, offset count, real bound, int* flag) {
  bool wild = false;
#pragma unroll 4
  for (offset n = thread_number(); n < count; n += gridDim.x * blockDim.x) wild |= !(u[n] < bound && u[n] > -bound);
  if (__any_sync(0xffffffffu, wild) && threadIdx.x % 32 == 0) atomicOr(flag, 1);
}

// Each warp writes its partial sums of (u . x, q . inverse_mass x); the host adds them in order.
extern "C" __global__ void products(const real* u, const real* q, const real* x, const real* inverse_mass,
                                    offset pitch, double* shares) {
  double work = 0, power = 0;
  for (offset n = thread_number(); n < pitch; n += gridDim.x * blockDim.x)
#pragma unroll
    for (int c = 0; c < COMPONENTS; c++) {
      if (inverse_mass[n]) work += (double)x[c * pitch + n] * u[c * pitch + n];
      power += (double)x[c * pitch + n] * q[c * pitch + n] * inverse_mass[n];
    }
  work = warp_sum(work), power = warp_sum(power);
  if (threadIdx.x % 32 == 0) shares[thread_number() / 32 * 2] = work, shares[thread_number() / 32 * 2 + 1] = power;
}

extern "C" __global__ void scale_field(real* field, offset count, real scale) {
  for (offset n = thread_number(); n < count; n += gridDim.x * blockDim.x) field[n] *= scale;
}

extern "C" __global__ void divide_by_mass(real* to, const real* q, const real* inverse_mass, offset pitch) {
  for (offset n = thread_number(); n < pitch; n += gridDim.x * blockDim.x)
#pragma unroll
    for (int c = 0; c < COMPONENTS; c++) to[c * pitch + n] = inverse_mass[n] * q[c * pitch + n];
}

extern "C" __global__ void shift_field(real* u, const int* nodes, const int* groups, const real* values, offset count) {
  for (offset n = thread_number(); n < count; n += gridDim.x * blockDim.x) u[nodes[n]] -= values[groups[n]];
}

// Pack the first `rows` of u into a halo message, which is [node][row], or unpack them from it.
extern "C" __global__ void copy_halo(real* u, offset pitch, const int* nodes, offset count, offset rows, real* message,
                                     offset unpacking) {
  for (offset n = thread_number(); n < count * rows; n += gridDim.x * blockDim.x) {
    real& value = u[n % rows * pitch + nodes[n / rows]];
    if (unpacking) value = message[n];
    else message[n] = value;
  }
}

// Set the field at `nodes` to `values`, which is [node][component].
extern "C" __global__ void place_values(real* field, offset pitch, const int* nodes, const real* values, offset count) {
  for (offset n = thread_number(); n < count * COMPONENTS; n += gridDim.x * blockDim.x)
    field[n % COMPONENTS * pitch + nodes[n / COMPONENTS]] = values[n];
}

// Kernels on nodes: the update of shared nodes, sources, receivers and checks of the field. Fields are
// [component][pitch], and blocks are whole warps.

// The forces that patches leave for shared nodes under segmented assembly, as [component][total]. Those of the shared
// node n lie at `places[starts[n]...]`. `starts` is null if they have been summed already.
struct PartialForces {
  const real* values;
  const unsigned *starts, *places;
  offset total;
};

__device__ __forceinline__ void add_partial_forces(const PartialForces& forces, int n, real* momentum) {
  // Most nodes have two partial forces, so pairs are loaded together.
  for (unsigned at = __ldg(forces.starts + n), end = __ldg(forces.starts + n + 1); at < end; at += 2) {
    const unsigned one = __ldg(forces.places + at), other = __ldg(forces.places + min(at + 1, end - 1));
#pragma unroll
    for (int c = 0; c < COMPONENTS; c++) {
      const real a = __ldg(forces.values + c * forces.total + one), b = __ldg(forces.values + c * forces.total + other);
      momentum[c] += at + 1 < end ? a + b : a;
    }
  }
}

// Sum the partial forces into q, for node operations that act before the nodes move.
extern "C" __global__ void assemble_shared_nodes(real* q, offset pitch, int first, int count, const PartialForces forces) {
  const offset n = thread_number();
  if (n >= count) return;
  real momentum[COMPONENTS];
#pragma unroll
  for (int c = 0; c < COMPONENTS; c++) momentum[c] = q[c * pitch + first + n];
  add_partial_forces(forces, n, momentum);
#pragma unroll
  for (int c = 0; c < COMPONENTS; c++) q[c * pitch + first + n] = momentum[c];
}

// Advance the shared nodes by one step. The last `damped` of them go through the passes of `damp_node`, whose parameters
// are `damping` [pass][parameter][damped]. `previous` holds their last momenta [component][damped], and then each
// pass's states.
extern "C" __global__ void advance_shared_nodes(real* __restrict__ u, real* __restrict__ q,
                                                const real* __restrict__ inverse_mass, offset pitch, int first, int count,
                                                const PartialForces forces, const real* __restrict__ damping,
                                                real* __restrict__ previous, int damped, const Constants constants,
                                                int* steps_done) {
  if (steps_done && thread_number() == 0) ++*steps_done;
  // Blocks go backwards: the patches have just left the last nodes in the cache, and will want the first ones next.
  const int n = (gridDim.x - 1 - blockIdx.x) * blockDim.x + threadIdx.x;
  if (n >= count) return;
  const offset node = first + n, at = n - (count - damped);
  // All loads come first: on a small mesh, their latency is the kernel's whole cost.
  real momentum[COMPONENTS], displacement[COMPONENTS], old[COMPONENTS], parameters[PASSES][PASS_PARAMETERS];
  real nodal[1 + WEIGHTS], memory[COMPONENTS][STATES + 1];
#pragma unroll
  for (int w = 0; w <= WEIGHTS; w++) nodal[w] = __ldcs(inverse_mass + w * pitch + node);
#pragma unroll
  for (int row = 0; row < PASSES * PASS_PARAMETERS; row++)
    if (at >= 0) parameters[row / PASS_PARAMETERS][row % PASS_PARAMETERS] = __ldcs(damping + row * (offset)damped + at);
#pragma unroll
  for (int c = 0; c < COMPONENTS; c++) {
    momentum[c] = q[c * pitch + node], displacement[c] = u[c * pitch + node];
#pragma unroll
    for (int s = 0; s < STATES; s++) memory[c][s] = u[((1 + s) * COMPONENTS + c) * pitch + node];
    if (at >= 0) old[c] = __ldcs(previous + c * (offset)damped + at);
  }
  if (ASSEMBLY == SEGMENTED && forces.starts) add_partial_forces(forces, n, momentum);
#pragma unroll
  for (int pass = 0; pass < PASSES; pass++) {
    if (at < 0 || (PASSES > 1 && parameters[pass][0] == 0)) break;
    real* const stored = previous + (COMPONENTS + pass * PASS_STATES) * (offset)damped + at;
    real states[PASS_STATES + 1];
#pragma unroll
    for (int s = 0; s < PASS_STATES; s++) states[s] = __ldcs(stored + s * (offset)damped);
    damp_node(pass, momentum, old, parameters[pass], states, constants.values);
#pragma unroll
    for (int s = 0; s < PASS_STATES; s++) __stcs(stored + s * (offset)damped, states[s]);
  }
#pragma unroll
  for (int c = 0; c < COMPONENTS; c++) {
    advance_node(displacement[c], momentum[c], nodal[0], memory[c], nodal + 1, constants.values);
    if (at >= 0) previous[c * (offset)damped + at] = momentum[c];
    if (ASSEMBLY == SEGMENTED || WEIGHTS || at >= 0) q[c * pitch + node] = momentum[c];
    u[c * pitch + node] = displacement[c];
#pragma unroll
    for (int s = 0; s < STATES; s++) u[((1 + s) * COMPONENTS + c) * pitch + node] = memory[c][s];
  }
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
extern "C" __global__ void find_blow_up(const real* u, offset count, real bound, int* flag) {
  bool blown_up = false;
#pragma unroll 4
  for (offset n = thread_number(); n < count; n += gridDim.x * blockDim.x) blown_up |= !(u[n] < bound && u[n] > -bound);
  if (__any_sync(0xffffffffu, blown_up) && threadIdx.x % 32 == 0) atomicOr(flag, 1);
}

// Each warp writes its partial sums of (u . x, q . inverse_mass x); the host adds them in order.
extern "C" __global__ void products(const real* u, const real* q, const real* x, const real* inverse_mass,
                                    offset pitch, double* sums) {
  double work = 0, power = 0;
  for (offset n = thread_number(); n < pitch; n += gridDim.x * blockDim.x)
#pragma unroll
    for (int c = 0; c < COMPONENTS; c++) {
      if (inverse_mass[n]) work += (double)x[c * pitch + n] * u[c * pitch + n];
      power += (double)x[c * pitch + n] * q[c * pitch + n] * inverse_mass[n];
    }
  work = warp_sum(work), power = warp_sum(power);
  if (threadIdx.x % 32 == 0) sums[thread_number() / 32 * 2] = work, sums[thread_number() / 32 * 2 + 1] = power;
}

extern "C" __global__ void scale_field(real* field, offset count, real scale) {
  for (offset n = thread_number(); n < count; n += gridDim.x * blockDim.x) field[n] *= scale;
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

// Kernels that write and read the frames of a tape, which is [step][frame][component][pitch].

struct alignas(16) Words {
  real values[16 / sizeof(real)];
};

// Store a frame, or with `deducting` subtract from it. The value is `factor * inverse_mass` times the field, or with no
// factor the field itself. `steps` holds the steps done in this chunk, and then the tape's step for the first of them.
// Each thread moves 16 bytes of each component.
extern "C" __global__ void keep_frame(real* frame, offset step_length, const int* steps, const real* field,
                                      const real* inverse_mass, offset pitch, real factor, offset masked,
                                      offset deducting) {
  constexpr int WORD = 16 / sizeof(real);
  const offset at = thread_number() * WORD;
  if (at >= pitch) return;
  frame += (steps[0] + steps[1]) * step_length;
  Words weights, values[COMPONENTS];
#pragma unroll
  for (int c = 0; c < COMPONENTS; c++) values[c] = *(const Words*)(field + c * pitch + at);
  if (factor || masked) weights = *(const Words*)(inverse_mass + at);
#pragma unroll
  for (int c = 0; c < COMPONENTS; c++) {
    Words* const target = (Words*)(frame + c * pitch + at);
    Words old;
    if (deducting) old = *target;
#pragma unroll
    for (int n = 0; n < WORD; n++) {
      real& value = values[c].values[n];
      if (factor || masked) value *= factor ? factor * weights.values[n] : weights.values[n] > 0;
      if (deducting) value = old.values[n] - value;
    }
    *target = values[c];
  }
}

// Copy one frame of each step at `nodes` into `values`, which is [step][node][component].
extern "C" __global__ void read_frames(const real* frame, offset step_length, offset pitch, const int* nodes,
                                       offset count, offset steps, real* values) {
  for (offset n = thread_number(); n < steps * count * COMPONENTS; n += gridDim.x * blockDim.x)
    values[n] = frame[n / COMPONENTS / count * step_length + n % COMPONENTS * pitch + nodes[n / COMPONENTS % count]];
}

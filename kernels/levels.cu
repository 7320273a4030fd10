// Restriction and prolongation between a finer LTS level's field and its parent, with one thread per finer node.
// The acts are those of sem/backends/program.py, and STATES is the parent's.

struct Transfer {
  const int* parent_nodes;  // negative for a gap in the numbering
  real *u, *q, *aside, *parent_u, *parent_q;
  const real* parent_inverse_mass;
  offset count, pitch, parent_pitch;
};

// The scale of a restricted velocity, and what each of the parent's slots gains from a change in that.
struct Gains {
  real scale, values[1 + STATES];
};

extern "C" __global__ void transfer(const Transfer at, int act, const Gains gains) {
  const offset node = thread_number();
  if (node >= at.count) return;
  const int parent = at.parent_nodes[node];
  if (parent < 0) return;
  const bool corrects = act == CORRECT || act == CORRECT_MOMENTUM, reads_velocity = corrects || act == RESTRICT_VELOCITY;

  // All loads come first: on a small level, their latency is the kernel's whole cost.
  real own[COMPONENTS], q[COMPONENTS], slots[1 + STATES][COMPONENTS];
  const real inverse_mass = reads_velocity ? gains.scale * at.parent_inverse_mass[parent] : 0;
#pragma unroll
  for (int c = 0; c < COMPONENTS; c++) {
    if (act >= PROLONG) own[c] = (act == RESTORE ? at.aside : at.u)[c * at.pitch + node];
    if (reads_velocity || act == RESTORE) q[c] = at.parent_q[c * at.parent_pitch + parent];
#pragma unroll
    for (int s = 0; s <= STATES; s++)
      if (corrects || (act == RESTRICT && !s)) slots[s][c] = at.parent_u[(s * COMPONENTS + c) * at.parent_pitch + parent];
  }
#pragma unroll
  for (int c = 0; c < COMPONENTS; c++) {
    const offset here = c * at.pitch + node, there = c * at.parent_pitch + parent;
    if (act < PROLONG) at.u[here] = act == RESTRICT ? slots[0][c] : inverse_mass * q[c], at.q[here] = 0;
    if (act == PROLONG) at.parent_u[there] = own[c];
    if (act == RESTORE) at.parent_q[there] = q[c] + own[c];
    if (!corrects) continue;
    const real excess = inverse_mass * q[c] - own[c];
#pragma unroll
    for (int s = 0; s <= STATES; s++)
      at.parent_u[s * COMPONENTS * at.parent_pitch + there] = slots[s][c] - gains.values[s] * excess;
    if (act != CORRECT_MOMENTUM) continue;
    const real aside = inverse_mass > 0 ? excess / inverse_mass : 0;
    at.aside[here] = aside, at.parent_q[there] = q[c] - aside;
  }
}

"""The misfit's derivatives with respect to the masses and the Stacey damping at a field's nodes."""

import numpy as np

from sem.adjoint.terms import Term
from sem.arrays import Array, in_pieces
from sem.compiling import compiled
from sem.discretization.field import Field
from sem.physics.tensors import dot

NODES_PER_PIECE = 2**19


class NodalDerivatives:
    """One field's derivatives at its nodes, in the kernels' units.

    `masses` is [row, node]: the mass, and in a fluid a further row for each standard linear solid. `damping` is
    [component, component, node], for the field's last nodes, which include those on Stacey faces.
    """

    def __init__(self, field: Field) -> None:
        self.field = field
        self._first = field.node_count - field.stacey.shape[2]
        self.masses = np.zeros(field.operator.nodal.shape)
        self.damping = np.zeros(field.stacey.shape)

    def add(self, term: Term, nodes: Array, sums: Array, factor: float) -> None:
        """Add `factor` times a term's `sums`, [row, node], at these `nodes`. Padding has the node number -1."""
        if term.means == "mass":
            in_pieces(
                lambda at: _add_at_nodes(self.masses, nodes[at], sums[:, at], factor), len(nodes), NODES_PER_PIECE
            )
            return
        sums = factor * sums.astype(float).reshape(*self.damping.shape[:2], -1)
        if term.means == "damping":
            self.damping[..., nodes - self._first] += sums
        else:
            matrices = self.field.dashpots.matrices
            inverse_mass = self.field.operator.inverse_mass
            self.masses[0, nodes] += inverse_mass[nodes] * (matrices * sums).sum(axis=(0, 1))

    def finish(self, step: float) -> None:
        """Convert these to derivatives with respect to the masses and damping as assembled from the elements.

        `step` is the time step in the kernels' units.
        """
        field, first = self.field, self._first
        if len(self.masses) > 1 and field.stacey.size:
            # Stacey damping acts before a fluid's attenuation, and strengthens it by half its own rate per step.
            inverse_mass, *weights = field.operator.nodal[:, first:].astype(float)
            by_gain = dot(weights, self.masses[1:, first:])
            gain = step / 2 * field.stacey[0, 0] * inverse_mass
            self.damping[0, 0] += step / 2 * by_gain
            self.masses[0, first:] -= gain * by_gain
            self.masses[1:, first:] *= 1 + gain
        nodes, factors = field.added_mass
        self.masses[0, nodes] *= factors


@compiled
def _add_at_nodes(masses: Array, nodes: Array, values: Array, factor: float) -> None:
    for row in range(len(values)):
        for n in range(len(nodes)):
            if nodes[n] >= 0:
                masses[row, nodes[n]] += factor * values[row, n]

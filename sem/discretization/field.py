"""The whole fluid or the whole solid, discretised in space, with its boundary conditions."""

from dataclasses import replace

import numpy as np

from sem.absorbing.extended_mesh import ExtendedMesh
from sem.absorbing.pml import GUARD_SHARE, Pml
from sem.absorbing.sponge import SpongeLayer
from sem.arrays import Array, in_pieces
from sem.discretization.grid import FieldGrid, GridContext
from sem.discretization.sponge import sponge_lines
from sem.discretization.stacey import face_damping, implicit_damping
from sem.mesh.lattice import face_points
from sem.model.medium import Medium


class Field(FieldGrid):
    """The grid of all of one medium's cells on this rank, with its Dirichlet nodes and absorbing terms."""

    def __init__(self, context: GridContext, medium: Medium, max_sponge_rate: float, held: "Field | None") -> None:
        """Build the field. `max_sponge_rate` caps the sponge's damping rate, in 1/s.

        If a `held` field is given, its sponge is reused.
        """
        layer = context.layer
        body = context.layer.body
        length = context.length
        in_field = (medium.model.fluid[body.origins] == medium.fluid) & context.share.local
        dimension = body.mesh.dimension

        def faces_under(*conditions: str) -> tuple[Array, Array]:
            cells, faces = body.boundaries.under(*conditions)
            return cells[in_field[cells]], faces[in_field[cells]]

        cells, faces = faces_under("stacey", "absorbing")
        stretched = np.flatnonzero(body.in_layer & in_field)
        pml = layer.pml if len(stretched) else None
        damped = body.topology.entities[stretched if pml else (cells[:, None], face_points(dimension, 3)[faces])]
        super().__init__(context, medium, in_field, damped)

        inverse_mass = self.operator.inverse_mass
        first_damped = self.operator.numbering.damped_start
        inverse_mass[self.face_nodes(*faces_under("held", "free" if medium.fluid else "rigid"))] = 0
        self.stacey = np.zeros((medium.components, medium.components, 0))
        """Stacey's damping matrices [row, column, node], as force per velocity in the kernels' units.

        They belong to the damped nodes, which are numbered last.
        """
        self.stacey_faces = (cells[:0], faces[:0]) if pml else (cells, faces)
        self.added_mass: tuple[Array | slice, Array] = np.zeros(0, int), np.zeros(0)
        """The nodes whose mass is changed by a PML or by local time stepping, and the factors on their mass."""
        if pml:
            self._rates = self._stretch_rates(body, pml, stretched, self.node_count - first_damped)
            return
        if isinstance(layer.design, SpongeLayer):
            if held:
                sponge = held.operator.sponge
            else:
                moving = inverse_mass > 0
                sponge = sponge_lines(
                    body, layer.design, medium.model, in_field, self.nodes, moving, length, max_sponge_rate
                )
            self.operator = replace(self.operator, sponge=sponge)
        nodes = self.face_nodes(cells, faces).ravel() - first_damped
        parts = face_damping(body, medium, cells, faces).reshape(medium.components**2, -1)
        sums = np.array([np.bincount(nodes, part, self.node_count - first_damped) for part in parts])
        self.stacey = sums.reshape(medium.components, medium.components, -1) / length ** (dimension - 1)

    def damping(self, step: float) -> Array:
        """Return the damped nodes' coefficients for a time step of `step` seconds, as `FieldForcing` takes them.

        These are the damping rates of a PML, or else the matrices of `implicit_damping`.
        """
        if self.operator.integrand.pml:
            return self._rates
        inverse_mass = self.operator.inverse_mass[self.operator.numbering.damped_start :]
        return implicit_damping(self.stacey * inverse_mass, step / self.length)

    def _stretch_rates(self, body: ExtendedMesh, pml: Pml, cells: Array, count: int) -> Array:
        """Return the PML's damping rates [filter, 1, node] at the last `count` nodes, in the kernels' units.

        Each node's rates are in falling order. A field with several components has the rate of the stabilising filter
        before them, and its mass is corrected here for that filter.
        """
        dimension = self.mesh.dimension
        rates = np.zeros((dimension, 1, count), self.operator.integrand.precision)

        def fill(piece: slice) -> None:
            nodes = self.nodes(cells[piece]) - self.operator.numbering.damped_start
            axes = np.argsort(body.sides[cells[piece]] < 0, axis=1, kind="stable").T
            used = (body.sides[cells[piece]] >= 0).sum(axis=1).max()
            values = np.array([pml.damping(body, cells[piece], along) for along in axes[:used]])
            rates[:used, 0, nodes] = (np.sort(values, axis=0)[::-1] if used > 1 else values) * self.length

        in_pieces(fill, len(cells), 512)
        if self.medium.components == 1:
            return rates
        stabilising = GUARD_SHARE * rates[0]
        # The stabilising filter would add mass at low frequencies, so that much is taken away.
        damped = slice(self.node_count - count, None)
        lighter = 1 + stabilising[0] / (pml.guard_pole * self.length)
        self.operator.inverse_mass[damped] *= lighter
        self.added_mass = damped, 1 / lighter
        return np.array([stabilising, *rates])

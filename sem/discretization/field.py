"""One whole medium made discrete in space, with what damps it."""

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
    def __init__(self, setting: GridContext, medium: Medium, max_sponge_rate: float, held: "Field | None") -> None:
        """`max_sponge_rate` is per second. It takes the sponge of a `held` field instead of finding its own."""
        layer = setting.layer
        body = setting.layer.body
        length = setting.length
        own = (medium.model.fluid[body.origins] == medium.fluid) & setting.share.local
        dimension = body.mesh.dimension

        def faces_under(*conditions: str) -> tuple[Array, Array]:
            cells, faces = body.boundaries.under(*conditions)
            return cells[own[cells]], faces[own[cells]]

        cells, faces = faces_under("stacey", "absorbing")
        stretched = np.flatnonzero(body.in_layer & own)
        pml = layer.pml if len(stretched) else None
        damped = body.topology.entities[stretched if pml else (cells[:, None], face_points(dimension, 3)[faces])]
        super().__init__(setting, medium, own, damped)

        inverse_mass = self.operator.inverse_mass
        first = self.operator.numbering.damped_start
        inverse_mass[self.face_nodes(*faces_under("held", "free" if medium.fluid else "rigid"))] = 0
        self.stacey = np.zeros((medium.components, medium.components, 0))
        """[row, column, node], for the last nodes: force per velocity, in the kernels' units."""
        self.stacey_faces = (cells[:0], faces[:0]) if pml else (cells, faces)
        self.added_mass: tuple[Array | slice, Array] = np.zeros(0, int), np.zeros(0)
        """Nodes that a PML or the time levels make heavier or lighter, and the factors."""
        if pml:
            self._rates = self._stretch_rates(body, pml, stretched, self.node_count - first)
            return
        if isinstance(layer.design, SpongeLayer):
            lines = self.nodes, inverse_mass > 0, length, max_sponge_rate
            sponge = held.operator.sponge if held else sponge_lines(body, layer.design, medium.model, own, *lines)
            self.operator = replace(self.operator, sponge=sponge)
        nodes = self.face_nodes(cells, faces).ravel() - first
        parts = face_damping(body, medium, cells, faces).reshape(medium.components**2, -1)
        sums = np.array([np.bincount(nodes, part, self.node_count - first) for part in parts])
        self.stacey = sums.reshape(medium.components, medium.components, -1) / length ** (dimension - 1)

    def damping(self, step: float) -> Array:
        """As in `FieldForcing`."""
        if self.operator.integrand.pml:
            return self._rates
        inverse_mass = self.operator.inverse_mass[self.operator.numbering.damped_start :]
        return implicit_damping(self.stacey * inverse_mass, step / self.length)

    def _stretch_rates(self, body: ExtendedMesh, pml: Pml, cells: Array, count: int) -> Array:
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
        guard = GUARD_SHARE * rates[0]
        # The guard would add mass to slow waves, so that much is taken away.
        damped = slice(self.node_count - count, None)
        lighter = 1 + guard[0] / (pml.guard_pole * self.length)
        self.operator.inverse_mass[damped] *= lighter
        self.added_mass = damped, 1 / lighter
        return np.array([guard, *rates])

"""The whole fluid or the whole solid, discretised in space, with its boundary conditions."""

from dataclasses import replace
from typing import Self

import numpy as np

from sem.absorbing.extended_mesh import ExtendedMesh
from sem.absorbing.pml import STABILISER_FRACTION, Pml
from sem.absorbing.sponge import SpongeLayer
from sem.arrays import Array, in_pieces
from sem.discretization.grid import FieldGrid, GridContext
from sem.discretization.sponge import sponge_lines
from sem.discretization.stacey import face_damping, implicit_damping
from sem.equations.physics import Physics
from sem.errors import InputError
from sem.mesh.lattice import face_points


class Field(FieldGrid):
    """The grid of all of one physics' cells on this rank, with its Dirichlet nodes and absorbing terms."""

    def __init__(self, context: GridContext, physics: Physics, constrained: Array, max_sponge_rate: float) -> None:
        """Build the field. `constrained` is as in `number_nodes`, and `max_sponge_rate` caps the sponge's in 1/s."""
        layer = context.layer
        body = layer.body
        has_cell = physics.cells[body.origins] & context.partition.local

        def faces_under(*conditions: str) -> tuple[Array, Array]:
            cells, faces = body.boundaries.under(*conditions)
            return cells[has_cell[cells]], faces[has_cell[cells]]

        cells, faces = faces_under("stacey", "absorbing")
        stretched = np.flatnonzero(body.in_layer & has_cell)
        pml = layer.pml if len(stretched) else None
        on_faces = cells[:, None], face_points(body.mesh.dimension, 3)[faces]
        super().__init__(
            context, physics, has_cell, body.topology.entities[stretched if pml else on_faces], constrained
        )
        self.stacey_faces = (cells[:0], faces[:0]) if pml else (cells, faces)
        self._dirichlet_nodes = self.face_nodes(*faces_under("held", physics.dirichlet))
        self.added_mass: tuple[Array | slice, Array] = np.zeros(0, int), np.zeros(0)
        """The nodes whose mass is changed by a PML or by local time stepping, and the factors on their mass."""
        if pml:
            self._rates = self._stretch_rates(body, pml, stretched)
        self._apply_boundaries()
        if isinstance(layer.design, SpongeLayer):
            moving = self.operator.inverse_mass > 0
            sponge = sponge_lines(
                body, layer.design, physics.model, has_cell, self.nodes, moving, self.length, max_sponge_rate
            )
            self.operator = replace(self.operator, sponge=sponge)

    def with_physics(self, physics: Physics) -> Self:
        """The sponge's damping stays as it is, so that the traces are smooth functions of the model."""
        field = super().with_physics(physics)
        field._apply_boundaries()
        return field

    def _apply_boundaries(self) -> None:
        """Fix the Dirichlet nodes, apply the `added_mass`, and sum Stacey's damping at the nodes."""
        if self.operator.integrand.hanging and self.operator.inverse_mass.min() < 0:
            cells = np.flatnonzero(self.has_cell)
            cell = self._context.layer.body.origins[
                cells[self.operator.inverse_mass[self.nodes(cells)].min(1).argmin()]
            ]
            raise InputError(
                f"{self.mesh.name}: the material changes so sharply beside the hanging nodes of "
                f"{self.mesh.describe_cell(cell)} that a mass is negative. Make the elements there equally fine."
            )
        self.operator.inverse_mass[self._dirichlet_nodes] = 0
        nodes, factors = self.added_mass
        self.operator.nodal[: 1 if self.operator.integrand.pml else None, nodes] /= factors
        components = self.physics.components
        first = self.node_count if self.operator.integrand.pml else self.operator.numbering.damped_start
        nodes = self.face_nodes(*self.stacey_faces).ravel() - first
        parts = face_damping(self._context.layer.body, self.physics, *self.stacey_faces)
        parts = self.along_faces(*self.stacey_faces, parts, transposed=True).reshape(components**2, -1)
        sums = np.array([np.bincount(nodes, part, self.node_count - first) for part in parts])
        self.stacey = sums.reshape(components, components, -1) / self.length ** (self.mesh.dimension - 1)
        """Stacey's damping matrices [row, column, node], as force per velocity in the kernels' units.

        They belong to the damped nodes, which are numbered last.
        """

    def damping(self, step: float) -> Array:
        """Return the damped nodes' coefficients for a time step of `step` seconds, as `FieldForcing` takes them.

        These are the damping rates of a PML, or else the lower triangles of the matrices of `implicit_damping`.
        """
        if self.operator.integrand.pml:
            return self._rates
        inverse_mass = self.operator.inverse_mass[self.operator.numbering.damped_start :]
        return implicit_damping(self.stacey * inverse_mass, step / self.length)[
            None, *np.tril_indices(len(self.stacey))
        ]

    def _stretch_rates(self, body: ExtendedMesh, pml: Pml, cells: Array) -> Array:
        """Return the PML's damping rates [filter, 1, node] at the damped nodes, in the kernels' units.

        Each node's rates are in falling order. A field with several components has the rate of the stabilising filter
        before them, and gets an `added_mass` for that filter.
        """
        dimension = self.mesh.dimension
        first = self.operator.numbering.damped_start
        rates = np.zeros((dimension, 1, self.node_count - first), self.operator.integrand.precision)

        def fill(piece: slice) -> None:
            nodes = self.nodes(cells[piece]) - first
            axes = np.argsort(body.sides[cells[piece]] < 0, axis=1, kind="stable").T
            used = (body.sides[cells[piece]] >= 0).sum(axis=1).max()
            values = np.array([pml.damping(body, cells[piece], along) for along in axes[:used]])
            rates[:used, 0, nodes] = (np.sort(values, axis=0)[::-1] if used > 1 else values) * self.length

        in_pieces(fill, len(cells), 512)
        if self.physics.components == 1:
            return rates
        stabilising = STABILISER_FRACTION * rates[0]
        # The stabilising filter would add mass at low frequencies, so that much is taken away.
        self.added_mass = slice(first, None), 1 / (1 + stabilising[0] / (pml.stabiliser_pole * self.length))
        return np.array([stabilising, *rates])

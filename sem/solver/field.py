"""One medium made discrete in space: its nodes, its operator, and what damps it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from sem.arrays import Array, in_pieces
from sem.backends.interface import Device
from sem.layer.body import Body
from sem.layer.design import Layer
from sem.layer.graded import Graded
from sem.layer.pml import GUARD_SHARE, Pml
from sem.mesh.lattice import face_points
from sem.model.medium import Medium
from sem.solver.faces import face_damping, implicit_damping
from sem.solver.lines import friction_lines
from sem.solver.operator import build_operator
from sem.space.numbering import number_nodes
from sem.space.patches import group_cells


class Field:
    def __init__(self, layer: Layer, medium: Medium, device: Device, precision: str, length: float) -> None:
        body, degree = layer.body, medium.model.degree
        mesh, topology = body.mesh, body.topology
        self.medium, self.mesh, self.degree, self.length = medium, mesh, degree, length
        self.own = medium.model.fluid[body.origins] == medium.fluid
        """Whether each cell of the body is in this medium."""

        def faces_under(*conditions: str) -> tuple[Array, Array]:
            cells, faces = body.boundaries.under(*conditions)
            return cells[self.own[cells]], faces[self.own[cells]]

        lanes = device.lanes(mesh.dimension, degree, precision, medium.components * (1 + medium.memory.rank))
        patches = group_cells(mesh, topology.neighbours, body.coordinates, lanes, self.own)
        teams = device.teams(len(patches.members), lanes * (degree + 1) ** mesh.dimension)
        (cells, faces), stretched = faces_under("stacey", "absorbing"), np.flatnonzero(body.in_layer & self.own)
        pml = layer.pml if len(stretched) else None
        damped = topology.entities[stretched if pml else (cells[:, None], face_points(mesh.dimension, 3)[faces])]
        with ThreadPoolExecutor(1) as pool:
            numbered = pool.submit(number_nodes, topology, patches, teams, damped, degree)
            self.operator = build_operator(layer, medium, patches, teams, numbered, length, precision)
        numbering = self.operator.numbering
        self._slots = np.full(len(mesh.cells), -1, np.int64)
        self._slots[patches.members[~patches.padding]] = np.flatnonzero(~patches.padding)
        self._ibool = numbering.ibool.reshape(-1, numbering.ibool.shape[2])

        inverse_mass, count = self.operator.inverse_mass, numbering.node_count - numbering.damped_start
        inverse_mass[self.face_nodes(*faces_under("held", "free" if medium.fluid else "rigid"))] = 0
        if pml:
            self._rates = self._stretch_rates(body, pml, stretched, count)
            return
        if isinstance(layer.design, Graded):
            friction = friction_lines(body, layer.design, medium.model, self.own, self.nodes, inverse_mass > 0, length)
            self.operator = replace(self.operator, friction=friction)
        nodes = self.face_nodes(cells, faces).ravel() - numbering.damped_start
        parts = face_damping(body, medium, cells, faces).reshape(medium.components**2, -1)
        damping = np.array([np.bincount(nodes, part, count) for part in parts])
        rates = damping / length**mesh.dimension * inverse_mass[numbering.damped_start :]
        self._rates = rates.reshape(medium.components, medium.components, -1)

    @property
    def node_count(self) -> int:
        return self.operator.numbering.node_count

    def damping(self, step: float) -> Array:
        """As in `Stepping`."""
        return self._rates if self.operator.integrand.pml else implicit_damping(self._rates, step)

    def nodes(self, cells: Array, points: Array | None = None) -> Array:
        """The ibool of some cells, at all grid points or at `points`, which broadcasts against them."""
        return self._ibool[self._slots[cells]] if points is None else self._ibool[self._slots[cells], points]

    def face_nodes(self, cells: Array, faces: Array) -> Array:
        return self.nodes(cells[:, None], face_points(self.mesh.dimension, self.degree + 1)[faces])

    def selection(self, nodes: Array) -> csr_array:
        """[point, node]: the field at some of its own nodes."""
        return csr_array((np.ones(len(nodes)), nodes, np.arange(len(nodes) + 1)), shape=(len(nodes), self.node_count))

    def _stretch_rates(self, body: Body, pml: Pml, cells: Array, count: int) -> Array:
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
        self.operator.inverse_mass[self.operator.numbering.damped_start :] *= 1 + guard[0] / (
            pml.guard_pole * self.length
        )
        return np.array([guard, *rates])

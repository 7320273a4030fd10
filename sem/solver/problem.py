"""The problem made discrete in space, for one device."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.sparse import csr_array

from sem.arrays import Array, offsets
from sem.backends.interface import Device, Operator
from sem.mesh.lattice import face_points
from sem.solver.boundaries import face_damping
from sem.solver.domain import Domain
from sem.solver.operator import build_operator
from sem.space import geometry
from sem.space.basis import tensor_basis
from sem.space.location import Location
from sem.space.numbering import number_nodes
from sem.space.patches import group_cells


class Problem:
    def __init__(self, domain: Domain, device: Device, precision: str) -> None:
        mesh, degree, topology = domain.mesh, domain.degree, domain.topology
        self.domain = domain
        some = slice(None, None, -(-len(mesh.cells) // 1000))
        self.length = float(np.median(geometry.jacobians(mesh, some, 1))) ** (1 / mesh.dimension)
        """The unit of length in metres, and of time in seconds, inside the kernels."""

        lanes = device.lanes(mesh.dimension, degree, precision)
        patches = group_cells(mesh, topology.neighbours, domain.coordinates, lanes)
        teams = device.teams(len(patches.members), lanes * (degree + 1) ** mesh.dimension)
        cells, faces = domain.boundaries.under("stacey")
        damped = topology.entities[cells[:, None], face_points(mesh.dimension, 3)[faces]]
        with ThreadPoolExecutor(1) as pool:
            numbered = pool.submit(number_nodes, topology, patches, teams, damped, degree)
            self.operator: Operator = build_operator(domain.model, patches, teams, numbered, self.length, precision)
        numbering = self.operator.numbering
        self._slots = np.empty(len(mesh.cells), np.int64)
        self._slots[patches.members[~patches.padding]] = np.flatnonzero(~patches.padding)
        self._ibool = numbering.ibool.reshape(-1, numbering.ibool.shape[2])

        inverse_mass = self.operator.inverse_mass
        inverse_mass[self.face_nodes(*domain.boundaries.under("rigid"))] = 0

        nodes, count = self.face_nodes(cells, faces).ravel() - numbering.damped_start, len(inverse_mass)
        parts = face_damping(domain.model, cells, faces).reshape(mesh.dimension**2, -1)
        damping = np.array([np.bincount(nodes, part, count - numbering.damped_start) for part in parts])
        rates = damping / self.length**mesh.dimension * inverse_mass[numbering.damped_start :]
        self.damping_rates = rates.reshape(mesh.dimension, mesh.dimension, -1)
        """[row, column, damped node]: damping over mass, per second."""

    @property
    def node_count(self) -> int:
        return self.operator.numbering.node_count

    def nodes(self, cells: Array, points: Array | None = None) -> Array:
        """The ibool of some cells, at all grid points or at `points`, which broadcasts against them."""
        return self._ibool[self._slots[cells]] if points is None else self._ibool[self._slots[cells], points]

    def face_nodes(self, cells: Array, faces: Array) -> Array:
        return self.nodes(cells[:, None], face_points(self.domain.mesh.dimension, self.domain.degree + 1)[faces])

    def interpolation(self, location: Location, count: int) -> csr_array:
        """[point, node]: the field at `count` located points."""
        return self._average(location, count, tensor_basis(self.domain.degree, location.reference))

    def gradient(self, location: Location, count: int) -> list[csr_array]:
        """[direction][point, node]: the field's derivative per metre."""
        mesh, degree = self.domain.mesh, self.domain.degree
        slopes = np.stack([tensor_basis(degree, location.reference, axis) for axis in range(mesh.dimension)], axis=1)
        weights = np.linalg.inv(geometry.tangents_at(mesh, location.cell, location.reference)) @ slopes
        return [self._average(location, count, weights[:, direction]) for direction in range(mesh.dimension)]

    def _average(self, location: Location, count: int, weights: Array) -> csr_array:
        """A point that several cells hold takes their mean, so it counts once whatever their order."""
        hits = np.bincount(location.point, minlength=count)
        values = (weights / hits[location.point, None]).ravel()
        rows = offsets(hits * weights.shape[1])
        matrix = csr_array((values, self.nodes(location.cell).ravel(), rows), shape=(count, self.node_count))
        matrix.eliminate_zeros()
        matrix.sum_duplicates()
        return matrix

    def selection(self, nodes: Array) -> csr_array:
        """[point, node]: the field at some of its own nodes."""
        return csr_array((np.ones(len(nodes)), nodes, np.arange(len(nodes) + 1)), shape=(len(nodes), self.node_count))

"""A set of cells of one medium, discretised in space: their patches, nodes and operator."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from sem.absorbing.design import Layer
from sem.arrays import Array, in_pieces
from sem.backends.interface import Device
from sem.discretization.halo import find_halo
from sem.discretization.operator import Shapes, build_operator
from sem.discretization.partition import Partition
from sem.mesh.lattice import face_points
from sem.model.medium import Medium
from sem.space.global_numbering import GlobalNumbering
from sem.space.numbering import number_nodes
from sem.space.patches import Patches, group_cells


@dataclass(frozen=True, eq=False)
class GridContext:
    """What all grids of a run share."""

    layer: Layer
    device: Device
    precision: str
    length: float
    """The kernels' unit of length in metres; see `Problem.length`."""
    shapes: Shapes
    """Which cells are curved, and which terms of the trilinear map the mesh needs."""
    share: Partition
    identities: GlobalNumbering


class FieldGrid:
    """The patches, nodes and operator of a whole field, or of its cells on one finer level of local time stepping."""

    def __init__(self, context: GridContext, medium: Medium, own: Array, damped: Array) -> None:
        """Build the grid of those cells of the extended mesh where the mask `has_cell` is true.

        `damped` lists the entities (vertices, edges, faces and interiors) whose nodes are damped, and so numbered last.
        """
        body, device = (context.layer.body, context.device)
        degree = medium.model.degree
        mesh, topology = body.mesh, body.topology
        self.medium = medium
        self.mesh = mesh
        self.degree = degree
        self.length = context.length
        self.has_cell = own
        lanes = device.lanes(mesh.dimension, degree, context.precision, medium.components * (1 + medium.memory.rank))
        patches = group_cells(mesh, topology.neighbours, body.coordinates, lanes, own)
        teams = device.teams(len(patches.members), lanes * (degree + 1) ** mesh.dimension)
        waits_for_halo = np.asarray(context.share.shared[patches.members].any(axis=1))
        if waits_for_halo.any():
            order = np.lexsort((waits_for_halo, teams))
            patches = Patches(patches.members[order], patches.padding[order], patches.parity[order])
            waits_for_halo = waits_for_halo[order]
        with ThreadPoolExecutor(1) as pool:
            numbered = pool.submit(number_nodes, topology, patches, teams, damped, degree)
            self.operator = build_operator(
                context.layer, medium, patches, teams, numbered, context.shapes, context.length, context.precision
            )
        ibool = self.operator.numbering.ibool
        self._slots = np.full(len(mesh.cells), -1, np.int64)
        self._slots[patches.members[~patches.padding]] = np.flatnonzero(~patches.padding)
        self._ibool = ibool.reshape(-1, ibool.shape[2])

        self.ranks = context.share.ranks
        self._identities = context.identities
        shared = np.flatnonzero(context.share.shared & own)
        halo, self._foreign = find_halo(
            context.share, topology, context.identities, shared, self.nodes(shared), waits_for_halo
        )
        self.operator = replace(self.operator, halo=halo)
        self.operator.inverse_mass[self._foreign] = 0

    @cached_property
    def owned(self) -> Array:
        """A mask of the nodes that this rank owns."""
        owned = np.ones(self.node_count, bool)
        owned[self._foreign] = False
        return owned

    @cached_property
    def identities(self) -> Array:
        """Each node's global number, or -1 if this rank does not own it."""
        cells = np.flatnonzero(self.has_cell)
        numbers = np.full(self.node_count, -1, np.int64)

        def fill(piece: slice) -> None:
            numbers[self.nodes(cells[piece])] = self._identities.of(cells[piece])

        in_pieces(fill, len(cells), 1024)
        numbers[self._foreign] = -1
        return numbers

    @property
    def node_count(self) -> int:
        return self.operator.numbering.node_count

    def nodes(self, cells: Array, points: Array | None = None) -> Array:
        """Return the node numbers (SPECFEM's `ibool`) of some cells, as [cell, GLL point].

        If `points` is given, it selects GLL points and is broadcast against `cells`.
        """
        return self._ibool[self._slots[cells]] if points is None else self._ibool[self._slots[cells], points]

    def face_nodes(self, cells: Array, faces: Array) -> Array:
        """Return the node numbers [face, GLL point] on one face of each cell."""
        return self.nodes(cells[:, None], face_points(self.mesh.dimension, self.degree + 1)[faces])

    def selection(self, nodes: Array) -> csr_array:
        """Return the matrix [point, node] that picks out the field at `nodes`. It gives zero at other ranks' nodes."""
        return csr_array(
            (self.owned[nodes].astype(float), nodes, np.arange(len(nodes) + 1)), shape=(len(nodes), self.node_count)
        )

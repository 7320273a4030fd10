"""A set of cells of one physics, discretised in space: their patches, nodes and operator."""

from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from sem.absorbing.design import Layer
from sem.absorbing.pml import layer_blocks
from sem.arrays import Array, aligned_zeros, in_pieces
from sem.backends.device import Device
from sem.backends.interface import Operator
from sem.discretization.halo import find_halo
from sem.discretization.operator import Shapes, assemble_masses, field_constants, fill_coefficients, lay_out_patches
from sem.discretization.partition import Partition
from sem.discretization.stacey import NO_DASHPOTS
from sem.equations.physics import Physics
from sem.mesh.lattice import face_points
from sem.space.global_numbering import GlobalNumbering, point_columns
from sem.space.hanging_nodes import interpolate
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
    partition: Partition
    global_numbering: GlobalNumbering


class FieldGrid:
    """The patches, nodes and operator of a whole field, or of its cells on one finer level of local time stepping."""

    dashpots = NO_DASHPOTS
    """Stacey's damping at those of its nodes that finer levels move."""

    def __init__(
        self, context: GridContext, physics: Physics, has_cell: Array, damped: Array, constrained: Array
    ) -> None:
        """Build the grid of those cells of the extended mesh where the mask `has_cell` is true.

        `damped` and `constrained` list entities (vertices, edges, faces and interiors) as `number_nodes` takes them.
        """
        layer, device, partition = context.layer, context.device, context.partition
        body = layer.body
        mesh, topology = body.mesh, body.topology
        self.physics = physics
        self.mesh = mesh
        self.degree = degree = physics.model.degree
        self.length = context.length
        self.has_cell = has_cell
        self.ranks = partition.ranks
        self._context = context
        lanes = device.lanes(mesh.dimension, degree, context.precision, physics.components * (1 + physics.memory.rank))
        patches = group_cells(mesh, topology.neighbours, body.coordinates, lanes, has_cell)
        teams = device.teams(len(patches.members), lanes * (degree + 1) ** mesh.dimension)
        waits_for_halo = np.asarray(partition.shared[patches.members].any(axis=1))
        if waits_for_halo.any():
            order = np.lexsort((waits_for_halo, teams))
            patches = Patches(patches.members[order], patches.padding[order], patches.parity[order])
            waits_for_halo = waits_for_halo[order]
        with ThreadPoolExecutor(1) as pool:
            numbered = pool.submit(number_nodes, topology, patches, teams, damped, constrained, degree)
            laid_out = lay_out_patches(layer, physics, patches, context.shapes, context.precision)
            coefficients = aligned_zeros((laid_out.first_rows[-1], lanes), context.precision)
            masses = fill_coefficients(body, physics, patches, laid_out, self.length, coefficients)
            blocks = layer_blocks(
                body, layer.pml if laid_out.integrand.pml else None, patches, self.length, context.precision
            )
        numbering = numbered.result()
        self._slots = np.full(len(mesh.cells), -1, np.int64)
        self._slots[patches.members[~patches.padding]] = np.flatnonzero(~patches.padding)
        self._ibool = numbering.ibool.reshape(-1, numbering.ibool.shape[2])

        shared = np.flatnonzero(partition.shared & has_cell)
        halo, self._foreign = find_halo(
            partition, topology, context.global_numbering, shared, self.nodes(shared), waits_for_halo
        )
        self.operator = Operator(
            patches=patches,
            teams=teams,
            numbering=numbering,
            halves=topology.halves[patches.members],
            **vars(laid_out),
            coefficients=coefficients,
            nodal=assemble_masses(masses, numbering),
            layer=blocks,
            constants=field_constants(layer, physics, self.length),
            halo=halo,
            # To only remove energy, damping acts on a potential's velocity before sub-stepping, and on others after it.
            damps_before_sub_steps=physics.is_potential,
        )
        self.operator.inverse_mass[self._foreign] = 0

    def with_physics(self, physics: Physics) -> Self:
        """Return the grid for the same equation in another model. It takes over this one's array of coefficients.

        A new array is needed only if the model varies within other elements than before.
        """
        context = self._context
        operator = self.operator
        laid_out = lay_out_patches(context.layer, physics, operator.patches, context.shapes, context.precision)
        coefficients = operator.coefficients
        if laid_out.integrand != operator.integrand or not np.array_equal(laid_out.layouts, operator.layouts):
            coefficients = aligned_zeros((laid_out.first_rows[-1], coefficients.shape[1]), context.precision)
        masses = fill_coefficients(context.layer.body, physics, operator.patches, laid_out, self.length, coefficients)
        grid = copy(self)
        grid.physics = physics
        grid.operator = replace(
            operator,
            **vars(laid_out),
            coefficients=coefficients,
            nodal=assemble_masses(masses, operator.numbering),
            constants=field_constants(context.layer, physics, self.length),
        )
        grid.operator.inverse_mass[self._foreign] = 0
        return grid

    @cached_property
    def owned(self) -> Array:
        """A mask of the nodes that this rank owns."""
        owned = np.ones(self.node_count, bool)
        owned[self._foreign] = False
        return owned

    @cached_property
    def global_numbers(self) -> Array:
        """Each node's global number, or -1 if this rank does not own it."""
        cells = np.flatnonzero(self.has_cell)
        numbers = np.full(self.node_count, -1, np.int64)

        def fill(piece: slice) -> None:
            numbers[self.nodes(cells[piece])] = self._context.global_numbering.of(cells[piece])

        in_pieces(fill, len(cells), 1024)
        numbers[self._foreign] = -1
        return numbers

    @property
    def node_count(self) -> int:
        return self.operator.numbering.node_count

    def nodes(self, cells: Array, points: Array | None = None) -> Array:
        """Return the node numbers (SPECFEM's `ibool`) of some cells, as [cell, GLL point].

        If `points` is given, it selects GLL points and is broadcast against `cells`. A GLL point that hangs has a
        node of the coarser cell in its place.
        """
        return self._ibool[self._slots[cells]] if points is None else self._ibool[self._slots[cells], points]

    def face_nodes(self, cells: Array, faces: Array) -> Array:
        """Return the node numbers [face, GLL point] on one face of each cell."""
        return self.nodes(cells[:, None], face_points(self.mesh.dimension, self.degree + 1)[faces])

    def to_points(self, cells: Array, values: Array) -> Array:
        """Turn `values` [..., cell, node of the cell] into those at its GLL points, which differ where nodes hang.

        This may change them in place.
        """
        return interpolate(values, self._context.layer.body.topology.halves[cells])

    def to_nodes(self, cells: Array, weights: Array) -> Array:
        """Turn `weights` [..., cell, GLL point] into those on the cell's `nodes`: the transpose of `to_points`."""
        return interpolate(weights, self._context.layer.body.topology.halves[cells], transposed=True)

    def along_faces(self, cells: Array, faces: Array, values: Array, transposed: bool) -> Array:
        """Do as `to_points` or, if `transposed`, as `to_nodes`, with `values` [..., face, GLL point] on some faces."""
        halves = self._context.layer.body.topology.halves[cells]
        rows = np.flatnonzero(halves.any(axis=(1, 2)))
        on_faces = np.arange(len(rows))[:, None], face_points(self.mesh.dimension, self.degree + 1)[faces[rows]]
        in_cells = np.zeros((*values.shape[:-2], len(rows), self.operator.integrand.points))
        in_cells[..., *on_faces] = values[..., rows, :]
        values[..., rows, :] = interpolate(in_cells, halves[rows], transposed)[..., *on_faces]
        return values

    def hangs(self, cells: Array, points: Array) -> Array:
        """Return whether each of these GLL points hangs, and so is not the node that `nodes` gives for it."""
        topology = self._context.layer.body.topology
        at = cells, point_columns(self.mesh.dimension, self.degree)[points]
        return np.asarray(topology.entities[at] != topology.own_entities[at])

    def selection(self, nodes: Array) -> csr_array:
        """Return the matrix [point, node] that picks out the field at `nodes`.

        It gives zero at other ranks' nodes, and for an entry of -1.
        """
        weights = (self.owned[nodes] & (nodes >= 0)).astype(float)
        return csr_array((weights, nodes.clip(0), np.arange(len(nodes) + 1)), shape=(len(nodes), self.node_count))

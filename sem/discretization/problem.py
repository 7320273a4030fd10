"""The problem discretised in space, for one device."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sem.absorbing.design import Layer
from sem.arrays import Array, in_pieces
from sem.backends.interface import Backend, Coupling, Device, Level
from sem.discretization.domain import Domain
from sem.discretization.field import Field
from sem.discretization.grid import FieldGrid, GridContext
from sem.discretization.lts_grids import build_finer_levels
from sem.discretization.lts_plan import LtsPlan
from sem.discretization.operator import survey_shapes
from sem.discretization.partition import Partition
from sem.discretization.stacey import face_areas
from sem.mesh.lattice import face_points
from sem.mesh.topology import face_columns
from sem.model.medium import Medium
from sem.space import geometry
from sem.space.global_numbering import GlobalNumbering


class Problem:
    """The fields of a run, with their coupling and LTS levels. If there are two fields, the fluid comes first."""

    def __init__(
        self,
        domain: Domain,
        layer: Layer,
        media: list[Medium],
        device: Device,
        share: Partition,
        plan: LtsPlan | None,
        held: "Problem | None" = None,
    ):
        """Build the fields. Given a `held` problem with the same layer and plan, reuse its sponge and added mass."""
        self.domain = domain
        self.layer = layer
        self._device = device
        self.plan = plan
        self.ranks = share.ranks
        precision = domain.model.config.solver.precision
        identities = GlobalNumbering(layer.body.topology, domain.degree)
        mesh = domain.mesh
        sampled_cells = slice(None, None, -(-len(mesh.cells) // 1000))
        self.length = float(np.median(geometry.jacobians(mesh, sampled_cells, 1))) ** (1 / mesh.dimension)
        """The unit of length in metres, and of time in seconds, inside the kernels.

        A fluid's potential is in units of this times the unit of displacement.
        """
        context = GridContext(
            layer, device, precision, self.length, survey_shapes(layer.body.mesh, precision), share, identities
        )
        held_fields: Sequence[Field | None] = held.fields if held else [None] * len(media)
        max_sponge_rate = plan.max_sponge_rate if plan else np.inf
        self.fields: list[Field] = [
            Field(context, medium, max_sponge_rate, held_field)
            for medium, held_field in zip(media, held_fields, strict=True)
        ]
        self.coupling = self._couple(*self.fields) if len(media) == 2 else None
        finer, levels = build_finer_levels(context, self.fields, self.coupling, plan, held_fields) if plan else ([], [])
        self.grids: list[Sequence[FieldGrid]] = [self.fields, *finer]
        """The grids of each LTS level. Level 0 has the whole fields."""
        self.levels = [Level([field.operator for field in self.fields], self.coupling), *levels]

    @property
    def node_count(self) -> int:
        """The number of nodes on this rank."""
        return sum(field.node_count for field in self.fields)

    def drop_finest(self) -> None:
        assert self.plan
        self.plan = self.plan.without_finest()
        del self.grids[-1], self.levels[-1]

    def load(self, assembly: str) -> Backend:
        """Load the operators onto the device, and return the back end that steps them."""
        return self._device.load(self.levels, assembly)

    def load_transposed(self, beside: Backend) -> Backend:
        """Load the transposed problem, for an adjoint run next to the back end `beside`.

        Everything else in a step is symmetric, so only the order of the sponge's passes changes.
        """
        operators = [
            replace(operator, sponge=operator.sponge[::-1], transposed=True) for operator in self.levels[0].operators
        ]
        return self._device.load(
            [replace(self.levels[0], operators=operators), *self.levels[1:]], beside.assembly, beside
        )

    def _couple(self, fluid: Field, solid: Field) -> Coupling:
        """Pair the fluid's and the solid's nodes on the interface, and find the area-weighted normal at each pair."""
        mesh = solid.mesh
        topology = self.layer.body.topology
        degree = solid.degree
        cells, faces = np.nonzero(solid.has_cell[:, None] & np.append(fluid.has_cell, False)[topology.neighbours])
        across = topology.neighbours[cells, faces]
        entities = topology.entities[:, face_columns(mesh.dimension)]
        opposite = (entities[across] == entities[cells, faces, None]).argmax(axis=1)
        partners = fluid.face_nodes(across, opposite)

        # The two cells may see the face rotated or mirrored; its corners tell how.
        face_corners = face_points(mesh.dimension, 2)
        symmetries = _face_symmetries(mesh.dimension - 1, degree + 1)
        solid_corners = mesh.corners[cells[:, None], face_corners[faces]]
        fluid_corners = mesh.corners[across[:, None], face_corners[opposite]]
        symmetry = (
            (fluid_corners[:, _face_symmetries(mesh.dimension - 1, 2)] == solid_corners[:, None])
            .all(axis=2)
            .argmax(axis=1)
        )
        partners = np.take_along_axis(partners, symmetries[symmetry], axis=1).ravel()

        nodes, first, pair = np.unique(solid.face_nodes(cells, faces).ravel(), return_index=True, return_inverse=True)
        parts = in_pieces(lambda piece: face_areas(mesh, cells[piece], faces[piece], degree), len(cells), 1024)
        areas = np.concatenate([np.zeros((mesh.dimension, 0, symmetries.shape[1])), *parts], axis=1)
        normals = np.array([np.bincount(pair, part.ravel(), len(nodes)) for part in areas])
        return Coupling(partners[first], nodes, normals / self.length ** (mesh.dimension - 1))


def _face_symmetries(rank: int, size: int) -> Array:
    """Return the permutations [symmetry, point] that rotate or mirror the points of a face with `rank` dimensions."""
    points = np.arange(size**rank).reshape((size,) * rank)
    flips = [np.flip(points, axes) for axes in ([(), (0,)] if rank == 1 else [(), (0,), (1,), (0, 1)])]
    return np.array([view.ravel() for flip in flips for view in (flip, flip.T)])

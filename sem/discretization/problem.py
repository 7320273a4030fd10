"""The problem made discrete in space, for one device."""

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
        """It keeps what a `held` one, with the same layer and plan, chose for its absorbing faces."""
        self.domain = domain
        self.layer = layer
        self._device = device
        self.plan = plan
        self.ranks = share.ranks
        precision = domain.model.config.solver.precision
        identities = GlobalNumbering(layer.body.topology, domain.degree)
        mesh = domain.mesh
        some = slice(None, None, -(-len(mesh.cells) // 1000))
        self.length = float(np.median(geometry.jacobians(mesh, some, 1))) ** (1 / mesh.dimension)
        """The unit of length in metres, and of time in seconds, inside the kernels.

        A fluid's potential is in units of this times the unit of displacement.
        """
        setting = GridContext(
            layer, device, precision, self.length, survey_shapes(layer.body.mesh, precision), share, identities
        )
        earlier: Sequence[Field | None] = held.fields if held else [None] * len(media)
        most = plan.max_sponge_rate if plan else np.inf
        self.fields: list[Field] = [
            Field(setting, medium, most, own) for medium, own in zip(media, earlier, strict=True)
        ]
        self.coupling = self._couple(*self.fields) if len(media) == 2 else None
        finer, levels = build_finer_levels(setting, self.fields, self.coupling, plan, earlier) if plan else ([], [])
        self.grids: list[Sequence[FieldGrid]] = [self.fields, *finer]
        """Those of each time level."""
        self.levels = [Level([field.operator for field in self.fields], self.coupling), *levels]

    @property
    def node_count(self) -> int:
        """On this rank."""
        return sum(field.node_count for field in self.fields)

    def drop_finest(self) -> None:
        assert self.plan
        self.plan = self.plan.without_finest()
        del self.grids[-1], self.levels[-1]

    def load(self, assembly: str) -> Backend:
        return self._device.load(self.levels, assembly)

    def load_transposed(self, beside: Backend) -> Backend:
        """All else in a step is symmetric, so only the order of the friction changes."""
        operators = [replace(own, sponge=own.sponge[::-1], transposed=True) for own in self.levels[0].operators]
        return self._device.load(
            [replace(self.levels[0], operators=operators), *self.levels[1:]], beside.assembly, beside
        )

    def _couple(self, fluid: Field, solid: Field) -> Coupling:
        mesh = solid.mesh
        topology = self.layer.body.topology
        degree = solid.degree
        cells, faces = np.nonzero(solid.own[:, None] & np.append(fluid.own, False)[topology.neighbours])
        across = topology.neighbours[cells, faces]
        entities = topology.entities[:, face_columns(mesh.dimension)]
        opposite = (entities[across] == entities[cells, faces, None]).argmax(axis=1)
        partners = fluid.face_nodes(across, opposite)

        # The two cells may see the face turned or mirrored; its corners tell how.
        rings = face_points(mesh.dimension, 2)
        turns = _face_symmetries(mesh.dimension - 1, degree + 1)
        own = mesh.corners[cells[:, None], rings[faces]]
        other = mesh.corners[across[:, None], rings[opposite]]
        turn = (other[:, _face_symmetries(mesh.dimension - 1, 2)] == own[:, None]).all(axis=2).argmax(axis=1)
        partners = np.take_along_axis(partners, turns[turn], axis=1).ravel()

        nodes, first, pair = np.unique(solid.face_nodes(cells, faces).ravel(), return_index=True, return_inverse=True)
        parts = in_pieces(lambda piece: face_areas(mesh, cells[piece], faces[piece], degree), len(cells), 1024)
        areas = np.concatenate([np.zeros((mesh.dimension, 0, turns.shape[1])), *parts], axis=1)
        normals = np.array([np.bincount(pair, part.ravel(), len(nodes)) for part in areas])
        return Coupling(partners[first], nodes, normals / self.length ** (mesh.dimension - 1))


def _face_symmetries(rank: int, size: int) -> Array:
    """[symmetry, point]: the ways to renumber a face's lattice."""
    points = np.arange(size**rank).reshape((size,) * rank)
    flips = [np.flip(points, axes) for axes in ([(), (0,)] if rank == 1 else [(), (0,), (1,), (0, 1)])]
    return np.array([view.ravel() for flip in flips for view in (flip, flip.T)])

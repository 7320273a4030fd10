"""The sources as one sparse matrix for each field, which takes their time histories to nodal forces."""

import numpy as np
from scipy import sparse
from scipy.sparse import coo_array, csr_array

from sem.acquisition.listing import Listing
from sem.acquisition.signals import Signal
from sem.acquisition.slip import Splines
from sem.arrays import Array
from sem.config.schema import Config, Source
from sem.discretization.grid import FieldGrid
from sem.discretization.interpolation import Sites, sites_in, split_by_medium
from sem.discretization.problem import Problem
from sem.equations.elastic import Elastic
from sem.physics.tensors import Number
from sem.placement.finite_faults import fault_forces
from sem.placement.placer import Placer
from sem.placement.points import place_fault, place_sources
from sem.timestepping.time_axis import Blend

ISOTROPIC = 1e-6
"""A moment tensor counts as isotropic if it departs from that by no more than this fraction of its largest entry."""
Loads = list[tuple[Array, csr_array]]
"""For each field, the nodes that sources act on, and the matrix [node among those * components + component, history].
"""


class Forcing:
    """The sources of one shot in the mesh, which give nodal forces once there are nodes."""

    def __init__(self, given: Listing, placer: Placer) -> None:
        """Locate the sources, and refuse any that have no meaning in their medium."""
        self._config = config = given.config
        self._geography = placer.domain.geography
        self._typical = given.typical
        self.sources = given.sources
        self.signals = given.signals
        self.columns = given.columns
        """Each point source's index into `signals`."""
        self.points = [place_sources(config, self.sources, placer)]
        """The point sources, followed by the subfaults of each finite fault."""
        self.points += [place_fault(config, fault, placer) for fault in self.sources.faults]
        self.positions = np.concatenate([points.positions for points in self.points])
        for index, fluid in enumerate(self.points[0].in_fluid):
            if obstacle := _obstacle(self._config, self.sources.points[index], fluid):
                raise self.sources.error(self._config, index, *obstacle)

    def loads(self, problem: Problem, step: float) -> tuple[Loads, Blend | None]:
        """Return the nodal forces in the kernels' units, and the `Blend` of the finite faults if there are any.

        The histories are the signals, followed by those that the blend makes.
        """
        points, *faults = self.points
        blends = []
        basis = list[Signal]()
        moving = np.zeros(len(points.positions), bool)
        parts = [
            [self._point_forces(sites, moving)] for sites in split_by_medium(problem, points.location, points.in_fluid)
        ]
        if len(fixed := np.flatnonzero(problem.ranks.allreduce(moving) == 0)):
            where = "the free surface of a fluid" if points.in_fluid[fixed[0]] else "a rigid boundary"
            raise self.sources.error(self._config, fixed[0], "position", f"it lies on {where}, where it moves nothing")
        for fault, splines, subfaults in zip(self.sources.faults, self.splines(step), faults, strict=True):
            sites = sites_in(problem, Elastic.name, subfaults.location, subfaults.in_fluid)
            forces, blend = fault_forces(splines, sites, self.rotations(subfaults.positions))
            for field, blocks in zip(problem.fields, parts, strict=True):
                blocks.append(forces if field is sites.field else coo_array((blocks[0].shape[0], forces.shape[1])))
            blends.append(blend.astype(self._config.solver.precision, order="C"))
            basis += splines.signals(fault.entry)
        wholes = (sparse.hstack(blocks, format="coo") for blocks in parts)
        loads = list(map(on_moving_nodes, problem.fields, wholes))
        return loads, Blend(basis, blends) if basis else None

    def splines(self, step: float) -> list[Splines]:
        """Return the splines that fit the slip histories of each finite fault, for a time step in seconds."""
        return [
            Splines.fit(fault.rupture, typical, step)
            for fault, typical in zip(self.sources.faults, self._typical, strict=True)
        ]

    def rotations(self, positions: Array) -> Array | None:
        """Return the rotations [point, 3, 3] from true east and north to the mesh's axes, if it has a geography."""
        return self._geography.rotations(positions) if self._geography else None

    def strengths(self, sites: Sites) -> Array:
        """Return each source's force and then the rows of its moment tensor, as [site, 1 + dimension, component]."""
        return np.array([_strengths(self._config, self.sources.points[index]) for index in sites.points])

    def volumes(self, sites: Sites, speeds: Array) -> Array:
        """Return the volume that a source in a fluid injects at each hit, per unit of its history."""
        pressures = np.array([self.sources.points[index].pressure or 0 for index in sites.points])
        return added_volume(self.strengths(sites)[sites.site, 1, 0], pressures[sites.site], speeds)

    def _point_forces(self, sites: Sites, moving: Array) -> coo_array:
        """Return the point sources' loads [node * components + component, signal] on one field.

        A force F loads each node with F φ, a moment tensor M with M · ∇φ, and a volume V of fluid with −V φ. The
        sources that load any node that can move are marked in `moving`.
        """
        config = self._config
        field = sites.field
        sources = [self.sources.points[index] for index in sites.points]
        components = field.physics.components
        shape = (field.node_count * field.physics.components, len(self.signals))
        if not sources:
            return coo_array(shape)
        if field.physics.is_potential:
            volumes = self.volumes(sites, sites.speeds())
            patterns = [sites.values(factors=-volumes / field.length).tocoo()]
            strengths = np.ones((len(sources), 1, 1))
        else:
            strengths = rotate(self.strengths(sites), self.rotations(self.points[0].positions[sites.points]))
            patterns = [sites.values(direction).tocoo() for direction in (None, *range(config.dimension))]
        owners, nodes = (np.concatenate([pattern.coords[axis] for pattern in patterns]) for axis in (0, 1))
        loads = np.concatenate([p.data[:, None] * strengths[p.coords[0], part] for part, p in enumerate(patterns)])

        moving[sites.points[owners[loads.any(axis=1) & (field.operator.inverse_mass[nodes] > 0)]]] = True
        rows = (nodes[:, None].astype(np.int64) * components + np.arange(components)).ravel()
        columns = np.repeat(self.columns[sites.points[owners]], components)
        return coo_array((loads.ravel() / field.length ** (config.dimension - 2), (rows, columns)), shape)


def largest_increment(problem: Problem, loads: Loads, step: float) -> float:
    """Estimate the most that the displacement can gain in one step, from histories no larger than one."""
    largest = 0.0
    for field, (nodes, forces) in zip(problem.fields, loads, strict=True):
        increments = abs(forces).sum(axis=1).reshape(-1, field.physics.components).max(axis=1)
        field_increment = (increments * field.operator.inverse_mass[nodes]).max(initial=0) * (
            step / problem.length
        ) ** 2
        largest = max(largest, float(field_increment) / field.physics.typical_size)
    return max(problem.ranks.allgather(largest))


def on_moving_nodes(grid: FieldGrid, whole: coo_array) -> tuple[Array, csr_array]:
    """Return one field's entry of `Loads`: the part of `whole` that acts on nodes that can move.

    `whole` is [node * components + component, history].
    """
    components = grid.physics.components
    used = (whole.data != 0) & (grid.operator.inverse_mass[whole.row // components] > 0)
    nodes, places = np.unique(whole.row[used] // components, return_inverse=True)
    entries = whole.data[used], (places * components + whole.row[used] % components, whole.col[used])
    return nodes, csr_array(entries, shape=(len(nodes) * components, whole.shape[1]))


def added_volume(moment: Number, pressure: Number, speeds: Array) -> Array:
    """Return the injected volume V = m₀/κ + 4πA/ρ of an isotropic moment m₀ and a pressure source of amplitude A.

    The history of a pressure source is integrated twice in time, which `TimeAxis` does.
    """
    vp, _, density = speeds
    return (moment / vp**2 + 4 * np.pi * pressure) / density


def rotate(strengths: Array, rotations: Array | None) -> Array:
    """Rotate forces and moment tensors, as in `Forcing.strengths`, from true east and north to the mesh's axes."""
    if rotations is None:
        return strengths
    strengths = strengths @ rotations.swapaxes(1, 2)
    strengths[:, 1:] = rotations @ strengths[:, 1:]
    return strengths


def _obstacle(config: Config, source: Source, fluid: bool) -> tuple[str, str] | None:
    """Return the key and the cause for an error if a source has no meaning in its medium, or else None."""
    if source.pressure and not fluid:
        return "pressure", "it lies in a solid, where a pressure source has no meaning; use an isotropic moment_tensor"
    if fluid and source.force:
        return "force", "it lies in a fluid, which takes a pressure source or an isotropic moment_tensor, and no force"
    if fluid and source.moment_tensor:
        tensor = _strengths(config, source)[1:]
        if np.abs(tensor - tensor[0, 0] * np.eye(len(tensor))).max() > ISOTROPIC * np.abs(tensor).max():
            cause = "it lies in a fluid, which bears no shear; give equal diagonal terms and no others, or a pressure"
            return "moment_tensor", cause
    return None


def _strengths(config: Config, source: Source) -> Array:
    """Return a source's force and then the rows of its moment tensor, as [1 + dimension, component]."""
    axes, tensor = config.motion_axes, source.moment_tensor
    directions = "xyz" if config.dimension == 3 else "xz"
    rows = [[getattr(tensor, min(a, b) + max(a, b)) if tensor else 0.0 for b in axes] for a in directions]
    return np.array([source.force or [0.0] * len(axes), *rows])

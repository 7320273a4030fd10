"""Sources as one sparse matrix for each field, from histories to nodal forces."""

import numpy as np
from scipy import sparse
from scipy.sparse import coo_array, csr_array

from sem.acquisition.placement import Placer
from sem.acquisition.signals import Signal, list_signals
from sem.acquisition.slip import Splines, typical_signal
from sem.acquisition.sources import Sources
from sem.arrays import Array
from sem.config.schema import Config, Source
from sem.solver.clock import Blend
from sem.solver.faults import fault_forces
from sem.solver.points import place_fault, place_sources
from sem.solver.problem import Problem
from sem.solver.sites import Sites, split_by_medium

ISOTROPIC = 1e-6
Loads = list[tuple[Array, csr_array]]
"""For each field, the nodes that sources act on, and [node among those * components + component, history]."""


class Forcing:
    """Made in three stages, so that each check comes as early as it can."""

    def __init__(self, config: Config, sources: Sources) -> None:
        self._config, self.sources = config, sources
        self.signals, self._columns = list_signals(config, sources)
        self._typical = [typical_signal(f.rupture, config.sources[f.entry].low_pass, f.entry) for f in sources.faults]
        self.signals += self._typical

    def place(self, placer: Placer) -> None:
        self._geography, self.points = placer.domain.geography, [place_sources(self._config, self.sources, placer)]
        """The point sources, and then each fault."""
        self.points += [place_fault(self._config, fault, placer) for fault in self.sources.faults]
        self.positions = np.concatenate([points.positions for points in self.points])
        for index, fluid in enumerate(self.points[0].in_fluid):
            if obstacle := _obstacle(self._config, self.sources.points[index], fluid):
                raise self.sources.error(self._config, index, *obstacle)

    def loads(self, problem: Problem, step: float) -> tuple[Loads, Blend | None]:
        """In the kernels' units. The histories are the signals, and then those that the blend makes."""
        (points, *faults), blends, basis = self.points, [], list[Signal]()
        moving = np.zeros(len(points.positions), bool)
        parts = [
            [self._point_forces(own, moving)] for own in split_by_medium(problem, points.location, points.in_fluid)
        ]
        if len(held := np.flatnonzero(problem.ranks.total(moving) == 0)):
            where = "the free surface of a fluid" if points.in_fluid[held[0]] else "a rigid boundary"
            raise self.sources.error(self._config, held[0], "position", f"it lies on {where}, where it moves nothing")
        for fault, typical, own in zip(self.sources.faults, self._typical, faults, strict=True):
            splines = Splines.fit(fault.rupture, typical, step)
            sites = split_by_medium(problem, own.location, own.in_fluid)[-1]
            forces, blend = fault_forces(splines, sites, self._turns(own.positions))
            for blocks in parts:
                blocks.append(forces if blocks is parts[-1] else coo_array((blocks[0].shape[0], forces.shape[1])))
            blends.append(blend.astype(self._config.solver.precision, order="C"))
            basis += splines.signals(fault.entry)
        loads = []
        for field, own_parts in zip(problem.fields, parts, strict=True):
            components, whole = field.medium.components, sparse.hstack(own_parts, format="coo")
            used = (whole.data != 0) & (field.operator.inverse_mass[whole.row // components] > 0)
            nodes, places = np.unique(whole.row[used] // components, return_inverse=True)
            entries = whole.data[used], (places * components + whole.row[used] % components, whole.col[used])
            loads.append((nodes, csr_array(entries, shape=(len(nodes) * components, whole.shape[1]))))
        return loads, Blend(basis, blends) if basis else None

    def _turns(self, positions: Array) -> Array | None:
        return self._geography.turns(positions) if self._geography else None

    def _point_forces(self, sites: Sites, moving: Array) -> coo_array:
        """[node * components + component, signal]. It marks the sources that are `moving` anything.

        A force F loads each node with F φ, a moment tensor M with M · ∇φ, and a volume V of fluid with −V φ.
        """
        config, field, sources = self._config, sites.field, [self.sources.points[index] for index in sites.points]
        components, shape = field.medium.components, (field.node_count * field.medium.components, len(self.signals))
        if not sources:
            return coo_array(shape)
        if field.medium.fluid:
            vp, _, density = sites.at_hits(
                lambda cells: np.array(np.broadcast_arrays(*field.medium.model.sample(cells)))
            )
            moments = np.array([source.moment_tensor.xx if source.moment_tensor else 0 for source in sources])
            pressures = np.array([source.pressure or 0 for source in sources])
            volumes = (moments[sites.site] / vp**2 + 4 * np.pi * pressures[sites.site]) / density
            patterns, strengths = [sites.values(factors=-volumes / field.length).tocoo()], np.ones((len(sources), 1, 1))
        else:
            strengths = np.array([_strengths(config, source) for source in sources])
            if (turns := self._turns(self.points[0].positions[sites.points])) is not None:
                strengths = strengths @ turns.swapaxes(1, 2)
                strengths[:, 1:] = turns @ strengths[:, 1:]
            patterns = [sites.values(direction).tocoo() for direction in (None, *range(config.dimension))]
        owners, nodes = (np.concatenate([pattern.coords[axis] for pattern in patterns]) for axis in (0, 1))
        loads = np.concatenate([p.data[:, None] * strengths[p.coords[0], part] for part, p in enumerate(patterns)])

        moving[sites.points[owners[loads.any(axis=1) & (field.operator.inverse_mass[nodes] > 0)]]] = True
        rows = (nodes[:, None].astype(np.int64) * components + np.arange(components)).ravel()
        columns = np.repeat(self._columns[sites.points[owners]], components)
        return coo_array((loads.ravel() / field.length ** (config.dimension - 2), (rows, columns)), shape)


def _obstacle(config: Config, source: Source, fluid: bool) -> tuple[str, str] | None:
    """The key and the cause, if a source has no meaning in its medium."""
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
    """[1 + dimension, component]: the force, and then the moment tensor's row for each direction."""
    axes, tensor = config.motion_axes, source.moment_tensor
    directions = "xyz" if config.dimension == 3 else "xz"
    rows = [[getattr(tensor, min(a, b) + max(a, b)) if tensor else 0.0 for b in axes] for a in directions]
    return np.array([source.force or [0.0] * len(axes), *rows])

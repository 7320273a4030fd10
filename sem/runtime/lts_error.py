"""An estimate of the error that local time stepping (LTS) adds, compared with one global step.

The dispersion correction removes the coarse step's error everywhere. A finer level has less error of its own, so there
the correction goes too far: the moduli act as if smaller by the fraction ω² times the sum of the levels' factors, and
waves lag for as long as they stay. Output that is not corrected has the coarse step's error over the whole run.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from sem.acquisition.signals import Signal
from sem.arrays import Array, in_pieces
from sem.discretization.domain import Domain
from sem.placement.shot import PlacedShot
from sem.space import geometry

MAX_ERROR = 0.005
STACEY_REFLECTION = 0.08
"""The extra spurious reflection from Stacey faces on finer levels, per radian in a step, if they cover a wavelength.

scripts/fit_local_stepping.py measures it.
"""


class LevelError:
    """Estimates the error of a choice of LTS levels, for the sources of all shots."""

    def __init__(self, domain: Domain, shots: Sequence[PlacedShot], global_step: float) -> None:
        config = domain.model.config
        mesh = domain.mesh
        signals = [signal for shot in shots for signal in shot.forcing.signals]
        self._domain, self._global_step = domain, global_step
        self._duration = config.time.end - min(signal.start for signal in signals)
        self._speeds = domain.model.speed_limits(np.arange(len(mesh.cells)))[0]
        volumes = np.concatenate(
            in_pieces(lambda at: geometry.jacobians(mesh, at, 1).sum(axis=1), len(mesh.cells), 4096)
        )
        self._modes = volumes / self._speeds**mesh.dimension
        fluid, neighbours = domain.model.fluid, domain.topology.neighbours
        free = domain.boundaries.under("free")[0]
        self._guides = [free[~fluid[free]], np.nonzero((neighbours >= 0) & (fluid[neighbours] != fluid[:, None]))[0]]
        """The cells that guide waves: those at a solid's free surface, and those at a fluid-solid interface."""

        highest = max(max(shot.resolution.frequency, shot.resolution.needed) for shot in shots)
        self._powers = np.max([_mean_powers(s, config.output.low_pass, highest) for s in signals], axis=0)

    def error(self, finer: Array, step: float, factor: float, corrected: bool) -> float:
        """Return the added misfit as a fraction, for a coarse `step` in seconds.

        `finer` marks the user's cells on levels from 1 on, and `factor` is the sum of those levels' factors in s².
        `corrected` says whether time dispersion is removed from the output.
        """
        frequency, square, cube = self._powers
        error = factor * (square + cube * self._stay(finer) / 2)
        faces = finer[self._domain.boundaries.under("stacey")[0]].sum()
        error += STACEY_REFLECTION * frequency * step * min(1, faces / 2 ** (self._domain.mesh.dimension - 1))
        return error if corrected else max(error, cube * self._duration * (step**2 - self._global_step**2) / 24)

    def _stay(self, finer: Array) -> float:
        """Estimate how many seconds a wave may spend in the `finer` cells.

        That is the longest time in one connected island of them, plus the fraction of the run that it spends in them by
        chance.
        """
        if not len(cells := np.flatnonzero(finer)):
            return 0.0
        mesh = self._domain.mesh
        neighbours = self._domain.topology.neighbours[cells]
        places = np.full(len(mesh.cells) + 1, -1)
        places[cells] = np.arange(len(cells))
        rows, faces = np.nonzero(places[neighbours] >= 0)
        links = coo_array((np.ones(len(rows), bool), (rows, places[neighbours[rows, faces]])), (len(cells),) * 2)
        islands = connected_components(links, directed=False)[1]
        order = np.argsort(islands, kind="stable")
        starts = np.flatnonzero(np.diff(islands[order], prepend=-1))

        ends = mesh.points[mesh.corners[cells[order]][:, [0, -1]]].reshape(-1, mesh.dimension)
        widths = (np.maximum.reduceat(ends, 2 * starts) - np.minimum.reduceat(ends, 2 * starts)).max(axis=1)
        slowest = np.minimum.reduceat(self._speeds[cells[order]], starts)
        around = self._speeds[np.where(neighbours >= 0, neighbours, cells[:, None])].max(axis=1)
        # A slow island holds a wave for more crossings, the faster its surroundings are.
        crossings = (np.maximum.reduceat(around[order], starts) / slowest).clip(min=1) ** 2
        fractions = [
            self._modes[cells].sum() / self._modes.sum(),
            *(finer[guide].mean() for guide in self._guides if len(guide)),
        ]
        return min(self._duration, (crossings * widths / slowest).max() + self._duration * max(fractions))


def _mean_powers(signal: Signal, low_pass: float | None, highest: float) -> Array:
    """Return the root mean squares of ω, ω² and ω³ in a far-field trace of acceleration, up to `highest` Hz.

    Acceleration has the largest error. It is used whatever is recorded, so that the step does not depend on the output.
    """
    frequencies, above = signal.energy_fractions(low_pass)
    middles = np.pi * (frequencies[1:] + frequencies[:-1])
    weights = -np.diff(above) * middles ** (2 * (2 + (not signal.ends_on_offset())))
    weights[1:] *= frequencies[1:-1] < highest
    return np.sqrt(middles ** np.array([[2], [4], [6]]) @ weights / weights.sum())

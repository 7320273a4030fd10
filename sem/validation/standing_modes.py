"""Experiments on a free box that is driven in some of its modes."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from sem.arrays import Array
from sem.mesh.mesh import Mesh
from sem.validation.analytic import LameMode
from sem.validation.analytic.spectrum import TimeFunction
from sem.validation.experiments import Experiment, Station, configure, material_keys, stations_at
from sem.validation.meshes import quadrature
from sem.validation.pulses import Pulse


def standing_modes(
    modes: Sequence[LameMode], mesh: Mesh, pulse: Pulse, receivers: ArrayLike, *, end: float, degree: int = 4
) -> Experiment:
    """A free box under the body force density · shape · pulse, which excites these modes and no others."""
    medium = modes[0].medium
    stations = stations_at(receivers)
    positions, volumes = quadrature(mesh, degree + 1)
    forces = medium.density * volumes[:, None] * sum(mode.shape(positions) for mode in modes)
    sources = [{"position": position, "force": force} for position, force in zip(positions, forces, strict=True)]

    def displacement(station: Station, drive: TimeFunction, times: Array) -> Array:
        shares = [np.outer(mode.shape(station.position), _duhamel(mode.frequency, drive, times)) for mode in modes]
        return np.sum(shares, axis=0)

    config = configure(sources, pulse, stations, end) | material_keys(medium)
    config |= {"mesh": {"degree": degree}, "boundaries": {"all": "free"}}
    return Experiment(config, mesh, pulse, stations, displacement)


def _duhamel(frequency: float, drive: TimeFunction, times: Array) -> Array:
    """The solution of q″ + ω² q = drive that is at rest at the first time."""
    angular = 2 * math.pi * frequency
    where, weights = np.polynomial.legendre.leggauss(8)
    halves = np.diff(times)[:, None] / 2
    between = times[:-1, None] + halves * (1 + where)
    pieces = (halves * weights * drive(between) * np.exp(-1j * angular * between)).sum(axis=1)
    return (np.exp(1j * angular * times) * np.cumsum([0, *pieces])).imag / angular

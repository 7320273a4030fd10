"""Experiments on a free box that is driven in some of its modes."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from sem.arrays import Array
from sem.mesh.mesh import Mesh
from sem.validation.analytic import LameMode
from sem.validation.analytic.half_space import GAUSS_POINTS, gauss_rule
from sem.validation.analytic.spectrum import TimeFunction
from sem.validation.experiments import Experiment, Station, configure, material_keys, stations_at
from sem.validation.meshes import quadrature
from sem.validation.pulses import Pulse


def standing_modes(
    modes: Sequence[LameMode], mesh: Mesh, pulse: Pulse, receivers: ArrayLike, *, end: float, degree: int = 4
) -> Experiment:
    """Build an experiment on a free box, whose body force excites these modes and no others.

    The body force is density · shape · pulse. It is applied as point forces at the points of a Gauss rule.
    """
    medium = modes[0].medium
    stations = stations_at(receivers)
    positions, volumes = quadrature(mesh, degree + 1)
    forces = medium.density * volumes[:, None] * sum(mode.shape(positions) for mode in modes)
    sources = [{"position": position, "force": force} for position, force in zip(positions, forces, strict=True)]

    def displacement(station: Station, drive: TimeFunction, times: Array) -> Array:
        modal_motions = [
            np.outer(mode.shape(station.position), _duhamel(mode.frequency, drive, times)) for mode in modes
        ]
        return np.sum(modal_motions, axis=0)

    config = configure(sources, pulse, stations, end) | material_keys(medium)
    config |= {"mesh": {"degree": degree}, "boundaries": {"all": "free"}}
    return Experiment(config, mesh, pulse, stations, displacement)


def _duhamel(frequency: float, drive: TimeFunction, times: Array) -> Array:
    """Solve q″ + ω² q = drive by Duhamel's integral, from rest at the first time. ω is 2π `frequency`."""
    angular = 2 * math.pi * frequency
    gauss_times, weights = gauss_rule(times)
    integrand = drive(gauss_times) * np.exp(-1j * angular * gauss_times)
    pieces = (weights * integrand).reshape(-1, GAUSS_POINTS).sum(axis=1)
    return (np.exp(1j * angular * times) * np.cumsum([0, *pieces])).imag / angular

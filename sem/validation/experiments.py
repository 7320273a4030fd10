"""A run of the solver paired with its exact answer: point sources, and driven standing modes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sem.arrays import Array
from sem.mesh.mesh import Mesh
from sem.output.layout import axis_names
from sem.validation import analytic
from sem.validation.analytic import LameMode, Medium
from sem.validation.analytic.spectrum import TimeFunction
from sem.validation.meshes import quadrature, within_earshot
from sem.validation.pulses import Pulse


@dataclass(frozen=True, eq=False)
class Experiment:
    config: dict[str, Any]
    mesh: Mesh
    exact: Callable[[Array, Array, int], Array]
    """[component, sample] from a receiver's position, the times, and how often to differentiate displacement."""
    static_offset: bool = False
    """Whether the last sample is also judged alone, as a passing wave would outweigh an error in it."""


def point_source(
    medium: Medium,
    strength: ArrayLike,
    position: ArrayLike,
    pulse: Pulse,
    receivers: ArrayLike,
    *,
    element_size: float,
    half_space: bool = False,
    quantities: Sequence[str] = ("displacement",),
    static_offset: bool = False,
) -> Experiment:
    """A force (a vector) or a moment tensor (a matrix), recorded until the slowest wave has passed every receiver."""
    strength, position, receivers = (np.asarray(values, float) for values in (strength, position, receivers))
    slowest = medium.rayleigh_speed if half_space else medium.vs
    end = float(np.linalg.norm(receivers - position, axis=1).max()) / slowest + pulse.reach
    source: dict[str, Any]
    solution: Callable[..., Array]
    if strength.ndim == 1:
        source = {"force": strength}
        solution = analytic.half_space_force if half_space else analytic.full_space_force
    else:
        axes = list(enumerate(axis_names(len(position))))
        source = {"moment_tensor": {a + b: strength[i, j] for i, a in axes for j, b in axes[i:]}}
        solution = analytic.half_space_moment_tensor if half_space else analytic.full_space_moment_tensor

    def exact(receiver: Array, times: Array, derivative: int) -> Array:
        return solution(medium, strength, receiver - position, partial(pulse, derivative=derivative), times)

    config = _config(medium, [source | {"position": position}], pulse, receivers, end, quantities)
    config["boundaries"] = {"sides": "stacey", "bottom": "stacey", "top": "free" if half_space else "stacey"}
    mesh = within_earshot(position, receivers, medium.vp * (end + pulse.reach), element_size, half_space=half_space)
    return Experiment(config, mesh, exact, static_offset)


def standing_modes(
    modes: Sequence[LameMode],
    mesh: Mesh,
    pulse: Pulse,
    receivers: ArrayLike,
    *,
    end: float,
    degree: int = 4,
    quantities: Sequence[str] = ("displacement",),
) -> Experiment:
    """A free box under the body force density · shape · pulse, which excites these modes and no others."""
    medium = modes[0].medium
    positions, volumes = quadrature(mesh, degree + 1)
    forces = medium.density * volumes[:, None] * sum(mode.shape(positions) for mode in modes)
    sources = [{"position": position, "force": force} for position, force in zip(positions, forces, strict=True)]

    def exact(receiver: Array, times: Array, derivative: int) -> Array:
        drive = partial(pulse, derivative=derivative)
        return np.sum([np.outer(mode.shape(receiver), _duhamel(mode.frequency, drive, times)) for mode in modes], 0)

    config = _config(medium, sources, pulse, np.asarray(receivers, float), end, quantities)
    return Experiment(config | {"mesh": {"degree": degree}, "boundaries": {"all": "free"}}, mesh, exact)


def _duhamel(frequency: float, drive: TimeFunction, times: Array) -> Array:
    """The solution of q″ + ω² q = drive that is at rest at the first time."""
    angular = 2 * math.pi * frequency
    where, weights = np.polynomial.legendre.leggauss(8)
    halves = np.diff(times)[:, None] / 2
    between = times[:-1, None] + halves * (1 + where)
    pieces = (halves * weights * drive(between) * np.exp(-1j * angular * between)).sum(axis=1)
    return (np.exp(1j * angular * times) * np.cumsum([0, *pieces])).imag / angular


def _config(
    medium: Medium, sources: list[dict[str, Any]], pulse: Pulse, receivers: Array, end: float, quantities: Sequence[str]
) -> dict[str, Any]:
    return {
        "materials": [asdict(medium)],
        "sources": [source | {"time_function": pulse.config} for source in sources],
        "receivers": [{"name": f"R{number}", "position": place} for number, place in enumerate(receivers, 1)],
        "time": {"end": end},
        "output": {"quantities": list(quantities)},
    }

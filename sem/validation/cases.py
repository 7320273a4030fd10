"""The cases. Each is one function, named as users type it and described by its docstring.

Sources and receivers lie off the grid, and no component of a source is zero, so that any wrong sign shows.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from sem.config.values import nearest
from sem.errors import InputError
from sem.output.layout import MOTIONS
from sem.validation.analytic import LameMode, Medium
from sem.validation.experiments import Experiment, point_source, standing_modes
from sem.validation.meshes import deformed_box
from sem.validation.pulses import gaussian, ricker, step

Builder = Callable[..., Experiment]
"""It needs no arguments, but may take some for a study that varies the case."""


@dataclass(frozen=True)
class Case:
    name: str
    description: str
    tolerance: float
    build: Builder


CASES: dict[str, Case] = {}


def case(tolerance: float) -> Callable[[Builder], Builder]:
    def register(build: Builder) -> Builder:
        name = build.__name__.replace("_", "-")
        CASES[name] = Case(name, (build.__doc__ or "").partition("\n")[0], tolerance, build)
        return build

    return register


def find_cases(names: Iterable[str]) -> list[Case]:
    found = []
    for name in dict.fromkeys(names):
        if name not in CASES:
            raise InputError(f"unknown case {name!r}; the nearest is {nearest(name, CASES)!r} (of {', '.join(CASES)})")
        found.append(CASES[name])
    return found


ROCK = Medium(vp=3000, vs=1650, density=2400)  # λ differs from μ, so that swapping them shows
FORCE_2D, FORCE_3D = [6e8, -8e8], [4e11, -5e11, 7e11]
TENSOR_2D = 1e12 * np.array([[0.9, -0.7], [-0.7, -0.4]])
TENSOR_3D = 1e15 * np.array([[0.9, 0.5, -0.7], [0.5, -0.6, 0.8], [-0.7, 0.8, 0.3]])
AROUND_2D = [[2110, 930], [-1270, 1840], [-460, -1530]]
SIDE = 1000.0


@case(tolerance=0.003)
def force_2d() -> Experiment:
    """An oblique line force in a full space: displacement, velocity and acceleration."""
    return point_source(ROCK, FORCE_2D, [37, -61], ricker(2), AROUND_2D, element_size=160, quantities=MOTIONS)


@case(tolerance=0.001)
def moment_2d() -> Experiment:
    """A line moment tensor in a full space, with a Gaussian pulse."""
    return point_source(ROCK, TENSOR_2D, [37, -61], gaussian(0.12), AROUND_2D, element_size=160)


@case(tolerance=0.003)
def lamb_2d() -> Experiment:
    """Lamb's problem: an oblique line force just below a free surface."""
    receivers = [[1530, 0], [3170, 0], [-2290, 0]]
    return point_source(ROCK, FORCE_2D, [37, -43], ricker(2), receivers, element_size=160, half_space=True)


@case(tolerance=0.0005)
def garvin() -> Experiment:
    """Garvin's problem: a buried line explosion that steps on, recorded at the surface."""
    receivers, explosion = [[910, 0], [3170, 0], [-2290, 0]], 1e12 * np.eye(2)
    return point_source(ROCK, explosion, [37, -563], step(0.1), receivers, element_size=160, half_space=True)


@case(tolerance=0.002)
def modes_2d(degree: int = 4, elements: int = 6) -> Experiment:
    """Two Lamé modes of a free square, on curved cells."""
    modes = [LameMode(ROCK, [0, 0], SIDE, number) for number in (2, 3)]
    mesh, receivers = deformed_box(2, SIDE, elements, order=2), [[131, 417], [683, 779], [1000, 291]]
    return standing_modes(modes, mesh, ricker(2.5), receivers, end=3, degree=degree)


@case(tolerance=0.005)
def force_3d() -> Experiment:
    """An oblique point force in a full space: displacement and velocity."""
    receivers = [[910, 530, 670], [-470, 1040, -590], [630, -720, -810]]
    return point_source(
        ROCK, FORCE_3D, [37, 83, -61], ricker(2), receivers, element_size=220, quantities=("displacement", "velocity")
    )


@case(tolerance=0.001)
def moment_3d() -> Experiment:
    """A moment tensor that steps on in a full space, and its static offset."""
    receivers = [[910, 730, 770], [-670, 1140, -690], [830, -720, -910]]
    return point_source(ROCK, TENSOR_3D, [37, 83, -61], step(0.1), receivers, element_size=200, static_offset=True)


@case(tolerance=0.005)
def lamb_3d() -> Experiment:
    """Lamb's problem: an oblique point force just below a free surface."""
    receivers = [[1510, 930, 0], [-670, 1340, 0], [830, -1120, 0]]
    return point_source(ROCK, FORCE_3D, [37, 83, -43], ricker(2), receivers, element_size=200, half_space=True)


@case(tolerance=0.002)
def modes_3d() -> Experiment:
    """Three Lamé modes of a free cube, one about each axis, on skewed cells."""
    modes = [LameMode(ROCK, [0, 0, 0], SIDE, number, axes) for number, axes in ((1, (0, 1)), (2, (1, 2)), (2, (2, 0)))]
    receivers = [[131, 417, 853], [683, 779, 211], [371, 157, 1000]]
    return standing_modes(modes, deformed_box(3, SIDE, 4, order=1), ricker(2), receivers, end=3)


@case(tolerance=0.01)
def far_field_3d() -> Experiment:
    """A force 6.4 S wavelengths away, at 5 points per shortest wavelength.

    Without its correction, time dispersion is the main error here.
    """
    medium, frequency = Medium(vp=math.sqrt(3) * 2000, vs=2000, density=2400), 2
    wavelength = medium.vs / frequency
    element_size = 4 * (wavelength / 2.5) / 5  # 5 points per wavelength at 2.5 times the peak frequency
    position = np.array([37, 83, -61])
    # Waves are least accurate along an axis of the mesh.
    directions = np.array([[1, 0.02, 0.01], [6 / 7, 3 / 7, 2 / 7]])
    receivers = position + 6.4 * wavelength * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    return point_source(medium, FORCE_3D, position, ricker(frequency), receivers, element_size=element_size)

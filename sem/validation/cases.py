"""The validation cases. Each is one function, named as users type it and described by its docstring.

Sources and receivers lie off the GLL points, and no component of a source is zero, so that any wrong sign shows. Only
on a symmetry axis does the solution dictate their direction.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace

import numpy as np

from sem.config.values import nearest
from sem.errors import InputError
from sem.output.layout import MOTIONS
from sem.validation.analytic import Fluid, LameMode, TransverselyIsotropic, UniformMedium, Viscoelastic
from sem.validation.experiments import Experiment
from sem.validation.meshes import deformed_box
from sem.validation.point_sources import (
    along_axis,
    antiplane_source,
    from_stiffness,
    from_thomsen,
    monopole,
    point_source,
    sea_floor,
)
from sem.validation.pulses import gaussian, ricker, step
from sem.validation.standing_modes import standing_modes

Builder = Callable[..., Experiment]
"""A function that builds a case's experiment. It needs no arguments, but may take some for a convergence study."""


@dataclass(frozen=True)
class ValidationCase:
    name: str
    description: str
    tolerance: float
    build: Builder


CASES: dict[str, ValidationCase] = {}


def case(tolerance: float) -> Callable[[Builder], Builder]:
    """Return a decorator that registers a function as a case, which passes if no misfit exceeds `tolerance`."""

    def register(build: Builder) -> Builder:
        name = build.__name__.replace("_", "-")
        CASES[name] = ValidationCase(name, (build.__doc__ or "").partition("\n")[0], tolerance, build)
        return build

    return register


def find_cases(names: Iterable[str]) -> list[ValidationCase]:
    """Return the cases with these names, each once. An unknown name is refused."""
    cases = []
    for name in dict.fromkeys(names):
        if name not in CASES:
            raise InputError(f"unknown case {name!r}; the nearest is {nearest(name, CASES)!r} (of {', '.join(CASES)})")
        cases.append(CASES[name])
    return cases


ROCK = UniformMedium(vp=3000, vs=1650, density=2400)  # λ differs from μ, so that swapping them shows
WATER = Fluid(vp=1500, density=1020)
PULSE = ricker(2)
SOURCE_2D = [37, -61]
SOURCE_3D = [37, 83, -61]
FORCE_2D = [6e8, -8e8]
FORCE_3D = [4e11, -5e11, 7e11]
TENSOR_2D = 1e12 * np.array([[0.9, -0.7], [-0.7, -0.4]])
TENSOR_3D = 1e15 * np.array([[0.9, 0.5, -0.7], [0.5, -0.6, 0.8], [-0.7, 0.8, 0.3]])
AROUND_2D = [[2110, 930], [-1270, 1840], [-460, -1530]]
AROUND_3D = [[610, 330, 470], [-270, 640, -390]]
HALF_SPACE_2D = [[1530, 0], [-2290, 0], [910, -1270]]
SIDE = 1000.0


@case(tolerance=0.003)
def force_2d() -> Experiment:
    """An oblique line force in a full space: displacement, velocity and acceleration."""
    return point_source(ROCK, FORCE_2D, SOURCE_2D, PULSE, AROUND_2D, element_size=160, quantities=MOTIONS)


@case(tolerance=0.001)
def moment_2d() -> Experiment:
    """A line moment tensor in a full space, with a Gaussian pulse."""
    return point_source(ROCK, TENSOR_2D, SOURCE_2D, gaussian(0.12), AROUND_2D, element_size=160)


@case(tolerance=0.003)
def lamb_2d() -> Experiment:
    """Lamb's problem: an oblique line force just below a free surface."""
    receivers = [[1530, 0], [3170, 0], [-2290, 0]]
    return point_source(ROCK, FORCE_2D, [37, -43], PULSE, receivers, element_size=160, half_space=True)


@case(tolerance=0.0005)
def garvin() -> Experiment:
    """Garvin's problem: a buried line explosion that steps on, recorded at the surface."""
    receivers = [[910, 0], [3170, 0], [-2290, 0]]
    explosion = 1e12 * np.eye(2)
    return point_source(ROCK, explosion, [37, -563], step(0.1), receivers, element_size=160, half_space=True)


@case(tolerance=0.002)
def modes_2d(degree: int = 4, elements: int = 6) -> Experiment:
    """Two Lamé modes of a free square, on curved cells."""
    modes = [LameMode(ROCK, [0, 0], SIDE, number) for number in (2, 3)]
    mesh = deformed_box(2, SIDE, elements, order=2)
    receivers = [[131, 417], [683, 779], [1000, 291]]
    return standing_modes(modes, mesh, ricker(2.5), receivers, end=3, degree=degree)


@case(tolerance=0.005)
def force_3d() -> Experiment:
    """An oblique point force in a full space: displacement and velocity."""
    receivers = [[910, 530, 670], [-470, 1040, -590], [630, -720, -810]]
    return point_source(
        ROCK, FORCE_3D, SOURCE_3D, PULSE, receivers, element_size=220, quantities=("displacement", "velocity")
    )


@case(tolerance=0.001)
def moment_3d() -> Experiment:
    """A moment tensor that steps on in a full space, and its static offset."""
    receivers = [[910, 730, 770], [-670, 1140, -690], [830, -720, -910]]
    return point_source(ROCK, TENSOR_3D, SOURCE_3D, step(0.1), receivers, element_size=200, static_offset=True)


@case(tolerance=0.005)
def lamb_3d() -> Experiment:
    """Lamb's problem: an oblique point force just below a free surface."""
    receivers = [[1510, 930, 0], [-670, 1340, 0], [830, -1120, 0]]
    return point_source(ROCK, FORCE_3D, [37, 83, -43], PULSE, receivers, element_size=200, half_space=True)


@case(tolerance=0.002)
def modes_3d() -> Experiment:
    """Three Lamé modes of a free cube, one about each axis, on skewed cells."""
    modes = [LameMode(ROCK, [0, 0, 0], SIDE, number, axes) for number, axes in ((1, (0, 1)), (2, (1, 2)), (2, (2, 0)))]
    receivers = [[131, 417, 853], [683, 779, 211], [371, 157, 1000]]
    return standing_modes(modes, deformed_box(3, SIDE, 4, order=1), PULSE, receivers, end=3)


@case(tolerance=0.01)
def far_field_3d() -> Experiment:
    """A force 6.4 S wavelengths away, at 5 points per shortest wavelength.

    Without its correction, time dispersion is the main error here.
    """
    medium = UniformMedium(vp=math.sqrt(3) * 2000, vs=2000, density=2400)
    frequency = 2
    wavelength = medium.vs / frequency
    element_size = 4 * (wavelength / 2.5) / 5  # 5 points per wavelength at 2.5 times the peak frequency
    position = np.array(SOURCE_3D)
    # Waves are least accurate along an axis of the mesh.
    directions = np.array([[1, 0.02, 0.01], [6 / 7, 3 / 7, 2 / 7]])
    receivers = position + 6.4 * wavelength * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    return point_source(medium, FORCE_3D, position, ricker(frequency), receivers, element_size=element_size)


@case(tolerance=0.007)
def viscoelastic_2d() -> Experiment:
    """A line moment tensor in a full space with Qκ 60 and Qμ 25."""
    # The reference frequency is far from the pulse's band, so that wrong dispersion shows.
    medium = Viscoelastic(**asdict(ROCK), qkappa=60, qmu=25, reference_frequency=30)
    return point_source(medium, TENSOR_2D, SOURCE_2D, PULSE, AROUND_2D, element_size=130, absorbing=True)


@case(tolerance=0.008)
def viscoelastic_3d() -> Experiment:
    """An oblique point force in a full space with Qp 30 and Qs 15."""
    medium = Viscoelastic(**asdict(ROCK), qp=30, qs=15, reference_frequency=0.5)
    return point_source(medium, FORCE_3D, SOURCE_3D, PULSE, AROUND_3D, element_size=200, absorbing=True)


@case(tolerance=0.006)
def acoustic_2d() -> Experiment:
    """A line of monopoles in an unbounded fluid with Q 25: pressure and motion."""
    fluid = replace(WATER, qkappa=25, reference_frequency=10)
    return monopole(fluid, 1e5, SOURCE_2D, PULSE, AROUND_2D, element_size=140)


@case(tolerance=0.001)
def acoustic_3d() -> Experiment:
    """A monopole in an unbounded fluid: pressure and motion."""
    return monopole(WATER, 1e8, SOURCE_3D, PULSE, AROUND_3D, element_size=140)


@case(tolerance=0.005)
def sea_floor_2d() -> Experiment:
    """A line of monopoles above a sea floor, recorded above it, below it and on both of its sides."""
    floor = [1730, 0]
    in_fluid = [[-1270, 640], floor]
    in_solid = [floor, [-860, -730]]
    return sea_floor(WATER, ROCK, 1e5, [37, 239], PULSE, in_fluid=in_fluid, in_solid=in_solid, element_size=140)


@case(tolerance=0.004)
def sea_floor_3d() -> Experiment:
    """A monopole above a sea floor, recorded above it, below it and on both of its sides."""
    floor = [610, 430, 0]
    in_fluid = [[530, -170, 370], floor]
    in_solid = [floor, [370, 290, -270]]
    return sea_floor(WATER, ROCK, 1e8, [37, 83, 239], PULSE, in_fluid=in_fluid, in_solid=in_solid, element_size=160)


@case(tolerance=0.006)
def zinc_2d() -> Experiment:
    """A line force on the symmetry axis of a zinc crystal, where the wave front has cusps."""
    # The cusps' waves have oblique fronts, so the layer beside the axis must not take them for outgoing ones.
    return _zinc(margin=1)


@case(tolerance=0.0007)
def zinc_wide_2d() -> Experiment:
    """The same with the absorbing layer far from the axis, so that only the stiffness is tested."""
    return _zinc(margin=16)


def _zinc(margin: int) -> Experiment:
    zinc = TransverselyIsotropic(c11=165e9, c13=50e9, c33=62e9, c44=39.6e9, density=7100)
    return along_axis(
        from_stiffness(zinc), 1e3, [0.0007, -0.0011], ricker(170e3), [0.061, -0.037], element_size=0.0025, margin=margin
    )


@case(tolerance=0.002)
def tilted_shale_3d() -> Experiment:
    """A point force on the tilted symmetry axis of a shale."""
    # No other way of measuring the two angles gives the same axis.
    thomsen = {"epsilon": 0.25, "delta": 0.1, "gamma": 0.3, "tilt": 35, "azimuth": 115}
    return along_axis(from_thomsen(ROCK, thomsen), 1e12, SOURCE_3D, PULSE, [830], element_size=200)


@case(tolerance=0.0015)
def sh_force() -> Experiment:
    """SH waves from a line force below a free surface, and from its image."""
    return antiplane_source(ROCK, 1e9, [37, -363], PULSE, HALF_SPACE_2D, element_size=160)


@case(tolerance=0.006)
def sh_moment() -> Experiment:
    """SH waves from a line moment tensor below a free surface, and from its image."""
    return antiplane_source(ROCK, [9e11, -7e11], [37, -363], PULSE, HALF_SPACE_2D, element_size=160)

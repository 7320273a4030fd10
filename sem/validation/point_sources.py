"""Experiments with one point source, recorded until the slowest wave has passed every receiver."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sem.arrays import Array
from sem.output.layout import axis_names
from sem.validation import analytic
from sem.validation.analytic import Fluid, TransverselyIsotropic, UniformMedium
from sem.validation.analytic.spectrum import TimeFunction
from sem.validation.experiments import Experiment, Keys, Solution, Station, configure, material_keys, stations_at
from sem.validation.meshes import box_around, mesh_around_paths
from sem.validation.pulses import Pulse

IN_FLUIDS = ("pressure", "displacement", "velocity")
FAR = 1e9  # metres, beyond any mesh
# Scholte's wave, and the cusps on a symmetry axis, lag behind the other waves by less than this factor.
LAG = 0.7


@dataclass(frozen=True, eq=False)
class _Shot:
    """The source position, pulse and stations, which every experiment here has whatever its medium and source."""

    position: Array
    pulse: Pulse
    stations: list[Station]
    element_size: float
    half_space: bool = False
    quantities: Sequence[str] = ("displacement",)
    margin: int = 1
    """The fewest elements between the absorbing layer and the source or a receiver."""

    @property
    def receivers(self) -> Array:
        return np.array([station.position for station in self.stations])

    def by_offset(self, solution: Callable[..., Array], *arguments: object) -> Solution:
        """Make a `Solution` from an analytic function, and those of its `arguments` that come before the offset."""
        return lambda station, drive, times: solution(*arguments, station.position - self.position, drive, times)

    def experiment(
        self, model: Keys, source: Keys, slowest: float, displacement: Solution, pressure: Solution | None = None
    ) -> Experiment:
        """Build the experiment in a box that ends just beyond the source and the receivers.

        The box is small so that the absorbing layer is tested too. The run lasts until a wave of the speed `slowest`,
        in m/s, has passed the farthest receiver.
        """
        end = float(np.linalg.norm(self.receivers - self.position, axis=1).max()) / slowest + self.pulse.reach
        config = model | configure(
            [source | {"position": self.position}], self.pulse, self.stations, end, self.quantities
        )
        config["boundaries"] = self.boundaries("absorbing")
        points = np.vstack([self.position, self.receivers])
        mesh = box_around(points, self.margin * self.element_size, self.element_size, half_space=self.half_space)
        return Experiment(config, mesh, self.pulse, self.stations, displacement, pressure)

    def boundaries(self, kind: str) -> Keys:
        return {"sides": kind, "bottom": kind, "top": "free" if self.half_space else kind}


def point_source(
    medium: UniformMedium,
    strength: ArrayLike,
    position: ArrayLike,
    pulse: Pulse,
    receivers: ArrayLike,
    *,
    element_size: float,
    half_space: bool = False,
    quantities: Sequence[str] = ("displacement",),
    static_offset: bool = False,
    absorbing: bool = False,
) -> Experiment:
    """Build an experiment with a force (a vector) or a moment tensor (a matrix) in an isotropic solid.

    Unless the boundaries are `absorbing`, the mesh reaches so far that no reflection from its edge is recorded.
    """
    strength = np.asarray(strength, float)
    shot = _Shot(np.asarray(position, float), pulse, stations_at(receivers), element_size, half_space, quantities)
    source: Keys
    solution: Callable[..., Array]
    if strength.ndim == 1:
        source = {"force": strength}
        solution = analytic.half_space_force if half_space else analytic.full_space_force
    else:
        axes = list(enumerate(axis_names(len(strength))))
        source = {"moment_tensor": {a + b: strength[i, j] for i, a in axes for j, b in axes[i:]}}
        solution = analytic.half_space_moment_tensor if half_space else analytic.full_space_moment_tensor

    slowest = medium.rayleigh_speed if half_space else medium.vs
    boxed = shot.experiment(material_keys(medium), source, slowest, shot.by_offset(solution, medium, strength))
    boxed = replace(boxed, static_offset=static_offset)
    if absorbing:
        return boxed
    path = medium.vp * (boxed.config["time"]["end"] + pulse.reach)
    mesh = mesh_around_paths(shot.position, shot.receivers, path, element_size, half_space=half_space)
    return replace(boxed, config=boxed.config | {"boundaries": shot.boundaries("stacey")}, mesh=mesh)


def antiplane_source(
    medium: UniformMedium,
    strength: ArrayLike,
    position: ArrayLike,
    pulse: Pulse,
    receivers: ArrayLike,
    *,
    element_size: float,
) -> Experiment:
    """Build an SH experiment below a free surface, with a force (a number) or a moment tensor (the pair xy, yz)."""
    strength = np.asarray(strength, float)
    shot = _Shot(np.asarray(position, float), pulse, stations_at(receivers), element_size, half_space=True)
    source: Keys
    solution: Callable[..., Array]
    if strength.ndim == 0:
        source = {"force": float(strength)}
        solution = analytic.antiplane_force
    else:
        source = {"moment_tensor": {"xy": strength[0], "yz": strength[1]}}
        solution = analytic.antiplane_moment_tensor
    displacement = shot.by_offset(partial(solution, depth=-shot.position[-1]), medium, strength)
    return shot.experiment(material_keys(medium) | {"polarization": "sh"}, source, medium.vs, displacement)


def monopole(
    fluid: Fluid, amplitude: float, position: ArrayLike, pulse: Pulse, receivers: ArrayLike, *, element_size: float
) -> Experiment:
    """Build an experiment with a pressure source in an unbounded fluid."""
    shot = _Shot(
        np.asarray(position, float), pulse, stations_at(receivers, "fluid"), element_size, quantities=IN_FLUIDS
    )
    displacement = shot.by_offset(analytic.acoustic_displacement, fluid, amplitude)
    pressure = shot.by_offset(analytic.acoustic_pressure, fluid, amplitude)
    return shot.experiment(material_keys(fluid), {"pressure": amplitude}, fluid.vp, displacement, pressure)


def sea_floor(
    fluid: Fluid,
    solid: UniformMedium,
    amplitude: float,
    position: ArrayLike,
    pulse: Pulse,
    *,
    in_fluid: ArrayLike,
    in_solid: ArrayLike,
    element_size: float,
) -> Experiment:
    """Build an experiment with a pressure source in a fluid that lies on a solid at z = 0.

    `in_fluid` and `in_solid` are the receivers' positions. One on the sea floor may be in both lists.
    """
    stations = stations_at(in_fluid, "fluid") + stations_at(in_solid, "solid")
    shot = _Shot(np.asarray(position, float), pulse, stations, element_size, quantities=IN_FLUIDS)
    problem = fluid, solid, amplitude, shot.position[-1]

    def displacement(station: Station, drive: TimeFunction, times: Array) -> Array:
        return analytic.sea_floor_displacement(*problem, station.position - shot.position, drive, times, station.side)

    model = material_keys(fluid, solid)
    for material, span in zip(model["materials"], ([0, FAR], [-FAR, 0]), strict=True):
        material["z"] = span
    slowest = LAG * min(fluid.vp, solid.vs)
    pressure = shot.by_offset(analytic.sea_floor_pressure, *problem)
    return shot.experiment(model, {"pressure": amplitude}, slowest, displacement, pressure)


class AxialSolid(NamedTuple):
    """A transversely isotropic solid, both as the exact solution takes it and as the solver does."""

    medium: TransverselyIsotropic
    material: Keys
    axis: Array
    """The unit vector along the axis of symmetry."""


def from_stiffness(medium: TransverselyIsotropic) -> AxialSolid:
    """Return a 2-D solid with a vertical symmetry axis. The solver is given a `stiffness`."""
    stiffness = {"c11": medium.c11, "c13": medium.c13, "c33": medium.c33, "c55": medium.c44}
    return AxialSolid(medium, {"stiffness": stiffness, "density": medium.density}, np.array([0.0, 1.0]))


def from_thomsen(axial: UniformMedium, thomsen: dict[str, float]) -> AxialSolid:
    """Return a 3-D solid with a tilted symmetry axis. The solver is given `thomsen`.

    The constants and the axis are worked out here from their definitions, so that the solver's are checked.
    """
    c33 = axial.density * axial.vp**2
    c44 = axial.shear_modulus
    c13 = math.sqrt(2 * thomsen["delta"] * c33 * (c33 - c44) + (c33 - c44) ** 2) - c44
    medium = TransverselyIsotropic(c33 + 2 * thomsen["epsilon"] * c33, c13, c33, c44, axial.density)
    tilt, azimuth = math.radians(thomsen["tilt"]), math.radians(thomsen["azimuth"])
    east, north = math.sin(tilt) * math.sin(azimuth), math.sin(tilt) * math.cos(azimuth)
    axis = np.array([east, north, math.cos(tilt)])
    return AxialSolid(medium, asdict(axial) | {"thomsen": thomsen}, axis)


def along_axis(
    solid: AxialSolid,
    force: float,
    position: ArrayLike,
    pulse: Pulse,
    distances: Sequence[float],
    *,
    element_size: float,
    margin: int = 1,
) -> Experiment:
    """Build an experiment whose force and receivers lie along the solid's axis of symmetry."""
    medium, material, axis = solid
    origin = np.asarray(position, float)
    shot = _Shot(origin, pulse, stations_at(origin + np.outer(distances, axis)), element_size, margin=margin)

    def rotated(offset: Array, drive: TimeFunction, times: Array) -> Array:
        """Solve for a vertical axis, and rotate the motion onto `axis`."""
        upright = np.eye(len(axis))[-1] * (offset @ axis)
        return np.outer(axis, analytic.symmetry_axis_force(medium, force, upright, drive, times)[-1])

    slowest = LAG * math.sqrt(medium.c44 / medium.density)
    return shot.experiment({"materials": [material]}, {"force": force * axis}, slowest, shot.by_offset(rotated))

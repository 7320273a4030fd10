"""A run of the solver paired with its exact answer."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sem.arrays import Array
from sem.mesh.mesh import Mesh
from sem.output.layout import QUANTITIES
from sem.validation.analytic import Fluid, UniformMedium
from sem.validation.analytic.sea_floor import Side
from sem.validation.analytic.spectrum import TimeFunction
from sem.validation.pulses import Pulse

Keys = dict[str, Any]
"""A part of a configuration, as keys with values."""


class Station(NamedTuple):
    """A receiver's position in m, and whether it records in the solid or in the fluid."""

    position: Array
    side: Side


Solution = Callable[[Station, TimeFunction, Array], Array]
"""A function that gives exact traces [component, sample] from a station, the source time function and the times."""


@dataclass(frozen=True, eq=False)
class Experiment:
    """A configuration and a mesh for the solver, with the exact solutions at its stations."""

    config: Keys
    mesh: Mesh
    pulse: Pulse
    stations: list[Station]
    displacement: Solution
    pressure: Solution | None = None
    """The exact pressure, which holds only at the stations in a fluid."""
    static_offset: bool = False
    """Whether the last sample is also judged alone, as a passing wave would outweigh an error in it."""

    def exact(self, quantity: str, station: Station, times: Array) -> Array | None:
        """Return the exact traces [component, sample] of a motion or the pressure, or None for a solid's pressure."""
        drive = partial(self.pulse, derivative=QUANTITIES[quantity].derivative)
        if quantity != "pressure":
            return self.displacement(station, drive, times)
        return self.pressure(station, drive, times) if self.pressure and station.side == "fluid" else None


def stations_at(positions: ArrayLike, side: Side = "solid") -> list[Station]:
    return [Station(position, side) for position in np.asarray(positions, float)]


def configure(
    sources: list[Keys],
    pulse: Pulse,
    stations: list[Station],
    end: float,
    quantities: Sequence[str] = ("displacement",),
) -> Keys:
    """Return the keys for the sources, the receivers, the end time and the recorded quantities."""
    return {
        "sources": [source | {"time_function": pulse.config} for source in sources],
        "receivers": [{"name": f"R{number}"} | station._asdict() for number, station in enumerate(stations, 1)],
        "time": {"end": end},
        "output": {"quantities": list(quantities)},
    }


def material_keys(*media: UniformMedium | Fluid) -> Keys:
    """Return the key `materials` for these media, and `attenuation` too if one of them has a Q."""
    keys: Keys = {"materials": []}
    for medium in media:
        material = {"vs": 0} | {name: value for name, value in asdict(medium).items() if value < math.inf}
        if frequency := material.pop("reference_frequency", None):
            keys["attenuation"] = {"reference_frequency": frequency}
        keys["materials"].append(material)
    return keys

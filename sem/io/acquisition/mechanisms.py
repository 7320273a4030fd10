"""Moment tensors in (east, north, up), from the ways in which catalogues state them."""

import math
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from sem.arrays import Array
from sem.input_files import FileError

SPHERICAL = ("rr", "tt", "pp", "rt", "rp", "tp")
"""A catalogue's moment tensor components, in its order: r is up, t south and p east."""
CARTESIAN = ("xx", "yy", "zz", "xy", "xz", "yz")


def moment_of(magnitude: float) -> float:
    """Return the scalar moment in N·m of a moment magnitude: M0 = 10^(1.5 Mw + 9.1)."""
    return 10 ** (1.5 * magnitude + 9.1)


def magnitude_of(moment: float) -> float:
    """Return the moment magnitude of a scalar moment in N·m: Mw = (log10 M0 - 9.1) / 1.5."""
    return (math.log10(moment) - 9.1) / 1.5


def scalar_moment(tensor: Mapping[str, float]) -> float:
    """Return the scalar moment, sqrt(M_ij M_ij / 2), from the six components that `CARTESIAN` names."""
    return math.hypot(*(tensor[key] / math.sqrt(2) if key[0] == key[1] else tensor[key] for key in CARTESIAN))


def fault_normal(strike: ArrayLike, dip: ArrayLike) -> Array:
    """Return the fault's unit normal [..., 3], which points into the hanging wall. Angles are in degrees."""
    return np.cross(*_fault_axes(strike, dip))


def double_couple(strike: ArrayLike, dip: ArrayLike, rake: ArrayLike) -> Array:
    """Return the moment tensor [..., 3, 3] of unit moment, s nᵀ + n sᵀ for the slip direction s and the normal n.

    Angles are in degrees, as Aki and Richards define them.
    """
    along, up_dip = _fault_axes(strike, dip)
    angle = np.radians(rake)[..., None]
    slip = np.cos(angle) * along + np.sin(angle) * up_dip
    half = slip[..., :, None] * np.cross(along, up_dip)[..., None, :]
    return half + half.swapaxes(-1, -2)


def plausible_moment(magnitude: float) -> float:
    """Return the scalar moment in N·m of a moment magnitude, and refuse a magnitude outside -12 to 11."""
    if not -12 <= magnitude <= 11:
        raise FileError(f"expected a magnitude from -12 to 11, found {magnitude:g}")
    return moment_of(magnitude)


def fault_tensor(strike: float, dip: float, rake: float, moment: float) -> dict[str, float]:
    """Return the components of a double couple from a file. The checks catch columns that are mixed up."""
    if not 0 <= dip <= 90:
        raise FileError(f"expected a dip from 0 to 90°, found {dip:g}")
    if max(abs(strike), abs(rake)) > 360:
        raise FileError(f"expected a strike and a rake within ±360°, found {strike:g} and {rake:g}")
    if moment <= 0:
        raise FileError(f"the moment must be above zero, but is {moment:g}")
    tensor = moment * double_couple(strike, dip, rake)
    return {key: float(tensor["xyz".index(key[0]), "xyz".index(key[1])]) for key in CARTESIAN}


def from_spherical(moments: Iterable[float]) -> dict[str, float]:
    """Convert a moment tensor from (up, south, east), in the order of `SPHERICAL`, to (east, north, up)."""
    rr, tt, pp, rt, rp, tp = moments
    return {"xx": pp, "yy": tt, "zz": rr, "xy": 0.0 - tp, "xz": rp, "yz": 0.0 - rt}


def _fault_axes(strike: ArrayLike, dip: ArrayLike) -> tuple[Array, Array]:
    """Return the unit vectors [..., 3] in the fault plane: along the strike, and up the dip."""
    strike, dip = np.broadcast_arrays(np.radians(strike), np.radians(dip))
    along = np.stack([np.sin(strike), np.cos(strike), np.zeros_like(strike)], axis=-1)
    up_dip = np.stack([-np.cos(dip) * np.cos(strike), np.cos(dip) * np.sin(strike), np.sin(dip)], axis=-1)
    return along, up_dip

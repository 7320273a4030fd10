"""Rotate horizontal components to radial and transverse."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from sem.arrays import Array
from sem.text import listed

AS_RECORDED, ROTATED = "xyz", "rtz"


def horizontal_azimuths(back_azimuth: Array) -> dict[str, Array]:
    """Return the azimuths of the radial and transverse directions, in degrees clockwise from north.

    Radial points away from the source, and transverse 90° clockwise from radial.
    """
    return {"r": (back_azimuth + 180) % 360, "t": (back_azimuth + 270) % 360}


def why_not_rotatable(names: Sequence[str], back_azimuth: Array) -> str | None:
    """Say which of the named receivers have no back azimuth, or return None if all have one."""
    if above := list(compress(names, np.isnan(back_azimuth))):
        return f"there is no radial direction directly above or below the source, at {listed(above)}"
    return None


def rotate(traces: Array, back_azimuth: Array) -> Array:
    """Rotate traces [receiver, component, sample] from (east, north, up) to (radial, transverse, up).

    `back_azimuth` has one value for each receiver, in degrees.
    """
    rotated = traces.copy()
    for component, azimuth in enumerate(horizontal_azimuths(back_azimuth).values()):
        angle = np.radians(azimuth)[:, None]
        rotated[:, component] = np.sin(angle) * traces[:, 0] + np.cos(angle) * traces[:, 1]
    return rotated

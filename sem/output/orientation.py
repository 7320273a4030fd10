"""Rotate horizontal components to radial and transverse."""

import numpy as np

from sem.arrays import Array

AS_RECORDED, ROTATED = "xyz", "rtz"


def horizontal_azimuths(back_azimuth: Array) -> dict[str, Array]:
    """Return the azimuths of the radial and transverse directions, in degrees clockwise from north.

    Radial points away from the source, and transverse 90° clockwise from radial.
    """
    return {"r": (back_azimuth + 180) % 360, "t": (back_azimuth + 270) % 360}


def rotate(traces: Array, back_azimuth: Array) -> Array:
    """Rotate traces [receiver, component, sample] from (east, north, up) to (radial, transverse, up).

    `back_azimuth` has one value for each receiver, in degrees.
    """
    rotated = traces.copy()
    for component, azimuth in enumerate(horizontal_azimuths(back_azimuth).values()):
        angle = np.radians(azimuth)[:, None]
        rotated[:, component] = np.sin(angle) * traces[:, 0] + np.cos(angle) * traces[:, 1]
    return rotated

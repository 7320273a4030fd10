"""Horizontal components, turned to radial and transverse."""

import numpy as np

from sem.arrays import Array

AS_RECORDED, ROTATED = "xyz", "rtz"


def horizontal_azimuths(back_azimuth: Array) -> dict[str, Array]:
    """Degrees clockwise from north. Radial points away from the source, and transverse to the right of that."""
    return {"r": (back_azimuth + 180) % 360, "t": (back_azimuth + 270) % 360}


def rotate(traces: Array, back_azimuth: Array) -> Array:
    """[receiver, (east, north, up), sample] as (radial, transverse, up)."""
    turned = traces.copy()
    for place, azimuth in enumerate(horizontal_azimuths(back_azimuth).values()):
        angle = np.radians(azimuth)[:, None]
        turned[:, place] = np.sin(angle) * traces[:, 0] + np.cos(angle) * traces[:, 1]
    return turned

"""SPECFEM3D's UTM projection."""

import numpy as np

from sem.arrays import Array
from sem.geography import Geography
from sem.specfem.parameters import Parameters


def utm_zone(parameters: Parameters) -> Geography:
    line = parameters["UTM_PROJECTION_ZONE"]
    if not (zone := line.whole(0, -60, 60)):
        raise line.error("there is no UTM zone 0; southern zones are negative")
    return Geography(f"EPSG:{(32600 if zone > 0 else 32700) + abs(zone)}")


def in_metres(parameters: Parameters, longitude: Array, latitude: Array) -> Array:
    """Return [(x, y), point] in m, from the fields that SPECFEM calls longitude and latitude whatever they hold."""
    if parameters["SUPPRESS_UTM_PROJECTION"].flag():
        return np.array([longitude, latitude], float)
    projected = utm_zone(parameters).to_metres(longitude, latitude)
    for index in np.flatnonzero(~np.isfinite(projected).all(axis=0))[:1]:
        raise parameters["SUPPRESS_UTM_PROJECTION"].error(
            f"UTM is on, but latitude {latitude[index]:g} and longitude {longitude[index]:g} cannot be projected"
        )
    return projected

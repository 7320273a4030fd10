"""Draw lines of longitude and latitude on a map."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from sem.arrays import Array
from sem.geography import Geography

SAMPLES = 41


def draw_graticule(axes: Axes, crs: str) -> None:
    """Draw the lines, and label their degrees along the top and the right, opposite the axes in metres."""
    x, y = np.linspace(*axes.get_xlim(), SAMPLES), np.linspace(*axes.get_ylim(), SAMPLES)
    longitude, latitude = Geography(crs).to_degrees(*np.meshgrid(x, y))
    if not np.isfinite(longitude).all():
        return
    middle = longitude[SAMPLES // 2, SAMPLES // 2]
    longitude = middle + _wrapped(longitude - middle)  # unbroken across the date line
    if np.ptp(longitude) > 180:  # around a pole no edge has the longitudes in order
        return
    for degrees, rim, along, axis, letters in (
        (longitude, longitude[-1], x, axes.secondary_xaxis("top").xaxis, "EW"),
        (latitude, latitude[:, -1], y, axes.secondary_yaxis("right").yaxis, "NS"),
    ):
        levels = np.asarray(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]).tick_values(degrees.min(), degrees.max()))
        axes.contour(x, y, degrees, levels, colors="0.6", linewidths=0.5, linestyles="dashed", alpha=0.7)
        crossings = [
            (np.interp(level, np.sort(rim[at : at + 2]), along[at : at + 2][np.argsort(rim[at : at + 2])]), level)
            for level in levels
            for at in np.flatnonzero(np.diff(rim > level))
        ]
        axis.set_ticks([place for place, _ in crossings], [_label(level, letters) for _, level in crossings])
        axis.set_tick_params(labelsize=8, colors="0.35")


def _wrapped(degrees: Array) -> Array:
    return (degrees + 180) % 360 - 180


def _label(level: Array, letters: str) -> str:
    degrees = round(float(_wrapped(level)), 7)
    return f"{abs(degrees):.10g}°{letters[degrees < 0] if degrees % 180 else ''}"

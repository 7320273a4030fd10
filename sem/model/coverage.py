"""Check whether the axes of a model's grid fit the mesh, and advise the user where they do not."""

from collections.abc import Sequence

import numpy as np

from sem.arrays import Array
from sem.geography import EARTH_RADIUS, METRES_PER_DEGREE
from sem.io.models import units
from sem.model.volume import DEEPEST, AxisSamples, Volume

FILL = "or take the nearest value with model: {..., fill: nearest}"
FARTHEST_KM = {"x": 20_040, "y": 20_040, "z": DEEPEST / 1000, "depth": DEEPEST / 1000}
"""No coordinate in km can be larger than these: half way round the Earth, and down to its centre."""
TINY_FRACTION = 0.03
"""Axes that cover less than this fraction of the mesh in metres are nearer to its size in km, on a log scale."""
CONVINCING_FRACTIONS = {1: 0.5, 2: 0.35, 3: 0.25}
"""So many axes are taken as metres if they cover this fraction of the mesh on average. More axes need less."""
CONVINCING_IN_DEGREES = 0.9
"""This higher fraction is needed beside longitude and latitude, where depths are usually in km."""
SMALL_FRACTION = 0.1
"""An axis that covers less than this fraction may have another unit than the rest."""


def doubt_about_unit(volume: Volume, low: Array, high: Array, fill: bool) -> str | None:
    """Return why the axes with no stated unit cannot be taken as metres, or None if they can.

    The mesh runs from `low` to `high` along the model's axes. The axes are judged together, since they have one unit.
    """
    open_axes = []
    others_in_metres = False
    for line, start, end in zip(volume.lines, low, high, strict=True):
        if not line or line.name not in units.KINDS or not np.ptp(line.positions):
            continue
        if line.unit_stated:
            others_in_metres |= volume.length_factor(line.name) != 1000
        elif np.abs(line.positions).max() > FARTHEST_KM[line.name]:
            others_in_metres = True
        else:
            open_axes.append((line, start, end))
    if not open_axes:
        return None
    as_metres, as_kilometres = (
        np.array([_covered_fraction(scale * line.positions, start, end) for line, start, end in open_axes])
        for scale in (1, 1000)
    )
    covered = as_metres.prod() ** (1 / len(open_axes))
    fits_better = as_kilometres.prod() > 1.01 * as_metres.prod()
    line, start, end = open_axes[int(as_metres.argmin())]
    evidence = f"it has {line}, and the mesh spans {end - start:.6g} m"
    if others_in_metres:
        remedy = f"If it is in km, state that in the file or convert {line.name} alone; else add units: {{length: m}}"
    else:
        remedy = "Add units: {length: km}, or m if so meant"
    whole_earth = len(open_axes) == 1 and abs(line.positions[0] + EARTH_RADIUS / 1000) < 1
    minute = all(200 * np.ptp(axis.positions) < last - first for axis, first, last in open_axes)
    if whole_earth or minute or (fits_better and covered < TINY_FRACTION):
        return f"{evidence}; that looks like km, and no unit is stated. {remedy}"
    # Without `fill` the gap itself is refused. With it, a wrong guess would go unnoticed.
    if not fill or not fits_better or volume.contents.metres_by_format:
        return None
    convincing = CONVINCING_IN_DEGREES if volume.in_degrees else CONVINCING_FRACTIONS[len(open_axes)]
    if as_metres.min() < SMALL_FRACTION or (covered < convincing and not others_in_metres):
        return f"{evidence}, so `fill` would supply much of it, and either m or km could be meant. {remedy}"
    return None


def missed_axis(lines: Sequence[AxisSamples | None], low: Array, high: Array) -> str | None:
    """Describe an axis that lies wholly outside a mesh from `low` to `high`, or return None if there is none."""
    for direction, (line, start, end) in enumerate(zip(lines, low, high, strict=True)):
        if line is None or not np.ptp(line.positions) or _covered_fraction(line.positions, start, end) > 1e-9:
            continue
        first, last = np.sort(np.array([start, end]) * (-1 if line.name == "depth" else 1)) + 0.0
        if direction < 2:
            remedy = "Check the mesh's place, and the model's `crs` and `units`"
        elif _covered_fraction(-line.positions[::-1], start, end) > 1e-9:
            remedy = "Check which way the axis counts: z is a height, and depth counts downwards"
        else:
            remedy = "Check the mesh's heights, and the model's `depth_from` and `units`"
        return f"it has {line}, where the mesh needs {first:.9g} to {last:.9g}. {remedy}"
    return None


def describe_gap(lines: Sequence[AxisSamples | None], where: str, point: list[float]) -> str:
    """Return the message for a `point` that lies outside the model.

    `point` is in the model's coordinates, and `where` names the same place in the mesh.
    """

    def excess(direction: int) -> float:
        line = lines[direction]
        if line is None:
            return -np.inf
        scale = METRES_PER_DEGREE if line.name not in units.KINDS else 1
        return float(scale * max(line.positions[0] - point[direction], point[direction] - line.positions[-1]))

    direction = max(range(3), key=excess)
    line = lines[direction]
    remedy = "Extend the model, shrink the mesh"
    assert line
    if direction == 2 and point[2] > max(line.positions[-1], 0):
        remedy += ", count depths from the top of the mesh with depth_from: surface"
    value = (-1 if line.name == "depth" else 1) * point[direction] + 0.0
    return f"it has {line}, but the mesh reaches {line.name} {value:.9g} at {where}. {remedy}, {FILL}"


def _covered_fraction(positions: Array, low: float, high: float) -> float:
    """Return the fraction of the span from `low` to `high` that a rising axis covers."""
    return float(max(min(positions[-1], high) - max(positions[0], low), 0) / max(high - low, 1e-12))

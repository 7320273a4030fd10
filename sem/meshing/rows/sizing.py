"""How large elements may be at each depth in each band.

A row of elements spans the whole mesh, so at each level the most demanding place counts. A level is a fraction of the
band's thickness: 0 at its top and 1 at its bottom.
"""

from dataclasses import dataclass

import numpy as np

from sem.arrays import Array
from sem.meshing.stack import Stack

INSIDE = 1e-6
"""Samples stay this fraction of a band away from its surfaces, which belong to the next material too."""
MARGIN = 1e-4
"""Sizes are reduced by this fraction, because the samples may just miss the slowest speed."""


@dataclass(frozen=True, eq=False)
class SizeProfile:
    """The size limits of one band, in each interval between `levels`.

    The mesher tightens them where a mesh falls short.
    """

    levels: Array
    widths: Array
    """The largest horizontal width of an element in m, as [horizontal axis, interval]."""
    rates: Array
    """The number of rows that the whole band would need, if it were like this interval throughout."""
    least_rates: Array
    """The same number at the least demanding place, where rows are thinnest relative to the wavelength."""
    largest: Array
    """The longest edge in m that any place allows. It stands for the highest speed."""
    rough: Array
    """Whether the surfaces are too rough here for a transition."""
    thinnest: float
    """The band's least thickness, in m."""
    slowest: tuple[float, Array]
    """The lowest wave speed in m/s, and its position."""

    def between(self, start: float, end: float) -> slice:
        """Return the intervals that overlap the levels from `start` to `end`."""
        first = min(int(np.searchsorted(self.levels, start, "right")) - 1, len(self.rates) - 1)
        return slice(first, max(first + 1, int(np.searchsorted(self.levels, end))))


def survey(stack: Stack, counts: tuple[int, ...], edge_per_speed: float, samples: int) -> list[SizeProfile]:
    """Return each band's size limits, from the materials at about `samples` levels under `counts` cells.

    `edge_per_speed`, in s, is the longest edge that resolves a wave, divided by that wave's speed.
    """
    nodes = stack.area.nodes(counts)
    surfaces = stack.heights(nodes)
    spacings = stack.area.lengths / counts
    # The levels crowd towards the top, where a thin slow cover is likeliest.
    levels = np.linspace(0, 1, int(np.clip(samples // len(stack.regions), 9, 129))) ** 2
    profiles = []
    for region, top, bottom in zip(stack.regions, surfaces, surfaces[1:], strict=False):
        thickness = top - bottom
        heights = top - np.multiply.outer(levels.clip(INSIDE, 1 - INSIDE), thickness)
        places = np.array(np.broadcast_arrays(*nodes, heights)).reshape(len(nodes) + 1, -1)
        speeds = stack.probe(region, places, np.broadcast_to(surfaces[0], heights.shape).ravel())[0]
        sizes = speeds.reshape(heights.shape) * edge_per_speed * (1 - MARGIN)
        widths = np.array([_widths(size, height, spacings) for size, height in zip(sizes, heights, strict=True)]).T
        rates = (thickness / sizes).reshape(len(levels), -1)
        profiles.append(
            SizeProfile(
                levels,
                np.minimum(widths[:, 1:], widths[:, :-1]),
                _higher_end(rates.max(axis=1)),
                -_higher_end(-rates.min(axis=1)),
                _higher_end(sizes.reshape(len(levels), -1).max(axis=1)),
                np.zeros(len(levels) - 1, bool),
                float(thickness.min()),
                (float(speeds.min()), places[:, speeds.argmin()].copy()),
            )
        )
    return profiles


def _higher_end(values: Array) -> Array:
    return np.maximum(values[1:], values[:-1])


def _widths(sizes: Array, heights: Array, spacings: Array) -> list[float]:
    """Return the largest element width along each horizontal axis, allowing for the slope that lengthens an edge.

    The slope is taken over about one element, which spans the finer wrinkles.
    """
    result = []
    for axis, spacing in enumerate(spacings):
        size, height = sizes.swapaxes(0, axis), heights.swapaxes(0, axis)
        stride = int(np.clip(0.7 * sizes.min() / spacing, 1, len(size) - 1))
        slopes = (height[stride:] - height[:-stride]) / (stride * spacing)
        sloping = np.minimum(size[stride:], size[:-stride]) / np.sqrt(1 + slopes**2)
        result.append(float(min(sloping.min(), size.min())))
    return result

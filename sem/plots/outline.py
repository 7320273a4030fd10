"""Draw many sources, such as those of a finite fault, as the outline of the area that they cover."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke
from scipy import ndimage
from scipy.spatial import KDTree

from sem.arrays import Array
from sem.plots import style

PIXELS = 600
"""The outline is traced on an image with this many pixels across the whole picture."""
MARGIN = 2
"""The outline lies this many pixels from the points, so that a vertical fault seen from above is still a band."""


def draw_outline(axes: Axes, positions: Array, shown_axes: list[int], size: float, colour: str, label: str) -> None:
    """Draw the outline of `positions`, in a picture that is `size` metres across.

    Only gaps about as wide as the points' own spacing are closed, so a fault's bends and separate segments still show.
    """
    pixel = size / PIXELS
    points = positions[:, shown_axes]
    reach = float(np.clip(_spacing(positions) / pixel, 2 * MARGIN, PIXELS / 10))
    corner = points.min(axis=0) - (reach + 3) * pixel
    places = np.rint((points - corner) / pixel).astype(int)
    empty = np.ones(places.max(axis=0) + int(reach) + 4, bool)
    empty[*places.T] = False
    depth = ndimage.distance_transform_edt(ndimage.distance_transform_edt(empty) <= reach)
    x, y = (start + pixel * np.arange(count) for start, count in zip(corner, depth.shape, strict=True))
    contours = axes.contour(x, y, ndimage.gaussian_filter(depth, 1).T, [reach - MARGIN])
    loops = contours.allsegs[0]
    contours.remove()  # a plain line can have an entry in the legend
    draw_line(axes, broken_line(loops), colour, label)


def broken_line(parts: list[Array]) -> Array:
    """Join lines [point, axis] into one, with a point of NaN after each, where the drawn line breaks."""
    return np.vstack([np.pad(part, ((0, 1), (0, 0)), constant_values=np.nan) for part in parts])


def draw_line(axes: Axes, points: Array, colour: str, label: str) -> None:
    """Draw a line with a black edge, so that it shows on any colours."""
    edge = [withStroke(linewidth=2.6, foreground="black")]
    (line,) = axes.plot(
        *points.T, color=colour, linewidth=1.3, path_effects=edge, label=label, scalex=False, scaley=False
    )
    line.set(clip_on=False, in_layout=False, zorder=4)  # the ground is the edge of a vertical picture


def _spacing(positions: Array) -> float:
    """Return the median distance to the fourth nearest neighbour, which spans the longer side of oblong subfaults."""
    distinct = np.unique(positions, axis=0)
    distances, _ = KDTree(distinct).query(distinct[style.spread(len(distinct), 500)], [min(5, len(distinct))])
    return float(np.median(distances))

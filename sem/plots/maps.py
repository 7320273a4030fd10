"""Draw the parts of a map or a cross-section: its frame, its colours, and the sources and receivers on it."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Colormap
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from sem.arrays import Array
from sem.errors import InputError
from sem.output.layout import axis_names
from sem.plots import style
from sem.plots.outline import broken_line, draw_line, draw_outline
from sem.plots.raster import Image

MAX_TRIANGLES, MAX_STARS = 150, 40
# A longer and thinner picture than this is stretched, and says so.
MAX_ELONGATION = 12
NEAR = 0.02
"""A marker is drawn if it lies within this fraction of the picture's size from the cut."""


@dataclass(frozen=True)
class MapPlane:
    """The plane that a picture shows: a whole 2-D model, or else a view along the axis `normal`.

    If the view is of a cut, `level` is the cut's coordinate along that axis, in m.
    """

    dimension: int
    normal: int | None = None
    level: float | None = None

    @property
    def axes(self) -> list[int]:
        return [axis for axis in range(self.dimension) if axis != self.normal]

    def __str__(self) -> str:
        return f"{axis_names(self.dimension)[self.normal or 0]} = {style.written(self.level or 0, 'm')}"

    def is_near(self, positions: Array, size: float) -> Array:
        """Return which `positions` lie near the cut, in a picture `size` metres across. Without a cut, all do."""
        if self.level is None:
            return np.ones(len(positions), bool)
        return np.abs(positions[:, self.normal] - self.level) <= NEAR * size


def choose_cut(cut: str | None, points: Array, source: Array) -> tuple[MapPlane, float]:
    """Return the plane of a cut such as "y=3000", by default the one of constant y through the source.

    The second value is a coordinate just off that plane, for finding the cells that are cut.
    """
    name, _, number = ("y", "", source[1]) if cut is None else str(cut).partition("=")
    try:
        normal = ["x", "y", "z"].index(name.strip())
        level = float(number)
    except ValueError:
        raise InputError(f"a cut is an axis and a position in m, such as y=3000; found {cut!r}") from None
    low, high = points[:, normal].min(), points[:, normal].max()
    margin = 1e-7 * (high - low)
    if not low - margin <= level <= high + margin:
        raise InputError(f"the cut {name}={level:.9g} misses the mesh, which spans {low:.9g} to {high:.9g} m")
    return MapPlane(3, normal, level), min(level + margin, high - 2 * margin)


def cut_coordinates(points: Array, plane: MapPlane, level: float) -> Array:
    """Return [point, 3]: the two coordinates within the plane, and the signed distance from the cut at `level`."""
    return np.column_stack([points[:, plane.axes], points[:, plane.normal] - level])


def height_ratio(raster: Image) -> float:
    """Return the height of a panel divided by its width."""
    width, height = raster.size
    return float(np.clip(height / width, 1 / MAX_ELONGATION, MAX_ELONGATION))


def map_figure(ratio: float, panels: int = 1) -> Figure:
    """Return a figure for a column of panels, whose total height is `ratio` times their width."""
    width = min(style.WIDTH - 2, (4 + 2 * panels) / ratio)
    return style.new_figure(width * ratio + 0.6 + 0.8 * panels, max(width + 2, 7))


def paint(
    axes: Axes,
    values: Array,
    extent: tuple[float, float, float, float],
    low: float,
    high: float,
    colours: str | Colormap,
) -> AxesImage:
    return axes.imshow(values, colours, vmin=low, vmax=high, origin="lower", extent=extent)


def frame(axes: Axes, raster: Image, plane: MapPlane) -> None:
    """Set a panel's limits, aspect ratio and axis labels, and note any vertical exaggeration."""
    left, right, bottom, top = raster.extent
    width, height = raster.size
    stretch = height_ratio(raster) * width / height
    axes.set(xlim=(left, right), ylim=(bottom, top), aspect=stretch, facecolor="white")
    for axis, index in zip((axes.xaxis, axes.yaxis), plane.axes, strict=True):
        style.label_axis(axis, axis_names(plane.dimension)[index], "m", max(width, height))
    if not math.isclose(stretch, 1):
        axes.set_title(f"Vertical scale × {stretch:.3g}", loc="right", fontsize=9)
    if not raster.covered.all():
        axes.set_facecolor("0.8")  # white would read as zero


def add_colour_bar(figure: Figure, image: AxesImage, panels: list[Axes], name: str, units: str, peak: float) -> None:
    """Add a colour bar. Its ends are pointed if `peak`, the largest absolute value, lies beyond the scale."""
    low, high = image.get_clim()
    extend: Literal["neither", "both", "max"] = "neither" if peak <= high else "both" if low < 0 else "max"
    bar = figure.colorbar(image, ax=panels, extend=extend, pad=0.02, aspect=4 * figure.get_figheight())
    style.label_axis(bar.ax.yaxis, name, units, high)


def draw_relief(axes: Axes, raster: Image, heights: Array, colour: str = "0.45") -> str:
    """Draw contours of the topography on a map, and return the words that explain them. Flat ground has neither."""
    width, _ = raster.size
    if np.ptp(heights) < 1e-4 * width:
        return ""
    image = raster.image(heights)[::3, ::3]
    lines = axes.contour(image, 6, extent=raster.extent, colors=colour, linewidths=0.6, linestyles="solid")
    return f", height contours every {style.written(float(np.diff(list(lines.levels))[0]), 'm')}"


def _view_size(axes: Axes) -> float:
    """Return the longer side of the area that the axes show, in m."""
    return max(np.ptp(axes.get_xlim()), np.ptp(axes.get_ylim()))


def draw_fibres(axes: Axes, plane: MapPlane, fibres: list[Array]) -> None:
    """Draw each DAS fibre through its channels' positions. Call this before `draw_markers`, which makes the legend."""
    size = _view_size(axes)
    path = broken_line(fibres)
    path[~plane.is_near(path, size)] = np.nan
    if np.isfinite(path).any():
        draw_line(axes, path[:, plane.axes], "cyan", "fibre")


def draw_markers(axes: Axes, plane: MapPlane, sources: Array, receivers: Array, crowds: bool) -> None:
    """Draw the sources and receivers, with a legend that counts those left out.

    Points far from a cut are left out. Unless `crowds` is set, so are receivers that are numerous enough to hide the
    field. A large number of sources is drawn as an outline.
    """
    size = _view_size(axes)
    for noun, positions, marker, area, colour in (
        ("receiver", receivers, "v", 32.0, "white"),
        ("source", sources, "*", 150.0, "gold"),
    ):
        if not len(positions):
            continue
        shown = positions[plane.is_near(positions, size)]
        label = style.count_shown(len(shown), len(positions), noun) + (
            " near the cut" if len(shown) < len(positions) else ""
        )
        if noun == "source" and len(shown) > MAX_TRIANGLES:
            draw_outline(axes, shown, plane.axes, size, colour, f"{label}, outlined")
            continue
        edge = 0.7
        if len(shown) > MAX_TRIANGLES and not crowds:
            shown = shown[:0]
            label = f"{len(positions):,} {noun}s, not drawn"
        elif len(shown) > (MAX_STARS if noun == "source" else MAX_TRIANGLES):
            marker = "o"
            area = float(np.clip(25_000 / len(shown), 5, 10))
            edge = 0.2
        x, y = shown[:, plane.axes].T
        drawn = axes.scatter(x, y, area, colour, marker=marker, edgecolors="black", linewidths=edge, label=label)
        drawn.set(clip_on=False, in_layout=False, zorder=5)
        # A slice stops short of a hill's top, where a receiver may stand.
        bottom, top = axes.get_ylim()
        axes.set_ylim(y.min(initial=bottom), y.max(initial=top))
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=3.6, ncols=3, fontsize=9, frameon=False)

"""Plot the wave field as snapshots, animations and maps of PGD, PGV or PGA."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from sem.arrays import Array
from sem.errors import InputError
from sem.output.layout import MOTIONS, PEAK_MEASURES, QUANTITIES, axis_names
from sem.output.result import Result
from sem.plots import maps, style
from sem.plots.graticule import draw_graticule
from sem.plots.maps import MapPlane
from sem.plots.raster import rasterize
from sem.plots.series import SnapshotSeries

MAX_FRAMES = 200
FRAMES_FOR_SCALE = 24
DARK = 0.15
"""Differences hardly show below this fraction of the colour scale."""


class PlottedSurface:
    """A field on cells, shown as an image, or as a curve where the cells are segments."""

    def __init__(
        self, result: Result, points: Array, cells: Array, plane: MapPlane, level: float | None = None
    ) -> None:
        self._result = result
        self._points = points
        self._plane = plane
        self.raster = None
        self.remark = ""
        if cells.shape[1] == 2:
            along = points[:, plane.axes[0]]
            ends = np.take_along_axis(cells, np.argsort(along[cells], axis=1), axis=1)
            ends = ends[np.argsort(along[ends[:, 0]])]
            # One line runs through the points in order. The index -1 breaks it where no cell joins them.
            joined = np.append(ends[1:, 0] == ends[:-1, 1], False)
            steps = np.column_stack([ends, np.full(len(ends), -1)])
            self._path = steps[np.column_stack([np.ones_like(joined), ~joined, ~joined])][:-1]
        else:
            flat = points[:, plane.axes] if level is None else maps.cut_coordinates(points, plane, level)
            self.raster = rasterize(flat, cells)

    def sample(self, values: Array) -> Array:
        """Convert values at the points to the image's pixels, or to the points along the curve."""
        return self.raster.image(values) if self.raster else np.where(self._path < 0, np.nan, values[self._path])

    def draw(
        self, samples: Array, name: str, units: str, signed: bool, limit: float, peak: float, root_scale: bool = False
    ) -> Figure:
        """Draw what `sample` returned on a new figure.

        The scale runs up to `limit`, from minus that if `signed` and else from zero. `peak` is the largest absolute
        value, which may lie beyond the scale.
        """
        result = self._result
        plane = self._plane
        limit = limit or 1.0
        low = -limit if signed else 0
        figure = maps.map_figure(maps.height_ratio(self.raster)) if self.raster else style.new_figure(4)
        self._axes = axes = figure.subplots()
        if self.raster:
            colours = style.SIGNED_COLOURS if signed else style.SIZE_COLOURS
            image = maps.paint(axes, samples, self.raster.extent, low, limit, colours)
            if root_scale:
                image.set_norm(PowerNorm(0.5, low, limit))
            if plane.normal == 2 and plane.level is None:
                self.remark = maps.draw_relief(axes, self.raster, self._points[:, 2])
            maps.frame(axes, self.raster, plane)
            if result.crs and plane.normal == 2:
                draw_graticule(axes, result.crs)
            maps.add_colour_bar(figure, image, [axes], name, units, peak)
            if fibre := result.fibre:
                maps.draw_fibres(axes, plane, [fibre.positions[rows] for rows in result.fibres.values()])
            maps.draw_markers(axes, plane, result.source_positions, result.positions, crowds=False)
        else:
            along = self.sample(self._points[:, plane.axes[0]])
            axes.plot(along, samples, color=style.LINE_COLOUR, linewidth=1.2)
            axes.set(xlim=(np.nanmin(along), np.nanmax(along)), ylim=(1.05 * low, 1.05 * limit))
            axes.grid(color="0.9")
            style.label_axis(axes.xaxis, "xz"[plane.axes[0]], "m", np.ptp(axes.get_xlim()))
            style.label_axis(axes.yaxis, name, units, limit)
        return figure

    def redraw(self, samples: Array) -> None:
        if self.raster:
            self._axes.images[0].set_data(samples)
        else:
            self._axes.lines[0].set_ydata(samples)

    def limit(self, samples: Array) -> float:
        """Return the end of the scale. A curve has room for its peak, which in an image would wash out the rest."""
        return style.robust_limit(samples) if self.raster else style.largest(samples)


@dataclass(frozen=True)
class Film:
    """A figure, and the call that makes it show each of `count` frames."""

    figure: Figure
    count: int
    show: Callable[[int], None]


def snapshot(
    result: Result,
    *,
    series: str | None = None,
    time: float | None = None,
    quantity: str | None = None,
    component: str | None = None,
    cut: str | None = None,
    limit: float | None = None,
) -> Figure:
    """Plot the snapshot that is nearest to `time` in s, or else the middle one of the series."""
    snapshots = SnapshotSeries(result, series)
    return _film(result, snapshots, np.array([snapshots.nearest(time)]), quantity, component, cut, limit).figure


def animation(
    result: Result,
    *,
    series: str | None = None,
    quantity: str | None = None,
    component: str | None = None,
    cut: str | None = None,
    limit: float | None = None,
) -> Film:
    """Return a film of a series of snapshots, thinned evenly to at most `MAX_FRAMES` frames."""
    snapshots = SnapshotSeries(result, series)
    frames = np.arange(0, len(snapshots.times), math.ceil(len(snapshots.times) / MAX_FRAMES))
    return _film(result, snapshots, frames, quantity, component, cut, limit)


def peak(
    result: Result, *, quantity: str | None = None, component: str | None = None, limit: float | None = None
) -> Figure:
    """Plot PGD, PGV or PGA on the top surface. The default is the horizontal PGV."""
    motion = result.peak_motion
    if motion is None:
        if result.config.output.peak_motion:
            raise InputError(f"{result.unfinished} Peak motion is written only at the end.")
        raise InputError(f"{result.label} holds no peak motion; output.peak_motion records it")
    holder = f"the peak motion of {result.label}"
    quantity = style.choose("quantity", quantity, MOTIONS, holder, "velocity")
    component = style.choose("component", component, PEAK_MEASURES, holder)
    surface = PlottedSurface(result, motion.position, motion.cells, MapPlane(result.dimension, result.dimension - 1))
    samples = surface.sample(motion.values[quantity][PEAK_MEASURES.index(component)])
    limit = limit or surface.limit(samples)
    steep = bool(np.nanmedian(samples) < DARK * limit)  # as shaking is, away from a fault
    units = QUANTITIES[quantity].units
    figure = surface.draw(samples, f"Peak {quantity}", units, False, limit, style.largest(samples), root_scale=steep)
    style.set_title(figure, result, f"peak ground {quantity}, {component}{surface.remark}")
    return figure


def _film(
    result: Result,
    shots: SnapshotSeries,
    frames: Array,
    quantity: str | None,
    component: str | None,
    cut: str | None,
    limit: float | None,
) -> Film:
    """Return a film of the snapshots with the indices `frames`, all on one scale. It shows its middle frame."""
    quantity = style.choose("quantity", quantity, shots.settings.quantities, shots.label)
    names = shots.components(quantity)
    choices = [*names, "magnitude"] if quantity in MOTIONS else names
    component = style.choose("component", component, choices, f"the {quantity} in {shots.label}", "z")
    surface, where = _shown_surface(result, shots, cut)

    def sample(index: int) -> Array:
        vectors = shots.read(quantity, index).astype(np.float64)
        if component == "magnitude":
            return surface.sample(np.linalg.norm(vectors, axis=1))
        return surface.sample(vectors[:, names.index(component)])

    limits, peaks = [], []
    for index in frames[style.spread(len(frames), FRAMES_FOR_SCALE if surface.raster else MAX_FRAMES)]:
        samples = sample(index)
        limits.append(surface.limit(samples))
        peaks.append(style.largest(samples))
    # The first frames, with all the energy at the source, would leave the later ones blank.
    active_limits = [size for size in limits if size >= 1e-3 * max(limits)]
    limit = limit or float(np.percentile(active_limits, 60 if surface.raster else 100))
    name = style.field_name(quantity, component).capitalize()
    figure = surface.draw(samples, name, QUANTITIES[quantity].units, component != "magnitude", limit, max(peaks))
    thinned = ""
    if 1 < len(frames) < len(shots.times):
        thinned = f" ({style.count_shown(len(frames), len(shots.times), 'snapshot')})"
    factor, unit = style.prefixed("s", style.largest(shots.times))
    decimals = max(0, 1 - math.floor(math.log10(shots.settings.interval / factor)))

    def show(frame: int) -> None:
        if len(frames) > 1:
            surface.redraw(sample(frames[frame]))
        time = f"{shots.times[frames[frame]] / factor:.{decimals}f} {unit}".replace("-", "−")
        style.set_title(figure, result, f"{name.lower()}{where} at {time}{surface.remark}{thinned}")

    show(len(frames) // 2)
    return Film(figure, len(frames), show)


def _shown_surface(result: Result, shots: SnapshotSeries, cut: str | None) -> tuple[PlottedSurface, str]:
    """Return the surface on which a series is shown, and the words for the title that say where it lies."""
    dimension = result.dimension
    settings = shots.settings
    level = None
    if settings.type == "volume" and dimension == 3:
        plane, level = maps.choose_cut(cut, shots.points, result.source_centre)
        where = f" on {plane}"
    elif cut is not None:
        raise InputError(f"only a 3-D volume can be cut, and {shots.label} is a {dimension}-D {settings.type}")
    elif settings.type == "slice":
        levels = [getattr(settings, name) for name in axis_names(dimension)]
        plane = next(MapPlane(dimension, axis, at) for axis, at in enumerate(levels) if at is not None)
        where = f" on {plane}"
    elif settings.type == "surface":
        plane = MapPlane(dimension, dimension - 1)
        where = " on the surface"
    else:
        plane = MapPlane(dimension)
        where = ""
    return PlottedSurface(result, shots.points, shots.cells, plane, level), where

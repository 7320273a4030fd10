"""Pictures of the wave field: snapshots, animations and peak motion."""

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
"""The share of the colour scale below which differences hardly show."""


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
            # One line through the points in order, lifted (-1) where no cell joins them.
            joined = np.append(ends[1:, 0] == ends[:-1, 1], False)
            steps = np.column_stack([ends, np.full(len(ends), -1)])
            self._path = steps[np.column_stack([np.ones_like(joined), ~joined, ~joined])][:-1]
        else:
            flat = points[:, plane.axes] if level is None else maps.cut_coordinates(points, plane, level)
            self.raster = rasterize(flat, cells)

    def sample(self, values: Array) -> Array:
        return self.raster.image(values) if self.raster else np.where(self._path < 0, np.nan, values[self._path])

    def draw(
        self, samples: Array, name: str, units: str, signed: bool, limit: float, peak: float, root_scale: bool = False
    ) -> Figure:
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
        """A curve has room for its peak, which in an image would wash out the rest."""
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
    shots = SnapshotSeries(result, series)
    return _film(result, shots, np.array([shots.nearest(time)]), quantity, component, cut, limit).figure


def animation(
    result: Result,
    *,
    series: str | None = None,
    quantity: str | None = None,
    component: str | None = None,
    cut: str | None = None,
    limit: float | None = None,
) -> Film:
    shots = SnapshotSeries(result, series)
    frames = np.arange(0, len(shots.times), -(-len(shots.times) // MAX_FRAMES))
    return _film(result, shots, frames, quantity, component, cut, limit)


def peak(
    result: Result, *, quantity: str | None = None, component: str | None = None, limit: float | None = None
) -> Figure:
    motion = result.peak_motion
    if motion is None:
        if result.config.output.peak_motion:
            raise InputError(f"{result.unfinished} Peak motion is written only at the end.")
        raise InputError(f"{result.label} holds no peak motion; output.peak_motion records it")
    holder = f"the peak motion of {result.label}"
    quantity = style.choose("quantity", quantity, MOTIONS, holder, "velocity")
    component = style.choose("component", component, PEAK_MEASURES, holder)
    sheet = PlottedSurface(result, motion.position, motion.cells, MapPlane(result.dimension, result.dimension - 1))
    samples = sheet.sample(motion.values[quantity][PEAK_MEASURES.index(component)])
    limit = limit or sheet.limit(samples)
    steep = bool(np.nanmedian(samples) < DARK * limit)  # as shaking is, away from a fault
    units = QUANTITIES[quantity].units
    figure = sheet.draw(samples, f"Peak {quantity}", units, False, limit, style.largest(samples), root_scale=steep)
    style.set_title(figure, result, f"peak ground {quantity}, {component}{sheet.remark}")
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
    quantity = style.choose("quantity", quantity, shots.settings.quantities, shots.label)
    names = shots.components(quantity)
    choices = [*names, "magnitude"] if quantity in MOTIONS else names
    component = style.choose("component", component, choices, f"the {quantity} in {shots.label}", "z")
    sheet, where = _sheet(result, shots, cut)

    def sample(index: int) -> Array:
        vectors = shots.read(quantity, index).astype(np.float64)
        if component == "magnitude":
            return sheet.sample(np.linalg.norm(vectors, axis=1))
        return sheet.sample(vectors[:, names.index(component)])

    limits, peaks = [], []
    for index in frames[style.spread(len(frames), FRAMES_FOR_SCALE if sheet.raster else MAX_FRAMES)]:
        samples = sample(index)
        limits.append(sheet.limit(samples))
        peaks.append(style.largest(samples))
    # The first frames, with all the energy at the source, would leave the later ones blank.
    lively = [size for size in limits if size >= 1e-3 * max(limits)]
    limit = limit or float(np.percentile(lively, 60 if sheet.raster else 100))
    name = style.field_name(quantity, component).capitalize()
    figure = sheet.draw(samples, name, QUANTITIES[quantity].units, component != "magnitude", limit, max(peaks))
    thinned = f" ({style.share(len(frames), len(shots.times), 'snapshot')})" * (1 < len(frames) < len(shots.times))
    factor, unit = style.prefixed("s", 10 * style.largest(shots.times))
    decimals = max(0, 1 - int(np.floor(np.log10(shots.settings.interval / factor))))

    def show(frame: int) -> None:
        if len(frames) > 1:
            sheet.redraw(sample(frames[frame]))
        time = f"{shots.times[frames[frame]] / factor:.{decimals}f} {unit}".replace("-", "−")
        style.set_title(figure, result, f"{name.lower()}{where} at {time}{sheet.remark}{thinned}")

    show(len(frames) // 2)
    return Film(figure, len(frames), show)


def _sheet(result: Result, shots: SnapshotSeries, cut: str | None) -> tuple[PlottedSurface, str]:
    """With the words that say where it lies."""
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

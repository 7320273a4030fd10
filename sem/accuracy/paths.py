"""What a wave meets between a source and a receiver: on the straight way, and on the way along the ground."""

from typing import NamedTuple

import numpy as np

from sem.accuracy import formulas
from sem.accuracy.guided_waves import INTO_SOLID, accumulated
from sem.accuracy.mesh_columns import PARTS, MeshColumns
from sem.accuracy.spectrum import Spectrum
from sem.arrays import Array
from sem.space import geometry

SAMPLES = 16
ACROSS = 0.15
"""An edge across a surface wave's path counts this much, relative to one along it."""
OF_A_TAIL = 0.06
"""The weight of an element's longest edge in the dispersion of a Love wave whose tail reaches into it."""
IN_THE_BULK = 0.8
"""An S wave has this share of what a high vp/vs adds to the dispersion of a surface wave."""
IN_WATER = 0.2
"""The weight of the water's elements in a Scholte wave's dispersion. Their height counts too, as it decays there."""
GROUND_DEPTH = 0.6
"""Surface waves have their energy within this many periods of vertical travel time from the ground."""


class Passage(NamedTuple):
    """What one wave gathers on its way to each receiver. `Spectrum.error` says what the last three mean."""

    time: Array
    lag: Array
    delay: Array
    t_star: Array


class Paths:
    """The paths from `starts` to `ends`, both [path, axis]."""

    def __init__(self, columns: MeshColumns, spectrum: Spectrum, starts: Array, ends: Array) -> None:
        self._columns = columns
        self._spectrum = spectrum
        self._degree = columns.model.degree
        self._speeds = columns.guided_speeds(spectrum.top)
        self._offsets = ends - starts
        self._points = starts[:, None] + self._offsets[:, None] * np.linspace(0, 1, SAMPLES + 1)[:, None]
        self._along = columns.column_at(self._points)
        self._weights = np.pad(np.ones(SAMPLES - 1), 1, constant_values=0.5) / SAMPLES

    def direct(self) -> tuple[Passage, Passage]:
        """Return the passages of the fastest and of the slowest body wave along the straight line."""
        columns = self._columns
        materials = columns.materials
        at = self._along, columns.interval_at(self._along, self._points[..., -1])
        lengths = np.linalg.norm(self._offsets, axis=1)
        ratio = materials.ratio[at]
        slow = np.maximum(materials.slowest[at], self._speeds[at])
        passages = []
        for speeds, factor in (slow * ratio, np.ones_like(ratio)), (slow, formulas.elastic_factor(ratio)):
            times = lengths[:, None] * self._weights / speeds
            rates = self._rates(columns.cells[at], self._offsets[:, None], speeds, factor)
            losses = materials.loss[at] * slow / speeds
            passages.append(Passage(times.sum(1), (times * rates).sum(1), 0 * lengths, (times * losses).sum(1)))
        return passages[0], passages[1]

    def along_the_ground(self) -> tuple[Passage, Passage]:
        """Return the passage of a surface wave, and what it would gather in one second under the receiver."""
        columns = self._columns
        materials = columns.materials
        used, places = np.unique(self._along, return_inverse=True)
        times = materials.thickness[used] / materials.slowest[used]
        edges = accumulated(times)
        edges -= np.take_along_axis(edges, columns.ground[used, None], 1)

        def within(angular: float) -> Array:
            """Return the vertical travel time in each interval, as far as it lies near the ground."""
            reach = GROUND_DEPTH * 2 * np.pi / angular
            return np.diff(edges.clip(-reach, reach))

        shares = within(self._spectrum.top)
        rows, intervals = np.nonzero(shares)
        at = used[rows], intervals
        level = np.zeros(self._offsets.shape[1])
        rates = self._rates(columns.cells[at], level, self._speeds[at], formulas.elastic_factor(materials.ratio[at]))
        speeds = self._speeds[used, columns.ground[used]]
        if columns.model.config.polarization == "sh":  # a Love wave's tail decays steeply in the rock under its guide
            cells, of_cells = np.unique(columns.cells[at], return_inverse=True)
            widths = geometry.longest_edges(columns.model.mesh, cells).max(axis=1)[of_cells]
            tail = widths / np.maximum(self._speeds[at] / INTO_SOLID, speeds[rows])
            rates += OF_A_TAIL * formulas.dispersion(self._degree) * tail ** (2 * self._degree)
        totals = np.maximum(shares.sum(axis=1), 1e-300)
        rates, losses = (
            np.bincount(rows, shares[rows, intervals] * v, len(used)) / totals for v in (rates, materials.loss[at])
        )
        if len(wet := np.flatnonzero(columns.ground[used])):  # the water on the floor carries the ground's short wave
            on_floor = columns.cells[used[wet], columns.ground[used[wet]] - 1]
            edge_times = geometry.longest_edges(columns.model.mesh, on_floor) / speeds[wet, None]
            edge_times = edge_times.clip(max=2.5 * self._degree / self._spectrum.top)  # beyond that it grows slowly
            rates[wet] += IN_WATER * formulas.dispersion(self._degree) * (edge_times ** (2 * self._degree)).sum(axis=1)
        # A flexural wave's energy travels far faster than its phase.
        is_flexural = speeds < 0.7 * materials.slowest[used, columns.ground[used]]
        per_second = np.array(
            [np.where(is_flexural, 1 / 3, 1), rates, self._drifts(used, within(self._spectrum.typical)), losses]
        )
        places = places.reshape(self._along.shape)
        seconds = np.linalg.norm(self._offsets[:, :-1], axis=1)[:, None] * self._weights / speeds[places]
        return Passage(*(seconds * per_second[:, places]).sum(axis=2)), Passage(*per_second[:, places[:, -1]])

    def surface_wave_share(self) -> Array:
        """Estimate the fraction of each trace's energy that is in surface waves, from the depths of its two ends."""
        columns = self._columns
        ends = self._along[:, [0, -1]]
        ground = columns.ground[ends]
        heights = columns.bottoms[ends, ground] + columns.materials.thickness[ends, ground]
        below = ends, columns.interval_at(ends, self._points[:, [0, -1], -1])
        wavenumbers = self._spectrum.typical / np.maximum(self._speeds[below], self._speeds[ends, ground])
        decay = (wavenumbers * abs(self._points[:, [0, -1], -1] - heights)).sum(axis=1)
        spreading = wavenumbers[:, 0] * np.linalg.norm(self._offsets[:, :-1], axis=1)
        relative = spreading * np.exp(-decay) * ~columns.materials.fluid[ends, ground].any(axis=1)
        return np.asarray(relative / (1 + relative))

    def layer_errors(self, seconds: Array) -> Array:
        """Return the error from layers inside the elements, under the receiver or else along the path.

        The waves take that many `seconds` for each path.
        """
        columns, angular = self._columns, self._spectrum.typical
        used, places = np.unique(self._along, return_inverse=True)
        places = places.reshape(self._along.shape)
        heights = PARTS * columns.materials.thickness[used]
        worst = np.arange(len(used)), (columns.prominence[used] * heights).argmax(axis=1)
        prominence, height = columns.prominence[used][worst][places], heights[worst][places]
        misplaced = columns.misplaced_time[used].reshape(len(used), -1, PARTS).sum(axis=2)
        errors = formulas.thin_layer_error(
            self._degree, self._spectrum.for_squares, prominence, height, seconds[:, None]
        )
        errors += formulas.MISPLACING * angular * np.linalg.norm(misplaced, axis=1)[places]
        return np.asarray(np.maximum(errors[:, -1], errors @ self._weights).clip(max=1))

    def _rates(self, cells: Array, directions: Array, speeds: Array, factor: Array) -> Array:
        """Return the lag that a wave gathers in each second in these cells.

        A direction of zero stands for any horizontal one. `factor` is from `elastic_factor`.
        """
        power = 2 * self._degree
        used, places = np.unique(cells, return_inverse=True)
        edges = geometry.edge_vectors(self._columns.model.mesh, used)[places.reshape(cells.shape)]
        lengths = np.linalg.norm(edges, axis=-1)
        if directions.any():
            units = directions / np.maximum(np.linalg.norm(directions, axis=-1, keepdims=True), 1e-300)
            squared_cosines = ((edges * units[..., None, :]).sum(axis=-1) / lengths) ** 2
            besides = (factor[..., None] - 1) * IN_THE_BULK * squared_cosines**2
        else:
            squared_cosines = (1 - (edges[..., -1] / lengths) ** 2) / (edges.shape[-1] - 1)
            besides = (factor[..., None] - 1) * np.maximum(squared_cosines, ACROSS)
        # A scalar wave is far more accurate aslant than along an edge. An elastic one gains less.
        weights = squared_cosines ** (self._degree + 1) + besides
        return np.asarray(
            formulas.dispersion(self._degree) * (weights * (lengths / speeds[..., None]) ** power).sum(-1)
        )

    def _drifts(self, used: Array, shares: Array) -> Array:
        """Return the relative error of a surface wave's speed in these columns, from structure inside the cells."""
        columns = self._columns
        materials = columns.materials
        totals = np.maximum(shares.sum(axis=1), 1e-300)
        drifts = abs((shares * columns.sampling_error[used]).sum(axis=1)) / totals
        if columns.contrast.any():
            times = materials.thickness[used] / materials.slowest[used]
            by_cell = times.reshape(len(used), -1, PARTS)
            kh = self._spectrum.typical * PARTS * by_cell.max(axis=2).repeat(PARTS, axis=1)
            drifts += ((shares > 0) * formulas.averaging_error(self._degree, kh, columns.contrast[used])).max(axis=1)
        return np.asarray(drifts)

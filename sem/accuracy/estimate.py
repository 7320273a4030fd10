"""The estimated error at each receiver: before a run from the paths of the waves, and after it from its traces too."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import fft

from sem.accuracy import formulas
from sem.accuracy.mesh_columns import MeshColumns
from sem.accuracy.paths import Passage, Paths
from sem.accuracy.spectrum import Spectrum, saturated
from sem.arrays import Array
from sem.model.materials import Model
from sem.space import geometry
from sem.space.point_tree import nearest

LAG_RATIO = 4.0
MIN_SAMPLES = 16
ARRIVED, FAINTEST = 0.3, 1e-5
"""A trace is measured if it reaches ARRIVED of its peak before its end, and FAINTEST of the peak of all traces."""
SCATTERED = 0.6
"""Late body waves have travelled in all directions, and gather this fraction of the lag that the direct wave does."""
END_PERIODS = 1.5
"""The last periods of a trace are passed over, since its abrupt end would be taken for high frequencies."""


@dataclass(frozen=True, eq=False)
class Emitters:
    """The point sources and subfaults of one shot."""

    positions: Array
    cells: Array
    takes_gradient: Array
    """Whether each acts through the gradient of the basis functions, as a moment tensor in a solid does."""
    is_point: Array
    """Whether each stands alone, and is not a part of a finite fault."""
    makes_shear: bool
    """Whether any of them sends out shear waves."""
    span: tuple[float, float]
    """The times in s between which they send out most of their energy."""


class ErrorEstimate:
    """The relative L2 error of the traces at some `positions` [receiver, axis], as fractions."""

    def __init__(
        self,
        columns: MeshColumns,
        spectrum: Spectrum,
        sources: Emitters,
        positions: Array,
        cells: Array,
        gradients: Array,
        followed: int,
    ) -> None:
        """The first receivers lie in these `cells`. `gradients` marks the receivers that record the field's gradient.

        Only the paths and traces of `followed` receivers are looked at. Each of the others takes the nearest one's.
        """
        model = columns.model
        degree = model.degree
        self._degree = degree
        self._spectrum = spectrum
        self._span = sources.span
        self.followed = np.unique(np.linspace(0, len(positions) - 1, min(len(positions), followed)).astype(int))
        """The receivers whose traces `measured` takes."""
        ends = positions[self.followed]
        self._stand_ins = nearest(ends, positions) if len(ends) < len(positions) else np.arange(len(ends))

        owners = nearest(sources.positions, positions)
        distances = np.linalg.norm(positions - sources.positions[owners], axis=1)
        used, places = np.unique(owners, return_inverse=True)
        edges = geometry.longest_edges(model.mesh, sources.cells[used]).max(axis=1)[places]
        slowest, fastest = model.extreme_speeds(sources.cells[used])[:, places]
        self.elements_from_source = np.where(sources.is_point[owners], distances / edges, np.inf)
        """Each receiver's distance from a point source. The subfaults of a fault smooth each other's fields."""
        singular = sources.takes_gradient[owners] | gradients
        coarser = self.elements_from_source.copy()  # a receiver's own element must resolve the near field too
        own = slice(len(cells))
        coarser[own] *= np.minimum(1, edges[own] / geometry.longest_edges(model.mesh, cells).max(axis=1))
        self.near_field = formulas.near_field_error(degree, model.mesh.dimension, coarser, fastest / slowest, singular)
        """The part of the error that comes from being within a few elements of a source."""
        self._of_strain = (
            _strain_errors(model, sources.cells[used])[places] * (sources.takes_gradient & sources.is_point)[owners]
        )
        self._of_strain[own] += _strain_errors(model, cells) * gradients[own]

        starts = sources.positions[owners[self.followed]]
        paths = Paths(columns, spectrum, starts, ends)
        self._fast, self._slow = paths.direct()
        self._ground, self._ringing = paths.along_the_ground()
        self._of_layers = paths.layer_errors(self._slow.time)
        self._of_terrain = model.mesh.terrain_error
        self._at_ends = np.hypot(
            _end_errors(columns, spectrum, starts, sources.takes_gradient[owners[self.followed]], edges[self.followed]),
            _end_errors(columns, spectrum, ends, gradients[self.followed]),
        )
        record = model.config.time.end - sources.span[0]
        self._share = paths.surface_wave_share() * (self._ground.time < 1.2 * record)
        self._shear = (self._slow.time < record) & sources.makes_shear
        self.reached = (self._fast.time < record)[self._stand_ins]
        """Whether the direct wave reaches each receiver before the run ends."""

    def predicted(self, spectrum: Spectrum, smooth: bool = False) -> Array:
        """Return the errors that the direct wave and the surface wave will have. Later arrivals may have more.

        With `smooth`, structure inside the elements is disregarded.
        """
        return self._for_all(self._predicted(spectrum, smooth), smooth)

    def of_time_steps(self, step: float) -> Array:
        """Return the errors that steps of this many seconds add, if their dispersion is not corrected."""
        seconds = np.where(self._shear, self._slow.time, self._fast.time)
        return self._spectrum.error(1, seconds * step**2 / 24, 0, 0)[self._stand_ins]

    def _predicted(self, spectrum: Spectrum, smooth: bool = False) -> Array:
        body = Passage(*np.where(self._shear, self._slow, self._fast))
        at_ends = self._at_ends * np.where(self._shear, 1, self._speed_ratio**self._degree)
        squares = [
            share * spectrum.error(self._degree, passage.lag, ends, passage.t_star, 0 if smooth else passage.delay) ** 2
            for share, passage, ends in ((1 - self._share, body, at_ends), (self._share, self._ground, self._at_ends))
        ]
        return np.asarray(np.sqrt(sum(squares)))

    def measured(self, times: Array, records: Iterable[Array]) -> Array:
        """Return the errors of the waves that did arrive, which are the largest over the `records`.

        Each record is one quantity as [followed receiver, component, sample], and is zero where it was not recorded.
        Where there is nothing to measure, the predicted error stands.
        """
        errors = np.full(len(self.followed), np.nan)
        for traces in records if len(times) >= MIN_SAMPLES else ():
            errors = np.fmax(errors, self._measured(times, traces))
        return self._for_all(np.where(np.isnan(errors), self._predicted(self._spectrum), errors))

    def _measured(self, times: Array, traces: Array) -> Array:
        """Each part of a trace has the lag of a wave that has travelled for that long, and its own spectrum."""
        degree = self._degree
        interval = times[1] - times[0]
        peaks = abs(traces).max(axis=(1, 2), keepdims=True)
        traces = (traces / np.where(peaks > 0, peaks, 1)).astype(np.float32)
        rates = np.diff(traces)
        kept = len(times) - int(np.clip(END_PERIODS * 2 * np.pi / (self._spectrum.top * interval), 4, len(times) / 4))
        lags, delays, speed_ratios = self._gathered(times[1:kept])
        weights = (rates[..., : kept - 1] ** 2).sum(axis=1) + 1e-30

        def typical(values: Array) -> Array:
            return np.asarray(np.sqrt((weights * values**2).sum(axis=1) / weights.sum(axis=1)))

        size = fft.next_fast_len(len(times) + 32, real=True)
        angular = 2 * np.pi * fft.rfftfreq(size, interval)
        of_ends = np.outer(self._at_ends * typical(speed_ratios**degree), angular**degree) ** 2
        spectra = fft.rfft(rates, size) / np.maximum(2 * np.sin(angular * interval / 2), 1e-30).astype(np.float32)

        def squared_errors(squared_gains: Array) -> Array:
            errors = fft.irfft(spectra * np.sqrt(saturated(squared_gains))[:, None].astype(np.float32), size)
            return np.asarray((errors[..., : kept - 1] ** 2).sum(axis=1))

        # An error stops growing with the lag, so traces are filtered for a few lags. Each sample takes the nearest.
        lag = typical(lags)[:, None] + 1e-300
        classes = np.round(np.log(lags / lag + 1e-300) / np.log(LAG_RATIO)).clip(-2, 1)
        squares = squared_errors(of_ends).sum(axis=1)
        for power in np.unique(classes):
            of_class = lag * LAG_RATIO**power
            errors = squared_errors((of_class * angular ** (2 * degree + 1)) ** 2)
            squares += (errors * (classes == power) * np.minimum(lags / of_class, LAG_RATIO**0.5) ** 2).sum(axis=1)
        energy = (traces[..., :kept] ** 2).sum(axis=(1, 2)) + 1e-30
        delayed = saturated((weights * (delays / interval) ** 2).sum(axis=1) / energy)
        has_arrived = abs(traces[..., :kept]).max(axis=(1, 2)) > ARRIVED
        has_arrived &= peaks.ravel() > FAINTEST * peaks.max()
        return np.where(has_arrived, np.sqrt((squares / energy + delayed).clip(max=2)), np.nan)

    @property
    def _speed_ratio(self) -> Array:
        return np.asarray((self._fast.time + 1e-300) / (self._slow.time + 1e-300))

    def _gathered(self, times: Array) -> Array:
        """Return [3, receiver, sample]: the lag and the delay of what arrives at these `times`, and vs over its speed.

        `Spectrum.error` defines the first two. They are interpolated between those of the P, the S and the surface
        wave. Later arrivals have rung near the receiver, and gather more with each second.
        """
        fast, slow, ground, ringing = self._fast, self._slow, self._ground, self._ringing
        main = np.where(self._share > 0.5, ground.time, np.where(self._shear, slow.time, fast.time))
        travelled = np.clip(main[:, None], times - self._span[1], times - self._span[0])
        gathered = np.empty((3, *travelled.shape))
        guided = self._share > 0.05
        for index, seconds in enumerate(travelled):
            # Under a source that is nearly overhead, the surface wave's passage is the shorter one.
            last = max(ground.time[index], 1.05 * slow.time[index], 1e-300)
            knots = np.array([fast.time[index], slow.time[index], last])
            own = np.array([slow.lag[index], 0]) / max(slow.time[index], 1e-300)
            surface = np.array([ground.lag[index], ground.delay[index]]) / max(ground.time[index], 1e-300)
            local = np.array([ringing.lag[index], ringing.delay[index]])
            on_the_way = np.maximum(own, surface) if guided[index] else own
            later = np.maximum(on_the_way, (on_the_way + local) / 2) * (1 if guided[index] else SCATTERED)
            lags = np.log(np.array([fast.lag[index], slow.lag[index], on_the_way[0] * last]) + 1e-300)
            beyond = (seconds - last).clip(0)
            gathered[0, index] = np.exp(np.interp(seconds, knots, lags)) + later[0] * beyond
            gathered[1, index] = np.interp(seconds, knots, [0, 0, on_the_way[1] * last]) + later[1] * beyond
            gathered[1, index] += local[1] * 2 * np.pi / self._spectrum.typical
            gathered[2, index] = np.interp(seconds, knots[:2], [self._speed_ratio[index], 1])
        return gathered

    def _for_all(self, of_followed: Array, smooth: bool = False) -> Array:
        if not smooth:
            of_followed = np.sqrt(of_followed**2 + self._of_layers**2 + self._of_terrain**2)
        local = self.near_field if smooth else np.hypot(self.near_field, self._of_strain)
        return np.asarray(np.hypot(of_followed[self._stand_ins], local))


def _strain_errors(model: Model, cells: Array) -> Array:
    """Return the error of a moment tensor or a receiver of strain in each cell, if that holds an effective medium."""
    errors = np.zeros(len(cells))
    if (averaged := model.averaged[cells]).any():
        lowest, highest = model.ranges(cells[averaged])[1]
        errors[averaged] = formulas.STRAIN_IN_LAYERS * np.log(highest / lowest)
    return errors


def _end_errors(
    columns: MeshColumns, spectrum: Spectrum, positions: Array, gradients: Array, edges: Array | None = None
) -> Array:
    """Return the factor of ω^p in the error that sources or receivers make where they stand.

    Their elements' longest `edges` are by default those of the nearest column's.
    """
    model = columns.model
    at = columns.index_at(positions)
    if edges is None:
        edges = geometry.longest_edges(model.mesh, columns.cells[at]).max(axis=1)
    speeds = np.maximum(columns.guided_speeds(spectrum.top)[at], columns.materials.slowest[at])
    return formulas.end_error(model.degree, columns.materials.ratio[at], gradients) * (edges / speeds) ** model.degree

"""Bring observed traces onto the times of a synthetic record."""

import math

import numpy as np

from sem.arrays import Array, in_pieces
from sem.errors import InputError
from sem.exports.regridding import regrid
from sem.inversion.selection import TraceSelection
from sem.inversion.windowing import rising
from sem.output.comparison import SAME_TIME
from sem.signal.resampling import Resampler, highest_kept
from sem.text import listed, span

_AT_REST = 1e-3  # of a receiver's peak
_FADE = 64  # samples
_VALUES_PER_PIECE = 2**20


class Samples:
    """The observations of one selection, on the synthetic record's times.

    `values` is [receiver in use, component in use, sample], and is zero where the observations do not reach.
    """

    def __init__(self, selection: TraceSelection, label: str) -> None:
        self._selection = selection
        self._label = label
        count = len(selection.rows)
        self.values = np.zeros((count, len(selection.components), len(selection.layout.time)))
        self.first, self.last = np.full(count, -math.inf), np.full(count, selection.layout.config.time.end)
        """The span of time that counts at each receiver, in s. It begins at -inf for observations from rest."""
        self._slack = np.zeros(count)
        self._early, self._peaks = np.zeros(count), np.zeros(count)
        self._resampled: set[float] = set()

    def error(self, cause: str) -> InputError:
        return InputError(f"{self._label}: {cause}")

    def add_receivers(self, rows: Array, traces: Array, start: float, interval: float) -> None:
        """Add `traces`, [receiver, component, sample], that have all components in use. The rest is as in `add`."""
        some, columns = np.nonzero(self._selection.needed[rows])
        flat = traces.reshape(-1, traces.shape[-1])
        self.add(rows[some], columns, flat if len(some) == len(flat) else traces[some, columns], start, interval)

    def add(self, rows: Array, columns: Array, traces: Array, start: float, interval: float) -> None:
        """Add `traces`, [trace, sample], which begin at the time `start` and have a sample every `interval` s.

        `rows` and `columns` give each trace's receiver and component. They are resampled if their times differ from the
        record's.
        """
        selection = self._selection
        layout = self._selection.layout
        if not (finite := np.isfinite(traces)).all():
            trace, sample = np.unravel_index(finite.argmin(), finite.shape)
            raise self.error(
                f"component {selection.components[columns[trace]]} of {selection.names[rows[trace]]} "
                f"is not a finite number at {start + sample * interval:.6g} s"
            )
        if selection.term.band and selection.term.band[1] > 0.5 / interval:
            raise self.error(
                f"{selection.names[rows[0]]} has a sample every {interval:.6g} s, "
                f"too few for the misfit's band, which reaches {selection.term.band[1]:g} Hz"
            )
        end = start + interval * (traces.shape[1] - 1)
        np.maximum.at(self.first, rows, start)
        np.minimum.at(self.last, rows, end)
        np.maximum.at(self._slack, rows, interval)
        early = max(0, math.floor((layout.time[0] - start) / interval)) + 2
        np.maximum.at(self._early, rows, np.abs(traces[:, :early]).max(axis=1))
        np.maximum.at(self._peaks, rows, np.maximum(traces.max(axis=1), -traces.min(axis=1)))

        places = (layout.time - start) / interval
        covered = np.flatnonzero((places > SAME_TIME - 1) & (places < traces.shape[1] - SAME_TIME))
        if not len(covered) or traces.shape[1] < 2:
            return
        at = slice(covered[0], covered[-1] + 1)
        offset = round(places[covered[0]])
        if np.abs(places[at] - offset - np.arange(len(covered))).max() <= SAME_TIME:
            self.values[rows, columns, at] = traces[:, offset : offset + len(covered)]
            return
        self._resampled.add(interval)

        def work(piece: slice) -> None:
            moved = _resampled(traces[piece], interval, places[at.start], layout.interval, len(covered))
            self.values[rows[piece], columns[piece], at] = moved

        in_pieces(work, len(traces), max(1, _VALUES_PER_PIECE // max(traces.shape[1], len(covered))))

    def finish(self, *, from_rest: bool = False) -> "Samples":
        """Check that the observations cover the windows. `from_rest` says that they are zero before their start."""
        selection = self._selection
        layout = self._selection.layout
        slack = self._slack * (1 + SAME_TIME)
        is_quiet = (self._early <= _AT_REST * self._peaks) | (selection.term.type == "adjoint_source")
        resting = from_rest | (is_quiet & (self.first <= layout.beginning + slack))
        is_late = ~resting & (self.first > selection.earliest + slack)
        if len(short := np.flatnonzero(is_late | (self.last < selection.latest - slack))):
            row, others = short[0], [selection.names[row] for row in short[1:]]
            raise self.error(
                f"{selection.names[row]} covers {self.first[row]:.6g} to {self.last[row]:.6g} s of the run, but the "
                f"misfit needs {selection.earliest[row]:.6g} to {selection.latest[row]:.6g} s"
                + (f"; so it is at {listed(others)}" if others else "")
                + ". Check the origin time, or give a `window` that the observations cover."
            )
        if len(early := np.flatnonzero(~resting & (selection.earliest < layout.time[0] - layout.interval))):
            raise selection.error(
                f"a window of {selection.names[early[0]]} begins at {selection.earliest[early[0]]:g} s, before the "
                f"record's first sample at {layout.time[0]:.6g} s, and {self._label} is not at rest there. "
                "Begin the window later, or give an earlier time.start."
            )
        counts_from = np.maximum(self.first, np.minimum(selection.earliest, layout.beginning))
        self.first = np.where(resting, -math.inf, counts_from)
        self.last = np.where(self.last > layout.config.time.end - slack, layout.config.time.end, self.last)

        if len(faded := np.intersect1d(np.flatnonzero(~resting), selection.owners[selection.is_open])):
            selection.note(
                f"{self._label} does not start from rest at {listed([selection.names[row] for row in faded])}, so "
                f"the misfit there fades in from {span(self.first[faded].min(), self.first[faded].max())} s."
            )
        if intervals := self._resampled:
            selection.note(
                f"{self._label} was resampled from every {span(min(intervals), max(intervals), digits=6)} s onto the "
                f"synthetic's times, every {layout.interval:.6g} s. "
                f"Frequencies up to {highest_kept(layout.interval, *intervals):.4g} Hz are kept."
            )
        return self


def _resampled(traces: Array, step: float, first: float, interval: float, count: int) -> Array:
    """Resample traces from every `step` s to `count` samples every `interval` s, from the fractional index `first`."""
    margin = math.ceil(Resampler(step, interval).reach / step) + 2 * _FADE
    low = math.floor(first) - margin
    high = math.ceil(first + count * interval / step) + margin
    # The filter takes what came before as zero, so lead up to the first sample smoothly.
    known = traces[:, max(low, 0) : high].astype(np.float64)
    known = np.pad(known, ((0, 0), (max(-low, 0), 0)), "reflect", reflect_type="odd")
    known[:, :_FADE] *= rising(np.arange(_FADE), np.array(_FADE))
    lead = math.floor((first - low) * step / interval)
    return regrid(known, step, (first - low) * step - lead * interval, interval, lead + count)[:, lead:]

"""Cut tapered windows out of traces, and the transpose of that."""

import math

import numpy as np

from sem.arrays import Array
from sem.inversion.selection import TraceSelection

_WINDOW_TAPER = 0.1  # of a window that was given
_RECORD_TAPER = 0.05  # of the run


def rising(distance: Array, length: Array) -> Array:
    """Return a sin² ramp, from zero at a `distance` of zero to one at `length`."""
    return np.sin(0.5 * math.pi * np.clip(distance / length, 0, 1)) ** 2


class Windowing:
    """Cuts tapered windows, [window, component, sample], out of traces, [receiver, component, sample].

    `first` is the time at which each receiver's observations begin to count, or -inf if they start from rest.
    """

    def __init__(self, selection: TraceSelection, first: Array) -> None:
        term = selection.term
        layout = selection.layout
        is_open = selection.is_open
        self._owners = selection.owners
        self._is_one_each = len(selection.owners) == len(selection.rows)
        starts = np.where(is_open, first[selection.owners], selection.starts)
        ends = selection.ends
        self.lengths = ends - np.where(is_open, layout.beginning, starts)
        tapers = np.where(is_open, _RECORD_TAPER, _WINDOW_TAPER) * self.lengths
        if term.taper is not None:
            if 2 * term.taper > self.lengths.min() * (1 + 1e-12):
                cause = f"a record of {self.lengths.min():g} s cannot both rise and fall for {term.taper:g} s"
                raise selection.error(cause, "taper")
            tapers[:] = term.taper
        elif term.type == "adjoint_source":
            tapers[is_open] = 0  # its maker has shaped it already
        ends = np.where(is_open & (tapers == 0), math.inf, ends)

        spans, which = np.unique(np.column_stack([starts, ends, tapers]), axis=0, return_inverse=True)
        start, end, taper = spans.T[..., None]
        inside = np.minimum(layout.time - start, end - layout.time)
        shapes = np.where(taper > 0, rising(inside, np.where(taper > 0, taper, 1)), inside > -1e-6 * layout.interval)
        self.shapes = (shapes if len(shapes) == 1 else shapes[which.ravel()])[:, None]
        """The tapers, [window, component, sample]. The first two axes may have one entry for all."""
        if not selection.masks.all():
            self.shapes = self.shapes * selection.masks[..., None]

    def untapered(self, traces: Array) -> Array:
        return traces if self._is_one_each else traces[self._owners]

    def __call__(self, traces: Array) -> Array:
        return self.untapered(traces) * self.shapes

    def transposed(self, values: Array) -> Array:
        values = values * self.shapes
        if self._is_one_each:
            return values
        return np.add.reduceat(values, np.flatnonzero(np.diff(self._owners, prepend=-1)))

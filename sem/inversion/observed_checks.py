"""Checks that the stations of some observations are the run's receivers."""

from collections.abc import Iterable

import numpy as np

from sem.arrays import Array
from sem.errors import InputError
from sem.inversion.selection import TraceSelection
from sem.text import counted, listed

_NEAR = 1e-3  # of the distance from the source
_ROUNDING = 2e-7  # of a coordinate, which SAC holds in float32


def refuse_missing(selection: TraceSelection, label: str, missing: list[str], present: list[str]) -> None:
    if missing:
        raise InputError(
            f"{label} has no {selection.quantity} for {counted(len(missing), selection.noun)}: {listed(missing)}. "
            f"It holds {listed(present) or 'none'}. To do without them, use the misfit's `exclude` or `receivers`."
        )


def note_extras(selection: TraceSelection, label: str, names: Iterable[str]) -> None:
    known = {*selection.layout.names, *selection.layout.channels}
    if extra := [name for name in dict.fromkeys(names) if name not in known]:
        selection.note(f"Only in {label}, so not used: {listed(extra)}.")


def check_positions(selection: TraceSelection, label: str, rows: Array, positions: Array, source: Array) -> None:
    """Refuse stations that lie too far from the receivers of their names, and note smaller differences.

    `rows` indexes the receivers in use. `positions`, [row, axis], and `source` are as the observations state them, in
    m.
    """
    if selection.on_fibre:
        return
    ours = selection.layout.positions[selection.rows[rows]]
    distances = np.linalg.norm(positions - ours, axis=1)
    distances[distances <= _ROUNDING * np.abs(ours).max(axis=1)] = 0
    tolerance = selection.layout.config.gradient.position_tolerance or _NEAR * np.linalg.norm(ours - source, axis=1)

    def described(chosen: Array) -> str:
        stations = (f"{selection.names[rows[at]]} ({distances[at]:.4g} m away)" for at in np.flatnonzero(chosen))
        return listed(list(dict.fromkeys(stations)))

    if (is_far := distances > tolerance).any():
        raise InputError(
            f"{label} has stations at other positions than the receivers of their names: {described(is_far)}. "
            "If they are the same stations, give a larger gradient.position_tolerance."
        )
    if distances.any():
        selection.note(f"At slightly different positions in {label}: {described(distances > 0)}.")

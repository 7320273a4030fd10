"""The receivers, components and spans of time that one term of the misfit measures in one shot."""

import fnmatch
import math
from collections.abc import Iterable

import numpy as np

from sem.arrays import Array
from sem.config.inversion import Misfit
from sem.config.schema import Config
from sem.errors import InputError
from sem.inversion.shot_layout import Layout
from sem.output.layout import FIBRE_QUANTITIES, QUANTITIES, component_names
from sem.output.orientation import AS_RECORDED, ROTATED, rotate, why_not_rotatable
from sem.text import listed

_MIN_SAMPLES = 4


def measured(config: Config, index: int) -> tuple[str, list[str]]:
    """Return the quantity and the components that the misfit's term `index` measures.

    `config` has the receivers of all shots, so that all shots agree on these.
    """
    term = config.gradient.misfits[index]
    place = ("gradient", "misfits", index)
    on_fibres = [receiver.fibre is not None for receiver in config.receivers]
    recorded: list[str] = []
    if not all(on_fibres):
        recorded += config.output.quantities
    if any(on_fibres):
        recorded += FIBRE_QUANTITIES
    if not recorded:
        raise config.error(("receivers",), "a misfit needs at least one receiver")
    quantity = term.quantity or recorded[0]
    if quantity not in recorded:
        remedy = "only a fibre records it" if quantity in FIBRE_QUANTITIES else "receivers record output.quantities"
        raise config.error((*place, "quantity"), f"the run records no {quantity}, only {', '.join(recorded)}; {remedy}")
    available = component_names(quantity, config.motion_axes)
    possible = [*available, "r", "t"] if available == list(AS_RECORDED) else available
    for number, component in enumerate(components := list[str](term.components or available)):
        if component not in possible:
            cause = f"{quantity} has no component {component} in this run, only {', '.join(possible)}"
            raise config.error((*place, "components", number), cause)
    for number, window in enumerate(term.windows):
        if window.component not in (None, *components):
            cause = f"this misfit has the components {', '.join(components)}; list {window.component} in `components`"
            raise config.error((*place, "windows", number, "component"), cause)
    return quantity, components


class TraceSelection:
    """The traces and windows that one term of the misfit uses in one shot.

    Its traces are [receiver in use, component in use, sample]. Each such receiver has one window or more. For a DAS
    quantity, the fibres' channels take the place of receivers.
    """

    def __init__(self, whole: Config, index: int, quantity: str, components: list[str], layout: Layout) -> None:
        self.term: Misfit = whole.gradient.misfits[index]
        self.layout = layout
        self.quantity = quantity
        self.components = components
        self.units = QUANTITIES[quantity].units
        self.notes: list[str] = []
        self.on_fibre = quantity in FIBRE_QUANTITIES
        self.noun = "channel" if self.on_fibre else "receiver"
        self.all_names = layout.channels if self.on_fibre else layout.names
        self.recorded = component_names(quantity, whole.motion_axes)
        self.is_rotated = bool({"r", "t"} & set(components))
        self._columns = [(list(ROTATED) if self.is_rotated else self.recorded).index(name) for name in components]
        self._index = index
        self._receivers_vary = any(shot.receivers for shot in whole.shots)
        self._places = {name: row for row, name in enumerate(self.all_names)}

        table = np.array(self._windows(), np.float64).reshape(-1, 5)
        rows, columns, self.starts, self.ends, weights = table[np.argsort(table[:, 0], kind="stable")].T
        self.rows, self.owners = np.unique(rows.astype(int), return_inverse=True)
        """`rows` indexes the receivers in use within the layout, and `owners` gives each window's index in `rows`."""
        self.weights = self.term.weight * weights
        self.masks = (columns[:, None] < 0) | (columns[:, None] == np.arange(len(components)))
        """Which components each window uses, [window, component]."""
        self.names = [self.all_names[row] for row in self.rows]
        self.needed = np.zeros((len(self.rows), len(components)), bool)
        """Which components any window of each receiver uses, [receiver in use, component]."""
        np.logical_or.at(self.needed, self.owners, self.masks)

        self.is_open = np.isinf(self.starts)
        """True for each window that stands for the whole record, because none was given."""
        self.earliest, self.latest = np.full(len(self.rows), math.inf), np.full(len(self.rows), -math.inf)
        """The span of time, in s, that the observations of each receiver must cover."""
        np.minimum.at(self.earliest, self.owners, np.where(self.is_open, layout.beginning, self.starts))
        np.maximum.at(self.latest, self.owners, self.ends)
        self._bearings = self._checked_bearings() if self.is_rotated and self.names else None

    def error(self, cause: str, *keys: str | int) -> InputError:
        shot = f"in shot {self.layout.shot}, " if self.layout.shot else ""
        return self.layout.config.error(("gradient", "misfits", self._index, *keys), shot + cause)

    def note(self, sentence: str) -> None:
        if sentence.startswith("the observed "):  # a label that is no file name
            sentence = f"T{sentence[1:]}"
        if sentence not in self.notes:
            self.notes.append(sentence)

    def described(self, chosen: Array) -> str:
        """List the windows where `chosen` is true, for a message."""
        return listed([self._label(window) for window in np.flatnonzero(chosen).tolist()])

    def _label(self, window: int) -> str:
        mask = self.masks[window]
        component = "" if mask.all() else f" {self.components[mask.argmax()]}"
        span = "" if self.is_open[window] else f" from {self.starts[window]:g} to {self.ends[window]:g} s"
        return f"{self.names[self.owners[window]]}{component}{span}"

    def take_components(self, traces: Array) -> Array:
        """Return the components in use from the recorded ones, rotated to radial and transverse if need be.

        `traces` holds the receivers in use.
        """
        if self._bearings is not None:
            traces = rotate(traces, self._bearings)
        return traces if self._columns == list(range(traces.shape[1])) else traces[:, self._columns]

    def add_transposed(self, values: Array, record: Array) -> None:
        """Add `values` into the whole `record`, by the transpose of selecting receivers and components."""
        full = values
        if self._columns != list(range(len(self.recorded))):
            full = np.zeros((len(values), *record.shape[1:]))
            full[:, self._columns] = values
        # The rotation to radial and transverse is a reflection, and so its own transpose.
        full = full if self._bearings is None else rotate(full, self._bearings)
        record[slice(None) if len(self.rows) == len(record) else self.rows] += full

    def _windows(self) -> list[tuple[float, ...]]:
        """Return each window's receiver, component (-1 for all), start, end and weight."""
        term, layout = self.term, self.layout
        chosen = self._all_matching(term.receivers, "receivers") if term.receivers else set(self._places.values())
        chosen -= self._all_matching(term.exclude, "exclude")
        table: list[tuple[float, ...]] = []
        for number, window in enumerate(term.windows):
            if window.shot in (None, layout.shot):
                self._check_span(window.start, window.end, "windows", number)
                column = self.components.index(window.component) if window.component else -1
                rows = self._matching(window.name, "windows", number, "name", must=window.shot is not None)
                table += [(row, column, window.start, window.end, window.weight) for row in rows]
        with_windows = {int(entry[0]) for entry in table}
        self._note_rows("Left out by `receivers` or `exclude`, though they have windows", with_windows - chosen)
        table = [entry for entry in table if entry[0] in chosen]
        if term.window:
            self._check_span(*term.window, "window")
        if term.windows and not term.window:
            self._note_rows("Without a window, so not used", chosen - with_windows)
        else:
            span = term.window or (-math.inf, layout.config.time.end)
            table += [(row, -1, *span, 1) for row in chosen - with_windows]
        if not table:
            if not layout.shot:
                raise self.error(f"no {self.noun} is left to measure")
            self.note(f"No {self.noun} is measured by misfits[{self._index}].")
        return table

    def _note_rows(self, finding: str, rows: set[int]) -> None:
        if rows:
            self.note(f"{finding}: {listed([self.all_names[row] for row in sorted(rows)])}.")

    def _all_matching(self, patterns: Iterable[str], key: str) -> set[int]:
        return {row for number, pattern in enumerate(patterns) for row in self._matching(pattern, key, number)}

    def _matching(self, pattern: str, *keys: str | int, must: bool = False) -> list[int]:
        if pattern in self._places:
            return [self._places[pattern]]
        is_pattern = any(character in pattern for character in "*?[")
        rows = [row for name, row in self._places.items() if is_pattern and fnmatch.fnmatchcase(name, pattern)]
        if not rows:
            if must or not self._receivers_vary:
                raise self.error(f"{pattern!r} matches no {self.noun}; there are {listed(self.all_names)}", *keys)
            self.note(f"{pattern!r} in `{keys[0]}` matches no {self.noun} of this shot.")
        return rows

    def _check_span(self, start: float, end: float, *keys: str | int) -> None:
        layout = self.layout
        if end > layout.config.time.end:
            raise self.error(
                f"the window ends at {end:g} s, after the run's end at {layout.config.time.end:g} s", *keys
            )
        if end - max(start, layout.time[0]) < _MIN_SAMPLES * layout.interval:
            raise self.error(
                f"the window from {start:g} to {end:g} s holds fewer than {_MIN_SAMPLES} samples of the record, "
                f"which has one every {layout.interval:.6g} s from {layout.time[0]:.6g} s",
                *keys,
            )

    def _checked_bearings(self) -> Array:
        if self.layout.back_azimuth is None:
            raise self.error("the run has no back azimuths, which radial and transverse need", "components")
        bearings = self.layout.back_azimuth[self.rows]
        if cause := why_not_rotatable(self.names, bearings):
            raise self.error(f"{cause}; name those in `exclude`", "components")
        return bearings

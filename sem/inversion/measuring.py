"""The misfit of each shot's synthetic traces, and its derivative with respect to their samples."""

import math
from collections.abc import Callable
from itertools import compress
from typing import Any

import numpy as np

from sem.arrays import Array
from sem.config.schema import Config
from sem.errors import InputError, RunError
from sem.inversion import misfits
from sem.inversion.band_pass import BandPass
from sem.inversion.misfits import Kernel, Traces, peaks_of
from sem.inversion.observed import Reader, by_shot, open_reader
from sem.inversion.observed_units import to_si
from sem.inversion.selection import TraceSelection, measured
from sem.inversion.shot_layout import Layout
from sem.inversion.traveltimes import traveltime
from sem.inversion.windowing import Windowing
from sem.output.layout import QUANTITIES
from sem.signal.resampling import highest_kept
from sem.text import listed

__all__ = ["Layout", "MisfitMeasure", "Observations", "Traces"]

_KERNELS: dict[str, Callable[[TraceSelection, Windowing, Any], Kernel]] = {
    "waveform": misfits.waveform,
    "traveltime": traveltime,
    "adjoint_source": misfits.adjoint_source,
    "function": misfits.function,
}


class _Term:
    """One term of the misfit. It selects, filters, windows and compares traces, and then transposes those steps."""

    def __init__(self, selection: TraceSelection, reader: Reader | None) -> None:
        self.selection = selection
        term = selection.term
        layout = selection.layout
        count = len(selection.rows)
        if term.band and term.band[1] > (highest := highest_kept(layout.interval)):
            cause = f"samples every {layout.interval:.6g} s hold up to {highest:.4g} Hz, not {term.band[1]:g} Hz"
            raise selection.error(cause, "band")
        observed = None
        first = np.full(count, -math.inf)
        last = np.full(count, layout.config.time.end)
        if reader:
            samples = reader(selection)
            observed = samples.values
            first = samples.first
            last = samples.last
        self._filter = BandPass(term.band, layout.time, layout.interval, first, last) if term.band else None
        if self._filter and observed is not None and term.type != "adjoint_source":
            observed = self._filter(observed)
        self._windowing = Windowing(selection, first)
        self._kernel = _KERNELS[term.type](selection, self._windowing, observed)

    def add(self, record: Array, derivative: Array) -> float:
        """Return this term's misfit of `record`, [receiver, component, sample], and add to its `derivative`."""
        selection = self.selection
        traces = np.asarray(record if len(selection.rows) == len(record) else record[selection.rows], np.float64)
        peaks = peaks_of(traces)
        if broken := list(compress(selection.names, ~np.isfinite(peaks))):
            raise RunError(f"the synthetic {selection.quantity} is not finite at {listed(broken)}")
        traces = selection.take_components(traces)
        value, slopes = self._kernel(self._filter(traces) if self._filter else traces, peaks)
        slopes = self._windowing.transposed(slopes)
        selection.add_transposed(self._filter.transposed(slopes) if self._filter else slopes, derivative)
        return value


class MisfitMeasure:
    """The misfit of one shot."""

    def __init__(self, selections: list[TraceSelection], reader: Reader | None) -> None:
        self._selections = selections
        self._terms = [_Term(selection, reader) for selection in selections if selection.names]
        self.quantities = list(dict.fromkeys(term.selection.quantity for term in self._terms))
        """The quantities that it needs. There are none if no term has a receiver in this shot."""

    @property
    def notes(self) -> list[str]:
        """The notes for the user. A call may add to them, such as for a travel time that it left out."""
        return list(dict.fromkeys(note for selection in self._selections for note in selection.notes))

    def __call__(self, traces: dict[str, Array]) -> tuple[float, dict[str, Array]]:
        """Return the misfit and its derivative with respect to each sample.

        `traces` holds each quantity as [receiver or channel, component, sample], in SI units.
        """
        derivatives = {quantity: np.zeros(traces[quantity].shape) for quantity in self.quantities}
        value = 0.0
        for term in self._terms:
            value += term.add(traces[term.selection.quantity], derivatives[term.selection.quantity])
        return value, derivatives


class Observations:
    """The observations of all shots of a configuration. The data are read only by `measure`."""

    def __init__(self, config: Config, observed: Any) -> None:
        self._config = config
        together = config.all_shots()
        self._measured = [measured(together, index) for index in range(len(config.gradient.misfits))]
        for index, (quantity, _) in enumerate(self._measured):
            self._check_term(index, quantity, observed is not None)
        self._sources = {} if observed is None else by_shot(config, observed)
        quantities = list(dict.fromkeys(quantity for quantity, _ in self._measured))
        if len(quantities) > 1 and any(isinstance(source, np.ndarray) for source in self._sources.values()):
            raise InputError(f"an observed array holds one quantity, but the misfits need {' and '.join(quantities)}")

    def measure(self, layout: Layout) -> MisfitMeasure:
        """Read and check one shot's observations."""
        selections = [
            TraceSelection(self._config, index, *choice, layout) for index, choice in enumerate(self._measured)
        ]
        return MisfitMeasure(
            selections, open_reader(self._sources[layout.shot], layout.shot) if self._sources else None
        )

    def _check_term(self, index: int, quantity: str, has_data: bool) -> None:
        config = self._config
        place = ("gradient", "misfits", index)
        term = config.gradient.misfits[index]
        types = {misfit.type for misfit in config.gradient.misfits}
        if term.function and term.function.value is None:  # type: ignore[attr-defined]
            cause = f"{term.function!r} is only a name; give the function itself, in a call from Python"
            raise config.error((*place, "function"), cause)
        if not has_data and term.type != "function":
            raise config.error(place, f"a misfit of type {term.type} needs observations, and none were given")
        if term.type == "adjoint_source" and types & {"waveform", "traveltime"}:
            cause = "the observations cannot be both an adjoint source and the data of another misfit"
            raise config.error((*place, "type"), cause)
        if term.units and to_si(term.units, quantity) is None:
            cause = f"{quantity} is in {QUANTITIES[quantity].units}, with or without a prefix; found {term.units!r}"
            raise config.error((*place, "units"), cause)
        for number, window in enumerate(term.windows):
            if window.shot is not None and window.shot not in config.shot_names:
                cause = f"there is no shot {window.shot!r}; the configuration has {listed(config.shot_names) or 'none'}"
                raise config.error((*place, "windows", number, "shot"), cause)

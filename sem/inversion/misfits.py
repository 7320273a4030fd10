"""The misfits of filtered traces. Each gives its value, and its derivative for the samples in its windows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress

import numpy as np

from sem.arrays import Array
from sem.config.values import shown
from sem.inversion.selection import TraceSelection
from sem.inversion.windowing import Windowing
from sem.text import listed

Kernel = Callable[[Array, Array], tuple[float, Array]]
"""A function that returns a misfit and its derivative, [window, component, sample].

It takes the selected and filtered synthetic traces, and each receiver's peak over all recorded components.
"""

_FAINT = 1e-5  # of a peak
_OTHER_SCALE = 500.0  # so that millimetres taken for metres show


@dataclass(frozen=True, eq=False)
class Traces:
    """What a user's function is given. The traces are [window, component, sample], filtered and tapered, in SI units.

    Unless the misfit has `windows`, there is one window for each receiver.
    """

    synthetic: Array
    observed: Array | None
    time: Array
    interval: float
    names: list[str]
    """The receiver of each window."""
    weights: Array
    """The weight of each window, as `windows` gives it, for the function to apply."""
    components: list[str]
    quantity: str
    shot: str


def energies(windows: Array) -> Array:
    """Return the sum of squares of each window of [window, component, sample]."""
    return np.einsum("wcs,wcs->w", windows, windows)


def peaks_of(traces: Array) -> Array:
    """Return the largest absolute value of each row of [receiver or window, component, sample]."""
    return np.maximum(traces.max(axis=(1, 2)), -traces.min(axis=(1, 2)))


def is_faint(windows: Array, peaks: Array, selection: TraceSelection) -> Array:
    """Return which windows hold only rounding noise: before any wave, or where symmetry silences the motion."""
    return peaks_of(windows) <= _FAINT * np.maximum(peaks, np.median(peaks))[selection.owners]


def waveform(selection: TraceSelection, windowing: Windowing, traces: Array) -> Kernel:
    """Return the kernel of the L2 misfit ½ Σ weight · ∫ (synthetic − observed)² dt, for the observed `traces`.

    With `normalize`, it is divided by ∫ observed² dt, of each window or of all together.
    """
    observed = windowing(traces)
    interval = selection.layout.interval
    energy = energies(observed)
    factors = interval * selection.weights
    if by := selection.term.normalize:
        silent = is_faint(observed, peaks_of(traces), selection)
        if silent.all() or (by == "window" and silent.any()):
            raise selection.error(f"the observations are as good as zero at {selection.described(silent)}", "normalize")
        factors /= interval * (energy if by == "window" else energy.sum())

    def kernel(synthetic: Array, peaks: Array) -> tuple[float, Array]:
        residual = windowing(synthetic)
        if energy.any() and (synthetic_energy := energies(residual).sum()):
            ratio = math.sqrt(energy.sum() / synthetic_energy)
            if not 1 / _OTHER_SCALE < ratio < _OTHER_SCALE:
                selection.note(
                    f"The observed {selection.quantity} is {ratio:.2g} times the synthetic; "
                    "check its units and the size of the source."
                )
        residual -= observed
        value = 0.5 * factors @ energies(residual)
        residual *= factors[:, None, None]
        return float(value), residual

    return kernel


def adjoint_source(selection: TraceSelection, windowing: Windowing, traces: Array) -> Kernel:
    """Return the kernel of the linear misfit Σ weight · ∫ synthetic · source dt, where `traces` is the source."""
    source = windowing.untapered(traces) * (selection.layout.interval * selection.weights)[:, None, None]
    return lambda synthetic, peaks: (float(np.vdot(windowing(synthetic), source)), source)


def function(selection: TraceSelection, windowing: Windowing, traces: Array | None) -> Kernel:
    """Return a kernel that calls the user's own misfit function, and checks what it returns."""
    term = selection.term
    layout = selection.layout
    observed = None if traces is None else windowing(traces)
    time = layout.time.copy()
    names = [selection.names[owner] for owner in selection.owners]
    weights = selection.weights / (term.weight or 1)
    for kept in observed, time, weights:
        if kept is not None:
            kept.flags.writeable = False  # the next call needs them as they are
    facts = time, layout.interval, names, weights, selection.components, selection.quantity, layout.shot

    def kernel(synthetic: Array, peaks: Array) -> tuple[float, Array]:
        given = Traces(windowing(synthetic), observed, *facts)
        returned = term.function.value(given)  # type: ignore[union-attr]
        try:
            value, derivative = returned
            if np.ndim(value) or np.iscomplexobj(value) or np.iscomplexobj(derivative):
                raise TypeError
            value = float(value)
            derivative = np.asarray(derivative, np.float64)
        except (TypeError, ValueError):
            cause = f"must return a real number and a real array, its derivative; found {shown(returned)}"
        else:
            if derivative.shape != given.synthetic.shape:
                cause = f"returns a derivative of shape {derivative.shape}, for traces of {given.synthetic.shape}"
            elif not math.isfinite(value):
                cause = f"returns a misfit of {value}"
            elif bad := list(compress(names, ~np.isfinite(derivative).all(axis=(1, 2)))):
                cause = f"returns a derivative that is not finite at {listed(bad)}"
            else:
                return term.weight * value, term.weight * derivative
        raise selection.error(f"{term.function} {cause}", "function")

    return kernel

"""Plot seismograms, amplitude spectra and energy as curves."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from scipy.fft import next_fast_len, rfft, rfftfreq

from sem.arrays import Array
from sem.errors import InputError
from sem.output.layout import QUANTITIES
from sem.output.result import Result
from sem.plots import style
from sem.plots.selection import Receivers, count_chosen, select_traces, select_view
from sem.signal.traces import taper_end

ROWS_UNASKED, MAX_ROWS = 8, 24
MAX_SPECTRA = 10  # as many as there are distinct colours
SPECTRUM_DECADES, ENERGY_DECADES = 6, 5
TAPERED_FRACTION = 0.05


def seismograms(
    result: Result,
    *,
    receivers: Receivers = None,
    quantity: str | None = None,
    component: str | None = None,
    components: str | None = None,
) -> Figure:
    """Plot a row of seismograms for each receiver. The components in a row share one scale."""
    result, quantity = select_view(result, quantity, components, receivers)
    max_rows = ROWS_UNASKED if receivers is None else MAX_ROWS
    chosen, shown, traces = select_traces(result, quantity, receivers, component, max_rows)
    figure = style.new_figure(max(3.0, 1.2 + 0.95 * len(chosen)), max(style.WIDTH, 2.3 * len(shown)))
    grid = figure.subplots(len(chosen), len(shown), sharex=True, sharey="row", squeeze=False)
    for row, index, record in zip(grid, chosen, traces, strict=True):
        for axes, trace in zip(row, record, strict=True):
            axes.plot(result.time, trace, color=style.LINE_COLOUR, linewidth=0.9)
            axes.spines[["top", "right"]].set_visible(False)
            axes.tick_params(labelsize=9)
        peak = style.largest(record) or 1.0
        row[0].set_ylim(-1.08 * peak, 1.08 * peak)
        row[0].yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], symmetric=True))
        style.label_axis(row[0].yaxis, "", result.units(quantity), peak)
        row[-1].text(1.02, 0.5, result.names[index], transform=row[-1].transAxes, va="center", parse_math=False)
    for top, bottom, name in zip(grid[0], grid[-1], shown, strict=True):
        top.set_title(name)
        style.label_time(bottom.xaxis, result.time)
    grid[0, 0].set_xlim(result.time[0], result.time[-1])
    figure.supylabel(style.spoken(quantity).capitalize(), fontsize=11)
    style.set_title(figure, result, f"{style.spoken(quantity)} at {count_chosen(result, chosen)}")
    return figure


def amplitude_spectra(traces: Array, interval: float, lasting: bool) -> tuple[Array, Array]:
    """Return the frequencies above zero in Hz, and the amplitude spectra along the last axis of `traces`.

    The end of each trace is tapered first. `lasting` traces are taken to keep their last value. To keep that static
    offset from leaking, their differences are transformed, and the spectrum is divided by 2 sin(π f interval).
    """
    values = traces.astype(np.float64)
    if lasting:
        values = np.diff(values)
    taper_end(values, max(1, int(TAPERED_FRACTION * values.shape[-1])))
    length = next_fast_len(4 * traces.shape[-1], real=True)
    frequencies = rfftfreq(length, interval)[1:]
    amplitudes = interval * np.abs(rfft(values, length)[..., 1:])
    return frequencies, amplitudes / (2 * np.sin(np.pi * frequencies * interval)) if lasting else amplitudes


def spectra(
    result: Result,
    *,
    receivers: Receivers = None,
    quantity: str | None = None,
    component: str | None = None,
    components: str | None = None,
) -> Figure:
    """Plot the receivers' amplitude spectra, with a panel for each component and a line at the resolved frequency."""
    result, quantity = select_view(result, quantity, components, receivers)
    chosen, shown, traces = select_traces(result, quantity, receivers, component, MAX_SPECTRA)
    frequencies, all_amplitudes = amplitude_spectra(
        traces, result.interval, lasting=QUANTITIES[quantity].derivative == 0
    )
    resolved = result.attributes["resolved_frequency"]
    highest = min(frequencies[-1], 3 * resolved)
    lowest = min(1 / np.ptp(result.time), highest / 10)
    peak = style.largest(all_amplitudes) or 1.0
    columns = min(3, len(shown))
    rows = len(shown) // columns
    figure = style.new_figure(1.5 + 3 * rows)
    grid = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False)
    for axes, name, amplitudes in zip(grid.flat, shown, all_amplitudes.swapaxes(0, 1), strict=True):
        axes.set(xscale="log", yscale="log", xlim=(lowest, highest), ylim=(peak / 10**SPECTRUM_DECADES, 2 * peak))
        lines = axes.plot(frequencies, amplitudes.T, linewidth=1)
        limit = axes.axvline(resolved, color="0.3", linestyle="--", linewidth=1)
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if highest < 200 * lowest else (1,)))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.set_title(name)
        axes.grid(color="0.9")
        axes.set(xlabel="Frequency (Hz)", ylabel=f"Amplitude ({result.units(quantity).replace('^2', '²')} per Hz)")
        axes.label_outer()
    labels = [*(result.names[index] for index in chosen), f"Resolved up to {resolved:.3g} Hz"]
    # A legend would drop names that begin with an underscore, so they are put in afterwards.
    legend = figure.legend([*lines, limit], ["name"] * len(labels), loc="outside lower center", ncols=6, fontsize=9)
    legend.set_frame_on(False)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False)
    style.set_title(figure, result, f"{style.spoken(quantity)} spectra at {count_chosen(result, chosen)}")
    return figure


def energy(result: Result) -> Figure:
    """Plot the kinetic, potential and total energy in the mesh against time."""
    series = result.energy
    if series is None:
        raise InputError(f"{result.label} holds no energy; output.energy_interval records it")
    if not len(series.time):
        raise InputError(f"{result.unfinished} It holds no energy yet.")
    figure = style.new_figure(4.2)
    axes = figure.subplots()
    total = series.kinetic + series.potential
    marker = "o" if len(total) < 20 else None
    axes.plot(series.time, series.kinetic, label="Kinetic", linewidth=1.1, marker=marker)
    axes.plot(series.time, series.potential, label="Potential", linewidth=1.1, marker=marker)
    axes.plot(series.time, total, label="Total", color="black", marker=marker)
    # While a point source acts, the strain around it holds far more than the waves carry away.
    peak = style.largest(total) or 1.0
    axes.set_ylim(peak / 10**ENERGY_DECADES, 2 * peak)
    axes.set(yscale="log", xmargin=0, ylabel=f"Energy ({'J' if result.dimension == 3 else 'J/m'})")
    axes.grid(color="0.9")
    axes.legend()
    style.label_time(axes.xaxis, series.time)
    style.set_title(figure, result, "energy in the mesh")
    return figure

"""Plot record sections, as wiggles for a few receivers and as an image for many."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sem.arrays import Array
from sem.output.layout import axis_names
from sem.output.result import Result
from sem.plots import style
from sem.plots.maps import add_colour_bar, paint
from sem.plots.selection import Receivers, count_chosen, select_components, select_receivers, select_view, viewed_fibres

MAX_WIGGLES = 80
COLUMNS = 1000


def section(
    result: Result,
    *,
    receivers: Receivers = None,
    quantity: str | None = None,
    component: str | None = None,
    components: str | None = None,
    along: str | None = None,
    true_amplitude: bool = False,
    limit: float | None = None,
) -> Figure:
    """Plot one component's traces side by side, each scaled to its peak unless `true_amplitude` or `limit` is set."""
    result, quantity = select_view(result, quantity, components, receivers)
    fibres = viewed_fibres(result)
    # Several fibres would lie over each other on an axis of distance along them.
    chosen = select_receivers(result, next(iter(fibres), None) if receivers is None else receivers)
    touched = [name for name, rows in fibres.items() if ((chosen >= rows.start) & (chosen < rows.stop)).any()]
    places_of = select_components(result, quantity, component)
    component = style.choose("component", component, places_of, quantity, "zz" if quantity == "strain" else "z")
    name = style.field_name(quantity, component)
    label, places = _abscissa(result, chosen, along, touched)
    order = np.argsort(places, kind="stable")
    chosen = chosen[order]
    places = places[order]
    as_image = len(chosen) > MAX_WIGGLES
    spacing = _spacing(places)
    extent = places[0] - spacing / 2, places[-1] + spacing / 2
    if as_image:
        # Averaging would cancel traces of opposite polarity, so each column shows one: the nearest.
        centres = np.linspace(*extent, 2 * COLUMNS + 1)[1::2]
        nearest = np.searchsorted((places[1:] + places[:-1]) / 2, centres)
        empty = np.abs(places[nearest] - centres) > max(2 * spacing, 2 * (centres[1] - centres[0]))
        kept, columns = np.unique(nearest, return_inverse=True)
        chosen = chosen[kept]
    records = result.traces(quantity, chosen)
    traces = records[:, places_of[component]]
    units = result.units(quantity)
    if true_amplitude := true_amplitude or limit is not None:
        limit = limit or style.robust_limit(traces) or 1.0
    else:
        traces = traces / _trace_scales(records, places_of[component])
        limit = 1.0

    figure = style.new_figure(6.5)
    axes = figure.subplots()
    if as_image:
        values = np.where(empty, np.nan, traces[columns].T)
        times = result.time[0] - result.interval / 2, result.time[-1] + result.interval / 2
        image = paint(axes, values, (*extent, *times), -limit, limit, style.SIGNED_COLOURS)
        axes.set(aspect="auto", facecolor="0.85")
        if true_amplitude:
            add_colour_bar(figure, image, [axes], name.capitalize(), units, style.largest(traces))
        else:
            figure.colorbar(image, label="Fraction of the trace's peak", aspect=30, pad=0.02)
    else:
        _draw_wiggles(axes, result.time, places, spacing * np.clip(traces / limit, -2, 2))
        axes.set_xlim(extent[0] - spacing, extent[1] + spacing)
    axes.set_ylim(result.time[-1], result.time[0])
    style.label_time(axes.yaxis, result.time)
    if label.endswith(" index"):
        axes.set_xlabel(label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    else:
        style.label_axis(axes.xaxis, label, "m", style.largest(places))
    scale = "each scaled to its peak"
    if true_amplitude:
        factor, unit = style.prefixed(units, limit)
        scale = "on one scale" + ("" if as_image else f": {limit / factor:.3g} {unit} between traces")
    style.set_title(figure, result, f"{name} at {count_chosen(result, chosen)}, {scale}")
    return figure


def _abscissa(result: Result, chosen: Array, along: str | None, fibres: list[str]) -> tuple[str, Array]:
    """Return the label of the horizontal axis, and each chosen receiver's coordinate on it.

    Without `along`, the axis is the first measure that tells the receivers apart. `fibres` names the fibres on which
    the chosen DAS channels lie.
    """
    positions = result.positions[chosen]
    offsets = (positions - result.source_centre)[:, :-1]
    distances = np.linalg.norm(offsets, axis=1)
    several = "the sources' centre" if result.has_centre else "the first source"
    source = "the source" if len(result.source_positions) == 1 else several
    direction = np.linalg.eigh(offsets.T @ offsets)[1][:, -1]
    signed = offsets @ direction * np.sign(direction[np.abs(direction).argmax()])
    # On a line through the epicentre, the two sides would otherwise interleave.
    split = np.allclose(np.abs(signed), distances, atol=1e-3 * distances.max()) and signed.min() < 0 < signed.max()
    measures = {
        "distance": (f"Offset from {source}", signed) if split else (f"Horizontal distance from {source}", distances),
        **{name: (name, positions[:, axis]) for axis, name in enumerate(axis_names(result.dimension))},
        "index": (f"{result.noun.capitalize()} index", chosen.astype(float)),
    }
    size = np.ptp(positions, axis=0).max()
    default = next((name for name in ("distance", "z") if np.ptp(measures[name][1]) > 1e-3 * size), "index")
    default = default if len(chosen) > 1 else "distance"
    if result.distance is not None:
        measures["fibre"] = f"Distance along {' and '.join(fibres)}", result.distance[chosen]
        default = "fibre" if len(fibres) == 1 else "index"
    return measures[style.choose("axis", along, measures, "a section", default)]


def _spacing(places: Array) -> float:
    """Return the typical gap between the sorted coordinates of the traces, which sets the width of each."""
    span, gaps = np.ptp(places), np.diff(places)
    if not span:
        return max(1.0, 0.01 * abs(places[0]))
    return float(max(np.median(gaps[gaps > 1e-9 * span]), span / (4 * len(places))))


def _trace_scales(records: Array, component: int) -> Array:
    """Return the scale of each trace, as [receiver, 1].

    It is the trace's peak, but not so small that round-off on a nodal plane, or ahead of the waves, looks like signal.
    """
    peaks = np.abs(np.nan_to_num(records, posinf=0, neginf=0)).max(axis=2)
    floors = np.maximum(1e-4 * peaks.max(axis=1), 1e-7 * peaks.max() or 1.0)
    return np.maximum(peaks[:, component], floors)[:, None]


def _draw_wiggles(axes: Axes, times: Array, places: Array, swings: Array) -> None:
    for place, swing in zip(places, swings, strict=True):
        axes.fill_betweenx(times, place, place + np.maximum(swing, 0), color=style.LINE_COLOUR, linewidth=0, alpha=0.8)
    lines = [np.column_stack([place + swing, times]) for place, swing in zip(places, swings, strict=True)]
    axes.add_collection(LineCollection(lines, colors="black", linewidths=0.5, label="traces"))

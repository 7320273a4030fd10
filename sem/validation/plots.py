"""Pictures of a validation. They are drawn without pyplot, so they need no display and leave its state alone."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from sem.errors import RunError
from sem.filesystem import replacing
from sem.output.layout import QUANTITIES, component_names
from sem.validation.comparison import TraceComparison
from sem.validation.outcomes import STEP_ORDER, CaseOutcome, ConvergenceOutcome


def plot_case(outcome: CaseOutcome, comparison: TraceComparison, folder: Path) -> None:
    """Save one figure of overlaid traces for each quantity, with stations in rows and components in columns."""
    for quantity, overlays in comparison.traces.items():
        stations = list(overlays)
        components = component_names(quantity, comparison.motion_axes)
        # This power of ten makes a difference the size of the tolerance easy to see.
        magnification = 10 ** int(-np.log10(outcome.tolerance) + 1e-9)
        width = 4.4 * max(len(components), 1.5)  # a lone column is too narrow for the legend
        figure = Figure(figsize=(width, 1.2 + 2.1 * len(stations)), layout="constrained")
        panels = figure.subplots(len(stations), len(components), sharex=True, sharey="row", squeeze=False)
        for (row, column), panel in np.ndenumerate(panels):
            station = stations[row]
            computed, exact = (traces[column] for traces in overlays[station])
            if outcome.passed:
                difference = magnification * (computed - exact)
                panel.plot(comparison.time, difference, "C0", linewidth=0.7, label=f"difference × {magnification}")
            panel.plot(comparison.time, exact, "black", linewidth=1.8, label="exact")
            panel.plot(comparison.time, computed, "C1--", linewidth=1.3, label="computed")
            title = f"{station}, {components[column]}"
            panel.set_title(f"{title} (station misfit {comparison.misfits[quantity][station]:.3%})", fontsize="medium")
            panel.ticklabel_format(axis="y", scilimits=(-2, 3))
            panel.set(xlabel="time (s)", ylabel=f"{quantity} ({QUANTITIES[quantity].units})")
            panel.label_outer()
        figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
        figure.suptitle(f"{outcome.name}: {quantity}, tolerance {outcome.tolerance:.2%}")
        _save(figure, folder / f"{outcome.name}.{quantity}.png")


def plot_convergence(outcome: ConvergenceOutcome, folder: Path) -> None:
    if not outcome.misfits:
        return
    figure = Figure(figsize=(5.5, 4), layout="constrained")
    panel = figure.subplots()
    values = np.array(outcome.values[: len(outcome.misfits)])
    panel.semilogy(values, outcome.misfits, "o-", label="measured")
    panel.set(title=outcome.name, xlabel="polynomial degree", ylabel="worst station misfit")
    if outcome.variable == "step":
        slope = outcome.misfits[0] / 2 * (values / values[0]) ** STEP_ORDER
        panel.loglog(values, slope, "k:", label=f"slope of order {STEP_ORDER}")
        panel.set_xlabel("time step (s)")
        panel.set_xticks([], minor=True)
        panel.legend()
    panel.set_xticks(values, [f"{value:g}" for value in values])
    panel.grid(alpha=0.3)
    _save(figure, folder / f"{outcome.name}.png")


def _save(figure: Figure, path: Path) -> None:
    try:
        with replacing(path) as draft:
            figure.savefig(draft, format="png", dpi=110)
    except OSError as error:
        raise RunError(f"{path}: cannot be written: {error.strerror}") from None

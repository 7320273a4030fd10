"""Plot the mesh and its materials, with the sources and receivers."""

from functools import partial

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from sem.arrays import Array
from sem.config.schema import Config
from sem.discretization.domain import Domain
from sem.discretization.model_values import UNITS, quantities, rebuild_domain, values_of
from sem.errors import InputError
from sem.mesh.mesh import Mesh
from sem.output.result import Result
from sem.placement.points import planned_positions
from sem.plots import maps, style
from sem.plots.maps import MapPlane
from sem.plots.panels import Sampler, check_cut, draw_panels, flat_panel, section_panel
from sem.runtime.design import Job
from sem.runtime.setup import set_up
from sem.text import counted

# The darkest part of the colour map is left out, since the edges of elements would not show on it.
COLOURS = ListedColormap(colormaps["viridis"](np.linspace(0.25, 1, 192)))
LEVEL = "level"
Shown = str | Array
"""A plot shows either a quantity of the model, given by its name, or an array with a value for each cell."""


def model(
    source: Result | Config, *, quantity: str | None = None, cut: str | None = None, mesh: Mesh | None = None
) -> Figure:
    """Plot a property of the model, or the elements' levels in local time stepping.

    `mesh` stands in for the configuration's own, as in `sem.run`.
    """
    result, config = (source, source.config) if isinstance(source, Result) else (None, source)
    quantity = style.choose("quantity", quantity, [*UNITS, LEVEL], "a model", "vs")
    check_cut(cut, config.dimension, "model")
    prepared = set_up(Job(config, mesh, strict=False)) if quantity == LEVEL and not result else None
    domain = prepared.placement.domain if prepared else rebuild_domain(result or config, mesh)
    count = len(domain.mesh.cells)
    style.choose("quantity", quantity, [*quantities(domain.model), LEVEL], "this model")
    shown: Shown = result.time_levels if result and quantity == LEVEL else quantity
    if prepared:
        shown = prepared.problem.plan.levels[:count] if prepared.problem.plan else np.zeros(count, np.int8)
    sources, receivers = planned_positions(config, domain)
    sampler = Sampler(domain.mesh, domain.degree, partial(_values, domain, shown))
    panels = [section_panel(sampler, cut, sources[0])]
    if config.dimension == 3 and len(top := domain.boundaries.groups["top"]):
        cells, faces = domain.boundaries.cells[top], domain.boundaries.faces[top]
        panels.insert(0, flat_panel(sampler, "Top surface", MapPlane(3, 2), cells, faces))

    values = np.concatenate([panel.values[np.isfinite(panel.values)] for panel in panels])
    if not len(values):
        raise InputError(f"no material in this view has a {quantity}; choose another cut")
    low = float(values.min())
    high = float(values.max())
    colours = COLOURS
    level_count = 0 if isinstance(shown, str) else int(shown.max()) + 1
    if level_count:
        low = -0.5
        high = level_count - 0.5
        colours = ListedColormap(COLOURS(np.linspace(0, 1, level_count)))
    elif high - low < 1e-6 * high:
        low, high = 0.9 * low, 1.1 * high
    figure, image = draw_panels(panels, low, high, colours, sources, receivers)
    for axes in figure.axes:
        axes.set_facecolor("white")
    units = UNITS.get(quantity, "")
    maps.add_colour_bar(figure, image, figure.axes, quantity.replace("density", "Density"), units, high)
    bar = figure.axes[-1]
    if level_count:
        bar.set_yticks(range(level_count))
    if not units:
        bar.set_ylabel(quantity.capitalize())
        bar.yaxis.set_major_formatter("{x:g}")
    text = f"{quantity} on {counted(count, 'element')} of degree {domain.degree}"
    if any(panel.edges is None for panel in panels):
        text += ", too many to outline"
    style.set_title(figure, result, f"{config.file.name}: {text}" if config.file and not result else text)
    return figure


def _values(domain: Domain, shown: Shown, cells: Array, degree: int) -> Array:
    if isinstance(shown, str):
        return values_of(domain.model, [shown], cells, degree)[0]
    return np.broadcast_to(shown[cells, None].astype(float), (len(cells), (degree + 1) ** domain.mesh.dimension))

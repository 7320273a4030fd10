"""The mesh and its materials, with the sources and receivers."""

from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from sem.arrays import Array, in_pieces
from sem.config.schema import Config
from sem.errors import InputError
from sem.mesh.lattice import face_points
from sem.mesh.mesh import Mesh
from sem.output.result import Result
from sem.plots import maps, style
from sem.plots.maps import Plane
from sem.plots.raster import Raster, crossing, rasterize
from sem.solver.domain import Domain
from sem.solver.points import planned_positions
from sem.solver.simulation import Simulation
from sem.solver.used_model import UNITS, quantities, rebuild_domain, small_cells, values_of
from sem.space import geometry

# Without its darkest part, on which the edges of elements would not show.
COLOURS = ListedColormap(colormaps["viridis"](np.linspace(0.25, 1, 192)))
MOST_POINTS = 2_000_000
# The edges of more elements than this would cover the picture.
MOST_OUTLINED = 40_000
LEVEL = "level"
Shown = str | Array
"""A quantity of the model, or a value for each cell."""


@dataclass(frozen=True, eq=False)
class Panel:
    title: str
    plane: Plane
    raster: Raster
    values: Array
    edges: Array | None
    """[line, point, axis]."""
    heights: Array | None = None


def model(
    source: Result | Config, *, quantity: str | None = None, cut: str | None = None, mesh: Mesh | None = None
) -> Figure:
    """`mesh` stands in for the configuration's own, as in `sem.run`."""
    result, config = (source, source.config) if isinstance(source, Result) else (None, source)
    quantity = style.choose("quantity", quantity, [*UNITS, LEVEL], "a model", "vs")
    if cut is not None and config.dimension == 2:
        raise InputError("only a 3-D model can be cut, and this one is 2-D")
    prepared = Simulation(config, mesh, strict=False) if quantity == LEVEL and not result else None
    domain = prepared.domain if prepared else rebuild_domain(source, mesh)
    count = len(domain.mesh.cells)
    style.choose("quantity", quantity, [*quantities(domain.model), LEVEL], "this model")
    shown: Shown = result.time_levels if result and quantity == LEVEL else quantity
    if prepared:
        shown = prepared.problem.plan.levels[:count] if prepared.problem.plan else np.zeros(count, np.int8)
    sources, receivers = planned_positions(config, domain)
    if config.dimension == 2:
        panels = [_flat_panel(domain, shown, "", Plane(2), np.arange(count))]
    else:
        panels = [_cut_panel(domain, shown, *maps.choose_cut(cut, domain.mesh.points, sources[0]))]
        if len(top := domain.boundaries.groups["top"]):
            cells, faces = domain.boundaries.cells[top], domain.boundaries.faces[top]
            panels.insert(0, _flat_panel(domain, shown, "Top surface", Plane(3, 2), cells, faces))

    values = np.concatenate([panel.values[np.isfinite(panel.values)] for panel in panels])
    if not len(values):
        raise InputError(f"no material in this view has a {quantity}; choose another cut")
    low, high, colours = float(values.min()), float(values.max()), COLOURS
    if not isinstance(shown, str):
        low, high, colours = -0.5, int(shown.max()) + 0.5, ListedColormap(COLOURS(np.linspace(0, 1, shown.max() + 1)))
    elif high - low < 1e-6 * high:
        low, high = 0.9 * low, 1.1 * high
    ratios = [maps.height_ratio(panel.raster) for panel in panels]
    figure = maps.map_figure(sum(ratios), len(panels))
    column = figure.subplots(len(panels), squeeze=False, height_ratios=ratios)[:, 0]
    for axes, panel in zip(column, panels, strict=True):
        image = maps.paint(axes, panel.values, panel.raster.extent, low, high, colours)
        if panel.edges is not None:
            width = float(np.clip(25 / np.sqrt(len(panel.edges)), 0.1, 0.5))
            axes.add_collection(LineCollection(list(panel.edges), colors="0.15", linewidths=width, label="_edges"))
        relief = "" if panel.heights is None else maps.draw_relief(axes, panel.raster, panel.heights, "white")
        axes.set_title(panel.title + relief, fontsize=10)
        maps.frame(axes, panel.raster, panel.plane)
        axes.set_facecolor("white")
        maps.draw_markers(axes, panel.plane, sources, receivers, crowds=True)
    maps.add_colour_bar(
        figure, image, list(column), quantity.replace("density", "Density"), UNITS.get(quantity, ""), high
    )
    if not isinstance(shown, str):
        figure.axes[-1].set_yticks(range(shown.max() + 1))
    if not UNITS.get(quantity):
        figure.axes[-1].set_ylabel(quantity.capitalize())
        figure.axes[-1].yaxis.set_major_formatter("{x:g}")
    text = f"{quantity} on {style.share(count, count, 'element')} of degree {domain.degree}"
    text += ", too many to outline" * any(panel.edges is None for panel in panels)
    style.set_title(figure, result, f"{config.file.name}: {text}" if config.file and not result else text)
    return figure


def _sample(domain: Domain, quantity: Shown, cells: Array) -> tuple[int, Array, Array]:
    """A degree, and on its grid the positions [cell, point, axis] and values [cell, point].

    No cell shares its points, so that interfaces stay sharp.
    """
    mesh = domain.mesh
    degree = int(np.clip((MOST_POINTS / len(cells)) ** (1 / mesh.dimension) - 1, 1, domain.degree))
    places = np.moveaxis(geometry.positions(mesh, cells, degree), 0, -1)
    if not isinstance(quantity, str):
        return degree, places, np.broadcast_to(quantity[cells, None].astype(float), places.shape[:2])
    return degree, places, values_of(domain.model, [quantity], cells, degree)[0]


def _flat_panel(
    domain: Domain, quantity: Shown, title: str, plane: Plane, cells: Array, faces: Array | None = None
) -> Panel:
    degree, places, values = _sample(domain, quantity, cells)
    if faces is not None:
        at = np.arange(len(cells))[:, None], face_points(3, degree + 1)[faces]
        places, values = places[at], values[at]
    flat = places[..., plane.axes]
    raster = rasterize(flat.reshape(-1, 2), small_cells(len(cells), 2, degree))
    edges = flat[:, face_points(2, degree + 1)].reshape(-1, degree + 1, 2) if len(cells) <= MOST_OUTLINED else None
    heights = None if faces is None else places[..., 2].ravel()
    return Panel(title, plane, raster, raster.image(values.ravel()), edges, heights)


def _cut_panel(domain: Domain, quantity: Shown, plane: Plane, level: float) -> Panel:
    mesh = domain.mesh

    def crossed(piece: slice) -> Array:
        return crossing(mesh.points[mesh.cells[piece], plane.normal] - level)

    cells = np.flatnonzero(np.concatenate(in_pieces(crossed, len(mesh.cells), 2**14)))
    if not len(cells):
        raise InputError(f"the cut {plane} meets no element of {mesh.name}")
    degree, places, values = _sample(domain, quantity, cells)
    points = maps.cut_coordinates(places.reshape(-1, 3), plane, level)
    raster = rasterize(points, small_cells(len(cells), 3, degree))
    edges = _cut_faces(points, len(cells), degree) if len(cells) <= MOST_OUTLINED else None
    return Panel(f"Cut at {plane}", plane, raster, raster.image(values.ravel()), edges)


def _cut_faces(points: Array, count: int, degree: int) -> Array:
    """The segments in which the elements' faces meet the plane."""
    around = face_points(3, degree + 1)[:, small_cells(1, 2, degree)[:, [0, 1, 3, 2]]].reshape(-1, 4)
    rings = (around + (degree + 1) ** 3 * np.arange(count)[:, None, None]).reshape(-1, 4)
    above = (points[:, 2] > 0)[rings]
    # A ring crosses an even number of times, so the crossings pair up in order.
    ring, side = np.nonzero(above != np.roll(above, -1, axis=1))
    start, end = points[rings[ring, side]], points[rings[ring, (side + 1) % 4]]
    return (start + (end - start) * start[:, 2:] / (start[:, 2:] - end[:, 2:]))[:, :2].reshape(-1, 2, 2)

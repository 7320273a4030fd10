"""Draw values at the elements' GLL points on a surface or a cut."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import Colormap
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from sem.arrays import Array, in_pieces
from sem.discretization.model_values import small_cells
from sem.errors import InputError
from sem.mesh.lattice import face_points
from sem.mesh.mesh import Mesh
from sem.plots import maps
from sem.plots.maps import MapPlane
from sem.plots.raster import Image, crossing, rasterize
from sem.space import geometry

MAX_POINTS = 2_000_000
# The edges of more elements than this would cover the picture.
MAX_OUTLINED = 40_000


@dataclass(frozen=True, eq=False)
class Sampler:
    """A field on a mesh, which is sampled at a lower degree where there would be too many points to draw."""

    mesh: Mesh
    degree: int
    values: Callable[[Array, int], Array]
    """This function takes some cells and a degree of at most `degree`, and returns the values as [cell, GLL point]."""
    outlined: bool = True

    def __call__(self, cells: Array) -> tuple[int, Array, Array]:
        """Return a degree, and the positions [cell, point, axis] and values [cell, point] at its GLL points.

        No cell shares its points, so that interfaces stay sharp.
        """
        degree = int(np.clip((MAX_POINTS / len(cells)) ** (1 / self.mesh.dimension) - 1, 1, self.degree))
        return degree, np.moveaxis(geometry.positions(self.mesh, cells, degree), 0, -1), self.values(cells, degree)

    def outlines(self, cells: Array) -> bool:
        return self.outlined and len(cells) <= MAX_OUTLINED


@dataclass(frozen=True, eq=False)
class Panel:
    """One view of a field, whose `values` are an image [row, column]."""

    title: str
    plane: MapPlane
    raster: Image
    values: Array
    cell_count: int
    edges: Array | None
    """The elements' edges are [line, point, axis] in the plane, or None if they are not drawn."""
    heights: Array | None = None


def check_cut(cut: str | None, dimension: int, noun: str) -> None:
    if cut is not None and dimension == 2:
        raise InputError(f"only a 3-D {noun} can be cut, and this one is 2-D")


def section_panel(sampler: Sampler, cut: str | None, source: Array) -> Panel:
    """Return a panel of a whole 2-D mesh, or of a cut through a 3-D one."""
    mesh = sampler.mesh
    if mesh.dimension == 2:
        return flat_panel(sampler, "", MapPlane(2), np.arange(len(mesh.cells)))
    return _cut_panel(sampler, *maps.choose_cut(cut, mesh.points, source))


def flat_panel(sampler: Sampler, title: str, plane: MapPlane, cells: Array, faces: Array | None = None) -> Panel:
    """Return a panel of 2-D cells, or of one face of each 3-D cell, projected onto `plane`."""
    degree, positions, values = sampler(cells)
    if faces is not None:
        at = np.arange(len(cells))[:, None], face_points(3, degree + 1)[faces]
        positions, values = positions[at], values[at]
    flat = positions[..., plane.axes]
    raster = rasterize(flat.reshape(-1, 2), small_cells(len(cells), 2, degree))
    edges = flat[:, face_points(2, degree + 1)].reshape(-1, degree + 1, 2) if sampler.outlines(cells) else None
    heights = None if faces is None else positions[..., 2].ravel()
    return Panel(title, plane, raster, raster.image(values.ravel()), len(cells), edges, heights)


def draw_panels(
    panels: list[Panel], low: float, high: float, colours: str | Colormap, sources: Array, receivers: Array
) -> tuple[Figure, AxesImage]:
    """Draw the panels one above the other, on one colour scale from `low` to `high`."""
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
        maps.draw_markers(axes, panel.plane, sources, receivers, crowds=True)
    return figure, image


def _cut_panel(sampler: Sampler, plane: MapPlane, level: float) -> Panel:
    mesh = sampler.mesh

    def crossed(piece: slice) -> Array:
        return crossing(mesh.points[mesh.cells[piece], plane.normal] - level)

    cells = np.flatnonzero(np.concatenate(in_pieces(crossed, len(mesh.cells), 2**14)))
    if not len(cells):
        raise InputError(f"the cut {plane} meets no element of {mesh.name}")
    degree, positions, values = sampler(cells)
    points = maps.cut_coordinates(positions.reshape(-1, 3), plane, level)
    raster = rasterize(points, small_cells(len(cells), 3, degree))
    edges = _cut_faces(points, len(cells), degree) if sampler.outlines(cells) else None
    return Panel(f"Cut at {plane}", plane, raster, raster.image(values.ravel()), len(cells), edges)


def _cut_faces(points: Array, count: int, degree: int) -> Array:
    """Return the segments in which the elements' faces meet the plane, as [segment, end, axis]."""
    around = face_points(3, degree + 1)[:, small_cells(1, 2, degree)[:, [0, 1, 3, 2]]].reshape(-1, 4)
    rings = (around + (degree + 1) ** 3 * np.arange(count)[:, None, None]).reshape(-1, 4)
    above = (points[:, 2] > 0)[rings]
    # A ring crosses an even number of times, so the crossings pair up in order.
    ring, side = np.nonzero(above != np.roll(above, -1, axis=1))
    start = points[rings[ring, side]]
    end = points[rings[ring, (side + 1) % 4]]
    return (start + (end - start) * start[:, 2:] / (start[:, 2:] - end[:, 2:]))[:, :2].reshape(-1, 2, 2)

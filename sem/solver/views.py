"""The parts of the field that snapshots and maps show: straight cells between points, and how to read those."""

from dataclasses import dataclass

import numpy as np

from sem.acquisition.placement import choose_media
from sem.arrays import Array, in_pieces
from sem.config.schema import Config
from sem.mesh.box import box_mesh
from sem.mesh.lattice import face_points, flatten, lattice
from sem.mesh.mesh import Mesh
from sem.solver.field import Field
from sem.solver.problem import Problem
from sem.solver.sites import Sites, split_by_medium
from sem.space import geometry
from sem.space.location import Location, locate

MOST_SLICE_POINTS = 20_000_000


@dataclass(frozen=True, eq=False)
class View:
    points: Array
    cells: Array
    """[cell, corner], in lattice order."""
    sites: list[Sites]
    """For each field."""


def snapshot_view(config: Config, index: int, problem: Problem) -> View:
    kind, mesh = config.output.snapshots[index].type, problem.domain.mesh
    if kind == "slice":
        return _slice_view(config, index, problem)
    if kind == "surface":
        return surface_view(config, problem)
    every = np.arange((problem.domain.degree + 1) ** mesh.dimension)
    return _grid_view(problem, np.arange(len(mesh.cells)), np.broadcast_to(every, (len(mesh.cells), len(every))))


def surface_view(config: Config, problem: Problem) -> View:
    domain = problem.domain
    cells, faces = domain.ground()
    if not len(cells):
        raise config.error(("output",), f"{domain.mesh.name} has no top surface to map")
    return _grid_view(problem, cells, face_points(domain.mesh.dimension, domain.degree + 1)[faces])


def _grid_view(problem: Problem, cells: Array, points: Array) -> View:
    """The grid `points` [cell, point], each row a lattice, with no interpolation. An interface shows both its sides."""
    degree, count = problem.domain.degree, 0
    rank = round(np.log(points.shape[1]) / np.log(degree + 1))
    corners = flatten(lattice(rank, degree)[:, None] + lattice(rank, 2), degree + 1)
    places, small_cells, sites = [], [], []
    for field in problem.fields:
        own = slice(None) if len(problem.fields) == 1 else field.own[cells]
        found, numbers, shown = _grid_sites(field, cells[own], points[own], count)
        count += len(found)
        places.append(found)
        small_cells.append(numbers[:, corners].reshape(-1, 2**rank))
        sites.append(shown)
    return View(np.concatenate(places), np.concatenate(small_cells), sites)


def _grid_sites(field: Field, cells: Array, points: Array, first: int) -> tuple[Array, Array, Sites]:
    """The distinct nodes' positions, the number from `first` on of each of `points`, and their sites."""
    mesh, nodes = field.mesh, field.nodes(cells[:, None], points)
    # Number the nodes as the cells meet them, which is the same on every device.
    count = np.arange(nodes.size).reshape(nodes.shape)
    numbers = np.full(field.node_count, nodes.size)
    np.minimum.at(numbers, nodes.ravel(), count.ravel())
    new = numbers[nodes] == count
    shown = nodes[new]
    site = np.arange(len(shown))
    numbers[shown] = first + site

    def locate_nodes(piece: slice) -> Array:
        places = np.take_along_axis(geometry.positions(mesh, cells[piece], field.degree), points[None, piece], axis=2)
        return places[:, new[piece]].T

    places = np.concatenate([np.zeros((0, mesh.dimension)), *in_pieces(locate_nodes, len(cells), 1024)])
    reference = geometry.grid_points(mesh.dimension, field.degree)[points[new]]
    return places, numbers[nodes], Sites(field, first + site, site, np.repeat(cells, new.sum(axis=1)), reference, shown)


def _slice_view(config: Config, index: int, problem: Problem) -> View:
    """An even grid on the plane, less the cells that reach outside the mesh."""
    series, mesh, place = config.output.snapshots[index], problem.domain.mesh, ("output", "snapshots", index)
    names = "xyz" if mesh.dimension == 3 else "xz"
    axis = next(n for n, name in enumerate(names) if getattr(series, name) is not None)
    used = mesh.points[np.unique(mesh.cells)]
    extents = np.stack([used.min(axis=0), used.max(axis=0)], axis=1)
    across = np.delete(extents, axis, axis=0)
    spacing = series.spacing or 2 * problem.length / problem.domain.degree
    counts = np.ceil(np.ptp(across, axis=1) / spacing - 1e-6)
    if np.prod(counts + 1) > MOST_SLICE_POINTS:
        cause = (
            f"a spacing of {spacing:.3g} m makes {np.prod(counts + 1):.3g} points; the limit is {MOST_SLICE_POINTS:,}"
        )
        raise config.error(place, cause)
    grid = box_mesh(across.tolist(), np.maximum(counts, 1).astype(int).tolist())
    points = np.insert(grid.points, axis, getattr(series, names[axis]), axis=1)
    cells = grid.cells
    if axis < mesh.dimension - 1:
        columns = points.reshape(int(max(counts[-1], 1)) + 1, -1, mesh.dimension)
        cells = cells[~_fit_columns(mesh, columns).ravel()[cells].all(axis=1)]
    location = locate(mesh, points)
    cells = cells[~np.isin(cells, location.outside).any(axis=1)]
    if not len(cells):
        low, high = extents[axis]
        raise config.error((*place, names[axis]), f"the slice misses {mesh.name}, which spans {low:.6g} to {high:.6g}")
    kept, cells = np.unique(cells, return_inverse=True)
    hits = np.isin(location.point, kept)
    inside = Location(
        np.searchsorted(kept, location.point[hits]), location.cell[hits], location.reference[hits], kept[:0]
    )
    in_fluid = choose_media(
        inside, problem.domain.model.fluid, [None] * len(kept), lambda _, cause: config.error(place, cause)
    )
    return View(points[kept], cells, split_by_medium(problem, inside, in_fluid))


def _fit_columns(mesh: Mesh, columns: Array) -> Array:
    """Bring points [height, column, axis] above the ground down onto it, and those below the bottom up. Gives which."""

    def inside(points: Array) -> Array:
        found = np.ones(points.shape[:-1], bool)
        found.flat[locate(mesh, points).outside] = False
        return found

    held = inside(columns)
    moved = np.zeros_like(held)
    for upwards in slice(None), slice(None, None, -1):
        points, first = columns[upwards], held[upwards].argmax(axis=0)
        short = np.flatnonzero(first)
        good, bad = points[first[short], short], points[first[short] - 1, short]
        for _ in range(10 if len(short) else 0):
            middle = (good + bad) / 2
            within = inside(middle)[:, None]
            good, bad = np.where(within, middle, good), np.where(within, bad, middle)
        beyond = np.arange(len(points))[:, None] < first[short]
        points[:, short] = np.where(beyond[..., None], good, points[:, short])
        moved[upwards][:, short] |= beyond
    return moved

"""The points and straight-sided cells on which snapshots and maps show the field, and how it is read there."""

from dataclasses import dataclass

import numpy as np

from sem.arrays import Array
from sem.config.schema import Config
from sem.discretization.field import Field
from sem.discretization.interpolation import Sites, split_by_medium
from sem.discretization.problem import Problem
from sem.mesh.box import box_mesh
from sem.mesh.lattice import face_points, flatten, lattice
from sem.mesh.mesh import Mesh
from sem.placement.placer import choose_media
from sem.space import geometry
from sem.space.global_numbering import GlobalNumbering, point_columns
from sem.space.location import Location, locate

MAX_SLICE_POINTS = 20_000_000


@dataclass(frozen=True, eq=False)
class View:
    """The `count` points [point, axis] of a snapshot or map, and the cells between them.

    Only the root rank is sure to have the points and cells.
    """

    count: int
    points: Array
    cells: Array
    """The points of each cell, as [cell, corner] in lattice order."""
    sites: list[Sites]
    """The sites at which each field is read."""


def snapshot_view(config: Config, index: int, problem: Problem) -> View:
    """Return the view of `config.output.snapshots[index]`: a slice, the ground's surface or the whole volume."""
    kind = config.output.snapshots[index].type
    mesh = problem.domain.mesh
    if kind == "slice":
        return _slice_view(config, index, problem)
    if kind == "surface":
        return surface_view(config, problem)
    all_points = np.arange((problem.domain.degree + 1) ** mesh.dimension)
    return _grid_view(
        problem, np.arange(len(mesh.cells)), np.broadcast_to(all_points, (len(mesh.cells), len(all_points)))
    )


def surface_view(config: Config, problem: Problem) -> View:
    """Return the view of the GLL points on the ground; see `Domain.ground`."""
    domain = problem.domain
    cells, faces = domain.ground()
    if not len(cells):
        raise config.error(("output",), f"{domain.mesh.name} has no top surface to map")
    return _grid_view(problem, cells, face_points(domain.mesh.dimension, domain.degree + 1)[faces])


def _grid_view(problem: Problem, cells: Array, points: Array) -> View:
    """Return the view of the GLL `points` [cell, point] of some cells, which needs interpolation only where they hang.

    Each row of `points` is a whole cell or one face. A fluid-solid interface is shown on both its sides.
    """
    domain = problem.domain
    count = 0
    mesh = problem.domain.mesh
    topology = domain.topology.untied
    degree = domain.degree
    rank = round(np.log(points.shape[1]) / np.log(domain.degree + 1))
    corners = flatten(lattice(rank, degree)[:, None] + lattice(rank, 2), degree + 1)
    places = [np.zeros((0, mesh.dimension))]
    small_cells = [np.zeros((0, 2**rank), int)]
    sites = []
    for field in problem.fields:
        rows = np.flatnonzero(field.physics.cells[cells])
        whole = rank == mesh.dimension
        columns = np.arange(3**rank)[None] if whole else point_columns(mesh.dimension, degree)[points[rows]]
        identities = GlobalNumbering(topology, degree, cells[rows], columns)
        # A point is read in the first cell that has it, on whichever rank.
        firsts = np.full(topology.entity_count, len(cells))
        for column in columns.T:
            np.minimum.at(firsts, topology.entities[cells[rows], column], rows)
        rows = rows if problem.ranks.is_root else rows[field.has_cell[cells[rows]]]
        numbers = np.take_along_axis(identities.of(cells[rows]), points[rows], axis=1)
        entities = topology.entities[cells[rows, None], point_columns(mesh.dimension, degree)[points[rows]]]
        new = firsts[entities] == rows[:, None]
        if problem.ranks.is_root:
            places.append(_positions(field, cells[rows], points[rows], numbers, identities.count))
            small_cells.append(count + numbers[:, corners].reshape(-1, 2**rank))
        row, point = np.nonzero(new & field.has_cell[cells[rows], None])
        order = np.argsort(numbers[row, point], kind="stable")
        row, point = row[order], point[order]
        sites.append(_grid_sites(field, cells[rows[row]], points[rows[row], point], count + numbers[row, point]))
        count += identities.count
    return View(count, np.concatenate(places), np.concatenate(small_cells), sites)


def _positions(field: Field, cells: Array, points: Array, numbers: Array, count: int) -> Array:
    """Return the coordinates [number, axis] of the GLL `points` of some cells, placed by their `numbers`."""
    positions = np.empty((count, field.mesh.dimension))
    size = 1024
    for piece in (slice(start, start + size) for start in range(0, len(cells), size)):
        places = geometry.positions(field.mesh, cells[piece], field.degree)
        positions[numbers[piece]] = np.moveaxis(np.take_along_axis(places, points[None, piece], axis=2), 0, -1)
    return positions


def _grid_sites(field: Field, cells: Array, points: Array, numbers: Array) -> Sites:
    """Return the sites that are one GLL point of each cell, and have these `numbers` in the view."""
    hits = np.arange(len(cells)), cells, geometry.grid_points(field.mesh.dimension, field.degree)[points]
    return Sites(
        field, numbers, *hits, np.ones(len(cells)), np.where(field.hangs(cells, points), -1, field.nodes(cells, points))
    )


def _slice_view(config: Config, index: int, problem: Problem) -> View:
    """Return the view of a regular grid on a plane, without the cells that reach outside the mesh."""
    series = config.output.snapshots[index]
    mesh = problem.domain.mesh
    place = ("output", "snapshots", index)
    names = "xyz" if mesh.dimension == 3 else "xz"
    axis = next(n for n, name in enumerate(names) if getattr(series, name) is not None)
    used = mesh.points[np.unique(mesh.cells)]
    extents = np.stack([used.min(axis=0), used.max(axis=0)], axis=1)
    across = np.delete(extents, axis, axis=0)
    spacing = series.spacing or 2 * problem.length / problem.domain.degree
    counts = np.ceil(np.ptp(across, axis=1) / spacing - 1e-6)
    if np.prod(counts + 1) > MAX_SLICE_POINTS:
        cause = (
            f"a spacing of {spacing:.3g} m makes {np.prod(counts + 1):.3g} points; the limit is {MAX_SLICE_POINTS:,}"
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
    return View(len(kept), points[kept], cells, split_by_medium(problem, inside, in_fluid))


def _fit_columns(mesh: Mesh, columns: Array) -> Array:
    """Move the points [height, column, axis] above the mesh down onto its top, and those below it up onto its bottom.

    They are changed in place, and the result is a mask of those that moved.
    """

    def inside(points: Array) -> Array:
        is_inside = np.ones(points.shape[:-1], bool)
        is_inside.flat[locate(mesh, points).outside] = False
        return is_inside

    in_mesh = inside(columns)
    moved = np.zeros_like(in_mesh)
    for upwards in slice(None), slice(None, None, -1):
        points = columns[upwards]
        first = in_mesh[upwards].argmax(axis=0)
        short = np.flatnonzero(first)
        good = points[first[short], short]
        bad = points[first[short] - 1, short]
        for _ in range(10 if len(short) else 0):
            middle = (good + bad) / 2
            within = inside(middle)[:, None]
            good, bad = np.where(within, middle, good), np.where(within, bad, middle)
        beyond = np.arange(len(points))[:, None] < first[short]
        points[:, short] = np.where(beyond[..., None], good, points[:, short])
        moved[upwards][:, short] |= beyond
    return moved

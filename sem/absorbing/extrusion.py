"""Extrude the layer's cells from the absorbing faces.

The sides are extruded one after another. The flank of a new layer takes the condition of the faces that it continues.
So the next side is extruded from that flank too, which fills the edges and corners.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from sem.absorbing.extended_mesh import ExtendedMesh
from sem.absorbing.sides import MIN_OUTWARD, Side
from sem.arrays import Array
from sem.mesh.basis import gll_points
from sem.mesh.hanging import middles
from sem.mesh.lattice import face_points, flatten, lattice
from sem.mesh.surface import dot, face_rings, vector_areas
from sem.mesh.topology import build_topology
from sem.model.boundaries import CONDITIONS, Boundaries

CELL, FACE, CONDITION, SIDE = range(4)
"""These are the columns of a table of outer faces."""


def extrude(body: ExtendedMesh, sides: list[Side], sizes: list[Array], outermost: str) -> ExtendedMesh:
    """Return the mesh with a layer behind each of the `sides`.

    `sizes` holds the thicknesses of each side's cells in metres, from the inside outwards. `outermost` is the boundary
    condition at the far end of the layer.
    """
    boundaries = body.boundaries
    outer = np.column_stack(
        [boundaries.cells, boundaries.faces, boundaries.conditions, np.full(len(boundaries.cells), -1)]
    )
    for index, side in enumerate(sides):
        outer[side.faces, SIDE] = index
    for index, side in enumerate(sides):
        rows = np.flatnonzero(outer[:, SIDE] == index)
        ring = body.mesh.points[_points(body, outer[rows], face_rings(body.mesh.dimension, body.mesh.order + 1)).T]
        areas = vector_areas(ring)
        directions = side.outward(ring.mean(axis=0))
        leaving = dot(areas, directions) > 0.5 * MIN_OUTWARD * np.sqrt(dot(areas, areas) * dot(directions, directions))
        rows = rows[leaving]  # not so the flank in a concave corner, which stays unreached

        count = len(body.mesh.cells)
        layers = len(sizes[index])
        rim, flank, beside = _rim(body, outer, rows)
        flanks = np.tile(outer[beside], (layers, 1, 1))
        flanks[..., CELL], flanks[..., FACE] = count + len(rows) * np.arange(layers)[:, None] + rim, flank
        body = _grow(body, outer[rows], index, side, sizes[index])
        outer[rows, CELL] = count + len(rows) * (layers - 1) + np.arange(len(rows))
        outer[rows, CONDITION:] = CONDITIONS.index(outermost), -1
        outer = np.concatenate([outer, flanks.reshape(-1, 4)])
    boundaries = Boundaries(outer[:, CELL], outer[:, FACE], outer[:, CONDITION], np.zeros(0), {})
    coordinates = body.coordinates - body.coordinates.min(axis=0)
    return replace(body, topology=build_topology(body.mesh), coordinates=coordinates, boundaries=boundaries)


def _points(body: ExtendedMesh, faces: Array, table: Array) -> Array:
    """Return the indices of the mesh's points that `table[face]` picks from the cell of each outer face."""
    return body.mesh.cells[faces[:, CELL].reshape(-1, *[1] * (table.ndim - 1)), table[faces[:, FACE]]]


@cache
def _edges(dimension: int, size: int) -> tuple[Array, Array]:
    """Return two tables of the edges of the faces of a cell with `size` points along each axis.

    The first, [face, edge], holds the cell's other face at each edge. The second, [face, edge, end], holds the lattice
    points at the edge's ends.
    """
    points = face_points(dimension, size)
    others = np.array(
        [[other for other in range(len(points)) if other // 2 != face // 2] for face in range(len(points))]
    )
    ends = [[np.intersect1d(points[face], points[other])[[0, -1]] for other in row] for face, row in enumerate(others)]
    return others, np.array(ends)


def _rim(body: ExtendedMesh, outer: Array, rows: Array) -> tuple[Array, Array, Array]:
    """Find the edges at which the set of outer faces `rows` ends.

    For each such edge, return the index into `rows` of its face, the same cell's other face at that edge, and the row
    of `outer` that lies beyond the edge.
    """
    others, ends = _edges(body.mesh.dimension, body.mesh.order + 1)
    corners = _points(body, outer, ends).astype(np.int64)
    keys = corners.min(axis=2) * len(body.mesh.points) + corners.max(axis=2)
    # Where nodes hang, each half of a coarse edge counts as half of that edge.
    shares = np.ones(keys.shape)
    middle = middles(body.mesh.points, corners.reshape(-1, 2), corners)
    split = (middle >= 0) & (corners[..., 0] != corners[..., 1])
    halves = np.sort(np.stack(np.broadcast_arrays(corners[split], middle[split, None]), axis=-1)).reshape(-1, 2)
    is_half, which = _look_up(keys, halves[:, 0] * len(body.mesh.points) + halves[:, 1])
    keys[is_half] = keys[split][which[is_half] // 2]
    shares[is_half] = 0.5
    inverse = np.unique(keys[rows].ravel(), return_inverse=True)[1]
    rim, edge = np.nonzero(np.bincount(inverse, shares[rows].ravel())[inverse].reshape(len(rows), -1) <= 1)
    wanted = keys[rows[rim], edge]
    keys[rows] = -1
    beside = _look_up(wanted, keys.ravel())[1] // keys.shape[1]
    return rim, others[outer[rows[rim], FACE], edge], beside


def _look_up(wanted: Array, known: Array) -> tuple[Array, Array]:
    """Return whether each of `wanted` is among `known`, and if so an index at which it is."""
    known = np.append(known, np.iinfo(known.dtype).max)
    order = np.argsort(known)
    places = order[np.searchsorted(known, wanted, sorter=order)]
    return known[places] == wanted, places


def _grow(body: ExtendedMesh, faces: Array, index: int, side: Side, sizes: Array) -> ExtendedMesh:
    """Return the mesh with cells of the thicknesses `sizes` extruded from the `faces` of the side number `index`."""
    mesh = body.mesh
    size = body.mesh.order + 1
    cells = faces[:, CELL]
    axes = faces[:, FACE] // 2
    high = faces[:, FACE] % 2
    base, columns = np.unique(_points(body, faces, face_points(mesh.dimension, size)), return_inverse=True)
    edges = np.cumsum([0, *sizes])
    point_depths = (edges[:-1, None] + sizes[:, None] * (1 + gll_points(mesh.order)[1:]) / 2).ravel()
    points = mesh.points[base] + point_depths[:, None, None] * side.outward(mesh.points[base])
    numbers = np.vstack([base, len(mesh.points) + np.arange(points[..., 0].size).reshape(len(point_depths), -1)])

    cell_lattice = lattice(mesh.dimension, size)
    across = np.array([flatten(np.delete(cell_lattice, axis, axis=1), size) for axis in range(mesh.dimension)])[axes]
    along = np.where(high[:, None], cell_lattice.T[axes], mesh.order - cell_lattice.T[axes])
    layers = np.arange(len(sizes))[:, None]
    new_cells = numbers[
        along + mesh.order * layers[..., None], np.take_along_axis(columns.reshape(len(faces), -1), across, 1)
    ]

    def extended(values: Array, on_axis: Array | int | None = None) -> Array:
        """Append the values of the new cells: those of their origins, but with `on_axis` along the outward axis."""
        new = np.repeat(values[cells][None], len(sizes), axis=0)
        if on_axis is not None:
            new[:, np.arange(len(cells)), axes] = on_axis
        return np.concatenate([values, new.reshape(-1, *values.shape[1:])])

    return replace(
        body,
        mesh=replace(
            mesh,
            points=np.concatenate([mesh.points, points.reshape(-1, mesh.dimension)]),
            cells=np.concatenate([mesh.cells, new_cells.reshape(-1, len(cell_lattice)).astype(mesh.cells.dtype)]),
        ),
        coordinates=extended(body.coordinates, body.coordinates[cells, axes] + (2 * high - 1) * (layers + 1)),
        origins=extended(body.origins),
        ends=extended(body.ends, 2 * high - 1),
        sides=extended(body.sides, index),
        depths=extended(body.depths, edges[np.stack([layers + 1 - high, layers + high], axis=-1)]),
    )

"""The points and cells of a planned mesh."""

import math

import numpy as np

from sem.arrays import Array, offsets
from sem.mesh.lattice import lattice
from sem.mesh.mesh import Mesh
from sem.meshing.rows.planning import Counts, Slab
from sem.meshing.rows.templates import INNER

MIN_ROOM = 0.4
"""Terrain may squeeze the upper elements of a transition to this fraction of their height."""


def assemble(slabs: list[Slab], nodes: Array, surfaces: Array, regions: list[str | None]) -> tuple[Mesh, list[Slab]]:
    """Build the mesh slab by slab, and return it with the transitions that are too rough to use.

    `nodes` [horizontal axis, ...] is the lattice at the top, and `surfaces` [surface, ...] holds the heights on it.
    """
    points: list[Array] = []
    total = 0

    def add(sheet: Array) -> Array:
        """Add the points [axis, ...] to the mesh, and return their numbers, which run fastest along x."""
        nonlocal total
        points.append(sheet.T.reshape(-1, len(sheet)))
        total += len(points[-1])
        return np.arange(total - len(points[-1]), total, dtype=np.int32).reshape(sheet.shape[:0:-1]).T

    def sheet_at(band: int, level: float, counts: Counts) -> Array:
        picks = [slice(None, None, finest // count) for finest, count in zip(slabs[0].counts, counts, strict=True)]
        top, bottom = surfaces[band : band + 2, *picks]
        return np.array([*nodes[:, *picks], bottom if level == 1 else top + level * (bottom - top)])

    cells, rough = [], []
    upper = sheet_at(0, 0, slabs[0].counts)
    above = add(upper)
    for slab in slabs:
        lower = sheet_at(slab.row.band, slab.row.end, slab.counts_below)
        below = add(lower)
        if slab.template is None:
            cells.append(_regular_cells(above, below))
        else:
            axis = slab.axis
            factor = slab.template.factor
            lines, places = slab.template.tile(slab.counts[axis])
            # The inner line ignores the top's wrinkles, which keeps the wide element below it convex.
            ceiling = _refined(upper[-1].take(np.arange(0, slab.counts[axis] + 1, factor), axis), axis, factor)
            heights = ceiling + (1 - slab.inner_share) * (_refined(lower[-1], axis, factor) - ceiling)
            if (upper[-1] - heights < MIN_ROOM * (ceiling - heights)).any():
                rough.append(slab)
            used = np.unique(places[lines == INNER])
            inner = np.zeros_like(above)
            inner.swapaxes(0, axis)[used] = add(np.array([*upper[:-1], heights]).take(used, axis + 1)).swapaxes(0, axis)
            numbers = np.array([above, inner, below.repeat(factor, axis).take(np.arange(above.shape[axis]), axis)])
            cells.append(_extruded(numbers.swapaxes(1, axis + 1)[lines, places], axis))
        upper, above = lower, below
    starts = offsets(np.array([len(slab_cells) for slab_cells in cells]))
    members: dict[str, list[Array]] = {}
    for slab, start, end in zip(slabs, starts, starts[1:], strict=False):
        if name := regions[slab.row.band]:
            members.setdefault(name, []).append(np.arange(start, end))
    groups = {name: np.concatenate(parts) for name, parts in members.items()}
    return Mesh(np.concatenate(points), np.concatenate(cells), groups, name="the generated mesh"), rough


def top_faces(mesh: Mesh, first: Slab) -> tuple[Array, Array]:
    """Return the cells at the top of the mesh, and the index of each one's top face.

    This relies on the top's points being numbered first.
    """
    upper = mesh.corners[: first.elements, 2 ** (mesh.dimension - 1) :]
    cells = np.flatnonzero(upper.max(axis=1) < math.prod(count + 1 for count in first.counts))
    return cells, np.full(len(cells), 2 * mesh.dimension - 1)


def _regular_cells(above: Array, below: Array) -> Array:
    """Return the corners [cell, corner] of the cells between two equal lattices of point numbers."""
    corners = [
        sheet[tuple(slice(1, None) if side else slice(-1) for side in corner)].T.ravel()
        for sheet in (below, above)
        for corner in lattice(above.ndim, 2)
    ]
    return np.stack(corners, axis=1)


def _extruded(quadrilaterals: Array, axis: int) -> Array:
    """Return cells from a template's [quadrilateral, corner] along `axis`.

    In 3-D, a third index runs along the other horizontal axis, and the quadrilaterals are extruded along it.
    """
    if quadrilaterals.ndim == 2:
        return quadrilaterals
    sides = quadrilaterals[..., :-1], quadrilaterals[..., 1:]
    corners = [sides[corner[1 - axis]][:, corner[axis] + 2 * corner[2]].ravel() for corner in lattice(3, 2)]
    return np.stack(corners, axis=1)


def _refined(values: Array, axis: int, factor: int) -> Array:
    """Interpolate nodal values linearly to `factor` times as many cells along `axis`."""
    values = values.swapaxes(axis, -1)
    between = values[..., :-1, None] + np.diff(values)[..., None] * (np.arange(factor) / factor)
    return np.concatenate([between.reshape(*values.shape[:-1], -1), values[..., -1:]], axis=-1).swapaxes(axis, -1)

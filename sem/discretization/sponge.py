"""The lines of nodes that lead out through a graded layer."""

from collections.abc import Callable

import numpy as np

from sem.absorbing.extended_mesh import ExtendedMesh
from sem.absorbing.sponge import SpongeLayer
from sem.arrays import Array
from sem.backends.interface import SpongeLines
from sem.mesh.lattice import face_points
from sem.model.materials import Model


def sponge_lines(
    body: ExtendedMesh,
    graded: SpongeLayer,
    model: Model,
    own: Array,
    nodes_of: Callable[[Array, Array], Array],
    moving: Array,
    length: float,
    most_rate: float,
) -> list[list[SpongeLines]]:
    """Those in the `own` cells, in passes within which no two share a node. `most_rate` is per second."""
    size = graded.degree + 1
    passes = list[tuple[Array, list[SpongeLines]]]()
    for side, sizes in enumerate(graded.sizes):
        crossed = (body.sides == side).any(axis=1)
        free = next((entry for entry in passes if not (entry[0] & crossed).any()), None)
        if free is None:
            passes.append(free := (np.zeros_like(crossed), []))
        free[0][crossed] = True
        cells, axes = np.nonzero((body.sides == side) & (body.depths.min(axis=2) == 0) & own[:, None])
        if not len(cells):
            continue
        faces = 2 * axes + (body.ends[cells, axes] > 0)
        inner = face_points(body.mesh.dimension, size)[faces ^ 1]
        starts, first, line = np.unique(nodes_of(cells[:, None], inner).ravel(), return_index=True, return_inverse=True)
        speeds = np.zeros(len(starts))
        np.maximum.at(
            speeds, line, np.repeat(np.sqrt(model.speed_limits(body.origins[cells]).prod(axis=0)), inner.shape[1])
        )

        row = first // inner.shape[1]
        # In a corner, the sides' friction adds up.
        speeds = np.minimum(speeds, most_rate / graded.fastest_rate(side) / (body.sides[cells[row]] >= 0).sum(axis=1))
        points = inner.ravel()[first, None] + (body.ends[cells, axes] * size**axes)[row, None] * np.arange(1, size)
        levels = []
        for _ in sizes:
            levels.append(nodes_of(cells[row, None], points))
            cells = body.topology.neighbours[cells, faces]
        nodes = np.concatenate(levels, axis=1)
        kept = moving[nodes].all(axis=1)

        if kept.any():
            free[1].append(SpongeLines(nodes[kept], speeds[kept], graded.sponge(side) * length))
    return [lines for _, lines in passes if lines]

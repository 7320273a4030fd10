"""The lines of nodes that lead outwards through a sponge layer, along which its damping acts."""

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
    design: SpongeLayer,
    model: Model,
    has_cell: Array,
    nodes_of: Callable[[Array, Array], Array],
    moving: Array,
    length: float,
    max_rate: float,
) -> list[list[SpongeLines]]:
    """Return the sponge's lines in the cells of the mask `has_cell`, grouped into passes.

    No two lines of one pass share a node. `nodes_of` gives the nodes at cells and GLL points, and a line is left out
    unless all its nodes are in the mask `moving`. `max_rate` caps the damping rate, in 1/s.
    """
    size = design.degree + 1
    passes = list[tuple[Array, list[SpongeLines]]]()
    for side, sizes in enumerate(design.sizes):
        crossed = (body.sides == side).any(axis=1)
        free_pass = next((entry for entry in passes if not (entry[0] & crossed).any()), None)
        if free_pass is None:
            passes.append(free_pass := (np.zeros_like(crossed), []))
        free_pass[0][crossed] = True
        cells, axes = np.nonzero((body.sides == side) & (body.depths.min(axis=2) == 0) & has_cell[:, None])
        if not len(cells):
            continue
        faces = 2 * axes + (body.ends[cells, axes] > 0)
        inner = face_points(body.mesh.dimension, size)[faces ^ 1]
        starts, first, line = np.unique(nodes_of(cells[:, None], inner).ravel(), return_index=True, return_inverse=True)
        speeds = np.zeros(len(starts))
        # The speed is the geometric mean of the slowest and the fastest one at the foot of the line.
        mean_speeds = np.sqrt(model.speed_limits(body.origins[cells]).prod(axis=0))
        np.maximum.at(speeds, line, np.repeat(mean_speeds, inner.shape[1]))

        row = first // inner.shape[1]
        # In a corner, the damping of the sides adds up.
        speeds = np.minimum(speeds, max_rate / design.fastest_rate(side) / (body.sides[cells[row]] >= 0).sum(axis=1))
        points = inner.ravel()[first, None] + (body.ends[cells, axes] * size**axes)[row, None] * np.arange(1, size)
        nodes_by_depth = []
        for _ in sizes:
            nodes_by_depth.append(nodes_of(cells[row, None], points))
            cells = body.topology.neighbours[cells, faces]
        nodes = np.concatenate(nodes_by_depth, axis=1)
        kept = moving[nodes].all(axis=1)

        if kept.any():
            free_pass[1].append(SpongeLines(nodes[kept], speeds[kept], design.sponge(side) * length))
    return [lines for _, lines in passes if lines]

"""A PML that is already part of the user's mesh, as a marked region."""

from dataclasses import replace

import numpy as np

from sem.absorbing.extended_mesh import ExtendedMesh
from sem.absorbing.sides import Side
from sem.arrays import Array
from sem.mesh.topology import face_columns
from sem.model.boundaries import CONDITIONS
from sem.space import geometry

MAX_UNEVEN = 0.06
"""A cell's thickness may differ by this fraction from the median of its layer of cells.

That lets the layers follow gentle topography. With rougher ones, the PML's stretch would not match.
"""


def adopt(body: ExtendedMesh, sides: list[Side], region: Array) -> ExtendedMesh | None:
    """Return the mesh with the cells of `region` as its PML.

    The result is None unless the region consists of layers of cells of uniform thickness, two or more behind every
    side, and of nothing else. None of them may have hanging nodes.
    """
    marked = np.zeros(len(body.mesh.cells) + 1, bool)  # the last stands for outside
    marked[region] = True
    owners = body.sides.copy()
    depths = body.depths.copy()
    conditions = body.boundaries.conditions.copy()
    face_entities = body.topology.entities[:, face_columns(body.mesh.dimension)]
    for index, side in enumerate(sides):
        cells = body.boundaries.cells[side.faces]
        faces = body.boundaries.faces[side.faces]
        layers = []
        while marked[cells].all():
            thicknesses = geometry.thicknesses(body.mesh, cells, faces)
            layers.append((cells, faces, np.median(thicknesses)))
            if np.abs(thicknesses / layers[-1][2] - 1).max() > MAX_UNEVEN or body.topology.halves[cells].any():
                return None
            behind = face_entities[cells, faces ^ 1]
            cells = body.topology.neighbours[cells, faces ^ 1]
            faces = (face_entities[cells] == behind[:, None]).argmax(axis=1)
        if len(layers) < 2 or (cells < 0).any():
            return None
        depth = 0.0
        for cells, faces, thickness in reversed(layers):
            owners[cells, faces // 2] = index
            depths[cells, faces // 2, faces % 2], depths[cells, faces // 2, 1 - faces % 2] = depth + thickness, depth
            depth += thickness
        conditions[side.faces] = CONDITIONS.index("held")
    body = replace(body, sides=owners, depths=depths, boundaries=replace(body.boundaries, conditions=conditions))
    return body if (body.in_layer == marked[:-1]).all() else None

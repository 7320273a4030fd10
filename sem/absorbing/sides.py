"""The absorbing faces, grouped into smooth sides, and the way out from each."""

from dataclasses import dataclass

import numpy as np

from sem.arrays import Array
from sem.mesh.outline import CREASE
from sem.mesh.surface import OuterSurface, connected_parts, dot
from sem.model.boundaries import CONDITIONS, Boundaries

CORNER = np.cos(np.radians(50))
"""A blunter corner of the walls would fill with skewed cells, so the layer fans out around it instead."""
MIN_OUTWARD = 0.2
"""The cosine between a face's normal and a direction that can still grow a layer from it."""
MAX_SIDES = 24
FLAT = 1e-4


@dataclass(frozen=True, eq=False)
class Side:
    faces: Array
    """Indices into the outer faces."""
    heading: Array
    """Out of a point x, the layer grows along `heading + spread * x`."""
    spread: Array
    square: bool
    """Whether it is a plane that the layer leaves at right angles."""

    def outward(self, points: Array) -> Array:
        return self.heading + self.spread * points


def find_sides(surface: OuterSurface, boundaries: Boundaries) -> list[Side]:
    """Faces that no layer can grow from, such as those of a cavity, are left out."""
    absorbing = boundaries.conditions == CONDITIONS.index("absorbing")
    joints = surface.joints[:, absorbing[surface.joints].all(axis=0)]
    cosines = dot(*surface.normals[joints])
    apart = np.not_equal(*surface.cell[joints])
    part = boundaries.parts[joints]
    walls = boundaries.parts == 1
    joined = (apart & (cosines > CREASE)) | ((part[0] == part[1]) & (~walls[joints[0]] | (apart & (cosines > CORNER))))
    labels = connected_parts(len(absorbing), *joints[:, joined])
    if len(np.unique(labels[absorbing])) > MAX_SIDES:
        labels = connected_parts(len(absorbing), *joints)  # rough walls, which may still be round as a whole
    present, counts = np.unique(labels[absorbing], return_counts=True)
    sides = (
        _side(surface, np.flatnonzero(labels == label), walls) for label in present[np.argsort(-counts)][:MAX_SIDES]
    )
    # Walls come first, so that what lies under them is their own material.
    return sorted(filter(None, sides), key=lambda side: (not walls[side.faces].all(), side.faces[0]))


def _side(surface: OuterSurface, faces: Array, walls: Array) -> Side | None:
    normals = surface.normals[faces]
    centres = surface.centres[faces]
    areas = surface.areas[faces]
    mean = areas @ normals / areas.sum()
    middle = np.average(surface.centres, axis=0, weights=surface.areas)
    whole = np.ones(len(mean))
    level = np.append(whole[1:], 0)
    upright = np.append(0 * whole[1:], 1)
    # Layers of rock and the ground go on level behind a wall, and straight down below the bottom.
    choices = [(mean * level, 0 * whole) if walls[faces].all() else (mean * upright, 0 * whole), (mean, 0 * whole)]
    lid = np.append(middle[:-1], centres[:, -1].max())
    choices += [(-middle * level, level), (-lid, whole), (-middle, whole)]
    for least, tried in (0.5, choices[:1]), (0.7, choices), (MIN_OUTWARD, choices):
        for heading, spread in tried:
            directions = heading + spread * centres
            lengths = np.linalg.norm(directions, axis=1)
            if (dot(directions, normals) > least * lengths + 1e-9).all():
                square = not spread.any() and np.abs(directions / lengths[:, None] - normals).max() < FLAT
                return Side(faces, heading / lengths.mean(), spread / lengths.mean(), bool(square))
    return None

"""The absorbing faces, grouped into smooth sides, and the outward direction of each side."""

from dataclasses import dataclass

import numpy as np

from sem.arrays import Array
from sem.mesh.outline import CREASE
from sem.mesh.surface import OuterSurface, connected_parts, dot
from sem.model.boundaries import CONDITIONS, Boundaries

CORNER = np.cos(np.radians(50))
"""Walls whose normals have a cosine above this are one side, whose layer fans out around their corner.

As two sides, they would fill so blunt a corner with skewed cells.
"""
MIN_OUTWARD = 0.2
"""This is the least cosine between a face's normal and a direction in which a layer can be extruded from it."""
MAX_SIDES = 24
FLAT = 1e-4
"""This is the tolerance on unit vectors within which they count as parallel or at right angles."""


@dataclass(frozen=True, eq=False)
class Side:
    """A connected set of absorbing faces from which one layer is extruded."""

    faces: Array
    """These are indices into the outer faces."""
    heading: Array
    """From a point x, the layer is extruded along `heading + spread * x`."""
    spread: Array
    """This is zero for a parallel extrusion. Otherwise the layer fans out along the axes where it is not zero."""
    square: bool
    """Whether the side is a plane that the layer leaves at right angles."""

    def outward(self, points: Array) -> Array:
        """Return the direction of extrusion at `points` [point, axis]. Its mean length over the side is one."""
        return self.heading + self.spread * points


def find_sides(surface: OuterSurface, boundaries: Boundaries) -> list[Side]:
    """Group the absorbing faces into sides. Those that cannot be extruded, as in a cavity, are left out."""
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
    """Return these faces as a side, with the first direction of extrusion that leaves them all, or None."""
    normals = surface.normals[faces]
    centres = surface.centres[faces]
    areas = surface.areas[faces]
    mean = areas @ normals / areas.sum()
    middle = np.average(surface.centres, axis=0, weights=surface.areas)
    all_axes = np.ones(len(mean))
    horizontal = np.append(all_axes[1:], 0)
    vertical = np.append(0 * all_axes[1:], 1)
    # Strata and the ground continue horizontally behind a wall, and straight down below the bottom.
    preferred = mean * horizontal if walls[faces].all() else mean * vertical
    choices = [(preferred, 0 * all_axes), (mean, 0 * all_axes)]
    lid = np.append(middle[:-1], centres[:, -1].max())
    choices += [(-middle * horizontal, horizontal), (-lid, all_axes), (-middle, all_axes)]
    for min_cosine, tried in (0.5, choices[:1]), (0.7, choices), (MIN_OUTWARD, choices):
        for heading, spread in tried:
            directions = heading + spread * centres
            lengths = np.linalg.norm(directions, axis=1)
            if (dot(directions, normals) > min_cosine * lengths + 1e-9).all():
                square = not spread.any() and np.abs(directions / lengths[:, None] - normals).max() < FLAT
                return Side(faces, heading / lengths.mean(), spread / lengths.mean(), bool(square))
    return None

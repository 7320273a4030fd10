"""The floor of the water as it is meshed, and as it was given.

The mesher samples a surface only at its nodes. So a point on the given floor lies a little above or below the meshed
one, and a point above it is in the water, which moves quite unlike the ground.
"""

from functools import cached_property

import numpy as np

from sem.arrays import Array
from sem.discretization.domain import Domain
from sem.io.terrain.area import Area, find_area
from sem.mesh.lattice import face_points
from sem.meshing.levels import Levels
from sem.space.ground import GroundSurface

ROUNDING = 2e-4
"""Heights that differ by less than this fraction of a floor element's width count as equal, since files round them."""
CLOSE = 0.01
"""A point less than this fraction of a floor element's width above the floor may be meant to stand on it."""
MIN_UPWARD = 0.1
"""A face whose unit normal has a smaller z is a wall or a ceiling."""
MAX_NODES_COMPARED = 1000


class SeaFloor:
    """The heights in m of the meshed and of the given sea floor.

    Heights are NaN where there is no floor. `horizontal` is always [point, horizontal axis].
    """

    def __init__(self, domain: Domain, cells: Array, faces: Array, corners: Array) -> None:
        """The floor consists of one face of each cell, whose `corners` are [face, corner, axis]."""
        self._domain, self._corners = domain, corners
        self._surface = GroundSurface(domain.mesh, cells, faces)
        self._width = float(np.median(np.ptp(corners[..., :-1], axis=1).max(axis=1)))
        self.rounding = ROUNDING * self._width

    def meshed(self, horizontal: Array) -> Array:
        return self._surface.heights(horizontal)

    def given(self, horizontal: Array) -> Array:
        """Return the heights of the given floor, or of the meshed one if it is none of the mesher's surfaces."""
        if self._given_surface is None:
            return self.meshed(horizontal)
        levels, index, area = self._given_surface
        return levels.given_heights(area.at(area.fractions(horizontal.T).clip(0, 1)))[index]

    def mismatch(self, horizontal: Array) -> Array:
        """Return the most that the two floors differ within half an element of each point, plus the rounding."""
        worst = np.zeros(len(horizontal))
        if self._given_surface is not None:
            steps = np.indices((3,) * horizontal.shape[1]).reshape(horizontal.shape[1], -1).T - 1
            around = (horizontal + steps[:, None] * self._width / 2).reshape(-1, horizontal.shape[1])
            worst = np.nan_to_num(abs(self.given(around) - self.meshed(around))).reshape(len(steps), -1).max(axis=0)
        return worst + self.rounding

    def is_near(self, positions: Array) -> Array:
        """Return whether each point is near the meshed floor. For the others, the given floor need not be read."""
        asked = self._domain.model.config.mesh
        reach = self._width + sum(layer.least_thickness or 0 for layer in asked.layers or ())
        return np.asarray(abs(positions[:, -1] - self.meshed(positions[:, :-1])) <= reach)

    def is_just_above(self, positions: Array) -> Array:
        """Return whether each point, which is in the water or on the floor, may be meant to stand on the floor."""
        close = self.is_near(positions)
        if close.any():
            horizontal = positions[close, :-1]
            heights = positions[close, -1]
            close[close] = heights - self.given(horizontal) <= np.maximum(CLOSE * self._width, self._sag(horizontal))
        return close

    def _sag(self, horizontal: Array) -> Array:
        """Estimate how far the real floor may be from that of a mesh file, from how much the meshed one bends."""
        sag = np.zeros(len(horizontal))
        if self._given_surface is None:
            for step in self._width * np.eye(horizontal.shape[1]):
                bend = self.meshed(horizontal + step) + self.meshed(horizontal - step) - 2 * self.meshed(horizontal)
                sag += np.nan_to_num(abs(bend)) / 4  # twice the sag of a parabola's chord
        return sag

    @cached_property
    def _given_surface(self) -> tuple[Levels, int, Area] | None:
        """The mesher's surfaces, the index of the one that the floor's nodes lie on, and the mesh's extent."""
        config = self._domain.model.config
        if not config.mesh.extent:
            return None
        area = find_area(config, self._domain.geography)
        levels = Levels(config, area)
        nodes = self._corners[:: -(-len(self._corners) // MAX_NODES_COMPARED), 0]
        misses = abs(np.array(levels.heights(nodes.T[:-1])) - nodes[:, -1]).max(axis=1)
        return (levels, int(misses.argmin()), area) if misses.min() <= self.rounding else None


def find_sea_floor(domain: Domain) -> SeaFloor | None:
    """Return the faces of solid elements that have a fluid on top of them, or None if there are none."""
    mesh = domain.mesh
    fluid = domain.model.fluid
    if fluid.all() or not fluid.any():
        return None
    cells, faces = np.nonzero(~fluid[:, None] & np.append(fluid, False)[domain.topology.neighbours])
    corners = mesh.points[mesh.corners[cells[:, None], face_points(mesh.dimension, 2)[faces]]]
    if mesh.dimension == 2:
        normals = (corners[:, 1] - corners[:, 0])[:, ::-1] * [-1, 1]
    else:
        normals = np.cross(corners[:, 3] - corners[:, 0], corners[:, 2] - corners[:, 1])
    outwards = corners.mean(axis=1) - mesh.points[mesh.corners[cells]].mean(axis=1)
    upward = normals[:, -1] * np.sign((normals * outwards).sum(axis=1)) / np.linalg.norm(normals, axis=1)
    floor = upward > MIN_UPWARD
    return SeaFloor(domain, cells[floor], faces[floor], corners[floor]) if floor.any() else None

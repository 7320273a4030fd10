"""The wave speeds and ray paths from which the thickness of a layer follows."""

import math
from dataclasses import dataclass

import numpy as np

from sem.absorbing.sides import Side
from sem.acquisition.band import Band
from sem.arrays import Array

POINTS_PER_WAVELENGTH = 4.5
"""A layer's cells give the shortest wavelength this many GLL points. scripts/fit_pml.py measures its effect."""


@dataclass(frozen=True, eq=False)
class Needs:
    """What the layer behind one side has to absorb."""

    slowest: float
    """This is the slowest wave speed at the side, in m/s."""
    fastest: float
    """This is the fastest one."""
    skew: float
    """This is the sine of the widest angle between a wave's group velocity and its wave vector."""
    size: float
    """This is the median thickness of the mesh's cells at the side, in metres."""
    along: Array
    """This is how far each of some paths, from a source by way of the side to a receiver, runs along it, in metres."""
    towards: Array
    """This is how far each of those paths runs towards the side and back, in metres."""
    finest: float = math.inf
    """On a mesh that was made to a tolerance, this is the thickness of the cells that carry the slowest wave."""

    def resolving_size(self, band: Band, degree: int) -> float:
        """Return the cell size, in metres, that carries the shortest wavelength with `POINTS_PER_WAVELENGTH`.

        It is at least half the size of the mesh's cells, even if those are far too coarse for that wavelength.
        """
        return min(max(degree * self.slowest / (POINTS_PER_WAVELENGTH * band.high), self.size / 2), self.finest)


def _spread_out(points: Array, heading: Array) -> Array:
    """Thin the points [point, axis] to a few hundred that stand for all.

    These are the one nearest the side in each box of a coarse grid, and the outermost along each axis.
    """
    low = points.min(axis=0)
    boxes = 16 if points.shape[1] == 2 else 7
    box_numbers = np.floor((points - low) / (1.001 * np.ptp(points, axis=0) + 1e-300) * boxes) @ boxes ** np.arange(
        len(low)
    )
    order = np.argsort(-points @ heading, kind="stable")
    nearest = order[np.unique(box_numbers[order], return_index=True)[1]]
    return points[np.concatenate([nearest, points.argmin(axis=0), points.argmax(axis=0)])]


def glancing_paths(side: Side, corners: Array, sources: Array, receivers: Array) -> tuple[Array, Array]:
    """Return `Needs.along` and `Needs.towards`, from the corners [cell, corner, axis] of the side's cells."""
    ends = [_spread_out(points, side.heading) for points in (sources, receivers if len(receivers) else sources)]
    if side.spread.any():
        wall = corners.reshape(-1, corners.shape[-1])[:: math.ceil(corners[..., 0].size / 2000)]
        distances = [np.linalg.norm(points[:, None] - wall, axis=2).min(axis=1) for points in ends]
    else:
        plane_offset = np.median((corners @ side.heading).max(axis=1))
        distances = [np.maximum(plane_offset - points @ side.heading, 0) for points in ends]
    squares = ((ends[0][:, None] - ends[1]) ** 2).sum(axis=2) - (distances[0][:, None] - distances[1]) ** 2
    return np.sqrt(np.maximum(squares, 0)).ravel(), (distances[0][:, None] + distances[1]).ravel()

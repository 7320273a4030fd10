"""What the thickness of a layer follows from."""

import math
from dataclasses import dataclass

import numpy as np

from sem.absorbing.sides import Side
from sem.acquisition.band import Band
from sem.arrays import Array


@dataclass(frozen=True, eq=False)
class Needs:
    """Those of one side."""

    slowest: float
    fastest: float
    skew: float
    """The sine of the widest angle between a wave's energy flow and its normal."""
    size: float
    """The usual thickness of the mesh's cells there."""
    along: Array
    """For some paths from a source to the side and on to a receiver: how far they run along it."""
    towards: Array
    """And how far towards it and back."""

    def resolving_size(self, band: Band, degree: int) -> float:
        """Cells of this size carry the shortest waves. A mesh that is far too coarse for them does not shrink it."""
        return max(degree * self.slowest / (4.5 * band.high), self.size / 2)


def _spread_out(points: Array, heading: Array) -> Array:
    """A few hundred that stand for all: in each box of a coarse grid the one nearest the side, and the outermost."""
    low = points.min(axis=0)
    boxes = 16 if points.shape[1] == 2 else 7
    places = np.floor((points - low) / (1.001 * np.ptp(points, axis=0) + 1e-300) * boxes) @ boxes ** np.arange(len(low))
    order = np.argsort(-points @ heading, kind="stable")
    nearest = order[np.unique(places[order], return_index=True)[1]]
    return points[np.concatenate([nearest, points.argmin(axis=0), points.argmax(axis=0)])]


def glancing_paths(side: Side, corners: Array, sources: Array, receivers: Array) -> tuple[Array, Array]:
    """`Needs.along` and `Needs.towards`, from the corners [cell, corner, axis] of the side's cells."""
    ends = [_spread_out(points, side.heading) for points in (sources, receivers if len(receivers) else sources)]
    if side.spread.any():
        wall = corners.reshape(-1, corners.shape[-1])[:: math.ceil(corners[..., 0].size / 2000)]
        gaps = [np.linalg.norm(points[:, None] - wall, axis=2).min(axis=1) for points in ends]
    else:
        level = np.median((corners @ side.heading).max(axis=1))
        gaps = [np.maximum(level - points @ side.heading, 0) for points in ends]
    squares = ((ends[0][:, None] - ends[1]) ** 2).sum(axis=2) - (gaps[0][:, None] - gaps[1]) ** 2
    return np.sqrt(np.maximum(squares, 0)).ravel(), (gaps[0][:, None] + gaps[1]).ravel()

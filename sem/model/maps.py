"""Degrees, and the height of the mesh's top, as rasters over x and y: both are too slow to work out at every point."""

import math

import numpy as np

from sem.arrays import Array
from sem.formats.conventions import METRES_PER_DEGREE
from sem.geography import Geography
from sem.mesh.lattice import face_points
from sem.mesh.mesh import Mesh
from sem.mesh.readers.files import MeshFault
from sem.model.holes import Rim
from sem.model.raster import Raster
from sem.space import geometry
from sem.space.ground import Surface

PROJECTION_ERROR = 0.1
"""In metres."""
MOST_PROJECTED = 2049
MOST_HEIGHTS = 1_000_000


def degrees_raster(geography: Geography, low: Array, high: Array, about: float) -> Raster:
    """Longitude and latitude over a box. The longitudes have no seam, and lie as near to `about` as they can."""
    middle = geography.to_degrees(*(low[:2] + high[:2]) / 2)[0]
    count = 9
    while count <= MOST_PROJECTED and np.isfinite(middle):
        x, y = np.linspace(low[:2] - 1, high[:2] + 1, count).T
        degrees = geography.to_degrees(*np.meshgrid(x, y))
        if not np.isfinite(degrees).all():
            break
        degrees[0] = (degrees[0] - middle + 180) % 360 - 180 + middle + 360 * round((about - middle) / 360)
        # Linear interpolation is off by an eighth of the second difference, along each axis.
        bends = sum(np.abs(np.diff(degrees, 2, axis)).max(axis=(1, 2)) for axis in (1, 2)) / 8
        error = METRES_PER_DEGREE * np.hypot(*bends * np.array([np.cos(np.radians(degrees[1])).max(), 1]))
        if error <= PROJECTION_ERROR or (count == MOST_PROJECTED and error < 1):
            return Raster([x, y, None], degrees[:, None])
        count = 2 * count - 1
    raise MeshFault("it is in degrees, and the mesh is too close to a pole or too far from the projection's middle")


def ground_raster(mesh: Mesh, degree: int, cells: Array, faces: Array) -> Raster:
    """The height of these faces. Where they form a lattice, as most tops do, it is exact at their grid points."""
    rank = mesh.dimension - 1
    for fineness in (degree, mesh.order) if mesh.order > 1 else (1,):
        on_faces = face_points(mesh.dimension, fineness + 1)[faces]
        plan = np.take_along_axis(geometry.positions(mesh, cells, fineness)[:-1], on_faces[None], 2)
        axes = [_distinct(each) for each in plan]
        if math.prod(map(len, axes)) <= min(MOST_HEIGHTS, 2 * plan[0].size):
            break
    else:
        spans = np.array([np.ptp(axis) for axis in axes])
        spacing = (spans.prod() / min(MOST_HEIGHTS, 16**rank * len(cells))) ** (1 / rank)
        axes = [np.linspace(axis[0], axis[-1], math.ceil(np.ptp(axis) / spacing) + 1) for axis in axes]
    grid = [each.ravel() for each in np.meshgrid(*axes)]
    heights = Surface(mesh, cells, faces).heights(np.column_stack(grid))
    raster = Raster([*axes, None, None][:3], heights.reshape(1, 1, -1, len(axes[0])))
    if (beyond := np.isnan(heights)).any():
        heights[beyond] = Rim(raster, 0, (1, 1, 1)).nearest([each[beyond] for each in grid])
    return raster


def _distinct(values: Array) -> Array:
    ordered = np.unique(values)
    return np.asarray(ordered[np.diff(ordered, prepend=-np.inf) > 1e-9 * np.ptp(ordered)])

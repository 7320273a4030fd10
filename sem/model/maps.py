"""A model's horizontal coordinates, and the height of the mesh's top, as rasters over the mesh's x and y.

Both are too slow to compute at every GLL point, so they are tabulated and interpolated.
"""

import math
from collections.abc import Callable

import numpy as np

from sem.arrays import Array
from sem.geography import METRES_PER_DEGREE, Geography
from sem.input_files import FileError
from sem.mesh.lattice import face_points
from sem.mesh.mesh import Mesh
from sem.raster import Raster
from sem.space import geometry
from sem.space.ground import GroundSurface

PROJECTION_ERROR = 0.1
LARGEST_PROJECTION_ERROR = 1.0
"""Both limit the error of interpolation, in metres. The second holds if the finest raster cannot reach the first."""
MAX_PROJECTED = 2049
MAX_HEIGHTS = 1_000_000


def degrees_raster(
    geography: Geography, low: Array, high: Array, about: float, projection: Callable[[Array], Array] = np.asarray
) -> Raster:
    """Tabulate longitude and latitude over the box from `low` to `high`.

    The longitudes have no jump of 360°, and lie as near to `about` as they can. The degrees are on WGS 84, unless a
    `projection` takes them from there to another datum or pole.
    """
    middle = projection(geography.to_degrees(*(low[:2] + high[:2]) / 2))[0]

    def convert(x: Array, y: Array) -> tuple[Array, Array]:
        degrees = projection(geography.to_degrees(x, y))
        degrees[0] = (degrees[0] - middle + 180) % 360 - 180 + middle + 360 * np.round((about - middle) / 360)
        return degrees, METRES_PER_DEGREE * np.array([np.cos(np.radians(degrees[1])).max(), 1])

    if raster := _tabulate(convert, low, high):
        return raster
    raise FileError("it is in degrees, and the mesh is too close to a pole or too far from the projection's middle")


def projected_raster(geography: Geography, low: Array, high: Array, projection: Callable[[Array], Array]) -> Raster:
    """Tabulate a model's own x and y over a box in the mesh. `projection` gives them in metres from degrees."""
    if raster := _tabulate(lambda x, y: (projection(geography.to_degrees(x, y)), np.ones(2)), low, high):
        return raster
    raise FileError("it covers none of the mesh, which lies beyond the reach of its projection; check `geography`")


def _tabulate(convert: Callable[[Array, Array], tuple[Array, Array]], low: Array, high: Array) -> Raster | None:
    """Refine a raster of two coordinates until it interpolates them well enough, or return None if it never does.

    `convert` gives the two coordinates at x and y, and the metres in one unit of each.
    """
    count = 9
    while count <= MAX_PROJECTED:
        x, y = np.linspace(low[:2] - 1, high[:2] + 1, count).T
        with np.errstate(invalid="ignore"):
            values, scales = convert(*np.meshgrid(x, y))
        if not np.isfinite(values).all():
            break
        # Linear interpolation is off by an eighth of the second difference, along each axis.
        axis_errors = sum(np.abs(np.diff(values, 2, axis)).max(axis=(1, 2)) for axis in (1, 2)) / 8
        error = np.hypot(*axis_errors * scales)
        if error <= PROJECTION_ERROR or (count == MAX_PROJECTED and error < LARGEST_PROJECTION_ERROR):
            return Raster([x, y, None], values[:, None])
        count = 2 * count - 1
    return None


def ground_raster(mesh: Mesh, degree: int, cells: Array, faces: Array) -> Raster:
    """Tabulate the height of these faces. It is exact at their GLL points if they form a lattice, as most do.

    On a mesh that was made to a tolerance, that is the lattice of the finest faces.
    """
    rank = mesh.dimension - 1
    for fineness in (degree, mesh.order) if mesh.order > 1 else (1,):
        on_faces = face_points(mesh.dimension, fineness + 1)[faces]
        plan = np.take_along_axis(geometry.positions(mesh, cells, fineness)[:-1], on_faces[None], 2)
        axes = [_distinct(coordinate) for coordinate in plan]
        if math.prod(map(len, axes)) <= min(MAX_HEIGHTS, (16 if mesh.tolerance else 2) * plan[0].size):
            break
    else:
        spans = np.array([np.ptp(axis) for axis in axes])
        spacing = (spans.prod() / min(MAX_HEIGHTS, 16**rank * len(cells))) ** (1 / rank)
        axes = [np.linspace(axis[0], axis[-1], math.ceil(np.ptp(axis) / spacing) + 1) for axis in axes]
    grid = [coordinate.ravel() for coordinate in np.meshgrid(*axes)]
    heights = GroundSurface(mesh, cells, faces).heights(np.column_stack(grid))
    raster = Raster([*axes, None, None][:3], heights.reshape(1, 1, -1, len(axes[0])))
    raster.fill_holes((1, 1, 1))
    return raster


def _distinct(values: Array) -> Array:
    """Return the values in rising order, without those that differ only by rounding."""
    ordered = np.unique(values)
    return np.asarray(ordered[np.diff(ordered, prepend=-np.inf) > 1e-9 * np.ptp(ordered)])

"""SPECFEM3D's positions: its projection, and depths below its approximate surface."""

import numpy as np
from scipy.spatial import KDTree

from sem.arrays import Array
from sem.io.acquisition.records import Where
from sem.mesh.faces import find_faces
from sem.mesh.lattice import face_points
from sem.space import geometry
from sem.space.ground import GroundSurface
from sem.specfem.case import DEGREE, SpecfemCase
from sem.specfem.model import SpecfemModel
from sem.specfem.points import rounding
from sem.specfem.projection import in_metres


def absolute_positions(
    case: SpecfemCase, model: SpecfemModel, where: Where, names: list[str], depth_unit: float
) -> tuple[Array, Array]:
    """Return the positions [point, axis] in m, and which of them the case asks to put on the top of the mesh.

    `depth_unit` is the unit of the file's depths, in metres.
    """
    parameters = case.parameters
    assert where.north is not None and where.depth is not None
    plan = in_metres(parameters, where.east, where.north).T
    none_on_top = np.zeros(len(plan), bool)
    if parameters.on("SUPPRESS_UTM_PROJECTION"):
        case.translated("Latitude is y and longitude is x, in metres.")
    else:
        zone = parameters["UTM_PROJECTION_ZONE"].word()
        case.translated(f"Degrees are projected to UTM zone {zone}. Tensors and components keep to the grid's north.")
    if parameters.on("USE_SOURCES_RECEIVERS_Z"):
        case.translated("With USE_SOURCES_RECEIVERS_Z, depths and burials are z itself, in metres.")
        return np.column_stack([plan, where.depth / depth_unit]), none_on_top
    case.translated("Depths (km) and burials (m) count from the top of the mesh, and became z. Elevations are unused.")
    if "top" not in model.mesh.face_groups:
        case.trap("No file lists the top faces, so depths count from z = 0.")
        return np.column_stack([plan, -where.depth]), none_on_top
    cells, faces = find_faces(model.mesh.corners, model.mesh.face_groups["top"])
    grids = geometry.positions(model.mesh, cells, DEGREE)[:, np.arange(len(cells))[:, None], face_points(3, 5)[faces]]
    if parameters.on("BOTTOM_FREE_SURFACE"):
        case.trap("With BOTTOM_FREE_SURFACE, SPECFEM may count a depth from the bottom. Here all count from the top.")
    heights = rough_heights(grids.reshape(3, -1, DEGREE + 1, DEGREE + 1), plan)
    errors = heights - GroundSurface(model.mesh, cells, faces).heights(plan)  # NaN beside the mesh
    if len(wrong := np.flatnonzero(np.abs(errors) > rounding(model)[2])):
        listed = ", ".join(f"{names[at]} ({errors[at]:+.3g} m)" for at in wrong)
        case.trap(
            "SPECFEM finds the height of an uneven top only roughly. To match its seismograms, depths count from that "
            f"height, which is this far above the true one: {listed}."
        )
    return np.column_stack([plan, heights - where.depth]), (where.depth == 0) & np.isfinite(errors)


def rough_heights(grids: Array, plan: Array) -> Array:
    """Return SPECFEM3D's approximate height of the surface over `plan` [point, axis].

    `grids` holds the GLL points of the top faces, as [axis, face, row, column]. The height is the mean over four
    surrounding GLL points, weighted by the inverse of their horizontal distance.
    """
    inner = grids[:2, :, 1:-1, 1:-1]
    tree = KDTree(inner.reshape(2, -1).T)
    # Of equally near points, SPECFEM keeps the first that it meets.
    distances, nearest = tree.query(plan, k=8)
    first = np.where(distances <= distances[:, :1] * (1 + 1e-9), nearest, tree.n).min(axis=1)
    face, row, column = (index[:, None, None] for index in np.unravel_index(first, inner.shape[1:]))
    down, along = np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1])
    # [axis, point, the four cells that meet at the nearest point, corner]
    corners = grids[:, face, row + down[:, None] + down, column + along[:, None] + along]
    squares = ((corners[:2] - plan.T[:, :, None, None]) ** 2).sum(axis=0)
    chosen = np.arange(len(plan)), squares.sum(axis=2).argmin(axis=1)
    weights = 1 / np.sqrt(np.maximum(squares[chosen], 1e-60))
    return (weights * corners[2][chosen]).sum(axis=1) / weights.sum(axis=1)

"""Checking the subfaults' areas in an SRF file against its geometry. An area in a wrong unit gives a wrong moment."""

import numpy as np

from sem.arrays import Array
from sem.geography import EARTH_RADIUS
from sem.io.acquisition.srf_records import Records, SrfPlane

WHOLE_FAULT_FACTOR = 1.5
"""The factor by which the summed areas may differ from the planes' area. A rough fault is larger than its plane."""
SUBFAULT_FACTOR = 10
"""The factor by which a typical area may differ from a plane's cell, or from the square of an even spacing."""
SCATTERED_FACTOR = 1000
"""The same factor for points that are few or unevenly spaced, whose spacing says little."""

_CM2_PER_KM2 = 1e10
_SAMPLED_POINTS = 2000
_REMEDY = "areas must be in cm², of which a km² has 1e10"


def check_areas(records: Records) -> None:
    """Refuse areas that do not fit the file's planes or, without usable planes, the spacing of its points."""
    if records.planes and all(min(plane.along, plane.down, plane.length, plane.width) > 0 for plane in records.planes):
        _check_against_planes(records)
    else:
        _check_against_spacing(records)


def _check_against_planes(records: Records) -> None:
    planes = records.planes
    areas = records.areas / _CM2_PER_KM2
    counts = [plane.along * plane.down for plane in planes]
    sizes = np.array([plane.length * plane.width for plane in planes])
    if sum(counts) != len(areas):
        # The points are a part of the planes, or cover them once for each time window.
        _check_cells(records, planes[0], areas.mean(), sizes.sum() / sum(counts))
        return
    for plane, size, plane_areas in zip(planes, sizes, np.split(areas, np.cumsum(counts[:-1], dtype=int)), strict=True):
        _check_cells(records, plane, plane_areas.mean(), size / len(plane_areas))
    # Some writers measure a plane between the centres of its outer subfaults.
    largest = sizes @ [_edge_factor(plane.along) * _edge_factor(plane.down) for plane in planes]
    if not sizes.sum() / WHOLE_FAULT_FACTOR < areas.sum() < largest * WHOLE_FAULT_FACTOR:
        raise records.numbers.error(
            planes[0].start,
            f"the PLANE block covers {sizes.sum():.4g} km², but the subfaults' areas add up to {areas.sum():.4g} km²; "
            f"correct the one that is wrong ({_REMEDY})",
        )


def _edge_factor(count: int) -> float:
    return count / (count - 1) if count > 3 else 1.0


def _check_cells(records: Records, plane: SrfPlane, area: float, cell: float) -> None:
    if not cell / SUBFAULT_FACTOR < area < cell * SUBFAULT_FACTOR:
        raise records.numbers.error(
            plane.start,
            f"this plane has subfaults of {cell * _CM2_PER_KM2:.4g} cm², but the points state a mean area of "
            f"{area * _CM2_PER_KM2:.4g}; {_REMEDY}, and a plane's length and width in km",
        )


def _check_against_spacing(records: Records) -> None:
    area = float(np.median(records.areas))
    distances = _distances_to_neighbours(records.points[:, :3])
    if not len(distances):
        if (slip := np.abs(records.slips).max()) ** 2 > area:
            raise records.error(0, f"a slip of {slip:.4g} cm is more than an area of {area:.4g} is wide; {_REMEDY}")
        return
    low, spacing, high = np.percentile(distances, [10, 50, 90])
    factor = SUBFAULT_FACTOR if len(distances) >= 4 and high < 1.25 * low else SCATTERED_FACTOR
    cell = spacing**2 * _CM2_PER_KM2
    if not cell / factor < area < cell * factor:
        raise records.error(
            0,
            f"the points are {spacing:.3g} km apart, so each stands for about {cell:.2g} cm², but they state an area "
            f"of {area:.4g}; {_REMEDY}. If they are separate point sources, give each a file of its own",
        )


def _distances_to_neighbours(positions: Array) -> Array:
    """Return the distances in km from a sample of the distinct points to their nearest neighbours.

    There are none if there is only one point.
    """
    from scipy.spatial import KDTree

    longitude, latitude, depth = np.unique(positions, axis=0).T
    if len(depth) < 2:
        return np.empty(0)
    longitude, latitude = np.radians([longitude, latitude])
    up = np.column_stack([np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)])
    points = up * (EARTH_RADIUS / 1000 - depth)[:, None]
    sampled = np.random.default_rng(0).permutation(len(points))[:_SAMPLED_POINTS]
    return np.asarray(KDTree(points, balanced_tree=False).query(points[sampled], k=2)[0][:, 1])

"""Where sources and stations end up in the mesh."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sem.arrays import Array
from sem.errors import InputError
from sem.mesh.mesh import format_position
from sem.space.location import locate, nearest_on_boundary
from sem.specfem.case import SpecfemCase
from sem.specfem.model import PML, SpecfemModel

_SINGLE_PRECISION = float(np.finfo(np.float32).eps)
_PRINTED_DIGITS = 0.01  # m
_FRACTION_OF_ELEMENT = 1e-3

Complaint = Callable[[int, str], InputError]
"""A function that makes an error, naming the file and the line, from a point's index and a cause."""


@dataclass(frozen=True, eq=False)
class SpecfemPoints:
    """The positions [point, axis] of sources or stations in m, and where each lies in the mesh."""

    positions: Array
    cells: Array
    """A cell that holds each point. On a fluid-solid interface it is a solid one."""
    in_fluid: Array
    on_interface: Array
    between_elements: Array
    in_layer: Array

    def keys(self, index: int) -> dict[str, object]:
        """Return the configuration keys that place one source or receiver."""
        return {"position": self.positions[index].tolist()} | ({"side": "solid"} if self.on_interface[index] else {})


def rounding(model: SpecfemModel) -> Array:
    """Return how far in m a point may lie outside the mesh along each axis, through rounding alone.

    SPECFEM holds the mesh in single precision, and its input files have few digits.
    """
    printed = min(_PRINTED_DIGITS, _FRACTION_OF_ELEMENT * float(np.median(model.edges.min(axis=1))))
    return np.maximum(_SINGLE_PRECISION * np.abs(model.mesh.points).max(axis=0), printed)


def settle(
    case: SpecfemCase,
    model: SpecfemModel,
    positions: Array,
    names: list[str],
    complain: Complaint,
    on_surface: Array,
) -> SpecfemPoints:
    """Find points in the mesh. Those outside are moved onto it, and the case keeps a record of each move.

    `on_surface` marks the points that the case itself asks to put on the surface.
    """
    mesh = model.mesh
    positions = positions.copy()
    location = locate(mesh, positions)
    if len(outside := location.outside):
        nearest = nearest_on_boundary(mesh, model.topology, positions[outside])
        shifts = nearest - positions[outside]
        distances = np.linalg.norm(shifts, axis=1)
        if len(far := np.flatnonzero(distances > np.median(model.edges.max(axis=1)))):
            causes = (
                f"{names[outside[at]]} at {format_position(positions[outside[at]])} lies {distances[at]:.4g} m "
                "outside the mesh"
                for at in far
            )
            raise complain(outside[far[0]], f"{'; '.join(causes)}. That is over an element; correct the position")
        is_moved = (np.abs(shifts) > rounding(model)).any(axis=1)
        is_asked = on_surface[outside]

        def described(chosen: Array) -> list[str]:
            return [f"{names[outside[at]]} ({distances[at]:.3g} m)" for at in np.flatnonzero(chosen)]

        case.moved += described(is_moved & ~is_asked)
        if lowered := described(is_moved & is_asked):
            case.translated(f"These are meant to be on the surface, and were lowered onto it: {', '.join(lowered)}.")
        positions[outside] = nearest
        location = locate(mesh, positions)

    is_wet = model.fluid[location.cell]
    hits = np.bincount(location.point)
    wet = np.bincount(location.point, is_wet)
    in_layer = np.bincount(location.point, np.isin(location.cell, mesh.regions.get(PML, []))) == hits
    on_interface = (wet > 0) & (wet < hits)
    if on_interface.any():
        listed = ", ".join(names[index] for index in np.flatnonzero(on_interface))
        case.trap(f"On a fluid-solid interface, SPECFEM's side depends on its numbering. In the solid here: {listed}.")
    cells = location.cell[np.lexsort((is_wet, location.point))][np.cumsum(hits) - hits]
    return SpecfemPoints(positions, cells, wet == hits, on_interface, hits > 1, in_layer)


def source_names(count: int) -> list[str]:
    return [f"source {index + 1}" for index in range(count)]


def settle_sources(
    case: SpecfemCase, model: SpecfemModel, positions: Array, complain: Complaint, on_surface: Array
) -> SpecfemPoints:
    """Find sources in the mesh as `settle` does, but refuse one on a fluid-solid interface.

    A source's medium decides what kind of source it is, so that must be clear.
    """
    names = source_names(len(positions))
    points = settle(case, model, positions, names, complain, on_surface)
    for index in np.flatnonzero(points.on_interface)[:1].tolist():
        raise complain(
            index,
            f"{names[index]} lies on a fluid-solid interface, where SPECFEM's numbering of elements decides which kind "
            "of source it is; move it a little into the medium that is meant",
        )
    return points


def account_for_moves(case: SpecfemCase, fit_to_mesh: bool) -> None:
    """List every point that was moved or dropped, in a note if that was asked for and else in a refusal."""
    moved, dropped = ", ".join(case.moved), ", ".join(case.dropped)
    if fit_to_mesh:
        if moved:
            case.trap(f"Moved onto the mesh, from this far outside it: {moved}.")
        if dropped:
            case.trap(f"Stations this far beyond the mesh's extent in x and y are left out: {dropped}.")
    elif moved or dropped:
        findings = []
        if moved:
            findings.append(f"these lie outside the mesh, and SPECFEM would move them onto it: {moved}")
        if dropped:
            findings.append(f"these stations lie beyond the mesh in x or y, and SPECFEM would drop them: {dropped}")
        raise InputError(
            f"{case.folder}: {'; '.join(findings)}. Correct their positions, or to do as SPECFEM does, "
            "give --fit-to-mesh (fit_to_mesh=True in Python)."
        )

"""Terrain from a variable of a gridded file: NetCDF, or a band of a GeoTIFF."""

import re
from functools import partial
from typing import Any, NamedTuple

from sem.arrays import Array
from sem.config.mesher import Surface
from sem.input_files import FileError
from sem.io.conventions import AXIS_NAMES, HORIZONTAL, meaning
from sem.io.gridded import projection
from sem.io.gridded.containers import Container, Variable
from sem.io.terrain import clues
from sem.io.terrain.area import Area
from sem.io.terrain.clues import Clue, Weight
from sem.io.terrain.frame import DEGREES, Frame, choose_frame
from sem.io.terrain.samples import GriddedSamples, TerrainContents

# What the attributes of an axis with another name may say.
_ROLE_PATTERNS = {
    "x": re.compile(r"projection_x_coordinate"),
    "y": re.compile(r"projection_y_coordinate"),
    "longitude": re.compile(r"degrees?_?e(ast)?"),
    "latitude": re.compile(r"degrees?_?n(orth)?"),
}


class _Axis(NamedTuple):
    name: str
    role: str
    """One of x, y, longitude and latitude, or an empty string if the file does not tell."""
    unit: str
    values: Array


def read_grid(container: Container, surface: Surface, area: Area) -> TerrainContents:
    """Read the part of the surface's variable that lies around the mesh."""
    name = _choose(container, surface.variable, area.dimension)
    variable = container.variables[name]
    axes = _axes(container, name)
    in_degrees = axes[0].role in ("longitude", "latitude") or axes[0].unit.startswith("deg")
    stated = container.system or _stated_crs(container, name, axes, surface, in_degrees)
    horizontal = stated if container.system or _describes(stated, axes[0]) else None
    frame = choose_frame(area, surface.crs or (DEGREES if in_degrees and horizontal is None else None), horizontal)
    positions = [_positions(axis, frame) for axis in axes]
    if frame.system is None and len(axes) == 2:
        _require_mesh_positions(container, name, axes, positions, area)
    packing = float(variable.text("scale_factor") or 1), float(variable.text("add_offset") or 0)
    if variable.text("_FillValue") or variable.text("missing_value"):
        packing = 1, 0  # packed values that declare their own no-data value may use every other number
    pixels = "1" in (container.text("node_offset"), variable.text("node_offset"))  # GMT's mark
    samples = GriddedSamples(
        frame, positions, partial(variable.read_along, [axis.name for axis in axes]), packing, pixels
    )
    return TerrainContents(samples, positions, clues.from_system(stated) + _clues(container, name, axes), frame.system)


def _clues(container: Container, name: str, axes: list[_Axis]) -> list[Clue]:
    all_clues = [
        *clues.from_attributes(container.variables[name].attributes),
        *clues.from_file_attributes(container.attributes),
        clues.from_words("its variable", name, Weight.NAME),
    ]
    for axis in axes:
        all_clues += clues.feet_hint(f"the unit of {axis.name!r}", axis.unit)
    return all_clues


def _spanned(variable: Variable) -> list[str]:
    """Return the variable's dimensions, without those of length one."""
    return [name for name, size in zip(variable.dimensions, variable.shape, strict=True) if size != 1]


def _choose(container: Container, name: str | None, dimension: int) -> str:
    """Return the name of the variable that holds the surface."""
    variables = container.variables
    coordinates = {
        other
        for variable in variables.values()
        for other in (*variable.dimensions, variable.text("bounds"), *variable.text("coordinates").split())
    }
    fitting = [key for key, variable in variables.items() if len(_spanned(variable)) == dimension and variable.numeric]
    if name in fitting:
        return name
    fitting = [key for key in fitting if key.rpartition("/")[2] not in coordinates]
    shape = "along x alone, as a 2-D mesh needs" if dimension == 1 else "over two axes"
    if not fitting:
        raise FileError(f"it has no variable {shape}")
    if name is None and len(fitting) == 1:
        return fitting[0]
    cause = "say which variable holds the surface" if name is None else f"it has no variable {name!r} {shape}"
    raise FileError(f"{cause}. It has: {', '.join(fitting)}")


def _axes(container: Container, name: str) -> list[_Axis]:
    """Return the axes of the variable `name`, the eastward one first."""
    group = name.rpartition("/")[0]
    axes = []
    for dimension in _spanned(container.variables[name]):
        coordinate = container.variables.get(f"{group}/{dimension}") or container.variables.get(dimension)
        if coordinate is None:
            raise FileError(f"it gives no positions along {dimension!r}")
        if len(coordinate.shape) != 1:
            raise FileError(f"the positions in {dimension!r} do not lie along one axis")
        # GMT may leave the unit in the long name, as in "x [km]".
        bracketed = re.search(r"[(\[](.*)[)\]]", coordinate.text("long_name"))
        unit = coordinate.text("units") or (bracketed[1] if bracketed and clues.length_of(bracketed[1]) else "")
        values = coordinate.read(slice(None)).astype(float)
        axes.append(_Axis(dimension, _role(dimension, coordinate), unit.lower(), values))
    if len(axes) == 2 and {HORIZONTAL.get(axis.role) for axis in axes} != {0, 1}:
        names = " and ".join(axis.name for axis in axes)
        raise FileError(f"cannot tell which of {names} runs east; name them x and y, or lon and lat")
    return sorted(axes, key=lambda axis: HORIZONTAL.get(axis.role, 0))


def _role(name: str, coordinate: Variable) -> str:
    texts = [coordinate.text(attribute).lower() for attribute in ("standard_name", "units", "axis")]
    # An `axis` of X may be either x or a longitude, so a name such as lon_rho goes before it.
    for text in name.lower(), re.split("[^a-z]", name.lower())[0], *texts:
        for role, pattern in _ROLE_PATTERNS.items():
            if text in (role, *AXIS_NAMES[role]) or pattern.fullmatch(text):
                return meaning(role, coordinate.text("units"))
    return ""


def _positions(axis: _Axis, frame: Frame) -> Array:
    metres = clues.length_of(axis.unit)
    if metres is None and not frame.in_degrees and clues.OTHER_UNITS.search(axis.unit):
        raise FileError(f"the unit of {axis.name!r}, {axis.unit!r}, is not known; convert the positions to metres")
    return axis.values * frame.from_unit(metres)


def _stated_crs(container: Container, name: str, axes: list[_Axis], surface: Surface, in_degrees: bool) -> Any:
    """Return the variable's `pyproj.CRS`, or None if the file states none or leaves a doubt that `crs` settles."""
    metres_per_unit = clues.length_of(axes[0].unit) or 1.0
    try:
        systems = projection.stated_systems(container, name, [axis.name for axis in axes], metres_per_unit, in_degrees)
    except FileError:
        if surface.crs:
            return None
        raise FileError("its coordinate system is not understood; give crs") from None
    return systems[0] if len(systems) == 1 or (systems and not surface.crs) else None


def _describes(system: Any, axis: _Axis) -> bool:
    """Return whether a stated coordinate system is that of the grid's positions.

    Files also name the datum of a projected grid, or the projection that a grid in degrees was made from.
    """
    if system is None or len(system.axis_info) == 1:
        return False
    return bool(abs(axis.values).max() <= 720) if system.is_geographic else not axis.unit.startswith("deg")


def _require_mesh_positions(
    container: Container, name: str, axes: list[_Axis], positions: list[Array], area: Area
) -> None:
    """Refuse a file with no coordinate system if it shows that its x and y are not the mesh's own."""
    if area.geography is None:
        return
    remedy = "Give its coordinate system with crs"
    x, y = positions
    if ties := projection.find_ties(container, x, y, axes[0].name):
        if not ties.misfit(area.geography.to_metres(*ties.degrees)) <= projection.ROUNDING_OF_DEGREES:
            raise FileError(f"its longitudes and latitudes show that its x and y are not the mesh's. {remedy}")
    elif claim := projection.claims_projection(container, name):
        raise FileError(f"it states {claim}, which does not tell where it lies. {remedy}")

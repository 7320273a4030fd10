"""Terrain from NetCDF."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from sem.arrays import Array
from sem.config.mesher import Surface
from sem.formats.conventions import AXIS_NAMES, HORIZONTAL, meaning
from sem.mesh.readers.files import MeshFault
from sem.meshing.area import Area
from sem.meshing.terrain.clues import Clue, Weight, feet_hint, from_attributes, from_system, from_words, length_of
from sem.meshing.terrain.frame import DEGREES, Frame, TerrainFault, choose_frame
from sem.meshing.terrain.samples import Contents, Grid, with_holes
from sem.model.files.containers import Container, open_netcdf
from sem.model.files.projection import stated_systems

# What the attributes of an axis with another name may say.
_CLUES = {
    "x": re.compile(r"projection_x_coordinate"),
    "y": re.compile(r"projection_y_coordinate"),
    "longitude": re.compile(r"degrees?_?e(ast)?"),
    "latitude": re.compile(r"degrees?_?n(orth)?"),
}


def read_netcdf(path: Path, surface: Surface, area: Area) -> Contents:
    import netCDF4

    try:
        with netCDF4.Dataset(path) as file:
            return _read(file, open_netcdf(path), surface, area)
    except MeshFault as fault:
        raise TerrainFault(f"it {fault}") from None
    except (OSError, RuntimeError):
        raise TerrainFault("it is damaged, or not a NetCDF file") from None


def _read(file: Any, container: Container, surface: Surface, area: Area) -> Contents:
    variable = _choose(file, surface.variable, len(area.lengths))
    names = _spanned(variable)
    if missing := [name for name in names if name not in file.variables]:
        raise TerrainFault(f"it gives no positions along {missing[0]!r}")
    roles = {name: _role(file[name]) for name in names}
    if len(names) == 2:
        axes = [HORIZONTAL.get(roles[name]) for name in names]
        if set(axes) != {0, 1}:
            raise TerrainFault(
                f"cannot tell which of {' and '.join(names)} runs east; name them x and y, or lon and lat"
            )
        names = names if axes[0] == 0 else names[::-1]
    in_degrees = roles[names[0]] in ("longitude", "latitude") or _text(file[names[0]], "units").startswith("deg")
    stated = _stated_crs(container, variable.name, [file[name] for name in names], surface)
    horizontal = stated if _describes(stated, file[names[0]]) else None
    frame = choose_frame(area, surface.crs or (DEGREES if in_degrees and horizontal is None else None), horizontal)
    positions = [_positions(file[name], frame) for name in names]
    windows = [frame.window(axis, each) for axis, each in enumerate(positions)]
    picks = {name: indices for name, (indices, _) in zip(names, windows, strict=True)}
    block = variable[
        tuple(slice(picks[name].min(), picks[name].max() + 1) if name in picks else 0 for name in variable.dimensions)
    ]
    block = block if names == _spanned(variable) else block.T
    values = np.ma.filled(block[np.ix_(*(picks[name] - picks[name].min() for name in names))].astype(float), np.nan)
    # Packed values that have a mark of their own may use every other number.
    declared = {"_FillValue", "missing_value"} & set(variable.ncattrs())
    packing = () if declared else (getattr(variable, "scale_factor", 1), getattr(variable, "add_offset", 0))
    pixels = "1" in (_text(file, "node_offset"), _text(variable, "node_offset"))  # as GMT marks them
    return Contents(
        Grid(frame, [axis for _, axis in windows], with_holes(values, *packing), pixels),
        np.array([(each.min(), each.max()) for each in positions]),
        from_system(stated) + _clues(file, variable),
    )


def _clues(file: Any, variable: Any) -> list[Clue]:
    clues = [
        *from_attributes(vars(variable)),
        from_words("its variable", variable.name, Weight.NAME),
        from_words("its title", _text(file, "title"), Weight.HINT),
    ]
    if _text(file, "geospatial_vertical_positive") == "down":
        clues.append(Clue("its attribute geospatial_vertical_positive", Weight.HINT, downwards=True))
    for name in _spanned(variable):
        unit = _text(file[name], "units")
        clues += feet_hint(f"the unit of {name!r}", unit)
    return clues


def _spanned(variable: Any) -> list[str]:
    """Its dimensions, without those of length one."""
    return [name for name, size in zip(variable.dimensions, variable.shape, strict=True) if size != 1]


def _choose(file: Any, name: str | None, dimension: int) -> Any:
    bounds = {getattr(variable, "bounds", None) for variable in file.variables.values()}
    fitting = [
        key
        for key, variable in file.variables.items()
        if len(_spanned(variable)) == dimension
        and key not in {*file.dimensions, *bounds}
        and np.dtype(variable.dtype).kind in "fiu"
    ]
    shape = "along x alone, as a 2-D mesh needs" if dimension == 1 else "over two axes"
    if not fitting:
        raise TerrainFault(f"it has no variable {shape}")
    if name in fitting or (name is None and len(fitting) == 1):
        return file.variables[name or fitting[0]]
    cause = "say which variable holds the surface" if name is None else f"it has no variable {name!r} {shape}"
    raise TerrainFault(f"{cause}. It has: {', '.join(fitting)}")


def _text(owner: Any, attribute: str) -> str:
    return str(getattr(owner, attribute, "")).strip().lower()


def _role(coordinate: Any) -> str:
    """Empty if nothing tells."""
    name, unit = coordinate.name.lower(), _text(coordinate, "units")
    # An `axis` of X may be either x or a longitude, so a name such as lon_rho goes before it.
    clues = [name, re.split("[^a-z]", name)[0], _text(coordinate, "standard_name"), unit, _text(coordinate, "axis")]
    for clue in clues:
        for role, pattern in _CLUES.items():
            if clue in (role, *AXIS_NAMES[role]) or pattern.fullmatch(clue):
                return meaning(role, unit, None)
    return ""


def _positions(coordinate: Any, frame: Frame) -> Array:
    values = np.ma.filled(coordinate[:].astype(float), np.nan)
    if values.ndim != 1:
        raise TerrainFault(f"the positions in {coordinate.name!r} do not lie along one axis")
    return np.asarray(values * frame.from_unit(length_of(_text(coordinate, "units"))))


def _stated_crs(container: Container, name: str, axes: list[Any], surface: Surface) -> Any:
    """The variable's `pyproj.CRS`. It is None if the file states none, or leaves a doubt that the key `crs` settles."""
    metres_per_unit = length_of(_text(axes[0], "units")) or 1.0
    try:
        systems = stated_systems(container, name, [axis.name for axis in axes], metres_per_unit)
    except MeshFault:
        if surface.crs:
            return None
        raise TerrainFault("its coordinate system is not understood; give crs") from None
    return systems[0] if len(systems) == 1 or (systems and not surface.crs) else None


def _describes(system: Any, axis: Any) -> bool:
    """Files also name the datum of a projected grid, or the projection that a grid in degrees was made from."""
    if system is None or len(system.axis_info) == 1:
        return False
    return abs(axis[:]).max() <= 720 if system.is_geographic else not _text(axis, "units").startswith("deg")

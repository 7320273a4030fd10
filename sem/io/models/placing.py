"""Work out where a gridded file's axes lie on Earth."""

import re
from dataclasses import replace

import numpy as np

from sem.config.models import VelocityModel
from sem.input_files import FileError
from sem.io.conventions import in_metres
from sem.io.gridded import projection
from sem.io.gridded.containers import Container, in_memory
from sem.io.models import units
from sem.io.models.contents import ModelContents


def place(
    contents: ModelContents, container: Container, names: dict[str, str], settings: VelocityModel, on_earth: bool
) -> ModelContents:
    """Return the contents with the projection that the file or the key `crs` states.

    `names` holds the file's variable for each role. `on_earth` says whether the run has a geography. Without one, x and
    y are the mesh's own wherever they lie.
    """
    in_degrees = {"longitude", "latitude"} <= contents.axes.keys()
    if not in_degrees and not {"x", "y"} <= contents.axes.keys():
        if settings.crs not in (None, "mesh"):
            raise FileError("the key `crs` has no meaning for a model without two horizontal axes; leave it out")
        return contents
    if settings.crs == "mesh":
        if in_degrees:
            raise FileError("its axes are longitude and latitude, so they are not the mesh's own; leave out `crs`")
        return contents
    variables = [names[key] for key in contents.properties if key in names]
    if settings.crs:
        systems = [projection.given_system(settings.crs)]
    else:
        axis_names = [name for role, name in names.items() if role not in contents.properties]
        unit = 1.0 if in_degrees else in_metres(contents.axes["x"].unit or "m") or 1.0
        stated = [projection.stated_systems(container, name, axis_names, unit, in_degrees) for name in variables]
        systems = max(stated, key=len)
        if any(candidates and candidates[0] != systems[0] for candidates in stated):
            raise FileError(f"{', '.join(variables)} state different coordinate systems; {projection.REMEDY}")
    if systems:
        contents = _with_vertical_system(contents, systems[0], container, names)
    is_geographic = systems and systems[0].is_geographic
    if is_geographic and not in_degrees and _could_be_degrees(contents):
        contents = contents.renamed({"x": "longitude", "y": "latitude"})
        in_degrees = True
    if in_degrees:
        return replace(contents, projection=projection.choose_projection(systems, None)) if is_geographic else contents

    claim = None
    if is_geographic:
        systems = []  # it describes the longitudes and latitudes beside x and y
        claim = "a geographic system, while its x and y are lengths"
    elif systems:
        contents = _with_unit_of(contents, systems[0].axis_info[0].unit_conversion_factor)
        if systems[0].is_engineering:  # a local system, which has a unit but no place on Earth
            systems = []
    else:
        claim = projection.claims_projection(container, variables[0])
    ties = _ties(contents, container, names, settings) if on_earth and not settings.crs else None
    if systems or ties:
        return replace(contents, projection=projection.choose_projection(systems, ties))
    if claim and on_earth:
        raise FileError(f"it states {claim}, which does not tell where it lies; {projection.REMEDY}")
    return contents


def _could_be_degrees(contents: ModelContents) -> bool:
    """Whether x and y are small enough for angles, and state no unit."""
    return max(np.abs(contents.axes[name].values).max() for name in "xy") <= 360 and not contents.axes["x"].unit


def _with_unit_of(contents: ModelContents, metres: float) -> ModelContents:
    """Give x and y their system's unit if they state none, or if both are feet, of which there are two kinds."""
    axes = dict(contents.axes)
    for name in "xy":
        unit = (axes[name].unit or "").lower()
        both_feet = abs(metres - 0.3048) < 1e-4 and re.search("ft|foot|feet", unit)
        if metres != 1 and (not unit or both_feet):
            axes[name] = replace(axes[name], metres_per_unit=metres)
    return replace(contents, axes=axes)


def _with_vertical_system(
    contents: ModelContents, crs: object, container: Container, names: dict[str, str]
) -> ModelContents:
    """Apply a compound system's vertical direction and unit, where the vertical axis does not state its own."""
    vertical = projection.vertical_axis(crs)
    name = "z" if "z" in contents.axes else "depth"
    if not vertical or name not in contents.axes:
        return contents
    axis = contents.axes[name]
    metres = vertical.unit_conversion_factor
    if not axis.unit and metres != 1:
        contents = replace(contents, axes=contents.axes | {name: replace(axis, metres_per_unit=metres)})
    directed = name in names and container.variables[names[name]].text("positive")
    return contents.renamed({"z": "depth"}) if vertical.direction == "down" and not directed else contents


def _ties(
    contents: ModelContents, container: Container, names: dict[str, str], settings: VelocityModel
) -> projection.TiePoints | None:
    """Return tie points from the longitudes and latitudes that the file gives beside x and y, or None."""
    x, y = (
        contents.axes[name].values * (units.axis_factor(name, contents.axes[name], settings.units) or 1)
        for name in "xy"
    )
    if "longitude" in names and "latitude" in names:  # each is a list, along x and along y
        lists = [container.variables[names[role]].read(slice(None)) for role in ("longitude", "latitude")]
        if [len(degrees) for degrees in lists] == [len(x), len(y)]:
            longitudes, latitudes = np.meshgrid(*lists, copy=False)
            return projection.tie_points(in_memory(longitudes), in_memory(latitudes), x, y, False)
    x_dimension = "".join(container.variables[names["x"]].dimensions) if "x" in names else ""
    order = next(iter(contents.properties.values())).axes
    return projection.find_ties(container, x, y, x_dimension, order.index("x") < order.index("y"))

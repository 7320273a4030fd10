"""Work out which of a file's named variables are the properties, and which are their axes."""

import re
from dataclasses import replace
from functools import partial
from typing import get_args

import numpy as np

from sem.config.medium import QUALITIES
from sem.config.models import AxisName, VariableName, VelocityModel
from sem.input_files import FileError
from sem.io.conventions import AXIS_NAMES, meaning, plain_name, words_of
from sem.io.datum import stated_level
from sem.io.gridded.containers import Container, Variable
from sem.io.models.contents import GridAxis, ModelContents, Stored
from sem.io.models.extras import describe_names, require_ignorable, unused_variables
from sem.io.models.placing import place

AXES = get_args(AxisName)
SYNONYMS = {
    **AXIS_NAMES,
    "density": ("rho", "dens"),
    "qkappa": ("qk",),
}
_NOT_Q_ITSELF = re.compile(r"/\s*q|q\w*\s*(\^|\*\*)?\s*\(?-1|inverse|reciprocal|%|percent|\b(log|ln)|perturbation")


def interpret(container: Container, settings: VelocityModel, on_earth: bool) -> ModelContents:
    """Return the model that a container's variables describe. `on_earth` says whether the run has a geography."""
    ignored = [name.lstrip("/") for name in settings.ignore or ()]
    require_ignorable(ignored, container.variables, "variables")
    variables = {name: variable for name, variable in container.variables.items() if name not in ignored}
    names = _find_names(variables, settings)
    coordinates = {role: name for role, name in names.items() if role in AXES}
    counts: dict[str, int] = {role: variables[name].shape[0] for role, name in coordinates.items()}
    orders = {}
    for key, name in names.items():
        if key in AXES:
            continue
        shape = variables[name].shape
        orders[key] = order = _order(name, variables, coordinates, settings)
        for role, count in zip(order, shape, strict=True):
            if role and counts.setdefault(role, count) != count:
                cause = f"{name} has the shape {shape}, so {count} samples along {role}, but {role} has {counts[role]}"
                raise FileError(f"{cause}; check the order of `axes`" if settings.axes else cause)
    if not orders:
        known = describe_names(variables, "variables")
        raise FileError(f"has no vp, vs or density among {known}; name them, as in variables: {{vs: ...}}")
    used = [sorted(filter(None, order)) for order in orders.values()]
    if any(roles != used[0] for roles in used):
        raise FileError(f"{', '.join(names[key] for key in orders)} do not all lie on the same axes")

    axes, meanings = {}, {}
    for role in used[0]:
        if ends := (settings.extent or {}).get(role):  # type: ignore[call-overload]
            meanings[role], axis = role, GridAxis(np.linspace(ends[0], ends[1], counts[role]))
        elif role in coordinates:
            meanings[role], axis = _axis(role, variables[coordinates[role]], container)
        else:
            raise FileError(f"nothing says where its samples lie along {role}; give extent: {{{role}: [first, last]}}")
        if meanings[role] in axes:
            raise FileError(f"two of its axes are {meanings[role]}")
        axes[meanings[role]] = axis
    properties = {}
    for key, order in orders.items():
        variable = replace(variables[names[key]], dimensions=tuple(meanings.get(role, "") for role in order))
        along = tuple(filter(None, variable.dimensions))
        properties[key] = Stored(along, variable.shape, partial(variable.read_along, along), variable.text("units"))
    for key in properties.keys() & set(() if settings.ignore_q else QUALITIES):
        _require_q_itself(names[key], variables[names[key]])
    unused = unused_variables(variables, names, next(iter(properties.values())).shape)
    unused = [name for name in unused if not _is_passed_over(name, settings)]
    contents = ModelContents(axes, properties, tuple(variables), tuple(unused))
    return place(contents, Container(variables, container.attributes), names, settings, on_earth)


def _is_passed_over(name: str, settings: VelocityModel) -> bool:
    """Whether it is another version of a property, such as vs_start, and `variables` has chosen among those."""
    first, *others = words_of(name) or [""]
    if any(re.match("pert|anom|aniso|[sp]?[hv]$|horiz|vert|fast|slow", word) for word in others):
        return False
    return any(first in (role, *SYNONYMS.get(role, ())) for role in settings.variables or ())


def _require_q_itself(name: str, variable: Variable) -> None:
    """Refuse a variable whose attributes say that it holds 1/Q, a logarithm or a perturbation instead of Q."""
    for attribute in "units", "long_name":
        text = variable.text(attribute)
        if _NOT_Q_ITSELF.search(text.lower()):
            raise FileError(
                f"{name} has {attribute} {text!r}, so it is not Q itself. Store Q in the file, or "
                "leave it out with model: {..., ignore_q: true}"
            )


def _find_names(variables: dict[str, Variable], settings: VelocityModel) -> dict[str, str]:
    """Return the variable's name for each role, such as `vp` or `depth`, from `variables` or by its usual spellings."""
    names: dict[str, str] = {role: name.lstrip("/") for role, name in (settings.variables or {}).items()}
    for role, name in names.items():
        if name not in variables:
            raise FileError(
                f"{name!r}, which is given for {role}, is not among {describe_names(variables, 'variables')}"
            )
        if role in AXES and len(variables[name].shape) != 1:
            raise FileError(f"{name} has the shape {variables[name].shape}, but an axis must be a 1-D list")
    free = [name for name in variables if name not in names.values()]
    for role in get_args(VariableName):
        spellings = role, *SYNONYMS.get(role, ())
        candidates = [name for name in free if plain_name(name) in spellings and variables[name].shape]
        candidates = [name for name in candidates if role not in AXES or len(variables[name].shape) == 1]
        if role not in names and candidates:
            if len(candidates) > 1:
                raise FileError(
                    f"{' and '.join(candidates)} could each be {role}; choose with variables: {{{role}: ...}}"
                )
            names[role] = candidates[0]
    return names


def _order(
    name: str, variables: dict[str, Variable], coordinates: dict[str, str], settings: VelocityModel
) -> list[str]:
    """Return the role of the axis along each index of a variable. An index with a single sample may have none."""
    variable = variables[name]
    if settings.axes:
        if len(settings.axes) != len(variable.shape):
            raise FileError(f"{name} has the shape {variable.shape}, but `axes` lists {len(settings.axes)}")
        return list(settings.axes)
    order: list[str] = []
    for index, count in enumerate(variable.shape):
        fitting = [role for role, axis_name in coordinates.items() if variables[axis_name].shape == (count,)]
        label = variable.dimensions[index] if variable.dimensions else None
        if label:
            fitting = [
                role for role in fitting if label in (role, coordinates[role], *variables[coordinates[role]].dimensions)
            ]
            # Other coordinates may run along it too, such as the longitudes of a section.
            fitting = [role for role in fitting if coordinates[role] == label] or fitting
        if count > 1 and (len(fitting) != 1 or fitting[0] in order):
            remedy = (
                f"name the variable that holds its positions, as in variables: {{depth: {label}}}"
                if label
                else "give their order, as in axes: [z, x], and an `extent` if the file holds no positions"
            )
            raise FileError(f"cannot tell what index {label or index + 1} of {name} runs along; {remedy}")
        order.append(fitting[0] if len(fitting) == 1 else "")
    return order


def _axis(role: str, variable: Variable, container: Container) -> tuple[str, GridAxis]:
    """Return the meaning that an axis has by its attributes, such as `depth` for a z that points down, and the axis."""
    values = variable.read(slice(None))
    unit = variable.text("units")
    if values.dtype == np.float32:  # so that 24.4 stays 24.4
        values = values.astype(str)
    positive = variable.text("positive")
    if role == "z" and not positive:
        described = (variable.text("standard_name") or variable.text("long_name")).lower()
        if described.startswith("depth"):
            positive = "down"
        elif not described.startswith(("height", "elevation", "altitude")):
            positive = container.text("geospatial_vertical_positive")
    datum = None
    if role in ("z", "depth"):
        unit = unit or container.text("geospatial_vertical_units")
        descriptions = (variable.text(name) for name in ("long_name", "standard_name", "description", "comment"))
        datum = stated_level(" ".join([*descriptions, unit]))
    return meaning(role, unit, positive), GridAxis(values.astype(float), unit, level=datum)

"""SPECFEM3D's CMTSOLUTION and FORCESOLUTION, as its solver takes them."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sem.arrays import Array
from sem.errors import InputError
from sem.io.acquisition import PointSource, SourceList, read_sources
from sem.io.acquisition.solution_functions import force_function
from sem.specfem import pulses
from sem.specfem.case import SpecfemCase
from sem.specfem.model import SpecfemModel
from sem.specfem.points import settle_sources, source_names
from sem.specfem.sources import SpecfemSources, moment_tensor, monopole
from sem.specfem.surface import absolute_positions
from sem.specfem.time_axis import Steps

GAUSSIAN, RICKER, STEP, NARROW_GAUSSIAN = 0, 1, 2, 4
"""FORCESOLUTION's codes for time functions. Higher codes are Brune's pulses."""
TRICK = "USE_TRICK_FOR_BETTER_PRESSURE"
Complaint = Callable[[str], InputError]


def read_sources_3d(case: SpecfemCase, model: SpecfemModel, steps: Steps) -> SpecfemSources:
    name = "FORCESOLUTION" if case.parameters.on("USE_FORCE_POINT_SOURCE") else "CMTSOLUTION"
    listed = read_sources(path := case.require(name))
    if not isinstance(listed, SourceList) or listed.sources[0].raw.get("format") != name:
        raise InputError(f"{path}: this is not in the format of a {name}")
    complain = partial(listed.where.error, path)
    positions, on_surface = absolute_positions(case, model, listed.where, source_names(len(listed.sources)), 1000)
    points = settle_sources(case, model, positions, complain, on_surface)
    shifts = np.array([source.raw["time_shift"] for source in listed.sources])
    if shifts.min():
        case.trap(f"The smallest time shift, {shifts.min():g} s, is taken off all of them, so it moves nothing.")
    shifts -= shifts.min()

    entries = []
    longest_lead = 0.0
    for index, (source, shift, in_fluid) in enumerate(zip(listed.sources, shifts, points.in_fluid, strict=True)):
        error = partial(complain, index)
        if case.parameters.on("USE_EXTERNAL_SOURCE_FILE"):
            function = _external(case, source, listed.sources[0], shift, steps, error)
        else:
            function, lead = _built_in(case, source, shift, in_fluid, steps, error)
            longest_lead = max(longest_lead, lead)
        if in_fluid:
            size = monopole(case, _strength(case, source, error))
        elif source.moment_tensor:
            size = moment_tensor(case, source.moment_tensor, points.between_elements[index])
        else:
            size = {"force": list(source.force or ())}
        entries.append(points.keys(index) | size | {"time_function": function})
    if name == "CMTSOLUTION":
        case.translated("Moments are converted from dyne cm and (r, t, p) into N m and (x, y, z).")
    else:
        case.translated("A force is its factor times its direction, made of unit length.")
    return SpecfemSources(entries, points, 0.0 - longest_lead)


def _built_in(
    case: SpecfemCase, source: PointSource, shift: float, in_fluid: bool, steps: Steps, error: Complaint
) -> tuple[dict[str, Any], float]:
    """Return the time function's keys, and how many seconds before time zero SPECFEM starts for its sake."""
    parameters = case.parameters
    is_force = source.force is not None
    width = source.raw["half_duration"]
    code = source.raw["function_code"] if is_force else GAUSSIAN if in_fluid else STEP
    if parameters.on("USE_RICKER_TIME_FUNCTION") and code != RICKER:
        case.trap("USE_RICKER_TIME_FUNCTION overrides the source's function, and makes its half duration a frequency.")
        code = RICKER
    elif not is_force and in_fluid:
        case.trap("A CMTSOLUTION is a step in a solid, but a Gaussian in a fluid, as here.")
    if parameters.on(TRICK) and (code > RICKER or not in_fluid):
        raise parameters.refusal(TRICK, "pressure integrated twice, given this source")
    if code > NARROW_GAUSSIAN and in_fluid:
        raise error(f"SPECFEM3D takes source time function {code:g} in solids only")
    if width < 5 * steps.length and (code in (GAUSSIAN, STEP, NARROW_GAUSSIAN) or not is_force):
        width = 5 * steps.length
        case.trap(f"A half duration under 5 DT is raised to that, {width:g}, so the source depends on DT.")
    makes_movie = any(map(parameters.on, ("MOVIE_SURFACE", "MOVIE_VOLUME", "CREATE_SHAKEMAP")))
    if makes_movie and parameters.real("HDUR_MOVIE", 0):
        width = math.hypot(width, parameters["HDUR_MOVIE"].real())
        case.trap("A movie or shake map is on, so HDUR_MOVIE is added in squares to each half duration.")
    if (function := force_function(code, width)) is None:
        raise error("hdurorf0 must be above zero for this source time function")
    if "sigma" in function:
        case.translated(f"A half duration h gives sigma = h / ({'pi' if code == NARROW_GAUSSIAN else 1.628} sqrt 2).")
    pulse = (
        pulses.table(function["times"], function["values"]) if "times" in function else pulses.SpecfemPulse(function)
    )
    if code == RICKER:
        return pulse.delayed(shift), 1.2 * (1 / width - shift)
    if in_fluid and code == GAUSSIAN:
        lead_in_widths = 3.0
    elif is_force:
        lead_in_widths = 1.5
    else:
        lead_in_widths = 2.0
    return pulse.delayed(shift), lead_in_widths * (width - shift)


def _external(
    case: SpecfemCase, source: PointSource, first: PointSource, shift: float, steps: Steps, error: Complaint
) -> dict[str, Any]:
    if case.parameters.on(TRICK):
        raise case.parameters.refusal(TRICK, "pressure integrated twice, given an external time function")
    reused = source.raw["external_file"] == "reuse"
    values = _series(first if reused else source, steps, error)
    case.translated("An external time function is a table with one row for each step, from time zero.")
    if shift and not reused:
        case.trap("A time shift does not move an external time function.")
    delay = round(shift / steps.length) * steps.length if reused else 0.0
    return pulses.table(steps.times(0), values).delayed(delay)


def _series(source: PointSource, steps: Steps, error: Complaint) -> Array:
    name, values = source.raw["external_file"], source.raw["external_values"]
    if name is None:
        raise error("USE_EXTERNAL_SOURCE_FILE is on, but this source ends with no file name")
    if values is None:
        raise error(f"{name} is binary, which cannot be imported" if name.endswith(".bin") else f"found no file {name}")
    if source.time_function:
        raise error(f"{name} has two columns, and SPECFEM3D would take its times for the values; keep only the values")
    if len(values) < steps.count:
        raise error(f"{name} has {len(values):,} values, but NSTEP is {steps.count:,}")
    return np.array(values[: steps.count])


def _strength(case: SpecfemCase, source: PointSource, error: Complaint) -> float:
    """Return the isotropic moment that SPECFEM3D makes of a force or a moment tensor in a fluid."""
    tensor = source.moment_tensor
    if tensor is None:
        case.trap("A force in a fluid is a monopole of its factor. Its direction has no effect.")
        return float(source.raw["factor"])
    diagonal = [tensor[key] for key in ("xx", "yy", "zz")]
    others = [tensor[key] for key in ("xy", "xz", "yz")]
    if np.ptp(diagonal) > 1e-6 * abs(diagonal[0]) or max(others) > 0:
        raise error("in a fluid SPECFEM3D takes only an explosion, with Mrr = Mtt = Mpp and the rest zero")
    strength = math.hypot(*diagonal, *others, *others) / math.sqrt(3)
    if case.parameters.on("USE_SOURCE_ENCODING"):
        return math.copysign(strength, diagonal[0])
    if diagonal[0] < 0 or any(others):
        case.trap("In a fluid only the size of a moment tensor counts: its sign and its shape are lost.")
    return strength

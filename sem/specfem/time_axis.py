"""SPECFEM's time axis, and the step that we take along it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sem.arrays import Array
from sem.config.loading import load_config
from sem.mesh.basis import gll_points
from sem.runtime.simulation import Simulation
from sem.specfem.case import DEGREE, SpecfemCase
from sem.specfem.model import SpecfemModel
from sem.timestepping.cfl_limit import find_step_limit
from sem.timestepping.time_axis import MAX_STEPS

SAFE_COURANT = 0.35
"""Below this Courant number a step is taken as stable, which spares setting the run up. Cubes allow about 0.5."""
MAX_COURANT = 1e3
"""A step beyond this Courant number is a wrong number, and not merely unstable."""
CLOSEST = 0.998
"""The largest fraction of our CFL limit that a step takes. It leaves room for devices to differ by rounding."""


@dataclass(frozen=True)
class Steps:
    """SPECFEM's time steps: their length in s, their number, and how many there are for each output sample."""

    length: float
    count: int
    per_sample: int
    plain: bool
    """Whether SPECFEM steps as we do: to second order, with one step for the whole mesh."""

    def times(self, start: float) -> Array:
        return start + self.length * np.arange(self.count)


def read_steps(case: SpecfemCase, model: SpecfemModel) -> Steps:
    parameters = case.parameters
    length = parameters["DT"].positive()
    count = parameters["NSTEP"].whole(0, 2, MAX_STEPS)
    crossing = _crossing_times(model).min()
    if length > MAX_COURANT * crossing:
        cause = f"DT is far beyond the {crossing:.3g} s in which a P wave crosses between GLL points"
        raise parameters["DT"].error(f"{cause}; check it, the speeds and the size of the mesh")
    name = "NTSTEP_BETWEEN_OUTPUT_SAMPLE"
    per_sample = parameters[name].whole(0, 1, count - 1) if name in parameters else 1
    count = -(-count // per_sample) * per_sample
    if parameters.on("USE_LDDRK") and parameters.on("INCREASE_CFL_FOR_LDDRK"):
        length *= parameters["RATIO_BY_WHICH_TO_INCREASE_IT"].positive()
        case.trap(f"INCREASE_CFL_FOR_LDDRK lengthens DT to {length:g} s, and the record with it.")
    if parameters.on("LTS_MODE"):
        ratio = _coarsest_level(model)
        length = length * ratio
        count = -(-count // ratio)
        case.trap(f"With LTS_MODE, samples are the coarsest step apart: {ratio} DT, or {length:g} s.")
    if per_sample > 1:
        case.trap(f"SPECFEM keeps one sample in {per_sample} with no filter. Here they are filtered against aliasing.")
    other = parameters.on("LTS_MODE") or parameters.on("USE_LDDRK") or parameters.real("time_stepping_scheme", 1) != 1
    return Steps(length, count, per_sample, not other)


def time_section(case: SpecfemCase, steps: Steps, start: float) -> tuple[dict[str, Any], float]:
    """Return the `time` section without its step, and the interval between samples in s."""
    interval = steps.length * steps.per_sample
    samples = -(-steps.count // steps.per_sample)
    case.translated(f"The record is SPECFEM's: {samples:,} samples, {interval:g} s apart, from {start:g} s.")
    return {"start": start, "end": start + (samples - 1) * interval}, interval


def choose_stepping(case: SpecfemCase, model: SpecfemModel, steps: Steps, content: dict[str, Any]) -> dict[str, Any]:
    """Return the `time` keys that reproduce SPECFEM's time dispersion. `content` is the rest of the configuration."""
    if not steps.plain:
        case.translated("SPECFEM's time scheme is not ours, so the step is automatic, and its dispersion is removed.")
        return {}
    step = steps.length
    if step > SAFE_COURANT * _crossing_times(model).min():
        trial = content | {"mesh": {"degree": DEGREE}, "solver": content["solver"] | {"device": "cpu"}}
        simulation = Simulation(load_config(trial, ["time.local_stepping=false"]), model.mesh, strict=False)
        near = min(step, 0.99 * simulation.limit.seconds)  # a step close to the limit has it worked out more closely
        limit = CLOSEST * find_step_limit(simulation.problem, simulation.backend, near).seconds
        if step > limit:
            unit = 10.0 ** (math.floor(math.log10(limit)) - 3)
            step = math.floor(limit / unit) * unit
            case.trap(f"DT is at or over our CFL limit, so the step is {step:g} s. The samples keep their times.")
    case.translated("The step's dispersion is left in the seismograms, as in SPECFEM's.")
    return {"step": step, "dispersion_correction": False}


def _crossing_times(model: SpecfemModel) -> Array:
    """Return, for each cell, the time in s that a P wave takes between the closest GLL points on an edge."""
    return model.edges.min(axis=1) * (1 + gll_points(DEGREE)[1]) / 2 / model.by_cell(lambda material: material.vp)


def _coarsest_level(model: SpecfemModel) -> int:
    """Return the largest power of two by which an element's step can exceed the smallest, with a margin of 5%."""
    steps = _crossing_times(model) / 2
    unit = 10.0 ** -np.trunc(2 - np.log10(steps)) / 2  # SPECFEM cuts them to two digits and a half
    steps = np.floor(steps / unit) * unit
    return 2 ** max(0, math.floor(math.log2(0.95 * steps.max() / steps.min())))

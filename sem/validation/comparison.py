"""Run one experiment, and compare its traces with the exact ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sem import api
from sem.arrays import Array
from sem.errors import RunError, SemError
from sem.parallel.communicator import ALONE
from sem.signal.misfit import misfit
from sem.validation.experiments import Experiment


class Overlay(NamedTuple):
    """The computed and the exact traces of one quantity at one station. Both are [component, sample]."""

    computed: Array
    exact: Array


@dataclass(frozen=True, eq=False)
class TraceComparison:
    """The traces of one run beside the exact ones, with their misfits."""

    solver: dict[str, str]
    motion_axes: str
    time: Array
    traces: dict[str, dict[str, Overlay]]
    """The traces by quantity and then by station, for the stations where there is an exact solution."""
    misfits: dict[str, dict[str, float]]
    """The misfits by quantity and then by station."""


def compare(experiment: Experiment, overrides: Sequence[str]) -> TraceComparison:
    """Run an experiment and measure its misfits. Whatever keeps the solver from finite traces raises `RunError`."""
    try:
        config = api.configure(experiment.config, overrides)
        result = api.run(config, mesh=experiment.mesh, communicator=ALONE)
    except Exception as error:  # a broken solver may fail in any way, and validation is there to tell of it
        raise RunError(str(error) if isinstance(error, SemError) else f"the solver crashed: {error!r}") from error

    traces: dict[str, dict[str, Overlay]] = {}
    for quantity in experiment.config["output"]["quantities"]:
        recorded = result.traces(quantity)
        if not np.isfinite(recorded).all():
            raise RunError(f"the {quantity} is not finite")
        # The exact traces are for the requested stations, so that a receiver in the wrong place or medium shows.
        traces[quantity] = {
            name: Overlay(computed, exact)
            for name, station, computed in zip(result.names, experiment.stations, recorded, strict=True)
            if (exact := experiment.exact(quantity, station, result.time)) is not None
        }

    misfits = {quantity: {name: misfit(*pair) for name, pair in row.items()} for quantity, row in traces.items()}
    if experiment.static_offset:
        misfits["static offset"] = {
            name: misfit(computed[:, -1], exact[:, -1]) for name, (computed, exact) in traces["displacement"].items()
        }
    solver = {key: str(result.attributes[key]) for key in ("device", "device_name", "assembly", "precision")}
    return TraceComparison(solver, config.motion_axes, result.time, traces, misfits)

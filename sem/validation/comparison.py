"""Run one experiment, and set its traces beside the exact ones."""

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
    """Both are [component, sample]."""

    computed: Array
    exact: Array


@dataclass(frozen=True, eq=False)
class TraceComparison:
    solver: dict[str, str]
    motion_axes: str
    time: Array
    traces: dict[str, dict[str, Overlay]]
    """For each quantity, and each station where it has an exact solution."""
    misfits: dict[str, dict[str, float]]
    """For each quantity and station."""


def compare(experiment: Experiment, overrides: Sequence[str]) -> TraceComparison:
    """Whatever keeps the solver from giving finite traces is a `RunError`."""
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
        # The stations that were asked for, so that a receiver in the wrong place or medium shows.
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

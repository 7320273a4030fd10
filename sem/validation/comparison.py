"""Run one experiment, and set its traces beside the exact ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sem import api
from sem.arrays import Array
from sem.errors import RunError, SemError
from sem.output.layout import QUANTITIES
from sem.signal.misfit import misfit
from sem.validation.experiments import Experiment


@dataclass(frozen=True, eq=False)
class Comparison:
    solver: dict[str, str]
    stations: list[str]
    time: Array
    traces: dict[str, tuple[Array, Array]]
    """For each quantity, the computed and the exact [station, component, sample]."""
    misfits: dict[str, dict[str, float]]
    """For each quantity and station."""


def compare(experiment: Experiment, overrides: Sequence[str]) -> Comparison:
    """Whatever keeps the solver from giving finite traces is a `RunError`."""
    try:
        result = api.run(experiment.config, mesh=experiment.mesh, overrides=overrides)
    except Exception as error:  # a broken solver may fail in any way, and validation is there to tell of it
        raise RunError(str(error) if isinstance(error, SemError) else f"the solver crashed: {error!r}") from error

    # The positions that were asked for, so that a receiver in the wrong place shows.
    positions = [receiver["position"] for receiver in experiment.config["receivers"]]
    traces = {}
    for quantity in experiment.config["output"]["quantities"]:
        computed, derivative = result.traces(quantity), QUANTITIES[quantity].derivative
        if not np.isfinite(computed).all():
            raise RunError(f"the {quantity} is not finite")
        traces[quantity] = computed, np.array([experiment.exact(at, result.time, derivative) for at in positions])

    judged = dict(traces)
    if experiment.static_offset:
        computed, exact = traces["displacement"]
        judged["static offset"] = computed[..., -1], exact[..., -1]
    misfits = {name: dict(zip(result.names, map(misfit, *pair), strict=True)) for name, pair in judged.items()}
    solver = {key: str(result.attributes[key]) for key in ("device", "device_name", "assembly", "precision")}
    return Comparison(solver, result.names, result.time, traces, misfits)

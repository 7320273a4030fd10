"""The memory, disk space and time that a run will take."""

import time
from dataclasses import dataclass

import numpy as np
import psutil

from sem.backends.state import count_items, state_bytes
from sem.output.layout import MOTIONS, PEAK_MEASURES, component_names
from sem.physics.step_coefficients import StepCoefficients
from sem.runtime.checkpointing import USUAL_SECONDS
from sem.runtime.prepared_shot import PreparedShot

TIMING_SECONDS = 0.05
CHUNK_SECONDS = 0.1


@dataclass(frozen=True)
class Cost:
    device_bytes: int
    """The bytes of the fields, the operator, and the sums for snapshots and PGD/PGV/PGA."""
    host_bytes: int
    """The bytes that the process holds after the set-up."""
    result_bytes: int
    snapshot_bytes: int
    setup_seconds: float
    loop_seconds: float
    """An estimate from a few timed steps, without sources, absorbing boundaries or output."""


def estimate_cost(simulation: PreparedShot) -> Cost:
    return Cost(
        int(simulation.backend.memory_bytes()) + simulation.map_bytes,
        psutil.Process().memory_info().rss,
        result_bytes(simulation),
        snapshot_bytes(simulation),
        simulation.setup.seconds + simulation.seconds,
        _seconds_per_step(simulation) * simulation.time_axis.steps,
    )


def disk_bytes(simulation: PreparedShot) -> int:
    """Estimate the disk space of the result, the snapshots and any checkpoints.

    A run that looks long enough to take checkpoints needs room for two: a new one is written before the last goes.
    """
    config = simulation.config
    size = result_bytes(simulation) + snapshot_bytes(simulation)
    seconds = simulation.time_axis.steps * simulation.busiest_nodes / simulation.device.points_per_chunk * CHUNK_SECONDS
    interval = USUAL_SECONDS if config.checkpoint.interval == "auto" else config.checkpoint.interval
    if not config.checkpoint.enabled or seconds < interval / 2:
        return size
    for field in simulation.problem.fields:
        values = state_bytes(field.operator.integrand, count_items(field.operator))
        size += (
            2 * simulation.ranks.size * int(values + 16 * field.node_count)
        )  # u and q each have their nodes' numbers
    return size


def result_bytes(simulation: PreparedShot) -> int:
    config, time_axis = simulation.config, simulation.time_axis
    width = np.dtype(config.solver.precision).itemsize
    components = sum(len(component_names(name, config.motion_axes)) for name in config.output.quantities)
    size = time_axis.samples * (8 + len(simulation.names) * components * width)
    if fibres := simulation.receivers.fibres:
        size += 2 * time_axis.samples * len(fibres.names) * width
    if config.output.energy_interval:
        size += 3 * 8 * len(time_axis.every(config.output.energy_interval))
    if view := simulation.peak_view:
        size += view.points.nbytes + view.cells.nbytes + len(view.points) * len(MOTIONS) * len(PEAK_MEASURES) * width
    return size


def snapshot_bytes(simulation: PreparedShot) -> int:
    config = simulation.config
    size = 0
    for series, view in zip(config.output.snapshots, simulation.views, strict=True):
        values = sum(1 if name == "pressure" else 3 for name in series.quantities)
        values *= len(simulation.time_axis.every(series.interval))
        size += len(view.points) * (24 + values * np.dtype(config.solver.precision).itemsize)
        size += 8 * view.cells.size + 9 * len(view.cells)  # corners, and each cell's offset and type
    return size


def _seconds_per_step(simulation: PreparedShot) -> float:
    """Time a few steps without sources. This overwrites the fields on the back end."""
    backend = simulation.backend
    step_coefficients = StepCoefficients.stepping(simulation.time_axis.step / simulation.problem.length)

    def timed(steps: int) -> float:
        began = time.perf_counter()
        backend.unforced_steps(steps, step_coefficients)
        backend.queue.fetch(backend.queue.counters)  # waits for the device
        return max(simulation.ranks.allgather(time.perf_counter() - began))

    backend.zero()
    one = min(timed(1), timed(1))
    steps = 4
    while (seconds := timed(1 + steps)) < max(TIMING_SECONDS, 2 * one):
        steps *= 2
    return (seconds - one) / steps

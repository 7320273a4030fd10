"""Warn of input that may be a mistake, though the result is right for it as it is given."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from sem.placement.drift import NetForce
from sem.placement.receiver_checks import AFLOAT, lost_to_interval, unconfirmed_afloat
from sem.runtime.lts_error import MAX_ERROR
from sem.runtime.simulation import Simulation
from sem.text import counted, listed, rough_percent


def list_warnings(simulation: Simulation) -> list[str]:
    kinds = _of_run, _of_error, _of_model, _of_sources, _of_receivers
    return [text for kind in kinds for text in kind(simulation)]


def _of_run(simulation: Simulation) -> Iterator[str]:
    config = simulation.config
    layer = simulation.layer
    time_axis = simulation.time_axis
    if simulation.setup.placement.gpu_passed_over:
        yield f"running on the CPU, {simulation.setup.placement.device_reason}"
    if (earlier := simulation.earlier) and not (earlier.complete or earlier.checkpoint):
        yield f"{earlier.path} has no checkpoint beside it, so the run starts again"
    output = config.output
    if time_axis.first_format and (output.snapshots or output.peak_motion or output.energy_interval):
        yield (
            "release 0.1.0 began this run, so its snapshots, peak motion and energy go on without the traces' filter "
            "and dispersion correction; to get those, start it again with --overwrite"
        )
    if (plan := simulation.problem.plan) and plan.error > MAX_ERROR:
        yield f"local stepping at this time.step may add {plan.error:.1%} of misfit; the automatic step adds less"
    if layer.is_grazed and (layer.marked or any(field.physics.components > 1 for field in simulation.problem.fields)):
        yield "waves graze the PML on their way to a receiver, and may reflect; absorbing_layer.type: graded avoids it"
    earliest_end = min(signal.function.end for signal in simulation.signals)
    if config.time.origin and earliest_end < -max(60, config.time.end):
        start = f"{time_axis.first_time:.0f} s"
        yield f"a source ends {-earliest_end:.0f} s before time.origin, so the run starts at {start}; is that UTC?"
    if config.records_nothing:
        yield "this run records nothing; add receivers, or snapshots, peak motion or energy under output"


def _of_error(simulation: Simulation) -> Iterator[str]:
    error = simulation.error
    if on_a_source := list(compress(error.names, error.on_a_source)):
        yield f"no mesh can serve a receiver on top of a source, where the field is singular: {listed(on_a_source)}"
    if (typical := error.typical(error.predicted)) <= error.limit:
        poor = error.estimate.reached & ~error.on_a_source & (error.estimate.near_field > error.limit)
        if names := list(compress(error.names, poor)):
            yield f"so near a source, the error of these receivers may be over {error.limit:.0%}: {listed(names)}"
        poor |= ~error.estimate.reached | error.on_a_source
        if names := list(compress(error.names, ~poor & (error.predicted > error.limit))):
            yield f"on this mesh, the error of these receivers may be over {error.limit:.0%}: {listed(names)}"
    elif simulation.config.solver.allow_unresolved:
        estimate = rough_percent(typical)
        yield f"the typical receiver's error is estimated at {estimate}; filter the traces before you trust them"


def _of_model(simulation: Simulation) -> Iterator[str]:
    config = simulation.config
    if config.attenuation and (band := config.attenuation.band):
        fractions_above = [
            np.interp(band, *signal.energy_fractions(config.output.low_pass)) for signal in simulation.signals
        ]
        if (outside := max(1 - above_low + above_high for above_low, above_high in fractions_above)) > 0.2:
            yield f"{outside:.0%} of a source's energy lies outside attenuation.band, where Q is not what was asked"


def _of_sources(simulation: Simulation) -> Iterator[str]:
    is_free_body = not len(simulation.domain.boundaries.under("stacey", "absorbing")[0])
    may_drift = is_free_body or simulation.config.solver.allow_drift
    if may_drift and (lasting := NetForce(simulation.forcing, simulation.domain).lasting()):
        yield f"sources[{lasting.source}] keeps pushing and no boundary is rigid, so the whole mesh will drift"


def _of_receivers(simulation: Simulation) -> Iterator[str]:
    config = simulation.config
    receivers = simulation.receivers
    if dropped := receivers.dropped:
        first = ", ".join(dropped[:8])
        if len(dropped) > 8:
            first += ", …"
        yield f"dropped {counted(len(dropped), 'receiver')} outside the mesh: {first}"
    if not simulation.refusal and len(afloat := unconfirmed_afloat(config, receivers, simulation.problem)):
        others = f" and {len(afloat) - 1:,} more lie" if len(afloat) > 1 else " lies"
        yield f"{receivers.names[afloat[0]]}{others} {AFLOAT}"
    kept, lost = lost_to_interval(config, simulation.signals)
    if lost > 0.01:
        yield (
            f"output.interval keeps frequencies up to {kept:.3g} Hz, "
            f"and {lost:.0%} of a source's energy lies above that"
        )

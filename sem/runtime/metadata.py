"""What a result holds before the first step: the facts of the run, and where its sources and receivers are."""

import numpy as np

from sem.arrays import Array
from sem.config.dumping import dump_config
from sem.output.writer import ResultWriter
from sem.runtime.prepared_shot import PreparedShot
from sem.runtime.restart import describe_inputs

OVERHEAD = 1e-3
"""A receiver closer to the epicentre than this many metres has no back azimuth."""


def lay_out(simulation: PreparedShot, writer: ResultWriter) -> None:
    """Write the run's attributes, its time axis, and the positions of its sources and receivers into a new result."""
    time_axis = simulation.time_axis
    receivers = simulation.receivers
    forcing = simulation.forcing
    geography = simulation.domain.geography
    fibres = receivers.fibres
    source_media = [name for points in forcing.points for name in points.media]
    media = receivers.points.media[: len(receivers.names)], source_media
    given = receivers.names, receivers.positions, time_axis.times, time_axis.corrected
    writer.lay_out(_facts(simulation), *given, *media, source_positions=forcing.positions)
    if plan := simulation.problem.plan:
        writer.put_time_levels(plan.levels[: len(simulation.domain.mesh.cells)])
    groups = {"sources": forcing.positions, "receivers": receivers.positions}
    if fibres:
        writer.lay_out_fibre(fibres.names, fibres.positions, fibres.distances, fibres.gauge_lengths, fibres.media)
        groups["fibre"] = fibres.positions
    writer.put_errors(simulation.total_errors(simulation.error.predicted))
    if geography:
        for group, positions in groups.items():
            writer.put_geography(group, *geography.to_degrees(*positions[:, :2].T))
    if simulation.config.dimension == 3:
        writer.put_bearings(*back_azimuths(simulation))


def back_azimuths(simulation: PreparedShot) -> tuple[Array, Array]:
    """Return the back azimuths of a 3-D run's receivers in degrees, and the position that they point to.

    That is the first source, or the mean position of its subfaults if it is a finite fault.
    """
    forcing = simulation.forcing
    positions = simulation.positions
    geography = simulation.domain.geography
    single = len(forcing.sources.points) and forcing.sources.given_positions.entries[0] == 0
    centre = forcing.positions[0] if single else forcing.points[1].positions.mean(axis=0)
    towards = (centre - positions)[:, :2]
    bearings = np.degrees(np.arctan2(*towards.T)) % 360
    if geography:
        bearings = geography.bearing(positions[:, :2].T, centre[:2, None])
    return np.where(np.hypot(*towards.T) > OVERHEAD, bearings, np.nan), centre


def running_facts(simulation: PreparedShot) -> dict[str, object]:
    """Return those attributes of the result that may change when a run is resumed."""
    return {
        "device": simulation.device.kind,
        "device_name": simulation.device.description,
        "assembly": simulation.backend.assembly,
        "ranks": simulation.ranks.size,
    }


def _facts(simulation: PreparedShot) -> dict[str, object]:
    config = simulation.config
    domain = simulation.domain
    origin = simulation.forcing.sources.origin
    optional = {
        "crs": domain.geography and domain.geography.crs.to_wkt(),
        "origin_time": origin and origin.isoformat(),
        "inputs": config.output.file and describe_inputs(config, simulation.setup.placement.numbers),
        "dropped_receivers": simulation.receivers.dropped,
    }
    return (
        running_facts(simulation)
        | {
            "config": dump_config(config),
            "precision": config.solver.precision,
            "dimension": config.dimension,
            "degree": domain.degree,
            "elements": len(domain.mesh.cells),
            "layer_elements": len(simulation.layer.body.mesh.cells) - len(domain.mesh.cells),
            "polarization": config.polarization,
            "time_step": simulation.time_axis.step,
            "steps": simulation.time_axis.steps,
            "resolved_frequency": simulation.resolution.frequency,
            "snapshots": [str(series.name) for series in config.output.snapshots],
            "setup_seconds": simulation.setup_seconds,
        }
        | {name: value for name, value in optional.items() if value}
    )

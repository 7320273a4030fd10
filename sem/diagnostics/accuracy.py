"""Estimate the error of a run from another on the same mesh at the next degree."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from sem.config.loading import with_values
from sem.config.schema import Config
from sem.discretization.domain import with_model
from sem.mesh.mesh import Mesh
from sem.output.comparison import Comparison, compare
from sem.output.result import Result
from sem.parallel.communicator import Communicator
from sem.runtime.design import Job
from sem.runtime.setup import set_up
from sem.runtime.simulation import Simulation
from sem.text import percent

HIGHEST_DEGREE = 8


def compare_degrees(
    config: Config, mesh: Mesh | None, ranks: Communicator, runner: Callable[[Simulation], Result]
) -> Comparison:
    """Run at two neighbouring degrees, and return the comparison of the quantity with the largest misfit.

    The higher degree is the reference. If there are several shots, only the first is run.
    """
    if not (config.shot(0) if config.shots else config).receivers:
        raise config.error(("receivers",), "the error is estimated from the traces, so give at least one receiver")
    # No file is written or touched. The traces are those of the user's run, as they depend on no other output.
    config = with_values(config, "output", file=None, snapshots=(), energy_interval=None, peak_motion=False)
    simulation = Simulation.on(set_up(Job(config, mesh, ranks)))
    result = runner(simulation)
    domain = simulation.domain
    quantities = list(simulation.recorded)
    del simulation  # so that the second run has its memory
    degree = domain.degree
    other_degree = degree + 1 if degree < HIGHEST_DEGREE else degree - 1

    config = with_values(with_values(config, "mesh", degree=other_degree), "output", interval=result.interval)
    if config.time.step != "auto" and other_degree > degree:
        # The CFL limit falls a little more slowly than the inverse square of the degree.
        config = with_values(config, "time", step=config.time.step * (degree / other_degree) ** 2)
    # The second run is corrected, so that the misfit includes any time dispersion that the user's run leaves in.
    if config.time.dispersion_correction is False:
        config = with_values(config, "time", dispersion_correction="auto")
    job = Job(config, ranks=ranks, strict=False)
    other_result = runner(Simulation.on(set_up(job, partial(with_model, domain, job.whole, other_degree))))

    result.label, other_result.label = f"degree {degree}", f"degree {other_degree}"
    pair = (result, other_result)
    notes = []
    if other_degree < degree:
        pair = other_result, result
        notes.append(
            f"Degree {degree} is the highest, so it is compared with {other_degree}; its own error is likely smaller."
        )
    if not len(result.names):
        quantities = quantities[len(config.output.quantities) :]  # those of the fibres
    comparisons = (compare(*pair, name) for name in quantities)
    worst, *others = sorted(comparisons, key=lambda comparison: -comparison.worst.misfit)
    notes += [f"In {other.quantity}, the largest misfit is {percent(other.worst.misfit)}." for other in others]
    return replace(worst, notes=[*notes, *worst.notes])

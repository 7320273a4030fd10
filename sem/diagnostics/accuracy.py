"""Estimate the error of a run from another on the same mesh at the next degree."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sem.config.schema import Config
from sem.discretization.domain import Domain, at_degree
from sem.mesh.mesh import Mesh
from sem.output.comparison import Comparison, compare
from sem.output.result import Result
from sem.parallel.communicator import Communicator
from sem.placement.shot import PlacedShot
from sem.runtime.setup import Setup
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
    config = _changed(config, "output", file=None, snapshots=(), energy_interval=None, peak_motion=False)
    simulation = _first_shot(config, ranks, mesh=mesh, strict=True)
    result = runner(simulation)
    domain = simulation.domain
    quantities = list(simulation.recorded)
    del simulation  # so that the second run has its memory
    degree = domain.degree
    other_degree = degree + 1 if degree < HIGHEST_DEGREE else degree - 1

    config = _changed(_changed(config, "mesh", degree=other_degree), "output", interval=result.interval)
    if config.time.step != "auto" and other_degree > degree:
        # The CFL limit falls a little more slowly than the inverse square of the degree.
        config = _changed(config, "time", step=config.time.step * (degree / other_degree) ** 2)
    # The second run is corrected, so that the misfit includes any time dispersion that the user's run leaves in.
    if config.time.dispersion_correction is False:
        config = _changed(config, "time", dispersion_correction="auto")
    other_result = runner(_first_shot(config, ranks, domain=at_degree(domain, config, other_degree), strict=False))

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


def _first_shot(
    config: Config, ranks: Communicator, *, strict: bool, mesh: Mesh | None = None, domain: Domain | None = None
) -> Simulation:
    """Prepare the first shot on the set-up of all shots, since they all affect the absorbing layer and the step."""
    shots = [PlacedShot(config.shot(index)) for index in range(len(config.shots))] or [PlacedShot(config)]
    setup = Setup(config.all_shots() if config.shots else config, shots, mesh, ranks, strict=strict, domain=domain)
    return Simulation(shots[0].config, strict=strict, shared=(setup, shots[0]))


def _changed(config: Config, section: str, **values: Any) -> Config:
    """Return a copy of the configuration with some values of one section replaced, without validating them."""
    return config.model_copy(update={section: getattr(config, section).model_copy(update=values)})

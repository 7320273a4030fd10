"""Estimate the error of a run from another at the next degree."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sem.config.schema import Config
from sem.mesh.mesh import Mesh
from sem.output.comparison import Comparison, compare
from sem.output.result import Result
from sem.parallel.ranks import Ranks
from sem.solver.simulation import Simulation

HIGHEST_DEGREE = 8


def compare_degrees(
    config: Config, mesh: Mesh | None, ranks: Ranks, runner: Callable[[Simulation], Result]
) -> Comparison:
    if not config.receivers:
        raise config.error(("receivers",), "the error is estimated from the traces, so give at least one receiver")
    # Only the traces, and those in memory: no file is written or touched.
    config = _changed(config, "output", file=None, snapshots=(), energy_interval=None, peak_motion=False)
    own = runner(Simulation(config, mesh, ranks=ranks))
    degree = own.attributes["degree"]
    other_degree = degree + 1 if degree < HIGHEST_DEGREE else degree - 1

    config = _changed(_changed(config, "mesh", degree=other_degree), "output", interval=own.interval)
    if config.time.step != "auto" and other_degree > degree:
        # The stability limit falls a little more slowly than this.
        config = _changed(config, "time", step=config.time.step * (degree / other_degree) ** 2)
    other = runner(Simulation(config, mesh, strict=False, ranks=ranks))

    own.label, other.label = f"degree {degree}", f"degree {other_degree}"
    if other_degree > degree:
        return compare(own, other)
    comparison = compare(other, own)
    note = f"Degree {degree} is the highest, so it is compared with {other_degree}; its own error is likely smaller."
    return replace(comparison, notes=[note, *comparison.notes])


def _changed(config: Config, section: str, **values: Any) -> Config:
    return config.model_copy(update={section: getattr(config, section).model_copy(update=values)})

"""The CFL limit Δt < 2/√Λ, from the largest eigenvalue Λ of M⁻¹K for the actual mesh and model.

Leapfrog steps are a Chebyshev recurrence. Taken at the limit of the present estimate, they leave every mode below it
bounded and make every mode above it grow fast. So a few short rounds, each with a better estimate, isolate the fastest
mode with no other kernel than the step, and leave that mode in the field.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sem.arrays import Array
from sem.backends.backend import Backend
from sem.backends.interface import Probe
from sem.config.schema import Config
from sem.discretization.grid import FieldGrid
from sem.discretization.lts_plan import MAX_REDUCTION, LtsPlan
from sem.discretization.problem import Problem
from sem.errors import InputError, RunError
from sem.mesh.lattice import corner_points, flatten
from sem.physics.step_coefficients import StepCoefficients
from sem.timestepping.time_axis import round_down

SAFETY = 0.97
"""The automatic step as a fraction of the estimated CFL limit, which errs on the long side."""
CLOSEST, CLOSEST_KEPT = 0.999, 0.995
"""The largest fractions of the limit that are accepted for a given step, and for one kept from another model."""
ROUNDS = (2, 3, 4, 6, 9, 12, 12)
"""The number of steps in each round. A mode 6% above the estimate would have grown a hundred million times by the end.
"""
CLOSE_ROUNDS = (20,) * 5 + (40,) * 10
"""The steps of the further rounds that judge a given step close to the limit."""
NEEDLESS = 1.1
"""The finest LTS level is dropped if its CFL limit is at least this many times that planned for the level above."""


@dataclass(frozen=True)
class StepLimit:
    """The CFL limit, and the place that sets it."""

    seconds: float
    cell: int
    """The cell where the fastest mode is strongest. In an absorbing layer, it is the cell that was extruded to there.
    """
    in_layer: bool = False
    without_levels: float = 0.0
    """The CFL limit without local time stepping, in seconds."""

    @property
    def automatic(self) -> float:
        """The automatic time step, in seconds."""
        return round_down(SAFETY * self.seconds)


@dataclass(frozen=True, eq=False)
class TimeStep:
    """The time step with its CFL limit and LTS levels. A resumed run takes them over, on whatever device."""

    step: float
    limit: StepLimit
    plan: LtsPlan | None
    """The plan of local time stepping, as it was before any level was dropped."""
    factors: list[float]
    """The sub-stepping coefficients of the finer levels that are kept, in s²."""

    def arrays(self) -> dict[str, Array]:
        """Return the contents as named arrays for a checkpoint, which `from_arrays` reads back."""
        parts = {"": {"step": self.step, "factors": self.factors}, "limit/": vars(self.limit)}
        parts |= {"plan/": vars(self.plan)} if self.plan else {}
        return {
            f"time/{prefix}{name}": np.asarray(value)
            for prefix, members in parts.items()
            for name, value in members.items()
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> "TimeStep":
        def under(prefix: str) -> dict[str, Any]:
            members = {name.removeprefix(prefix): value for name, value in arrays.items() if name.startswith(prefix)}
            return {name: value if value.ndim else value.item() for name, value in members.items()}

        plan = LtsPlan(**planned) if (planned := under("time/plan/")) else None
        return cls(float(arrays["time/step"]), StepLimit(**under("time/limit/")), plan, arrays["time/factors"].tolist())


class StepTooLongError(InputError):
    pass


def choose_time_step(config: Config, problem: Problem, backend: Backend) -> TimeStep:
    """Choose the automatic step, or check that the given one is stable. The LTS levels get their sub-steps too."""
    given = None if config.time.step == "auto" else config.time.step
    plan = problem.plan
    factors, finest = _measure_levels(problem, backend)
    limit = find_step_limit(problem, backend, given)
    limit = replace(limit, without_levels=min(finest, limit.seconds))
    if given is not None and given > CLOSEST * limit.seconds:
        where = problem.domain.mesh.describe_cell(limit.cell)
        if limit.in_layer:
            where = f"the absorbing layer behind {where}"
        if plan:
            remedy = "Give a shorter one, or leave it out."
        else:
            remedy = f"The automatic step is {limit.automatic} s, or longer where local_stepping gains."
        cause = f"{given:.6g} s is above the CFL limit of {CLOSEST * limit.seconds:.4g} s, which {where} sets."
        raise StepTooLongError(str(config.error(("time", "step"), f"{cause} {remedy}")))
    return TimeStep(given or min(limit.automatic, plan.step if plan else math.inf), limit, plan, factors)


def set_sub_steps(problem: Problem, backend: Backend, time_step: TimeStep) -> None:
    """Put the LTS levels of a new problem and back end in the state in which `choose_time_step` left them."""
    while len(backend.levels) > 1 + len(time_step.factors):
        _drop_finest(problem, backend)
    for level, factor in enumerate(time_step.factors, 1):
        _set_sub_step(problem, backend, level, factor)


def still_stable(problem: Problem, backend: Backend, time_step: TimeStep) -> bool:
    """Return whether a step and LTS levels that were chosen for another model are stable in this one.

    The back end must already have their sub-steps.
    """
    return (
        all(
            factor <= (1 + MAX_REDUCTION) / 2 * find_step_limit(problem, backend, level=level).seconds ** 2 / 4
            for level, factor in reversed(list(enumerate(time_step.factors, 1)))
        )
        and time_step.step <= CLOSEST_KEPT * find_step_limit(problem, backend, time_step.step).seconds
    )


def finer_coefficients(problem: Problem, factor: float) -> StepCoefficients:
    """Return the step coefficients of a finer LTS level, whose sub-stepping coefficient is `factor` in s²."""
    assert problem.plan
    return StepCoefficients.trial(factor / problem.length**2, problem.plan.step / problem.length)


def _set_sub_step(problem: Problem, backend: Backend, level: int, factor: float) -> None:
    backend.set_sub_step(level, finer_coefficients(problem, factor))


def _drop_finest(problem: Problem, backend: Backend) -> None:
    problem.drop_finest()
    backend.drop_finest()


def _measure_levels(problem: Problem, backend: Backend) -> tuple[list[float], float]:
    """Give each finer level its planned factor, or a smaller one if its measured CFL limit needs that.

    So the scheme is stable however wrong the plan's bounds may be. Finest levels that prove needless are dropped. The
    result is the factors in s², and the shortest of the finer levels' limits in seconds.
    """
    factors = list[float]()
    shortest = math.inf
    for level, planned in reversed(list(enumerate(problem.plan.factors if problem.plan else (), 1))):
        limit = round_down(find_step_limit(problem, backend, level=level).seconds, 5)
        shortest = min(shortest, limit)
        if factors or level == 1 or limit < NEEDLESS * 4 * math.sqrt(planned):
            factors.insert(0, min(float(planned), MAX_REDUCTION * limit**2 / 4))
            _set_sub_step(problem, backend, level, factors[0])
        else:
            _drop_finest(problem, backend)
    return factors, shortest


def find_step_limit(problem: Problem, backend: Backend, given: float | None = None, level: int = 0) -> StepLimit:
    """Measure the CFL limit of a level, more precisely if the `given` step is close to it.

    This overwrites the fields on the back end.
    """
    mesh = problem.layer.body.mesh
    size = problem.domain.degree + 1
    random = np.random.default_rng(0)
    fields = [(grid, backend.levels[level][name]) for name, grid in problem.grids[level].items()]
    # This first guess only weighs a fluid against a solid, and the sponge's damping against stiffness.
    sampled_cells = np.arange(0, len(problem.domain.mesh.cells), -(-len(problem.domain.mesh.cells) // 100))
    eigenvalue = float(problem.domain.model.extreme_speeds(sampled_cells).max() * size**2 / 3) ** 2

    def weight(field: FieldGrid) -> float:
        """Return the factor that converts the mass norm of a mode near the estimate into its energy."""
        return eigenvalue if field.physics.is_potential and len(fields) > 1 else 1.0

    def step(count: int, factor: float) -> None:
        known_step = problem.plan.step if problem.plan else given or 0
        backend.unforced_steps(
            count,
            StepCoefficients.trial(factor, known_step / problem.length or 2 * SAFETY / math.sqrt(eigenvalue)),
            level,
        )

    # Give a random momentum to each vertex and to one point inside each cell. These are chosen through the mesh, so
    # that all devices and ranks start alike.
    backend.zero(level)
    vertices = problem.layer.body.topology.vertices
    seeded = []
    largest = 0.0
    for field, state in fields:
        cells = np.flatnonzero(field.has_cell)
        vertex_nodes = np.full(len(mesh.points), -1)
        vertex_nodes[vertices[cells]] = field.nodes(cells[:, None], corner_points(mesh.dimension, size))
        inner_indices = random.integers(1, size - 1, (len(mesh.cells), mesh.dimension), np.int8)[cells]
        inside = field.nodes(cells, flatten(inner_indices.astype(int), size))
        nodes = np.concatenate([inside, vertex_nodes[vertex_nodes >= 0]])
        inverse_mass = field.operator.inverse_mass[nodes, None].astype(float)
        root_masses = np.divide(1, np.sqrt(inverse_mass), out=np.zeros_like(inverse_mass), where=inverse_mass > 0)
        places = np.concatenate([field.has_cell, vertex_nodes >= 0])
        momenta = random.random((len(places), field.physics.components), np.float32)[places] - 0.5
        state.set_momentum(nodes, momenta * root_masses * math.sqrt(12 / weight(field)))
        seeded.append((nodes, root_masses, places))
        largest = max(largest, float(root_masses.max()) * math.sqrt(weight(field)))
    largest = max(problem.ranks.allgather(largest))
    step(1, 1.0)
    backend.rescale(largest, level)

    def estimate() -> tuple[float, float]:
        """Return the Rayleigh quotient (K u · M⁻¹ K u) / (u · K u), and a scale that keeps u near one.

        The quotient lies below the largest eigenvalue.
        """
        step(1, 0.0)
        pending = [state.products(second=state.momentum() if problem.plan else None) for _, state in fields]
        work, power = problem.ranks.allreduce(
            sum(weight(field) * fetch_products() for (field, _), fetch_products in zip(fields, pending, strict=True))
        )
        if not work < 0 < power < math.inf:
            raise RunError("no time step is stable: the stiffness is not positive, or overflows the precision")
        return -power / work, math.sqrt(power) / -work * largest

    eigenvalue, scale = estimate()

    def refine(rounds: tuple[int, ...]) -> None:
        nonlocal eigenvalue, scale
        for steps in rounds:
            backend.rescale(scale, level)
            step(steps, 4 / eigenvalue)
            backend.rescale(1.0, level)
            better, scale = estimate()
            eigenvalue = max(eigenvalue, better)

    refine(ROUNDS)
    if given is not None and SAFETY < given * math.sqrt(eigenvalue) / (2 * problem.length) < 1:
        refine(CLOSE_ROUNDS)

    energy = np.zeros(len(mesh.cells) + len(mesh.points))
    for (field, state), (nodes, root_masses, places) in zip(fields, seeded, strict=True):
        motion = state.observe(state.upload_probe(Probe(field.selection(nodes), np.zeros(len(nodes)))))().astype(float)
        energy[places] += weight(field) * ((motion * root_masses) ** 2).sum(axis=1)
    energy = energy[: len(mesh.cells)] + energy[len(mesh.cells) :][vertices].sum(axis=1)
    cell = max(problem.ranks.allgather((energy.max(), energy.argmax())))[1]
    return StepLimit(
        2 * problem.length / math.sqrt(eigenvalue),
        int(problem.layer.body.origins[cell]),
        bool(cell >= len(problem.domain.mesh.cells)),
    )

"""The largest stable step, from the largest eigenvalue of the operator itself.

Leapfrog steps are a Chebyshev recurrence. Taken at the limit of the present estimate, they leave every mode below it
bounded and make every mode above it grow fast. So a few short rounds, each with a better estimate, isolate the top of
the spectrum with no other kernel than the step, and leave its mode in the field.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sem.arrays import Array
from sem.backends.interface import Backend, Probe
from sem.config.schema import Config
from sem.discretization.grid import FieldGrid
from sem.discretization.lts_plan import DEEPEST_CUT, LtsPlan
from sem.discretization.problem import Problem
from sem.errors import InputError, RunError
from sem.mesh.lattice import corner_points, flatten
from sem.physics.step_coefficients import StepCoefficients
from sem.timestepping.time_axis import round_down

SAFETY = 0.97
"""The automatic step's share of the estimate, which errs on the long side."""
CLOSEST, CLOSEST_HELD = 0.999, 0.995
"""The same after the further rounds: for a given step, and for one that is kept from another model."""
ROUNDS = (2, 3, 4, 6, 9, 12, 12)
"""Steps in each round. A mode 6% above the estimate would have grown a hundred million times by the end."""
CLOSE_ROUNDS = (20,) * 5 + (40,) * 10
"""Further rounds, for judging a given step that is close to the limit."""
NEEDLESS = 1.1
"""A finest level whose limit is this many times that of the level above can go."""


@dataclass(frozen=True)
class StepLimit:
    seconds: float
    cell: int
    """Where the fastest mode is strongest, or the cell that this part of the layer grew from."""
    in_layer: bool = False
    without_levels: float = 0.0
    """The limit of one step for all."""

    @property
    def automatic(self) -> float:
        return round_down(SAFETY * self.seconds)


@dataclass(frozen=True, eq=False)
class TimeStep:
    """All that was decided about the step. A resumed run takes it over, on whatever device."""

    step: float
    limit: StepLimit
    plan: LtsPlan | None
    """As it was before any level was dropped."""
    factors: list[float]
    """In s², of the finer levels that are kept."""

    def arrays(self) -> dict[str, Array]:
        parts = {"": {"step": self.step, "factors": self.factors}, "limit/": vars(self.limit)}
        parts |= {"plan/": vars(self.plan)} if self.plan else {}
        return {f"time/{part}{name}": np.asarray(value) for part, own in parts.items() for name, value in own.items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> "TimeStep":
        def under(prefix: str) -> dict[str, Any]:
            own = {name.removeprefix(prefix): value for name, value in arrays.items() if name.startswith(prefix)}
            return {name: value if value.ndim else value.item() for name, value in own.items()}

        plan = LtsPlan(**planned) if (planned := under("time/plan/")) else None
        return cls(float(arrays["time/step"]), StepLimit(**under("time/limit/")), plan, arrays["time/factors"].tolist())


class StepTooLongError(InputError):
    pass


def settle_step(config: Config, problem: Problem, backend: Backend) -> TimeStep:
    """The automatic step, or the given one if it is stable."""
    given = None if config.time.step == "auto" else config.time.step
    plan = problem.plan
    factors, finest = _measure_levels(problem, backend)
    limit = find_step_limit(problem, backend, given)
    limit = replace(limit, without_levels=min(finest, limit.seconds))
    if given is not None and given > CLOSEST * limit.seconds:
        where = f"{'the absorbing layer behind ' * limit.in_layer}{problem.domain.mesh.describe_cell(limit.cell)}"
        remedy = "Give a shorter one, or leave it out." if plan else f"The automatic step is {limit.automatic} s"
        remedy += ", or longer where local_stepping gains." * (not plan)
        cause = f"{given:.6g} s is above the stability limit of {CLOSEST * limit.seconds:.4g} s, which {where} sets."
        raise StepTooLongError(str(config.error(("time", "step"), f"{cause} {remedy}")))
    return TimeStep(given or min(limit.automatic, plan.step if plan else math.inf), limit, plan, factors)


def tune(problem: Problem, backend: Backend, settled: TimeStep) -> None:
    """Bring the levels to where `settle_step` left them."""
    while len(backend.levels) > 1 + len(settled.factors):
        _drop_finest(problem, backend)
    for level, factor in enumerate(settled.factors, 1):
        _tune_level(problem, backend, level, factor)


def still_stable(problem: Problem, backend: Backend, settled: TimeStep) -> bool:
    """Whether a step and levels that were settled for another model serve this one. The back end is tuned to them."""
    return (
        all(
            factor <= (1 + DEEPEST_CUT) / 2 * find_step_limit(problem, backend, level=level).seconds ** 2 / 4
            for level, factor in reversed(list(enumerate(settled.factors, 1)))
        )
        and settled.step <= CLOSEST_HELD * find_step_limit(problem, backend, settled.step).seconds
    )


def finer_coefficients(problem: Problem, factor: float) -> StepCoefficients:
    assert problem.plan
    return StepCoefficients.trial(factor / problem.length**2, problem.plan.step / problem.length)


def _tune_level(problem: Problem, backend: Backend, level: int, factor: float) -> None:
    backend.tune(level, finer_coefficients(problem, factor))


def _drop_finest(problem: Problem, backend: Backend) -> None:
    problem.drop_finest()
    backend.drop_finest()


def _measure_levels(problem: Problem, backend: Backend) -> tuple[list[float], float]:
    """Give each finer level the factor that was planned, or less if its own limit needs that.

    So the scheme is stable however wrong the plan's bounds may be. Finest levels that prove needless are dropped.
    It returns the factors, and the shortest limit.
    """
    factors = list[float]()
    shortest = math.inf
    for level, planned in reversed(list(enumerate(problem.plan.factors if problem.plan else (), 1))):
        limit = round_down(find_step_limit(problem, backend, level=level).seconds, 5)
        shortest = min(shortest, limit)
        if factors or level == 1 or limit < NEEDLESS * 4 * math.sqrt(planned):
            factors.insert(0, min(float(planned), DEEPEST_CUT * limit**2 / 4))
            _tune_level(problem, backend, level, factors[0])
        else:
            _drop_finest(problem, backend)
    return factors, shortest


def find_step_limit(problem: Problem, backend: Backend, given: float | None = None, level: int = 0) -> StepLimit:
    """The limit, worked out more closely if the `given` step needs that. It leaves the state disturbed."""
    mesh = problem.layer.body.mesh
    size = problem.domain.degree + 1
    random = np.random.default_rng(0)
    fields = list(zip(problem.grids[level], backend.levels[level], strict=True))
    # A first guess, which only weighs a fluid against a solid, and the layer's friction against stiffness.
    some = np.arange(0, len(problem.domain.mesh.cells), -(-len(problem.domain.mesh.cells) // 100))
    eigenvalue = float(problem.domain.model.extreme_speeds(some).max() * size**2 / 3) ** 2

    def weight(field: FieldGrid) -> float:
        """The energy of a mode near the estimate is its mass norm times this."""
        return eigenvalue if field.medium.fluid and len(fields) > 1 else 1.0

    def step(count: int, factor: float) -> None:
        known = problem.plan.step if problem.plan else given or 0
        backend.free_steps(
            count, StepCoefficients.trial(factor, known / problem.length or 2 * SAFETY / math.sqrt(eigenvalue)), level
        )

    # Kick each vertex and a point inside each cell, named through the mesh so that all devices and ranks start alike.
    backend.rest(level)
    kicked = []
    largest = 0.0
    for field, state in fields:
        cells = np.flatnonzero(field.own)
        vertex_nodes = np.full(len(mesh.points), -1)
        vertex_nodes[mesh.corners[cells]] = field.nodes(cells[:, None], corner_points(mesh.dimension, size))
        inside = field.nodes(
            cells,
            flatten(random.integers(1, size - 1, (len(mesh.cells), mesh.dimension), np.int8)[cells].astype(int), size),
        )
        nodes = np.concatenate([inside, vertex_nodes[vertex_nodes >= 0]])
        inverse_mass = field.operator.inverse_mass[nodes, None].astype(float)
        roots = np.divide(1, np.sqrt(inverse_mass), out=np.zeros_like(inverse_mass), where=inverse_mass > 0)
        places = np.concatenate([field.own, vertex_nodes >= 0])
        kicks = random.random((len(places), field.medium.components), np.float32)[places] - 0.5
        state.set_momentum(nodes, kicks * roots * math.sqrt(12 / weight(field)))
        kicked.append((nodes, roots, places))
        largest = max(largest, float(roots.max()) * math.sqrt(weight(field)))
    largest = max(problem.ranks.allgather(largest))
    step(1, 1.0)
    backend.restart(largest, level)

    def estimate() -> tuple[float, float]:
        """(K u · M⁻¹ K u) / (u · K u), which lies below the largest eigenvalue; and a scale that keeps u near one."""
        step(1, 0.0)
        pending = [state.products(second=state.momentum() if problem.plan else None) for _, state in fields]
        work, power = problem.ranks.allreduce(
            sum(weight(field) * own() for (field, _), own in zip(fields, pending, strict=True))
        )
        if not work < 0 < power < math.inf:
            raise RunError("no time step is stable: the stiffness is not positive, or overflows the precision")
        return -power / work, math.sqrt(power) / -work * largest

    eigenvalue, scale = estimate()

    def refine(rounds: tuple[int, ...]) -> None:
        nonlocal eigenvalue, scale
        for steps in rounds:
            backend.restart(scale, level)
            step(steps, 4 / eigenvalue)
            backend.restart(1.0, level)
            better, scale = estimate()
            eigenvalue = max(eigenvalue, better)

    refine(ROUNDS)
    if given is not None and SAFETY < given * math.sqrt(eigenvalue) / (2 * problem.length) < 1:
        refine(CLOSE_ROUNDS)

    energy = np.zeros(len(mesh.cells) + len(mesh.points))
    for (field, state), (nodes, roots, places) in zip(fields, kicked, strict=True):
        motion = state.observe(state.hold(Probe(field.selection(nodes), np.zeros(len(nodes)))))().astype(float)
        energy[places] += weight(field) * ((motion * roots) ** 2).sum(axis=1)
    energy = energy[: len(mesh.cells)] + energy[len(mesh.cells) :][mesh.corners].sum(axis=1)
    cell = max(problem.ranks.allgather((energy.max(), energy.argmax())))[1]
    return StepLimit(
        2 * problem.length / math.sqrt(eigenvalue),
        int(problem.layer.body.origins[cell]),
        bool(cell >= len(problem.domain.mesh.cells)),
    )

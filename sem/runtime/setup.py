"""The last stage of the set-up that all shots share: the operator on the device, and the time step.

There are three ways to it. `set_up` starts from nothing, `set_up_changed` gives the same with less work, and
`set_up_model` keeps the scheme so that the traces are smooth functions of the model.
"""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sem.backends.backend import Backend
from sem.discretization.domain import Domain, change_domain, with_model
from sem.discretization.lts_plan import LtsPlan
from sem.discretization.partition import partition_mesh
from sem.discretization.problem import Problem
from sem.runtime.capacity import refuse_too_large, work_weights
from sem.runtime.design import Design, Job, Placement, design_for, place
from sem.runtime.lts_planning import plan_levels
from sem.timestepping.cfl_limit import (
    SAFETY,
    StepTooLongError,
    TimeStep,
    choose_time_step,
    set_sub_steps,
    still_stable,
)

MIN_GAIN = 1.05
"""Under `auto`, LTS levels whose measured limits give less speed-up than this are given up and the operator rebuilt."""


@dataclass(frozen=True, eq=False)
class Setup:
    design: Design
    problem: Problem
    backend: Backend
    time_step: TimeStep
    first_plan: LtsPlan | None
    """The LTS levels as they were planned from estimates, before any CFL limit was measured."""
    seconds: float = 0.0

    @property
    def placement(self) -> Placement:
        return self.design.placement

    @property
    def job(self) -> Job:
        return self.placement.job

    @property
    def gain(self) -> float:
        """The expected speed-up from local time stepping."""
        plan = self.problem.plan
        return self.time_step.step / (SAFETY * self.time_step.limit.without_levels) / plan.work if plan else 1.0

    def with_own_backend(self) -> "Setup":
        """Return the set-up with another back end for the same operator, for a shot that runs beside others."""
        backend = self.problem.load(self.job.config.solver.assembly)
        set_sub_steps(self.problem, backend, self.time_step)
        return replace(self, backend=backend)


def set_up(job: Job, make_domain: Callable[[], Domain] | None = None) -> Setup:
    """Build all stages for a job. If it resumes from a checkpoint, that one's time step is kept."""
    began = time.perf_counter()
    design = design_for(place(job, make_domain or job.build_domain))
    if stored := [run.time_step(design.numbers) for run in job.earlier if run.checkpoint]:
        problem, backend = _discretize(design, stored[0].plan)
        set_sub_steps(problem, backend, stored[0])
        return _timed(Setup(design, problem, backend, stored[0], stored[0].plan), began)
    return _timed(_with_new_step(design, _plan(design)), began)


def set_up_changed(setup: Setup, job: Job, sections: Collection[str]) -> Setup:
    """Return what `set_up` would for a job whose configuration differs from the set-up's in these `sections` only.

    It shares the set-up's operator and back end if those would come out the same.
    """
    began = time.perf_counter()
    design = design_for(
        place(job, partial(change_domain, setup.placement.domain, job.whole, job.mesh, sections, job.listings))
    )
    plan = _plan(design)
    old, new = setup.job.config, job.config
    if (
        design.placement.domain.model.owners is setup.placement.domain.model.owners
        and (new.absorbing_layer, new.solver, new.time.step) == (old.absorbing_layer, old.solver, old.time.step)
        and np.array_equal(design.numbers, setup.design.numbers)
        and np.array_equal(plan.factors if plan else [], setup.first_plan.factors if setup.first_plan else [])
    ):
        return _timed(replace(setup, design=design), began)
    return _timed(_with_new_step(design, plan), began)


def set_up_model(setup: Setup, job: Job) -> Setup:
    """Return the set-up for a job with another model or other sources, on the same mesh. It takes over the back end.

    The frequency band, the absorbing layer, the LTS levels and the step are kept while they are adequate. The new model
    then only refills the operator's coefficients.
    """
    began = time.perf_counter()
    design = design_for(place(job, partial(with_model, setup.placement.domain, job.whole)))
    if kept := setup.design.reused_for(design):
        problem = setup.problem.with_model(kept.placement.domain, kept.physics)
        refilled = replace(setup, design=kept, problem=problem)
        if setup.backend.can_take(problem.levels):
            setup.backend.refill(problem.levels)
        else:
            setup.backend.release()
            refilled = refilled.with_own_backend()
        if still_stable(problem, refilled.backend, setup.time_step):
            return _timed(refilled, began)
        refilled.backend.release()
    setup.backend.release()
    return _timed(_with_new_step(design, _plan(design)), began)


def _timed(setup: Setup, began: float) -> Setup:
    return replace(setup, seconds=time.perf_counter() - began)


def _plan(design: Design, attempt: int = 0) -> LtsPlan | None:
    placement = design.placement
    ranks = placement.job.ranks
    given = placement.domain, design.layer, placement.shots, placement.device
    return ranks.broadcast(plan_levels(*given, attempt) if ranks.is_root else None)


def _with_new_step(design: Design, first_plan: LtsPlan | None) -> Setup:
    """Build the operator and measure its CFL limit. Build it again if that contradicts the plan of LTS levels."""
    config = design.placement.job.whole

    def measured(plan: LtsPlan | None) -> Setup:
        problem, backend = _discretize(design, plan)
        return Setup(design, problem, backend, choose_time_step(config, problem, backend), first_plan)

    try:
        setup = measured(first_plan)
        if not first_plan or config.time.local_stepping is True or setup.gain >= MIN_GAIN:
            return setup
        del setup  # so that the second try has its memory
        second_plan = None
    except StepTooLongError:
        if not first_plan:
            raise
        second_plan = _plan(design, attempt=1)
    return measured(second_plan)


def _discretize(design: Design, plan: LtsPlan | None) -> tuple[Problem, Backend]:
    """Partition the mesh, check that the run fits in memory, and build the operator on the device."""
    placement, layer, physics = design.placement, design.layer, design.physics
    config = placement.job.whole
    levels = plan.levels if plan else np.zeros(len(layer.body.origins), np.int8)
    groups = (equation.cells[layer.body.origins] for equation in physics)
    finest = [np.flatnonzero(cells & (levels == levels[cells].max())) for cells in groups]
    weights = partial(work_weights, layer, physics, levels)
    partition = partition_mesh(placement.job.ranks, layer.body, placement.domain.topology.neighbours, weights, finest)
    refuse_too_large(config, placement.device, layer, physics, levels, partition, placement.free_bytes)
    problem = Problem(placement.domain, layer, physics, placement.device, partition, plan)
    return problem, problem.load(config.solver.assembly)

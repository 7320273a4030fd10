"""The set-up that all shots of a run share: the mesh, its absorbing layer, the operator and the time step."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple
from functools import partial

import numpy as np

from sem.absorbing.design import Layer, add_layer
from sem.acquisition.band import Band, find_band
from sem.backends.interface import Backend
from sem.backends.selection import choose_device
from sem.config.schema import Config
from sem.discretization.domain import Domain, build_domain
from sem.discretization.lts_plan import LtsPlan
from sem.discretization.partition import share_out
from sem.discretization.problem import Problem
from sem.machine import free_memory
from sem.mesh.mesh import Mesh
from sem.model.medium import list_media
from sem.parallel.communicator import Communicator
from sem.placement.placer import Placer
from sem.placement.resolution import resolved_frequency
from sem.placement.shot import PlacedShot
from sem.runtime.capacity import refuse_too_large, work_weights
from sem.runtime.lts_planning import plan_levels
from sem.runtime.restart import RestartState, domain_numbers, layer_numbers
from sem.timestepping.cfl_limit import SAFETY, StepTooLongError, TimeStep, choose_time_step, still_stable, tune

MIN_GAIN = 1.05
"""Under `auto`, LTS levels whose measured limits give less speed-up than this are given up and the operator rebuilt."""
MAX_BAND_DRIFT, MAX_LAYER_DRIFT = 0.1, 0.25
"""The fractions by which the frequency band and the required absorbing layer may differ from those that are held."""


class Setup:
    """The domain, absorbing layer, operator and time step. Bad input is refused, the quickest checks first."""

    def __init__(
        self,
        config: Config,
        shots: Sequence[PlacedShot],
        mesh: Mesh | None,
        ranks: Communicator,
        *,
        strict: bool = True,
        earlier: Sequence[RestartState] = (),
        like: "Setup | None" = None,
        hold: bool = False,
        domain: Domain | None = None,
    ) -> None:
        """Build the set-up for `config`, which has the sources of all `shots`.

        If an `earlier` run has a checkpoint, its time step is kept. Whatever is unchanged is reused from the set-up
        `like`. A given `domain` replaces the configuration's.

        With `upload_probe`, even what a new model or new sources would change is kept from `like` while it is adequate: the
        mesh, the frequency band, the absorbing layer, the LTS levels and the step. Then the traces are smooth functions
        of the model.
        """
        began = time.perf_counter()
        self.config = config
        self.ranks = ranks
        self.given_mesh = mesh
        with ThreadPoolExecutor(1) as pool:  # a GPU takes about as long to wake as the mesh takes to check
            chosen = pool.submit(choose_device, config, ranks)
            self.domain: Domain = domain or build_domain(config, mesh, like.domain if like else None, hold)
            self.device, self.device_reason, self.gpu_passed_over = chosen.result()
        domain = self.domain
        self.device.enter()
        if len(set(ranks.allgather(self.device.kind))) > 1:
            raise config.error(
                ("solver", "device"), "only some of the ranks have a GPU; give them all one, or ask for cpu"
            )
        self._free = free_memory(), self.device.free_bytes()  # now, before any rank has taken its share
        self.numbers = domain_numbers(domain)
        for run in earlier:
            run.check_domain(self.numbers)
        placer, highest = Placer(domain), resolved_frequency(domain)
        for shot in shots:
            shot.place(placer, highest, strict)

        band = find_band(config, [signal for shot in shots for signal in shot.forcing.signals])
        sources = np.concatenate([shot.forcing.positions for shot in shots])
        receivers = np.concatenate([shot.receivers.points.positions for shot in shots])
        self._design(band, add_layer(domain.body, domain.model, band, (sources, receivers)))
        if not all(run.is_close("layer", self.layer_numbers) for run in earlier if run.checkpoint):
            self._design(band, add_layer(domain.body, domain.model, band, (sources, receivers), everywhere=False))
        for shot in shots:
            for points in *shot.forcing.points, shot.receivers.points:
                points.keep_out_of(self.layer)
        self.held = bool(hold and like and self._hold(like))
        if time_step := [run.time_step(self.layer_numbers) for run in earlier if run.checkpoint]:
            self._adopt(time_step[0])
        elif not self.held:
            self._settle(shots, None if hold else like)
        self.seconds = time.perf_counter() - began

    def _design(self, band: Band, layer: Layer) -> None:
        self._band, self.layer, self._media = band, layer, list_media(self.domain.model, band)
        self.layer_numbers = layer_numbers(layer, self._media)

    def _adopt(self, time_step: TimeStep, held: Problem | None = None) -> None:
        """Build the operator for a time step and LTS levels that were chosen earlier."""
        self._first_plan: LtsPlan | None = time_step.plan
        self._build(time_step.plan, held)
        self.time_step: TimeStep = time_step
        tune(self.problem, self.backend, time_step)

    def _hold(self, like: "Setup") -> bool:
        """Try to keep the band, layer, levels and step of `like`, and return whether they are adequate."""
        new_design = (self._band, self.layer)
        model = self.domain.model
        other = like.domain.model
        pairs = (model.fluid, other.fluid), (model.anisotropic, other.anisotropic)
        if not (
            all(np.array_equal(*pair) for pair in pairs)
            and np.allclose(astuple(self._band), astuple(like._band), MAX_BAND_DRIFT, 0)
            and like.layer.resembles(self.layer, MAX_LAYER_DRIFT)
        ):
            return False
        self._design(like._band, like.layer)
        if [medium.memory for medium in self._media] == [medium.memory for medium in like._media]:
            self._adopt(like.time_step, like.problem)
            if still_stable(self.problem, self.backend, like.time_step):
                return True
            del self.problem, self.backend
        self._design(*new_design)
        return False

    @property
    def gain(self) -> float:
        """The expected speed-up from local time stepping."""
        plan = self.problem.plan
        time_step = self.time_step
        return time_step.step / (SAFETY * time_step.limit.without_levels) / plan.work if plan else 1.0

    def another_backend(self) -> Backend:
        """Return another back end with the same operator, for a shot that runs at the same time as others."""
        backend = self.problem.load(self.config.solver.assembly)
        tune(self.problem, backend, self.time_step)
        return backend

    def _settle(self, shots: Sequence[PlacedShot], like: "Setup | None") -> None:
        """Plan the LTS levels from estimates, and plan again if the measured CFL limit contradicts those."""
        planned = partial(plan_levels, self.domain, self.layer, shots, self.device)
        self._first_plan = plan = self.ranks.broadcast(planned() if self.ranks.is_root else None)
        if like and self._serves(like):
            self.problem: Problem = like.problem
            self.backend: Backend = like.backend
            self.time_step = like.time_step
            return
        try:
            self._measure(plan)
            if not plan or self.config.time.local_stepping is True or self.gain >= MIN_GAIN:
                return
            plan = None
        except StepTooLongError:
            if not plan:
                raise
            plan = self.ranks.broadcast(planned(attempt=1) if self.ranks.is_root else None)
        del self.problem, self.backend  # so that the second try has their memory
        self._measure(plan)

    def _serves(self, like: "Setup") -> bool:
        """Return whether the operator and the step of `like` are those that this set-up would build."""
        sections = "attenuation", "absorbing_layer", "solver"
        ours, theirs = self._first_plan, like._first_plan
        return (
            self.domain.model.owners is like.domain.model.owners
            and all(getattr(self.config, name) == getattr(like.config, name) for name in sections)
            and self.config.time.step == like.config.time.step
            and np.array_equal(self.layer_numbers, like.layer_numbers)
            and (ours is theirs or bool(ours and theirs and np.array_equal(ours.factors, theirs.factors)))
        )

    def _measure(self, plan: LtsPlan | None) -> None:
        self._build(plan)
        self.time_step = choose_time_step(self.config, self.problem, self.backend)

    def _build(self, plan: LtsPlan | None, held: Problem | None = None) -> None:
        """Partition the mesh, check that the run fits in memory, and build the operator on the device."""
        body, model = self.layer.body, self.domain.model
        levels = plan.levels if plan else np.zeros(len(body.origins), np.int8)
        fluid = model.fluid[body.origins]
        groups = (fluid == medium.fluid for medium in self._media)
        finest = [np.flatnonzero(in_medium & (levels == levels[in_medium].max())) for in_medium in groups]
        weights = partial(work_weights, self.layer, self._media, levels)
        partition = share_out(self.ranks, body, self.domain.topology.neighbours, weights, finest)
        refuse_too_large(self.config, self.device, self.layer, self._media, levels, partition, self._free)
        self.problem = Problem(self.domain, self.layer, self._media, self.device, partition, plan, held)
        self.backend = self.problem.load(self.config.solver.assembly)

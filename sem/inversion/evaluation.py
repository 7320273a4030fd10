"""Evaluates the misfit of a configuration's shots and its gradient, repeatedly as the model changes."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sem.adjoint.accumulator import ModelDerivatives
from sem.adjoint.points import blank_sources, set_undefined_to_nan
from sem.adjoint.sweep import PADDING, Forward, Sweep
from sem.arrays import Array, in_pieces
from sem.config.loading import change_config, with_values
from sem.config.schema import Config
from sem.diagnostics.warnings import list_warnings
from sem.discretization.domain import with_model
from sem.equations.choice import STANDARD, Equations, require_linear, without_effective_medium
from sem.errors import InputError, RunError
from sem.inversion.assembling import assemble_gradient
from sem.inversion.measuring import Layout, MisfitMeasure, Observations
from sem.mesh.mesh import Mesh
from sem.output.gradient import Gradient
from sem.parallel.communicator import Communicator
from sem.runtime.design import Job
from sem.runtime.metadata import back_azimuths, running_facts
from sem.runtime.setup import Setup, set_up, set_up_model
from sem.runtime.shots import find_team, for_each_shot
from sem.runtime.simulation import Simulation

CHANGEABLE = ("materials", "sources", "shots", "gradient")
Progress = Callable[[float], None]


class Objective:
    """The misfit as a function of the model and the sources, for a configuration and its observations.

    Both are checked on construction. Under MPI, all ranks must make the same calls.
    """

    def __init__(
        self, config: Config, observed: Any, mesh: Mesh | None, ranks: Communicator, equations: Equations = STANDARD
    ) -> None:
        require_linear(equations, "a gradient")
        self._equations = equations
        self.config = config = without_effective_medium(config, "a gradient cannot be taken through it; leave this out")
        self._observed = observed
        self._mesh = mesh
        self.ranks = ranks
        self._team = find_team(config, ranks)
        self._notes = list(_unused(config))
        self._current: Config | None = None
        self.setup = self._set_up(config, None)
        self._prepare_shots()

    def misfit(self, *, progress: Progress = lambda fraction: None, **sections: Any) -> float:
        """Return the misfit alone, which takes one forward run of each shot. The arguments are those of `gradient`."""
        with self.ranks.collective_errors():
            self._prepare(sections)
            stepped = _counter(progress, sum(self._steps) + PADDING * len(self._steps))

            def misfit_of(setup: Setup, index: int) -> float:
                simulation, measure = self._shot(setup, index)
                if not measure:
                    return 0.0
                forward = Forward(simulation, stepped)
                forward.run()
                return self._measure(forward, measure)[0]

            total = sum(for_each_shot(self.setup, self._team_shots, misfit_of).values())
            return float(self.ranks.allreduce(total if self._team.ranks.is_root else 0.0))

    def gradient(self, *, progress: Progress = lambda fraction: None, **sections: Any) -> Gradient:
        """Return the gradient, with any `materials`, `sources`, `shots` or `gradient` in place of the configured ones.

        Arrays, functions and files are read anew at each call. `progress` is called with the fraction that is done.
        """
        with self.ranks.collective_errors():
            self._prepare(sections)
        return self.prepared_gradient(progress)

    def prepared_gradient(self, progress: Progress = lambda fraction: None) -> Gradient:
        """Return the gradient for the model as it was last read."""
        assert self._current
        with self.ranks.collective_errors():
            setup = self.setup
            began = time.perf_counter()
            totals = ModelDerivatives(setup.placement.domain.model)
            notes = self.notes
            with Sweep(self.first, self._steps, totals) as sweep:
                ready = time.perf_counter()
                stepped = _counter(progress, sum(map(sweep.work, self._steps)))

                def differentiate(setup: Setup, index: int) -> tuple[float, dict[str, Array]]:
                    simulation, measure = self._shot(setup, index)
                    if not measure:
                        return _silent(simulation)
                    forward = sweep.forward(simulation, stepped)
                    misfit, derivatives = self._measure(forward, measure)
                    by_source = sweep.backward(forward, derivatives, stepped)
                    notes.extend(self._about_shot(index, getattr(measure, "notes", ())))
                    return misfit, {key: self._team.ranks.allreduce(values) for key, values in by_source.items()}

                done = for_each_shot(setup, self._team_shots, differentiate)
                looped = time.perf_counter()
                sweep.finish()
            values = np.ascontiguousarray(totals.values)
            self.ranks.sum_in_place(values)
            parts = self.ranks.gather(done if self._team.ranks.is_root else {})
            done = self.ranks.broadcast({index: outcome for part in parts for index, outcome in part.items()})
            notes = list(dict.fromkeys(note for rank_notes in self.ranks.allgather(notes) for note in rank_notes))
        if not np.isfinite(in_pieces(lambda at: values[:, at].sum(), values.shape[1], 8192)).all():
            raise RunError(f"the gradient overflows {self.config.solver.precision}; set solver.precision: float64")
        steps = max(self._steps, default=0)
        facts = {"ranks": self.ranks.size, "precision": self.config.solver.precision, "time_step": setup.time_step.step}
        facts |= {"steps": steps, "steps_taken": sweep.work(steps), "tape_bytes": sweep.bytes}
        facts |= {"setup_seconds": self._setup_seconds + ready - began, "loop_seconds": looped - ready}
        facts["seconds"] = self._setup_seconds + time.perf_counter() - began
        return assemble_gradient(
            setup.placement.domain,
            values,
            config=self._current,
            misfits={name: done[index][0] for index, name in enumerate(self._names)},
            sources={name: done[index][1] for index, name in enumerate(self._names)},
            smoothing=self._current.gradient.smoothing,  # type: ignore[arg-type]
            notes=notes,
            attributes=running_facts(self.first) | facts,
        )

    @property
    def notes(self) -> list[str]:
        """The notes for the user that are known before any time step."""
        return self._notes + self._model_notes

    def _prepare(self, sections: dict[str, Any]) -> None:
        """Apply the changed `sections`, read the model and the observations, and set up the shots."""
        if strays := [name for name in sections if name not in CHANGEABLE]:
            raise InputError(f"only {', '.join(CHANGEABLE)} can change within an inversion, and not {strays[0]!r}")
        config = change_config(self.config, sections) if sections else self.config
        if "shots" in sections and not all(shot.name for shot in config.shots):
            cause = "observations go by the shots' names, so name them; those that had none were 0001 and so on"
            raise config.error(("shots",), cause)
        layer = self.setup.design.layer
        self.setup = self._set_up(config, self.setup)
        self._prepare_shots()
        if self.setup.design.layer is not layer:
            note = "the step, the absorbing layer and the band of Q were recomputed, since the model changed too much"
            self._model_notes.insert(0, note)
            if self.ranks.is_root:
                logging.getLogger("sem").warning("%s", note)

    def _set_up(self, config: Config, last: Setup | None) -> Setup:
        """Read the observations and the model of `config`, and return its set-up, on the `last` one's mesh if any."""
        self._began = time.perf_counter()
        self._current = None
        self._only_shot: dict[int, tuple[Simulation, Any]] = {}
        self._observations = Observations(config, self._observed)
        job = Job(config, self._mesh, self._team.ranks, self._equations)
        setup = set_up_model(last, job) if last else set_up(job)
        layer = setup.design.layer
        if (plan := setup.problem.plan) and layer.pml and plan.levels[layer.body.in_layer].any():
            setup.backend.release()
            self.config = self._without_levels_in_pml()
            sections = {"time": self.config.time, "absorbing_layer": self.config.absorbing_layer}
            job = replace(job, config=config.model_copy(update=sections))
            return set_up(job, partial(with_model, setup.placement.domain, job.whole))
        return setup

    def _prepare_shots(self) -> None:
        """Check each of this team's shots against its observations, and count its steps."""
        setup = self.setup
        self._names = setup.job.config.shot_names or [""]
        self._team_shots = self._team.share_of(range(len(self._names)))
        self._model_notes = list[str]()
        self._steps = list[int]()
        self.first = Simulation.on(setup)

        def check(setup: Setup, index: int) -> None:
            simulation, measure = self._shot(setup, index)
            if len(self._names) <= self._team.count:  # several shots are read again when needed, to save memory
                self._only_shot[index] = simulation, measure
            if measure:
                self._steps.append(simulation.time_axis.steps)
            notes = [*list_warnings(simulation), *_sources_on_faces(simulation), *getattr(measure, "notes", ())]
            self._model_notes += self._about_shot(index, notes)

        for_each_shot(setup, self._team_shots, check)
        self._current = setup.job.config
        self._setup_seconds = time.perf_counter() - self._began

    def _about_shot(self, index: int, notes: Iterable[str]) -> list[str]:
        name = self._names[index]
        return [f"shot {name}: {note}" if name else note for note in notes]

    def _without_levels_in_pml(self) -> Config:
        """Return the configuration without local time stepping, or else with a sponge layer in place of the PML.

        LTS sub-stepping does not commute with a PML's filters, so a step with both is not its own transpose.
        """
        config = self.config
        layer = self.config.absorbing_layer
        if config.time.local_stepping == "auto":
            self._notes.append("one step serves all elements, since a gradient cannot take time levels into a PML")
            return with_values(config, "time", local_stepping=False)
        if layer.type == "auto":
            self._notes.append("the absorbing layer is a sponge, since a gradient cannot take time levels into a PML")
            return with_values(config, "absorbing_layer", type="graded")
        cause = "a gradient cannot take time levels into a PML; leave this out, or time.local_stepping"
        raise config.error(("absorbing_layer", "type"), cause)

    def _shot(self, setup: Setup, index: int) -> tuple[Simulation, Any]:
        """Return a shot's simulation and its measure.

        The measure is a `MisfitMeasure` on the team's root and True on its other ranks, or None if the shot has nothing
        to measure.
        """
        if index in self._only_shot:
            return self._only_shot[index]
        ranks = self._team.ranks
        simulation = Simulation.on(setup, index)
        firsts = {
            name: shot.forcing.positions[0] for name, shot in zip(self._names, setup.placement.shots, strict=True)
        }
        measure: MisfitMeasure | None = None
        if ranks.is_root:
            measure = self._observations.measure(_layout(self._names[index], simulation, firsts))
        quantities = ranks.broadcast(measure.quantities if measure else [])
        if quantities and quantities != simulation.recorded:
            simulation = Simulation.on(setup, index, recorded=quantities)
        return simulation, (measure or True) if quantities else None

    def _measure(self, forward: Forward, measure: Any) -> tuple[float, dict[str, Array]]:
        """Return a shot's misfit, and on the team's root its derivatives with respect to the traces."""
        ranks = self._team.ranks
        traces = forward.take_traces()
        misfit, derivatives = measure(traces) if ranks.is_root else (0.0, {})
        return ranks.broadcast(misfit), derivatives


def _layout(name: str, simulation: Simulation, first_sources: dict[str, Array]) -> Layout:
    config = simulation.config
    fibres = simulation.receivers.fibres
    return Layout(
        config=config,
        shot=name,
        time=simulation.time_axis.times,
        origin_time=simulation.forcing.sources.origin,
        names=simulation.names,
        positions=simulation.positions,
        back_azimuth=back_azimuths(simulation)[0] if config.dimension == 3 else None,
        channels=fibres.names if fibres else [],
        first_sources=first_sources,
    )


def _silent(simulation: Simulation) -> tuple[float, dict[str, Array]]:
    """Return the misfit and the sources' derivatives of a shot that has nothing to measure."""
    derivatives = blank_sources(simulation)
    set_undefined_to_nan(simulation, derivatives)
    return 0.0, derivatives


def _unused(config: Config) -> Iterator[str]:
    """Yield a note for each requested output that a gradient does not write."""
    for key in "snapshots", "peak_motion", "energy_interval":
        if getattr(config.output, key):
            yield f"output.{key} is for `sem run`; a gradient writes none"


def _sources_on_faces(simulation: Simulation) -> Iterator[str]:
    points = simulation.forcing.points[0]
    sources = simulation.forcing.sources.points
    shared = (np.bincount(points.location.point, minlength=len(sources)) > 1) & ~points.in_fluid
    if any(sources[index].moment_tensor for index in np.flatnonzero(shared)):
        yield "a moment tensor is on an element's face, so the misfit jumps as it moves; that spoils only `position`"


def _counter(progress: Progress, total: int) -> Callable[[int], None]:
    """Return a function that counts steps, and reports them to `progress` as a fraction of `total`."""
    done = 0

    def stepped(steps: int) -> None:
        nonlocal done
        done += steps
        progress(min(done / total, 1.0))

    return stepped

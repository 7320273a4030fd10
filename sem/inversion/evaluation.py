"""Evaluates the misfit of a configuration's shots and its gradient, repeatedly as the model changes."""

import logging
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sem.adjoint.accumulator import Totals
from sem.adjoint.points import blank_sources, mark_meaningless
from sem.adjoint.sweep import PADDING, Forward, Sweep
from sem.arrays import Array, in_pieces
from sem.config.loading import change_config
from sem.config.schema import Config
from sem.diagnostics.warnings import list_warnings
from sem.errors import InputError, RunError
from sem.inversion.assembling import assemble_gradient
from sem.inversion.measuring import Layout, MisfitMeasure, Observations
from sem.mesh.mesh import Mesh
from sem.output.gradient import Gradient
from sem.parallel.communicator import Communicator
from sem.placement.shot import PlacedShot
from sem.runtime.metadata import back_azimuths, running_facts
from sem.runtime.setup import Setup
from sem.runtime.simulation import Simulation
from sem.runtime.survey import find_team

CHANGEABLE = ("materials", "sources", "shots", "gradient")
Progress = Callable[[float], None]


class Objective:
    """The misfit as a function of the model and the sources, for a configuration and its observations.

    Both are checked on construction. Under MPI, all ranks must make the same calls.
    """

    def __init__(self, config: Config, observed: Any, mesh: Mesh | None, ranks: Communicator) -> None:
        self.config = config
        self._observed = observed
        self._mesh = mesh
        self.ranks = ranks
        self._team, self._teams = find_team(config, ranks) if config.shots else (0, 1)
        self._own_ranks = ranks.split(self._team) if config.shots else ranks
        self._notes = list(_unused(config))
        self._current: Config | None = None
        self.setup: Setup | None = None
        self._prepare({})

    def misfit(self, *, progress: Progress = lambda fraction: None, **sections: Any) -> float:
        """Return the misfit alone, which takes one forward run of each shot. The arguments are those of `gradient`."""
        with self.ranks.collective_errors():
            self._prepare(sections)
            total = 0.0
            stepped = _counter(progress, sum(self._steps) + PADDING * len(self._steps))
            for _, simulation, measure in self._only_shot or self._own_shots():
                if measure:
                    forward = Forward(simulation, stepped)
                    forward.stepper.go(0, simulation.clock.steps + PADDING, look=forward.look)
                    total += forward.measure(measure)[0]
            return float(self.ranks.allreduce(total * self._own_ranks.is_root))

    def gradient(self, *, progress: Progress = lambda fraction: None, **sections: Any) -> Gradient:
        """Return the gradient, with any `materials`, `sources`, `shots` or `gradient` in place of the configured ones.

        Arrays, functions and files are read anew at each call. `progress` is called with the fraction that is done.
        """
        with self.ranks.collective_errors():
            self._prepare(sections)
        return self.prepared_gradient(progress)

    def prepared_gradient(self, progress: Progress = lambda fraction: None) -> Gradient:
        """Return the gradient for the model as it was last read."""
        assert self.setup and self._current
        with self.ranks.collective_errors():
            setup = self.setup
            began = time.perf_counter()
            totals = Totals(setup.domain.model)
            done = dict[str, tuple[float, dict[str, Array]]]()
            notes = self.notes
            with Sweep(self.first, self._steps, totals) as sweep:
                ready = time.perf_counter()
                stepped = _counter(progress, sum(map(sweep.work, self._steps)))
                for name, simulation, measure in self._only_shot or self._own_shots():
                    misfit, by_source = sweep.shot(simulation, measure, stepped) if measure else _silent(simulation)
                    done[name] = misfit, {key: self._own_ranks.allreduce(values) for key, values in by_source.items()}
                    notes += [(f"shot {name}: " if name else "") + note for note in getattr(measure, "notes", ())]
                looped = time.perf_counter()
                sweep.finish()
            values = np.ascontiguousarray(totals.values)
            self.ranks.sum_in_place(values)
            parts = self.ranks.gather(done if self._own_ranks.is_root else {})
            done = self.ranks.broadcast({name: outcome for part in parts for name, outcome in part.items()})
            notes = list(dict.fromkeys(note for rank_notes in self.ranks.allgather(notes) for note in rank_notes))
        if not np.isfinite(in_pieces(lambda at: values[:, at].sum(), values.shape[1], 8192)).all():
            raise RunError(f"the gradient overflows {self.config.solver.precision}; set solver.precision: float64")
        names = self._current.shot_names or [""]
        steps = max(self._steps, default=0)
        facts = {"ranks": self.ranks.size, "precision": self.config.solver.precision, "time_step": setup.time_step.step}
        facts |= {"steps": steps, "steps_taken": sweep.work(steps), "tape_bytes": sweep.bytes}
        facts |= {"setup_seconds": self._setup_seconds + ready - began, "loop_seconds": looped - ready}
        facts["seconds"] = self._setup_seconds + time.perf_counter() - began
        return assemble_gradient(
            setup.domain,
            values,
            config=self._current,
            misfits={name: done[name][0] for name in names},
            sources={name: done[name][1] for name in names},
            smoothing=self._current.gradient.smoothing,  # type: ignore[arg-type]
            notes=notes,
            attributes=running_facts(self.first) | facts,
        )

    @property
    def notes(self) -> list[str]:
        """The notes for the user that are known before any time step."""
        return self._notes + self._own_notes

    def _prepare(self, sections: dict[str, Any]) -> None:
        """Apply the changed `sections`, read the model and the observations, and set up the shots."""
        if strays := [name for name in sections if name not in CHANGEABLE]:
            raise InputError(f"only {', '.join(CHANGEABLE)} can change within an inversion, and not {strays[0]!r}")
        began = time.perf_counter()
        self._current = None
        self._only_shot = list[tuple[str, Simulation, Any]]()
        config = change_config(self.config, sections) if sections else self.config
        config = config.model_copy(update={"materials": (*config.materials,)})  # a new section is read again
        if "shots" in sections and not all(shot.name for shot in config.shots):
            cause = "observations go by the shots' names, so name them; those that had none were 0001 and so on"
            raise config.error(("shots",), cause)
        self._observations = Observations(config, self._observed)
        self._shots = [PlacedShot(shot) for shot in ([config.shot(n) for n in range(len(config.shots))] or [config])]
        like = self.setup
        if like:  # free the old set-up's device memory for the new one
            vars(self).pop("first", None)
            vars(like).pop("backend", None)
        setup = Setup(config.all_shots(), self._shots, self._mesh, self._own_ranks, like=like, hold=True)
        if (plan := setup.problem.plan) and setup.layer.pml and plan.levels[setup.layer.body.in_layer].any():
            self.config = self._without_levels_in_pml()
            self.setup = None
            del setup, like
            self._prepare(sections)
            return
        self.setup = setup
        self._names = config.shot_names or [""]
        self._own_notes = list[str]()
        if like and not setup.held:
            self._own_notes.append(
                "the step, the absorbing layer and the band of Q were recomputed, since the model changed too much"
            )
            if self.ranks.is_root:
                logging.getLogger("sem").warning("%s", self._own_notes[0])
        self.first = Simulation(self._shots[0].config, shared=(setup, self._shots[0]))
        self._steps = []
        for name, simulation, measure in self._own_shots():
            if len(self._shots) <= self._teams:  # several shots are read again when needed, to save memory
                self._only_shot = [(name, simulation, measure)]
            if measure:
                self._steps.append(simulation.clock.steps)
            shot_notes = [*list_warnings(simulation), *_sources_on_faces(simulation), *getattr(measure, "notes", ())]
            self._own_notes += [(f"shot {name}: " if name else "") + note for note in shot_notes]
        self._current = config
        self._setup_seconds = time.perf_counter() - began

    def _without_levels_in_pml(self) -> Config:
        """Return the configuration without local time stepping, or else with a sponge layer in place of the PML.

        LTS sub-stepping does not commute with a PML's filters, so a step with both is not its own transpose.
        """
        config = self.config
        layer = self.config.absorbing_layer
        if config.time.local_stepping == "auto":
            self._notes.append("one step serves all elements, since a gradient cannot take time levels into a PML")
            return config.model_copy(update={"time": config.time.model_copy(update={"local_stepping": False})})
        if layer.type == "auto":
            self._notes.append("the absorbing layer is a sponge, since a gradient cannot take time levels into a PML")
            return config.model_copy(update={"absorbing_layer": layer.model_copy(update={"type": "graded"})})
        cause = "a gradient cannot take time levels into a PML; leave this out, or time.local_stepping"
        raise config.error(("absorbing_layer", "type"), cause)

    def _own_shots(self) -> Iterator[tuple[str, Simulation, Any]]:
        """Yield the name, simulation and measure of each shot that this team of ranks runs.

        The measure is a `MisfitMeasure` on the team's root and True on its other ranks, or None if the shot has nothing
        to measure.
        """
        assert self.setup
        ranks = self._own_ranks
        named = list(zip(self._names, self._shots, strict=True))
        firsts = {name: shot.forcing.positions[0] for name, shot in named}
        for name, shot in named[self._team :: self._teams]:
            simulation = Simulation(shot.config, shared=(self.setup, shot))
            measure: MisfitMeasure | None = (
                self._observations.measure(_layout(name, simulation, firsts)) if ranks.is_root else None
            )
            quantities = ranks.broadcast(measure.quantities if measure else [])
            if quantities and quantities != simulation.recorded:
                simulation = Simulation(shot.config, shared=(self.setup, shot), recorded=quantities)
            yield name, simulation, (measure or True) if quantities else None


def _layout(name: str, simulation: Simulation, first_sources: dict[str, Array]) -> Layout:
    config = simulation.config
    fibres = simulation.receivers.fibres
    return Layout(
        config=config,
        shot=name,
        time=simulation.clock.times,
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
    mark_meaningless(simulation, derivatives)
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

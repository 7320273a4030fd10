"""The kinetic and potential energy of the field."""

from bisect import bisect_left

import numpy as np
from scipy import fft

from sem.arrays import Array
from sem.backends.backend import Backend
from sem.backends.interface import DeviceArray, FieldForcing, Pending
from sem.discretization.problem import Problem
from sem.equations.acoustic import Acoustic
from sem.equations.elastic import Elastic
from sem.monitors.monitor import Later, Monitor
from sem.monitors.source_work import ACTIVE, SourceWork, find_episodes
from sem.output.writer import ResultWriter
from sem.physics.step_coefficients import StepCoefficients
from sem.placement.observables import Scales
from sem.signal.dispersion import WIDEST_BAND
from sem.signal.field_correction import AsStepped, FieldCorrection
from sem.timestepping.time_axis import TimeAxis

Term = tuple[Pending, list[list[float]]]
"""Two pending products of the field, and the weights [energy, product] with which they enter the energies.

The energies are twice the kinetic and twice the potential one, in the kernels' units.
"""


class SchemeEnergy:
    """The energy that the lossless leapfrog scheme conserves exactly.

    In a solid it is E = ½ p·M⁻¹p + ½ uⁿ·K uⁿ⁺¹, with p the momentum between the two steps. So it belongs half a step
    before the step that gives it. A fluid's potential energy lies in its pressure, which needs the momenta of the steps
    on both sides.
    """

    def __init__(self, problem: Problem, backend: Backend, scales: Scales, steps: list[int], first: int) -> None:
        """Prepare for those of the `steps` that a run can measure if it continues from the step `first`."""
        self._factor = scales.factor
        self._step_coefficients = StepCoefficients.frozen(scales.step / scales.length)
        self._solid = backend.levels[0].get(Elastic.name)
        self._fluid = backend.levels[0].get(Acoustic.name)
        self.reach = int(self._fluid is not None)
        self._sub_stepped = problem.plan is not None
        self._wanted = {step for step in steps if not first or step - self.reach >= first}
        self.steps = {step + shift for step in self._wanted for shift in range(-self.reach, self.reach + 1)} - {-1}
        self._momenta: list[DeviceArray] = []
        self._terms: dict[int, list[Term]] = {}

    def look(self, step: int) -> list[Term]:
        """Queue this step's products, and return the terms of the step `reach` before it, if that one is wanted."""
        solid = self._solid
        fluid = self._fluid
        factor = self._factor
        done = step - self.reach
        if step in self._wanted:
            self._terms[step] = terms = []
            if solid:
                terms.append((solid.products(solid.momentum() if self._sub_stepped else None), [[0, factor], [0, 0]]))
                terms.append((solid.products(second=solid.force(self._step_coefficients)), [[0, 0], [-1, factor]]))
            if fluid:
                product = fluid.products(fluid.momentum(), fluid.force(self._step_coefficients, True))
                terms.append((product, [[0, -factor], [0, 0]]))
        if fluid:
            self._momenta = [*(self._momenta or [fluid.momentum()])[-2:], fluid.momentum()]
            if done in self._wanted:
                old, now, new = self._momenta
                for first, second, sign in (now, new, 1), (now, now, -1), (old, new, -1), (old, now, 1):
                    self._terms[done].append((fluid.products(first, second), [[0, 0], [0, sign]]))
        return self._terms.pop(done, [])


class EnergyMonitor(Monitor):
    """Records the energy of the dispersion-corrected field, which is the field that the traces show.

    The energy is the sources' work less what attenuation and the boundaries have taken. The scheme has the right amount
    of both, but the forward time-dispersion transform makes them come too early. `SourceWork` corrects the work in each
    episode (a stretch of steps in which sources act). The loss is read at an earlier step; see `_group_advances`.
    """

    def __init__(
        self,
        problem: Problem,
        backend: Backend,
        forcings: list[FieldForcing],
        scales: Scales,
        time_axis: TimeAxis,
        sampling: FieldCorrection | AsStepped,
        interval: float,
        first: int,
    ) -> None:
        """Prepare for a run that continues from the step `first`. The root rank must set `writer` before it does."""
        self._ranks = problem.ranks
        self._recorded = time_axis.every(interval)
        self._joules = scales.metres**2 * problem.length ** (problem.domain.mesh.dimension - 2) / 2
        self.writer: ResultWriter | None = None
        self._sooner = self._recorded
        """For each recorded step, the earlier step by which the scheme has lost as much as the true field."""
        self._episodes: dict[int, range] = {}
        """The episodes, keyed by the last step that each needs."""
        self._work: SourceWork | None = None
        self._sampled: set[int] = set()
        if isinstance(sampling, FieldCorrection):
            advances = (
                _group_advances(problem, time_axis) if _loses_energy(problem) else np.zeros(time_axis.steps + 1, int)
            )
            self._sooner = [step - int(advances[step]) for step in self._recorded]
            if episodes := [steps for steps in find_episodes(time_axis, sampling, advances) if self._within(steps)]:
                self._work = work = SourceWork(problem, backend, forcings, time_axis, sampling)
                self._episodes = {work.sampled_steps(episode)[-1]: episode for episode in episodes}
                self._sampled = {step for episode in episodes for step in work.sampled_steps(episode)}
        self._scheme = SchemeEnergy(problem, backend, scales, [*self._recorded, *self._sooner], first)
        self._stepped: dict[int, Array] = {}
        self.steps = self._scheme.steps | self._sampled

    def look(self, step: int) -> Later:
        terms = self._scheme.look(step) if step in self._scheme.steps else []
        keep_motion = self._work.look(step) if self._work and step in self._sampled else None

        def write() -> None:
            if terms:
                measured = step - self._scheme.reach
                energies = np.sum([weights @ pending() for pending, weights in terms], axis=0)
                self._stepped[measured] = self._ranks.allreduce(energies)
                for index in self._within(range(measured, measured + 1)):
                    is_pending = any(measured in episode for episode in self._episodes.values())
                    self._put(index, self._stepped[measured] if is_pending else self._with_true_loss(index))
            if keep_motion:
                keep_motion()
            if step in self._episodes:
                self._correct(self._episodes[step])

        return write

    def remember(self) -> dict[str, Array]:
        tables = {"energy/stepped": self._stepped, "energy/sources": self._work.motions if self._work else {}}
        steps = {f"{name}/steps": np.array(list(table), int) for name, table in tables.items()}
        return steps | {f"{name}/values": np.array(list(table.values())) for name, table in tables.items()}

    def recall(self, arrays: dict[str, Array]) -> None:
        def table(name: str) -> dict[int, Array]:
            return dict(zip(arrays[f"{name}/steps"].tolist(), arrays[f"{name}/values"], strict=True))

        if self._sooner is not self._recorded:
            self._stepped = table("energy/stepped")
        if self._work:
            self._work.motions = table("energy/sources")

    def _within(self, steps: range) -> range:
        """Return the indices of the recorded steps that lie within `steps`."""
        return range(bisect_left(self._recorded, steps.start), bisect_left(self._recorded, steps.stop))

    def _with_true_loss(self, index: int) -> Array:
        """Return the kinetic and potential energy at a recorded step, with the loss read at its earlier step.

        The difference is split evenly, since travelling waves hold as much kinetic energy as potential.
        """
        now, sooner = self._stepped[self._recorded[index]], self._stepped[self._sooner[index]]
        return now + (sooner.sum() - now.sum()) / 2

    def _correct(self, episode: range) -> None:
        """Write the energies of the recorded steps in an episode, with the sources' work corrected."""
        assert self._work
        changes, stepped_work = self._work.evaluate(episode)
        for index in self._within(episode):
            now, sooner = (max(steps[index] - episode.start, 0) for steps in (self._recorded, self._sooner))
            # Between the two steps, the energy changed by the sources' work as well as by the loss.
            work_between = stepped_work[now] - stepped_work[sooner]
            self._put(index, self._with_true_loss(index) + work_between / 2 + changes[now])

    def _put(self, index: int, energies: Array) -> None:
        if self.writer:
            self.writer.append_energy(index, self._joules * energies)


def _loses_energy(problem: Problem) -> bool:
    absorbing = problem.domain.boundaries.under("stacey", "absorbing")[0]
    return len(absorbing) > 0 or any(field.physics.losses for field in problem.fields)


def _group_advances(problem: Problem, time_axis: TimeAxis) -> Array:
    """Return, for each step, by how many steps the stepped waves have run ahead of the true ones.

    Waves of θ radians per step gain 1 − cos(θ/2) in each step. This is averaged over a source's radiated energy, which
    in d dimensions is its power spectrum times θ^(d−1) for a force, and times θ^(d+1) for other sources. Of the sources
    that have begun, the one with the highest frequencies counts, as its waves are lost the most suddenly.
    """
    config = problem.domain.model.config
    length = fft.next_fast_len(len(time_axis.amplitudes), real=True)
    frequencies = 2 * np.pi * fft.rfftfreq(length)[1:]
    frequencies = frequencies[frequencies <= max(min(time_axis.band, WIDEST_BAND), frequencies[0])]
    exponent = config.dimension + (-1 if all(source.force for source in config.sources) else 1)
    gains = np.zeros(time_axis.steps + 1)
    for amplitudes in time_axis.amplitudes.T:
        rates = np.diff(amplitudes.astype(float), prepend=0)
        energies = np.abs(fft.rfft(rates, length)[1 : 1 + len(frequencies)]) ** 2 * frequencies ** (exponent - 2)
        if energies.any():
            onset = np.argmax(np.abs(rates) > ACTIVE * np.abs(rates).max())
            gains[onset] = max(gains[onset], energies @ (1 - np.cos(frequencies / 2)) / energies.sum())
    elapsed = np.maximum(np.arange(len(gains)) - time_axis.quiet, 0)
    return np.round(np.maximum.accumulate(gains) * elapsed).astype(int)

"""The change that the dispersion correction makes to the energy while sources act.

After the forward time-dispersion transform, a source puts exactly the true energy into the field, but too early. So the
field is sampled at the sources, and their work is computed twice: as it was stepped, and from the corrected force and
motion. The difference is added to the total energy. The virial theorem divides it: a force f that acts on the
displacement u holds ½ f·u more energy in the stiffness than in the mass. In a fluid the same holds for the rates of the
source and of the potential.
"""

import numpy as np
from scipy import sparse

from sem.arrays import Array
from sem.backends.backend import Backend
from sem.backends.interface import FieldForcing, Probe
from sem.backends.tapes import MOMENTUM
from sem.discretization.problem import Problem
from sem.monitors.monitor import Later
from sem.signal.field_correction import AsStepped, FieldCorrection, Sampling, Stencil
from sem.timestepping.time_axis import TimeAxis

ACTIVE = 1e-3
"""A source acts while it changes by more than this fraction of its fastest change."""
MAX_ERROR = 0.02
"""Below this `FieldCorrection.error`, which overstates it, the energy is left as it was stepped."""
STEPS_AT_ONCE = 256


def find_episodes(time_axis: TimeAxis, correction: FieldCorrection, advances: Array) -> list[range]:
    """Return the episodes: the stretches of steps in which the transform of the sources shows in the energy.

    An episode also counts if the loss is read earlier, by `advances` steps at each step, since work is done in between.
    """
    changes = np.abs(np.diff(time_axis.signals[: time_axis.last_step + 1], axis=0, prepend=0))
    active = np.flatnonzero((changes > ACTIVE * changes.max(axis=0)).any(axis=1))
    episodes: list[range] = []
    for steps in np.split(active, np.flatnonzero(np.diff(active) > 1) + 1) if len(active) else ():
        # The true source goes on for as long as the correction delays it.
        first = int(steps[0])
        last = min(int(steps[-1]) + correction.delay(int(steps[-1])), time_axis.last_step)
        if episodes and correction.window(first)[0] <= correction.window(episodes[-1][-1])[-1]:
            first = episodes.pop().start
        episodes.append(range(first, last + 1))
    return [e for e in episodes if correction.error(e[-1]) > MAX_ERROR or advances[e[-1]]]


class SourceWork:
    """Samples the field at the sources, and computes their work with and without the dispersion correction."""

    def __init__(
        self,
        problem: Problem,
        backend: Backend,
        forcings: list[FieldForcing],
        time_axis: TimeAxis,
        correction: FieldCorrection,
    ) -> None:
        self._problem = problem
        self._forcings = forcings
        self._time_axis = time_axis
        self._correction = correction
        self._factor = (time_axis.step / problem.length) ** 2
        self._probes = []
        for field, state, forcing in zip(problem.fields, backend.fields, forcings, strict=True):
            nodes = forcing.source_nodes
            values = field.selection(nodes)
            increments = sparse.diags_array(self._factor * field.operator.inverse_mass[nodes]) @ values
            probe = Probe(sparse.vstack([values, increments], format="csr"), np.repeat([0, MOMENTUM], len(nodes)))
            self._probes.append((state, state.upload_probe(probe)))
        self.motions: dict[int, Array] = {}
        """For each sampled step, the field's products with the nodal forces of each signal.

        The axes are [field, (u, its last increment), signal].
        """

    def sampled_steps(self, episode: range) -> range:
        """Return the steps whose samples the correction of an episode needs."""
        first = min(self._correction.window(step)[0] for step in (episode[0], episode[-1]))
        return range(max(first, 0), self._correction.window(episode[-1])[-1] + 1)

    def look(self, step: int) -> Later:
        observed = [state.observe(probe) for state, probe in self._probes]

        def keep() -> None:
            motions = [
                self._time_axis.by_signal(pending().reshape(2, -1).astype(float) @ forcing.sources)
                for pending, forcing in zip(observed, self._forcings, strict=True)
            ]
            self.motions[step] = self._problem.ranks.allreduce(np.array(motions))

        return keep

    def evaluate(self, episode: range) -> tuple[Array, Array]:
        """Return the changes to the energy [step, (kinetic, potential)], and the stepped sources' work so far [step].

        Both are twice the energy in the kernels' units, half a step before each step of the episode.
        """
        sampled = self.sampled_steps(episode)
        signals = self._time_axis.signals
        motions = np.array([self.motions[step] for step in sampled])
        forces = signals[np.arange(sampled.start - 1, sampled.stop).clip(0, len(signals) - 1)].astype(float)
        series = np.stack([forces[1:], np.diff(forces, axis=0)], axis=1)[:, None]
        series = np.concatenate([series, motions], axis=1)

        batches = [episode[start : start + STEPS_AT_ONCE] for start in range(0, len(episode), STEPS_AT_ONCE)]
        corrected, stepped = (
            np.concatenate([self._terms(sampling, steps, sampled, series) for steps in batches], axis=1)
            for sampling in (self._correction, AsStepped())
        )
        stepped_work = np.cumsum(stepped[0]) - stepped[0]
        # The true terms are brought to the half steps to fourth order, as they can be far larger than the changes.
        power, virial = np.pad(corrected, ((0, 0), (2, 1)), mode="edge")
        work = np.cumsum(corrected[0]) - corrected[0] + np.diff(power)[1:-1] / 24 - stepped_work
        true_excess = (9 * (virial[1:-2] + virial[2:-1]) - virial[:-3] - virial[3:]) / 16
        excess = true_excess - self._stepped_excess(series[episode.start - sampled.start :][: len(episode)])
        return np.stack([work - excess, work + excess], axis=1) / 2, stepped_work

    def _stepped_excess(self, series: Array) -> Array:
        """Return twice the excess of potential energy half a step before each step, as the scheme's energy has it.

        `series` is as in `_terms`. A solid's potential energy is a product of u at the steps on either side.
        """
        force, force_increment = series[:, 0, 0], series[:, 0, 1]
        excess = np.zeros(force.shape)
        for index, field in enumerate(self._problem.fields, 1):
            value, increment = series[:, index, 0], series[:, index, 1]
            if field.physics.is_potential:
                excess -= force_increment * increment / self._factor
            else:
                excess += force * value - (force * increment + force_increment * value) / 2
        return excess.sum(axis=1)

    def _terms(self, sampling: Sampling, steps: range, sampled: range, series: Array) -> Array:
        """Return twice the sources' power and twice the excess of potential over kinetic energy, as [term, step].

        `series` is [sampled step, the force and then each field, (value, increment), signal].
        """
        first = max(min(sampling.window(step)[0] for step in (steps[0], steps[-1])), 0)
        samples = np.arange(first, sampling.window(steps[-1])[-1] + 1, sampling.stride)
        weights = sampling.weights(np.array(steps), samples, [Stencil.VALUE, Stencil.SUM, Stencil.DIFFERENCE])
        values, increments = np.moveaxis(series[samples - sampled.start], 2, 0)
        value, rate, second = (
            np.moveaxis(np.tensordot(stencil_weights, source, 1), 1, 0)
            for stencil_weights, source in zip(weights, (values, increments / 2, increments), strict=True)
        )
        power, excess = np.zeros((2, len(steps), series.shape[-1]))
        for index, field in enumerate(self._problem.fields, 1):
            if field.physics.is_potential:  # its stiffness holds the kinetic energy
                power += 2 * rate[0] * second[index] / self._factor
                excess -= rate[0] * rate[index] / self._factor
            else:
                power += 2 * value[0] * rate[index]
                excess += value[0] * value[index]
        return np.array([power.sum(axis=1), excess.sum(axis=1)])

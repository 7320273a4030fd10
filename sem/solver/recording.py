"""From what a back end samples after each step to the receivers' traces."""

from collections.abc import Sequence

import numpy as np

from sem.arrays import Array
from sem.output.layout import QUANTITIES
from sem.solver.clock import Clock
from sem.solver.readings import Reading, Scales, scaled


class Recorder:
    def __init__(self, reading: Reading, quantities: Sequence[str], scales: Scales, clock: Clock) -> None:
        self._reading, self._scales = reading, scales
        self._filters = {name: clock.filters(QUANTITIES[name].derivative) for name in quantities}
        self._previous: list[Array] = []

    def record(self, after: Sequence[Array]) -> dict[str, Array]:
        """From each field's next [step, row, component] to what that completes of each quantity's record."""
        previous = self._previous or [np.zeros_like(samples[:1]) for samples in after]
        before = [np.concatenate([last, samples[:-1]]) for last, samples in zip(previous, after, strict=True)]
        self._previous, traces = [samples[-1:].copy() for samples in after], {}
        for name, stages in self._filters.items():
            values = np.moveaxis(self._reading.quantity(name, before, after), 0, -1)
            for stage in stages:
                values = stage.push(values)
            traces[name] = scaled(values, self._scales.of(name))  # last: small physical values would be slow to filter
        return traces

"""The correlation of two tapes on the GPU."""

from typing import Any

import numpy as np

from sem.arrays import Array
from sem.backends.cuda.runtime import CudaQueue, by_value, compile_kernels, phase, structure
from sem.backends.cuda.source import Limits, correlation_bytes, correlation_source, correlation_threads
from sem.backends.cuda.tables import pack_halves
from sem.backends.interface import Operator
from sem.backends.tapes import Correlation
from sem.backends.tracing import correlation_text

DOING = "summing the gradient"


class CudaCorrelator:
    def __init__(
        self, correlation: Correlation, operator: Operator, coefficients: Any, limits: Limits, queue: CudaQueue
    ) -> None:
        """The tapes must be written on this `queue`'s stream."""
        integrand = operator.integrand
        lanes = operator.patches.members.shape[1]
        self._queue = queue
        self._real = np.dtype(integrand.precision).type
        text = correlation_text(integrand, correlation)
        nodes = operator.numbering.ibool[correlation.items] if correlation.layout else correlation.items
        self._sums = text.sums
        self._threads = correlation_threads(integrand, correlation)
        self._shared = correlation_bytes(integrand, correlation, limits)
        self._blocks, self._constants = (
            -(-nodes.size // self._threads),
            by_value(correlation.constants.astype(self._real)),
        )
        with phase(DOING):
            self._kernel = compile_kernels(
                correlation_source(integrand, correlation, lanes, limits), "correlate_tapes"
            )["correlate_tapes"]
            self._kernel.max_dynamic_shared_size_bytes = self._shared
            self._states = queue.zeros((text.sums + text.filters, *nodes.shape), self._real)
            self._arrays = (
                *(queue.upload(nodes, np.int32), queue.upload(correlation.parameters, self._real), self._states),
                queue.upload(operator.first_rows[correlation.items] if correlation.layout else np.zeros(0), np.int64),
                coefficients,
                *(queue.upload(correlation.pairs, np.int32), queue.upload(correlation.weights, self._real)),
                queue.upload(pack_halves(operator.halves[correlation.items if correlation.layout else []])),
            )
        self._argument = structure(*self._arrays, nodes.size, len(correlation.pairs))

    def forget(self) -> None:
        with phase(DOING):
            self._queue.clear(self._states[self._sums :])

    def rescale(self, factor: float) -> None:
        with phase(DOING):
            self._queue.write(self._states, self.sums() * self._real(factor))

    def add(self, left: Any, right: Any, steps: int, right_step: int, scale: float) -> None:
        tapes = structure(left, right, left.shape[-1], left.shape[1], right.shape[1])
        arguments = self._argument, tapes, steps, right_step, self._real(scale), self._constants
        with phase(DOING):
            self._queue.launch(self._kernel, self._blocks, self._threads, *arguments, shared=self._shared)

    def sums(self) -> Array:
        with phase(DOING):
            return self._queue.fetch(self._states[: self._sums])

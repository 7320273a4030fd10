"""The correlation of two tapes on the GPU."""

from typing import Any

import numpy as np

from sem.arrays import Array
from sem.backends.cuda.runtime import Queue, by_value, compile_kernels, phase, structure
from sem.backends.cuda.source import Limits, scan_bytes, scan_source, scan_threads
from sem.backends.interface import Operator
from sem.backends.tapes import Scan
from sem.backends.tracing import scan_text

DOING = "summing the gradient"


class CudaScanner:
    def __init__(self, scan: Scan, operator: Operator, coefficients: Any, limits: Limits, queue: Queue) -> None:
        """The tapes must be written on this `queue`'s stream."""
        integrand = operator.integrand
        lanes = operator.patches.members.shape[1]
        self._queue = queue
        self._real = np.dtype(integrand.precision).type
        text = scan_text(integrand, scan)
        nodes = operator.numbering.ibool[scan.items] if scan.kind else scan.items
        self._sums = text.sums
        self._threads = scan_threads(integrand, scan)
        self._shared = scan_bytes(integrand, scan, limits)
        self._blocks, self._constants = -(-nodes.size // self._threads), by_value(scan.constants.astype(self._real))
        with phase(DOING):
            self._kernel = compile_kernels(scan_source(integrand, scan, lanes, limits), "scan_tapes")["scan_tapes"]
            self._kernel.max_dynamic_shared_size_bytes = self._shared
            self._states = queue.zeros((text.sums + text.filters, *nodes.shape), self._real)
            self._arrays = (
                *(queue.upload(nodes, np.int32), queue.upload(scan.parameters, self._real), self._states),
                queue.upload(operator.first_rows[scan.items] if scan.kind else np.zeros(0), np.int64),
                coefficients,
                *(queue.upload(scan.pairs, np.int32), queue.upload(scan.weights, self._real)),
            )
        self._argument = structure(*self._arrays, nodes.size, len(scan.pairs))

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

"""Weighted sums of a field over time, on the GPU."""

from typing import Any

from sem.arrays import Array
from sem.backends.cuda.runtime import phase
from sem.backends.interface import Pending, Probe


class CudaTimeSums:
    """The GPU's implementation of `TimeSums`. Each sum is [component, value]."""

    def __init__(self, probe: Probe, field: Any) -> None:
        """`field` is the `CudaField` that the probe reads."""
        self.nodes, self.slots, compact = probe.compacted()
        self._field = field
        self._queue = queue = field.queue
        self._rows = field.upload_probe(compact)
        with phase("loading the snapshots"):
            self._tables = queue.upload(self.nodes), queue.upload(self.slots), len(self.nodes)

    def begin(self, values: Array | None = None) -> Any:
        dtype = self._field.q.dtype
        with phase("making room for a snapshot"):
            if values is None:
                return self._queue.zeros((len(self._field.q), len(self.nodes)), dtype)
            return self._queue.upload(values.T, dtype)

    def add(self, total: Any, weight: float) -> None:
        field = self._field
        with phase("reading the field"):
            arguments = field.u, field.q, field.pitch, *self._tables, field.q.dtype.type(weight), total
            field.launch("add_to_sum", len(self.nodes), *arguments)

    def values(self, total: Any) -> Array:
        with phase("copying the field"):
            return self._queue.fetch(total).T

    def observe(self, total: Any) -> Pending:
        return self._field.observe(self._rows, total)

"""The CPU's implementation of `Queue`: NumPy arrays, and work that is done before the call returns."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import DTypeLike

from sem.arrays import Array, aligned_zeros, in_pieces
from sem.backends.cpu.loop import TaskLoop
from sem.backends.cpu.tasks import CpuTask
from sem.backends.interface import Pending

VALUES_CLEARED_AT_ONCE = 2**22


class CpuQueue:
    def __init__(self) -> None:
        self._arrays = WeakValueDictionary[int, Array]()
        self.counters = np.zeros(3, np.int32)

    def phase(self, name: str) -> AbstractContextManager[None]:
        return nullcontext()

    def beside(self) -> "CpuQueue":
        return CpuQueue()

    def memory_bytes(self) -> int:
        return sum(array.nbytes for array in self._arrays.values())

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        return self.upload(aligned_zeros(shape, dtype))

    empty = zeros

    def clear(self, array: Array) -> None:
        """Clear it in threads, since the first touch of fresh memory is slow."""
        values = array.reshape(-1)
        in_pieces(lambda piece: values[piece].fill(0), len(values), VALUES_CLEARED_AT_ONCE)

    def upload(self, values: Array, dtype: DTypeLike | None = None) -> Array:
        array = np.ascontiguousarray(values, dtype)
        self._arrays[id(array)] = array
        return array

    def write(self, array: Array, values: Array) -> None:
        array[: len(values)] = values

    def copy(self, array: Array) -> Array:
        return array.copy()

    fetch = copy

    def assign(self, target: Array, source: Array) -> None:
        target[...] = source

    def download(self, array: Array, doing: str) -> Pending:
        return array.copy().view

    def run(self, tasks: Sequence[CpuTask], times: int = 1) -> None:
        if tasks:
            TaskLoop(tasks, self.counters)(times)

    def repeater(self, tasks: Sequence[CpuTask], levels: int, exchanges: bool) -> Callable[[int], None]:
        return TaskLoop(tasks, self.counters)

"""A thin layer over CuPy: one stream, its memory and launches, and errors that name their phase."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property, partial
from typing import Any

import cupy
import cupyx
import numpy as np
from numpy.typing import DTypeLike

from sem.arrays import Array
from sem.backends.interface import Pending
from sem.errors import RunError
from sem.host_lock import giving_way

STEPS_PER_GRAPH = 32  # of all levels; in longer graphs, each launch was measured to start later
Launch = Callable[[], None]
_FAILURES = (
    cupy.cuda.runtime.CUDARuntimeError,
    cupy.cuda.driver.CUDADriverError,
    cupy.cuda.compiler.CompileException,
    cupy.cuda.nvrtc.NVRTCError,
)


@contextmanager
def phase(name: str) -> Iterator[None]:
    """Convert CuPy's errors into a `RunError` that says what the GPU was doing."""
    try:
        yield
    except cupy.cuda.memory.OutOfMemoryError as error:
        raise RunError(
            f"the GPU ran out of memory while {name}: {error} Use more GPUs, fewer elements or the CPU."
        ) from error
    except _FAILURES as error:
        raise RunError(f"the GPU failed while {name}: {error}") from error


def compile_kernels(source: str, *names: str) -> dict[str, Any]:
    """Compile a CUDA text and return the named kernels. CuPy's disk cache is skipped if it cannot be used."""

    def load() -> dict[str, Any]:
        module = cupy.RawModule(code=source, options=("--std=c++17",))
        return {name: module.get_function(name) for name in names}

    try:
        return load()
    except OSError:
        os.environ["CUPY_CACHE_IN_MEMORY"] = "1"  # CuPy reads this at each compilation
        return load()


def structure(*fields: Any) -> Array:
    """Pack 64-bit integers and device pointers into a C struct, to pass by value."""
    values = tuple(field if isinstance(field, int) else field.data.ptr for field in fields)
    return np.array([values], _integer_fields(len(values)))


def by_value(values: Array) -> Array:
    """Wrap an array in a C struct, to pass by value."""
    return values.view([(f"field{n}", values.dtype) for n in range(len(values))])


@cache
def _integer_fields(count: int) -> np.dtype:
    return np.dtype([(f"field{n}", np.int64) for n in range(count)])


class CudaQueue:
    """The GPU's `Queue`: work on one stream, with a memory pool that goes back to the driver with the queue."""

    def __init__(self, stream: Any = None) -> None:
        self.stream = stream or cupy.cuda.Stream(non_blocking=True)
        self.pool = cupy.cuda.MemoryPool()

    phase = staticmethod(phase)

    @cached_property
    def counters(self) -> Any:
        return self.zeros(3, np.int32)

    def beside(self) -> "CudaQueue":
        return CudaQueue(self.stream)

    def memory_bytes(self) -> int:
        return self.pool.total_bytes()

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Any:
        with self.stream, cupy.cuda.using_allocator(self.pool.malloc):
            return cupy.empty(shape, dtype)

    def zeros(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Any:
        self.clear(array := self.empty(shape, dtype))
        return array

    def clear(self, array: Any) -> None:
        if array.size:
            array.data.memset_async(0, array.nbytes, self.stream)

    def upload(self, values: Array, dtype: DTypeLike | None = None) -> Any:
        values = np.ascontiguousarray(values, dtype)
        array = self.zeros(values.shape, values.dtype)
        self.write(array, values)
        return array

    def write(self, array: Any, values: Array) -> None:
        """Copy `values` to the device. Unless they are pinned, the driver has read them by the time this returns."""
        if values.size:
            array.data.copy_from_host_async(values.ctypes.data, values.nbytes, self.stream)

    def copy(self, array: Any) -> Any:
        self.assign(twin := self.empty(array.shape, array.dtype), array)
        return twin

    def assign(self, target: Any, source: Any) -> None:
        if source.size:
            target.data.copy_from_device_async(source.data, source.nbytes, self.stream)

    def fetch(self, array: Any) -> Array:
        """Copy an array to ordinary host memory, and wait for it.

        Pinned memory of a field's size is slow to get, and is never returned to the system.
        """
        host = np.empty(array.shape, array.dtype)
        if array.size:
            array.data.copy_to_host_async(host.ctypes.data, array.nbytes, self.stream)
        self.stream.record().synchronize()
        return host

    def download(self, array: Any, doing: str) -> Pending:
        """Start a copy to pinned host memory. `doing` names the work in any error that appears while waiting."""
        host = cupyx.empty_pinned(array.shape, array.dtype) if array.size else np.empty(array.shape, array.dtype)
        if array.size:
            array.data.copy_to_host_async(host.ctypes.data, array.nbytes, self.stream)
        done = self.stream.record()

        def wait() -> Array:
            with phase(doing):
                if not done.done:
                    with giving_way():
                        done.synchronize()
            return host

        return wait

    def launch(self, kernel: Any, blocks: int, threads: int, *arguments: Any, shared: int = 0) -> None:
        if blocks:
            kernel((blocks,), (threads,), arguments, shared_mem=shared, stream=self.stream)

    def run(self, tasks: Sequence[Launch], times: int = 1) -> None:
        for task in [*tasks] * times:
            task()

    def repeater(self, tasks: Sequence[Launch], levels: int, exchanges: bool) -> Callable[[int], None]:
        """Steps are replayed from CUDA graphs, unless the host has a part in each to exchange the halo."""
        if exchanges:
            return partial(self.run, tasks)
        at_once = max(1, STEPS_PER_GRAPH >> (levels - 1))

        @cache
        def graph(steps: int) -> Any:
            self.stream.begin_capture()
            try:
                self.run(tasks, steps)
            finally:
                captured = self.stream.end_capture()
            return captured

        def repeat(times: int) -> None:
            for start in range(0, times, at_once):
                graph(min(at_once, times - start)).launch(self.stream)

        return repeat

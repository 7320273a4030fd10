"""What a back end needs from a device to keep arrays there and to run work on them."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from numpy.typing import DTypeLike

from sem.arrays import Array
from sem.backends.interface import DeviceArray, Pending

Task = Any
"""A piece of work with all its arguments, of a type that only its device knows: on a GPU, a kernel's launch."""
STEPS_IN_CHUNK, FIRST_TAPE_STEP, STEPS_BEFORE_CHUNK = range(3)
"""The entries of `Queue.counters`."""


class Queue(Protocol):
    """The memory of one back end, and the work on it, which is done in the order of the calls."""

    @property
    def counters(self) -> DeviceArray:
        """The counts of steps from which tasks find their place in time. So the same tasks serve every step."""

    def phase(self, name: str) -> AbstractContextManager[None]:
        """Return a context that names the work in any error of the device."""

    def beside(self) -> "Queue":
        """Return a queue with its own memory, whose work is done in order with this one's."""

    def memory_bytes(self) -> int: ...

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray: ...

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray: ...

    def clear(self, array: DeviceArray) -> None: ...

    def upload(self, values: Array, dtype: DTypeLike | None = None) -> DeviceArray:
        """Return the values on the device. On a CPU this may be the same array."""

    def write(self, array: DeviceArray, values: Array) -> None:
        """Copy contiguous values of the array's type to its beginning."""

    def copy(self, array: DeviceArray) -> DeviceArray: ...

    def assign(self, target: DeviceArray, source: DeviceArray) -> None: ...

    def fetch(self, array: DeviceArray) -> Array:
        """Return a copy on the host."""

    def download(self, array: DeviceArray, doing: str) -> Pending:
        """Start a copy to the host. `doing` names the work in any error that appears while waiting."""

    def run(self, tasks: Sequence[Task], times: int = 1) -> None: ...

    def repeater(self, tasks: Sequence[Task], levels: int, exchanges: bool) -> Callable[[int], None]:
        """Return a function that runs the tasks of a time step a given number of times, as fast as the device can.

        The step has this many time `levels`, and `exchanges` says whether it waits for other ranks.
        """

"""The processes that work on one run. A lone process needs no MPI."""

import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any, Protocol, TypeVar

from sem.stopping import interruptible

T = TypeVar("T")


class Channel(Protocol):
    """Messages to and from some neighbours, always in the same buffers."""

    def start(self) -> None: ...

    def finish(self) -> None: ...


class Ranks:
    """Every rank must make the same calls, in the same order. This class is the case of one."""

    rank, size = 0, 1
    seat = 0
    """This process's number among those of its machine that see the same GPUs. It picks one of them."""
    mates = 1
    """The processes on its machine."""
    crowd = 1
    """And those on its cores."""
    ranks_on_gpu: int | None = None
    """The processes that pick the same GPU as this one, or None if they could not be asked."""
    reads_gpu_memory = False

    @property
    def is_root(self) -> bool:
        return self.rank == 0

    def everyone(self, value: T) -> list[T]:
        """Every rank's value. This is for small values: `to_root`, `from_root` and `total` take any size."""
        return [value]

    def to_root(self, value: T) -> list[T]:
        """Empty on the others."""
        return [value]

    def from_root(self, value: T) -> T:
        return value

    def total(self, value: Any) -> Any:
        """The sum of numbers, or of arrays of one shape. It is taken in the ranks' order, so it repeats bit for bit."""
        first, *others = self.everyone(value)
        return sum(others, first)

    def sum_in_place(self, values: Any) -> None:
        """Replace a C-contiguous array of any size by its `total`. Its shape and type must be the same on all ranks."""

    def split(self, group: int) -> "Ranks":
        return self

    def connect(self, sends: Mapping[int, Any], receives: Mapping[int, Any]) -> Channel:
        raise RuntimeError("a lone process has no neighbours")

    @contextmanager
    def together(self) -> Iterator[None]:
        """An error on any rank in here ends them all, and so does Ctrl-C."""
        is_pythons_own = signal.getsignal(signal.SIGINT) is signal.default_int_handler  # a caller's handler stays
        with interruptible((signal.SIGINT,)) if is_pythons_own else nullcontext():
            yield


ALONE = Ranks()


def share_gpus(visible: list[list[bytes]], rank: int) -> tuple[int, int | None]:
    """A rank's `seat` and `ranks_on_gpu`, from the identities of the GPUs that each rank of its machine sees.

    A GPU's number does not identify it: where a launcher binds one to each rank, they all call theirs 0.
    """
    seats = [visible[:index].count(gpus) for index, gpus in enumerate(visible)]
    picked = [gpus[seat % len(gpus)] if gpus else None for gpus, seat in zip(visible, seats, strict=True)]
    return seats[rank], picked.count(picked[rank]) if picked[rank] else None

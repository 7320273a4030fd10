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


class Communicator:
    """Every rank must make the same calls, in the same order. This class is the case of one."""

    rank, size = 0, 1
    local_rank = 0
    """This process's number among those of its machine that see the same GPUs. It picks one of them."""
    local_size = 1
    """The processes on its machine."""
    ranks_per_core_set = 1
    """And those on its cores."""
    ranks_on_gpu: int | None = None
    """The processes that pick the same GPU as this one, or None if they could not be asked."""
    reads_gpu_memory = False

    @property
    def is_root(self) -> bool:
        return self.rank == 0

    def allgather(self, value: T) -> list[T]:
        """Every rank's value. This is for small values: `gather`, `broadcast` and `allreduce` take any size."""
        return [value]

    def gather(self, value: T) -> list[T]:
        """Empty on the others."""
        return [value]

    def broadcast(self, value: T) -> T:
        return value

    def allreduce(self, value: Any) -> Any:
        """The sum of numbers, or of arrays of one shape. It is taken in the ranks' order, so it repeats bit for bit."""
        first, *others = self.allgather(value)
        return sum(others, first)

    def sum_in_place(self, values: Any) -> None:
        """Replace a C-contiguous array of any size by its `allreduce`. All ranks give the same shape and type."""

    def split(self, group: int) -> "Communicator":
        return self

    def connect(self, sends: Mapping[int, Any], receives: Mapping[int, Any]) -> Channel:
        raise RuntimeError("a lone process has no neighbours")

    @contextmanager
    def collective_errors(self) -> Iterator[None]:
        """An error on any rank in here ends them all, and so does Ctrl-C."""
        is_pythons_own = signal.getsignal(signal.SIGINT) is signal.default_int_handler  # a caller's handler stays
        with interruptible((signal.SIGINT,)) if is_pythons_own else nullcontext():
            yield


ALONE = Communicator()


def share_gpus(visible: list[list[bytes]], rank: int) -> tuple[int, int | None]:
    """A rank's `local_rank` and `ranks_on_gpu`, from the identities of the GPUs that each rank of its machine sees.

    A GPU's number does not identify it: where a launcher binds one to each rank, they all call theirs 0.
    """
    local_ranks = [visible[:index].count(gpus) for index, gpus in enumerate(visible)]
    picked = [
        gpus[local_rank % len(gpus)] if gpus else None for gpus, local_rank in zip(visible, local_ranks, strict=True)
    ]
    return local_ranks[rank], picked.count(picked[rank]) if picked[rank] else None

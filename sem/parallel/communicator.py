"""The processes that work on one run. A lone process needs no MPI."""

import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any, Protocol, TypeVar

from sem.stopping import interruptible

T = TypeVar("T")


class Channel(Protocol):
    """A repeated exchange of messages with neighbouring ranks, which always uses the same buffers."""

    def start(self) -> None: ...

    def finish(self) -> None: ...


class Communicator:
    """The ranks that share a run, and their collective operations.

    Every rank must make the same calls, in the same order. This base class serves a single process, and
    `MpiCommunicator` serves several.
    """

    rank = 0
    size = 1
    local_rank = 0
    """This process's number among those of its machine that see the same GPUs. It selects the GPU to use."""
    local_size = 1
    """The number of processes on this machine."""
    ranks_per_core_set = 1
    """The number of processes that may run on this one's cores, itself included."""
    ranks_on_gpu: int | None = None
    """The number of processes that select this one's GPU, itself included, or None if that is not known."""
    reads_gpu_memory = False
    """Whether the MPI library is CUDA-aware, so that it takes buffers in GPU memory."""

    @property
    def is_root(self) -> bool:
        return self.rank == 0

    def allgather(self, value: T) -> list[T]:
        """Return every rank's value, on every rank.

        This is for small values; `gather`, `broadcast` and `allreduce` take any size.
        """
        return [value]

    def gather(self, value: T) -> list[T]:
        """Return every rank's value on the root rank, and an empty list on the others."""
        return [value]

    def broadcast(self, value: T) -> T:
        """Return the root rank's value, on every rank."""
        return value

    def allreduce(self, value: Any) -> Any:
        """Return the sum over all ranks of a number, or of arrays of one shape.

        The sum is taken in the order of the ranks, so it repeats bit for bit.
        """
        first, *others = self.allgather(value)
        return sum(others, first)

    def sum_in_place(self, values: Any) -> None:
        """Replace a C-contiguous array of any size by its `allreduce`. All ranks give the same shape and type."""

    def split(self, group: int) -> "Communicator":
        """Return a communicator for the ranks that pass the same `group`."""
        return self

    def connect(self, sends: Mapping[int, Any], receives: Mapping[int, Any]) -> Channel:
        """Return a channel that sends and receives these buffers, whose keys are the neighbours' ranks."""
        raise RuntimeError("a lone process has no neighbours")

    @contextmanager
    def collective_errors(self) -> Iterator[None]:
        """Make an error on any rank inside this block end all ranks. Ctrl-C ends them too."""
        has_default_handler = signal.getsignal(signal.SIGINT) is signal.default_int_handler  # a caller's handler stays
        with interruptible((signal.SIGINT,)) if has_default_handler else nullcontext():
            yield


ALONE = Communicator()


def share_gpus(visible: list[list[bytes]], rank: int) -> tuple[int, int | None]:
    """Return a rank's `local_rank` and `ranks_on_gpu`, from the UUIDs of the GPUs that each rank of its machine sees.

    A GPU's number does not identify it: where a launcher binds one to each rank, they all call theirs 0.
    """
    local_ranks = [visible[:index].count(gpus) for index, gpus in enumerate(visible)]
    picked = [
        gpus[local_rank % len(gpus)] if gpus else None for gpus, local_rank in zip(visible, local_ranks, strict=True)
    ]
    return local_ranks[rank], picked.count(picked[rank]) if picked[rank] else None

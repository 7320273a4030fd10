"""The processes that work on one run. A lone process needs no MPI."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, Protocol, TypeVar

from sem.errors import InputError

T = TypeVar("T")
_LAUNCHED = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "PALS_LOCAL_SIZE")
"""Where launchers put a count of ranks."""


class Channel(Protocol):
    """Messages to and from some neighbours, always in the same buffers."""

    def start(self) -> None: ...

    def finish(self) -> None: ...


class Ranks:
    """Every rank must make the same calls, in the same order. This class is the case of one."""

    rank, size = 0, 1
    seat = 0
    """This process's number on its machine, which picks its GPU."""
    mates = 1
    """The processes on its machine."""
    crowd = 1
    """And those on its cores."""
    reads_gpu_memory = False

    @property
    def is_root(self) -> bool:
        return self.rank == 0

    def everyone(self, value: T) -> list[T]:
        return [value]

    def to_root(self, value: T) -> list[T]:
        """Empty on the others."""
        return [value]

    def from_root(self, value: T) -> T:
        return value

    def total(self, value: Any) -> Any:
        """In the ranks' order, so that it repeats bit for bit."""
        first, *others = self.everyone(value)
        return sum(others, first)

    def split(self, group: int) -> "Ranks":
        return self

    def connect(self, sends: Mapping[int, Any], receives: Mapping[int, Any]) -> Channel:
        raise RuntimeError("a lone process has no neighbours")

    @contextmanager
    def together(self) -> Iterator[None]:
        """An error on any rank in here ends them all."""
        yield


ALONE = Ranks()


def launched_size(environment: Mapping[str, str] = os.environ) -> int:
    """How many ranks an MPI launcher says it started, or 2 if it only says that it did."""
    counts: Sequence[str] = [environment[name] for name in _LAUNCHED if name in environment]
    if "PMIX_RANK" in environment:
        counts = [*counts, environment.get("SLURM_STEP_NUM_TASKS", "2")]
    return int(counts[0]) if counts else 1


def find_ranks(communicator: Any = None) -> Ranks:
    """Those of an mpi4py communicator. By default all that the launcher started, if there was one."""
    if communicator is None:
        return _world()
    if isinstance(communicator, Ranks):
        return communicator
    from sem.parallel.mpi import ranks_of

    return ranks_of(communicator)


@cache
def _world() -> Ranks:
    if launched_size() < 2:
        return ALONE
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f'this process was started by an MPI launcher, but cannot use MPI ({cause}). Install the extra "[mpi]" '
            'for the MPI that is there, or "[mpich]", which brings its own'
        ) from None
    if MPI.COMM_WORLD.size < launched_size():
        library = MPI.Get_library_version().splitlines()[0].strip("\0")
        raise InputError(
            f"the launcher belongs to another MPI than mpi4py's, which is {library}; use that one's mpiexec"
        )
    return find_ranks(MPI.COMM_WORLD)

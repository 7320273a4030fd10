"""The communicator for several ranks, built on mpi4py."""

import ctypes
import os
import sys
import time
import traceback
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

import numpy as np
from mpi4py import MPI
from mpi4py.util import pkl5

from sem.arrays import Array, own_cores
from sem.driver import gpu_identities
from sem.errors import explain
from sem.parallel.communicator import Communicator, share_gpus
from sem.stopping import Stopped, handling

T = TypeVar("T")
GRACE = 3.0
"""The time in s that a rank with an error waits to hear whether all the others have one too."""
MAX_GATHERED_VALUES = 1024
"""Larger arrays are summed in buffers, so that no rank holds a copy from each of the others."""
VALUES_AT_ONCE = 2**22
"""The number of values that `sum_in_place` sums in one block. MPI counts a message's values in 32 bits."""
_make_way = getattr(os, "sched_yield", lambda: None)
_KEPT = MPI.Comm.Create_keyval()
_SEATS = {
    "OMPI_COMM_WORLD_LOCAL_RANK": "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALRANKID": "MPI_LOCALNRANKS",
    "PALS_LOCAL_RANKID": "PALS_LOCAL_SIZE",
    "SLURM_LOCALID": "",
}
"""Each launcher's environment variable for the local rank, with its variable for the number of ranks on the machine."""


def ranks_of(communicator: Any) -> Communicator:
    """Wrap an mpi4py communicator, and find out how its ranks share machines, cores and GPUs.

    The wrapper is cached on the communicator, since an MPI library can make only a limited number of communicators.
    """
    if (ranks := communicator.Get_attr(_KEPT)) is None:
        machine = communicator.Split_type(MPI.COMM_TYPE_SHARED)
        local_size = machine.size
        ranks_per_core_set = sum(bool(cores & own_cores()) for cores in machine.allgather(own_cores()))
        local_rank, ranks_on_gpu = share_gpus(
            machine.allgather(gpu_identities() if local_size > 1 else []), machine.rank
        )
        machine.Free()
        name = next((name for name in _SEATS if name in os.environ), None)
        if name and communicator.size < MPI.COMM_WORLD.size:  # the other processes cannot be asked
            local_rank = int(os.environ[name])
            ranks_on_gpu = None
            local_size = int(os.environ.get(_SEATS[name], max(local_size, local_rank + 1)))
            ranks_per_core_set = local_size if len(own_cores()) == os.cpu_count() else ranks_per_core_set
        ranks = _seated(communicator, local_rank, local_size, ranks_per_core_set, ranks_on_gpu)
        communicator.Set_attr(_KEPT, ranks)
    return ranks


def _seated(
    communicator: Any,
    local_rank: int,
    local_size: int,
    ranks_per_core_set: int,
    ranks_on_gpu: int | None,
    team: bool = False,
) -> Communicator:
    """Wrap an mpi4py communicator, and record this process's place on its machine."""
    ranks = MpiCommunicator(communicator, team) if communicator.size > 1 else Communicator()
    ranks.local_rank = local_rank
    ranks.local_size = local_size
    ranks.ranks_per_core_set = ranks_per_core_set
    ranks.ranks_on_gpu = ranks_on_gpu
    return ranks


class MpiCommunicator(Communicator):
    """Two or more ranks that communicate through MPI."""

    def __init__(self, communicator: Any, team: bool) -> None:
        """Duplicate `communicator`, once for data and once for the news of errors.

        A `team` is the result of `split`. It leaves errors to the communicator that it was split from.
        """
        self._data = communicator.Dup()
        self._errors = communicator.Dup()
        self._objects = pkl5.Intracomm(self._data)
        self._errors_handled = team
        self.rank = self._data.rank
        self.size = self._data.size
        self.reads_gpu_memory = _reads_gpu_memory()
        for duplicate in self._data, self._errors:
            weakref.finalize(self, duplicate.free).atexit = False

    def allgather(self, value: T) -> list[T]:
        self._meet()
        return self._data.allgather(value)

    def gather(self, value: T) -> list[T]:
        self._meet()
        return self._objects.gather(value) or []

    def broadcast(self, value: T) -> T:
        self._meet()
        return self._objects.bcast(value)

    def allreduce(self, value: Any) -> Any:
        if np.size(value) <= MAX_GATHERED_VALUES:
            return super().allreduce(value)
        summed = np.array(value, np.result_type(*self.allgather(np.asarray(value).dtype)), order="C")
        self.sum_in_place(summed)
        return summed

    def sum_in_place(self, values: Array) -> None:
        """Sum `values` over all ranks. Each rank sums one part of a block, and sends that part to the others.

        `Allreduce` does the same, but in an order of the library's choice, which changes the rounding.
        """
        assert values.flags.c_contiguous
        flat = values.reshape(-1)
        self._meet()
        for start in range(0, flat.size, VALUES_AT_ONCE):
            block = flat[start : start + VALUES_AT_ONCE]
            parts = np.pad(block, (0, -block.size % self.size)).reshape(self.size, -1)
            terms = np.empty_like(parts)
            self._data.Alltoall(parts, terms)
            self._data.Allgather(sum(terms[1:], terms[0]), parts)
            block[:] = parts.reshape(-1)[: block.size]

    def split(self, group: int) -> Communicator:
        self._meet()
        team = self._data.Split(group)
        ranks = _seated(team, self.local_rank, self.local_size, self.ranks_per_core_set, self.ranks_on_gpu, team=True)
        team.Free()
        return ranks

    def connect(self, sends: Mapping[int, Any], receives: Mapping[int, Any]) -> "_Channel":
        requests = [self._data.Recv_init(buffer, rank) for rank, buffer in receives.items()]
        return _Channel(requests + [self._data.Send_init(buffer, rank) for rank, buffer in sends.items()])

    def _meet(self) -> None:
        """Wait at a barrier for all ranks, while yielding the core to other processes."""
        _await([self._data.Ibarrier()])

    @contextmanager
    def collective_errors(self) -> Iterator[None]:
        """Make an error on any rank inside this block end all ranks.

        If all ranks fail, each raises its own error. Otherwise the lowest rank that failed prints its error and aborts
        the job.
        """
        if self._errors_handled:
            yield
            return
        self._errors_handled = True
        try:
            # An exception could land in the middle of an exchange, so until a run takes the signals, they abort.
            with handling(lambda number: self._abort(Stopped(number), speak=self.is_root)):
                yield
        except BaseException as error:
            failed = self._hear_of_errors()
            if len(failed) < self.size:
                self._abort(error, speak=self.rank == min(failed))
            self._errors.Barrier()
            raise
        finally:
            self._errors_handled = False

    def _hear_of_errors(self) -> set[int]:
        """Tell the other ranks that this one failed, and return all that are known to have failed within `GRACE`."""
        sends = [self._errors.isend(None, rank) for rank in range(self.size) if rank != self.rank]
        failed = {self.rank}
        status = MPI.Status()
        deadline = time.monotonic() + GRACE
        while (len(failed) < self.size or not MPI.Request.Testall(sends)) and time.monotonic() < deadline:
            if self._errors.iprobe(status=status):
                self._errors.recv(source=status.source)
                failed.add(status.source)
            else:
                time.sleep(0.002)
        return failed

    def _abort(self, error: BaseException, speak: bool) -> NoReturn:
        """End the whole MPI job. A rank that does not `speak` first waits for another to print the error and end it."""
        message, code = explain(error) or ("".join(traceback.format_exception(error)), 1)
        if not speak:
            time.sleep(3 * GRACE)  # the one that speaks will end this rank before then
        print(f"{message} (on rank {self.rank} of {self.size})", file=sys.stderr, flush=True)
        time.sleep(0.2)  # for the launcher to pass that on
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # the library would add a message of its own
        MPI.COMM_WORLD.Abort(code)
        os._exit(code)


class _Channel:
    """A `Channel` made of MPI's persistent requests."""

    def __init__(self, requests: list[Any]) -> None:
        self._requests = requests

    def start(self) -> None:
        MPI.Prequest.Startall(self._requests)
        MPI.Request.Testall(self._requests)  # large messages move only inside calls to the library

    def finish(self) -> None:
        _await(self._requests)


def _await(requests: list[Any]) -> None:
    """Poll until the requests are complete. MPI's own wait would spin, and starve a rank that shares the core."""
    while not MPI.Request.Testall(requests):
        _make_way()


def _reads_gpu_memory() -> bool:
    """Return whether the MPI library is CUDA-aware. Open MPI and MPICH both have this query function."""
    query = getattr(ctypes.CDLL(MPI.__file__), "MPIX_Query_cuda_support", None)
    return bool(query and query() == 1)

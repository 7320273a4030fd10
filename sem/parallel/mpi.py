"""Ranks through mpi4py."""

import ctypes
import os
import sys
import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

from mpi4py import MPI
from mpi4py.util import pkl5

from sem.arrays import own_cores
from sem.errors import explain
from sem.parallel.ranks import Ranks
from sem.stopping import Stopped, handling

T = TypeVar("T")
GRACE = 3.0
"""Seconds that a rank with an error waits to hear whether all have one."""
_make_way = getattr(os, "sched_yield", lambda: None)


class MpiRanks(Ranks):
    def __init__(self, communicator: Any, parent: "MpiRanks | None" = None) -> None:
        self._own, self._errors = communicator.Dup(), communicator.Dup()
        self._objects, self._guarded = pkl5.Intracomm(self._own), False
        self.rank, self.size, self._parent = self._own.rank, self._own.size, parent
        self.reads_gpu_memory = _reads_gpu_memory()
        if parent:
            self.seat, self.machine, self.crowd = parent.seat, parent.machine, parent.crowd
            return
        machine = self._own.Split_type(MPI.COMM_TYPE_SHARED)
        self.seat, self.machine = machine.rank, machine.bcast(self.rank)
        self.crowd = sum(bool(cores & own_cores()) for cores in machine.allgather(own_cores()))
        machine.Free()

    def everyone(self, value: T) -> list[T]:
        self._meet()
        return self._own.allgather(value)

    def to_root(self, value: T) -> list[T]:
        self._meet()
        return self._objects.gather(value) or []

    def from_root(self, value: T) -> T:
        self._meet()
        return self._objects.bcast(value)

    def split(self, group: int) -> Ranks:
        self._meet()
        if (team := self._own.Split(group)).size > 1:
            return MpiRanks(team, self)
        alone = Ranks()
        alone.seat, alone.crowd = self.seat, self.crowd
        return alone

    def connect(self, sends: Mapping[int, Any], receives: Mapping[int, Any]) -> "_Channel":
        requests = [self._own.Recv_init(buffer, rank) for rank, buffer in receives.items()]
        return _Channel(requests + [self._own.Send_init(buffer, rank) for rank, buffer in sends.items()])

    def _meet(self) -> None:
        _await([self._own.Ibarrier()])

    @contextmanager
    def together(self) -> Iterator[None]:
        """If all ranks fail, each raises the lowest one's error. Else the lowest that failed says why, and aborts."""
        if self._guarded or self._parent:
            yield
            return
        self._guarded = True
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
            self._guarded = False

    def _hear_of_errors(self) -> set[int]:
        told = [self._errors.isend(None, rank) for rank in range(self.size) if rank != self.rank]
        failed, status, deadline = {self.rank}, MPI.Status(), time.monotonic() + GRACE
        while (len(failed) < self.size or not MPI.Request.Testall(told)) and time.monotonic() < deadline:
            if self._errors.iprobe(status=status):
                self._errors.recv(source=status.source)
                failed.add(status.source)
            else:
                time.sleep(0.002)
        return failed

    def _abort(self, error: BaseException, speak: bool) -> NoReturn:
        message, code = explain(error) or ("".join(traceback.format_exception(error)), 1)
        if not speak:
            time.sleep(3 * GRACE)  # the one that speaks will end this rank before then
        print(f"{message} (on rank {self.rank} of {self.size})", file=sys.stderr, flush=True)
        time.sleep(0.2)  # for the launcher to pass that on
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # the library would add a message of its own
        MPI.COMM_WORLD.Abort(code)
        os._exit(code)


class _Channel:
    def __init__(self, requests: list[Any]) -> None:
        self._requests = requests

    def start(self) -> None:
        MPI.Prequest.Startall(self._requests)
        MPI.Request.Testall(self._requests)  # large messages move only inside calls to the library

    def finish(self) -> None:
        _await(self._requests)


def _await(requests: list[Any]) -> None:
    """MPI's own wait would spin, and starve a rank that shares the core."""
    while not MPI.Request.Testall(requests):
        _make_way()


def _reads_gpu_memory() -> bool:
    """Open MPI and MPICH both answer to this name."""
    query = getattr(ctypes.CDLL(MPI.__file__), "MPIX_Query_cuda_support", None)
    return bool(query and query() == 1)

"""The time loop on the CPU. It stays in compiled code for a whole chunk of steps, and calls one task after another.

No two threads write one address, and sums keep a fixed order. So the results are the same to the bit whether the teams
run in threads or in turn.
"""

import os
import threading
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from sem.arrays import Array
from sem.backends.cpu.denormals import FLUSH, change_float_mode
from sem.backends.cpu.tasks import CpuTask, back_end_source
from sem.backends.queue import STEPS_IN_CHUNK
from sem.compiling import compiled
from sem.host_lock import giving_way

# OpenMP's threads otherwise spin for milliseconds at each barrier, which cripples runs that share their cores.
os.environ.setdefault("GOMP_SPINCOUNT", "2000")
_pool_owners: list[int] = []
_pool_lock = threading.Lock()


class TaskLoop:
    """A list of tasks as the tables that the compiled loop reads. Calling it runs them a number of times."""

    def __init__(self, tasks: Sequence[CpuTask], counters: Array) -> None:
        self._tasks = tasks
        self._teams = max((len(task.ranges) for task in tasks), default=1)
        calls = np.zeros((len(tasks), self._teams, 4), np.int64)
        groups = list[list[int]]()
        for index, task in enumerate(tasks):
            calls[index, :, :2] = task.function.address, task.addresses.ctypes.data
            calls[index, : len(task.ranges), 2:] = task.ranges
            first, _, teams, counts = groups.pop() if task.joins else (index, index, 0, 0)
            busy = max((team for team, (start, stop) in enumerate(task.ranges, 1) if start < stop), default=0)
            groups.append([first, index + 1, max(teams, busy), counts + task.counts])
        self._tables = calls, np.array(groups, np.int64).reshape(-1, 4), counters

    def __call__(self, times: int) -> None:
        # A forked child cannot use the threads of its parent.
        if self._teams == 1 or _pool_owners not in ([], [os.getpid()]):
            with giving_way():
                _run_in_turn(*self._tables, times)
            return
        _pool_owners[:] = [os.getpid()]
        with _pool_lock:  # Numba's own pool, the last resort without OpenMP, takes one caller at a time
            threads = numba.get_num_threads()
            numba.set_num_threads(self._teams)
            try:
                _run_in_threads(*self._tables, times)
            finally:
                numba.set_num_threads(threads)


def _call_address(typing: Any, function: Any, addresses: Any, team: Any, start: Any, stop: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in arguments[1:]])
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return numba.void(*[numba.int64] * 5), generate


_call: Any = intrinsic(_call_address)


def _work(calls: Array, first: int, last: int, team: int) -> None:
    """Do one team's part of the tasks from `first` to `last`. `calls` is [task, team, (function, arrays, range)]."""
    mode = change_float_mode(-1, FLUSH)
    for task in range(first, last):
        start = calls[task, team, 2]
        stop = calls[task, team, 3]
        if start < stop:
            _call(calls[task, team, 0], calls[task, team, 1], team, start, stop)
    change_float_mode(0, mode)


_work_for_team = compiled(_work, variant=back_end_source())


def _run(calls: Array, groups: Array, counters: Array, times: int) -> None:
    """Run all groups `times` times. A group is tasks with no barrier between them: (first, last + 1, teams, counts)."""
    for _ in range(times):
        for group in range(len(groups)):
            first = groups[group, 0]
            last = groups[group, 1]
            teams = groups[group, 2]
            if teams == 1:
                _work_for_team(calls, first, last, np.int64(0))
            elif teams:
                for team in numba.prange(teams):
                    _work_for_team(calls, first, last, np.int64(team))
            counters[STEPS_IN_CHUNK] += groups[group, 3]


_run_in_threads = compiled(_run, variant=back_end_source(), parallel=True)
_run_in_turn = compiled(_run, variant=back_end_source())

"""Run the compiled loop on as many threads as it has teams."""

import os
import threading
from collections.abc import Sequence
from typing import Any

import numba

from sem.arrays import Array
from sem.backends.cpu import loop
from sem.host_lock import giving_way

# OpenMP's threads otherwise spin for milliseconds at each barrier, which cripples runs that share their cores.
os.environ.setdefault("GOMP_SPINCOUNT", "2000")
_pool_owners: list[int] = []
_pool_lock = threading.Lock()


def _typed(items: Sequence[Any]) -> Any:
    """Return a list that Numba can read. Unlike a tuple, it needs no compilation for each length."""
    result = loop.listed(items[0])
    for item in items[1:]:
        loop.append(result, item)
    return result


def run(loops: Sequence[loop.Loop], couplings: Sequence[loop.Pairs], program: Array, amplitudes: Array) -> None:
    """Run a chunk of steps. The results are the same to the bit whether the teams run in threads or in turn."""
    arguments = _typed(loops), _typed(couplings), program, amplitudes
    teams = max(field_loop.shares.shape[1] - 1 for field_loop in loops)
    # A forked child cannot use the threads of its parent.
    if teams == 1 or _pool_owners not in ([], [os.getpid()]):
        with giving_way():
            loop.run_in_turn(*arguments)
        return
    _pool_owners[:] = [os.getpid()]
    with _pool_lock:  # Numba's own pool, the last resort without OpenMP, takes one caller at a time
        threads = numba.get_num_threads()
        numba.set_num_threads(teams)
        try:
            loop.run_in_threads(*arguments)
        finally:
            numba.set_num_threads(threads)

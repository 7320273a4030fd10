"""The array type for annotations, and helpers that work on large arrays in cache-sized pieces."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray
from threadpoolctl import ThreadpoolController

Array = NDArray[Any]
T = TypeVar("T")
CACHE_LINE = 64
_limiting = threading.Lock()


def own_cores() -> set[int]:
    """Return the numbers of the cores that this process may use. On a cluster, these may not be all the machine's."""
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def available_cores() -> int:
    return len(own_cores())


def in_pieces(work: Callable[[slice], T], count: int, size: int) -> list[T]:
    """Call `work` on consecutive slices of range(count), in threads, and return the results in order."""
    pieces = [slice(start, min(start + size, count)) for start in range(0, count, size)]
    if len(pieces) < 2 or available_cores() == 1:
        return [work(piece) for piece in pieces]
    # Beyond a few threads, the Python between NumPy calls is all that is left to wait for.
    with single_threaded_blas(), ThreadPoolExecutor(min(available_cores(), 8)) as pool:
        return list(pool.map(work, pieces))


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Limit BLAS to one thread inside this block.

    The limit applies to the whole process, so if callers overlap, only the first sets and lifts it.
    """
    if not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with _libraries(len(sys.modules)).limit(limits=1, user_api="blas"):
            yield
    finally:
        _limiting.release()


@lru_cache(1)
def _libraries(modules: int) -> ThreadpoolController:
    """Find the loaded libraries that have thread pools.

    The number of imported `modules` is the cache's key. So the search is repeated after an import, since SciPy brings a
    BLAS of its own.
    """
    return ThreadpoolController()


def offsets(counts: Array) -> Array:
    """Return the start of each of consecutive runs with the lengths `counts`, followed by the end of the last."""
    result = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=result[1:])
    return result


def ranges(starts: Array, counts: Array) -> Array:
    """Concatenate range(start, start + count) for every pair of `starts` and `counts`."""
    ends = offsets(counts)
    return np.repeat(starts - ends[:-1], counts) + np.arange(ends[-1])


def first_equal_rows(rows: Array) -> Array:
    """Return, for each row, the index of the first row that equals it."""
    order = np.lexsort(rows.T)
    ordered = rows[order]
    new = np.ones(len(rows), bool)
    new[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    first = np.empty(len(rows), np.int64)
    first[order] = order[new][np.cumsum(new) - 1]
    return first


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Return an array of zeros that starts on a cache line, so that no vector load straddles two lines."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    padding = -raw.ctypes.data % CACHE_LINE
    return raw[padding:][:size].view(dtype).reshape(shape)

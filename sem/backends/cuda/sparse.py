"""The sparse matrices of receivers and sources, laid out as the `exchange` kernel reads them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from sem.arrays import Array, offsets
from sem.backends.cuda.runtime import CudaQueue, structure
from sem.backends.interface import Probe


@dataclass(frozen=True)
class PaddedRows:
    """A probe on the device, with its rows padded to one length; see `Rows` in nodes.cu."""

    arrays: tuple[Any, ...]
    count: int
    length: int

    @cached_property
    def argument(self) -> Array:
        return structure(*self.arrays, self.count, self.length)

    @property
    def width(self) -> int:
        """The number of threads that work on one row: a warp, or one thread for short rows."""
        return 32 if self.length > 4 else 1


@dataclass(frozen=True)
class DeviceSources:
    """The source matrix on the device; see `Sources` in nodes.cu."""

    arrays: tuple[Any, ...]
    count: int
    terms: int
    longest: int

    @cached_property
    def argument(self) -> Array:
        return structure(*self.arrays, self.count, self.terms, self.longest)


NO_ROWS = PaddedRows((0, 0, 0), 0, 0)
NO_SOURCES = DeviceSources((0, 0, 0, 0), 0, 0, 0)


def upload_rows(queue: CudaQueue, probe: Probe, real: type) -> PaddedRows:
    lengths = np.diff(probe.matrix.indptr)
    used = np.arange(lengths.max(initial=0)) < lengths[:, None]
    columns = np.zeros(used.shape, np.int32)
    weights = np.zeros(used.shape, real)
    columns[used], weights[used] = probe.matrix.indices, probe.matrix.data
    return PaddedRows(tuple(map(queue.upload, (columns, weights, probe.slots.astype(np.int8)))), *used.shape)


def upload_sources(queue: CudaQueue, nodes: Array, matrix: csr_array, components: int, real: type) -> DeviceSources:
    blocks = matrix.tobsr((components, 1))
    lengths = np.diff(blocks.indptr)
    order = np.argsort(-lengths, kind="stable")
    counts = len(nodes) - np.cumsum(np.bincount(lengths, minlength=1))[:-1]
    term = np.repeat(np.arange(len(counts)), counts)
    picks = blocks.indptr[order[np.arange(len(term)) - offsets(counts)[term]]] + term
    indices = (queue.upload(array, np.int32) for array in (nodes[order], counts, blocks.indices[picks]))
    return DeviceSources(
        (*indices, queue.upload(blocks.data[picks, :, 0].T, real)), len(nodes), len(picks), len(counts)
    )

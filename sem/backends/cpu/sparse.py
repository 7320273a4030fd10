"""The sparse matrices of receivers and sources on the CPU."""

from functools import partial
from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from scipy.sparse import csr_array

from sem.arrays import Array
from sem.backends.cpu.lanes import INT64, Vectors, record_length
from sem.backends.cpu.tasks import CpuTask, TaskBody, emitted_task, split
from sem.backends.queue import STEPS_IN_CHUNK


class SparseRows(NamedTuple):
    """A matrix in compressed sparse row (CSR) form."""

    starts: Array
    columns: Array
    weights: Array
    places: Array
    """For a probe, the slot that each row reads. For sources, the place in q that each row adds to."""

    @classmethod
    def of(cls, matrix: csr_array, places: Array, real: type) -> "SparseRows":
        return cls(
            matrix.indptr.astype(np.int64),
            matrix.indices.astype(np.int32),
            matrix.data.astype(real),
            places.astype(np.int64),
        )


def sampling_task(probe: SparseRows, u: Array, q: Array, samples: Array, counters: Array | None, teams: int) -> CpuTask:
    """Return the task that applies a probe to u [slot, node, record] and q.

    It writes to the last step that the `counters` say is done, or else the first, of `samples` [step, row, component].
    """
    sizes = np.array([u.shape[1], samples[0].size])
    arrays = probe._asdict() | {"u": u, "q": q, "samples": samples, "sizes": sizes}
    arrays["counters"] = np.ones(1, np.int32) if counters is None else counters
    variant = q.dtype.type.__name__, samples.shape[2]
    ranges = split(0, len(probe.places), teams, len(probe.weights))
    return emitted_task(partial(_emit_sampling, *variant), variant, arrays, ranges)


def source_task(sources: SparseRows, q: Array, amplitudes: Array, counters: Array, late: bool, teams: int) -> CpuTask:
    """Return the task that adds the sources to q. `late` says that the step is already counted as done."""
    sizes = np.array([amplitudes.shape[1], late])
    arrays = sources._asdict() | {"q": q, "amplitudes": amplitudes, "counters": counters, "sizes": sizes}
    ranges = split(0, len(sources.places), teams, len(sources.weights) / 8)
    return emitted_task(partial(_emit_sources, q.dtype.type.__name__), q.dtype.type.__name__, arrays, ranges)


def _emit_sampling(precision: str, components: int, task: TaskBody) -> None:
    """Emit the weighted sums of a range of rows. They are added up in float64."""
    builder = task.builder
    vectors = Vectors(builder, precision, record_length(components), components)
    doubles = ir.VectorType(ir.DoubleType(), vectors.width)
    data = task.load_addresses()
    pitch, per_step = vectors.integers(data["sizes"], 2)
    step = builder.sub(vectors.index(data["counters"], STEPS_IN_CHUNK), INT64(1))
    samples = vectors.at(data["samples"], vectors.scalar, builder.mul(step, per_step))
    with vectors.between(task.start, task.stop) as row:
        slot = builder.load(vectors.at(data["places"], INT64, row))
        in_u = vectors.at(data["u"], vectors.record, builder.mul(slot, pitch))
        field = builder.select(builder.icmp_signed("<", slot, INT64(0)), vectors.at(data["q"], vectors.record, 0), in_u)
        total = cgutils.alloca_once_value(builder, doubles([0.0] * vectors.width))
        first, end = vectors.integers(data["starts"], 2, row)
        with vectors.between(first, end) as entry:
            term = vectors.repeat(data["weights"], entry) * vectors.load(field, vectors.index(data["columns"], entry))
            builder.store(builder.fadd(builder.load(total), builder.fpext(term.value, doubles)), total)
        rounded = builder.fptrunc(builder.load(total), vectors.vector)
        for component in range(components):
            place = vectors.at(vectors.at(samples, vectors.scalar, row, components), vectors.scalar, component)
            builder.store(builder.extract_element(rounded, INT64(component)), place)


def _emit_sources(precision: str, task: TaskBody) -> None:
    builder = task.builder
    vectors = Vectors(builder, precision, 1, 1)
    data = task.load_addresses()
    histories, late = vectors.integers(data["sizes"], 2)
    step = builder.sub(vectors.index(data["counters"], STEPS_IN_CHUNK), late)
    amplitudes = vectors.at(data["amplitudes"], vectors.scalar, builder.mul(step, histories))
    with vectors.between(task.start, task.stop) as row:
        place = builder.load(vectors.at(data["places"], INT64, row))
        total = cgutils.alloca_once_value(builder, vectors.load(data["q"], place).value)
        first, end = vectors.integers(data["starts"], 2, row)
        with vectors.between(first, end) as entry:
            term = vectors.load(data["weights"], entry) * vectors.load(
                amplitudes, vectors.index(data["columns"], entry)
            )
            vectors.store(vectors.load(total) + term, total)
        vectors.store(vectors.load(total), data["q"], place)

"""The correlation of two tapes, emitted as LLVM with one element or node in each SIMD lane."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from sem.arrays import Array, aligned_zeros
from sem.backends.cpu.hanging_nodes import HangingLines, hanging_tables
from sem.backends.cpu.lanes import BYTES, INT32, INT64, Lanes, Value, Vectors
from sem.backends.cpu.queue import CpuQueue
from sem.backends.cpu.tasks import TaskBody, emitted_task, split
from sem.backends.interface import Operator
from sem.backends.tapes import Correlation
from sem.backends.tracing import CorrelationText, correlation_text
from sem.mesh.basis import tensor_weights
from sem.space.geometry import grid_points
from sem.space.integrand import Integrand

NODE_VECTORS = 32
"""The number of SIMD vectors in a group of nodes, which covers a few pages of each frame."""


class CorrelationArrays(NamedTuple):
    """The arrays of the correlation kernel. A group is a patch or a run of nodes."""

    nodes: Array
    """The node numbers, as [group, point, lane]."""
    parameters: Array
    """The product's parameters, as [group, point, row, lane]."""
    states: Array
    """The sums and then the filters' states, laid out like `parameters`."""
    first_rows: Array
    coefficients: Array
    points: Array
    """One row for each GLL point: its reference coordinates, and then its quadrature weight."""
    constants: Array
    work: Array
    """Scratch space, used as [thread, point, input, (value, derivative along each axis), lane]."""


class CpuCorrelator:
    def __init__(self, correlation: Correlation, operator: Operator, queue: CpuQueue, threads: int) -> None:
        integrand = operator.integrand
        width = operator.patches.members.shape[1]
        self._correlation = correlation
        real = integrand.precision
        self._text = text = correlation_text(integrand, correlation)
        if correlation.layout:
            nodes = operator.numbering.ibool[correlation.items].swapaxes(1, 2)
            parameters = correlation.parameters.swapaxes(2, 3)
        else:
            spare = -len(correlation.items) % (NODE_VECTORS * width)
            nodes = np.pad(correlation.items, (0, spare), "edge").reshape(-1, NODE_VECTORS, width)
            parameters = np.pad(correlation.parameters, ((0, 0), (0, spare))).reshape(
                len(correlation.parameters), *nodes.shape
            )
        groups, points, _ = nodes.shape
        shape = (integrand.dimension, integrand.degree)
        self._queue = queue
        self._ranges = split(0, groups, threads)
        self._arrays = CorrelationArrays(
            np.ascontiguousarray(nodes, np.int32),
            np.ascontiguousarray(np.moveaxis(parameters, 0, 2), real),
            aligned_zeros((groups, points, text.sums + text.filters, width), real),
            operator.first_rows[correlation.items] if correlation.layout else np.zeros(groups, np.int64),
            operator.coefficients,
            np.column_stack([grid_points(*shape), tensor_weights(*shape[::-1])]).astype(real),
            correlation.constants.astype(real),
            aligned_zeros((threads, _work_length(integrand), width), real),
        )
        self._hanging = dict[str, Array]()
        if integrand.hanging and correlation.layout:
            self._hanging = hanging_tables(operator.halves[correlation.items], real)
        self._emit = partial(_emit, integrand, correlation, text, width)
        skipped = correlation.layout and integrand.uniform_count(correlation.layout)
        self._variant: tuple[Any, ...] = (
            text,
            shape,
            real,
            integrand.components,
            width,
            len(correlation.parameters),
            skipped,
        )
        self._variant += (bool(self._hanging),)

    def forget(self) -> None:
        self._arrays.states[:, :, self._text.sums :] = 0

    def rescale(self, factor: float) -> None:
        self._arrays.states[...] *= factor

    def add(self, left: Array, right: Array, steps: int, right_step: int, scale: float) -> None:
        correlation = self._correlation
        step = np.arange(steps)[:, None]
        frames = [
            tape.ctypes.data + tape.strides[0] * places + tape.strides[1] * frame_indices
            for tape, places, frame_indices in zip(
                (left, right), (step, right_step - step), correlation.pairs.T, strict=True
            )
        ]
        weights = np.tile(scale * correlation.weights, steps).astype(self._arrays.states.dtype)
        arrays = self._arrays._asdict() | self._hanging | {"weights": weights, "pairs": np.array([len(weights)])}
        arrays["frames"] = np.stack(frames, axis=-1).astype(np.int64)  # the addresses [pair, (left, right)]
        self._queue.run([emitted_task(self._emit, self._variant, arrays, self._ranges)])

    def sums(self) -> Array:
        sums = np.moveaxis(self._arrays.states[:, :, : self._text.sums], 2, 0)
        return (
            sums.swapaxes(2, 3)
            if self._correlation.layout
            else sums.reshape(len(sums), -1)[:, : len(self._correlation.items)]
        )


def _work_length(integrand: Integrand) -> int:
    """Return the number of scratch vectors for each thread, with a gap that keeps the threads' prefetchers apart."""
    return 2 * integrand.components * (1 + integrand.dimension) * integrand.points + 1024


def _emit(integrand: Integrand, correlation: Correlation, text: CorrelationText, width: int, task: TaskBody) -> None:
    vectors = Vectors(task.builder, integrand.precision, width, integrand.components)
    with vectors.between(task.start, task.stop) as group:
        _emit_group(integrand, correlation, text, vectors, task.load_addresses(), task.team, group)


def _emit_group(
    integrand: Integrand,
    correlation: Correlation,
    text: CorrelationText,
    vectors: Vectors,
    data: dict[str, Value],
    thread: Value,
    group: Value,
) -> None:
    """Emit the products of all pairs of frames at one group's points."""
    builder = vectors.builder
    pairs = builder.load(vectors.at(data["pairs"], INT64, 0))
    size = integrand.size
    axes = range(integrand.dimension)
    points = integrand.points if correlation.layout else NODE_VECTORS
    per_input = 1 + integrand.dimension
    per_point = 2 * integrand.components * per_input
    rows = text.sums + text.filters
    work = vectors.at(data["work"], vectors.vector, thread, _work_length(integrand))
    first_row = builder.load(vectors.at(data["first_rows"], INT64, group))
    uniform = vectors.at(data["coefficients"], vectors.vector, first_row)

    def scalars(name: str, row: Value | int = 0, length: int = 1) -> Callable[[int], Lanes]:
        return partial(vectors.repeat, vectors.at(data[name], vectors.scalar, row, length))

    def at_point(name: str, kind: ir.Type, point: Value, length: int) -> Value:
        return vectors.at(vectors.at(data[name], kind, group, points * length), kind, point, length)

    def frames(pair: Value) -> list[Value]:
        return [builder.load(vectors.at(vectors.at(data["frames"], BYTES, pair, 2), BYTES, side)) for side in (0, 1)]

    def gather(pair: Value, point: Value) -> list[Lanes]:
        nodes = at_point("nodes", INT32, point, vectors.width)
        return [value for frame in frames(pair) for value in vectors.gather(frame, nodes)]

    def differentiate(pair: Value) -> None:
        with vectors.loop(points) as point:
            for n, value in enumerate(gather(pair, point)):
                vectors.store(value, vectors.at(work, vectors.vector, point, per_point), n * per_input)
        if integrand.hanging:
            lines = HangingLines(integrand, vectors, data, group)
            with builder.if_then(lines.any):
                lines.interpolate(work, per_point, range(0, per_point, per_input), transposed=False)
        for axis in axes:
            stride = size**axis
            with vectors.loop(points // size // stride) as slow, vectors.loop(stride) as fast:
                first = builder.add(builder.mul(slow, INT64(stride * size)), fast)
                base = vectors.at(work, vectors.vector, first, per_point)
                for start in range(0, per_point, per_input):
                    places = [start + step * stride * per_point for step in range(size)]
                    line = integrand.differentiate([vectors.load(base, place) for place in places])
                    for place, derivative in zip(places, line, strict=True):
                        vectors.store(derivative, base, place + 1 + axis)

    def prefetch(pair: Value, point: Value) -> None:
        """Prefetch the next pair of frames, which lie far away.

        A cache line holds several nodes, so in a run of nodes every fourth lane is enough.
        """
        following = builder.add(pair, INT64(1))
        nodes = at_point("nodes", INT32, point, vectors.width)
        for frame in frames(builder.select(builder.icmp_signed("<", following, pairs), following, pair)):
            for lane in range(0, vectors.width, 1 if correlation.layout else 4):
                vectors.prefetch(vectors.at(frame, vectors.record, vectors.index(nodes, lane)))

    with cgutils.for_range(builder, pairs) as loop:
        if correlation.layout:
            differentiate(loop.index)
        weight = scalars("weights", loop.index)(0)
        with vectors.loop(points) as point:
            prefetch(loop.index, point)
            if correlation.layout:
                base = vectors.at(work, vectors.vector, point, per_point)
                values = [vectors.load(base, n + 1 + axis) for n in range(0, per_point, per_input) for axis in axes]
                pointwise = vectors.at(uniform, vectors.vector, point)
                table = scalars("points", point, per_input)
                skipped = integrand.uniform_count(correlation.layout)
                stored: Any = (
                    partial(vectors.load, uniform),
                    lambda n: vectors.load(pointwise, skipped + n * points),
                    list(map(table, axes)),
                    table(len(axes)),
                )
            else:
                values = gather(loop.index, point)
                stored = None
            states = at_point("states", vectors.vector, point, rows)
            terms, filters = correlation.evaluate(
                integrand,
                values[: len(values) // 2],
                values[len(values) // 2 :],
                stored,
                lambda n: vectors.load(states, text.sums + n),
                partial(vectors.load, at_point("parameters", vectors.vector, point, len(correlation.parameters))),
                scalars("constants"),
            )
            sums = [vectors.load(states, n) + weight * term for n, term in enumerate(terms)]
            for n, value in enumerate([*sums, *filters]):
                vectors.store(value, states, n)

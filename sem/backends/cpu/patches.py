"""The elastic forces of one patch, emitted as LLVM with one element in each SIMD lane."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from sem.arrays import CACHE_LINE, Array, aligned_zeros
from sem.backends.cpu.hanging_nodes import HangingLines, hanging_tables
from sem.backends.cpu.lanes import INT32, INT64, Value, Vectors, record_length
from sem.backends.cpu.nodes import FieldEmitter
from sem.backends.cpu.tasks import TaskBody
from sem.backends.interface import Operator
from sem.backends.tracing import integrand_text
from sem.compiling import compiled
from sem.mesh.basis import gll_points, gll_weights
from sem.physics.tensors import Matrix, Number, Vector
from sem.space.integrand import CoefficientLayout, Integrand, Reader

AHEAD_IN_LAYER = 2


def patch_tables(operator: Operator, ibool: Array, pitch: int, teams: int) -> dict[str, Array]:
    """Return the arrays that the kernel needs beside the field's state and coefficients.

    `ibool` is the node number of each GLL point, as [patch, GLL point, lane].
    """
    integrand = operator.integrand
    count, _, width = ibool.shape
    upcoming = np.zeros((count, upcoming_length(integrand, width)), np.int32)
    line_shift = nodes_per_line(integrand).bit_length() - 1
    _list_lines(ibool.reshape(count, -1), line_shift, np.full((pitch >> line_shift) + 1, -5, np.int32), upcoming)
    return {
        "ibool": ibool,
        "layouts": operator.layouts.astype(np.int64),
        "first_rows": operator.first_rows,
        "inner_starts": operator.numbering.inner_starts,
        "outward": operator.layer.patches.astype(np.int64),
        "damping": operator.layer.damping,
        "law_blocks": np.cumsum(operator.nonlinear_patches) - 1,
        "columns": integrand.column_table(),
        "upcoming": upcoming,
        # Each thread's scratch space, used as [GLL point, input, axis, lane]
        "work": aligned_zeros((teams, work_length(integrand), width), integrand.precision),
    } | (hanging_tables(operator.halves, integrand.precision) if integrand.hanging else {})


def patch_variant(integrand: Integrand, width: int) -> Hashable:
    """Return what tells one variant of the kernel from the others."""
    rows = [(integrand.uniform_count(layout), integrand.pointwise_count(layout)) for layout in integrand.layouts]
    return integrand_text(integrand), tuple(rows), integrand.memory, integrand.precision, width


def work_length(integrand: Integrand) -> int:
    """Return the number of scratch vectors for each team.

    Most are a gap: the processor's prefetcher runs on past the end of a strided sweep, and would steal the next
    thread's cache lines.
    """
    return 4 * integrand.points * integrand.inputs * integrand.dimension + 1024


def prefetch_pauses(integrand: Integrand) -> int:
    """Return how often a patch prefetches: once per line along the first axes, and at each point of a column."""
    return (2 * (integrand.dimension - 1) + integrand.size) * integrand.size ** (integrand.dimension - 1)


def nodes_per_line(integrand: Integrand) -> int:
    """Return how many nodes' records fit in one cache line."""
    return CACHE_LINE // (np.dtype(integrand.precision).itemsize * record_length(integrand.components))


def upcoming_length(integrand: Integrand, width: int) -> int:
    """Return the room for the cache lines of a compact patch, in equal parts for each pause to prefetch."""
    lines = 3 * integrand.degree**integrand.dimension * width // (2 * nodes_per_line(integrand))
    pauses = prefetch_pauses(integrand)
    return -(-lines // pauses) * pauses


@compiled
def _list_lines(ibool: Array, shift: int, last_use: Array, upcoming: Array) -> None:
    """List in `upcoming`, for each patch, one node of each cache line that the next uses and the last four did not."""
    for patch in range(len(ibool)):
        count = 0
        for n in range(ibool.shape[1]):
            line = ibool[patch, n] >> shift
            if last_use[line] < patch - 4 and patch > 0 and count < upcoming.shape[1]:
                upcoming[patch - 1, count] = line << shift
                count += 1
            last_use[line] = patch


def emit_patches(integrand: Integrand, width: int, task: TaskBody) -> None:
    """Emit the work on a range of patches, which adds their forces to q and advances their inner nodes."""
    vectors = Vectors(task.builder, integrand.precision, width, integrand.components)
    with vectors.between(task.start, task.stop) as patch:
        _PatchEmitter(integrand, vectors, task.load_addresses()).process(task.team, patch)


class _PatchEmitter(FieldEmitter):
    """Emits the patch kernel as LLVM.

    `work` holds the reference gradients, and later the fluxes. Its entries for the last axis hold u at first, and the
    force in the end.
    """

    def __init__(self, integrand: Integrand, vectors: Vectors, data: dict[str, Value]):
        super().__init__(integrand, vectors, data)
        self.size = integrand.size
        self.last = integrand.dimension - 1
        self.components, self.inputs = range(integrand.components), range(integrand.inputs)
        self.per_point, self.lines = integrand.inputs * integrand.dimension, self.size**self.last

    def process(self, team: Value, patch: Value) -> None:
        """Emit the work on one patch: gather u, find the elastic forces, add them to q and advance the inner nodes."""
        integrand = self.integrand
        vectors = self.vectors
        builder = self.builder
        self.patch = patch
        self.work = vectors.at(self.data["work"], vectors.vector, team, work_length(integrand))
        self.ibool = vectors.at(self.data["ibool"], INT32, patch, integrand.points * vectors.width)
        self.first_row, self.next_row = (self._integer("first_rows", shift) for shift in (0, 1))
        self.inner_start, inner_end = (self._integer("inner_starts", shift) for shift in (0, 1))
        self.pause = cgutils.alloca_once_value(builder, INT64(0))
        self._gather_all()
        for axis in range(1, self.last):
            self._differentiate(axis)
        for index, layout in enumerate(self.integrand.layouts):
            with self.builder.if_then(self.builder.icmp_signed("==", self._integer("layouts"), INT64(index))):
                self._columns(layout)
        for axis in range(1, self.last):
            self._add_forces(axis)
        self._scatter_all()
        with vectors.between(self.inner_start, inner_end, vectors.nodes) as node:
            self.advance(node)

    def _integer(self, name: str, shift: int = 0) -> Value:
        return self.builder.load(self.vectors.at(self.data[name], INT64, self.builder.add(self.patch, INT64(shift))))

    def _lines(self, axis: int, prefetches: bool = True) -> Iterator[tuple[Value, Value]]:
        """Loops over the lines along `axis`, giving each one's first point and its place in `work`."""
        stride = self.size**axis
        vectors = self.vectors
        with vectors.loop(self.lines // stride) as slow, vectors.loop(stride) as fast:
            first = self.builder.add(self.builder.mul(slow, INT64(stride * self.size)), fast)
            if axis != self.last and prefetches:
                self._prefetch()
            yield first, vectors.at(self.work, vectors.vector, first, self.per_point)

    def _place(self, along: int, step: int, component: int, axis: int) -> int:
        return self.size**along * step * self.per_point + component * self.integrand.dimension + axis

    def _read(self, base: Value, along: int, component: int, axis: int) -> list[Number]:
        return [self.vectors.load(base, self._place(along, step, component, axis)) for step in range(self.size)]

    def _write(self, line: Any, base: Value, along: int, component: int, axis: int) -> None:
        for step, value in enumerate(line):
            self.vectors.store(value, base, self._place(along, step, component, axis))

    def _nodes(self, first: Value, step: int) -> Value:
        return self.vectors.at(self.ibool, INT32, self.builder.add(first, INT64(step)), self.vectors.width)

    def _branch(self, plain: Callable[[], None], hanging: Callable[[HangingLines], None]) -> None:
        """Emit one thing for patches without hanging nodes, and another for those with them."""
        if not self.integrand.hanging:
            plain()
            return
        lines = HangingLines(self.integrand, self.vectors, self.data, self.patch)
        with self.builder.if_else(lines.any) as (if_hanging, otherwise):
            with if_hanging:
                hanging(lines)
            with otherwise:
                plain()

    def _gather_all(self) -> None:
        """Gather u, and differentiate it along the first axis. Hanging nodes are interpolated in between."""

        def hanging(lines: HangingLines) -> None:
            self._gather(differentiates=False)
            lines.interpolate(self.work, self.per_point, [self._place(0, 0, c, self.last) for c in self.inputs], False)
            self._differentiate(0, prefetches=False)

        self._branch(partial(self._gather, differentiates=True), hanging)

    def _gather(self, differentiates: bool) -> None:
        for first, base in self._lines(0):
            for slot, field in enumerate(self.gathered):
                points = [self.vectors.gather(field, self._nodes(first, step)) for step in range(self.size)]
                for component, line in enumerate(zip(*points, strict=True), slot * len(self.components)):
                    self._write(line, base, 0, component, self.last)
                    if differentiates:
                        self._write(self.integrand.differentiate(line), base, 0, component, 0)

    def _differentiate(self, axis: int, prefetches: bool = True) -> None:
        for _, base in self._lines(axis, prefetches):
            for component in self.inputs:
                derivatives = self.integrand.differentiate(self._read(base, axis, component, self.last))
                self._write(derivatives, base, axis, component, axis)

    def _columns(self, layout: CoefficientLayout) -> None:
        """Emit the fluxes at each GLL point, one column along the last axis at a time, and that axis's force."""
        integrand = self.integrand
        vectors = self.vectors
        last = self.last
        uniform = vectors.at(self.data["coefficients"], vectors.vector, self.first_row)
        heights = gll_points(integrand.degree).tolist()
        weights = gll_weights(integrand.degree).tolist()
        for column, base in self._lines(last):
            row = vectors.at(self.data["columns"], vectors.scalar, column, last + 1)
            *place, weight = (vectors.repeat(row, n) for n in range(last + 1))
            # Read once, so that what the points of a column share is worked out once.
            constants = [vectors.load(uniform, n) for n in range(integrand.uniform_count(layout))]
            along = [list(integrand.differentiate(self._read(base, last, c, last))) for c in self.inputs]
            for step in range(self.size):
                self._prefetch()
                slots = [[self._place(last, step, c, axis) for axis in range(last)] for c in self.inputs]
                derivatives = [[*map(partial(vectors.load, base), slots[c]), along[c][step]] for c in self.inputs]
                point = vectors.at(vectors.at(uniform, vectors.vector, column), vectors.vector, len(constants))
                stored = [
                    vectors.load(point, step * self.lines + n * integrand.points)
                    for n in range(integrand.pointwise_count(layout))
                ]
                gll_point = self.builder.add(column, INT64(step * self.lines))
                where = constants.__getitem__, stored.__getitem__, [*place, heights[step]], weight * weights[step]
                flux_of = partial(self._flux, layout, gll_point, where)
                for c, flux in enumerate(self._through_layer(derivatives, gll_point, flux_of)):
                    for axis, slot in enumerate(slots[c]):
                        vectors.store(flux[axis], base, slot)
                    along[c][step] = flux[last]
            for component in self.components:
                self._write(integrand.differentiate_transposed(along[component]), base, last, component, last)

    def _flux(
        self, layout: CoefficientLayout, point: Value, where: tuple[Reader, Reader, Vector, Number], derivatives: Matrix
    ) -> Matrix:
        """Return `Integrand.flux` at a GLL point, and store the nonlinear law's new states."""
        integrand = self.integrand
        vectors = self.vectors
        block = self._integer("law_blocks")
        first = vectors.at(self.data["law"], vectors.vector, block, integrand.law_states * integrand.points)
        states = vectors.at(first, vectors.vector, point)
        fluxes, new = integrand.flux(
            layout, derivatives, *where, lambda n: vectors.load(states, n * integrand.points), self.constant
        )
        for n, value in enumerate(new):
            vectors.store(value, states, n * integrand.points)
        return fluxes

    def _through_layer(
        self, derivatives: list[list[Number]], point: Value, flux_of: Callable[[Matrix], Matrix]
    ) -> Matrix:
        """Return the fluxes, with a PML's filters around `flux_of` for each of this patch's outward axes."""
        integrand = self.integrand
        vectors = self.vectors
        builder = self.builder
        points = self.integrand.points
        if not integrand.pml:
            return flux_of(derivatives)
        outward = self._integer("outward")
        block = builder.lshr(outward, INT64(3))
        axes = []
        for axis in range(integrand.dimension):
            bit = builder.and_(builder.lshr(outward, INT64(axis)), INT64(1))
            damping, states = (
                vectors.at(vectors.at(self.data[name], vectors.vector, point), vectors.vector, block, rows * points)
                for name, rows in (("damping", 1), ("layer", integrand.pml_states))
            )
            axes.append((builder.trunc(bit, ir.IntType(1)), damping, states))
            block = builder.add(block, bit)

        def apply(
            law: Callable[..., Any], matrix: list[list[Number]], places: list[tuple[int, int]], axis: int
        ) -> None:
            active, damping, states = axes[axis]
            with vectors.only_if(active, [matrix[row][column] for row, column in places]) as values:
                values[:], new = law(
                    values, vectors.load(damping), lambda n: vectors.load(states, n * points), self.constant
                )
                for n, value in new.items():
                    vectors.store(value, states, n * points)
                    vectors.prefetch(vectors.at(states, vectors.vector, n * points + AHEAD_IN_LAYER))
            for (row, column), value in zip(places, values, strict=True):
                matrix[row][column] = value

        for axis in range(integrand.dimension):
            apply(integrand.before_flux, derivatives, [(row, axis) for row in self.inputs], axis)
        fluxes = [list(row) for row in flux_of(derivatives)]
        for axis in range(integrand.dimension):
            apply(integrand.after_flux, fluxes, integrand.across(axis), axis)
        return fluxes

    def _forces(self, base: Value, axis: int, component: int) -> list[Number]:
        """Return the force so far, plus that of the fluxes along `axis`."""
        new = self.integrand.differentiate_transposed(self._read(base, axis, component, axis))
        return [a + b for a, b in zip(self._read(base, axis, component, self.last), new, strict=True)]

    def _add_forces(self, axis: int, prefetches: bool = True) -> None:
        for _, base in self._lines(axis, prefetches):
            for component in self.components:
                self._write(self._forces(base, axis, component), base, axis, component, self.last)

    def _scatter_all(self) -> None:
        """Add the forces along the first axis, and add all to q. Those on hanging nodes pass to the coarse nodes."""

        def hanging(lines: HangingLines) -> None:
            self._add_forces(0, prefetches=False)
            lines.interpolate(
                self.work, self.per_point, [self._place(0, 0, c, self.last) for c in self.components], True
            )
            self._scatter(partial(self._read, axis=self.last))

        self._branch(partial(self._scatter, self._forces), hanging)

    def _scatter(self, forces_on_line: Callable[[Value, int, int], list[Number]]) -> None:
        for first, base in self._lines(0):
            forces = [forces_on_line(base, 0, component) for component in self.components]
            for step, force in enumerate(zip(*forces, strict=True)):
                self.vectors.scatter_add(self.data["q"], self._nodes(first, step), force)

    def _prefetch(self) -> None:
        """Fetch a little of what comes next. Spread evenly over the arithmetic, memory traffic hides behind it."""
        integrand = self.integrand
        vectors = self.vectors
        builder = self.builder
        pause = builder.load(self.pause)
        pauses = prefetch_pauses(integrand)
        builder.store(builder.add(pause, INT64(1)), self.pause)
        rows = max(map(integrand.rows, integrand.layouts))
        listed = upcoming_length(integrand, vectors.width) // pauses
        upcoming = vectors.at(self.data["upcoming"], INT32, self.patch, listed * pauses)
        streams = [
            (vectors.at(upcoming, INT32, listed * pauses), listed * pauses * 4),
            (vectors.at(self.ibool, INT32, integrand.points * vectors.width), integrand.points * vectors.width * 4),
            (
                vectors.at(self.data["coefficients"], vectors.vector, self.next_row),
                rows * vectors.width * vectors.item_size,
            ),
        ]
        inner = integrand.degree**integrand.dimension * vectors.width * vectors.item_size
        streams += [(vectors.at(row, vectors.scalar, self.inner_start), inner) for row in self.nodal]
        streams += [
            (vectors.at(slot, vectors.record, self.inner_start), inner * vectors.record.count)
            for slot in self.slots[len(self.gathered) :]
        ]
        for start, length in streams:
            stride = -(-length // pauses)
            here = vectors.at(start, ir.IntType(8), pause, stride)
            for offset in range(0, stride, CACHE_LINE):
                vectors.prefetch(vectors.at(here, ir.IntType(8), offset))
        for n in range(listed):
            node = vectors.index(vectors.at(upcoming, INT32, pause, listed), n)
            for field in *self.gathered, self.data["q"]:
                vectors.prefetch(vectors.at(field, vectors.record, node))

"""Gather, contract and scatter for one patch, emitted as LLVM with one element in each SIMD lane."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from sem.arrays import CACHE_LINE, Array
from sem.backends.cpu.lanes import BYTES, INT32, INT64, Lanes, Value, Vectors, record_length
from sem.backends.tracing import integrand_text
from sem.compiling import compiled
from sem.physics.tensors import Number
from sem.space import basis
from sem.space.basis import gll_points, gll_weights
from sem.space.integrand import Integrand, Kind


class PatchArrays(NamedTuple):
    u: Array
    q: Array
    ibool: Array
    """[patch, grid point, lane]."""
    kinds: Array
    first_rows: Array
    coefficients: Array
    inner_starts: Array
    inverse_mass: Array
    columns: Array
    upcoming: Array
    """[patch, n]: a node in each cache line that the next patch will want."""
    work: Array
    """[team, grid point, component, axis, lane]."""


def work_length(integrand: Integrand) -> int:
    """Vectors of scratch per team. Most are a gap: the processor's prefetcher runs on past the end of a strided
    sweep, and would steal the next thread's lines."""
    return 4 * integrand.points * integrand.components * integrand.dimension + 1024


def prefetch_turns(integrand: Integrand) -> int:
    """How often a patch pauses to prefetch: once per line along the first axes, and at each point of a column."""
    return (2 * (integrand.dimension - 1) + integrand.size) * integrand.size ** (integrand.dimension - 1)


def nodes_per_line(integrand: Integrand) -> int:
    return CACHE_LINE // (np.dtype(integrand.precision).itemsize * record_length(integrand.components))


def upcoming_length(integrand: Integrand, width: int) -> int:
    """Room for the cache lines of a compact patch, in equal shares for each turn."""
    lines, turns = (
        3 * integrand.degree**integrand.dimension * width // (2 * nodes_per_line(integrand)),
        prefetch_turns(integrand),
    )
    return -(-lines // turns) * turns


def team_function(integrand: Integrand, width: int) -> Any:
    """A C function (addresses of `PatchArrays`, factor, team, first patch, last patch + 1).

    It adds the patches' forces to q and advances their inner nodes.
    """
    return _compile(integrand, width, integrand_text(integrand))


@cache
def _compile(integrand: Integrand, width: int, arithmetic: str) -> Any:
    @intrinsic
    def process(typing: Any, addresses: Any, factor: Any, team: Any, patch: Any) -> Any:
        def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
            vectors = Vectors(builder, integrand.precision, width, integrand.components)
            data = {
                name: builder.load(vectors.at(arguments[0], BYTES, n)) for n, name in enumerate(PatchArrays._fields)
            }
            _Emitter(integrand, vectors, data, *arguments[2:]).emit(builder.fptrunc(arguments[1], vectors.scalar))

        return numba.void(addresses, factor, team, patch), generate

    sources = [
        path.read_text(encoding="utf-8") for path in (Path(__file__).with_name("lanes.py"), Path(basis.__file__))
    ]
    rows = [(integrand.uniform_count(kind), integrand.pointwise_count(kind)) for kind in integrand.kinds]
    variant = repr([sources, arithmetic, rows, integrand.precision, width, CACHE_LINE])
    # A global rather than a closure, which Numba would not cache.
    function = FunctionType(_run_team.__code__, globals() | {"_process": process})
    signature = numba.void(numba.types.CPointer(numba.int64), numba.float64, numba.int64, numba.int64, numba.int64)
    return compiled(function, variant=variant, signature=signature)


_process: Any = None


def _run_team(addresses: Any, factor: float, team: int, start: int, stop: int) -> None:
    for patch in range(start, stop):
        _process(addresses, factor, team, patch)


class _Emitter:
    """`work` holds the slopes, and later the fluxes. Its last axis holds u at first, and the force in the end."""

    def __init__(self, integrand: Integrand, vectors: Vectors, data: dict[str, Value], team: Value, patch: Value):
        self.integrand, self.vectors, self.builder, self.patch = integrand, vectors, vectors.builder, patch
        self.data = data
        self.size, self.last = integrand.size, integrand.dimension - 1
        self.components, self.per_point = range(integrand.components), integrand.components * integrand.dimension
        self.lines = self.size**self.last
        self.work = vectors.at(self.data["work"], vectors.vector, team, work_length(integrand))
        self.ibool = vectors.at(self.data["ibool"], INT32, patch, integrand.points * vectors.width)
        self.first_row, self.next_row = (self._integer("first_rows", shift) for shift in (0, 1))
        self.inner_start, self.inner_end = (self._integer("inner_starts", shift) for shift in (0, 1))
        self.turn = cgutils.alloca_once_value(self.builder, INT64(0))

    def emit(self, factor: Value) -> None:
        self._gather()
        for axis in range(1, self.last):
            self._differentiate(axis)
        for index, kind in enumerate(self.integrand.kinds):
            with self.builder.if_then(self.builder.icmp_signed("==", self._integer("kinds"), INT64(index))):
                self._columns(kind)
        for axis in range(1, self.last):
            self._contract(axis)
        self._scatter()
        self._advance(factor)

    def _integer(self, name: str, shift: int = 0) -> Value:
        return self.builder.load(self.vectors.at(self.data[name], INT64, self.builder.add(self.patch, INT64(shift))))

    def _lines(self, axis: int) -> Iterator[tuple[Value, Value]]:
        """Loops over the lines along `axis`, giving each one's first point and its place in `work`."""
        stride, vectors = self.size**axis, self.vectors
        with vectors.loop(self.lines // stride) as slow, vectors.loop(stride) as fast:
            first = self.builder.add(self.builder.mul(slow, INT64(stride * self.size)), fast)
            if axis != self.last:
                self._prefetch()
            yield first, vectors.at(self.work, vectors.vector, first, self.per_point)

    def _slot(self, along: int, step: int, component: int, axis: int) -> int:
        return self.size**along * step * self.per_point + component * self.integrand.dimension + axis

    def _read(self, base: Value, along: int, component: int, axis: int) -> list[Number]:
        return [self.vectors.load(base, self._slot(along, step, component, axis)) for step in range(self.size)]

    def _write(self, line: Any, base: Value, along: int, component: int, axis: int) -> None:
        for step, value in enumerate(line):
            self.vectors.store(value, base, self._slot(along, step, component, axis))

    def _nodes(self, first: Value, step: int) -> Value:
        return self.vectors.at(self.ibool, INT32, self.builder.add(first, INT64(step)), self.vectors.width)

    def _gather(self) -> None:
        for first, base in self._lines(0):
            points = [self.vectors.gather(self.data["u"], self._nodes(first, step)) for step in range(self.size)]
            for component, line in enumerate(zip(*points, strict=True)):
                self._write(line, base, 0, component, self.last)
                self._write(self.integrand.differentiate(line), base, 0, component, 0)

    def _differentiate(self, axis: int) -> None:
        for _, base in self._lines(axis):
            for component in self.components:
                slopes = self.integrand.differentiate(self._read(base, axis, component, self.last))
                self._write(slopes, base, axis, component, axis)

    def _columns(self, kind: Kind) -> None:
        integrand, vectors, last = self.integrand, self.vectors, self.last
        uniform = vectors.at(self.data["coefficients"], vectors.vector, self.first_row)
        heights, weights = gll_points(integrand.degree).tolist(), gll_weights(integrand.degree).tolist()
        for column, base in self._lines(last):
            row = vectors.at(self.data["columns"], vectors.scalar, column, last + 1)
            table = [self.builder.load(vectors.at(row, vectors.scalar, n)) for n in range(last + 1)]
            *place, weight = map(vectors.broadcast, table)
            # Read once, so that what the points of a column share is worked out once.
            constants = [vectors.load(uniform, n) for n in range(integrand.uniform_count(kind))]
            along = [list(integrand.differentiate(self._read(base, last, c, last))) for c in self.components]
            for step in range(self.size):
                self._prefetch()
                slots = [[self._slot(last, step, c, axis) for axis in range(last)] for c in self.components]
                slopes = [[*map(partial(vectors.load, base), slots[c]), along[c][step]] for c in self.components]
                point = vectors.at(vectors.at(uniform, vectors.vector, column), vectors.vector, len(constants))
                stored = [
                    vectors.load(point, step * self.lines + n * integrand.points)
                    for n in range(integrand.pointwise_count(kind))
                ]
                where = [*place, heights[step]], weight * weights[step]
                for c, flux in enumerate(
                    integrand.flux(kind, slopes, constants.__getitem__, stored.__getitem__, *where)
                ):
                    for axis, slot in enumerate(slots[c]):
                        vectors.store(flux[axis], base, slot)
                    along[c][step] = flux[last]
            for component in self.components:
                self._write(integrand.contract(along[component]), base, last, component, last)

    def _forces(self, base: Value, axis: int, component: int) -> list[Number]:
        """The force so far, plus that of the fluxes along `axis`."""
        new = self.integrand.contract(self._read(base, axis, component, axis))
        return [a + b for a, b in zip(self._read(base, axis, component, self.last), new, strict=True)]

    def _contract(self, axis: int) -> None:
        for _, base in self._lines(axis):
            for component in self.components:
                self._write(self._forces(base, axis, component), base, axis, component, self.last)

    def _scatter(self) -> None:
        for first, base in self._lines(0):
            forces = [self._forces(base, 0, component) for component in self.components]
            for step, force in enumerate(zip(*forces, strict=True)):
                self.vectors.scatter_add(self.data["q"], self._nodes(first, step), force)

    def _advance(self, factor: Value) -> None:
        vectors, length = self.vectors, self.vectors.record.count
        at_once = ir.VectorType(vectors.scalar, vectors.width // length)
        scale = vectors.broadcast(factor)
        with cgutils.for_range_slice(self.builder, self.inner_start, self.inner_end, INT64(at_once.count)) as (node, _):
            address = vectors.at(vectors.at(self.data["inverse_mass"], vectors.scalar, node), at_once, 0)
            masses = self.builder.load(address, align=vectors.item_size)
            spread = Lanes(vectors, vectors.shuffle(masses, masses, [n // length for n in range(vectors.width)]))
            u, q = (vectors.at(self.data[name], vectors.record, node) for name in "uq")
            vectors.store(vectors.load(u) + scale * spread * vectors.load(q), u)

    def _prefetch(self) -> None:
        """Fetch a little of what comes next. Spread evenly over the arithmetic, memory traffic hides behind it."""
        integrand, vectors, builder = self.integrand, self.vectors, self.builder
        turn, turns = builder.load(self.turn), prefetch_turns(integrand)
        builder.store(builder.add(turn, INT64(1)), self.turn)
        rows = max(map(integrand.rows, integrand.kinds))
        listed = upcoming_length(integrand, vectors.width) // turns
        upcoming = vectors.at(self.data["upcoming"], INT32, self.patch, listed * turns)
        streams = [
            (vectors.at(upcoming, INT32, listed * turns), listed * turns * 4),
            (vectors.at(self.ibool, INT32, integrand.points * vectors.width), integrand.points * vectors.width * 4),
            (
                vectors.at(self.data["coefficients"], vectors.vector, self.next_row),
                rows * vectors.width * vectors.item_size,
            ),
            (
                vectors.at(self.data["inverse_mass"], vectors.scalar, self.inner_start),
                integrand.degree**integrand.dimension * vectors.width * vectors.item_size,
            ),
        ]
        for start, length in streams:
            stride = -(-length // turns)
            here = vectors.at(start, ir.IntType(8), turn, stride)
            for offset in range(0, stride, CACHE_LINE):
                vectors.prefetch(vectors.at(here, ir.IntType(8), offset))
        for n in range(listed):
            node = vectors.index(vectors.at(upcoming, INT32, turn, listed), n)
            for name in "uq":
                vectors.prefetch(vectors.at(self.data[name], vectors.record, node))

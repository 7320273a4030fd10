"""SIMD values for LLVM, and the moves between nodes in memory and lanes in registers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from sem.physics.functions import Condition, Traced
from sem.physics.tensors import Number, Vector

INT32, INT64 = ir.IntType(32), ir.IntType(64)
BYTES = ir.IntType(8).as_pointer()
Value = Any


def record_length(components: int) -> int:
    """Return the length of a node's record: its components, padded to a power of two so that one load moves them."""
    return 1 << (components - 1).bit_length()


class Lanes(Traced):
    """A traced SIMD vector, which holds one number for each element of a patch."""

    def __init__(self, vectors: "Vectors", value: Value) -> None:
        self.vectors, self.value = vectors, value

    def emit(self, operator: str, left: Number, right: Number) -> "Lanes":
        vectors = self.vectors
        instruction = getattr(vectors.builder, {"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv"}[operator])
        return Lanes(vectors, instruction(vectors.unwrap(left), vectors.unwrap(right), flags=("contract", "nsz")))

    def call(self, function: str) -> "Lanes":
        vectors = self.vectors
        name = f"llvm.{function}.v{vectors.width}f{8 * vectors.item_size}"
        signature = ir.FunctionType(vectors.vector, [vectors.vector])
        intrinsic = cgutils.get_or_insert_function(vectors.builder.module, signature, name)
        return Lanes(vectors, vectors.builder.call(intrinsic, [self.value]))

    def select(self, condition: Condition, if_true: Number, if_false: Number) -> "Lanes":
        vectors = self.vectors
        mask = vectors.builder.fcmp_ordered(condition.operator, *map(vectors.unwrap, (condition.left, condition.right)))
        return Lanes(vectors, vectors.builder.select(mask, vectors.unwrap(if_true), vectors.unwrap(if_false)))


class Vectors:
    """Emits vector code of one width and precision. Indices count whole vectors, records or scalars."""

    def __init__(self, builder: ir.IRBuilder, precision: str, width: int, components: int) -> None:
        self.builder, self.width, self.components = builder, width, components
        self.scalar, self.item_size = (ir.FloatType(), 4) if precision == "float32" else (ir.DoubleType(), 8)
        self.vector = ir.VectorType(self.scalar, width)
        self.record = ir.VectorType(self.scalar, record_length(components))
        self.nodes = width // self.record.count
        """The number of nodes whose records fill one vector."""

    def unwrap(self, number: Number) -> Value:
        return number.value if isinstance(number, Lanes) else self.vector([float(number)] * self.width)

    def at(self, base: Value, kind: ir.Type, index: Value | int, scale: int = 1) -> Value:
        index = INT64(index * scale) if isinstance(index, int) else self.builder.mul(index, INT64(scale))
        return self.builder.gep(self.builder.bitcast(base, kind.as_pointer()), [index], inbounds=True)

    def load(self, base: Value, index: Value | int = 0) -> Lanes:
        return Lanes(self, self.builder.load(self.at(base, self.vector, index), align=self.item_size))

    def store(self, number: Number, base: Value, index: Value | int = 0) -> None:
        self.builder.store(self.unwrap(number), self.at(base, self.vector, index), align=self.item_size)

    def index(self, base: Value, index: Value | int) -> Value:
        return self.builder.zext(self.builder.load(self.at(base, INT32, index)), INT64)

    def repeat(self, base: Value, index: Value | int) -> Lanes:
        """Load one scalar into all lanes."""
        scalar = self.builder.load(self.at(base, self.scalar, index))
        single = self.builder.insert_element(self.vector(None), scalar, INT32(0))
        return Lanes(self, self.shuffle(single, single, [0] * self.width))

    def for_each_node(self, base: Value) -> Lanes:
        """Load one scalar for each node of a vector, into all lanes of that node's record."""
        scalars = self.builder.load(self.at(base, ir.VectorType(self.scalar, self.nodes), 0), align=self.item_size)
        return Lanes(self, self.shuffle(scalars, scalars, [n // self.record.count for n in range(self.width)]))

    def split(self, record: Lanes) -> list[Number]:
        """Return each component of a vector that is one record, in all lanes of a vector of its own."""
        return [Lanes(self, self.shuffle(record.value, record.value, [c] * self.width)) for c in range(self.components)]

    def merge(self, components: Vector) -> Lanes:
        """Undo `split`. The record's padding is zero."""
        record = self.unwrap(0.0)
        for c, component in enumerate(components):
            record = self.shuffle(
                record, self.unwrap(component), [n + self.width * (n == c) for n in range(self.width)]
            )
        return Lanes(self, record)

    def shuffle(self, first: Value, second: Value, picks: Sequence[int]) -> Value:
        return self.builder.shuffle_vector(first, second, ir.VectorType(INT32, len(picks))(list(picks)))

    def gather(self, field: Value, nodes: Value) -> list[Lanes]:
        """Load each component of the field at the lanes' nodes."""
        length = self.record.count
        records = [self.builder.load(self._node(field, nodes, n), align=self.item_size) for n in range(self.width)]
        rows = self._transpose([self._join(records[row::length]) for row in range(length)])
        return [Lanes(self, row) for row in rows[: self.components]]

    def scatter_add(self, field: Value, nodes: Value, components: Sequence[Number]) -> None:
        """Add the components to the field at the lanes' nodes, one lane at a time since lanes may share a node."""
        length = self.record.count
        rows = self._transpose([self.unwrap(value) for value in [*components, *[0.0] * (length - len(components))]])
        for lane in range(self.width):
            first = lane - lane % length
            address = self._node(field, nodes, lane)
            part = self.shuffle(rows[lane % length], rows[lane % length], range(first, first + length))
            total = self.builder.fadd(self.builder.load(address, align=self.item_size), part)
            self.builder.store(total, address, align=self.item_size)

    def prefetch(self, address: Value) -> None:
        signature = ir.FunctionType(ir.VoidType(), [BYTES, INT32, INT32, INT32])
        function = cgutils.get_or_insert_function(self.builder.module, signature, "llvm.prefetch.p0")
        self.builder.call(function, [self.builder.bitcast(address, BYTES), INT32(0), INT32(3), INT32(1)])

    @contextmanager
    def loop(self, count: int) -> Iterator[Value]:
        with cgutils.for_range(self.builder, INT64(count)) as loop:
            yield loop.index

    @contextmanager
    def between(self, start: Value, stop: Value, step: int = 1) -> Iterator[Value]:
        """Emit a loop over range(start, stop, step), and yield its index."""
        with cgutils.for_range_slice(self.builder, start, stop, INT64(step)) as (index, _):
            yield index

    def integers(self, base: Value, count: int, first: Value | int = 0) -> list[Value]:
        """Load `count` consecutive 64-bit integers."""
        return [self.builder.load(self.at(self.at(base, INT64, first), INT64, n)) for n in range(count)]

    @contextmanager
    def only_if(self, condition: Value, otherwise: Sequence[Number]) -> Iterator[list[Number]]:
        """Emit a branch, and yield a list of values for it to change. Where it is not taken, they stay `otherwise`."""
        values = list(otherwise)
        skipped = self.builder.block
        with self.builder.if_then(condition):
            yield values
            taken = self.builder.block
        for n, (new, old) in enumerate(zip(values, otherwise, strict=True)):
            merged = self.builder.phi(self.vector)
            merged.add_incoming(self.unwrap(new), taken)
            merged.add_incoming(self.unwrap(old), skipped)
            values[n] = Lanes(self, merged)

    def _node(self, field: Value, nodes: Value, lane: int) -> Value:
        return self.at(field, self.record, self.index(nodes, lane))

    def _join(self, parts: list[Value]) -> Value:
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [self.shuffle(low, high, range(2 * low.type.count)) for low, high in pairs]
        return parts[0]

    def _transpose(self, rows: list[Value]) -> list[Value]:
        """Transpose the square block within each record's worth of lanes, by repeated interleaving."""
        length = len(rows)
        half = len(rows) // 2
        picks = [
            [n - n % length + start + n % length // 2 + n % 2 * self.width for n in range(self.width)]
            for start in (0, half)
        ]
        for _ in range(length.bit_length() - 1):
            rows = [self.shuffle(rows[n], rows[n + half], pick) for n in range(half) for pick in picks]
        return rows

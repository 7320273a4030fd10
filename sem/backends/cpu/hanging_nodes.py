"""The interpolation to hanging nodes within a patch, emitted as LLVM with one element in each SIMD lane."""

from collections.abc import Sequence

import numpy as np
from llvmlite import ir

from sem.arrays import Array
from sem.backends.cpu.lanes import INT64, Value, Vectors
from sem.space.hanging_nodes import to_half
from sem.space.integrand import Integrand

BLOCK_SHIFT = 32


def hanging_tables(halves: Array, precision: str) -> dict[str, Array]:
    """Return the arrays that `HangingLines` reads, from `halves` [patch, lane, axis, class of line].

    Only patches with hanging nodes have a block of halves. A patch's entry of "hanging" has one bit for each axis and
    class that hangs in any lane, and the index of its block above those.
    """
    by_line = halves.reshape(*halves.shape[:2], -1)
    bits = by_line.any(axis=1) @ (1 << np.arange(by_line.shape[2]))
    blocks = np.where(bits, np.cumsum(bits > 0) - 1, 0)
    return {
        "hanging": bits | blocks << BLOCK_SHIFT,
        "halves": np.ascontiguousarray(by_line[bits > 0].swapaxes(1, 2), precision),
    }


class HangingLines:
    """Emits the interpolation for one patch."""

    def __init__(self, integrand: Integrand, vectors: Vectors, data: dict[str, Value], patch: Value) -> None:
        self._integrand = integrand
        self._vectors = vectors
        builder = vectors.builder
        self._bits = builder.load(vectors.at(data["hanging"], INT64, patch))
        self.any = builder.icmp_signed("!=", self._bits, INT64(0))
        """Whether the patch has hanging nodes."""
        self._classes = 3 ** (integrand.dimension - 1)
        block = builder.lshr(self._bits, INT64(BLOCK_SHIFT))
        self._halves = vectors.at(data["halves"], vectors.vector, block, integrand.dimension * self._classes)

    def interpolate(self, work: Value, per_point: int, places: Sequence[int], transposed: bool) -> None:
        """Apply P or Pᵀ in place. Each GLL point has `per_point` vectors in `work`, and those at `places` change."""
        vectors = self._vectors
        builder = vectors.builder
        size = self._integrand.size
        axes = range(self._integrand.dimension)
        for axis in axes[:: -1 if transposed else 1]:
            with vectors.loop(size ** (len(axes) - 1)) as line:
                first = INT64(0)
                row = INT64(axis * self._classes)
                for place, other in enumerate(other for other in axes if other != axis):
                    index = builder.urem(builder.udiv(line, INT64(size**place)), INT64(size))
                    first = builder.add(first, builder.mul(index, INT64(size**other)))
                    for bound in 0, size - 2:
                        beyond = builder.zext(builder.icmp_signed(">", index, INT64(bound)), INT64)
                        row = builder.add(row, builder.mul(beyond, INT64(3**place)))
                with builder.if_then(builder.trunc(builder.lshr(self._bits, row), ir.IntType(1))):
                    half = vectors.load(self._halves, row)
                    base = vectors.at(work, vectors.vector, first, per_point)
                    for start in places:
                        slots = [start + step * size**axis * per_point for step in range(size)]
                        new = to_half([vectors.load(base, slot) for slot in slots], half, transposed)
                        for slot, value in zip(slots, new, strict=True):
                            vectors.store(value, base, slot)

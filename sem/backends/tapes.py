"""The frames that a run keeps of its steps, and the sums of products of two runs' frames.

A frame holds one slot of one field, at all nodes. Those of u and its memory are from before a pass over the elements.
That of `MOMENTUM` is `factor * inverse_mass * q` just after the pass, and that of `SPONGE` is what the friction along
lines took from this.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from sem.arrays import Array
from sem.physics.sensitivity import NodeProduct, Past, SlopeProduct
from sem.physics.tensors import Number, Vector
from sem.space.integrand import CoefficientLayout, Integrand, Reader

MOMENTUM, SPONGE = -1, -2
"""`MOMENTUM` is the slot of q. That of u is 0, and the memory's follow."""


def passes(level: int) -> int:
    """Over a level's elements, in one step."""
    return 2 ** max(level - 1, 0)


@dataclass(frozen=True)
class Tapes:
    slots: Mapping[tuple[int, int], tuple[int, ...]]
    """By level and field, those that are kept of each pass."""
    steps: int
    masked: bool
    """Whether frames are zero at other ranks' nodes. Otherwise those of u have their values."""

    def frames(self, level: int, field: int) -> int:
        """In one step."""
        return passes(level) * len(self.slots.get((level, field), ()))

    def frame(self, level: int, field: int, slot: int, turn: int = 0) -> int:
        slots = self.slots[level, field]
        return turn * len(slots) + slots.index(slot)


@dataclass(frozen=True, eq=False)
class Scan:
    """A product of frames, summed over the steps. The left run goes forwards, and the right one backwards."""

    product: NodeProduct | SlopeProduct
    kind: CoefficientLayout | None
    """That of the patches, or None for nodes."""
    items: Array
    """The patches or nodes."""
    parameters: Array
    """[row, node] or [row, patch, lane, grid point]."""
    constants: Array
    pairs: Array
    """[pair, (left, right)]: frames within a step."""
    weights: Array
    """Of each pair."""

    def evaluate(
        self,
        integrand: Integrand,
        left: Vector,
        right: Vector,
        stored: tuple[Reader, Reader, Vector, Number],
        state: Reader,
        parameter: Reader,
        constant: Reader,
    ) -> tuple[Vector, Vector]:
        """What one pair adds to the sums at one point, and the filters' new states.

        On patches, the frames come as slopes, and `stored` is what `Integrand.flux` takes after those.
        """
        past = Past(state)
        parameters = list(map(parameter, range(len(self.parameters))))
        constants = list(map(constant, range(len(self.constants))))
        if isinstance(self.product, NodeProduct):
            return self.product(left, right, past, parameters, constants), past.new
        assert self.kind
        tangents = integrand.tangents(self.kind, *stored[:3])
        return self.product(self.kind.law, left, right, tangents, stored[3], past, parameters, constants), past.new


class Scanner(Protocol):
    def forget(self) -> None:
        """Clear the filters, but not the sums."""

    def rescale(self, factor: float) -> None: ...

    def add(self, left: Any, right: Any, steps: int, right_step: int, scale: float) -> None:
        """Add `scale` times the products of the left tape's first `steps`, and the right one's from `right_step`."""

    def sums(self) -> Array:
        """Shaped like the parameters."""

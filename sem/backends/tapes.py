"""The tapes on which a run stores its steps, and the correlation of two runs' tapes that gives a gradient.

A frame holds one slot of one field, at all nodes. The frames of u and its memory variables are taken before a pass over
the elements. The frame of `MOMENTUM` is `factor * inverse_mass * q` just after the pass, and that of `SPONGE` is what
the sponge layer's damping took from this quantity.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from sem.arrays import Array
from sem.physics.sensitivity import FilterStates, GradientProduct, NodeProduct
from sem.physics.tensors import Number, Vector
from sem.space.integrand import CoefficientLayout, Integrand, Reader

MOMENTUM, SPONGE = -1, -2
"""`MOMENTUM` is the slot of q. The slot of u is 0, and those of the memory variables follow it."""


def passes(level: int) -> int:
    """Return the number of passes that a level adds over its own elements in one coarse step."""
    return 2 ** max(level - 1, 0)


@dataclass(frozen=True)
class Tapes:
    """The layout of a run's tapes: which frames each step stores, and for how many steps there is room."""

    slots: Mapping[tuple[int, str], tuple[int, ...]]
    """The slots that are stored in each pass, keyed by the level and the field's name."""
    steps: int
    masked: bool
    """Whether frames are zero at other ranks' nodes. Otherwise those of u have their values."""

    def frames(self, level: int, field: str) -> int:
        """Return the number of frames that a field stores in one step."""
        return passes(level) * len(self.slots.get((level, field), ()))

    def frame(self, level: int, field: str, slot: int, pass_number: int = 0) -> int:
        """Return the index, within a step, of a slot's frame in one of its passes."""
        slots = self.slots[level, field]
        return pass_number * len(slots) + slots.index(slot)


@dataclass(frozen=True, eq=False)
class Correlation:
    """A correlation of two tapes: a product of their frames, summed over the steps.

    The left tape is read forwards in time, and the right one backwards.
    """

    product: NodeProduct | GradientProduct
    layout: CoefficientLayout | None
    """The coefficient layout of the patches, or None for a product at nodes."""
    items: Array
    """The indices of the patches or nodes at which the product is taken."""
    parameters: Array
    """The product's parameters, as [row, node] or [row, patch, lane, GLL point]."""
    constants: Array
    pairs: Array
    """The frames within a step that are multiplied, as [pair, (left, right)]."""
    weights: Array
    """The weight of each pair in the sum."""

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
        """Return what one pair adds to the sums at one point, and the filters' new states.

        On patches, the frames come as reference gradients, and `stored` is what `Integrand.flux` takes after those.
        """
        filter_states = FilterStates(state)
        parameters = list(map(parameter, range(len(self.parameters))))
        constants = list(map(constant, range(len(self.constants))))
        if isinstance(self.product, NodeProduct):
            return self.product(left, right, filter_states, parameters, constants), filter_states.new
        assert self.layout
        tangents = integrand.tangents(self.layout, *stored[:3])
        return self.product(
            self.layout.law, left, right, tangents, stored[3], filter_states, parameters, constants
        ), filter_states.new


class Correlator(Protocol):
    """The running sums of one `Correlation` on a device."""

    def forget(self) -> None:
        """Clear the filters, but not the sums."""

    def rescale(self, factor: float) -> None: ...

    def add(self, left: Any, right: Any, steps: int, right_step: int, scale: float) -> None:
        """Add `scale` times the products of the left tape's first `steps`, and the right one's from `right_step`."""

    def sums(self) -> Array:
        """Return the sums, as [sum, node] or [sum, patch, lane, GLL point]."""

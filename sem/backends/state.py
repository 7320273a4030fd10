"""The one table of the arrays that change during a run.

The devices allocate their arrays from it. Bringing a run to rest, replaying its steps for a gradient, its checkpoints
and the estimates of memory and disk space all go through it too, so a new array needs no code for any of them.
"""

import math
from collections.abc import Callable, Mapping
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from sem.arrays import Array
from sem.backends.interface import DeviceArray, Operator
from sem.space.integrand import Integrand

State = dict[tuple[str, str], Array]
"""A run's state on the host, by the names of the field and of the array.

The first axis of an array counts its items, or the first two if those are a block and its lane. Each item has the same
layout on every device.
"""


class ItemKind(Enum):
    """What an array of the state has one item for."""

    NODES = auto()
    FINER_NODES = auto()
    """The nodes of the next finer level of local time stepping."""
    DAMPED_NODES = auto()
    PEAK_NODES = auto()
    """The nodes at which PGD, PGV and PGA are measured."""
    PML_ELEMENTS = auto()
    """The elements of a PML, once for each axis that leads outwards."""
    NONLINEAR_ELEMENTS = auto()


class StateEntry(NamedTuple):
    items: ItemKind
    shape: tuple[int, ...]
    """The shape of one item."""
    precision: str


class StateArray(NamedTuple):
    """An array of the state on a device."""

    array: DeviceArray
    view: Callable[[DeviceArray], DeviceArray]
    """Shows the array, or a copy of it on the host, in the layout of `State`."""

    @property
    def by_item(self) -> DeviceArray:
        return self.view(self.array)


def state_table(integrand: Integrand, peak_frames: int = 1) -> dict[str, StateEntry]:
    """Return the arrays of one field's state, by the names that they have in checkpoints.

    The states of the field's node operations come on top of these.
    """
    components = integrand.components
    real = integrand.precision
    filters = integrand.damping_passes if integrand.pml else 0
    return {
        # The displacement or potential, followed by the memory variables of attenuation
        "u": StateEntry(ItemKind.NODES, (1 + integrand.memory.states, components), real),
        "q": StateEntry(ItemKind.NODES, (components,), real),
        # What sub-stepping has taken from q
        "aside": StateEntry(ItemKind.FINER_NODES, (components,), real),
        # The last momentum, followed by the states of a PML's filters
        "damped": StateEntry(ItemKind.DAMPED_NODES, (1 + filters, components), real),
        "layer": StateEntry(ItemKind.PML_ELEMENTS, (integrand.pml_states, integrand.points), real),
        "law": StateEntry(ItemKind.NONLINEAR_ELEMENTS, (integrand.law_states, integrand.points), real),
        # The squared peaks of each time derivative and measure
        "peaks": StateEntry(ItemKind.PEAK_NODES, (3, 3), "float64"),
        # A ring buffer of u and its last increment
        "history": StateEntry(ItemKind.PEAK_NODES, (peak_frames, 2, components), real),
    }


def count_items(operator: Operator) -> dict[ItemKind, int]:
    """Return the numbers of those items that the operator alone decides."""
    numbering = operator.numbering
    lanes = operator.patches.members.shape[1]
    return {
        ItemKind.NODES: numbering.node_count,
        ItemKind.DAMPED_NODES: numbering.node_count - numbering.damped_start,
        ItemKind.PML_ELEMENTS: len(operator.layer.damping) * lanes,
        ItemKind.NONLINEAR_ELEMENTS: int(operator.nonlinear_patches.sum()) * lanes,
    }


def state_bytes(integrand: Integrand, counts: Mapping[ItemKind, float]) -> float:
    """Return the size of a field's state, for these numbers of items."""
    entries = state_table(integrand).values()
    return sum(counts.get(items, 0) * math.prod(shape) * np.dtype(real).itemsize for items, shape, real in entries)

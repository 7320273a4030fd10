"""A node operation with the arrays that it works on, in the form from which each device builds its kernel.

To a kernel, every operand is a few *rows*: one number for each node or item, at a fixed distance apart. It loads one
number of each row, calls the traced function, and stores the numbers that have changed.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from sem.arrays import Array
from sem.backends.interface import DeviceArray
from sem.backends.queue import Task
from sem.physics.pointwise import Pointwise, count_numbers, evaluate, flatten, unflatten
from sem.physics.tensors import Number
from sem.space.integrand import Reader


@dataclass(eq=False)
class NodeList:
    """The node of each item, on the device. An item with a negative number is skipped."""

    numbers: DeviceArray | None
    """None stands for all of a field's nodes, in their order."""
    after_moving: Callable[[], list[Task]] = list
    """Returns the work that must follow a change of u at these nodes."""


class Operand(NamedTuple):
    array: DeviceArray
    """A view of the values as [node or item, ...]."""
    nodes: NodeList | None = None
    """The list that picks each item's node out of the array, if the array is not indexed by item."""
    writable: bool = False


class Frames(NamedTuple):
    """How the operand named "frame" moves on through a buffer from step to step.

    The step's number is the steps done in this chunk, plus the `counter` of `Queue.counters`, plus `shift`. The
    operation acts if that is a multiple of `stride`, on the frame number / stride modulo `capacity`.
    """

    counter: int = 0
    shift: int = 0
    stride: int = 1
    capacity: int = 2**31 - 1
    length: int = 0
    """The distance between two frames, in numbers."""


class OperandLayout(NamedTuple):
    name: str
    shape: tuple[int, ...]
    node_list: int
    """Which of the node lists picks the values, counted from 1, or 0 if the item itself does."""
    stride: int
    """The distance between the values of neighbouring nodes or items, in numbers."""
    writable: bool


@dataclass(frozen=True)
class NodeKernel:
    """All that decides the code of a node operation. Equal kernels are traced and compiled once."""

    function: Pointwise
    precision: str
    operands: tuple[OperandLayout, ...]
    constants: tuple[tuple[str, tuple[int, ...]], ...]
    """The name and the shape of each value that all items share."""

    @cached_property
    def rows(self) -> list[OperandLayout]:
        """The operand of each row."""
        return [operand for operand in self.operands for _ in np.ndindex(operand.shape)]

    @property
    def lists(self) -> int:
        """The number of node lists."""
        return max(operand.node_list for operand in self.operands)

    @property
    def constant_count(self) -> int:
        return count_numbers(dict(self.constants))

    def evaluate(self, load: Reader, constant: Reader) -> dict[int, Number]:
        """Return the new number of each row that the function changes. Compilers drop the loads that are not used."""
        shapes = {operand.name: operand.shape for operand in self.operands}
        old = list(map(load, range(len(self.rows))))
        constants = unflatten(dict(self.constants), list(map(constant, range(self.constant_count))))
        writable = [operand.name for operand in self.operands if operand.writable]
        results = evaluate(self.function, unflatten(shapes, old) | constants, writable)
        new = [number for name, shape in shapes.items() for number in flatten(results[name], shape)]
        return {row: number for row, number in enumerate(new) if number is not old[row]}


@dataclass(frozen=True, eq=False)
class NodeCall:
    """A pointwise function with its arguments on the device."""

    function: Pointwise
    count: int
    """The number of items."""
    operands: Mapping[str, Operand]
    constants: Mapping[str, float | Array] = field(default_factory=dict)
    frames: Frames = field(default_factory=Frames)
    componentwise: bool = False
    """Whether the function treats all components alike, so that a CPU may take them as one vector.

    All operands must then be laid out as the field is.
    """

    @cached_property
    def lists(self) -> list[NodeList]:
        named = dict.fromkeys(operand.nodes for operand in self.operands.values())
        return [nodes for nodes in named if nodes and nodes.numbers is not None]

    @property
    def constant_values(self) -> Array:
        """The constants in one array, with a spare at its end so that it is never empty."""
        return np.hstack([*self.constants.values(), 0.0])

    def describe(self, address: Callable[[DeviceArray], int], as_vectors: bool) -> tuple[NodeKernel, list[int]]:
        """Return the kernel and the address of each row. `as_vectors` makes one row of all the components."""
        layouts = []
        addresses = []
        for name, (array, nodes, writable) in self.operands.items():
            shape = array.shape[1:]
            if as_vectors and shape:
                shape = (*shape[:-1], 1)
            index = 1 + self.lists.index(nodes) if nodes in self.lists else 0
            layouts.append(OperandLayout(name, shape, index, array.strides[0] // array.itemsize, writable))
            start = address(array)
            addresses += [start + offset for offset in _offsets(shape, array.strides[1:])]
        constants = tuple((name, getattr(value, "shape", ())) for name, value in self.constants.items())
        return _known(NodeKernel(self.function, array.dtype.type.__name__, tuple(layouts), constants)), addresses


@cache
def _known(kernel: NodeKernel) -> NodeKernel:
    """Return the first kernel that was equal to this one, which has its properties worked out already."""
    return kernel


@cache
def _offsets(shape: tuple[int, ...], strides: tuple[int, ...]) -> list[int]:
    """Return the distance in bytes from an operand's first row to each of its rows."""
    return [int(np.dot(place, strides)) for place in np.ndindex(shape)]

"""How a pointwise function is called: it gets one argument that holds its values by name, and assigns its results.

    def spring(at):
        at.node.q = [force - at.stiffness * u for force, u in zip(at.node.q, at.node.u)]

The values are floats, NumPy arrays or numbers that emit code, so one text serves the tests and every device.
"""

from collections.abc import Callable, Collection, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from sem.physics.tensors import Number, Vector

Pointwise = Callable[[Any], object]
"""A function of one point or node, which reads and assigns the attributes of its argument."""
Shapes = Mapping[str, tuple[int, ...]]
"""The shape of each named value at one point: () for a number, (3,) for a vector, and so on."""


def unflatten(shapes: Shapes, numbers: Vector) -> dict[str, Any]:
    """Divide a flat list of numbers among the named values. Each becomes a number, or nested tuples of numbers."""
    remaining = iter(numbers)

    def take(shape: tuple[int, ...]) -> Any:
        return tuple(take(shape[1:]) for _ in range(shape[0])) if shape else next(remaining)

    return {name: take(shape) for name, shape in shapes.items()}


def flatten(value: Any, shape: tuple[int, ...]) -> list[Number]:
    """Return the numbers in a value of this shape, row by row."""
    if not shape:
        return [value]
    if len(value) != shape[0]:
        raise ValueError(f"a pointwise function gave {len(value)} entries where {shape[0]} are stored")
    return [number for entry in value for number in flatten(entry, shape[1:])]


def count_numbers(shapes: Shapes) -> int:
    """Return how many numbers the named values have together."""
    return sum(int(np.prod(shape)) for shape in shapes.values())


def name_of(function: Pointwise) -> str:
    return getattr(function, "__name__", repr(function))


def evaluate(function: Pointwise, values: Mapping[str, Any], writable: Collection[str]) -> dict[str, Any]:
    """Call a pointwise function, and return all its values by name as it left them.

    The name "solid.q" is reached as `at.solid.q`. Assigning to a name that is not `writable` is an error, so that a
    misspelt result is not lost unseen.
    """
    groups = {"": SimpleNamespace()}
    for name, value in values.items():
        group, _, member = name.rpartition(".")
        setattr(groups.setdefault(group, SimpleNamespace()), member, value)
    at = groups.pop("")
    vars(at).update(groups)
    if function(at) is not None:
        raise TypeError(f"{name_of(function)} must assign its results to its argument, and not return them")
    results = {name: value for name, value in vars(at).items() if value is not groups.get(name)}
    results |= {f"{group}.{member}": value for group in groups for member, value in vars(groups[group]).items()}
    for name, value in results.items():
        if name not in writable and value is not values.get(name):
            raise TypeError(f"{name_of(function)} assigns to {name}, but may only change {', '.join(writable)}")
    return results

"""A gradient on the grid of a model's file or arrays."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from sem.arrays import Array
from sem.errors import InputError
from sem.model.files.contents import MAX_VALUES
from sem.text import byte_size


@dataclass(frozen=True, eq=False, repr=False)
class GridGradient(Mapping[str, Array]):
    """By property, the misfit's derivative with respect to each number of the user's array, in that array's layout.

    Only the part around the mesh is held, as the rest is zero and may be far larger.
    """

    label: str
    """What messages call the model."""
    materials: list[int]
    """The indices of those that take values from it."""
    axes: dict[str, Array]
    """The positions along each axis, as the model gives them."""
    dimensions: dict[str, tuple[str, ...]]
    """The order of each property's axes."""
    shapes: dict[str, tuple[int, ...]]
    indices: dict[str, Array]
    """Where along each axis the `parts` lie."""
    parts: dict[str, Array]

    __eq__, __hash__ = object.__eq__, object.__hash__  # a mapping would compare its arrays

    def __getitem__(self, key: str) -> Array:
        part, names = self.parts[key], self.dimensions[key]
        if (size := math.prod(self.shapes[key])) > MAX_VALUES:
            raise InputError(
                f"{self.label}: the gradient on all of its grid would take {byte_size(8 * size)}. "
                "It is zero but for `parts`, which lie at `indices`; use those"
            )
        whole = np.zeros([len(self.axes[name]) for name in names])
        whole[np.ix_(*(self.indices[name] for name in names))] = part
        return whole.reshape(self.shapes[key])

    def __contains__(self, key: object) -> bool:
        return key in self.parts

    def __iter__(self) -> Iterator[str]:
        return iter(self.parts)

    def __len__(self) -> int:
        return len(self.parts)

    def __str__(self) -> str:
        names = next(iter(self.dimensions.values()))
        counts = " × ".join(f"{len(self.axes[name]):,}" for name in names)
        return f"{', '.join(self)} on {counts} samples along {', '.join(names)} of {self.label}"

    def __repr__(self) -> str:
        return f"<GridGradient: {self}>"

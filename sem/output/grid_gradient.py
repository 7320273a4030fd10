"""Hold a gradient on the grid of a model's file or arrays."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from sem.arrays import Array
from sem.errors import InputError
from sem.io.models.contents import MAX_VALUES
from sem.text import byte_size


@dataclass(frozen=True, eq=False, repr=False)
class GridGradient(Mapping[str, Array]):
    """A mapping from each property to the misfit's derivatives by the values of the user's array, in its layout.

    Only the part around the mesh is held, as the rest is zero and may be far larger.
    """

    label: str
    """Messages call the model by this label."""
    materials: list[int]
    """These are the indices of the materials that take values from this grid."""
    axes: dict[str, Array]
    """Each named axis has the positions of its samples, as the model gives them."""
    dimensions: dict[str, tuple[str, ...]]
    """Each property has the names of its axes, in the order of its array."""
    shapes: dict[str, tuple[int, ...]]
    indices: dict[str, Array]
    """Each named axis has the indices of the samples that `parts` covers."""
    parts: dict[str, Array]
    """Each property has its derivatives on the part of the grid around the mesh."""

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

"""The numbers that a file gives its nodes and elements, and what they refer to."""

from collections.abc import Callable

import numpy as np

from sem.arrays import Array
from sem.input_files import FileError


def are_whole(values: Array) -> bool:
    """Return whether all values are whole numbers, even if they are stored as reals."""
    return values.dtype.kind != "f" or bool(((values == np.rint(values)) & (np.abs(values) < 2**53)).all())


def as_indices(values: Array, what: str) -> Array:
    """Return the values as integers, and refuse any that is not whole. `what` names them in the message."""
    if not are_whole(values):
        raise FileError(f"{what} must hold whole numbers, but has one that is not whole")
    return np.ascontiguousarray(values, np.int64)


class NumberStream:
    """A look-up from a file's numbers for its nodes or elements to their places in its list.

    The numbers may come in any order and have gaps, but may not repeat. `thing` is what messages call one item.
    """

    def __init__(self, numbers: Array, thing: str) -> None:
        self.thing = thing
        self.order = np.argsort(numbers, kind="stable")
        self.sorted = numbers[self.order].astype(np.int64)
        steps = np.diff(self.sorted)
        if not steps.all():
            raise FileError(f"{thing} {self.sorted[np.argmin(steps != 0)]} is listed more than once")
        self.gapless = bool((steps == 1).all())

    @classmethod
    def counting(cls, count: int, thing: str, first: int = 0) -> "NumberStream":
        """Return the look-up for `count` items that are numbered in order, from `first` on."""
        return cls(np.arange(first, first + count), thing)

    def places(self, wanted: Array, user: str | Callable[[int], str]) -> Array:
        """Return the index in the list of each number in `wanted`, and refuse a number that is not there.

        For that message, `user` names what refers to the number. It is a text, or a function of the row of `wanted`.
        """
        wanted = wanted.astype(np.int64, copy=False)
        ranks = wanted
        missing = np.ones(wanted.shape, bool)
        if len(self.sorted):
            ranks = wanted - self.sorted[0] if self.gapless else np.searchsorted(self.sorted, wanted)
            missing = self.sorted.take(ranks, mode="clip") != wanted
        if missing.any():
            index = tuple(np.argwhere(missing)[0])
            referrer = user if isinstance(user, str) else user(index[0])
            raise FileError(f"{referrer} refers to {self.thing} {wanted[index]}, which does not exist")
        return self.order[ranks]


def members_by_value(values: Array) -> dict[int, Array]:
    """Return the indices at which each value occurs."""
    order = np.argsort(values, kind="stable")
    distinct, starts = np.unique(values[order], return_index=True)
    return dict(zip(map(int, distinct), np.split(order, starts[1:]), strict=False))


def without_repeats(first: Array) -> tuple[Array, Array]:
    """Return a mask of the rows to keep, and the index among those of each row, from what `first_equal_rows` gives."""
    kept = first == np.arange(len(first))
    return kept, (np.cumsum(kept) - 1)[first]

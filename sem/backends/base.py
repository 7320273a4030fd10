"""What the back ends of all devices share: their time levels, and the one table of a run's state.

Each field lists the arrays that change during a run, as `StateArray`s. Bringing the run to rest, replaying its steps
for a gradient, and its checkpoints all work from that list, so a new array needs no code for any of them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from sem.arrays import Array
from sem.backends.interface import DeviceArray, Level, State
from sem.physics.step_coefficients import StepCoefficients


class StateArray(NamedTuple):
    """An array on the device that changes during a run."""

    array: DeviceArray
    view: Callable[[Array], Array] = np.asarray
    """Turns a copy of the array on the host into the layout of `State`, which is the same on all devices."""


class BaseBackend(ABC):
    """The device-independent part of a back end.

    A subclass supplies its fields, each with a `state` method, and the abstract operations on arrays below.
    """

    levels: list[list[Any]]
    """The fields of each time level."""

    def __init__(self, levels: Sequence[Level]) -> None:
        self._given = list(levels)
        self._level_coefficients = [StepCoefficients.frozen(0.0)] * len(levels)

    def tune(self, level: int, step_coefficients: StepCoefficients) -> None:
        self._level_coefficients[level] = step_coefficients
        for field in self.levels[level - 1]:
            field.finer_factor = float(step_coefficients.factor)

    def drop_finest(self) -> None:
        del self.levels[-1], self._given[-1], self._level_coefficients[-1]

    def zero(self, level: int = 0) -> None:
        with self._doing("setting the field"):
            for finer in range(level, len(self.levels)):
                for array in self._arrays(finer):
                    self._clear(array)

    def state_bytes(self) -> int:
        return sum(array.nbytes for array in self._arrays(0))

    def copy_state(self) -> list[DeviceArray]:
        with self._doing("copying the field"):
            return [self._copy(array) for array in self._arrays(0)]

    def restore(self, state: list[DeviceArray] | None) -> None:
        with self._doing("setting the field"):
            for index, array in enumerate(self._arrays(0)):
                if state:
                    self._assign(array, state[index])
                else:
                    self._clear(array)

    def save(self) -> State:
        with self._doing("copying the field"):
            return {key: entry.view(self._to_host(entry.array)) for key, entry in self._table(0).items()}

    def resume(self, fill: Callable[[State], None]) -> None:
        table = self._table(0)
        with self._doing("setting the field"), self._editing([entry.array for entry in table.values()]) as blanks:
            fill({key: entry.view(blank) for (key, entry), blank in zip(table.items(), blanks, strict=True)})

    def _table(self, level: int) -> dict[tuple[int, str], StateArray]:
        """Return a level's state by field and name.

        A run needs only level 0's, as the finer ones start each step anew.
        """
        table = {
            (index, name): entry
            for index, field in enumerate(self.levels[level])
            for name, entry in field.state().items()
        }
        if self._given[level].coupling:
            table[0, "interface"] = StateArray(self._interface_momenta(level))
        return table

    def _arrays(self, level: int) -> Iterator[DeviceArray]:
        return (entry.array for entry in self._table(level).values())

    def _doing(self, work: str) -> AbstractContextManager[None]:
        """Return a context that names the work in any error of the device."""
        return nullcontext()

    @abstractmethod
    def _interface_momenta(self, level: int) -> DeviceArray:
        """Return the fluid's last momenta at a level's fluid-solid interface."""

    @abstractmethod
    def _clear(self, array: DeviceArray) -> None: ...

    @abstractmethod
    def _copy(self, array: DeviceArray) -> DeviceArray: ...

    @abstractmethod
    def _assign(self, target: DeviceArray, source: DeviceArray) -> None: ...

    @abstractmethod
    def _to_host(self, array: DeviceArray) -> Array:
        """Return a copy of the array in the host's memory."""

    @abstractmethod
    def _editing(self, arrays: list[DeviceArray]) -> AbstractContextManager[list[Array]]:
        """Return a context that yields host arrays to fill in. Their values end up in `arrays`, which are at rest."""

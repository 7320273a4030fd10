"""The interface of work that looks at the field now and then, such as snapshots, energy and PGD/PGV/PGA."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection

from sem.arrays import Array
from sem.output.checkpoint import Items

Later = Callable[[], None]
"""Work that the host is to do later, once the device has got that far."""


class Monitor(ABC):
    """Something that the time loop calls at each of its `steps`, and whose state a checkpoint keeps."""

    steps: Collection[int]

    @abstractmethod
    def look(self, step: int) -> Later:
        """Queue this step's work on the device, and return what the host is to do with the results later."""

    def save(self) -> Items:
        """Return this rank's part of the unfinished output, for a checkpoint. The field itself is not included."""
        return {}

    def resume(self, fill: Callable[[Items], None]) -> None:  # noqa: B027 (most monitors have nothing to restore)
        """Restore what `save` gave, by letting `fill` write into blank items."""

    def remember(self) -> dict[str, Array]:
        """Return what the host holds of unfinished output. This is called after `look` at the checkpoint's step."""
        return {}

    def recall(self, arrays: dict[str, Array]) -> None:  # noqa: B027
        """Restore what `remember` gave."""

"""Output that looks at the field now and then, such as snapshots, energy and peak motion.

At one of its steps, a watcher queues work on the device, and returns what the host is to do with the results later.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection

from sem.arrays import Array
from sem.output.checkpoint import Items

Later = Callable[[], None]


class Monitor(ABC):
    steps: Collection[int]

    @abstractmethod
    def look(self, step: int) -> Later: ...

    def save(self) -> Items:
        """This rank's part of what a checkpoint must keep of unfinished output. The field itself is not included."""
        return {}

    def resume(self, fill: Callable[[Items], None]) -> None:  # noqa: B027 (most watchers have nothing to take)
        """Take back what `save` gave, by letting `fill` write into blank items."""

    def remember(self) -> dict[str, Array]:
        """What the host holds of unfinished output. It is asked after the look at the checkpoint's step."""
        return {}

    def recall(self, arrays: dict[str, Array]) -> None:  # noqa: B027
        """Take back what `remember` gave."""

"""What the solver asks of a CPU or a GPU before it loads a problem."""

from collections.abc import Sequence
from typing import Protocol

from sem.arrays import Array
from sem.backends.backend import Backend
from sem.backends.interface import Level


class Device(Protocol):
    """A CPU or a GPU: what it offers, what work costs on it, and how to load a problem on to it."""

    kind: str
    count: int
    """The number of devices of this kind on this machine."""
    description: str
    points_per_chunk: float
    """GLL points times steps that keep the device busy for a few hundredths of a second or more."""
    points_per_launch: float
    """The overhead of one pass over the elements, as the number of GLL points that take as long to step."""
    points_ahead: float
    """How many GLL points times steps may be queued before the host looks at their results."""
    tape_price: float
    """The cost of first touching the memory for one step's frames, in time steps."""
    tape_fraction: float
    """The fraction of the free memory that tapes may take by default."""

    def enter(self) -> None:
        """Call this in any thread before it uses the device."""

    def free_bytes(self) -> int: ...

    def runs_at_once(self, points: int) -> int:
        """Return how many runs of this many GLL points it takes to keep the device busy."""

    def lanes(self, dimension: int, degree: int, precision: str, inputs: int) -> int:
        """Return the number of elements in a patch, if they read `inputs` components at each node."""

    def teams(self, patches: int, points_each: int) -> Array:
        """Return the team of each patch; see `sem.space.numbering`."""

    def copy_bandwidth(self) -> float:
        """Measure the bytes read plus the bytes written per second in a large copy."""

    def load(self, levels: Sequence[Level], assembly: str, beside: Backend | None = None) -> Backend:
        """Build a back end for these levels. It and a back end `beside` it do their work in the order of the calls."""

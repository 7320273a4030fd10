"""What a back end is given and what it does.

The state is a displacement `u` and a momentum `q` (over the time step) at each node. One step is

    q += sources - K u        u += factor * inverse_mass * q

with `factor` the squared time step. At a damped node, q becomes `matrix @ (q + previous) - previous` in between,
where `previous` is its value one step earlier.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from scipy.sparse import csr_array

from sem.arrays import Array
from sem.space.integrand import Integrand
from sem.space.numbering import Numbering
from sem.space.patches import Patches

Pending = Callable[[], Array]
"""A result that the device may still be working on. Calling it waits."""


@dataclass(frozen=True, eq=False)
class Operator:
    """The stiffness K, as the elements' coefficients, and the mass."""

    patches: Patches
    teams: Array
    numbering: Numbering
    integrand: Integrand
    kinds: Array
    """Each patch's index into `integrand.kinds`."""
    first_rows: Array
    """Where each patch's coefficients start."""
    coefficients: Array
    """[row, lane]."""
    inverse_mass: Array


@dataclass(frozen=True, eq=False)
class Probe:
    """Weighted sums of nodes, for every component. The first `displacement_rows` read u, and the others q."""

    matrix: csr_array
    displacement_rows: int


@dataclass(frozen=True, eq=False)
class Stepping:
    factor: float
    damping: Array
    """[row, column, damped node], symmetric."""
    source_nodes: Array
    sources: csr_array
    """[source node * components + component, time function]."""
    receivers: Probe
    peak_nodes: Array
    """Where to track the largest motion."""
    bound: float
    """A displacement that no stable run reaches."""
    longest_chunk: int


class Device(Protocol):
    kind: str
    description: str
    points_per_chunk: float
    """Grid points times steps that keep the device busy for a few hundredths of a second or more."""
    points_ahead: float
    """How many of those may be queued before the host looks at their results."""

    def lanes(self, dimension: int, degree: int, precision: str) -> int:
        """Elements per patch."""

    def teams(self, patches: int, points_each: int) -> Array:
        """The team of each patch; see `sem.space.numbering`."""

    def copy_bandwidth(self) -> float:
        """Bytes read plus bytes written per second, measured on a large copy."""

    def load(self, operator: Operator, assembly: str) -> "Backend": ...


class Backend(Protocol):
    assembly: str
    """The strategy that runs."""

    def memory_bytes(self) -> int: ...

    def set_momentum(self, nodes: Array, values: Array) -> None:
        """Bring everything to rest, and then give `nodes` the momentum `values` [node, component]."""

    def restart(self, scale: float) -> None:
        """Scale u and clear q."""

    def free_steps(self, count: int, factor: float) -> None:
        """Step without sources, damping or receivers."""

    def products(self, of_force: bool = False) -> Pending:
        """(u · x, q · inverse_mass x), where x is q or, if `of_force`, -K u."""

    def prepare(self, stepping: Stepping) -> None:
        """Make ready for `advance`. The state is kept; damped nodes must be at rest."""

    def advance(self, amplitudes: Array) -> Pending:
        """One step per row of [step, time function]. Gives the receivers after each: [step, row, component]."""

    def blown_up(self) -> Pending:
        """Whether any displacement is past the bound, or not a number."""

    def hold(self, probe: Probe) -> Any:
        """Keep a probe on the device, for `observe`."""

    def observe(self, held: Any) -> Pending:
        """[row, component]."""

    def peaks(self) -> Array:
        """[time derivative, (horizontal, vertical, whole), peak node]: the largest sizes so far.

        They are of u, and of the mean and the change of its last two increments.
        """

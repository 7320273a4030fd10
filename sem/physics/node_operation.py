"""The description of work on a list of nodes, which each device traces into a kernel of its own."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from sem.arrays import Array
from sem.physics.pointwise import Pointwise, Shapes, name_of


class Stage(Enum):
    """The moments in a field's time step at which a node operation can act, in their order."""

    DAMPING = auto()
    """Beside the sponge layer's damping, while q is still the momentum of the last step."""
    BEFORE_ELEMENTS = auto()
    """Once the sources have been added to q, and before the elastic forces are."""
    AFTER_ASSEMBLY = auto()
    """Once q holds all of this step's forces, and before u moves. Faults and constraints act here."""
    AFTER_UPDATE = auto()
    """Once u has moved, and before the receivers sample it."""


class Nodes(NamedTuple):
    """One node for each item of an operation, in the field with this name.

    A `Physics` gives each node as `cell * points in a cell + GLL point`. The discretisation then puts the device's node
    numbers in their place.
    """

    field: str
    indices: Array


@dataclass(frozen=True, eq=False)
class NodeOperation:
    """A pointwise function that acts on each of a list of items in every step. An item is one node, or a few.

    For the `nodes` named "solid", the function gets `at.solid.u`, `at.solid.q`, `at.solid.memory` and
    `at.solid.inverse_mass`, and may assign all but the last. It also gets each parameter and state by its name, and the
    `StepCoefficients` as `at.step`. All are in the kernels' units; see `sem.discretization.operator`.
    """

    function: Pointwise
    stage: Stage
    nodes: Mapping[str, Nodes]
    """The nodes of the items, by the names under which the function reads them. No two items may share a node."""
    parameters: Mapping[str, Array] = field(default_factory=dict)
    """The values of each parameter, as [..., item]."""
    states: Shapes = field(default_factory=dict)
    """The values that each item keeps from step to step. They start at zero, and checkpoints hold them."""
    linear: bool = False
    """Whether this is part of the linear operator, and so acts in the search for the CFL limit too."""
    label: str = ""
    """This goes before the names of its states in checkpoints, so that two operations may use the same names."""

    @property
    def title(self) -> str:
        return name_of(self.function)

    @property
    def first_nodes(self) -> Nodes:
        """The first of `nodes`. A checkpoint keeps the states under these nodes' global numbers."""
        return next(iter(self.nodes.values()))

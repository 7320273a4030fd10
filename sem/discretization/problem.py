"""The problem discretised in space, for one device."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from itertools import product

import numpy as np

from sem.absorbing.design import Layer
from sem.backends.backend import Backend
from sem.backends.device import Device
from sem.backends.interface import Level
from sem.discretization.coupling import Coupling, find_coupling
from sem.discretization.domain import Domain
from sem.discretization.field import Field
from sem.discretization.grid import FieldGrid, GridContext
from sem.discretization.lts_grids import LevelHierarchy
from sem.discretization.lts_plan import LtsPlan
from sem.discretization.node_operations import constrained_entities, on_nodes
from sem.discretization.operator import survey_shapes
from sem.discretization.partition import Partition
from sem.equations.added import checked_operations
from sem.equations.physics import Physics
from sem.space import geometry
from sem.space.global_numbering import GlobalNumbering


class Problem:
    """The fields of a run, one for each physics, with their couplings and LTS levels."""

    def __init__(
        self,
        domain: Domain,
        layer: Layer,
        physics: Sequence[Physics],
        device: Device,
        partition: Partition,
        plan: LtsPlan | None,
    ) -> None:
        self.domain = domain
        self.layer = layer
        self.plan = plan
        self.ranks = partition.ranks
        self._device = device
        mesh = domain.mesh
        topology = layer.body.topology
        sampled_cells = slice(None, None, -(-len(mesh.cells) // 1000))
        self.length = float(np.median(geometry.jacobians(mesh, sampled_cells, 1))) ** (1 / mesh.dimension)
        """The unit of length in metres, and of time in seconds, inside the kernels.

        A fluid's potential is in units of this times the unit of displacement.
        """
        precision = domain.model.config.solver.precision
        shapes = survey_shapes(layer.body.mesh, precision)
        numbering = GlobalNumbering(topology, domain.degree)
        context = GridContext(layer, device, precision, self.length, shapes, partition, numbering)
        names = [equation.name for equation in physics]
        operations = {equation.name: checked_operations(equation, self.length, names) for equation in physics}
        max_sponge_rate = plan.max_sponge_rate if plan else np.inf
        self.fields = [
            Field(context, equation, constrained_entities(operations[equation.name], numbering), max_sponge_rate)
            for equation in physics
        ]
        """The whole fields, in the order of their steps."""
        named = {field.physics.name: field for field in self.fields}
        self._operations = {name: [on_nodes(entry, named) for entry in given] for name, given in operations.items()}

        couplings = [
            find_coupling(numbering, fluid, solid)
            for fluid, solid in product(self.fields, repeat=2)
            if fluid.physics.is_potential and not solid.physics.is_potential
        ]
        self.couplings: list[list[Coupling]] = [couplings]
        """The couplings of each LTS level."""
        self._hierarchies = dict[str, LevelHierarchy]()
        if plan:
            self._add_levels(context, plan)
        self._list_levels()

    def with_model(self, domain: Domain, physics: Sequence[Physics]) -> "Problem":
        """Return the problem for another model of the same fluids and solids. It takes over this one's coefficients.

        The absorbing layer, the nodes and the levels stay as they are.
        """
        problem = copy(self)
        problem.domain = domain
        problem.fields = [field.with_physics(equation) for field, equation in zip(self.fields, physics, strict=True)]
        pairs = zip(self._hierarchies.items(), problem.fields, strict=False)
        problem._hierarchies = {name: hierarchy.with_field(field) for (name, hierarchy), field in pairs}
        problem._list_levels()
        return problem

    @property
    def node_count(self) -> int:
        """The number of nodes on this rank."""
        return sum(field.node_count for field in self.fields)

    def index(self, name: str) -> int:
        """Return the place of the field with this name in `fields`, and so in any list with an entry for each."""
        return list(self.grids[0]).index(name)

    def drop_finest(self) -> None:
        assert self.plan
        self.plan = self.plan.without_finest()
        del self.grids[-1], self.levels[-1], self.couplings[-1]

    def load(self, assembly: str) -> Backend:
        """Load the operators onto the device, and return the back end that steps them."""
        return self._device.load(self.levels, assembly)

    def load_transposed(self, beside: Backend) -> Backend:
        """Load the transposed problem, for an adjoint run next to the back end `beside`.

        Everything else in a step is symmetric, so only the order of the damping's passes changes.
        """
        whole, *finer = self.levels
        whole = {name: replace(entry, sponge=entry.sponge[::-1], transposed=True) for name, entry in whole.items()}
        return self._device.load([whole, *finer], beside.assembly, beside)

    def _add_levels(self, context: GridContext, plan: LtsPlan) -> None:
        hierarchies = {field.physics.name: LevelHierarchy(context, field, plan.levels) for field in self.fields}
        self._hierarchies = hierarchies
        sides = [(hierarchies[pairs.fluid.field], hierarchies[pairs.solid.field], pairs) for pairs in self.couplings[0]]
        for fluid, solid, coupling in sides:
            fluid.follow(solid, coupling)
        for hierarchy in hierarchies.values():
            hierarchy.adapt_field(plan)
        for level in range(1, len(plan.factors) + 1):
            present = (side for side in sides if min(len(side[0].grids), len(side[1].grids)) >= level)
            self.couplings.append([fluid.restrict(solid, coupling, level) for fluid, solid, coupling in present])

    def _list_levels(self) -> None:
        """List each level's grids, and their operators with all that acts on their nodes."""
        self.grids: list[dict[str, FieldGrid]] = [{field.physics.name: field for field in self.fields}]
        """The grids of each LTS level, by the names of their fields. Level 0 has the whole fields."""
        for level in range(1, len(self.couplings)):
            hierarchies = self._hierarchies.items()
            self.grids.append(
                {name: finer.grids[level - 1] for name, finer in hierarchies if len(finer.grids) >= level}
            )
        for level, (grids, couplings) in enumerate(zip(self.grids, self.couplings, strict=True)):
            for name, grid in grids.items():
                operations = [grid.dashpots.operation(name)] if len(grid.dashpots.nodes) else []
                operations += [operation for coupling in couplings for operation in coupling.operations(name)]
                operations += [] if level else self._operations[name]
                grid.operator = replace(grid.operator, operations=operations)
        self.levels: list[Level] = [{name: grid.operator for name, grid in grids.items()} for grids in self.grids]

"""The grids of the finer levels of local time stepping (LTS), and what they change at Stacey faces.

Each level adds a little mass to the motions that are too fast for the next coarser one. That mass is a symmetric
matrix, so energy is conserved, and whatever removed energy before still does. In a solid it is proportional to the
stiffness of the level's elements. A fluid's strain lives on nodes, so there a level consists of the nodes that only its
own elements touch. See "Local time stepping" in docs/method.md.
"""

from copy import copy
from dataclasses import replace

import numpy as np

from sem.absorbing.design import Layer
from sem.arrays import Array, in_pieces
from sem.discretization.coupling import Coupling
from sem.discretization.field import Field
from sem.discretization.grid import FieldGrid, GridContext
from sem.discretization.lts_plan import LtsPlan
from sem.discretization.stacey import Dashpots
from sem.physics.node_operation import Nodes

FLUID_BOOST, SOLID_BOOST = 1.5, 0.65
"""The constants in the added mass of a Stacey node; see `_added_mass`.

They allow for the levels' stronger effect on a node that is far too fast for the coarse step, and were fitted to the
spurious reflections from thin elements at the boundary. scripts/fit_local_stepping.py measures their effect.
"""


class LevelHierarchy:
    """The grids of one field's finer levels. Node numbers are the whole field's, unless stated otherwise."""

    def __init__(self, context: GridContext, field: Field, cell_levels: Array) -> None:
        context = replace(context, layer=Layer(context.layer.body, None))
        physics = replace(field.physics, unrelaxed=True)
        nowhere = np.zeros(0, int)
        self.field = field
        self.grids = list[FieldGrid]()
        self.origins = list[Array]()
        """For each level from 1 on, the field's number for each node of its grid."""
        self.levels = np.zeros(field.node_count, np.int8)
        """The finest level that moves each node."""
        for level in range(1, int(cell_levels[field.has_cell].max()) + 1):
            grid = FieldGrid(context, physics, field.has_cell & (cell_levels >= level), nowhere, nowhere)
            self.origins.append(origins := _origins(grid, field))
            grid.operator = replace(grid.operator, parent_nodes=self.numbers(level - 1, origins))
            self.grids.append(grid)
            self.levels[origins[origins >= 0]] = level
        for level, grid in enumerate(self.grids if physics.is_potential else []):
            rim = field.nodes(_neighbours(grid, field, context.layer.body.topology.vertices))
            self.levels[rim] = np.minimum(self.levels[rim], level)

    def follow(self, solid: "LevelHierarchy", coupling: Coupling) -> None:
        """Limit each fluid node on the interface to the level of the solid node beside it."""
        nodes = coupling.fluid.indices
        self.levels[nodes] = np.minimum(self.levels[nodes], solid.levels[coupling.solid.indices])

    def restrict(self, solid: "LevelHierarchy", coupling: Coupling, level: int) -> Coupling:
        """Return the part of this fluid's coupling that acts on a level, in that level's node numbers."""
        kept = self.levels[coupling.fluid.indices] >= level
        sides = (self, coupling.fluid), (solid, coupling.solid)
        fluid_nodes, solid_nodes = (Nodes(name, side.numbers(level, nodes[kept])) for side, (name, nodes) in sides)
        return Coupling(fluid_nodes, solid_nodes, coupling.normals[:, kept])

    def numbers(self, level: int, nodes: Array) -> Array:
        """Convert the field's node numbers to those of a level. An entry of -1 stays -1."""
        if not level:
            return nodes
        table = np.full(self.field.node_count + 1, -1, np.int32)
        table[self.origins[level - 1]] = np.arange(len(self.origins[level - 1]))
        table[-1] = -1
        return table[nodes]

    def adapt_field(self, plan: LtsPlan) -> None:
        """Adapt the field's Stacey nodes on finer levels to sub-stepping, and give the levels their masses."""
        field = self.field
        first = field.node_count - field.stacey.shape[2]
        self._stacey_nodes = nodes = first + np.flatnonzero(self.levels[first:] * field.operator.inverse_mass[first:])
        if len(nodes):
            factor_sums = np.cumsum(plan.factors)[self.levels[nodes] - 1] / plan.step**2
            rates = np.trace(field.stacey[..., nodes - first]) / len(field.stacey) * field.operator.inverse_mass[nodes]
            factors = 1 + _added_mass(factor_sums, rates * plan.step / field.length, field.physics.is_potential)
            field.added_mass = nodes, factors
            field.operator.nodal[:, nodes] /= factors
        self._share_masses()

    def with_field(self, field: Field) -> "LevelHierarchy":
        """Return the levels for the same field in another model. The added mass stays, to keep the traces smooth."""
        hierarchy = copy(self)
        hierarchy.field = field
        hierarchy.grids = [grid.with_physics(replace(field.physics, unrelaxed=True)) for grid in self.grids]
        hierarchy._share_masses()
        return hierarchy

    def _share_masses(self) -> None:
        """Give each level the field's inverse mass and dashpots at the nodes that it moves."""
        field = self.field
        nodes = self._stacey_nodes
        if not field.physics.is_potential:
            places = nodes - (field.node_count - field.stacey.shape[2])
            field.dashpots = Dashpots(nodes, field.stacey[..., places])
            field.stacey[..., places] = 0
        for level, (grid, origins) in enumerate(zip(self.grids, self.origins, strict=True), 1):
            moves = (origins >= 0) & (self.levels[origins] >= level)
            grid.operator.inverse_mass[:] = field.operator.inverse_mass[origins] * moves
            kept = self.levels[field.dashpots.nodes] >= level
            grid.dashpots = Dashpots(
                self.numbers(level, field.dashpots.nodes[kept]), field.dashpots.matrices[..., kept]
            )


def _added_mass(factor_sums: Array, damping: Array, is_potential: bool) -> Array:
    """Return the fraction e by which the mass of a Stacey node on a finer level is raised.

    Damping that is centred in time would need the sub-stepped velocity before it exists. So a solid's damping acts half
    a step late, and a fluid's acts on the velocity before sub-stepping. Either would reflect at first order in Δt,
    which is cancelled by

    e = b max(0, 1/2 - 2 r (1 + SOLID_BOOST b / (1 + b))) in a solid, and

    e (1 + e) = r b² (1 + FLUID_BOOST e / (1 + e)) in a fluid.

    Here r, the `factor_sums`, is the sum of the plan's factors down to the node's level, over Δt². The `damping` b is
    Δt times the node's mean damping over its mass.
    """
    if not is_potential:
        return (0.5 - 2 * factor_sums * (1 + SOLID_BOOST * damping / (1 + damping))).clip(min=0) * damping
    extra = np.zeros(len(damping))
    for _ in range(8):
        extra = np.sqrt(0.25 + factor_sums * (1 + FLUID_BOOST * extra / (1 + extra)) * damping**2) - 0.5
    return extra


def _origins(grid: FieldGrid, field: Field) -> Array:
    """Return the field's number for each of the grid's nodes, or -1 for a gap in the grid's numbering."""
    cells = np.flatnonzero(grid.has_cell)
    origins = np.full(grid.node_count, -1, np.int32)

    def fill(piece: slice) -> None:
        origins[grid.nodes(cells[piece])] = field.nodes(cells[piece])

    in_pieces(fill, len(cells), 4096)
    return origins


def _neighbours(grid: FieldGrid, field: Field, vertices: Array) -> Array:
    """Return the field's cells that share nodes with the grid, from outside. `vertices` are those of all cells."""
    touched = np.zeros(len(grid.mesh.points), bool)
    touched[vertices[grid.has_cell]] = True
    return np.flatnonzero(touched[vertices].any(axis=1) & field.has_cell & ~grid.has_cell)

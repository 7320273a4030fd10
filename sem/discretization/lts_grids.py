"""The grids of the finer levels of local time stepping (LTS), and what they change at Stacey faces.

Each level adds a little mass to the motions that are too fast for the next coarser one. That mass is a symmetric
matrix, so energy is conserved, and whatever removed energy before still does. In a solid it is proportional to the
stiffness of the level's elements. A fluid's strain lives on nodes, so there a level consists of the nodes that only its
own elements touch. See "Local time stepping" in docs/method.md.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sem.absorbing.design import Layer
from sem.arrays import Array, in_pieces
from sem.backends.interface import Coupling, Dashpots, Level, Link
from sem.discretization.field import Field
from sem.discretization.grid import FieldGrid, GridContext
from sem.discretization.lts_plan import LtsPlan

FLUID_BOOST, SOLID_BOOST = 1.5, 0.65
"""The constants in the added mass of a Stacey node; see `_LevelHierarchy.absorb`.

They allow for the levels' stronger effect on a node that is far too fast for the coarse step, and were fitted to the
spurious reflections from thin elements at the boundary.
"""


def build_finer_levels(
    context: GridContext, fields: list[Field], coupling: Coupling | None, plan: LtsPlan, held: Sequence[Field | None]
) -> tuple[list[list[FieldGrid]], list[Level]]:
    """Return the grids and the back end's `Level` of each LTS level from 1 on.

    The `fields` are changed in place where the levels meet their Stacey faces.
    """
    context = replace(context, layer=Layer(context.layer.body, None))
    hierarchies = [_LevelHierarchy(context, field, plan.levels) for field in fields]
    if coupling:
        hierarchies[0].follow(hierarchies[1], coupling)
    for hierarchy, held_field in zip(hierarchies, held, strict=True):
        hierarchy.absorb(plan, held_field)
    grids = []
    levels = []
    above = hierarchies
    for level in range(1, len(plan.factors) + 1):
        present = [hierarchy for hierarchy in above if level <= len(hierarchy.grids)]
        grids.append([hierarchy.finish(level) for hierarchy in present])
        links = [
            Link(above.index(hierarchy), hierarchy.numbers(level - 1, hierarchy.origins[level - 1]))
            for hierarchy in present
        ]
        coupled = _restrict(coupling, present[0], present[1], level) if coupling and len(present) == 2 else None
        levels.append(Level([grid.operator for grid in grids[-1]], coupled, links))
        above = present
    return grids, levels


def _restrict(coupling: Coupling, fluid: "_LevelHierarchy", solid: "_LevelHierarchy", level: int) -> Coupling:
    """Return the part of the fluid-solid coupling that acts on a level, in that level's node numbers."""
    kept = fluid.levels[coupling.fluid_nodes] >= level
    nodes = fluid.numbers(level, coupling.fluid_nodes[kept]), solid.numbers(level, coupling.solid_nodes[kept])
    return Coupling(*nodes, coupling.normals[:, kept])


class _LevelHierarchy:
    """The grids of one field's finer levels. Node numbers are the whole field's, unless stated otherwise."""

    def __init__(self, context: GridContext, field: Field, cell_levels: Array) -> None:
        medium = replace(field.medium, instant=True)
        deepest = int(cell_levels[field.has_cell].max())
        self.field = field
        self.grids = list[FieldGrid]()
        self.origins = list[Array]()
        """For each level from 1 on, the field's number for each node of its grid."""
        self.levels = np.zeros(field.node_count, np.int8)
        """The finest level that moves each node."""
        for level in range(1, deepest + 1):
            grid = FieldGrid(context, medium, field.has_cell & (cell_levels >= level), np.zeros(0, int))
            self.grids.append(grid)
            self.origins.append(origins := _origins(grid, field))
            self.levels[origins[origins >= 0]] = level
        for level, grid in enumerate(self.grids if medium.fluid else []):
            rim = field.nodes(_neighbours(grid, field))
            self.levels[rim] = np.minimum(self.levels[rim], level)

    def follow(self, solid: "_LevelHierarchy", coupling: Coupling) -> None:
        """Limit each fluid node on the interface to the level of the solid node beside it."""
        self.levels[coupling.fluid_nodes] = np.minimum(
            self.levels[coupling.fluid_nodes], solid.levels[coupling.solid_nodes]
        )

    def numbers(self, level: int, nodes: Array) -> Array:
        """Convert the field's node numbers to those of a level. An entry of -1 stays -1."""
        if not level:
            return nodes
        table = np.full(self.field.node_count + 1, -1, np.int32)
        table[self.origins[level - 1]] = np.arange(len(self.origins[level - 1]))
        table[-1] = -1
        return table[nodes]

    def absorb(self, plan: LtsPlan, held: Field | None) -> None:
        """Adapt the Stacey nodes on finer levels to sub-stepping.

        Damping that is centred in time would need the sub-stepped velocity before it exists. So a solid's damping acts
        half a step late, and a fluid's acts on the velocity before sub-stepping. Either would reflect at first order in
        Δt. To cancel that, the node's mass is multiplied by 1 + e, where

        e = b max(0, 1/2 - 2 r (1 + SOLID_BOOST b / (1 + b))) in a solid, and

        e (1 + e) = r b² (1 + FLUID_BOOST e / (1 + e)) in a fluid.

        Here r is the sum of the plan's factors down to the node's level, over Δt², and b is Δt times the node's mean
        damping over its mass. If a `held` field is given, its added mass is reused.
        """
        field = self.field
        nodal = self.field.operator.nodal
        first = field.node_count - field.stacey.shape[2]
        places = np.flatnonzero((self.levels[first:] > 0) & (nodal[0, first:] > 0))
        nodes = first + places
        matrices = field.stacey[..., places]
        step = plan.step / field.length
        factor_sum = np.cumsum(plan.factors)[self.levels[nodes] - 1] / plan.step**2
        damping = np.trace(matrices) / len(matrices) * step * nodal[0, nodes]
        if field.medium.fluid:
            extra = np.zeros(len(nodes))
            for _ in range(8):
                extra = np.sqrt(0.25 + factor_sum * (1 + FLUID_BOOST * extra / (1 + extra)) * damping**2) - 0.5
        else:
            extra = (0.5 - 2 * factor_sum * (1 + SOLID_BOOST * damping / (1 + damping))).clip(min=0) * damping
            field.stacey[..., places] = 0
            field.operator = replace(field.operator, dashpots=Dashpots(nodes, matrices))
        if len(nodes):
            field.added_mass = held.added_mass if held else (nodes, 1 + extra)
            nodal[:, nodes] /= field.added_mass[1]

    def finish(self, level: int) -> FieldGrid:
        """Give a level's grid the field's inverse mass and dashpots at the nodes that it moves, and return it."""
        grid = self.grids[level - 1]
        origins = self.origins[level - 1]
        whole = self.field.operator
        grid.operator.inverse_mass[:] = whole.inverse_mass[origins] * ((origins >= 0) & (self.levels[origins] >= level))
        if (kept := self.levels[whole.dashpots.nodes] >= level).any():
            dashpots = Dashpots(self.numbers(level, whole.dashpots.nodes[kept]), whole.dashpots.matrices[..., kept])
            grid.operator = replace(grid.operator, dashpots=dashpots)
        return grid


def _origins(grid: FieldGrid, field: Field) -> Array:
    """Return the field's number for each of the grid's nodes, or -1 for a gap in the grid's numbering."""
    cells = np.flatnonzero(grid.has_cell)
    origins = np.full(grid.node_count, -1, np.int32)

    def fill(piece: slice) -> None:
        origins[grid.nodes(cells[piece])] = field.nodes(cells[piece])

    in_pieces(fill, len(cells), 4096)
    return origins


def _neighbours(grid: FieldGrid, field: Field) -> Array:
    """Return the field's cells that touch the grid from outside."""
    touched = np.zeros(len(grid.mesh.points), bool)
    touched[grid.mesh.corners[grid.has_cell]] = True
    return np.flatnonzero(touched[grid.mesh.corners].any(axis=1) & field.has_cell & ~grid.has_cell)

"""The grids of the finer time levels, and what they change at absorbing faces.

Each level adds a little mass to the motions that are too fast for the one above. That mass is a symmetric matrix, so
energy is conserved, and whatever removed energy before still does. A solid's is in proportion to the stiffness of the
level's elements. A fluid's strain lives on nodes, so its level is the nodes that only the level's elements touch.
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
"""How much more than their factors the levels act on a Stacey node that is far too fast for the step.

These were fitted to the echoes of thin elements at the boundary.
"""


def build_finer_levels(
    setting: GridContext, fields: list[Field], coupling: Coupling | None, plan: LtsPlan, held: Sequence[Field | None]
) -> tuple[list[list[FieldGrid]], list[Level]]:
    """From level 1 on. The `fields` are changed where the levels meet their Stacey faces."""
    setting = replace(setting, layer=Layer(setting.layer.body, None))
    nests = [_LevelHierarchy(setting, field, plan.levels) for field in fields]
    if coupling:
        nests[0].follow(nests[1], coupling)
    for nest, own in zip(nests, held, strict=True):
        nest.absorb(plan, own)
    grids = []
    levels = []
    above = nests
    for level in range(1, len(plan.factors) + 1):
        present = [nest for nest in above if level <= len(nest.grids)]
        grids.append([nest.finish(level) for nest in present])
        links = [Link(above.index(nest), nest.numbers(level - 1, nest.origins[level - 1])) for nest in present]
        coupled = _restrict(coupling, present[0], present[1], level) if coupling and len(present) == 2 else None
        levels.append(Level([grid.operator for grid in grids[-1]], coupled, links))
        above = present
    return grids, levels


def _restrict(coupling: Coupling, fluid: "_LevelHierarchy", solid: "_LevelHierarchy", level: int) -> Coupling:
    kept = fluid.levels[coupling.fluid_nodes] >= level
    nodes = fluid.numbers(level, coupling.fluid_nodes[kept]), solid.numbers(level, coupling.solid_nodes[kept])
    return Coupling(*nodes, coupling.normals[:, kept])


class _LevelHierarchy:
    """One field's grids. Nodes have the field's numbers, unless it says otherwise."""

    def __init__(self, setting: GridContext, field: Field, cell_levels: Array) -> None:
        medium = replace(field.medium, instant=True)
        deepest = int(cell_levels[field.own].max())
        self.field = field
        self.grids = list[FieldGrid]()
        self.origins = list[Array]()
        self.levels = np.zeros(field.node_count, np.int8)
        """The finest level that moves each node."""
        for level in range(1, deepest + 1):
            grid = FieldGrid(setting, medium, field.own & (cell_levels >= level), np.zeros(0, int))
            self.grids.append(grid)
            self.origins.append(origins := _origins(grid, field))
            self.levels[origins[origins >= 0]] = level
        for level, grid in enumerate(self.grids if medium.fluid else []):
            rim = field.nodes(_neighbours(grid, field))
            self.levels[rim] = np.minimum(self.levels[rim], level)

    def follow(self, solid: "_LevelHierarchy", coupling: Coupling) -> None:
        """A fluid's node can move on a level only if the solid beside it is there too."""
        self.levels[coupling.fluid_nodes] = np.minimum(
            self.levels[coupling.fluid_nodes], solid.levels[coupling.solid_nodes]
        )

    def numbers(self, level: int, nodes: Array) -> Array:
        """A level's own numbers for some nodes. -1 stays."""
        if not level:
            return nodes
        table = np.full(self.field.node_count + 1, -1, np.int32)
        table[self.origins[level - 1]] = np.arange(len(self.origins[level - 1]))
        table[-1] = -1
        return table[nodes]

    def absorb(self, plan: LtsPlan, held: Field | None) -> None:
        """Stacey damping that is centred in time would need the smoothed velocity before there is one.

        So a solid's acts half a step late, and a fluid's on the velocity before smoothing. Either would echo at first
        order in the step, which some more mass on the boundary cancels. A `held` field says how much.
        """
        field = self.field
        nodal = self.field.operator.nodal
        first = field.node_count - field.stacey.shape[2]
        places = np.flatnonzero((self.levels[first:] > 0) & (nodal[0, first:] > 0))
        nodes = first + places
        matrices = field.stacey[..., places]
        step = plan.step / field.length
        share = np.cumsum(plan.factors)[self.levels[nodes] - 1] / plan.step**2
        drag = np.trace(matrices) / len(matrices) * step * nodal[0, nodes]
        if field.medium.fluid:
            extra = np.zeros(len(nodes))
            for _ in range(8):
                extra = np.sqrt(0.25 + share * (1 + FLUID_BOOST * extra / (1 + extra)) * drag**2) - 0.5
        else:
            extra = (0.5 - 2 * share * (1 + SOLID_BOOST * drag / (1 + drag))).clip(min=0) * drag
            field.stacey[..., places] = 0
            field.operator = replace(field.operator, dashpots=Dashpots(nodes, matrices))
        if len(nodes):
            field.added_mass = held.added_mass if held else (nodes, 1 + extra)
            nodal[:, nodes] /= field.added_mass[1]

    def finish(self, level: int) -> FieldGrid:
        grid = self.grids[level - 1]
        origins = self.origins[level - 1]
        whole = self.field.operator
        grid.operator.inverse_mass[:] = whole.inverse_mass[origins] * ((origins >= 0) & (self.levels[origins] >= level))
        if (kept := self.levels[whole.dashpots.nodes] >= level).any():
            dashpots = Dashpots(self.numbers(level, whole.dashpots.nodes[kept]), whole.dashpots.matrices[..., kept])
            grid.operator = replace(grid.operator, dashpots=dashpots)
        return grid


def _origins(grid: FieldGrid, field: Field) -> Array:
    """The field's number for each of the grid's nodes, or -1 in a gap."""
    cells = np.flatnonzero(grid.own)
    origins = np.full(grid.node_count, -1, np.int32)

    def fill(piece: slice) -> None:
        origins[grid.nodes(cells[piece])] = field.nodes(cells[piece])

    in_pieces(fill, len(cells), 4096)
    return origins


def _neighbours(grid: FieldGrid, field: Field) -> Array:
    """The field's cells that touch the grid from outside."""
    touched = np.zeros(len(grid.mesh.points), bool)
    touched[grid.mesh.corners[grid.own]] = True
    return np.flatnonzero(touched[grid.mesh.corners].any(axis=1) & field.own & ~grid.own)

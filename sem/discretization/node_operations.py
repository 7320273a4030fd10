"""Find the nodes of the operations that a `Physics` describes by cells and GLL points."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from sem.arrays import Array
from sem.discretization.grid import FieldGrid
from sem.errors import InputError
from sem.physics.node_operation import NodeOperation, Nodes, Stage
from sem.space.global_numbering import GlobalNumbering, point_columns


def constrained_entities(operations: Sequence[NodeOperation], numbering: GlobalNumbering) -> Array:
    """Return the vertices, edges, faces and interiors whose nodes must wait for an operation before they move."""
    columns = point_columns(numbering.dimension, numbering.degree)
    waiting = (operation for operation in operations if operation.stage == Stage.AFTER_ASSEMBLY)
    indices = [nodes.indices for operation in waiting for nodes in operation.nodes.values()]
    cells, points = np.divmod(np.concatenate([np.zeros(0, int), *indices]), len(columns))
    return numbering.topology.entities[cells, columns[points]]


def on_nodes(operation: NodeOperation, grids: Mapping[str, FieldGrid]) -> NodeOperation:
    """Return the operation on this rank's own nodes, with the items that name the same nodes summed into one."""
    title = f"the node operation {operation.title}"
    numbers = []
    owned = []
    for name, indices in operation.nodes.values():
        grid = grids[name]
        cells, points = np.divmod(indices, (grid.degree + 1) ** grid.mesh.dimension)
        if not grid.physics.cells[cells].all():
            raise InputError(f"{title} names a cell that is not part of the {name}")
        if grid.hangs(cells, points).any():
            raise InputError(f"{title} names a hanging node; make the elements there equally fine")
        numbers.append(grid.nodes(cells, points))
        owned.append(grid.has_cell[cells] & grid.owned[numbers[-1]])
    if (np.array(owned) != owned[0]).any():
        raise InputError(f"{title} joins nodes that lie on different ranks; run it on one")
    merged, items = np.unique(np.array(numbers)[:, owned[0]], axis=1, return_inverse=True)
    fields = np.array([list(grids).index(nodes.field) for nodes in operation.nodes.values()])
    if len(np.unique(merged.astype(np.int64) * len(grids) + fields[:, None])) < merged.size:
        raise InputError(f"{title} has a node in two of its items, or twice in one")

    def summed(values: Array) -> Array:
        totals = np.zeros((*values.shape[:-1], merged.shape[1]))
        np.add.at(totals.T, items.ravel(), values.T[owned[0]])
        return totals

    nodes = {name: Nodes(given.field, row) for (name, given), row in zip(operation.nodes.items(), merged, strict=True)}
    return replace(operation, nodes=nodes, parameters={name: summed(v) for name, v in operation.parameters.items()})

"""Refine a mesh locally, by halving cells along some or all of their axes. The finer cells get hanging nodes.

The cells of each *generation* form a conforming mesh of their own, which covers the cells that were chosen in the
generation before. A cell at the rim of its generation cannot be chosen, so any two cells that touch are at most one
generation apart. That is what `sem.mesh.hanging` needs.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from sem.arrays import Array
from sem.errors import InputError
from sem.mesh.basis import gll_points, tensor_basis
from sem.mesh.faces import face_corners, find_faces
from sem.mesh.hanging import cell_edges
from sem.mesh.lattice import corner_points, flatten, lattice
from sem.mesh.mesh import Mesh
from sem.mesh.surface import connected_parts
from sem.mesh.topology import Topology, build_topology

Wanted = Callable[[Mesh, Array], Array]
"""Takes some cells as a mesh, and the cell of the first mesh that each lies in. Returns which [cell, axis] to halve."""


@dataclass(eq=False)
class _Generation:
    mesh: Mesh
    topology: Topology
    roots: Array
    """The cell of the first mesh that each cell lies in."""
    lineages: Array
    """A number for each cell, which tells how it was cut from that cell, and so stays if the generation is remade."""
    on_root_faces: Array
    """Whether each [cell, face] is part of the same face of that cell."""
    sources: Array
    """For each point, the entity of the generation before on which it lies."""
    on_rim: Array
    """Whether each point touches an older cell that is not halved."""
    wanted: Array
    chosen: Array
    """A mask of the cells that give way to the next generation."""


def refine(mesh: Mesh, wanted: Wanted, check_count: Callable[[int], None]) -> Mesh:
    """Halve cells until `wanted` asks for no more. `check_count` is told the number of cells, and may refuse it."""

    # A generation that is remade chooses what it chose before. Finding that out again would take exponential time.
    once_chosen: dict[int, Array] = {}
    generations: list[_Generation] = []

    def add(cells: Mesh, roots: Array, lineages: Array, on_root_faces: Array, sources: Array, on_rim: Array) -> None:
        axes = wanted(cells, roots)
        chosen = axes.any(axis=1) | np.isin(lineages, once_chosen.get(len(generations), lineages[:0]))
        topology = build_topology(cells)
        generations.append(_Generation(cells, topology, roots, lineages, on_root_faces, sources, on_rim, axes, chosen))

    numbers = np.arange(len(mesh.cells))
    all_faces = np.ones((len(numbers), 2 * mesh.dimension), bool)
    add(mesh, numbers, numbers.astype(np.uint64), all_faces, np.arange(0), np.zeros(len(mesh.points), bool))
    topology = generations[0].topology
    generations[0].on_rim[topology.vertices[topology.halves.any(axis=(1, 2))]] = True
    generations[0].on_rim[mesh.corners[topology.halves.any(axis=(1, 2))]] = True
    while (last := generations[-1]).chosen.any():
        corners = last.mesh.corners[last.chosen]
        if not len(blocked := corners[last.on_rim[corners]]):
            halved = _halved_axes(last)
            kept = sum(np.count_nonzero(~older.chosen) for older in generations)
            check_count(int(kept + (2 ** halved.sum(axis=1)).sum()))
            add(*_children(last, halved))
        elif len(generations) > 1:  # the generation before must reach further
            generations.pop()
            once_chosen[len(generations)] = last.lineages[last.chosen]
            before = generations[-1]
            needed = np.zeros(before.topology.entity_count, bool)
            needed[last.sources[blocked]] = True
            before.chosen |= needed[before.topology.own_entities].any(axis=1)
        else:
            cell = np.flatnonzero(last.chosen)[last.on_rim[corners].any(axis=1).argmax()]
            raise InputError(
                f"{mesh.name}: {mesh.describe_cell(cell)} cannot be refined, as nodes hang beside it already"
            )
    return _leaves(generations) if len(generations) > 1 else mesh


def _halved_axes(generation: _Generation) -> Array:
    """Return which [chosen cell, axis] to halve. An edge is halved in all the chosen cells that have it, or in none.

    So halving spreads along a *sheet* of cells. A sheet in which few cells want it waits for the next generation, if
    those cells can be halved along another axis meanwhile.
    """
    edges = cell_edges(generation.mesh.dimension)
    entities = generation.topology.own_entities[generation.chosen]
    parallel = np.stack([entities[:, edges.columns[edges.axes == axis, 1]] for axis in np.unique(edges.axes)], axis=1)
    sheets = connected_parts(generation.topology.entity_count, parallel[..., :-1].ravel(), parallel[..., 1:].ravel())
    of_axes = sheets[parallel[..., 0]]
    wanted = generation.wanted[generation.chosen]
    votes = np.where(wanted, 1, -1) * wanted.any(axis=1, keepdims=True)
    agreed = wanted & (np.bincount(of_axes.ravel(), votes.ravel())[of_axes] >= 0)
    return np.isin(of_axes, of_axes[np.where(agreed.any(axis=1, keepdims=True), agreed, wanted)])


@cache
def _parts(dimension: int, order: int, pattern: int) -> tuple[Array, Array, Array]:
    """Describe the parts of a cell that is halved along the axes whose bits are set in `pattern`.

    Return the weights [part, node, node of the cell] that give their nodes, the column of `Topology.entities` on which
    each [part, node] lies, and whether each [part, face] is part of the cell's face.
    """
    halved = lattice(dimension, 2)[pattern]
    sides = np.array([side for side in lattice(dimension, 2) if (side <= halved).all()])
    nodes = gll_points(order)[lattice(dimension, order + 1)]
    references = np.where(halved, (nodes - 1) / 2 + sides[:, None], nodes)
    weights = tensor_basis(order, references.reshape(-1, dimension)).reshape(len(sides), len(nodes), len(nodes))
    columns = flatten((references > -1).astype(int) + (references == 1), 3)
    return weights, columns, np.stack([sides == 0, sides == halved], axis=2).reshape(len(sides), -1)


def _children(parent: _Generation, halved: Array) -> tuple[Mesh, Array, Array, Array, Array, Array]:
    """Return the next generation's mesh, `roots`, `lineages`, `on_root_faces`, `sources` and `on_rim`."""
    mesh = parent.mesh
    entities = parent.topology.own_entities
    chosen = np.flatnonzero(parent.chosen)
    patterns = flatten(halved.astype(int), 2)
    parents, lineages, positions, sources, outer = [], [], [], [], []
    for pattern in np.unique(patterns).tolist():
        cells = chosen[patterns == pattern]
        weights, columns, on_faces = _parts(mesh.dimension, mesh.order, pattern)
        nodes = mesh.points[mesh.cells[cells]]
        relative = weights.reshape(-1, weights.shape[2]) @ (nodes - nodes[:, :1])
        positions.append((relative + nodes[:, :1]).reshape(-1, weights.shape[1], mesh.dimension))
        sources.append(entities[cells][:, columns].reshape(-1, weights.shape[1]))
        parents.append(cells.repeat(len(weights)))
        parts = np.arange(8 * pattern, 8 * pattern + len(weights), dtype=np.uint64)
        lineages.append((np.uint64(67) * parent.lineages[cells, None] + parts).ravel())
        outer.append((parent.on_root_faces[cells, None] & on_faces).reshape(-1, on_faces.shape[1]))
    of_cells, places, lying_on, on_root_faces = map(np.concatenate, (parents, positions, sources, outer))

    # Each entity has at most one new corner on it. The other nodes of curved cells need not be shared.
    keys = parent.topology.entity_count + np.arange(lying_on.size).reshape(lying_on.shape)
    corners = corner_points(mesh.dimension, mesh.order + 1)
    keys[:, corners] = lying_on[:, corners]
    _, first, cells = np.unique(keys, return_index=True, return_inverse=True)
    points = places.reshape(-1, mesh.dimension)[first]
    lying_on = lying_on.ravel()[first]
    old = lying_on < len(mesh.points)
    points[old] = mesh.points[lying_on[old]]
    on_rim = np.zeros(parent.topology.entity_count, bool)
    on_rim[entities[~parent.chosen]] = True
    children = Mesh(points, cells.reshape(keys.shape).astype(np.int32), name=mesh.name)
    return children, parent.roots[of_cells], np.concatenate(lineages), on_root_faces, lying_on, on_rim[lying_on]


def _leaves(generations: list[_Generation]) -> Mesh:
    """Return the mesh of all cells that were not chosen, with the regions and face groups of the first generation."""
    first = generations[0].mesh
    numbers = np.arange(len(first.points))
    points = first.points.copy()
    cells = [first.cells[~generations[0].chosen]]
    for generation in generations[1:]:
        old = generation.sources < len(numbers)
        numbers = np.where(old, numbers.take(generation.sources, mode="clip"), len(points) + np.cumsum(~old) - 1)
        points = np.concatenate([points, generation.mesh.points[~old]])
        cells.append(numbers[generation.mesh.cells[~generation.chosen]])
    roots = np.concatenate([generation.roots[~generation.chosen] for generation in generations])
    on_root_faces = np.concatenate([generation.on_root_faces[~generation.chosen] for generation in generations])
    order = np.argsort(roots, kind="stable")
    roots, on_root_faces = roots[order], on_root_faces[order]
    mesh = replace(first, points=points, cells=np.concatenate(cells)[order].astype(np.int32))

    def faces_of(group: Array) -> Array:
        """A face that no cell has stays in its group, to be reported later."""
        group = np.reshape(group, (-1, 2 ** (first.dimension - 1)))
        root_cells, root_faces = find_faces(first.corners, group)
        in_group = np.zeros((len(first.cells) + 1, 2 * first.dimension), bool)
        in_group[root_cells, root_faces] = True
        parts = face_corners(mesh.corners, *np.nonzero(in_group[roots] & on_root_faces))
        return np.concatenate([parts, group[root_cells < 0]])

    return replace(
        mesh,
        regions={name: np.flatnonzero(np.isin(roots, members)) for name, members in first.regions.items()},
        face_groups={name: faces_of(group) for name, group in first.face_groups.items()},
        cell_ids=None if first.cell_ids is None else first.cell_ids[roots],
    )

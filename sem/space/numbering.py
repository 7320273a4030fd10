"""Number the nodes of one device (SPECFEM's `ibool`) from the mesh's topology.

Each entity, which is a vertex, an edge, a face or an interior, owns a run of consecutive nodes.

A *team* is the run of patches that one worker steps through in order: a single patch on a GPU, or one thread's range on
a CPU. A node that only one team touches is *inner*, and is advanced as soon as its last patch is done. The others are
*shared* nodes, which wait for every team. So do the *damped* nodes, on absorbing faces, and those that a node operation
needs before they move. The inner nodes come first, in the order of their last patches, then the shared nodes, and then
the damped ones.
"""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from sem.arrays import Array, in_pieces, offsets
from sem.compiling import compiled
from sem.errors import InputError
from sem.mesh.lattice import flatten, lattice
from sem.mesh.topology import Topology, entity_ranks
from sem.space.patches import Patches

ALIGNMENT = 32
"""Each patch's inner nodes start on a multiple of this. The gaps are nodes without mass that never move."""
MAX_NODES = 2**31 - 2**26


@dataclass(frozen=True, eq=False)
class Numbering:
    """The node of every GLL point in every patch, and the ranges of inner, shared and damped nodes."""

    dimension: int
    degree: int
    entities: Array
    """The entities [patch, lane, column] of each cell, with the columns of `Topology.entities`."""
    views: Array
    """The orientation [patch, lane, column] of each entity in its cell, as an index into `entity_views`.

    The first cell that touches an entity has the view 0, which fixes the order of its nodes.
    """
    starts: Array
    """The first node of each entity."""
    groups: Array
    """A number for each shared entity, which is equal for those that have the same first and last patch."""
    inner_starts: Array
    """The first inner node that each patch finishes, followed by the first shared node."""
    inner_counts: Array
    """The number of inner nodes that each patch finishes."""
    damped_start: int
    """The first damped node."""
    node_count: int
    """The number of nodes, with the gaps that `ALIGNMENT` leaves."""
    ibool: Array
    """The node of each GLL point, as an array [patch, lane, GLL point]."""

    @property
    def shared_start(self) -> int:
        """The first shared node."""
        return int(self.inner_starts[-1])


def entity_sizes(dimension: int, degree: int) -> Array:
    """Return the number of nodes that the entity in each column of `Topology.entities` owns."""
    return (degree - 1) ** entity_ranks(dimension)


def visiting_order(dimension: int) -> Array:
    """Return the columns of `Topology.entities` with the interior first and the vertices last.

    This order puts nodes that equally many elements share side by side.
    """
    return np.argsort(-entity_ranks(dimension), kind="stable")


def number_nodes(
    topology: Topology, patches: Patches, teams: Array, damped: Array, constrained: Array, degree: int
) -> Numbering:
    """Number the nodes. `teams` gives each patch's team.

    `damped` lists the entities on absorbing faces, and `constrained` others whose nodes must be shared.
    """
    dimension = topology.neighbours.shape[1] // 2
    count = len(patches.members)
    entities = topology.entities[patches.members]
    own = entities if topology.conforming else topology.own_entities[patches.members]
    views = np.zeros(entities.shape, np.uint8)
    facts = np.full((topology.entity_count, 4), -1, np.int32)
    seen = np.empty(topology.entity_count, np.int32)
    sizes = np.empty(topology.entity_count, np.int32)
    tables = visiting_order(dimension), entity_sizes(dimension, degree), entity_views(dimension, degree)[0]
    used = _survey(entities, own, *tables, facts, views, seen, sizes)
    seen, sizes = seen[:used], sizes[:used]

    classes = np.zeros(topology.entity_count, np.int32)
    classes[constrained] = 1
    classes[damped] = 2
    first, last = facts[seen, 0], facts[seen, 1]
    # There is one bin for each last patch: first for the inner entities, then the shared ones, then the damped ones.
    bins = last + np.int32(count) * np.maximum(classes[seen], teams[first] != teams[last])
    totals = np.bincount(bins, sizes, 3 * count).astype(np.int64)
    gaps = np.zeros_like(totals)
    gaps[:count] = -totals[:count] % ALIGNMENT
    bounds = offsets(totals + gaps)
    if bounds[-1] > MAX_NODES:
        raise InputError(f"this mesh has {bounds[-1]:,} GLL points at degree {degree}; the limit is {MAX_NODES:,}")

    order = np.argsort(bins, kind="stable")
    seen = seen[order]
    bins = bins[order]
    first = first[order]
    starts, groups = np.zeros((2, topology.entity_count), np.int32)
    starts[seen] = offsets(sizes[order])[:-1] + offsets(gaps)[bins]
    groups[seen[1:]] = np.cumsum((bins[1:] != bins[:-1]) | (first[1:] != first[:-1]))
    ibool = spread(starts[entities], views, dimension, degree)
    inner = bounds[: count + 1], totals[:count]
    return Numbering(
        dimension, degree, entities, views, starts, groups, *inner, int(bounds[2 * count]), int(bounds[-1]), ibool
    )


def spread(starts: Array, views: Array, dimension: int, degree: int) -> Array:
    """Return the nodes [patch, lane, GLL point], from each entity's first node and view, both [patch, lane, column]."""
    nodes = np.empty((*starts.shape[:2], (degree + 1) ** dimension), starts.dtype)
    tables = entity_sizes(dimension, degree), entity_views(dimension, degree)[1]
    in_pieces(lambda piece: _spread(starts[piece], views[piece], *tables, nodes[piece]), len(starts), 1024)
    return nodes


@cache
def entity_views(dimension: int, degree: int) -> tuple[Array, Array]:
    """Return two tables of the *views* of each entity, which are the ways to walk over its GLL points.

    The first table [column, view, 2] has the walk's *landmarks*: the columns of the vertex where it starts, and of the
    vertex that it first heads for. The second [column, view, step] has the cell's GLL points in the order of the walk.
    """
    places = lattice(dimension, 3)
    landmarks = np.zeros((len(places), 8, 2), np.int64)
    points = np.zeros((len(places), 8, (degree - 1) ** dimension), np.int64)
    for column, place in enumerate(places):
        free = list(np.flatnonzero(place == 1))
        if not free:
            landmarks[column], points[column] = column, flatten(place // 2 * degree, degree + 1)
            continue
        orders = [free, free[::-1]] if len(free) == 2 else [free]
        steps = lattice(len(free), degree - 1) + 1
        for view, (axes, flips) in enumerate(product(orders, product((0, 1), repeat=len(free)))):
            ends = np.tile(place, (2, 1))
            walk = np.tile(place // 2 * degree, (len(steps), 1))
            ends[:, axes] = 2 * np.array(flips)
            ends[1, axes[0]] = 2 - ends[0, axes[0]]
            walk[:, axes] = np.where(flips, degree - steps, steps)
            landmarks[column, view], points[column, view, : len(steps)] = flatten(ends, 3), flatten(walk, degree + 1)
    return landmarks, points


@compiled
def _survey(
    entities: Array,
    own: Array,
    columns: Array,
    column_sizes: Array,
    landmarks: Array,
    facts: Array,
    views: Array,
    seen: Array,
    sizes: Array,
) -> int:
    """List the entities and their sizes in `seen` and `sizes` as they are met, fill `views`, and return the count.

    Each entity's row of `facts` gets its first patch, its last patch and its two landmarks. An entity of a coarser
    cell has that cell's vertices as its landmarks, and any other has the cell's `own`.
    """
    used = 0
    for patch in range(entities.shape[0]):
        for place in range(len(columns)):
            column = columns[place]
            for lane in range(entities.shape[1]):
                entity = entities[patch, lane, column]
                vertices = own if own[patch, lane, column] == entity else entities
                view = 0
                if facts[entity, 0] < 0:
                    facts[entity, 0] = patch
                    facts[entity, 2] = vertices[patch, lane, landmarks[column, 0, 0]]
                    facts[entity, 3] = vertices[patch, lane, landmarks[column, 0, 1]]
                    seen[used], sizes[used] = entity, column_sizes[column]
                    used += 1
                facts[entity, 1] = patch
                while view < 7 and (
                    vertices[patch, lane, landmarks[column, view, 0]] != facts[entity, 2]
                    or vertices[patch, lane, landmarks[column, view, 1]] != facts[entity, 3]
                ):
                    view += 1
                views[patch, lane, column] = view
    return used


@compiled
def _spread(starts: Array, views: Array, sizes: Array, points: Array, nodes: Array) -> None:
    for patch in range(starts.shape[0]):
        for lane in range(starts.shape[1]):
            for column in range(starts.shape[2]):
                start, view = starts[patch, lane, column], views[patch, lane, column]
                for n in range(sizes[column]):
                    nodes[patch, lane, np.uint64(points[column, view, n])] = start + n

"""Index tables of the patch kernel, and the plans that assemble forces at the nodes that patches share."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from sem.arrays import Array, in_pieces, offsets
from sem.backends.interface import Operator
from sem.compiling import compiled
from sem.mesh.lattice import corner_points
from sem.space.numbering import ALIGNMENT, Numbering, entity_sizes, spread, visiting_order

WARP = 32
WORTH_TUNING = 256
"""A table that more patches than this share is worth the time to arrange for the banks of shared memory."""
PATCH = np.dtype(
    [
        ("inner_start", "i4"),
        ("inner_count", "i4"),
        ("shared_start", "u4"),
        ("shared_count", "i4"),
        ("first_row", "i8"),
        ("table", "i4"),
        ("rows", "u2"),
        ("layout", "u2"),
    ]
)
"""The layout of `Patch` in patches.cu."""


@dataclass(frozen=True, eq=False)
class Tables:
    descriptors: Array
    shared_nodes: Array
    """The shared nodes of each patch, one patch after the other."""
    local_nodes: Array
    """The node numbers within a patch, as [table, GLL point * lanes + lane]. Equal topologies share a table."""

    @property
    def max_nodes(self) -> int:
        return int(self.local_nodes.max()) + 1

    def packed(self, node_room: int) -> Array:
        """Return the tables as the kernel reads them, [table, word].

        A node's first force goes to the node's own place, and any further ones to a run behind all the nodes.
        """
        count, slots = self.local_nodes.shape
        words = np.empty((count, slots + node_room), np.uint32)

        def pack(piece: slice) -> None:
            nodes = self.local_nodes[piece]
            order = np.argsort(nodes, axis=1, kind="stable")
            ordered = np.take_along_axis(nodes, order, 1)
            behind = nodes.max(axis=1, keepdims=True) + 1
            behind = -(-behind // ALIGNMENT) * ALIGNMENT
            further = np.diff(ordered, axis=1, prepend=-1) == 0
            places = np.where(further, behind + np.cumsum(further, axis=1) - 1, ordered)
            np.put_along_axis(words[piece], order, places << 16 | ordered, 1)
            cells = (np.arange(len(nodes))[:, None] * node_room + ordered)[further]
            counts = np.bincount(cells, minlength=len(nodes) * node_room).reshape(-1, node_room)
            ends = behind + np.cumsum(counts, axis=1)
            words[piece, slots:] = ends << 16 | (ends - counts)

        in_pieces(pack, count, 128)
        return words


def build_tables(operator: Operator) -> Tables:
    numbering = operator.numbering
    dimension = numbering.dimension
    degree = numbering.degree
    count = len(numbering.entities)
    local_starts = np.empty(numbering.entities.shape, np.int16)
    shared_counts = np.empty(count, np.int64)
    columns = visiting_order(dimension), entity_sizes(dimension, degree)

    def localise(piece: slice) -> Array:
        entities = numbering.entities[piece]
        shared_node = np.empty(numbering.ibool[piece].size, np.int32)
        room = 4 << (entities[0].size - 1).bit_length()
        scratch = np.full((2, room, 3), -1, np.int32), np.empty((entities[0].size, 4), np.int32)
        inner = numbering.inner_starts[piece.start : piece.stop + 1], numbering.shared_start
        outputs = local_starts[piece], shared_counts[piece], shared_node
        used = _localise(entities, numbering.starts, numbering.groups, *inner, *columns, *scratch, *outputs)
        return shared_node[:used].copy()

    shared_nodes = np.concatenate(in_pieces(localise, count, 512))
    known: dict[bytes, int] = {}
    models = [known.setdefault(local_starts[n].tobytes() + numbering.views[n].tobytes(), n) for n in range(count)]
    distinct, table = np.unique(models, return_inverse=True)
    local_nodes = spread(local_starts[distinct].astype(np.int32), numbering.views[distinct], dimension, degree)
    fields = (
        numbering.inner_starts[:-1],
        numbering.inner_counts,
        offsets(shared_counts)[:-1],
        shared_counts,
        operator.first_rows[:-1],
        table,
        np.diff(operator.first_rows),
        operator.layouts,
    )
    local_nodes = local_nodes.swapaxes(1, 2).astype(np.int16, order="C").reshape(len(distinct), -1)
    for index in np.flatnonzero(np.bincount(table) > max(WORTH_TUNING, count / 50)):
        users = np.flatnonzero(table == index)
        base = numbering.inner_starts[users[0] + 1] - numbering.inner_starts[users[0]]
        places = _avoid_bank_conflicts(
            local_nodes[index], base, len(numbering.entities[0]) * (degree + 1) ** (dimension - 1)
        )
        local_nodes[index] = places[local_nodes[index]]
        _reorder(shared_nodes, fields[2][users], np.argsort(places[base:]))
    return Tables(np.rec.fromarrays(list(fields), PATCH), shared_nodes, local_nodes)


def _avoid_bank_conflicts(nodes: Array, shared_base: int, columns: int) -> Array:
    """Return a new place for each of a table's nodes, such that a warp's nodes tend to lie in different banks.

    Only shared nodes move, and only within their own run of 32, so that their loads from memory coalesce as before.
    """
    slots = np.arange(len(nodes))
    places = np.arange(nodes.max() + 1)
    reads = slots // columns * columns + slots % columns // WARP
    touched = np.zeros((len(places), reads.max() + 1))
    touched[nodes, reads] = 1
    touched = touched[:, touched.any(axis=0)]
    load = touched.T @ np.eye(WARP)[places % WARP]  # [read, bank]
    for start in [*range(shared_base, len(places), WARP)] * 3:
        run = slice(start, start + WARP)
        banks = np.eye(WARP)[: len(places[run])]
        load -= touched[run].T @ banks[places[run] - start]
        free = np.ones(len(banks), bool)
        for node in start + np.argsort(-touched[run].sum(axis=1), kind="stable"):
            cost = touched[node] @ 4 ** load[:, : len(banks)]
            bank = np.where(free, cost, np.inf).argmin()
            places[node], free[bank] = start + bank, False
            load[:, bank] += touched[node]
    return places


def _reorder(shared_nodes: Array, starts: Array, order: Array) -> None:
    def reorder(piece: slice) -> None:
        shared_nodes[starts[piece, None] + np.arange(len(order))] = shared_nodes[starts[piece, None] + order]

    in_pieces(reorder, len(starts), 512)


def pack_halves(halves: Array) -> Array:
    """Return the words [..., axis] of `HangingLines` in hanging_nodes.cuh, from `halves` [..., axis, class of line]."""
    words = np.zeros(halves.shape[:-1], np.uint32)
    for line_class in range(halves.shape[-1]):
        words |= (halves[..., line_class] & 3).astype(np.uint32) << 2 * line_class
    return words


def colour_patches(operator: Operator) -> Array:
    """Return a colour for each patch, such that no two of one colour share a vertex, and so any node."""
    entities = operator.numbering.entities
    vertices = np.ascontiguousarray(entities[:, :, corner_points(operator.numbering.dimension, 3)]).reshape(
        len(entities), -1
    )
    colours = np.full(len(entities), -1)
    order = np.argsort(operator.patches.parity, kind="stable")
    first = 0
    while len(order):  # a pass hands out 63 colours
        _colour(vertices, order, first, np.zeros(vertices.max() + 1, np.int64), colours)
        order = order[colours[order] < 0]
        first = first + 63
    return colours


def partial_force_lists(tables: Tables, numbering: Numbering) -> tuple[Array, Array]:
    """For segmented assembly, return where each shared node's forces start, and their places in `shared_nodes`."""
    total = len(tables.shared_nodes)
    nodes = numbering.node_count - numbering.shared_start
    entries = np.arange(total, dtype=np.uint32), tables.shared_nodes - np.int32(numbering.shared_start), [0, total]
    # Transposing a sparse matrix is a counting sort.
    by_node = csr_array(entries, shape=(1, nodes)).tocsc()
    return by_node.indptr.astype(np.uint32), by_node.data


@compiled
def _colour(vertices: Array, order: Array, first: int, taken: Array, colours: Array) -> None:
    for n in range(len(order)):
        patch = order[n]
        near = 0
        colour = 0
        for corner in range(vertices.shape[1]):
            near |= taken[vertices[patch, corner]]
        while near >> colour & 1:
            colour += 1
        if colour < 63:
            colours[patch] = first + colour
            for corner in range(vertices.shape[1]):
                taken[vertices[patch, corner]] |= 1 << colour


@compiled
def _localise(
    entities: Array,
    starts: Array,
    groups: Array,
    inner_starts: Array,
    shared_start: int,
    columns: Array,
    sizes: Array,
    known: Array,
    met: Array,
    local_starts: Array,
    shared_counts: Array,
    shared_node: Array,
) -> int:
    """Number each patch's nodes: inner ones as in memory, then shared ones, group by group as they are met.

    A group is contiguous in memory, so the kernel's loads coalesce. `known` is two hash tables of (patch, key, value),
    for entities and for groups. A row of `met` is (first node, size, group's slot, place in the group).
    """
    used = 0
    mask = known.shape[1] - 1
    for patch in range(len(entities)):
        count = 0
        for place in range(len(columns)):
            column = columns[place]
            for lane in range(entities.shape[1]):
                entity = entities[patch, lane, column]
                local_starts[patch, lane, column] = starts[entity] - inner_starts[patch]
                if starts[entity] < shared_start:
                    continue
                slot = entity * 40503 >> 4 & mask
                while known[0, slot, 0] == patch and known[0, slot, 1] != entity:
                    slot = slot + 1 & mask
                if known[0, slot, 0] != patch:
                    group = groups[entity] & mask
                    while known[1, group, 0] == patch and known[1, group, 1] != groups[entity]:
                        group = group + 1 & mask
                    if known[1, group, 0] != patch:
                        known[1, group, 0], known[1, group, 1], known[1, group, 2] = patch, groups[entity], 0
                    known[0, slot, 0], known[0, slot, 1], known[0, slot, 2] = patch, entity, count
                    met[count, 0], met[count, 1], met[count, 2] = starts[entity], sizes[column], group
                    met[count, 3] = known[1, group, 2]
                    known[1, group, 2] += sizes[column]
                    count += 1
                local_starts[patch, lane, column] = -1 - known[0, slot, 2]
        total = 0
        for n in range(count):
            group = met[n, 2]
            if met[n, 3] == 0:  # the group's size gives way to its start
                known[1, group, 2], total = total, total + known[1, group, 2]
            met[n, 3] += known[1, group, 2]
            for node in range(met[n, 1]):
                shared_node[used + met[n, 3] + node] = met[n, 0] + node
        shared_counts[patch] = total
        used += total
        for lane in range(entities.shape[1]):
            for column in range(entities.shape[2]):
                if local_starts[patch, lane, column] < 0:
                    behind = met[-1 - local_starts[patch, lane, column], 3]
                    local_starts[patch, lane, column] = inner_starts[patch + 1] - inner_starts[patch] + behind
    return used

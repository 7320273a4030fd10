"""Join the pieces in which parallel programs save a mesh."""

from collections.abc import Sequence

import numpy as np

from sem.arrays import Array, first_equal_rows
from sem.input_files import FileError
from sem.io.meshes.contents import CellBlock, MeshContents, require_finite, with_three_axes
from sem.io.meshes.numbers import without_repeats
from sem.mesh.faces import first_equal_faces


def join_pieces(pieces: Sequence[MeshContents]) -> MeshContents:
    """Join the pieces, merging points at exactly the same place, and elements with the same nodes.

    Neighbouring pieces repeat each other's outer elements, and FEniCS lists elements again to give them tags.
    """
    if not pieces:
        raise FileError("holds no mesh")
    if len(pieces) == 1:
        return pieces[0]
    points = np.concatenate([with_three_axes(piece.points) for piece in pieces])
    require_finite(points)
    kept_points, point_places = without_repeats(first_equal_rows(points))

    # For each kind of element, gather each block's nodes and its elements' numbers, counted through all pieces.
    kinds: dict[tuple[str, int], list[tuple[Array, Array]]] = {}
    element_sets = []
    node_sets = []
    count = 0
    for piece in pieces:
        own_places, point_places = np.split(point_places, [len(piece.points)])  # the rest are for the later pieces
        element_sets += [(name, count + members) for name, members in piece.element_sets]
        node_sets += [(name, own_places[members]) for name, members in piece.node_sets]
        for block in piece.blocks:
            part = own_places[block.nodes], count + np.arange(len(block.nodes))
            kinds.setdefault((block.shape, block.nodes.shape[1]), []).append(part)
            count += len(block.nodes)

    blocks = []
    element_places = np.empty(count, np.int64)
    count = 0
    for (shape, _), parts in kinds.items():
        nodes, numbers = map(np.concatenate, zip(*parts, strict=True))
        kept, places = without_repeats(first_equal_faces(nodes if nodes.size else numbers[:, None]))
        blocks.append(CellBlock(shape, nodes[kept]))
        element_places[numbers] = count + places
        count += len(blocks[-1].nodes)
    element_sets = [(name, element_places[members]) for name, members in element_sets]
    return MeshContents(points[kept_points], blocks, pieces[0].node_order, element_sets, node_sets=node_sets)

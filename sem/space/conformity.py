"""Refuse meshes whose cells meet neither face to face nor two to one. They would run, with hidden free surfaces."""

from dataclasses import replace
from functools import cache

import numpy as np

from sem.arrays import Array, in_pieces, ranges
from sem.errors import InputError
from sem.mesh.hanging import HIGH, LOW
from sem.mesh.lattice import corner_points, lattice
from sem.mesh.mesh import Mesh, format_position
from sem.mesh.surface import OuterSurface, build_surface, connected_parts, dot, face_rings
from sem.mesh.topology import Topology, face_columns
from sem.space.cell_maps import cells_at_once, cofactors, evaluate, local_nodes
from sem.space.location import locate

# A gap counts as rounding if it is below both of these fractions, of a cell's length and of its thickness.
GAP_BY_LENGTH = 2e-3
GAP_BY_THICKNESS = 0.1
# These are bounds on the cosine between two directions: nearly opposite, nearly perpendicular, and sharply bent.
OPPOSED = -np.cos(np.radians(15))
GRAZING = np.sin(np.radians(15))
RIDGE = np.cos(np.radians(45))

MERGE = "Merge coincident nodes in the mesher (Gmsh: Coherence; Cubit: imprint all, merge all)"
REMESH = "Mesh the blocks together so that elements meet face to face (Gmsh: BooleanFragments; Cubit: imprint, merge)"


def check_conforming(mesh: Mesh, topology: Topology) -> None:
    """Raise InputError unless the cells, all with a positive Jacobian, make one body with no cracks or overlaps."""
    face_to_face = replace(topology.untied, neighbours=topology.equal_neighbours())
    _check_sides(mesh, face_to_face)
    if mesh.order > 1:
        _check_curved_faces(mesh, face_to_face)
    surface = build_surface(mesh, topology)
    sizes, smallest = _pieces(topology, surface)
    _check_contact(mesh, surface, len(sizes))
    _check_slits(mesh, surface)
    if len(sizes) > 1:
        raise InputError(
            f"{mesh.name}: the mesh is in {len(sizes)} pieces that share no face, so waves cannot pass between them. "
            f"The smallest has {sizes.min()} of the {len(mesh.cells)} elements, among them "
            f"{mesh.describe_cell(smallest)}. Join the pieces in the mesher, or remove the stray ones."
        )


def check_hanging_media(mesh: Mesh, topology: Topology, fluid: Array) -> None:
    """Refuse a boundary, or a fluid-solid interface, that ends in the middle of a coarser cell's face or edge."""
    if topology.conforming:
        return
    ends = (topology.neighbours < 0) | (fluid[topology.neighbours] != fluid[:, None])
    in_middle = np.stack([(topology.halves == half).any(axis=2) for half in (HIGH, LOW)], axis=2)
    for cell in np.flatnonzero((ends & in_middle.reshape(ends.shape)).any(axis=1))[:1]:
        raise InputError(
            f"{mesh.name}: at {mesh.describe_cell(cell)}, a fluid or a solid ends halfway along a coarser element. "
            "Make the elements on both sides of that boundary equally fine."
        )


def _gap_tolerance(tangents: Array) -> Array:
    """Return the widest gap beside each cell that counts as rounding, from `tangents` [cell, reference axis, axis]."""
    normals = cofactors(tangents)
    # The thickness of a sheared cell is less than any of its edges.
    thickness = 2 * abs(dot(normals[:, 0], tangents[:, 0])) / np.sqrt(dot(normals, normals).max(axis=1))
    length = 2 * np.sqrt(dot(tangents, tangents).max(axis=1))
    return np.minimum(GAP_BY_LENGTH * length, GAP_BY_THICKNESS * thickness)


def _cell_tolerance(mesh: Mesh, cell: Array) -> Array:
    """Return the gap tolerance at the middle of each of the given cells."""
    middles = np.zeros((len(cell), mesh.dimension))
    return _gap_tolerance(evaluate(local_nodes(mesh, cell)[0], mesh.order, middles)[1])


def _winding(ring: Array) -> Array:
    """Return a truth value for each ring of point numbers [corner, ...], which flips if the ring is reversed.

    It does not depend on the corner at which a ring of four starts.
    """
    if len(ring) == 2:
        return ring[0] < ring[1]
    return (ring[0] < ring[2]) ^ (ring[1] < ring[3]) ^ (np.minimum(ring[0], ring[2]) < np.minimum(ring[1], ring[3]))


def _check_sides(mesh: Mesh, topology: Topology) -> None:
    """Refuse two cells on the same side of a face. Cells on opposite sides go round it in opposite directions."""
    rings = face_rings(mesh.dimension, mesh.order + 1)
    columns = face_columns(mesh.dimension)
    taken = np.zeros(2 * topology.entity_count, bool)

    def sides(piece: slice) -> Array:
        return 2 * topology.entities[piece].T[columns].astype(np.int64) + _winding(mesh.cells[piece].T[rings.T])

    in_pieces(lambda piece: taken.put(sides(piece), True), len(mesh.cells), cells_at_once(mesh))
    if np.count_nonzero(taken) == topology.neighbours.size:
        return
    lonely = in_pieces(lambda piece: ~taken[sides(piece).T ^ 1], len(mesh.cells), cells_at_once(mesh))
    cell, face = np.argwhere(np.vstack(lonely) & (topology.neighbours >= 0))[0]
    middle = mesh.points[mesh.cells[cell, rings[face]]].mean(axis=0)
    raise InputError(
        f"{mesh.name}: {mesh.describe_cell(cell)} and {mesh.describe_cell(topology.neighbours[cell, face])} lie on the "
        f"same side of the face that they share at {format_position(middle)}, so they overlap: "
        "one is a duplicate, or is folded over the other. Remove the duplicate, or remesh there."
    )


@cache
def _face_views(dimension: int, size: int) -> Array:
    """Return the lattice points of each face [face, corner, direction, point] in every order of walking over it.

    A walk starts at one corner of the face's ring, and heads forwards or backwards along the ring.
    """
    points = lattice(dimension, size)
    rings = points[face_rings(dimension, size)] // (size - 1)
    start = rings[:, :, None]
    ahead = np.stack([np.roll(rings, -1, axis=1), np.roll(rings, 1, axis=1)], axis=2) - start
    axes = np.stack([ahead, ahead[:, :, ::-1]][: dimension - 1], axis=3)
    return ((size - 1) * start[:, :, :, None] + lattice(dimension - 1, size) @ axes) @ size ** np.arange(dimension)


def _face_nodes(mesh: Mesh, cell: Array, face: Array) -> Array:
    """Return the mesh points [face, point] of the given faces, in an order that is the same from either cell.

    The order starts at the corner with the lowest number, and heads for the lower of its two neighbours.
    """
    ring = mesh.cells[cell[:, None], face_rings(mesh.dimension, mesh.order + 1)[face]]
    rows = np.arange(len(ring))
    start = ring.argmin(axis=1)
    backwards = ring[rows, start - 1] < ring[rows, (start + 1) % ring.shape[1]]
    return mesh.cells[cell[:, None], _face_views(mesh.dimension, mesh.order + 1)[face, start, backwards.astype(int)]]


def _check_curved_faces(mesh: Mesh, topology: Topology) -> None:
    """Refuse neighbours that share the corners of a face, but put its other nodes in different places."""
    columns = face_columns(mesh.dimension)

    def check(piece: slice) -> None:
        cell, face = np.nonzero(topology.neighbours[piece] > np.arange(piece.start, piece.stop)[:, None])
        cell += piece.start
        other = topology.neighbours[cell, face]
        shared = topology.entities[other[:, None], columns] == topology.entities[cell, columns[face]][:, None]
        ours = _face_nodes(mesh, cell, face)
        theirs = _face_nodes(mesh, other, shared.argmax(axis=1))
        rows = np.flatnonzero((ours != theirs).any(axis=1))
        ours, theirs = mesh.points[ours[rows]], mesh.points[theirs[rows]]
        gaps = np.linalg.norm(ours - theirs, axis=2)
        tolerances = np.minimum(_cell_tolerance(mesh, cell[rows]), _cell_tolerance(mesh, other[rows]))
        for row, node in np.argwhere(gaps > tolerances[:, None])[:1]:
            raise InputError(
                f"{mesh.name}: {mesh.describe_cell(cell[rows[row]])} and {mesh.describe_cell(other[rows[row]])} share "
                f"the corners of a face but curve it differently: a mid-side node is at "
                f"{format_position(ours[row, node])} in one and at {format_position(theirs[row, node])} in the other. "
                "Make neighbours share their mid-side nodes: merge the blocks before raising the mesh's order."
            )

    in_pieces(check, len(mesh.cells), cells_at_once(mesh))


def _pieces(topology: Topology, surface: OuterSurface) -> tuple[Array, int]:
    """Return the number of cells in each piece that shared faces hold together, and one cell of the smallest piece."""
    count = len(topology.neighbours)
    # Every piece has an outer shell, so the boundary alone clears nearly every sound mesh.
    if not surface.pinched and (surface.shells()[1] > 0).sum() == 1:
        return np.array([count]), 0
    labels = np.arange(count)
    for across in topology.neighbours.T:
        cell = np.flatnonzero(across >= 0)
        labels = connected_parts(labels.max() + 1, labels[cell], labels[across[cell]])[labels]
    sizes = np.bincount(labels)
    return sizes, int((labels == sizes.argmin()).argmax())


def _probe_points(mesh: Mesh, surface: OuterSurface) -> tuple[Array, Array]:
    """Choose where to test the boundary: at the middle of every face, and beside ridges, where blocks may barely touch.

    Return indices [probe] into the surface's faces, and the reference coordinates [probe, axis] in their cells.
    """
    face, adjacent = np.hstack([surface.joints, surface.joints[::-1]])
    bent = dot(surface.normals.take(face, axis=0), surface.normals.take(adjacent, axis=0)) < RIDGE
    face, adjacent = face[bent], adjacent[bent]
    convex = dot(surface.centres[adjacent] - surface.centres[face], surface.normals[face]) < 0
    face, adjacent = face[convex], adjacent[convex]
    rings = 2.0 * lattice(mesh.dimension, 2)[face_rings(mesh.dimension, 2)] - 1
    middles = rings.mean(axis=1)[surface.face]
    shared = (surface.corners[face, :, None] == surface.corners[adjacent, None]).any(axis=2)
    ridges = np.einsum("fc,fca->fa", shared / shared.sum(axis=1, keepdims=True), rings[surface.face[face]])
    beside = ridges + 0.04 * (middles[face] - ridges)
    return np.concatenate([np.arange(len(middles)), face]), np.vstack([middles, beside])


def _probes(mesh: Mesh, cell: Array, face: Array, reference: Array) -> Array:
    """Return the positions [probe, axis] that lie one gap tolerance outside the given points of faces."""

    def place(piece: slice) -> Array:
        nodes, origins = local_nodes(mesh, cell[piece])
        on_face, tangents = evaluate(nodes, mesh.order, reference[piece])
        axis, side = np.divmod(face[piece], 2)
        # Along the normal, a step from a sheared cell could land in its neighbour.
        across = tangents[np.arange(len(axis)), axis]
        steps = (2 * side - 1) * _gap_tolerance(tangents) / np.sqrt(dot(across, across))
        return origins + on_face + steps[:, None] * across

    return np.vstack(in_pieces(place, len(cell), cells_at_once(mesh)))


def _check_contact(mesh: Mesh, surface: OuterSurface, piece_count: int) -> None:
    """Refuse a mesh that has a cell just beyond one of its boundary faces, which is then no true boundary."""
    probed, reference = _probe_points(mesh, surface)
    probes = _probes(mesh, surface.cell[probed], surface.face[probed], reference)
    boundary_cells = surface.cell[np.diff(surface.cell, prepend=-1) > 0]
    hits = locate(Mesh(mesh.points, mesh.cells[boundary_cells]), probes)
    foreign = boundary_cells[hits.cell] != surface.cell[probed[hits.point]]
    faces, others = probed[hits.point[foreign]], boundary_cells[hits.cell[foreign]]
    if not len(faces):
        return

    face = faces[0]
    cell = surface.cell[faces[0]]
    other = others[0]
    ours = surface.corners[face]
    theirs = mesh.cells[other, corner_points(mesh.dimension, mesh.order + 1)]
    gaps = np.linalg.norm(mesh.points[ours, None] - mesh.points[theirs], axis=2).min(axis=1)
    unshared = ours[~np.isin(ours, theirs)]
    if len(unshared) and gaps.max() < 3 * _cell_tolerance(mesh, np.array([cell, other])).max():
        consequence = f"the mesh in {piece_count} pieces" if piece_count > 1 else "a crack inside the mesh"
        raise InputError(
            f"{mesh.name}: {mesh.describe_cell(cell)} and {mesh.describe_cell(other)} have coincident but distinct "
            f"nodes at {format_position(mesh.points[unshared[0]])}. Such nodes leave {consequence}, and "
            f"{len(np.unique(faces))} faces would act as free surfaces. {MERGE}."
        )
    raise InputError(_mismatch(mesh, cell, other, probes[hits.point[foreign][0]]))


def _check_slits(mesh: Mesh, surface: OuterSurface) -> None:
    """Refuse thin slits between boundary faces that look at each other.

    Hanging nodes on a curved interface stand off the coarse face, so a probe just beyond it may find no cell. But the
    finer faces still close on the coarse one at each of its corners.
    """
    width = surface.corners.shape[1]
    vertex = surface.corners.ravel()
    counts = np.bincount(vertex)
    sums = np.stack([np.bincount(vertex, component.repeat(width))[vertex] for component in surface.normals.T], axis=1)
    # Two opposed normals cancel in the sum round a vertex, which rules out nearly all vertices at once.
    slots = np.flatnonzero(np.sqrt(dot(sums, sums)) < counts[vertex] - 1.7)
    slots = slots[np.argsort(vertex[slots], kind="stable")]
    partners = counts[vertex[slots]]
    slot = slots.repeat(partners)
    partner_slot = slots[ranges(np.searchsorted(vertex[slots], vertex[slots]), partners)]
    normals = surface.normals[slot // width]
    opposed = dot(normals, surface.normals[partner_slot // width]) < OPPOSED
    # Faces that look away from each other bound a thin wedge of rock, not a slit.
    opposed &= dot(normals, surface.centres[partner_slot // width] - surface.centres[slot // width]) > 0
    facing = np.full(surface.corners.shape, -1)
    facing.put(slot[opposed], partner_slot[opposed] // width)
    for face in np.flatnonzero((facing >= 0).all(axis=1)):
        cell, other = surface.cell[[face, facing[face, 0]]]
        # The ragged rim of a stack of thin cells folds back on itself too, but there the cells graze their faces.
        outward = surface.centres[face] - mesh.points[mesh.cells[cell]].mean(axis=0)
        if outward @ surface.normals[face] > GRAZING * np.linalg.norm(outward):
            raise InputError(_mismatch(mesh, cell, other, surface.centres[face]))


def _mismatch(mesh: Mesh, cell: int, other: int, position: Array) -> str:
    """Return the message for two cells that touch or overlap without sharing a face."""
    return (
        f"{mesh.name}: {mesh.describe_cell(cell)} lies against or overlaps {mesh.describe_cell(other)} near "
        f"{format_position(position)}, but their faces do not match (hanging nodes off the middles of edges and faces, "
        f"or blocks meshed apart) and would act as free surfaces inside the mesh. {REMESH}."
    )

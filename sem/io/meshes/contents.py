"""What a mesh file holds, whatever its format, and how that becomes a `Mesh`."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from sem.arrays import Array, offsets
from sem.input_files import FileError
from sem.io.meshes.cells import DIMENSIONS, corners_in_lattice_order, to_lattice
from sem.io.meshes.numbers import NumberStream
from sem.mesh.faces import distinct_faces, face_corners, faces_within
from sem.mesh.mesh import Mesh, format_position

NO_SIDE = -1
"""In a side set, this means that the element is itself the face."""
FARTHEST = 1e12
"""A coordinate beyond this many metres is damage, or a mark for a missing value."""
_USABLE = ("4-node quad", "8-node quad", "9-node quad", "8-node hexahedron", "20-node hexahedron", "27-node hexahedron")


@dataclass(frozen=True, eq=False)
class CellBlock:
    """Elements of one kind, which may be the mesh's cells, their faces, or of a still lower dimension."""

    shape: str
    nodes: Array
    """The nodes [element, node], as indices into the points, in the file's node order."""
    ids: Array | None = None
    """The file's own numbers for the elements, where it has any."""

    @classmethod
    def numbered(cls, shape: str, ids: Array, nodes: Array, known: NumberStream) -> "CellBlock":
        """Return the block of the elements `ids`, whose `nodes` [element, node] are among the `known` numbers."""
        return cls(shape, known.places(nodes, lambda row: f"element {ids[row]}"), ids)

    @property
    def dimension(self) -> int:
        return DIMENSIONS[self.shape]

    @property
    def kind(self) -> str:
        return f"{self.nodes.shape[1]}-node {self.shape}"


@dataclass(eq=False)
class MeshContents:
    """The points, elements and named sets that a reader found in a file.

    Sets count the elements from 0 through all blocks in order. Sets of the same name are joined.
    """

    points: Array
    blocks: list[CellBlock]
    node_order: str
    """The order in which the file lists a hexahedron's nodes, as one of the constants of `sem.io.meshes.cells`."""
    element_sets: list[tuple[str, Array]] = field(default_factory=list)
    side_sets: list[tuple[str, Array, Array]] = field(default_factory=list)
    """Each side set has its name, its elements, and the lattice face of each element or `NO_SIDE`."""
    node_sets: list[tuple[str, Array]] = field(default_factory=list)


def to_mesh(contents: MeshContents, name: str) -> Mesh:
    """Make a mesh whose cells are the elements of the highest dimension. The sets become regions and face groups."""
    require_finite(contents.points)
    dimension = _usable_dimension([block for block in contents.blocks if len(block.nodes)])
    blocks, cell_of = _of_dimension(contents, dimension)
    nodes = np.concatenate([block.nodes for block in blocks])
    points, cells = to_lattice(_in_plane(contents.points, nodes, dimension), nodes, contents.node_order)
    cell_sets = _joined([(group, _kept(cell_of[part])) for group, part in contents.element_sets])
    regions = {group: np.flatnonzero(np.bincount(members)) for group, members in cell_sets.items()}
    faces = _face_groups(contents, corners_in_lattice_order(nodes, dimension), cell_of, dimension)
    ids = [block.ids for block in blocks if block.ids is not None]
    return Mesh(points, cells, regions, faces, name, np.concatenate(ids) if len(ids) == len(blocks) else None)


def require_finite(points: Array) -> None:
    """Refuse points with a coordinate that is NaN, or at least `FARTHEST` from zero."""
    if not (near := np.abs(points) < FARTHEST).all():
        row = np.argmin(near.all(axis=1))
        raise FileError(f"node {row + 1} of {len(points)} is not at a finite position: {format_position(points[row])}")


def with_three_axes(points: Array) -> Array:
    """Return the points [point, axis] with zeros for the coordinates that they lack."""
    return np.pad(points, ((0, 0), (0, 3 - points.shape[1])))


def unusable_cells(counts: dict[str, int]) -> FileError:
    """Return the error for elements of unsupported types, given how many there are of each."""
    listed = " and ".join(f"{count} of type {kind}" for kind, count in counts.items())
    return FileError(
        f"has elements that cannot be used: {listed}. "
        "Mesh again with only hexahedra (8, 20 or 27 nodes) or, in 2-D, only quadrilaterals (4, 8 or 9 nodes); "
        "these are of order 1 or 2"
    )


def _usable_dimension(blocks: list[CellBlock]) -> int:
    """Return the mesh's dimension. Refuse cells and faces of unsupported kinds, and cells of mixed kinds."""
    dimension = max((block.dimension for block in blocks), default=0)
    if dimension < 2:
        raise FileError("has no volume or surface elements")
    for block_dimension in range(dimension, 1, -1):
        counts: Counter[str] = Counter()
        for block in blocks:
            if block.dimension == block_dimension:
                counts[block.kind] += len(block.nodes)
        if unusable := {kind: count for kind, count in counts.items() if kind not in _USABLE}:
            raise unusable_cells(unusable)
        if block_dimension == dimension and len(counts) > 1:
            raise FileError(f"mixes elements of type {' and '.join(counts)}; give them all the same number of nodes")
    return dimension


def _of_dimension(contents: MeshContents, dimension: int) -> tuple[list[CellBlock], Array]:
    """Return the blocks of one dimension, and each element's index among their elements, or -1 if it is in none."""
    sizes = [len(block.nodes) for block in contents.blocks]
    chosen = np.repeat([block.dimension == dimension for block in contents.blocks], sizes)
    blocks = [block for block in contents.blocks if block.dimension == dimension and len(block.nodes)]
    return blocks, np.where(chosen, offsets(chosen)[:-1], -1)


def _in_plane(points: Array, nodes: Array, dimension: int) -> Array:
    """Return the points as float64, without the constant coordinate of a 2-D mesh that was saved in 3-D."""
    if points.shape[1] < dimension:
        raise FileError(f"has {dimension}-D elements, but its nodes have {points.shape[1]} coordinates")
    if points.shape[1] > dimension:
        extents = np.ptp(points[nodes.ravel()].astype(np.float64), axis=0)
        flat = [axis for axis in (2, 1) if extents[axis] <= 1e-9 * extents.max()]
        if not flat:
            raise FileError(
                "has only surface elements, and they lie in neither an x-y nor an x-z plane. "
                "If the mesh is 3-D, save its volume elements too (in Gmsh, define a Physical Volume)"
            )
        points = np.delete(points, flat[0], axis=1)
    return np.ascontiguousarray(points, np.float64)


def _face_groups(contents: MeshContents, corners: Array, cell_of: Array, dimension: int) -> dict[str, Array]:
    """Return the corners [face, corner] of each face group, from sets of face elements, side sets and node sets.

    A node set that has the name of another group but gives other faces is called `NAME:nodes`.
    """
    blocks, face_of = _of_dimension(contents, dimension - 1)
    width = 2 ** (dimension - 1)
    listed = np.concatenate([corners[:0, :width], *(block.nodes[:, :width] for block in blocks)])
    parts = [(name, listed[_kept(face_of[elements])]) for name, elements in contents.element_sets]
    for name, elements, sides in contents.side_sets:
        of_cells = (cell_of[elements] >= 0) & (sides != NO_SIDE)
        parts.append((name, face_corners(corners, cell_of[elements[of_cells]], sides[of_cells])))
        parts.append((name, listed[_kept(face_of[elements[sides == NO_SIDE]])]))
    groups = {name: distinct_faces(faces) for name, faces in _joined(parts).items()}
    for name, points in _joined(contents.node_sets).items():
        faces = distinct_faces(face_corners(corners, *faces_within(corners, points)))
        if name not in groups:
            groups[name] = faces
        elif not len(faces) == len(groups[name]) == len(distinct_faces(np.vstack([faces, groups[name]]))):
            groups[f"{name}:nodes"] = faces
    return {name: faces.astype(np.int32) for name, faces in groups.items() if len(faces)}


def _kept(places: Array) -> Array:
    return places[places >= 0]


def _joined(sets: list[tuple[str, Array]]) -> dict[str, Array]:
    """Concatenate the sets that have the same name, and drop the empty ones."""
    parts: dict[str, list[Array]] = {}
    for name, members in sets:
        if len(members):
            parts.setdefault(name, []).append(members)
    return {name: np.concatenate(members) for name, members in parts.items()}

"""Which vertices, edges and faces the cells share. Only the search for hanging nodes looks at coordinates."""

from dataclasses import dataclass, replace

import numpy as np

from sem.arrays import Array
from sem.compiling import compiled
from sem.errors import InputError
from sem.mesh.hanging import find_contacts, tie
from sem.mesh.lattice import corner_points, face_points, flatten, lattice
from sem.mesh.mesh import Mesh
from sem.text import listed


@dataclass(frozen=True, eq=False)
class Topology:
    """The numbers of a mesh's *entities* (vertices, edges, faces and cell interiors), and each cell's neighbours."""

    entities: Array
    """The entities [cell, 3 ** dimension] of each cell, one for each point of a lattice of size 3.

    A vertex has the number of its mesh point; the other entities follow. Where a cell's nodes hang on a coarser
    cell, it has that cell's entities in place of its own; see `sem.mesh.hanging`.
    """
    entity_count: int
    neighbours: Array
    """The cell across each face, as an array [cell, face] that has -1 on the boundary.

    Across from a coarse face, it is one of the finer cells.
    """
    own_entities: Array
    """The entities where they really lie. On a conforming mesh, this is the same array as `entities`."""
    halves: Array
    """The half of a coarse line that each line of GLL points covers, as [cell, axis, class]: `LOW`, `HIGH` or 0."""

    @property
    def conforming(self) -> bool:
        """Whether no node hangs."""
        return self.entities is self.own_entities

    @property
    def untied(self) -> "Topology":
        """The topology in which hanging nodes are points of their own."""
        return replace(self, entities=self.own_entities)

    @property
    def vertices(self) -> Array:
        """The vertices [cell, corner] among `entities`. Two cells that share any node share one of these."""
        return self.entities[:, corner_points(self.halves.shape[1], 3)]

    def equal_neighbours(self) -> Array:
        """Return `neighbours`, with -1 wherever the cell across a face is finer or coarser."""
        if self.conforming:
            return self.neighbours
        faces = self.own_entities[:, face_columns(self.halves.shape[1])]
        return np.where(np.bincount(faces.ravel())[faces] == 2, self.neighbours, -1)

    @property
    def boundary(self) -> tuple[Array, ...]:
        """The cell and the face of every face that has no neighbour."""
        return np.nonzero(self.neighbours < 0)


def entity_ranks(dimension: int) -> Array:
    """Return the dimension of the entity in each column of `Topology.entities`: 0 for a vertex, 1 for an edge, etc."""
    return (lattice(dimension, 3) == 1).sum(axis=1)


def face_columns(dimension: int) -> Array:
    """Return the column of `Topology.entities` that holds each face."""
    points = face_points(dimension, 3)
    return points[:, points.shape[1] // 2]


def build_topology(mesh: Mesh) -> Topology:
    """Number the mesh's entities and find each cell's neighbours. Refuse a face that more than two cells share."""
    dimension = mesh.dimension
    corners = np.ascontiguousarray(mesh.corners, np.int32)
    places = lattice(dimension, 3)[:, None]
    ranks = entity_ranks(dimension)
    touches = ((places == 1) | (places == 2 * lattice(dimension, 2))).all(axis=2)
    entities = np.empty((len(corners), 3**dimension), np.int32)
    entities[:, flatten(2 * lattice(dimension, 2), 3)] = corners
    count = len(mesh.points)
    for rank in range(1, dimension):
        columns = np.flatnonzero(ranks == rank)
        spans = np.nonzero(touches[columns])[1].reshape(len(columns), -1).copy()
        room = len(corners) * len(columns)
        latest = np.full(len(mesh.points), -1, np.int32)
        count = _match(corners, spans, columns, count, entities, latest, np.empty((room + 1, 2**rank + 1), np.int32))
    entities[:, 3**dimension // 2] = count + np.arange(len(corners))
    neighbours = _neighbours(mesh, entities[:, face_columns(dimension)])
    tied = entities
    halves = np.zeros((len(corners), dimension, 3 ** (dimension - 1)), np.int8)
    if contacts := find_contacts(mesh, *np.nonzero(neighbours < 0)):
        tied, halves = tie(mesh, entities, contacts)
        neighbours[contacts.cells, contacts.faces] = contacts.coarse_cells
        neighbours[contacts.coarse_cells, contacts.coarse_faces] = contacts.cells
    return Topology(tied, count + len(corners), neighbours, entities, halves)


def _neighbours(mesh: Mesh, faces: Array) -> Array:
    """Return the cell across each face, or -1, from the faces' entity numbers [cell, face]."""
    flat = (faces - faces.min()).ravel()
    users = np.bincount(flat)[flat].reshape(faces.shape)
    if users.max() > 2:
        cells = np.flatnonzero((faces == faces.ravel()[users.argmax()]).any(axis=1))
        names = listed([mesh.describe_cell(cell) for cell in cells.tolist()])
        raise InputError(f"{mesh.name}: {len(cells)} elements share one face, so some overlap or repeat: {names}")
    owner = np.repeat(np.arange(len(faces)), faces.shape[1])
    # Subtracting a cell from the sum of the two cells at a face leaves its neighbour.
    other = np.bincount(flat, owner)[flat].astype(np.int64) - owner
    return np.where(users == 2, other.reshape(faces.shape), -1).astype(np.int32)


@compiled
def _match(
    corners: Array, spans: Array, columns: Array, first: int, entities: Array, latest: Array, known: Array
) -> int:
    """Number the distinct edges or faces from `first` on, by their sets of corners, and return the next free number.

    A row of `known` holds a set in rising order, and then the previous row with the same lowest corner. `latest` holds
    the last such row for each mesh point.
    """
    width = spans.shape[1]
    count = 0
    for cell in range(len(corners)):
        for span in range(len(spans)):
            for n in range(width):
                value = corners[cell, spans[span, n]]
                place = n
                while place > 0 and known[count, place - 1] > value:
                    known[count, place] = known[count, place - 1]
                    place -= 1
                known[count, place] = value
            row = latest[known[count, 0]]
            while row >= 0:
                same = 1
                while same < width and known[row, same] == known[count, same]:
                    same += 1
                if same == width:
                    break
                row = known[row, width]
            if row < 0:
                row = count
                known[row, width] = latest[known[row, 0]]
                latest[known[row, 0]] = row
                count += 1
            entities[cell, columns[span]] = first + row
    return first + count

"""Make a mesh from a ready ibool, which gives the global node at each GLL point of each element."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from sem.arrays import Array, in_pieces
from sem.input_files import FileError, naming
from sem.io.meshes.contents import require_finite
from sem.io.meshes.numbers import NumberStream
from sem.mesh.basis import gll_points, tensor_basis
from sem.mesh.faces import distinct_faces, find_faces
from sem.mesh.lattice import corner_points, lattice
from sem.mesh.mesh import Mesh

_SIZES = range(3, 10)


def mesh_from_ibool(
    ibool: ArrayLike,
    coordinates: ArrayLike,
    regions: Mapping[str, ArrayLike] | None = None,
    face_groups: Mapping[str, ArrayLike] | None = None,
    name: str = "the ibool mesh",
) -> Mesh:
    """Check `ibool` [element, k, j, i] against `coordinates` [node, axis], and make a mesh of its degree.

    A region lists elements, or is a mask over them. A face group is [face, corner] nodes. Both count from 0 or
    from 1, as `ibool` does.
    """
    with naming(name):
        given = _array(coordinates, "coordinates", "fiu")
        if given.ndim != 2 or given.shape[1] not in (2, 3):
            raise FileError(f"coordinates must have shape (nodes, 2) or (nodes, 3), not {given.shape}")
        points = np.array(given, np.float64, order="C")
        dimension = given.shape[1]
        require_finite(points)
        cells, size = _flattened(_array(ibool, "ibool"), dimension)
        base = _base(cells, len(points))
        cells = (cells - base).astype(np.int32)
        corners = cells[:, corner_points(dimension, size)]
        _require_distinct_nodes(cells, base)
        _require_conforming(cells, corners, size, len(points), base)
        members = {group: _region(group, listed, len(cells), base) for group, listed in (regions or {}).items()}
        faces = {group: _faces(group, listed, corners, base) for group, listed in (face_groups or {}).items()}
    if _straight(points, cells, size, single=given.dtype.kind == "f" and given.itemsize < 8):
        kept = np.unique(corners)
        points = points[kept]
        cells = np.searchsorted(kept, corners).astype(np.int32)
        faces = {group: np.searchsorted(kept, nodes).astype(np.int32) for group, nodes in faces.items()}
    return Mesh(points, cells, _filled(members), _filled(faces), name, base + np.arange(len(cells)), size - 1)


def _filled(groups: dict[str, Array]) -> dict[str, Array]:
    return {name: members for name, members in groups.items() if len(members)}


def _array(values: ArrayLike, what: str, kinds: str = "iu") -> Array:
    """Return `values` as an array, and refuse it unless its NumPy kind of number is among `kinds`."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise FileError(f"{what} has rows of different lengths") from None
    if array.size and array.dtype.kind not in kinds:
        raise FileError(f"{what} must hold {'real numbers' if 'f' in kinds else 'integers'}, not {array.dtype}")
    return array


def _flattened(ibool: Array, dimension: int) -> tuple[Array, int]:
    """Return the ibool as [element, GLL point], and the number of GLL points along an edge."""
    for size in _SIZES:
        if ibool.shape[1:] in ((size,) * dimension, (size**dimension,)) and len(ibool):
            return ibool.reshape(len(ibool), -1), size
    raise FileError(
        f"for {dimension}-D coordinates, ibool must have shape (elements{', N' * dimension}) or "
        f"(elements, N**{dimension}), with N from {_SIZES[0]} to {_SIZES[-1]}, not {ibool.shape}"
    )


def _base(cells: Array, node_count: int) -> int:
    """Return whether the ibool counts from 0 or from 1. Every node must be used, so there is never a doubt."""
    low, high = int(cells.min()), int(cells.max())
    base = int(low > 0)
    if low < 0 or high >= node_count + base:
        raise FileError(f"ibool runs from {low} to {high}, but there are coordinates for {node_count} nodes")
    used = np.zeros(node_count + base, bool)
    used[cells] = True
    if len(unused := np.flatnonzero(~used[base:])):
        raise FileError(
            f"no element uses {len(unused)} of the {node_count} nodes, first node {unused[0] + base} "
            f"(counting from {base})"
        )
    return base


def _require_distinct_nodes(cells: Array, base: int) -> None:
    ordered = np.sort(cells, axis=1)
    for cell, place in np.argwhere(ordered[:, 1:] == ordered[:, :-1])[:1]:
        raise FileError(f"element {cell + base} lists node {ordered[cell, place] + base} more than once")


def _require_conforming(cells: Array, corners: Array, size: int, node_count: int, base: int) -> None:
    """Refuse the ibool unless two elements list the same node exactly where their shared corners put the same point.

    Each corner node gets a random 64-bit key, which is interpolated over the lattice in exact integer arithmetic. A
    point on an edge or face then has the same key from every element around it, however they are rotated.
    """
    dimension = corners.shape[1].bit_length() - 1
    steps = lattice(dimension, size)
    weights = np.where(lattice(dimension, 2)[:, None], steps, size - 1 - steps).prod(axis=2).astype(np.uint64)

    def describe(entry: int) -> str:
        cell, point = divmod(entry, len(steps))
        place = ", ".join(f"{letter}={step + base}" for letter, step in zip("ijk", steps[point], strict=False))
        return f"element {cell + base} at ({place})"

    nodes = cells.ravel()
    # Unrelated keys can be equal by chance, but not in two draws.
    for seed in (0, 1):
        corner_keys = np.random.default_rng(seed).integers(2**64, size=node_count, dtype=np.uint64)[corners]
        keys = (corner_keys @ weights).ravel()
        node_keys = np.empty(node_count, np.uint64)
        node_keys[nodes] = keys
        if len(wrong := np.flatnonzero(node_keys[nodes] != keys)):
            one = wrong[0]
            other = np.argmax((nodes == nodes[one]) & (keys != keys[one]))
            raise FileError(
                f"ibool does not conform: node {nodes[one] + base} is in {describe(one)} and in "
                f"{describe(int(other))}, but by their corners these are different points"
            )
        node_keys.sort()
        if not len(repeated := node_keys[1:][node_keys[1:] == node_keys[:-1]]):
            return
    entries = np.flatnonzero(keys == repeated[0])
    one = entries[0]
    other = entries[np.argmax(nodes[entries] != nodes[one])]
    raise FileError(
        f"ibool does not conform: by their corners, {describe(one)} and {describe(int(other))} are the same point, "
        f"but they have nodes {nodes[one] + base} and {nodes[other] + base}"
    )


def _region(name: str, listed: ArrayLike, cell_count: int, base: int) -> Array:
    """Return a region's cells, counted from 0, from a list of element numbers or from a mask."""
    members = _array(listed, f"region {name}", "iub").ravel()
    if members.dtype != bool:
        return np.unique(NumberStream.counting(cell_count, "element", base).places(members, f"region {name}"))
    if len(members) != cell_count:
        raise FileError(f"region {name} is a mask of {len(members)} values, but there are {cell_count} elements")
    return np.flatnonzero(members)


def _faces(name: str, listed: ArrayLike, corners: Array, base: int) -> Array:
    """Return a face group's distinct faces [face, corner], with nodes counted from 0. Each must be a cell's face."""
    given = _array(listed, f"face group {name}")
    width = corners.shape[1] // 2
    if given.size and given.shape[1:] != (width,):
        raise FileError(f"face group {name} must have shape (faces, {width}), not {given.shape}")
    faces = given.reshape(-1, width).astype(np.int64) - base
    for row in np.flatnonzero(find_faces(corners, faces)[0] < 0)[:1]:
        raise FileError(f"face group {name}: nodes {given[row].tolist()} are not the corners of an element's face")
    return distinct_faces(faces).astype(np.int32)


def _straight(points: Array, cells: Array, size: int, single: bool) -> bool:
    """Return whether the corners alone give every node, to the round-off of coordinates as large as these.

    `single` says that the coordinates were given in single precision.
    """
    dimension = points.shape[1]
    blend = tensor_basis(1, gll_points(size - 1)[lattice(dimension, size)])
    precision = 2 * np.finfo(np.float32).eps if single else 32 * np.finfo(np.float64).eps
    largest = np.abs(points).max(axis=0)
    tolerance = precision * np.maximum(largest, np.ptp(points, axis=0).max())

    def straight(piece: slice) -> bool:
        nodes = points[cells[piece]]
        return bool((np.abs(blend @ nodes[:, corner_points(dimension, size)] - nodes) <= tolerance).all())

    return all(in_pieces(straight, len(cells), 1024))

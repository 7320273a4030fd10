"""Read the Gmsh formats 2.2, 4.1 and 4.2, as text or binary.

meshio is not used here: it drops element numbers, an entity's second unnamed group and one of two groups that share a
name, and it reads a node number of 0 as the last node.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sem.arrays import Array, first_equal_rows
from sem.input_files import FileError, read_bytes
from sem.io.meshes.cells import DIMENSIONS, GMSH
from sem.io.meshes.contents import CellBlock, MeshContents
from sem.io.meshes.gmsh_sections import BinaryNumbers, GmshSection, SectionNumbers, TextNumbers, split_sections
from sem.io.meshes.numbers import NumberStream, members_by_value, without_repeats

_NODES_BY_TYPE = {
    "vertex": {15: 1},
    "line": {1: 2, 8: 3, 26: 4, 27: 5},
    "triangle": {2: 3, 9: 6, 20: 9, 21: 10, 22: 12, 23: 15},
    "quad": {3: 4, 10: 9, 16: 8, 36: 16, 37: 25},
    "tetra": {4: 4, 11: 10, 29: 20, 30: 35},
    "hexahedron": {5: 8, 12: 27, 17: 20, 92: 64, 93: 125},
    "wedge": {6: 6, 13: 18, 18: 15},
    "pyramid": {7: 5, 14: 14, 19: 13},
}
_TYPES = {number: (shape, count) for shape, types in _NODES_BY_TYPE.items() for number, count in types.items()}


@dataclass(frozen=True, eq=False)
class _Elements:
    """Elements of one type, with the file's numbers for them and for their nodes [element, node]."""

    shape: str
    ids: Array
    nodes: Array
    groups: dict[int, Array]
    """The rows of `nodes` that belong to each physical group, by the group's number."""


def read_gmsh(path: Path) -> MeshContents:
    sections = _sections(read_bytes(path))
    version, size_bytes = _format(sections["MeshFormat"])
    if version > 4:
        numbers, points = _nodes_4(_numbers(sections["Nodes"], size_bytes, float))
        entities = {}
        if "Entities" in sections:
            entities = _entities(_numbers(sections["Entities"], size_bytes, float), version)
        parts = _elements_4(_numbers(sections["Elements"], size_bytes, int), entities)
    elif size_bytes:
        numbers, points = _binary_nodes_2(BinaryNumbers(sections["Nodes"], size_bytes))
        parts = _binary_elements_2(BinaryNumbers(sections["Elements"], size_bytes))
    else:
        rows = sections["Nodes"].rows(float).after_count()
        points = rows.table(4)[:, 1:]
        numbers = rows.ids()
        parts = _text_elements_2(sections["Elements"])
    names = _physical_names(sections["PhysicalNames"]) if "PhysicalNames" in sections else {}
    nodes = NumberStream(numbers, "node")
    contents = MeshContents(points, [], GMSH)
    first = 0
    for part in parts:
        contents.blocks.append(CellBlock.numbered(part.shape, part.ids, part.nodes, nodes))
        for group, members in part.groups.items():
            contents.element_sets.append((names.get((DIMENSIONS[part.shape], group)) or str(group), first + members))
        first += len(part.ids)
    return contents


def _sections(data: bytes) -> dict[str, GmshSection]:
    sections: dict[str, GmshSection] = {}
    for section in split_sections(data):
        if section.name in sections and section.name in ("Nodes", "Elements"):
            raise FileError(f"has more than one ${section.name} section; open it in Gmsh and save it again")
        sections[section.name] = section
    if "MeshFormat" not in sections:
        raise FileError("has no $MeshFormat section, so it is not a Gmsh mesh of format 2.2, 4.1 or 4.2")
    if "PartitionedEntities" in sections:
        raise FileError("is partitioned; save it from Gmsh without partitions")
    for name in ("Nodes", "Elements"):
        if name not in sections:
            raise FileError(f"has no ${name} section, so the file is cut short or holds no mesh")
    return sections


def _format(section: GmshSection) -> tuple[float, int]:
    """Return the format's version, and the number of bytes in a binary size, which is 0 for a text file."""
    match = re.match(r"\s*(2(?:\.\d)?|4\.[12])\s+([01])\s+([48])[ \t\r]*\n", section.text)
    if not match:
        first_line = section.text.strip().partition("\n")[0][:30].strip()
        raise FileError(f"$MeshFormat is {first_line!r}; save the mesh from Gmsh in format 4.2, 4.1 or 2.2")
    binary = match[2] == "1"
    if binary and not section.text.startswith("\x01\0\0\0", match.end()):
        raise FileError("is binary but not little-endian; save it from Gmsh as text")
    return float(match[1]), int(match[3]) if binary else 0


def _numbers(section: GmshSection, size_bytes: int, dtype: type[int] | type[float]) -> SectionNumbers:
    return BinaryNumbers(section, size_bytes) if size_bytes else TextNumbers(section, dtype)


def _physical_names(section: GmshSection) -> dict[tuple[int, int], str]:
    """Return the name of each physical group, by its dimension and number."""
    lines = [(line, text.strip()) for line, text in enumerate(section.text.split("\n"), section.first_line)]
    lines = [(line, text) for line, text in lines if text]
    if not lines or lines[0][1] != str(len(lines) - 1):
        raise FileError(f"line {section.first_line}: $PhysicalNames does not start with the number of its names")
    names = {}
    for line, text in lines[1:]:
        if not (match := re.fullmatch(r'([0-3])\s+-?([0-9]{1,18})\s+(".*"|[^"]*)', text)):
            raise FileError(f"line {line}: expected a dimension, a number and a name, found {text[:60]!r}")
        names[int(match[1]), int(match[2])] = match[3].strip('"').strip()
    return names


def _element_type(number: int) -> tuple[str, int]:
    """Return the shape and the number of nodes of a Gmsh element type."""
    if number not in _TYPES:
        raise FileError(f"has elements of Gmsh type {number}; only hexahedra and quadrilaterals of order 1 or 2 work")
    return _TYPES[number]


def _entities(numbers: SectionNumbers, version: float) -> dict[tuple[int, int], list[int]]:
    """Return the physical groups of each geometrical entity, by its dimension and number."""
    groups = {}
    for dimension, count in enumerate(numbers.take("size", 4).tolist()):
        for _ in range(count):
            entity = numbers.take("int", 1).item()
            numbers.take("real", 6 if dimension else 3)
            # A minus sign only gives the entity's orientation.
            groups[dimension, entity] = np.abs(numbers.take("int", numbers.size())).tolist()
            if dimension:
                numbers.take("int", numbers.size())
            if dimension and version >= 4.2:
                # Skip the dimension and the number of each entity that is embedded in this one.
                numbers.take("int", 2 * numbers.size())
    numbers.finish()
    return groups


def _nodes_4(numbers: SectionNumbers) -> tuple[Array, Array]:
    """Return the nodes' numbers and their coordinates [node, 3], from a $Nodes section of format 4."""
    block_count, declared, _, _ = numbers.take("size", 4).tolist()
    ids = [np.empty(0, np.int64)]
    points = [np.empty((0, 3))]
    for _ in range(block_count):
        dimension, _, parametric = numbers.take("int", 3).tolist()
        if dimension not in range(4):
            raise numbers.error(f"has a block of dimension {dimension}")
        count = numbers.size()
        ids.append(numbers.take("size", count))
        points.append(numbers.table("real", count, 3 + (dimension if parametric else 0))[:, :3])
    _finish(numbers, declared, sum(map(len, ids)))
    return np.concatenate(ids), np.concatenate(points)


def _elements_4(numbers: SectionNumbers, entities: dict[tuple[int, int], list[int]]) -> list[_Elements]:
    block_count, declared, _, _ = numbers.take("size", 4).tolist()
    parts = []
    for _ in range(block_count):
        dimension, entity, number = numbers.take("int", 3).tolist()
        if entities and (dimension, entity) not in entities:
            raise numbers.error(f"refers to entity {entity} of dimension {dimension}, which $Entities lacks")
        shape, node_count = _element_type(number)
        table = numbers.table("size", numbers.size(), 1 + node_count)
        groups = dict.fromkeys(entities.get((dimension, entity), []), np.arange(len(table)))
        parts.append(_Elements(shape, table[:, 0].copy(), table[:, 1:], groups))
    _finish(numbers, declared, sum(len(part.ids) for part in parts))
    return parts


def _finish(numbers: SectionNumbers, declared: int, found: int) -> None:
    """Refuse a section that has numbers left over, or another count of entries than it declares."""
    numbers.finish()
    if declared != found:
        raise numbers.error(f"declares {declared} entries, but holds {found}")


def _binary_nodes_2(numbers: BinaryNumbers) -> tuple[Array, Array]:
    """Return the nodes' numbers and their coordinates [node, 3], from a binary $Nodes section of format 2.2."""
    nodes = numbers.take("node", numbers.count_line())
    numbers.finish()
    return nodes["f0"], nodes["f1"]


def _text_elements_2(section: GmshSection) -> list[_Elements]:
    rows = section.rows(int).after_count()
    for row in np.flatnonzero(rows.widths < 4)[:1]:
        raise rows.error(row, "expected an element's number, type, tags and nodes")
    starts = rows.starts[:-1]
    values = rows.values
    by_type = members_by_value(values[starts + 1])
    tag_counts = np.maximum(values[starts + 2], 0)
    node_counts = np.empty(len(rows), np.int64)
    for number, members in by_type.items():
        node_counts[members] = _element_type(number)[1]
    rows.require_widths(3 + tag_counts + node_counts)
    groups = np.where(tag_counts > 0, values[starts + 3], 0)
    return [
        _merge_repeats(
            number,
            values[starts[members]],
            groups[members],
            values[rows.starts[members + 1, None] + np.arange(-_TYPES[number][1], 0)],
        )
        for number, members in by_type.items()
    ]


def _binary_elements_2(numbers: BinaryNumbers) -> list[_Elements]:
    declared = numbers.count_line()
    element_count = 0
    runs: dict[int, list[tuple[Array, Array, Array]]] = {}
    while len(ahead := numbers.ahead("int")) > 3:
        number, count, tag_count = ahead[:3].tolist()
        if count < 0 or tag_count < 0:
            raise numbers.error("has a negative count")
        width = 1 + tag_count + _element_type(number)[1]
        stride = 3 + count * width
        # Gmsh gives every element its own header, so take all that repeat this header in one step.
        repeats = 1
        if max_repeats := min(len(ahead) // stride, 4096):
            headers = ahead[: max_repeats * stride].reshape(max_repeats, stride)[:, :3]
            repeats = int(np.append((headers == ahead[:3]).all(axis=1), False).argmin())
        table = numbers.table("int", repeats, stride)[:, 3:].reshape(-1, width)
        runs.setdefault(number, []).append((table[:, 0], table[:, 1] * (tag_count > 0), table[:, 1 + tag_count :]))
        element_count += len(table)
    _finish(numbers, declared, element_count)
    return [_merge_repeats(number, *map(np.concatenate, zip(*run, strict=True))) for number, run in runs.items()]


def _merge_repeats(number: int, ids: Array, groups: Array, nodes: Array) -> _Elements:
    """Keep each element once, since format 2.2 lists it again for each physical group that it is in."""
    row_indices = first = np.arange(len(ids))
    if (groups != groups[:1]).any():
        first = first_equal_rows(nodes)
        first = np.where(groups == groups[first], row_indices, first)
    kept, places = without_repeats(first)
    members = {group: places[rows] for group, rows in members_by_value(np.abs(groups)).items() if group}
    return _Elements(_TYPES[number][0], ids[kept], nodes[kept], members)

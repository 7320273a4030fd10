"""Read Abaqus input files that have one part.

meshio is not used here: it drops surfaces, and takes garbage for an empty mesh.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sem.arrays import Array
from sem.input_files import FileError, read_text
from sem.io.meshes.cells import ABAQUS, QUAD_SIDES
from sem.io.meshes.contents import NO_SIDE, CellBlock, MeshContents, unusable_cells, with_three_axes
from sem.io.meshes.numbers import NumberStream, members_by_value
from sem.io.rows import TextRows, parse_rows

# The number after the family's letters is the number of nodes.
_FAMILIES = {
    "[AD]?C3D": {4: "tetra", 5: "pyramid", 6: "wedge", 8: "hexahedron", 10: "tetra", 15: "wedge"}
    | {20: "hexahedron", 27: "hexahedron"},
    "CPEG?|CPS|[AD]C2D|[AD]?CAX|D?S|STRI|(?:SF)?M3D|R3D": {
        3: "triangle",
        4: "quad",
        6: "triangle",
        8: "quad",
        9: "quad",
    },
    "[TR]2D|T3D": {2: "line", 3: "line"},
}
_BEAM_NODES = {"B21": 2, "B31": 2, "B22": 3, "B32": 3}
_SIDES = {
    "hexahedron": {f"S{side}": face for side, face in enumerate([4, 5, *QUAD_SIDES], 1)},
    "quad": {f"{letter}{side}": face for letter in "SE" for side, face in enumerate(QUAD_SIDES, 1)}
    | dict.fromkeys(["", "SPOS", "SNEG"], NO_SIDE),
}
# Passing over one of these would lose or misplace part of the mesh.
_UNSUPPORTED = {"INCLUDE", "NGEN", "NFILL", "NCOPY", "NMAP", "ELGEN", "ELCOPY"}


@dataclass(frozen=True)
class _Keyword:
    """One `*KEYWORD` of the file, with its options, its line number and its data lines."""

    name: str
    options: dict[str, str]
    line: int
    data: str
    """The text from the end of the keyword's line to the next keyword."""

    def error(self, cause: str) -> FileError:
        return FileError(f"line {self.line}: *{self.name} {cause}")

    def option(self, name: str) -> str:
        """Return the value of an option that the keyword must have."""
        if not self.options.get(name):
            raise self.error(f"needs {name}=")
        return self.options[name]

    def rows(self, dtype: type[int] | type[float]) -> TextRows:
        return parse_rows(self.data, dtype, self.line)

    def fields(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the line number and the comma-separated fields of each data line that has any."""
        for line, text in enumerate(self.data.split("\n"), self.line):
            if fields := [field for part in text.split(",") if (field := _unquoted(part))]:
                yield line, fields


@dataclass(frozen=True, eq=False)
class _Listing:
    """The nodes or the elements under one *NODE or *ELEMENT keyword."""

    keyword: _Keyword
    ids: Array
    table: Array
    """The coordinates of each node, or the node numbers of each element."""
    shape: str = "vertex"


class _Sets:
    """The named sets of nodes, or those of elements. Abaqus ignores the letter case of names."""

    def __init__(self, numbers: NumberStream) -> None:
        self.numbers = numbers
        self.sets: dict[str, tuple[str, Array]] = {}

    def add(self, name: str, members: Array) -> None:
        name, earlier = self.sets.get(name.upper(), (name, members[:0]))
        self.sets[name.upper()] = name, np.concatenate([earlier, members])

    def find(self, field: str, line: int) -> Array:
        """Return the members of a set, or one member by its number. Either may follow an instance's name and a dot."""
        for key in (field.upper(), field.upper().partition(".")[2]):
            if key in self.sets:
                return self.sets[key][1]
            if re.fullmatch("[0-9]{1,18}", key):
                return self.numbers.places(np.array([int(key)]), f"line {line}")
        raise FileError(f"line {line}: there is no {self.numbers.thing} set named {field[:80]!r}")

    def listed(self, keyword: _Keyword) -> Array:
        """Return the members that an *NSET or *ELSET lists: by number, by the names of other sets, or as ranges."""
        parts = [np.empty(0, np.int64)]
        if re.search(r"[^0-9,\s]", keyword.data):
            parts += [self.find(field, line) for line, fields in keyword.fields() for field in fields]
        elif "GENERATE" not in keyword.options:
            rows = keyword.rows(int)
            parts.append(self.numbers.places(rows.values, lambda place: f"line {rows.lines[rows.row_at(place)]}"))
        else:
            rows = keyword.rows(int)
            for row in range(len(rows)):
                first, last, step = [*rows.values[rows.starts[row] : rows.starts[row + 1]], 1, 1][:3]
                if rows.widths[row] not in (2, 3) or step < 1 or last < first:
                    raise rows.error(row, "expected the first number, the last, and a positive step")
                # A range may run over gaps in the numbering, but not off its ends.
                self.numbers.places(np.array([first, last - (last - first) % step]), f"line {rows.lines[row]}")
                known = self.numbers.sorted
                parts.append(self.numbers.order[(known >= first) & (known <= last) & ((known - first) % step == 0)])
        return np.concatenate(parts)


def read_abaqus(path: Path) -> MeshContents:
    keywords = list(_keywords(read_text(path)))
    _require_plain(keywords)
    node_lists = [_nodes(keyword) for keyword in keywords if keyword.name == "NODE"]
    element_lists = [_elements(keyword) for keyword in keywords if keyword.name == "ELEMENT"]
    for name, lists in (("NODE", node_lists), ("ELEMENT", element_lists)):
        if not lists:
            raise FileError(f"has no *{name} keyword, so it is cut short or not an Abaqus mesh")
    nodes = _defined(node_lists, "node", "NSET")
    elements = _defined(element_lists, "element", "ELSET")
    blocks = [CellBlock.numbered(part.shape, part.ids, part.table, nodes.numbers) for part in element_lists]
    contents = MeshContents(np.concatenate([part.table for part in node_lists]), blocks, ABAQUS)
    for keyword in keywords:
        if keyword.name == "INSTANCE":
            contents.points = _placed(contents.points, keyword)
        elif keyword.name == "ELSET":
            elements.add(keyword.option("ELSET"), elements.listed(keyword))
        elif keyword.name == "NSET" and "ELSET" in keyword.options:
            raise keyword.error("with ELSET= is not supported; list the nodes")
        elif keyword.name == "NSET":
            nodes.add(keyword.option("NSET"), nodes.listed(keyword))
    for keyword in keywords:
        if keyword.name == "SURFACE":
            _add_surface(contents, keyword, nodes, elements)
    contents.element_sets += elements.sets.values()
    contents.node_sets += nodes.sets.values()
    return contents


def _unquoted(text: str) -> str:
    return text.strip().strip('"')


def _keywords(text: str) -> Iterator[_Keyword]:
    # Comments are emptied, not removed, so that lines keep their numbers.
    text = re.sub(r"\n[ \t]*\*\*.*", "\n", "\n" + text)
    # A keyword's options go on in the next line after a comma.
    pieces = re.split(r"\n[ \t]*\*((?:.*,\s*\n(?=.*=)(?![ \t]*\*))*.*)", text)
    line = pieces[0].count("\n")
    for heading, data in zip(pieces[1::2], pieces[2::2], strict=True):
        name, *options = heading.split(",")
        line += 1 + heading.count("\n")
        pairs = (option.partition("=") for option in options)
        settings = {key.strip().upper(): _unquoted(value) for key, _, value in pairs}
        yield _Keyword(" ".join(name.upper().split()), settings, line, data)
        line += data.count("\n")


def _require_plain(keywords: list[_Keyword]) -> None:
    """Refuse a file that is cut short, has several parts, or defines its mesh in a way that is not supported."""
    names = [keyword.name for keyword in keywords]
    for keyword in keywords:
        if not keyword.name[:1].isalpha():
            raise keyword.error("is no keyword; a comment starts with **")
        elsewhere = keyword.name in ("NODE", "ELEMENT") and "INPUT" in keyword.options
        if keyword.name in _UNSUPPORTED or elsewhere:
            raise keyword.error("is not supported here; list every node and element in this one file")
        local = keyword.name == "NODE" and keyword.options.get("SYSTEM", "R").upper() != "R"
        if local or (keyword.name == "SYSTEM" and keyword.data.strip()):
            raise keyword.error("sets a local coordinate system, which is not supported")
        if keyword.name in ("PART", "INSTANCE", "ASSEMBLY"):
            if names.count(keyword.name) > 1:
                raise keyword.error("is one of several, which share no nodes; merge them into one part")
            if f"END {keyword.name}" not in names:
                raise keyword.error(f"has no *END {keyword.name}, so the file is cut short")


def _nodes(keyword: _Keyword) -> _Listing:
    """Return the numbers and the coordinates [node, 3] of the nodes under a *NODE keyword."""
    rows = keyword.rows(float)
    points = with_three_axes(rows.table(3, 4)[:, 1:])
    return _Listing(keyword, rows.ids(), points)


def _elements(keyword: _Keyword) -> _Listing:
    """Return the numbers, the nodes' numbers and the shape of the elements under an *ELEMENT keyword."""
    rows = keyword.rows(int)
    element_type = keyword.option("TYPE").upper()
    shape = "line"
    count = _BEAM_NODES.get(element_type[:3], 0)
    for family, shapes in _FAMILIES.items():
        match = re.match(f"(?:{family})(2[07]|1[05]|[2-9])", element_type)
        if match and (number := int(match[1])) in shapes:
            shape, count = shapes[number], number
    if not count:
        raise unusable_cells({element_type: len(rows)})
    # An element may run over several lines, but must start one.
    starts = np.arange(0, len(rows.values), 1 + count)
    for start in starts[~np.isin(starts + 1 + count, rows.starts)][:1]:
        raise rows.error(rows.row_at(start), f"expected an element number and the {count} nodes of a {element_type}")
    table = rows.values.reshape(-1, 1 + count)
    return _Listing(keyword, table[:, 0], table[:, 1:], shape)


def _defined(lists: list[_Listing], thing: str, option: str) -> _Sets:
    """Return the sets that the NSET= or ELSET= options of the *NODE or *ELEMENT keywords define."""
    sets = _Sets(NumberStream(np.concatenate([part.ids for part in lists]), thing))
    for part in lists:
        if option in part.keyword.options:
            sets.add(part.keyword.option(option), sets.numbers.places(part.ids, thing))
    return sets


def _placed(points: Array, instance: _Keyword) -> Array:
    """Return the points as an *INSTANCE places them: shifted, and then rotated about the line through two points."""
    rows = instance.rows(float)
    if rows.widths.tolist() not in ([], [3], [3, 7]):
        raise instance.error("takes a line of 3 numbers to shift it, and then a line of 7 to rotate it")
    if len(rows) > 0:
        points = points + rows.values[:3]
    if len(rows) > 1:
        from scipy.spatial.transform import Rotation

        origin = rows.values[3:6]
        axis = rows.values[6:9] - origin
        if not axis.any():
            raise rows.error(1, "the two points of the axis are the same")
        rotation = Rotation.from_rotvec(axis / np.linalg.norm(axis) * rows.values[9], degrees=True)
        points = origin + rotation.apply(points - origin)
    return points


def _add_surface(contents: MeshContents, keyword: _Keyword, nodes: _Sets, elements: _Sets) -> None:
    """Add a *SURFACE to `contents`, as a side set or as node sets."""
    name = keyword.option("NAME")
    surface_type = keyword.options.get("TYPE", "ELEMENT").upper()
    if surface_type == "NODE":
        contents.node_sets += [(name, nodes.find(fields[0], line)) for line, fields in keyword.fields()]
    if surface_type != "ELEMENT":
        return  # the other types are analytical surfaces, which have no faces
    ends = np.cumsum([len(block.nodes) for block in contents.blocks])
    members, faces = [], []
    for line, fields in keyword.fields():
        listed = elements.find(fields[0], line)
        label = "".join(fields[1:2]).upper()
        for owner, places in members_by_value(np.searchsorted(ends, listed, "right")).items():
            shape = contents.blocks[owner].shape
            face = _SIDES[shape].get(label) if shape in _SIDES else NO_SIDE
            if face is None:
                raise FileError(f"line {line}: expected a face of a {shape}, such as S1, found {label[:30]!r}")
            members.append(listed[places])
            faces.append(np.full(len(places), face))
    if members:
        contents.side_sets.append((name, np.concatenate(members), np.concatenate(faces)))

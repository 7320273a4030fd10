"""Read VTK's legacy files, as text or binary. meshio is not used here, because it fails on much that VTK writes."""

import codecs
import re
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote

import numpy as np

from sem.arrays import Array
from sem.input_files import FileError, as_text, read_bytes
from sem.io.meshes import vtk_cells
from sem.io.meshes.contents import MeshContents
from sem.io.meshes.vtk_stream import Stream

T = TypeVar("T")
_HEADER = re.compile(
    rb"\s*#\s*vtk\s+DataFile\s+Version\s*(\d{1,3})[^\r\n]*(?:\r\n?|\n)[^\r\n]*(?:\r\n?|\n)\s*(ASCII|BINARY)\b",
    re.IGNORECASE,
)
_DATASETS = ("UNSTRUCTURED_GRID", "STRUCTURED_GRID", "RECTILINEAR_GRID", "STRUCTURED_POINTS", "POLYDATA")
_POLYGONAL = {
    "VERTICES": vtk_cells.VERTEX,
    "LINES": vtk_cells.LINE,
    "POLYGONS": vtk_cells.POLYGON,
    "TRIANGLE_STRIPS": vtk_cells.TRIANGLE_STRIP,
}
_SETTINGS = {"DIMENSIONS": 3, "EXTENT": 6, "ORIGIN": 3, "SPACING": 3, "ASPECT_RATIO": 3, "DIRECTION": 9}
_COMPONENTS = {"VECTORS": 3, "NORMALS": 3, "TENSORS": 9, "TENSORS6": 6}
_COMPONENTS |= dict.fromkeys(["GLOBAL_IDS", "PEDIGREE_IDS", "EDGE_FLAGS"], 1)


def read_legacy_vtk(path: Path) -> MeshContents:
    data = read_bytes(path).removeprefix(codecs.BOM_UTF8)
    header = _HEADER.match(data)
    if not header or header[2].upper() == b"ASCII":
        data = as_text(data).encode()
        header = _HEADER.match(data)
    if not header:
        raise FileError("is not a legacy VTK file, which starts with # vtk DataFile, a title, and ASCII or BINARY")
    stream = Stream(data, header.end(), binary=header[2].upper() == b"BINARY")
    if (keyword := stream.word().upper()) != "DATASET":
        raise stream.error(f"expected DATASET, found {keyword[:30]!r}, so the file holds no mesh")
    if (kind := stream.word().upper()) not in _DATASETS:
        raise stream.error(f"the DATASET {kind[:30]!r} is not supported; it may be {', '.join(_DATASETS)}")
    dataset = _Dataset(stream)
    while keyword := stream.word().upper():
        dataset.read_section(keyword)
    return dataset.contents(kind, version=int(header[1]))


class _Dataset:
    """The sections of a file that have been read so far. They may come in any order."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.arrays: dict[str, Array] = {}
        self.cells: dict[str, tuple[Array, Array]] = {}
        self.cell_data: dict[str, Array] = {}
        self.point_flags: Array | None = None
        self.owner = ""  # CELL_DATA or POINT_DATA, once one of them has begun
        self.tuples = 0

    def read_section(self, keyword: str) -> None:
        stream = self.stream
        if keyword in self.arrays or keyword in self.cells:
            raise stream.error(f"this is a second {keyword}")
        if keyword in _SETTINGS:
            self.arrays[keyword] = stream.setting(_SETTINGS[keyword], whole=keyword in ("DIMENSIONS", "EXTENT"))
        elif keyword == "POINTS":
            self.arrays[keyword] = stream.array(stream.count(), stream.word(), 3).reshape(-1, 3)
        elif keyword in ("X_COORDINATES", "Y_COORDINATES", "Z_COORDINATES"):
            self.arrays[keyword] = stream.array(stream.count(), stream.word())
        elif keyword == "CELLS" or keyword in _POLYGONAL:
            self.cells[keyword] = self._cell_list(keyword)
        elif keyword == "CELL_TYPES":
            self.arrays[keyword] = stream.array(stream.count(), "int")
        elif keyword == "BLANKING":
            self.point_flags = vtk_cells.HIDDEN_POINT * (stream.array(stream.count(), stream.word()) == 0)
        elif keyword in ("CELL_DATA", "POINT_DATA"):
            self.owner = keyword
            self.tuples = stream.count()
        elif keyword == "FIELD":
            self._field()
        elif self.owner:
            self._attribute(keyword)
        else:
            raise self._unexpected(keyword)

    def contents(self, kind: str, version: int) -> MeshContents:
        """Put the sections together as a DATASET of this `kind`. `version` is the file format's major version."""
        if kind == "POLYDATA":
            parts = {number: self.cells[name] for name, number in _POLYGONAL.items() if name in self.cells}
            return vtk_cells.polygonal_data(_required(self.arrays, "POINTS"), parts, self.cell_data)
        if kind == "UNSTRUCTURED_GRID":
            cells = _required(self.cells, "CELLS")
            points, types = _required(self.arrays, "POINTS"), _required(self.arrays, "CELL_TYPES")
            return vtk_cells.unstructured_grid(points, types, *cells, self.cell_data, version < 5)
        if "EXTENT" in self.arrays:
            extent = self.arrays["EXTENT"].tolist()
        else:
            extent = vtk_cells.extent_of(_required(self.arrays, "DIMENSIONS").tolist())
        counts = vtk_cells.point_counts(extent)
        if kind == "STRUCTURED_GRID":
            points = _required(self.arrays, "POINTS")
        elif kind == "RECTILINEAR_GRID":
            axes = [_required(self.arrays, f"{axis}_COORDINATES") for axis in "XYZ"]
            if list(map(len, axes)) != counts:
                raise FileError("its COORDINATES do not have the lengths that its DIMENSIONS declare")
            points = vtk_cells.rectilinear_points(axes)
        else:
            spacing = _required(self.arrays, "ASPECT_RATIO" if "ASPECT_RATIO" in self.arrays else "SPACING")
            origin = self.arrays.get("ORIGIN", np.zeros(3))
            points = vtk_cells.image_points(extent, origin, spacing, self.arrays.get("DIRECTION"))
        return vtk_cells.structured_grid(points, counts, self.cell_data, self.point_flags)

    def _unexpected(self, word: str) -> FileError:
        return self.stream.error(f"expected a keyword of VTK, found {word[:30]!r}; is the count above right?")

    def _cell_list(self, keyword: str) -> tuple[Array, Array]:
        """Read a list of cells. Return the number of points in each cell, and the connectivity."""
        stream = self.stream
        count, size = stream.count(), stream.count()
        if stream.skip_word("OFFSETS"):
            starts = stream.indices(count, stream.word())
            if starts[:1].any() or not stream.skip_word("CONNECTIVITY"):
                raise stream.error(f"expected {count} OFFSETS that start at 0, and then CONNECTIVITY")
            return np.diff(starts), stream.indices(size, stream.word())
        # Before version 5, each cell is its number of points followed by the points.
        values = stream.indices(size, "int")
        numbers = values.data
        heads = []
        position = 0
        while position < size and numbers[position] >= 0:
            heads.append(position)
            position += 1 + numbers[position]
        if len(heads) != count or position != size:
            raise stream.error(f"{keyword} declares {count} cells in {size} numbers, but the cells do not fit that")
        return values[heads], np.delete(values, heads)

    def _field(self) -> None:
        """Read a FIELD section, which is a list of named arrays."""
        stream = self.stream
        stream.word()
        for _ in range(stream.count()):
            if (name := stream.word()) != "NULL_ARRAY":
                components, tuples = stream.count(), stream.count()
                self._data_array(name, tuples, stream.word(), components)

    def _attribute(self, keyword: str) -> None:
        """Read one attribute of CELL_DATA or POINT_DATA, such as SCALARS or VECTORS."""
        stream = self.stream
        if keyword == "SCALARS":
            name = stream.word()
            number_type = stream.word()
            components = 1
            if not stream.skip_word("LOOKUP_TABLE"):
                components = stream.count()
                if not stream.skip_word("LOOKUP_TABLE"):
                    raise stream.error("expected LOOKUP_TABLE after SCALARS")
            stream.word()
            self._data_array(name, self.tuples, number_type, components)
        elif keyword == "COLOR_SCALARS":
            # VTK saves scalars of one byte in this way, even where they are no colours.
            name, components = stream.word(), stream.count()
            values = stream.colours(self.tuples, components)
            if self.owner == "CELL_DATA" and components == 1:
                self.cell_data[unquote(name)] = values
        elif keyword == "LOOKUP_TABLE":
            stream.word()
            stream.colours(stream.count(), 4)
        elif keyword == "TEXTURE_COORDINATES":
            name, components = stream.word(), stream.count()
            stream.skip_array(self.tuples, stream.word(), components)
        elif keyword in _COMPONENTS:
            self._data_array(stream.word(), self.tuples, stream.word(), _COMPONENTS[keyword])
        else:
            raise self._unexpected(keyword)

    def _data_array(self, name: str, tuples: int, number_type: str, components: int) -> None:
        """Keep an array if it has one number for each cell or holds the points' ghost flags, and skip any other."""
        single = components == 1 and self.stream.is_numeric(number_type)
        if single and self.owner == "CELL_DATA":
            self.cell_data[unquote(name)] = self.stream.array(tuples, number_type, finite=False)
        elif single and self.owner == "POINT_DATA" and name == vtk_cells.GHOSTS:
            self.point_flags = self.stream.array(tuples, number_type)
        else:
            self.stream.skip_array(tuples, number_type, components)


def _required(sections: dict[str, T], keyword: str) -> T:
    if keyword not in sections:
        raise FileError(f"has no {keyword}, so it is cut short or holds no mesh")
    return sections[keyword]

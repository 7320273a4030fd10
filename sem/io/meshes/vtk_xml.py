"""Read VTK's XML files. meshio is not used here: it reads only unstructured grids, and fails on arrays of text."""

import base64
import lzma
import math
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Literal
from xml.etree.ElementTree import Element

import numpy as np

from sem.arrays import Array, offsets
from sem.input_files import FileError, naming, read_bytes, through_library
from sem.io.meshes import vtk_cells
from sem.io.meshes.contents import MeshContents
from sem.io.meshes.numbers import as_indices
from sem.io.meshes.pieces import join_pieces
from sem.io.meshes.xml_files import attribute_numbers, child, direct_text, numbers_in, parse_xml

SUFFIXES = [f".{prefix}vt{letter}" for prefix in ("", "p") for letter in "usrip"]

_DATASETS = ("UnstructuredGrid", "StructuredGrid", "RectilinearGrid", "ImageData", "PolyData")
_POLYGONAL = {
    "Verts": vtk_cells.VERTEX,
    "Lines": vtk_cells.LINE,
    "Polys": vtk_cells.POLYGON,
    "Strips": vtk_cells.TRIANGLE_STRIP,
}
_NUMBER_TYPES = ("Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32", "UInt64", "Float32", "Float64", "Bit")
_DECOMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    "vtkZLibDataCompressor": zlib.decompress,
    "vtkLZMADataCompressor": lzma.decompress,
}


def read_vtk_xml(path: Path) -> MeshContents:
    file = _File(path)
    if not file.is_index:
        return join_pieces(file.pieces())
    pieces = []
    for piece in file.dataset.findall("Piece"):
        with naming(f"{path}: its piece {(source := path.parent / piece.get('Source', ''))}"):
            pieces += _File(source).pieces()
    return join_pieces(pieces)


class _File:
    """One parsed file. It holds pieces of a mesh, or it is an index, such as a .pvtu, that names their files."""

    def __init__(self, path: Path) -> None:
        data = read_bytes(path)
        self.appended = b""
        # Appended data may be raw bytes, which are not XML.
        if opening := re.search(rb"(<AppendedData[^<>]*>)\s*_", data):
            if (end := data.rfind(b"</AppendedData>", opening.end())) < 0:
                raise FileError("is cut short in its appended data")
            self.appended = data[opening.end() : end]
            data = data[: opening.end(1)] + data[end:]
        self.root = parse_xml(data, "VTKFile", "VTK XML")
        kind = self.root.get("type", "")
        self.is_index = kind[:1] == "P" and kind[1:] in _DATASETS
        if kind not in _DATASETS and not self.is_index:
            raise FileError(f"holds a {kind[:30]!r}, which is not supported; it may hold {', '.join(_DATASETS)}")
        self.dataset = child(self.root, kind)
        self.byte_order: Literal["<", ">"] = ">" if self.root.get("byte_order") == "BigEndian" else "<"

    def pieces(self) -> list[MeshContents]:
        pieces = self.dataset.findall("Piece")
        return [self._piece(piece) for piece in pieces if piece.get("NumberOfPoints", "").strip() != "0"]

    def _piece(self, piece: Element) -> MeshContents:
        kind = self.dataset.tag
        if kind == "UnstructuredGrid":
            count, cells = _count(piece, "NumberOfCells"), child(piece, "Cells")
            points = self._points(piece, _count(piece, "NumberOfPoints"))
            types = self._indices(cells, "types", count)
            cell_data = self._cell_data(piece, count)
            is_old = bool(re.match(r"[01]|2(\.0)?$", self.root.get("version", "0")))
            return vtk_cells.unstructured_grid(points, types, *self._cell_list(cells, count), cell_data, is_old)
        if kind == "PolyData":
            counts = {tag: count for tag in _POLYGONAL if (count := _count(piece, f"NumberOf{tag}", "0"))}
            parts = {_POLYGONAL[tag]: self._cell_list(child(piece, tag), count) for tag, count in counts.items()}
            points = self._points(piece, _count(piece, "NumberOfPoints"))
            return vtk_cells.polygonal_data(points, parts, self._cell_data(piece, sum(counts.values())))
        extent = attribute_numbers(piece, "Extent", 6).tolist()
        sizes = vtk_cells.point_counts(extent)
        points = self._structured_points(piece, extent)
        cell_data = self._cell_data(piece, vtk_cells.count_cells(sizes))
        ghosts = piece.find(f"PointData/*[@Name='{vtk_cells.GHOSTS}']")
        flags = None if ghosts is None else self._array(ghosts, len(points))
        return vtk_cells.structured_grid(points, sizes, cell_data, flags)

    def _structured_points(self, piece: Element, extent: list[int]) -> Array:
        sizes = vtk_cells.point_counts(extent)
        if self.dataset.tag == "StructuredGrid":
            return self._points(piece, math.prod(sizes))
        if self.dataset.tag == "RectilinearGrid":
            if len(axes := child(piece, "Coordinates").findall("DataArray")) != 3:
                raise FileError(f"its <Coordinates> hold {len(axes)} arrays in place of 3")
            return vtk_cells.rectilinear_points(list(map(self._array, axes, sizes)))
        origin = attribute_numbers(self.dataset, "Origin", 3, whole=False, default="0 0 0")
        spacing = attribute_numbers(self.dataset, "Spacing", 3, whole=False, default="1 1 1")
        direction = attribute_numbers(self.dataset, "Direction", 9, whole=False, default="1 0 0 0 1 0 0 0 1")
        return vtk_cells.image_points(extent, origin, spacing, direction)

    def _points(self, piece: Element, count: int) -> Array:
        array = child(child(piece, "Points"), "DataArray")
        components = 2 if _count(array, "NumberOfComponents", "3") == 2 else 3
        return self._array(array, count * components).reshape(-1, components).astype(np.float64)

    def _cell_list(self, cells: Element, count: int) -> tuple[Array, Array]:
        """Return the number of points in each cell, and the connectivity."""
        sizes = np.diff(self._indices(cells, "offsets", count), prepend=0)
        return sizes, self._indices(cells, "connectivity", int(sizes.sum()))

    def _indices(self, cells: Element, name: str, count: int) -> Array:
        return as_indices(self._array(child(cells, f"DataArray[@Name='{name}']"), count), f"its array {name!r}")

    def _cell_data(self, piece: Element, count: int) -> dict[str, Array]:
        """Return the arrays that have one number for each cell, by name."""
        return {
            array.get("Name", ""): self._array(array, count)
            for array in piece.findall("CellData/*")
            if array.get("type") in _NUMBER_TYPES and array.get("NumberOfComponents", "").strip() in ("", "1")
        }

    def _array(self, array: Element, count: int) -> Array:
        """Return the values of a <DataArray> as a flat array, which must have `count` of them."""
        what = f"its array {array.get('Name', 'Points')[:80]!r}"
        number_type = array.get("type", "")
        if number_type not in _NUMBER_TYPES:
            raise FileError(f"{what} has the type {number_type[:30]!r}, which is no type of number in VTK")
        if array.get("format", "ascii").lower() == "ascii":
            values = numbers_in(direct_text(array), not number_type.startswith("Float"), what)
        else:
            with through_library("VTK XML"):
                data = self._binary(array)
                if number_type == "Bit":
                    values = np.unpackbits(np.frombuffer(data, np.uint8))[:count]
                else:
                    values = np.frombuffer(data, np.dtype(number_type.lower()).newbyteorder(self.byte_order))
        if len(values) != count:
            raise FileError(f"{what} holds {len(values)} values, but {count} are declared")
        return values

    def _binary(self, array: Element) -> bytes:
        """Return the array's bytes. A header gives their number, or else the sizes of their compressed blocks."""
        if array.get("format", "").lower() == "appended":
            is_raw = child(self.root, "AppendedData").get("encoding") == "raw"
            stored = self.appended
            start = _count(array, "offset")
        else:
            is_raw = False
            stored = "".join(direct_text(array).split()).encode()
            start = 0

        def read(size: int) -> bytes:
            return stored[start : start + size] if is_raw else _from_base64(stored, start, size)

        header = np.dtype(self.byte_order + ("u8" if self.root.get("header_type") == "UInt64" else "u4"))
        first = int(np.frombuffer(read(header.itemsize), header)[0])
        if not (compressor := self.root.get("compressor")):
            return read(header.itemsize + first)[header.itemsize :]
        if compressor not in _DECOMPRESSORS:
            raise FileError(f"is compressed by {compressor[:40]!r}, which is not supported; save it with ZLib or LZMA")
        header_size = (3 + first) * header.itemsize
        bounds = (header_size + offsets(np.frombuffer(read(header_size), header)[3:].astype(np.int64))).tolist()
        data = read(bounds[-1])
        return b"".join(_DECOMPRESSORS[compressor](data[bounds[block] : bounds[block + 1]]) for block in range(first))


def _count(element: Element, name: str, default: str = "") -> int:
    return int(attribute_numbers(element, name, 1, default=default)[0])


def _from_base64(text: bytes, start: int, size: int) -> bytes:
    """Decode `size` bytes from the base64 text that begins at `start`.

    Writers may encode a header and its data separately, each with its own padding.
    """
    data = b""
    while len(data) < size and start < len(text):
        end = start + 4 * math.ceil((size - len(data)) / 3)
        if (padding := text.find(b"=", start, end)) >= 0:
            end = padding + 4 - (padding - start) % 4
        data += base64.b64decode(text[start:end], validate=True)
        start = end
    return data[:size]

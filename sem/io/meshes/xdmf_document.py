"""The elements of an XDMF file with their references followed, and the arrays that they hold or name."""

import math
import re
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from sem.arrays import Array
from sem.input_files import FileError, read_bytes, through_library
from sem.io.meshes.numbers import as_indices
from sem.io.meshes.xml_files import direct_text, numbers_in, parse_xml

_NUMBER_KINDS = {"float": "f", "int": "i", "uint": "u", "char": "i", "uchar": "u", "short": "i", "ushort": "u"}
_FIXED_SIZES = {"char": "1", "uchar": "1", "short": "2", "ushort": "2"}
_MAX_REFERENCES = 20


def setting(element: Element, *names: str) -> str:
    """Return the first of these attributes that the element has, in lower case, or an empty string.

    XDMF 2 and 3 have different names for many attributes.
    """
    return next((element.attrib[name].strip().lower() for name in names if name in element.attrib), "")


class Document:
    """A parsed XDMF file, whose data may lie in other files beside it."""

    def __init__(self, path: Path) -> None:
        self.folder = path.parent
        self.root = parse_xml(read_bytes(path), "Xdmf", "XDMF")
        self._top = Element("top")  # paths start above the root
        self._top.append(self.root)

    def children(self, parent: Element, tag: str) -> list[Element]:
        """Return the children of `parent` with this tag, following includes and references."""
        elements = []
        for element in parent:
            if element.tag.endswith("XInclude}include"):
                if element.get("href"):
                    raise FileError("includes another XML file, which is not supported; name that file itself")
                elements += self._select(re.sub(r"^xpointer\((.*)\)$", r"\1", element.get("xpointer", "").strip()))
            else:
                elements.append(element)
        return [self._referred(element) for element in elements if element.tag == tag]

    def only(self, parent: Element, tag: str) -> Element:
        """Return the first child of `parent` with this tag, and refuse a parent that has none."""
        if not (elements := self.children(parent, tag)):
            raise FileError(f"its <{parent.tag}> has no <{tag}>")
        return elements[0]

    def values(self, item: Element) -> Array:
        """Return the numbers of a <DataItem>, in the shape that it declares."""
        if (kind := setting(item, "ItemType", "Type")) == "hyperslab":
            return self._hyperslab(item)
        if kind not in ("", "uniform"):
            raise FileError(f"has a <DataItem> of type {kind[:30]!r}, which is not supported")
        shape = numbers_in(item.get("Dimensions", ""), True, "the Dimensions of a <DataItem>").tolist()
        storage = setting(item, "Format") or "xml"
        text = direct_text(item).strip()
        number_type = setting(item, "NumberType", "DataType") or "float"
        if storage == "xml":
            is_whole = _NUMBER_KINDS.get(number_type) in ("i", "u")
            values = numbers_in(text, is_whole, "a <DataItem>")
        elif storage == "hdf":
            values = self._from_hdf5(text)
        elif storage == "binary":
            values = self._from_binary(item, text, number_type, math.prod(shape))
        else:
            raise FileError(f"has a <DataItem> in the format {storage[:30]!r}, which is not supported")
        if shape and (min(shape) < 0 or math.prod(shape) != values.size):
            raise FileError(f"a <DataItem> holds {values.size} values, but its Dimensions are {shape[:5]}")
        return values.reshape(shape or values.shape or 1) if values.size else values.ravel()

    def indices(self, item: Element) -> Array:
        """Return the numbers of a <DataItem> as integers, and refuse any that is not whole."""
        return as_indices(self.values(item), "a <DataItem> of node or cell numbers")

    def _referred(self, element: Element) -> Element:
        """Return the element at the end of a chain of references, which is `element` itself if it refers to none."""
        for _ in range(_MAX_REFERENCES):
            if (reference := element.get("Reference")) is None:
                return element
            element = self._select(direct_text(element).strip() if reference.upper() == "XML" else reference)[0]
        raise FileError("its references run in a circle")

    def _select(self, path: str) -> list[Element]:
        """Return the elements at an XPath.

        Time series share a mesh through a choice among tags, which ElementTree lacks, so that is applied here.
        """
        choice = re.search(r"\[\s*self::[^\]]*\]$", path)
        try:
            elements = self._top.findall("." + (path[: choice.start()] if choice else path))
        except (SyntaxError, KeyError, TypeError):
            elements = []
        if choice:
            elements = [element for element in elements if element.tag in re.findall(r"self::(\w+)", choice[0])]
        if not elements:
            raise FileError(f"refers to {path[:120]!r}, which it lacks; or this kind of path is not supported")
        return elements

    def _hyperslab(self, item: Element) -> Array:
        """Return the values of a HyperSlab.

        Its first item has the start, the stride and the count along each axis of its second.
        """
        parts = self.children(item, "DataItem")
        if len(parts) != 2 or any(len(part) for part in parts):
            raise FileError("has a HyperSlab that is not two plain items, which is not supported")
        limits, values = self.indices(parts[0]), self.values(parts[1])
        with through_library("XDMF"):
            axes = [range(start, start + stride * count, stride) for start, stride, count in limits.reshape(3, -1).T]
            return np.atleast_1d(values[np.ix_(*axes)].squeeze())

    def _beside(self, name: str) -> Path:
        """Return the path of a data file, which is named relative to the XDMF file and must exist."""
        path = self.folder / name.strip()
        if not path.is_file():
            raise FileError(f"its data are in {str(path)!r}, which does not exist; keep the two files together")
        return path

    def _from_hdf5(self, text: str) -> Array:
        import h5py

        name, _, dataset = text.rpartition(":")
        path = self._beside(name)
        with through_library("XDMF with HDF5"), h5py.File(path) as file:
            stored = file.get(dataset.strip())
            if not isinstance(stored, h5py.Dataset) or stored.dtype.kind not in "biuf":
                raise FileError(f"{path} has no dataset of numbers called {dataset[:80]!r}")
            return np.asarray(stored[()])

    def _from_binary(self, item: Element, name: str, number_type: str, count: int) -> Array:
        if setting(item, "Compression") not in ("", "raw"):
            raise FileError("its binary data are compressed, which is not supported")
        size = _FIXED_SIZES.get(number_type) or setting(item, "Precision") or "4"
        byte_order = ">" if setting(item, "Endian") == "big" else "<"
        with through_library("XDMF"):
            dtype = np.dtype(byte_order + _NUMBER_KINDS[number_type] + size)
            return np.fromfile(self._beside(name), dtype, count, offset=int(item.get("Seek", "0")))

"""The variables of NetCDF, HDF5 and NumPy files. Values are read on demand, and no file stays open."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sem.arrays import Array
from sem.mesh.readers.files import MeshFault, through_library


@dataclass(frozen=True, eq=False)
class Variable:
    shape: tuple[int, ...]
    raw: Callable[[Any], Array]
    """Takes an index."""
    dimensions: tuple[str, ...] | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)

    def text(self, attribute: str) -> str | None:
        value = next(iter(np.ravel(self.attributes.get(attribute, ""))), "")
        return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip() or None

    def read(self, index: Any) -> Array:
        """Unpacked as the CF conventions say, with NaN for what is missing."""
        with through_library("a numeric"):
            raw = values = np.asarray(self.raw(index))
            if raw.dtype.kind not in "fiu":
                raise MeshFault(f"expected real numbers, but found values of type {raw.dtype}")
            if "scale_factor" in self.attributes or "add_offset" in self.attributes:
                values = raw * float(self.text("scale_factor") or 1) + float(self.text("add_offset") or 0)
            for name in "missing_value", "_FillValue":
                for mark in np.ravel(self.attributes.get(name, [])).astype(float):
                    if (missing := raw == (raw.dtype.type(mark) if raw.dtype.kind == "f" else mark)).any():
                        values = np.where(missing, np.float32(np.nan), values)
            return values


def in_memory(values: Any) -> Variable:
    if np.ma.isMaskedArray(values):
        values = np.ma.filled(values.astype(float), np.nan)
    values = np.asarray(values)
    return Variable(values.shape, values.__getitem__)


def netcdf_variables(path: Path) -> dict[str, Variable]:
    import netCDF4  # slow to import

    def raw(name: str, index: Any) -> Array:
        with netCDF4.Dataset(path) as file:
            file.set_auto_maskandscale(False)
            return np.asarray(file[name][index])

    def walk(group: Any, prefix: str) -> Iterator[tuple[str, Variable]]:
        for name, variable in group.variables.items():
            unwritten: Any = netCDF4.default_fillvals.get(np.dtype(variable.dtype).str[1:], [])
            attributes = {"_FillValue": unwritten} | vars(variable)
            yield prefix + name, Variable(variable.shape, partial(raw, prefix + name), variable.dimensions, attributes)
        for name, inner in group.groups.items():
            yield from walk(inner, f"{prefix}{name}/")

    with through_library("NetCDF"), netCDF4.Dataset(path) as file:
        found = dict(walk(file, ""))
        # The library reads the lost end of a classic file as zeros.
        stored = sum(each.size * np.dtype(each.dtype).itemsize for each in file.variables.values())
        if file.data_model.startswith("NETCDF3") and path.stat().st_size < stored:
            raise MeshFault(f"is cut short: its variables take {stored:,} bytes, and it has {path.stat().st_size:,}")
        return found


def hdf5_variables(path: Path) -> dict[str, Variable]:
    found = {}

    def raw(name: str, index: Any) -> Array:
        with h5py.File(path, locking=False) as file:
            return np.asarray(file[name][index])

    def visit(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.shape:
            scales = [axis[0].name.lstrip("/") if len(axis) else axis.label for axis in item.dims]
            dimensions = tuple(scales) if all(scales) else None
            found[name] = Variable(item.shape, partial(raw, name), dimensions, dict(item.attrs))

    with through_library("HDF5"), h5py.File(path, locking=False) as file:
        file.visititems(visit)
    return found


def numpy_variables(path: Path) -> dict[str, Variable]:
    with through_library("NumPy's"):
        loaded = np.load(path, mmap_mode="r")
        if isinstance(loaded, np.ndarray):
            raise MeshFault("holds one array with no name; give it as model: {arrays: {vp: FILE, ...}}")
        with loaded:
            return {name: in_memory(loaded[name]) for name in loaded}


def numpy_variable(path: Path) -> Variable:
    with through_library("NumPy's"):
        loaded = np.load(path, mmap_mode="r")
    if not isinstance(loaded, np.ndarray):
        loaded.close()
        raise MeshFault("holds named arrays; give it as model: {file: FILE}")
    return in_memory(loaded)

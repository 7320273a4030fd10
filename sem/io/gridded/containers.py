"""The variables of gridded files. Values are read on demand, and no file stays open."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sem.arrays import Array
from sem.input_files import FileError, through_library
from sem.io.gridded.packing import library_follows, unpack, with_holes


def text_of(value: Any) -> str:
    """Return an attribute's first entry as text, which is empty if the attribute is empty or None."""
    value = next(iter(np.ravel("" if value is None else value)), "")
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()


def in_lower_case(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the attributes with their names in lower case."""
    return {name.lower(): value for name, value in attributes.items()}


@dataclass(frozen=True, eq=False)
class Variable:
    """One named array of a file, with its attributes."""

    shape: tuple[int, ...]
    dtype: np.dtype
    load: Callable[[Any], Array]
    """It loads the values at a NumPy index."""
    dimensions: tuple[str, ...] = ()
    """These are the names of its axes. It has none in a file that does not name them all."""
    attributes: Mapping[str, Any] = field(default_factory=dict)

    @property
    def numeric(self) -> bool:
        return self.dtype.kind in "fiu"

    def text(self, attribute: str) -> str:
        return text_of(self.attributes.get(attribute))

    def read(self, index: Any) -> Array:
        """Read the values at `index`, unpacked as the CF conventions say, and with NaN for those that are missing."""
        if not self.numeric:
            raise FileError(f"expected real numbers, but found values of type {self.dtype}")
        with through_library("a numeric"):
            return np.asarray(self.load(index))

    def read_along(self, axes: Sequence[str], part: Sequence[slice]) -> Array:
        """Read one slice along each of the named `axes`, and give the result its axes in that order.

        Any other axis has a single sample.
        """
        slices = dict(zip(axes, part, strict=True))
        block = self.read(tuple(slices.get(name, 0) for name in self.dimensions))
        return block.transpose(np.argsort([axes.index(name) for name in self.dimensions if name in axes]))


@dataclass(frozen=True, eq=False)
class Container:
    """The variables of a file, by their paths within it."""

    variables: dict[str, Variable]
    attributes: dict[str, Any] = field(default_factory=dict)
    """These are the attributes of the whole file and of its groups, with their names in lower case."""
    system: Any = None
    """This is the `pyproj.CRS` of the positions, in a format that stores it apart from the attributes."""

    def text(self, attribute: str) -> str:
        return text_of(self.attributes.get(attribute))


def in_memory(values: Any) -> Variable:
    """Wrap an array as a variable. Masked values become NaN."""
    values = with_holes(values)
    return Variable(values.shape, values.dtype, values.__getitem__)


def open_netcdf(path: Path) -> Container:
    import netCDF4  # slow to import

    container = Container({})

    def load(name: str, index: Any) -> Array:
        with netCDF4.Dataset(path) as file:
            variable = file[name]
            attributes = vars(variable)
            if library_follows(np.dtype(variable.dtype), attributes):
                return with_holes(variable[index])
            variable.set_auto_maskandscale(False)
            stored = np.asarray(variable[index])
        return unpack(stored, attributes)

    def walk(group: Any) -> Iterator[Any]:
        yield group
        for inner in group.groups.values():
            yield from walk(inner)

    with through_library("NetCDF"), netCDF4.Dataset(path) as file:
        for group in walk(file):
            container.attributes.update(in_lower_case(vars(group)))
            for name, variable in group.variables.items():
                name = f"{group.path}/{name}".lstrip("/")
                container.variables[name] = Variable(
                    variable.shape, np.dtype(variable.dtype), partial(load, name), variable.dimensions, vars(variable)
                )
        # The library reads the lost end of a classic file as zeros.
        stored = sum(array.size * np.dtype(array.dtype).itemsize for array in file.variables.values())
        if file.data_model.startswith("NETCDF3") and path.stat().st_size < stored:
            raise FileError(f"is cut short: its variables take {stored:,} bytes, and it has {path.stat().st_size:,}")
    return container


def open_hdf5(path: Path) -> Container:
    container = Container({})

    def load(name: str, index: Any) -> Array:
        with h5py.File(path, locking=False) as file:
            stored = np.asarray(file[name][index])
        return unpack(stored, container.variables[name].attributes)

    def visit(name: str, item: Any) -> None:
        if isinstance(item, h5py.Group):
            container.attributes.update(in_lower_case(item.attrs))
        elif isinstance(item, h5py.Dataset) and item.shape is not None:
            scales = [axis[0].name.lstrip("/") if len(axis) else axis.label for axis in item.dims]
            dimensions = tuple(scales) if all(scales) else ()
            container.variables[name] = Variable(
                item.shape, item.dtype, partial(load, name), dimensions, dict(item.attrs)
            )

    with through_library("HDF5"), h5py.File(path, locking=False) as file:
        visit("", file)
        file.visititems(visit)
    return container


def open_numpy(path: Path) -> Container:
    """Load the named arrays of an `.npz` file."""
    with through_library("NumPy's"):
        loaded = np.load(path, mmap_mode="r")
        if isinstance(loaded, np.ndarray):
            raise FileError("holds one array with no name; give it as model: {arrays: {vp: FILE, ...}}")
        with loaded:
            return Container({name: in_memory(loaded[name]) for name in loaded})


def numpy_variable(path: Path) -> Variable:
    """Open the single array of an `.npy` file."""
    with through_library("NumPy's"):
        loaded = np.load(path, mmap_mode="r")
    if not isinstance(loaded, np.ndarray):
        loaded.close()
        raise FileError("holds named arrays; give it as model: {file: FILE}")
    return in_memory(loaded)

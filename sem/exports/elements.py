"""Write values at the GLL points as a VTKHDF file, which ParaView opens directly."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from sem.arrays import Array
from sem.discretization.model_values import small_cells
from sem.errors import InputError
from sem.mesh.mesh import Mesh
from sem.output import files
from sem.output.layout import axis_names
from sem.output.opening import expanded
from sem.output.snapshots import VTK_CELLS, in_space
from sem.space import geometry


class PointData(NamedTuple):
    """The named arrays that are to be written at the GLL points."""

    noun: str
    """Messages call the data by this noun."""
    units: dict[str, str]
    """Each array's units are listed by its name."""
    number_type: type
    values: Callable[[Array], list[Array]]
    """This function takes the indices of some cells, and returns each array as [cell, GLL point]."""


def paraview_target(output: str | Path, noun: str) -> Path:
    """Return the path of the output, and refuse one that does not end in .vtkhdf."""
    target = Path(expanded(output))
    if target.suffix.lower() != ".vtkhdf":
        raise InputError(f"{target}: a {noun} is written as VTKHDF, so give a name that ends in .vtkhdf")
    return target


def write_elements(stage: Path, target: Path, mesh: Mesh, degree: int, data: PointData) -> None:
    """Write the file into the folder `stage`, under the name of `target`.

    Each element is split into linear cells between its GLL points. No element shares its points, so interfaces stay
    sharp.
    """
    with files.create(stage / target.name) as file:
        _write(file.create_group("VTKHDF"), target, mesh, degree, data)


def _write(root: h5py.Group, target: Path, mesh: Mesh, degree: int, data: PointData) -> None:
    count = len(mesh.cells)
    corners = 2**mesh.dimension
    points = (degree + 1) ** mesh.dimension
    parts = degree**mesh.dimension
    cell_type, order = VTK_CELLS[corners]
    index_type = np.int32 if count * parts * corners < 2**31 else np.int64
    root.attrs.update(Version=[2, 0], Type=np.bytes_("UnstructuredGrid"))
    root["NumberOfPoints"], root["NumberOfCells"] = [count * points], [count * parts]
    root["NumberOfConnectivityIds"] = [count * parts * corners]
    datasets = [
        root.create_dataset("Points", (count * points, 3), float),
        root.create_dataset("Types", count * parts, np.uint8),
        root.create_dataset("Connectivity", count * parts * corners, index_type),
        root.create_dataset("Offsets", count * parts + 1, index_type),
        *(root.create_dataset(f"PointData/{name}", count * points, data.number_type) for name in data.units),
    ]
    files.check_room(target, data.noun, sum(dataset.nbytes for dataset in datasets), Path(root.file.filename))
    for name, units in data.units.items():
        root[f"PointData/{name}"].attrs["units"] = units
    size = geometry.POINTS_PER_PIECE // points
    for start in range(0, count, size):
        cells = np.arange(start, min(start + size, count))
        positions = geometry.positions(mesh, cells, degree).reshape(mesh.dimension, -1).T
        pieces = [
            (start * points, in_space(positions, axis_names(mesh.dimension))),
            (start * parts, np.full(len(cells) * parts, cell_type)),
            (
                start * parts * corners,
                start * points + small_cells(len(cells), mesh.dimension, degree)[:, order].ravel(),
            ),
            (start * parts, corners * (start * parts + np.arange(len(cells) * parts + 1))),
            *((start * points, values.ravel()) for values in data.values(cells)),
        ]
        for dataset, (first, values) in zip(datasets, pieces, strict=True):
            dataset[first : first + len(values)] = values

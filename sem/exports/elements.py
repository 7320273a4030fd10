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
from sem.output.snapshots import VTK_CELLS, begin_grid, in_space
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
        _write(file, target, mesh, degree, data)


def _write(file: h5py.File, target: Path, mesh: Mesh, degree: int, data: PointData) -> None:
    count = len(mesh.cells)
    corners = 2**mesh.dimension
    points = (degree + 1) ** mesh.dimension
    parts = degree**mesh.dimension
    all_points = count * points
    all_parts = count * parts
    cell_type, order = VTK_CELLS[corners]
    index_type = np.int32 if all_parts * corners < 2**31 else np.int64
    root = begin_grid(file, all_points, all_parts, corners)
    datasets = [
        root.create_dataset("Points", (all_points, 3), float),
        root.create_dataset("Types", all_parts, np.uint8),
        root.create_dataset("Connectivity", all_parts * corners, index_type),
        root.create_dataset("Offsets", all_parts + 1, index_type),
        *(root.create_dataset(f"PointData/{name}", all_points, data.number_type) for name in data.units),
    ]
    files.check_room(target, data.noun, sum(dataset.nbytes for dataset in datasets), Path(file.filename))
    for name, units in data.units.items():
        root[f"PointData/{name}"].attrs["units"] = units
    size = geometry.POINTS_PER_PIECE // points
    for start in range(0, count, size):
        cells = np.arange(start, min(start + size, count))
        positions = geometry.positions(mesh, cells, degree).reshape(mesh.dimension, -1).T
        linear_cells = small_cells(len(cells), mesh.dimension, degree)
        first_point = start * points
        first_part = start * parts
        pieces = [
            (first_point, in_space(positions, axis_names(mesh.dimension))),
            (first_part, np.full(len(linear_cells), cell_type)),
            (first_part * corners, first_point + linear_cells[:, order].ravel()),
            (first_part, corners * (first_part + np.arange(len(linear_cells) + 1))),
            *((first_point, values.ravel()) for values in data.values(cells)),
        ]
        for dataset, (first, values) in zip(datasets, pieces, strict=True):
            dataset[first : first + len(values)] = values

"""The values at the grid points as a VTKHDF file, which ParaView opens directly."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sem.config.loading import load_config
from sem.config.schema import Config
from sem.errors import InputError
from sem.mesh.mesh import Mesh
from sem.model.materials import Model
from sem.output import files
from sem.output.export.staging import check_replaceable, staged
from sem.output.layout import axis_names
from sem.output.result import Result, load
from sem.output.snapshots import VTK_CELLS, in_space
from sem.output.text import byte_size
from sem.solver.used_model import UNITS, quantities, rebuild_domain, small_cells, values_of
from sem.space import geometry


def export_model(
    source: Result | Config | Mapping[str, Any] | str | Path,
    output: str | Path,
    *,
    mesh: Mesh | None = None,
    overwrite: bool = False,
) -> Path:
    """Write vp, vs, density and any Q of a configuration or a result to a `.vtkhdf` file, and return its path.

    No element shares its points, so interfaces stay sharp. `mesh` stands in for the configuration's own.
    """
    target = Path(os.path.expanduser(output))  # noqa: PTH111 (as in `sem.load`)
    if target.suffix.lower() != ".vtkhdf":
        raise InputError(f"{target}: a model is written as VTKHDF, so give a name that ends in .vtkhdf")
    if isinstance(source, str | Path) and Path(source).suffix.lower() not in (".yaml", ".yml"):
        source = load(source)
    opened = source if isinstance(source, Result) else load_config(source).all_shots()
    result = opened.path if isinstance(opened, Result) else None
    check_replaceable([target], result, overwrite)
    with staged(target.parent, [], result, overwrite) as stage:
        model = rebuild_domain(opened, mesh).model
        with files.create(stage / target.name) as file:
            _write(file.create_group("VTKHDF"), model, target)
    return target


def _write(root: h5py.Group, model: Model, target: Path) -> None:
    mesh, degree, names = model.mesh, model.degree, quantities(model)
    count, corners = len(mesh.cells), 2**mesh.dimension
    points, parts = (degree + 1) ** mesh.dimension, degree**mesh.dimension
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
        *(root.create_dataset(f"PointData/{name}", count * points, np.float32) for name in names),
    ]
    needed, free = sum(each.nbytes for each in datasets), shutil.disk_usage(root.file.filename).free
    if needed > free:
        raise InputError(f"{target}: the model needs {byte_size(needed)}, and the disk has {byte_size(free)} free")
    for name in names:
        root[f"PointData/{name}"].attrs["units"] = UNITS[name]
    size = geometry.POINTS_PER_PIECE // points
    for start in range(0, count, size):
        cells = np.arange(start, min(start + size, count))
        places = geometry.positions(mesh, cells, degree).reshape(mesh.dimension, -1).T
        pieces = [
            (start * points, in_space(places, axis_names(mesh.dimension))),
            (start * parts, np.full(len(cells) * parts, cell_type)),
            (
                start * parts * corners,
                start * points + small_cells(len(cells), mesh.dimension, degree)[:, order].ravel(),
            ),
            (start * parts, corners * (start * parts + np.arange(len(cells) * parts + 1))),
            *((start * points, values.ravel()) for values in values_of(model, names, cells, degree)),
        ]
        for dataset, (first, values) in zip(datasets, pieces, strict=True):
            dataset[first : first + len(values)] = values

"""Write and read a gradient's HDF5 file.

The file holds all that plots and exports need, since a model that was given in Python cannot be read again.
"""

import json
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sem.arrays import Array
from sem.filesystem import real_path, sync
from sem.mesh.mesh import Mesh
from sem.model.material_point import PROPERTIES
from sem.model.materials import Model
from sem.model.volume import index_runs
from sem.output import files
from sem.output.gradient_data import Fields, GradientData
from sem.output.grid_gradient import GridGradient
from sem.output.layout import GRADIENT, GRADIENT_VERSION, PROGRAM
from sem.output.opening import check_version, expanded, plain_attributes, reading
from sem.output.staging import staged

SPARE_BYTES = 2**20


def check_gradient_path(path: str | Path, inputs: Iterable[Path], overwrite: bool = False) -> Path:
    """Refuse a path that is taken, cannot be written, or is among `inputs`, such as `Config.input_files()`."""
    target = Path(expanded(path))
    files.check_new_file(target, inputs, overwrite)
    return target


def check_gradient_room(path: str | Path, model: Model) -> None:
    """Refuse, before the long computation, a disk that cannot hold even the values at the GLL points."""
    target = Path(expanded(path))
    points = len(model.mesh.cells) * (model.degree + 1) ** model.mesh.dimension
    with files.writing(target):
        files.check_room(target, "gradient", 8 * len(PROPERTIES) * points + SPARE_BYTES, real_path(target).parent)


def write_gradient(gradient: GradientData, path: str | Path, overwrite: bool) -> Path:
    target = check_gradient_path(path, gradient.inputs, overwrite)
    real = real_path(target)  # a link stays a link
    versions = {"/": gradient} | ({"unsmoothed": gradient.unsmoothed} if gradient.smoothing else {})
    arrays = [*gradient.mesh.values(), *(part for grid in gradient.distinct_grids for part in grid.parts.values())]
    arrays = [*(arrays * len(versions)), gradient.elements.points, gradient.elements.cells]
    with files.writing(target), staged(real.parent, [], None, overwrite) as stage:
        files.check_room(target, "gradient", sum(array.nbytes for array in arrays) + SPARE_BYTES, stage)
        # Python opens the file, since HDF5 cannot recover when a write of its own fails.
        with (stage / real.name).open("x+b") as stream, h5py.File(stream, "w") as file:
            _write_facts(file, gradient)
            for name, version in versions.items():
                _write_fields(file.require_group(name), version)
        sync(stage / real.name)
    return target


def _write_facts(file: h5py.File, gradient: GradientData) -> None:
    for name, value in gradient.attributes.items():
        try:
            file.attrs[name] = value
        except (TypeError, ValueError):  # HDF5 has no type for it
            if value is not None:
                file.attrs[name] = json.dumps(value, default=str)
    file.attrs.update(program=PROGRAM, content=GRADIENT, format_version=GRADIENT_VERSION, misfit=gradient.misfit)
    file.attrs["degree"] = gradient.degree
    if gradient.smoothing:
        file["smoothing"] = gradient.smoothing
    file["notes"], file["inputs"] = files.strings(gradient.notes), files.strings(sorted(map(str, gradient.inputs)))
    file["elements/points"], file["elements/cells"] = gradient.elements.points, gradient.elements.cells
    file["source_positions"], file["receiver_positions"] = gradient.source_positions, gradient.receiver_positions
    for key in PROPERTIES:
        file[f"materials/{key}"] = [material[key] for material in gradient.materials]
    # Groups are numbered, as a shot's name need not be one that HDF5 takes.
    file["shots/name"], file["shots/misfit"] = files.strings(gradient.misfits), list(gradient.misfits.values())
    sources = file.create_group("sources")
    for number, (name, arrays) in enumerate(gradient.sources.items()):
        group = sources.create_group(str(number), track_order=True)
        group.attrs["shot"] = files.strings([name])[0]
        for key, values in arrays.items():
            group[key] = files.strings(values) if np.asarray(values).dtype.kind == "U" else values


def _write_fields(root: h5py.Group, gradient: GradientData) -> None:
    for key, values in gradient.mesh.items():
        root[f"mesh/{key}"] = values
    grids = root.create_group("grids")
    for number, grid in enumerate(gradient.distinct_grids):
        group = grids.create_group(str(number))
        group.attrs.update(model=files.strings([grid.label])[0], materials=grid.materials)
        axes = group.create_group("axes", track_order=True)
        for name, positions in grid.axes.items():
            axes[name], group[f"indices/{name}"] = positions, grid.indices[name]
        for key, part in grid.parts.items():
            names = grid.dimensions[key]
            shape = tuple(len(grid.axes[name]) for name in names)
            # Chunks that are never written take no room, and read as zero.
            dataset = group.create_dataset(key, shape, float, chunks=part.shape != shape or None)
            dataset.attrs.update(axes=names, shape=grid.shapes[key])
            for places, stored, directions in _blocks([grid.indices[name] for name in names]):
                dataset[stored] = part[places][directions]


def read_gradient(path: str | Path) -> GradientData:
    """Read a whole gradient into memory, since an inversion may replace the file at its next iteration."""
    with reading(Path(path).absolute(), str(path)) as file:
        attributes = plain_attributes(file.attrs)
        check_version(str(path), attributes, GRADIENT_VERSION)
        fields = _read_fields(file)
        columns = zip(*(file["materials"][key][()].tolist() for key in PROPERTIES), strict=True)
        materials = [dict(zip(PROPERTIES, row, strict=True)) for row in columns]
        markers = file["source_positions"][()], file["receiver_positions"][()]
        return GradientData(
            misfits=dict(zip(_read(file["shots/name"]), file["shots/misfit"][()].tolist(), strict=True)),
            sources={group.attrs["shot"]: _read_all(group) for group in _numbered(file["sources"])},
            notes=list(_read(file["notes"])),
            attributes=attributes,
            smoothing=tuple(file["smoothing"][()].tolist()) if "smoothing" in file else None,
            elements=Mesh(file["elements/points"][()], file["elements/cells"][()], name=f"the mesh of {path}"),
            degree=attributes["degree"],
            inputs=frozenset(map(Path, _read(file["inputs"]))),
            _fields=fields,
            _unsmoothed=_read_fields(file["unsmoothed"]) if "smoothing" in file else fields,
            _materials=lambda: materials,
            _markers=lambda: markers,
            path=Path(path).absolute(),
        )


def _read_fields(root: h5py.Group) -> Fields:
    mesh = {key: root["mesh"][key][()] for key in PROPERTIES}
    grids = {index: grid for grid in map(_read_grid, _numbered(root["grids"])) for index in grid.materials}
    return Fields(lambda: mesh, lambda: grids)


def _read_grid(group: h5py.Group) -> GridGradient:
    indices = _read_all(group["indices"])
    dimensions = {}
    shapes = {}
    parts = {}
    for key in filter(group.__contains__, PROPERTIES):
        dataset = group[key]
        dimensions[key], shapes[key] = tuple(dataset.attrs["axes"]), tuple(dataset.attrs["shape"].tolist())
        along = [indices[name] for name in dimensions[key]]
        parts[key] = np.empty([len(axis_indices) for axis_indices in along])
        for places, stored, directions in _blocks(along):
            parts[key][places] = dataset[stored][directions]
    label = group.attrs["model"]
    materials = group.attrs["materials"].tolist()
    return GridGradient(label, materials, _read_all(group["axes"]), dimensions, shapes, indices, parts)


def _blocks(indices: list[Array]) -> Iterator[Iterator[tuple[slice, ...]]]:
    """Split a grid's part into blocks whose `indices` are consecutive along every axis.

    Each block has three tuples of slices: its place in the part, its place in the file, and the slices that reverse the
    axes along which the indices fall.
    """
    return (zip(*runs, strict=True) for runs in product(*(index_runs(along, len(along)) for along in indices)))


def _numbered(group: h5py.Group) -> list[h5py.Group]:
    return [group[str(number)] for number in range(len(group))]


def _read_all(group: h5py.Group) -> dict[str, Array]:
    return {name: _read(dataset) for name, dataset in group.items()}


def _read(dataset: h5py.Dataset) -> Any:
    return (dataset.asstr() if h5py.check_string_dtype(dataset.dtype) else dataset)[()]

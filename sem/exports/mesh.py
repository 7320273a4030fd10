"""Write the mesh of a configuration, or convert a mesh file, and describe it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from sem.acquisition.listing import list_shots
from sem.arrays import Array, in_pieces
from sem.config.loading import is_config_file, load_config
from sem.config.meshing import USUAL_DEGREE
from sem.diagnostics.quality import assess_quality
from sem.errors import InputError
from sem.geography import find_geography
from sem.io.meshes import read_mesh, write_mesh
from sem.mesh.mesh import Mesh
from sem.meshing.making import described_mesh
from sem.model.assignment import build_model, layers_in_cells
from sem.model.material_field import Earth
from sem.model.material_point import PROPERTIES
from sem.model.materials import Model
from sem.output.files import check_new_file
from sem.space.geometry import unmirror
from sem.text import counted, labelled, table


def save_mesh(source: Path, target: Path, overrides: Sequence[str], overwrite: bool) -> str:
    """Write the mesh of a configuration or a mesh file to `target`, and return its counts and quality as text."""
    config = load_config(source, overrides) if is_config_file(source) else None
    if overrides and config is None:
        raise InputError(f"{source}: --set changes a configuration, and this is not a .yaml file")
    _check_target(target, config.input_files() if config else {source}, overwrite)
    earth = Earth(config.all_shots(), find_geography(config)) if config else None
    mesh = described_mesh(earth, partial(list_shots, config)) if config and earth else read_mesh(source)
    degree = (config.mesh.degree if config else None) or mesh.degree or USUAL_DEGREE
    mesh = unmirror(mesh, degree)[0]
    values = _cell_values(build_model(earth, mesh, degree)) if earth and target.suffix.lower() == ".vtu" else {}
    mesh = _with_true_regions(mesh)
    write_mesh(mesh, target, values)
    return _describe(mesh, degree)


def _check_target(target: Path, inputs: set[Path], overwrite: bool) -> None:
    """Refuse a target that cannot or may not be written, before any long work."""
    if target.suffix.lower() not in (".vtu", ".msh"):
        raise InputError(f"{target}: a mesh can be written as .vtu or .msh")
    check_new_file(target, inputs, overwrite)


def _with_true_regions(mesh: Mesh) -> Mesh:
    """Put each cell in the layer that holds its middle, since a file cannot say where inside a cell a layer ends."""
    if not mesh.layering or (ranges := layers_in_cells(mesh)) is None:
        return mesh
    layers = mesh.layering.layers_at(mesh.points[mesh.cells].mean(axis=1).T[..., None], ranges[0, :, None])[:, 0]
    regions = {name: np.flatnonzero(layers == layer) for layer, name in enumerate(mesh.layering.names)}
    return replace(mesh, regions=regions, layering=None)


def _cell_values(model: Model) -> dict[str, Array]:
    """Return each cell's mean vp, vs and density over its GLL points of degree 2."""

    def means(piece: slice) -> Array:
        properties = model.sample(np.arange(piece.start, piece.stop), 2)
        return np.array([values.mean(axis=1) for values in properties], np.float32)

    return dict(zip(PROPERTIES, np.concatenate(in_pieces(means, len(model.mesh.cells), 4096), axis=1), strict=True))


def _describe(mesh: Mesh, degree: int) -> str:
    counts = f"{counted(len(mesh.cells), 'element')} and {counted(len(mesh.points), 'node')} in {mesh.dimension}-D"
    rows = [("mesh", counts)]
    for label, noun, groups in (("regions", "element", mesh.regions), ("face groups", "face", mesh.face_groups)):
        if groups:
            rows.append((label, table([(name, counted(len(members), noun)) for name, members in groups.items()])))
    return labelled([*rows, ("quality", str(assess_quality(mesh, degree)))])

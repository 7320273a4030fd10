"""SPECFEM3D's materials, and its external or built-in mesh."""

from contextlib import suppress
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.spatial import KDTree

from sem.arrays import Array
from sem.errors import InputError
from sem.input_files import FileError
from sem.io.meshes import read_mesh
from sem.io.meshes.contents import require_finite
from sem.io.meshes.specfem import read_rows
from sem.io.text import LARGEST
from sem.mesh.mesh import Mesh
from sem.specfem import layers
from sem.specfem.case import SpecfemCase
from sem.specfem.model import PML, SpecfemMaterial, SpecfemModel, qualities
from sem.specfem.parameters import Parameters
from sem.specfem.projection import in_metres, utm_zone
from sem.specfem.text import InputLine, InputLines, by_number, find_file
from sem.specfem.tomography import check_fluids, tomography_material

USUAL_FOLDERS = ("MESH", "MESH-default")


def read_model_3d(case: SpecfemCase) -> SpecfemModel:
    folder = _mesh_folder(case)
    mesher = case.find("meshfem3D_files/Mesh_Par_file") or case.find("Mesh_Par_file")
    if folder:
        model = _external(case, folder)
        if mesher:
            _require_same_model(case, model, mesher)
    elif mesher:
        model = _built_in(case, Parameters(mesher))
    else:
        raise InputError(f"{case.folder}: found neither a folder with a mesh_file, nor meshfem3D_files/Mesh_Par_file")
    check_fluids(model)
    return model


def _require_same_model(case: SpecfemCase, external: SpecfemModel, mesher: Path) -> None:
    """Refuse a case whose external and built-in meshes differ, since only its run script says which it uses."""
    try:
        built = _built_in(replace(case, conventions=[], traps=[]), Parameters(mesher))
    except InputError:
        built = None
    if built is None or not _are_alike(external, built):
        raise InputError(
            f"{case.folder}: the case has two meshes that differ, in {external.folder} and in {mesher}; "
            "move the one that is not meant out of the case"
        )
    case.trap("The case has an external mesh and a Mesh_Par_file of the same model. The external one is taken.")


def _are_alike(first: SpecfemModel, second: SpecfemModel) -> bool:
    """Return whether the elements of two models have the same centres and elastic materials."""
    centres, others = (model.mesh.points[model.mesh.corners].mean(axis=1) for model in (first, second))
    if len(centres) != len(others):
        return False
    distances, nearest = KDTree(others).query(centres)
    properties = map(attrgetter, ("vp", "vs", "density"))
    return bool((distances < 0.01 * first.edges.min(axis=1)).all()) and all(
        np.allclose(first.by_cell(value), second.by_cell(value)[nearest]) for value in properties
    )


def _mesh_folder(case: SpecfemCase) -> Path | None:
    """Return the folder that holds the case's external mesh, or None if there is none."""
    places = [case.folder, *sorted(case.folder.glob("*/")), *sorted(case.folder.glob("DATA/*/"))]
    candidates = [place for place in places if find_file("mesh_file", place)]
    chosen = [place for name in USUAL_FOLDERS for place in candidates if place.name == name][:1] or candidates
    if len(chosen) > 1:
        names = " and ".join(place.name for place in chosen)
        raise InputError(f"{case.folder}: {names} each hold a mesh; rename or link the one that is meant as MESH")
    if len(candidates) > 1:
        case.trap(f"Several folders hold a mesh. The one in {chosen[0].name} is taken.")
    return chosen[0] if chosen else None


def _external(case: SpecfemCase, folder: Path) -> SpecfemModel:
    table = find_file("nummaterial_velocity_file", folder)
    if table is None or not (rows := InputLines(table).all):
        raise InputError(f"{folder}: found no materials, which nummaterial_velocity_file lists")
    materials = {number: _material(case, row, 1, row.whole()) for number, row in by_number(rows, 1).items()}
    if (mesh := read_mesh(folder)).dimension != 3:
        raise InputError(f"{folder}: holds a 2-D mesh, but the Par_file is SPECFEM3D's")
    case.translated(f"The mesh is read from {folder.name}, with a region for each material number.")
    return SpecfemModel(mesh, materials, folder=folder)


def _material(case: SpecfemCase, row: InputLine, first: int, domain: int) -> SpecfemMaterial:
    """Read a row of the materials' table, in which the material's number has the index `first`.

    The two meshers put the domain at opposite ends of the row.
    """
    if domain == 3:
        raise row.error(f"material {row.word(first)} is poroelastic, and poroelasticity cannot be imported")
    if domain not in (1, 2):
        raise row.error(f"the domain must be 1 (acoustic), 2 (elastic) or 3 (poroelastic), but is {domain}")
    if row.whole(first) < 0:
        if row.name(first + 1) != "tomography":
            raise row.error(f"a material of the kind {row.word(first + 1)!r} cannot be imported")
        path = case.named(row, case.folder / case.parameters["TOMOGRAPHY_PATH"].name(), name=row.word(first + 3))
        return tomography_material(case, row, path, domain == 1)
    vs, qkappa, qmu, anisotropy = row.holding(8).reals(first + 3, first + 7)
    if row.has_number_at(8) and row.numbers <= 16 and anisotropy not in (0, 1, 2):
        raise row.error(f"the anisotropy flag is {anisotropy:g}, and more numbers follow; one too many has shifted it")
    if (vs == 0) != (domain == 1):
        raise row.error(f"vs is {vs:g} in domain {domain}; it must be 0 in a fluid, domain 1, and only there")
    if anisotropy and case.parameters.on("ANISOTROPY"):
        raise row.error(f"ANISOTROPY with the flag {anisotropy:g} asks for a built-in tensor, which cannot be imported")
    if anisotropy:
        case.trap("The materials' anisotropy flags have no effect, as ANISOTROPY is off.")
    qkappa, qmu = qualities([qkappa, qmu])
    return SpecfemMaterial(row, row.positive(first + 1), row.positive(first + 2), vs, qkappa, qmu)


def _built_in(case: SpecfemCase, mesher: Parameters) -> SpecfemModel:
    folder = mesher.path.parent
    if mesher.real("NDOUBLINGS", 0):
        if not mesher.on("USE_REGULAR_MESH"):
            raise mesher.refusal("NDOUBLINGS", "mesh doublings")
        case.trap("NDOUBLINGS has no effect, as USE_REGULAR_MESH is on.")
    cavities = find_file(mesher["CAVITY_FILE"].name(), folder) if "CAVITY_FILE" in mesher else None
    if cavities and cavities.stat().st_size and any(line.real() for line in InputLines(cavities).all[:1]):
        raise mesher.refusal("CAVITY_FILE", "cavities")
    rows = mesher.table("NMATERIALS", spare_rows=True)
    materials = {number: _material(case, row, 0, _domain(row)) for number, row in by_number(rows).items()}

    bounds = np.array(
        [[mesher[f"{axis}_{end}"].real() for end in ("MIN", "MAX")] for axis in ("LONGITUDE", "LATITUDE")]
    )
    extents = in_metres(mesher, *bounds)
    for axis in np.flatnonzero(extents[:, 0] >= extents[:, 1])[:1]:
        raise mesher[("LONGITUDE_MAX", "LATITUDE_MAX")[axis]].error("this must be above the minimum")
    lines = InputLines(case.named(mesher["INTERFACES_FILE"], folder))
    interfaces = [
        (lines.take(f"interface {index + 1}"), lines.take(f"the file name of interface {index + 1}"))
        for index in range(lines.take("the number of interfaces").whole(least=1))
    ]
    columns = [mesher[name].whole(least=1) for name in ("NEX_XI", "NEX_ETA")]
    counts = layers.layer_counts(lines, len(interfaces), columns)
    order = layers.mesh_order(case.parameters, 3)
    plan = layers.plan_points(extents.tolist(), columns, order)
    heights = [np.full(plan[0].shape, -1000 * abs(mesher["DEPTH_BLOCK_KM"].real()))]
    heights += [_heights(mesher, grid, case.named(name, folder), plan) for grid, name in interfaces]
    mesh = layers.layered_mesh(plan, heights, counts, order, lines)
    shape = [*columns, sum(counts)]
    mesh.regions.update(layers.material_regions(mesher.table("NREGIONS"), shape))
    if case.parameters.on("PML_CONDITIONS"):
        _mark_layer(case, mesher, mesh, np.ptp(extents, axis=1) / np.ptp(bounds, axis=1))
    size = " x ".join(map(str, shape))
    case.translated(f"The mesh of Mesh_Par_file, {size} elements, is written beside this file.")
    return SpecfemModel(mesh, materials)


def _domain(row: InputLine) -> int:
    return row.whole(5 if row.whole() < 0 else 16 if row.numbers > 16 else 7)


def _heights(mesher: Parameters, grid: InputLine, path: Path, plan: Array) -> Array:
    """Return an interface's heights over `plan`, interpolated bilinearly from the `grid` in the file `path`."""
    columns = grid.holding(7).whole(1, least=1)
    rows = grid.whole(2, least=1)
    values = _first_column(path, columns, grid)
    if len(values) != columns * rows:
        raise grid.error(f"the grid has {columns} x {rows} points, but {path.name} holds {len(values)}")
    if min(map(abs, grid.reals(5, 7))) < 1 / LARGEST:
        raise grid.error("the grid's spacing is zero")
    east, north = plan if grid.flag() else utm_zone(mesher).to_degrees(*plan)
    places = [(north - grid.real(4)) / grid.real(6), (east - grid.real(3)) / grid.real(5)]
    return map_coordinates(values.reshape(rows, columns), places, order=1, mode="nearest")


def _first_column(path: Path, columns: int, grid: InputLine) -> Array:
    """Return the heights of an interface, of which the file has one on each line."""
    with suppress(FileError):  # the plain file, which may be huge
        require_finite(values := read_rows(path, float).table(1))
        return values
    lines = InputLines(path).all
    values = np.array([line.holding(1).real() for line in lines])
    east = grid.real(3) + grid.real(5) * (np.arange(len(values)) % columns)
    if len(lines) > 1 and lines[0].numbers > 1 and np.allclose(values, east):
        raise lines[0].error("the first column holds x, which SPECFEM3D would take for the height; keep only heights")
    return values


def _mark_layer(case: SpecfemCase, mesher: Parameters, mesh: Mesh, metres_per_unit: Array) -> None:
    """Put the cells within the PML's thickness of the sides and the bottom, and of the top if asked, in its region."""
    marked = np.zeros(len(mesh.cells), bool)
    for axis, scale in enumerate([*metres_per_unit, metres_per_unit[0]]):
        reach = 1.005 * scale * mesher[f"THICKNESS_OF_{'XYZ'[axis]}_PML"].real()
        corners = mesh.points[mesh.corners, axis]
        marked |= corners.max(axis=1) <= corners.min() + reach
        if axis < 2 or case.parameters.on("PML_INSTEAD_OF_FREE_SURFACE"):
            marked |= corners.min(axis=1) >= corners.max() - reach
    if marked.any():
        mesh.regions[PML] = np.flatnonzero(marked)

"""SPECFEM2D's materials, and its external or built-in mesh."""

import math

import numpy as np
from scipy.interpolate import CubicSpline

from sem.input_files import naming
from sem.io.meshes.contents import to_mesh
from sem.io.meshes.specfem import read_specfem_files
from sem.specfem import layers
from sem.specfem.case import SpecfemCase
from sem.specfem.model import PML, SpecfemMaterial, SpecfemModel, qualities
from sem.specfem.parameters import Parameters
from sem.specfem.text import InputLine, InputLines, by_number, pairs
from sem.specfem.tomography import check_fluids, tomography_material

EDGE_SWITCHES = {"xmin": "absorbleft", "xmax": "absorbright", "bottom": "absorbbottom", "top": "absorbtop"}
STIFFNESS = ("c11", "c13", "c15", "c33", "c35", "c55", "c12", "c23", "c25", "c22")
MATERIAL_WIDTH = 15


def read_model_2d(case: SpecfemCase) -> SpecfemModel:
    rows = by_number(case.parameters.table("nbmodels", spare_rows=True), least=1)
    materials = {number: _material(case, row.holding(MATERIAL_WIDTH)) for number, row in rows.items()}
    model = (_external if case.parameters.on("read_external_mesh") else _built_in)(case, materials)
    check_fluids(model)
    return model


def absorbing_edges(parameters: Parameters) -> list[str]:
    """Return the sides of the built-in mesh that are marked to absorb."""
    return [side for side, name in EDGE_SWITCHES.items() if parameters.on(name)]


def _material(case: SpecfemCase, row: InputLine) -> SpecfemMaterial:
    match row.whole(1):
        case 1:
            if row.has_number_at(MATERIAL_WIDTH) and any(row.reals(9, MATERIAL_WIDTH)):
                raise row.error(
                    f"expected {MATERIAL_WIDTH} values that end in six zeros; one too many has shifted them"
                )
            return SpecfemMaterial(row, row.positive(2), row.positive(3), row.real(4), row.real(7), row.real(8))
        case 2:
            density = row.positive(2)
            stiffness = dict(zip(STIFFNESS, row.reals(3, 13), strict=True))
            vp, vs = (math.sqrt(value / density) for value in (max(row.positive(3), row.positive(6)), row.positive(8)))
            qkappa, qmu = qualities(row.reals(13, 15))
            return SpecfemMaterial(row, density, vp, vs, qkappa, qmu, stiffness)
        case -1:
            return tomography_material(case, row, case.named(case.parameters["TOMOGRAPHY_FILE"]), not row.real(4))
        case 3:
            raise row.error(f"material {row.word()} is poroelastic, and poroelasticity cannot be imported")
    raise row.error(f"the kind of material must be 1, 2, 3 or -1, but is {row.word(1)}")


def _external(case: SpecfemCase, materials: dict[str, SpecfemMaterial]) -> SpecfemModel:
    parameters = case.parameters
    keys = ["nodes_coords_file", "mesh_file", "materials_file"]
    if any(material.fluid for material in materials.values()):
        keys.append("free_surface_file")
    has_pml = parameters.on("PML_BOUNDARY_CONDITIONS")
    if has_pml:
        keys.append("absorbing_cpml_file")
    if has_pml or parameters.on("STACEY_ABSORBING_CONDITIONS"):
        keys.append("absorbing_surface_file")
    files = {key: case.named(parameters[key]) for key in keys}
    with naming(files["mesh_file"]):
        mesh = to_mesh(read_specfem_files(files), str(files["mesh_file"]))
    if mesh.dimension != 2:
        raise parameters["nodes_coords_file"].error("this file holds the nodes of a 3-D mesh")
    case.translated("The external mesh is written beside this file, with a region for each material number.")
    return SpecfemModel(mesh, materials)


def _built_in(case: SpecfemCase, materials: dict[str, SpecfemMaterial]) -> SpecfemModel:
    parameters = case.parameters
    lines = InputLines(case.named(parameters["interfacesfile"], case.folder / "DATA", case.folder))
    curves = [_interface(lines, index + 1) for index in range(lines.take("the number of interfaces").whole(least=2))]
    columns = parameters["nx"].whole(least=1)
    order = layers.mesh_order(parameters, 2)
    counts = layers.layer_counts(lines, len(curves) - 1, [columns])
    xmin, xmax = parameters["xmin"].real(), parameters["xmax"].real()
    if xmin >= xmax:
        raise parameters["xmax"].error("xmax must be above xmin")
    plan = layers.plan_points([(xmin, xmax)], [columns], order)
    mesh = layers.layered_mesh(plan, [curve(plan[0]) for curve in curves], counts, order, lines)
    height = sum(counts)
    mesh.regions.update(layers.material_regions(parameters.table("nbregions"), [columns, height]))
    if parameters.on("PML_BOUNDARY_CONDITIONS"):
        rows, places = np.divmod(np.arange(len(mesh.cells)), columns)
        gaps = {"xmin": places, "xmax": columns - 1 - places, "bottom": rows, "top": height - 1 - rows}
        thickness = parameters["NELEM_PML_THICKNESS"].whole(least=1)
        if marked := [gaps[side] < thickness for side in absorbing_edges(parameters)]:
            mesh.regions[PML] = np.flatnonzero(np.any(marked, axis=0))
    case.translated(f"The built-in mesh of {columns} x {height} elements is written beside this file.")
    return SpecfemModel(mesh, materials, top=curves[-1])


def _interface(lines: InputLines, number: int) -> CubicSpline:
    """Read one interface, as a cubic spline whose end slopes are those of its first and last segments."""
    rows = [lines.take(f"the end of interface {number}") for _ in range(lines.take(f"interface {number}").whole(0, 2))]
    x, z = np.array([row.reals(0, 2) for row in pairs(rows)]).T
    for place in np.flatnonzero(np.diff(x) <= 1e-12 * np.ptp(x))[:1]:
        raise rows[place + 1].error("x must rise along an interface")
    slopes = np.diff(z) / np.diff(x)
    return CubicSpline(x, z, bc_type=((1, slopes[0]), (1, slopes[-1])))

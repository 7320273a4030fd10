"""Meshes as other programs write them."""

import numpy as np
import pytest
from scipy.spatial import KDTree
from test_mesh_readers_samples import volume

from sem.errors import InputError
from sem.io.meshes import read_mesh
from sem.mesh.basis import tensor_basis
from sem.mesh.lattice import lattice

HALFSPACE = 134e3**2 * 60e3
SIDES = {f"boundary_{axis}{end}": (axis, end) for axis in "xyz" for end in ("neg", "pos")}
SPECFEM_SIDES = {"xmin": ("x", "neg"), "xmax": ("x", "pos"), "ymin": ("y", "neg"), "ymax": ("y", "pos")}
SPECFEM_SIDES |= {"bottom": ("z", "neg"), "top": ("z", "pos")}
CUBIT_SIDES = {f"face_abs_{name}": SPECFEM_SIDES[name] for name in ("xmin", "xmax", "ymin", "ymax")}
CUBIT_SIDES |= {"face_bottom": ("z", "neg"), "face_topo": ("z", "pos")}
SECTION_SIDES = {name: side for name, side in SIDES.items() if side[0] != "z"}
MATERIALS = ["material-id:1", "material-id:2"]
SIDE_SETS = {"SS1": "S3", "SS2": "S4", "SS3": "S1", "SS4": "S5", "SS100": "S5", "SS101": "S3"}

# Volume, regions, face groups that cover a side of the bounding box, and the number of faces in the others.
FILES = {
    "cubit_halfspace.e.gz": (HALFSPACE, ["vol4"], CUBIT_SIDES, {}),
    "cubit_box_hex8.exo": (12e3**2 * 9e3, ["elastic"], SIDES, {}),
    "cubit_quad4.exo": (
        8e3**2,
        ["elastic"],
        {name.replace("boundary", "edge"): side for name, side in SECTION_SIDES.items()},
        {"fault": 8, "edge_yneg_nofault": 6},
    ),
    "exodus_hex27.e": (
        64,
        [f"a_very_long_subdomain_name_for_the_subdomain_with_number_{number}" for number in range(10, 18)],
        dict(zip(["left", "right", "bottom", "top", "back", "front"], SIDES.values(), strict=True)),
        {},
    ),
    "gmsh41_binary_box_hex8.msh": (12e3**2 * 9e3, MATERIALS[:1], SIDES, {}),
    "gmsh41_ascii_box_hex8.msh": (8e3**3, MATERIALS, SIDES, {"fault": 9}),
    # A sixth of a ring with radii 1 and 2, whose arcs are parabolas.
    "gmsh41_ascii_hex20.msh": (
        0.5 * 3 * 2 * (0.25 + 4 / 3 * np.sin(np.pi / 12) * (1 - np.cos(np.pi / 12))),
        ["domain"],
        {"bottom": ("z", "neg"), "top": ("z", "pos"), "start": ("y", "neg")},
        {"end": 2, "inner": 2, "outer": 2},
    ),
    "gmsh41_binary_quad4.msh": (8e3**2, MATERIALS, SECTION_SIDES, {"fault": 3}),
    "gmsh22_ascii_quad4.msh": (
        0.1,
        ["Interior"],
        dict(zip(["leftside", "rightside", "bottom", "top"], SECTION_SIDES.values(), strict=True)),
        {},
    ),
    "gmsh41_ascii_quad9.msh": (1, [], {}, {}),
    "cubit_two_materials_hex8.inp": (8, ["EB1", "EB2"], {}, {"SS1": 16, "SS2": 4, "SS3": 4}),
    "cubit_sidesets_hex8.inp": (
        1 + 0.5**3,
        ["EB1", "EB2", *map("_".join, SIDE_SETS.items())],
        {},
        dict.fromkeys(SIDE_SETS, 4) | {"SS2": 8, "SS3": 8, "ALLNODES": 72},
    ),
    "abaqus_quad4.inp": (
        3,
        ["_PickedSet3", "_PickedSet4", "_Surf-1_S3", "_Surf-2_S3", "_Surf-3_S1", "_Surf-3_S2"],
        {},
        {"Surf-1": 5, "Surf-2": 5, "Surf-3": 15, "_PickedSet3": 60, "_PickedSet4": 115},
    ),
    "fichera_hex27.vtk": (None, ["material:1"], {}, {}),
    "cube_hex8.vtu": (1, ["MaterialID:0", "Boundary ID:0"], {}, {"MaterialID:0": 16, "Boundary ID:1": 16}),
    "compressed_quad4.vtu": (9, [], {}, {}),
}
REFUSED = {
    "cubit_tet4.exo": "381 of type 4-node tetra",
    "gmsh41_binary_tet4.msh": "70 of type 4-node tetra",
    "gmsh22_binary_hex_and_wedge.msh": "18 of type 6-node wedge",
    "gmsh22_binary_triangles.msh": "242 of type 3-node triangle",
}


def assert_covers_sides(mesh, sides):
    for name, (axis, end) in sides.items():
        heights = mesh.points[:, "xyz".index(axis)]
        on_side = np.abs(heights - (heights.min() if end == "neg" else heights.max())) < 1e-7 * np.ptp(heights)
        assert on_side[mesh.face_groups[name]].all(), name
        assert len(mesh.face_groups[name]) == (on_side[mesh.corners].mean(axis=1) == 0.5).sum(), name


def test_no_file_is_left_out(reference):
    assert {path.name for path in (reference / "meshes").iterdir()} == {*FILES, "README.md", "refuse"}
    assert {path.name for path in (reference / "meshes/refuse").iterdir()} == set(REFUSED)


@pytest.mark.parametrize("name", FILES)
def test_volume_and_groups(reference, capfd, name):
    size, regions, sides, others = FILES[name]
    mesh = read_mesh(reference / "meshes" / name)
    assert size is None or volume(mesh) == pytest.approx(size, rel=1e-8)
    assert set(mesh.regions) == set(regions)
    assert not regions or len(np.unique(np.concatenate(list(mesh.regions.values())))) == len(mesh.cells)
    assert_covers_sides(mesh, sides)
    assert {group: len(faces) for group, faces in mesh.face_groups.items() if group not in sides} == others
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("name", "groups"),
    [
        ("cubit_two_materials_hex8.inp", ["SS1", "SS2", "SS3"]),
        ("cubit_sidesets_hex8.inp", SIDE_SETS),
        ("abaqus_quad4.inp", ["Surf-1", "Surf-2", "Surf-3"]),
    ],
)
def test_abaqus_surfaces_are_on_the_outside(reference, name, groups):
    mesh = read_mesh(reference / "meshes" / name)
    for face in np.concatenate([mesh.face_groups[group] for group in groups]):
        assert (np.isin(mesh.corners, face).sum(axis=1) == len(face)).sum() == 1


def test_curved_cells_have_the_shape_that_vtk_gives_them(reference):
    legacy = pytest.importorskip("vtkmodules.vtkIOLegacy")
    from vtkmodules.vtkCommonCore import reference as out

    path = reference / "meshes/fichera_hex27.vtk"
    reader, mesh = legacy.vtkUnstructuredGridReader(), read_mesh(path)
    reader.SetFileName(str(path))
    reader.Update()
    # A triquadratic map is fixed by its values on any lattice of size 3, so equal values mean equal volume.
    where = 0.1 + 0.35 * lattice(3, 3)
    for cell, positions in enumerate(tensor_basis(2, 2 * where - 1) @ mesh.points[mesh.cells]):
        for spot, position in zip(where, positions, strict=True):
            expected = [0.0] * 3
            reader.GetOutput().GetCell(cell).EvaluateLocation(out(0), spot, expected, [0.0] * 27)
            assert position == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("name", REFUSED)
def test_refused_by_cell_type(reference, name):
    with pytest.raises(InputError, match=REFUSED[name]):
        read_mesh(reference / "meshes/refuse" / name)


@pytest.mark.parametrize(
    ("case", "regions"),
    [
        ("3d_halfspace_stacey", ["1"]),
        ("3d_halfspace_cpml", ["1", "pml"]),
        ("3d_halfspace_lts", ["1"]),
        ("3d_tomographic_gradient", ["-1"]),
        ("3d_water_layer", ["1", "2", "3"]),
    ],
)
def test_specfem_folder_fills_its_box(reference, case, regions):
    mesh = read_mesh(reference / case / "MESH-default")
    assert volume(mesh) == pytest.approx(np.ptp(mesh.points, axis=0).prod(), rel=1e-8)
    assert list(mesh.regions) == regions
    assert_covers_sides(mesh, SPECFEM_SIDES)


def test_specfem_pml_lies_around_a_box(reference):
    mesh = read_mesh(reference / "3d_halfspace_cpml/MESH-default")
    centres = mesh.points[mesh.corners].mean(axis=1)
    inner = np.delete(centres, mesh.regions["pml"], axis=0)
    outside = ((centres < inner.min(axis=0) - 1e-3) | (centres > inner.max(axis=0) + 1e-3)).any(axis=1)
    assert len(mesh.regions["pml"]) == outside.sum() == 9036


def assert_same_mesh(mesh, other, regions, face_groups):
    distances, twins = KDTree(other.points).query(mesh.points)
    assert distances.max() < 2e-6
    assert volume(mesh) == pytest.approx(volume(other), rel=1e-8)

    def as_sets(rows):
        return set(map(frozenset, rows.tolist()))

    for name, twin in regions.items():
        assert as_sets(twins[mesh.cells[mesh.regions[name]]]) == as_sets(other.cells[other.regions[twin]])
    for name, twin in face_groups.items():
        assert as_sets(twins[mesh.face_groups[name]]) == as_sets(other.face_groups[twin])


def test_specfem3d_hex27_agrees_with_gmsh(reference):
    folder = reference / "3d_gmsh_hex27_acoustic/MESH-default"
    sides = {name: name for name in SPECFEM_SIDES}
    assert_same_mesh(read_mesh(folder), read_mesh(folder / "box.msh.gz"), {"1": "vol1"}, sides)


def test_specfem2d_quad9_agrees_with_gmsh(reference, tmp_path):
    folder = reference / "2d_gmsh_inclusions/MESH"
    names = {"Material": "materials", "Mesh": "mesh", "Nodes": "nodes_coords"}
    for own, standard in (names | {"Surf_abs": "absorbing_surface", "Surf_free": "free_surface"}).items():
        (tmp_path / f"{standard}_file").symlink_to(folder / f"{own}_SqrCirc")
    sides = {"free_surface": "Top", "bottom": "Bottom", "xmin": "Left", "xmax": "Right"}
    assert_same_mesh(read_mesh(tmp_path), read_mesh(folder / "SqrCirc.msh.gz"), {"1": "M1", "2": "M2"}, sides)

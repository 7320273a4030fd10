import gzip
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from test_mesh_readers_samples import (
    KINDS,
    WRITERS,
    Sample,
    abaqus,
    exodus,
    face_set,
    files_of,
    gmsh,
    hdf5,
    specfem,
    through_meshio,
    volume,
)

from sem.errors import InputError
from sem.io.meshes import read_mesh, write_mesh
from sem.mesh.box import box_mesh
from sem.mesh.lattice import face_points
from sem.mesh.mesh import Mesh

ROOT = Path(__file__).resolve().parent.parent


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("version", ["2.2", "4.1"])
@pytest.mark.parametrize("binary", [False, True])
def test_gmsh(tmp_path, kind, version, binary):
    sample = Sample(*kind)
    mesh = read_mesh(path := gmsh(sample, tmp_path, version, binary))
    sample.check(mesh, ["soft rock", "2"], "soft rock")
    assert mesh.name == str(path)


def test_gmsh_entity_in_two_groups(tmp_path):
    path = gmsh(Sample(3, 8), tmp_path, "4.1", False)
    path.write_text(path.read_text().replace("2 0 0 0 0 0 0 1 2 0", "2 0 0 0 0 0 0 2 2 -4 0"))
    assert {name: cells.tolist() for name, cells in read_mesh(path).regions.items()} == {
        "soft rock": [0],
        "2": [1],
        "4": [1],
    }


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("file_format", ["NETCDF3_64BIT_OFFSET", "NETCDF4"])
def test_exodus(tmp_path, kind, file_format):
    sample = Sample(*kind)
    mesh = read_mesh(exodus(sample, tmp_path, file_format))
    sample.check(mesh, ["soft", "20"], "5")
    assert set(mesh.face_groups["5:nodes"].ravel()) == set(np.intersect1d(*mesh.corners))


def test_exodus_shell_edges_are_counted_after_its_two_faces(tmp_path):
    sample = Sample(2, 4)
    sample.check(read_mesh(exodus(sample, tmp_path, element_type="SHELL4", side=4)), ["soft", "20"], "5")


@pytest.mark.parametrize("kind", KINDS)
def test_abaqus(tmp_path, kind):
    sample = Sample(*kind)
    mesh = read_mesh(abaqus(sample, tmp_path))
    sample.check(mesh, ["Soft", "hard rock"], "east")
    assert mesh.regions["all"].tolist() == [0, 1]
    assert mesh.face_groups["fault"].shape == (1, 2 ** (kind[0] - 1))


def test_abaqus_instance_is_shifted_and_then_turned(tmp_path):
    sample = Sample(3, 8)
    path = abaqus(sample, tmp_path)
    path.write_text(path.read_text() + "*Instance, name=I, part=P\n1, 0, 0\n0, 0, 0, 0, 0, 1, 90\n*End Instance\n")
    x, y, z = sample.points.T
    assert np.allclose(read_mesh(path).points, np.column_stack([-y, x + 1, z]))


@pytest.mark.parametrize("kind", [(2, 4), (2, 9), (3, 8), (3, 27)])
def test_specfem(tmp_path, kind):
    sample = Sample(*kind)
    mesh = read_mesh(specfem(sample, tmp_path))
    sample.check(mesh, ["1", "2"], "xmax", ids=kind[0] == 3)
    assert list(mesh.face_groups) == ["xmax"]


@pytest.mark.parametrize(("kind", "row"), [((3, 8), "3 7"), ((2, 4), "2 3")])
def test_specfem_pml_is_one_more_region(tmp_path, kind, row):
    folder = specfem(Sample(*kind), tmp_path)
    (folder / "absorbing_cpml_file").write_text(f"1\n{row}\n")
    regions = read_mesh(folder).regions
    assert regions["pml"].tolist() == regions["2"].tolist() == [1]
    (folder / "absorbing_cpml_file").write_text("0\n")
    assert list(read_mesh(folder).regions) == ["1", "2"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("suffix", [".vtu", ".vtk"])
def test_vtk(tmp_path, kind, suffix):
    sample = Sample(*kind)
    sample.check(read_mesh(through_meshio(sample, tmp_path, suffix)), ["rock:1", "rock:2"], "rock:9", ids=False)


def test_legacy_vtk_5_with_the_int_that_vtk_writes(tmp_path):
    sample = Sample(3, 8)
    path = through_meshio(sample, tmp_path, ".vtk")
    values = np.array([1, 2, 9], ">i4").tobytes() + b"\n"
    data = b"CELL_DATA 3\nSCALARS rock int \nLOOKUP_TABLE default\n" + values + b"FIELD data 1\nage 1 3 int\n" + values
    path.write_bytes(path.read_bytes().partition(b"CELL_DATA")[0] + data)
    sample.check(read_mesh(path), ["rock:1", "age:2"], "rock:9", ids=False)


@pytest.mark.parametrize(("suffix", "array"), [(".xdmf", "rock"), (".mesh", "medit:ref")])
def test_other_meshio_formats(tmp_path, suffix, array):
    sample = Sample(3, 8)
    mesh = read_mesh(through_meshio(sample, tmp_path, suffix))
    sample.check(mesh, [f"{array}:1", f"{array}:2"], f"{array}:9", ids=False)


@pytest.mark.parametrize("kind", [(2, 9), (3, 27)])
def test_hdf5(tmp_path, kind):
    sample = Sample(*kind)
    mesh = read_mesh(hdf5(sample, tmp_path))
    sample.check(mesh, ["soft", "hard"], "east", ids=False)
    assert mesh.degree == 2


def assert_same(mesh, other):
    assert np.array_equal(mesh.points[mesh.cells], other.points[other.cells])
    assert {name: set(cells) for name, cells in mesh.regions.items()} == {
        name: set(cells) for name, cells in other.regions.items()
    }
    assert {name: face_set(mesh, name) for name in mesh.face_groups} == {
        name: face_set(other, name) for name in other.face_groups
    }


@pytest.mark.parametrize("writer", WRITERS)
def test_gzipped_and_in_capitals(tmp_path, writer):
    path = WRITERS[writer](Sample(3, 27), tmp_path)
    plain = read_mesh(path)
    for file in files_of(path):
        packed = file.with_name(file.name.upper() + ".GZ")
        packed.write_bytes(gzip.compress(file.read_bytes()))
        file.unlink()
    assert_same(read_mesh(path if path.is_dir() else packed), plain)


@pytest.mark.parametrize("writer", ["gmsh 2.2 text", "gmsh 4.1 text", "abaqus", "specfem"])
@pytest.mark.parametrize(
    "retype",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "\n" + text.replace("\n", "  \n\n  ").rstrip(),
        lambda text: text.replace(" 1", "\t1").replace("25 ", "25D+00 ").replace("25,", "25d0,"),
    ],
    ids=["windows", "blank rows and margins", "tabs and fortran exponents"],
)
def test_text_as_other_programs_save_it(tmp_path, writer, retype):
    path = WRITERS[writer](Sample(3, 8), tmp_path)
    plain = read_mesh(path)
    for file in files_of(path):
        file.write_bytes(retype(file.read_text()).encode())
    assert_same(read_mesh(path), plain)


def test_section_in_the_x_z_plane(tmp_path):
    sample = Sample(2, 9)
    sample.flat = np.insert(sample.points, 1, 4e6, axis=1)
    sample.check(read_mesh(gmsh(sample, tmp_path, "4.1", True)), ["soft rock", "2"], "soft rock")


@pytest.mark.parametrize("kind", [(2, 4), (2, 9), (3, 8), (3, 27)])
@pytest.mark.parametrize("suffix", [".vtu", ".MSH"])
def test_written_mesh_reads_back(tmp_path, capfd, kind, suffix):
    sample = Sample(*kind)
    mesh = Mesh(sample.points, sample.cells, cell_ids=np.array(sample.ids))
    faces = mesh.corners[:, face_points(kind[0], 2)]
    regions = {"1": np.array([1]), "grès & <marne>": np.array([0, 1]), "soft rock": np.array([0])}
    mesh = replace(mesh, regions=regions, face_groups={"1": faces[0, :3, ::-1], "fault": faces[1, :1]})
    write_mesh(mesh, path := tmp_path / f"mesh{suffix}")
    assert_same(again := read_mesh(path), mesh)
    assert suffix != ".vtu" or again.cell_ids.tolist() == sample.ids
    assert capfd.readouterr() == ("", "")


def test_what_cannot_be_written(tmp_path):
    box = box_mesh([(0, 1), (0, 1)], [2, 2])
    for mesh, name, message in [
        (box, "mesh.stl", r"\.vtu or \.msh"),
        (box, "absent/mesh.vtu", "cannot be written"),
        (replace(box, face_groups={"slant": np.array([[0, 4]])}), "mesh.msh", "face 1 of group slant"),
        (Mesh(np.zeros((16, 2)), np.arange(16)[None]), "mesh.msh", "order 3"),
    ]:
        with pytest.raises(InputError, match=message):
            write_mesh(mesh, tmp_path / name)


def test_example_meshes():
    hill, basin = read_mesh(ROOT / "meshes/hill.msh"), read_mesh(ROOT / "meshes/basin_2d.msh")
    assert volume(hill) - 12e3**2 * 6e3 == pytest.approx(800 * 2 * np.pi * 1500**2, rel=1e-3)
    assert hill.points[:, 2].max() == 800
    assert {name: len(cells) for name, cells in hill.regions.items()} == {"cover": 288, "rock": 576}
    assert volume(basin) == pytest.approx(12e3 * 4e3)
    sediment = replace(basin, cells=basin.cells[basin.regions["sediment"]])
    assert volume(sediment) == pytest.approx(150 * 12e3 + 450 * 4e3, rel=1e-5)
    assert sediment.points[sediment.cells, 1].min() == pytest.approx(-600)


def test_example_meshes_are_what_the_script_makes(tmp_path):
    command = f"import runpy; runpy.run_path({str(ROOT / 'scripts/make_meshes.py')!r}, run_name='__main__')"
    subprocess.run([sys.executable, "-c", command, tmp_path], cwd=ROOT, check=True)
    for name in ("hill.msh", "basin_2d.msh"):
        made, kept = read_mesh(tmp_path / name), read_mesh(ROOT / "meshes" / name)
        assert np.allclose(made.points[made.cells], kept.points[kept.cells])

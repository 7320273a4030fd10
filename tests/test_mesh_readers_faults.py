import gzip

import meshio
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_mesh_readers_samples import WRITERS, Sample, exodus, gmsh, specfem, through_meshio

from sem.errors import InputError
from sem.io.meshes import read_mesh

SUFFIXES = [".msh", ".exo", ".inp", ".vtu", ".vtk", ".xdmf", ".mesh", ".h5", ".msh.gz"]


def refusal(path):
    with pytest.raises(InputError) as caught:
        read_mesh(path)
    message = str(caught.value)
    assert message.startswith(str(path)) and "\n" not in message
    return message


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("content", [b"", b"\n \n", b"not a mesh\n1 2 3\n", bytes(range(256)) * 9], ids=len)
def test_empty_and_garbage_files(tmp_path, capfd, suffix, content):
    (path := tmp_path / f"mesh{suffix}").write_bytes(content)
    refusal(path)
    assert capfd.readouterr() == ("", "")


def test_paths_that_are_not_meshes(tmp_path):
    assert "no such file" in refusal(tmp_path / "absent.msh")
    assert "has no nodes_coords_file" in refusal(tmp_path)
    (path := tmp_path / "mesh.obj").write_text("v 0 0 0")
    assert ".msh" in refusal(path)
    (path := tmp_path / "cut.msh.gz").write_bytes(gzip.compress(bytes(range(256)))[:-20])
    assert "cannot be unpacked" in refusal(path)


@pytest.mark.parametrize(
    ("writer", "old", "new", "message"),
    [
        ("gmsh 2.2 text", "$Nodes\n12", "$Nodes\n13", "line 10: declares 13 rows, but 12 follow"),
        ("gmsh 2.2 text", "$Elements\n3", "$Elements\n2", "line 25: declares 2 rows, but 3 follow"),
        ("gmsh 2.2 text", "\n10 0.0", "\n10 nan", "line 11: expected a finite number, found 'nan'"),
        ("gmsh 2.2 text", "\n10 0.0", "\n10.5 0.0", "line 11: expected a whole number, found 10.5"),
        ("gmsh 2.2 text", "\n10 0.0", "\n12 0.0", "node 12 is listed more than once"),
        ("gmsh 2.2 text", "7 5 2 1 1 10", "7 5 2 1 1 0", "element 7 refers to node 0, which does not exist"),
        ("gmsh 2.2 text", "7 5 2 1 1 10", "7 5 2 1 1", "line 27: expected 13 numbers, found 12"),
        ("gmsh 2.2 text", "7 5 2", "7 140 2", "Gmsh type 140"),
        ("gmsh 4.1 text", "4.1 0 8", "4 0 8", "format 4.2, 4.1 or 2.2"),
        ("gmsh 4.1 text", "3 3 3 20", "2 3 3 20", "$Elements holds more than it declares"),
        ("gmsh 4.1 text", "3 3 3 20", "3 4 3 20", "declares 4 entries, but holds 3"),
        ("gmsh 4.1 text", "$EndElements", "", "$Elements has no $EndElements"),
        ("abaqus", "7, 1,", "7, 99,", "element 7 refers to node 99"),
        ("abaqus", "7, 1,", "7,", "line 19: expected an element number and the 8 nodes"),
        ("abaqus", "C3D8R", "SPRINGA", "1 of type SPRINGA"),
        ("abaqus", "SOFT, 3", "SOFTER, 3", "line 25: there is no element set named 'SOFTER'"),
        ("abaqus", "3, 3\n", "3, 30\n", "line 23 refers to element 30"),
        ("abaqus", "S4", "S7", "line 27: expected a face of a hexahedron"),
        ("abaqus", "*End Part", "*Include, input=more.inp\n*End Part", "*INCLUDE is not supported"),
        ("abaqus", "*End Part", "*End Part\n*Part, name=Q\n*End Part", "merge them into one part"),
        ("specfem/mesh_file", "2\n", "3\n", "mesh_file: line 1: declares 3 rows, but 2 follow"),
        ("specfem/mesh_file", "7 1 ", "7 13 ", "mesh_file: line 2 refers to node 13"),
        ("specfem/mesh_file", "7 1 ", "7 ", "mesh_file: line 2: expected 9 or 28 numbers, found 8"),
        ("specfem/nodes_coords_file", "\n1 0.0", "\n1 ****", "line 13: expected a finite number, found '****'"),
        ("specfem/nodes_coords_file", "\n1 0.0", "\n1 0,0", "line 13: expected 4 numbers, found 5"),
        ("specfem/materials_file", "3 2\n", "", "materials_file: has 1 rows, but the mesh has 2 elements"),
        ("specfem/materials_file", "3 2", "7 2", "materials_file: element 7 is listed more than once"),
        ("specfem/absorbing_surface_file_xmax", "\n3 ", "\n7 ", "line 2: these nodes are not the corners of a face"),
    ],
)
def test_fault_is_named_with_its_place(tmp_path, writer, old, new, message):
    writer, _, file = writer.partition("/")
    path = WRITERS[writer](Sample(3, 8), tmp_path)
    edit(path / file, old, new)
    assert message in refusal(path)


@pytest.mark.parametrize("writer", WRITERS)
def test_infinite_coordinate(tmp_path, writer):
    sample = Sample(3, 27)
    sample.points[4, 1] = sample.flat[4, 1] = np.inf
    assert "finite" in refusal(WRITERS[writer](sample, tmp_path))


@pytest.mark.parametrize("writer", ["exodus", "vtu", "vtk", "specfem"])
@pytest.mark.parametrize("index", [-1, 12])
def test_node_out_of_range(tmp_path, writer, index):
    sample = Sample(3, 8)
    sample.cells[0, 0] = index
    assert "which does not exist" in refusal(WRITERS[writer](sample, tmp_path))


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        ({"tetra": 4, "triangle": 3}, "used: 2 of type 4-node tetra."),
        ({"hexahedron": 8, "wedge": 6, "pyramid": 5}, "2 of type 6-node wedge and 2 of type 5-node pyramid"),
        ({"quad": 4, "triangle": 3}, "2 of type 3-node triangle"),
        ({"hexahedron": 8, "hexahedron20": 20}, "mixes elements"),
        ({"line": 2}, "no volume or surface elements"),
        ({"quad": 4}, "save its volume elements too"),
    ],
)
@pytest.mark.parametrize("file_format", ["vtu", "gmsh22"])
def test_unusable_cells(tmp_path, blocks, message, file_format):
    points = np.random.default_rng(0).random((40, 3))
    cells = [(kind, np.arange(2 * count).reshape(2, count)) for kind, count in blocks.items()]
    path = tmp_path / ("mesh.vtu" if file_format == "vtu" else "mesh.msh")
    meshio.write(path, meshio.Mesh(points, cells), file_format)
    assert message in refusal(path)


def test_cells_of_a_type_that_is_not_supported(tmp_path):
    path = through_meshio(Sample(3, 8), tmp_path, ".vtu", binary=False)
    edit(path, "12\n12\n9\n", "12\n15\n9\n")
    assert "cannot be used: 1 of type 8-node VTK type 15" in refusal(path)


@pytest.mark.parametrize("file_format", ["vtk42", "vtk"])
def test_legacy_vtk_cut_among_its_cell_types(tmp_path, file_format):
    path = through_meshio(Sample(3, 8), tmp_path, ".vtk", binary=False, file_format=file_format)
    path.write_text(path.read_text().partition("CELL_TYPES")[0] + "CELL_TYPES 3\n12\n")
    refusal(path)


def test_side_that_the_element_lacks(tmp_path):
    assert "side set 5 refers to side 7" in refusal(exodus(Sample(3, 8), tmp_path, side=7))


def test_specfem_folder_without_materials(tmp_path):
    path = specfem(Sample(2, 4), tmp_path)
    (path / "materials_file").unlink()
    assert "has no materials_file" in refusal(path)


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        ((3, 8), "3 1\n", "line 1: expected the number of rows"),
        ((3, 8), "2\n3 1\n", "line 1: declares 2 rows, but 1 follow"),
        ((3, 8), "1\n3\n", "line 2: expected 2 numbers, found 1"),
        ((3, 8), "1\n3 x\n", "line 2: expected a whole number, found 'x'"),
        ((3, 8), "1\n4 1\n", "line 2 refers to element 4"),
        ((3, 8), "2\n3 1\n3 2\n", "element 3 is listed more than once"),
        ((3, 8), "2\n3 1\n7 0\n", "line 3: expected a PML flag from 1 to 7, found 0"),
        ((2, 4), "1\n1 4\n", "line 2: expected a PML flag from 1 to 3, found 4"),
    ],
)
def test_damaged_specfem_pml(tmp_path, kind, text, message):
    path = specfem(Sample(*kind), tmp_path)
    (path / "absorbing_cpml_file").write_text(text)
    assert f"absorbing_cpml_file: {message}" in refusal(path)


def test_binary_gmsh_with_a_wrong_count(tmp_path):
    path = gmsh(Sample(3, 8), tmp_path, "2.2", True)
    path.write_bytes(path.read_bytes().replace(b"$Nodes\n12", b"$Nodes\n13"))
    assert "$Nodes holds less than it declares" in refusal(path)


@pytest.fixture(scope="module", params=["gmsh 2.2 binary", "gmsh 4.1 binary", "exodus", "vtu", "vtk", "hdf5"])
def intact(request, tmp_path_factory):
    """A binary file. Text is damaged in test_text_damage.py."""
    path = WRITERS[request.param](Sample(3, 27), tmp_path_factory.mktemp("intact"))
    return request.param, path, path.read_bytes()


@given(share=st.floats(0, 1))
def test_cut_file_is_refused(intact, share):
    writer, path, data = intact
    # Legacy VTK has no end mark, so it is complete wherever its optional cell data stops.
    end = (data.index(b"CELL_DATA") if writer == "vtk" else len(data)) - 2
    path.write_bytes(data[: int(share * end)])
    refusal(path)


@given(share=st.floats(0, 1), lost=st.integers(0, 9), new=st.binary(max_size=4))
def test_damaged_file_is_refused_or_keeps_its_cells(intact, share, lost, new):
    writer, path, data = intact
    if writer in ("exodus", "hdf5"):
        # Their headers are parsed by C libraries, so only the arrays at the end are damaged.
        share = 0.95 + share / 20
    path.write_bytes(data[: int(share * len(data))] + new + data[int(share * len(data)) + lost :])
    try:
        mesh = read_mesh(path)
    except InputError:
        return
    assert mesh.cells.shape == (2, 27) and np.isfinite(mesh.points[mesh.cells]).all()

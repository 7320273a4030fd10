"""The files that VTK, Gmsh, meshio and FEniCS write. Where VTK is installed, its own readers give the truth."""

from itertools import product
from pathlib import Path

import h5py
import meshio
import numpy as np
import pytest
from test_mesh_readers_faults import edit, refusal
from test_mesh_readers_samples import KINDS, Sample, face_set, lines, through_meshio, volume

from sem.io.meshes import read_mesh
from sem.mesh.lattice import lattice

DATA = Path(__file__).parent / "data" / "meshes"


@pytest.mark.parametrize(
    ("name", "size", "regions", "faces"),
    [
        ("box42.msh", 6e6, {"rock": 8}, {"ground": 4}),
        ("box42b.msh", 6e6, {"rock": 8}, {"ground": 4}),
        ("gmsh_binary.vtk", 6e6, {"CellEntityIds:1": 8}, {"CellEntityIds:2": 4}),
        ("int64_material.vtk", 8, {"material:0": 4, "material:1": 4}, {}),
        ("structured.vtk", 8, {}, {}),
        ("title.vtu", 8, {}, {}),
    ],
)
def test_boxes_that_gmsh_5_and_vtk_wrote(name, size, regions, faces):
    mesh = read_mesh(DATA / name)
    assert mesh.cells.shape == (8, 8) and volume(mesh) == pytest.approx(size)
    assert {name: len(cells) for name, cells in mesh.regions.items()} == regions
    assert {name: len(corners) for name, corners in mesh.face_groups.items()} == faces
    assert not any(mesh.points[corners, 2].any() for corners in mesh.face_groups.values())


def test_gmsh_4_2_with_embedded_entities(tmp_path):
    (path := tmp_path / "box.msh").write_text((DATA / "box42.msh").read_text())
    edit(path, "6 1 2 3 4 5 6 0 \n", "6 1 2 3 4 5 6 2 0 1 1 2\n")
    assert len(read_mesh(path).regions["rock"]) == 8


@pytest.fixture(scope="module")
def vtk():
    return pytest.importorskip("vtk")


def dataset(vtk, kind):
    from vtkmodules.util.numpy_support import numpy_to_vtk

    def points(values):
        found = vtk.vtkPoints()
        found.SetData(numpy_to_vtk(np.pad(values, ((0, 0), (0, 3 - values.shape[1]))), deep=True))
        return found

    if isinstance(kind, tuple):
        cell_type, dimension, count = kind
        sample, grid = Sample(dimension, count), vtk.vtkPolyData() if cell_type == 7 else vtk.vtkUnstructuredGrid()
        if cell_type in (8, 11):
            sample.points = np.floor(sample.points / 2) * [1, 2, 3][:dimension]
        grid.SetPoints(points(sample.points))
        grid.Allocate(2)
        for nodes in sample.cells if cell_type in (8, 11) else sample.nodes("vtk"):
            grid.InsertNextCell(cell_type, count, nodes.tolist())
    elif kind.startswith("image"):
        grid = vtk.vtkImageData()
        grid.SetExtent(1, 3, 0, 3, 2, 2 if kind == "image 2-D" else 3)
        grid.SetOrigin(10, 20, -30)
        grid.SetSpacing(1.5, 2, 4)
        if kind == "image turned":
            grid.SetDirectionMatrix(0, -1, 0, 1, 0, 0, 0, 0, 1)
    elif kind == "rectilinear":
        grid = vtk.vtkRectilinearGrid()
        grid.SetDimensions(3, 2, 4)
        for axis, values in zip("XYZ", ([0, 1, 3], [5, 7], [-9, -4, -1, 0]), strict=True):
            getattr(grid, f"Set{axis}Coordinates")(numpy_to_vtk(np.array(values, np.float32), deep=True))
    else:
        grid = vtk.vtkStructuredGrid()
        grid.SetDimensions(4, 3, 2)
        steps = np.array(list(product(range(2), range(3), range(4))), float)[:, ::-1]
        grid.SetPoints(points(steps + np.roll(steps, 1, axis=1) ** 2 / 16))
        if kind == "blanked":
            grid.BlankCell(2)
            grid.BlankPoint(0)
    return with_data(vtk, grid)


def with_data(vtk, grid):
    """Arrays of every kind, on the cells, on the points and on the whole."""
    from vtkmodules.util.numpy_support import numpy_to_vtk

    owners = grid.GetCellData(), grid.GetPointData(), grid.GetFieldData()
    for data, count in zip(owners, (grid.GetNumberOfCells(), grid.GetNumberOfPoints(), 1), strict=True):
        texts, bits = vtk.vtkStringArray(), vtk.vtkBitArray()
        for index in range(count):
            texts.InsertNextValue(["CELLS and <more>", "", "long " * 20][index % 3])
            bits.InsertNextValue(index % 2)
        arrays = {"title": texts, "bit": bits}
        for number_type in ("u1", "i1", "i2", "u4", "i8", "u8", "f4"):
            arrays[f"rock {number_type}"] = numpy_to_vtk((1 + np.arange(count) % 3).astype(number_type), deep=True)
        arrays["gaps"] = numpy_to_vtk(np.full(count, np.nan), deep=True)
        arrays["vector"] = numpy_to_vtk(np.ones((count, 3)), deep=True)
        arrays["vector"].SetComponentName(1, "north")
        arrays["vector"].GetRange(-1)  # this makes VTK write METADATA
        arrays["tensor"] = numpy_to_vtk(np.ones((count, 9)), deep=True)
        for name, array in arrays.items():
            array.SetName(name)
            data.AddArray(array)
    for data in owners[:2]:
        data.SetActiveScalars("rock u1")
        data.SetActiveVectors("vector")
        data.SetActiveTensors("tensor")
    return grid


def assert_as_vtk_reads(vtk, path, reader):
    """The nodes of each cell are where VTK's own interpolation puts them, and the groups are its cell data."""
    reader.SetFileName(str(path))
    reader.Update()
    grid, mesh = reader.GetOutputDataObject(0), read_mesh(path)
    shown = [n for n in range(grid.GetNumberOfCells()) if not grid.IsA("vtkStructuredGrid") or grid.IsCellVisible(n)]
    expected = np.zeros((len(shown), mesh.cells.shape[1], 3))
    for places, index in zip(expected, shown, strict=True):
        cell = grid.GetCell(index)
        for node, steps in enumerate(lattice(mesh.dimension, mesh.order + 1)):
            if cell.GetCellType() == vtk.VTK_POLYGON:
                places[node] = cell.GetPoints().GetPoint([0, 1, 3, 2][node])
            else:
                within = [*steps / mesh.order, 0][:3]
                cell.EvaluateLocation(vtk.reference(0), within, places[node], [0.0] * cell.GetNumberOfPoints())
    np.testing.assert_allclose(mesh.points[mesh.cells], expected[..., : mesh.dimension], atol=1e-9)
    names = [grid.GetCellData().GetArrayName(n) for n in range(grid.GetCellData().GetNumberOfArrays())]
    regions = {}
    for name, (place, index) in product([name for name in names if name[:3] in ("roc", "bit")], enumerate(shown)):
        regions.setdefault(f"{name}:{grid.GetCellData().GetArray(name).GetTuple1(index):.0f}", []).append(place)
    assert regions and {name: cells.tolist() for name, cells in mesh.regions.items()} == regions


CELLS = [(8, 2, 4), (9, 2, 4), (7, 2, 4), (23, 2, 8), (28, 2, 9), (70, 2, 4), (70, 2, 9)]
CELLS += [(11, 3, 8), (12, 3, 8), (25, 3, 20), (29, 3, 27), (72, 3, 8), (72, 3, 27)]
DATASETS = [*CELLS, "image", "image 2-D", "image turned", "rectilinear", "structured", "blanked"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", DATASETS, ids=str)
def test_legacy_files_of_vtk(vtk, tmp_path, kind):
    for version, binary in product((42, 51), (False, True)):
        writer = vtk.vtkDataSetWriter()
        writer.SetInputData(dataset(vtk, kind))
        writer.SetFileName(str(path := tmp_path / f"{version}_{binary}.vtk"))
        writer.SetFileVersion(version)
        writer.SetFileType(1 + binary)
        writer.Write()
        assert_as_vtk_reads(vtk, path, vtk.vtkDataSetReader())


def xml_writer(vtk, grid, folder):
    writer = vtk.vtkXMLDataObjectWriter.NewWriter(grid.GetDataObjectType())
    writer.SetInputData(grid)
    writer.SetFileName(str(path := folder / f"mesh.{writer.GetDefaultFileExtension()}"))
    return writer, path


@pytest.mark.slow
@pytest.mark.parametrize("kind", DATASETS, ids=str)
def test_xml_files_of_vtk(vtk, tmp_path, kind):
    writer, path = xml_writer(vtk, dataset(vtk, kind), tmp_path)
    writer.SetBlockSize(64)
    modes = product(("Ascii", "Binary", "Appended"), ("None", "ZLib", "LZMA"), (False, True))
    for index, (mode, compressor, encoded) in enumerate(modes):
        getattr(writer, f"SetDataModeTo{mode}")()
        getattr(writer, f"SetCompressorTypeTo{compressor}")()
        writer.SetEncodeAppendedData(encoded)
        writer.SetHeaderType(64 if index % 4 < 2 else 32)
        writer.SetByteOrder(index % 3 > 0)
        writer.Write()
        assert_as_vtk_reads(vtk, path, vtk.vtkXMLGenericDataObjectReader())


@pytest.mark.slow
def test_lagrange_hexahedra_of_older_files(vtk, tmp_path):
    writer, path = xml_writer(vtk, dataset(vtk, (72, 3, 27)), tmp_path)
    writer.SetDataModeToAscii()
    writer.Write()
    head, _, rest = path.read_text().partition('type="UnstructuredGrid" version="')
    for version in ("0.1", "1.0", "2.0", "2.1", "2.2"):
        path.write_text(f'{head}type="UnstructuredGrid" version="{version}{rest[3:]}')
        assert_as_vtk_reads(vtk, path, vtk.vtkXMLUnstructuredGridReader())


@pytest.mark.slow
def test_lz4_is_called_unsupported(vtk, tmp_path):
    writer, path = xml_writer(vtk, dataset(vtk, (12, 3, 8)), tmp_path)
    writer.SetCompressorTypeToLZ4()
    writer.Write()
    assert "not supported; save it with ZLib" in refusal(path)


def test_pieces_are_joined_and_their_copies_dropped(tmp_path):
    sample = Sample(3, 8)
    for rank, cells in enumerate(([0], [1, 0])):
        used, nodes = np.unique(sample.nodes("vtk")[cells], return_inverse=True)
        piece = meshio.Mesh(sample.points[used], [("hexahedron", nodes.reshape(-1, 8))], cell_data={"rock": [cells]})
        piece.write(tmp_path / f"{rank}.vtu")
    (path := tmp_path / "whole.pvtu").write_text(
        '<VTKFile type="PUnstructuredGrid"><PUnstructuredGrid><Piece Source="0.vtu"/><Piece Source="1.vtu"/>'
        "</PUnstructuredGrid></VTKFile>"
    )
    mesh = read_mesh(path)
    assert np.array_equal(mesh.points[mesh.cells], sample.points[sample.cells]) and len(mesh.points) == 12
    assert {name: cells.tolist() for name, cells in mesh.regions.items()} == {"rock:0": [0], "rock:1": [1]}
    (tmp_path / "1.vtu").unlink()
    assert "1.vtu: cannot be read" in refusal(path)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("data_format", ["XML", "HDF", "Binary"])
def test_mixed_xdmf_of_meshio(tmp_path, monkeypatch, kind, data_format):
    monkeypatch.chdir(tmp_path)
    sample = Sample(*kind)
    mesh = read_mesh(through_meshio(sample, tmp_path, ".xdmf", data_format=data_format))
    sample.check(mesh, ["rock:1", "rock:2"], "rock:9", ids=False)


def test_time_series_of_meshio(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sample = Sample(3, 8)
    with meshio.xdmf.TimeSeriesWriter(path := tmp_path / "series.xdmf") as writer:
        writer.write_points_cells(sample.points, [("hexahedron", sample.nodes("vtk"))])
        for time in (0, 1):
            writer.write_data(time, cell_data={"rock": [np.array([1, 2]) + time]})
    mesh = read_mesh(path)
    assert np.array_equal(mesh.points[mesh.cells], sample.points[sample.cells])
    assert {name: cells.tolist() for name, cells in mesh.regions.items()} == {"rock:1": [0], "rock:2": [1]}


TAGGED = """\
<?xml version="1.0"?>
<!DOCTYPE Xdmf SYSTEM "Xdmf.dtd" []>
<Xdmf Version="3.0" xmlns:xi="https://www.w3.org/2001/XInclude"><Domain>
<Grid Name="mesh" GridType="Uniform">
  <Topology TopologyType="Hexahedron" NumberOfElements="2" NodesPerElement="8">
    <DataItem Dimensions="2 8" NumberType="Int" Format="HDF">mesh.h5:/cells</DataItem></Topology>
  <Geometry GeometryType="XYZ"><DataItem Dimensions="12 3" Format="HDF">mesh.h5:/points</DataItem></Geometry>
</Grid>
<Grid Name="rock" GridType="Uniform">
  <xi:include xpointer="xpointer(/Xdmf/Domain/Grid[@GridType='Uniform'][1]/Geometry)" />
  <Topology TopologyType="Hexahedron" NumberOfElements="2" NodesPerElement="8">
    <DataItem Dimensions="2 8" NumberType="Int" Format="HDF">mesh.h5:/reversed</DataItem></Topology>
  <Attribute Name="rock" AttributeType="Scalar" Center="Cell"><DataItem Dimensions="2 1">2 1</DataItem></Attribute>
</Grid>
<Grid Name="facets" GridType="Uniform">
  <Geometry Reference="XML">/Xdmf/Domain/Grid/Geometry</Geometry>
  <Topology TopologyType="Quadrilateral" NumberOfElements="1" NodesPerElement="4">
    <DataItem Dimensions="1 4" NumberType="Int" Format="HDF">mesh.h5:/face</DataItem></Topology>
  <Attribute Name="facets" AttributeType="Scalar" Center="Cell"><DataItem Dimensions="1 1">9</DataItem></Attribute>
</Grid>
</Domain></Xdmf>
"""


def test_xdmf_with_tags_in_grids_of_their_own_as_fenics_writes_it(tmp_path):
    sample = Sample(3, 8)
    with h5py.File(tmp_path / "mesh.h5", "w") as file:
        nodes = sample.nodes("vtk")
        file.update(points=sample.points, cells=nodes, reversed=nodes[::-1], face=[sample.face()])
    (path := tmp_path / "mesh.xdmf").write_text(TAGGED)
    sample.check(read_mesh(path), ["rock:1", "rock:2"], "facets:9", ids=False)
    (tmp_path / "mesh.h5").unlink()
    assert "mesh.h5', which does not exist" in refusal(path)


def xdmf_2(folder, topology, geometry, arrays, more=""):
    items = "".join(f'<DataItem Dimensions="{len(row)}" Format="XML">{lines([row])}</DataItem>' for row in arrays)
    (path := folder / "mesh.xmf").write_text(
        f'<Xdmf Version="2.0"><Domain><Grid Name="grid">{topology}<Geometry Type="{geometry}">{items}</Geometry>'
        f"{more}</Grid></Domain></Xdmf>"
    )
    return path


def test_xdmf_2_counted_from_one_with_sets(tmp_path):
    sample = Sample(3, 8)
    nodes = f'<DataItem Dimensions="2 8" DataType="Int">{lines(1 + sample.nodes("vtk"))}</DataItem>'
    topology = f'<Topology Type="HEXAHEDRON" NumberOfElements="2" BaseOffset="1">{nodes}</Topology>'
    sets = [("Cell", "soft", [0]), ("Cell", "hard", [1]), ("Node", "east", sample.face())]
    more = "".join(f'<Set SetType="{a}" Name="{b}"><DataItem>{lines([c])}</DataItem></Set>' for a, b, c in sets)
    mesh = read_mesh(xdmf_2(tmp_path, topology, "X_Y_Z", sample.points.T, more))
    sample.check(mesh, ["soft", "hard"], "east", ids=False)
    assert len(face_set(mesh, "east")) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("topology", "geometry", "arrays"),
    [
        ("3DCoRectMesh", "ORIGIN_DXDYDZ", [[1, 2, 3], [4, 5, 6]]),
        ("3DRectMesh", "VXVYVZ", [[0, 1, 3, 7], [2, 4, 5], [-3, 0]]),
        ("3DSMesh", "X_Y_Z", np.array(list(product([0, 2], [0, 1, 5], [1, 2, 3, 6]))).T[::-1]),
    ],
)
def test_structured_xdmf(vtk, tmp_path, topology, geometry, arrays):
    rock = '<Attribute Name="rock" Center="Cell"><DataItem Dimensions="1 2 3">1 1 2 3 3 1</DataItem></Attribute>'
    path = xdmf_2(tmp_path, f'<Topology TopologyType="{topology}" Dimensions="2 3 4"/>', geometry, arrays, rock)
    assert_as_vtk_reads(vtk, path, vtk.vtkXdmfReader())


@pytest.mark.slow
@pytest.mark.parametrize("kind", [(12, 3, 8), (9, 2, 4), (11, 3, 8), "image", "rectilinear", "structured"], ids=str)
def test_xdmf_of_vtk(vtk, tmp_path, kind):
    grid = dataset(vtk, kind)
    owners = grid.GetCellData(), grid.GetPointData(), grid.GetFieldData()
    for data, name in product(owners, ("title", "bit", "gaps", "rock u8")):
        data.RemoveArray(name)  # its writer takes none of these
    writer = vtk.vtkXdmfWriter()
    writer.SetInputData(grid)
    writer.SetFileName(str(path := tmp_path / "mesh.xmf"))
    writer.SetLightDataLimit(20)
    writer.Write()
    assert_as_vtk_reads(vtk, path, vtk.vtkXdmfReader())

"""Every reader of text: harmless changes change nothing, and damage gives our own error or the clean result."""

import io
import re
import tempfile
import textwrap
from contextlib import redirect_stderr
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import test_formats_samples as lists
import test_mesh_readers_samples as meshes
from damage import Format, clean_result, faults, misreadings, outcome, write
from test_config import ANTIPLANE, MARINE, SAMPLE
from test_formats_samples import plain
from test_import import PLANE, VOLUME
from test_models_files import numbers, tomography
from test_time_functions import build

import sem
from sem.config.mesher import Surface
from sem.errors import InputError
from sem.input_files import FileError, naming
from sem.io.acquisition import read_path, read_sources, read_stations
from sem.io.acquisition.export_keys import read_export_key
from sem.io.acquisition.function_tables import read_table
from sem.io.terrain.area import Area
from sem.io.terrain.clues import Weight
from sem.io.terrain.text import read_text_terrain

FDSN = """\
#Network|Station|Latitude|Longitude|Elevation|SiteName|StartTime|EndTime
XX|ONE|34.125|-118.25|314.5|Hill|1990-01-01T00:00:00|
XX|TWO|34.5|-118.75|20.0|Shore|2000-01-01T00:00:00|
"""
STATION_XML = """\
<?xml version="1.0" encoding="UTF-8"?>
<FDSNStationXML xmlns="http://www.fdsn.org/xml/station/1" schemaVersion="1.2">
<Source>test</Source><Created>2020-01-01T00:00:00</Created>
<Network code="XX">
<Station code="ONE">
<Latitude>47.5</Latitude><Longitude>8.25</Longitude><Elevation>500.0</Elevation><Site><Name>Hill</Name></Site>
<Channel code="BHZ" locationCode="00">
<Latitude>47.625</Latitude>
<Longitude>8.125</Longitude>
<Elevation>410.0</Elevation>
<Depth>90.0</Depth>
</Channel>
</Station>
</Network>
</FDSNStationXML>
"""
QUAKEML = """\
<?xml version="1.0" encoding="UTF-8"?>
<q:quakeml xmlns="http://quakeml.org/xmlns/bed/1.2" xmlns:q="http://quakeml.org/xmlns/quakeml/1.2">
<eventParameters publicID="smi:local/all">
<event publicID="smi:local/event">
<origin publicID="smi:local/origin">
<time><value>2020-03-14T10:00:02.5Z</value></time>
<latitude><value>34.25</value></latitude>
<longitude><value>-118.5</value></longitude>
<depth><value>7500.0</value></depth>
</origin>
<magnitude publicID="smi:local/magnitude"><mag><value>4.5</value></mag><type>Mw</type></magnitude>
<focalMechanism publicID="smi:local/mechanism">
<nodalPlanes><nodalPlane1>
<strike><value>10.0</value></strike><dip><value>45.0</value></dip><rake><value>80.0</value></rake>
</nodalPlane1></nodalPlanes>
<momentTensor publicID="smi:local/tensor">
<derivedOriginID>smi:local/origin</derivedOriginID>
<scalarMoment><value>2.0e+16</value></scalarMoment>
<sourceTimeFunction><type>triangle</type><duration>3.0</duration></sourceTimeFunction>
</momentTensor>
</focalMechanism>
</event>
</eventParameters>
</q:quakeml>
"""
PULSE = "0.0 0.0\n0.5 1.5\n1.0 2.5\n1.5 1.75\n"
KEY = '"number","exported as","name","x (m)","z (m)"\n1,"XX.S1","first",10.5,-2.0\n2,"XX.S2","\'=two",20.5,-3.0\n'
LAYERS = "0.0 5.5 3.25 2.5\n20.0 5.75 3.5 2.75\n{}20.0 8.0 4.5 3.25\n90.0 8.25 4.75 3.5\n"
PROFILE = "0.0 10.5\n400.0 20.5\n700.0 15.25\n1000.0 -5.5\n"
HEIGHTS = "".join(f"{x}.0,{y}.0,{10 + x / 8 + y * x / 800}\n" for y in (0, 400, 1000) for x in (0, 600, 1000))
OVERRIDES = "time.end=5.5\nsources.0.position=[1.5, 2.5, -3.5]\nmaterials[0]={vp: 5000, vs: 3000, density: 2500}\n"

WHOLE_LINES = "cut file, dropped line, doubled line, swapped lines"
UNCOUNTED = {WHOLE_LINES: "."}
"""Any number of rows makes a valid file."""
FORTRAN = {
    "tabs": lambda text: re.sub(" +", "\t", text),
    "D exponents": lambda text: re.sub(r"(?<=\d)e(?=[-+]\d)", "D", text),
}
COMMENTS = {"comments": lambda text: "\n# R\udce9sum\udce9: 2, 3\n" + text.replace("\n", " ! checked\n\n  # more: 1\n")}
UTF_16 = {"UTF-16": lambda text: text.encode("utf-16").decode(errors="surrogateescape")}
BY_HAND = FORTRAN | COMMENTS | UTF_16


def finite(values):
    assert np.isfinite(values).all()
    return np.asarray(values).tolist()


def listed(reader, text, savings=BY_HAND, **keys):
    def read(path):
        found = plain(reader(path))
        assert not re.search(r"[ \[(]-?(nan|inf)[,\])}]", str(found))
        return found

    return Format(read, text, savings=savings, **keys)


def time_function(path):
    read_table(path)  # its faults must name the file; those of the spline name the key that does
    try:
        function = build(type="table", file=path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    assert function.start < function.end and function.resolution > 0
    return finite(function(np.linspace(0, 2, 9)))


def solution_beside(path):
    return read_sources(path.with_name("CMT"))


def config(path):
    return sem.load_config(path).model_dump()


def overridden(path):
    """Each line is one --set. Bytes that are not UTF-8 arrive as they do from a command line."""
    base = path.with_name("run.yaml")
    try:
        return sem.load_config(base, path.read_text(errors="surrogateescape").splitlines()).model_dump()
    except InputError as error:
        assert "--set" in str(error) or str(base) in str(error)
        raise InputError(f"{path}: {error}") from None


def model(path):
    with naming(path):
        return finite(numbers(path))


def terrain(path, dimension):
    area = Area(np.array([[0.0, 1000.0]] * dimension), None)
    try:
        contents = read_text_terrain(path, Surface(file=path), area)
    except FileError as mistake:
        raise InputError(f"{path}: {mistake}") from None
    heights = contents.samples.at(area.nodes((10,) * dimension).reshape(dimension, -1))
    if np.isnan(heights).any() or contents.samples.holes().size:
        raise InputError(f"{path}: it has a hole")
    clues = [clue for clue in contents.clues if clue.weight > Weight.HINT]
    return finite(heights), {clue.metres for clue in clues if clue.metres}, any(clue.downwards for clue in clues)


def mesh(path):
    found = sem.read_mesh(path if path.suffix else path.parent)
    groups = {name: meshes.face_set(found, name) for name in found.face_groups}
    cells = finite(found.points[found.cells])
    return sorted(cells), {name: sorted(cells[each] for each in part) for name, part in found.regions.items()}, groups


def case(path):
    folder = next(parent for parent in path.parents if parent.name == "case")
    report = sem.import_specfem(folder, folder.with_name("run.yaml"), overwrite=True)
    return config(report.config), [file.read_bytes() for file in sorted(report.files) if file != report.config]


def written(writer, dimension=3):
    """The texts of a sample mesh, by the names of their files."""
    with tempfile.TemporaryDirectory() as folder, redirect_stderr(io.StringIO()):  # meshio warns against text
        files = meshes.files_of(writer(meshes.Sample(dimension, 2**dimension), Path(folder)))
        return {file.name: file.read_text() for file in files}


def mesh_file(writer, **keys):
    ((name, text),) = written(writer).items()
    return Format(mesh, text, name, **keys)


def mesh_folder(dimension, name, **keys):
    files = written(meshes.specfem, dimension)
    return Format(mesh, files[name], name, files, **{"counts": r"\A\d+", "savings": BY_HAND} | keys)


def case_file(files, name, **keys):
    files = {f"case/{key}": textwrap.dedent(text).strip() + "\n" for key, text in files.items()}
    (name,) = [key for key in files if key.endswith(f"/{name}")]
    return Format(case, files[name], name, files, savings=BY_HAND, **keys)


EXTERNAL = {key: text for key, text in VOLUME.items() if "meshfem" not in key} | {
    "MESH/nodes_coords_file": "8\n"
    + meshes.lines(
        (1 + corner, 4000 * (corner % 4 in (1, 2)), 3000 * (corner % 4 > 1), 1000 if corner > 3 else -2000)
        for corner in range(8)
    ),
    "MESH/mesh_file": "1\n1 1 2 3 4 5 6 7 8\n",
    "MESH/materials_file": "1 1\n",
    "MESH/nummaterial_velocity_file": "2 1 2700 4000 2300 9999 50 0\n2 2 2000 3000 1500 9999 50 0\n",
}
LISTED_STATIONS = PLANE | {
    "DATA/Par_file": PLANE["DATA/Par_file"] + "    use_existing_STATIONS = .true.\n",
    "DATA/STATIONS": "A XX 100.5 -200.5 0.0 0.0\nB XX 300.5 -100.5 0.0 0.0\n",
}
SAMPLED = PLANE | {
    "DATA/Par_file": PLANE["DATA/Par_file"].replace("NSTEP = 200", "NSTEP = 4"),
    "DATA/SOURCE": PLANE["DATA/SOURCE"].replace("function_type = 1", "function_type = 8"),
    "wavelet.txt": "0.0 0.0\n0.002 1.5\n0.004 -2.5\n0.006 0.75\n",
}
SLOPING = VOLUME | {"DATA/meshfem3D_files/top.dat": "1000\n1010\n1020\n1030\n"}
vtk = partial(meshes.through_meshio, binary=False)

NAMED = {"not a number": "007|region"}
"""Any text is a name."""
IN_ORDER = {"swapped lines": r"^[-\d]"}
"""Only their order tells such rows apart."""
SAMPLES = {"cut file, dropped line": "."}
"""Their positions put them in order, but nothing counts them."""
SWITCHES = {"dropped line, cut file": r"= \.true"}
"""Older files lack the newer switches."""
VTK = {
    "counts": r"^[A-Z_]+ \d+",
    "blind": IN_ORDER | {"cut file, dropped line": "CELL_DATA|FIELD"},
    "savings": {"blank lines": None},  # the format gives them a meaning
}

FORMATS = {
    "YAML": Format(config, SAMPLE, blind=UNCOUNTED | NAMED),
    "YAML marine": Format(config, MARINE, blind=UNCOUNTED | NAMED),
    "YAML antiplane": Format(config, ANTIPLANE, blind=UNCOUNTED),
    "--set": Format(
        overridden,
        OVERRIDES,
        beside={"run.yaml": SAMPLE},
        blind=UNCOUNTED | {"empty": "."},
        savings=dict.fromkeys(["blank lines", "byte order mark"]),
    ),
    "time function": listed(time_function, "time,value\n" + PULSE.replace(" ", ","), {}, blind=SAMPLES),
    "time function of a solution": listed(
        solution_beside,
        PULSE,
        name="pulse.txt",
        beside={"CMT": lists.CMT + "pulse.txt\n"},
        blind=SAMPLES | {"cut row": "^0.0"},
    ),
    "STATIONS": listed(read_stations, lists.STATIONS, blind=UNCOUNTED | NAMED),
    "STATIONS with a count": listed(
        read_stations, "3\n" + lists.STATIONS, counts=r"\A3", blind=NAMED | {"swapped lines": "."}
    ),
    "station CSV": listed(read_stations, lists.STATION_CSV, blind=UNCOUNTED | NAMED),
    "station text": listed(read_stations, FDSN, {}, blind=UNCOUNTED),
    "StationXML": listed(read_stations, STATION_XML, {}),
    # Any numbers may follow the header's date.
    "CMTSOLUTION": listed(read_sources, lists.CMT * 2, blind={"cut file, dropped field, doubled field": "PDE"}),
    "FORCESOLUTION": listed(read_sources, lists.FORCE * 2, blind={"cut file": "FORCE"}),
    "source CSV": listed(read_sources, lists.SOURCE_CSV, blind=UNCOUNTED),
    "SRF": listed(
        read_sources, lists.SRF, counts=r"^(PLANE|POINTS) \d|40.0 8|10.0 3", blind={"swapped lines": "100.0"}
    ),
    "QuakeML": listed(
        read_sources, QUAKEML, {}, blind={"dropped field, dropped line, swapped lines": "scalarMoment|duration"}
    ),
    "fibre path": listed(read_path, lists.PATH_CSV, blind=UNCOUNTED),
    "export key": Format(read_export_key, KEY, blind=UNCOUNTED),
    "tomography 2-D": Format(model, tomography(2), "model.xyz", counts=r"^3( 5$)?", savings=BY_HAND),
    "tomography 3-D": Format(model, tomography(3, " 90 60"), "model.xyz", counts=r"^3 2", savings=BY_HAND),
    "nd": Format(model, LAYERS.format("mantle\n"), "model.nd", blind=UNCOUNTED, savings=BY_HAND),
    "tvel": Format(model, "P\nS\n" + LAYERS.format(""), "model.tvel", blind=UNCOUNTED, savings=BY_HAND),
    "tvel without titles": Format(model, LAYERS.format(""), "model.tvel", blind=UNCOUNTED),
    "terrain profile": Format(partial(terrain, dimension=1), PROFILE, blind=SAMPLES, savings=BY_HAND),
    "terrain grid": Format(partial(terrain, dimension=2), "x,y,depth\n" + HEIGHTS, blind=SAMPLES, savings=BY_HAND),
    # An element's third number counts its tags, so a doubled type of 3 makes room for itself.
    "Gmsh 2.2": mesh_file(
        meshes.WRITERS["gmsh 2.2 text"], counts=r"^\$\w+\n\d+$", blind={"doubled field": "^20 3"}, savings={"CR": None}
    ),
    "Gmsh 4.1": mesh_file(
        meshes.WRITERS["gmsh 4.1 text"], counts=r"^\$\w+\n\d+|^\$\w+\n\d+ \d+", blind=IN_ORDER, savings={"CR": None}
    ),
    "Abaqus": mesh_file(meshes.abaqus, savings=UTF_16, blind=UNCOUNTED | {"dropped field": r"^(5, 6|SOFT)"}),
    "VTK 4.2": mesh_file(partial(vtk, suffix=".vtk", file_format="vtk42"), **VTK),
    "VTK 5.1": mesh_file(partial(vtk, suffix=".vtk"), **VTK),
    "VTU": mesh_file(partial(vtk, suffix=".vtu"), blind=IN_ORDER, savings=UTF_16),
    "XDMF": mesh_file(partial(meshes.through_meshio, suffix=".xdmf", data_format="XML"), blind=IN_ORDER),
    "Medit": mesh_file(partial(meshes.through_meshio, suffix=".mesh"), counts=r"^[A-Z]\w+\n\d+$", blind=IN_ORDER),
    "3-D nodes": mesh_folder(3, "nodes_coords_file"),
    "3-D cells": mesh_folder(3, "mesh_file"),
    "3-D materials": mesh_folder(3, "materials_file", counts="(?!)"),
    "3-D surface": mesh_folder(3, "absorbing_surface_file_xmax"),
    "2-D nodes": mesh_folder(2, "nodes_coords_file", blind=IN_ORDER),
    "2-D cells": mesh_folder(2, "mesh_file", blind=IN_ORDER),
    "2-D materials": mesh_folder(2, "materials_file", counts="(?!)", blind=IN_ORDER),
    # Older files lack the last column, and this one has a single row.
    "2-D surface": mesh_folder(2, "absorbing_surface_file", blind={"dropped field, cut row": "2 2"}),
    "2-D Par_file": case_file(
        PLANE,
        "Par_file",
        counts=r"^(nb\w+|nreceiversets|NSOURCES) = \d",
        blind=SWITCHES | {"swapped lines": "^1 [16]", "dropped field": "seismotype"},
    ),
    "2-D interfaces": case_file(PLANE, "layers.dat", counts=r"^[23]$"),
    "2-D SOURCE": case_file(PLANE, "SOURCE"),
    "2-D STATIONS": case_file(LISTED_STATIONS, "STATIONS", blind=UNCOUNTED),
    # Its times are not used, nor are rows beyond the last step.
    "2-D time function": case_file(SAMPLED, "wavelet.txt", blind={"doubled line, swapped lines": "."}),
    "3-D Par_file": case_file(VOLUME, "Par_file", blind=SWITCHES),
    "Mesh_Par_file": case_file(VOLUME, "Mesh_Par_file", counts=r"^(NMATERIALS|NREGIONS) = \d"),
    "3-D interfaces": case_file(VOLUME, "layers.dat", counts=r"\A1|true. 2"),
    "3-D heights": case_file(SLOPING, "top.dat", blind=IN_ORDER),
    "3-D CMTSOLUTION": case_file(VOLUME, "CMTSOLUTION"),
    "nummaterial_velocity_file": case_file(EXTERNAL, "nummaterial_velocity_file"),
}


@pytest.fixture(params=FORMATS)
def sample(request, monkeypatch):
    if request.param in ("StationXML", "QuakeML"):
        pytest.importorskip("obspy")
    # This reads no text, and may set a whole run up.
    monkeypatch.setattr("sem.specfem.importing.choose_stepping", lambda *_: {})
    return FORMATS[request.param]


def test_harmless_changes_change_nothing(sample, tmp_path):
    assert not list(misreadings(sample, tmp_path))


@pytest.mark.parametrize("count", [2, pytest.param(40, marks=pytest.mark.slow)])
def test_damage_gives_our_error_or_the_clean_result(sample, tmp_path, count):
    assert not list(faults(sample, tmp_path, count // 2 if sample.read is case else count))


def test_harmless_changes_to_reference_files(tmp_path, reference):
    for pattern, reader in (("STATIONS*", read_stations), ("*SOLUTION*", read_sources)):
        for path in (reference / "files").glob(pattern):
            assert not list(misreadings(listed(reader, path.read_text()), tmp_path))
    for name in "prem.nd", "ak135.tvel", "iasp91_w_comment.tvel":
        sample = Format(model, (reference / "files" / name).read_text(), name, savings=BY_HAND)
        assert not list(misreadings(sample, tmp_path))


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("YAML marine", "qkappa: 500", "qkappa:", "line 8, materials[3].qkappa: the key has no value"),
        ("QuakeML", ">3.0<", ">3 s<", "line 19: expected a finite number for duration"),
        ("StationXML", "90.0", "INF", "line 11: expected a finite number for Depth"),
        ("nd", "mantle", "nan nan nan nan", "line 3: expected a finite number"),
        ("nd", "90.0", "#N/A", "line 5: expected a finite number"),
        ("3-D materials", "7 1", "7 -", "line 2: expected a whole number"),
        ("3-D materials", "7 1", "7 " + "9" * 30, "line 2: expected a whole number"),
        ("VTU", "\n11\n", "\n11\n11\n", "'connectivity' holds 21 values, but 20 are declared"),
        ("terrain grid", "x,y,depth", "ncols 3\nnrows 9\ncellsize 30", "an Esri ASCII grid"),
        ("Abaqus", "\n7, 1,", "\n*, 1,", "is no keyword"),
        ("Medit", "5.0000000000000000e-01", "5.0e", "expected a number, found '5.0e'"),
        ("2-D SOURCE", "f0 = 8", "f0 = 8,5", "line 8: f0 is 8,5; use a decimal point"),
        ("2-D STATIONS", "B XX", "A XX", "line 2: the name XX.A is already taken by line 1"),
        ("2-D STATIONS", "0.0 0.0", "0.0 5.0", "line 1: the burial must be 0"),
        ("2-D SOURCE", "Mxz", "Mxx", "line 13: expected Mxz of source 1, found Mxx"),
        ("2-D Par_file", "absorbleft =", "absorbleft", "expected NAME = value"),
        ("2-D Par_file", "nbregions = 2", "nbregions = 1", "nbregions is 1, but 2 rows follow"),
        ("2-D Par_file", "2 1 2000", "1 1 2000", "material 1 is already listed"),
        ("2-D Par_file", "2700 3000", "2700 3e9", "line 2: DT is far beyond"),
        ("Mesh_Par_file", "KM = 2", "KM = 1e30", "is not at a finite position"),
    ],
)
def test_damage_is_named(tmp_path, name, old, new, message):
    if name in ("StationXML", "QuakeML"):
        pytest.importorskip("obspy")
    write(sample := FORMATS[name], tmp_path)
    found = outcome(sample, tmp_path, sample.text.replace(old, new, 1))
    assert isinstance(found, InputError) and message in str(found)


def test_2d_stations_are_read_as_fortran_reads_them(tmp_path, monkeypatch):
    rows = "A, XX, 100.5, -200.5, 2*0\n'B' \"XX\" 300.5; -100.5 0 0/ the last\n"
    monkeypatch.setattr("sem.specfem.importing.choose_stepping", lambda *_: {})
    sample = FORMATS["2-D STATIONS"]
    assert clean_result(sample, tmp_path) == outcome(sample, tmp_path, rows)


def test_a_careless_reader_is_caught(tmp_path):
    careless = Format(lambda path: re.findall(r"[\d.]+", path.read_text()), PULSE)
    assert {"not a number", "dropped field", "cut row", "junk"} <= {kind for kind, *_ in faults(careless, tmp_path, 40)}

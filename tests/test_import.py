"""Importing small SPECFEM cases that the tests write themselves."""

import gzip
import math

import numpy as np
import pytest
from scipy.special import hankel2
from typer.testing import CliRunner

import sem
from sem.cli.main import app
from sem.signal.misfit import misfit
from sem.specfem.relaxation import fit_2d

PLANE = {
    "DATA/Par_file": """
        NSTEP = 200  # a comment
        DT = 2.d-3
        NGNOD = 9
        P_SV = .true.
        NSOURCES = 1
        seismotype = 1,4
        nreceiversets = 1
        nrec = 3
        xdeb = 100
        zdeb = 0
        xfin = 500
        zfin = 0
        record_at_surface_same_vertical = .true.
        STACEY_ABSORBING_CONDITIONS = .true.
        N_SLS = 3
        nbmodels = 2
        1 1 2700 3000 1700 0 0 40 30 0 0 0 0 0 0
        2 1 2000 2000 1100 0 0 9999 9999 0 0 0 0 0 0
        interfacesfile = layers.dat
        xmin = 0
        xmax = 600
        nx = 6
        absorbbottom = .true.
        absorbleft = .true.
        absorbright = .true.
        absorbtop = .false
        nbregions = 2
        1 6 1 4 1
        1 6 4 4 2
    """,
    "DATA/layers.dat": "2\n2\n0 -400\n600 -400\n3\n0 0\n300 40\n600 0\n4\n",
    "DATA/SOURCE": """
        source_surf = .false.
        xs = 260
        zs = -160
        source_type = 1
        time_function_type = 1
        name_of_source_file = wavelet.txt
        burst_band_width = 4
        f0 = 8
        tshift = 0.05
        anglesource = 90
        Mxx = 1
        Mzz = 1
        Mxz = 0
        factor = 1.d6
        vx = 0
        vz = 0
    """,
}
VOLUME = {
    "DATA/Par_file": """
        NSTEP = 20
        DT = 0.01
        NGNOD = 8
        SUPPRESS_UTM_PROJECTION = .true.
        UTM_PROJECTION_ZONE = -19
        STACEY_ABSORBING_CONDITIONS = .true.
        SAVE_SEISMOGRAMS_VELOCITY = .true.
    """,
    "DATA/meshfem3D_files/Mesh_Par_file": """
        LATITUDE_MIN = 0
        LATITUDE_MAX = 3000
        LONGITUDE_MIN = 0
        LONGITUDE_MAX = 4000
        DEPTH_BLOCK_KM = 2
        SUPPRESS_UTM_PROJECTION = .true.
        UTM_PROJECTION_ZONE = -19
        INTERFACES_FILE = layers.dat
        NEX_XI = 4
        NEX_ETA = 3
        NDOUBLINGS = 0
        NMATERIALS = 1
        1 2700 4000 2300 9999 50 0 2
        NREGIONS = 1
        1 -1 1 3 1 3 1
    """,
    "DATA/meshfem3D_files/layers.dat": "1\n.true. 2 2 0 0 10 10\ntop.dat\n3\n",
    "DATA/meshfem3D_files/top.dat": "1000\n" * 4,
    "DATA/STATIONS": "007 XX 1000 2500 99 30\n",
    "DATA/CMTSOLUTION": """
        PDE 2001 1 1 0 0 0.0 0 0 0 4 4 test
        event name: test
        time shift: 3
        half duration: 1
        latitude: 1400
        longitude: 1600
        depth: 1.5
        Mrr: 1e20
        Mtt: 1e20
        Mpp: 1e20
        Mrt: 0
        Mrp: 0
        Mtp: 0
    """,
}
WATER = ("1 2700 4000 2300 9999 50 0 2", "1 1000 1500 0 9999 9999 0 1")


@pytest.fixture
def imported(tmp_path):
    """Import `files`, after replacing texts in them and putting `first` at the top of Par_file."""

    def write_and_import(files, *changes, first="", **options):
        assert all(any(old in text for text in files.values()) for old, _ in changes)
        for name, text in files.items():
            for old, new in changes:
                text = text.replace(old, new)
            path = tmp_path / "case" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            data = (f"{first}\n{text}" if path.name == "Par_file" else text).encode()
            path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
        report = sem.import_specfem(tmp_path / "case", tmp_path / "run.yaml", overwrite=True, **options)
        return sem.load_config(report.config), " ".join(report.traps)

    return write_and_import


def test_built_in_plane_runs_on_the_same_clock(imported):
    config, traps = imported(PLANE)
    assert config.sources[0].force == (-1e6, 0)
    assert config.receivers[1].position == (300, 40)
    assert config.boundaries == {"all": "free", "xmin": "stacey", "xmax": "stacey", "bottom": "stacey"}
    assert "tshift only starts the record earlier" in traps and "The Q of material 1 has no effect" in traps
    assert {name: len(cells) for name, cells in sem.read_mesh(config.mesh.file).regions.items()} == {"1": 18, "2": 6}
    result = sem.run(config, overrides=["solver.device=cpu"])
    assert list(result.names) == ["AA.S0001", "AA.S0002", "AA.S0003"]
    np.testing.assert_allclose(result.time, -0.2 + 0.002 * np.arange(200), atol=1e-12)


def test_step_over_the_limit_is_shortened_and_the_clock_kept(imported):
    config, traps = imported(PLANE, first="DT = 0.005")
    assert 0.002 < config.time.step < config.output.interval == 0.005 and "CFL limit" in traps
    assert len(sem.run(config, overrides=["solver.device=cpu"]).time) == 200


@pytest.mark.parametrize("kind", range(2, 12))
def test_every_time_function_of_the_plane(imported, kind):
    wavelet = "".join(f"0 {math.sin(row / 20) ** 2}\n" for row in range(200))
    config, _ = imported(PLANE | {"wavelet.txt": wavelet}, ("function_type = 1", f"function_type = {kind}"))
    function = config.sources[0].time_function
    assert function.type == {3: "gaussian", 4: "gaussian", 5: "step"}.get(kind, "table")
    assert function.type != "table" or np.loadtxt(function.file).shape == (200, 2)


def test_listed_speeds_of_the_plane_are_unrelaxed(imported):
    config, _ = imported(PLANE, first="ATTENUATION_VISCOELASTIC = .true.")
    lossy, lossless = config.materials
    assert config.attenuation.reference_frequency == 8 and lossless.qmu is None
    times = np.array(config.attenuation.relaxation_times)
    modulus = 1700**2 * (1 - np.sum(np.array(lossy.qmu.strengths) / (1 + 16j * np.pi * times)))
    assert lossy.vs == pytest.approx(1 / (modulus**-0.5).real)
    assert modulus.real / modulus.imag == pytest.approx(30, rel=0.1)


def test_unlisted_edges_of_an_external_fluid_are_rigid(imported):
    files = PLANE | {
        "M/points.gz": "6\n0 -400\n600 -400\n0 -200\n600 -200\n0 0\n600 0\n",
        "M/cells": "2\n1 2 4 3\n3 4 6 5\n",
        "M/kinds": "1\n2\n",
        "M/sea": "1\n2 2 5 6\n",
        "DATA/STATIONS": "A XX 100 -200 0 0\n",
    }
    first = """
        read_external_mesh = .true.
        nodes_coords_file = M/points
        mesh_file = M/cells
        materials_file = ./M/kinds
        free_surface_file = M/sea
        STACEY_ABSORBING_CONDITIONS = .false.
        use_existing_STATIONS = .true.
    """
    config, _ = imported(files, ("2000 1100", "1500 0"), first=first)
    assert config.boundaries == {"all": "free", "rigid_faces": "rigid"}
    assert len(sem.read_mesh(config.mesh.file).face_groups["rigid_faces"]) == 2
    assert config.sources[0].moment_tensor.zz == 1e6 and config.receivers[0].side == "solid"


def test_built_in_volume(imported):
    config, traps = imported(VOLUME)
    (source,), (receiver,) = config.sources, config.receivers
    assert source.position == (1600, 1400, -500) and source.moment_tensor.zz == 1e13
    assert (source.time_function.type, source.time_function.delay, config.time.start) == ("step", 0, -2)
    assert (receiver.name, receiver.position) == ("XX.007", (2500, 1000, 970))
    assert "smallest time shift, 3 s" in traps


@pytest.mark.parametrize(
    ("changes", "first", "function", "start"),
    [
        ([WATER], "", {"type": "gaussian", "sigma": 1 / 1.628 / 2**0.5}, -3),
        ([], "USE_RICKER_TIME_FUNCTION = .true.", {"type": "ricker", "frequency": 1}, -1.2),
        ([("duration: 1", "duration: 0")], "", {"type": "step", "sigma": 0.05 / 1.628 / 2**0.5}, -0.1),
        ([], "MOVIE_SURFACE = .true.\nHDUR_MOVIE = 1", {"type": "step", "sigma": 1 / 1.628}, -(8**0.5)),
    ],
)
def test_what_becomes_of_a_half_duration(imported, changes, first, function, start):
    config, _ = imported(VOLUME, *changes, first=first)
    assert config.sources[0].time_function.model_dump(exclude={"delay"}) == pytest.approx(function)
    assert config.time.start == pytest.approx(start)


def test_external_time_function(imported):
    files = VOLUME | {"DATA/pulse.txt": "".join(f"{row**2}\n" for row in range(25))}
    config, _ = imported(files, ("Mtp: 0", "Mtp: 0\nDATA/pulse.txt"), first="USE_EXTERNAL_SOURCE_FILE = .true.")
    np.testing.assert_allclose(np.loadtxt(config.sources[0].time_function.file)[[1, -1]], [[0.01, 1], [0.19, 361]])
    assert config.time.start == 0


def test_southern_utm_zone(imported):
    pytest.importorskip("pyproj")
    corners = {"LATITUDE_MIN = 0": -0.02, "LATITUDE_MAX = 3000": 0.02, "LONGITUDE_MIN = 0": -69.02}
    changes = [(old, f"{old.split()[0]} = {new}") for old, new in (corners | {"LONGITUDE_MAX = 4000": -68.98}).items()]
    changes += [("PROJECTION = .true.", "PROJECTION = .false."), ("1400", "0"), ("1600", "-69"), ("1000 2500", "0 -69")]
    config, _ = imported(VOLUME, *changes)
    assert config.sources[0].position == pytest.approx((500e3, 10_000e3, -500)) and config.geography is None


@pytest.mark.parametrize(
    ("files", "changes", "first", "message"),
    [
        (PLANE, [], "SIMULATION_TYPE = 3", "Par_file, line 1: SIMULATION_TYPE = 3 asks for an adjoint run"),
        (PLANE, [], "AXISYM = .true.", "AXISYM = .true. asks for axisymmetry"),
        (PLANE, [], "MODEL = gll", "MODEL = gll"),
        (PLANE, [], "USE_MAGIC = .true.", "line 1: USE_MAGIC is switched on"),
        (PLANE, [], "subsamp_seismos = 4", "line 1: the importer does not know what these do: subsamp_seismos = 4"),
        (PLANE, [("P_SV = .true.", "p_sv = .false.")], "", "p_sv is spelt P_SV"),
        (PLANE, [], "MODEL gll", "line 1: expected NAME = value"),
        (PLANE, [], "AXISYM .true.", "line 1: expected NAME = value"),
        (PLANE, [], "DT = 1,5d-3 seconds", "DT is 1,5d-3; use a decimal point"),
        (PLANE, [], "xmax = 1\u00a0200", "no thousands separators"),
        (PLANE, [], "DT = 1/500", "expected a number"),
        (PLANE, [("300 40", "300 40,5")], "", "layers.dat, line 7: a value is 40,5"),
        (PLANE, [("300 40", "300,,40")], "", "layers.dat, line 7: expected a number"),
        (PLANE, [("2700 3000", "2700 2700 3000")], "", "one too many has shifted them"),
        (PLANE, [("2000 1100", "1500 0"), ("xs = 260", "xs = 0"), ("zs = -160", "zs = -100")], "", "interface"),
        (PLANE, [], "DT = soon", "line 1: expected a number, found 'soon'"),
        (PLANE, [], "NSOURCES = 2", "SOURCE: 2 sources need 32 lines"),
        (PLANE, [], "seismotype = 5", "asks for the curl"),
        (PLANE, [], "nx = 100000000", "the limit is"),
        (PLANE, [], "interfacesfile = other.dat", "line 1: found no file 'other.dat'"),
        (PLANE, [("vx = 0", "vx = 5")], "", "SOURCE, line 16: .* moving source"),
        (PLANE, [("xs = 260", "xs = 2600")], "", "SOURCE, line 3: source 1 at .* lies 2000 m outside"),
        (PLANE, [("2 1 2000", "2 3 2000")], "", "line 20: material 2 is poroelastic"),
        (PLANE, [("300 40", "300 -500")], "", "layers.dat: the top of layer 1 does not lie above its bottom"),
        (PLANE, [("1 6 1 4 1", "1 5 1 4 1")], "", r"no region gives a material to element \(6, 1\)"),
        (PLANE, [("1 6 4 4 2", "1 6 4 4 3")], "", "uses material 3, which is not listed"),
        (PLANE, [("40 30", "9999 30")], "ATTENUATION_VISCOELASTIC = .true.", "line 19: Qkappa 9999 .* create energy"),
        (VOLUME, [], "GRAVITY = .true.", "asks for gravity"),
        (VOLUME, [("NDOUBLINGS = 0", "NDOUBLINGS = 1")], "", "Mesh_Par_file, line 12: .* mesh doublings"),
        (VOLUME, [WATER, ("Mtt: 1e20", "Mtt: 0")], "", "CMTSOLUTION, line 2: in a fluid"),
        (VOLUME | {"DATA/Par_file_faults": "1"}, [], "", "faults, which cannot be imported"),
        ({"README": ""}, [], "", "found no Par_file"),
    ],
)
def test_refusals(imported, tmp_path, files, changes, first, message):
    with pytest.raises(sem.InputError, match=message):
        imported(files, *changes, first=first)
    assert [path.name for path in tmp_path.iterdir()] == ["case"]


def test_command_lists_its_notes_and_replaces_nothing_unasked(imported, tmp_path):
    imported(PLANE)
    config, mesh = tmp_path / "run.yaml", tmp_path / "run_mesh.vtu"
    assert "#   - Time zero is the middle" in config.read_text()
    arguments = ["import", str(tmp_path / "case"), "-o", str(config)]
    config.unlink()
    mesh.write_text("mine")
    assert "run_mesh.vtu already exists" in CliRunner().invoke(app, arguments).output
    assert mesh.read_text() == "mine" and not config.exists()
    assert "Traps met:\n  - Time zero is the middle" in CliRunner().invoke(app, [*arguments, "--overwrite"]).output


def test_points_outside_are_moved_or_dropped_only_on_request_and_all_are_listed(imported, tmp_path):
    stations = "".join(f"UP{n} XX 1000 2500 0 -{n}\nFAR{n} XX 1000 {4000 + n} 0 0\n" for n in range(1, 13))
    files, above = VOLUME | {"DATA/STATIONS": stations}, ("depth: 1.5", "depth: -0.02")
    expected = ["source 1 (20 m)", *(f"XX.{kind}{n} ({n} m)" for kind in ("UP", "FAR") for n in range(1, 13))]
    with pytest.raises(sem.InputError, match="give --fit-to-mesh") as refusal:
        imported(files, above)
    config, traps = imported(files, above, fit_to_mesh=True)
    assert all(each in str(refusal.value) and each in traps for each in expected)
    positions = [point.position for point in (*config.sources, *config.receivers)]
    np.testing.assert_allclose(positions, [(1600, 1400, 1000), *[(2500, 1000, 1000)] * 12], atol=1e-3)
    arguments = ["import", str(tmp_path / "case"), "-o", str(tmp_path / "other.yaml"), "--fit-to-mesh"]
    assert "XX.FAR12" in CliRunner().invoke(app, arguments).output


def test_rounding_is_no_move_and_nor_is_a_surface_that_is_asked_for(imported):
    config, traps = imported(VOLUME | {"DATA/STATIONS": "A XX 1000 4000.004 0 -0.004\n"})
    assert config.receivers[0].position == pytest.approx((4000, 1000, 1000), abs=1e-4) and "Moved" not in traps
    config, traps = imported(PLANE, first="NGNOD = 4\nxdeb = 250")
    assert config.receivers[0].position == pytest.approx((250, 36), abs=1.5) and "Moved" not in traps


def test_surface_stations_on_a_slope_need_no_flag(imported):
    """The top is z = 1000 + x / 4. SPECFEM's height is too high at one station and too low at the other."""
    slope = {
        "DATA/meshfem3D_files/top.dat": "1000\n2000\n" * 2,
        "DATA/STATIONS": "A XX 1500 2480 0 0\nB XX 1500 2520 0 0",
    }
    config, traps = imported(VOLUME | slope, ("0 0 10 10", "0 0 4000 3000"))
    (high_x, _, high_z), (low_x, _, low_z) = sorted(
        (receiver.position for receiver in config.receivers), key=lambda position: position[0] / 4 - position[2]
    )
    assert high_z == pytest.approx(1000 + high_x / 4, abs=1e-3)
    error = low_z - (1000 + low_x / 4)
    assert error < -1 and f"({error:+.3g} m)" in traps and "Moved" not in traps


def test_fortran_ignores_what_follows_its_values(imported):
    clean, _ = imported(PLANE)
    changes = [
        ("NSTEP = 200", "Parameters of my run\n-----\nNSTEP\u00a0=\u00a0200, steps"),
        ("DT = 2.d-3", "DT = 2D-3/ seconds"),
        ("P_SV = .true.", "P_SV = T (in the plane)"),
        ("absorbtop = .false", "absorbtop = F"),
        ("seismotype = 1,4", "seismotype = 1, 4 displacement and pressure"),
        ("40 30 0 0 0 0 0 0", "40, 30, 6*0 granite, vs=1700"),
        ("9999 9999 0 0 0 0 0 0", "9999 9999 0 0 0 0 0 0 7\n3 1 1000 1500 0 0 0 9999 9999 0 0 0 0 0 0"),
        ("= layers.dat", "= 'layers.dat' the interfaces"),
        ("1 6 4 4 2", "1\u00a06 4 4 2 99 soil"),
        ("300 40", "300 40 0.5 the summit"),
        ("600 0\n4\n", "600 0\n4 elements\nend of file\n"),
        ("f0 = 8", "f0 = 8.0 Hz"),
    ]
    assert imported(PLANE, *changes)[0].model_dump() == clean.model_dump()


def test_remarks_in_the_files_of_a_volume(imported):
    remark = " is the rock that we measured in the old quarry above the town"
    config, _ = imported(VOLUME, ("1000\n", "1000 7 m\n"), ("50 0 2", "50 0 2" + remark), ("top.dat", "top.dat hills"))
    assert config.receivers[0].position == (2500, 1000, 970) and config.materials[0].vs == 2300


def test_two_meshes_must_agree(imported):
    corners = [(4000 * (n % 4 in (1, 2)), 3000 * (n % 4 > 1), 1000 if n > 3 else -2000) for n in range(8)]
    files = VOLUME | {
        "MESH/nodes_coords_file": "8\n" + "".join(f"{n} {x} {y} {z}\n" for n, (x, y, z) in enumerate(corners, 1)),
        "MESH/mesh_file": "1\n1 1 2 3 4 5 6 7 8\n",
        "MESH/materials_file": "1 1\n",
        "MESH/nummaterial_velocity_file": "2 1 2700 4000 2300 9999 50 0\n",
    }
    with pytest.raises(sem.InputError, match="two meshes that differ"):
        imported(files)


FLAT = [("300 40", "300 0"), ("zdeb = 0", "zdeb = -50"), ("zfin = 0", "zfin = -50")]
BELOW_THE_SURFACE = "record_at_surface_same_vertical = .false.\n"
ROCK, SOIL = "1 1 2700 3000 1700 0 0 40 30 0 0 0 0 0 0", "2 1 2000 2000 1100 0 0 9999 9999 0 0 0 0 0 0"


def pressure(config, *changes):
    return sem.run(config, overrides=["solver.device=cpu", *changes], overwrite=True).pressure


@pytest.mark.slow
@pytest.mark.parametrize("rock_vs", [0, 1700])
def test_a_fluid_from_a_tomography_file(imported, rock_vs):
    def sea_floor_at(height):
        rows = [f"{x} {z} 1500 {rock_vs * (z < height)} 1000 30 20" for z in range(-400, 1, 50) for x in (0, 600)]
        return PLANE | {
            "sea.xyz": "\n".join(["0 -400 600 0", "600 50", "2 9", f"1500 1500 0 {rock_vs} 1000 1000", *rows])
        }

    water, first = (SOIL, "2 -1" + " 0" * 13), BELOW_THE_SURFACE + "TOMOGRAPHY_FILE = sea.xyz"
    listed = pressure(imported(PLANE, *FLAT, ("2000 2000 1100", "1000 1500 0"), first=BELOW_THE_SURFACE)[0])
    config, _ = imported(sea_floor_at(-100), *FLAT, water, first=first)
    assert config.materials[1].vs == 0 and misfit(pressure(config), listed) < 1e-4
    if rock_vs:
        with pytest.raises(sem.InputError, match=r"material 2 is a fluid, but sea\.xyz has a nonzero vs"):
            imported(sea_floor_at(-50), *FLAT, water, first=first)


def test_pressure_in_an_anisotropic_solid_without_c22(imported):
    wave, shear = 2000 * 2000**2, 2000 * 1100**2
    lame = wave - 2 * shear
    first = BELOW_THE_SURFACE + "STACEY_ABSORBING_CONDITIONS = .false."
    isotropic = pressure(imported(PLANE, *FLAT, first=first)[0])
    row = f"2 2 2000 {wave} {lame} 0 {wave} 0 {shear}"
    config, _ = imported(PLANE, *FLAT, (SOIL, f"{row} {lame} {lame} 0 0 0 0"), first=first)
    assert misfit(pressure(config), isotropic) < 1e-4
    with pytest.raises(sem.InputError, match="pressure in material 2, which needs c12 and c23"):
        imported(PLANE, *FLAT, (SOIL, row + " 0" * 6), first=first)


@pytest.mark.slow
def test_a_source_in_a_lossy_fluid_against_the_closed_form(imported):
    changes = [
        ("2700 3000 1700 0 0 40", "1000 1500 0 0 0 20"),
        ("1 6 1 4 1", "1 24 1 24 1"),
        ("1 6 4 4 2", "1 1 1 1 1"),
    ]
    changes += [("xs = 260", "xs = 800"), ("zs = -160", "zs = -950")]
    first = (
        "ATTENUATION_VISCOACOUSTIC = .true.\nDT = 0.001\nNSTEP = 700\nnx = 24\nxmax = 1800\nuse_existing_STATIONS = T"
    )
    layers = "2\n2\n0 -1800\n1800 -1800\n2\n0 0\n1800 0\n24\n"
    config, _ = imported(
        PLANE | {"DATA/layers.dat": layers, "DATA/STATIONS": "A XX 1150 -950 0 0"}, *changes, first=first
    )

    time, frequencies = -0.2 + 0.001 * np.arange(8192), np.fft.rfftfreq(8192, 0.001)[1:]
    ricker = 1e6 * (1 - 2 * (8 * np.pi * time) ** 2) * np.exp(-((8 * np.pi * time) ** 2))
    modulus = fit_2d(20, 8, 3) * (1000 * 1500**2)
    wavenumbers = 2 * np.pi * frequencies * np.sqrt([1000 / modulus.at(frequency) for frequency in frequencies])
    spectrum = np.fft.rfft(ricker)[1:] * wavenumbers**2 * 0.25j * hankel2(0, 350 * wavenumbers)
    found = pressure(config, "mesh.degree=6", "time.step=0.0005").ravel()
    assert misfit(found, np.fft.irfft(np.append(0, spectrum))[:700]) < 0.01

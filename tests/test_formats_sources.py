"""Point sources, against closed forms and ObsPy."""

import math
from datetime import UTC, datetime

import numpy as np
import pytest
from test_formats_samples import CMT, FORCE, SOURCE_CSV, STATIONS, assert_refused, saved

from sem.io.acquisition import double_couple, moment_of, read_sources

CMT_TENSOR = {"xx": 3e16, "yy": 2e16, "zz": 1e16, "xy": -6e16, "xz": 5e16, "yz": -4e16}
ZERO = dict.fromkeys(CMT_TENSOR, 0.0)


def first(folder, text):
    return read_sources(saved(folder, text)).sources[0]


def test_double_couples_match_aki_and_richards():
    angles = np.random.default_rng(0).uniform([0, 0, -180], [360, 90, 180], (50, 3)).T
    (strike, dip, rake), sin, cos = np.radians(angles), np.sin, np.cos
    shear, thrust = sin(dip) * cos(rake), sin(2 * dip) * sin(rake)
    nn = -shear * sin(2 * strike) - thrust * sin(strike) ** 2
    ne = shear * cos(2 * strike) + thrust * sin(2 * strike) / 2
    nd = -cos(dip) * cos(rake) * cos(strike) - cos(2 * dip) * sin(rake) * sin(strike)
    ee = shear * sin(2 * strike) - thrust * cos(strike) ** 2
    ed = -cos(dip) * cos(rake) * sin(strike) + cos(2 * dip) * sin(rake) * cos(strike)
    expected = np.moveaxis([[ee, ne, -ed], [ne, nn, -nd], [-ed, -nd, thrust]], 2, 0)
    np.testing.assert_allclose(double_couple(*angles), expected, atol=1e-14)
    assert double_couple(10, [20, 30], [[0], [1], [2]]).shape == (3, 2, 3, 3)
    assert moment_of(6) == pytest.approx(1.2589254e18)


def test_cmt(tmp_path):
    found = read_sources(saved(tmp_path, CMT))
    (source,), where = found.sources, found.where
    assert source.moment_tensor == pytest.approx(CMT_TENSOR)
    assert source.time_function == {"type": "step", "sigma": pytest.approx(math.sqrt(0.5))}
    assert (source.delay, found.origin_time) == (2.5, datetime(2015, 4, 25, 6, 11, 25, 900000, UTC))
    assert (where.east[0], where.north[0], where.depth[0], where.degrees) == (85.25, 27.75, 12500, None)
    assert (source.raw["depth"], source.raw["half_duration"]) == (12.5, 1.628)
    assert first(tmp_path, CMT.replace("1.628", "0")).time_function is None


def test_events_count_from_the_earliest(tmp_path):
    found = read_sources(saved(tmp_path, CMT + CMT.replace("11 25.90", "10 60.00")))
    assert found.origin_time == datetime(2015, 4, 25, 6, 11, tzinfo=UTC)
    assert [source.delay for source in found.sources] == pytest.approx([28.4, 2.5])
    assert found.where.label(1) == "line 14"


@pytest.mark.parametrize("date", ["1999 01 01 00 00 00.00", "2000 0 0 0 0 0"])
def test_dummy_dates(tmp_path, date):
    text = CMT.replace("2015  4 25  6 11 25.90", date)
    assert read_sources(saved(tmp_path, text)).origin_time is None
    assert_refused(read_sources, saved(tmp_path, CMT + text), "line 14", "no real date")


@pytest.mark.parametrize("name", ["hollywood", "virginia", "several", "catalogue", "explosion"])
def test_reference_cmt_files(reference, name):
    path = reference / "files" / f"CMTSOLUTION_{name}"
    rows = [row.split(":")[1] for row in path.read_text().splitlines() if ":" in row and "event" not in row]
    shift, _, north, east, depth, rr, tt, pp, rt, rp, tp = np.array(rows, float).reshape(-1, 11).T
    found = read_sources(path)
    assert [source.delay for source in found.sources] == list(shift)
    np.testing.assert_allclose([found.where.east, found.where.north, found.where.depth], [east, north, 1000 * depth])
    tensors = [list(source.moment_tensor.values()) for source in found.sources]
    np.testing.assert_allclose(tensors, 1e-7 * np.column_stack([pp, tt, rr, -tp, rp, -rt]))
    assert (found.origin_time is None) == (name in ("several", "explosion"))


def test_reference_force_file(reference):
    (source,) = read_sources(reference / "files" / "FORCESOLUTION_external_stf").sources
    assert (source.force, source.time_function) == ((0, 45e6, 0), None)
    assert source.raw["external_file"] == "source_time_function.txt"


def coded(code):
    return FORCE.replace("            1\n", f" {code}\n")


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (0, {"type": "gaussian", "sigma": 2 / 1.628 / math.sqrt(2)}),
        (1, {"type": "ricker", "frequency": 2}),
        (2, {"type": "step", "sigma": 2 / 1.628 / math.sqrt(2)}),
        (4, {"type": "gaussian", "sigma": 2 / math.pi / math.sqrt(2)}),
    ],
)
def test_forces(tmp_path, code, expected):
    source = first(tmp_path, coded(code))
    assert source.time_function == pytest.approx(expected)
    assert (source.force, source.delay) == (pytest.approx((2e9, -3e9, 6e9)), 0.25)


def test_brune_pulses(tmp_path):
    sharp, smooth = (first(tmp_path, coded(code)).time_function for code in (5, 6))
    times = np.array(sharp["times"])
    assert np.trapezoid(sharp["values"], times) == pytest.approx(1, rel=1e-3)
    assert times[np.argmax(sharp["values"])] == pytest.approx(1 / math.pi)
    late = times > 2.31 / math.pi
    assert np.array_equal(np.array(smooth["values"])[late], np.array(sharp["values"])[late])
    assert smooth["values"][1] < sharp["values"][1] / 5
    # The onset joins the pulse without a corner, so the sharpest bend is at the start.
    bends = np.abs(np.diff(smooth["values"], 2))
    assert bends[~late[1:-1]][-3:].max() < bends[0] / 10


def test_external_functions(tmp_path):
    (data := tmp_path / "DATA").mkdir()
    saved(data, "# one for each step\n0\n1.d0\n0.5\n", "steps.txt")
    saved(data, "0 0\n0.1 2\n", "table.txt")
    text = "".join(f"{FORCE}{name}\n" for name in ("DATA/steps.txt", "table.txt", "missing.txt"))
    steps, table, missing = read_sources(saved(data, text)).sources
    assert (steps.time_function, steps.raw["external_values"]) == (None, [0, 1, 0.5])
    assert table.time_function == {"type": "table", "times": [0, 0.1], "values": [0, 2]}
    assert (missing.time_function, missing.raw["external_values"]) == (None, None)


def test_csv_of_faults(tmp_path):
    found = read_sources(saved(tmp_path, SOURCE_CSV))
    assert found.origin_time == datetime(2020, 3, 14, 10, tzinfo=UTC)
    assert [source.delay for source in found.sources] == [2.5, 0]
    assert found.where.depth.tolist() == [7500, 12250]
    assert found.sources[0].moment_tensor == pytest.approx(ZERO | {"xy": moment_of(4.5)}, abs=1e3)
    thrust = {"xx": -moment_of(5.5), "zz": moment_of(5.5)}
    assert found.sources[1].moment_tensor == pytest.approx(ZERO | thrust, abs=1e3)


def test_csv_of_other_kinds(tmp_path):
    text = "x,y,z,Mxx,Mzx,Fz (kN),pressure,delay (ms)\n1,2,3,4,5,,,0\n1,2,3,,,6,,10\n1,2,3,,,,7,20\n"
    tensor, force, pressure = read_sources(saved(tmp_path, text)).sources
    assert tensor.moment_tensor == ZERO | {"xx": 4, "xz": 5}
    assert (force.force, force.delay, pressure.pressure) == ((0, 0, 6000), 0.01, 7)
    headings = ",".join(f"M{key} (dyne-cm)" for key in ("rr", "tt", "pp", "rt", "rp", "tp"))
    text = f"x,y,z,{headings}\n1,2,3,1e23,2e23,3e23,4e23,5e23,6e23\n"
    assert first(tmp_path, text).moment_tensor == pytest.approx(CMT_TENSOR)
    assert first(tmp_path, "x,z,fx,fz\n1,2,3,4\n").force == (3, 4)
    assert first(tmp_path, "x,z,fy\n1,2,3\n").force == (3,)


@pytest.mark.parametrize(
    "timing", ["date;time\n2020/03/14;10:00:00,5", "time\n2020-03-14T12:00:00.5+02:00", "time\n2020-03-14 10:00:00.5Z"]
)
def test_csv_dates(tmp_path, timing):
    header, row = timing.split("\n")
    found = read_sources(saved(tmp_path, f"x;z;fz;{header}\n1,5;2;3;{row}\n"))
    assert found.origin_time == datetime(2020, 3, 14, 10, 0, 0, 500000, UTC)


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        (STATIONS, ["not CMTSOLUTION"]),
        (CMT.replace("latitude", "longitude"), ["line 5", "'latitude'"]),
        (CMT.replace("Mtt:       2.0e+23\n", ""), ["line 9", "'mtt'"]),
        (CMT.replace("12.5", "12.5 m"), ["line 7", "in km, but 'm' follows"]),
        (CMT.replace("1.628", "-1"), ["line 4", "negative"]),
        (CMT.replace(" 4 25 ", " 14 25 "), ["line 1", "valid date"]),
        (CMT + CMT[:70], ["line 14", "ends before"]),
        (CMT + "PDEW2015", ["line 14", "ends before"]),
        (CMT.split("\n", 1)[1], ["line 1", "header"]),
        (coded(3), ["line 7", "code 3"]),
        (coded(1.5), ["line 7", "no code 1.5"]),
        (FORCE.replace("7.0e+9", "0"), ["zero"]),
        (FORCE.replace("2.0", "0").replace("-3.0", "0").replace("6.0", "0"), ["line 9", "no direction"]),
        (SOURCE_CSV.replace("depth_km", "depth"), ["line 1", "depth_m or depth_km"]),
        ("x,y,depth,strike,dip,rake,mw\n0,0,4,40,50,70,4\n", ["line 1", "depth_m or depth_km"]),
        ("x,depth,strike,dip,rake,m0\n0,4,40,50,70,1e15\n", ["line 1", "depth_m or depth_km"]),
        (SOURCE_CSV.replace("depth_km", "elevation"), ["depth or z"]),
        (SOURCE_CSV.replace("rake", "note"), ["no column rake"]),
        (SOURCE_CSV.replace("0,45,", "0,145,"), ["line 3", "dip"]),
        (SOURCE_CSV.replace("5.5", "1e18"), ["line 3", "magnitude"]),
        (SOURCE_CSV.replace("5.5", ""), ["line 3", "magnitude and moment"]),
        (SOURCE_CSV.replace("2020-03-14T10:00:00", "03/04/2020 10:00"), ["line 3", "date such as"]),
        (SOURCE_CSV.replace("2020-03-14T10:00:00", "4"), ["line 3", "no real date"]),
        (SOURCE_CSV.replace("2020-03-14T10:00:00", "20200314"), ["line 3", "not plausible"]),
        ("x,z,mrr,mtt,mpp,mrt,mrp,mtp\n1,2,1,1,1,0,0,0\n", ["mrr_Nm or mrr_dyne_cm"]),
        ("x,z,fx,time\n1,2,3,43904.417\n", ["line 2", "not plausible"]),
        ("x,z,fx,pressure\n1,2,3,4\n", ["line 2", "exactly one"]),
        ("x,z,fx,fz\n1,2,3,\n", ["line 2", "fz"]),
        ("x,z,fx,fy\n1,2,3,4\n", ["line 2", "SH"]),
        ("x,z,mxx,mw\n1,2,3,4\n", ["line 2", "only with strike"]),
    ],
)
def test_refusals(tmp_path, text, parts):
    assert_refused(read_sources, saved(tmp_path, text), *parts)


def test_depths_that_need_no_unit(tmp_path):
    for columns, values, depth in ("fz", "1", 4), *(("strike,dip,rake,mw", "0,45,0,4", each) for each in (0, 4000)):
        assert read_sources(saved(tmp_path, f"x,y,depth,{columns}\n0,0,{depth},{values}\n")).where.depth[0] == depth


@pytest.fixture
def catalogue(tmp_path):
    # ObsPy misreads a year that touches the catalogue's code.
    path = saved(tmp_path, CMT.replace("PDEW", " PDE "))
    return pytest.importorskip("obspy").read_events(path, format="CMTSOLUTION")


def quakeml(folder, catalogue):
    catalogue.write(str(folder / "events[1]"), format="QUAKEML")
    return folder / "events[1]"


def test_quakeml_agrees_with_the_cmt_that_obspy_made_it_from(tmp_path, catalogue):
    found = read_sources(quakeml(tmp_path, catalogue))
    assert found.sources[0].moment_tensor == pytest.approx(CMT_TENSOR)
    assert found.sources[0].time_function == pytest.approx(first(tmp_path, CMT).time_function)
    assert found.origin_time == datetime(2015, 4, 25, 6, 11, 28, 400000, UTC)
    assert (found.where.z.tolist(), found.where.depth, found.where.north[0]) == ([-12500], None, 27.75)


def test_a_moment_tensor_is_at_its_centroid(tmp_path, catalogue):
    centroid = read_sources(quakeml(tmp_path, catalogue))
    (event,) = catalogue
    (hypocentre,) = [origin for origin in event.origins if origin.origin_type == "hypocenter"]
    event.preferred_origin_id, hypocentre.depth = hypocentre.resource_id, 3000
    found = read_sources(quakeml(tmp_path, catalogue))
    assert (found.where.z[0], found.origin_time) == (-12500, centroid.origin_time)
    event.focal_mechanisms[0].moment_tensor.derived_origin_id = "smi:local/elsewhere"
    assert read_sources(quakeml(tmp_path, catalogue)).where.z[0] == -3000


def test_quakeml_nodal_planes_and_refusals(tmp_path, catalogue):
    from obspy.core.event import Magnitude, NodalPlane, NodalPlanes

    (event,) = catalogue
    (mechanism,) = event.focal_mechanisms
    mechanism.moment_tensor = None
    assert_refused(read_sources, quakeml(tmp_path, catalogue), str(event.resource_id), "neither")
    mechanism.nodal_planes = NodalPlanes(nodal_plane_1=NodalPlane(strike=0, dip=90, rake=0))
    event.magnitudes = [Magnitude(mag=4, magnitude_type="ML"), Magnitude(mag=5, magnitude_type="Mww")]
    path = quakeml(tmp_path, catalogue)
    assert read_sources(path).sources[0].moment_tensor == pytest.approx(ZERO | {"xy": moment_of(5)}, abs=1e3)
    assert_refused(read_sources, saved(tmp_path, path.read_text().replace("12500.0", "")), "no valid depth")
    assert_refused(read_sources, saved(tmp_path, path.read_text().replace(">earthquake<", ">odd<")), "cannot be read")
    event.preferred_origin_id = None
    assert_refused(read_sources, quakeml(tmp_path, catalogue), "2 origins")

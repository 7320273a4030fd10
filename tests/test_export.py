import csv
import errno
import re
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from typer.testing import CliRunner
from written_results import antiplane, marine

import sem
from sem.cli.main import app
from sem.output.layout import FORMAT_VERSION, PROGRAM, axis_names, component_names

NAMES = ["XX.A1", "XX.A1.00", "bare"]
TARGETS = ["out.mseed", "out.sac", "out.sgy", "out.csv", "out.specfem"]
ORIGIN = "2024-03-01T12:30:05"

pytestmark = pytest.mark.filterwarnings("ignore:Sample spacing read from SAC")


@pytest.fixture
def obspy():
    return pytest.importorskip("obspy")


@pytest.fixture
def target(request, tmp_path):
    if not request.param.endswith((".csv", ".specfem")):
        pytest.importorskip("obspy")
    return tmp_path / request.param


def wave(time):
    """At rest at first, and ends in full swing about a static offset."""
    return (1 + np.tanh((time - 0.1) / 0.012)) * (0.3 + 0.2 * np.sin(2 * np.pi * 23 * time + 1))


@pytest.fixture
def make(tmp_path):
    """Writes a result by hand, for the records that a tiny run does not give."""

    def result(
        names=NAMES, start=-0.02, interval=0.001, samples=300, dtype="f4", scale=1e-6, dimension=3, signal=wave, **rest
    ):
        time = start + interval * np.arange(samples)
        quantity = rest.get("quantity", "displacement")
        components = component_names(quantity, axis_names(dimension))
        shape = (len(names), 1) if quantity == "pressure" else (len(names), len(components), 1)
        positions = rest.get("shift", 0) + 12.25 * np.arange(len(names) * dimension).reshape(-1, dimension)
        with h5py.File(tmp_path / "run.h5", "w") as file:
            file.attrs.update(program=PROGRAM, format_version=FORMAT_VERSION, dimension=dimension, time_step=interval)
            file.attrs["status"] = "interrupted" if "written" in rest else "complete"
            file["sources/position"] = rest.get("shift", 0) + np.array([[-3, -4, -50.5][-dimension:]])
            group = file.create_group("receivers")
            group.attrs["dispersion_corrected"] = False
            group["name"], group["position"] = np.array(names, h5py.string_dtype()), positions
            group["time"], group["samples_written"] = time, rest.get("written", samples)
            group[quantity] = (scale * np.arange(1, np.prod(shape) + 1).reshape(shape) * signal(time)).astype(dtype)
            group[quantity].attrs["components"] = components
        return sem.load(tmp_path / "run.h5")

    return result


def export(result, target, **options):
    notes = []
    sem.export(result, target, tell=notes.append, **options)
    return " ".join(notes)


def refused(result, target, message, **options):
    folder = result.path.parent
    before = {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
    with pytest.raises(sem.InputError, match=message) as caught:
        sem.export(result, target, **options)
    assert {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")} == before
    return str(caught.value)


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def assert_same(stream, result, origin, names=True):
    expected = result.traces(result.quantities[0])
    np.testing.assert_array_equal([trace.data for trace in stream], expected.reshape(-1, expected.shape[-1]))
    for index, trace in enumerate(stream):
        assert trace.stats.delta == pytest.approx(result.interval, rel=1e-7)
        if names:
            assert trace.id.rsplit(".", 1)[0].strip(".") == result.names[index // expected.shape[1]]
            assert trace.stats.starttime - origin == pytest.approx(result.time[0], abs=1e-6)


def segy_start(trace):
    header = trace.stats.segy.trace_header
    scalar = header.scalar_to_be_applied_to_times
    return header.delay_recording_time * (scalar if scalar > 0 else -1 / scalar) / 1000


def test_a_real_run_goes_through_the_command(tmp_path, obspy):
    config = {
        "mesh": {"box": {"x": [0, 400], "z": [-400, 0]}, "elements": [4, 4]},
        "materials": [{"vp": 2000, "vs": 1100, "density": 2000}],
        "boundaries": {"all": "free"},
        "sources": [{"position": [200, -200], "force": [1, 1e6], "time_function": {"type": "ricker", "frequency": 3}}],
        "receivers": [{"name": name, "position": [50 + 100 * index, 0]} for index, name in enumerate(NAMES)],
        "time": {"end": 0.3},
        "solver": {"device": "cpu", "threads": 1},
    }
    result = sem.run(config, output=tmp_path / "run.h5")
    for name in TARGETS:
        options = ["--interval", "0.004"] if name == "out.sgy" else []
        done = CliRunner().invoke(app, ["export", str(result.path), "-o", str(tmp_path / name), *options])
        assert done.exit_code == 0 and "Wrote" in done.output, done.exception
    assert_same(obspy.read(tmp_path / "out.mseed"), result, obspy.UTCDateTime(0))
    assert_same(result.to_obspy(), result, obspy.UTCDateTime(0))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("interval", [0.001, 0.00123456789])
def test_miniseed_reads_back(make, tmp_path, obspy, dtype, interval):
    result = make(dtype=dtype, interval=interval, start=-17 * interval, samples=3000)
    export(result, tmp_path / "out.mseed", origin_time="2024-03-01T13:30:05.25+01:00")
    assert_same(obspy.read(tmp_path / "out.mseed"), result, obspy.UTCDateTime(ORIGIN) + 0.25)


@pytest.mark.parametrize("quantity, codes", [("velocity", "FXE FXN FXZ"), ("strain", "FS1 FS2 FS3 FS4 FS5 FS6")])
def test_a_stream_keeps_any_name(make, obspy, quantity, codes):
    result = make(["LONG.STATION0001", "a.b.c.d"], quantity=quantity)
    stream = result.to_obspy()
    assert_same(stream, result, obspy.UTCDateTime(0))
    assert [trace.stats.channel for trace in stream] == 2 * codes.split()
    assert stream[-1].stats.sem.units == result.units(quantity)
    np.testing.assert_array_equal(stream[-1].stats.sem.position, result.positions[1])


@pytest.mark.parametrize("origin", [ORIGIN, ORIGIN + ".123456"])
def test_sac_reads_back(make, tmp_path, obspy, origin):
    result = make([*NAMES, "NETWORK8.STATION8.LOCATION"])
    export(result, tmp_path / "out.sac", origin_time=origin)
    stream = [obspy.read(tmp_path / f"out.sac/{name}.FX{axis}.sac")[0] for name in result.names for axis in "ENZ"]
    assert_same(stream, result, obspy.UTCDateTime(origin))
    header = stream[0].stats.sac
    assert [header[f"user{number}"] for number in range(6)] == [*result.positions[0], *result.source_positions[0]]
    assert (header.kuser0, header.cmpaz, header.cmpinc, header.depmax) == ("m", 90, 90, stream[0].data.max())
    assert header.az == pytest.approx(np.degrees(np.arctan2(3, 16.25)))


@pytest.mark.parametrize(
    ("write", "channel", "sensor", "units", "specfem", "heading"),
    [
        (marine, "CDH", 11, 1, "PRE.semp", "p at XX.A (Pa)"),
        (antiplane, "CXN", 13, 6, "BXY.semv", "y at XX.A (m/s)"),
    ],
)
def test_pressure_and_sh_waves_in_every_format(tmp_path, obspy, write, channel, sensor, units, specfem, heading):
    result = write(tmp_path / "run.h5")
    for name in TARGETS:
        export(result, tmp_path / name)
    miniseed, sac, segy = (obspy.read(tmp_path / name) for name in ("out.mseed", "out.sac/*", "out.sgy"))
    for stream in miniseed, sac, result.to_obspy():
        assert_same(stream, result, obspy.UTCDateTime(0))
        assert {trace.stats.channel for trace in stream} == {channel}
    assert sac[0].stats.sac.get("cmpaz") == (None if write is marine else 0)
    assert_same(segy, result, None, names=False)
    header = segy[0].stats.segy.trace_header
    assert (header.trace_identification_code, header.trace_value_measurement_unit) == (sensor, units)
    assert rows(tmp_path / "out.sgy.receivers.csv")[0][3:] == ["x (m)", "z (m)"]
    assert rows(tmp_path / "out.csv")[0][1] == heading
    values = np.loadtxt(tmp_path / f"out.specfem/XX.A.{specfem}", np.float32)[:, 1]
    np.testing.assert_array_equal(values, result.traces(result.quantities[0])[0, 0])


def test_pressure_in_3d_has_specfem3ds_name(make, tmp_path):
    files = sem.export(make(["XX.A"], quantity="pressure"), tmp_path / "out.specfem")
    assert [path.name for path in files] == ["XX.A.FXP.semp"]


def test_sac_tells_of_obspys_rounding(make, tmp_path, obspy):
    result = make(["A"], interval=0.00123456)
    assert "round_sampling_interval=False" in export(result, tmp_path / "out.sac")
    assert_same(obspy.read(tmp_path / "out.sac/*", round_sampling_interval=False).sort(), result, obspy.UTCDateTime(0))


@pytest.mark.parametrize("interval, start", [(0.001, -0.02), (0.000249, -0.00249), (0.02, -40)])
def test_segy_reads_back(make, tmp_path, obspy, interval, start):
    result = make(interval=interval, start=start, shift=4e6)
    assert "delay recording time" in export(result, tmp_path / "out.sgy", origin_time=ORIGIN)
    stream = obspy.read(tmp_path / "out.sgy")
    assert_same(stream, result, None, names=False)
    assert stream[0].stats.starttime == obspy.UTCDateTime(ORIGIN)
    assert segy_start(stream[-1]) == pytest.approx(start, rel=1e-12)
    header = stream[-1].stats.segy.trace_header
    assert header.scalar_to_be_applied_to_all_coordinates == -100
    assert header.scalar_to_be_applied_to_all_elevations_and_depths == -100
    receiver = header.group_coordinate_x, header.group_coordinate_y, header.receiver_group_elevation
    source = header.source_coordinate_x, header.source_coordinate_y, header.surface_elevation_at_source
    np.testing.assert_array_equal(np.divide([receiver, source], 100), [result.positions[2], *result.source_positions])
    assert (header.ensemble_number, header.trace_identification_code, header.trace_value_measurement_unit) == (3, 12, 5)
    assert [row[2] for row in rows(tmp_path / "out.sgy.receivers.csv")[1:]] == NAMES


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("dimension, channel", [(2, "BXZ"), (3, "CXZ")])
def test_text_reads_back_without_obspy(make, tmp_path, monkeypatch, dtype, dimension, channel):
    monkeypatch.setitem(sys.modules, "obspy", None)
    result = make(dtype=dtype, dimension=dimension, interval=0.00123456789, quantity="velocity")
    assert export(result, tmp_path / "out.csv") == export(result, tmp_path / "out", format="specfem") == ""
    table = np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1).T
    assert rows(tmp_path / "out.csv")[0][:2] == ["time (s)", "x at XX.A1 (m/s)"]
    np.testing.assert_array_equal(table[0], result.time)
    np.testing.assert_array_equal(table[1:].astype(dtype), result.velocity.reshape(-1, 300))
    time, values = np.loadtxt(tmp_path / f"out/XX.A1.{channel}.semv").T
    np.testing.assert_array_equal(time, result.time)
    np.testing.assert_array_equal(values.astype(dtype), result.velocity[0, -1])


@pytest.mark.parametrize("name", TARGETS[:3])
def test_a_missing_obspy_names_the_extra(make, tmp_path, monkeypatch, name):
    monkeypatch.setitem(sys.modules, "obspy", None)
    refused(make(), tmp_path / name, r"\[obspy\]")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("interval", [0.0001, 0.00033, 0.002])
def test_resampling_is_right_to_the_last_sample(make, tmp_path, dtype, interval):
    result = make(["A"], interval=0.00031415, start=-0.0217, samples=1500, scale=1, dtype=dtype)
    assert "Resampled" in export(result, tmp_path / "out.csv", interval=interval)
    time, values = np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1).T[:2]
    assert time[0] <= result.time[0] + 1e-12 and 0 <= result.time[-1] - time[-1] < interval
    assert np.abs(time).min() < 1e-12
    np.testing.assert_allclose(values, wave(time), atol=3e-4)


def test_resampling_does_not_alias(make, tmp_path):
    result = make(["A"], samples=600, scale=1, signal=lambda time: wave(time) * (1 + np.sin(2 * np.pi * 310 * time)))
    export(result, tmp_path / "out.csv", interval=0.004)
    time, values = np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1).T[:2]
    np.testing.assert_allclose(values, wave(time), atol=3e-3)


@pytest.mark.parametrize(
    "record, message",
    [
        ({"interval": 0.00123456, "start": -0.123456}, "sample interval of 0.00123456 s"),
        ({"interval": 0.05, "signal": np.zeros_like}, "sample interval of 0.05 s"),
        ({"interval": 1e-5, "samples": 40000}, "40,000 samples"),
        ({"start": -0.123456, "samples": 500}, "start time, -0.123456 s"),
    ],
)
def test_segy_refusals_name_an_interval_that_works(make, tmp_path, obspy, record, message):
    result = make(["A"], scale=1, **record)
    advice = re.search(r"--interval ([\d.e-]*\d)", refused(result, tmp_path / "out.sgy", message))
    export(result, tmp_path / "out.sgy", interval=float(advice[1]))
    trace = obspy.read(tmp_path / "out.sgy")[0]
    np.testing.assert_allclose(trace.data, record.get("signal", wave)(segy_start(trace) + trace.times()), atol=3e-4)


@pytest.mark.parametrize(
    "target, names, message",
    [
        ("out.mseed", ["XX.LINE0001"], "station code 'LINE0001' has 8"),
        ("out.mseed", ["XYZ.A"], "network code 'XYZ'"),
        ("out.mseed", ["XX.A.000"], "location code '000'"),
        ("out.mseed", ["Zü"], "not ASCII"),
        ("out.mseed", ["A "], "a space"),
        ("out.mseed", ["a.b.c.d"], "not of the form"),
        ("out.mseed", ["XX.A", "XX.A."], "same codes"),
        ("out.sac", ["STATION09"], "room for 8"),
        ("out.sac", ["XX.-12345"], "as no code"),
        ("out.sac", ["a/b"], "file name"),
        ("out.specfem", ["../up"], "file name"),
        ("out.specfem", ["a\\b"], "file name"),
        ("out.specfem", ["A" * 300], "file name"),
        ("out.specfem", ["abc", "ABC"], "letter cases"),
    ],
    indirect=["target"],
)
def test_names_that_do_not_fit_can_be_numbered(make, target, names, message):
    result = make(["OK", *names])
    assert "--number-stations" in refused(result, target, message)
    assert "receivers.csv" in export(result, target, number_stations=True)
    key = rows(next(target.parent.rglob("*receivers.csv")))
    assert key[2][:3] == ["2", "SY.00002", names[0]]


def test_names_never_become_formulas(make, tmp_path):
    names = ["=1+1", " +1", "-1", "@A1", 'a",=1', "'q"]
    export(make(names), tmp_path / "plain.csv")
    assert rows(tmp_path / "plain.csv")[0][1::3] == [f"x at {name} (m)" for name in names]
    export(make(names), tmp_path / "out.csv", number_stations=True)
    key = [row[2] for row in rows(tmp_path / "out.csv.receivers.csv")[1:]]
    assert key == ["'=1+1", "' +1", "'-1", "'@A1", 'a",=1', "''q"]


@pytest.mark.parametrize(
    "target, record, options, message",
    [
        ("out.mseed", {"interval": 1e-7}, {}, "sample interval of 1e-07 s"),
        ("out.mseed", {"interval": 1e-5, "start": -1.4e-6}, {}, "start time"),
        ("out.mseed", {}, {"origin_time": "1800-01-01"}, "year 1800"),
        ("out.mseed", {}, {"origin_time": "noon"}, "found 'noon'"),
        ("out.sac", {"start": -1000.0003}, {}, "start time"),
        ("out.sac", {"shift": 1e9}, {}, "cannot hold [xyz] = "),
        ("out.sac", {"dtype": "f8", "scale": 1e38}, {}, "at 'XX.A1.00' .* too large"),
        ("out.sgy", {"dtype": "f8", "scale": 1e-44}, {}, "too small"),
        ("out.sgy", {"shift": 1e14}, {}, "cannot hold [xyz] = "),
        ("out.sgy", {"interval": 10}, {}, "Export to miniSEED"),
        ("out.sgy", {}, {"origin_time": ORIGIN + ".5"}, "whole seconds"),
        ("out.specfem", {"quantity": "strain"}, {}, "not strain"),
        ("out.specfem", {}, {"origin_time": ORIGIN}, "no dates"),
        ("out.csv", {}, {"quantity": "velocity"}, "holds no velocity"),
        ("out.csv", {}, {"format": "su"}, "no format 'su'"),
        *(("out.csv", {}, {"interval": value}, "--interval") for value in (0, -1, np.nan, np.inf, 5, 1e-12)),
        ("out.csv", {"scale": np.nan}, {"interval": 0.002}, "not finite"),
        ("out.csv", {"names": []}, {}, "no receivers"),
        ("out.csv", {"written": 0}, {}, "nothing to export"),
        ("missing/out.csv", {}, {}, "does not exist"),
        ("missing/out.specfem", {}, {}, "cannot be written to"),
    ],
    indirect=["target"],
)
def test_refusals_leave_nothing(make, target, record, options, message):
    refused(make(**record), target, message, **options)


@pytest.mark.parametrize("target", ["out.sac", "out.sgy"], indirect=True)
def test_harmless_rounding_is_told(make, target):
    notes = export(make(dtype="f8", shift=1000.123456), target)
    assert "float64 samples are rounded" in notes and "rounds positions" in notes


@pytest.mark.parametrize("target", TARGETS, indirect=True)
def test_nothing_is_overwritten_unasked(make, target):
    with pytest.warns(UserWarning) as told:
        first = sem.export(make(written=100), target)
    assert "100 of 300 samples" in str(told[0].message)
    size = first[0].stat().st_size
    result = make(samples=2000)
    refused(result, target, "--overwrite")
    export(result, target, overwrite=True)
    assert first[0].stat().st_size > size


def test_targets_that_are_something_else(make, tmp_path):
    result = make()
    refused(result, tmp_path / "out", "give --format")
    refused(result, result.path, "result itself", format="csv", overwrite=True)
    refused(result, result.path, "not a folder", format="specfem", overwrite=True)
    refused(result, tmp_path, "not a plain file", format="csv", overwrite=True)


def test_a_full_disk_leaves_nothing(make, tmp_path, monkeypatch):
    def full(path, *arguments, **options):
        path.touch()
        raise OSError(errno.ENOSPC, "")

    monkeypatch.setattr(Path, "write_text", full)
    with pytest.raises(sem.RunError, match="No space"):
        sem.export(make(), tmp_path / "out.specfem")
    assert [path.name for path in tmp_path.iterdir()] == ["run.h5"]

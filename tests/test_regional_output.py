"""Degrees, origin times, radial and transverse components and fibres, from a result to its exports and plots."""

import csv
import json
import shutil
from datetime import UTC, datetime

import h5py
import numpy as np
import pytest
from typer.testing import CliRunner
from written_results import NAMES, antiplane, fibre_traces, regional

import sem
from sem.cli.main import app

ORIGIN = "2021-08-14T12:29:08.25"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("regional")


@pytest.fixture(scope="module")
def quake(folder):
    return regional(folder / "quake.h5", fault=(30, 10))


@pytest.fixture(scope="module")
def aside(quake, folder):
    """No receiver is above the source."""
    path = shutil.copy(quake.path, folder / "aside.h5")
    with h5py.File(path, "r+") as file:
        file["receivers/back_azimuth"][2] = 123
    return sem.load(path)


@pytest.fixture(scope="module")
def only_fibre(folder):
    return regional(folder / "fibre.h5", receivers=False)


@pytest.fixture
def obspy():
    return pytest.importorskip("obspy")


def export(result, target, **options):
    notes = []
    sem.export(result, target, tell=notes.append, **options)
    return " ".join(notes)


def command(*arguments):
    outcome = CliRunner().invoke(app, list(map(str, arguments)))
    assert outcome.exit_code == 0, outcome.output
    return outcome.output


def test_a_result_gives_its_place_and_date(quake):
    assert quake.origin_time == datetime(2021, 8, 14, 12, 29, 8, 250000, UTC)
    assert quake.longitude[0] == pytest.approx(-179.9, abs=0.05) and quake.latitude[0] == pytest.approx(-17.2, abs=0.1)
    assert len(quake.dropped_receivers) == 9000 and len(quake.source_latitude) == 300 and "60S" in quake.crs


def test_a_result_without_any_of_it(folder):
    plain = antiplane(folder / "plain.h5")
    assert [plain.crs, plain.origin_time, plain.longitude, plain.back_azimuth, plain.fibre] == [None] * 5
    assert not plain.dropped_receivers and not plain.fibres
    with pytest.raises(sem.InputError, match="only a fibre records it"):
        plain.traces("axial_strain")
    with pytest.raises(sem.InputError, match="is 2-D"):
        plain.traces("velocity", components="rtz")


def test_its_quantities_pick_the_fibre(quake):
    assert quake.fibres == {"F": slice(0, 20), "F2": slice(20, 25)}
    np.testing.assert_array_equal(quake.traces("axial_strain"), 1e-9 * fibre_traces())
    np.testing.assert_array_equal(quake.traces("axial_strain_rate", "F20002"), 1e-7 * fibre_traces()[[21]])
    assert quake.units("axial_strain_rate") == "1/s" and quake.fibre.distance[21] == 2050
    with pytest.raises(sem.InputError, match="fibre's channel"):
        quake.traces("velocity", "F0001")


def test_rotation_is_obspys(aside, obspy):
    theirs, ours = aside.to_obspy("velocity").rotate("NE->RT"), aside.to_obspy("velocity", "rtz")
    for trace in ours:
        np.testing.assert_allclose(trace.data, theirs.select(id=trace.id)[0].data, atol=1e-5)
    assert [trace.stats.channel[-1] for trace in ours[:3]] == list("RTZ")
    np.testing.assert_array_equal(aside.traces("velocity", ["XX.B"], "rtz")[0], [trace.data for trace in ours[3:6]])


@pytest.mark.parametrize(
    ("quantity", "components", "message"),
    [
        ("velocity", "rtz", "above or below the source, at XX.C"),
        ("strain", "rtz", "strain is not a vector"),
        ("axial_strain", "rtz", "axial_strain is not a vector"),
        ("velocity", "lqt", "xyz or rtz"),
    ],
)
def test_what_cannot_be_rotated_is_named(quake, tmp_path, quantity, components, message):
    for call in (
        quake.traces,
        lambda **options: sem.plot(quake, **options),
        lambda **options: sem.compare(quake, quake, **options),
        lambda **options: sem.export(quake, tmp_path / "out.csv", **options),
    ):
        with pytest.raises(sem.InputError, match=message):
            call(quantity=quantity, components=components)
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore:Sample spacing")
def test_sac_holds_degrees_and_directions(aside, tmp_path, obspy):
    from obspy.geodetics import gps2dist_azimuth

    assert "centre of the 300 sources" in export(aside, tmp_path / "out.sac", components="rtz")
    radial, transverse = (obspy.read(tmp_path / f"out.sac/XX.B.CX{code}.sac")[0] for code in "RT")
    header = radial.stats.sac
    assert radial.stats.starttime == obspy.UTCDateTime(ORIGIN) and header.o == 0
    assert (header.stla, header.stlo) == pytest.approx((aside.latitude[1], aside.longitude[1]))
    expected = gps2dist_azimuth(*map(float, (header.evla, header.evlo, header.stla, header.stlo)))
    assert (1000 * header.dist, header.az, header.baz) == pytest.approx(expected, rel=2e-4)
    assert (header.evdp, header.stel) == (8, 100)
    assert (header.cmpaz, transverse.stats.sac.cmpaz) == pytest.approx((header.baz + 180, header.baz + 270))


def test_the_origin_time_reaches_exports_unless_another_is_given(quake, tmp_path, obspy):
    for name, given in ("own", None), ("given", "2000-01-01"):
        for suffix in "mseed", "csv", "sgy":
            notes = export(quake, tmp_path / f"{name}.{suffix}", origin_time=given)
        origin = obspy.UTCDateTime(given or ORIGIN)
        assert obspy.read(tmp_path / f"{name}.mseed")[0].stats.starttime == origin
        assert (tmp_path / f"{name}.csv").read_text().startswith(f'"time (s since {origin.isoformat()}Z)"')
        shot = obspy.read(tmp_path / f"{name}.sgy")
        assert shot[0].stats.starttime == origin.replace(microsecond=0) and ("0.25 s after" in notes) == (not given)
        assert origin.isoformat().encode() in shot.stats.textual_file_header


def test_a_fibre_alone_works_with_default_options(only_fibre, tmp_path, obspy):
    path = only_fibre.path
    for suffix in "sac", "sgy", "csv", "specfem":
        command("export", path, "-o", tmp_path / f"out.{suffix}")
    command("export", path, "-o", tmp_path / "out.mseed", "--number-stations")
    np.testing.assert_array_equal(
        [trace.data for trace in obspy.read(tmp_path / "out.mseed")], only_fibre.traces()[:, 0]
    )
    assert (tmp_path / "out.sac/F0001.CSF.sac").exists() and (tmp_path / "out.specfem/F0001.CSF.sems").exists()
    with (tmp_path / "out.sgy.receivers.csv").open() as file:
        assert list(csv.DictReader(file))[1]["distance (m)"] == "1000.0"
    assert sem.compare(path, path).quantity == "axial_strain"
    assert "axial strain spectra at 10 of 25 channels" in sem.plot(path, "spectra").get_suptitle()
    assert "axial_strain_rate peaks" in str(sem.inspect(path))


def test_commands_rotate(aside, tmp_path):
    command("export", aside.path, "-o", tmp_path / "out.specfem", "--components", "rtz")
    assert (tmp_path / "out.specfem/XX.A.CXT.semv").exists()
    assert all(name in command("compare", aside.path, aside.path, "--components", "rtz") for name in NAMES)
    command("plot", aside.path, "section", "--components", "rtz", "-c", "t", "-o", tmp_path / "out.png", "--dpi", 30)


def test_inspect(quake):
    text = command("inspect", quake.path)
    for part in ORIGIN, "UTM zone 60S", "9,000 outside", "F2, 5 channels at 50 to 8050 m", "gauge length of 20 m":
        assert part in text
    assert json.loads(command("inspect", quake.path, "--json"))["fibres"]["F"]["channels"] == 20


def test_a_fibres_section_runs_along_it(quake):
    for receivers, label in (None, "Distance along F (km)"), ("F2", "Distance along F2 (km)"), ("F*", "Channel index"):
        assert sem.plot(quake, "section", quantity="axial_strain", receivers=receivers).axes[0].get_xlabel() == label


def test_the_shaking_map_outlines_a_fault_and_has_degrees(quake):
    axes = sem.plot(quake, "peak").axes[0]
    outline = next(line for line in axes.lines if line.get_label() == "300 sources, outlined").get_xydata()
    assert np.isnan(outline[:, 0]).sum() == 1  # one loop
    for bound in np.nanmin, np.nanmax:
        np.testing.assert_allclose(bound(outline, axis=0), bound(quake.source_positions, axis=0)[:2], atol=1000)
    labels = [label.get_text() for label in axes.child_axes[0].get_xticklabels()]
    assert "180°" in labels and labels[0].endswith("E") and labels[-1].endswith("W")

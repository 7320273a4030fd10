import json
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image
from typer.testing import CliRunner
from written_results import antiplane, marine

import sem
from sem.cli.main import app
from sem.config.dumping import dump_config
from sem.mesh.box import box_mesh
from sem.output.layout import axis_names
from sem.output.snapshots import SnapshotWriter
from sem.plots import saving, style
from sem.plots.curves import amplitude_spectra
from sem.plots.raster import rasterize

ODD_NAME = r"_$\frac$"
PULSE = {"type": "ricker", "frequency": 2}
ROCK = {"vp": 3000, "vs": 1700, "density": 2500}
FLAT = {
    "mesh": {"box": {"x": [0, 4000], "z": [-2000, 0]}, "elements": [16, 8]},
    "materials": [ROCK],
    "sources": [{"position": [1500, -500], "force": [0, 1e6], "time_function": PULSE}],
    "receivers": [
        {"name": ODD_NAME, "position": [3000, 0]},
        {"name": "L", "line": {"start": [3500, 0], "end": [500, 0], "count": 7}},
        {"name": "D", "line": {"start": [0, 0], "end": [4000, 0], "count": 1992}},
        {"name": "W", "line": {"start": [2000, -100], "end": [2000, -900], "count": 3}},
    ],
    "time": {"end": 1},
    "output": {
        "quantities": ["displacement", "strain", "rotation"],
        "energy_interval": 0.05,
        "peak_motion": True,
        "snapshots": [
            {"type": "volume", "interval": 0.4},
            {"type": "surface", "interval": 0.4},
            {"type": "slice", "x": 1000, "interval": 0.4},
        ],
    },
    "solver": {"device": "cpu", "threads": 1},
}
SOLID = {
    "mesh": {"box": {"x": [0, 4000], "y": [0, 3000], "z": [-2000, 0]}, "elements": [4, 3, 2]},
    "materials": [
        ROCK | {"z": [-1000, 0], "vs": {"value": 1000, "gradient": [0.1, 0.05, 0]}},
        ROCK | {"z": [-2000, -1000]},
    ],
    "sources": [{"position": [1500, 1000, -500], "force": [0, 0, 1e6], "time_function": PULSE}],
    "receivers": [{"name": "A", "position": [3000, 1000, 0]}, {"name": "B", "position": [3000, 2500, 0]}],
    "time": {"end": 1},
}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return sem.run(FLAT, output=tmp_path_factory.mktemp("plots") / "run.h5")


@pytest.fixture
def copy(result, tmp_path):
    shutil.copytree(result.path.parent, tmp_path, dirs_exist_ok=True)
    return tmp_path / "run.h5"


def pixels(axes):
    """The image's values, and the coordinates of its pixels."""
    values, (left, right, bottom, top) = axes.images[0].get_array().filled(np.nan), axes.images[0].get_extent()
    across = np.linspace(left, right, 2 * values.shape[1] + 1)[1::2]
    return values, *np.meshgrid(across, np.linspace(bottom, top, 2 * len(values) + 1)[1::2])


def legend(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


def replace_series(path, name, points, cells, fields):
    target = path.with_name(f"run.{name}.vtkhdf")
    target.unlink()
    times, axes = 0.4 * np.arange(len(fields) + 2), axis_names(points.shape[1])
    SnapshotWriter.lay_out(target, points, cells, times, ["velocity"], "float32")
    writer = SnapshotWriter(target, axes, 0)
    for field in fields:
        writer.append({"velocity": field})
    writer.close()


def test_seismograms_show_the_chosen_traces_under_their_own_names(result):
    figure = sem.plot(result, receivers=["L0002", ODD_NAME])
    traces = result.traces("displacement", ["L0002", ODD_NAME])
    for axes, trace in zip(figure.axes, traces.reshape(4, -1), strict=True):
        np.testing.assert_array_equal(axes.lines[0].get_data(), (result.time, trace))
    assert figure.get_suptitle() == "run.h5: displacement at 2 of 2,003 receivers"
    assert figure.axes[0].get_ylim() == pytest.approx(1.08 * abs(traces[0]).max() * np.array([-1, 1]))
    assert (figure.axes[0].get_ylabel(), figure.axes[2].get_xlabel()) == ("(µm)", "Time (s)")
    assert figure.axes[0].yaxis.get_major_formatter()(-5e-6) == "−5"
    assert figure.axes[3].texts[0].get_text() == ODD_NAME
    figure.draw_without_rendering()  # the name is not valid mathtext


@pytest.mark.parametrize(("quantity", "titles"), [("strain", ["xx", "zz", "xz"]), ("rotation", ["y"])])
def test_seismograms_of_gradients(result, quantity, titles):
    assert [axes.get_title() for axes in sem.plot(result, quantity=quantity, receivers=1).axes] == titles


@pytest.mark.parametrize(
    ("units", "size", "expected"),
    [("m", 5e6, "km"), ("m/s^2", 2e-4, "µm/s²"), ("1", 3e-8, "10⁻⁹"), ("m", 0, "m"), ("m", 2e-30, "10⁻³⁰ m")],
)
def test_prefixes(units, size, expected):
    assert style.prefixed(units, size)[1] == expected


def test_wiggles_stand_at_signed_offsets(result):
    axes = sem.plot(result, "section", receivers="L*", component="x").axes[0]
    lines = np.array(axes.collections[-1].get_segments())
    traces = result.traces("displacement", range(7, 0, -1))[:, 0]
    swings = (lines[..., 0] - np.arange(-1000, 2001, 500)[:, None]) / 500
    np.testing.assert_allclose(swings[3:], traces[3:] / abs(traces[3:]).max(axis=1, keepdims=True), atol=1e-6)
    assert axes.get_xlabel() == "Offset from the source (km)"
    assert axes.get_ylim() == (result.time[-1], result.time[0])


def test_a_borehole_is_laid_out_by_height(result):
    assert sem.plot(result, "section", receivers="W*").axes[0].get_xlabel() == "z (m)"


def test_many_receivers_make_an_image(result):
    figure = sem.plot(result, "section", receivers="D*", along="x", true_amplitude=True)
    values, x, _ = pixels(figure.axes[0])
    nearest = 8 + np.round(x[0] / 4000 * 1991).astype(int)
    np.testing.assert_array_equal(values.T, result.traces("displacement", nearest)[:, 1])
    assert "1,000 of 2,003 receivers" in figure.get_suptitle()
    assert sum(figure.axes[0].images[0].get_clim()) == 0


@pytest.mark.parametrize("lasting", [False, True])
def test_spectra_of_a_gaussian_and_of_its_integral(lasting):
    times = np.arange(-1, 1, 1e-3)
    pulse = np.exp(-(times**2) / (2 * 0.05**2)) / (0.05 * np.sqrt(2 * np.pi))
    frequencies, sizes = amplitude_spectra(1e-3 * pulse.cumsum() if lasting else pulse, 1e-3, lasting)
    angular = 2 * np.pi * frequencies[:80]
    np.testing.assert_allclose(sizes[:80], np.exp(-((0.05 * angular) ** 2) / 2) / angular**lasting, rtol=1e-3)


def test_spectra_name_every_line(result):
    figure = sem.plot(result, "spectra", component="z")
    assert "10 of 2,003 receivers" in figure.get_suptitle()
    assert figure.legends[0].get_texts()[0].get_text() == ODD_NAME
    assert figure.axes[0].lines[-1].get_xdata()[0] == result.attributes["resolved_frequency"]
    assert figure.axes[0].get_ylabel() == "Amplitude (m per Hz)"
    figure.draw_without_rendering()


def test_energy_and_peak_curves(result):
    axes, energy = sem.plot(result, "energy").axes[0], result.energy
    np.testing.assert_array_equal(axes.lines[2].get_data(), (energy.time, energy.kinetic + energy.potential))
    assert axes.get_ylabel() == "Energy (J/m)"
    line = sem.plot(result, "peak", quantity="acceleration", component="vertical").axes[0].lines[0]
    x, values = result.peak_motion.position[:, 0], result.peak_motion.values["acceleration"][1]
    np.testing.assert_array_equal(line.get_data(), (np.sort(x), values[np.argsort(x)]))


def test_a_snapshot_shows_the_nearest_time_and_is_not_washed_out(copy):
    grid = box_mesh([(0, 4000), (-2000, 0)], [100, 50])
    field = np.sin(grid.points / 500)
    field[2000] = 300
    replace_series(copy, "volume", grid.points, grid.cells, [0 * field, field, 0 * field])
    figure = sem.plot(copy, "snapshot", time=0.5)
    axes, bar = figure.axes
    values, _, z = pixels(axes)
    assert np.mean(abs(values - np.sin(z / 500)) < 2e-3) > 0.998
    assert axes.images[0].get_clim() == pytest.approx((-1, 1), rel=0.01)
    assert figure.get_suptitle() == "run.h5: velocity z at 0.40 s"
    assert (axes.get_xlabel(), axes.get_ylabel(), axes.get_aspect()) == ("x (km)", "z (km)", 1)
    assert bar.get_ylabel().startswith("Velocity z (")
    assert legend(axes) == ["2,003 receivers, not drawn", "1 source"]
    assert sem.plot(copy, "snapshot", component="magnitude", limit=2).axes[0].images[0].get_clim() == (0, 2)


@pytest.mark.parametrize(("write", "name", "bar"), [(marine, "pressure", "kPa"), (antiplane, "velocity y", "m/s")])
def test_pressure_and_sh_waves_need_no_options(tmp_path, write, name, bar):
    result = write(tmp_path / "run.h5")
    expected = result.traces(result.quantities[0])[:, 0]
    np.testing.assert_array_equal([axes.lines[0].get_ydata() for axes in sem.plot(result).axes], expected)
    assert f"{name} at 3 receivers" in sem.plot(result, "section").get_suptitle()
    assert len(sem.plot(result, "spectra").axes) == 1
    figure = sem.plot(result, "snapshot")
    values, x, z = pixels(figure.axes[0])
    np.testing.assert_allclose(values, x * np.sign(z + 500), atol=1e-3)  # the jump at the interface stays sharp
    assert figure.get_suptitle() == f"run.h5: {name} at 0.40 s"
    assert figure.axes[1].get_ylabel() == f"{name.capitalize()} ({bar})"
    sem.plot(result, "animation", output=tmp_path / "film.gif", dpi=30)
    with pytest.raises(sem.InputError, match=r"no component 'z'; it has: (p$|y, magnitude)"):
        sem.plot(result, "snapshot", component="z")


def test_sh_waves_have_no_vertical_peak(tmp_path):
    result = antiplane(tmp_path / "run.h5")
    for component, expected in (None, [1, 2, 3]), ("vertical", [0, 0, 0]):
        assert sem.plot(result, "peak", component=component).axes[0].lines[0].get_ydata().tolist() == expected


def test_a_curve_breaks_where_the_mesh_does(copy):
    points = np.array([[1000, -z] for z in (0.0, 10, 20, 30, 40)])
    replace_series(copy, "slice", points, np.array([[3, 4], [1, 0], [1, 2]]), [points])
    axes = sem.plot(copy, "snapshot", series="slice").axes[0]
    np.testing.assert_array_equal(axes.lines[0].get_data(), [[-40, -30, np.nan, -20, -10, 0]] * 2)
    assert axes.get_xlabel() == "z (m)"


def test_a_cut_through_warped_cells_has_no_cracks():
    grid = box_mesh([(0, 8), (0, 0.8), (-2, 2)], [8, 2, 4])
    points = grid.points.copy()
    points[:, 2] += np.random.default_rng(0).uniform(-0.3, 0.3, len(points))
    raster = rasterize(points, grid.cells)
    assert raster.covered.all()
    np.testing.assert_allclose(raster.image(points[:, 2]), 0, atol=0.25)  # the place is found on flat facets
    np.testing.assert_allclose(raster.image(points[:, 0])[0], np.linspace(0, 8, 2401)[1::2], atol=1e-9)


def test_a_volume_in_3d_is_cut_through_the_source_or_where_asked(copy):
    config = SOLID | {"output": {"snapshots": [{"type": "volume", "interval": 0.4}]}}
    with h5py.File(copy, "r+") as file:  # a stand-in, which saves compiling the 3-D solver
        file.attrs.update(dimension=3, config=dump_config(sem.load_config(config)))
        for name in "sources/position", "receivers/position":
            positions = np.insert(file.pop(name)[()], 1, 1000, axis=1)
            file[name] = positions
    grid = box_mesh([(0, 4000), (0, 3000), (-2000, 0)], [4, 3, 2])
    replace_series(copy, "volume", grid.points, grid.cells, [grid.points @ np.array([[1, 2, 3]] * 3).T])
    figure = sem.plot(copy, "snapshot")
    values, x, z = pixels(figure.axes[0])
    np.testing.assert_allclose(values, x + 2000 + 3 * z, atol=0.01)
    assert "on y = 1 km" in figure.get_suptitle()
    values, x, y = pixels(sem.plot(copy, "snapshot", cut="z=0").axes[0])
    np.testing.assert_allclose(values, x + 2 * y, atol=0.01)


def test_an_animation_keeps_its_scale(result, tmp_path):
    sem.plot(result, "animation", output=tmp_path / "film.gif", dpi=40)
    with h5py.File(result.snapshots["volume"]) as file, Image.open(tmp_path / "film.gif") as film:
        assert film.n_frames == len(file["VTKHDF/Steps/Values"])
        first = np.array(film.convert("RGB"))
        film.seek(film.n_frames - 1)
        changed = (first != np.array(film.convert("RGB"))).any(axis=(0, 2))
    assert changed.mean() > 0.5
    assert not changed[-len(changed) // 10 :].any()  # the colour bar


def test_a_model_in_3d_has_a_map_and_a_cut():
    top, cut, bar = sem.plot(SOLID).axes
    values, x, y = pixels(top)
    np.testing.assert_allclose(values, 1000 + 0.1 * x + 0.05 * y, atol=0.01)
    values, x, z = pixels(cut)
    np.testing.assert_allclose(values, np.where(z > -1000, 1050 + 0.1 * x, 1700), atol=0.01)
    assert top.images[0].get_clim() == cut.images[0].get_clim()
    assert (cut.get_title(), bar.get_ylabel()) == ("Cut at y = 1 km", "vs (m/s)")
    assert legend(top) == ["2 receivers", "1 source"]
    assert legend(cut) == ["1 of 2 receivers near the cut", "1 source"]
    assert cut.collections[-1].get_offsets().tolist() == [[1500, -500]]
    edges = np.concatenate(cut.collections[0].get_segments())
    assert (abs(edges / 1000 - np.round(edges / 1000)).min(axis=1) < 1e-9).all()


def test_the_model_of_a_json_configuration_is_plotted_and_exported(tmp_path):
    path, target = tmp_path / "run.json", tmp_path / "model.vtkhdf"
    path.write_text(json.dumps(FLAT))
    assert CliRunner().invoke(app, ["plot", str(path), "--dpi", "30"]).output == f"Wrote {tmp_path / 'run.model.png'}\n"
    assert CliRunner().invoke(app, ["export", str(path), "--model", "-o", str(target)]).exit_code == 0
    with h5py.File(target) as file:
        np.testing.assert_allclose(file["VTKHDF/PointData/vs"][()], ROCK["vs"])


def test_the_model_of_a_result(result):
    axes, bar = sem.plot(result, "model", quantity="density").axes
    np.testing.assert_allclose(pixels(axes)[0], 2500)
    assert bar.get_ylabel() == "Density (kg/m³)"
    assert len(axes.collections[1].get_offsets()) == 2003


def test_an_unfinished_result_says_so(copy):
    with h5py.File(copy, "r+") as file:
        file.attrs["status"], file["receivers/samples_written"][()] = "interrupted", 20
        file["peak_motion/velocity"][...] = np.nan
    figure = sem.plot(copy, receivers=1)
    assert len(figure.axes[0].lines[0].get_xdata()) == 20
    assert "Unfinished (interrupted): 20 of" in figure.get_suptitle()
    with pytest.raises(sem.InputError, match="only at the end"):
        sem.plot(copy, "peak")
    copy.with_name("run.volume.vtkhdf").unlink()
    with pytest.raises(sem.InputError, match="is missing"):
        sem.plot(copy, "snapshot")


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("map", {}, "it has: seismograms, section"),
        ("section", {"receivers": "Q*"}, r"no receiver 'Q\*'.*L0001.*2,003 in all"),
        ("spectra", {"quantity": "velocity"}, "it has: displacement, strain, rotation"),
        ("seismograms", {"component": "y"}, "it has: x, z"),
        ("seismograms", {"time": 1}, "takes no option 'time'"),
        ("snapshot", {"series": "top"}, "it has: volume, surface, slice"),
        ("snapshot", {"quantity": "displacement"}, "it has: velocity"),
        ("snapshot", {"time": 9}, r"no snapshot near 9 s; it holds \d+ from"),
        ("snapshot", {"cut": "x=1"}, "only a 3-D volume"),
        ("snapshot", {"limit": float("nan")}, "limit must be a finite number above 0"),
        ("energy", {"output": "a.h5"}, "must end in .png"),
        ("animation", {"output": "a.png"}, "must end in .gif"),
    ],
)
def test_bad_requests(result, kind, options, message):
    with pytest.raises(sem.InputError, match=message):
        sem.plot(result, kind, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"cut": "y=9e3"}, "spans 0 to 3000"), ({"cut": "3"}, "such as y=3000"), ({"kind": "energy"}, "only as model")],
)
def test_bad_requests_of_a_model(options, message):
    with pytest.raises(sem.InputError, match=message):
        sem.plot(SOLID, **options)


def test_the_command_names_the_picture_and_replaces_only_pictures(copy):
    picture, arguments = copy.with_name("run.energy.png"), ["plot", str(copy), "energy", "--dpi", "30"]
    for _ in range(2):
        assert CliRunner().invoke(app, arguments).output == f"Wrote {picture}\n"
    assert picture.read_bytes().startswith(b"\x89PNG")
    picture.write_text("notes")
    refusal = CliRunner().invoke(app, arguments)
    assert refusal.exit_code == 2
    assert "is not a .png picture" in refusal.output
    assert picture.read_text() == "notes"


@pytest.mark.parametrize("suffix", ["png", "pdf", "svg", "jpg"])
def test_only_our_own_pictures_are_replaced_unasked(copy, suffix):
    path, theirs = copy.with_name(f"paper.{suffix}"), Figure((1, 1))
    theirs.savefig(path)
    content = path.read_bytes()
    with pytest.raises(sem.InputError, match="sem did not draw it"):
        sem.plot(copy, "energy", output=path)
    assert path.read_bytes() == content
    saving.check_target(path, animated=False, overwrite=True)
    saving.save(theirs, path, None)
    saving.check_target(path, animated=False, overwrite=False)


@pytest.mark.slow
def test_pyplot_is_never_loaded(result):
    code = f"import sem, sys; sem.plot({str(result.path)!r}, 'energy'); assert 'matplotlib.pyplot' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)

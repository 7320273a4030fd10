"""Gradients as results, from made-up derivatives at the grid points."""

import json
import subprocess
import sys
import tracemalloc

import h5py
import netCDF4
import numpy as np
import pytest
import small_runs
from cli_runs import call, tiny
from earth_models import WATER
from test_models import LOSSY, configured, linear_on, section, sunken, write_netcdf

import sem
from sem.discretization.domain import build_domain
from sem.inversion.assembling import assemble_gradient
from sem.output.gradient_file import check_gradient_path

KEYS = ("vp", "vs", "density")
BASE = {"vp": 3000, "vs": 1500, "density": 2200}


def assembled(config, mesh=None, values=None, kernel=None, **changes):
    """From `values`, from a `kernel` of the positions, or else from noise."""
    domain = build_domain(config.all_shots(), mesh)
    shape = 3, len(domain.mesh.cells), (domain.degree + 1) ** domain.mesh.dimension
    given = {"misfits": {"": 2.5}, "sources": {}, "smoothing": None, "notes": [], "attributes": {}} | changes
    values = np.random.default_rng(0).normal(size=shape) if values is None else values
    gradient = assemble_gradient(domain, values, config=config, **given)
    if kernel:
        values = np.broadcast_to(kernel(*np.moveaxis(gradient.positions, -1, 0)) * gradient.volumes, shape)
        gradient = assemble_gradient(domain, values.copy(), config=config, **given)
    return gradient


def sampled(config, mesh):
    model = build_domain(config, mesh).model
    return np.array(np.broadcast_arrays(*model.sample(np.arange(len(mesh.cells)))))


def assert_transposed(mesh, shape, describe, unit=1, holes=None, keys=KEYS, **sections):
    """`describe` gives the materials for some arrays. Float32 holds their numbers and their differences exactly."""
    random, models, configs = np.random.default_rng(1), [], []
    for name in "ab":
        arrays = {key: (BASE[key] + random.integers(-1, 2, shape) * 125.0 - BASE[key] % 125) / unit for key in keys}
        for number, values in enumerate(arrays.values() if holes else ()):
            values[holes[number]] = np.nan
        models.append(arrays)
        configs.append(configured(mesh.dimension, *describe(arrays, name), **sections))
    gradient = assembled(configs[0], mesh)
    changes = sampled(configs[1], mesh) - sampled(configs[0], mesh)
    assert list(gradient.grid) == list(keys)
    for key in keys:
        assert gradient.grid[key].shape == shape
        terms = gradient.mesh[key] * changes[KEYS.index(key)]
        found = (gradient.grid[key] * np.nan_to_num(models[1][key] - models[0][key])).sum()
        assert abs(found - terms.sum()) < 1e-11 * np.linalg.norm(terms)
        assert not gradient.grid[key][np.isnan(models[0][key])].any()
    return gradient


def assert_same(first, second):
    assert first.keys() == second.keys()
    for key in first:
        np.testing.assert_array_equal(first[key], second[key])


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"interpolation": "nearest"},
        {"axes": ["x", "depth"], "extent": {"x": [5000, -3000], "depth": [-200, 3000]}},
        {"extent": {"x": [200, 700], "z": [-100, -800]}, "fill": "nearest"},
        {"depth_from": "surface"},
    ],
    ids=["linear", "nearest", "turned", "filled", "surface"],
)
def test_arrays_get_the_transpose(changes):
    changes = {"extent": {"x": [0, 1000], "z": [200, -1200]}} | changes
    assert_transposed(sunken(2, hill=120), (23, 17), lambda arrays, _: [{"model": section(arrays=arrays, **changes)}])


@pytest.mark.parametrize("interpolation", ["linear", "nearest"])
def test_holes_pass_their_share_to_what_filled_them(interpolation):
    model = {"axes": ["y", "z", "x"], "extent": {"x": [0, 1000], "y": [1000, 0], "z": [-1000, 0]}}
    model |= {"fill": "nearest", "interpolation": interpolation, "units": {"speed": "km/s", "density": "g/cm3"}}
    holes = [np.s_[2:5, 3:, :4], np.s_[:, -2:], np.s_[4, 4, 4]]
    assert_transposed(sunken(3, 2), (9, 5, 7), lambda a, _: [{"model": model | {"arrays": a}}], 1000, holes[:1] * 3)
    assert_transposed(sunken(3, 2), (9, 9, 9), lambda a, _: [{"model": model | {"arrays": a}}], 1000, holes)


def test_a_layered_model_keeps_the_sides_of_its_discontinuities(tmp_path):
    def describe(arrays, name):
        np.savetxt(tmp_path / f"{name}.nd", np.column_stack([[0, 0.25, 0.25, 0.6, 0.6, 1, 5, 6, 7], *arrays.values()]))
        return [{"model": tmp_path / f"{name}.nd"}]

    grid = assert_transposed(sunken(3), (9,), describe, 1000).grid
    assert grid.dimensions["vs"] == ("depth",) and grid.axes["depth"][1] == 0.25


def test_materials_that_share_a_file_are_summed_even_in_cut_cells(tmp_path):
    def describe(arrays, name):
        axes = {"x": np.linspace(1000, 0, 12), "depth": np.linspace(0, 1000, 21)}
        path = write_netcdf(tmp_path / f"{name}.nc", axes, arrays | {"qmu": np.full((12, 21), 50)})
        return [
            {"model": path, "z": [-250, 0], "vs": 0},
            {"model": {"file": path, "interpolation": "nearest"}, "z": [-610, -250], "density": 2000},
            BASE | {"z": [-660, -610]},
            {"model": path, "z": [-1000, -660]},
        ]

    gradient = assert_transposed(sunken(2), (12, 21), describe, **LOSSY)
    assert list(gradient.grids) == gradient.grid.materials == [0, 1, 3]
    heights = gradient.positions[..., 1]
    thin = (heights > -660) & (heights < -610)
    assert gradient.materials[2]["vs"] == pytest.approx(gradient.mesh["vs"][thin].sum())
    assert sum(material["vp"] for material in gradient.materials) == pytest.approx(gradient.mesh["vp"].sum())


def test_arrays_are_shared_only_if_they_are_the_same():
    def describe(arrays, _):
        water = section(arrays={"vp": arrays["vp"]})
        return [
            {"model": water, "z": [-250, 0], "vs": 0, "density": 1000},
            {"model": section(arrays=arrays), "z": [-1000, -250]},
        ]

    assert_transposed(sunken(2), (9, 9), describe)
    halves = [{"model": section(), "z": [-500, 0]}, {"model": section(), "z": [-1000, -500]}]
    with pytest.raises(sem.InputError, match=r"2 grids; choose grids\[0\] or grids\[1\]"):
        _ = assembled(configured(2, *halves), sunken(2)).grid
    with pytest.raises(sem.InputError, match="no material takes"):
        _ = assembled(configured(2, {"model": lambda x, z: BASE}), sunken(2)).grid


@pytest.mark.parametrize(
    ("middle", "longitudes"),
    [(0, np.arange(0, 360, 0.5)), (180, np.arange(180, -180.1, -0.5)), (0, np.array([0, 120, 240]))],
)
def test_degrees_may_go_round_the_globe(tmp_path, middle, longitudes):
    axes = {"time": [0], "latitude": np.arange(-34, -36.1, -0.5), "longitude": longitudes, "depth": [0, 0.4, 1.5]}

    def describe(arrays, name):
        units = {"depth": {"units": "km"}, "vs": {"units": "km/s"}}
        return [{"model": write_netcdf(tmp_path / f"{name}.nc", axes, arrays, units), "vp": 4000, "density": 2000}]

    mesh, shape, place = sunken(3, 2), (1, 5, len(longitudes), 3), {"latitude": -35, "longitude": middle}
    mesh.points[:, :2] = 100 * (mesh.points[:, :2] - 500)
    gradient = assert_transposed(mesh, shape, describe, 1000, keys=["vs"], geography=place)
    assert_same(sem.load(gradient.save(tmp_path / "gradient.h5")).grid, gradient.grid)
    config = configured(3, *describe({"vs": np.full(shape, 1.5)}, "c"), geography=place)
    smoothed = assembled(config, mesh, kernel=lambda x, y, z: 1, smoothing=(30_000, 100))
    assert smoothed.grid["vs"].sum() == pytest.approx(1000 * smoothed.volumes.sum(), rel=0.05)


def test_each_variable_keeps_its_own_order_of_axes(tmp_path):
    with netCDF4.Dataset(tmp_path / "model.nc", "w") as file:
        for name, values in {"x": np.linspace(0, 1000, 5), "z": np.linspace(-1000, 0, 7)}.items():
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", (name,))[:] = values
        for key, order in {"vp": ("x", "z"), "vs": ("z", "x")}.items():
            file.createVariable(key, "f4", order)[:] = BASE[key]
    config = configured(2, {"model": tmp_path / "model.nc", "density": 2000})
    grid = assembled(config, sunken(2), kernel=lambda x, z: x * z**2).grid
    assert grid["vp"].shape == (5, 7)
    np.testing.assert_array_equal(grid["vp"], grid["vs"].T)


def test_a_huge_model_costs_only_its_part(tmp_path):
    with h5py.File(tmp_path / "model.h5", "w") as file:
        file["x"], file["z"] = np.arange(-30_000, 30_000) * 100.0, np.arange(50_000) * -100.0
        file.create_dataset("vs", (50_000, 60_000), "f4", chunks=(64, 64), fillvalue=1500)
    config = configured(2, {"model": tmp_path / "model.h5", "vp": 3000, "density": 2000})
    assembled(configured(2, {"model": section()}), sunken(2), smoothing=(100, 100)).save(tmp_path / "compiled.h5")
    tracemalloc.start()
    gradient = assembled(config, sunken(2), smoothing=(100, 100))
    loaded = sem.load(gradient.save(tmp_path / "gradient.h5")).unsmoothed
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3e7 and loaded.path.stat().st_size < 2e7
    assert loaded.grid.parts["vs"].sum() == pytest.approx(gradient.unsmoothed.mesh["vs"].sum())
    with pytest.raises(sem.InputError, match="would take 24 GB"):
        loaded.grid["vs"]


def test_threads_lose_nothing():
    mesh = sunken(2, 110)
    gradient = assembled(configured(2, {"model": section()}), mesh, kernel=lambda x, z: 1)
    widths = np.array([62.5, *[125] * 7, 62.5])
    np.testing.assert_allclose(gradient.grid["vp"], np.outer(widths, widths), rtol=1e-3)
    assert gradient.grid["vp"].sum() == pytest.approx(1e6, rel=1e-12)


@pytest.mark.parametrize("dimension", [2, 3])
def test_smoothing_adds_its_variance_to_a_gaussian(tmp_path, dimension):
    axes = {name: np.linspace(0, 1000, 41) for name in "xy"[: dimension - 1]}
    axes["z"] = -1000 * np.linspace(0, 1, 60) ** 1.3
    config = configured(dimension, {"model": write_netcdf(tmp_path / "model.nc", axes, linear_on(axes))})

    def bump(*places, added=(0, 0)):
        widths = [np.hypot(80, added[0])] * (dimension - 1) + [np.hypot(80, added[1])]
        centres = [500] * (dimension - 1) + [-500]
        factors = (np.exp(-(((x - c) / w) ** 2) / 2) * 80 / w for x, c, w in zip(places, centres, widths, strict=True))
        return np.prod(list(factors), axis=0)

    gradient = assembled(config, sunken(dimension, 30 - 7 * dimension), kernel=bump, smoothing=(90, 50))
    expected = bump(*np.moveaxis(gradient.positions, -1, 0), added=(90, 50))
    assert np.abs(gradient.kernel["vp"] - expected).max() < 0.03 * expected.max()
    assert gradient.mesh["vp"].sum() == pytest.approx(gradient.unsmoothed.mesh["vp"].sum(), rel=2e-3)
    sizes = np.prod(np.meshgrid(*(np.abs(np.gradient(axis)) for axis in axes.values()), indexing="ij"), axis=0)
    expected = bump(*np.meshgrid(*axes.values(), indexing="ij"), added=(90, 50))
    assert np.abs(gradient.grid["vs"] / sizes - expected).max() < 0.05 * expected.max()


def test_smoothing_is_symmetric_and_positive():
    arrays = {key: np.full((14, 11), float(value)) for key, value in BASE.items()}
    arrays["vs"][5:7, 3:6] = np.nan
    model = section(arrays=arrays, extent={"x": [-300, 1000], "z": [300, -1000]}, fill="nearest")
    mesh, config = sunken(2, hill=120), configured(2, {"model": model})
    noise = np.random.default_rng(2).normal(size=(12, 3, 16, 25))
    gradients = [assembled(config, mesh, values, smoothing=(150, 60)) for values in noise]
    for smoothed, raw in ("kernel", "mesh"), ("grid", "grid"):
        rows = [getattr(gradient, smoothed)["vs"].ravel() for gradient in gradients]
        matrix = np.inner(rows, [getattr(gradient.unsmoothed, raw)["vs"].ravel() for gradient in gradients])
        np.testing.assert_allclose(matrix, matrix.T, atol=1e-12 * matrix.max())
        assert np.linalg.eigvalsh(matrix).min() > 0
    assert not gradients[0].grid["vs"][5:7, 3:6].any() and not gradients[0].grid["vs"][:, :2].any()


def test_a_constant_kernel_stays_constant_and_loses_the_pattern_of_the_mesh():
    model = section(arrays={key: np.full((201, 201), float(value)) for key, value in BASE.items()})
    config = configured(2, WATER | {"z": [-250, 0]}, {"model": model, "z": [-1000, -250]})
    gradient = assembled(config, sunken(2, 8), kernel=lambda x, z: 3.0, smoothing=(120, 80))
    np.testing.assert_allclose(gradient.kernel["vp"], 3, rtol=1e-3)
    assert (gradient.unsmoothed.grid["vp"][50:] == 0).mean() > 0.5
    np.testing.assert_allclose(gradient.grid["vp"][50:-1, 1:-1], 3 * 5 * 5, rtol=0.03)
    assert not gradient.grid["vp"][:49].any()
    values = np.ones((3, 64, 25), np.float32) * (gradient.positions[..., 1].mean(axis=1, keepdims=True) < -250)
    kernel = assembled(config, sunken(2, 8), values, smoothing=(120, 0)).kernel["vs"]
    np.testing.assert_array_equal(kernel != 0, values[1] != 0)


def test_smoothing_too_fine_for_the_mesh_is_told():
    gradient = assembled(configured(2, {"model": section()}), sunken(2), smoothing=(1e-3, 0.1))
    assert ["horizontal" in gradient.notes[0], "vertical" in gradient.notes[1]] == [True, True]
    np.testing.assert_allclose(gradient.grid["vp"], gradient.unsmoothed.grid["vp"], rtol=2e-3)


@pytest.fixture(scope="module")
def survey():
    settings = tiny(materials=[{"model": section(extent={"x": [0, 2000], "z": [0, -1000]})}])
    source, receivers = settings.pop("sources")[0], settings.pop("receivers")
    settings["shots"] = [
        {"name": "west", "sources": [source], "receivers": receivers},
        {"name": "east", "sources": [source | {"position": [1500, -300]}], "receivers": receivers},
    ]
    return assembled(
        sem.load_config(settings),
        values=np.random.default_rng(3).normal(size=(3, 50, 25)).astype(np.float32),
        misfits={"west": 1.0, "../é/.": 0.5},
        sources={"west": {"position": np.ones((1, 2)), "force": np.zeros((0, 2))}, "../é/.": {"delay": np.ones(1)}},
        smoothing=(200, 100),
        notes=["Resampled to 4 ms."],
        attributes={"device": "cpu", "steps": np.int64(300), "time_step": 0.004, "seconds": 2.0, "idle": None},
    )


def test_the_file_holds_everything(survey, tmp_path):
    loaded = sem.load(survey.save(tmp_path / "gradient.h5"))
    assert loaded.misfit == 1.5 and loaded.misfits == survey.misfits and loaded.materials == survey.materials
    assert (loaded.notes, loaded.smoothing, loaded.attributes["steps"]) == (survey.notes, (200, 100), 300)
    assert loaded.mesh["vs"].dtype == np.float32 and "misfit 1.5 of 2 shots" in repr(loaded)
    for first, second in (loaded, survey), (loaded.unsmoothed, survey.unsmoothed):
        for name in "mesh", "kernel", "grid":
            assert_same(getattr(first, name), getattr(second, name))
    for name, arrays in survey.sources.items():
        assert_same(loaded.sources[name], arrays)
    assert loaded.volumes.sum() == pytest.approx(2e6) and len(loaded.receiver_positions) == 4
    np.testing.assert_array_equal(loaded.positions, survey.positions)
    with h5py.File(loaded.path) as file:
        np.testing.assert_array_equal(file["grids/0/vp"], survey.grid["vp"])
    assert_same(sem.load(loaded.save(loaded.path, overwrite=True)).grid, survey.grid)
    with h5py.File(loaded.path, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(sem.InputError, match="newer than this version"):
        sem.load(loaded.path)


def test_saving_loses_no_other_file(tmp_path):
    np.save(tmp_path / "vp.npy", np.full((3, 3), 3000))
    config = configured(2, {"model": section(arrays={"vp": tmp_path / "vp.npy"}), "vs": 1500, "density": 2000})
    path = assembled(config, sunken(2)).save(tmp_path / "gradient.h5")
    for target, overwrite, cause in [
        (path, False, "already exists"),
        (tmp_path / "vp.npy", True, "an input"),
        (tmp_path, True, "a folder"),
        (tmp_path / "no" / "gradient.h5", True, "does not exist"),
    ]:
        with pytest.raises(sem.InputError, match=cause):
            check_gradient_path(target, config.input_files(), overwrite)
        with pytest.raises(sem.InputError, match=cause):
            sem.load(path).save(target, overwrite)
    if sys.platform == "linux":
        before = path.read_bytes()
        script = (
            "import resource, sys, sem; gradient = sem.load(sys.argv[1]);"
            "resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)); gradient.save(sys.argv[1], True)"
        )
        failed = subprocess.run([sys.executable, "-B", "-c", script, path], capture_output=True, text=True)
        assert failed.returncode == 1 and "writing the output failed: File too large" in failed.stderr
        assert path.read_bytes() == before and len(list(tmp_path.iterdir())) == 2


def test_the_commands_take_a_gradient_or_say_why_not(survey, tmp_path):
    path = survey.save(tmp_path / "gradient.h5")
    text = call("inspect", path).output
    assert all(words in text for words in ("2 shots: west 1", "9 × 9 samples", "Resampled", "300 steps"))
    assert json.loads(call("inspect", path, "--json").output)["misfit"] == 1.5
    call("plot", path, "-q", "vp", "--dpi", 30)
    assert (tmp_path / "gradient.kernel.png").exists()
    for arguments, cause in [
        (("compare", path, path), "holds no traces"),
        (("plot", path, "section"), "only as kernel"),
        (("plot", path, "--cut", "y=3"), "only a 3-D gradient"),
        (("plot", path, "-q", "qs"), "it has: vp, vs, density"),
        (("export", path, "-o", tmp_path / "a.mseed"), "ends in .vtkhdf"),
        (("export", path, "-o", tmp_path / "a", "--format", "sac"), "holds no traces"),
        (("export", path, "-o", tmp_path / "a.vtkhdf", "--model"), "holds no model"),
    ]:
        assert cause in call(*arguments, code=2).output
    with pytest.raises(sem.InputError, match="holds no traces"):
        sem.compare(survey, survey)
    with pytest.raises(sem.InputError, match="only a gradient"):
        sem.plot(tiny(), "kernel")


def test_spikes_do_not_wash_out_the_picture():
    def kernel(x, z):
        spike = 1e3 * np.exp(-((x - 900) ** 2 + (z + 300) ** 2) / 40**2)
        return 1e-30 * (np.sin(x / 200) + spike + 1e3 * (z < -999))

    figure = sem.plot(assembled(sem.load_config(tiny(mesh=tiny()["mesh"] | {"elements": [20, 10]})), kernel=kernel))
    axes = figure.axes[0]
    np.testing.assert_allclose(axes.images[0].get_clim(), [-1e-30, 1e-30], rtol=0.02)
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["4 receivers", "1 source"]


def test_a_cut_shows_the_kernel_there():
    gradient = assembled(configured(3, BASE), sunken(3, 2), kernel=lambda x, y, z: x + 3 * y + z)
    image = sem.plot(gradient, cut="y=200", limit=2000).axes[0].images[0]
    middles = 1000 * (np.arange(len(image.get_array())) + 0.5) / len(image.get_array())
    np.testing.assert_allclose(image.get_array(), np.add.outer(middles - 1000, middles + 600), atol=1)


def test_paraview_reads_the_kernels(tmp_path):
    reader = pytest.importorskip("vtkmodules.vtkIOHDF").vtkHDFReader()
    from vtkmodules.util.numpy_support import vtk_to_numpy

    config = configured(3, {"model": lambda x, y, z: BASE})
    gradient = assembled(
        config, small_runs.awkward(3, 2), kernel=lambda x, y, z: 1e-50 * (x - 2 * z), smoothing=(99, 9)
    )
    call("export", gradient.save(tmp_path / "gradient.h5"), "-o", tmp_path / "kernels.vtkhdf")
    reader.SetFileName(str(tmp_path / "kernels.vtkhdf"))
    reader.Update()
    points, data = vtk_to_numpy(reader.GetOutput().GetPoints().GetData()), reader.GetOutput().GetPointData()
    found = vtk_to_numpy(data.GetArray("vs_kernel_unsmoothed"))
    np.testing.assert_allclose(found, 1e-50 * (points[:, 0] - 2 * points[:, 2]), atol=1e-58)
    np.testing.assert_allclose(vtk_to_numpy(data.GetArray("vp_kernel")), gradient.kernel["vp"].ravel())
    assert len(points) == 8 * 5**3

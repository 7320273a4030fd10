"""Models sampled on meshes, against values that are known in closed form."""

import h5py
import mesh_shapes as shapes
import netCDF4
import numpy as np
import pyproj
import pytest
import small_runs
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import RegularGridInterpolator
from typer.testing import CliRunner

import sem
from sem.discretization.domain import build_domain
from sem.discretization.model_values import values_of
from sem.geography import Geography
from sem.model.maps import degrees_raster
from sem.model.material_field import Earth
from sem.raster import Raster
from sem.space import geometry

CPU = {"device": "cpu", "threads": 1}
LOSSY = {"attenuation": {"reference_frequency": 1.5}}
LAYERS = "0 2 1 1.8\n0.25 2.5 1.25 1.9\n0.25 4 2.2 2.5\n1 4 2.2 2.5\n"


def linear(x, y, z):
    return {"vp": 3000 + 0.3 * x - 0.2 * y - 0.5 * z, "vs": 1500 + 0.1 * x + 0.2 * y - 0.3 * z, "density": 2200 - z / 4}


def configured(dimension, *materials, **changes):
    return sem.load_config(small_runs.config(dimension, CPU, materials=list(materials), **changes))


def sunken(dimension, count=4, hill=0.0):
    """A cube of 1000 m below z = 0, whose sheets of elements follow a hill."""

    def move(points):
        points = 1000 * points
        points[:, -1] += hill * np.sin(np.pi * points[:, :-1] / 1000).prod(axis=1) - 1000
        return points

    return shapes.moved(shapes.unit_box(dimension, count), move)


def sampled(mesh, *materials, names=("vp", "vs", "density"), **changes):
    """The grid points [axis, cell, point], and the values there by name."""
    model = build_domain(configured(mesh.dimension, *materials, **changes), mesh).model
    cells = np.arange(len(mesh.cells))
    values = values_of(model, list(names), cells, model.degree)
    return geometry.positions(model.mesh, cells, model.degree), dict(zip(names, values, strict=True))


def assert_linear(places, values):
    for key, expected in linear(places[0], places[1] * (len(places) == 3), places[-1]).items():
        np.testing.assert_allclose(values[key], expected, rtol=3e-7)


def write_netcdf(path, axes, properties, attributes=None, form="NETCDF4"):
    with netCDF4.Dataset(path, "w", format=form) as file:
        for name, values in axes.items():
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", (name,))[:] = values
        for name, values in properties.items():
            file.createVariable(name, "f4", tuple(axes))[:] = values
        for name, own in (attributes or {}).items():
            file[name].setncatts(own)
    return path


def linear_on(axes):
    grids = dict(zip(axes, np.meshgrid(*axes.values(), indexing="ij"), strict=True))
    return linear(grids["x"], grids.get("y", 0), grids["z"] if "z" in grids else -grids["depth"])


def section(**changes):
    arrays = linear_on({"z": np.linspace(0, -1000, 9), "x": np.linspace(0, 1000, 9)})
    return {"arrays": arrays, "axes": ["z", "x"], "extent": {"x": [0, 1000], "z": [0, -1000]}} | changes


def refusal(mesh, *materials, **changes):
    with pytest.raises(sem.InputError) as caught:
        sampled(mesh, *materials, **changes)
    return str(caught.value)


@given(seed=st.integers(0, 10**6), nearest=st.booleans())
def test_the_kernel_agrees_with_scipy(seed, nearest):
    random = np.random.default_rng(seed)
    axes = [random.normal(0, 1e5) + np.cumsum(0.01 + random.random(random.integers(2, 30)) ** 6) for _ in range(3)]
    values = random.random((2, *(len(axis) for axis in axes[::-1])))
    places = [random.uniform(axis[0], axis[-1], (200, 1)) for axis in axes]
    found, outside = Raster(axes, values).sample(places, nearest=nearest)
    truth = RegularGridInterpolator(axes, values.T, "nearest" if nearest else "linear")(np.hstack(places)).T
    assert outside == -1
    assert np.isclose(found[..., 0], truth, rtol=0, atol=1e-9).mean() >= (0.98 if nearest else 1)


@settings(max_examples=12)
@given(seed=st.integers(0, 10**6), kind=st.sampled_from(["nc", "h5", "npz"]), dimension=st.sampled_from([2, 3]))
def test_a_linear_field_is_exact_on_any_axes(tmp_path_factory, seed, kind, dimension):
    random, axes = np.random.default_rng(seed), {}
    names = [*"xy"[: dimension - 1], random.choice(["z", "depth"])]
    for count, name in enumerate(random.permutation(names).tolist()):
        axis = np.sort([-900, 1700, *random.uniform(-900, 1700, 9 + count)])
        axes[name] = (-axis if name == "depth" else axis)[:: random.choice([1, -1])]
    path, properties = tmp_path_factory.mktemp("model") / f"model.{kind}", linear_on(axes)
    if kind == "nc":
        write_netcdf(path, axes, properties)
    elif kind == "npz":
        np.savez(path, **axes, **properties)
    else:
        with h5py.File(path, "w") as file:
            file.update({f"grid/{name}": values for name, values in (axes | properties).items()})
    assert_linear(*sampled(small_runs.awkward(dimension, 3), {"model": path}))


def test_arrays_come_from_python_or_from_files(tmp_path):
    model = section()
    assert_linear(*sampled(sunken(2), {"model": model}))
    for key, values in model["arrays"].items():
        np.save(tmp_path / f"{key}.npy", values.T / 1000)
    arrays = {key: tmp_path / f"{key}.npy" for key in model["arrays"]}
    model = section(arrays=arrays, axes=["x", "z"])
    assert "units: {speed: km/s}" in refusal(sunken(2), {"model": model})
    assert_linear(*sampled(sunken(2), {"model": model | {"units": {"speed": "km/s", "density": "g/cm³"}}}))


@pytest.mark.parametrize(
    ("middle", "longitudes"),
    [(-118, np.arange(240, 244.1, 0.5)), (0, np.arange(0, 360, 0.5)), (180, np.arange(-180, 180.1, 0.5))],
)
def test_the_layout_of_earthscope(tmp_path, middle, longitudes):
    def speed(longitude, latitude, depth):
        return 3 + 0.2 * ((longitude - middle + 180) % 360 - 180).clip(-3, 3) + 0.1 * (latitude + 35) + depth / 100

    axes = {"depth": np.array([0, 5, 20, 90]), "latitude": np.arange(-33, -37.1, -0.5), "longitude": longitudes}
    vs = speed(*np.meshgrid(*axes.values(), indexing="ij")[::-1])
    attributes = {"depth": {"units": "km", "positive": "down"}, "rho": {"units": "g.cm-3"}}
    attributes |= {name: {"units": "km.s-1", "missing_value": np.float32(99999)} for name in ("vsv", "Vp")}
    path = write_netcdf(
        tmp_path / "emc.nc", axes, {"vsv": vs, "Vp": 2 * vs, "rho": 0 * vs + 2.7}, attributes, "NETCDF3_CLASSIC"
    )
    mesh, material = sem.box_mesh([(-9e4, 9e4), (-7e4, 8e4), (-6e4, 0)], (3, 3, 2)), {"model": path}
    assert "variables: {vs: ...}" in refusal(mesh, material)
    material = {"model": {"file": path, "variables": {"vs": "vsv"}}}
    assert "`geography`" in refusal(mesh, material)
    (x, y, z), values = sampled(mesh, material, geography={"latitude": -35, "longitude": middle})
    degrees = pyproj.Proj(proj="tmerc", lat_0=-35, lon_0=middle, datum="WGS84")(x, y, inverse=True)
    np.testing.assert_allclose(values["vs"], 1000 * speed(*degrees, -z / 1000), atol=1e-3)
    np.testing.assert_allclose(values["density"], 2700, rtol=1e-6)


def test_the_projection_is_interpolated_to_a_decimetre():
    geography, (x, y) = Geography.about(64, 179), np.random.default_rng(0).uniform(-2e5, 2e5, (2, 500, 1))
    found = degrees_raster(geography, np.full(3, -2e5), np.full(3, 2e5), 0).sample([x, y, x])[0]
    assert np.hypot(*(geography.to_metres(*found) - [x, y])).max() < 0.1


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("shape", ["flat", "hill", "curved hill", "turned hill"])
def test_each_element_takes_its_own_side_of_a_discontinuity(tmp_path, dimension, shape):
    (tmp_path / "layers.nd").write_text(LAYERS)
    mesh = sunken(dimension, hill=0 if shape == "flat" else 120)
    if shape == "curved hill":
        mesh = shapes.raised(mesh, 2)
        mesh.points[:, -1] += 10 * np.sin(mesh.points[:, 0] / 100)
    elif shape == "turned hill" and dimension == 3:
        mesh = shapes.moved(mesh, lambda points: points @ [[0.8, 0.6, 0], [-0.6, 0.8, 0], [0, 0, 1]])
    model = {"file": tmp_path / "layers.nd", "depth_from": "zero" if shape == "flat" else "surface"}
    model |= {"fill": "nearest"} if shape == "turned hill" else {}
    vs = sampled(mesh, {"model": model})[1]["vs"]
    cover = vs.max(axis=1) < 2000
    assert cover.mean() == 0.25
    np.testing.assert_allclose(vs[~cover], 2200)
    slack = 20 if shape == "turned hill" else 1e-3
    assert abs(vs[cover].min(axis=1) - 1000).max() < slack > abs(vs[cover].max(axis=1) - 1250).max()


@pytest.mark.parametrize("kind", ["repeated axis", "nearest", "function"])
def test_a_wall_stays_sharp(tmp_path, kind):
    np.savez(tmp_path / "wall.npz", x=[0, 500, 500, 1000], z=[-1000, 0], vs=[[1000, 1000, 1500, 1500]] * 2)
    model = {
        "repeated axis": tmp_path / "wall.npz",
        "nearest": section(arrays={"vs": np.array([[1000, 1500]] * 2)}, interpolation="nearest"),
        "function": lambda x, z: {"vs": np.where(x < 500, 1000, 1500)},
    }[kind]
    (x, _), values = sampled(sunken(2), {"model": model, "vp": 3000, "density": 2000})
    assert (values["vs"] == np.where(x.mean(axis=1, keepdims=True) < 500, 1000, 1500)).all()


def test_prem_has_its_published_values(reference):
    material, mesh = {"model": reference / "files/prem.nd"}, sem.box_mesh([(0, 1e5), (-440e3, 0)], (1, 2))
    assert all(text in refusal(mesh, material) for text in ("prem.nd", "reference_frequency", "ignore_q: true"))
    (_, z), values = sampled(mesh, material, names=("vp", "vs", "density", "qs"), **LOSSY)
    sides = np.array([[values[key][cell][abs(z[cell] + 220e3) < 1][0] for key in values] for cell in range(2)])
    np.testing.assert_allclose(sides, [[8558.96, 4643.91, 3435.78, 143], [7989.70, 4418.85, 3359.50, 80]], rtol=1e-6)
    assert Earth(configured(2, material, **LOSSY), None).discontinuities()[0][-3:] == [-220e3, -24400, -15000]


def test_the_mesher_sees_the_model_and_no_gaps(tmp_path):
    (tmp_path / "layers.nd").write_text(LAYERS)
    earth = Earth(configured(2, {"model": {"file": tmp_path / "layers.nd", "depth_from": "surface"}}), None)
    assert earth.discontinuities() == ([], [250])
    for z, expected in (200, 1000), (0, 1100), (-9000, 2200):
        assert earth.probe(None, np.array([[0.0], [z]]), np.array([100.0]))[0] == pytest.approx([expected])


def test_gaps_are_refused_unless_filled():
    model = section(extent={"x": [0, 800], "z": [0, -1000]}, units={"length": "m"})
    message = refusal(sunken(2), {"model": model})
    assert all(text in message for text in ("x from 0 to 800 m", "reaches x 1000 at (1000, ", "fill: nearest"))
    (x, z), values = sampled(sunken(2), {"model": model | {"fill": "nearest"}})
    assert_linear(np.array([np.minimum(x, 800) / 0.8, z]), values)

    model = section()
    model["arrays"]["vs"][0] = np.nan
    assert "vs has a hole" in refusal(sunken(2), {"model": model})
    assert_linear(*sampled(sem.box_mesh([(0, 1000), (-1000, -125)], (2, 2)), {"model": model}))
    (x, z), values = sampled(sunken(2), {"model": model | {"fill": "nearest"}})
    np.testing.assert_allclose(values["vs"][z > -124], linear(x, 0, -125)["vs"][z > -124], atol=0.1 * 63)


def test_a_fill_value_is_a_hole(tmp_path):
    axes = {"x": np.linspace(0, 1000, 5), "z": np.linspace(-1000, 0, 6)}
    properties = linear_on(axes)
    properties["vp"][2, 3] = 9999
    path = write_netcdf(tmp_path / "m.nc", axes, properties, {"vp": {"missing_value": np.float32(9999)}})
    assert "m.nc: vp has a hole" in refusal(sunken(2), {"model": path})


def test_water_is_split_off(tmp_path):
    path = tmp_path / "sea.nd"
    path.write_text("0 1.5 0 1 900 0\n0.25 1.5 0 1 900 0\nseabed\n0.25 4 2 2.5 200 100\n1 4 2 2.5 200 100\n")
    assert "`vs: 0` beside the model" in refusal(sunken(2), {"model": path}, **LOSSY)
    parts = {"model": path, "vs": 0, "z": [-250, 0]}, {"model": path, "z": [-1000, -250], "density": 2700}
    (_, z), values = sampled(sunken(2), *parts, names=("vp", "density", "qp"), **LOSSY)
    sea = z.mean(axis=1) > -250
    for key, both in {"vp": (1500, 4000), "density": (1000, 2700), "qp": (900, 200)}.items():
        assert np.allclose(values[key][sea], both[0]) and np.allclose(values[key][~sea], both[1])


@pytest.mark.parametrize(
    ("material", "message"),
    [
        ({"model": "nowhere.nc"}, "nowhere.nc: cannot be read"),
        ({"model": lambda x: {}}, "called with arrays of x, z, it raised TypeError"),
        ({"model": lambda x, z: (x, z)}, "must return a mapping"),
        ({"model": lambda x, z: {"rho": 1}}, "'rho', which is none of"),
        ({"model": lambda x, z: {"vp": 3e3, "vs": 1e3}}, "it has no density"),
        ({"model": lambda x, z: {"vp": 3e3, "vs": x[:2], "density": 2e3}}, "the shape of x"),
        ({"model": lambda x, z: {"vp": 3e3, "vs": x * np.nan, "density": 2e3}}, "gives vs nan at"),
        ({"model": lambda x, z: {"vp": 3e3, "vs": 1e3, "density": 2.5}}, "units: {density: g/cm3}"),
        ({"model": lambda x, z: {"vp": 3e3, "vs": 2900, "density": 2e3}}, "vp above √(4/3) vs"),
        ({"model": section(), "qs": 50}, "only qs"),
        ({"model": section(units={"speed": "km/s"})}, "the limit is 50000"),
        ({"model": section(extent={"x": [0, 1], "z": [0, -1]}, fill="nearest")}, "units: {length: km}"),
        ({"model": section(extent={"x": [0, 1000], "z": [0, -200]})}, "but the mesh reaches z"),
        ({"model": section(extent={"x": [0, 200], "z": [0, -200]}, fill="nearest")}, "units: {length: km}"),
        ({"model": section(extent={"x": [0, 1000]})}, "extent: {z: [first, last]}"),
        ({"model": section(axes=None)}, "arrays need axes and extent"),
        ({"model": section(axes=["y", "x"], extent={"x": [0, 1], "y": [0, 1]})}, "a 2-D run needs z or depth"),
        ({"model": section(arrays={"vp": np.ones((2, 3)), "vs": np.ones((3, 2))})}, "vs has the shape (3, 2)"),
        ({"model": {"function": linear, "fill": "nearest"}}, "no meaning beside a function"),
    ],
)
def test_refusals(material, message):
    assert message in refusal(sunken(2), material, **LOSSY)


def test_the_extreme_speeds_of_anisotropy_follow_the_model():
    def rock(x, z):
        return {"vp": 3000, "vs": np.where(x < 500, 900, 1700), "density": 2200}

    def extremes(material):
        thomsen = {"epsilon": 0.1, "delta": 0.15, "tilt": 30, "azimuth": 90}
        model = build_domain(configured(2, material | {"thomsen": thomsen}), sunken(2, 2)).model
        return np.unique(model.extreme_speeds(np.arange(4)).round(3), axis=1)

    apart = np.hstack([extremes({"vp": 3000, "vs": vs, "density": 2200}) for vs in (900, 1700)])
    np.testing.assert_allclose(extremes({"model": rock}), apart)


@pytest.mark.parametrize("extras", [{}, {"thomsen": {"epsilon": 0.1, "delta": 0.05}}], ids=["isotropic", "thomsen"])
def test_a_gridded_gradient_gives_the_traces_of_the_gradient_key(extras):
    laws = {"vp": (3000, 0.3, -0.5), "vs": (1700, 0.1, -0.3), "density": (2200, 0, -0.2)}
    laws |= {"qp": (80, 0, -0.02), "qs": (50, 0, -0.01)}
    x, z = np.meshgrid(np.linspace(0, 1000, 7), np.linspace(0, 1000, 5))
    arrays = {key: value + east * x + up * z for key, (value, east, up) in laws.items()}
    gridded = {"model": {"arrays": arrays, "axes": ["z", "x"], "extent": {"x": [0, 1000], "z": [0, 1000]}}}
    graded = {key: {"value": value, "gradient": slopes} for key, (value, *slopes) in laws.items()}
    first, second = (
        sem.run(configured(2, material | extras, boundaries={}, **LOSSY), mesh=small_runs.cube(2, 4))
        for material in (gridded, graded)
    )
    traces = [result.traces("displacement") for result in (first, second)]
    assert abs(traces[0] - traces[1]).max() < 1e-4 * abs(traces[1]).max()
    with pytest.raises(sem.InputError, match="holds only its name"):
        sem.run(first.config, mesh=small_runs.cube(2, 4))


def test_a_function_is_stored_by_name():
    def rock(x, z):
        return small_runs.ROCK

    config = configured(2, {"model": rock})
    result = sem.run(config, mesh=small_runs.cube(2, 4), overrides=["time.end=0.1"])
    assert result.config.materials == config.materials
    with pytest.raises(sem.InputError, match=r"the function .*rock: it was given in Python"):
        sem.run(result.config, mesh=small_runs.cube(2, 4))


def test_check_plot_and_export_show_the_values_used(tmp_path):
    from sem.cli.main import app
    from sem.config.dumping import dump_config

    (tmp_path / "layers.nd").write_text(LAYERS)
    box = {"box": {"x": [0, 1000], "z": [-1000, 0]}, "elements": [3, 4]}
    material = {"model": tmp_path / "layers.nd", "qmu": {"value": 20, "gradient": [0, -0.1]}}
    source = small_runs.config(2, CPU)["sources"][0] | {"position": [500, -500]}
    config = configured(2, material, mesh=box, sources=[source], receivers=[], **LOSSY)
    (entry,) = sem.check(config).materials
    assert (entry.name, entry.vs, entry.q) == ("materials[0] layers.nd", [1000, 2200], pytest.approx([20, 120]))
    for quantity, limits in {"vs": (1000, 2200), "qmu": (20, 120)}.items():
        assert sem.plot(config, quantity=quantity).axes[0].images[0].get_clim() == pytest.approx(limits, rel=0.02)

    (tmp_path / "run.yaml").write_text(dump_config(config))
    target = tmp_path / "model.vtkhdf"
    assert CliRunner().invoke(app, ["export", str(tmp_path / "run.yaml"), "--model", "-o", str(target)]).exit_code == 0
    with pytest.raises(sem.InputError, match="already exists"):
        sem.export_model(config, target)
    with h5py.File(target) as file:
        z, values = file["VTKHDF/Points"][:, 2], {key: each[:] for key, each in file["VTKHDF/PointData"].items()}
    assert set(values["vs"][abs(z + 250) < 1e-6]) == {1250, 2200}
    np.testing.assert_allclose(values["qmu"], 20 - z / 10, rtol=1e-6)


@pytest.mark.slow
def test_vtk_reads_the_export(tmp_path):
    vtk = pytest.importorskip("vtk")
    path = sem.export_model(configured(3, {"model": linear}), tmp_path / "model.vtkhdf", mesh=small_runs.cube(3, 11))
    reader, integral = vtk.vtkHDFReader(), vtk.vtkIntegrateAttributes()
    reader.SetFileName(str(path))
    integral.SetInputConnection(reader.GetOutputPort())
    integral.Update()
    assert integral.GetOutput().GetPointData().GetArray("vs").GetValue(0) == pytest.approx(1500e9, rel=1e-5)

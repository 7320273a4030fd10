"""Where a model lies: its projection, the unit of its axes, and whether it covers the mesh."""

import h5py
import netCDF4
import numpy as np
import pyproj
import pytest
from test_gradient_output import assert_transposed
from test_models import refusal, sampled, section, sunken, write_netcdf

import sem

BESIDE = {"vp": 7000, "density": 2700}
CALIFORNIA = {"latitude": 35, "longitude": -120}
MESH = sem.box_mesh([(-2e3, 2e3), (-2e3, 2e3), (-2e3, 0)], (1, 1, 1))
UTM_10 = pyproj.CRS("EPSG:32610")
CF_PARAMETERS = {key: value for key, value in UTM_10.to_cf().items() if key != "crs_wkt"}
ROTATED = "+proj=omerc +lat_0=35.1 +lonc=-120.2 +alpha=40 +gamma=0 +datum=WGS84"


def from_degrees(crs):
    return pyproj.Transformer.from_crs("EPSG:4326", crs, always_xy=True)


def write_projected(path, crs, place, *, mapping=None, header=None, degrees=False, unit=("m", 1)):
    """A model 80 km wide in which vs rises to the east and the north. Returns vs as a function of its coordinates."""
    metres = pyproj.CRS(crs).axis_info[0].unit_conversion_factor
    x0, y0 = np.round(np.array(from_degrees(crs).transform(place["longitude"], place["latitude"])) * metres, -4)

    def speed(x, y):
        return 3000 + 0.02 * (x * metres - x0) + 0.01 * (y * metres - y0)

    x, y = x0 + np.linspace(-4e4, 4e4, 9), y0 + np.linspace(-4e4, 4e4, 9)
    plan = np.array(np.meshgrid(x, y)) / metres
    axes = {"depth": [0, 10], "y": y / unit[1], "x": x / unit[1]}
    attributes = {"depth": {"units": "km"}} | {name: {"units": unit[0]} for name in "xy" if unit[0]}
    write_netcdf(path, axes, {"vs": [speed(*plan)] * 2}, attributes)
    with netCDF4.Dataset(path, "a") as file:
        file.setncatts(header or {})
        if mapping:
            file.createVariable("projection", "i4").setncatts(mapping)
            file["vs"].grid_mapping = "projection"
        if degrees:
            both = from_degrees(crs).transform(*plan, direction="INVERSE")
            for name, values in zip(("longitude", "latitude"), both, strict=True):
                file.createVariable(name, "f8", ("y", "x"))[:] = values
    return speed


def assert_placed(model, speed, crs, place):
    (x, y, _), values = sampled(MESH, {"model": model} | BESIDE, geography=place)
    local = pyproj.Proj(proj="tmerc", lat_0=place["latitude"], lon_0=place["longitude"], datum="WGS84")
    np.testing.assert_allclose(values["vs"], speed(*from_degrees(crs).transform(*local(x, y, inverse=True))), atol=0.02)


@pytest.mark.parametrize(
    ("crs", "statement"),
    [
        (UTM_10, {"mapping": UTM_10.to_cf()}),
        (UTM_10, {"mapping": {"spatial_ref": UTM_10.to_wkt("WKT1_GDAL")}}),
        (UTM_10, {"mapping": CF_PARAMETERS}),
        (UTM_10, {"mapping": CF_PARAMETERS | {"false_easting": 500.0}, "unit": ("km", 1000)}),
        (UTM_10, {"mapping": CF_PARAMETERS, "unit": ("km", 1000)}),
        (UTM_10, {"mapping": {"epsg_code": "EPSG:32610"}}),
        (UTM_10, {"header": {"grid_ref": "projected", "utm_zone": "10N", "ellipsoid": "WGS84"}}),
        (UTM_10, {"header": {"utm_zone": 10}}),
        (UTM_10, {"header": {"utm_zone": "10S"}, "degrees": True}),
        (UTM_10, {"header": {"grid_ref": "projected"}, "degrees": True}),
        (ROTATED, {"degrees": True}),
        ("EPSG:2229", {"header": {"crs": "EPSG:2229"}, "unit": (None, 1200 / 3937)}),
    ],
)
def test_a_stated_projection_is_followed(tmp_path, crs, statement):
    speed = write_projected(tmp_path / "m.nc", crs, CALIFORNIA, **statement)
    assert_placed(tmp_path / "m.nc", speed, crs, CALIFORNIA)


@pytest.mark.parametrize("header", [{"geodetic_datum": "UTM 60S / EPSG 32760"}, {"utm_zone": "60S"}, {"utm_zone": -60}])
def test_a_southern_zone(tmp_path, header):
    place = {"latitude": -39, "longitude": 176}
    speed = write_projected(tmp_path / "m.nc", "EPSG:32760", place, header=header, unit=("km", 1000))
    assert_placed(tmp_path / "m.nc", speed, "EPSG:32760", place)


@pytest.mark.parametrize("suffix", ["npz", "h5"])
def test_other_containers_state_a_projection_too(tmp_path, suffix):
    path = tmp_path / f"m.{suffix}"
    arrays = {
        "x": [2e5, 8e5],
        "y": [36e5, 39e5, 42e5],
        "z": [-9e3, -2e3, -1e3, 0],
        "vs": np.tile([2e3, 4e3], (4, 3, 1)),
    }
    if suffix == "npz":
        np.savez(path, crs="EPSG:32610", **arrays)
    else:
        with h5py.File(path, "w") as file:
            file.update(arrays)
            file["vs"].attrs["grid_mapping"] = "map"
            file.create_dataset("map", data=0).attrs.update(CF_PARAMETERS)
    assert_placed(path, lambda x, y: 2000 + (x - 2e5) / 300, UTM_10, CALIFORNIA)


def test_a_mesh_in_the_same_projection_and_a_projection_that_is_overridden(tmp_path):
    path = tmp_path / "m.nc"
    speed = write_projected(path, UTM_10, CALIFORNIA, mapping=UTM_10.to_cf())
    mesh = sem.box_mesh([(770e3, 774e3), (3875e3, 3879e3), (-2e3, 0)], (1, 1, 1))
    elsewhere = {"geography": {"crs": "EPSG:32611"}}
    same = {"geography": {"crs": "EPSG:32610"}}
    for model, sections in (path, {}), ({"file": path, "crs": "mesh"}, elsewhere), (path, same):
        (x, y, _), values = sampled(mesh, {"model": model} | BESIDE, **sections)
        np.testing.assert_allclose(values["vs"], speed(x, y), atol=1e-3)

    write_projected(path, UTM_10, CALIFORNIA, header={"utm_zone": 11}, degrees=True)
    assert "from where its stated projection" in refusal(MESH, {"model": path} | BESIDE, geography=CALIFORNIA)
    assert_placed({"file": path, "crs": "EPSG:32610"}, speed, UTM_10, CALIFORNIA)


@pytest.mark.parametrize(
    "statement", [{"header": {"grid_ref": "projected"}}, {"mapping": {"grid_mapping_name": "odd"}}]
)
def test_a_projection_that_is_not_understood_is_refused(tmp_path, statement):
    write_projected(tmp_path / "m.nc", UTM_10, CALIFORNIA, **statement)
    assert "crs: EPSG:" in refusal(MESH, {"model": tmp_path / "m.nc"} | BESIDE, geography=CALIFORNIA)


def test_degrees_on_another_datum_are_shifted(tmp_path):
    place, axes = {"latitude": 36, "longitude": 139}, {"depth": [0, 9e3], "lat": [35, 37], "lon": [138, 139, 140]}
    path = write_netcdf(tmp_path / "m.nc", axes, {"vs": np.tile([2e3, 3e3, 4e3], (2, 2, 1))})
    with netCDF4.Dataset(path, "a") as file:
        file.createVariable("crs", "i4").crs_wkt = pyproj.CRS("EPSG:4301").to_wkt()
    assert_placed(path, lambda longitude, _: 3000 + 1000 * (longitude - 139), "EPSG:4301", place)


def test_a_projected_grid_gets_the_transpose(tmp_path):
    axes = {"z": [-2000, -900, 0], "y": np.linspace(3874e3, 3880e3, 5), "x": np.linspace(770e3, 777e3, 6)}

    def describe(arrays, name):
        path = write_netcdf(tmp_path / f"{name}.nc", axes, arrays, {key: {"utm_zone": 10} for key in arrays})
        return [{"model": path}]

    assert_transposed(MESH, (3, 5, 6), describe, geography=CALIFORNIA)


@pytest.mark.parametrize(
    ("extent", "message"),
    [
        ({"x": [5000, 6000], "z": [0, -1000]}, "x from 5000 to 6000 m, where the mesh needs 0 to 1000"),
        ({"x": [1000, 2000], "z": [0, -1000]}, "covers none of the mesh"),
        ({"x": [0, 1000], "z": [0, 1000]}, "which way the axis counts"),
    ],
)
def test_a_model_beside_the_mesh_is_refused_even_with_fill(extent, message):
    assert message in refusal(sunken(2), {"model": section(extent=extent, fill="nearest")})


def test_a_model_must_cover_some_of_its_own_material():
    shallow = section(extent={"x": [0, 1000], "z": [0, -400]}, fill="nearest", units={"length": "m"})
    assert "covers none" in refusal(
        sunken(2), {"model": shallow, "z": [-500, 0]}, {"model": shallow, "z": [-1e3, -500]}
    )
    hollow = section(extent={"x": [0, 2000], "z": [0, -1000]}, fill="nearest")
    hollow["arrays"]["vs"][:, :5] = np.nan
    assert "in a hole of its vs" in refusal(sunken(2), {"model": hollow})


@pytest.mark.parametrize(("width", "depth"), [(800, 1000), (1000, 200), (400, 400), (999, 999)])
def test_a_grid_somewhat_smaller_than_the_mesh_is_in_metres(width, depth):
    model = section(extent={"x": [0, width], "z": [0, -depth]})
    message = refusal(sunken(2), {"model": model})
    assert "fill: nearest" in message and "km" not in message
    assert np.ptp(sampled(sunken(2), {"model": model | {"fill": "nearest"}})[1]["vs"]) == pytest.approx(400)


@pytest.mark.parametrize(
    ("depth", "message"), [(20, "looks like km"), (200, "either m or km"), (6371, "looks like km")]
)
def test_a_column_that_may_be_in_kilometres_is_not_filled(depth, message):
    model = {"arrays": {"vs": np.array([2e3, 3e3])}, "axes": ["depth"], "extent": {"depth": [0, depth]}}
    assert message in refusal(sunken(2), {"model": model | {"fill": "nearest"}} | BESIDE)


def test_a_depth_in_kilometres_beside_metres_is_not_filled():
    model = section(extent={"x": [0, 50_000], "z": [0, -60]}, fill="nearest")
    assert "convert z alone" in refusal(sunken(2), {"model": model})


def test_an_axis_z_may_be_described_as_a_depth(tmp_path):
    path = write_netcdf(tmp_path / "m.nc", {"z": [-2, 2]}, {"vs": [1000, 3000]})
    with netCDF4.Dataset(path, "a") as file:
        file.setncatts({"geospatial_vertical_positive": "down", "geospatial_vertical_units": "km"})
    (_, z), values = sampled(sunken(2), {"model": path} | BESIDE)
    np.testing.assert_allclose(values["vs"], 2000 - z / 2)


def test_files_in_two_projections_need_a_geography(tmp_path):
    for zone in 10, 11:
        mapping = pyproj.CRS(32600 + zone).to_cf()
        write_projected(tmp_path / f"{zone}.nc", UTM_10, CALIFORNIA, mapping=mapping)
    mesh = sem.box_mesh([(770e3, 774e3), (3875e3, 3879e3), (-2e3, 0)], (1, 1, 2))
    upper = {"model": tmp_path / "10.nc", "z": [-1e3, 0]} | BESIDE
    lower = {"model": tmp_path / "11.nc", "z": [-2e3, -1e3]} | BESIDE
    assert "11.nc: it is in another projection" in refusal(mesh, upper, lower)

"""The unit, the direction and the datum of a terrain file's values, and layers that pinch out."""

import netCDF4
import numpy as np
import pyproj
import pytest
import rasterio
from meshed_models import meshed, write_surface
from test_terrain import LINE, assert_plane, geotiff, netcdf, plane, refused, rows

import sem

FOOT, SURVEY_FOOT = 0.3048, 1200 / 3937


def scaled_geotiff(path, scale, band=None, **keys):
    geotiff(path, LINE, LINE[::-1], lambda x, y: plane(x, y) / scale, **keys)
    with rasterio.open(path, "r+") as file:
        for name, value in (band or {}).items():
            file.update_tags(1, **value) if name == "tags" else setattr(file, name, [value])
    return path


def scaled_netcdf(path, name, scale, **attributes):
    return netcdf(path, {"y": LINE, "x": LINE}, {name: plane(*np.meshgrid(LINE, LINE)) / scale}, **attributes)


@pytest.mark.parametrize(
    ("scale", "keys"),
    [
        (-1, {"crs": "EPSG:32610+5715"}),  # MSL depth
        (-1, {"crs": "EPSG:32610+5715", "geotiff_version": "1.0"}),
        (SURVEY_FOOT, {"crs": "EPSG:32610+6360"}),  # NAVD88 height (ftUS)
        (-SURVEY_FOOT, {"crs": "EPSG:32610+6358"}),  # NAVD88 depth (ftUS)
        (FOOT, {"band": {"units": "ft"}}),
        (-FOOT, {"band": {"descriptions": "Water depth (feet)"}}),
        (-1000, {"band": {"tags": {"positive": "down", "units": "km"}}}),
    ],
)
def test_geotiff_states_its_vertical_system(tmp_path, scale, keys):
    assert_plane(scaled_geotiff(tmp_path / "a.tif", scale, **keys))


def test_the_key_crs_neither_hides_nor_lacks_a_vertical_system(tmp_path):
    assert_plane({"file": scaled_geotiff(tmp_path / "a.tif", -1, crs="EPSG:32610+5715"), "crs": "EPSG:32610"})
    assert_plane({"file": scaled_geotiff(tmp_path / "b.tif", -SURVEY_FOOT), "crs": "EPSG:32610+6358"})


def test_geotiff_is_unpacked_before_it_is_converted(tmp_path):
    path = geotiff(tmp_path / "a.tif", LINE, LINE[::-1], lambda x, y: (-plane(x, y) / FOOT - 7) / 0.5)
    with rasterio.open(path, "r+") as file:
        file.scales, file.offsets, file.units = [0.5], [7], ["feet below sea level"]
    assert_plane(path)


@pytest.mark.parametrize(
    ("name", "attributes", "scale"),
    [
        ("z", {"units": "US survey foot"}, SURVEY_FOOT),
        ("z", {"units": "metres below sea level"}, -1),
        ("z", {"units": "cm", "positive": "DOWN"}, -0.01),
        ("z", {"long_name": "depth [km]"}, -1000),
        ("z", {"long_name": "Elevation at 1 km"}, 1),
        ("z", {"long_name": "Height of land and depth of sea"}, 1),
        ("WaterDepth_ft", {}, -FOOT),
    ],
)
def test_netcdf_attributes(tmp_path, name, attributes, scale):
    assert_plane(scaled_netcdf(tmp_path / "a.nc", name, scale, **attributes))


@pytest.mark.parametrize(("mapping", "crs"), [("crs", "EPSG:32610+6358"), ("crs: x y", "EPSG:6358")])
def test_netcdf_grid_mapping_has_a_vertical_system(tmp_path, mapping, crs):
    path = scaled_netcdf(tmp_path / "a.nc", "z", -SURVEY_FOOT, grid_mapping=mapping)
    with netCDF4.Dataset(path, "a") as file:
        file.createVariable("crs", "i4").crs_wkt = pyproj.CRS(crs).to_wkt()
    assert_plane(path)


@pytest.mark.parametrize(
    ("heading", "scale"), [("depth_ft", -FOOT), ("Elev (ftUS)", SURVEY_FOOT), ("Depth below sea level (km)", -1000)]
)
def test_headings_of_text(tmp_path, heading, scale):
    np.savetxt(tmp_path / "a.csv", rows() / [1, 1, scale], delimiter=",", header=f"x,y,{heading}", comments="")
    assert_plane(tmp_path / "a.csv")


def test_contradictions_are_refused(tmp_path):
    depths = scaled_geotiff(tmp_path / "a.tif", -SURVEY_FOOT, crs="EPSG:32610+6358")
    refused({"file": depths, "depths": False}, "counts downwards, but the key says depths: false")
    refused({"file": depths, "units": "m"}, "unit of 0.304801 m, but the key says units: m")
    assert_plane({"file": depths, "depths": True, "units": "ft"})
    heights = scaled_netcdf(tmp_path / "b.nc", "elevation", 1)
    refused({"file": heights, "depths": True}, "'elevation', counts upwards, but the key")
    refused({"file": scaled_netcdf(tmp_path / "c.nc", "z", 1, units="ms"), "units": "m"}, "convert the values")

    both = scaled_netcdf(tmp_path / "d.nc", "z_ft", FOOT, units="m")
    refused(both, "Say which is right with the key units")
    assert_plane({"file": both, "units": "ft"})
    both = scaled_geotiff(tmp_path / "e.tif", -1, {"descriptions": "depth"}, crs="EPSG:32610+5703")
    refused(both, "Say which is right with the key depths")
    assert_plane({"file": both, "depths": True})


def test_the_key_crs_may_not_contradict_the_file(tmp_path):
    path = geotiff(tmp_path / "a.tif", LINE, LINE[::-1], plane, crs="EPSG:32610")
    settings = meshed(3, top={"file": path, "crs": "EPSG:32611"}) | {"geography": {"crs": "EPSG:32611"}}
    with pytest.raises(sem.InputError, match="UTM zone 10N', but the key says crs: EPSG:32611"):
        sem.make_mesh(settings)


@pytest.mark.parametrize(
    ("name", "header", "message"),
    [
        ("a.txt", "Elevations are in feet", "give units"),
        ("dem_ft.txt", "", "give units"),
        ("a.txt", "x_ft y_ft z", "give units"),
        ("a.txt", "Soundings of 1990, positive down, from the harbour office", "depths: true"),
    ],
)
def test_a_hint_of_feet_or_of_depths_must_be_settled(tmp_path, name, header, message):
    np.savetxt(tmp_path / name, rows() / ([FOOT, FOOT, 1] if "x_ft" in header else 1), header=header)
    refused(tmp_path / name, message)
    assert_plane({"file": tmp_path / name, "units": "m", "depths": False})


def test_bathymetry_has_either_sign(tmp_path):
    path = netcdf(tmp_path / "a.nc", {"x": LINE}, {"h": plane(LINE)}, long_name="bathymetry at RHO-points")
    refused(path, "suggests that its values count downwards", 2)
    path = netcdf(tmp_path / "b.nc", {"x": LINE}, {"bathymetry": -plane(LINE)})
    assert sem.make_mesh(meshed(2, top=path)).points[:, 1].max() == pytest.approx(-100)


def test_hills_are_not_cut_off_by_a_top_that_was_never_given(tmp_path):
    bedrock = write_surface(tmp_path / "a.txt", 2, lambda x: 0.4 * x - 1000)
    layers = [{"name": "basin", "bottom": bedrock, "least_thickness": 50}, {"name": "rock", "bottom": -3000}]
    with pytest.raises(sem.InputError, match=r"\(z = 600\) lies above the top.*Give the terrain as top"):
        sem.make_mesh(meshed(2, layers=layers))


def test_depths_that_are_all_negative_may_be_heights(tmp_path):
    path = netcdf(tmp_path / "a.nc", {"x": LINE}, {"depth": -plane(LINE)})
    refused(path, "its values are negative. Give depths: false", 2)
    assert sem.make_mesh(meshed(2, top={"file": path, "depths": False})).points[:, 1].max() == pytest.approx(-100)


def ground(x):
    return 1500 + 0.1 * x


def fill(x):
    return 300 + 0.05 * x


def bowl(x):
    return (800 - (x - 2000) ** 2 / 2000).clip(0)


def base_of_basin(tmp_path, bottom, top=None, cover=False, **keys):
    """The x and z of the lowest nodes of the layer."""
    layers = [{"name": "basin", "bottom": bottom, **keys}, {"name": "rock", "bottom": -3000}]
    if cover:
        layers.insert(0, {"name": "cover", "bottom": {"thickness": 200}})
    top = write_surface(tmp_path / "top.txt", 2, ground) if top is None else top
    mesh = sem.make_mesh(meshed(2, top=top, layers=layers))
    return mesh.points[np.intersect1d(*(mesh.cells[mesh.regions[name]] for name in ("basin", "rock")))].T


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("sediment_thickness", {"positive": "up"}),
        ("Isopach", {}),
        ("z", {"long_name": "Total sediment thickness"}),
        ("z", {"standard_name": "sea_floor_sediment_thickness"}),
        ("z", {"long_name": "depth to bedrock below ground"}),
    ],
)
def test_a_thickness_map_hangs_from_the_surface_above(tmp_path, name, attributes):
    path = netcdf(tmp_path / "a.nc", {"x": LINE}, {name: fill(LINE)}, **attributes)
    x, z = base_of_basin(tmp_path, path)
    assert z == pytest.approx(ground(x) - fill(x))
    refused(path, "cannot give the mesh's top", 2)


@pytest.mark.parametrize("heading", ["thickness_m", "depth to basement (m)"])
def test_a_deeper_layer_needs_its_datum(tmp_path, heading):
    np.savetxt(path := tmp_path / "a.csv", np.c_[LINE, fill(LINE)], delimiter=",", header=f"x,{heading}")
    with pytest.raises(sem.InputError, match=r"leaves open what its values count from.*depth_from: layer_top"):
        base_of_basin(tmp_path, path, cover=True)
    for datum, level in ("layer_top", lambda x: ground(x) - 200), ("surface", ground), ("zero", np.zeros_like):
        x, z = base_of_basin(tmp_path, {"file": path, "depth_from": datum}, cover=True)
        assert z == pytest.approx(level(x) - fill(x))


def test_depth_to_basement_is_plain_only_under_level_ground(tmp_path):
    path = netcdf(tmp_path / "a.nc", {"x": LINE}, {"basement_depth": fill(LINE)})
    x, z = base_of_basin(tmp_path, path, top=0)
    assert z == pytest.approx(-fill(x))
    with pytest.raises(sem.InputError, match="leaves open"):
        base_of_basin(tmp_path, path)


@pytest.mark.parametrize(
    ("name", "values", "top", "message"),
    [
        ("a.txt", bowl, None, "level off at 0 and rise to 800"),
        ("isopach.txt", fill, None, "its name, 'isopach', suggests"),
        ("a.txt", fill, 0, "nowhere lower.*depth_from: layer_top"),
        ("a.txt", fill, 350, "lies above the top.*depths: false.*depth_from: layer_top"),
        ("a.txt", lambda x: -fill(x) / 1000, 0, "at most 0.5 m thick.*check the unit"),
    ],
)
def test_least_thickness_does_not_hide_values_that_are_no_heights(tmp_path, name, values, top, message):
    with pytest.raises(sem.InputError, match=message):
        base_of_basin(tmp_path, write_surface(tmp_path / name, 2, values), top, least_thickness=20)


@pytest.mark.parametrize("base", [lambda x: -bowl(x), lambda x: 0.4 * x - 1000, lambda x: (x - 2000) ** 2 / 1000 - 500])
def test_a_buried_layer_pinches_out(tmp_path, base):
    x, z = base_of_basin(tmp_path, write_surface(tmp_path / "a.txt", 2, base, count=801), 0, least_thickness=100)
    assert z == pytest.approx(np.minimum(base(x), -100), abs=0.01)


@pytest.mark.parametrize("words", ["below topography", "from surface", "below Earth's surface", "relative to ground"])
def test_other_words_for_depths_below_the_ground(tmp_path, words):
    path = netcdf(tmp_path / "a.nc", {"x": LINE}, {"z": fill(LINE)}, long_name=f"depth {words}")
    x, z = base_of_basin(tmp_path, path)
    assert z == pytest.approx(ground(x) - fill(x))


@pytest.mark.parametrize(
    ("stem", "name", "attributes", "message"),
    [
        ("GlobSed-v3", "z", {}, "depth_from: layer_top"),
        ("a", "z1p0", {}, "depth_from: layer_top"),
        ("a", "z", {"long_name": "height above ground"}, "counts upwards from the ground"),
    ],
)
def test_maps_that_may_count_from_the_ground(tmp_path, stem, name, attributes, message):
    with pytest.raises(sem.InputError, match=message):
        base_of_basin(tmp_path, netcdf(tmp_path / f"{stem}.nc", {"x": LINE}, {name: fill(LINE)}, **attributes))


def test_heights_of_a_sea_floor_in_a_system_of_depths(tmp_path):
    path = geotiff(tmp_path / "a.tif", LINE, LINE[::-1], lambda x, y: plane(x, y) - 500, crs="EPSG:32610+5831")
    refused(path, "counts downwards, but its values are negative")
    assert sem.make_mesh(meshed(3, top={"file": path, "depths": False})).points[:, 2].max() == pytest.approx(-320)


def test_further_statements_of_the_unit_and_the_direction(tmp_path):
    assert_plane(scaled_netcdf(tmp_path / "ft_collins.nc", "z", 1))
    assert_plane(scaled_netcdf(tmp_path / "a.nc", "z", 1, units="m a.s.l."))
    assert_plane(scaled_netcdf(tmp_path / "a.nc", "z", -1, vert_crs_epsg="EPSG:5715"))
    with netCDF4.Dataset(path := scaled_netcdf(tmp_path / "a.nc", "z", FOOT), "a") as file:
        file.geospatial_vertical_units = "feet"
    refused(path, "geospatial_vertical_units speaks of another than metres")

"""Terrain files of every kind put a known plane in the right place."""

import netCDF4
import numpy as np
import pyproj
import pytest
import rasterio
from meshed_models import meshed

import sem
from sem.geography import find_geography

LINE = np.linspace(0, 4000, 21)
ACROSS_180 = {"longitude": [179.98, -179.98], "latitude": [-17.02, -16.99]}


def plane(x, y=0):
    return 100 + 0.02 * x - 0.05 * y


def plane_in_degrees(longitude, latitude):
    return 1000 * ((longitude + 90) % 180 - 90) + 3000 * (latitude + 17)


def top_nodes(settings):
    points = sem.make_mesh(settings).points
    order = np.argsort(-points[:, -1])
    return points[order][np.unique(points[order, :-1], axis=0, return_index=True)[1]].T


def assert_plane(top, dimension=3, tolerance=1e-6):
    *places, heights = top_nodes(meshed(dimension, top=top))
    assert heights == pytest.approx(plane(*places), abs=tolerance)


def assert_plane_in_degrees(top, extent=ACROSS_180):
    config = sem.load_config(meshed(3, top=top, extent=extent))
    *places, heights = top_nodes(config)
    assert heights == pytest.approx(plane_in_degrees(*find_geography(config).to_degrees(*places)), abs=0.01)


def refused(top, message, dimension=3):
    with pytest.raises(sem.InputError, match=message):
        sem.make_mesh(meshed(dimension, top=top))


def geotiff(path, x, y, heights, **keys):
    """`x` and `y` are the pixels' middles."""
    across, down = x[1] - x[0], y[1] - y[0]
    transform = rasterio.Affine(across, 0, x[0] - across / 2, 0, down, y[0] - down / 2)
    with rasterio.open(path, "w", "GTiff", len(x), len(y), 1, dtype="float64", transform=transform, **keys) as file:
        file.write(heights(*np.meshgrid(x, y)), 1)
    return path


def netcdf(path, axes, variables, kind="f8", **attributes):
    with netCDF4.Dataset(path, "w") as file:
        for name, values in axes.items():
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", (name,))[:] = values
        for name, values in variables.items():
            variable = file.createVariable(name, kind, tuple(axes), fill_value=-32000)
            variable.setncatts(attributes)
            variable[:] = values
    return path


def rows(x=LINE, y=LINE, heights=plane):
    places = [grid.ravel() for grid in np.meshgrid(x, y)]
    return np.column_stack([*places, heights(*places)])


def test_geotiff_values_belong_to_pixel_middles(tmp_path):
    assert_plane(geotiff(tmp_path / "a.TIF", LINE, LINE[::-1], plane))


def test_geotiff_covers_its_outer_pixels(tmp_path):
    assert_plane(geotiff(tmp_path / "a.tif", LINE[1:] - 100, LINE[:0:-1] - 100, plane), tolerance=7.01)


def test_geotiff_in_degrees_needs_geography(tmp_path):
    longitudes, latitudes = np.linspace(179.9, 180.1, 30), np.linspace(-16.9, -17.1, 30)
    path = geotiff(tmp_path / "a.tif", longitudes, latitudes, plane_in_degrees, crs="EPSG:4326")
    assert_plane_in_degrees(path)
    refused(path, "mesh.top: .*a.tif: its positions are in degrees.*geography")


def test_geotiff_in_another_projection(tmp_path):
    utm = pyproj.Proj("EPSG:32760")
    east, north = utm(180, -17)
    line = np.linspace(-5000, 5000, 41)

    def heights(x, y):
        return plane_in_degrees(*utm(x, y, inverse=True))

    assert_plane_in_degrees(geotiff(tmp_path / "a.tif", east + line, north - line, heights, crs="EPSG:32760"))


def test_holes_are_refused_even_between_nodes_unless_filled(tmp_path):
    def holed(x, y):
        return np.where((x == 800) & (y == 2000), -1, plane(x, y))

    path = geotiff(tmp_path / "a.tif", LINE, LINE[::-1], holed, nodata=-1)
    refused(path, r"hole at \(x, y\) = \(800, 2000\).*fill: nearest")
    assert_plane({"file": path, "fill": "nearest"}, tolerance=10)


def test_short_terrain_is_refused_unless_filled(tmp_path):
    path = geotiff(tmp_path / "a.tif", LINE[:11], LINE[::-1], plane)
    refused(path, r"does not cover \(x, y\) = \(2125, 0\).*from 0 to 2000")
    x, y, heights = top_nodes(meshed(3, top={"file": path, "fill": "nearest"}))
    assert heights == pytest.approx(plane(np.minimum(x, 2000), y))
    refused({"file": geotiff(tmp_path / "far.tif", LINE + 5e5, LINE[::-1], plane), "fill": "nearest"}, "does not cover")


def test_netcdf_packed_depths_on_a_descending_axis(tmp_path):
    values = -plane(*np.meshgrid(LINE, LINE[::-1])) / 1000
    keys = {"units": "km", "positive": "down", "scale_factor": 1e-3}
    assert_plane(netcdf(tmp_path / "a.nc", {"y": LINE[::-1], "x": LINE}, {"z": values}, "i2", **keys))


def test_netcdf_with_x_first_and_several_variables(tmp_path):
    values = plane(*np.meshgrid(LINE, LINE, indexing="ij"))[None]
    path = netcdf(tmp_path / "a.nc", {"time": [0], "x": LINE, "y": LINE}, {"error": 0 * values, "z": -values / 0.3048})
    assert_plane({"file": path, "variable": "z", "units": "ft", "depths": True})
    refused(path, "which variable.*error, z")
    refused({"file": path, "variable": "h"}, "no variable 'h'")


@pytest.mark.parametrize("first", [0, -180])
@pytest.mark.parametrize("longitude", [[179.98, -179.98], [-0.03, 0.01]])
def test_netcdf_of_the_globe_has_no_seam(tmp_path, first, longitude):
    axes = {"lat": np.linspace(-18, -16, 5), "lon": first + np.arange(0.5, 360)}
    path = netcdf(tmp_path / "a.nc", axes, {"z": plane_in_degrees(*np.meshgrid(axes["lon"], axes["lat"]))})
    assert_plane_in_degrees(path, ACROSS_180 | {"longitude": longitude})


def test_a_grid_on_the_far_side_does_not_cover_the_mesh(tmp_path):
    path = netcdf(tmp_path / "a.nc", {"lat": [-18, -16], "lon": np.arange(-5, 6)}, {"z": 0})
    with pytest.raises(sem.InputError, match="does not cover"):
        sem.make_mesh(meshed(3, top=path, extent=ACROSS_180))


def test_geotiff_with_several_bands(tmp_path):
    values, transform = plane(*np.meshgrid(LINE, LINE[::-1])), rasterio.Affine(200, 0, -100, 0, -200, 4100)
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 21, 21, 2, dtype="float64", transform=transform) as file:
        file.write(np.array([0 * values, values]))
        file.descriptions = "uncertainty", "elevation"
    refused(tmp_path / "a.tif", "which variable holds the surface. It has: uncertainty, elevation")
    assert_plane({"file": tmp_path / "a.tif", "variable": "elevation"})
    keys = {"dtype": "float64", "transform": transform, "alpha": "yes"}
    with rasterio.open(tmp_path / "b.tif", "w", "GTiff", 21, 21, 2, **keys) as file:
        file.write(np.array([values, 255 * (values < 179)]))
    refused(tmp_path / "b.tif", r"hole at \(x, y\) = \(4000, 0\)")


def test_bands_of_one_description_are_told_apart_by_number(tmp_path):
    values, transform = plane(*np.meshgrid(LINE, LINE[::-1])), rasterio.Affine(200, 0, -100, 0, -200, 4100)
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 21, 21, 2, dtype="float64", transform=transform) as file:
        file.write(np.array([0 * values, values]))
        file.descriptions = "elevation", "elevation"
    refused(tmp_path / "a.tif", "It has: elevation, band2")
    assert_plane({"file": tmp_path / "a.tif", "variable": "band2"})


def test_netcdf_that_states_its_projection_in_an_attribute(tmp_path):
    utm, line = pyproj.Proj("EPSG:32760"), np.linspace(-5000, 5000, 41)
    east, north = utm(180, -17)
    values = plane_in_degrees(*utm(*np.meshgrid(east + line, north + line), inverse=True))
    assert_plane_in_degrees(
        netcdf(tmp_path / "a.nc", {"y": north + line, "x": east + line}, {"z": values}, crs="EPSG:32760")
    )


def test_a_classic_netcdf_file_that_is_cut_short(tmp_path):
    """The library reads its lost end as zeros."""
    with netCDF4.Dataset(path := tmp_path / "a.nc", "w", format="NETCDF3_CLASSIC") as file:
        for name in "xy":
            file.createDimension(name, len(LINE))
            file.createVariable(name, "f8", (name,))[:] = LINE
        file.createVariable("z", "f8", ("y", "x"))[:] = plane(*np.meshgrid(LINE, LINE))
    path.write_bytes(path.read_bytes()[:2000])
    refused(path, "a.nc: is cut short")


def test_netcdf_faults(tmp_path):
    axes, values = {"y": LINE, "x": LINE}, np.ma.masked_greater(plane(*np.meshgrid(LINE, LINE)), 179)
    refused(netcdf(tmp_path / "a.nc", axes, {"z": values}), r"hole at \(x, y\) = \(4000, 0\)")
    refused(netcdf(tmp_path / "b.nc", axes, {"z": 0}, units="fathoms"), "'fathoms', is not known")
    refused(netcdf(tmp_path / "c.nc", {"i": LINE, "j": LINE}, {"z": 0}), "cannot tell which")
    for name in ("d.nc", "d.tif"):
        (tmp_path / name).write_text("not that")
        refused(tmp_path / name, "damaged")


def test_profiles(tmp_path):
    assert_plane(netcdf(tmp_path / "a.nc", {"x": LINE}, {"z": plane(LINE)}), 2)
    (tmp_path / "a.txt").write_text("x (km), depth (m)\n4, -180\n0, -100\n")
    assert_plane({"file": tmp_path / "a.txt", "depths": True}, 2)


@pytest.mark.parametrize(
    ("header", "row", "mark"),
    [
        ("", "{} {} {}\n", "."),
        ("\ufeffx,y,z\r\n", "{},{},{}\r\n", "."),
        ("A survey\nx;y;height\n", "{};{};{};\n\n", ","),
        ("# northing easting z\n", "{1}\t{0}\t{2}d0 # checked\n", "."),
        ("", "{} {} {}\n", ","),
        ("x\xa0y\xa0z\n", "\xa0{}\xa0{}\u202f{}\xa0\n", "."),
        ("2020 survey, 3 of 4\nid,x,y,z,note\n", "P1,{},{},{},\n", "."),
        ("x;quality;y;z;note\n", '{};;{};{};"a; b"\n', ","),
        ("# n x y z error\n", "7 {} {} {} 0.5\n", "."),
        (",x,y,z\n", "7,{},{},{}\n", "."),
        ("name\tx\ty\tz\n", "Mount 2\t{}\t{}\t{}\n", ","),
        ("x\t\ty\t\tz\n", "{}\t\t{}\t\t{}\n", "."),
    ],
)
def test_spellings_of_text(tmp_path, header, row, mark):
    text = header + "".join(row.format(*numbers).replace(".", mark) for numbers in rows().tolist())
    (tmp_path / "a.xyz").write_bytes(text.encode())
    assert_plane(tmp_path / "a.xyz")


@pytest.mark.parametrize("separator", ";\t")
def test_digits_grouped_by_spaces_that_do_not_break(tmp_path, separator):
    cells = [[f"{number:,.2f}".replace(",", "\xa0").replace(".", ",") for number in row] for row in rows()]
    (tmp_path / "a.csv").write_text("\n".join(map(separator.join, cells)), "utf-8")
    assert_plane(tmp_path / "a.csv")


def test_other_columns_need_names(tmp_path):
    table = np.column_stack([rows(), rows()[:, 2] - 700])
    np.savetxt(tmp_path / "a.txt", table)
    refused(tmp_path / "a.txt", "line 1: expected 3 numbers.*need a header")
    np.savetxt(tmp_path / "a.txt", table, header="x y elevation basement_elevation")
    refused(tmp_path / "a.txt", "which column holds the surface: elevation, basement_elevation")
    refused({"file": tmp_path / "a.txt", "variable": "moho"}, "no column 'moho'")
    assert_plane({"file": tmp_path / "a.txt", "variable": "elevation"})


def test_scattered_text(tmp_path):
    x, y = np.random.default_rng(0).uniform(0, 4000, (2, 50))
    np.savetxt(tmp_path / "inner.xyz", np.column_stack([x, y, plane(x, y)]))
    refused(tmp_path / "inner.xyz", "does not cover")
    assert_plane({"file": tmp_path / "inner.xyz", "fill": "nearest"}, tolerance=60)
    np.savetxt(tmp_path / "a.xyz", np.vstack([np.column_stack([x, y, plane(x, y)]), rows(LINE[::20], LINE[::20])]))
    assert_plane(tmp_path / "a.xyz")


def test_text_in_degrees(tmp_path):
    table = rows([179.9, 179.95, -180, -179.95, -179.9], np.linspace(-17.1, -16.9, 5), plane_in_degrees)
    np.savetxt(tmp_path / "a.xyz", table)
    np.savetxt(tmp_path / "b.xyz", table[:, [1, 0, 2]], header="lat lon elevation")
    assert_plane_in_degrees({"file": tmp_path / "a.xyz", "crs": "degrees"})
    assert_plane_in_degrees(tmp_path / "b.xyz")
    refused(tmp_path / "a.xyz", "give crs: degrees")
    refused({"file": tmp_path / "a.xyz", "crs": "UTM"}, "not a known coordinate system")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows of numbers"),
        ("0 0 0\n", "expected 2 numbers"),
        ("0 0\n2000 high\n4000 0\n", "line 2: expected 2 numbers"),
        ("0 0\n2000 -9999\n4000 0\n", "hole at x = 2000"),
        ("0 0\n2000 NaN\n4000 0\n", "hole at x = 2000"),
        ("0 0\n0 5\n4000 0\n", r"two values at \(0\): 0 and 5"),
        ("0 0\n3000 0\n", "does not cover x = 3062.5"),
    ],
)
def test_faulty_profiles(tmp_path, text, message):
    (tmp_path / "a.txt").write_text(text)
    refused(tmp_path / "a.txt", message, 2)


@pytest.mark.parametrize(
    ("header", "order", "scales"),
    [
        ("x,y,water_depth", "xyz", (1, 1, -1)),
        ("x,y,depth (meters)", "xyz", (1, 1, -1)),
        ("northing,easting,ground elevation", "yxz", (1, 1, 1)),
        ("x,y,elevation (feet)", "xyz", (1, 1, 0.3048)),
        ("y,x,depth\n# x and y as surveyed", "yxz", (1, 1, -1)),
        ("# y x depth\n# surveyed in 2020", "yxz", (1, 1, -1)),
        ("X_UTM,Y_UTM,Depth_km", "xyz", (1, 1, -1000)),
        ('A survey\n"dep_km","x [ft]","y (km)"', "zxy", (0.3048, 1000, -1000)),
        ("x,y,depth\nm,km,ft", "xyz", (1, 1000, -0.3048)),
        ("# surveyed north of Mount Etna", "xyz", (1, 1, 1)),
    ],
)
def test_headers_of_text(tmp_path, header, order, scales):
    table = (rows() / scales)[:, ["xyz".index(axis) for axis in order]]
    np.savetxt(tmp_path / "a.csv", table, delimiter=",", header=header, comments="")
    assert_plane(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("x,y,bathymetry", "line 1: unknown column or unit in 'bathymetry'.*elevation or depth"),
        ("# x,y,depth (fathoms)", "line 1: unknown column or unit in 'depth .fathoms.'"),
        ("a,b,c", "line 1: unknown column.*put # before it"),
        ("y x water depth", "line 1: .* 4 cells for 3 columns"),
        ("x,lat,z", "do not go together"),
        ("x,z,depth", "do not go together"),
        ("x,y,depth\nm,m,fathoms", "line 2: .*known units"),
    ],
)
def test_a_header_is_not_ignored(tmp_path, header, message):
    np.savetxt(tmp_path / "a.csv", rows(), delimiter=",", header=header, comments="")
    refused(tmp_path / "a.csv", f"a.csv: .*{message}")


def test_keys_explain_an_unknown_heading(tmp_path):
    np.savetxt(tmp_path / "a.txt", (rows() * [1, 1, -1])[:, [1, 0, 2]], header="y x bathymetry")
    assert_plane({"file": tmp_path / "a.txt", "depths": True, "units": "m"})


@pytest.mark.parametrize(
    ("name", "attributes", "scale"),
    [
        ("depth", {}, -1),
        ("Basement_Depth", {}, -1),
        ("depth_km", {}, -1000),
        ("h", {"standard_name": "sea_floor_depth_below_geoid"}, -1),
        ("depth", {"positive": "up"}, 1),
    ],
)
def test_netcdf_depths_by_name(tmp_path, name, attributes, scale):
    values = plane(*np.meshgrid(LINE, LINE)) / scale
    assert_plane(netcdf(tmp_path / "a.nc", {"y": LINE, "x": LINE}, {name: values}, **attributes))


@pytest.mark.parametrize("mark", [-9999, -32768])
def test_undeclared_marks_are_holes(tmp_path, mark):
    def holed(x, y):
        return np.where((x == 800) & (y == 2000), mark, plane(x, y))

    packed = geotiff(tmp_path / "packed.tif", LINE, LINE[::-1], holed)
    with rasterio.open(packed, "r+") as file:
        file.scales = [0.1]
    path = geotiff(tmp_path / "a.tif", LINE, LINE[::-1], holed)
    for each in path, packed, netcdf(tmp_path / "a.nc", {"y": LINE, "x": LINE}, {"z": holed(*np.meshgrid(LINE, LINE))}):
        refused(each, r"hole at \(x, y\) = \(800, 2000\)")
    assert_plane({"file": path, "fill": "nearest"}, tolerance=10)


@pytest.mark.parametrize(
    "marks", [{"missing_value": -888.8}, {"missing_value": "-888.8"}, {"FillValue": -888.8}, {"valid_min": -500.1}]
)
@pytest.mark.filterwarnings("ignore:WARNING.*cannot be safely cast")
def test_netcdf_marks_that_do_not_have_the_type_of_the_values(tmp_path, marks):
    path = netcdf(tmp_path / "a.nc", {"x": LINE}, {"z": np.where(LINE == 2000, -888.8, plane(LINE))}, "f4")
    with netCDF4.Dataset(path, "a") as file:
        file["z"].setncatts(marks)
    refused(path, "it has a hole at x = 2000", 2)


def test_positions_in_kilometres_are_converted_or_refused_even_with_fill(tmp_path):
    path = netcdf(tmp_path / "a.nc", {"x": LINE / 1000}, {"z": plane(LINE)})
    refused({"file": path, "fill": "nearest"}, "If they are kilometres", 2)
    with netCDF4.Dataset(path, "a") as file:
        file["x"].long_name = "x [km]"
    assert_plane({"file": path, "fill": "nearest"}, 2)
    with netCDF4.Dataset(path, "a") as file:
        file["x"].units = "yards"
    refused(path, "'yards', is not known", 2)


def test_netcdf_whose_degrees_put_it_elsewhere(tmp_path):
    settings = meshed(3, top=tmp_path / "a.nc") | {"geography": {"latitude": 40, "longitude": 10}}
    x, y = np.meshgrid(LINE, LINE)
    longitude, latitude = pyproj.Proj(proj="tmerc", lat_0=40, lon_0=10, datum="WGS84")(x, y, inverse=True)

    def write(shift):
        variables = {"z": plane(x, y), "lon": longitude + shift, "lat": latitude}
        netcdf(tmp_path / "a.nc", {"y": LINE, "x": LINE}, variables, coordinates="lon lat")

    write(0)
    *places, heights = top_nodes(settings)
    assert heights == pytest.approx(plane(*places))
    write(0.02)
    with pytest.raises(sem.InputError, match="its x and y are not the mesh's"):
        sem.make_mesh(settings)


def test_surfaces_in_two_projections_need_a_geography(tmp_path):
    top = geotiff(tmp_path / "a.tif", LINE, LINE[::-1], plane, crs="EPSG:32610")
    bottom = geotiff(tmp_path / "b.tif", LINE, LINE[::-1], lambda x, y: plane(x, y) - 2000, crs="EPSG:32611")
    with pytest.raises(sem.InputError, match=r"b\.tif: it is in another projection"):
        sem.make_mesh(meshed(3, top=top, bottom=bottom))

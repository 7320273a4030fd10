"""Stations and fibre paths."""

import sys

import numpy as np
import pytest
from test_formats_samples import PATH_CSV, STATION_CSV, STATIONS, assert_refused, plain, saved

from sem.io.acquisition import read_path, read_stations


@pytest.mark.parametrize(
    ("text", "degrees", "line"),
    [
        (STATIONS, None, 2),
        ("  3\n" + STATIONS, None, 3),
        ("# station network latitude longitude elevation burial\n" + STATIONS, None, 3),
        ("Station Net Lat Lon Elevation (m) Burial (m)\n" + STATIONS, True, 3),
        (STATION_CSV, True, 3),
        ("# " + STATION_CSV, True, 3),
        ("Stations by lat and lon,,\n\n" + STATION_CSV.replace("\n", ",\n,,,\n"), True, 7),
        (STATION_CSV.replace(",", ";").replace(".", ","), True, 3),
        (STATION_CSV.replace(",", "\t").replace(".", ","), True, 3),
        ("".join('"' + row.replace(",", '","').replace(".", ",") + '"\n' for row in STATION_CSV.split()), True, 3),
        ("".join(f"{index or ''},{row}\n" for index, row in enumerate(STATION_CSV.split())), True, 3),
    ],
)
def test_layouts_give_the_same_stations(tmp_path, text, degrees, line):
    stations = read_stations(saved(tmp_path, text))
    assert plain(stations) == {
        "names": ["XX.007", "CI.PAS", "NP.PAS"],
        "sides": [None] * 3,
        "where": {
            "east": [-118.25, -118.75, 151.5],
            "north": [34.125, 34.5, -33.25],
            "degrees": degrees,
            "depth": [0, 12.5, 250],
            "z": None,
            "vertical_given": True,
        },
    }
    assert stations.where.label(1) == f"line {line}"


@pytest.mark.parametrize(("name", "count"), [("los_angeles", 30), ("tabs", 12), ("global", 129), ("count_header", 369)])
def test_reference_files(reference, name, count):
    path = reference / "files" / f"STATIONS_{name}"
    rows = np.loadtxt(path, str, skiprows=int(name == "count_header"))
    stations = read_stations(path)
    assert stations.names == [f"{row[1]}.{row[0]}" for row in rows]
    assert len(stations.names) == count
    where = stations.where
    assert np.array_equal(np.column_stack([where.north, where.east, where.depth]), rows[:, [2, 3, 5]].astype(float))


def test_units_sides_and_two_dimensions(tmp_path):
    stations = read_stations(saved(tmp_path, 'Z [m],X (km),Side,Name\n-5,1.5,Fluid,"a, # b"\n7,2,,Well #3 # new\n'))
    assert (stations.names, stations.sides) == (["a, # b", "Well #3"], ["fluid", None])
    expected = {"east": [1500, 2000], "north": None, "degrees": False, "depth": None, "z": [-5, 7]}
    assert plain(stations.where) == expected | {"vertical_given": True}


def test_elevation_is_not_z(tmp_path):
    where = read_stations(saved(tmp_path, "name,x,y,elevation\nA,1,2,300\n")).where
    assert (where.z, where.depth.tolist()) == (None, [0])


def test_a_commented_header_in_another_order_is_obeyed(tmp_path):
    where = read_stations(saved(tmp_path, "# sta net lon lat elev depth\nA XX 10 50 0 0\n")).where
    assert (where.east[0], where.north[0]) == (10, 50)


def test_location_codes_appear_only_where_needed(tmp_path):
    path = saved(tmp_path, "net,sta,loc,x,y\nN,A,00,1,2\nN,A,10,1,3\nN,B,00,4,5\n")
    assert read_stations(path).names == ["N.A.00", "N.A.10", "N.B"]


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("", ["found 0"]),
        ("4\n" + STATIONS, ["line 1", "counts 4 stations, but 3"]),
        (STATIONS.replace("NP", "CI"), ["line 3", "CI.PAS", "line 2"]),
        (STATIONS.replace(" 12.5", ""), ["line 2", "burial"]),
        (STATIONS.replace("34.5", "34,5"), ["line 2", "decimal point"]),
        (STATION_CSV.replace("elevation", "height"), ["line 1", "unknown column", "'height'"]),
        (STATION_CSV.replace("depth", "depth_miles"), ["line 1", "'depth_miles'"]),
        (STATION_CSV.replace("elevation", "z"), ["both z and depth"]),
        (STATION_CSV.replace("elevation", "lat"), ["second column"]),
        (STATION_CSV.replace("longitude", "x"), ["found x, latitude"]),
        (STATION_CSV.replace("12.5", ""), ["line 3", "depth", "nothing"]),
        (STATION_CSV.replace("12.5", "#N/A"), ["line 3", "#N/A"]),
        (STATION_CSV.replace("12.5", "12,5"), ["line 3", "semicolons"]),
        (STATION_CSV.replace("34.5,", ""), ["line 3", "5 cells"]),
        (STATION_CSV.replace("007", ""), ["line 2", "no name"]),
        (STATION_CSV.replace("latitude,longitude", "lon,lat"), ["line 2", "swapped"]),
        ("A,1,2\nname,x,y\nB,3,4\n", ["line 1", "above the header"]),
        ("name;x;y\nA;1,250;2\n", ["line 2", "thousands"]),
        ("name;x;y\nA;1.250;2\n", ["line 2", "thousands"]),
        ("name,x,y,side\nA,1,2,top\n", ["line 2", "solid, fluid"]),
        ("x,y\n1,2\n", ["names"]),
        ("name,x,y\n", ["no rows"]),
        ("PK\3\4\0\0", ["not a text file"]),
    ],
)
def test_refusals(tmp_path, text, parts):
    assert_refused(read_stations, saved(tmp_path, text), *parts)


def test_other_encodings_may_touch_only_comments(tmp_path):
    assert read_stations(saved(tmp_path, "# Zürich\nname,x\nA,1\n", encoding="cp1252")).names == ["A"]
    assert_refused(read_stations, saved(tmp_path, "name,x\nZürich,1\n", encoding="cp1252"), "line 2", "UTF-8")


def test_files_that_cannot_be_read(tmp_path):
    assert_refused(read_stations, tmp_path / "none", "cannot be read")
    assert_refused(read_stations, tmp_path, "not a file")
    path = saved(tmp_path, STATIONS * 5000)
    with path.open("ab") as stream:
        stream.truncate(100_000_001)
    assert_refused(read_stations, path, "limit of 100 MB")


def test_path(tmp_path):
    where = read_path(saved(tmp_path, PATH_CSV))
    assert [where.east[1], where.north[1], where.z[1]] == [1200.5, 40.75, -2.5]
    assert_refused(read_path, saved(tmp_path, "x,y\n1,2\n"), "at least 2")
    assert_refused(read_path, saved(tmp_path, "1,2\n3,4\n"), "header")


def test_a_path_is_not_flattened(tmp_path):
    assert_refused(read_path, saved(tmp_path, "x,elevation\n7000,0\n7500,-2000\n"), "line 1", "call the column z")
    assert not read_path(saved(tmp_path, "x,elevation\n7000,5\n7500,5.0\n")).vertical_given
    assert read_path(saved(tmp_path, "x,elevation,depth\n7000,0,0\n7500,90,0\n")).vertical_given


@pytest.mark.parametrize(
    ("text", "given"),
    [("name,x\nA,1\n", False), ("name,x,depth\nA,1,0\n", True), ("A XX 1 2 300 0\n", False), (STATIONS, True)],
)
def test_whether_depths_were_given(tmp_path, text, given):
    assert read_stations(saved(tmp_path, text)).where.vertical_given is given


FDSN_STATIONS = """\
#Network | Station | Latitude | Longitude | Elevation | SiteName | StartTime | EndTime
CI|PAS|34.1|-118.3|314|"Old" Lab # 2, Pasadena|1990-01-01T00:00:00|2000-01-01T00:00:00
CI|PAS|34.1|-118.3|314|Pasadena|2000-01-01T00:00:00|
"""


def test_fdsn_text_of_stations(tmp_path):
    stations = read_stations(saved(tmp_path, FDSN_STATIONS))
    where = stations.where
    assert (stations.names, where.east[0], where.north[0], where.depth[0]) == (["CI.PAS"], -118.3, 34.1, 0)
    assert (where.degrees, where.vertical_given) == (True, False)
    assert_refused(read_stations, saved(tmp_path, FDSN_STATIONS.replace("34.1", "34.2", 1)), "CI.PAS", "one epoch")
    assert_refused(read_stations, saved(tmp_path, FDSN_STATIONS.replace("34.1", "")), "line 2", "latitude")
    assert_refused(read_stations, saved(tmp_path, FDSN_STATIONS + "CI|USC|34"), "line 4", "3 cells")
    networks = "#Network|Description|StartTime|EndTime|TotalStations\nCI|Caltech|1926-10-19||500\n"
    assert_refused(read_stations, saved(tmp_path, networks), "line 1", "level=station")


def test_fdsn_text_of_channels(tmp_path):
    text = "#Network|Station|Location|Channel|Latitude|Longitude|Elevation|Depth|Azimuth|Dip|SensorDescription|Scale|"
    text += "ScaleFreq|ScaleUnits|SampleRate|StartTime|EndTime\n"
    for codes, depth in ("A||BHZ", 2), ("A|--|BHN", 2), ("B|00|BHZ", 0), ("B|10|BHZ", 90):
        text += f"CH|{codes}|47|8|500|{depth}|0|-90|STS-2|6e8|1|M/S|40|2000-01-01T00:00:00|\n"
    stations = read_stations(saved(tmp_path, text))
    assert (stations.names, stations.where.depth.tolist()) == (["CH.A", "CH.B.00", "CH.B.10"], [2, 0, 90])
    assert stations.where.vertical_given


def station_xml(folder, *epochs):
    """Each epoch is a code, a latitude, and the depth for each location code."""
    inventory = pytest.importorskip("obspy.core.inventory")
    stations = [
        inventory.Station(
            code, north, 8, 500, [inventory.Channel("BHZ", key, north, 8, 500, depth) for key, depth in depths.items()]
        )
        for code, north, depths in epochs
    ]
    path = folder / "stations[1]*"
    inventory.Inventory([inventory.Network("CH", stations)]).write(str(path), format="STATIONXML")
    return path


def test_station_xml(tmp_path):
    epochs = [("A", 47, {"00": 2}), ("A", 47.000001, {"10": 2}), ("B", 46, {"00": 0, "10": 90}), ("C", 45, {})]
    stations = read_stations(station_xml(tmp_path, *epochs))
    assert stations.names == ["CH.A", "CH.B.00", "CH.B.10", "CH.C"]
    assert (stations.where.north.tolist(), stations.where.depth.tolist()) == ([47, 46, 46, 45], [2, 0, 90, 0])
    assert (stations.where.degrees, stations.where.label(2)) == (True, "station CH.B.10")
    assert stations.where.vertical_given
    assert not read_stations(station_xml(tmp_path, ("A", 47, {"00": 0}))).where.vertical_given


def test_station_xml_refusals(tmp_path, monkeypatch):
    path = station_xml(tmp_path, ("A", 47, {"": 3}), ("A", 47.001, {"": 3}))
    assert_refused(read_stations, path, "CH.A", "111.2 m apart")
    text = path.read_text()
    assert_refused(read_stations, saved(tmp_path, text.replace(">3.0<", ">deep<")), "number for Depth", "line")
    assert_refused(read_stations, saved(tmp_path, text.replace(">3.0<", "><")), "cannot be read")
    assert_refused(read_stations, saved(tmp_path, text[:600]), "not in StationXML format", "line")
    monkeypatch.setitem(sys.modules, "obspy", None)
    assert_refused(read_stations, path, "pip install obspy")

"""Degrees, depths and true north."""

from datetime import UTC, datetime

import mesh_shapes as shapes
import numpy as np
import pytest
from earth_models import RICKER, sea, sea_materials
from small_runs import ROCK, config, cube

import sem
from sem.geography import Geography
from sem.mesh.box import box_mesh
from sem.signal.misfit import misfit

TENSOR = {"xx": 1e12, "yy": -4e11, "zz": -6e11, "xy": 7e11, "xz": 5e11, "yz": -3e11}
FAR_NORTH = {"box": {"x": [1e6, 1.001e6], "y": [8.4e6, 8.401e6], "z": [-800, 0]}, "elements": [2, 2, 2]}
CMT = """PDEW2011  8 23 17 51  4.60  -33.5 150.2   6.0 5.9 5.8 SOMEWHERE
event name:     201108231751A
time shift:      0.4
half duration:   0.5
latitude:       -33.5
longitude:      150.2
depth:           0.4
Mrr:       1e19
Mtt:       -1e19
Mpp:       0
Mrt:       2e18
Mrp:       0
Mtp:       3e18
"""


def regional(**changes):
    """A kilometre around a point in the southern hemisphere."""
    return {
        "geography": {"latitude": -33.5, "longitude": 150.2},
        "mesh": {"box": {"x": [-600, 600], "y": [-600, 600], "z": [-800, 0]}, "elements": [4, 4, 3]},
        "materials": [ROCK],
        "boundaries": {"sides": "stacey", "bottom": "stacey"},
        "sources": [
            {"latitude": -33.5, "longitude": 150.2, "depth": 400, "moment_tensor": TENSOR, "time_function": RICKER}
        ],
        "receivers": [{"name": "A", "latitude": -33.497, "longitude": 150.204, "depth": 0}],
        "time": {"end": 1.2, "step": 0.008},
        "solver": {"device": "cpu"},
    } | changes


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("order", [1, 2])
def test_a_station_at_depth_zero_keeps_its_place_on_a_steep_hill(dimension, order):
    mesh, across = shapes.raised(cube(dimension, 6), order), dimension - 1
    mesh.points[:, -1] *= 1 + 0.8 * np.exp(-((mesh.points[:, :-1] - 500) ** 2).sum(axis=1) / 250**2)
    mesh.points[:, :-1] += 4e5
    places = np.random.default_rng(0).uniform(250, 750, (30, across)) + 4e5
    source = {"position": [4e5 + 500] * across, "depth": 700, "force": [1] * dimension, "time_function": RICKER}
    receivers = [{"name": f"R{n}", "position": place, "depth": 0} for n, place in enumerate(places)]
    settings = config(dimension, {}, sources=[source], receivers=receivers)
    mesh = shapes.shuffled(mesh, np.random.default_rng(1))
    found = sem.Simulation(sem.load_config(settings), mesh, strict=False)
    assert (found.positions[:, :-1] == places).all()
    assert found.forcing.positions[0, -1] == pytest.approx(1800 - 700, abs=1e-6)
    # The mesh's own search, which knows nothing of the surface, finds each a millimetre down and none a millimetre up.
    for shift, outside in (-1e-3, 0), (1e-3, 30):
        assert (
            len(sem.space.location.locate(found.domain.mesh, found.positions + shift * np.eye(dimension)[-1]).outside)
            == outside
        )


def test_depth_counts_from_the_sea_surface_or_from_the_floor():
    line = {"start": [100], "end": [900], "count": 5}
    receivers = [
        {"name": "A", "line": line, "depth": 20},
        {"name": "B", "line": line, "depth": 0, "depth_from": "ground"},
    ]
    found = sem.Simulation(sem.load_config(config(2, {}, materials=sea_materials(), receivers=receivers)), sea(2, 16))
    x, z = found.positions.T
    np.testing.assert_allclose(z, np.where(np.arange(10) < 5, 980, 750 + 60 * np.cos(x / 170 - 1)), atol=0.05)
    assert found.receivers.points.media == ["fluid"] * 5 + ["solid"] * 5


@pytest.mark.parametrize(("latitude", "crs"), [(-63.5, "EPSG:32756"), (63.5, "EPSG:32656")])
def test_traces_do_not_depend_on_where_the_grid_points_north(latitude, crs):
    """At the edge of a UTM zone grid north is 2.5° off. The same ground, meshed on either map, shakes alike."""

    def run(geography, kind):
        there = Geography(crs) if "crs" in geography else Geography.about(latitude, 150.2)
        mesh = box_mesh([(-600, 600), (-600, 600), (-800, 0)], (4, 4, 3))
        mesh.points[:, :2] = there.to_metres(*Geography.about(latitude, 150.2).to_degrees(*mesh.points[:, :2].T)).T
        settings = regional(geography=geography, mesh={}, output={"quantities": ["velocity", "strain", "rotation"]})
        settings["sources"] = [{"latitude": latitude, "longitude": 150.2, "z": -400, "time_function": RICKER} | kind]
        settings["receivers"] = [{"name": "A", "latitude": latitude + 0.003, "longitude": 150.207, "depth": 0}]
        return sem.run(settings, mesh=mesh)

    for kind in {"moment_tensor": TENSOR}, {"force": [1e9, -2e9, 0]}:
        local, zoned = run({"latitude": latitude, "longitude": 150.2}, kind), run({"crs": crs}, kind)
        for quantity in local.quantities:
            assert misfit(zoned.traces(quantity), local.traces(quantity)) < 2e-3  # unturned, it would be 4% or more
    assert zoned.latitude == pytest.approx([latitude + 0.003], abs=1e-9)
    assert zoned.back_azimuth == pytest.approx(local.back_azimuth, abs=1e-6)
    assert local.back_azimuth == pytest.approx(180 + np.degrees(np.arctan2(*local.positions[0, :2])), abs=0.02)


def test_a_double_couple_is_its_tensor():
    def run(kind):
        return sem.run(
            regional(sources=[{"position": [10, 20], "depth": 400, "time_function": RICKER} | kind])
        ).traces()

    # Left-lateral slip on a vertical fault that strikes north.
    angles = {"double_couple": {"strike": 0, "dip": 90, "rake": 0, "magnitude": 2}}
    assert misfit(run(angles), run({"moment_tensor": {"xy": 10**12.1}})) < 1e-5


def test_files_give_the_same_run_as_keys_and_a_lone_time_shift_counts(tmp_path):
    (tmp_path / "CMTSOLUTION").write_text(CMT)
    (tmp_path / "STATIONS").write_text("A XX -33.497 150.204 812.0 0.0\n")
    files = regional(sources=[{"file": tmp_path / "CMTSOLUTION"}], receivers=[{"file": tmp_path / "STATIONS"}])
    keys = regional()
    keys["sources"][0] |= {
        "moment_tensor": {"zz": 1e12, "yy": -1e12, "yz": -2e11, "xy": -3e11},
        "time_function": {"type": "step", "sigma": 0.5 / 1.628 / 2**0.5, "delay": 0.4},
    }
    result = sem.run(files)
    assert misfit(result.traces(), sem.run(keys).traces()) < 1e-5
    assert (list(result.names), result.origin_time) == (["XX.A"], datetime(2011, 8, 23, 17, 51, 4, 600000, UTC))

    earlier = sem.Simulation(sem.load_config(files | {"time": {"end": 3, "origin": "2011-08-23 19:51:03.6+02:00"}}))
    assert earlier.signals[0].function.delay == pytest.approx(1.4)
    with pytest.raises(sem.InputError, match="this is an input of the run"):
        sem.run(files, output=tmp_path / "STATIONS", overwrite=True)
    stored = sem.run(files, output=tmp_path / "run.h5")
    with pytest.raises(sem.InputError, match="this is an input of the run"):
        sem.export(stored, tmp_path / "STATIONS", format="csv", overwrite=True)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (
            "A XX 33.497 150.204 0 0\nB XX 33.5 150.2 0 0\n",
            r"XX.A at latitude 33.497.*1 more lie outside: XX.B.*hemisphere's latitude",
        ),
        ("A XX -33.497 -150.204 0 0\n", "other hemisphere's longitude"),
        ("A XX -33.497 150.204 0 0\nB XX -33.4 150.2 0 0\n", r"XX.B .* reaches from \(-600, -600\).*add outside: drop"),
        ("A XX -33.497 150.204 0 900\n", "lies 100 m outside"),
        ("A XX 300 -200 0 0\n", "cannot be degrees.*coordinates: metres"),
    ],
)
def test_stations_outside_are_listed_with_a_hint(tmp_path, rows, message):
    (tmp_path / "STATIONS").write_text(rows)
    with pytest.raises(sem.InputError, match=message):
        sem.check(regional(receivers=[{"file": tmp_path / "STATIONS"}]))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"geography": None}, r"sources\[0\]: it is in degrees, so the run needs geography"),
        ({"geography": {"crs": "EPSG:4326"}}, "not a projection in metres"),
        ({"geography": {"crs": "EPSG:3857"}, "mesh": FAR_NORTH}, r"makes 1 km on the ground 1.99\d km"),
        ({"geography": {"crs": "EPSG:5513"}, "mesh": FAR_NORTH}, "mirror image"),
        ({"receivers": [{"name": "A", "position": [150.204, -33.497], "depth": 0}]}, "read as degrees they fit"),
        ({"geography": {"crs": "UTM 56"}}, "not a known coordinate system"),
        ({"receivers": [{"name": "A", "latitude": 150.2, "longitude": -33.5, "depth": 0}]}, "swapped"),
        ({"receivers": [{"name": "A", "position": [0, 0, 300]}]}, "would fit with z negative"),
        ({"receivers": [{"name": "A", "position": [0, 0, 0], "depth": 3}]}, r"write \[x, y\] beside a depth"),
        ({"receivers": [{"name": "A", "latitude": -33.5, "longitude": 150.2}]}, "exactly one of depth, z"),
        ({"receivers": [{"name": "A", "position": [0, 0, -5], "depth_from": "ground"}]}, "placed by its z"),
        ({"time": {"end": 1, "origin": "08/09/2011"}}, "year first"),
    ],
)
def test_misplaced_input_is_refused(changes, message):
    with pytest.raises(sem.InputError, match=message):
        sem.check(regional(**changes))


def test_a_depth_that_looks_like_kilometres_must_be_confirmed():
    settings = regional()
    settings["sources"][0] |= {"depth": 4, "moment_tensor": {"xy": 1e18}}
    for count in 1, 12:
        with pytest.raises(sem.InputError, match=r"sources\[0\].depth: .* only 4 m deep.*allow_shallow"):
            sem.prepare(settings | {"sources": settings["sources"][:1] * count})
    settings["sources"][0]["allow_shallow"] = True
    sem.prepare(settings)


def test_a_depth_beside_a_file_cannot_replace_its_own(tmp_path):
    (tmp_path / "STATIONS").write_text("A XX -33.497 150.204 0 300\n")
    with pytest.raises(sem.InputError, match="the file gives its own depths"):
        sem.check(regional(receivers=[{"file": tmp_path / "STATIONS", "depth": 1}]))


@pytest.mark.parametrize(
    ("z", "advice"),
    [
        (301, r"1 m above the meshed surface.*depth: 0 in place of its height$"),
        (1500, "depth: 0.*would fit with z negative"),
        (-2100, "2400 m below the surface, and the mesh ends above that"),
    ],
)
def test_the_advice_for_a_station_that_misses_a_hill(z, advice):
    mesh = box_mesh([(0, 2000), (-2000, 0)], (4, 4))
    mesh.points[(mesh.points == [1000, 0]).all(axis=1), 1] = 300
    receivers = [{"name": "A", "position": [1000, z]}, {"name": "B", "position": [100, -5]}]
    source = {"position": [500, -500], "force": [1, 0], "time_function": RICKER}
    with pytest.raises(sem.InputError, match=advice):
        sem.check(config(2, {}, sources=[source], receivers=receivers), mesh=mesh)


def test_swapped_axes_are_noticed():
    settings = regional(mesh={"box": {"x": [-600, 600], "y": [-600, 3000], "z": [-800, 0]}, "elements": [4, 8, 3]})
    settings["receivers"] = [{"name": "A", "position": [2000, 100], "depth": 0}]
    with pytest.raises(sem.InputError, match="would fit with the two horizontal coordinates swapped"):
        sem.check(settings)


def test_dropping_is_explicit_and_recorded():
    line = {"name": "L", "line": {"start": [-900, 0], "end": [900, 0], "count": 4}, "depth": 0, "outside": "drop"}
    result = sem.run(regional(receivers=[line]))
    assert (list(result.names), list(result.dropped_receivers)) == (["L0002", "L0003"], ["L0001", "L0004"])
    assert (
        misfit(result.traces()[1], sem.run(regional(receivers=[{"name": "A", "position": [300, 0, 0]}])).traces()[0])
        == 0
    )

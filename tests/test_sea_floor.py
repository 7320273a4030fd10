"""Fibres, receivers and sources that are given by their heights on a sea floor which the mesh only samples."""

import h5py
import numpy as np
import pytest
from meshed_models import meshed, rock, write_surface
from small_runs import placed_shot

import sem
from sem.signal.misfit import misfit

RICKER = {"type": "ricker", "frequency": 1}
X = np.linspace(500, 3500, 61)


def floor(x, y=0):
    return -1000 + 100 * np.sin(x / 500) + 0.02 * y


def marine(tmp_path, receivers, dimension=2, heights=floor, mesh=None, **changes):
    bottom = write_surface(tmp_path / "floor.txt", dimension, heights, count=81)
    layers = [{"name": "sea", "bottom": bottom, **(mesh or {})}, {"name": "rock", "bottom": -2500}]
    materials = [{"region": "sea", "vp": 1500, "vs": 0, "density": 1000}, rock(1500, region="rock")]
    settings = meshed(dimension, materials=materials, layers=layers, frequency=3)
    source = {"position": [*[1500] * (dimension - 1), -500], "pressure": 1e5, "time_function": RICKER}
    return settings | {"sources": [source], "receivers": receivers, "time": {"end": 2.5}} | changes


def with_chords(settings):
    """The mesh has 11 straight elements along the floor."""
    return settings | {"mesh": settings["mesh"] | {"points_per_wavelength": 5.2, "curved": False}}


def placed(settings):
    config = sem.load_config(settings)
    shot = placed_shot(config)
    return shot


def cable(path, name="F", **keys):
    return {"name": name, "fibre": {"path": path, "spacing": 50, "gauge_length": 50}} | keys


def test_a_cable_by_heights_records_what_one_on_the_ground_does(tmp_path, solver):
    receivers = [cable(np.c_[X, floor(X)]), cable([[500], [3500]], "G", depth=0, depth_from="ground")]
    receivers.append(cable([[500, -300], [700, -300]], "W"))
    result = sem.run(marine(tmp_path, receivers, solver=solver), output=tmp_path / "run.h5")
    by_height, on_ground = (result.traces("axial_strain")[result.fibres[name]] for name in "FG")
    assert misfit(by_height, on_ground) < 0.03  # with knots in the water, it is 600%
    assert result.fibre.media == ["solid"] * 120 + ["fluid"] * 4
    with h5py.File(tmp_path / "run.h5") as file:
        assert list(file["fibre/medium"].asstr()) == result.fibre.media


@pytest.mark.parametrize(("side", "above"), [(None, 0), ("fluid", 0), (None, -2), (None, 6)])
def test_a_cable_moves_no_further_than_the_floor_has(tmp_path, side, above):
    shot = placed(with_chords(marine(tmp_path, [cable(np.c_[X, floor(X) + above], side=side)])))
    assert set(shot.receivers.points.media) == {side or ("fluid" if above > 0 else "solid")}
    x, z = shot.receivers.points.positions.T
    nodes = np.linspace(0, 4000, 12)  # the mesh's
    meshed_floor = np.interp(x, nodes, np.interp(nodes, line := np.linspace(0, 4000, 81), floor(line)))
    keep = np.maximum if side or above > 0 else np.minimum
    assert z == pytest.approx(keep(np.interp(x, X, floor(X)) + above, meshed_floor), abs=1e-6)


def test_a_cable_in_three_dimensions_by_water_depths(tmp_path):
    np.savetxt(tmp_path / "cable.csv", np.c_[X, X, -floor(X, X)], delimiter=",", header="x,y,depth", comments="")
    fibre = {"name": "F", "fibre": {"file": tmp_path / "cable.csv", "spacing": 100, "gauge_length": 100}}
    assert set(placed(marine(tmp_path, [fibre], 3)).receivers.points.media) == {"solid"}


@pytest.mark.parametrize(
    ("path", "message"),
    [
        (
            [[x, floor(x)] for x in (500, 3500)],
            "must keep to one medium.*m from the meshed sea floor.*depth_from: ground",
        ),
        ([[x, floor(x)] for x in (1700, 3000)], "corners 1 and 2 lie at the sea floor, but it runs through the water"),
        ([[1000, -500], [1000, -1500]], "must keep to one medium.*a fibre of its own"),
    ],
)
def test_a_cable_that_leaves_the_floor_is_refused(tmp_path, path, message):
    with pytest.raises(sem.InputError, match=message):
        placed(marine(tmp_path, [cable(path)]))


def test_a_mooring_stays_in_the_water(tmp_path):
    shot = placed(marine(tmp_path, [cable([[x, floor(x)], [x, -500]], f"F{x}") for x in (850, 2200)]))
    assert set(shot.receivers.points.media) == {"fluid"}


@pytest.mark.parametrize(
    ("above", "side", "medium"), [(0, None, "solid"), (0, "fluid", "fluid"), (-1, None, "solid"), (4, None, "fluid")]
)
def test_receivers_keep_the_medium_that_the_given_floor_puts_them_in(tmp_path, above, side, medium):
    receivers = [{"name": f"R{n}", "position": [x, floor(x) + above], "side": side} for n, x in enumerate(X)]
    points = placed(with_chords(marine(tmp_path, receivers))).receivers.points
    assert set(points.media) == {medium}
    assert 0 < abs(points.positions[:, 1] - floor(X) - above).max() < 100 * (364 / 500) ** 2 / 8  # a chord's sag


def test_sources_on_the_floor(tmp_path):
    kinds = {"force": [0, 1]}, {"pressure": 1}
    sources = [{"position": [x, floor(x)], "time_function": RICKER} | kind for kind in kinds for x in X]
    assert placed(marine(tmp_path, [], sources=sources)).forcing.points[0].media == ["solid"] * 61 + ["fluid"] * 61


def test_a_station_follows_a_floor_that_least_thickness_lowers(tmp_path):
    station = {"name": "A", "position": [3960, -10]}
    points = placed(marine(tmp_path, [station], heights=lambda x: x / 4 - 1000, mesh={"least_thickness": 200}))
    assert (points.receivers.points.media, points.receivers.positions.tolist()) == (["solid"], [[3960, -200]])


def test_nothing_is_moved_on_a_mesh_that_has_no_given_floor(tmp_path):
    settings = marine(tmp_path, [])
    mesh = sem.make_mesh(settings)
    station = {"name": "A", "position": [850, floor(850)]}  # on a crest, 6 m above the mesh's chord
    for receiver, message in (station, "lies in the water"), (cable(np.c_[X, floor(X)]), "must keep to one medium"):
        config = sem.load_config(settings | {"mesh": {}, "receivers": [receiver]})
        with pytest.raises(sem.InputError, match=f"{message}.*depth_from: ground"):
            placed_shot(config, mesh)


def test_a_hydrophone_a_few_centimetres_above_the_floor_stays_in_the_water(tmp_path):
    station = {"name": "A", "position": [1000, -999.97]}
    shot = placed(marine(tmp_path, [station], heights=lambda x: 0 * x - 1000, output={"quantities": ["pressure"]}))
    assert (shot.receivers.points.media, shot.receivers.positions.tolist()) == (["fluid"], [[1000, -999.97]])


def test_a_station_just_above_the_floor_must_say_that_it_is_in_the_water(tmp_path):
    station, flat = {"name": "A", "position": [1000, -999.5]}, {"heights": lambda x: 0 * x - 1000}
    with pytest.raises(sem.InputError, match=r"A lies in the water, 0.5 m above the meshed sea floor.*side: fluid"):
        placed(marine(tmp_path, [station], **flat))
    hydrophone = marine(tmp_path, [station], output={"quantities": ["pressure"]}, **flat)
    for settings in hydrophone, marine(tmp_path, [station | {"side": "fluid"}], **flat):
        assert placed(settings).receivers.positions.tolist() == [[1000, -999.5]]

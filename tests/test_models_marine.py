"""Models that hold both water and rock, which are never blended."""

import numpy as np
import pytest
from meshed_models import meshed
from test_gradient_output import KEYS, assembled
from test_models import LOSSY, configured, refusal, sampled, section, sunken, write_netcdf

import sem

ROCK = {"vp": 3000.0, "vs": 1750.0, "density": 2500.0}
WATER = {"vp": 1500.0, "vs": 0.0, "density": 1025.0}


def marine(dimension, floor=-250, water=WATER, **changes):
    """Its samples are 30 m apart, and none lies at z = -250."""
    axes = {"z": np.linspace(0, -1020, 35)} | dict.fromkeys("yx"[3 - dimension :], np.linspace(0, 1000, 6))
    wet = np.meshgrid(*axes.values(), indexing="ij")[0] > floor
    arrays = {key: np.where(wet, water[key], ROCK[key]) for key in water}
    return {"arrays": arrays, "axes": list(axes), "extent": {n: [a[0], a[-1]] for n, a in axes.items()}} | changes


def sea_and_rock(model, **beside):
    return {"model": model, "vs": 0, "z": [-250, 0]}, {"model": model, "z": [-1000, -250], **beside}


def assert_unblended(places, values):
    sea = places[-1].mean(axis=1) > -250
    for key in ROCK:
        np.testing.assert_allclose(values[key][sea], WATER[key], rtol=1e-7)
        np.testing.assert_allclose(values[key][~sea], ROCK[key], rtol=1e-7)


@pytest.mark.parametrize(
    ("dimension", "changes"),
    [
        (1, {}),
        (2, {}),
        (3, {}),
        (2, {"interpolation": "nearest"}),
        (2, {"floor": -200}),
        (2, {"floor": -290}),
        (2, {"floor": -500, "fill": "nearest"}),
        (2, {"water": WATER | {"vs": np.nan}}),
        (2, {"water": WATER | {"vs": 0.001}}),
        (2, {"water": WATER | {"vs": 866.0}}),
    ],
)
def test_each_material_takes_only_its_own_samples(dimension, changes):
    assert_unblended(*sampled(sunken(max(dimension, 2)), *sea_and_rock(marine(dimension, **changes))))


def test_water_is_known_without_vs():
    model = marine(2, water={"vp": 1500, "density": 1025})
    assert_unblended(*sampled(sunken(2), *sea_and_rock(model, vs=ROCK["vs"])))


def test_a_table_without_a_repeated_depth(tmp_path):
    rows = "0 1.5 0 1.025 900 0\n0.2 1.5 0 1.025 900 0\n0.3 3 1.75 2.5 200 100\n1 3 1.75 2.5 200 100\n"
    (tmp_path / "sea.nd").write_text(rows)
    places, values = sampled(sunken(2), *sea_and_rock(tmp_path / "sea.nd"), names=(*ROCK, "qs"), **LOSSY)
    assert_unblended(places, values)
    assert np.nanmin(values["qs"]) == pytest.approx(100)


@pytest.mark.parametrize("floor", [-240, -260])
def test_a_function_whose_floor_the_mesh_nearly_follows(floor):
    def model(x, z):
        return {key: np.where(z > floor, WATER[key], ROCK[key]) for key in ROCK}

    assert_unblended(*sampled(sunken(2), *sea_and_rock(model)))


def test_a_single_material_that_ends_at_the_floor():
    assert_unblended(*sampled(sem.box_mesh([(0, 1000), (-1000, -250)], (2, 3)), {"model": marine(2)}))
    assert_unblended(*sampled(sem.box_mesh([(0, 1000), (-250, 0)], (2, 2)), {"model": marine(2), "vs": 0}))


def test_an_acoustic_run_may_go_through_the_rock():
    vp = sampled(sunken(2), {"model": marine(2), "vs": 0})[1]["vp"]
    assert (vp.min(), vp.max()) == (1500, 3000)
    assert sampled(sunken(2), {"model": marine(2, -10), "vs": 0})[1]["vp"].min() == 1500


def test_air_with_a_token_vs_is_left_out():
    model = marine(2, water={"vp": 340, "vs": 0.001, "density": 1.2})
    assert_unblended(*sampled(sem.box_mesh([(0, 1000), (-1000, -250)], (2, 3)), {"model": model}))


def test_a_sea_is_not_made_of_rock(tmp_path):
    (path := tmp_path / "land.nd").write_text("0 3 1.75 2.5\n1 3 1.75 2.5\n")
    layers = [{"name": "Sea_water", "bottom": -250}, {"name": "rock", "bottom": -1000}]
    for model in path, lambda x, z: ROCK:
        materials = [{"region": "Sea_water", "model": model, "vs": 0}, {"region": "rock", "model": model}]
        with pytest.raises(sem.InputError, match="it has rock with vp 3000"):
            sem.prepare(meshed(2, materials=materials, layers=layers))


def test_depths_below_the_sea_floor_are_refused(tmp_path):
    path = write_netcdf(tmp_path / "m.nc", {"depth": [0, 1000]}, ROCK, {"depth": {"long_name": "Depth below seafloor"}})
    for keys in {}, {"depth_from": "surface"}:
        rock = {"model": {"file": path} | keys, "z": [-1000, -250]}
        assert "count from the sea floor" in refusal(sunken(2), WATER | {"z": [-250, 0]}, rock)


def test_slow_ground_is_not_taken_for_air_or_water():
    column = {"axes": ["z"], "extent": {"z": [0, -1000]}}
    weathered = {"vp": np.array([350, *[2000] * 50]), "vs": np.zeros(51), "density": np.full(51, 1800)}
    assert sampled(sunken(2), {"model": column | {"arrays": weathered}, "vs": 0})[1]["vp"].min() == 350
    ground = {"model": column | {"arrays": {"vp": np.linspace(600, 4600, 41)}}, "vs": 300, "density": 1800}
    (_, z), values = sampled(sunken(2), ground | {"z": [-750, 0]}, WATER | {"z": [-1000, -750]})
    np.testing.assert_allclose(values["vp"][z > -749], 600 - 4 * z[z > -749], rtol=1e-6)


def test_a_mesh_that_contradicts_the_floor_is_refused():
    assert "vs is 0" in refusal(sunken(2), *sea_and_rock(marine(2, -500)))
    assert "no water at" in refusal(sunken(2), *sea_and_rock(marine(2, -100)))
    for floor in -10, -250:
        assert "`vs: 0` beside the model" in refusal(sunken(2), {"model": marine(2, floor, fill="nearest")})
    blank = marine(2, water=dict.fromkeys(WATER, np.nan), fill="nearest")
    assert "no water at" in refusal(sunken(2), *sea_and_rock(blank))


def test_air_above_the_sea_is_left_out():
    column = [{"vp": 340, "vs": 0, "density": 1.2}, WATER, WATER, ROCK, *[ROCK] * 5]
    model = section(arrays={key: np.array([each[key] for each in column]) for key in ROCK}, axes=["z"])
    assert_unblended(*sampled(sunken(2), *sea_and_rock(model | {"extent": {"z": [60, -1000]}})))


def test_the_mesher_sizes_elements_by_unblended_speeds():
    def count(sea, rock):
        layers = [{"name": "sea", "bottom": -268}, {"name": "rock", "bottom": -1000}]
        mesh = {"extent": {"x": [0, 1000]}, "frequency": 8, "layers": layers}
        return len(sem.make_mesh(configured(2, sea | {"region": "sea"}, rock | {"region": "rock"}, mesh=mesh)).cells)

    model = marine(2, -280)
    assert count({"model": model, "vs": 0}, {"model": model}) == count(WATER, ROCK)


@pytest.mark.parametrize("floor", [-250, -290])
def test_the_gradient_is_the_transpose_and_keeps_to_each_phase(floor):
    mesh, model, random = sunken(2), marine(2, floor), np.random.default_rng(0)
    wet = model["arrays"]["vs"] == 0
    steps = {key: random.integers(-8, 9, wet.shape) * (values > 0) for key, values in model["arrays"].items()}
    changed = model | {"arrays": {key: values + steps[key] for key, values in model["arrays"].items()}}
    before, after = (sampled(mesh, *sea_and_rock(each))[1] for each in (model, changed))
    config = configured(2, *sea_and_rock(model))
    gradient = assembled(config, mesh)
    for key in KEYS:
        expected = (gradient.mesh[key] * (after[key] - before[key])).sum()
        assert (gradient.grid[key] * steps[key]).sum() == pytest.approx(expected, rel=1e-9)
    in_rock = gradient.positions[..., 1].mean(axis=1, keepdims=True) < -250
    for smoothing in None, (100, 100):
        grid = assembled(config, mesh, kernel=lambda x, z: in_rock, smoothing=smoothing).grid
        assert all(grid[key][~wet].any() and not grid[key][wet].any() for key in KEYS)

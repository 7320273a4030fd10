"""Meshes that are made to a tolerance, and the estimate of the error, against finer runs and exact solutions."""

import h5py
import numpy as np
import pytest
from cli_runs import call, write_config
from meshed_models import meshed, rock, write_surface
from small_runs import placed_shot

import sem
from sem.discretization.domain import build_domain
from sem.mesh.basis import tensor_weights
from sem.model.effective_medium import backus_average
from sem.space import geometry
from sem.validation.families import draw_model, true_errors

WATER = {"vp": 1500, "vs": 0, "density": 1025}
RICKER = {"type": "ricker", "frequency": 1}


def quake(**changes):
    return {
        "mesh": {"extent": {"x": [0, 8000]}, "bottom": -3000},
        "materials": [rock(1500)],
        "sources": [{"position": [1000, -1500], "moment_tensor": {"xz": 1e12, "xx": 4e11}, "time_function": RICKER}],
        "receivers": [{"name": "R", "line": {"start": [2500], "end": [7500], "count": 5}, "depth": 0}],
        "time": {"end": 6},
        "output": {"quantities": ["velocity"], "interval": 0.04},
        "solver": {"device": "cpu", "threads": 1},
    } | changes


def integral(domain, compute):
    cells = np.arange(len(domain.mesh.cells))
    volumes = geometry.jacobians(domain.mesh, cells, domain.degree) * tensor_weights(
        domain.degree, domain.mesh.dimension
    )
    return (volumes * domain.model.gather(cells, lambda local: [compute(local)])[0]).sum()


def geology(tmp_path, dimension):
    """A sea that ends at a coast, over a lens of sediment that pinches out on both sides."""

    def relief(x, y=0):
        return 0.15 * (x - 4500) + 0.03 * y

    def thickness(x, y=0):
        return (300 - 300 * ((x - 4500) / 2000) ** 2).clip(0)

    layers = [
        {"name": "sea", "bottom": write_surface(tmp_path / "relief.txt", dimension, relief, 8000)},
        {"name": "lens", "bottom": {"file": write_surface(tmp_path / "lens.txt", dimension, thickness, 8000, 81)}},
        {"name": "rock", "bottom": -3000},
    ]
    layers[1]["bottom"]["depth_from"] = "layer_top"
    extent = {"x": [0, 8000], "y": [0, 2000]} if dimension == 3 else {"x": [0, 8000]}
    materials = [WATER | {"region": "sea"}, rock(900, region="lens", density=1800), rock(2000, region="rock")]
    settings = quake(mesh={"extent": extent, "layers": layers}, materials=materials)
    settings["receivers"][0]["depth_from"] = "ground"
    if dimension == 3:
        settings["sources"][0] |= {"position": [1000, 900, -1500], "time_function": RICKER | {"frequency": 0.4}}
        settings["receivers"][0]["line"] |= {"start": [2500, 1000], "end": [7500, 1000]}
    return settings


@pytest.mark.parametrize("seed", [4, 15, *(pytest.param(n, marks=pytest.mark.slow) for n in (0, 2, 3, 6, 9, 11, 27))])
def test_hard_models_meet_each_tolerance_and_know_their_error(seed, tmp_path):
    model = draw_model(seed, tmp_path)
    reference = sem.run(model.reference)
    sizes = []
    for tolerance in 0.01, 0.1:
        result = sem.run(model.settings, overrides=[f"mesh.tolerance={tolerance}"])
        errors = true_errors(result, reference)
        assert errors.max() < tolerance
        assert (abs(np.log(result.estimated_error / errors))[errors > 0.01] < np.log(3)).all()
        assert result.attributes["estimated_error"] == result.estimated_error.max()
        sizes.append(result.attributes["elements"] * result.attributes["steps"])
    assert sizes[1] < sizes[0]


@pytest.mark.slow
def test_a_coast_over_a_lens_converges(solver, tmp_path):
    settings = geology(tmp_path, 2)
    simulation = sem.prepare(settings | {"solver": solver})
    assert simulation.domain.model.averaged.any() and not simulation.domain.topology.conforming
    assert true_errors(simulation.run(), sem.run(settings, overrides=["mesh.tolerance=0.002"])).max() < 0.03


@pytest.mark.parametrize("dimension", [2, 3])
def test_a_coast_keeps_its_water_and_its_sediment(dimension, tmp_path):
    domain = build_domain(sem.load_config(geology(tmp_path, dimension)))
    breadth, shores = (2000, np.linspace(4500, 4100, 101)) if dimension == 3 else (1, np.array([4500.0]))
    water = breadth * np.mean(0.15 * shores**2 / 2)
    assert (
        0.985 < integral(domain, lambda local: np.full((1, 1), local.material.fluid)) / water <= 1
    )  # but the shallows
    lens = integral(domain, lambda local: (2200 - local.speeds[2]) / 400 * (not local.material.fluid))
    assert lens == pytest.approx(breadth * 300 * 4000 * 2 / 3, rel=0.01)
    cells = domain.boundaries.under("absorbing")[0]
    corners = domain.mesh.points[domain.mesh.corners[cells]]
    ends = domain.mesh.points.min(axis=0), domain.mesh.points.max(axis=0)
    assert (np.isclose(corners, ends[0]) | np.isclose(corners, ends[1])).any(axis=(1, 2)).all(), "a wall absorbs"


@pytest.mark.slow
def test_a_coast_in_three_dimensions_runs_stably_behind_the_default_layer(solver, tmp_path):
    settings = geology(tmp_path, 3) | {"solver": solver, "time": {"end": 2.5}}
    result = sem.run(settings, overrides=["mesh.tolerance=0.1", "absorbing_layer.elements=4", "mesh.degree=4"])
    assert 0 < abs(result.velocity).max() < 1e-4


def test_a_backus_average_of_fine_layers_is_the_classical_one():
    vs, density = np.tile([[500.0, 1500], [1800, 2400]], 200)
    shear, longitudinal = density * vs**2, density * (2 * vs) ** 2
    mass, c11, c13, c33, c44, c66 = backus_average(4, np.linspace(-1, 1, 401), 2 * vs, vs, density)[:, 2]
    assert [mass, c44, c66] == pytest.approx([2100, 1 / np.mean(1 / shear), shear.mean()], rel=1e-3)
    assert [c33, c13] == pytest.approx([1 / np.mean(1 / longitudinal), c33 / 2], rel=1e-3)
    assert c11 == pytest.approx(np.mean(3 * shear) + c33 / 4, rel=1e-3)


@pytest.mark.parametrize(
    ("top", "bottom", "vs", "gain"), [(0, -6, 900, 3), (0, -12, 500, 0.9), (0, -2, 100, 0.9), (-1000, -1003, 150, 0.9)]
)
def test_a_thin_layer_is_averaged_as_far_as_the_tolerance_allows(top, bottom, vs, gain):
    above = [rock(1500, z=[top, 0])] if top else []
    settings = quake(materials=[*above, rock(vs, z=[bottom, top]), rock(1500, z=[-3000, bottom])])
    averaged, followed = sem.prepare(settings), sem.prepare(settings, overrides=["mesh.effective_medium=false"])
    assert averaged.time_axis.step > gain * followed.time_axis.step
    assert true_errors(averaged.run(), followed.run()).max() < 0.03


@pytest.mark.parametrize(
    ("cover", "depth"),
    [
        ({"vp": 6000, "vs": 3500, "density": 2700}, 1500),
        ({"vp": 2700, "vs": 1500, "density": 800}, 1500),
        ({"vp": 1800, "vs": 1500, "density": 2200}, 1500),
        (rock(1100), 6),
    ],
    ids=["stiff", "light", "dry", "with a source in it"],
)
@pytest.mark.slow
def test_a_cover_that_is_not_just_soft_meets_the_tolerance(cover, depth):
    settings = quake(materials=[cover | {"z": [-15, 0]}, rock(1500, z=[-3000, -15])])
    settings["sources"][0]["position"] = [1000, -depth]
    followed = sem.run(settings, overrides=["mesh.effective_medium=false", "mesh.tolerance=0.01"])
    assert true_errors(sem.run(settings), followed).max() < 0.03


@pytest.mark.slow
def test_hills_as_narrow_as_an_element_are_followed_and_cliffs_everywhere_are_refused(tmp_path):
    def hilly(name, heights):
        settings = quake()
        settings["mesh"]["top"] = write_surface(tmp_path / name, 2, heights, 8000, 801)
        return settings

    settings = hilly("hills.txt", lambda x: 25 * np.sin(x / 70))
    assert true_errors(sem.run(settings), sem.run(settings, overrides=["mesh.tolerance=0.003"])).max() < 0.03
    with pytest.raises(sem.InputError, match="the terrain is rougher"):
        sem.prepare(hilly("spikes.txt", lambda x: np.random.default_rng(1).normal(0, 15, x.shape)))


def test_an_effective_medium_takes_a_qp_that_only_just_suits_the_true_speeds():
    lossy = {"qs": 50, "qp": 121}
    layers = [rock(900, z=[-4, 0], **lossy), rock(1500, z=[-3000, -4], **lossy)]
    settings = quake(materials=layers, attenuation={"reference_frequency": 1})
    simulation = sem.prepare(settings)
    assert simulation.domain.model.averaged.any()
    assert true_errors(simulation.run(), sem.run(settings, overrides=["mesh.effective_medium=false"])).max() < 0.03


@pytest.mark.slow
def test_an_interface_inside_a_box_is_refused_and_a_tolerance_mends_it():
    materials = [rock(400, z=[-70, 0]), rock(2000, z=[-3000, -70])]
    box = {"box": {"x": [0, 8000], "z": [-3000, 0]}, "elements": [80, 30]}
    with pytest.raises(sem.InputError, match=r"interfaces cut through its elements.*mesh.tolerance: 0.03"):
        sem.prepare(quake(materials=materials, mesh=box))
    reference = sem.run(quake(materials=materials), overrides=["mesh.tolerance=0.003"])
    assert true_errors(sem.run(quake(materials=materials, mesh=box | {"tolerance": "3%"})), reference).max() < 0.03


def test_a_run_fails_if_only_its_traces_show_the_error(tmp_path):
    """The direct wave is accurate, but it then rings between free faces."""
    mesh = {"box": {"x": [0, 8000], "z": [-3000, 0]}, "elements": [16, 6]}
    receivers = [{"name": "A", "position": [2600, -1400]}]
    settings = quake(mesh=mesh, receivers=receivers, boundaries={"all": "free"}, time={"end": 240})
    with pytest.raises(sem.RunError, match="the traces show that the box is too coarse"):
        sem.run(settings, output=tmp_path / "run.h5")
    failed = sem.load(tmp_path / "run.h5")
    assert failed.status == "failed" and len(failed.time) == failed.planned_samples
    finer = sem.run(settings, overrides=["mesh.degree=7"])
    assert 1 / 3 < failed.estimated_error[0] / true_errors(failed, finer)[0] < 3


def test_a_receiver_on_a_source_is_named_and_refines_nothing(caplog):
    settings = quake()
    plain = len(sem.make_mesh(settings).cells)
    settings["receivers"].append({"name": "ON", "position": [1000, -1500]})
    result = sem.run(settings)
    assert "on top of a source" in caplog.text and "ON" in caplog.text
    assert result.attributes["elements"] == plain
    assert result.estimated_error[-1] > 0.5 > 0.03 > result.estimated_error[:-1].max()


def test_channels_of_a_fibre_have_estimates_too(tmp_path):
    fibre = {"name": "F", "fibre": {"path": [[4000, -10], [4000, -900]], "spacing": 100, "gauge_length": 100}}
    sem.run(quake(receivers=[fibre]), output=tmp_path / "run.h5")
    with h5py.File(tmp_path / "run.h5") as file:
        errors = file["fibre/estimated_error"][()]
        assert errors.shape == file["fibre/name"].shape and 0 < errors.max() == file.attrs["estimated_error"] < 0.03


def test_a_slow_pocket_refines_only_its_surroundings():
    def model(x, y, z):
        vs = 2000 - 1500 * np.exp(-((x - 1870) ** 2 + (y - 2300) ** 2 + z**2) / 300**2)
        return {"vp": 2 * vs, "vs": vs, "density": 2000}

    mesh = sem.make_mesh(meshed(3, materials=[{"model": model}], frequency=2))
    edges = geometry.longest_edges(mesh, slice(None))[:, :2]
    assert edges.min() < 280 and edges.max() > 600
    assert len(mesh.cells) < 4000**2 * 3000 / edges.min() ** 3 / 5


def test_a_zone_of_tiny_elements_adds_only_a_few_for_each_halving():
    def count(size):
        zone = {"size": size, "x": [1777, 1777 + size], "z": [-1333 - size, -1333]}
        box = {"box": {"x": [0, 8000], "z": [-3000, 0]}, "elements": [16, 6], "refine": [zone]}
        return len(sem.make_mesh(quake(mesh=box)).cells)

    assert 10 * 3 < count(2.0**-8) - count(2.0**2) < 10 * 30


def test_a_lowest_speed_gives_the_mesh_of_that_speed():
    slow = sem.make_mesh(quake(materials=[rock(1000)]))
    bounded = sem.make_mesh(quake(), overrides=["mesh.lowest_speed=1000"])
    assert len(bounded.cells) == len(slow.cells) > 1.5 * len(sem.make_mesh(quake()).cells)


def test_a_turned_extent_is_the_same_mesh_turned():
    extent = {"x": [0, 4000], "y": [1000, 3000]}
    plain, turned = (sem.make_mesh(meshed(3, extent=extent | keys)) for keys in ({}, {"azimuth": 30}))
    east, north = (plain.points[:, :2] - 2000).T
    expected = (east + 1j * north) * np.exp(-1j * np.radians(30)) + 2000 + 2000j
    assert turned.points[:, 0] + 1j * turned.points[:, 1] == pytest.approx(expected)
    settings = meshed(3, extent=extent | {"azimuth": 30})
    with pytest.raises(sem.InputError, match="outside"):
        placed_shot(sem.load_config(settings, ["sources.0.position=[100, 1100, -100]"]))


def test_another_source_gets_another_mesh():
    first = sem.prepare(quake())
    sharper = [first.config.sources[0].model_dump(exclude_none=True) | {"time_function": RICKER | {"frequency": 1.5}}]
    assert len(first.changed(sources=sharper).domain.mesh.cells) == len(sem.make_mesh(quake(sources=sharper)).cells)
    assert first.changed(receivers=[{"name": "A", "position": [5000, 0]}]).backend is first.backend


@pytest.mark.slow
def test_a_gradient_on_real_geology_passes_the_taylor_test(tmp_path):
    settings = geology(tmp_path, 2) | {"time": {"end": 3}}
    settings["solver"] |= {"precision": "float64"}
    settings["mesh"]["tolerance"] = 0.1
    settings["gradient"] = {
        "misfits": [{"function": lambda traces: ((traces.synthetic**2).sum() / 2, traces.synthetic)}]
    }
    objective = sem.prepare_inversion(settings)

    def misfit(change):
        sea, lens, base = settings["materials"]
        return objective.misfit(materials=[sea, lens | {"vs": lens["vs"] + change}, base])

    assert objective.gradient().materials[1]["vs"] == pytest.approx((misfit(0.01) - misfit(-0.01)) / 0.02, rel=1e-5)


def test_the_forecast_is_near_the_real_job(tmp_path):
    settings = quake(
        materials=[rock(300, z=[-300, 0]), rock(1500, z=[-9000, -300])], time={"end": 30, "local_stepping": False}
    )
    settings["mesh"] = {"extent": {"x": [0, 60e3]}, "bottom": -9000, "degree": 4}
    forecast, real = sem.forecast(settings), sem.prepare(settings)
    elements = len(real.domain.mesh.cells)
    assert elements > 8000
    expected = elements, len(real.layer.body.origins) - elements, real.time_axis.steps
    assert (forecast.elements, forecast.layer_elements, forecast.steps) == pytest.approx(expected, rel=0.3)
    config = write_config(tmp_path, **settings)
    assert "on one H200" in call("check", config, "--estimate", "--gpu", "h200").output
    assert "H100, H200" in call("check", config, "--gpu", "abacus", code=2).output


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"tolerance": 3}, "expected a fraction from 0.0001 to 0.5, such as 0.03 or 3%"),
        ({"tolerance": 0.03, "points_per_wavelength": 5}, "give only one"),
        ({"frequency": 1e4}, r"that takes about [\d,]+ elements; the limit.*1500 m/s"),
        ({"extent": {"x": [0, 1], "azimuth": 5}}, "only a 3-D extent"),
        ({"materials": [rock(900, z=[-1000, 0])]}, "none holds at z = -"),
        ({"layers": [{"name": "a", "bottom": 50}, {"name": "b", "bottom": -900}]}, "nowhere lower"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(sem.InputError, match=message):
        sem.make_mesh(meshed(3, **keys))

"""Local time stepping, against small global steps, its order, its energy and its plan."""

from functools import cache

import numpy as np
import pytest
from dense_reference import stiffness_and_mass
from earth_models import SCENARIOS, SEDIMENT, WATER, ZINC, point, scenario, sea_materials
from graded_meshes import crossed, pinched, random_graded, spaced
from small_runs import ROCK, awkward, config, cube

import sem
from sem.backends.cuda.source import STRATEGIES
from sem.runtime import lts_planning
from sem.signal.misfit import misfit
from sem.timestepping import cfl_bounds

ONE_THREAD = {"device": "cpu", "threads": 1}
LOSSY = {"qp": 40, "qs": 20}
MEDIA = {
    "rock": [ROCK],
    "lossy": [ROCK | LOSSY],
    "water": [WATER],
    "sea": [WATER | {"z": [500, 1000], "qkappa": 50}, ROCK | LOSSY | {"z": [0, 500]}],
}


def prepare(settings, mesh, **time):
    return sem.Simulation(sem.load_config(settings | {"time": settings["time"] | time}), mesh, strict=False)


def survey(medium, solver, source, frequency, boundary="stacey", dimension=2):
    places = [(503, 505, 512), (700, 420, 310), (250, 700, 950), (900, 880, 900), (100, 200, 130), (500, 300, 20)]
    tensor = dict.fromkeys(["xx", "zz", "yy"][:dimension], 1e12) | ({} if medium == "water" else {"xz": 2e12})
    ricker = {"type": "ricker", "frequency": frequency}
    return config(
        dimension,
        solver,
        materials=MEDIA[medium],
        attenuation={"reference_frequency": frequency},
        boundaries={"sides": boundary, "bottom": boundary},
        sources=[{"position": point(dimension, *source), "moment_tensor": tensor, "time_function": ricker}],
        receivers=[{"name": f"R{n}", "position": point(dimension, *place)} for n, place in enumerate(places)],
        time={"end": 0.7},
        output={"quantities": ["displacement", "velocity", "pressure"], "interval": 0.004},
    )


def worst_misfit(local, settings, mesh):
    """Over receivers and quantities, against a global step of half the limit."""
    plain = prepare(
        settings, mesh, local_stepping=False, start=local.time_axis.start, step=local.limit.without_levels / 2
    )
    ours, theirs = local.run(), plain.run()
    return max(
        misfit(*pair) for name in ours.quantities for pair in zip(ours.traces(name), theirs.traces(name), strict=True)
    )


@pytest.mark.parametrize("source", [(501, 499, 498), (300, 400, 350)], ids=["finest", "coarsest"])
@pytest.mark.parametrize("medium", ["rock", *(pytest.param(name, marks=pytest.mark.slow) for name in list(MEDIA)[1:])])
def test_traces_match_a_small_global_step(solver, medium, source):
    settings, mesh = survey(medium, solver, source, 14 if medium in ("rock", "lossy") else 7), pinched(2, 40, 0.03)
    local = prepare(settings, mesh, local_stepping=True)
    plan, cell = local.problem.plan, local.forcing.points[0].location.cell[0]
    assert len(plan.counts) >= 4
    assert plan.levels[cell] == (len(plan.counts) - 1 if source[0] == 501 else 0)
    found = worst_misfit(local, settings, mesh)
    print(medium, source, plan.counts, f"{found:.3%} of at most {plan.error:.3%}")
    assert found < plan.error < 0.005


@pytest.mark.slow
@pytest.mark.parametrize(
    "source", [(501, 499, 498), pytest.param((250, 300, 350), marks=pytest.mark.exhaustive)], ids=["finest", "coarsest"]
)
def test_and_in_three_dimensions(source):
    settings, mesh = survey("lossy", {}, source, 4, dimension=3), pinched(3, 14, 0.015, 330)
    settings["time"]["end"] = 0.55
    local = prepare(settings, mesh, local_stepping=True)
    assert len(local.problem.plan.counts) >= 4
    found = worst_misfit(local, settings, mesh)
    print(source, local.problem.plan.counts, f"{found:.3%}")
    assert found < 0.005


@pytest.mark.slow
@pytest.mark.parametrize("boundary", ["stacey", "absorbing"])
@pytest.mark.parametrize("medium", ["rock", "water", "sea"])
def test_finer_levels_may_reach_the_boundary(medium, boundary):
    settings, mesh = survey(medium, ONE_THREAD, (300, 400, 350), 1.6, boundary), crossed(2, 24)
    settings["time"]["end"] = 1.2
    if medium == "sea":
        settings["materials"] = sea_materials({"qkappa": 50}, LOSSY, LOSSY)
    local = prepare(settings, mesh, local_stepping=True)
    assert len(local.problem.plan.counts) >= 3
    assert worst_misfit(local, settings, mesh) < 0.005


def test_convergence_in_time_is_of_second_order(monkeypatch):
    settings = survey("rock", ONE_THREAD | {"precision": "float64"}, (501, 499, 498), 8, "free")
    settings["time"] |= {"start": -0.2, "end": 0.4, "dispersion_correction": False}
    settings["output"] = {}
    mesh, step, errors = pinched(2, 20, radius=300), 0.002, []
    exact = prepare(settings, mesh, step=step / 64, local_stepping=False).run().traces("displacement")[..., ::64]
    for finer in 1, 2, 4:
        # The bounds shrink with the step, so that each element keeps its level.
        monkeypatch.setattr(lts_planning, "step_bounds", lambda *given, n=finer: cfl_bounds.step_bounds(*given) / n)
        monkeypatch.setattr("sem.timestepping.cfl_limit.NEEDLESS", np.inf)
        local = prepare(settings, mesh, step=step / finer, local_stepping=True)
        assert len(local.problem.plan.counts) >= 4
        errors.append(misfit(local.run().traces("displacement")[..., ::finer], exact))
    orders = np.log2(np.divide(errors[:-1], errors[1:]))
    print(errors, orders)
    assert np.abs(orders - 2).max() < 0.1


def energy_after_the_source(settings, mesh, steps):
    """The longest step that levels allow is taken, however inaccurate."""
    settings = settings | {"receivers": [], "output": {}, "solver": settings["solver"] | {"allow_unresolved": True}}
    for source in settings["sources"]:
        source["time_function"] = {"type": "ricker", "frequency": 30}
    first = prepare(settings, mesh, local_stepping=False)
    step = 0.8 * np.percentile(cfl_bounds.step_bounds(first.domain.body, first.domain.model), 90)
    settings["output"] = {"energy_interval": steps * step / 500}
    local = prepare(settings, mesh, local_stepping=True, step=step, end=steps * step, dispersion_correction=False)
    assert len(local.problem.plan.counts) >= 3
    time, kinetic, potential = local.run().energy
    return (kinetic + potential)[time > 0.5]


def closed_box(seed, solver, steps):
    materials = [[ROCK], [WATER], [WATER | {"region": "top"}, ROCK | {"region": "rest"}], [ZINC]][seed % 4]
    mesh = random_graded(2, 10, seed)
    mesh.regions.update(top=np.arange(60, 100), rest=np.arange(60))
    settings = config(2, solver, materials=materials, boundaries={"all": "rigid" if seed % 8 in (0, 3) else "free"})
    settings["sources"][0]["moment_tensor"] = {"xx": 1e12, "zz": 1e12}
    energy = energy_after_the_source(settings, mesh, steps)
    drift = np.abs(energy / energy[0] - 1).max()
    print(seed, f"{drift:.1e}")
    return drift


@pytest.mark.parametrize("seed", range(4))
def test_energy_is_conserved_to_rounding(solver, seed):
    assert closed_box(seed, solver | {"precision": "float64"}, 1500) < 1e-9


@pytest.mark.slow
@pytest.mark.parametrize("seed", [pytest.param(n, marks=[pytest.mark.exhaustive] * (n >= 4)) for n in range(20)])
def test_energy_stays_over_a_hundred_thousand_steps(seed):
    assert closed_box(seed, ONE_THREAD, 100_000) < 2e-5


@pytest.mark.slow
@pytest.mark.parametrize("boundary", ["stacey", "absorbing"])
@pytest.mark.parametrize("name", ["sea", "lossy rock", "lossy water", "antiplane"])
def test_nothing_grows_late(name, boundary):
    settings, _ = scenario(name, 2, ONE_THREAD)
    settings["boundaries"] = {"sides": boundary, "bottom": boundary}
    if boundary == "stacey":
        settings.pop("absorbing_layer", None)
    energy = energy_after_the_source(settings, crossed(2, 8), 20_000)
    windows = np.array([part.max() for part in np.array_split(energy, 10)]) / energy.max()
    print(name, boundary, np.log10(np.abs(windows)).round(1))
    assert (windows[1:] <= np.maximum(windows[:-1], 1e-9)).all()


def combined(name, dimension, solver, boundary, end):
    settings, _ = scenario(name, dimension, solver | {"allow_unresolved": True})
    settings["boundaries"] = {"sides": boundary, "bottom": boundary}
    settings["absorbing_layer"] = settings.get("absorbing_layer", {}) | {"elements": 2}
    settings["sources"][0]["position"][-1] = 400
    if boundary == "stacey":
        del settings["absorbing_layer"]
        settings["sources"][0]["position"][0] = 60  # so that a source and the boundary share nodes
    for source in settings["sources"]:
        source["time_function"] = {"type": "ricker", "frequency": 5}
    settings["output"] |= {"peak_motion": name != "lossy water", "energy_interval": end / 3}
    local = prepare(
        settings, crossed(dimension, 4), local_stepping=True, step=0.012, end=end, dispersion_correction=False
    )
    assert len(local.problem.plan.counts) >= 3
    return local.run()


@cache
def expected(name, dimension, boundary, end):
    return combined(name, dimension, ONE_THREAD | {"precision": "float64"}, boundary, end)


def check_agreement(name, dimension, solver, boundary, end):
    result, wanted = combined(name, dimension, solver, boundary, end), expected(name, dimension, boundary, end)
    tolerance = {"float32": 5e-4, "float64": 1e-9}[solver["precision"]]
    for quantity in wanted.quantities:
        assert misfit(result.traces(quantity), wanted.traces(quantity)) < tolerance, quantity
    assert misfit(np.array(result.energy[1:]), np.array(wanted.energy[1:])) < tolerance
    if name != "lossy water":
        assert misfit(*(each.peak_motion.values["velocity"] for each in (result, wanted))) < tolerance


@pytest.mark.parametrize("boundary", ["stacey", "absorbing"])
@pytest.mark.parametrize(
    ("name", "dimension"), [pytest.param(*each, marks=[pytest.mark.slow] * (each[1] == 3)) for each in SCENARIOS]
)
@pytest.mark.slow
def test_features_combine_on_each_device(solver, name, dimension, boundary):
    check_agreement(
        name, dimension, solver | {"precision": "float32" if boundary == "stacey" else "float64"}, boundary, 0.6
    )


@pytest.mark.slow
@pytest.mark.parametrize("assembly", STRATEGIES)
def test_and_in_the_emulated_kernels(emulated_gpu, assembly):
    name, boundary = {
        "atomics": ("sea", "stacey"),
        "coloring": ("lossy rock", "absorbing"),
        "segmented": ("sea", "absorbing"),
    }[assembly]
    check_agreement(name, 2, {"device": "cuda", "assembly": assembly, "precision": "float64"}, boundary, 0.15)


@pytest.mark.parametrize("dimension", [2, 3])
def test_an_elements_bound_is_a_little_under_its_own_limit(dimension):
    random = np.random.default_rng(0)
    for _ in range(6):
        mesh = cube(dimension, 1)
        mesh.points[:] += random.uniform(-200, 200, mesh.points.shape)
        mesh.points[:] *= np.exp(random.normal(0, 0.7, dimension))
        settings = config(dimension, ONE_THREAD, boundaries={"all": "free"}, receivers=[])
        settings["sources"][0]["position"] = mesh.points.mean(axis=0).tolist()
        problem = prepare(settings, mesh, local_stepping=False).problem
        stiffness, mass = stiffness_and_mass(problem)
        used = np.repeat(mass, dimension) > 0
        roots = np.repeat(mass, dimension)[used] ** -0.5
        matrix = (stiffness @ np.eye(len(used))[:, used])[used]
        limit = 2 / np.sqrt(np.linalg.eigvalsh(matrix * roots * roots[:, None])[-1])
        assert 0.82 < cfl_bounds.step_bounds(problem.layer.body, problem.domain.model)[0] / limit < 1.03


def test_wrong_bounds_cost_speed_and_not_stability(monkeypatch):
    random = np.random.default_rng(0)
    monkeypatch.setattr(
        lts_planning,
        "step_bounds",
        lambda *given: (true := cfl_bounds.step_bounds(*given)) * random.uniform(1, 2, len(true)),
    )
    settings = survey("rock", ONE_THREAD, (501, 499, 498), 3, "free")
    settings["output"] = {"energy_interval": 0.5}
    local = prepare(settings, pinched(2, 20, radius=300), local_stepping=True, end=8)
    time, kinetic, potential = local.run().energy
    assert local.problem.plan and np.ptp((kinetic + potential)[time > 0.5]) < 1e-3 * kinetic.max()


def test_auto_takes_levels_only_where_they_gain():
    settings = survey("rock", ONE_THREAD, (300, 400, 350), 5)
    assert prepare(settings, cube(2, 30)).problem.plan is None
    assert prepare(settings, awkward(2, 30)).problem.plan is None
    assert prepare(settings, pinched(2, 30), local_stepping=False).problem.plan is None
    local = prepare(settings, pinched(2, 30))
    assert local.setup.gain > 2


@pytest.mark.slow
def test_output_that_is_not_corrected_gets_a_shorter_step():
    settings, mesh = survey("rock", ONE_THREAD, (300, 400, 350), 10), pinched(2, 40)
    free = prepare(settings, mesh).time_axis.step
    settings["time"]["dispersion_correction"] = False
    local = prepare(settings, mesh)
    assert 1.5 * local.limit.without_levels < local.time_axis.step < 0.8 * free
    assert worst_misfit(local, settings, mesh) < 0.005


@pytest.mark.slow
def test_a_slow_basin_that_traps_waves_stays_accurate():
    settings = survey("rock", ONE_THREAD, (300, 400, 350), 8)
    mesh = spaced(2, [np.ones(40), [*np.ones(30), *[0.06] * 12]])
    mesh.regions.update(rock=np.arange(1200), basin=np.arange(1200, 1680))
    settings["materials"] = [ROCK | {"region": "rock"}, SEDIMENT | {"vs": 500, "region": "basin"}]
    settings["receivers"][0]["position"] = [800, 1000]
    local = prepare(settings, mesh, end=1.5, local_stepping=True)
    settings["time"]["end"] = 1.5
    assert local.problem.plan and worst_misfit(local, settings, mesh) < 0.005


@pytest.mark.slow
def test_a_surface_wave_that_crosses_many_slivers_stays_accurate():
    mesh = cube(2, (90, 12))
    mesh.points[:] *= [2.25, 0.3]
    mesh.points[11 * 91 + 1 : 12 * 91 - 1 : 4, 1] += 22.5
    settings = survey("rock", ONE_THREAD, (200, 0, 280), 14)
    settings |= {"receivers": [{"name": "far", "position": [2100, 300]}], "time": {"end": 1.4}}
    local = prepare(settings, mesh, local_stepping=True)
    assert local.problem.plan and worst_misfit(local, settings, mesh) < 0.005


@pytest.mark.slow
def test_a_given_step_needs_the_switch_and_is_doubted_if_long():
    settings, mesh = survey("rock", ONE_THREAD, (300, 400, 350), 14), pinched(2, 40)
    settings["time"]["step"] = 0.0008
    with pytest.raises(sem.InputError, match=r"above the CFL limit.*local_stepping"):
        prepare(settings, mesh)
    report = sem.check(settings, mesh=mesh, overrides=["time.local_stepping=true"])
    assert report.setup.time_step == 0.0008
    assert any("local stepping at this time.step may add" in text for text in report.setup.warnings)
    with pytest.raises(sem.InputError, match="above the CFL limit"):
        prepare(settings, mesh, local_stepping=True, step=0.1)


def test_levels_are_reported_stored_and_drawn():
    settings, mesh = survey("rock", ONE_THREAD, (300, 400, 350), 5), pinched(2, 30)
    report, result = sem.check(settings, mesh=mesh), sem.run(settings, mesh=mesh)
    counts = report.setup.levels.elements
    assert sum(counts) == 900 and f"{counts[1]:,} at 1/2" in str(report) and "times as fast" in str(report)
    assert np.bincount(result.time_levels).tolist() == counts
    for source in settings, result:
        drawn = sem.plot(source, "model", quantity="level", mesh=mesh).axes[0].images[0].get_array()
        assert (np.nanmin(drawn), np.nanmax(drawn)) == pytest.approx((0, len(counts) - 1), abs=1e-5)

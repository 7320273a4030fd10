"""Gradients against finite differences, the transpose's identity, and a travel time in closed form."""

import json
import subprocess

import gradient_cases
import numpy as np
import pytest
from earth_models import RICKER
from full_runs import environment, launcher
from gradient_cases import EVERY, PROPERTIES, case, gaps, prepared, shared_case, taylor, wiggled, with_shots
from small_runs import ROCK, cube

import sem
from sem.config.schema import MomentTensor

ONE_THREAD = {"device": "cpu", "threads": 1}
ALL, LEVELS, SPACE = {"quantities": EVERY}, {"quantities": EVERY, "levels": True}, {"dimension": 3, "count": 4}
REFINED = {"refined": True}
QUICK = [("lossy sea", "graded", LEVELS), ("lossy water", "pml", ALL)]
CASES = [
    *QUICK,
    ("rock", "rigid", {"degree": 5}),
    ("rock", "stacey", {"levels": True}),
    ("lossy", "graded", LEVELS),
    ("uniform lossy", "pml", ALL),
    ("shale", "graded", ALL),
    ("zinc", "stacey", {}),
    ("antiplane", "pml", {"quantities": ("displacement", "acceleration", "rotation")}),
    ("water", "rigid", {"quantities": ("pressure",)}),
    ("lossy water", "stacey", LEVELS),
    ("lossy water", "graded", ALL),
    ("sea", "stacey", ALL),
    ("lossy sea", "stacey", LEVELS),
    ("lossy sea", "graded", ALL | SPACE),
    ("lossy sea", "stacey", LEVELS | SPACE | {"degree": 2}),
    ("uniform lossy", "pml", ALL | SPACE | {"count": 3, "degree": 4}),
    ("lossy water", "pml", ALL | SPACE | {"count": 3}),
    ("shale", "stacey", SPACE | {"count": 2, "degree": 6}),
    ("lossy sea", "graded", ALL | REFINED),
    ("lossy", "stacey", ALL | REFINED | SPACE | {"count": 3, "degree": 2}),
    ("lossy water", "pml", ALL | REFINED),
]
each_case = pytest.mark.parametrize(
    ("medium", "boundary", "choices"),
    [
        pytest.param(
            *entry,
            id=f"{entry[0]}, {entry[1]}, {entry[2].get('dimension', 2)}-D"
            + "".join(f", {key}" for key in ("levels", "refined") if key in entry[2]),
            marks=[] if entry in QUICK else pytest.mark.slow,
        )
        for entry in CASES
    ],
)
each_device = pytest.mark.parametrize(
    "device", [pytest.param(ONE_THREAD, id="cpu"), pytest.param({"device": "cuda"}, id="cuda", marks=pytest.mark.gpu)]
)


def strengths(source):
    tensor = [source.get("moment_tensor", {}).get(key, 0.0) for key in MomentTensor.model_fields]
    return {"force": source.get("force", 0.0), "moment_tensor": tensor, "pressure": source.get("pressure", 0.0)}


@each_device
@each_case
def test_the_transpose_is_exact_and_taylor_is_second_order(device, medium, boundary, choices):
    settings, mesh = case(medium, boundary, device, **choices)
    inversion, gradient = prepared(settings, mesh)
    plan = inversion.setup.problem.plan
    assert not choices.get("levels") or len(plan.counts) >= 3
    assert inversion.first.time_axis.corrected

    # The misfit is linear in the traces, and those in the sources: <F s, r> = <s, F' r>.
    parts = [
        np.nansum(gradient.sources[""][key][index] * np.array(value))
        for index, source in enumerate(settings["sources"])
        for key, value in strengths(source).items()
    ]
    print(f"dot product {abs(sum(parts) / gradient.misfit - 1):.1e}")
    assert sum(parts) == pytest.approx(gradient.misfit, rel=1e-10, abs=0)

    for key in PROPERTIES:
        if not any(material.get(key) for material in settings["materials"]):
            assert not gradient.mesh[key].any()
            continue
        changes, foretold = taylor(inversion, gradient, settings["materials"], key, [5e-4, -5e-4, 1e-3, -1e-3])
        remainders = (changes - foretold).reshape(2, 2)
        order = np.log2(np.abs(remainders[1]).sum() / np.abs(remainders[0]).sum())
        error = changes @ [8, -8, -1, 1] / 12 / foretold[0] - 1
        print(f"{key}: order {order:.3f}, error {abs(error):.1e}")
        assert order == pytest.approx(2, abs=0.02)
        assert abs(error) < 1e-7


@pytest.mark.parametrize(
    ("medium", "dimension"), [("lossy sea", 2), pytest.param("lossy sea", 3, marks=pytest.mark.slow)]
)
@pytest.mark.slow
def test_the_derivatives_by_a_sources_position_and_delay(medium, dimension):
    settings, mesh = case(medium, "stacey", ONE_THREAD, dimension=dimension, quantities=EVERY, levels=dimension == 2)
    settings["materials"] = wiggled(settings["materials"], "density", 0.1)
    settings["sources"][0]["position"][0] += 3
    inversion, gradient = prepared(settings, mesh)
    random, count = np.random.default_rng(0), len(settings["sources"])
    moves, delays = random.normal(size=(count, dimension)), random.normal(size=count) / 1000

    def misfit(size):
        sources = [
            source | {"position": source["position"] + size * move, "time_function": RICKER | {"delay": size * delay}}
            for source, move, delay in zip(settings["sources"], moves, delays, strict=True)
        ]
        return inversion.misfit(sources=sources)

    found = gradient.sources[""]
    foretold = (found["position"] * moves).sum() + found["delay"] @ delays
    assert (misfit(0.003) - misfit(-0.003)) / 0.006 == pytest.approx(foretold, rel=1e-6)


def test_fibres_true_north_and_a_low_pass_are_transposed_too():
    settings, _ = case("rock", "stacey", ONE_THREAD, dimension=3, degree=2, quantities=("velocity", "strain"))
    mesh = cube(3, 2)
    mesh.points[:] += [290e3, 6000e3, 0]
    for entry in settings["sources"] + settings["receivers"]:
        entry["position"] = np.add(entry["position"], [290e3, 6000e3, 0])
    path = np.array([[100, 200, 900], [700, 300, 700], [800, 900, 300]]) + np.array([290e3, 6000e3, 0])
    settings["receivers"].append({"name": "F", "fibre": {"path": path, "spacing": 200, "gauge_length": 100}})
    settings |= {"geography": {"crs": "EPSG:32632"}}
    settings["output"] |= {"low_pass": 6, "interval": 0.037}
    term = settings["gradient"]["misfits"][0]
    settings["gradient"]["misfits"] += [term | {"quantity": "axial_strain_rate", "weight": 50}]
    gradient = sem.gradient(settings, mesh=mesh)
    found = gradient.sources[""]
    given = [strengths(source) for source in settings["sources"]]
    total = sum((found[key][n] * own[key]).sum() for n, own in enumerate(given) for key in ("force", "moment_tensor"))
    assert total == pytest.approx(gradient.misfit, rel=1e-10, abs=0)


@each_device
@pytest.mark.parametrize(
    ("medium", "quantity"),
    [
        ("rock", "displacement"),
        ("lossy", "acceleration"),
        ("water", "pressure"),
        ("water", "displacement"),
        ("lossy sea", "pressure"),
        ("lossy sea", "displacement"),
    ],
)
@pytest.mark.slow
def test_defaults_in_float32_match_differences_of_plain_runs(device, medium, quantity):
    """Each run chooses its own step and layer, as a user's would."""
    settings, mesh = case(medium, "absorbing", {}, degree=4, count=8)
    settings |= {"solver": device, "time": {"end": 2.5}, "output": {"quantities": [quantity]}, "gradient": {}}
    settings["solver"] = device | {"allow_unresolved": medium != "rock"}  # near a source in water, the mesh is coarse
    del settings["absorbing_layer"]
    materials, cells = settings["materials"], np.arange(len(mesh.cells))
    observed = sem.run(settings | {"materials": wiggled(materials, "vp", 0.12)}, mesh=mesh)
    gradient = sem.gradient(settings, observed, mesh=mesh)
    for key in (key for key in PROPERTIES if any(material.get(key) for material in materials)):
        models = [{"materials": wiggled(materials, key, size)} for size in (0.002, -0.002, 0.004, -0.004)]
        sides = [sem.prepare_inversion(settings | model, observed, mesh=mesh) for model in models]
        high, low = (own.setup.placement.domain.model.sample(cells)[PROPERTIES.index(key)] for own in sides[:2])
        change = np.dot([8, -8, -1, 1], [own.misfit() for own in sides]) / 6
        foretold = (gradient.mesh[key] * (high - low)).sum()
        print(f"{key}: {change / foretold - 1:.2%}")
        assert change == pytest.approx(foretold, rel=0.01, abs=0)


def test_a_travel_time_falls_as_the_speed_rises():
    """T = distance / speed, so the kernel of the direct wave sums to -T / speed, and that of density to nothing."""
    settings = {
        "mesh": {"box": {"x": [0, 3000], "z": [0, 1600]}, "elements": [30, 16], "degree": 6},
        "polarization": "sh",
        "materials": [{"vs": 2000, "density": 2500}],
        "boundaries": {"all": "absorbing"},
        "sources": [{"position": [500, 800], "force": 1, "time_function": {"type": "ricker", "frequency": 5}}],
        "receivers": [{"name": "A", "position": [2500, 800]}],
        "time": {"end": 1.8},
        "solver": ONE_THREAD,
        "gradient": {"misfits": [{"type": "traveltime"}]},
    }
    observed = sem.run(settings | {"materials": [{"vs": 2020, "density": 2500}]})
    gradient, lag = sem.gradient(settings, observed), 2000 / 2000 - 2000 / 2020
    assert gradient.misfit == pytest.approx(lag**2 / 2, rel=0.005)
    assert gradient.materials[0]["vs"] == pytest.approx(-lag * 1.0 / 2000, rel=0.005)
    assert abs(gradient.materials[0]["density"]) * 2500 < 1e-3 * lag
    assert gradient.sources[""]["delay"][0] == pytest.approx(lag, rel=0.005)
    assert gradient.sources[""]["position"][0] == pytest.approx([-lag / 2000, 0], abs=0.005 * lag / 2000)


@each_device
@pytest.mark.slow
def test_a_small_budget_changes_only_the_steps_taken(device):
    settings, mesh = case("lossy sea", "graded", device, **LEVELS)
    whole, budget = sem.gradient(settings, mesh=mesh), 1.5e6
    small = sem.gradient(settings | {"gradient": settings["gradient"] | {"memory": budget / 1e9}}, mesh=mesh)
    assert small.attributes["tape_bytes"] <= budget < whole.attributes["tape_bytes"] / 4
    assert small.attributes["steps_taken"] > 1.3 * whole.attributes["steps_taken"]
    assert gaps(small, whole) < 1e-10
    with pytest.raises(sem.InputError, match=r"gradient\.memory.*would do"):
        sem.gradient(settings | {"gradient": settings["gradient"] | {"memory": 1e-4}}, mesh=mesh)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("medium", "boundary", "choices"),
    [
        *QUICK,
        ("uniform lossy", "pml", SPACE | {"count": 2, "degree": 2}),
        ("rock", "stacey", REFINED),
        ("rock", "stacey", REFINED | SPACE | {"count": 3, "degree": 2}),
    ],
)
def test_the_cuda_kernels_agree_when_emulated(emulated_gpu, medium, boundary, choices):
    settings, mesh = case(medium, boundary, {"device": "cuda"}, **choices)
    settings["time"] |= {"start": -1.0, "end": -0.9 if choices is LEVELS else -0.6 if "refined" in choices else -0.8}
    settings["gradient"]["memory"] = 0.003
    theirs = sem.gradient(settings | {"solver": settings["solver"] | ONE_THREAD}, mesh=mesh)
    assert gaps(sem.gradient(settings, mesh=mesh), theirs) < 1e-9


@pytest.mark.slow
def test_threads_and_strategies_agree(solver):
    settings, mesh = case("lossy sea", "graded", solver, **LEVELS)
    settings["time"] |= {"start": -1.0, "end": -0.2}
    theirs = sem.gradient(settings | {"solver": settings["solver"] | ONE_THREAD}, mesh=mesh)
    assert gaps(sem.gradient(settings, mesh=mesh), theirs) < 1e-9


def test_shots_add_up(solver):
    settings, mesh = case("sea", "stacey", solver, quantities=("velocity", "pressure"))
    settings["sources"][0]["pressure"] *= 1e-3
    together, apart = sem.gradient(settings, mesh=mesh), sem.gradient(with_shots(settings), mesh=mesh)
    assert list(apart.misfits) == ["0001", "0002", "0003"]
    assert apart.misfit == pytest.approx(together.misfit, rel=1e-6)
    for key in PROPERTIES:
        assert np.abs(apart.mesh[key] - together.mesh[key]).max() < 1e-6 * np.abs(together.mesh[key]).max()
    assert apart.sources["0003"]["delay"][0] == pytest.approx(together.sources[""]["delay"][2], rel=1e-6)


@pytest.mark.slow
@each_device
@pytest.mark.parametrize("count", [2, 4])
def test_ranks_agree(tmp_path, device, count):
    jobs = [
        (False, "lossy sea", "graded", device, LEVELS),
        (True, "lossy water", "pml", device, ALL),
        (False, "lossy sea", "stacey", device, ALL | SPACE | {"degree": 2}),
    ]
    if device["device"] == "cuda" and count > 2:  # on a shared card, the levels' many exchanges would take minutes
        del jobs[0]
    jobs = {str(tmp_path / f"{index}.h5"): job for index, job in enumerate(jobs)}
    command = [*launcher(count), gradient_cases.__file__, json.dumps(jobs)]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr[-3000:]
    for path, job in jobs.items():
        settings, mesh = shared_case(*job)
        gap = gaps(sem.load(path), sem.gradient(settings, mesh=mesh))
        print(f"{gap:.1e}")
        assert sem.load(path).attributes["ranks"] == count
        assert gap < 1e-9


def test_an_inversion_keeps_its_scheme_only_while_that_serves():
    settings, mesh = case("rock", "graded", ONE_THREAD)
    inversion, first = prepared(settings, mesh)
    step = first.attributes["time_step"]
    assert inversion.gradient(materials=[ROCK | {"vp": 2800}]).attributes["time_step"] == step
    faster = inversion.gradient(materials=[ROCK | {"vp": 3500}])
    assert faster.attributes["time_step"] < 0.95 * step
    assert any("were recomputed" in note for note in faster.notes)
    assert gaps(faster, sem.gradient(settings | {"materials": [ROCK | {"vp": 3500}]}, mesh=mesh)) < 1e-12
    with pytest.raises(sem.InputError, match="must exceed"):
        inversion.gradient(materials=[ROCK | {"vp": 1800}])
    with pytest.raises(sem.InputError, match="not 'time'"):
        inversion.misfit(time={"end": 3})
    assert inversion.misfit() == pytest.approx(first.misfit, rel=0.01)


def test_a_model_that_is_changed_in_place_is_read_again():
    speeds = np.full((3, 3), 1700.0)
    model = {"arrays": {"vs": speeds}, "axes": ["z", "x"], "extent": {"x": [0, 1000], "z": [0, 1000]}}
    settings, _ = case("rock", "stacey", ONE_THREAD)
    inversion, first = prepared(settings | {"materials": [{"vp": 3000, "density": 2200, "model": model}]}, cube(2, 4))
    speeds[1, 2] += 0.125
    assert inversion.misfit() - first.misfit == pytest.approx(0.125 * first.grid["vs"][1, 2], rel=1e-3)


def test_shots_never_meet_each_others_data():
    settings, mesh = case("rock", "stacey", ONE_THREAD)
    settings = with_shots(settings) | {"gradient": {}}
    observed = sem.run_shots(settings, mesh=mesh)
    inversion = sem.prepare_inversion(settings, observed, mesh=mesh)
    with pytest.raises(sem.InputError, match="name them"):
        inversion.misfit(shots=settings["shots"][::-1])
    with pytest.raises(sem.InputError, match="its source is that of the shot 0002"):
        sem.prepare_inversion(settings | {"shots": settings["shots"][::-1]}, observed, mesh=mesh)
    assert inversion.misfit(shots=[settings["shots"][1] | {"name": "0002"}]) < 1e-20


@each_device
def test_shots_of_any_strength_in_any_order(device):
    settings, mesh = case("rock", "stacey", device | {"precision": "float32"})
    settings["gradient"]["misfits"] = [{"function": lambda t: ((t.synthetic**2).sum() / 2, t.synthetic)}]
    shots = [{"sources": [settings["sources"][1] | {"force": [0, force]}]} for force in (1, 1e19, 1e3, 3e19)]
    rising, falling = (
        sem.gradient(settings | {"sources": [], "shots": own}, mesh=mesh) for own in (shots, shots[::-1])
    )
    assert rising.materials[0]["vs"] == pytest.approx(falling.materials[0]["vs"], rel=1e-4)


def test_a_fluid_residual_that_would_drown_in_rounding_is_refused():
    settings, mesh = case("water", "stacey", ONE_THREAD | {"precision": "float32"})
    settings["time"]["end"] = 12
    settings["gradient"]["misfits"] = [{"function": lambda t: (t.synthetic.sum(), np.ones(t.synthetic.shape))}]
    with pytest.raises(sem.InputError, match="lasting offset"):
        sem.gradient(settings, mesh=mesh)


@pytest.mark.slow
@each_device
def test_a_fault_that_takes_its_rigidity_from_the_model(device, tmp_path):
    rates = " ".join(map(str, 100 * np.hanning(21)))
    rows = [
        f"{n / 1000} 0.0005 {0.5 + n / 20} 80 60 1e8 {n / 20} 0.02\n30 20 21 0 0 20 21\n{rates}\n{rates}"
        for n in range(4)
    ]
    (tmp_path / "fault.srf").write_text("\n".join(["1.0", "POINTS 4", *rows, ""]))
    settings = case("rock", "stacey", device, dimension=3)[0] | {
        "geography": {"latitude": 0, "longitude": 0},
        "mesh": {"box": {"x": [-1000, 1400], "y": [-800, 800], "z": [-1200, 0]}, "elements": [6, 4, 3], "degree": 3},
        "sources": [{"file": tmp_path / "fault.srf", "low_pass": 3.5}],
        "receivers": [{"name": "A", "position": [1000, 300, 0]}],
        "time": {"end": 1.5},
    }
    inversion, gradient = prepared(settings, None)
    for key in PROPERTIES:
        changes, foretold = taylor(inversion, gradient, settings["materials"], key, [1e-3, -1e-3])
        print(f"{key}: {(changes[0] - changes[1]) / 2 / foretold[0] - 1:.1e}")
        assert (changes[0] - changes[1]) / 2 == pytest.approx(foretold[0], rel=1e-3)


def test_time_levels_stay_out_of_a_pml():
    settings, mesh = case("water", "pml", ONE_THREAD, levels=True)
    with pytest.raises(sem.InputError, match="cannot take time levels into a PML"):
        sem.prepare_inversion(settings, mesh=mesh)
    inversion = sem.prepare_inversion(settings | {"absorbing_layer": {"elements": 2}}, mesh=mesh)
    assert inversion.setup.design.layer.design.name == "graded"
    assert inversion.setup.problem.plan
    assert any("is a sponge" in note for note in inversion.notes)


def test_a_new_model_refills_the_operator_in_place(solver):
    settings, mesh = case("lossy sea", "graded", solver)
    inversion = sem.prepare_inversion(settings, mesh=mesh)
    backend, arrays = inversion.setup.backend, [field.coefficients for field in inversion.setup.backend.fields]
    first = inversion.misfit()
    denser = [material | {"density": 0.99 * material["density"]} for material in settings["materials"]]
    assert inversion.misfit(materials=denser) != pytest.approx(first, rel=1e-4)
    assert inversion.setup.backend is backend
    assert all(field.coefficients is array for field, array in zip(backend.fields, arrays, strict=True))
    assert inversion.misfit() == pytest.approx(first, rel=1e-12)


def test_an_inversion_keeps_its_mesh_when_time_levels_first_reach_the_pml():
    def materials(factor):
        speeds = {"a": 1700 * factor**0.3, "b": 1700 * factor, "c": 1700 * factor**0.3}
        return [{"region": name, "vs": vs, "density": 2200} for name, vs in speeds.items()]

    layers = [{"name": "a", "bottom": 400}, {"name": "b", "bottom": 200}, {"name": "c", "bottom": -1000}]
    settings = case("antiplane", "stacey", {"device": "cpu"})[0] | {
        "mesh": {"extent": {"x": [0, 3000]}, "frequency": 8, "top": 1000, "layers": layers},
        "materials": materials(1),
        "boundaries": {},
        "time": {"end": 1.0, "local_stepping": True},
    }
    del settings["attenuation"]
    inversion = sem.prepare_inversion(settings)
    mesh = inversion.setup.placement.domain.mesh
    assert inversion.setup.design.layer.pml
    inversion.misfit(materials=materials(4))
    assert not inversion.setup.design.layer.pml
    assert inversion.setup.placement.domain.mesh is mesh

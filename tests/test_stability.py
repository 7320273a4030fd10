"""The automatic step, the refusal of longer ones, and the guard behind both."""

from dataclasses import replace

import numpy as np
import pytest
from dense_reference import stiffness_and_mass
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator, eigsh
from small_runs import ROCK, awkward, config, cube, star

import sem
from sem.runtime import setup
from sem.timestepping import cfl_limit


def true_limit(problem):
    stiffness, mass = stiffness_and_mass(problem)
    roots = np.divide(1, np.sqrt(mass), out=np.zeros_like(mass), where=problem.fields[0].operator.inverse_mass > 0)
    scale = aslinearoperator(sparse.diags_array(np.repeat(roots, problem.domain.mesh.dimension)))
    start = np.random.default_rng(0).normal(size=stiffness.shape[0])
    return 2 / np.sqrt(eigsh(scale @ stiffness @ scale, 1, which="LA", tol=1e-6, v0=start)[0][0])


def with_a_sliver():
    mesh = cube(2, 20)
    mesh.points[12 * 21 + 6] = 322, 622
    return mesh


THIN_LAYER = [
    ROCK | {"z": [0, 520]},
    {"vp": 9000, "vs": 5000, "density": 1500, "z": [520, 530]},
    ROCK | {"z": [530, 1e3]},
]
SOFT_ON_HARD = [{"vp": 1500, "vs": 60, "density": 10, "units": "si", "z": [500, 1e3]}, ROCK | {"z": [0, 500]}]
CASES = {
    "cubes": (lambda: cube(3, 4), {}),
    "rigid squares": (lambda: cube(2, 40), {"boundaries": {"all": "rigid"}}),
    "skewed": (lambda: awkward(3, 4), {}),
    "sliver": (with_a_sliver, {}),
    "star": (lambda: star(2), {"receivers": []}),
    "one element": (lambda: cube(2, 1), {}),
    "fast layer inside elements": (lambda: cube(2, 20), {"materials": THIN_LAYER}),
    "soft on hard": (lambda: cube(2, 20), {"materials": SOFT_ON_HARD}),
}


@pytest.mark.parametrize("name", CASES)
def test_the_automatic_step_is_just_under_the_true_limit(solver, name):
    build, changes = CASES[name]
    mesh = build()
    settings = config(mesh.dimension, solver, time={"end": 1, "local_stepping": False}, **changes)
    prepared = sem.Simulation(sem.load_config(settings), mesh, strict=False)
    share = prepared.time_axis.step / true_limit(prepared.problem)
    print(name, solver, f"{share:.4f}")
    assert 0.9 < share < 1


def test_the_limiting_element_is_named():
    prepared = sem.Simulation(sem.load_config(config(2, {})), with_a_sliver())
    mesh = prepared.domain.mesh
    assert [322, 622] in mesh.points[mesh.cells[prepared.limit.cell]].tolist()


@pytest.mark.parametrize("name", ["cubes", "rigid squares", "sliver"])
def test_a_given_step_is_refused_just_above_the_limit_and_kept_just_below(name):
    build, changes = CASES[name]
    mesh = build()

    def prepare(step):
        settings = config(mesh.dimension, {}, time={"end": 1, "step": step, "local_stepping": False}, **changes)
        return sem.Simulation(sem.load_config(settings), mesh)

    limit = true_limit(prepare("auto").problem)
    assert prepare(0.995 * limit).time_axis.step == 0.995 * limit
    with pytest.raises(sem.InputError, match=r"time.step: .* above the CFL limit .* element \d+ at"):
        prepare(1.0001 * limit)


def test_the_guard_stops_a_blow_up_soon_and_marks_the_file(kernels, monkeypatch, tmp_path):
    def too_long(*arguments):
        settled = cfl_limit.choose_time_step(*arguments)
        return replace(settled, step=1.1 * settled.limit.seconds)

    monkeypatch.setattr(setup, "choose_time_step", too_long)
    with pytest.raises(sem.RunError, match=r"blew up by t = .* \(step (256|1,024) of"):
        sem.run(config(2, kernels, time={"end": 100}), mesh=cube(2, 5), output=tmp_path / "run.h5")
    assert sem.load(tmp_path / "run.h5").status == "failed"


@pytest.mark.gpu
def test_a_failed_allocation_names_its_phase(monkeypatch):
    import cupy

    def tiny_pool(make=cupy.cuda.MemoryPool):
        pool = make()
        pool.set_limit(size=1024)
        return pool

    monkeypatch.setattr(cupy.cuda, "MemoryPool", tiny_pool)
    with pytest.raises(sem.RunError, match="ran out of memory while loading the mesh"):
        sem.run(config(2, {"device": "cuda"}), mesh=cube(2, 20))


@pytest.mark.gpu
def test_a_failed_launch_names_its_phase(monkeypatch):
    monkeypatch.setattr("sem.backends.cuda.field.THREADS", 4096)
    with pytest.raises(sem.RunError, match="the GPU failed while setting the field"):
        sem.run(config(2, {"device": "cuda"}), mesh=cube(2, 20))

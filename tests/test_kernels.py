"""The element kernels and their assembly, against a matrix built from the textbook formulas."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from dense_reference import stiffness_and_mass
from small_runs import ROCK, awkward, config, cube, loaded, star, state

import sem
from sem.backends.cuda.source import STRATEGIES
from sem.physics.step_coefficients import StepCoefficients
from sem.signal.misfit import misfit
from sem.space.integrand import Integrand
from sem.timestepping.cfl_limit import TimeStep


def layers(dimension):
    """A constant material over a graded one. They meet inside elements."""
    graded = {"value": 2000.0, "gradient": [0.2, -0.1, 0.5][-dimension:]}
    return [ROCK | {"z": [280, 1000]}, {"vp": 4500.0, "vs": graded, "density": graded, "z": [0, 280]}]


def check_one_step(mesh, degree, precision, solver, materials):
    dimension = mesh.dimension
    settings = config(dimension, solver | {"precision": precision}, mesh={"degree": degree}, materials=materials)
    problem, backend = loaded(settings, mesh)
    stiffness, mass = stiffness_and_mass(problem)
    nodes, factor = np.flatnonzero(mass), 1e-9
    backend.fields[0].set_momentum(nodes, np.random.default_rng(0).normal(size=(len(nodes), dimension)))
    backend.unforced_steps(1, StepCoefficients.trial(1.0, 1.0))
    u, q = state(problem, backend)
    backend.unforced_steps(1, StepCoefficients.trial(factor, 1.0))
    new_u, new_q = state(problem, backend)

    tolerance = {"float32": 2e-6, "float64": 1e-13}[precision]
    force = -(stiffness @ u.ravel()).reshape(u.shape) / problem.length ** (dimension - 2)
    inverse_mass = problem.length**dimension / mass[nodes, None]
    assert misfit(u[nodes], inverse_mass * q[nodes]) < tolerance
    assert misfit(new_q, q + force) < tolerance
    assert misfit(new_u[nodes], u[nodes] + factor * inverse_mass * (q + force)[nodes]) < tolerance
    assert misfit(new_u, u) > 1e3 * tolerance
    return problem


@pytest.mark.parametrize(("dimension", "count"), [(2, (25, 19)), (3, (5, 4, 7))])
def test_a_step_on_skewed_curved_and_layered_elements(kernels, dimension, count):
    problem = check_one_step(awkward(dimension, count), 4, "float32", kernels, layers(dimension))
    assert len(problem.fields[0].operator.integrand.layouts) > 1


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("degree", range(2, 9))
@pytest.mark.parametrize("dimension", [2, 3])
def test_every_degree_and_precision(solver, dimension, degree, precision):
    check_variant(solver, dimension, degree, precision)


@pytest.mark.slow
@pytest.mark.parametrize("degree", range(2, 9))
@pytest.mark.parametrize("dimension", [2, 3])
def test_every_degree_when_emulated(emulated_gpu, dimension, degree):
    solver = {"device": "cuda", "assembly": STRATEGIES[degree % 3]}
    check_variant(solver, dimension, degree, ("float32", "float64")[(degree + dimension) % 2])


def check_variant(kernels, dimension, degree, precision):
    count = (21, 17) if dimension == 2 else (5, 4, 4) if degree < 6 else (3, 2, 3)
    check_one_step(awkward(dimension, count), degree, precision, kernels, layers(dimension))


def test_regular_geometry_takes_a_cheaper_path_to_the_same_answer(kernels, monkeypatch):
    monkeypatch.setattr("sem.backends.cuda.tables.WORTH_TUNING", 0)
    mesh = cube(3, (4, 5, 3))
    assert len(check_one_step(mesh, 4, "float32", kernels, [ROCK]).fields[0].operator.integrand.terms) == 3
    mesh.points[:, 2] *= 1 + 0.1 * np.sin(mesh.points[:, 0] / 300) * np.cos(mesh.points[:, 1] / 200)
    assert len(check_one_step(mesh, 4, "float32", kernels, [ROCK]).fields[0].operator.integrand.terms) == 9


@pytest.mark.parametrize("dimension", [2, 3])
def test_assembling_ones_gives_each_nodes_valence(kernels, dimension, monkeypatch):
    # Each direction's contraction now gives one, so each element adds `dimension` at each of its points.
    monkeypatch.setattr("sem.runtime.setup.choose_time_step", lambda *_: TimeStep(1e-3, None, None, []))
    monkeypatch.setattr(Integrand, "differentiate_transposed", lambda self, line: [1.0] * len(line))
    for mesh, shared in (star(dimension), 50), (cube(dimension, 24 if dimension == 2 else 6), 2**dimension):
        problem, backend = loaded(config(dimension, kernels, time={"end": 1, "local_stepping": False}), mesh)
        backend.unforced_steps(1, StepCoefficients.trial(0.0, 1.0))
        patches, ibool = problem.fields[0].operator.patches, problem.fields[0].operator.numbering.ibool
        valence = np.bincount(problem.fields[0].nodes(np.arange(len(mesh.cells))).ravel(), minlength=problem.node_count)
        # Lanes that pad the last patch have no stiffness, but do add these ones.
        padding = np.bincount(ibool[patches.padding].ravel(), minlength=problem.node_count)
        assert valence.max() >= shared
        assert (state(problem, backend)[1] == dimension * (valence + padding)[:, None]).all()


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86 instruction sets")
@pytest.mark.parametrize(("name", "features", "lanes"), [("haswell", "+avx,+avx2,+fma", 8), ("nehalem", "+sse4.2", 4)])
def test_narrower_vector_units(name, features, lanes):
    script = (
        "from test_kernels import *\n"
        "for dimension, precision in (3, 'float32'), (2, 'float32'), (3, 'float64'):\n"
        "    problem = check_one_step(awkward(dimension, 5), 4, precision, {'device': 'cpu'}, layers(dimension))\n"
        "    print(problem.fields[0].operator.patches.members.shape[1])"
    )
    settings = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features, "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, "-c", script], env=os.environ | settings, capture_output=True, text=True)
    assert done.stdout.split() == [str(lanes), str(lanes), "4"], done.stderr


@pytest.mark.parametrize("assembly", ["atomics", "segmented"])
def test_a_plain_step_is_three_launches(emulated_gpu, monkeypatch, assembly):
    simulation = sem.prepare(config(2, {"device": "cuda", "assembly": assembly}), mesh=cube(2, 6))
    backend, launches = simulation.backend, []
    monkeypatch.setattr(backend.queue, "launch", lambda *given, **options: launches.append(given))
    monkeypatch.setattr(backend.queue, "repeater", lambda tasks, *_: backend.queue.run(tasks))
    backend.prepare(simulation.forcings, StepCoefficients.stepping(1e-5), 1)
    assert len(launches) == 3

"""Fluids, attenuation, anisotropy and layers together give one answer on every device, strategy and precision."""

from functools import cache

import numpy as np
import pytest
from earth_models import SCENARIOS, scenario

import sem
from sem.backends.cuda.source import STRATEGIES
from sem.signal.misfit import misfit


def run(name, dimension, solver, degree=4, brief=0.0, small=False):
    """A `small` run has fewer elements and a thin layer. So has a `brief` one, which ends at that time."""
    settings, mesh = scenario(name, dimension, solver | {"allow_unresolved": True}, 4 if brief or small else 8)
    settings |= {
        "mesh": {"degree": degree},
        "time": {"end": 1.0, "step": 0.0018 * min(1, 4 / degree) ** 2},
    }
    if brief or small:
        settings["absorbing_layer"] = {"elements": 2} | (settings.get("absorbing_layer", {}) if degree < 6 else {})
    if brief:
        settings["time"] |= {"end": brief, "dispersion_correction": False}
    for source in settings["sources"]:
        source["time_function"] = {"type": "ricker", "frequency": 6 if brief else 2.5}
    return sem.run(settings, mesh=mesh)


@cache
def expected(name, dimension, degree=4, brief=0.0, small=False):
    return run(name, dimension, {"device": "cpu", "threads": 1, "precision": "float64"}, degree, brief, small)


def check(result, wanted, precision):
    tolerance = {"float32": 2e-4, "float64": 1e-10}[precision]
    for quantity in wanted.quantities:
        for ours, theirs in zip(result.traces(quantity), wanted.traces(quantity), strict=True):
            assert misfit(ours, theirs) < tolerance, quantity
    assert misfit(np.array(result.energy[1:]), np.array(wanted.energy[1:])) < tolerance


def cases(scenarios):
    return [pytest.param(*each, marks=[pytest.mark.slow] * (each[1] == 3)) for each in scenarios]


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize(("name", "dimension"), cases(SCENARIOS))
def test_each_device_agrees(solver, name, dimension, precision):
    small = dimension == 3 and solver["device"] == "cpu"
    result = run(name, dimension, solver | {"precision": precision}, small=small)
    check(result, expected(name, dimension, small=small), precision)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "dimension"), SCENARIOS)
def test_the_emulated_kernels_agree(emulated_gpu, name, dimension):
    index = SCENARIOS.index((name, dimension))
    precision = ("float64", "float32")[index % 2]
    solver = {"device": "cuda", "assembly": STRATEGIES[(index + index // 3) % 3], "precision": precision}
    check(run(name, dimension, solver, brief=0.1), expected(name, dimension, brief=0.1), precision)


@pytest.mark.gpu
@pytest.mark.parametrize("degree", [2, 3, 5, 8])
@pytest.mark.parametrize(("name", "dimension"), SCENARIOS)
def test_other_degrees_agree(name, dimension, degree):
    precision = ("float64", "float32")[degree % 2]
    solver = {"device": "cuda", "assembly": STRATEGIES[degree % 3], "precision": precision}
    check(run(name, dimension, solver, degree, 0.5), expected(name, dimension, degree, 0.5), precision)

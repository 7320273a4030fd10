"""Cards with less shared memory than an H100, and cards that CUDA 13 has dropped."""

import sys
from types import SimpleNamespace

import pytest
from emulation import host_cupy
from gradient_cases import case, gaps
from small_runs import ROCK, config, cube

import sem
from sem.backends import selection
from sem.signal.misfit import misfit

T4 = {"sharedMemPerBlockOptin": 65536, "sharedMemPerMultiprocessor": 65536, "maxThreadsPerMultiProcessor": 1024}
ONE_THREAD = {"device": "cpu", "threads": 1}


@pytest.fixture(params=[pytest.param("emulated", marks=pytest.mark.slow), pytest.param("real", marks=pytest.mark.gpu)])
def t4(request, monkeypatch):
    """A card that reports the limits of a T4, and on which no launch may ask for more."""
    if request.param == "emulated":
        request.getfixturevalue("emulated_gpu")
        monkeypatch.setattr(host_cupy, "PROPERTIES", host_cupy.PROPERTIES | T4)
        return
    import cupy

    from sem.backends.cuda.runtime import CudaQueue

    properties, launch = cupy.cuda.runtime.getDeviceProperties, CudaQueue.launch

    def checked_launch(*arguments, shared=0):
        assert shared <= T4["sharedMemPerBlockOptin"]
        launch(*arguments, shared=shared)

    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceProperties", lambda index: properties(index) | T4)
    monkeypatch.setattr(CudaQueue, "launch", checked_launch)


def test_the_graded_layer_in_float64_fits_a_t4(t4):
    settings, mesh = case("rock", "graded", {"device": "cuda"}, dimension=3, degree=2, count=2)
    settings["time"] |= {"start": -1.0, "end": -0.7}
    ours = sem.run(settings, mesh=mesh)
    theirs = sem.run(settings | {"solver": settings["solver"] | ONE_THREAD}, mesh=mesh)
    assert misfit(ours.displacement, theirs.displacement) < 1e-10


def test_a_gradient_of_degree_8_in_float64_fits_a_t4(t4):
    settings, _ = case("rock", "stacey", {"device": "cuda"}, dimension=3, degree=8, count=2)
    settings["time"] |= {"start": -1.0, "end": -0.8}
    mesh = cube(3, (2, 1, 1))
    theirs = sem.gradient(settings | {"solver": settings["solver"] | ONE_THREAD}, mesh=mesh)
    assert gaps(sem.gradient(settings, mesh=mesh), theirs) < 1e-9


def test_an_element_that_no_block_can_hold_is_refused(t4):
    solver = {"device": "cuda", "precision": "float64", "allow_unresolved": True}
    settings = config(3, solver, mesh={"degree": 8}, materials=[ROCK | {"qmu": 50, "qkappa": 50}])
    settings["attenuation"] = {"reference_frequency": 2}
    with pytest.raises(sem.InputError, match=r"shared memory, and this card has 65,536\. Set .*float32.*degree: [67]"):
        sem.prepare(settings, mesh=cube(3, 2))


@pytest.mark.parametrize(("minor", "toolkit", "usable"), [(0, 13000, False), (0, 12090, True), (5, 13000, True)])
def test_a_card_below_sm_75_needs_cuda_12(monkeypatch, tmp_path, minor, toolkit, usable):
    cupy = host_cupy.modules()["cupy"]
    cupy.__spec__ = SimpleNamespace()
    cupy.cuda.runtime.free = int
    cupy.cuda.runtime.runtimeGetVersion = lambda: toolkit
    monkeypatch.setattr(host_cupy, "PROPERTIES", host_cupy.PROPERTIES | {"major": 7, "minor": minor})
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(selection, "sees_gpu", lambda: True)
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))
    obstacle = selection.why_no_gpu()
    assert obstacle is None if usable else '"[cuda12]", whatever nvidia-smi shows' in obstacle

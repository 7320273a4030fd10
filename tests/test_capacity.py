"""A run that will not fit is refused before it allocates."""

import shutil
import tracemalloc
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from earth_models import SCENARIOS, scenario
from small_runs import config, cube

import sem
from sem import machine
from sem.runtime import capacity


def estimated(simulation):
    layer, plan = simulation.layer, simulation.problem.plan
    media, count = [field.physics for field in simulation.problem.fields], len(layer.body.origins)
    levels = plan.levels if plan else np.zeros(count, int)
    return capacity.memory_needs(simulation.config, simulation.device.kind, layer, media, levels, np.ones(count, bool))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "dimension"), SCENARIOS)
def test_the_hosts_estimate_is_near_its_peak(name, dimension):
    settings, mesh = scenario(
        name, dimension, {"device": "cpu", "allow_unresolved": True}, 16 if dimension == 3 else 160
    )
    sem.Simulation(sem.load_config(settings), mesh)  # compiling its kernels would count in the peak
    tracemalloc.start()
    simulation = sem.Simulation(sem.load_config(settings), mesh)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    host = estimated(simulation)[0]
    print(name, dimension, host >> 20, peak >> 20)
    assert 0.7 * (host - capacity.SCRATCH) < peak < 1.15 * host


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "dimension"), SCENARIOS[3:])
def test_and_so_is_a_gpus(name, dimension):
    settings, mesh = scenario(
        name, dimension, {"device": "cuda", "allow_unresolved": True}, 16 if dimension == 3 else 160
    )
    simulation = sem.Simulation(sem.load_config(settings), mesh)
    print(name, dimension, estimated(simulation)[1] >> 20, simulation.backend.memory_bytes() >> 20)
    assert 0.75 < estimated(simulation)[1] / simulation.backend.memory_bytes() < 1.25


def test_too_little_memory_is_refused_before_the_operator(monkeypatch):
    monkeypatch.setattr("sem.runtime.design.free_memory", lambda: 10**8)
    monkeypatch.setattr("sem.runtime.setup.Problem", None)
    with pytest.raises(sem.InputError, match=r"needs about 1\d\d MB more memory, and 100 MB is free.*mpiexec.*float32"):
        sem.run(config(3, {"device": "cpu", "precision": "float64"}), mesh=cube(3, 12))


def test_processes_on_one_machine_add_up(monkeypatch):
    monkeypatch.setattr("sem.runtime.design.free_memory", lambda: 15 * 10**7)
    sem.prepare(config(2, {}), mesh=cube(2, 8))
    monkeypatch.setattr("sem.parallel.communicator.ALONE.local_size", 2)
    with pytest.raises(sem.InputError, match=r"needs about 20\d MB more memory.*ranks_per_shot"):
        sem.prepare(config(2, {}), mesh=cube(2, 8))


def test_too_little_on_the_gpu_is_too(emulated_gpu, monkeypatch):
    monkeypatch.setattr("cupy.cuda.runtime.memGetInfo", lambda: (10**6, 10**9))
    with pytest.raises(sem.InputError, match=r"MB more GPU memory, and 1 MB is free.*more GPUs.*solver.device: cpu"):
        sem.run(config(3, {"device": "cuda"}), mesh=cube(3, 12))


def test_a_box_is_refused_before_it_is_built(monkeypatch):
    monkeypatch.setattr("sem.meshing.limits.free_memory", lambda: 8 * 10**9)
    box = {"box": {axis: [0, 1000] for axis in "xyz"}, "elements": [400] * 3}
    with pytest.raises(sem.InputError, match=r"64,000,000 elements alone need about 28.8 GB .* 8 GB is free"):
        sem.run(config(3, {}, mesh=box))


def test_a_file_that_declares_too_much_is_refused(tmp_path):
    with h5py.File(tmp_path / "mesh.h5", "w") as file:
        file.create_dataset("ibool", (10**13, 5, 5, 5), int, chunks=True)
        file["coordinates"] = np.zeros((1, 3))
    with pytest.raises(sem.InputError, match=r"mesh\.h5: declares more than fits the memory"):
        sem.read_mesh(tmp_path / "mesh.h5")


def test_a_long_run_needs_room_for_its_checkpoints(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=10**6))
    settings = config(2, {}, output={"file": tmp_path / "run.h5"})
    with pytest.raises(sem.InputError, match=r"with any checkpoints.*1 MB free.*checkpoint\.enabled: false"):
        sem.run(settings | {"checkpoint": {"interval": 1e-6}}, mesh=cube(2, 50))
    assert sem.run(settings, mesh=cube(2, 50)).status == "complete"


def test_a_schedulers_limit_counts(tmp_path):
    (tmp_path / "memory.stat").write_text("anon 300\nfile 500\n")
    (tmp_path / "memory.max").write_text("1000\n")
    assert machine._room(tmp_path) == [700]
    (tmp_path / "memory.max").write_text("max\n")
    assert machine._room(tmp_path) == []

"""A run that is stopped, killed or starved of disk goes on to the very result of one that was not."""

import json
import os
import signal
import subprocess
import sys
import time

import full_runs
import numpy as np
import pytest
from full_runs import KINDS, environment, job, run_job, stop_at, worst_difference
from small_runs import config, cube

import sem
from sem.backends.cuda.source import STRATEGIES
from sem.output import checkpoint

ONE_THREAD = {"device": "cpu", "threads": 1}
OFTEN = ["checkpoint.interval=0.001"]


def in_parts(kind, dimension, solvers, folder, stops):
    """How far a run that changes its solver at each stop is from one that has the first throughout."""
    run_job(kind, dimension, solvers[0], folder / "whole.h5")
    for index, stop in enumerate([*stops, None]):
        run_job(kind, dimension, solvers[index % len(solvers)], folder / "parts.h5", stop=stop, resume=True)
        assert (folder / "parts.h5.checkpoint").exists() == (stop is not None)
    return worst_difference(folder / "parts.h5", folder / "whole.h5")


def check_exact(kind, dimension, solver, folder, stops):
    """No two runs with atomics are the same to the bit, so they are held to the rounding of float64."""
    if solver.get("assembly") == "atomics":
        assert in_parts(kind, dimension, [solver | {"precision": "float64"}], folder, stops) < 1e-10
    else:
        assert in_parts(kind, dimension, [solver], folder, stops) == 0


@pytest.mark.parametrize("kind", ["sea", *(pytest.param(kind, marks=pytest.mark.slow) for kind in KINDS[1:])])
def test_a_stopped_run_goes_on_bit_for_bit(solver, kind, tmp_path):
    check_exact(kind, 2, solver, tmp_path, [1, 127, 128, 170, 171, 172, 240])


@pytest.mark.slow
def test_and_in_three_dimensions(solver, tmp_path):
    check_exact("sea", 3, solver, tmp_path, [60, 110])


@pytest.mark.gpu
@pytest.mark.parametrize(("kind", "dimension"), [*((kind, 2) for kind in KINDS), ("rock", 3)])
def test_a_run_goes_on_on_another_device(kind, dimension, tmp_path):
    solvers = [ONE_THREAD, *({"device": "cuda", "assembly": name} for name in STRATEGIES[:2])]
    stops = [130, 180, 230] if dimension == 2 else [60, 90, 120]
    assert in_parts(kind, dimension, [solver | {"precision": "float64"} for solver in solvers], tmp_path, stops) < 1e-10


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sea", "rock"])
def test_and_on_the_emulated_one(emulated_gpu, kind, tmp_path):
    solver = {"precision": "float64", "device": "cpu"}
    run_job(kind, 2, solver, tmp_path / "whole.h5")
    for device, stop in ("cpu", 180), ("cuda", 190), ("cpu", None):
        run_job(kind, 2, solver | {"device": device}, tmp_path / "parts.h5", stop=stop, resume=True)
    assert worst_difference(tmp_path / "parts.h5", tmp_path / "whole.h5") < 1e-10


def test_checkpoints_change_nothing_and_go_with_the_end(tmp_path, monkeypatch):
    steps, real = [], checkpoint.write_manifest
    monkeypatch.setattr(checkpoint, "write_manifest", lambda result, own: (steps.append(own.step), real(result, own)))
    run_job("sea", 2, ONE_THREAD, tmp_path / "without.h5")
    assert not steps
    run_job("sea", 2, ONE_THREAD, tmp_path / "with.h5", changes=OFTEN)
    assert steps and worst_difference(tmp_path / "with.h5", tmp_path / "without.h5") == 0
    assert {path.suffix for path in tmp_path.iterdir()} == {".h5", ".vtkhdf"}


def kill_at_random(folder, solver, kills):
    """Each process is killed a random time after a random step, and the next goes on."""
    changes, random, resumed = ["time.end=12", "checkpoint.interval=0.02"], np.random.default_rng(0), []
    steps = run_job("sea", 2, solver, folder / "whole.h5", changes=changes[:1]).attributes["steps"]
    one = job("sea", 2, solver, folder / "parts.h5", resume=True, changes=changes, tell=True)
    for goal in np.sort(random.uniform(0, 0.85 * steps, kills)):
        command = [sys.executable, full_runs.__file__, json.dumps([one])]
        with subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE, text=True) as process:
            next(line for line in process.stdout if line.strip().isdigit() and int(line) >= goal)
            time.sleep(random.uniform(0, 0.02))
            process.kill()
        partial, manifest = sem.load(folder / "parts.h5"), checkpoint.read_manifest(folder / "parts.h5")
        assert partial.status == "running" and np.isfinite(partial.velocity).all()
        assert not manifest or len(partial.time) >= manifest.arrays["samples"]
        resumed.append(manifest.step if manifest else 0)
    run_job(**one | {"tell": False})
    print(resumed, "of", steps)
    assert len(set(resumed)) > kills / 2
    assert worst_difference(folder / "parts.h5", folder / "whole.h5") == 0


@pytest.mark.slow
@pytest.mark.parametrize("kills", [6, pytest.param(20, marks=pytest.mark.exhaustive)])
def test_kills(tmp_path, kills):
    kill_at_random(tmp_path, ONE_THREAD, kills)


@pytest.mark.gpu
def test_kills_on_a_gpu(tmp_path):
    kill_at_random(tmp_path, {"device": "cuda", "assembly": "segmented"}, 6)


def small(tmp_path, **changes):
    return config(2, ONE_THREAD, time={"end": 8}, output={"file": tmp_path / "run.h5"}) | changes


def stopped(settings, mesh=None):
    with pytest.raises(KeyboardInterrupt) as cause:
        sem.run(settings, mesh=mesh or cube(2, 8), progress=stop_at(300))
    return cause.value


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_python_call_with_a_checkpoint(tmp_path, number, request):
    before = signal.signal(number, signal.default_int_handler)  # a job in the background starts by ignoring SIGINT
    request.addfinalizer(lambda: signal.signal(number, before))
    with pytest.raises(KeyboardInterrupt) as cause:
        sem.run(small(tmp_path), mesh=cube(2, 8), progress=lambda done: done == 256 and os.kill(os.getpid(), number))
    assert "--resume" in cause.value.__notes__[0] and sem.load(tmp_path / "run.h5").status == "interrupted"
    resumed = sem.run(small(tmp_path), mesh=cube(2, 8), resume=True)
    assert "error" not in resumed.attributes
    assert np.array_equal(resumed.displacement, sem.run(small(tmp_path, output={}), mesh=cube(2, 8)).displacement)


def test_a_checkpoint_is_not_lost_unasked(tmp_path):
    stopped(small(tmp_path))
    with pytest.raises(sem.InputError, match="Go on from its checkpoint with --resume"):
        sem.run(small(tmp_path), mesh=cube(2, 8))
    with pytest.raises(sem.InputError, match="ask for only one"):
        sem.run(small(tmp_path), mesh=cube(2, 8), resume=True, overwrite=True)
    sem.run(small(tmp_path, time={"end": 1}), mesh=cube(2, 8), overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["run.h5"]


def test_resuming_starts_what_is_missing_and_keeps_what_is_complete(tmp_path):
    assert sem.run(small(tmp_path), mesh=cube(2, 8), resume=True).status == "complete"
    written = (tmp_path / "run.h5").stat().st_mtime_ns
    assert sem.run(small(tmp_path), mesh=cube(2, 8), resume=True).status == "complete"
    assert (tmp_path / "run.h5").stat().st_mtime_ns == written


def test_checkpoints_can_be_switched_off(tmp_path):
    settings = small(tmp_path, checkpoint={"enabled": False})
    assert "--resume" not in stopped(settings).__notes__[0]
    assert [path.name for path in tmp_path.iterdir()] == ["run.h5"]
    assert sem.run(settings, mesh=cube(2, 8), resume=True).status == "complete"


def test_each_difference_is_named(tmp_path):
    (tmp_path / "stations.csv").write_text("name,x,z\nA,300,400\n")
    vp = np.full((5, 5), 3000.0)
    model = {"arrays": {"vp": vp}, "axes": ["z", "x"], "extent": {"x": [0, 1000], "z": [0, 1000]}}
    settings = small(tmp_path, receivers=[{"file": tmp_path / "stations.csv"}])
    settings["materials"] = [{"model": model, "vs": 1700, "density": 2200}]
    stopped(settings)

    def refused(cause, mesh=None, **changes):
        with pytest.raises(sem.InputError, match=f"run.h5 cannot be resumed: {cause}"):
            sem.run(settings | changes, mesh=mesh or cube(2, 8), resume=True)

    refused(r"time.end was 8.0, and is now 9.0", time={"end": 9})
    refused(r"solver.precision was float32, and is now float64", solver={"precision": "float64"})
    moved = cube(2, 8)
    moved.points[30, 0] += 0.01
    refused("the mesh has changed", moved)
    vp[2, 2] += 1
    refused("the model has changed")
    vp[2, 2] -= 1
    (tmp_path / "stations.csv").write_text("name,x,z\nA,300,401\n")
    refused(r"the file stations.csv at receivers\[0\].file has changed")
    (tmp_path / "stations.csv").write_text("name,x,z\nA,300,400\n")
    assert sem.run(settings | {"solver": {}}, mesh=cube(2, 8), resume=True).status == "complete"


def test_the_least_change_to_what_came_from_python_is_found(tmp_path):
    vp, bump = np.full((41, 41), 3000.0), [0]
    grid = {"arrays": {"vp": vp}, "axes": ["z", "x"], "extent": {"x": [0, 1000], "z": [0, 1000]}}

    def rock(x, z):  # the bump changes no element's extreme values
        return {"vp": 3000 + 0.1 * z + bump[0] * (np.hypot(x - 562.5, z - 812.5) < 1)}

    solid = {"vs": 1700, "density": 2200}
    settings = small(
        tmp_path, materials=[solid | {"model": grid, "z": [0, 500]}, solid | {"model": rock, "z": [500, 1e3]}]
    )
    stopped(settings)
    mesh = cube(2, 8)
    for values, index, change, noun in (
        (mesh.points, (30, 0), 1e-9, "mesh"),
        (vp, (2, 2), 1e-5, "model"),
        (bump, 0, 0.01, "model"),
    ):
        old = values[index]
        values[index] += change
        with pytest.raises(sem.InputError, match=f"the {noun} has changed"):
            sem.prepare(settings, mesh=mesh, resume=True)
        values[index] = old
    settings["sources"][0]["allow_shallow"] = True
    assert sem.prepare(settings, mesh=mesh, resume=True).earlier.checkpoint


def test_files_of_one_name_cannot_change_places(tmp_path):
    for name in "AB":
        (tmp_path / name).mkdir()
        (tmp_path / name / "stations.csv").write_text(f"name,x,z\n{name},{ord(name)},400\n")
    receivers = [{"file": tmp_path / name / "stations.csv"} for name in "AB"]
    stopped(small(tmp_path, receivers=receivers))
    with pytest.raises(sem.InputError, match=r"the file stations\.csv at receivers"):
        sem.run(small(tmp_path, receivers=receivers[::-1]), mesh=cube(2, 8), resume=True)


@pytest.mark.parametrize("name", ["run.h5", "run.surface.vtkhdf"])
def test_a_checkpoint_needs_its_own_output_and_all_of_it(tmp_path, name):
    settings, path = small(tmp_path), tmp_path / name
    settings["output"]["snapshots"] = [{"type": "surface", "interval": 0.5}]
    stopped(settings)
    older = path.read_bytes()
    with pytest.raises(KeyboardInterrupt):
        sem.run(settings, mesh=cube(2, 8), resume=True, progress=stop_at(1))
    path.write_bytes(older)
    with pytest.raises(sem.InputError, match=f"{name} is older than the checkpoint"):
        sem.run(settings, mesh=cube(2, 8), resume=True)
    with pytest.raises(KeyboardInterrupt):
        sem.run(settings, mesh=cube(2, 8), overwrite=True, progress=stop_at(1))
    path.write_bytes(older)
    with pytest.raises(sem.InputError, match=f"{name} is of another run than the checkpoint"):
        sem.run(settings, mesh=cube(2, 8), resume=True)


def test_a_runs_folder_can_move(tmp_path):
    (first := tmp_path / "first").mkdir()
    sem.write_mesh(cube(2, 8), first / "mesh.msh")
    with pytest.raises(KeyboardInterrupt):
        sem.run(small(first, mesh={"file": first / "mesh.msh"}), progress=stop_at(300))
    second = first.rename(tmp_path / "second")
    assert sem.prepare(small(second, mesh={"file": second / "mesh.msh"}), resume=True).earlier.checkpoint.step > 0


@pytest.mark.parametrize("name", ["manifest.npz", "step-*"])
def test_a_damaged_checkpoint_is_named(tmp_path, name):
    stopped(small(tmp_path))
    path = next((tmp_path / "run.h5.checkpoint").glob(name))
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(sem.InputError, match=f"{path.name} is damaged"):
        sem.run(small(tmp_path), mesh=cube(2, 8), resume=True)


def test_a_changed_byte_is_found(tmp_path):
    stopped(small(tmp_path))
    path = next((tmp_path / "run.h5.checkpoint").glob("step-*"))
    content = bytearray(path.read_bytes())
    content[content.index(b"solid/q/0/values") + 2000] ^= 1
    path.write_bytes(content)
    with pytest.raises(sem.InputError, match=f"{path.name} is damaged"):
        sem.run(small(tmp_path), mesh=cube(2, 8), resume=True)


@pytest.mark.skipif(not hasattr(os, "posix_fallocate"), reason="this system cannot reserve space")
def test_the_output_has_its_disk_space_from_the_first_step(tmp_path):
    def look(done):
        for path in tmp_path.glob("run.*"):
            assert 512 * path.stat().st_blocks >= path.stat().st_size > 10_000

    settings = small(tmp_path)
    settings["output"]["snapshots"] = [{"type": "volume", "interval": 0.1}]
    sem.run(settings, mesh=cube(2, 8), progress=look)


def test_a_full_disk_leaves_the_last_checkpoint(tmp_path, monkeypatch):
    stopped(small(tmp_path))
    step = checkpoint.read_manifest(tmp_path / "run.h5").step

    def fill_up(result, run, step, rank, items):
        checkpoint._piece(result, run, step, rank).write_bytes(b"half")
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(sem.RunError, match=r"checkpoint: .* No space left"):
        patch.setattr(checkpoint, "write_piece", fill_up)
        sem.run(small(tmp_path, checkpoint={"interval": 1e-6}), mesh=cube(2, 8), resume=True)
    assert checkpoint.read_manifest(tmp_path / "run.h5").step == step and len(sem.load(tmp_path / "run.h5").time)
    with pytest.raises(sem.InputError, match="--resume"):
        sem.run(small(tmp_path), mesh=cube(2, 8))
    resumed = sem.run(small(tmp_path), mesh=cube(2, 8), resume=True)
    assert np.array_equal(resumed.displacement, sem.run(small(tmp_path, output={}), mesh=cube(2, 8)).displacement)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs file locks")
def test_runs_that_race_for_one_file_leave_one_whole_result(tmp_path):
    script = (
        "import sys, sem; from small_runs import *\n"
        "output = {'file': sys.argv[1], 'snapshots': [{'type': 'volume', 'interval': 0.5}]}\n"
        "settings = config(2, {}, time={'end': int(sys.argv[2])}, output=output)\n"
        "simulation = sem.Simulation(sem.load_config(settings), cube(2, 6))\n"
        "print(flush=True); input()\n"
        "for _ in range(25):\n"
        "    try: simulation.run(overwrite=True)\n"
        "    except sem.InputError as error: print(error)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": environment()}
    processes = [subprocess.Popen([sys.executable, "-c", script, tmp_path / "run.h5", end], **pipes) for end in "123"]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    said = [line for process in processes for line in process.communicate()[0].splitlines()]
    assert not any(process.returncode for process in processes)
    assert all("another run is writing it now" in line for line in said), said
    winner = sem.load(tmp_path / "run.h5")
    sem.run(winner.config, mesh=cube(2, 6), output=tmp_path / "alone.h5")
    assert worst_difference(tmp_path / "run.h5", tmp_path / "alone.h5") == 0

"""Files that an earlier version wrote still resume and load.

Those in `stored/` have format 1, and are never written again: a new format gets new files beside them. The files at its
top come from `SETTINGS`: a run that was stopped at its first chance, and the gradient against a run of `OBSERVED`.
`released_runs.py` describes those of release 0.1.0.
"""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from full_runs import differences, outputs, stop_at
from released_runs import PLAIN, ROCK, RUNS

import sem
from sem.signal.misfit import misfit

STORED = Path(__file__).parent / "stored"
RELEASED = STORED / "0.1.0"
VS = 1700 + 20 * np.arange(6.0).reshape(2, 3)
GRID = {"arrays": {"vs": VS}, "axes": ["z", "x"], "extent": {"x": [0, 900], "z": [-900, 0]}}
WATER = {"z": [-300, 0], "vp": 1500, "vs": 0, "density": 1000}
SETTINGS = {
    "mesh": {"box": {"x": [0, 900], "z": [-900, 0]}, "elements": [3, 3]},
    "materials": [WATER, {"z": [-900, -300], "model": GRID, "vp": 3000, "density": 2200, "qmu": 50}],
    "attenuation": {"reference_frequency": 1},
    "boundaries": {"sides": "stacey", "bottom": "rigid"},
    "sources": [{"position": [400, -500], "force": [3e5, 1e6], "time_function": {"type": "ricker", "frequency": 1}}],
    "receivers": [{"name": "sea", "position": [700, -150]}, {"name": "rock", "position": [200, -400]}],
    "time": {"end": 2.5, "step": 0.005},
    "output": {"interval": 0.05},
    "solver": {"device": "cpu", "threads": 1},
}
OBSERVED = SETTINGS | {"materials": [WATER, {"z": [-900, -300], "vp": 3000, "vs": 1650, "density": 2200}]}


def test_a_stored_checkpoint_resumes(tmp_path):
    path = shutil.copytree(STORED, tmp_path / "stored") / "run.h5"
    simulation = sem.prepare(SETTINGS, output=path, resume=True)
    stopped = simulation.time_axis.start + simulation.earlier.checkpoint.step * simulation.time_axis.step
    assert -0.2 < stopped < 0.5  # amid the waves, so that every part of the state counts
    resumed, whole = simulation.run(), sem.run(SETTINGS).displacement
    assert resumed.status == "complete"
    assert np.abs(resumed.displacement - whole).max() < 1e-4 * np.abs(whole).max()


def test_a_stored_gradient_loads():
    stored, new = sem.load(STORED / "gradient.h5"), sem.gradient(SETTINGS, sem.run(OBSERVED))
    assert stored.misfit == pytest.approx(new.misfit, rel=1e-3, abs=0)
    assert stored.materials[1] == pytest.approx(new.materials[1], rel=1e-3, abs=0)
    assert np.allclose(stored.positions, new.positions)
    pairs = [(stored.grid["vs"], new.grid["vs"]), *((stored.kernel[key], new.kernel[key]) for key in new.mesh)]
    for old, ours in *pairs, (stored.sources[""]["position"], new.sources[""]["position"]):
        assert old.shape == ours.shape and np.abs(old - ours).max() < 1e-3 * np.abs(ours).max()
    assert "misfit" in str(sem.inspect(STORED / "gradient.h5"))


@pytest.mark.parametrize("name", RUNS)
def test_a_released_result_opens_whole(name):
    result, arrays = sem.load(RELEASED / f"{name}.h5"), outputs(RELEASED / f"{name}.h5")
    quantity = RUNS[name]["output"]["quantities"][0]
    assert result.status == "complete" and result.config.time.end == 2.5
    assert np.array_equal(result.time, arrays[".h5:receivers/time"])
    assert np.array_equal(result.traces().ravel(), arrays[f".h5:receivers/{quantity}"].ravel())
    assert quantity in str(sem.inspect(result.path))
    if name != "plain":
        assert np.array_equal(result.energy.kinetic, arrays[".h5:energy/kinetic"])
        assert np.array_equal(result.peak_motion.values["velocity"], arrays[".h5:peak_motion/velocity"])
        assert result.snapshots["surface"].is_file()


@pytest.mark.parametrize("name", RUNS)
def test_a_released_checkpoint_ends_as_the_release_would_have(solver, name, tmp_path):
    path = shutil.copytree(RELEASED, tmp_path / "stored") / f"{name}-stopped.h5"
    settings = RUNS[name] | {"solver": solver}
    with pytest.raises(KeyboardInterrupt):  # so that it goes through a checkpoint of today's format too
        sem.run(settings, output=path, resume=True, progress=stop_at(1))
    sem.run(settings, output=path, resume=True)
    assert max(differences(path, RELEASED / f"{name}.h5").values()) < 1e-4


def test_a_released_gradient_opens_whole():
    stored, new = (
        sem.load(RELEASED / "gradient.h5"),
        sem.gradient(PLAIN, sem.run(PLAIN | {"materials": [ROCK | {"vs": 1650}]})),
    )
    assert stored.misfit == pytest.approx(new.misfit, rel=1e-2, abs=0)
    for key in new.mesh:
        assert misfit(stored.kernel[key], new.kernel[key]) < 1e-2


def test_a_key_that_is_newer_than_a_checkpoint_takes_its_default(tmp_path):
    path = shutil.copytree(RELEASED, tmp_path / "stored") / "plain-stopped.h5"
    with h5py.File(path, "r+") as file:
        assert "  local_stepping: auto\n" in file.attrs["config"]
        file.attrs["config"] = file.attrs["config"].replace("  local_stepping: auto\n", "")
    assert sem.prepare(PLAIN, output=path, resume=True).earlier.checkpoint.step == 256
    with pytest.raises(sem.InputError, match="local_stepping was auto, and is now false"):
        sem.prepare(PLAIN, output=path, resume=True, overrides=["time.local_stepping=false"])

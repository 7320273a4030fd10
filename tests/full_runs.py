"""Runs that use everything at once, for the tests of ranks and of checkpoints. As a script, it runs some."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from earth_models import SHALE, WATER, point, sea_materials
from graded_meshes import spaced
from small_runs import ROCK, config

import sem
from sem.signal.misfit import misfit

RICKER = {"type": "ricker", "frequency": 3}
KINDS = "sea", "rock", "water", "lake"


def everything(kind, dimension, solver):
    """Attenuation, a layer or Stacey faces, three time levels and every output.

    The water of the `sea` is the top quarter, and that of the `lake` is sealed in one corner, so some rank has none.
    """
    count = 12 if dimension == 2 else 6
    widths = np.ones(count)
    widths[[1, count - 3]] = 0.3, 0.5
    mesh = spaced(dimension, [widths] * dimension)
    places = np.indices((count,) * dimension).reshape(dimension, -1)
    wet = places[0] >= count - 2 if kind == "sea" else ((places >= count - 3) & (places < count - 1)).all(axis=0)
    rock = places[0] < count // 2
    mesh.regions.update(water=np.flatnonzero(wet), sediment=np.flatnonzero(~wet & ~rock), rock=np.flatnonzero(rock))

    solver = solver | {"allow_unresolved": True}
    settings = config(dimension, solver, attenuation={"reference_frequency": 2}, boundaries={})
    settings["materials"] = sea_materials({"qkappa": 40}, {"qp": 50, "qs": 30}, SHALE | {"qmu": 80})
    settings["absorbing_layer"] = {"elements": 2 if dimension == 3 else 4}
    # A source on every vertex of a diagonal, so that wherever ranks meet, one is on their border.
    diagonal = mesh.points.reshape(-1, dimension)[np.arange(1, count - 3) * ((count + 1) ** dimension - 1) // count]
    across = [[x, *diagonal[-1][1:]] for x in np.unique(mesh.points[:, 0])[1:-1]]
    tensor = dict.fromkeys(["xx", "zz", "yy"][:dimension], 1e12) | ({} if kind == "water" else {"xz": 4e11})
    settings["sources"] = [
        {"position": list(map(float, place)), "moment_tensor": tensor, "time_function": RICKER}
        for place in [*diagonal, *across]
    ]
    if kind == "rock":
        settings["materials"] = [ROCK | {"qkappa": 200, "qmu": 40}]
        settings["absorbing_layer"]["type"] = "pml"
    if kind == "water":
        settings["materials"] = [WATER | {"qkappa": 60}]
    if kind == "lake":
        settings["boundaries"] = {"sides": "stacey", "bottom": "stacey"}
        del settings["absorbing_layer"]
    ends = {"start": point(dimension, 30, 60, 40), "end": point(dimension, 950, 900, 930)}
    settings["receivers"] = [
        {"name": "L", "line": ends | {"count": 7}},
        {
            "name": "F",
            "fibre": {"path": [ends["start"], point(dimension, 700, 500, 300)], "spacing": 150, "gauge_length": 60},
        },
    ]
    settings["time"] = {"end": 0.8, "step": 0.0036 * 12 / count, "local_stepping": True, "dispersion_correction": True}
    settings["output"] = {
        "quantities": ["displacement", "velocity", "pressure"],
        "interval": 0.01,
        "energy_interval": 0.03,
        "peak_motion": kind != "water",
        "snapshots": [
            {"type": "volume", "interval": 0.25, "quantities": ["velocity", "pressure"]},
            {"type": "surface", "interval": 0.1, "quantities": ["displacement"]},
            {"type": "slice", "x": 420, "interval": 0.2},
        ],
    }
    return settings, mesh


def outputs(path):
    """Every array of numbers that a run wrote, by its name."""
    found = {}
    for file in path, *sem.load(path).snapshots.values():
        with h5py.File(file, locking=False) as opened:
            names = []
            opened.visit(names.append)
            for name in names:
                if isinstance(opened[name], h5py.Dataset) and opened[name].dtype.kind in "fiu":
                    found[f"{file.name.removeprefix(path.stem)}:{name}"] = np.atleast_1d(opened[name][()])
    return found


def differences(path, other):
    """The misfit of each array."""
    ours, theirs = outputs(path), outputs(other)
    assert ours.keys() == theirs.keys() and sem.load(path).status == "complete"
    same = {name: 0.0 for name in ours if np.array_equal(ours[name], theirs[name])}
    return same | {name: misfit(ours[name].astype(float), theirs[name].astype(float)) for name in ours.keys() - same}


def worst_difference(path, other):
    return np.max(list(differences(path, other).values()))


def stop_at(step):
    def progress(done):
        if done >= step:
            raise KeyboardInterrupt

    return progress


def launcher(ranks):
    """The start of a command that runs Python on some ranks."""
    pytest.importorskip("mpi4py")
    pytest.importorskip("pymetis")
    if not (mpiexec := shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")):
        pytest.skip("there is no mpiexec")
    return [mpiexec, "-n", str(ranks), sys.executable]


def environment():
    permits = dict.fromkeys(
        ["OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "OMPI_MCA_rmaps_base_oversubscribe"], "1"
    )
    permits["PRTE_MCA_rmaps_default_mapping_policy"] = ":oversubscribe"
    # The ranks outnumber the cores, so one that waits must sleep. MPICH would spin for the rest of its time slice.
    sleeping = ["ENABLE_HEAVY_YIELD", "CH4_PROGRESS_THROTTLE", "CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT"]
    permits |= {f"MPIR_CVAR_{name}": "1" for name in sleeping}
    return os.environ | permits | {"PYTHONPATH": os.pathsep.join(sys.path)}


def job(kind, dimension, solver, path, **choices):
    return {"kind": kind, "dimension": dimension, "solver": solver, "path": str(path)} | choices


def run_jobs(ranks, jobs):
    command = [*launcher(ranks), __file__, json.dumps(jobs)]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def run_job(kind, dimension, solver, path, stop=None, resume=False, changes=(), tell=False):
    settings, mesh = everything(kind, dimension, solver)
    simulation = sem.prepare(settings, mesh=mesh, output=path, resume=resume, overrides=changes)
    simulation.chunk_sizes = replace(
        simulation.chunk_sizes, ahead=min(simulation.chunk_sizes.ahead, 8)
    )  # or a GPU would be done at once
    wet = simulation.ranks.allgather(bool((simulation.problem.fields[0].operator.inverse_mass > 0).any()))
    if simulation.ranks.is_root:
        print(Path(path).stem, "levels", len(simulation.problem.plan.counts), "fluid", wet, flush=True)
    if stop is None:
        return simulation.run(progress=lambda done: tell and print(done, flush=True))
    with pytest.raises(KeyboardInterrupt):
        simulation.run(progress=stop_at(stop))


if __name__ == "__main__":
    for each in json.loads(sys.argv[1]):
        run_job(**each)

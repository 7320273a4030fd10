"""Time LOH.1 from input files to seismograms within 1% of the layered solution, here and in SPECFEM3D.

    python scripts/time_to_solution.py --specfem3d TREE --cores 2
    python scripts/time_to_solution.py --specfem3d TREE --device cuda

A TREE is as for compare_with_specfem.py. Each solver runs as a user would start it, with the quickest settings found
that meet the misfit: that of the velocity at receiver 10, over its three components and 9 s. The loop is timed by each
solver's own report, and the set-up is all the rest by the wall clock, the start of its programs included. Ours is timed
in a second run, with its kernels compiled. SPECFEM's search for neighbouring elements is not counted.
"""

import argparse
import json
import math
import shlex
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from specfem_inputs import FIRST_REPORT, Job, fill_template, shared_parameters, write_lines, write_source
from specfem_runs import PREPARERS, SOLVERS, read_loop_seconds, run_program, search_seconds

import sem
from sem.arrays import Array
from sem.signal.misfit import misfit
from sem.validation.analytic import Viscoelastic, layered_moment_tensor
from sem.validation.pulses import gaussian

TIMES, SIGMA, DELAY = 0.008 * np.arange(1126), 0.06, 0.36
MAX_MISFIT = 0.01
LAYER, BELOW = {"vp": 4000, "vs": 2000, "density": 2600}, {"vp": 6000, "vs": 3464, "density": 2700}
SOURCE = {
    "position": [0, 0, -2000],
    "moment_tensor": {"xy": 1e18},
    "time_function": {"type": "step", "sigma": SIGMA, "delay": DELAY},
}


class Ours(NamedTuple):
    degree: int = 4
    columns: tuple[int, int] = (18, 24)
    rows: tuple[int, int] = (5, 6)
    """In the layer, and below it."""
    margin: float = 100
    absorbing: int | None = 9


class Theirs(NamedTuple):
    size: float = 300
    rows: tuple[int, int] = (6, 12)
    height: float = 400
    """Of the rows below the layer."""
    margin: int = 3
    absorbing: int = 4
    """Elements of PML, or none for Stacey faces."""
    step: float = 0.001


class Outcome(NamedTuple):
    misfit: float
    elements: int
    steps: int
    setup: float
    loop: float


def layered_solution() -> Array:
    media, rate = [Viscoelastic(**own, reference_frequency=2.5) for own in (LAYER, BELOW)], gaussian(SIGMA)
    moment = 1e18 * np.array([[0, 1, 0], [1, 0, 0], [0, 0, 0]])
    return layered_moment_tensor(media, [1000], moment, [6000, 8000, 2000], lambda t: rate(t - DELAY), TIMES)


def our_settings(choice: Ours, solver: dict) -> dict:
    depth = 1000 / choice.rows[0] * sum(choice.rows)
    box = {"x": [-choice.margin, 6000 + choice.margin], "y": [-choice.margin, 8000 + choice.margin], "z": [-depth, 0]}
    return {
        "mesh": {"box": box, "elements": [*choice.columns, sum(choice.rows)], "degree": choice.degree},
        "materials": [LAYER | {"z": [-1000, 0]}, BELOW | {"z": [-depth, -1000]}],
        "absorbing_layer": {"elements": choice.absorbing} if choice.absorbing else {},
        "sources": [SOURCE],
        "receivers": [{"name": "R10", "position": [6000, 8000, 0]}],
        "time": {"end": TIMES[-1]},
        "output": {"quantities": ["velocity"]},
        "solver": solver,
    }


def our_outcome(result: sem.Result, truth: Array, seconds: float) -> Outcome:
    facts, velocity = result.attributes, CubicSpline(result.time, result.velocity[0], axis=-1)(TIMES)
    counts = facts["elements"] + facts["layer_elements"], facts["steps"]
    return Outcome(misfit(velocity, truth), *counts, seconds - facts["loop_seconds"], facts["loop_seconds"])


def run_ours(choice: Ours, solver: dict, folder: Path, truth: Array) -> Outcome:
    (config := folder / "loh1.yaml").write_text(json.dumps(our_settings(choice, solver)))
    for _ in range(2):
        began = time.perf_counter()
        subprocess.run([sys.executable, "-m", "sem", "run", config, "--quiet", "--overwrite"], check=True)
    return our_outcome(sem.load(config.with_suffix(".h5")), truth, time.perf_counter() - began)


def their_job(choice: Theirs, device: str, cores: int, tree: Path, launcher: list[str]) -> Job:
    columns = (math.ceil(span / choice.size + 0.5) + 2 * (choice.margin + choice.absorbing) for span in (6000, 8000))
    shape = next(columns), -(-next(columns) // cores) * cores, sum(choice.rows)
    return Job("LOH.1", shape, math.ceil(TIMES[-1] / choice.step), device, cores, tree, launcher)


def write_their_inputs(choice: Theirs, job: Job, folder: Path) -> None:
    (folder / "OUTPUT_FILES" / "DATABASES_MPI").mkdir(parents=True)
    (mesh := (data := folder / "DATA") / "meshfem3D_files").mkdir(parents=True)
    (columns, rows, layers), below = job.shape, choice.rows[1]
    low = -(choice.margin + choice.absorbing + 0.5) * choice.size  # a source on a face would be less accurate
    values = {"DT": choice.step, "SAVE_MESH_FILES": False, "USE_SOURCES_RECEIVERS_Z": True}
    values |= {"SAVE_SEISMOGRAMS_DISPLACEMENT": False, "SAVE_SEISMOGRAMS_VELOCITY": True}
    if choice.absorbing:
        values |= {
            "PML_CONDITIONS": True,
            "STACEY_ABSORBING_CONDITIONS": False,
            "f0_FOR_PML": 1 / (2 * math.pi * SIGMA),
        }
    fill_template(job.template("Par_file"), data / "Par_file", shared_parameters(job) | values)
    materials = [f"{own['density']} {own['vp']} {own['vs']} 9999 9999 0 2" for own in (BELOW, LAYER)]
    spans = {"LONGITUDE_MIN": low, "LONGITUDE_MAX": low + columns * choice.size}
    spans |= {"LATITUDE_MIN": low, "LATITUDE_MAX": low + rows * choice.size}
    sizes = {"X": choice.size, "Y": choice.size, "Z": choice.height}
    fill_template(
        job.template("Mesh_Par_file"),
        mesh / "Mesh_Par_file",
        spans
        | {f"THICKNESS_OF_{axis}_PML": choice.absorbing * size for axis, size in sizes.items()}
        | {"DEPTH_BLOCK_KM": 1 + below * choice.height / 1000, "INTERFACES_FILE": "interfaces.txt"}
        | {"NEX_XI": columns, "NEX_ETA": rows, "NPROC_XI": 1, "NPROC_ETA": job.cores, "CREATE_VTK_FILES": False}
        | {"NMATERIALS": [f"{number} {text}" for number, text in enumerate(materials, 1)]}
        | {"NREGIONS": [f"1 {columns} 1 {rows} 1 {below} 1", f"1 {columns} 1 {rows} {below + 1} {layers} 2"]},
    )
    grid = ".true. 2 2 -1e5 -1e5 2e5 2e5"
    write_lines(mesh / "interfaces.txt", [2, grid, "base.txt", grid, "top.txt", below, choice.rows[0]])
    write_lines(mesh / "base.txt", [-1000] * 4)
    write_lines(mesh / "top.txt", [0] * 4)
    write_source(job, data, SOURCE)
    write_lines(data / "STATIONS", ["R10 XX 8000 6000 0 0"])


def run_theirs(
    job: Job, folder: Path, truth: Array, programs: tuple[str, ...] = (*PREPARERS[3], SOLVERS[3])
) -> Outcome:
    seconds = sum(run_program(job, folder, program) for program in programs) - search_seconds(folder)
    loop = read_loop_seconds(job, folder) * (FIRST_REPORT + job.steps) / job.steps
    files = [next(folder.glob(f"OUTPUT_FILES/XX.R10.*{axis}.semv")) for axis in "XYZ"]
    velocity = [np.nan_to_num(CubicSpline(*np.loadtxt(file).T, extrapolate=False)(TIMES - DELAY)) for file in files]
    return Outcome(misfit(np.array(velocity), truth), job.elements, job.steps, seconds - loop, loop)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--specfem3d", type=Path, metavar="TREE", help="without it, only this solver runs")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--cores", type=int, default=1, help="MPI ranks for SPECFEM and threads for us")
    parser.add_argument("--steps", type=int, help="take only so many of SPECFEM's steps, and scale its loop's time")
    parser.add_argument("--launcher", type=shlex.split, default="mpirun")
    options, truth = parser.parse_args(), layered_solution()
    solver = {"device": options.device} | ({"threads": options.cores} if options.device == "cpu" else {})
    with tempfile.TemporaryDirectory() as name:
        outcomes = {"sem": run_ours(Ours(), solver, Path(name), truth)}
        if options.specfem3d:
            job = their_job(Theirs(), options.device, options.cores, options.specfem3d.resolve(), options.launcher)
            taken = replace(job, steps=options.steps or job.steps)
            write_their_inputs(Theirs(), taken, Path(name))
            found = run_theirs(taken, Path(name), truth)
            scaled = found._replace(misfit=math.nan, steps=job.steps, loop=found.loop * job.steps / taken.steps)
            outcomes["SPECFEM3D"] = scaled if options.steps else found
    print(f"{'':<10}{'misfit':>8}{'elements':>10}{'steps':>8}{'set-up':>10}{'loop':>10}{'in all':>10}")
    for name, (error, elements, steps, setup, loop) in outcomes.items():
        print(f"{name:<10}{error:>8.2%}{elements:>10,}{steps:>8,}{setup:>8.2f} s{loop:>8.2f} s{setup + loop:>8.2f} s")
    if any(outcome.misfit > MAX_MISFIT for outcome in outcomes.values()):
        sys.exit(f"a misfit is above {MAX_MISFIT:.0%}, so these times do not compare")


if __name__ == "__main__":
    main()

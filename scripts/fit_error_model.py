"""Mesh seeded models to a tolerance, and compare their true errors with it and with the estimates.

    python scripts/fit_error_model.py FOLDER [--seeds 0 50] [--tolerance 0.03] [--constant accuracy.target.AIM=0.5]

FOLDER keeps the models and their far finer reference runs. The constants of `sem.accuracy` were chosen on seeds below
900, by changing them with --constant. The manual's figures are for seeds 900 to 979.
"""

import argparse
import importlib
import time
from functools import partial
from multiprocessing import Pool
from pathlib import Path

import numpy as np

import sem
from sem.arrays import available_cores
from sem.validation.families import draw_model, true_errors

NOTABLE = 0.01


def measure(seed, folder, tolerance, points, constants, overrides):
    for constant in constants:
        name, value = constant.split("=")
        module, name = name.rsplit(".", 1)
        setattr(importlib.import_module(f"sem.{module}"), name, float(value))
    model = draw_model(seed, folder)
    if not (path := folder / f"reference-{seed}.h5").exists():
        sem.run(model.reference, output=path, overrides=["solver.threads=1"])
    began = time.perf_counter()
    sizing = [f"mesh.tolerance={tolerance}"]
    if points:
        sizing = [f"mesh.points_per_wavelength={points}", f"mesh.frequency={model.frequency}"]
    changes = [*sizing, "solver.threads=1", "solver.allow_unresolved=true", *overrides]
    simulation = sem.prepare(model.settings, overrides=changes)
    result = simulation.run()
    facts = result.attributes
    errors = true_errors(result, sem.load(path))
    work = facts["elements"] * facts["steps"] * (facts["degree"] + 1) ** facts["dimension"]
    work *= plan.work if (plan := simulation.problem.plan) else 1
    ratios = [
        (estimate / errors)[errors > NOTABLE] for estimate in (simulation.error.predicted, result.estimated_error)
    ]
    spans = "  ".join(f"{ratio.min():5.2f} {ratio.max():5.2f}" if len(ratio) else " " * 11 for ratio in ratios)
    print(
        f"{seed:4} {model.family:14} {facts['elements']:8,} {facts['degree']:6} {facts['steps']:7,} {errors.max():7.2%}"
        f" {facts['estimated_error']:8.2%}  {spans} {time.perf_counter() - began:7.1f}",
        flush=True,
    )
    return errors.max(), ratios[1], work


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 50], help="the arguments of range")
    parser.add_argument("--tolerance", type=float, default=0.03)
    parser.add_argument("--points", type=float, help="judge the estimates on rows with these points per wavelength")
    parser.add_argument("--constant", action="append", default=[], metavar="MODULE.NAME=VALUE")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a change to each model")
    asked = parser.parse_args()
    asked.folder.mkdir(exist_ok=True)
    print(f"The spans are those of estimate / true error, over the receivers whose error is over {NOTABLE:.0%}.")
    print("seed family         elements degree   steps   worst estimate  before run   after run   seconds")
    work = partial(
        measure,
        folder=asked.folder,
        tolerance=asked.tolerance,
        points=asked.points,
        constants=asked.constant,
        overrides=asked.set,
    )
    with Pool(available_cores()) as pool:
        worst, ratios, works = zip(*pool.map(work, range(*asked.seeds), chunksize=1), strict=True)
    relative = np.array(worst) / asked.tolerance
    print(f"{np.sum(relative <= 1)} of {len(relative)} models are within the tolerance.")
    print(f"The worst receiver has a median of {np.median(relative):.2f} times it, and at most {relative.max():.2f}.")
    if len(ratios := np.concatenate(ratios)):
        near = np.sum(abs(np.log(ratios)) <= np.log(3))
        print(f"{near} of {len(ratios)} estimates are within a factor of 3: {ratios.min():.2f} to {ratios.max():.2f}.")
    print(f"The geometric mean of the work is {np.exp(np.log(works).mean()):.3g} updates of GLL points.")


if __name__ == "__main__":
    main()

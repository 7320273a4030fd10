"""Time the loop with and without local time stepping, on a refined mesh, one with slivers, and the basin example."""

import argparse
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

import sem
from sem.benchmark.cases import CASES, SIDE, case_config, hills

SHAPE = (80, 80, 40)
BASIN = Path(__file__).parents[1] / "configs" / "basin.yaml"


def refined():
    """Drawn together around the source, to a tenth of the size."""
    mesh, centre = hills(SHAPE), SIDE * np.array([40.27, 40.13, -12.3])
    offsets = mesh.points - centre
    nearness = np.maximum(0, 1 - (offsets**2).sum(axis=1, keepdims=True) / (11 * SIDE) ** 2)
    mesh.points[:] -= 0.9 * nearness**2 * offsets
    settings = case_config(CASES["topo"], SHAPE)
    settings["sources"][0]["position"] = centre.tolist()
    return settings | {"time": {"end": 10}}, mesh


def slivers():
    """Ten inner points lie a twentieth of an element under the next."""
    mesh, random = hills(SHAPE), np.random.default_rng(0)
    places = random.integers(2, np.array(SHAPE) - 2, (10, 3))
    mesh.points[np.ravel_multi_index(places.T, np.array(SHAPE) + 1, order="F"), 2] += 0.95 * SIDE
    return case_config(CASES["topo"], SHAPE) | {"time": {"end": 10}}, mesh


def basin():
    return sem.load_config(BASIN, ["mesh.frequency=2.1"]), None


class EnoughError(Exception):
    pass


def measure(build, solver, seconds):
    """With levels and without: the plan, the step, the wall time of a step, and that of the set-up."""
    (settings, mesh), found = build(), []
    for switch in "true", "false":
        config = sem.load_config(settings, [*solver, f"time.local_stepping={switch}", "output.file=null"])
        simulation, marks = sem.Simulation(config, mesh), []

        def progress(steps, marks=marks):
            marks.append((time.perf_counter(), steps))
            if len(marks) > 2 and marks[-1][0] - marks[0][0] > seconds:
                raise EnoughError

        with suppress(EnoughError):
            simulation.run(progress=progress)
        wall, steps = np.subtract(marks[-1], marks[0])
        found.append((simulation.problem.plan, simulation.time_axis.step, wall / steps, simulation.setup_seconds))
        del simulation
    return found


def main():
    builders = {build.__name__: build for build in (refined, slivers, basin)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(builders))
    parser.add_argument("--device", default="auto")
    parser.add_argument("--assembly", default="auto")
    parser.add_argument("--seconds", type=float, default=5, help="how long to time each loop")
    given = parser.parse_args()
    solver = [f"solver.device={given.device}", f"solver.assembly={given.assembly}"]
    for name in given.cases:
        (plan, coarse, local, setup), (_, fine, plain, plain_setup) = measure(builders[name], solver, given.seconds)
        if not plan:
            print(f"{name}: no levels would gain")
            continue
        ideal = coarse / fine / np.mean(2.0**plan.levels)
        gain = coarse / local / (fine / plain)
        print(
            f"{name}: levels {plan.counts}, steps {coarse:g} and {fine:g} s "
            f"in {1e3 * local:.3f} and {1e3 * plain:.3f} ms; "
            f"gain {gain:.2f} of an ideal {ideal:.2f}, {gain / ideal:.0%}; predicted {coarse / fine / plan.work:.2f}; "
            f"set-up {setup:.1f} and {plain_setup:.1f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()

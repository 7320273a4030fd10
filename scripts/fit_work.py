"""Time what each kind of element costs in a step, relative to a lossless isotropic solid, in 3-D at degree 4.

These are the weights by which elements are divided among ranks, and the costs by which time levels are chosen. One set
of constants serves all devices, so run this on a GPU too before changing them.
"""

import argparse
import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import fitting
import numpy as np
from fitting import SIZE, Settings, ricker

import sem
from sem.runtime import capacity, lts_planning

LAYER_ELEMENTS = 4
STEPS = 300
# As in `sem bench topo`, the moduli differ from point to point. They vary little enough for a PML.
ROCK = fitting.ROCK | {"density": {"value": 2500, "gradient": [0, 0, -0.002]}}
WATER = fitting.WATER | {"density": {"value": 1000, "gradient": [0, 0, -0.002]}}


class Timing(NamedTuple):
    seconds: float
    """The time of one step."""
    finer: list[int]
    """For each time level from 1 on, the number of elements on that level and finer ones."""


def time_step(device: str, shape: tuple[int, ...], thin: float = 1, **sections: Any) -> Timing:
    """Time the steps of a box under hills, whose lower half of elements is flattened to the fraction `thin`."""
    mesh = sem.box_mesh([(0, SIZE * count) for count in shape], shape)
    middle = SIZE * shape[2] / 2
    heights = mesh.points[:, 2] - middle
    mesh.points[:, 2] = np.where(heights < 0, thin * heights, heights)
    above_bottom = mesh.points[:, 2] + thin * middle
    mesh.points[:, 2] += 0.01 * above_bottom * np.sin(mesh.points[:, :2] / (4 * SIZE)).prod(axis=1)
    source = {"position": [530, 570, middle / 2], "moment_tensor": dict.fromkeys(["xx", "yy", "zz"], 1e9)}
    step = 0.002
    settings: Settings = {
        "materials": [ROCK],
        "boundaries": {"all": "free"},
        "sources": [source | ricker(3)],
        "receivers": [],
        "time": {"start": -0.6, "end": STEPS * step - 0.6, "step": step, "local_stepping": thin < 1},
        "solver": {"device": device, "threads": 1},
    }
    # The process's own clock leaves out other work on the machine, but would miss the wait for a GPU.
    clock: Callable[[], float] = time.process_time if device == "cpu" else time.perf_counter
    marks = []
    simulation = sem.prepare(settings | sections, mesh=mesh)
    result = simulation.run(progress=lambda steps: marks.append((clock(), steps)))
    seconds, steps = np.diff(marks, axis=0).T
    levels = result.time_levels
    finer = [int((levels >= level).sum()) for level in range(1, levels.max() + 1)]
    return Timing(float(np.median(seconds / steps)), finer)


def layer_cost(device: str, shape: tuple[int, ...], kind: str, plain: float) -> float:
    """Return what each outward axis adds to an element of a layer. `plain` is the time of a plain element, in s."""
    added = LAYER_ELEMENTS * np.array([2, 2, 1])
    layer = {"type": kind, "elements": LAYER_ELEMENTS}
    # The layer fills the same lattice of elements as the plain box.
    seconds = time_step(device, tuple(shape - added), boundaries={}, absorbing_layer=layer).seconds
    return (seconds / plain / math.prod(shape) - 1) / (added / shape).sum()


def level_costs(device: str, shape: tuple[int, ...], plain: float) -> tuple[float, float]:
    """Return the cost of an element's pass on level 1, and of one on a finer level."""
    first = time_step(device, shape, thin=0.3)
    first_cost = (first.seconds / plain - math.prod(shape)) / first.finer[0]
    deeper = time_step(device, shape, thin=0.1)
    passes = sum(2**index * count for index, count in enumerate(deeper.finer[1:], 1))
    return first_cost, (deeper.seconds / plain - math.prod(shape) - first_cost * deeper.finer[0]) / passes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    device = parser.parse_args().device
    shape = (24, 24, 16) if device == "cpu" else (64, 64, 40)
    whole = time_step(device, shape).seconds
    plain = whole / math.prod(shape)
    print(f"A plain element takes {1e9 * plain:.3g} ns.\n{'':<48}{'present':>10}{'measured':>10}")

    def show(name: str, present: float, measured: float) -> None:
        print(f"{name:<48}{present:>10g}{measured:>10.2f}", flush=True)

    def relative(material: Settings, **sections: Any) -> float:
        return time_step(device, shape, materials=[material], **sections).seconds / whole

    tilted = {"thomsen": {"epsilon": 0.1, "delta": 0.05, "gamma": 0.08, "tilt": 35, "azimuth": 25}}
    lossy = relative(ROCK | {"qkappa": 200, "qmu": 100}, attenuation={"reference_frequency": 3})
    show("SCALAR_WORK", capacity.SCALAR_WORK, relative(WATER))
    show("ANISOTROPY_WORK", capacity.ANISOTROPY_WORK, relative(ROCK | tilted) - 1)
    show("ATTENUATION_WORK", capacity.ATTENUATION_WORK, lossy - 1)
    show("PML_WORK", capacity.PML_WORK, layer_cost(device, shape, "pml", plain))
    show("SPONGE_WORK", capacity.SPONGE_WORK, layer_cost(device, shape, "graded", plain))
    first, later = level_costs(device, shape, plain)
    show("SUB_STEP_WORK", capacity.SUB_STEP_WORK, (first + 2 * later) / 3)
    show("FIRST_PASS_COST", lts_planning.FIRST_PASS_COST, first)
    show("PASS_COST", lts_planning.PASS_COST, later)
    show("LOSSY_COST", lts_planning.LOSSY_COST, lossy)


if __name__ == "__main__":
    main()

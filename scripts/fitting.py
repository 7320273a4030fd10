"""What the `fit_*.py` scripts share: small 2-D models, a way to try a constant, and the table of trials."""

import argparse
import logging
import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from types import ModuleType
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

import sem
import sem.api  # `constant_set_to` must find every module that has imported a constant
from sem.arrays import Array

Settings = dict[str, Any]

SIZE = 100.0
"""The edge of an element, in m."""
SOLVER = {"device": "cpu", "threads": 1}
ROCK: Settings = {"vp": 3000, "vs": 1730, "density": 2500}
WATER: Settings = {"vp": 1500, "vs": 0, "density": 1000}
FORCE = {"force": [1e9, -1e9]}
TENSOR = {"moment_tensor": {"xx": 1e9, "xz": 2e9, "zz": -3e8}}
PRESSURE = {"pressure": 1e5}
MAX_REFLECTION = 0.003
"""The absorbing layers aim at this largest error of a trace, relative to its peak."""


class Trial(NamedTuple):
    """The outcome of one value of a constant."""

    error: float
    work: float
    """The number of elements times the number of steps."""


def ricker(frequency: float) -> Settings:
    return {"time_function": {"type": "ricker", "frequency": frequency}}


def box(shape: tuple[int, int], margin: int = 0) -> Settings:
    """Return the `mesh` of a box with its top at z = 0, and with `margin` more elements at its sides and bottom."""
    width, depth = shape
    return {
        "box": {"x": [-margin * SIZE, (width + margin) * SIZE], "z": [-(depth + margin) * SIZE, 0]},
        "elements": [width + 2 * margin, depth + margin],
    }


def receivers(shape: tuple[int, int]) -> list[Settings]:
    """Return nine receivers: on the ground, at half the depth, and near the bottom and the sides."""
    width, depth = SIZE * np.array(shape)
    positions = [[x, z] for x in (SIZE / 2, 0.3 * width, width - SIZE / 2) for z in (0, -depth / 2, SIZE / 2 - depth)]
    return [{"name": f"R{index}", "position": position} for index, position in enumerate(positions)]


@dataclass(frozen=True)
class ReflectionCase:
    """A source in a box with a free top, and an absorbing layer behind the other faces."""

    shape: tuple[int, int]
    materials: list[Settings]
    source: Settings
    end: float
    fastest: float
    """The fastest wave speed of the materials, in m/s."""
    layer: Settings = field(default_factory=dict)

    def run(self, **sections: Any) -> sem.Result:
        settings = {
            "materials": self.materials,
            "sources": [self.source],
            "receivers": receivers(self.shape),
            "time": {"start": -0.8, "end": self.end, "local_stepping": False},
            "output": {"interval": 0.01},
            "solver": SOLVER,
        }
        return sem.run(settings | sections)

    @cached_property
    def reference(self) -> Array:
        """The traces in a box so large that no reflection returns before the end."""
        margin = round(self.fastest * (self.end + 0.4) / 2 / SIZE)
        return self.run(mesh=box(self.shape, margin), boundaries={"sides": "stacey", "bottom": "stacey"}).traces()

    def trial(self) -> Trial:
        """Return the worst receiver's largest spurious reflection, relative to its peak, and the run's work."""
        try:
            result = self.run(mesh=box(self.shape), absorbing_layer=self.layer)
        except sem.RunError:  # it blew up
            return Trial(math.inf, math.inf)
        errors = np.abs(result.traces() - self.reference).max(axis=(1, 2)) / np.abs(self.reference).max(axis=(1, 2))
        facts = result.attributes
        return Trial(errors.max(), (facts["elements"] + facts["layer_elements"]) * facts["steps"])


def worst_of(cases: Sequence[ReflectionCase]) -> Trial:
    """Return the largest reflection of the cases, and their total work."""
    errors, work = zip(*(case.trial() for case in cases), strict=True)
    return Trial(max(errors), sum(work))


@contextmanager
def constant_set_to(module: ModuleType, name: str, value: object) -> Iterator[None]:
    """Give a module's constant another value, also in each module of `sem` that has imported it by name."""
    present = getattr(module, name)
    with ExitStack() as patches:
        for other in list(sys.modules.values()):
            if other.__name__.startswith("sem.") and vars(other).get(name) is present:
                patches.enter_context(patch.object(other, name, value))
        yield


def scan(module: ModuleType, name: str, values: Sequence[float], measure: Callable[[], Any]) -> dict[float, Any]:
    """Return what `measure` gives for each value of a constant, its present one included."""
    outcomes = {}
    for value in sorted({*values, getattr(module, name)}):
        with constant_set_to(module, name, value):
            outcomes[value] = measure()
    return outcomes


def last_within(values: Sequence[float], outcomes: Sequence[float], limit: float) -> float | None:
    """Return the last of the values before the first whose outcome exceeds the limit."""
    count = next((index for index, outcome in enumerate(outcomes) if outcome > limit), len(values))
    return values[count - 1] if count else None


def print_row(label: str, entries: Any, form: str = "g") -> None:
    print(f"  {label:<24}" + "".join(f"{entry:>10{form}}" for entry in entries), flush=True)


def fit_reflection(module: ModuleType, name: str, values: Sequence[float], cases: Sequence[ReflectionCase]) -> None:
    """Print the reflection and the work at each value of a layer's constant, and the best values for either."""
    present = getattr(module, name)
    trials = scan(module, name, values, lambda: worst_of(cases))
    print_row("value", trials)
    print_row("reflection", [trial.error for trial in trials.values()], ".3%")
    print_row("work over the present", [trial.work / trials[present].work for trial in trials.values()], ".2f")
    least = min(trials, key=lambda value: trials[value].error)
    enough = [value for value, trial in trials.items() if trial.error <= MAX_REFLECTION]
    cheapest = min(enough, key=lambda value: (trials[value].work, trials[value].error), default=None)
    print(f"  present {present:g}; least reflection at {least:g}; least work within {MAX_REFLECTION:.1%} at {cheapest}")


def main(description: str | None, fits: Mapping[str, Callable[[str], None]]) -> None:
    """Run the fits that the command line names, by default all. Each is called with its name."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(fits)}; by default all")
    names = parser.parse_args().names or fits
    if unknown := [name for name in names if name not in fits]:
        parser.error(f"there is no fit of {', '.join(unknown)}; choose from {', '.join(fits)}")
    logging.getLogger("sem").setLevel(logging.ERROR)  # many trials are poor on purpose
    for name in names:
        print(name)
        fits[name](name)

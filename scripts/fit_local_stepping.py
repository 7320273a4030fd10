"""Measure what the constants of local time stepping (LTS) were chosen for, in 2-D models at degree 4.

The costs of the levels are timed by fit_work.py.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np
from fitting import (
    FORCE,
    PRESSURE,
    ROCK,
    SIZE,
    SOLVER,
    WATER,
    Settings,
    constant_set_to,
    last_within,
    main,
    print_row,
    receivers,
    ricker,
    scan,
)

import sem
from sem.arrays import Array
from sem.discretization import lts_grids
from sem.runtime import lts_error, lts_planning

SHAPE = (12, 12)
FREQUENCY = 1.0
"""At this low a frequency, in Hz, the faces' error of first order in the step outweighs the levels' lag."""
THICKNESSES = [0.4, 0.2, 0.1, 0.04]
"""The thin elements at the Stacey faces have these fractions of the others' size."""


def uneven_box(widths: Array, heights: Array) -> sem.Mesh:
    """Return a box of `SHAPE` elements whose relative sizes are given, from the left and from the bottom."""
    mesh = sem.box_mesh([(0, SHAPE[0]), (0, SHAPE[1])], SHAPE)
    for axis, sizes in enumerate([widths, heights]):
        edges = SIZE * len(sizes) * np.append(0, np.cumsum(sizes)) / sizes.sum()
        mesh.points[:, axis] = np.interp(mesh.points[:, axis], np.arange(len(edges)), edges)
    mesh.points[:, 1] -= SIZE * SHAPE[1]
    return mesh


def settings(fluid: bool, boundary: str, **time: Any) -> Settings:
    return {
        "materials": [WATER if fluid else ROCK],
        "boundaries": {"sides": boundary, "bottom": boundary},
        "sources": [(PRESSURE if fluid else FORCE) | ricker(FREQUENCY) | {"position": [530, -570]}],
        "receivers": receivers(SHAPE),
        "time": {"start": -1.8, "end": 2.5, "local_stepping": True} | time,
        "output": {"interval": 0.01, "quantities": ["acceleration"]},
        "solver": SOLVER | {"precision": "float64"},
    }


@dataclass(frozen=True)
class ThinFaces:
    """A box whose Stacey sides and bottom have one layer of thin elements, which lie on finer levels."""

    fluid: bool
    thickness: float

    @property
    def mesh(self) -> sem.Mesh:
        widths = np.ones(SHAPE[0])
        heights = np.ones(SHAPE[1])
        widths[[0, -1]] = heights[0] = self.thickness
        return uneven_box(widths, heights)

    @property
    def stepped_locally(self) -> Settings:
        """The coarse step is given, and is about the longest that the thick elements allow."""
        return settings(self.fluid, "stacey", step=0.0064 if self.fluid else 0.0032)

    @cached_property
    def reference(self) -> Array:
        """The traces with one global step, which is too short to matter."""
        step = 0.002 * self.thickness
        return sem.run(settings(self.fluid, "stacey", local_stepping=False, step=step), mesh=self.mesh).traces()

    def misfit(self) -> float:
        """Return the worst receiver's relative L2 difference from the reference."""
        traces = sem.run(self.stepped_locally, mesh=self.mesh).traces()
        return max(
            float(np.linalg.norm(ours - wanted) / np.linalg.norm(wanted))
            for ours, wanted in zip(traces, self.reference, strict=True)
        )

    def estimate(self) -> float:
        """Return the solver's own estimate of that misfit."""
        return sem.check(self.stepped_locally, mesh=self.mesh).setup.levels.error


THIN_FACES = {fluid: [ThinFaces(fluid, thickness) for thickness in THICKNESSES] for fluid in (False, True)}


def fit_boost(name: str, values: Sequence[float], fluid: bool) -> None:
    """Find the added mass of the Stacey nodes that makes the worst misfit smallest."""
    misfits = scan(lts_grids, name, values, lambda: [case.misfit() for case in THIN_FACES[fluid]])
    print_row("value", misfits)
    for thickness, row in zip(THICKNESSES, zip(*misfits.values(), strict=True), strict=True):
        print_row(f"misfit, thickness {thickness}", row, ".3%")
    best = min(misfits, key=lambda value: max(misfits[value]))
    print(f"  present {getattr(lts_grids, name):g}; least worst misfit at {best:g}")


def fit_stacey_error(name: str) -> None:
    """Divide each misfit by the estimate's term for Stacey faces, which is linear in the constant."""
    print_row("thickness", THICKNESSES)
    largest = 0.0
    for fluid, cases in THIN_FACES.items():
        ratios = []
        for case in cases:
            estimates = scan(lts_error, name, [0, 1], case.estimate)
            ratios.append(case.misfit() / (estimates[1] - estimates[0]))
        print_row(f"misfit / (ω Δt), {'fluid' if fluid else 'solid'}", ratios, ".3f")
        largest = max(largest, *ratios)
    print(f"  present {getattr(lts_error, name):g}; the largest is {largest:.3f}")


def random_runs() -> list[tuple[Callable[..., Settings], sem.Mesh]]:
    """Return runs on boxes in which a few rows and columns are thin, in both media and with both kinds of boundary."""
    random = np.random.default_rng(0)
    runs: list[tuple[Callable[..., Settings], sem.Mesh]] = []
    for fluid, boundary, _ in product([False, True], ["stacey", "absorbing"], range(3)):
        sizes = [np.where(random.random(count) < 0.2, random.uniform(0.05, 0.5, count), 1) for count in SHAPE]
        runs.append((partial(settings, fluid, boundary), uneven_box(*sizes)))
    return runs


def fit_automatic_step(name: str) -> None:
    """Find the largest fraction at which no planned step has to be shortened to the measured CFL limit."""
    runs = random_runs()

    def steps() -> Array:
        return np.array([sem.check(make_settings(), mesh=mesh).setup.time_step for make_settings, mesh in runs])

    # Without a bound on the error, the levels are laid out for the same limit whatever the fraction is.
    with constant_set_to(lts_error, "MAX_ERROR", 1.0):
        taken = scan(lts_planning, name, [0.6, 0.8, 0.86, 0.96, 1], steps)
    limits = taken[0.6] / 0.6
    # Rounding alone takes up to 2% from a step.
    shortened = [int((row < 0.975 * value * limits).sum()) for value, row in taken.items()]
    print_row("value", taken)
    print_row(f"shortened, of {len(runs)}", shortened)
    print_row("mean step over the limit", [np.mean(row / limits) for row in taken.values()], ".3f")
    print(
        f"  present {getattr(lts_planning, name):g}; none is shortened up to {last_within(list(taken), shortened, 0)}"
    )


def fit_given_step(name: str) -> None:
    """Find the largest fraction at which no given step is refused, if there is no second attempt."""
    values = [0.7, 0.8, 0.88, 0.92, 0.96, 1]
    attempts = list(product(random_runs(), [0.003, 0.008]))
    refusals = []
    for value in values:
        refused = 0
        for (make_settings, mesh), step in attempts:
            try:
                with constant_set_to(lts_planning, name, (value, value)):
                    sem.prepare(make_settings(step=step), mesh=mesh)
            except sem.InputError as error:
                if "CFL limit" not in str(error):
                    raise
                refused += 1
        refusals.append(refused)
    print_row("value", values)
    print_row(f"refused, of {len(attempts)}", refusals)
    print(f"  present {getattr(lts_planning, name)}; none is refused up to {last_within(values, refusals, 0)}")


FITS: dict[str, Callable[[str], None]] = {
    "SOLID_BOOST": partial(fit_boost, values=[0, 0.3, 1, 1.3, 1.6, 2, 3], fluid=False),
    "FLUID_BOOST": partial(fit_boost, values=[0, 0.5, 1, 1.25, 1.75, 2, 3], fluid=True),
    "STACEY_REFLECTION": fit_stacey_error,
    "STEP_FRACTION": fit_automatic_step,
    "GIVEN_STEP_FRACTIONS": fit_given_step,
}

if __name__ == "__main__":
    main(__doc__, FITS)

"""Studies of how fast the error falls with the polynomial degree and with the time step.

Both studies use standing modes on curved cells: a point source's field is not smooth, so its error falls erratically.
"""

from collections.abc import Callable, Sequence

import numpy as np

from sem.errors import RunError
from sem.validation.cases import modes_2d
from sem.validation.comparison import TraceComparison, compare
from sem.validation.outcomes import ConvergenceOutcome

ELEMENTS = 4
DEGREES = (2, 3, 4, 5, 6, 7, 8)
STEPS = (0.002, 0.001, 0.0005, 0.00025)
# Neither rounding nor a pulse that is cut short may set a floor. The lowest degrees are meant to be too coarse.
SETTINGS = ("solver.precision=float64", "time.start=-0.9", "solver.allow_unresolved=true")


def in_degree(overrides: Sequence[str]) -> ConvergenceOutcome:
    """Measure the misfit at each degree. Time dispersion is corrected, which leaves the error of the mesh."""
    settings = [*overrides, *SETTINGS, "time.dispersion_correction=true"]
    return _study("degree", DEGREES, lambda degree: compare(modes_2d(int(degree), ELEMENTS), settings))


def in_step(overrides: Sequence[str]) -> ConvergenceOutcome:
    """Measure the misfit at each time step.

    The runs use the highest degree and no dispersion correction, which leaves the error of the time step.
    """
    experiment = modes_2d(DEGREES[-1], ELEMENTS)
    settings = [*overrides, *SETTINGS, "time.dispersion_correction=false"]
    return _study("step", STEPS, lambda step: compare(experiment, [*settings, f"time.step={step}"]))


def _study(variable: str, values: Sequence[float], run: Callable[[float], TraceComparison]) -> ConvergenceOutcome:
    """Call `run` for each of the `values`, and record the worst station's misfit. A failed run ends the study."""
    misfits = []
    solver = {}
    error = None
    for value in values:
        try:
            comparison = run(value)
        except RunError as failure:
            error = f"at {variable} {value:g}, {failure}"
            break
        solver = comparison.solver
        misfits.append(float(np.max(list(comparison.misfits["displacement"].values()))))
    return ConvergenceOutcome(f"convergence-in-{variable}", variable, list(values), misfits, solver, error)

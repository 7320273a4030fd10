"""Measure the PML's spurious reflections and its stability, for a range of values of each of its constants.

One constant is varied at a time, in 2-D models. A long run that shows no growth is evidence of stability, but no proof.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from fitting import (
    FORCE,
    MAX_REFLECTION,
    PRESSURE,
    ROCK,
    SIZE,
    SOLVER,
    TENSOR,
    WATER,
    ReflectionCase,
    Settings,
    box,
    constant_set_to,
    fit_reflection,
    last_within,
    main,
    print_row,
    receivers,
    ricker,
    scan,
    worst_of,
)

import sem
from sem.absorbing import design, plan, pml

PML = {"type": "pml"}
SURFACE_WAVES = ReflectionCase((30, 15), [ROCK], FORCE | ricker(4) | {"position": [1530, -40]}, 3, 3000, PML)
WATER_WAVES = ReflectionCase((20, 20), [WATER], PRESSURE | ricker(3.5) | {"position": [1030, -940]}, 2.5, 1500, PML)
GRAZING = ReflectionCase((60, 12), [WATER], PRESSURE | ricker(3.5) | {"position": [330, -970]}, 5, 1500, PML)
BARELY_RESOLVED = ReflectionCase((20, 20), [WATER], PRESSURE | ricker(4.8) | {"position": [1030, -940]}, 2.5, 1500, PML)

LONG_RUN = 120
"""The duration of a run that looks for growth, in s. At degree 4, that is about 40,000 steps."""
SOFTEST = design.MAX_SPEED_RATIO - 1e-6
"""The largest vp / vs of a solid that may have a PML."""
MAX_GROWTH = 2
"""A smaller growth may be only the scatter of rounding noise."""


def solid(speed_ratio: float = 1.73, slower: float = 1) -> Settings:
    """Return rock with this vp / vs, in which both speeds are divided by `slower`."""
    return ROCK | {"vp": ROCK["vp"] / slower, "vs": ROCK["vp"] / speed_ratio / slower}


def growth(materials: list[Settings], degree: int = 4) -> float:
    """Return the peak velocity in the last tenth of a long run, over that in its quietest tenth."""
    shape = (8, 6)
    settings = {
        "mesh": box(shape) | {"degree": degree},
        "materials": materials,
        "absorbing_layer": PML,
        "sources": [FORCE | ricker(2) | {"position": [330, -170]}],
        "receivers": receivers(shape),
        "time": {"end": LONG_RUN, "dispersion_correction": False},
        "output": {"quantities": ["velocity"]},
        "solver": SOLVER | {"allow_unresolved": True},
    }
    try:
        velocity = sem.run(settings).velocity
    except sem.RunError:  # it blew up
        return math.inf
    peaks = [np.abs(part).max() for part in np.array_split(velocity, 10, axis=-1)]
    return float(peaks[-1] / min(peaks))


def fit_filter(name: str, values: Sequence[float]) -> None:
    """Find the stabilising filter that reflects least, among those that keep the permitted solids stable."""

    def measure() -> tuple[float, float]:
        corners = [(1.73, 4), (SOFTEST, 4), (SOFTEST, design.MAX_DEGREE)]
        return worst_of([SURFACE_WAVES]).error, max(growth([solid(ratio)], degree) for ratio, degree in corners)

    outcomes = scan(pml, name, values, measure)
    reflections, growths = zip(*outcomes.values(), strict=True)
    print_row("value", outcomes)
    print_row("reflection", reflections, ".3%")
    print_row("growth", growths, ".2g")
    stable = [value for value in outcomes if outcomes[value][1] <= MAX_GROWTH]
    best = min(stable, key=outcomes.__getitem__, default=None)
    print(f"  present {getattr(pml, name):g}; least reflection without growth at {best}")


def fit_limit(name: str, values: Sequence[float], growth_at: Callable[..., float]) -> None:
    """Lift one of the limits within which a solid may have a PML, and find how far it stays stable."""
    with constant_set_to(design, name, 100):
        growths = [growth_at(value) for value in values]
    print_row("value", values)
    print_row("growth", growths, ".2g")
    print(f"  present {getattr(design, name):g}; no growth up to {last_within(values, growths, MAX_GROWTH)}")


def growth_with_contrast(contrast: float) -> float:
    """Return the larger growth of two models, in which a slow layer at the surface or a buried one guides waves."""
    fast = solid(SOFTEST)
    slow = solid(SOFTEST, contrast)
    return max(
        growth([top | {"z": [-200, 0]}, middle | {"z": [-400, -200]}, fast | {"z": [-1e6, -400]}])
        for top, middle in [(slow, fast), (fast, slow)]
    )


def fit_glancing(name: str) -> None:
    """Lengthen a box of rock until the stabilising filter makes its bottom reflect too much."""
    ratios = [1.5, 2, 2.5, 3.5, 5]
    height = 230  # of the source above the bottom, in m
    towards = height + pml.MIN_ELEMENTS * SIZE
    reflections = []
    for ratio in ratios:
        source = TENSOR | ricker(4) | {"position": [330, height - 8 * SIZE]}
        width = 330 + ratio * towards
        layer = PML | {"elements": pml.MIN_ELEMENTS}
        case = ReflectionCase((round(width / SIZE), 8), [ROCK], source, 1 + width / ROCK["vs"], ROCK["vp"], layer)
        reflections.append(case.trial().error)
    print_row("value", ratios)
    print_row("reflection", reflections, ".3%")
    best = last_within(ratios, reflections, MAX_REFLECTION)
    print(f"  present {getattr(pml, name):g}; within {MAX_REFLECTION:.1%} up to {best}")


FITS: dict[str, Callable[[str], None]] = {
    "LOSS_PER_INTERVAL": partial(
        fit_reflection, pml, values=[0.6, 0.8, 1, 1.4, 1.8], cases=[SURFACE_WAVES, WATER_WAVES, GRAZING]
    ),
    "MIN_LOSS": partial(fit_reflection, pml, values=[3, 4.5, 6, 9, 11], cases=[GRAZING]),
    "POINTS_PER_WAVELENGTH": partial(fit_reflection, plan, values=[3.5, 4, 5, 6], cases=[BARELY_RESOLVED]),
    "STABILISER_FRACTION": partial(fit_filter, values=[0.03, 0.1, 0.2, 0.45]),
    "STABILISER_POLE": partial(fit_filter, values=[2, 6, 9]),
    "MAX_GLANCING": fit_glancing,
    "MAX_SPEED_RATIO": partial(fit_limit, values=[1.73, 2.2, 2.6, 3, 4, 5], growth_at=lambda r: growth([solid(r)])),
    "MAX_DEGREE": partial(fit_limit, values=[4, 5, 6, 7, 8], growth_at=partial(growth, [solid(SOFTEST)])),
    "MAX_CONTRAST": partial(fit_limit, values=[1.01, 1.1, 1.5, 2, 3], growth_at=growth_with_contrast),
}

if __name__ == "__main__":
    main(__doc__, FITS)

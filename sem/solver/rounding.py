"""Refuse runs in which a fluid's potential would outgrow float32.

Pressure is the potential's second derivative in time. So a potential that keeps growing drowns it in rounding.
"""

import numpy as np

from sem.acquisition.signals import Signal
from sem.config.schema import Config
from sem.solver.clock import Clock
from sem.solver.domain import Domain

MOST_NOISE = 1e-3
"""As a share of the pressure."""


def refuse_noisy(config: Config, domain: Domain, clock: Clock, signals: list[Signal]) -> None:
    rounding, remedy = float(np.finfo(np.float32).eps), "set solver.precision: float64"
    if config.solver.precision == "float64" or not domain.model.fluid.any():
        return
    sealed = _sealed_cell(domain) if rounding * clock.steps**2 / 2 > MOST_NOISE else None
    for signal, largest, last in zip(signals, clock.peaks, clock.amplitudes[-1], strict=True):
        place = "sources", signal.source, "time_function"
        if abs(last) < 1e-3:
            continue
        if signal.is_pressure and rounding * largest > MOST_NOISE * clock.step**2 * np.abs(signal.whole()[2]).max():
            cause = f"its mean is not zero, so the fluid flows on, and in {clock.steps:,} steps rounding would show"
            raise config.error(place, f"{cause} in the pressure; {remedy}, or use a function such as ricker")
        if sealed is not None:
            cause = f"it leaves a lasting pressure in the sealed fluid around {domain.mesh.describe_cell(sealed)}"
            raise config.error(place, f"{cause}, which float32 would bury in rounding; {remedy}")


def _sealed_cell(domain: Domain) -> int | None:
    """A cell of a body of fluid that only solids and rigid faces bound."""
    fluid, bodies = domain.model.fluid, domain.fluid_bodies()
    sealed = fluid & ~np.isin(bodies, bodies[domain.boundaries.under("free", "stacey", "absorbing")[0]])
    return int(sealed.argmax()) if sealed.any() else None

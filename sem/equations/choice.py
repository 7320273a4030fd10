"""The equations of a run, and the one place that refuses or replaces what needs them to be linear."""

from collections.abc import Sequence

from sem.config.loading import with_values
from sem.config.schema import Config
from sem.equations.acoustic import Acoustic
from sem.equations.elastic import Elastic
from sem.equations.physics import Physics
from sem.errors import InputError
from sem.physics.law import NonlinearLaw

Equations = Sequence[type[Physics]]
STANDARD: Equations = Acoustic, Elastic
"""The equations in the order of their steps. The solid needs the fluid's acceleration, so the fluid comes first."""


def choose_equations(given: Equations) -> Equations:
    """Return the standard equations, with each given subclass in the place of its parent."""
    chosen = list(STANDARD)
    for equation in given if isinstance(given, Sequence) else [given]:
        parents = equation.__mro__ if isinstance(equation, type) else ()
        places = [n for n, other in enumerate(chosen) if other in STANDARD and other in parents]
        if not places:
            raise InputError("physics takes classes: at most one subclass of Elastic and one of Acoustic")
        for name, value in vars(equation).items():
            if isinstance(value, NonlinearLaw) and value is not equation.nonlinear_law:
                raise InputError(f"{equation.__name__}.{name} would be ignored; name it nonlinear_law")
        if equation.is_potential and equation.nonlinear_law:
            raise InputError(f"{equation.__name__} has a nonlinear law, which only a solid can have")
        chosen[places[0]] = equation
    return chosen


def fit_to_equations(config: Config, equations: Equations) -> Config:
    """Return the configuration without the automatic choices that assume linearity, and refuse the explicit ones."""
    output = config.output
    for solid in (equation for equation in equations if issubclass(equation, Elastic) and not equation.has_pressure()):
        shown = [name for series in output.snapshots for name in series.quantities]
        for key, quantities in ("quantities", output.quantities), ("snapshots", shown):
            if "pressure" in quantities:
                cause = f"pressure is known only for linear physics with the standard law, unlike {solid.__name__}"
                raise config.error(("output", key), cause)
    if any(issubclass(equation, Elastic) and equation is not Elastic for equation in equations):
        config = without_effective_medium(config, "it holds only for the standard law of a solid")
    for equation in (equation for equation in equations if not equation.is_linear()):
        cause = f"it holds only for linear physics, and {equation.__name__} is not linear"
        asked = {
            ("time", "dispersion_correction"): config.time.dispersion_correction is True,
            ("output", "energy_interval"): output.energy_interval,
        }
        config = with_values(config, "time", dispersion_correction=False)
        if equation.node_operations is not Physics.node_operations:  # sub-steps would move the nodes behind its back
            asked["time", "local_stepping"] = config.time.local_stepping is True
            config = with_values(config, "time", local_stepping=False)
        for place in filter(asked.get, asked):
            raise config.error(place, cause)
    return config


def without_effective_medium(config: Config, cause: str) -> Config:
    """Return the configuration with no effective medium, and refuse one that asks for it."""
    if config.mesh.effective_medium:
        raise config.error(("mesh", "effective_medium"), cause)
    return with_values(config, "mesh", effective_medium=False)


def require_linear(equations: Equations, purpose: str) -> None:
    for equation in equations:
        if not equation.is_linear():
            raise InputError(f"{purpose} needs linear physics, and {equation.__name__} is not linear")

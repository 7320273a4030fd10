"""The results of a validation, as objects, as lines of text and as plain data."""

import math
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from typing import Any

STEP_ORDER = 2
STEP_ORDER_TOLERANCE = 0.05
MIN_GAIN_PER_DEGREE = 5
"""Each degree must divide the misfit by this. From degree 7 to 8, an algebraic rate would need an order of 12."""


def _verdict(passed: bool) -> str:
    return "pass" if passed else "FAIL"


@dataclass(frozen=True)
class CaseOutcome:
    """The misfits of one validation case, and whether they are within its tolerance."""

    name: str
    tolerance: float
    seconds: float
    solver: dict[str, str] = field(default_factory=dict)
    """The device, its name, the assembly and the precision that really ran."""
    misfits: dict[str, dict[str, float]] = field(default_factory=dict)
    """The misfits by quantity and then by station."""
    error: str | None = None
    """The reason that the run failed, in which case there are no misfits."""

    @property
    def worst(self) -> tuple[float, str, str]:
        """The largest misfit, with its quantity and station."""
        entries = [(value, name, station) for name, row in self.misfits.items() for station, value in row.items()]
        return max(entries, key=lambda entry: (math.isnan(entry[0]), entry[0]), default=(math.inf, "", ""))

    @property
    def misfit(self) -> float:
        return self.worst[0]

    @property
    def passed(self) -> bool:
        return self.misfit <= self.tolerance

    def as_dict(self) -> dict[str, Any]:
        return asdict(self) | {"misfit": self.misfit, "passed": self.passed}

    def __str__(self) -> str:
        start = f"{_verdict(self.passed)}  {self.name:<15}"
        if self.error:
            return f"{start} {self.error}"
        value, quantity, station = self.worst
        return (
            f"{start} misfit {value:7.3%}  tolerance {self.tolerance:.2%}  {self.seconds:5.1f} s  "
            f"worst: {quantity} at {station}"
        )


@dataclass(frozen=True)
class ConvergenceOutcome:
    """The worst station's misfit as the degree rises, or as the time step falls."""

    name: str
    variable: str
    """What the study varies, which is `degree` or `step`."""
    values: list[float]
    misfits: list[float]
    """There is one misfit for each of `values`, unless an `error` ended the study."""
    solver: dict[str, str]
    error: str | None = None

    @property
    def rates(self) -> list[float]:
        """The rates between successive runs: the factor that one degree gains, or the order in the time step."""
        gains = [before / after for before, after in pairwise(self.misfits)]
        if self.variable == "degree":
            return gains
        return [math.log(gain, long / short) for gain, (long, short) in zip(gains, pairwise(self.values), strict=False)]

    @property
    def passed(self) -> bool:
        if self.error:
            return False
        if self.variable == "degree":
            return all(rate >= MIN_GAIN_PER_DEGREE for rate in self.rates)
        return all(abs(rate - STEP_ORDER) <= STEP_ORDER_TOLERANCE for rate in self.rates)

    def as_dict(self) -> dict[str, Any]:
        return asdict(self) | {"rates": self.rates, "passed": self.passed}

    def __str__(self) -> str:
        if self.variable == "degree":
            heading, rate = "degree", "gain"
            demand = f"each degree must divide the misfit by {MIN_GAIN_PER_DEGREE} or more"
        else:
            heading, rate = "step (s)", "order"
            demand = f"the order must be within {STEP_ORDER_TOLERANCE} of {STEP_ORDER}"
        rows = zip(self.values, self.misfits, ["", *(f"{value:.3f}" for value in self.rates)], strict=False)
        lines = [f"{_verdict(self.passed)}  {self.name}: {self.error or demand}"]
        if self.misfits:
            lines.append(f"{heading:>14}{'misfit':>11}{rate:>9}")
        return "\n".join(lines + [f"{value:14g}{misfit:11.2e}{gain:>9}".rstrip() for value, misfit, gain in rows])


Outcome = CaseOutcome | ConvergenceOutcome


@dataclass(frozen=True)
class ValidationReport:
    """The outcomes of all the cases and convergence studies that were run."""

    cases: list[CaseOutcome]
    convergence: list[ConvergenceOutcome]

    @property
    def outcomes(self) -> list[Outcome]:
        return [*self.cases, *self.convergence]

    @property
    def passed(self) -> bool:
        return all(outcome.passed for outcome in self.outcomes)

    @property
    def summary(self) -> str:
        """The closing lines of the report, which say how the solver ran and how many outcomes passed."""
        solvers = dict.fromkeys(
            "Ran on {device} ({device_name}) with {assembly} assembly in {precision}.".format_map(outcome.solver)
            for outcome in self.outcomes
            if outcome.solver
        )
        failed = [outcome.name for outcome in self.outcomes if not outcome.passed]
        count = len(self.outcomes)
        verdict = f"{len(failed)} of {count} failed: {', '.join(failed)}." if failed else f"{count} of {count} passed."
        return "\n".join([*solvers, verdict])

    def as_dict(self) -> dict[str, Any]:
        cases, studies = ([outcome.as_dict() for outcome in part] for part in (self.cases, self.convergence))
        return {"passed": self.passed, "cases": cases, "convergence": studies}

    def __str__(self) -> str:
        return "\n".join([*map(str, self.outcomes), self.summary])

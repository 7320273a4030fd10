"""Run the validation cases and the convergence studies."""

import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from sem.backends.selection import choose_device
from sem.config.loading import load_config
from sem.errors import InputError, RunError
from sem.validation.cases import CASES, ValidationCase, find_cases, modes_2d
from sem.validation.comparison import compare
from sem.validation.convergence import in_degree, in_step
from sem.validation.outcomes import CaseOutcome, Outcome, ValidationReport


def validate(
    cases: str | Iterable[str] = (),
    *,
    device: str = "auto",
    assembly: str = "auto",
    precision: str = "float32",
    plots: str | Path | None = None,
    convergence: bool = False,
    overrides: Sequence[str] = (),
    progress: Callable[[Outcome], None] = lambda outcome: None,
) -> ValidationReport:
    """Run the named cases, and the convergence studies if asked. With neither, run every case.

    A case that fails is reported and the others still run, so look at the report's `passed`. Only bad arguments raise.
    `plots` is a folder for pictures, `overrides` are changes to every run such as "solver.threads=1", and `progress`
    is given each outcome as soon as it is known.
    """
    names = [cases] if isinstance(cases, str) else list(cases)
    chosen = find_cases(names if names or convergence else CASES)
    solver = {"device": device, "assembly": assembly, "precision": precision}
    # Settings that do not even load are the caller's mistake, not the solver's.
    first = chosen[0].build() if chosen else modes_2d()
    choose_device(load_config(first.config | {"solver": solver}, overrides))
    settings = [*(f"solver.{key}={value}" for key, value in solver.items()), *overrides]
    folder = None if plots is None else _writable(Path(plots))

    report = ValidationReport([], [])
    for case in chosen:
        report.cases.append(_run_case(case, settings, folder))
        progress(report.cases[-1])
    for study in (in_degree, in_step) if convergence else ():
        report.convergence.append(study(settings))
        if folder:
            from sem.validation.plots import plot_convergence

            plot_convergence(report.convergence[-1], folder)
        progress(report.convergence[-1])
    return report


def _run_case(case: ValidationCase, settings: Sequence[str], folder: Path | None) -> CaseOutcome:
    began = time.perf_counter()
    try:
        comparison = compare(case.build(), settings)
    except RunError as error:
        return CaseOutcome(case.name, case.tolerance, time.perf_counter() - began, error=str(error))
    outcome = CaseOutcome(case.name, case.tolerance, time.perf_counter() - began, comparison.solver, comparison.misfits)
    if folder:
        from sem.validation.plots import plot_case  # Matplotlib is slow to import

        plot_case(outcome, comparison, folder)
    return outcome


def _writable(folder: Path) -> Path:
    """Make the folder for plots if it is missing, and refuse one that cannot be written to."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(f"{folder}: cannot be used as the folder for plots: {cause}") from None
    return folder

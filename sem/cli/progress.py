"""Run simulations while showing their progress on the standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from sem.cli.printing import say
from sem.text import counted, duration

if TYPE_CHECKING:
    from sem.output.result import Result
    from sem.runtime.simulation import Simulation
    from sem.runtime.survey import Survey

Advance = Callable[[float], None]
"""A function that is called with the amount of work done so far."""
Standing = Callable[[float, float], str]
"""A function that writes the status text, from the work done and the seconds that have passed."""

FIRST_LINE_SECONDS = 5.0
MAX_SECONDS_BETWEEN_LINES = 600.0


def run_with_progress(simulation: "Simulation", label: str, *, quiet: bool = False) -> "Result":
    first_step = simulation.earlier.checkpoint.step if simulation.earlier and simulation.earlier.checkpoint else 0

    def standing(done: float, seconds: float) -> str:
        steps = simulation.time_axis.steps
        left = duration(seconds * (steps - done) / (done - first_step))
        return f"{done / steps:4.0%}  step {done:,} of {steps:,}, {left} left"

    with _showing(label, simulation.time_axis.steps, standing, quiet or not simulation.ranks.is_root) as advance:
        return simulation.run(progress=advance)


def showing_fraction(label: str, silent: bool) -> AbstractContextManager[Advance]:
    """Show the progress of work that reports the fraction done, from 0 to 1."""
    return _showing(label, 1, lambda done, seconds: f"{done:4.0%}, {duration(seconds * (1 / done - 1))} left", silent)


def _showing(label: str, steps: int, standing: Standing, silent: bool) -> AbstractContextManager[Advance]:
    """Choose the display: nothing if `silent`, a bar on a terminal, and otherwise lines for a log."""
    if silent:
        return nullcontext(lambda done: None)
    display = _bar if sys.stderr.isatty() else _lines
    return display(label, steps, standing)


def show_setup(simulation: "Simulation", quiet: bool) -> None:
    """Print the summary of the set-up unless `quiet`, and its warnings in any case."""
    from sem.diagnostics.overview import describe

    overview = describe(simulation)
    if not quiet:
        say(overview)
    for warning in overview.warnings:
        say(f"warning: {warning}", aside=True)


def run_survey(survey: "Survey", quiet: bool) -> None:
    """Run a survey's shots, and print the set-up once and the sources of every shot.

    The first rank of each group that shares a shot says when that shot is done.
    """
    from sem.diagnostics.overview import describe
    from sem.diagnostics.source_sizes import sizes_text, source_sizes
    from sem.diagnostics.warnings import list_warnings
    from sem.output.summary import closing_line

    speaks = survey.setup.job.ranks.is_root
    start = time.perf_counter()

    def began(name: str, simulation: "Simulation") -> None:
        if not quiet and name == survey.names[survey.left[0]]:
            say(describe(simulation))
        elif not quiet:
            lines = sizes_text(source_sizes(simulation)).splitlines()
            say("\n".join(f"shot {name}: {line}" for line in lines), regardless=speaks)
        for warning in list_warnings(simulation):
            say(f"warning: shot {name}: {warning}", aside=True, regardless=speaks)

    def ended(name: str, result: "Result") -> None:
        if not quiet:
            say(closing_line(result), regardless=speaks)

    survey.run(began, ended)
    if not quiet:
        kept = len(survey.names) - len(survey.left)
        times = f"in {duration(time.perf_counter() - start)}, after {duration(survey.setup.seconds)} of shared set-up"
        kept_note = f" Kept {counted(kept, 'finished shot')}." if kept else ""
        say(f"Ran {counted(len(survey.left), 'shot')} {times}." + kept_note)


@contextmanager
def _bar(label: str, steps: int, standing: Standing) -> Iterator[Advance]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = TextColumn(label, markup=False), BarColumn(24), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("", total=steps)
        began = time.monotonic()
        yield lambda done: bar.update(task, completed=done, description=standing(done, time.monotonic() - began))


@contextmanager
def _lines(label: str, steps: int, standing: Standing) -> Iterator[Advance]:
    """Print progress lines at growing intervals, so that a log gets an estimate early and stays short."""
    began = time.monotonic()
    due = FIRST_LINE_SECONDS

    def advance(done: float) -> None:
        nonlocal due
        if (seconds := time.monotonic() - began) >= due:
            say(f"{label} {standing(done, seconds)}", aside=True)
            due = seconds + min(seconds, MAX_SECONDS_BETWEEN_LINES)

    yield advance

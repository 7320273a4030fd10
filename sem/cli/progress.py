"""Step a simulation while showing how far it is, on the standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

from sem.cli.printing import say
from sem.cli.signals import deferring
from sem.output.text import duration

if TYPE_CHECKING:
    from sem.output.result import Result
    from sem.solver.simulation import Simulation

Advance = Callable[[int], None]

FIRST_LINE_SECONDS = 5.0
MOST_SECONDS_BETWEEN_LINES = 600.0


def run_with_progress(
    simulation: "Simulation", label: str, *, overwrite: bool = False, quiet: bool = False
) -> "Result":
    style = _bar if sys.stderr.isatty() else _lines
    display = nullcontext(lambda done: None) if quiet else style(label, simulation.clock.steps)
    with deferring() as stop_if_asked, display as advance:

        def progress(done: int) -> None:
            advance(done)
            stop_if_asked()

        return simulation.run(overwrite=overwrite, progress=progress)


def _standing(done: int, steps: int, seconds: float) -> str:
    return f"{done / steps:4.0%}  step {done:,} of {steps:,}, {duration(seconds * (steps - done) / done)} left"


@contextmanager
def _bar(label: str, steps: int) -> Iterator[Advance]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = TextColumn(label, markup=False), BarColumn(24), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task, began = bar.add_task("", total=steps), time.monotonic()
        yield lambda done: bar.update(
            task, completed=done, description=_standing(done, steps, time.monotonic() - began)
        )


@contextmanager
def _lines(label: str, steps: int) -> Iterator[Advance]:
    """Ever further apart, so that a log gets an estimate early and stays short."""
    began, due = time.monotonic(), FIRST_LINE_SECONDS

    def advance(done: int) -> None:
        nonlocal due
        if (seconds := time.monotonic() - began) >= due:
            say(f"{label} {_standing(done, steps, seconds)}", aside=True)
            due = seconds + min(seconds, MOST_SECONDS_BETWEEN_LINES)

    yield advance

"""`sem run`."""

from pathlib import Path
from typing import Annotated

import typer

from sem.cli.options import ConfigFile, Overrides
from sem.cli.printing import say


def command(
    config: ConfigFile,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="The result. By default output.file, or CONFIG with .h5."),
    ] = None,
    overrides: Overrides = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing result.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Print only warnings and errors.")] = False,
) -> None:
    """Run a simulation and write its result."""
    from sem.backends.driver import wake_gpu
    from sem.config.loading import load_config

    checked = load_config(config, overrides or ())
    if checked.solver.device != "cpu":
        wake_gpu()

    from sem.api import prepare
    from sem.cli.progress import run_with_progress
    from sem.output.result import load
    from sem.output.summary import closing_line
    from sem.solver.overview import describe

    simulation = prepare(checked, output=output, overwrite=overwrite)
    overview = describe(simulation)
    if not quiet:
        say(overview)
    for warning in overview.warnings:
        say(f"warning: {warning}", aside=True)
    try:
        result = run_with_progress(simulation, "stepping", overwrite=overwrite, quiet=quiet)
    except KeyboardInterrupt as stopped:
        if (path := simulation.config.output.file) and path.exists() and (note := load(path).unfinished):
            stopped.add_note(note)
        raise
    if not quiet:
        say(closing_line(result))

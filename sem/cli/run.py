"""`sem run`."""

from pathlib import Path
from typing import Annotated

import typer

from sem.cli.options import ConfigFile, Overrides, Quiet
from sem.cli.printing import say


def command(
    config: ConfigFile,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="The result. By default output.file, or CONFIG with .h5."),
    ] = None,
    overrides: Overrides = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing result.")] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the last checkpoint, or start if there is none.")
    ] = False,
    quiet: Quiet = False,
) -> None:
    """Run a simulation and write its result."""
    from sem.cli.gpu_init import load_and_wake

    checked = load_and_wake(config, overrides)

    from sem.api import prepare, prepare_shots
    from sem.cli.progress import run_survey, run_with_progress, show_setup
    from sem.output.summary import closing_line

    if checked.shots:
        run_survey(prepare_shots(checked, output=output, overwrite=overwrite, resume=resume), quiet)
        return
    simulation = prepare(checked, output=output, overwrite=overwrite, resume=resume)
    if simulation.earlier and simulation.earlier.complete:
        say(f"{simulation.config.output.file} is already complete.")
        return
    show_setup(simulation, quiet)
    result = run_with_progress(simulation, "stepping", quiet=quiet)
    if not quiet:
        say(closing_line(result))

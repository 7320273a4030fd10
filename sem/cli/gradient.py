"""`sem gradient`."""

from pathlib import Path
from typing import Annotated

import typer

from sem.cli.options import ConfigFile, Overrides, Quiet
from sem.cli.printing import say


def command(
    config: ConfigFile,
    observed: Annotated[
        str,
        typer.Option(
            metavar="FILE",
            help="A result, or miniSEED or SAC files. With shots, the name that run was given, or one with {shot}.",
        ),
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="The gradient. By default CONFIG with .gradient.h5."),
    ] = None,
    overrides: Overrides = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing file.")] = False,
    quiet: Quiet = False,
) -> None:
    """Find the misfit to observations, and its gradient for vp, vs, density and the sources."""
    from sem.cli.gpu_init import load_and_wake

    checked = load_and_wake(config, overrides)
    output = output or config.with_suffix(".gradient.h5")

    from sem.api import check_gradient_output
    from sem.cli.progress import showing_fraction
    from sem.diagnostics.overview import describe
    from sem.inversion.evaluation import Objective
    from sem.output.gradient_file import check_gradient_room
    from sem.parallel.launching import find_ranks
    from sem.text import counted, duration

    if (ranks := find_ranks()).is_root:
        check_gradient_output(output, checked, observed, overwrite)
    objective = Objective(checked, observed, None, ranks)
    if ranks.is_root:
        check_gradient_room(output, objective.first.domain.model)
    overview = describe(objective.first)
    setup_notes = objective.notes
    if not quiet:
        say(overview)
    for note in setup_notes:
        say(f"note: {note}", aside=True)
    with showing_fraction("gradient", quiet or not ranks.is_root) as progress:
        gradient = objective.prepared_gradient(progress)
    for note in (note for note in gradient.notes if note not in setup_notes):
        say(f"note: {note}", aside=True)
    if ranks.is_root:
        gradient.save(output, overwrite)
    if not quiet:
        shots = counted(len(gradient.misfits), "shot")
        seconds = duration(gradient.attributes["seconds"])
        say(f"Wrote {output}: a misfit of {gradient.misfit:.6g} from {shots}, in {seconds}.")

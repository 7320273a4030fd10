"""`sem validate`."""

from pathlib import Path
from typing import Annotated

import typer

from sem.cli.options import Json, Overrides
from sem.cli.printing import say, show


def command(
    cases: Annotated[
        list[str] | None, typer.Argument(metavar="CASE", help="The cases to run. By default all of them.")
    ] = None,
    device: Annotated[str, typer.Option(help="auto, cpu or cuda.")] = "auto",
    assembly: Annotated[str, typer.Option(help="auto, atomics, coloring or segmented.")] = "auto",
    precision: Annotated[str, typer.Option(help="float32 or float64.")] = "float32",
    plots: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Save overlay plots here.")] = None,
    convergence: Annotated[
        bool,
        typer.Option("--convergence", help="Check the rates in degree and time step; run cases only if named."),
    ] = False,
    overrides: Overrides = None,
    listing: Annotated[bool, typer.Option("--list", help="List the cases and run nothing.")] = False,
    as_json: Json = False,
) -> None:
    """Compare the solver with analytic solutions. Exits with 1 if a case fails."""
    if listing:
        _list_cases(cases, as_json)
        return

    from sem.validation.runner import validate

    report = validate(
        cases or (),
        device=device,
        assembly=assembly,
        precision=precision,
        plots=plots,
        convergence=convergence,
        overrides=overrides or (),
        progress=lambda outcome: None if as_json else say(outcome),
    )
    show(report.as_dict() if as_json else report.summary, as_json)
    if not report.passed:
        raise typer.Exit(1)


def _list_cases(names: list[str] | None, as_json: bool) -> None:
    from sem.validation.cases import CASES, find_cases

    rows = [
        {"name": case.name, "tolerance": case.tolerance, "description": case.description}
        for case in find_cases(names or CASES)
    ]
    lines = ("{name:<15} {tolerance:.2%}  {description}".format_map(row) for row in rows)
    show(rows if as_json else "\n".join(lines), as_json)

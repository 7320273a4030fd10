"""`sem validate`."""

import json
from pathlib import Path
from typing import Annotated

import typer


def command(
    cases: Annotated[
        list[str] | None, typer.Argument(metavar="[CASE]...", help="The cases to run. By default all of them.")
    ] = None,
    device: Annotated[str, typer.Option(help="auto, cpu or cuda.")] = "auto",
    assembly: Annotated[str, typer.Option(help="auto, atomics, coloring or segmented.")] = "auto",
    precision: Annotated[str, typer.Option(help="float32 or float64.")] = "float32",
    plots: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Save overlay plots here.")] = None,
    convergence: Annotated[
        bool,
        typer.Option(
            "--convergence", help="Check the rates in degree and time step, in float64, and only named cases."
        ),
    ] = False,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change every run, as in solver.threads=1.")
    ] = None,
    listing: Annotated[bool, typer.Option("--list", help="List the cases and run nothing.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")] = False,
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
        progress=lambda outcome: None if as_json else typer.echo(outcome),
    )
    typer.echo(json.dumps(report.as_dict(), indent=2) if as_json else report.summary)
    if not report.passed:
        raise typer.Exit(1)


def _list_cases(names: list[str] | None, as_json: bool) -> None:
    from sem.validation.cases import CASES, find_cases

    rows = [
        {"name": case.name, "tolerance": case.tolerance, "description": case.description}
        for case in find_cases(names or CASES)
    ]
    lines = ("{name:<13} {tolerance:.2%}  {description}".format_map(row) for row in rows)
    typer.echo(json.dumps(rows, indent=2) if as_json else "\n".join(lines))

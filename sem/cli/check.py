"""`sem check`."""

from dataclasses import asdict
from typing import Annotated

import typer

from sem.cli.options import ConfigFile, Json, Overrides
from sem.cli.printing import say, show
from sem.errors import InputError


def command(
    config: ConfigFile,
    overrides: Overrides = None,
    accuracy: Annotated[
        bool, typer.Option("--accuracy", help="Also run at this degree and one higher, and compare the traces.")
    ] = False,
    estimate: Annotated[
        bool, typer.Option("--estimate", help="Only forecast the elements, steps, memory and time. Quick at any size.")
    ] = False,
    gpu: Annotated[str | None, typer.Option("--gpu", help="The card for --estimate. By default H100.")] = None,
    as_json: Json = False,
) -> None:
    """Check a configuration and report what a run would be like."""
    from sem.api import check, estimate_error, forecast
    from sem.cli.progress import run_with_progress

    if (estimate or gpu) and accuracy:
        raise InputError("--estimate runs nothing, and --accuracy runs the job twice; give only one")
    if estimate or gpu:
        show(forecast(config, gpu=gpu or "H100", overrides=overrides or ()), as_json)
        return
    report = check(config, overrides=overrides or ())
    estimates_accuracy = accuracy and not report.refusal
    if not (estimates_accuracy and as_json):
        show(report, as_json)
    if report.refusal:
        raise InputError(report.refusal)
    if estimates_accuracy:
        comparison = estimate_error(
            config,
            overrides=overrides or (),
            runner=lambda simulation: run_with_progress(simulation, f"degree {simulation.domain.degree}"),
        )
        if as_json:
            show(asdict(report) | {"accuracy": comparison}, as_json)
        else:
            say(f"\n{comparison}")

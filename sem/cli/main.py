"""The `sem` program. Commands import their work only when they run, so that help appears at once."""

import sys
from importlib import import_module

import typer

from sem.errors import SemError

COMMANDS: tuple[str, ...] = ()

app = typer.Typer(help="Spectral-element seismic waves on GPUs and CPUs.", no_args_is_help=True, add_completion=False)
app.callback()(lambda: None)
for name in COMMANDS:
    app.command(name)(import_module(f"sem.cli.{name}").command)


def main() -> None:
    try:
        app(prog_name="sem")
    except SemError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)

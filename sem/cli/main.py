"""The `sem` program. Commands import their work only when they run, so that help appears at once."""

import atexit
import gc
import io
import os
import sys
from contextlib import ExitStack
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from sem.cli.printing import check_printed, mute, say
from sem.errors import SemError, explain
from sem.parallel.launching import find_ranks
from sem.stopping import interruptible
from sem.version import __version__

COMMANDS: tuple[str, ...] = (
    "run",
    "check",
    "gradient",
    "mesh",
    "inspect",
    "compare",
    "devices",
    "validate",
    "export",
    "plot",
    "bench",
)


class _Program(TyperGroup):
    """The group of commands. It converts an expected error or a signal into one message and an exit code."""

    def invoke(self, ctx: Any) -> Any:
        try:
            with interruptible(), ExitStack() as ctx.obj:
                outcome = super().invoke(ctx)
            check_printed()
            return outcome
        except (SemError, MemoryError, KeyboardInterrupt) as error:
            message, code = explain(error) or ("", 1)
        say(message, aside=True)
        raise typer.Exit(code)


def _show_version(asked: bool) -> None:
    if asked:
        say(f"sem {__version__}")
        raise typer.Exit


# Without rich, help is quick, and brackets in what users typed are not taken for markup.
app = typer.Typer(
    cls=_Program, no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
)


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Spectral-element seismic waves on GPUs and CPUs."""
    ranks = find_ranks()
    uses_all_ranks = context.invoked_subcommand in ("run", "check", "gradient")
    if not ranks.is_root:
        mute()
        if not uses_all_ranks:
            raise typer.Exit
    if uses_all_ranks:
        context.obj.enter_context(ranks.collective_errors())


for name in COMMANDS:
    app.command(name)(import_module(f"sem.cli.{name}").command)
app.command("import")(import_module("sem.cli.import_case").command)  # no module can have a keyword's name


def main() -> None:
    """Run the `sem` program. Under MPI, only the root rank prints help and usage errors."""
    gc.set_threshold(100_000)  # imports make many objects and no garbage, and collecting slows them by a sixth
    atexit.register(gc.freeze)  # or the interpreter would sweep them all once more as it ends
    os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")  # or NetCDF cannot read from a file system without locks
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the terminal's encoding
    if _is_root():
        app(prog_name="sem")
    elif not {"--help", "--version"} & set(sys.argv[1:]):
        try:
            sys.exit(app(prog_name="sem", standalone_mode=False))  # in this mode, usage errors are not printed
        except Exception as error:
            if not hasattr(error, "exit_code"):  # their class is private in some versions of Typer
                raise
            sys.exit(error.exit_code)


def _is_root() -> bool:
    try:
        return find_ranks().is_root
    except SemError:  # the command meets it again, and explains it
        return True

"""`sem import`."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    folder: Annotated[Path, typer.Argument(metavar="CASE_FOLDER", help="It holds Par_file, or DATA/Par_file.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="CONFIG", help="The YAML file to write.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace files that exist.")] = False,
    fit_to_mesh: Annotated[
        bool,
        typer.Option(
            "--fit-to-mesh", help="Move or drop sources and stations outside the mesh as SPECFEM does, and list them."
        ),
    ] = False,
) -> None:
    """Turn a SPECFEM3D or SPECFEM2D case into a configuration."""
    from sem.cli.printing import say
    from sem.specfem import import_specfem

    say(import_specfem(folder, output, overwrite=overwrite, fit_to_mesh=fit_to_mesh))

"""`sem compare`."""

from pathlib import Path
from typing import Annotated

import typer

from sem.cli.options import Components, Json
from sem.cli.printing import show


def command(
    result: Annotated[Path, typer.Argument(metavar="A", help="The result to judge.")],
    reference: Annotated[Path, typer.Argument(metavar="B", help="The reference result.")],
    quantity: Annotated[
        str | None, typer.Option(metavar="NAME", help="What to compare. By default the first that both hold.")
    ] = None,
    components: Components = None,
    as_json: Json = False,
) -> None:
    """Compare the traces of two results, receiver by receiver."""
    from sem.output.comparison import compare

    show(compare(result, reference, quantity, components), as_json)

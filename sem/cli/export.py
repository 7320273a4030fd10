"""`sem export`."""

from pathlib import Path
from typing import Annotated

import typer

from sem.cli.options import Components


def command(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A result or a gradient. With --model, a result or a YAML file.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write; a folder for sac and specfem.")],
    format: Annotated[
        str | None, typer.Option(help="mseed, sac, segy, csv or specfem. By default the target's suffix tells.")
    ] = None,
    quantity: Annotated[str | None, typer.Option(help="Such as velocity. By default the result's first.")] = None,
    components: Components = None,
    interval: Annotated[float | None, typer.Option(help="Resample to this interval, in s, with anti-aliasing.")] = None,
    origin_time: Annotated[
        str | None, typer.Option(help="The UTC date of time zero, such as 2024-03-01T12:30:00. By default the run's.")
    ] = None,
    number_stations: Annotated[
        bool, typer.Option("--number-stations", help="Name the receivers SY.00001 and so on, and write a key.")
    ] = False,
    model: Annotated[
        bool, typer.Option("--model", help="Write the model's values at the GLL points, as .vtkhdf for ParaView.")
    ] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace files that exist.")] = False,
) -> None:
    """Write a result's traces as miniSEED, SAC, SEG-Y, CSV or SPECFEM text, or a model or gradient for ParaView."""
    from sem.cli.printing import say
    from sem.errors import InputError
    from sem.exports import export

    if model:
        from sem.exports.model import export_model

        if any([format, quantity, components, interval, origin_time, number_stations]):
            raise InputError("--model takes only --output and --overwrite; the other options are for traces")
        say(f"Wrote {export_model(file, output, overwrite=overwrite)}")
        return
    written = export(
        file,
        output,
        format=format,
        quantity=quantity,
        components=components,
        interval=interval,
        origin_time=origin_time,
        number_stations=number_stations,
        overwrite=overwrite,
        tell=lambda note: say(f"note: {note}", aside=True),
    )
    if len(written) > 2:
        say(f"Wrote {len(written):,} files in {output}")
    else:
        say(f"Wrote {' and '.join(map(str, written))}")

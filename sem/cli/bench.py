"""`sem bench`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from sem.errors import InputError
from sem.filesystem import replacing

HEADER = (
    f"{'case':<13}{'assembly':<10}{'elements':>11}{'ns/element/step':>17}{'of copy':>9}{'kB/element':>12}{'set-up':>9}"
)


def command(
    cases: Annotated[
        list[str] | None,
        typer.Argument(help="topo (the default), box, topo-q, 2d, 2d-shots or others; a wrong name lists them all."),
    ] = None,
    device: Annotated[str, typer.Option(help="auto, cpu or cuda.")] = "auto",
    assembly: Annotated[list[str] | None, typer.Option(help="Only this strategy. May be repeated.")] = None,
    precision: Annotated[str, typer.Option(help="float32 or float64.")] = "float32",
    degree: int = 4,
    elements: Annotated[str | None, typer.Option(help="Another size, such as 64x64x40.")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="About this many steps.")] = None,
    threads: Annotated[int | None, typer.Option(help="CPU threads.")] = None,
    json_file: Annotated[Path | None, typer.Option("--json", help="Write the figures to this new file too.")] = None,
) -> None:
    """Time the solver on standard cases, under each assembly strategy."""
    from sem.benchmark.timing import bench
    from sem.output.files import writing

    counts = elements.lower().split("x") if elements else []
    if not all(count.isdecimal() for count in counts):
        raise InputError(f"--elements takes counts such as 64x64x40, not {elements!r}")
    if json_file and (json_file.exists() or not json_file.parent.is_dir()):
        raise InputError(f"{json_file}: it exists already, or its folder does not")
    rows: list[dict] = []
    for timing in bench(
        cases or ["topo"],
        device=device,
        assemblies=assembly or (),
        precision=precision,
        degree=degree,
        shape=tuple(map(int, counts)) or None,
        steps=steps,
        threads=threads,
    ):
        if not rows:
            print(f"{timing.device}; copies {timing.copy_bandwidth / 1e9:.0f} GB/s; degree {degree}, {precision}")
            print(HEADER)
        print(
            f"{timing.case:<13}{timing.assembly:<10}{timing.elements:>11,}{timing.nanoseconds:>17.3f}"
            f"{timing.bandwidth_share:>9.0%}{timing.bytes_per_element / 1e3:>12.2f}{timing.setup_seconds:>7.2f} s",
            flush=True,
        )
        rows.append(asdict(timing))
        if json_file:
            with writing(json_file), replacing(json_file) as draft:
                draft.write_text(json.dumps(rows, indent=2) + "\n", encoding="utf-8")

"""The imported configuration as text, and the files that go beside it."""

import os
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sem.config.dumping import block_lines
from sem.specfem.case import SpecfemCase, SpecfemSeries


@dataclass(frozen=True)
class Imported:
    """The result of an import: the configuration's path, the files written, and the notes for the user."""

    config: Path
    files: list[Path]
    """All the files that were written, the configuration included."""
    conventions: list[str]
    traps: list[str]

    def __str__(self) -> str:
        return "\n".join([*_notes(self.conventions, self.traps), f"Wrote {', '.join(map(str, self.files))}"])


class _Short(float):
    """A number that is written without its last digits, which are only rounding."""

    def __str__(self) -> str:
        return np.format_float_scientific(self, 11, trim="-", exp_digits=1) if abs(self) >= 1e9 else f"{self:.12g}"


def write_tables(sources: list[dict[str, Any]], folder: Path, stem: str) -> None:
    """Write each `SpecfemSeries` to a file, and replace it in its source by that file's path."""
    for number, source in enumerate(sources, 1):
        if isinstance(series := source["time_function"].get("file"), SpecfemSeries):
            source["time_function"]["file"] = path = folder / f"{stem}_source_{number}.txt"
            np.savetxt(path, np.column_stack([series.times, series.values]), "%.12g", header="time (s), value")


def config_text(case: SpecfemCase, content: dict[str, Any], stage: Path, home: Path) -> str:
    """Return the text of a configuration in the folder `home`, to which the files in `stage` will move."""

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(entry) for key, entry in value.items()}
        if isinstance(value, list):
            return [plain(entry) for entry in value]
        if isinstance(value, Path):
            return value.name if value.parent == stage else _seen_from(home, value)
        return _Short(value + 0.0) if isinstance(value, float) else value

    title = f"Imported from the SPECFEM{case.dimension}D case {case.folder.resolve().name}."
    comments = [
        "".join(c if c.isprintable() else "?" for c in line) for line in [title, *_notes(case.conventions, case.traps)]
    ]
    return "\n".join([*(f"# {line}" for line in comments), "", *block_lines(plain(content), "")]) + "\n"


def _notes(conventions: list[str], traps: list[str]) -> list[str]:
    lines = []
    for heading, notes in ("Conventions translated:", conventions), ("Traps met:", traps):
        if notes:
            lines.append(heading)
        for note in notes:
            lines += textwrap.wrap(note, 116, initial_indent="  - ", subsequent_indent="    ")
    return lines


def _seen_from(home: Path, path: Path) -> str:
    """Return a path as seen from `home`: relative if the two are close, so that they can move together."""
    home = home.resolve()
    path = path.parent.resolve() / path.name
    close = any(path.is_relative_to(folder) for folder in [home, *home.parents[:2]] if folder != folder.parent)
    return Path(os.path.relpath(path, home) if close else path).as_posix()

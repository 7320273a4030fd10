"""Numbers and tables as plain text, for the reports that people read."""

import re
from collections.abc import Iterable, Sequence

MAX_NAMES = 8
OTHER_SPACES = re.compile("[\u00a0\u2000-\u200a\u202f\u205f\u3000]")
"""The no-break, thin and wide spaces that text pasted from a web page or a document may hold."""


def plain_spaces(text: str) -> str:
    """Replace each of `OTHER_SPACES` with a plain space. The text keeps its length."""
    return text if text.isascii() else OTHER_SPACES.sub(" ", text)


def counted(count: int, noun: str) -> str:
    """Write a count with its noun, such as "1 shot" or "1,200 shots"."""
    ending = "s" if count != 1 else ""
    return f"{count:,} {noun}{ending}"


def listed(names: Sequence[str], limit: int = MAX_NAMES) -> str:
    """Join the first few names with commas, and say how many more there are."""
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def span(low: float, high: float, *, digits: int = 4) -> str:
    """Write a range as "low to high", or as one number if both ends agree to `digits` significant digits."""
    first, last = (f"{float(f'{value:.{digits}g}'):.9g}" for value in (low, high))
    return first if first == last else f"{first} to {last}"


def percent(fraction: float) -> str:
    """Write a fraction as a percentage."""
    return f"{100 * fraction:.3g}%" if abs(fraction) < 9.99 else f"{100 * fraction:.0f}%"


def rough_percent(fraction: float) -> str:
    """Write an estimate as a percentage with two digits."""
    return percent(float(f"{fraction:.2g}")) if fraction >= 1e-4 else "under 0.01%"


def byte_size(count: float) -> str:
    """Write a number of bytes in decimal units, such as "1.5 GB"."""
    for unit in "B", "kB", "MB", "GB":
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def duration(seconds: float) -> str:
    """Write a time in seconds, in minutes and seconds, or in hours and minutes."""
    if seconds < 59.5:
        return f"{seconds:.2g} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60:,} h {minutes % 60} min"


def labelled(rows: Iterable[tuple[str, str]]) -> str:
    """Write each label with its text beside it. Further lines of a text are indented to match its first."""
    indent = 12
    return "\n".join(label.ljust(indent) + text.replace("\n", "\n" + " " * indent) for label, text in rows)


def table(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """Write rows in aligned columns. The first `left` columns are aligned to the left, and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if column < left else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )

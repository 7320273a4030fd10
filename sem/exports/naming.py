"""Check that receiver names fit a format's SEED codes, file names and spreadsheet text."""

import re
import unicodedata
from collections.abc import Iterable

from sem.exports.record import Record
from sem.output.seed import SeedCodes, split_name

_REMEDY = "Rename it, or give --number-stations to export numbered stations with a key."
_LONGEST_FILE_STEM = 200  # bytes


def numbered_names(count: int) -> list[str]:
    """Return numbered station names in the network SY, whose code is set aside for synthetic seismograms."""
    return [f"SY.{number:05d}" for number in range(1, count + 1)]


def checked_codes(record: Record, title: str, longest: tuple[int, int, int]) -> list[SeedCodes]:
    """Return each receiver's codes, and refuse any that the format `title` cannot hold or tell apart.

    `longest` gives the lengths of the format's fields for the network, the station and the location.
    """
    codes = [split_name(name) for name in record.names]
    for name, parts in zip(record.names, codes, strict=True):
        for field, code, limit in zip(SeedCodes._fields, parts, longest, strict=True):
            if "." in code:
                cause = "it is not of the form STA, NET.STA or NET.STA.LOC"
            elif not re.fullmatch(r"[!-~]*", code):
                cause = f"its {field} code {code!r} has a space or a character that is not ASCII"
            elif len(code) > limit:
                cause = f"its {field} code {code!r} has {len(code)} characters, and there is room for {limit}"
            else:
                continue
            raise record.error(f"{title} cannot hold the name {name!r}: {cause}. {_REMEDY}")
    _check_distinct(record, codes, f"have the same codes in {title}")
    return codes


def check_file_names(record: Record) -> None:
    """Refuse receiver names that would not make distinct, plain file names on every system."""
    for name in record.names:
        if not re.fullmatch(r"\w[\w.+-]*", name) or len(name.encode()) > _LONGEST_FILE_STEM:
            raise record.error(
                f"the name {name!r} cannot be part of a file name, which takes up to {_LONGEST_FILE_STEM} letters, "
                f"digits and . _ + -, and starts with a letter, a digit or _. {_REMEDY}"
            )
    folded = (unicodedata.normalize("NFD", name).casefold() for name in record.names)
    _check_distinct(record, folded, "would share a file on systems that do not tell letter cases apart")


def spreadsheet_text(name: str) -> str:
    """Put an apostrophe before a name that a spreadsheet would run as a formula. Dropping it gives the name back."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@", "'")) else name


def _check_distinct(record: Record, keys: Iterable[object], clash: str) -> None:
    first: dict[object, str] = {}
    for name, key in zip(record.names, keys, strict=True):
        if first.setdefault(key, name) != name:
            raise record.error(f"the names {first[key]!r} and {name!r} {clash}. {_REMEDY}")

"""From a text file to lines, cells and numbers."""

import csv
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from sem.config import limits
from sem.config.values import parse_number, shown
from sem.errors import InputError
from sem.input_files import naming, open_text
from sem.text import OTHER_SPACES

Line = tuple[int, str]  # its number, and its text

LARGEST = 1e60
"""No quantity comes near this, and products of a few such numbers do not overflow."""

HASH = r"#(?!N/A|NAME\?|(?:DIV/0|NULL|NUM|REF|VALUE|SPILL|CALC)!)"
"""The pattern of a # that starts a comment. A spreadsheet's #N/A or #DIV/0! is a damaged cell."""
COMMENT = re.compile(rf"(?:^|\s)(?:{HASH}|[%!]|//)")
# Fortran drops the letter from an exponent of three digits, as in the tails of a Gaussian: 0.1234-100.
_BARE_EXPONENT = re.compile(r"(\.[0-9]+)([-+][0-9]{3})$")
_SPACE_UNLESS_IN_NUMBER = re.compile(
    rf"((?<![\w.])[0-9]{{1,3}}(?:{OTHER_SPACES.pattern}[0-9]{{3}})+(?![0-9]))|{OTHER_SPACES.pattern}"
)
THOUSANDS = re.compile(r"[-+−]?[1-9][0-9]{0,2}[,.][0-9]{3}")


def refusal(path: Path, line: int, cause: str) -> InputError:
    """Return an error that names a file and a line."""
    return InputError(f"{path}, line {line}: {cause}")


def read_lines(path: Path) -> list[Line]:
    with naming(path), open_text(path, limits.TABLE_BYTES) as stream:
        return lines_of(stream)


def lines_of(texts: Iterable[str]) -> list[Line]:
    """Return the numbered lines that are not blank, comments included.

    No-break spaces become plain spaces, unless they may group digits.
    """
    return [(line, _spaced(text.rstrip("\n"))) for line, text in enumerate(texts, 1) if text.strip()]


def _spaced(text: str) -> str:
    return text if text.isascii() else _SPACE_UNLESS_IN_NUMBER.sub(lambda match: match[1] or " ", text)


def is_comment(text: str) -> bool:
    return bool(COMMENT.match(text.lstrip()))


def without_comment(text: str) -> str:
    return COMMENT.split(text, maxsplit=1)[0].strip()


def without_comments(lines: Iterable[Line]) -> list[Line]:
    return [(line, bare) for line, text in lines if (bare := without_comment(text))]


def without_fortran_comments(text: str) -> str:
    """Remove what follows # or ! on each line, as SPECFEM does. A search is slow, so it waits for a mark."""
    return re.sub(f"(?:{HASH}|!).*", "", text) if "#" in text or "!" in text else text


def split_cells(text: str, separator: str) -> list[str]:
    """Return a row's cells, empty ones included.

    A space as `separator` stands for any run of blanks. This may raise `csv.Error`.
    """
    text = text if separator == "\t" else " ".join(text.split())
    return [field.strip() for field in next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])]


def has_decimal_commas(path: Path, cells: Sequence[Line]) -> bool:
    """Return whether cells that should hold numbers mark decimals with a comma, and refuse them if that is unclear."""
    marked = [(line, cell) for line, cell in cells if "," in cell]
    if not marked:
        return False
    line, cell = marked[0]
    point = next((line for line, text in cells if "." in text), None)
    if point is not None:
        cause = f"{shown(cell)} has a comma, but line {point} has a point"
        raise refusal(path, line, f"{cause}; use one decimal mark and no thousands separators")
    if all(THOUSANDS.fullmatch(cell) for _, cell in marked):
        cause = f"the comma in {shown(cell)} could mark decimals or thousands"
        raise refusal(path, line, f"{cause}; use a decimal point and no thousands separators")
    return True


def number_in(cell: str, decimal_commas: bool = False) -> float:
    """Return the number in a cell, or NaN if the cell is not a number."""
    cell = cell.replace(",", ".") if decimal_commas else cell
    if (number := parse_number(cell)) is None:
        number = parse_number(_BARE_EXPONENT.sub(r"\1e\2", cell))
    return math.nan if number is None else number


def finite(path: Path, line: int, cell: str, what: str, decimal_commas: bool = False) -> float:
    """Return the finite number in a cell, or refuse the line. `what` names the quantity in the message."""
    number = number_in(cell, decimal_commas)
    if not abs(number) < LARGEST:
        hint = "; use a decimal point and no thousands separators" if "," in cell and not decimal_commas else ""
        raise refusal(path, line, f"expected a finite number for {what}, found {shown(cell or None)}{hint}")
    return number

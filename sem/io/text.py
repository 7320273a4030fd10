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
Row = tuple[int, str, list[str]]  # a line's number, its text and its cells

MAX_TITLES = 100
"""A header is looked for among this many lines."""

LARGEST = 1e60
"""No quantity comes near this, and products of a few such numbers do not overflow."""

HASH = r"#(?!N/A|NAME\?|(?:DIV/0|NULL|NUM|REF|VALUE|SPILL|CALC)!)"
"""The pattern of a # that starts a comment. A spreadsheet's #N/A or #DIV/0! is a damaged cell."""
COMMENT = re.compile(rf"(?:^|\s)(?:{HASH}|[%!]|//)")
# Stricter than elsewhere, since a name may be "Well #3". Quoted text is matched only to pass over it.
_LATE_COMMENT = re.compile(r'("[^"]*")|\s(?:[#!%]|//)\s.*')
_SEPARATORS = "\t;,| "
# Fortran drops the letter from an exponent of three digits, as in the tails of a Gaussian: 0.1234-100.
_BARE_EXPONENT = re.compile(r"(\.[0-9]+)([-+][0-9]{3})$")
_SPACE_UNLESS_IN_NUMBER = re.compile(
    rf"((?<![\w.])[0-9]{{1,3}}(?:{OTHER_SPACES.pattern}[0-9]{{3}})+(?![0-9]))|{OTHER_SPACES.pattern}"
)
STARTS_AS_NUMBER = re.compile(r'"?[-+−]?(?:[.,]?[0-9]|nan$|inf$|infinity$)', re.IGNORECASE)
WORD = re.compile(r"(?<!\w)(?!nan\b|inf\b|infinity\b)[^\W\d]{2,}", re.IGNORECASE)
"""The pattern of two or more letters that are no part of a number."""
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


def without_late_comment(text: str) -> str:
    """Remove a comment after a row of a CSV file, where its mark needs a blank on both sides."""
    return _LATE_COMMENT.sub(lambda match: match[1] or "", text)


def without_fortran_comments(text: str) -> str:
    """Remove what follows # or ! on each line, as SPECFEM does. A search is slow, so it waits for a mark."""
    return re.sub(f"(?:{HASH}|!).*", "", text) if "#" in text or "!" in text else text


def separator_of(row: str, marks: str, count: int | None = None) -> str:
    """Return the separator of a row of numbers: one of the `marks`, a comma, or a space for any run of blanks.

    If only the first `count` numbers are read, the commas after them are not looked at.
    """
    bare = re.sub(r'"[^"]*"', "0", row)
    if len(re.findall(r"[0-9][0-9.]*", numbers := WORD.split(bare, maxsplit=1)[0])) > 1:
        bare = numbers  # a remark may hold any punctuation
    for mark in marks:
        if mark in bare:
            return mark
    # Commas mark decimals if blanks alone part the numbers.
    parts = [part for part in bare.split() if STARTS_AS_NUMBER.match(part) or part[0] == ","][:count]
    are_decimal = len(parts) > 1 and all(re.fullmatch("[^,]+(,[^,]+)?", part) for part in parts)
    return "," if "," in bare and not are_decimal else " "


def split_cells(text: str, separator: str) -> list[str]:
    """Return a row's cells, empty ones included.

    A space as `separator` stands for any run of blanks. This may raise `csv.Error`.
    """
    text = text if separator == "\t" else " ".join(text.split())
    return [field.strip() for field in next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])]


def row_cells(path: Path, line: int, text: str, separator: str) -> list[str]:
    """Return a row's cells as `split_cells` does, and refuse a row that cannot be split."""
    try:
        return split_cells(text, separator)
    except csv.Error:
        raise refusal(path, line, "the row is too long to be one row of a table") from None


def trimmed(cells: list[str]) -> list[str]:
    """Return the cells without the empty ones at the end, with which spreadsheets pad their rows."""
    return cells[: max((place + 1 for place, cell in enumerate(cells) if cell), default=0)]


def by_heading(path: Path, line: int, cells: list[str], headings: list[str]) -> dict[str, str]:
    """Return a row's cells by their headings, and refuse a row that has not one cell for each."""
    if len(cells) != len(headings):
        raise refusal(path, line, f"its {len(cells)} cells do not fit the {len(headings)} columns of the header")
    return dict(zip(headings, cells, strict=True))


def split_headings(text: str) -> dict[str, list[str]]:
    """Return, for each separator, the cells of a line that may be a header or a header in a comment."""
    text = without_late_comment(text[:2000].lstrip().lstrip("#%!/ ") if is_comment(text) else text[:2000])
    # With blanks between columns, a unit in brackets belongs to the word before it.
    joined = re.sub(r"\s+(?=[(\[])", "", text)
    return {separator: split_cells(joined if separator == " " else text, separator) for separator in _SEPARATORS}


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

"""Reading a time function from a text file with two columns."""

import math
import re
from pathlib import Path

from sem.config import limits
from sem.config.acquisition import check_samples
from sem.config.text import read_text
from sem.config.values import Fault, parse_number, shown
from sem.errors import InputError

_COMMENT = re.compile(r"[#%!]|//")
_NUMBER_LIKE = re.compile(r"[-+−]?(?:[.,]?[0-9]|(?:nan|inf|infinity)$)|\*+$", re.IGNORECASE)
# Fortran drops the letter from an exponent of three digits, as in the tails of a Gaussian: 0.1234-100.
_BARE_EXPONENT = re.compile(r"(\.[0-9]+)([-+][0-9]{3})$")
_THOUSANDS = re.compile(r"[-+−]?[1-9][0-9]{0,2},[0-9]{3}")


def read_table(path: Path) -> tuple[list[float], list[float]]:
    """Checked times and values. Only rows above the first sample may be titles."""
    rows: list[tuple[int, str, list[str]]] = []
    for line, text in enumerate(read_text(path, limits.TABLE_BYTES).split("\n"), 1):
        text = _COMMENT.split(text, maxsplit=1)[0].strip()
        cells = _cells(text)
        if cells and (rows or not _is_title(cells)):
            rows.append((line, text, cells))
    if not rows:
        raise InputError(f"{path}: found no rows of two numbers, a time and a value")
    decimal_commas = _has_decimal_commas(path, rows)
    times, values = [], []
    for line, text, cells in rows:
        numbers = [_number(cell, decimal_commas) for cell in cells]
        if len(numbers) != 2 or not all(map(math.isfinite, numbers)):
            hint = "; with decimal commas, put a semicolon between the columns" if text.count(",") > 1 else ""
            raise InputError(
                f"{path}, line {line}: expected two finite numbers, a time and a value; found {shown(text)}{hint}"
            )
        times.append(numbers[0])
        values.append(numbers[1])
    try:
        check_samples(times, values)
    except Fault as fault:
        where = "".join(f", line {rows[int(row)][0]}" for row in fault.place[1:])
        raise InputError(f"{path}{where}: {fault}") from None
    return times, values


def _cells(text: str) -> list[str]:
    # Spreadsheets pad rows with empty cells.
    text = text.strip(",; \t") if not text.startswith(",") or not text[1:2].isdigit() else text
    if ";" in text:
        cells = text.split(";")
    elif text.count('"') == 4:
        cells = re.split(r'(?<=")\s*[,\s]\s*(?=")', text)
    elif '"' in text:
        cells = re.findall(r'"[^"]*"?|[^",\s]+', text)
    elif "," not in text or (len(text.split()) > 1 and not re.search(r"\s,|,\s", text)):
        cells = text.split()
    else:
        cells = text.split(",")
    cells = [cell.strip().strip('"').strip() for cell in cells]
    return cells if any(cells) else []


def _is_title(cells: list[str]) -> bool:
    """Whether a row is words, and not a damaged first sample."""
    if len(cells) == 2 and _NUMBER_LIKE.match(cells[1]) and not re.search(r"[^\W\d]{3}|[:=]", cells[0]):
        return False
    words = sum(bool(re.match(r"\W*[^\W\d]{2}", cell)) for cell in cells)
    return not _NUMBER_LIKE.match(cells[0]) or (len(cells) > 2 and words > 1)


def _has_decimal_commas(path: Path, rows: list[tuple[int, str, list[str]]]) -> bool:
    marked = [(line, cell) for line, _, cells in rows for cell in cells if "," in cell]
    if not marked:
        return False
    line, cell = marked[0]
    point = next((line for line, text, _ in rows if "." in text), None)
    if point is not None:
        raise InputError(
            f"{path}, line {line}: {shown(cell)} has a comma, but line {point} has a point; "
            "use one decimal mark and no thousands separators"
        )
    if all(_THOUSANDS.fullmatch(cell) for _, cell in marked):
        raise InputError(
            f"{path}, line {line}: the comma in {shown(cell)} could mark decimals or thousands; "
            "use a decimal point and no thousands separators"
        )
    return True


def _number(cell: str, decimal_commas: bool) -> float:
    number = parse_number(_BARE_EXPONENT.sub(r"\1e\2", cell.replace(",", ".") if decimal_commas else cell))
    return math.nan if number is None else number

"""The words after the last value of a line, which Fortran does not read and people use for remarks."""

import math
import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from sem.config.values import shown
from sem.io.text import Row, number_in, refusal
from sem.text import OTHER_SPACES, counted

_METRES = "m meter meters metre metres"
_KILOMETRES = "km kilometers kilometres"
_FEET = "ft feet"
# For each unit in which a value is read, the words that would give the value another meaning.
_CONTRADICTIONS = {
    "s": "ms msec min minutes",
    "m": f"{_KILOMETRES} {_FEET}",
    "km": f"{_METRES} {_FEET}",
    "N": "kn mn gn dyn dyne dynes",
    "dyne·cm": "n nm newton",
    "degrees north or m": f"s south rad radians {_KILOMETRES} {_FEET}",
    "degrees east or m": f"w west rad radians {_KILOMETRES} {_FEET}",
}
_ARITHMETIC = re.compile(r"[x×*^/]\s*\d|e[-+]\d+\b|10\^", re.IGNORECASE)


def leading_numbers(words: Sequence[str], decimal_commas: bool = False) -> int:
    """Return how many of the words are numbers, before the first that is not."""
    return len(list(takewhile(lambda word: not math.isnan(number_in(word, decimal_commas)), words)))


def count_numbers(path: Path, rows: Sequence[Row], used: int, names: int = 0) -> list[int]:
    """Return for each row the number of columns before any remark, which are `names` and then numbers.

    The first `used` columns are read. Rows without a remark must be equally long, since a number too many in the middle
    of a row would shift the rest.
    """
    counts = [names + leading_numbers(cells[names:], decimal_commas=True) for _, _, cells in rows]
    first_lines: dict[int, int] = {}
    for count, (line, text, cells) in zip(counts, rows, strict=True):
        if count > used:
            check_digit_groups(path, line, text)
        if count == len(cells):
            first_lines.setdefault(count, line)
    if len(first_lines) > 1:
        (expected, first), (count, line), *_ = first_lines.items()
        cause = f"this row has {counted(count, 'column')}, but line {first} has {expected}"
        raise refusal(path, line, f"{cause}; correct the row that is wrong, or put # before a remark")
    return counts


def split_remark(text: str, count: int) -> tuple[list[str], list[str]]:
    """Return the first `count` words, and the rest. A comma or a comment mark may follow the last value directly."""
    words = text.split()
    if len(words) >= count and (joined := re.fullmatch(r"(.*[0-9.])(?:[,;]|([!#].*))", words[count - 1])):
        words[count - 1 : count] = filter(None, joined.groups())
    return words[:count], words[count:]


def check_remark(path: Path, line: int, remark: Sequence[str], what: str, unit: str) -> None:
    """Refuse a remark that would change the value before it, which is read in `unit`."""
    if not remark or remark[0][0] in "!#":
        return
    text = " ".join(remark)
    if re.sub(r"[\W_]", "", remark[0]).lower() in _CONTRADICTIONS[unit].split() or _ARITHMETIC.match(text):
        raise refusal(
            path,
            line,
            f"{what} is one signed number in {unit}, but {shown(text)} follows it; "
            "convert the value, or put # before a remark",
        )


def check_digit_groups(path: Path, line: int, text: str) -> None:
    """Refuse a no-break space in a line that has more numbers than are read.

    `read_lines` keeps only those no-break spaces that may group digits.
    """
    if OTHER_SPACES.search(text):
        raise refusal(path, line, "a no-break space here could part thousands or columns; remove it, or use a space")

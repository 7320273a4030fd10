"""The words after the last value of a line, which Fortran does not read and people use for remarks."""

import math
import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from sem.config.values import shown
from sem.formats.text import number_in, refusal
from sem.text import OTHER_SPACES

_UNITS = {
    "s": "s sec second seconds",
    "ms": "ms msec",
    "min": "min minutes",
    "m": "m meter meters metre metres",
    "km": "km kilometers kilometres",
    "ft": "ft feet",
    "N": "newton newtons",
    "kN": "kn mn",
    "dyne cm": "dyne dyn dynecm dyncm dynescm",
    "N m": "nm",
    "radians": "rad radians",
    "south": "south",
    "west": "west",
}
_UNIT_OF = {word: unit for unit, words in _UNITS.items() for word in words.split()}
_ARITHMETIC = re.compile(r"[x×*^/]$|[x×*^]\s*10|[ed][-+]?\d+$|10\^", re.IGNORECASE)


def leading_numbers(words: Sequence[str], decimal_commas: bool = False) -> int:
    """How many of the words are numbers, before the first that is not."""
    return len(list(takewhile(lambda word: not math.isnan(number_in(word, decimal_commas)), words)))


def split_remark(text: str, count: int) -> tuple[list[str], list[str]]:
    """The first `count` words, and the rest. A comma or a comment mark may follow the last value directly."""
    words = text.split()
    if len(words) >= count and (joined := re.fullmatch(r"(.*[0-9.])(?:[,;]|([!#].*))", words[count - 1])):
        words[count - 1 : count] = filter(None, joined.groups())
    return words[:count], words[count:]


def check_remark(path: Path, line: int, remark: Sequence[str], what: str, units: Sequence[str]) -> None:
    """Refuse a remark that would change the value before it. `units` are those that the value may be in."""
    if not remark or remark[0][0] in "!#":
        return
    word = re.sub(r"[\W_]", "", remark[0]).lower()
    unit = _UNIT_OF.get(word)
    if word in ("s", "w") and "degrees" in units:
        unit = "south" if word == "s" else "west"
    elif word == "n" and "dyne cm" in units:
        unit = "N m"
    if (unit and unit not in units) or _ARITHMETIC.match(remark[0]):
        raise refusal(
            path,
            line,
            f"{what} is one signed number in {units[0]}, but {shown(' '.join(remark))} follows it; "
            "convert the value, or put # before a remark",
        )


def check_digit_groups(path: Path, line: int, text: str) -> None:
    """For a line with more numbers than are read. `read_lines` keeps only the no-break spaces that may group digits."""
    if OTHER_SPACES.search(text):
        raise refusal(path, line, "a no-break space here could part thousands or columns; remove it, or use a space")

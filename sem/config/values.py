"""The kinds of value in a configuration.

YAML scalars arrive as the text that was typed, and the key decides what they mean. So `007` stays a name,
and `30e3` is a number, whatever a YAML library would make of them.
"""

import difflib
import math
import numbers
import os
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator

from sem.config import limits
from sem.text import plain_spaces

NUMBER = re.compile(r"[-+−]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eEdD][-+−]?[0-9]+)?")
TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_PYTHON_SPELLING = str.maketrans("dD−", "ee-")


class InvalidValueError(ValueError):
    """What is wrong, and where below the value that is being checked."""

    def __init__(self, cause: str, *place: str | int) -> None:
        super().__init__(cause)
        self.place = place


def shown(value: Any) -> str:
    """Describe a value briefly, for an error message."""
    if value is None:
        return "nothing"
    if isinstance(value, Mapping):
        return "keys with values"
    if isinstance(value, list | tuple):
        return f"a list of {len(value)}"
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def nearest(word: str, choices: Iterable[str]) -> str:
    """Return the choice whose spelling is closest to `word`."""
    return max(choices, key=lambda choice: difflib.SequenceMatcher(None, word[:60].lower(), choice).ratio())


def parse_number(text: str) -> float | None:
    """Return the number that `text` spells, or None. Fortran's 1.d10 is a number too."""
    if not NUMBER.fullmatch(text):
        return None
    try:
        return float(text)
    except ValueError:  # rare, and translating every number would double the cost
        return float(text.translate(_PYTHON_SPELLING))


def parse_date(text: str) -> datetime | None:
    """Return in UTC the date that `text` spells with the year first, or None. Without a time zone it is in UTC."""
    try:
        date = datetime.fromisoformat(text.strip().upper().removesuffix(" UTC").replace("/", "-"))
        return date.astimezone(UTC) if date.tzinfo else date.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None


def real(value: Any) -> float:
    """Read a finite number, from text or from a Python number."""
    number = None
    if isinstance(value, str):
        number = parse_number(value.strip())
    elif isinstance(value, numbers.Real) and not isinstance(value, bool):
        number = parse_number(str(value)) if isinstance(value, int) else float(value)
    if number is None or not math.isfinite(number):
        hint = ""
        if isinstance(value, str) and NUMBER.match(value) and number is None:
            hint = "; write one number in SI units, with a decimal point and no unit or separators"
        raise InvalidValueError(f"expected a finite number, found {shown(value)}{hint}")
    return number


def positive(value: Any) -> float:
    """Read a finite number above zero."""
    number = real(value)
    if number <= 0:
        raise InvalidValueError(f"must be above zero, but is {number:g}")
    return number


def whole(low: int, high: int = limits.COUNT) -> BeforeValidator:
    """Return a validator for whole numbers from `low` to `high`, both included."""

    def check(value: Any) -> int:
        number = real(value)
        if not number.is_integer() or not low <= number <= high:
            raise InvalidValueError(f"expected a whole number from {low} to {high:,}, found {number:.12g}")
        return int(number)

    return BeforeValidator(check)


def choose(value: Any, choices: Iterable[str]) -> str:
    """Return the one of `choices` that `value` spells, in any letter case."""
    word = str(value).strip().lower() if isinstance(value, str | bool) else ""
    if word not in choices:
        raise InvalidValueError(f"expected one of {', '.join(choices)}; found {shown(value)}")
    return word


def words(literal: Any) -> BeforeValidator:
    """Return a validator for the words of a `Literal` type, in any letter case."""
    return BeforeValidator(lambda value: choose(value, get_args(literal)))


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value.strip().lower() == "auto"


def _flag(value: Any, expected: str = "true or false") -> bool:
    truth = TRUTH.get(str(value).strip().lower()) if isinstance(value, str | bool) else None
    if truth is None:
        raise InvalidValueError(f"expected {expected}, found {shown(value)}")
    return truth


def _name(value: Any) -> str:
    text = str(value) if isinstance(value, numbers.Integral) and not isinstance(value, bool) else value
    if not isinstance(text, str) or not text.strip() or not plain_spaces(text).isprintable():
        raise InvalidValueError(f"expected a name, found {shown(value)}")
    return plain_spaces(text)


def _path(value: Any) -> Path:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or not text.strip():
        raise InvalidValueError(f"expected the path of a file, found {shown(value)}")
    if re.search(r"[\x00-\x1f]", text):
        raise InvalidValueError(f"the path {shown(text)} holds a control character; put backslashes in single quotes")
    return Path(text)


def _date(value: Any) -> str:
    """Read a date, and return it as ISO 8601 text in UTC. A date with no time zone is taken as UTC."""
    if (date := parse_date(str(value))) is None:
        raise InvalidValueError(
            f"expected a date with the year first, such as 2011-08-23T17:51:04.2; found {shown(value)}"
        )
    return date.isoformat()


def _list_of(lengths: tuple[int, ...], expected: str) -> BeforeValidator:
    """Return a validator for a list with one of these `lengths`. `expected` describes the list in messages."""

    def check(value: Any) -> Any:
        if isinstance(value, str | Mapping) or not hasattr(value, "__len__") or len(value) not in lengths:
            raise InvalidValueError(f"expected {expected}, with commas between the numbers; found {shown(value)}")
        if any(
            isinstance(entry, str) and len(parts := entry.split()) > 1 and all(map(NUMBER.fullmatch, parts))
            for entry in value
        ):
            raise InvalidValueError(f"expected {expected}, with commas between the numbers")
        return value

    return BeforeValidator(check)


def _rising(interval: tuple[float, float]) -> tuple[float, float]:
    if interval[0] >= interval[1]:
        raise InvalidValueError(f"the low end, {interval[0]:.12g}, must be below the high end, {interval[1]:.12g}")
    return interval


def _filled(entries: tuple[Any, ...]) -> tuple[Any, ...]:
    if not entries:
        raise InvalidValueError("needs at least one entry")
    return entries


def _distinct(entries: tuple[str, ...]) -> tuple[str, ...]:
    for index, entry in enumerate(entries):
        if entry in entries[:index]:
            raise InvalidValueError(f"{entry} is listed twice", index)
    return entries


FILLED = AfterValidator(_filled)
DISTINCT = AfterValidator(_distinct)

Real = Annotated[float, BeforeValidator(real)]
Positive = Annotated[float, BeforeValidator(positive)]
Count = Annotated[int, whole(1)]
Flag = Annotated[bool, BeforeValidator(lambda value: _flag(value))]
Name = Annotated[str, BeforeValidator(_name)]
Date = Annotated[str, BeforeValidator(_date)]
File = Annotated[Path, BeforeValidator(_path)]
Interval = Annotated[tuple[Real, Real], _list_of((2,), "[low, high]"), AfterValidator(_rising)]
Vector = Annotated[tuple[Real, ...], _list_of((2, 3), "[x, y, z], or [x, z] in 2-D")]
Components = Annotated[tuple[Real, ...], _list_of((1, 2, 3), "[x, y, z], [x, z] in 2-D, or one number for SH waves")]
Coordinates = Annotated[tuple[Real, ...], _list_of((1, 2, 3), "[x, y, z], or [x, z] in 2-D")]
Counts = Annotated[tuple[Count, ...], _list_of((1, 2, 3), "counts along [x, y, z], or [x, z] in 2-D")]

# These settle which side of the union is meant before pydantic tries both, which keeps to one message.
Switch = Annotated[
    Literal["auto"] | bool,
    BeforeValidator(lambda value: "auto" if _is_auto(value) else _flag(value, "auto, true or false")),
]
RealOrAuto = Annotated[
    float | Literal["auto"], BeforeValidator(lambda value: "auto" if _is_auto(value) else real(value))
]
PositiveOrAuto = Annotated[
    float | Literal["auto"], BeforeValidator(lambda value: "auto" if _is_auto(value) else positive(value))
]

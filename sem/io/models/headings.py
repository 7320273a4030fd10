"""The line that names the columns of a model in text, such as `depth (km) vp vs rho qkappa qmu`."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from sem.config.medium import QUALITIES
from sem.input_files import FileError
from sem.io.conventions import plain_name
from sem.io.models.extras import is_harmless

ELASTIC = ("vp", "vs", "density")
USUAL_ORDER = (*ELASTIC, "qp", "qs")
"""These are the properties after the coordinates, in a file whose header does not name them."""
_SPELLINGS = {
    "vp": r"vp|velp|pvel(ocity)?|pwave(speed|velocity)?|alpha|cp",
    "vs": r"vs|vels|svel(ocity)?|swave(speed|velocity)?|beta|cs",
    "density": r"density|dens?|rho|ro",
    "qp": r"qp|qa|qalpha",
    "qs": r"qs|qb|qbeta",
    "qkappa": r"qkappa|qk|qbulk",
    "qmu": r"qmu|qm|qshear",
}
_UNIT = r"k?m|ft|k?m/s(?:ec)?|ft/s|k?g/c?m\^?[3³]|g/cc"
# A name, and then any unit: in brackets, after an underscore, or as a word of its own.
_HEADING = re.compile(
    rf"""([^\s,;#!%"(\[]+?) (?: \s*[(\[]([^)\]]*)[)\]] | [_ ]+({_UNIT}) )? (?=[\s,;#!%"]|$)""",
    re.VERBOSE | re.IGNORECASE,
)


class Heading(NamedTuple):
    """The heading of one column."""

    name: str
    remark: str
    """This is what follows the name, in brackets or as a bare unit."""

    @property
    def unit(self) -> str | None:
        return (
            self.remark if re.match(rf"({_UNIT})\b|kilomet|met(er|re)|feet|k?g\b", self.remark, re.IGNORECASE) else None
        )

    @property
    def key(self) -> str | None:
        """The property that it names, if any."""
        spelt = plain_name(self.name)
        return next((key for key, pattern in _SPELLINGS.items() if re.fullmatch(pattern, spelt)), None)


class Columns(NamedTuple):
    """What a header says of the columns."""

    positions: list[Heading]
    """These are the headings of the coordinates, which come first."""
    places: dict[str, int]
    """This is the index of each property among the columns after the coordinates."""
    units: dict[str, str | None]
    unused: tuple[str, ...]
    """These are the names of other columns that may describe the medium."""


def headings_in(line: str, first_names: str) -> list[Heading] | None:
    """Return the headings in a line, or None if it is no header.

    A header starts with a name that matches the pattern `first_names`, and names at least two of vp, vs and density.
    """
    line = re.sub(r"^.*:|^\s*//", " ", line[:1000])
    # Elsewhere a slash parts a group from a name, and 1/Qs would pass for Qs.
    headings = [
        Heading(name.replace("/", "_over_"), bracketed.strip() or bare)
        for name, bracketed, bare in _HEADING.findall(line)
    ]
    if len({heading.key for heading in headings} & set(ELASTIC)) < 2:
        return None
    return headings if re.match(first_names, headings[0].name, re.IGNORECASE) else None


def columns_of(headers: list[list[Heading]], dimension: int, width: int) -> Columns | None:
    """Return the columns by the last header that names `dimension` coordinates and `width` further columns, or None."""
    for headings in reversed(headers):
        # Names after the last number may be those of columns of words.
        beyond = headings[dimension + width :]
        if len(headings) >= dimension + width and not any(heading.key for heading in beyond):
            return _named(headings[:dimension], headings[dimension : dimension + width])
    for headings in headers:
        _require_usual_order(headings, dimension + width)
    return None


def usual_columns(coordinates: Iterable[str], count: int) -> Columns:
    """Return the columns of a file without a header: the `coordinates`, and then `count` properties."""
    places = {key: place for place, key in enumerate(USUAL_ORDER[:count])}
    return Columns([Heading(name, "") for name in coordinates], places, {}, ())


def _named(positions: list[Heading], headings: list[Heading]) -> Columns:
    keys = [heading.key for heading in headings]
    for key in (*ELASTIC, *QUALITIES):
        if keys.count(key) > 1:
            raise FileError(f"its header names {key} twice; correct the header")
    # Among the first three, a name that is not known stands for the property that the format has there.
    for place, key in enumerate(ELASTIC):
        if key not in keys and keys[place : place + 1] == [None] and not is_harmless(headings[place].name, ELASTIC):
            keys[place] = key
    # Qs and Qmu are one quantity, and a material takes either qp and qs, or qkappa and qmu.
    renamed = {"qmu": "qs"} if "qp" in keys else {"qs": "qmu"} if "qkappa" in keys else {}
    if not {"qs", "qmu"} <= set(keys):
        keys = [renamed.get(key or "", key) for key in keys]
    places = {key: place for place, key in enumerate(keys) if key}
    unused = [heading.name for heading, key in zip(headings, keys, strict=True) if not key]
    return Columns(
        positions,
        places,
        {key: headings[place].unit for key, place in places.items()},
        tuple(name for name in unused if not is_harmless(name, places)),
    )


def _require_usual_order(headings: list[Heading], width: int) -> None:
    """Refuse a header that lacks a name for each of the `width` columns, if it shows an unusual order of properties."""
    keys = [heading.key for heading in headings if heading.key]
    if len(keys) > 2 and keys != [*USUAL_ORDER[: len(keys)]]:
        raise FileError(
            f"its header lists {', '.join(keys)} among {len(headings)} names, but its rows have {width} numbers. "
            "Give each column one name"
        )

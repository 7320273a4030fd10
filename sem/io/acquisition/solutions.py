"""SPECFEM's CMTSOLUTION and FORCESOLUTION: for each source, a header and lines of `label: value`."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from sem.config.values import InvalidValueError, shown
from sem.io.acquisition.columns import SPHERICAL_MOMENTS
from sem.io.acquisition.lists import source_list, step_of
from sem.io.acquisition.mechanisms import from_spherical
from sem.io.acquisition.records import PointSource, SourceList, Where
from sem.io.acquisition.remarks import check_digit_groups, check_remark, leading_numbers, split_remark
from sem.io.acquisition.solution_functions import external_function, force_function
from sem.io.text import Line, finite, refusal, without_comments

# Each field in order, with how its label starts. Labels vary, so they serve only to catch a line out of place.
_SHARED = {
    "time_shift": "time ?shift",
    "half_duration": "half|hdur|f0",
    "latitude": "lat",
    "longitude": "lon",
    "depth": "dep",
}
_CMT = {"event_name": "event", **_SHARED, **{key: key for key in SPHERICAL_MOMENTS}}
_FORCE = {
    **_SHARED,
    "function_code": "source time|stf",
    "factor": "factor",
    "direction_east": r"comp.*\be(ast)?$",
    "direction_north": r"comp.*\bn(orth)?$",
    "direction_up": r"comp.*\b(z|z_up|up)$",
}
_UNITS = {"time_shift": "s", "half_duration": "s", "depth": "km", "factor": "N"}
_UNITS |= {"latitude": "degrees north or m", "longitude": "degrees east or m"}
_UNITS |= dict.fromkeys(SPHERICAL_MOMENTS, "dyne·cm")
_DATE = re.compile(r"\D*(\d{1,4})" + r"\s+(\d{1,2})" * 4 + r"\s+(\d{1,2}(?:\.\d*)?)(?=\s|-\d+\.|$)", re.ASCII)
_FILE_NAME = re.compile(r"(?!(?:PDE[A-Z]?\d*|FORCE\d*)$)[^\s:]+")
_DUMMY_DATE = datetime(1999, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class _Block:
    fields: dict[str, Any]
    lines: dict[str, int]


def is_solution(lines: list[Line]) -> bool:
    return sum(_has_label(text, _SHARED) for _, text in lines[:12]) >= 2


def read_solution(path: Path, lines: list[Line]) -> SourceList:
    rows = without_comments(lines)
    is_force = _is_force(rows)
    blocks = list(_blocks(path, rows, _FORCE if is_force else _CMT))
    sources = []
    for block in blocks:
        try:
            sources.append(_source(path, block.fields, is_force))
        except InvalidValueError as error:
            raise refusal(path, block.lines[str(error.place[0])], str(error)) from None
    east, north, depth = (
        np.array([block.fields[key] for block in blocks]) for key in ("longitude", "latitude", "depth")
    )
    where = Where(east, north, None, 1000 * depth, None, [block.lines["header"] for block in blocks])
    return source_list(path, sources, where, [None if is_force else _date(path, block) for block in blocks])


def _has_label(text: str, labels: dict[str, str]) -> bool:
    label, colon, _ = text.partition(":")
    return bool(colon and re.match("|".join(labels.values()), " ".join(label.lower().split())[:80]))


def _is_force(rows: list[Line]) -> bool:
    force_labels = {key: label for key, label in _FORCE.items() if key not in _CMT}
    return rows[0][1].upper().startswith("FORCE") or any(
        _has_label(text, force_labels) for _, text in rows[1 : len(_FORCE)]
    )


def _blocks(path: Path, rows: list[Line], labels: dict[str, str]) -> Iterator[_Block]:
    """Yield the fields of each source, which must come in the order of `labels`."""
    remaining = rows[::-1]
    while remaining:
        start, header = remaining.pop()
        if _has_label(header, labels):
            raise refusal(path, start, f"expected the header line of a source, found {shown(header)}")
        block = _Block({"header": header, "external_file": None}, {"header": start})
        for key, label in labels.items():
            what = f"'{key.replace('_', ' ')}'"
            if not remaining:
                raise refusal(path, rows[-1][0], f"the file ends before {what} of the source on line {start}")
            line, text = remaining.pop()
            if ":" not in text or (not _has_label(text, {key: label}) and _has_label(text, labels)):
                raise refusal(path, line, f"expected {what}, a colon and its value; found {shown(text)}")
            value = text.partition(":")[2].strip()
            block.fields[key] = value if key == "event_name" else _number(path, line, value, key, what)
            block.lines[key] = line
        if remaining and _FILE_NAME.fullmatch(remaining[-1][1]) and (len(remaining) < 2 or ":" not in remaining[-2][1]):
            block.lines["external_file"], block.fields["external_file"] = remaining.pop()
        yield block


def _number(path: Path, line: int, text: str, key: str, what: str) -> float:
    cells, remark = split_remark(text, 1)
    number = finite(path, line, "".join(cells), what)
    if further := leading_numbers(remark, decimal_commas=True):
        check_digit_groups(path, line, text)
        if further == len(remark) or re.match(r"[-+]?[0-9]+,?\s+[0-9]{3}", text):
            raise refusal(path, line, f"expected one number for {what}, found {shown(text)}; put # before a remark")
    if key in _UNITS:
        check_remark(path, line, remark, what, _UNITS[key])
    return number


def _source(path: Path, fields: dict[str, Any], is_force: bool) -> PointSource:
    if fields["half_duration"] < 0:
        raise InvalidValueError(
            f"the half duration cannot be negative, but is {fields['half_duration']:g}", "half_duration"
        )
    raw = {**fields, "format": "FORCESOLUTION" if is_force else "CMTSOLUTION", "external_values": None}
    if fields["external_file"]:
        function, raw["external_values"] = external_function(path, fields["external_file"])
    elif is_force:
        function = force_function(fields["function_code"], fields["half_duration"])
    else:
        function = step_of(fields["half_duration"])
    source = PointSource(None, None, None, fields["time_shift"], function, raw)
    if not is_force:
        return replace(source, moment_tensor=from_spherical(fields[key] / 1e7 for key in SPHERICAL_MOMENTS))
    direction = [fields[f"direction_{axis}"] for axis in ("east", "north", "up")]
    if not (length := math.hypot(*direction)):
        raise InvalidValueError("the force has no direction: all three components are zero", "direction_east")
    return replace(source, force=tuple(fields["factor"] * (part / length) for part in direction))


def _date(path: Path, block: _Block) -> datetime | None:
    """Return the date in a CMTSOLUTION's header, or None if it is a dummy."""
    header = block.fields["header"]
    if match := _DATE.match(" ".join(header.split())):
        year, month, day, hour, minute = map(int, match.groups()[:5])
        if 0 in (year, month, day):
            return None
        try:
            date = datetime(year, month, day, hour, minute, tzinfo=UTC) + timedelta(seconds=float(match[6]))
        except (ValueError, OverflowError):
            pass
        else:
            if year >= 1000 and float(match[6]) < 61:
                return None if date == _DUMMY_DATE else date
    cause = f"expected a header with a valid date, such as 'PDE 2011 8 23 17 51 4.60'; found {shown(header)}"
    raise refusal(path, block.lines["header"], cause)

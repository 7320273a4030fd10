"""Which columns of a CSV file may be ignored. A column that could change the result may not."""

import re
from collections.abc import Collection, Set
from difflib import SequenceMatcher

from sem.io.acquisition.columns import CARTESIAN_MOMENTS, FAULT_ANGLES, FORCES, SPHERICAL_MOMENTS, names_of
from sem.io.conventions import heading_words

NOTES = ("comment", "comments", "note", "notes", "remark", "remarks")
"""A column whose heading starts with one of these words is always ignored."""
UNCERTAINTIES = ("error", "err", "errors", "uncertainty", "unc", "std", "sd", "quality", "residual")

_POSITION = "height hgt tiefe profondeur profundidad profondita unit units"
_MAP = "crs epsg srid proj projection zone"
_STATION = "azimuth dip orientation rotation"
_SOURCE = (
    "duration dur halfduration halfdur hdur hdurorf0 rise risetime trise tr tau frequency freq f0 fc period sigma stf "
    "function wavelet amplitude amp factor scale scaling exponent exp iexp weight polarity slip area side medium force "
    "azimuth plunge inclination"
)
_DEPTH = "d h dp dpt dpth stdp evdp tvd md bgl borehole buried overburden below"
_CALENDAR = "year yr yy yyyy month mo day dy dd doy jday hour hr hh minute min mn second sec sc ss origin ot utc gmt"
_DELAY = "t t0 ts tinit trup tstart onset start starttime lag offset ms msec millisecond milliseconds"
_SECONDS = ("s", "ms", "sec", "seconds")
_DATE_OR_CLOCK = re.compile(r"\d{4}[-/]\d\d?[-/]\d|\d:\d\d")
# A column of one of these groups is missed only if the file has others of the same group.
_COMPONENTS = [CARTESIAN_MOMENTS, SPHERICAL_MOMENTS, FORCES, FAULT_ANGLES, ("x", "y"), ("latitude", "longitude")]
# A column of one of these groups is missed only if the file has none of the group.
_ALTERNATIVES = [["depth", "z"], ["side"], ["network"]]


def why_not_skipped(heading: str, cells: Collection[str], present: Set[str], allowed: Collection[str]) -> str | None:
    """Return why an unread column must not be ignored, or None if it may be.

    `present` has the keys of the columns that are read, and `allowed` those of all that could be.
    """
    words = heading_words(heading[:200])
    if not words or words[0] in NOTES or (len(words) > 1 and words[-1] in UNCERTAINTIES):
        return None
    for key in _missed(present, allowed):
        if any(_resembles(words, name) for name in names_of(key)):
            return f"it may stand for the {key}, which has no column"
    if present.isdisjoint(["depth", "z"]) and words[0] in _DEPTH.split():
        return "it may stand for the depth, which has no column"
    physical = f"{_POSITION} {_MAP}" if "x" in present else _POSITION
    if "moment" in allowed:
        if _may_give_time(words, cells, present):
            return "it may say when each source acts, which only the columns time, date and delay can"
        physical += f" {_SOURCE}"
    elif "side" in allowed:
        physical += f" {_STATION}"
    if _mentions(words, physical):
        return "it names something that would change the result, but that cannot be given here"
    return None


def _mentions(words: list[str], names: str) -> bool:
    """Return whether one of a heading's words, or all of them joined, is among the `names`, which blanks separate."""
    return not {*words, "".join(words)}.isdisjoint(names.split())


def _may_give_time(words: list[str], cells: Collection[str], present: Set[str]) -> bool:
    """Return whether an unread column may say when a source acts.

    A column `time` makes the parts of a date redundant, but only a column `delay` does so for a delay.
    """
    if "time" not in present:
        if _mentions(words, _CALENDAR):
            return True
        if len(set(cells)) > 1 and all(map(_DATE_OR_CLOCK.search, cells)):
            return True
    is_in_seconds = len(words) > 1 and words[-1] in _SECONDS and not _mentions(words, "rms m km")  # not m/s
    # Ms is also the surface-wave magnitude, which has decimals.
    is_magnitude = words == ["ms"] and not all(map(str.isdecimal, cells))
    return "delay" not in present and not is_magnitude and (is_in_seconds or _mentions(words, _DELAY))


def _missed(present: Set[str], allowed: Collection[str]) -> list[str]:
    """Return the keys of the absent columns that an unknown heading might have been meant for."""
    keys = ["name"] if "side" in allowed else ["delay", "time", "date"]
    keys += [key for group in _ALTERNATIVES if present.isdisjoint(group) for key in group]
    keys += [key for group in _COMPONENTS if not present.isdisjoint(group) for key in group]
    if "strike" in present and present.isdisjoint(["magnitude", "moment"]):
        keys += ["magnitude", "moment"]
    return [key for key in keys if key in allowed and key not in present]


def _resembles(words: list[str], name: str) -> bool:
    """Return whether a heading's words contain `name`, or could be a misspelling of it."""
    whole = "".join(words)
    if name in words or (len(name) > 3 and whole.startswith(name)):
        return True
    # Short names leave less room for a typing error to show.
    least = 0.65 if max(len(name), len(whole)) <= 3 and name[0] == whole[0] and name[0] in "xyzmf" else 0.8
    return SequenceMatcher(None, whole, name).ratio() >= least or sorted(whole) == sorted(name)

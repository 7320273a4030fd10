"""What files of all kinds mean by a unit of length, and by the name and the attributes of an axis."""

import re

AXIS_NAMES = {
    "x": ("easting",),
    "y": ("northing",),
    "z": ("elevation", "height"),
    "longitude": ("lon", "long"),
    "latitude": ("lat",),
}
HORIZONTAL = {"x": 0, "longitude": 0, "y": 1, "latitude": 1}
LENGTHS = {
    **dict.fromkeys(["m", "metre", "metres", "meter", "meters"], 1.0),
    **dict.fromkeys(["km", "kilometre", "kilometres", "kilometer", "kilometers"], 1e3),
    **dict.fromkeys(["ft", "foot", "feet"], 0.3048),
}


def in_metres(unit: str) -> float | None:
    """Return the number of metres in a unit of length, or None if the unit is not known."""
    return LENGTHS.get(unit.strip().lower())


def meaning(role: str, unit: str, positive: str = "") -> str:
    """Return the role of an axis whose name says `role`, once its CF attributes are taken into account."""
    if role in ("z", "depth"):
        return {"down": "depth", "up": "z"}.get(positive.lower(), role)
    if unit.lower().startswith("deg"):
        return {"x": "longitude", "y": "latitude"}.get(role, role)
    return role


def plain_name(name: str) -> str:
    """Return a name without its group, its letter case and its separators, so that `Q_p` is `qp`."""
    return re.sub(r"[\W_]", "", name.rpartition("/")[2].lower())


def words_of(name: str) -> list[str]:
    """Split a name, without its group, into words in lower case, so that `vsStd` and `vs_std` give the same."""
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z][a-z])", " ", name.rpartition("/")[2]).lower())


def heading_words(text: str) -> list[str]:
    """Split a heading or a description into lower-case words, also where it is in camel case, as in depthError.

    Unlike `words_of`, this keeps digits, and leaves short units such as kN whole.
    """
    text = re.sub(r"\b([ab])\.s\.l\b", r"\1sl", text, flags=re.IGNORECASE)
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])|(?<=[a-z]{3})(?=[A-Z])", " ", text)
    return re.findall(r"[^\W_]+", spaced.lower().replace("°", " deg "))

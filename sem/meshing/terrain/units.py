"""The lengths that terrain files name."""

import re

_METRES = {r"m|met(er|re)s?": 1.0, r"km|kilomet(er|re)s?": 1000.0, r"ft|feet|foot": 0.3048}


def in_metres(unit: str) -> float | None:
    return next((metres for pattern, metres in _METRES.items() if re.fullmatch(pattern, unit.strip().lower())), None)

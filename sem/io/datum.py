"""The vertical datum that a file's own words say its depths count from."""

import re
from typing import Literal

Level = Literal["ground", "sea floor", "sea level"]

_FROM = r"\b(below|beneath|under|above|from|relative to|wrt|w r t) (the |local |mean )*"
_PATTERNS: dict[Level, re.Pattern[str]] = {
    "sea floor": re.compile(rf"{_FROM}((sea|ocean) ?(floor|bed|bottom)|mud ?line)|\b(m|km)?bsf\b"),
    "ground": re.compile(
        rf"{_FROM}((earth|earth s|free) surface|surface(?! wave)|ground|land|topo|terrain)|\bm?bg[ls]\b"
    ),
    "sea level": re.compile(r"sea ?level|sea surface|geoid|ellipsoid|\b(a?msl|m?bsl|tvdss|subsea)\b"),
}


def stated_level(text: str) -> Level | None:
    """Return the first datum that a name or a description such as `depth below Earth's surface` names, or None."""
    phrase = " ".join(re.findall(r"[^\W_]+", text.lower()))
    mentions = [(match.start(), level) for level, pattern in _PATTERNS.items() if (match := pattern.search(phrase))]
    return min(mentions)[1] if mentions else None

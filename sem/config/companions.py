"""Files that a run reads though its configuration does not name them."""

import codecs
import os
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from sem.config import limits
from sem.config.places import Place
from sem.text import plain_spaces

_OPENING_BYTES = 200_000
_SOLUTION_LABEL = re.compile(r"^[ \t]*(?:time ?shift|half|hdur|f0|dep)[^:\n]*:", re.IGNORECASE | re.MULTILINE)
_LONE_WORD = re.compile(r"^[ \t]*([^\s:]+)(?:[ \t]+(?:[#%!]|//).*)?[ \t]*$", re.MULTILINE)


def companions(place: Place, path: Path) -> dict[Place, Path]:
    """Those of the file at `place`: its gzipped stand-in, or the time functions that a file of sources names."""
    with suppress(OSError):
        if not path.exists():
            return {place: packed} if (packed := Path(f"{path}.gz")).is_file() else {}
        if place[-3:-2] == ("sources",) and path.is_file() and (facts := path.stat()).st_size <= limits.TABLE_BYTES:
            found = {name: function_file(path, name) for name in _names(path, facts.st_size, facts.st_mtime_ns)}
            return {(*place, name): file for name, file in found.items() if file}
    return {}


def function_file(solution: Path, name: str) -> Path | None:
    """SPECFEM runs in the folder above DATA, and takes the name from there."""
    return next(filter(os.path.isfile, (solution.absolute().parent.parent / name, solution.parent / name)), None)


@lru_cache(4096)
def _names(path: Path, *version: int) -> frozenset[str]:
    """All that may name a file in a CMTSOLUTION or FORCESOLUTION. It holds even for one that cannot be run."""
    with path.open("rb") as file:
        opening = file.read(_OPENING_BYTES)
    encoding = "utf-16" if opening.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    if not _SOLUTION_LABEL.search(plain_spaces(opening.decode(encoding, "replace")).replace("\r", "\n")):
        return frozenset()
    return frozenset(_LONE_WORD.findall(plain_spaces(path.read_text(encoding, "replace"))))

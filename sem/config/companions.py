"""Files that a run reads though its configuration does not name them."""

import os
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from sem.config import limits
from sem.config.places import Place
from sem.input_files import FileError, open_text, or_packed_copy
from sem.text import plain_spaces

_OPENING_CHARACTERS = 200_000
_SOLUTION_LABEL = re.compile(r"^[ \t]*(?:time ?shift|half|hdur|f0|dep)[^:\n]*:", re.IGNORECASE | re.MULTILINE)
_LONE_WORD = re.compile(r"^[ \t]*([^\s:]+)(?:[ \t]+(?:[#%!]|//).*)?[ \t]*$", re.MULTILINE)


def companions(place: Place, path: Path) -> dict[Place, Path]:
    """Return the further files that a run reads because of the file `path` at `place`, by their places.

    These are the gzipped copy that stands in for a missing file, or the source time functions that a file of sources
    names.
    """
    with suppress(OSError, FileError):
        if (packed := or_packed_copy(path)) != path:
            return {place: packed}
        if place[-3:-2] == ("sources",) and path.is_file() and (status := path.stat()).st_size <= limits.TABLE_BYTES:
            files = {name: function_file(path, name) for name in _names(path, status.st_size, status.st_mtime_ns)}
            return {(*place, name): file for name, file in files.items() if file}
    return {}


def function_file(solution: Path, name: str) -> Path | None:
    """Find the source time function's file that a CMTSOLUTION or FORCESOLUTION names, or return None.

    SPECFEM runs in the folder above DATA, so the name is tried there first, and then beside the `solution` file.
    """
    return next(filter(os.path.isfile, (solution.absolute().parent.parent / name, solution.parent / name)), None)


@lru_cache(4096)
def _names(path: Path, *version: int) -> frozenset[str]:
    """Return every word that may name a file in a CMTSOLUTION or FORCESOLUTION, even in one that cannot be run.

    `version` is the file's size and modification time, which serve only as the cache's key.
    """
    with open_text(path) as stream:
        opening = stream.read(_OPENING_CHARACTERS)
        if not _SOLUTION_LABEL.search(plain_spaces(opening)):
            return frozenset()
        return frozenset(_LONE_WORD.findall(plain_spaces(opening + stream.read())))

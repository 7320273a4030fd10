"""Open mesh files, and report what is wrong with one in a single message."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sem.errors import InputError
from sem.text import plain_spaces

HASH = r"#(?!N/A|NAME\?|(?:DIV/0|NULL|NUM|REF|VALUE|SPILL|CALC)!)"
"""The pattern of a # that starts a comment. A spreadsheet's #N/A or #DIV/0! is a damaged cell."""


class MeshError(Exception):
    """An error in a mesh file. Its message gives the place and the cause, and `naming` adds the file."""


@contextmanager
def naming(file: Path | str) -> Iterator[None]:
    """Convert a `MeshError` in the block to an `InputError` whose message starts with the file's name."""
    try:
        yield
    except MeshError as mistake:
        raise InputError(f"{file}: {mistake}") from None


@contextmanager
def through_library(format_name: str) -> Iterator[None]:
    """Convert exceptions in the block to a `MeshError`, since other libraries raise any kind on a damaged file."""
    try:
        yield
    except (MeshError, InputError, ImportError):
        raise
    except MemoryError as error:
        raise MeshError(f"declares more than fits the memory, so it is damaged or too large ({error})") from None
    except Exception as error:
        detail = " ".join(str(error).split())[:200] or type(error).__name__
        raise MeshError(f"is cut short, damaged or not in {format_name} format ({detail})") from None


def is_packed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def read_bytes(path: Path) -> bytes:
    """Return a file's bytes, unpacked if its name ends in .gz. Refuse an empty file."""
    try:
        data = gzip.decompress(path.read_bytes()) if is_packed(path) else path.read_bytes()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise MeshError(f"cannot be unpacked: {error}") from None
    except OSError as error:
        raise MeshError(f"cannot be read: {error.strerror}") from None
    if not data:
        raise MeshError("is empty")
    return data


def as_text(data: bytes) -> str:
    """Decode UTF-8 text, with every kind of line end as a line feed and every kind of space as a plain one."""
    return plain_spaces(io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "replace").read())

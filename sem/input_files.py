"""Open and decode the files that users name, and report what is wrong with one in a single message."""

import codecs
import gzip
import io
import math
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, TextIO

from sem.errors import InputError
from sem.text import plain_spaces


class FileError(Exception):
    """An error in a user's file. Its message gives the place and the cause, and `naming` adds the file."""


@contextmanager
def reported_by(make_error: Callable[[str], Exception]) -> Iterator[None]:
    """Replace a `FileError` in the block by the error that `make_error` makes of its message."""
    try:
        yield
    except FileError as error:
        raise make_error(str(error)) from None


def naming(file: Path | str) -> AbstractContextManager[None]:
    """Convert a `FileError` in the block to an `InputError` whose message starts with the file's name."""
    return reported_by(lambda cause: InputError(f"{file}: {cause}"))


@contextmanager
def reading() -> Iterator[None]:
    """Convert the errors of the file system and of gzip in the block to a `FileError`."""
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise FileError(f"cannot be unpacked: it is cut short, damaged or not in gzip format ({error})") from None
    except OSError as error:
        raise FileError(f"cannot be read: {error.strerror}") from None


@contextmanager
def through_library(format_name: str) -> Iterator[None]:
    """Convert exceptions in the block to a `FileError`, since other libraries raise any kind on a damaged file."""
    try:
        yield
    except (FileError, InputError, ImportError):
        raise
    except MemoryError as error:
        raise FileError(f"declares more than fits the memory, so it is damaged or too large ({error})") from None
    except Exception as error:
        detail = " ".join(str(error).split())[:200] or type(error).__name__
        raise FileError(f"is cut short, damaged or not in {format_name} format ({detail})") from None


def is_packed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def format_suffix(path: Path) -> str:
    """Return the suffix that names a file's format, in lower case. In a gzipped file it stands before `.gz`."""
    return (path.with_suffix("") if is_packed(path) else path).suffix.lower()


def or_packed_copy(path: Path) -> Path:
    """Return the path of a file's gzipped copy if only that exists, and otherwise the path itself."""
    packed = Path(f"{path}.gz")
    return packed if not path.exists() and packed.is_file() else path


@contextmanager
def open_bytes(path: Path, max_bytes: float = math.inf, *, unpack: bool = False) -> Iterator[Any]:
    """Yield a binary stream of a file of up to `max_bytes`. With `unpack`, a file that ends in .gz is unpacked."""
    with reading():
        if path.stat().st_size > max_bytes:
            raise FileError(f"the file is larger than the limit of {max_bytes // 10**6:,} MB")
        if not path.is_file():
            raise FileError("cannot be read: it is not a file, but a folder or a device")
        with (gzip.open if unpack and is_packed(path) else open)(path, "rb") as stream:
            yield stream


def decoded(stream: Any) -> TextIO:
    """Decode a binary stream as UTF-8, or as UTF-16 after its byte-order mark, with line feeds for all line ends.

    Bytes that are not text become U+FFFD, which does no harm in a comment.
    """
    is_utf16 = stream.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    stream.seek(0)
    return io.TextIOWrapper(stream, "utf-16" if is_utf16 else "utf-8-sig", "replace")


@contextmanager
def open_text(path: Path, max_bytes: float = math.inf, *, unpack: bool = False) -> Iterator[TextIO]:
    """Yield the `decoded` text of a file that `open_bytes` opens."""
    with open_bytes(path, max_bytes, unpack=unpack) as stream, decoded(stream) as text:
        yield text


def read_bytes(path: Path) -> bytes:
    """Return a file's bytes, unpacked if its name ends in .gz. Refuse an empty file."""
    with open_bytes(path, unpack=True) as stream:
        if not (data := stream.read()):
            raise FileError("is empty")
    return data


def as_text(data: bytes) -> str:
    """Return the `decoded` text of some bytes, with every kind of space as a plain one."""
    return plain_spaces(decoded(io.BytesIO(data)).read())


def read_text(path: Path) -> str:
    """Return the whole text of a file that `read_bytes` accepts."""
    return as_text(read_bytes(path))

"""Open an HDF5 file that sem wrote, or say why that cannot be done."""

import io
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sem.errors import InputError
from sem.output.layout import GRADIENT, PROGRAM

_SIGNATURE = b"\x89HDF\r\n\x1a\n"


@contextmanager
def reading(source: Path | io.BytesIO, label: str) -> Iterator[h5py.File]:
    """Open a file without locking it. A failure to read it becomes an `InputError` that names `label` and the cause."""
    try:
        with h5py.File(source, locking=False) as file:
            yield file
    except (OSError, KeyError, RuntimeError) as error:
        raise InputError(f"{label}: {_why_unreadable(source if isinstance(source, Path) else None, error)}") from None


def expanded(path: str | Path) -> str:
    """Return the path with a leading ~ replaced by the home folder."""
    return os.path.expanduser(path)  # noqa: PTH111 (Path.expanduser raises on a name such as ~backup)


def peek(path: str | Path, *names: str, group: str = "/") -> list[Any]:
    """Return some attributes of a file. Each is None if it is missing, or if the file cannot be read."""
    try:
        with h5py.File(path, locking=False) as file:
            return [plain(file[group].attrs.get(name)) for name in names]
    except (OSError, KeyError, RuntimeError, ValueError):
        return [None] * len(names)


def is_gradient(path: str | Path) -> bool:
    """Return whether a file holds a gradient. The answer is False for a file that cannot be read."""
    return peek(expanded(path), "program", "content") == [PROGRAM, GRADIENT]


def check_version(label: str, attributes: dict[str, Any], newest: int) -> None:
    """Refuse a file whose format version is above `newest`."""
    if attributes["format_version"] > newest:
        raise InputError(
            f"{label}: its format, {attributes['format_version']}, is newer than this version of sem "
            f"reads ({newest}); version {attributes.get('version')} wrote it, so upgrade"
        )


def plain(value: Any) -> Any:
    """Convert a NumPy array or scalar to Python's own lists and numbers, and return any other value as it is."""
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def plain_attributes(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: plain(value) for name, value in attributes.items()}


def _why_unreadable(path: Path | None, error: Exception) -> str:
    if path:
        if not os.path.lexists(path):
            return "there is no such file"
        if path.is_dir():
            return "this is a folder, not a result file"
        try:
            with path.open("rb") as file:
                start = file.read(len(_SIGNATURE))
        except OSError as refusal:
            return f"the file cannot be read: {refusal.strerror}"
        if "locking flag" in str(error):
            return "h5py has it open in this process; close that file, or open it with locking=False"
        if not start:
            return "the file is empty; it was truncated, or its run has only just begun"
        if not _SIGNATURE.startswith(start):
            return "this is not an HDF5 file, so not a result of sem"
        if "truncated" in str(error) or path.stat().st_size < 512:  # too short even for HDF5 to tell
            return f"the file is truncated after {path.stat().st_size:,} bytes; copy it again, or run again"
    return f"the file is damaged: {error.args[-1] if error.args else error}"

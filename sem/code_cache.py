"""A disk cache for Numba's machine code that can only save time.

Numba's own cache raises if its folder is read-only or full, and runs whatever a damaged file holds. Here a file that
cannot be read, fails its checksum or cannot be written only means that the function is compiled.
"""

import hashlib
import os
import pickle
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from sem.filesystem import replacing

CHECKSUM_BYTES = 32


def cache_folder() -> Path | None:
    """Return `NUMBA_CACHE_DIR` if it is set, or the user's cache folder, or None for a user with no home."""
    if chosen := numba.config.CACHE_DIR:  # type: ignore[attr-defined]
        return Path(chosen)
    with suppress(RuntimeError, KeyError):
        if os.path.isabs(folder := platformdirs.user_cache_dir("sem")):  # noqa: PTH117
            return Path(folder)
    return None


class CodeCache(NullCache):
    """One file for each signature of a function, so that processes which compile at once share no index."""

    def __init__(self, folder: Path, name: str) -> None:
        """`name` must change with anything that changes the function's code."""
        self._folder = folder
        self._name = name

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        try:
            content = self._path(signature, context).read_bytes()
        except OSError:
            return None
        checksum, code = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
        if hashlib.sha256(code).digest() != checksum:
            return None
        stored_signature, parts = pickle.loads(code)
        return CompileResult._rebuild(context, *parts) if stored_signature == signature else None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # these are addresses in this process
            return
        code = dumps((signature, result._reduce()))
        path = self._path(signature, result.target_context)
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            with replacing(path) as draft:
                draft.write_bytes(hashlib.sha256(code).digest() + code)

    def _path(self, signature: Any, context: Any) -> Path:
        key = f"{signature} {context.codegen().magic_tuple()}"
        return self._folder / f"{self._name}.{hashlib.sha256(key.encode()).hexdigest()[:16]}.code"

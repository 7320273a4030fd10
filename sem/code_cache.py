"""A disk cache for Numba's machine code, whose failures cost only the time to compile.

Numba's own cache raises if its folder is read-only or full, and runs whatever a damaged file holds. Here a file that
cannot be read, fails its checksum or cannot be written only means that the function is compiled.

Numba has no public way to replace its cache, so all use of its private parts is in this module. If a release changes
them, the error that follows also only means that the function is compiled.
"""

import copy
import hashlib
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import platformdirs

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


def cached_njit(function: Callable[..., Any], name: str, options: dict[str, Any]) -> Any:
    """Apply `numba.njit` with this cache. `name` must change with anything that changes the function's code."""
    dispatcher = numba.njit(**options)(function)
    with suppress(Exception):
        _attach_cache(dispatcher, name)
    return dispatcher


def cached_cfunc(function: Callable[..., Any], name: str, signature: Any, options: dict[str, Any]) -> Any:
    """Do what `numba.cfunc` does, but attach this cache before the function is compiled."""
    with suppress(Exception):
        from numba.core.ccallback import CFunc

        callback = CFunc(function, (signature.args, signature.return_type), locals={}, options=options)
        _attach_cache(callback, name)
        callback.compile()
        return callback
    return numba.cfunc(signature, **options)(function)  # this raises again if the error is in the function itself


def _attach_cache(owner: Any, name: str) -> None:
    """Replace the do-nothing cache that Numba gives every function with a copy that loads and saves our files."""
    if folder := cache_folder():
        files = _CodeFiles(folder, name)
        cache = copy.copy(owner._cache)
        cache.load_overload = _or_none(files.load)
        cache.save_overload = _or_none(files.save)
        owner._cache = cache


def _or_none(action: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `action` so that it returns None if it fails, even if that is because Numba changed its arguments."""

    def attempt(*arguments: Any, **keywords: Any) -> Any:
        with suppress(Exception):
            return action(*arguments, **keywords)
        return None

    return attempt


class _CodeFiles:
    """The cached machine code of one function.

    Each signature has its own file, so processes that compile at the same time share no index.
    """

    def __init__(self, folder: Path, name: str) -> None:
        self._folder = folder
        self._name = name

    def load(self, signature: Any, context: Any) -> Any:
        from numba.core.compiler import CompileResult

        context.refresh()
        content = self._path(signature, context).read_bytes()
        checksum = content[:CHECKSUM_BYTES]
        code = content[CHECKSUM_BYTES:]
        if hashlib.sha256(code).digest() != checksum:
            return None
        stored_signature, parts = pickle.loads(code)
        return CompileResult._rebuild(context, *parts) if stored_signature == signature else None

    def save(self, signature: Any, result: Any) -> None:
        from numba.core.serialize import dumps

        if result.library.has_dynamic_globals:  # these are addresses in this process
            return
        code = dumps((signature, result._reduce()))
        self._folder.mkdir(parents=True, exist_ok=True)
        with replacing(self._path(signature, result.target_context)) as draft:
            draft.write_bytes(hashlib.sha256(code).digest() + code)

    def _path(self, signature: Any, context: Any) -> Path:
        key = f"{signature} {context.codegen().magic_tuple()}"
        return self._folder / f"{self._name}.{hashlib.sha256(key.encode()).hexdigest()[:16]}.code"

"""Where the CUDA skeletons lie, and a Numba cache that cannot return stale code."""

import hashlib
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import llvmlite.binding
import numba
import platformdirs

PACKAGE = Path(__file__).resolve().parent
KERNELS = PACKAGE / "kernels" if (PACKAGE / "kernels").is_dir() else PACKAGE.parent / "kernels"
_cache_setting = threading.Lock()


@cache
def processor_features() -> str:
    """The instruction sets that Numba compiles for, as LLVM lists them."""
    override = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
    return llvmlite.binding.get_host_cpu_features().flatten() if override is None else override


def compiled(function: Callable[..., Any], *, variant: str = "", signature: Any = None, **options: Any) -> Any:
    """`numba.njit`, or `numba.cfunc` if there is a `signature`, with a disk cache.

    Numba notices changes to the function's own file only. So `variant` must spell out all that the code takes from
    other files. Its hash goes into the function's name, which keeps the variants' files and symbols apart.
    """
    source = Path(function.__code__.co_filename).read_text(encoding="utf-8")
    digest = hashlib.sha256(
        "\0".join([source, variant, processor_features(), numba.__version__, repr(options)]).encode()
    )
    function = FunctionType(function.__code__, function.__globals__)
    function.__qualname__ += "_" + digest.hexdigest()[:24]
    options |= {"cache": True, "error_model": "numpy"}
    settings: Any = numba.config
    with _cache_setting:
        chosen = settings.CACHE_DIR
        settings.CACHE_DIR = chosen or platformdirs.user_cache_dir("sem")
        try:
            if signature is not None:
                return numba.cfunc(signature, **options)(function)
            options |= {"nogil": True, "no_cfunc_wrapper": True}
            return numba.njit(**options)(function)
        finally:
            settings.CACHE_DIR = chosen

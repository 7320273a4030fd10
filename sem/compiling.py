"""The location of the CUDA kernel sources, and Numba compilation with a cache that cannot return stale code."""

import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import llvmlite.binding
import numba

from sem.code_cache import cached_cfunc, cached_njit

PACKAGE = Path(__file__).resolve().parent
KERNELS = PACKAGE / "kernels" if (PACKAGE / "kernels").is_dir() else PACKAGE.parent / "kernels"


@cache
def processor_features() -> str:
    """Return the instruction sets that Numba compiles for, as LLVM lists them."""
    override = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
    return llvmlite.binding.get_host_cpu_features().flatten() if override is None else override


def compiled(function: Callable[..., Any], *, variant: str = "", signature: Any = None, **options: Any) -> Any:
    """Apply `numba.njit`, or `numba.cfunc` if there is a `signature`, with a disk cache.

    The cache notices changes to the function's own file only. So `variant` must spell out all that the code takes from
    other files. Its hash goes into the function's name, which keeps the variants' files and symbols apart.
    """
    file = function.__code__.co_filename
    source = Path(file).read_text(encoding="utf-8")
    versions = [sys.version, numba.__version__, llvmlite.__version__]
    digest = hashlib.sha256(repr([file, source, variant, processor_features(), versions, options]).encode())
    function = FunctionType(function.__code__, function.__globals__)
    function.__qualname__ += "_" + digest.hexdigest()[:24]
    options["error_model"] = "numpy"
    name = f"{function.__name__}.{digest.hexdigest()[:24]}"
    if signature is not None:
        return cached_cfunc(function, name, signature, options)
    return cached_njit(function, name, options | {"nogil": True, "no_cfunc_wrapper": True})

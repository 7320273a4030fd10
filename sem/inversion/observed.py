"""Tell what kind of observations were given, and which belong to each shot."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sem.config.schema import Config
from sem.config.values import shown
from sem.errors import InputError
from sem.inversion.observed_files import find_files, from_stream, read_seismograms
from sem.inversion.observed_results import from_array, from_result
from sem.inversion.observed_samples import Samples
from sem.inversion.observed_streams import from_seismograms
from sem.inversion.selection import TraceSelection
from sem.output.opening import expanded
from sem.output.result import Result
from sem.text import listed

Reader = Callable[[TraceSelection], Samples]

_SHOT = "{shot}"


def by_shot(config: Config, observed: Any) -> dict[str, Any]:
    """Return each shot's Result, Stream, array or Path, without reading any. Without shots, the one name is ""."""
    names = config.shot_names
    if isinstance(observed, Mapping):
        if not names:
            raise InputError("the observations are a mapping by shot, but the configuration has no `shots`")
        if missing := [name for name in names if name not in observed]:
            present = listed([repr(key) for key in observed]) or "none"
            raise InputError(f"the observations lack the shots {listed(missing)}; their keys are {present}")
        return {name: _checked(observed[name], name) for name in names}
    if isinstance(observed, str | os.PathLike):
        text = os.fspath(observed)
        if _SHOT in text:
            if not names:
                raise InputError(f"{text}: it has {_SHOT} in it, but the configuration has no `shots`")
            return {name: _checked(text.replace(_SHOT, name), name) for name in names}
        if names:
            named = config.model_copy(update={"output": config.output.model_copy(update={"file": _path(text)})})
            files = {name: named.shot(index).output.file for index, name in enumerate(names)}
            if any(file and file.exists() for file in files.values()) or not find_files(_path(text)):
                return {name: _checked(file, name) for name, file in files.items()}
    if len(names) > 1:
        given = os.fspath(observed) if isinstance(observed, str | os.PathLike) else f"one {type(observed).__name__}"
        raise InputError(
            f"{given} cannot be the observations of all {len(names)} shots. Give the name that `sem run` was given, "
            f"a path with {_SHOT} in it, or in Python a mapping by shot name."
        )
    name = names[0] if names else ""
    return {name: _checked(observed, name)}


def observed_files(config: Config, observed: Any) -> set[Path]:
    """Return all the files that hold the observations of any shot."""
    sources = () if observed is None else by_shot(config, observed).values()
    paths = (source.path if isinstance(source, Result) else source for source in sources)
    return {file for path in paths if isinstance(path, Path) for file in find_files(path)}


def open_reader(source: Any, shot: str) -> Reader:
    """Return the reader for one shot's observations, which are a value of `by_shot`."""
    if isinstance(source, Path):
        if _is_hdf5(source):
            return partial(from_result, Result(source))
        return partial(from_seismograms, read_seismograms(source))
    if isinstance(source, Result):
        return partial(from_result, source)
    if isinstance(source, np.ndarray):
        return partial(from_array, source)
    label = f"the observed stream of shot {shot}" if shot else "the observed stream"
    return partial(from_seismograms, from_stream(source, label))


def _is_hdf5(path: Path) -> bool:
    with suppress(OSError):
        return path.is_file() and (path.suffix == ".h5" or h5py.is_hdf5(path))
    return False


def _path(given: str | os.PathLike[str]) -> Path:
    if "://" in (text := os.fspath(given)):
        raise InputError(f"{text}: observations are read only from files; download them first")
    if not text.strip():
        raise InputError("the path of the observations is empty")
    return Path(expanded(text)).absolute()


def _checked(source: Any, shot: str) -> Any:
    whose = f" of shot {shot}" if shot else ""
    if isinstance(source, str | os.PathLike):
        if not find_files(path := _path(source)):
            cause = "the folder has no files" if path.is_dir() else "there is no such file"
            raise InputError(f"{os.fspath(source)}: {cause}, for the observations{whose}")
        return path
    if isinstance(source, Result | np.ndarray) or isinstance(getattr(source, "traces", None), list):
        return source
    raise InputError(
        f"the observations{whose} must be a path, a Result, an ObsPy Stream or a NumPy array; found {shown(source)}"
    )

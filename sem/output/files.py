"""Create output files without ever losing another one unasked."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import h5py

from sem.config.schema import Config, Table
from sem.errors import InputError, RunError
from sem.output.layout import PROGRAM, snapshot_path


def output_paths(config: Config) -> list[Path]:
    """The result, and then each series of snapshots."""
    path = config.output.file
    if path is None and config.output.snapshots:
        raise config.error(("output", "snapshots"), "they are written beside the result, so give output.file")
    return [path, *(snapshot_path(path, str(series.name)) for series in config.output.snapshots)] if path else []


def check_free(config: Config, overwrite: bool) -> None:
    """Refuse to replace anything but a failed run, unless asked; and never an input."""
    paths = output_paths(config)
    tables = [source.time_function.file for source in config.sources if isinstance(source.time_function, Table)]
    inputs = {path.resolve() for path in {config.mesh.file, config.file, *tables} if path}
    for path in paths:
        if path.resolve() in inputs:
            raise InputError(f"{path}: this is an input of the run; choose another output file")
        if path.is_dir():
            raise InputError(f"{path}: this is a folder; give the name of a file")
        if not path.parent.is_dir():
            raise InputError(f"{path}: the folder {path.parent} does not exist")
        if not os.access(path.parent, os.W_OK):
            raise InputError(f"{path}: the folder {path.parent} cannot be written to")
    status, earlier = _earlier_run(paths[0]) if paths else (None, [])
    for path in paths:
        if path.exists() and not overwrite and not (status == "failed" and path in earlier):
            holds = f"holds a run that is {status}" if status and path == paths[0] else "already exists"
            raise InputError(f"{path} {holds}. Choose another file with -o, or replace it with --overwrite.")


def clear(config: Config, overwrite: bool) -> None:
    """Make room for the run's files. A replaced run's snapshots go with it, or they would pass for the new one's."""
    check_free(config, overwrite)
    paths = output_paths(config)
    for path in paths + (_earlier_run(paths[0])[1] if paths else []):
        path.unlink(missing_ok=True)


def _earlier_run(path: Path) -> tuple[str | None, list[Path]]:
    """The status and the files of the run that `path` holds, if it holds one."""
    with suppress(OSError, ValueError), h5py.File(path, locking=False) as file:
        if str(file.attrs.get("program")) == PROGRAM:
            return file.attrs.get("status"), [
                path,
                *(snapshot_path(path, name) for name in file.attrs.get("snapshots", ())),
            ]
    return None, []


def create(path: Path) -> h5py.File:
    """A new file, unlocked so that others can read it while the run goes on."""
    return h5py.File(path, "x", locking=False)


@contextmanager
def writing(path: Path | None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else str(error)
        raise RunError(f"{path}: writing the output failed: {reason}") from error

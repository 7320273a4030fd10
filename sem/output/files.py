"""Create output files without ever losing another one unasked."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import h5py

from sem.config.schema import Config
from sem.errors import InputError, RunError
from sem.output.layout import PROGRAM, snapshot_path

if sys.platform != "win32":
    import fcntl

RUNS = {"complete": "a finished run", "interrupted": "an interrupted run", "running": "a run that was killed"}


def output_paths(config: Config) -> list[Path]:
    """The result, and then each series of snapshots."""
    path = config.output.file
    if path is None and config.output.snapshots:
        raise config.error(("output", "snapshots"), "they are written beside the result, so give output.file")
    return [path, *(snapshot_path(path, str(series.name)) for series in config.output.snapshots)] if path else []


def keep_inputs(target: Path, inputs: Iterable[Path]) -> None:
    """Refuse to write over one of `inputs`, or over anything but a result in a folder among them."""
    real, taken = target.resolve(), {path.resolve() for path in inputs}
    in_folder = real.parent in taken and os.path.lexists(real) and real.suffix not in (".h5", ".vtkhdf")
    if real in taken or in_folder:
        raise InputError(f"{target}: this is an input of the run; choose another output file")


def check_free(config: Config, overwrite: bool) -> None:
    """Refuse to replace anything but a failed run, unless asked; and never an input."""
    paths = output_paths(config)
    inputs = config.input_files()
    for path in paths:
        keep_inputs(path, inputs)
        try:
            if path.exists() and not path.is_file():
                raise InputError(f"{path}: this is a folder or a device; give the name of a file")
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        if not path.parent.is_dir():
            raise InputError(f"{path}: the folder {path.parent} does not exist")
        if not os.access(path.parent, os.W_OK):
            raise InputError(f"{path}: the folder {path.parent} cannot be written to")
    status, earlier = _earlier_run(paths[0]) if paths else (None, [])
    if status == "running" and _is_being_written(paths[0]):
        raise InputError(f"{paths[0]}: another run is writing it now. Choose another file with -o, or stop that run.")
    for path in paths:
        if path.exists() and not overwrite and not (status == "failed" and path in earlier):
            holds = f"holds {RUNS.get(status, 'a run')}" if status and path == paths[0] else "already exists"
            raise InputError(f"{path} {holds}. Choose another file with -o, or replace it with --overwrite.")


def clear(config: Config, overwrite: bool, needed_bytes: int) -> None:
    """Make room for the run's files. A replaced run's snapshots go with it, or they would pass for the new one's."""
    check_free(config, overwrite)
    paths = output_paths(config)
    if not paths:
        return
    replaced = {path.resolve() for path in paths + _earlier_run(paths[0])[1] if path.is_file()}
    free = shutil.disk_usage(paths[0].resolve().parent).free + sum(path.stat().st_size for path in replaced)
    if needed_bytes > free:
        raise InputError(
            f"{paths[0]}: the output needs {needed_bytes / 1e6:,.0f} MB and the disk has {free / 1e6:,.0f} MB free. "
            "Choose another folder, or longer intervals under output."
        )
    for path in replaced:
        path.unlink()


def _earlier_run(path: Path) -> tuple[str | None, list[Path]]:
    """The status and the files of the run that `path` holds, if it holds one."""
    with suppress(OSError, ValueError), h5py.File(path, locking=False) as file:
        if str(file.attrs.get("program")) == PROGRAM:
            return file.attrs.get("status"), [
                path,
                *(snapshot_path(path, name) for name in file.attrs.get("snapshots", ())),
            ]
    return None, []


@contextmanager
def claim(path: Path | None) -> Iterator[None]:
    """Mark a result as being written. The lock is shared, so readers pass, and it ends with the process."""
    if path is None or sys.platform == "win32":  # where an open file cannot be removed anyway
        yield
        return
    with path.open("rb") as file:
        with suppress(OSError):  # some cluster file systems have no locks
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        yield


def _is_being_written(path: Path) -> bool:
    if sys.platform != "win32":
        with suppress(OSError), path.open("r+b") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
    return False


def create(path: Path) -> h5py.File:
    """A new file, unlocked so that others can read it while the run goes on."""
    return h5py.File(path.resolve(), "x", locking=False)


@contextmanager
def writing(path: Path | None) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, ValueError) as error:  # h5py raises each of these for a failed write
        quoted = re.search(r"errno = (\d+)", str(error))
        number = int(quoted[1]) if quoted else getattr(error, "errno", None)
        if not number and not isinstance(error, OSError):
            raise
        raise RunError(f"{path}: writing the output failed: {os.strerror(number) if number else error}") from error

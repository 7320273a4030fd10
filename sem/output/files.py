"""Create output files without ever losing another one unasked."""

import os
import re
import shutil
import sys
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import h5py
import numpy as np

from sem.arrays import Array
from sem.config.schema import Config
from sem.errors import InputError, RunError
from sem.filesystem import allocate, grants_space, real_path, sync
from sem.output.layout import MANIFEST, PROGRAM, checkpoint_folder, snapshot_path
from sem.output.opening import peek
from sem.text import byte_size

if sys.platform != "win32":
    import fcntl

RUNS = {"complete": "a finished run", "interrupted": "an interrupted run", "running": "a run that was killed"}
CLAIMS = 5
SPARE_BYTES = 2**14


def output_paths(config: Config) -> list[Path]:
    """Return the path of the result, followed by that of each series of snapshots. A run in memory has none."""
    path = config.output.file
    if path is None and config.output.snapshots:
        raise config.error(("output", "snapshots"), "they are written beside the result, so give output.file")
    return [path, *(snapshot_path(path, str(series.name)) for series in config.output.snapshots)] if path else []


def keep_inputs(target: Path, inputs: Iterable[Path]) -> None:
    """Refuse to write over one of `inputs`, or over anything but a result in a folder among them."""
    real = real_path(target)
    taken = set(map(real_path, inputs))
    in_folder = real.parent in taken and os.path.lexists(real) and real.suffix not in (".h5", ".vtkhdf")
    if real in taken or in_folder:
        raise InputError(f"{target}: this is an input of the run; choose another output file")


def follow_links(path: Path) -> Path:
    """Return where output to `path` goes. That need not exist yet, but a link must lead into a folder that does."""
    real = real_path(path)
    if any(map(os.path.islink, (real, *real.parents))):
        raise InputError(f"{path}: its symbolic links form a loop; remove the link, or choose another name")
    if os.path.islink(path) and not os.path.isdir(real.parent):  # noqa: PTH112, PTH114 (pathlib raises on bad names)
        raise InputError(f"{path}: it is a link to {real}, and the folder {real.parent} does not exist")
    return real


def check_parent(path: Path) -> None:
    """Refuse a path whose folder does not exist."""
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist")


def check_writable(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse a path that is among `inputs`, or at which no plain file can be written."""
    keep_inputs(path, inputs)
    real = follow_links(path)
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: this is a folder or a device; give the name of a file")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    check_parent(path)
    if not os.access(real.parent, os.W_OK):
        raise InputError(f"{path}: the folder {real.parent} cannot be written to")


def check_new_file(path: Path, inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuse a path that `check_writable` refuses, and one that is taken unless `overwrite` is set."""
    check_writable(path, inputs)
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists. Choose another file with -o, or replace it with --overwrite.")


def _check_checkpoint_folder(folder: Path) -> None:
    """Refuse a folder that cannot be written, since the run would otherwise fail only at its first checkpoint."""
    real = follow_links(folder)
    exists = os.path.lexists(real)
    if (exists and not real.is_dir()) or not os.access(real if exists else real.parent, os.W_OK):
        raise InputError(
            f"{folder}: the checkpoints go here, and no folder of this name can be written. "
            "Choose another file with -o, or set checkpoint.enabled: false."
        )


def check_room(target: Path, noun: str, needed_bytes: int, near: Path) -> None:
    """Refuse an output that the disk or the quota cannot hold. `near` is an existing path on the target's disk."""
    if needed_bytes > (free := shutil.disk_usage(near).free):
        raise InputError(
            f"{target}: the {noun} needs {byte_size(needed_bytes)}, and the disk has {byte_size(free)} free"
        )
    if not grants_space(near if near.is_dir() else near.parent, needed_bytes + SPARE_BYTES):
        raise InputError(f"{target}: the {noun} needs {byte_size(needed_bytes)}, which the disk or your quota refuses")


def check_free(config: Config, overwrite: bool, claimed: bool = False) -> None:
    """Refuse output paths that are taken, and a run whose result would be empty.

    Without `overwrite`, only a failed run with no checkpoint may be replaced. An input is never replaced. `claimed`
    says that the caller already holds the result's lock.
    """
    paths = output_paths(config)
    if not paths:
        return
    result = paths[0]
    if config.records_nothing and "receivers" not in config.model_fields_set:
        cause = "this run would record nothing; add receivers, or snapshots, peak motion or energy under output"
        raise config.error((), f"{cause}. If it is meant, write receivers: []")
    inputs = config.input_files()
    for path in paths:
        check_writable(path, inputs)
    if len(set(map(real_path, paths))) < len(paths):
        raise InputError(f"{result}: links lead two of this run's files to one place; remove those links")
    if config.checkpoint.enabled:
        _check_checkpoint_folder(checkpoint_folder(result))
    if not claimed:
        with claim(result):
            pass
    status, earlier = earlier_run(result)
    resumable = status and status != "complete" and (checkpoint_folder(result) / MANIFEST).exists()
    for path in paths:
        if path.exists() and not overwrite and (resumable or not (status == "failed" and path in earlier)):
            holds = f"holds {RUNS.get(status, 'a run')}" if status and path == result else "already exists"
            choose = "Go on from its checkpoint with --resume, choose" if resumable else "Choose"
            raise InputError(f"{path} {holds}. {choose} another file with -o, or replace it with --overwrite.")


def remove_checkpoint(result: Path, *others: Path) -> None:
    """Sync the run's files to disk, and then delete its checkpoint. Other files in that folder are left alone."""
    folder = checkpoint_folder(result)
    if os.path.isdir(folder):  # noqa: PTH112 (pathlib raises on a name that is too long)
        sync(*(path for path in (result, *others) if path.exists()))
        for path in [*folder.glob(f"{MANIFEST}*"), *folder.glob("step-*.rank-*.npz")]:
            path.unlink()
        with suppress(OSError):
            folder.rmdir()


def earlier_run(path: Path) -> tuple[str | None, list[Path]]:
    """Return the status and the files of the run that `path` holds, or (None, []) if it holds none."""
    program, status, series = peek(path, "program", "status", "snapshots")
    if program == PROGRAM:
        with suppress(ValueError):  # a damaged file may give a series a name that no file can have
            return status, [path, *(snapshot_path(path, name) for name in series or ())]
    return None, []


@contextmanager
def claim(path: Path | None) -> Iterator[None]:
    """Lock a result, so that no other run writes it or the files beside it. The lock ends with the process."""
    if path is None or sys.platform == "win32":  # where an open file cannot be removed anyway
        yield
        return
    lock = draft_of(path).with_suffix(".lock")
    for _ in range(CLAIMS):
        try:
            file = lock.open("ab")
        except OSError as error:
            raise InputError(f"{path}: no file can be made in {lock.parent}: {error.strerror}") from None
        with file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.02)  # the other process may only be checking that the result is free
                continue
            except OSError:  # some cluster file systems have no locks
                pass
            if os.fstat(file.fileno()).st_nlink:  # else its last holder has just removed it
                try:
                    yield
                finally:
                    lock.unlink(missing_ok=True)
                return
    raise InputError(f"{path}: another run is writing it now. Choose another file with -o, or stop that run.")


def draft_of(path: Path) -> Path:
    """Return the hidden path at which a file is laid out before it gets its own name.

    The draft's name is kept short, since the file's own name may already be as long as the system allows.
    """
    real = real_path(path)
    return real.with_name(f".{real.name[:40]}.{zlib.crc32(os.fsencode(real.name)):08x}.part")


def laid_out_early() -> h5py.h5p.PropDCID:
    """Return HDF5 properties that allocate a dataset at its creation, so that writing to it changes only values."""
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    return properties


def strings(texts: Iterable[str]) -> Array:
    """Return strings that HDF5 accepts. A file's name may hold bytes that are not UTF-8, so those are escaped."""
    return np.array([text.encode(errors="backslashreplace").decode() for text in texts], h5py.string_dtype())


def reserve(file: h5py.File) -> None:
    """Take the file's space on the disk, and a little more for new attributes.

    HDF5 cannot recover from a write that fails, so a full disk must be met here and not there.
    """
    if file.driver == "sec2":
        allocate(file.id.get_vfd_handle(), file.id.get_filesize() + SPARE_BYTES)


def finish(file: h5py.File) -> None:
    """Close a file, and release the spare disk space that `reserve` took."""
    with file:
        file.flush()
        if file.driver == "sec2" and hasattr(os, "posix_fallocate"):
            os.ftruncate(file.id.get_vfd_handle(), file.id.get_filesize())


def reopen(path: Path) -> h5py.File:
    """Open an existing file for writing, and reserve its space on the disk."""
    file = h5py.File(real_path(path), "r+", locking=False)
    try:
        file.flush()  # which cuts off what was spare
        reserve(file)
    except OSError:
        file.close()
        raise
    return file


def create(path: Path) -> h5py.File:
    """Create an HDF5 file. It is not locked, so that others can read it while the run goes on."""
    return h5py.File(real_path(path), "x", locking=False)


@contextmanager
def writing(path: Path | None) -> Iterator[None]:
    """Convert a failed write within the block to a `RunError` that names `path` and the cause."""
    try:
        yield
    except (OSError, RuntimeError, ValueError) as error:  # h5py raises each of these for a failed write
        quoted = re.search(r"errno = (\d+)", str(error))
        number = int(quoted[1]) if quoted else getattr(error, "errno", None)
        if not number and not isinstance(error, OSError):
            raise
        raise RunError(f"{path}: writing the output failed: {os.strerror(number) if number else error}") from error

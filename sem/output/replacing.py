"""Put a new run's files in the place of an old run's.

The new files are first laid out as drafts, at their full size. The old ones go only once the disk has given that space.
"""

import os
import shutil
from pathlib import Path

from sem.config.schema import Config
from sem.errors import InputError
from sem.filesystem import MAX_TRIAL_BYTES, allocate, grants_space, real_path
from sem.output import files
from sem.text import byte_size

OVERHEAD_BYTES = 2**16
"""Each HDF5 file is allowed this much space for its tables and attributes."""


def check_space(configs: list[Config], needed_bytes: int) -> None:
    """Refuse runs whose files do not fit beside those that they replace."""
    runs = [paths for paths in map(files.output_paths, configs) if paths]
    if not runs:
        return
    needed_bytes += OVERHEAD_BYTES * sum(map(len, runs))
    folders = {real_path(path).parent for paths in runs for path in paths}
    disks = {folder.stat().st_dev: folder for folder in folders}  # links may lead to several
    free = sum(shutil.disk_usage(folder).free for folder in disks.values())
    old_bytes = sum(path.stat().st_size for paths in runs for path in _old_files(paths))
    # Where the C library emulates fallocate, as on NFS 3, a trial writes every block. Only old files are worth that.
    trial_bytes = needed_bytes if old_bytes else min(needed_bytes, MAX_TRIAL_BYTES)
    if needed_bytes > free:
        obstacle = f"the disk has {byte_size(free)} free"
    elif len(disks) == 1 and not grants_space(folders.pop(), trial_bytes):
        obstacle = "the disk or your quota does not have that much"
    else:
        return
    message = (
        f"{runs[0][0]}: the output needs {byte_size(needed_bytes)}, with any checkpoints and other shots, and "
        f"{obstacle}. Choose another folder or longer intervals under output, or set checkpoint.enabled: false."
    )
    if old_bytes:
        message += f" The old output was kept. Deleting it yourself would free {byte_size(old_bytes)}."
    raise InputError(message)


def prepare(config: Config, overwrite: bool, needed_bytes: int) -> None:
    """Check that a run may write its files and that they fit. The caller must hold the lock of `files.claim`."""
    files.check_free(config, overwrite, claimed=True)
    discard_drafts(config)  # a killed run may have left some
    check_space([config], needed_bytes)


def discard_drafts(config: Config) -> None:
    for path in files.output_paths(config):
        files.draft_of(path).unlink(missing_ok=True)


def put_in_place(config: Config) -> None:
    """Reserve the space of the drafts, which must be closed, and then give them their names."""
    drafts = {path: draft for path in files.output_paths(config) if (draft := files.draft_of(path)).exists()}
    for draft in drafts.values():
        with draft.open("r+b") as file:
            allocate(file.fileno(), draft.stat().st_size + files.SPARE_BYTES)
    remove_run(config)
    for path, draft in drafts.items():
        draft.replace(real_path(path))


def remove_run(config: Config) -> None:
    """Remove an old run with its checkpoint and all its snapshots, which would otherwise pass for the new run's."""
    if paths := files.output_paths(config):
        old_files = _old_files(paths)
        files.remove_checkpoint(paths[0])
        for path in reversed(old_files):  # the result goes last, as it names the others
            path.unlink()


def _old_files(paths: list[Path]) -> list[Path]:
    """Return the existing files that a run replaces: those at `paths`, and the old result's snapshots."""
    named = paths + files.earlier_run(paths[0])[1]
    return list(dict.fromkeys(real_path(path) for path in named if os.path.isfile(path)))  # noqa: PTH113 (bad names)

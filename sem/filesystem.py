"""Links, disk space and safe replacement, on file systems that may lack some of the usual calls."""

import errno
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_UNSUPPORTED = {errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENODEV, 524}
"""The error numbers of a call that a file system lacks. Linux's network file systems use 524, which has no name."""
MAX_TRIAL_BYTES = 2**24


def real_path(path: Path) -> Path:
    """Follow all links as far as they go. Unlike `Path.resolve`, this does not raise on a loop."""
    return Path(os.path.realpath(path))


def allocate(descriptor: int, size: int) -> bool:
    """Take the disk space for the first `size` bytes of an open file. Return False if the file system cannot do so."""
    if not hasattr(os, "posix_fallocate"):
        return False
    try:
        os.posix_fallocate(descriptor, 0, size)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
        return False
    return True


def grants_space(folder: Path, size: int) -> bool:
    """Return whether `folder` can take `size` more bytes.

    The space is allocated and given back, since a quota does not show in a disk's free space. Where the file system
    cannot allocate, only the first megabytes are tried, by writing them.
    """
    try:
        with tempfile.TemporaryFile(dir=folder) as trial:
            if size and not allocate(trial.fileno(), size):
                trial.write(bytes(min(size, MAX_TRIAL_BYTES)))
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return False
        if error.errno != errno.EFBIG:  # a limit on one file says nothing about several
            raise
    return True


def sync(*paths: Path) -> None:
    """Wait until files or folders would outlast a power cut, as far as the file system can promise that."""
    for path in paths:
        try:
            descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        except OSError as error:
            # Windows opens no folder, and elsewhere one may be writable but not readable.
            closed_folder = error.errno in (errno.EACCES, errno.EPERM, errno.EBADF) and path.is_dir()
            if error.errno not in _UNSUPPORTED and not closed_folder:
                raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, whose file replaces `path` only once it is complete.

    If `path` is a symbolic link, its target is replaced and the link stays.
    """
    real = real_path(path)
    if real.is_symlink():
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), str(path))
    draft = real.with_name(f".sem-{secrets.token_hex(8)}.part")
    try:
        yield draft
        sync(draft)
        draft.replace(real)
    finally:
        if os.path.lexists(draft):
            draft.unlink()

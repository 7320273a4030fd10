"""Put files in place only once all of them are whole."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from sem.errors import InputError
from sem.filesystem import replacing, sync
from sem.output.files import follow_links, keep_inputs, writing
from sem.output.result import Result


def check_replaceable(paths: Iterable[Path], result: Path | None, overwrite: bool) -> None:
    """Refuse to replace the result, its inputs or anything but a plain file; and any file without `overwrite`."""
    taken = [path for path in paths if os.path.lexists(follow_links(path))]
    inputs = _inputs(result) if result and taken else set()
    for path in taken:
        if not path.is_file():
            raise InputError(f"{path} exists and is not a plain file; choose another target with -o")
        if result and path.samefile(result):
            raise InputError(f"{path} is the result itself; choose another target with -o")
        keep_inputs(path, inputs)
        if not overwrite:
            raise InputError(f"{path} already exists. Choose another target with -o, or replace it with --overwrite.")


def _inputs(result: Path) -> set[Path]:
    """Return the input files of a result's run, or none if this version cannot read its configuration."""
    with suppress(InputError, KeyError):
        return Result(result).config.input_files()
    return set()


@contextmanager
def staged(folder: Path, written: list[Path], result: Path | None, overwrite: bool) -> Iterator[Path]:
    """Yield an empty temporary folder. On success, move its files to `folder` and append their paths to `written`."""
    real_folder = follow_links(folder)
    exists = os.path.lexists(real_folder)
    if exists and not real_folder.is_dir():
        raise InputError(f"{folder} is not a folder; choose another target with -o")
    # The temporary folder lies on the target's own file system, so that moving is only renaming.
    nearest = real_folder if exists else real_folder.parent
    try:
        temporary = tempfile.TemporaryDirectory(prefix=".sem-export-", dir=nearest)
    except OSError as error:
        raise InputError(f"the folder {nearest} cannot be written to: {error.strerror}") from None
    with writing(folder), temporary as stage:
        yield Path(stage)
        moves = {file: folder / file.name for file in sorted(Path(stage).iterdir())}
        check_replaceable(moves.values(), result, overwrite)
        real_folder.mkdir(exist_ok=True)
        _move(moves)
        written += moves.values()


def _move(moves: dict[Path, Path]) -> None:
    """Move files to their targets. All that can meet a full disk is done before the first target is replaced."""
    renamed = {}
    with ExitStack() as copies:
        for file, target in moves.items():
            if target.is_symlink():  # it may lead to another file system
                shutil.copyfile(file, copies.enter_context(replacing(target)))
                continue
            if target.exists():
                sync(file)
            renamed[file] = target
    for file, target in renamed.items():
        file.replace(target)

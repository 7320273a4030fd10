"""Write and read a checkpoint's files, which lie in a folder beside the result.

Each rank writes its state to one file, called a piece. Then the manifest, which names the step, replaces the last one
in a single rename. So whenever a run ends, the manifest that is there has all its pieces.

The files are NumPy archives, which carry checksums and fail cleanly on a full disk.
"""

import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from sem.arrays import Array
from sem.errors import InputError
from sem.filesystem import real_path, sync
from sem.output.layout import CHECKPOINT_VERSION, MANIFEST, checkpoint_folder
from sem.output.opening import peek
from sem.version import __version__

VALUES_AT_ONCE = 2**22
Items = dict[str, tuple[Array, Array]]
"""Each named part of the state is a pair of arrays: a key for each item, and the items' values.

A key identifies its item on any rank. An item with a negative key is left out on reading.
"""


@dataclass(frozen=True)
class Manifest:
    """The index of one checkpoint, which names its run, its time step and its number of pieces."""

    run: str
    """The run is identified by a random name, which its other files bear too."""
    step: int
    pieces: int
    arrays: dict[str, Array]
    """These arrays hold the part of the state that belongs to no single rank."""

    @property
    def format_version(self) -> int:
        """Return the version of the format. Only a manifest that was read from a file has one."""
        return int(self.arrays["format_version"])


def _piece(result: Path, run: str, step: int, rank: int) -> Path:
    return checkpoint_folder(result) / f"step-{step}.rank-{rank}.{run}.npz"


def mark(file: h5py.File, run: str) -> None:
    """Tie a new output file to its checkpoints."""
    file.attrs.update(run=run, checkpoint_step=0)


def advance_mark(file: h5py.File, step: int) -> None:
    """Record in an output file that it holds all output up to this step."""
    file.attrs.modify("checkpoint_step", step)
    file.flush()


def read_mark(path: Path) -> tuple[str, int]:
    """Return the run and the checkpoint step that a file is marked with, or ("", 0) if they cannot be read."""
    run, step = peek(path, "run", "checkpoint_step")
    return ("", 0) if None in (run, step) else (run, step)


def _write(path: Path, arrays: Iterable[tuple[str, Array]]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, values in arrays:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, values, allow_pickle=False)
    sync(path)


def write_piece(result: Path, run: str, step: int, rank: int, items: Items) -> None:
    """Write one rank's state. It is stored in slabs, so that reading it needs little memory."""

    def slabs() -> Iterator[tuple[str, Array]]:
        for name, (keys, values) in items.items():
            if not values.size:
                continue
            size = max(1, VALUES_AT_ONCE // values[0].size)
            for start in range(0, len(keys), size):
                yield f"{name}/{start}/keys", keys[start : start + size]
                yield f"{name}/{start}/values", np.ascontiguousarray(values[start : start + size])

    real_path(checkpoint_folder(result)).mkdir(exist_ok=True)
    _write(_piece(result, run, step, rank), slabs())


def write_manifest(result: Path, manifest: Manifest) -> None:
    """Complete a checkpoint, and delete the pieces of earlier steps. Every rank's piece must be written by now."""
    folder = checkpoint_folder(result)
    facts = {
        "format_version": CHECKPOINT_VERSION,
        "version": __version__,
        "run": manifest.run,
        "step": manifest.step,
        "pieces": manifest.pieces,
    }
    draft = folder / f"{MANIFEST}.part"
    arrays = {name: np.array(value) for name, value in facts.items()} | manifest.arrays
    _write(draft, arrays.items())
    sync(folder, folder.parent)
    draft.replace(folder / MANIFEST)
    sync(folder)
    for path in folder.glob("step-*.rank-*.npz"):
        if int(path.name.partition(".")[0].removeprefix("step-")) < manifest.step:
            path.unlink()


def read_manifest(result: Path) -> Manifest | None:
    """Return the manifest of a result's checkpoint, or None if it has none. Check that every piece opens."""
    if not (path := checkpoint_folder(result) / MANIFEST).exists():
        return None
    with _opened(path) as archive:
        if (version := archive["format_version"]) > CHECKPOINT_VERSION:
            raise InputError(f"{path}: it has format {version}, from sem {archive['version']}; upgrade to resume it")
        manifest = Manifest(str(archive["run"]), int(archive["step"]), int(archive["pieces"]), dict(archive))
    for rank in range(manifest.pieces):
        with _opened(_piece(result, manifest.run, manifest.step, rank)):
            pass
    return manifest


def read_pieces(result: Path, manifest: Manifest, items: Items) -> None:
    """Fill in the values of `items` in place, from whichever pieces hold their keys."""
    for name, (keys, values) in items.items():
        if not values.size:
            continue
        order = np.argsort(keys, axis=None, kind="stable")
        sorted_keys = keys.ravel()[order]
        for rank in range(manifest.pieces):
            with _opened(_piece(result, manifest.run, manifest.step, rank)) as archive:
                for slab in {entry.rpartition("/")[0] for entry in archive if entry.startswith(f"{name}/")}:
                    stored_keys = archive[f"{slab}/keys"]
                    places = np.searchsorted(sorted_keys, stored_keys).clip(max=len(sorted_keys) - 1)
                    if (matched := (sorted_keys[places] == stored_keys) & (stored_keys >= 0)).any():
                        values[np.unravel_index(order[places[matched]], keys.shape)] = archive[f"{slab}/values"][
                            matched
                        ]


@contextmanager
def _opened(path: Path) -> Iterator[Mapping[str, Array]]:
    try:
        with path.open("rb") as file:
            yield np.lib.npyio.NpzFile(file)
    except (OSError, KeyError, ValueError, EOFError, zipfile.BadZipFile):
        cause = "is damaged" if path.exists() else "is missing"
        raise InputError(f"{path} {cause}, so the run cannot be resumed. Start it again with --overwrite.") from None

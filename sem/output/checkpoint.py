"""A checkpoint's files, in a folder beside the result.

Each rank writes a piece. Then the manifest, which names the step, replaces the last one in a single rename. So whenever
a run ends, the manifest that is there has all its pieces.

They are NumPy archives, which carry checksums and fail cleanly on a full disk.
"""

import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from sem.arrays import Array
from sem.errors import InputError
from sem.filesystem import real_path, sync
from sem.output.layout import CHECKPOINT_VERSION, MANIFEST, checkpoint_folder
from sem.version import __version__

VALUES_AT_ONCE = 2**22
Items = dict[str, tuple[Array, Array]]
"""By name: a key for each item, negative for one that is to be left out, and the items' values."""


@dataclass(frozen=True)
class Manifest:
    run: str
    """A random name, which the run's other files bear too."""
    step: int
    pieces: int
    arrays: dict[str, Array]
    """All that belongs to no rank."""

    @property
    def format_version(self) -> int:
        """Of one that was read."""
        return int(self.arrays["format_version"])


def _piece(result: Path, run: str, step: int, rank: int) -> Path:
    return checkpoint_folder(result) / f"step-{step}.rank-{rank}.{run}.npz"


def mark(file: h5py.File, run: str) -> None:
    """Tie a new output file to its checkpoints."""
    file.attrs.update(run=run, checkpoint_step=0)


def advance_mark(file: h5py.File, step: int) -> None:
    """Once the file holds all output up to this step."""
    file.attrs.modify("checkpoint_step", step)
    file.flush()


def read_mark(path: Path) -> tuple[str, int]:
    with suppress(OSError, KeyError), h5py.File(path, locking=False) as file:
        return file.attrs["run"], file.attrs["checkpoint_step"]
    return "", 0


def _write(path: Path, arrays: Iterable[tuple[str, Array]]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, values in arrays:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, values, allow_pickle=False)
    sync(path)


def write_piece(result: Path, run: str, step: int, rank: int, items: Items) -> None:
    """In slabs, so that reading it needs little memory."""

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
    """Every rank's piece must be written by now."""
    folder = checkpoint_folder(result)
    facts = {
        "format_version": CHECKPOINT_VERSION,
        "version": __version__,
        "run": manifest.run,
        "step": manifest.step,
        "pieces": manifest.pieces,
    }
    _write(draft := folder / f"{MANIFEST}.part", ({k: np.array(v) for k, v in facts.items()} | manifest.arrays).items())
    sync(folder, folder.parent)
    draft.replace(folder / MANIFEST)
    sync(folder)
    for path in folder.glob("step-*.rank-*.npz"):
        if int(path.name.partition(".")[0].removeprefix("step-")) < manifest.step:
            path.unlink()


def read_manifest(result: Path) -> Manifest | None:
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
    """Fill in the values, from whichever pieces hold their keys."""
    for name, (keys, values) in items.items():
        if not values.size:
            continue
        order = np.argsort(keys, axis=None, kind="stable")
        ordered = keys.ravel()[order]
        for rank in range(manifest.pieces):
            with _opened(_piece(result, manifest.run, manifest.step, rank)) as archive:
                for slab in {entry.rpartition("/")[0] for entry in archive if entry.startswith(f"{name}/")}:
                    stored = archive[f"{slab}/keys"]
                    places = np.searchsorted(ordered, stored).clip(max=len(ordered) - 1)
                    if (found := (ordered[places] == stored) & (stored >= 0)).any():
                        values[np.unravel_index(order[places[found]], keys.shape)] = archive[f"{slab}/values"][found]


@contextmanager
def _opened(path: Path) -> Iterator[Mapping[str, Array]]:
    try:
        with path.open("rb") as file:
            yield np.lib.npyio.NpzFile(file)
    except (OSError, KeyError, ValueError, EOFError, zipfile.BadZipFile):
        cause = "is damaged" if path.exists() else "is missing"
        raise InputError(f"{path} {cause}, so the run cannot be resumed. Start it again with --overwrite.") from None

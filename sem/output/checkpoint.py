"""A checkpoint's files, in a folder beside the result.

Each rank writes a piece. Then the manifest, which names the step, replaces the last one in a single rename. So whenever
a run ends, the manifest that is there has all its pieces.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from sem.arrays import Array
from sem.errors import InputError
from sem.output import files
from sem.output.layout import CHECKPOINT_VERSION, PROGRAM, checkpoint_folder
from sem.version import __version__

MANIFEST = "manifest.h5"
ITEMS_AT_ONCE = 2**19
Items = Mapping[str, tuple[Array, Array]]
"""By name: a key for each item, negative for one that is to be left out, and the items' values."""


@dataclass(frozen=True)
class Manifest:
    step: int
    pieces: int
    arrays: dict[str, Array]
    """All that belongs to no rank."""


def _piece(result: Path, step: int, rank: int) -> Path:
    return checkpoint_folder(result) / f"step-{step}.rank-{rank}.h5"


def _slabs(keys: Array) -> list[slice]:
    size = max(1, ITEMS_AT_ONCE // (1 if keys.ndim == 1 else 256 * keys.shape[1]))
    return [slice(start, start + size) for start in range(0, len(keys), size)]


def write_piece(result: Path, step: int, rank: int, items: Items) -> None:
    path = _piece(result, step, rank)
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w", locking=False) as file:
        for name, (keys, values) in items.items():
            datasets = [
                file.create_dataset(f"{name}/{n}", a.shape, a.dtype) for n, a in (("keys", keys), ("values", values))
            ]
            for slab in _slabs(keys):
                datasets[0][slab], datasets[1][slab] = keys[slab], np.ascontiguousarray(values[slab])
    files.sync(path)


def write_manifest(result: Path, manifest: Manifest) -> None:
    """Every rank's piece must be written by now."""
    folder = checkpoint_folder(result)
    draft = folder / f"{MANIFEST}.part"
    with h5py.File(draft, "w", locking=False) as file:
        file.attrs.update(program=PROGRAM, version=__version__, format_version=CHECKPOINT_VERSION)
        file.attrs.update(step=manifest.step, pieces=manifest.pieces)
        for name, values in manifest.arrays.items():
            file[name] = values
    files.sync(draft, folder, folder.parent)
    draft.replace(folder / MANIFEST)
    files.sync(folder)
    for path in folder.glob("step-*.rank-*.h5"):
        if int(path.name.partition(".")[0].removeprefix("step-")) < manifest.step:
            path.unlink()


def read_manifest(result: Path) -> Manifest | None:
    if not (path := checkpoint_folder(result) / MANIFEST).exists():
        return None
    with _opened(path) as file:
        if (version := file.attrs["format_version"]) > CHECKPOINT_VERSION:
            raise InputError(f"{path}: it has format {version}, from sem {file.attrs['version']}; upgrade to resume it")
        names: list[str] = []
        file.visit(names.append)
        arrays = {name: file[name][()] for name in names if isinstance(file[name], h5py.Dataset)}
        manifest = Manifest(int(file.attrs["step"]), int(file.attrs["pieces"]), arrays)
    for rank in range(manifest.pieces):
        with _opened(_piece(result, manifest.step, rank)):
            pass
    return manifest


def read_pieces(result: Path, manifest: Manifest, items: Items) -> None:
    """Fill in the values, from whichever pieces hold their keys."""
    for name, (keys, values) in items.items():
        order = np.argsort(keys, axis=None, kind="stable")
        ordered = keys.ravel()[order]
        for rank in range(manifest.pieces):
            with _opened(_piece(result, manifest.step, rank)) as file:
                for slab in _slabs(file[f"{name}/keys"]) if name in file else ():
                    stored = file[f"{name}/keys"][slab]
                    places = np.searchsorted(ordered, stored).clip(max=len(ordered) - 1)
                    if (found := (ordered[places] == stored) & (stored >= 0)).any():
                        values[np.unravel_index(order[places[found]], keys.shape)] = file[f"{name}/values"][slab][found]


@contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, locking=False) as file:
            yield file
    except (OSError, KeyError):
        cause = "is damaged" if path.exists() else "is missing"
        raise InputError(f"{path} {cause}, so the run cannot be resumed. Start it again with --overwrite.") from None

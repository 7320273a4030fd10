"""Choose the reader for a velocity model from its configuration."""

from dataclasses import replace
from pathlib import Path

from sem.config.models import InMemory, VelocityModel
from sem.input_files import FileError, format_suffix, is_packed, naming, open_bytes, or_packed_copy, reading
from sem.io.gridded import containers
from sem.io.models.contents import ModelContents
from sem.io.models.extras import require_ignorable
from sem.io.models.layered import read_nd, read_tvel
from sem.io.models.placing import place
from sem.io.models.tomography import read_tomography
from sem.io.models.variables import interpret

TEXTS = {"tomography": read_tomography, "nd": read_nd, "tvel": read_tvel}
CONTAINERS = {
    "netcdf": containers.open_netcdf,
    "hdf5": containers.open_hdf5,
    "numpy": containers.open_numpy,
}
SUFFIXES = {
    **dict.fromkeys([".nc", ".nc3", ".nc4", ".netcdf", ".cdf", ".grd"], "netcdf"),
    **dict.fromkeys([".h5", ".hdf5", ".hdf", ".he5"], "hdf5"),
    **dict.fromkeys([".npz", ".npy"], "numpy"),
    ".xyz": "tomography",
    ".nd": "nd",
    ".tvel": "tvel",
}


def read_contents(settings: VelocityModel, on_earth: bool = False) -> ModelContents:
    """Read a model from its file or its arrays. `on_earth` says whether the run has a geography.

    Bad input raises a `FileError`, to which the caller adds the model's name.
    """
    if settings.arrays:
        arrays = {key: _array(given) for key, given in settings.arrays if given}
        return interpret(containers.Container(arrays), settings, on_earth)
    assert settings.file
    path = _existing(settings.file)
    known = settings.format or SUFFIXES.get(format_suffix(path))
    if known in CONTAINERS:
        if is_packed(path):
            raise FileError("only text files are read while packed; unpack it first")
        return interpret(CONTAINERS[known](path), settings, on_earth)
    for key in "variables", "axes", "extent":
        if getattr(settings, key):
            raise FileError(f"the key `{key}` has no meaning for a {known or 'tomography'} file; leave it out")
    try:
        contents = TEXTS[known or "tomography"](path)
    except FileError as mistake:
        if known:
            raise
        raise FileError(f"{mistake} (it was read as a SPECFEM tomography file; `format` chooses another)") from None
    contents = _without(contents, settings.ignore or ())
    return place(contents, containers.Container({}), {}, settings, on_earth) if settings.crs else contents


def _without(contents: ModelContents, ignored: tuple[str, ...]) -> ModelContents:
    """Return a text file's contents without the columns that the key `ignore` lists."""
    require_ignorable(ignored, [*contents.properties, *contents.unused], "columns")
    return replace(
        contents,
        properties={key: stored for key, stored in contents.properties.items() if key not in ignored},
        unused=tuple(name for name in contents.unused if name not in ignored),
    )


def _existing(path: Path) -> Path:
    """Return the path of the file, or else of its gzipped copy, and refuse one that cannot be read."""
    with reading(), open_bytes(path := or_packed_copy(path)):
        return path


def _array(given: Path | InMemory) -> containers.Variable:
    if isinstance(given, InMemory):
        return containers.in_memory(given.value)
    with naming(given):
        return containers.numpy_variable(_existing(given))

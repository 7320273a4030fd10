"""Choose the reader for a velocity model from its configuration."""

from dataclasses import replace
from pathlib import Path

from sem.config.models import InMemory, VelocityModel
from sem.io import containers
from sem.io.files import MeshError, is_packed, naming
from sem.io.models.contents import ModelContents
from sem.io.models.gridded import interpret
from sem.io.models.layered import read_nd, read_tvel
from sem.io.models.placing import place
from sem.io.models.tomography import read_tomography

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

    Bad input raises a `MeshError`, to which the caller adds the model's name.
    """
    if settings.arrays:
        arrays = {key: _array(given) for key, given in settings.arrays if given}
        return interpret(containers.Container(arrays), settings, on_earth)
    assert settings.file
    path = _existing(settings.file)
    known = settings.format or SUFFIXES.get((path.with_suffix("") if is_packed(path) else path).suffix.lower())
    if known in CONTAINERS:
        if is_packed(path):
            raise MeshError("only text files are read while packed; unpack it first")
        return interpret(CONTAINERS[known](path), settings, on_earth)
    for key in "variables", "axes", "extent":
        if getattr(settings, key):
            raise MeshError(f"the key `{key}` has no meaning for a {known or 'tomography'} file; leave it out")
    try:
        contents = TEXTS[known or "tomography"](path)
    except MeshError as mistake:
        if known:
            raise
        raise MeshError(f"{mistake} (it was read as a SPECFEM tomography file; `format` chooses another)") from None
    contents = _without(contents, settings.ignore or ())
    return place(contents, containers.Container({}), {}, settings, on_earth) if settings.crs else contents


def _without(contents: ModelContents, ignored: tuple[str, ...]) -> ModelContents:
    """Return a text file's contents without the columns that the key `ignore` lists."""
    columns = [*contents.properties, *contents.unused]
    for name in ignored:
        if name not in columns:
            raise MeshError(f"{name!r}, which `ignore` lists, is not among its columns ({', '.join(columns)})")
    return replace(
        contents,
        properties={key: stored for key, stored in contents.properties.items() if key not in ignored},
        unused=tuple(name for name in contents.unused if name not in ignored),
    )


def _existing(path: Path) -> Path:
    """Return the path of the file, or else of its gzipped copy, and refuse one that cannot be read."""
    try:
        packed = Path(f"{path}.gz")
        path = packed if not path.exists() and packed.is_file() else path
        if path.exists() and not path.is_file():
            raise MeshError("this is a folder or a device; give the name of a file")
        path.open("rb").close()
    except OSError as error:
        raise MeshError(f"cannot be read: {error.strerror}") from None
    return path


def _array(given: Path | InMemory) -> containers.Variable:
    if isinstance(given, InMemory):
        return containers.in_memory(given.value)
    with naming(given):
        return containers.numpy_variable(_existing(given))

"""Load a YAML file or a mapping as a checked configuration with absolute paths."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from sem.config import limits
from sem.config.document import parse_document
from sem.config.dumping import dump_config
from sem.config.overrides import apply_override
from sem.config.places import Place, Places
from sem.config.schema import Config, Section
from sem.config.text import read_text
from sem.config.values import InvalidValueError, shown
from sem.errors import InputError

__all__ = ["change_config", "dump_config", "is_config_file", "load_config"]


def load_config(source: str | Path | Mapping[str, Any] | Config, overrides: Sequence[str] = ()) -> Config:
    """Check a YAML file, a mapping or a configuration, after changes such as "solver.device=cpu"."""
    default_output = None
    if isinstance(overrides, str | Mapping):
        raise InputError('overrides is a list of texts, such as ["time.end=5"]')
    if isinstance(source, Config):
        content = _plain(source)
        places = dataclasses.replace(source._places, folder=None)
        if "receivers" not in source.model_fields_set:  # an empty list would confirm that there are none
            del content["receivers"]
    elif isinstance(source, Mapping):
        content = _plain(source)
        places = Places()
    elif isinstance(source, str | os.PathLike):
        path = _expand_home(Path(source))
        content, places = _read(path)
        default_output = _absolute(path, None).with_suffix(".h5")
    else:
        raise InputError(f"expected the path of a YAML file, a mapping or a Config; found {shown(source)}")
    for override in overrides:
        content, changed = apply_override(content, override)
        places = dataclasses.replace(places, overridden=(*places.overridden, changed))
    try:
        config = Config.model_validate(content)
    except ValidationError as error:
        raise places.error(*_first_error(error)) from None
    config._places = places
    return _with_absolute_paths(config, default_output)


def is_config_file(path: str | Path) -> bool:
    """Return whether a file's suffix is that of a configuration, for commands that also take other kinds of file."""
    return Path(path).suffix.lower() in (".yaml", ".yml", ".json")


def change_config(config: Config, sections: Mapping[str, Any]) -> Config:
    """Return a checked copy with whole `sections` replaced. The other sections stay the same objects."""
    changed = load_config({**vars(config), **sections})
    return changed.model_copy(update={name: value for name, value in vars(config).items() if name not in sections})


def _read(path: Path) -> tuple[Any, Places]:
    def complain(line: int, place: Place, cause: str) -> InputError:
        return Places(str(path), lines={place: line}).error(place, cause)

    content, lines = parse_document(read_text(path, limits.FILE_BYTES), complain)
    if content is None:
        raise InputError(f"{path}: the file is empty")
    return content, Places(str(path), path.parent, lines)


def _plain(value: Any, depth: int = 0) -> Any:
    """Convert a Python caller's sections, tuples and arrays to the dicts and lists that a file would give."""
    if depth > limits.NESTING:
        raise InputError(f"the configuration is nested deeper than the limit of {limits.NESTING} levels")
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, Section):
        value = vars(value)
    if isinstance(value, Mapping):
        # A model's arrays are too large to become lists.
        return {str(key): entry if key == "arrays" else _plain(entry, depth + 1) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry, depth + 1) for entry in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _first_error(error: ValidationError) -> tuple[Place, str]:
    """Return the place and the cause of the one validation error that the user is shown."""
    # A key that is missing in one place is often misspelt or misplaced in another, which is the better thing to say.
    first = min(error.errors(include_url=False), key=lambda entry: entry["type"] == "missing")
    place = tuple(key for key in first["loc"] if key != "[key]")
    mistake = first.get("ctx", {}).get("error")
    if isinstance(mistake, InvalidValueError):
        return place + mistake.place, str(mistake)
    if first["type"] == "missing":
        return place[:-1], f"the key '{place[-1]}' is missing"
    expected = {
        "tuple_type": "a list, in [brackets] or with a dash before each entry",
        "dict_type": "keys with values",
    }.get(first["type"])
    return place, f"expected {expected}; found {shown(first['input'])}" if expected else first["msg"]


def _expand_home(path: Path) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises on a name such as ~backup)


def _absolute(path: Path, folder: Path | None) -> Path:
    # Links are not followed: a file's own name tells its format, and names the default output.
    return ((folder or Path()) / _expand_home(path)).absolute()


def _with_absolute_paths(config: Config, default_output: Path | None) -> Config:
    """Make every path absolute, and fill in the default output file.

    A path in the YAML file is relative to that file's folder. Any other is relative to the working directory.
    """

    def anchored(value: Any, place: Place) -> Any:
        if isinstance(value, Path):
            return _absolute(value, None if config._places.is_overridden(place) else config._places.folder)
        if isinstance(value, tuple) and value and isinstance(value[0], Section):
            return tuple(anchored(entry, (*place, index)) for index, entry in enumerate(value))
        if not isinstance(value, Section):
            return value
        nested = ((key, entry) for key, entry in vars(value).items() if isinstance(entry, Path | Section | tuple))
        changes = {key: new for key, entry in nested if (new := anchored(entry, (*place, key))) is not entry}
        return value.model_copy(update=changes) if changes else value

    config = anchored(config, ())
    if config.output.file is None and default_output:
        return config.model_copy(update={"output": config.output.model_copy(update={"file": default_output})})
    return config


def with_values(config: Config, section: str, **values: Any) -> Config:
    """Return a copy of the configuration with some values of one section replaced, without validating them."""
    return config.model_copy(update={section: getattr(config, section).model_copy(update=values)})

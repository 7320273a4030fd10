"""Write a configuration as YAML text. The YAML library is not used, as it takes seconds for thousands of receivers."""

import re
from collections.abc import Iterator
from typing import Any

from sem.config.document import NULLS
from sem.config.inversion import Inversion
from sem.config.schema import Config
from sem.config.values import TRUTH


def dump_config(config: Config) -> str:
    """Return YAML text with the defaults filled in, which loads back to an equal configuration."""
    unused = {"sources" if config.shots else "shots"}
    if config.gradient == Inversion():
        unused.add("gradient")
    entries = config.model_dump(exclude_none=True, exclude=unused, warnings=False)
    return "\n".join(block_lines(entries, "")) + "\n"


def block_lines(entries: dict[str, Any], indent: str) -> Iterator[str]:
    """Yield the YAML lines of a mapping. Top-level sections and lists of sections are blocks; the rest is inline."""
    for key, value in entries.items():
        if isinstance(value, dict) and value and not indent:
            yield f"{key}:"
            yield from block_lines(value, "  ")
        elif isinstance(value, tuple | list) and value and isinstance(value[0], dict):
            yield f"{indent}{key}:"
            yield from (f"{indent}  - {inline(entry)}" for entry in value)
        else:
            yield f"{indent}{inline(key)}: {inline(value)}"


def inline(value: Any) -> str:
    """Write a value as YAML on one line."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return str(value)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{inline(key)}: {inline(entry)}" for key, entry in value.items()) + "}"
    if isinstance(value, tuple | list):
        return "[" + ", ".join(map(inline, value)) + "]"
    text = str(value)
    if re.fullmatch(r"[A-Za-z_/][\w./-]*", text, re.ASCII) and text not in NULLS and text.lower() not in TRUTH:
        return text
    return '"' + "".join(map(_escaped, text)) + '"'


def _escaped(character: str) -> str:
    if character in '"\\':
        return "\\" + character
    return character if character.isprintable() else f"\\U{ord(character):08x}"

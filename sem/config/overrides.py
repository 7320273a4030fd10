"""Changes to a configuration from the command line, such as sources.0.position=[1,2,3]."""

import re
from typing import Any

from sem.config import limits
from sem.config.document import parse_document
from sem.config.places import Place, spell
from sem.config.values import shown
from sem.errors import InputError


def apply_override(content: Any, override: str) -> tuple[Any, Place]:
    """Return a changed copy of `content`, and the outermost place that the override replaced or made."""
    path, equals, text = override.partition("=")
    keys = re.sub(r"\[([0-9]+)\]", r".\1", path.strip()).split(".")
    if not equals or not all(keys) or len(keys) > limits.NESTING:
        raise InputError(f"--set {override}: expected KEY=VALUE, such as solver.device=cpu")
    if not text.strip():  # as an unset shell variable leaves it
        raise InputError(f"--set {path}: the value is missing; to unset an optional key, write null")
    value, _ = parse_document(text, lambda line, place, cause: InputError(f"--set {path}: {cause}"))

    def replace(old: Any, place: Place) -> tuple[Any, Place]:
        # Copy on the way down, since YAML aliases share their parts.
        if len(place) == len(keys):
            return value, place
        key = keys[len(place)]
        is_index = re.fullmatch(r"[0-9]{1,9}", key) is not None
        if old is None:
            # Face groups may be named by numbers; anywhere else a number counts along a list.
            new, inner = replace([] if is_index and place != ("boundaries",) else {}, place)
            return new, place or inner
        if isinstance(old, dict):
            new, changed = replace(old.get(key), (*place, key))
            return {**old, key: new}, changed
        if not isinstance(old, list):
            raise InputError(f"--set {path}: {spell(place)} is {shown(old)}, which has no part '{key}'")
        if not is_index or int(key) > len(old):
            raise InputError(
                f"--set {path}: {spell(place)} is {shown(old)}, so '{key}' must be an index from 0 to {len(old)} "
                "(the last adds an entry)"
            )
        index = int(key)
        new, changed = replace(old[index] if index < len(old) else None, (*place, index))
        return [*old[:index], new, *old[index + 1 :]], changed

    return replace(content, ())

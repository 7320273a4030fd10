"""Where each part of a configuration came from, for messages and for relative paths."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sem.errors import InputError

Place = tuple[str | int, ...]
"""The keys and list indices that lead to one value of a configuration, such as ("sources", 0, "position")."""


def spell(place: Place) -> str:
    """Write a place as users read it, such as sources[0].position."""
    parts = (f"[{key}]" if isinstance(key, int) else f".{key if key.isprintable() else repr(key):.60}" for key in place)
    return "".join(parts).removeprefix(".")


@dataclass(frozen=True)
class Places:
    """All instances compare equal, so that equal configurations from different files do too."""

    label: str = field(default="", compare=False)
    folder: Path | None = field(default=None, compare=False)
    lines: Mapping[Place, int] = field(default_factory=dict, compare=False, repr=False)
    overridden: tuple[Place, ...] = field(default=(), compare=False)
    moved: Mapping[Place, Place] = field(default_factory=dict, compare=False, repr=False)
    """For a configuration that was derived from `shots`, the place in the file of each part that was moved."""

    def as_written(self, place: Place) -> Place:
        """Return where `place` stands in the file, which differs for the parts that were `moved`."""
        return next((self.moved[place[:n]] + place[n:] for n in (1, 2) if place[:n] in self.moved), place)

    def is_overridden(self, place: Place) -> bool:
        """Return whether `--set` gave the value at `place`, or a section that holds it."""
        return any(place[: len(changed)] == changed for changed in self.overridden)

    def line(self, place: Place) -> int | None:
        """Return the line number of `place`, or else of the nearest section around it that the file holds."""
        return next((self.lines[place[:n]] for n in range(len(place), -1, -1) if place[:n] in self.lines), None)

    def error(self, place: Place, cause: str) -> InputError:
        """Return an error that names the file, the line and the key at `place`, or the override that set it."""
        if self.is_overridden(place := self.as_written(place)):
            return InputError(f"--set {spell(place)}: {cause}")
        line = self.line(place)
        parts = [self.label, f"line {line}" if line else "", spell(place)]
        # The mistake may lie in how the file's value and an override go together.
        section = place[:-1] or place
        nearby = [spell(changed) for changed in self.overridden if section and changed[: len(section)] == section]
        note = f" (with --set {', '.join(nearby)})" if nearby else ""
        return InputError(f"{', '.join(filter(None, parts)) or 'configuration'}{note}: {cause}")

"""The parsing of YAML text into dicts, lists and strings, with the line number of each.

This works on the parser's events. That keeps scalars as they were typed, and lets the limits act before anything
large is built.
"""

from collections.abc import Callable, Iterator
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from sem.config import limits
from sem.config.places import Place
from sem.errors import InputError
from sem.text import plain_spaces

NULLS = frozenset(("", "~", "null", "Null", "NULL"))

Complaint = Callable[[int, Place, str], InputError]


def parse_document(text: str, complain: Complaint) -> tuple[Any, dict[Place, int]]:
    """Return the content of one YAML document (None if it is empty), and the line number of each place in it.

    `complain` makes the error to raise, from a line number, a place and a cause.
    """
    builder = _Builder(_events(text, complain), complain)
    return builder.document(), builder.lines


def _events(text: str, complain: Complaint) -> Iterator[Any]:
    """Yield the YAML parser's events, and convert its errors into messages for the user."""
    # Text that is pasted from a web page has no-break spaces, which YAML would take for letters.
    plain = plain_spaces(text)
    line = 0
    try:
        for event in YAML(typ="safe", pure=True).parse(plain):
            line = event.end_mark.line
            if isinstance(event, events.ScalarEvent):
                # Inside a value they stay, since the name of a file may hold them.
                start = plain.find(event.value, event.start_mark.index, event.end_mark.index)
                if start >= 0:
                    event.value = text[start : start + len(event.value)]
            yield event
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise complain(line, (), f"the character U+{error.character:04X} is not allowed; use UTF-8 text") from None
    except MarkedYAMLError as error:
        raise complain(error.problem_mark.line + 1, (), _syntax_cause(error)) from None
    except (AssertionError, ValueError, OverflowError):
        # The library lets these through for unknown %YAML versions and for escapes beyond Unicode.
        raise complain(line + 1, (), "not valid YAML: a directive or an escape here or just below is wrong") from None


def _syntax_cause(error: MarkedYAMLError) -> str:
    problem = str(error.problem)
    if "'\\t'" in problem:
        return "not valid YAML: found a tab; use spaces"
    if "mapping values are not allowed" in problem:
        return "not valid YAML: a key cannot start here; check the indentation, and the colon on the line above"
    context = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
    hint = "; check the indentation" if "<block" in problem else ""
    if "escape" in problem or "hexdecimal" in problem:
        hint = "; put text with backslashes in single quotes"
    return f"not valid YAML: {problem}{context}{hint}"


class _Builder:
    def __init__(self, stream: Iterator[Any], complain: Complaint) -> None:
        self.stream = stream
        self.complain = complain
        self.lines: dict[Place, int] = {}
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.count = 0  # the number of values so far, as if aliases were written out

    def document(self) -> Any:
        content = None
        for event in self.stream:
            if isinstance(event, events.DocumentStartEvent):
                if content is None:
                    content = self._value(next(self.stream), ())
                elif getattr(next(self.stream), "value", None) != "":
                    raise self._error(event, (), "a second YAML document starts here; a configuration is one document")
        return content

    def _error(self, event: Any, place: Place, cause: str) -> InputError:
        return self.complain(event.start_mark.line + 1, place, cause)

    def _value(self, event: Any, place: Place) -> Any:
        """Build the value that starts at `event`, which may be an alias, and enforce the limits on depth and size."""
        if len(place) > limits.NESTING:
            raise self._error(event, place[:2], f"nested deeper than the limit of {limits.NESTING} levels")
        before = self.count
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self.anchors:
                raise self._error(event, place, f"*{event.anchor} needs a complete &{event.anchor} above it")
            value, size = self.anchors[event.anchor]
            self.count += size
        else:
            value = self._written_value(event, place)
            self.count += 1
            if event.anchor:
                self.anchors[event.anchor] = value, self.count - before
        if self.count > limits.VALUES:
            raise self._error(event, place, f"more than the limit of {limits.VALUES:,} values, with aliases expanded")
        return value

    def _written_value(self, event: Any, place: Place) -> Any:
        """Build a scalar, a list or a mapping that is written out, and is not an alias."""
        if event.ctag is not None and event.tag.removeprefix("tag:yaml.org,2002:") not in ("str", "int", "float"):
            raise self._error(event, place, f"the YAML tag {event.tag} is not supported")
        if isinstance(event, events.ScalarEvent):
            return None if not event.style and event.value in NULLS else event.value
        return self._list(place) if isinstance(event, events.SequenceStartEvent) else self._mapping(place)

    def _list(self, place: Place) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self.stream), events.SequenceEndEvent):
            inner = (*place, len(items))
            self.lines[inner] = event.start_mark.line + 1
            items.append(self._value(event, inner))
        return items

    def _mapping(self, place: Place) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        while not isinstance(event := next(self.stream), events.MappingEndEvent):
            if not isinstance(event, events.ScalarEvent):
                raise self._error(event, place, "a key must be a plain name")
            inner = (*place, event.value)
            if event.value in entries:
                raise self._error(event, inner, f"repeated key; it is already given on line {self.lines[inner]}")
            self.lines[inner] = event.start_mark.line + 1
            value = next(self.stream)
            # A section may be empty, but a value that was lost must not give way to its default.
            # Keys that are not words, as in 0,06 or vp:6000, get a better message later.
            blank = isinstance(value, events.ScalarEvent) and not value.value and not value.style
            if blank and place and event.value.isidentifier():
                raise self._error(event, inner, "the key has no value; give one, or leave the key out")
            entries[event.value] = self._value(value, inner)
        merged = entries.pop("<<", [])
        for defaults in merged if isinstance(merged, list) else [merged]:
            if not isinstance(defaults, dict):
                raise self.complain(self.lines[(*place, "<<")], place, "<< can only merge keys with values")
            entries = defaults | entries
        return entries

"""Plain text and JSON on the standard streams."""

import json
import math
import os
import sys
from dataclasses import asdict, is_dataclass
from typing import Any

from sem.errors import RunError

_muted: list[bool] = []
_failures: list[OSError] = []


def mute() -> None:
    """Silence `say` in this process. Every rank but the root calls this."""
    _muted.append(True)


def say(text: object, *, aside: bool = False, regardless: bool = False) -> None:
    """Print to the standard output, or to the standard error if `aside`. With `regardless`, a muted rank prints too.

    A failed write does not raise, since neither a closed pipe (as after `head`) nor a full disk may end a run.
    """
    if _muted and not regardless:
        return
    stream = sys.stderr if aside else sys.stdout
    try:
        print(f"{text}\n", end="", file=stream, flush=True)  # in one piece, as threads and ranks share the stream
    except OSError as error:
        if not aside and not isinstance(error, BrokenPipeError):
            _failures.append(error)
        with open(os.devnull, "w") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), stream.fileno())


def check_printed() -> None:
    """Raise if the standard output was cut short. This is called only once a command's work is done."""
    if _failures:
        cause = _failures.pop().strerror
        raise RunError(f"the command has done its work, but its standard output could not be written: {cause}")


def show(report: Any, as_json: bool) -> None:
    """Print a report as JSON, or as its `str`, which is the text for people."""
    say(json.dumps(_plain(report), indent=2) if as_json else report)


def _plain(value: Any) -> Any:
    """Convert dataclasses and tuples to the dicts and lists of JSON."""
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    if isinstance(value, dict):
        return {key: _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value  # JSON has no infinity or NaN

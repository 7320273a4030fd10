"""The time functions that a FORCESOLUTION selects by code, and those in files of their own."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from sem.config.companions import function_file
from sem.config.values import InvalidValueError, shown
from sem.errors import InputError
from sem.io.acquisition.lists import SIGMA_PER_HALF_DURATION, step_of
from sem.io.acquisition.remarks import count_numbers
from sem.io.text import finite, read_lines, refusal, without_comments

# In radians of the corner frequency: where Brune's pulse has died away, and where its smoothed onset ends.
_BRUNE_END = 22
_SMOOTHED_END = 2.31


def force_function(code: float, width: float) -> dict[str, Any] | None:
    """Return the configuration keys of the time function with this code, or None if its width is zero.

    `width` is the file's `hdurorf0`, whose meaning depends on the code.
    """
    if code not in (0, 1, 2, 4, 5, 6):
        cause = "code 3, a sine that never ends, is not supported" if code == 3 else f"there is no code {code:g}"
        raise InvalidValueError(f"source time function: {cause}; use 0, 1, 2, 4, 5 or 6", "function_code")
    if width == 0:
        return None
    match code:
        case 0:
            return {"type": "gaussian", "sigma": width * SIGMA_PER_HALF_DURATION}
        case 1:
            return {"type": "ricker", "frequency": width}
        case 2:
            return step_of(width)
        case 4:
            return {"type": "gaussian", "sigma": width / (math.pi * math.sqrt(2))}
    return _brune(2 * math.pi / width, smoothed=code == 6)


def _brune(corner: float, smoothed: bool) -> dict[str, Any]:
    """Return a table of Brune's pulse, ω² t exp(-ω t) for the angular frequency ω = `corner`, smoothed if asked."""
    x = np.linspace(0, _BRUNE_END, 20 * _BRUNE_END + 1)
    b = _SMOOTHED_END
    values = x * np.exp(-x)
    if smoothed:
        onset = x * (b**3 - 3 * b**2 * (x - 3) + 3 * b * x * (x - 4) - x**2 * (x - 5)) / (2 * b**3)
        values *= np.where(x < b, onset, 1)
    return {"type": "table", "times": (x / corner).tolist(), "values": [corner * value for value in values.tolist()]}


def external_function(solution: Path, name: str) -> tuple[dict[str, Any] | None, list[float] | None]:
    """Read the file of a time function that a CMTSOLUTION or FORCESOLUTION names.

    Return the function's keys if the file has times too, and its values. Both are None if the file is missing or
    binary.
    """
    path = function_file(solution, name)
    if path is None or path.suffix == ".bin":
        return None, None
    rows = [
        (line, text, [word.removesuffix(",") for word in text.split()])
        for line, text in without_comments(read_lines(path))
    ]
    if not rows:
        raise InputError(f"{path}: found no values of the time function")
    counts = count_numbers(path, rows, used=2)
    has_times = counts[0] > 1
    times: list[float] = []
    values = []
    for count, (line, text, words) in zip(counts, rows, strict=True):
        if (count > 1) != has_times or len(words) == count != counts[0]:
            raise refusal(path, line, f"expected a value on every line, or a time and a value; found {shown(text)}")
        if has_times:
            time = finite(path, line, words[0], "the time function")
            if times and time <= times[-1]:
                raise refusal(path, line, f"times must rise, but {time:.12g} follows {times[-1]:.12g}")
            times.append(time)
        values.append(finite(path, line, words[1 if has_times else 0], "the time function"))
    if counts[0] > 2 and (np.diff(times) == 1).all():
        raise InputError(f"{path}: the first column could be the time or the row's number; keep only time and value")
    return {"type": "table", "times": times, "values": values} if times else None, values

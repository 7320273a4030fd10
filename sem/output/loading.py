"""Open a file that holds either a result or a gradient."""

from pathlib import Path

from sem.errors import InputError
from sem.output.gradient import Gradient
from sem.output.opening import expanded, is_gradient
from sem.output.result import Result


def load(path: str | Path) -> Result | Gradient:
    """Open a result or a gradient. An unfinished result gives the samples written so far; load it again for more."""
    if is_gradient(path):
        from sem.output.gradient_file import read_gradient  # slow to import, and a result does not need it

        return Gradient(**vars(read_gradient(expanded(path))))
    return Result(expanded(path))


def as_result(source: str | Path | Result | Gradient) -> Result:
    """Return a result as it is, or open the one at a path. Refuse a gradient."""
    if isinstance(source, Result):
        return source
    if isinstance(source, Gradient):
        raise InputError("a gradient holds no traces; give the result of a run")
    return Result(expanded(source))

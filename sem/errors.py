"""The errors that users see. Each message stands alone, with no traceback."""


class SemError(Exception):
    """The base class of every error that this package raises on purpose."""

    exit_code = 1


class InputError(SemError):
    """The input is not valid. The message names the file, the place and the cause."""

    exit_code = 2


class RunError(SemError):
    """A run started and could not finish."""


def explain(error: BaseException) -> tuple[str, int] | None:
    """Return the message and the exit code for an expected error, or None for one that shows a bug."""
    if isinstance(error, SemError):
        return f"error: {error}", error.exit_code
    if isinstance(error, MemoryError):
        detail = f" ({error})" if str(error) else ""
        return f"error: out of memory{detail}. Use fewer elements, receivers or samples, or float32.", 1
    if isinstance(error, KeyboardInterrupt):
        words = [str(error) or "interrupted", *getattr(error, "__notes__", ())]
        return ": ".join(words), getattr(error, "exit_code", 130)
    return None

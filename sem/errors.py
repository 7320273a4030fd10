"""The errors that users see. Each message stands alone, with no traceback."""


class SemError(Exception):
    """Base of every error that this package raises on purpose."""

    exit_code = 1


class InputError(SemError):
    """Bad input. The message names the file, the place and the cause."""

    exit_code = 2


class RunError(SemError):
    """A run that started and could not finish."""

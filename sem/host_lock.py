"""A lock that lets one thread at a time run Python code, and that a thread releases only for a wait or long work.

With only the interpreter's lock, threads would switch at each of the thousands of library calls that release it, which
costs more than the calls themselves.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_turn = threading.Lock()
_mine = threading.local()


@contextmanager
def taking_turns() -> Iterator[None]:
    """Hold the host lock inside this block."""
    with _turn:
        _mine.held = True
        try:
            yield
        finally:
            _mine.held = False


@contextmanager
def giving_way() -> Iterator[None]:
    """Release the host lock around a wait, or around long work in compiled code.

    It does nothing in a thread that does not hold the lock.
    """
    if not getattr(_mine, "held", False):
        yield
        return
    _mine.held = False
    _turn.release()
    try:
        yield
    finally:
        _turn.acquire()
        _mine.held = True

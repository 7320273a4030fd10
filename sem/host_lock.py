"""Threads that take turns at Python, and give way only to wait.

Left to the interpreter's lock, they would swap at each of the thousands of library calls that let go of it, which costs
more than the calls.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_turn, _mine = threading.Lock(), threading.local()


@contextmanager
def taking_turns() -> Iterator[None]:
    with _turn:
        _mine.held = True
        try:
            yield
        finally:
            _mine.held = False


@contextmanager
def giving_way() -> Iterator[None]:
    """Around a wait, or long work in compiled code. It does nothing in a thread that takes no turns."""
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

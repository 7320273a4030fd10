"""Ctrl-C and SIGTERM."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn


class Stopped(KeyboardInterrupt):
    def __init__(self, number: int = signal.SIGINT) -> None:
        super().__init__("interrupted" if number == signal.SIGINT else f"stopped by {signal.Signals(number).name}")
        self.exit_code = 128 + number


def stop(number: int) -> NoReturn:
    raise Stopped(number)


@contextmanager
def handling(handler: Callable[[int], None]) -> Iterator[None]:
    """Send both signals to `handler`, except one that the caller of the program chose to ignore."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {
        number: signal.signal(number, lambda received, frame: handler(received))
        for number in numbers
        if signal.getsignal(number) not in (signal.SIG_IGN, None)
    }
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


@contextmanager
def deferring() -> Iterator[Callable[[], None]]:
    """Hold a signal back until the function given here is called, so that it never lands in the middle of a write.

    A second signal acts at once.
    """
    held: list[int] = []

    def release() -> None:
        if held:
            stop(held[0])

    with handling(lambda number: stop(number) if held else held.append(number)):
        yield release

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

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return Stopped, (self.exit_code - 128,)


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


class Stopping:
    """A wish to stop, which runs act on between steps, so that it never lands in the middle of a write."""

    def __init__(self) -> None:
        self.cause: KeyboardInterrupt | None = None

    @contextmanager
    def on_signals(self, patient: bool) -> Iterator[None]:
        """Unless `patient`, a second signal acts at once. A launcher may pass one on more than once."""

        def note(number: int) -> None:
            if self.cause and not patient:
                stop(number)
            self.cause = self.cause or Stopped(number)

        with handling(note):
            yield

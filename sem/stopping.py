"""The handling of Ctrl-C and SIGTERM, so that a run stops cleanly."""

import _thread
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

SIGNALS = (signal.SIGINT, signal.SIGTERM)
SECONDS_BETWEEN_REPEATS = 0.02
_unanswered: list[int] = []
"""The signals whose exception has yet to leave `interruptible`."""


class Stopped(KeyboardInterrupt):
    """A signal stopped the program. As in a shell, the exit code is 128 plus the signal's number."""

    def __init__(self, number: int = signal.SIGINT) -> None:
        super().__init__("interrupted" if number == signal.SIGINT else f"stopped by {signal.Signals(number).name}")
        self.exit_code = 128 + number

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return Stopped, (self.exit_code - 128,)


def stop(number: int) -> NoReturn:
    raise Stopped(number)


@contextmanager
def handling(handler: Callable[[int], None], numbers: tuple[int, ...] = SIGNALS) -> Iterator[None]:
    """Send the signals to `handler`, except one that the caller of the program chose to ignore."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    if _unanswered:
        stop(_unanswered[0])
    earlier_handlers = {
        number: signal.signal(number, lambda received, frame: handler(received))
        for number in numbers
        if signal.getsignal(number) not in (signal.SIG_IGN, None)
    }
    try:
        yield
    finally:
        for number, earlier in earlier_handlers.items():
            signal.signal(number, earlier)


@contextmanager
def interruptible(numbers: tuple[int, ...] = SIGNALS) -> Iterator[None]:
    """Make sure that a signal ends this block with `Stopped`.

    Python raises in whatever code happens to run. A destructor or a callback from C drops the exception, and some
    libraries catch it or turn it into another. So the signal is repeated until its exception has come out.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    repeater = _Repeater()
    earlier_hook = sys.unraisablehook

    def report(dropped: Any) -> None:
        if not isinstance(dropped.exc_value, Stopped):
            earlier_hook(dropped)

    with handling(repeater.receive, numbers):
        sys.unraisablehook = report
        try:
            yield
        except Exception:
            if not _unanswered:
                raise
        finally:
            repeater.end()
            sys.unraisablehook = earlier_hook
            received = _unanswered.copy()
            _unanswered.clear()
        if received:
            stop(received[0])


class _Repeater:
    """The signal handler of `interruptible`."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ended = False
        self._is_repeat = False

    def receive(self, number: int) -> None:
        is_repeat = self._is_repeat
        self._is_repeat = False
        if not _unanswered and not self._ended:
            _thread.start_new_thread(self._repeat, (number,))  # `threading` takes locks, which a handler must not
        _unanswered.append(number)
        if not (self._ended or _inside_llvm() or (is_repeat and _is_cleaning_up())):
            stop(number)

    def end(self) -> None:
        self._ended = True
        with self._lock:  # a repeat that is under way must still find this handler
            pass

    def _repeat(self, number: int) -> None:
        while True:
            time.sleep(SECONDS_BETWEEN_REPEATS)
            with self._lock:
                if self._ended:
                    return
                self._is_repeat = True
                _thread.interrupt_main(signal.Signals(number))


def _inside_llvm() -> bool:
    """Return whether this thread is inside a call to LLVM, where no exception may be raised.

    LLVM calls back into Python for machine code, and would go on without it if that call raised.
    """
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe()))
    return any(name.startswith("llvmlite.binding") for name in modules)


def _is_cleaning_up() -> bool:
    """Return whether an `except` or `finally` clause is running because of an interruption."""
    error = sys.exception()
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


class Stopping:
    """A request to stop. A run acts on it between time steps, so that it never interrupts a write."""

    def __init__(self) -> None:
        self.cause: KeyboardInterrupt | None = None

    @contextmanager
    def on_signals(self, patient: bool) -> Iterator[None]:
        """Record a signal inside this block as the `cause` to stop.

        A second signal raises at once, unless `patient`. That is for MPI launchers, which may pass on one signal more
        than once.
        """

        def note(number: int) -> None:
            if self.cause and not patient:
                stop(number)
            self.cause = self.cause or Stopped(number)

        with handling(note):
            yield

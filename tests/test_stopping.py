"""Ctrl-C ends the set-up, in whatever code it lands."""

import signal
import time
from contextlib import suppress

import pytest
from cli_runs import call, tiny, write_config

import sem
from sem.stopping import Stopped, Stopping, interruptible

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")


@pytest.fixture(autouse=True)
def pythons_handler():
    """A test run in the background starts with Ctrl-C ignored."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


def in_a_destructor():
    class Dying:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    Dying()


def in_a_library_that_catches_all():
    with suppress(BaseException):
        signal.raise_signal(signal.SIGINT)


def in_an_import():
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt:
        raise ImportError("initialization failed") from None


@pytest.mark.parametrize("press", [in_a_destructor, in_a_library_that_catches_all, in_an_import])
def test_a_swallowed_signal_still_ends_the_set_up(tmp_path, monkeypatch, press):
    def build_domain(*arguments):
        press()
        for _ in range(1000):
            time.sleep(0.01)
        went_on.append(True)

    went_on = []
    monkeypatch.setattr("sem.runtime.design.build_domain", build_domain)
    assert call("run", write_config(tmp_path), code=130).output == "interrupted\n"
    with pytest.raises(KeyboardInterrupt):
        sem.prepare(tiny())
    assert not went_on
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_swallowed_signal_is_not_lost_at_the_end_or_to_the_run():
    with pytest.raises(Stopped), interruptible():
        in_a_destructor()
    with pytest.raises(Stopped), interruptible():
        in_a_destructor()
        with Stopping().on_signals(patient=False):
            pytest.fail("the run began")


def test_cleaning_up_is_not_interrupted_again():
    cleaned = []
    with pytest.raises(Stopped), interruptible():
        try:
            signal.raise_signal(signal.SIGINT)
        finally:
            time.sleep(0.1)
            cleaned.append(True)
    assert cleaned

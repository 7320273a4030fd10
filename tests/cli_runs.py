"""A tiny run, and ways to call the program on it."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

from typer.testing import CliRunner

import sem
from sem.cli.main import app

EXTRAS = {
    "quantities": ["displacement", "velocity", "strain"],
    "energy_interval": 0.1,
    "peak_motion": True,
    "snapshots": [{"type": "volume", "interval": 0.5}],
}
PROGRAM = [sys.executable, "-m", "sem"]


def tiny(**sections):
    return {
        "mesh": {"box": {"x": [0, 2000], "z": [-1000, 0]}, "elements": [10, 5]},
        "materials": [{"vp": 3000, "vs": 1700, "density": 2000}],
        "sources": [
            {"position": [900, -300], "force": [0, 1e6], "time_function": {"type": "ricker", "frequency": 2.5}}
        ],
        "receivers": [{"name": "L", "line": {"start": [200, 0], "end": [1700, 0], "count": 4}}],
        "time": {"end": 1.5},
        "solver": {"device": "cpu", "threads": 1},
    } | sections


def write_config(folder, name="case", **sections):
    path = folder / f"{name}.yaml"
    path.write_text(json.dumps(tiny(**sections)))
    return path


def call(*arguments, code=0):
    outcome = CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
    assert outcome.exit_code == code, outcome.output
    return outcome


@contextmanager
def long_run(folder):
    """Another process, in the middle of a run that has written some samples."""
    config = write_config(
        folder, time={"end": 30_000, "dispersion_correction": False}, output={"interval": 0.05, "energy_interval": 20}
    )
    path = config.with_suffix(".h5")
    with subprocess.Popen([*PROGRAM, "run", config, "--quiet"], stderr=subprocess.PIPE, text=True) as process:
        try:
            samples, deadline = 0, time.monotonic() + 120
            while not samples:
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.05)
                with suppress(sem.InputError):
                    samples = len(sem.load(path).time)
            yield process, path
        finally:
            process.kill()

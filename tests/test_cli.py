"""The program as a whole, `sem run`, `sem inspect` and `sem devices`."""

import json
import logging
import os
import signal
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
from cli_runs import EXTRAS, PROGRAM, call, tiny, write_config
from full_runs import environment, launcher

import sem
from sem.backends import inventory, selection
from sem.backends.backend import Backend
from sem.cli import progress


def during_a_step(monkeypatch, action):
    advance, calls = Backend.advance, []

    def patched(self, *arguments):
        calls.append(None)
        if len(calls) == 2:
            action()
        return advance(self, *arguments)

    monkeypatch.setattr(Backend, "advance", patched)


def test_help_imports_nothing_heavy():
    outcome = subprocess.run(
        [sys.executable, "-X", "importtime", *PROGRAM[1:], "--help"], capture_output=True, text=True
    )
    imported = {line.split("|")[-1].strip() for line in outcome.stderr.splitlines()}
    assert "inspect" in outcome.stdout and not imported & {"numpy", "pydantic", "rich", "h5py"}


def test_version():
    assert call("--version").stdout == f"sem {sem.__version__}\n"


def test_run_and_inspect(tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "FIRST_LINE_SECONDS", 0)
    config, path = write_config(tmp_path, output=EXTRAS), tmp_path / "[red]x.h5"
    outcome = call("run", config, "-o", path, "--set", "solver.assembly=atomics", "--set", "boundaries.bottom=rigid")
    for part in (
        "50 elements of degree 4",
        "10 free faces, 10 rigid faces, 10 absorbing faces",
        "segmented assembly, in place of atomics",
        "set by element",
        "dispersion  corrected",
        f"Wrote {path}",
    ):
        assert part in outcome.stdout
    assert "left" in outcome.stderr and "\x1b" not in outcome.output

    assert "velocity peaks at" in call("inspect", path).stdout
    facts = json.loads(call("inspect", path, "--json").stdout)
    assert (facts["status"], facts["snapshots"]["volume"]["snapshots"]) == ("complete", 5)
    assert facts["quantities"]["velocity"]["value"] == abs(sem.load(path).velocity).max()
    sem.load(path).snapshots["volume"].unlink()
    assert "missing" in call("inspect", path).stdout


def test_the_bar(tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "_lines", progress._bar)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert "100%" in call("run", write_config(tmp_path)).stderr


def test_overwriting(tmp_path):
    config = write_config(tmp_path)
    assert call("run", config, "--quiet").output == ""
    assert "--overwrite" in call("run", config, code=2).stderr
    call("run", config, "--overwrite")


def test_no_receivers(tmp_path):
    assert "write receivers: []" in call("run", write_config(tmp_path, receivers=None), code=2).stderr
    assert "records nothing" in call("run", write_config(tmp_path, receivers=[]), "--quiet").stderr
    assert "none" in call("inspect", tmp_path / "case.h5").stdout


@pytest.mark.parametrize("command", ["run", "check"])
@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("time.ende=2", "nearest valid key is 'end'"),
        ("[/bold]", "[/bold]: expected KEY=VALUE"),
        ("sources.0.position=[0, 50]", "50 m outside"),
        ("time.step=1", "CFL limit"),
        ("sources.0.time_function.frequency=20", "is too coarse"),
    ],
)
def test_bad_input(tmp_path, command, override, message):
    errors = call(command, write_config(tmp_path), "--set", override, code=2).stderr
    assert errors.startswith("error: ") and message in errors and errors.count("\n") == 1
    assert not list(tmp_path.glob("*.h5"))


@pytest.mark.parametrize(
    ("error", "message"), [(MemoryError(), "out of memory"), (sem.RunError("it blew up"), "it blew up")]
)
def test_a_failed_run(tmp_path, monkeypatch, error, message):
    def fail():
        raise error

    during_a_step(monkeypatch, fail)
    assert message in call("run", write_config(tmp_path), code=1).stderr
    assert "the run failed" in call("inspect", tmp_path / "case.h5").stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signals(tmp_path, monkeypatch, number):
    before = signal.signal(number, signal.default_int_handler)  # a job in the background may have it ignored
    try:
        during_a_step(monkeypatch, lambda: signal.raise_signal(number))
        errors = call("run", write_config(tmp_path), "--set", "time.end=20", code=128 + number).stderr
        assert signal.getsignal(number) is signal.default_int_handler
    finally:
        signal.signal(number, before)
    assert "was interrupted" in errors and errors.count("\n") == 1
    result = sem.load(tmp_path / "case.h5")
    assert result.status == "interrupted" and 0 < len(result.time) < result.planned_samples


@pytest.mark.slow
def test_a_closed_pipe_does_not_end_a_run(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe:
        outcome = subprocess.run([*PROGRAM, "run", write_config(tmp_path)], stdout=pipe, stderr=subprocess.PIPE)
    assert outcome.returncode == 0 and b"Error" not in outcome.stderr
    assert sem.load(tmp_path / "case.h5").status == "complete"


def test_python_callers_are_told(monkeypatch, caplog):
    monkeypatch.setattr(selection, "sees_gpu", lambda: True)
    monkeypatch.setitem(sys.modules, "cupy", None)
    box = sem.box_mesh([(0, 2000), (-1000, 0)], [10, 5])
    cells = box.cells.copy()
    cells[:3] = cells[:3, [1, 0, 3, 2]]
    with caplog.at_level(logging.INFO, "sem"):
        sem.run(tiny(mesh={}, solver={"threads": 1}), mesh=replace(box, cells=cells))
    summary, mirrored, device = caplog.records
    assert "chosen automatically" in summary.message and "3 mirrored elements" in summary.message
    assert mirrored.levelname == device.levelname == "WARNING"
    assert "3 mirrored elements" in mirrored.message and "CuPy is missing" in device.message


def test_devices_without_a_gpu(monkeypatch):
    monkeypatch.setattr(selection, "sees_gpu", lambda: False)
    assert "no NVIDIA GPU was found" in call("devices").stdout
    (host,) = json.loads(call("devices", "--json").stdout)["devices"]
    assert host["kind"] == "cpu" and 0 < host["elements"] * 7000 <= host["free_bytes"] <= host["total_bytes"]


def test_devices_with_a_gpu_that_does_not_answer(monkeypatch):
    chosen = []

    def memory():
        if chosen[-1] == 1:
            raise RuntimeError("busy")
        return 33 * 10**9, 80 * 10**9

    runtime = SimpleNamespace(
        getDeviceCount=lambda: 2,
        getDevice=lambda: 0,
        setDevice=chosen.append,
        getDeviceProperties=lambda index: {"name": b"Large GPU", "major": 9, "minor": 0},
        memGetInfo=memory,
        CUDARuntimeError=RuntimeError,
    )
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=SimpleNamespace(runtime=runtime)))
    monkeypatch.setattr(inventory, "why_no_gpu", lambda: None)
    text = call("devices").stdout
    assert "Large GPU" in text and "10,000,000" in text and "GPU 1 does not answer" in text and chosen[-1] == 0


@pytest.mark.gpu
def test_devices_with_a_gpu():
    gpu = sem.devices().devices[0]
    assert gpu.kind == "cuda" and gpu.name and 0 < gpu.free_bytes <= gpu.total_bytes


def test_every_command_takes_shots_that_reuse_names(tmp_path):
    shots = [{"sources": tiny()["sources"], "receivers": [{"name": "A", "position": [x, 0]}]} for x in (300, 600)]
    config = write_config(tmp_path, sources=[], shots=shots)
    call("check", config)
    call("mesh", config, "-o", tmp_path / "mesh.msh")
    call("export", config, "--model", "-o", tmp_path / "model.vtkhdf")
    for quantity in "vs", "level":
        sem.plot(config, quantity=quantity)


@pytest.mark.parametrize("arguments", [["run"], pytest.param(["unknown"], marks=pytest.mark.slow)])
def test_ranks_tell_a_usage_error_once(arguments):
    command = [*launcher(2), "-m", "sem", *arguments]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=60, check=False)
    assert (done.returncode, done.stderr.count("Usage:")) == (2, 1)

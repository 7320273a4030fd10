import json
import math

import numpy as np
import pytest
from cli_runs import call, tiny
from written_results import antiplane, marine

import sem
from sem.output.writer import ResultWriter

TIMES = np.arange(400) * 0.01


def pulse(times):
    """With a static offset, as near a fault."""
    return np.exp(-(((times - 1.5) / 0.3) ** 2)) * np.sin(30 * times) + np.tanh(3 * (times - 1)) + 1


@pytest.fixture
def write(tmp_path):
    def write(stem, signal=pulse, times=TIMES, names="AB", shift=0.0, dimension=2, status="complete", written=None):
        path = tmp_path / f"{stem}.h5"
        config = sem.load_config(tiny(output={"file": path}))
        positions = np.array([[ord(name) + shift * (name == "B"), 0] for name in names])
        facts = {"dimension": dimension, "time_step": times[1] - times[0]}
        writer = ResultWriter.create(config)
        media = ["solid"] * len(names), ["solid"]
        writer.lay_out(facts, list(names), positions, times, False, *media, source_positions=np.zeros((1, 2)))
        writer.begin()
        scales = np.array([[1e-20 * ord(name)] * 2 for name in names])
        writer.append({"displacement": scales[..., None] * signal(times[:written])})
        writer.close(status)
        return path

    return write


def test_an_amplitude_error_is_in_the_envelope(write):
    comparison = sem.compare(write("a", lambda times: 1.1 * pulse(times), names="BA"), write("b"))
    assert [entry.name for entry in comparison.receivers] == ["B", "A"] and not comparison.notes
    for entry in comparison.receivers:
        assert (entry.misfit, entry.envelope, entry.phase) == pytest.approx((0.1, 0.1, 0), abs=1e-5)


@pytest.mark.parametrize("times", [TIMES + 0.004, np.arange(-70, 900) * 0.0037, 0.5 + np.arange(200) * 0.021])
def test_other_time_axes(write, times):
    comparison = sem.compare(write("a", times=times), write("b"))
    assert comparison.worst.misfit < 1e-4
    assert comparison.start >= max(times[0], 0) and comparison.end <= min(times[-1], TIMES[-1])
    assert "resampled" in str(comparison)


def test_high_frequencies_do_not_alias(write):
    def noisy(times):
        return pulse(times) + np.exp(-(((times - 2) / 0.3) ** 2)) * np.sin(2 * np.pi * 93 * times)

    assert sem.compare(write("a", noisy, np.arange(4000) * 0.001), write("b")).worst.misfit < 1e-4


def test_differences_are_named(write):
    a, b = write("a", names="ABC", shift=12.5, status="interrupted", written=300), write("b", names="ABD")
    text = call("compare", a, b).stdout
    for part in "not compared: C.", "not compared: D.", "positions: B (12.5 m).", "unfinished", "b.h5 covers more":
        assert part in text
    assert "resampled" not in text
    facts = json.loads(call("compare", a, b, "--json").stdout)
    assert (facts["only_in_result"], facts["only_in_reference"], facts["receivers"][0]["misfit"]) == (["C"], ["D"], 0)


def test_a_reference_of_zeros(write):
    a, zeros = write("a"), write("zeros", np.zeros_like)
    assert sem.compare(a, zeros).worst.misfit == math.inf
    assert sem.compare(zeros, zeros).worst.misfit == 0
    assert "All zero" in call("compare", a, zeros).stdout
    assert json.loads(call("compare", a, zeros, "--json").stdout)["receivers"][0]["misfit"] is None


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"dimension": 3}, [], "is 3-D and"),
        ({"names": "XY"}, [], "has X, Y"),
        ({"times": TIMES + 10}, [], "no span of time in common"),
        ({"status": "running", "written": 0}, [], "too few"),
        ({}, ["--quantity", "velocity"], "holds no velocity"),
    ],
)
def test_refusals(write, changes, options, message):
    assert message in call("compare", write("a", **changes), write("b"), *options, code=2).stderr


def test_pressure_on_other_sides_of_an_interface(tmp_path):
    a, b = marine(tmp_path / "a.h5"), marine(tmp_path / "b.h5", media=["fluid"] * 3)
    comparison = sem.compare(a, b)
    assert (comparison.quantity, comparison.worst.misfit) == ("pressure", 0)
    assert comparison.notes == ["In the fluid in one result and in the solid in the other: XX.C."]


def test_sh_waves_are_compared_only_with_sh_waves(write, tmp_path):
    path = antiplane(tmp_path / "sh.h5").path
    assert sem.compare(path, path).worst.misfit == 0
    assert "holds SH waves and" in call("compare", path, write("b"), code=2).stderr

"""The size and duration that the summary gives for each source."""

import json
import subprocess

import numpy as np
import pytest
from full_runs import environment, launcher
from small_runs import ROCK
from test_formats_ruptures import grid
from test_formats_samples import CMT

import sem
from sem.api import prepare_shots
from sem.cli.printing import show
from sem.cli.progress import run_survey
from sem.errors import InputError

pytestmark = pytest.mark.slow
STEP = {"type": "step", "sigma": 0.5}
STEP_DURATION = 2 * 2.3263 * 0.5  # between the 1st and 99th percentiles of a normal distribution


def settings_with(sources, dimension=3, **changes):
    box = {"x": [-3000, 3000], "y": [-3000, 3000], "z": [-4000, 0]}
    if dimension == 2:
        del box["y"]
    settings = {
        "mesh": {"box": box, "elements": [3] * dimension},
        "materials": [ROCK],
        "boundaries": {"sides": "free", "bottom": "free"},
        "sources": sources,
        "receivers": [{"name": "A", "position": [500] * (dimension - 1) + [0]}],
        "time": {"end": 8},
        "solver": {"device": "cpu"},
    }
    return settings | changes


def check(sources, dimension=3, **changes):
    return sem.check(settings_with(sources, dimension, **changes))


def test_point_sources(capsys):
    place = {"position": [0, 0, -2000]}
    report = check(
        [
            {**place, "double_couple": {"strike": 10, "dip": 50, "rake": 70, "magnitude": 5}, "time_function": STEP},
            {**place, "moment_tensor": {"xy": 1e15}, "time_function": {"type": "gaussian", "sigma": 0.8}},
            {**place, "force": [3e9, 0, -4e9], "time_function": {"type": "ricker", "frequency": 0.3}},
        ]
    )
    quake, pulse, force = report.setup.source_sizes
    assert (quake.size, quake.magnitude, quake.duration) == pytest.approx((10**16.6, 5, STEP_DURATION), rel=1e-3)
    assert pulse.size == pytest.approx(1e15 / (0.8 * np.sqrt(2 * np.pi)))
    assert (force.size, force.unit, force.magnitude) == (pytest.approx(5e9), "N", None)
    for text in (str(report), str(report.setup)):
        assert "sources[0]: moment 3.98e+16 N m, Mw 5.00, duration 2.33 s" in text and "force 5e+09 N" in text
    show(report, as_json=True)
    assert json.loads(capsys.readouterr().out)["setup"]["source_sizes"][0]["magnitude"] == pytest.approx(5)


def test_many_sources_in_two_dimensions():
    sources = [{"position": [n, -900], "moment_tensor": {"xz": n * 1e9}, "time_function": STEP} for n in range(1, 11)]
    report = check(sources, dimension=2)
    assert [size.magnitude for size in report.setup.source_sizes] == [None] * 10
    assert "10 sources with a total moment of 5.5e+10 N m per metre" in str(report)
    assert "each 1e+09 to 1e+10 N m per metre, duration 2.33 s" in str(report)


@pytest.mark.parametrize("speeds", ["", " 3e5 2.5"])
def test_a_fault_with_two_components_of_slip(tmp_path, speeds):
    rates = " ".join(["1"] * 20)
    text = grid(slip=300, rates=rates).replace("20 0 0 0 0\n", f"20 400 20 0 0\n{rates}\n")
    (path := tmp_path / "fault.srf").write_text(text.replace(" 0 0.1\n", f" 0 0.1{speeds}\n"))
    report = check([{"file": path, "trust": "slip", "low_pass": 0.5}], geography={"latitude": 45, "longitude": 10})
    (fault,) = report.setup.source_sizes
    rigidity = 2500 * 3000**2 if speeds else ROCK["density"] * ROCK["vs"] ** 2
    assert (fault.size, fault.subfaults) == (pytest.approx(rigidity * 6e6 * 5), 6)
    assert fault.duration == pytest.approx(0.98 * 2, rel=1e-3)


def test_ranks_count_each_subfault_once(tmp_path):
    (path := tmp_path / "fault.srf").write_text(grid())
    settings = settings_with([{"file": str(path), "low_pass": 0.5}], geography={"latitude": 45, "longitude": 10})
    (config := tmp_path / "run.yaml").write_text(json.dumps(settings))
    command = [*launcher(2), "-m", "sem", "check", config, "--json"]
    printed = subprocess.run(command, env=environment(), capture_output=True, check=True, timeout=300).stdout
    (fault,) = json.loads(printed)["setup"]["source_sizes"]
    assert fault["size"] == pytest.approx(ROCK["density"] * ROCK["vs"] ** 2 * 6e6)


def test_every_shot_has_its_sizes(tmp_path, capsys):
    shots = [
        {"name": name, "sources": [{"position": [0, -900], "force": [0, size], "time_function": STEP}]}
        for name, size in (("small", 1e6), ("large", 3e6))
    ]
    settings = settings_with([], dimension=2, shots=shots)
    del settings["sources"]
    report = sem.check(settings)
    assert [own[0].size for own in report.shot_source_sizes] == pytest.approx([1e6, 3e6])
    assert "2 sources with a total force of 4e+06 N per metre" in str(report)
    run_survey(prepare_shots(settings, output=tmp_path / "line.h5"), quiet=False)
    printed = capsys.readouterr().out
    assert "force 1e+06 N per metre" in printed and "shot large: sources[0]: force 3e+06 N per metre" in printed


def test_trust_goes_only_with_a_rupture(tmp_path):
    (path := tmp_path / "CMTSOLUTION").write_text(CMT)
    with pytest.raises(InputError, match="trust: it goes only with an SRF file"):
        check([{"file": path, "trust": "slip"}], geography={"latitude": 34, "longitude": -118})

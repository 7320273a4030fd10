"""`sem gradient`, and the worked inversion."""

import re
import runpy
import sys
from pathlib import Path

import pytest
from cli_runs import call, tiny, write_config
from scipy.optimize import minimize

import sem


def test_from_a_result_to_a_file(tmp_path):
    observed, config = tmp_path / "observed.h5", write_config(tmp_path)
    sem.run(tiny(materials=[{"vp": 3000, "vs": 1650, "density": 2000}]), output=observed)
    said = call("gradient", config, "--observed", observed)
    stored, direct = sem.load(tmp_path / "case.gradient.h5"), sem.gradient(config, observed)
    assert f"a misfit of {direct.misfit:.6g}" in said.stdout
    assert stored.materials[0]["vs"] == pytest.approx(direct.materials[0]["vs"], rel=1e-6)
    assert stored.materials[0]["vs"] > 0  # the true model is slower

    assert "already exists" in call("gradient", config, "--observed", observed, code=2).stderr
    call("gradient", config, "--observed", observed, "-o", observed, "--overwrite", code=2)
    assert sem.load(observed).status == "complete"
    more = ["--overwrite", "--set", "receivers.0.line.count=5"]
    assert "L0005" in call("gradient", config, "--observed", observed, *more, code=2).stderr


def test_a_perfect_fit_has_no_gradient():
    gradient = sem.gradient(tiny(), sem.run(tiny()))
    off = sem.gradient(tiny(), sem.run(tiny(materials=[{"vp": 3000, "vs": 1650, "density": 2000}])))
    assert gradient.misfit < 1e-9 * off.misfit
    assert abs(gradient.materials[0]["vs"]) < 1e-4 * abs(off.materials[0]["vs"])


@pytest.mark.slow
@pytest.mark.parametrize("iterations", [30, pytest.param(None, id="all", marks=pytest.mark.exhaustive)])
def test_the_example_recovers_its_anomaly(tmp_path, monkeypatch, capsys, iterations):
    def shortened(*arguments, options, **choices):
        return minimize(*arguments, options=options | {"maxiter": iterations}, **choices)

    if iterations:
        monkeypatch.setattr("scipy.optimize.minimize", shortened)
    script = str(Path(__file__).parent.parent / "scripts" / "invert_anomaly.py")
    monkeypatch.setattr(sys, "argv", [script, str(tmp_path / "a.png")])
    runpy.run_path(script, run_name="__main__")
    fall, likeness = re.search(r"(?s)fell ([\d,]+) times.*correlation of (0\.\d+)", capsys.readouterr().out).groups()
    assert int(fall.replace(",", "")) > 100
    assert float(likeness) > 0.9

"""`sem check`, the error estimate, and the example configurations."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from cli_runs import EXTRAS, call, tiny, write_config
from small_runs import placed_shot

import sem
from sem.diagnostics import accuracy
from sem.diagnostics.quality import assess_quality

CONFIGS = Path(__file__).parent.parent / "configs"
EXAMPLES = sorted(CONFIGS.glob("*.yaml"))
# These take too long in full, and have tests of their own.
COSTLY = {"loh1", "loh3", "basin"}


def test_the_report(tmp_path):
    materials = [
        {"z": [-300, 0], "vp": 3000, "vs": 1700, "density": 2000},
        {"z": [-1000, -300], "vp": {"value": 3000, "gradient": [0, -1]}, "vs": 1800, "density": 2200},
    ]
    config = write_config(tmp_path, materials=materials, output=EXTRAS, boundaries={"xmin": "rigid"})
    text = call("check", config).stdout
    for part in "scaled Jacobian", "3400 to 4000", "L0004 at (1700, 0)", "up to 6.8 Hz", "run time":
        assert part in text
    facts = json.loads(call("check", config, "--json").stdout)
    assert [entry["elements"] for entry in facts["materials"]] == [10, 30, 10]
    assert facts["face_groups"]["sides"] == {"free": 0, "rigid": 5, "stacey": 0, "absorbing": 5}
    assert facts["cost"]["loop_seconds"] > 0 and facts["cost"]["device_bytes"] > 0 and facts["refusal"] is None
    assert list(tmp_path.iterdir()) == [config]


def test_the_expected_size(tmp_path):
    output = EXTRAS | {"file": tmp_path / "run.h5"}
    receivers = [{"name": "L", "line": {"start": [0, 0], "end": [2000, 0], "count": 100}}]
    config = tiny(output=output, receivers=receivers, time={"end": 12, "dispersion_correction": False})
    cost, result = sem.check(config).cost, sem.run(config)
    assert cost.result_bytes == pytest.approx(result.path.stat().st_size, rel=0.15)
    assert cost.snapshot_bytes == pytest.approx(result.snapshots["volume"].stat().st_size, rel=0.15)
    assert "--overwrite" in sem.check(config).output_obstacle


def test_quality_names_the_worst_element():
    box = sem.box_mesh([(0, 3), (0, 1), (0, 1)], [3, 1, 1])
    points = box.points.copy()
    points[(points[:, 0] == 3) & (points[:, 2] == 1), 0] = 4
    quality = assess_quality(replace(box, points=points), 4)
    assert (quality.scaled_jacobian.worst, quality.scaled_jacobian.median) == pytest.approx((np.sqrt(0.5), 1))
    assert (quality.aspect_ratio.worst, quality.shortest_edge.worst, quality.longest_edge.worst) == (2, 1, 2)
    assert quality.scaled_jacobian.element.id == quality.aspect_ratio.element.id == 3


def test_an_unresolved_source_is_reported_and_then_refused(tmp_path):
    arguments = write_config(tmp_path), "--set", "sources.0.time_function.frequency=20"
    outcome = call("check", *arguments, "--accuracy", code=2)
    assert "resolution" in outcome.stdout and outcome.stderr == call("run", *arguments, code=2).stderr
    assert "filter the traces" in call("check", *arguments, "--set", "solver.allow_unresolved=true").stdout


def test_accuracy_disturbs_no_file(tmp_path):
    config = write_config(tmp_path, output=EXTRAS, time={"end": 1.5, "step": 0.0075})
    (tmp_path / "case.h5").write_text("precious")
    assert "degree 4 against degree 5" in call("check", config, "--accuracy").stdout
    options = "--accuracy", "--json", "--set", "output.quantities=[displacement]"
    comparison = json.loads(call("check", config, *options).stdout)["accuracy"]
    assert all(1e-4 < entry["misfit"] < 1e-2 for entry in comparison["receivers"]) and not comparison["notes"]
    assert (tmp_path / "case.h5").read_text() == "precious" and len(list(tmp_path.iterdir())) == 2


def test_the_highest_degree_is_compared_with_the_one_below(monkeypatch):
    monkeypatch.setattr(accuracy, "HIGHEST_DEGREE", 5)  # saves compiling two more kernels
    comparison = sem.estimate_error(tiny(), overrides=["mesh.degree=5"])
    assert (comparison.result, comparison.reference) == ("degree 4", "degree 5")
    assert "is the highest" in comparison.notes[0] and comparison.worst.misfit < 1e-2


def test_accuracy_needs_receivers():
    with pytest.raises(sem.InputError, match="at least one receiver"):
        sem.estimate_error(tiny(receivers=[]))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_the_examples_are_resolved(path):
    config = sem.load_config(path)
    shot = placed_shot(config)
    assert shot.resolution.fraction < 2e-3
    assert shot.error.typical(shot.error.predicted) < 0.03


@pytest.mark.slow
@pytest.mark.parametrize("path", [path for path in EXAMPLES if path.stem not in COSTLY], ids=lambda path: path.stem)
@pytest.mark.parametrize("share", [0.1, pytest.param(1, marks=pytest.mark.exhaustive)])
def test_the_examples_run(path, share, tmp_path):
    call("run", path, "-o", tmp_path / "run.h5", "--set", f"time.end={share * sem.load_config(path).time.end}")
    call("inspect", tmp_path / "run.h5")


@pytest.mark.slow
def test_the_basin_example_shows_directivity_and_amplification(tmp_path):
    coarse = ["mesh.frequency=0.3", "sources.0.low_pass=0.3", "boundaries={sides: stacey, bottom: stacey}"]
    result = sem.run(CONFIGS / "basin.yaml", output=tmp_path / "run.h5", overrides=coarse)
    behind, ahead, rock, basin, _ = np.linalg.norm(result.velocity[:, :2], axis=1).max(axis=1)
    assert ahead > 3 * behind and basin > 2 * rock

"""A force that stays on is held by the default layer, and refused where nothing would hold the mesh."""

from pathlib import Path

import numpy as np
import pytest

import sem
from sem.signal.misfit import misfit

CASE = Path(__file__).parent / "data" / "outputs" / "stacey_step.yaml"
STEP = "time_function: {type: step, sigma: 0.15}"
SEA = (
    "materials=[{z: [-400, 0], vp: 1500, vs: 0, density: 1000}, {z: [-2000, -400], vp: 3460, vs: 2000, density: 2400}]"
)
TIMES = np.linspace(0, 8, 81)
LONG_PUSH = (
    f"{{type: table, times: {TIMES.round(2).tolist()}, values: {(np.sin(TIMES * np.pi / 8) ** 2).round(6).tolist()}}}"
)


def forces(*pairs):
    return "sources=[" + ", ".join(f"{{position: {at}, force: {force}, {STEP}}}" for at, force in pairs) + "]"


@pytest.mark.parametrize(
    "changes",
    [
        [],
        ["boundaries={bottom: stacey}"],
        ["polarization=sh", "sources.0.force=[1e6]"],
        [f"sources.0.time_function={LONG_PUSH}"],
        [forces(([1000, -500], [0, 1]), ([2000, -500], [0, -1]))],  # a torque
        ["boundaries={}", "absorbing_layer={type: graded, elements: 4}"],
        [
            "boundaries.top=rigid",
            "sources.0.position=[1900, -1000]",
            "sources.0.time_function.sigma=0.3",
            SEA,
        ],  # the lid holds only water
    ],
)
def test_a_lasting_force_is_refused(solver, changes):
    changes = [*changes, f"solver.device={solver['device']}"]
    with pytest.raises(sem.InputError, match=r"sources\[0\].time_function.*: this force keeps pushing") as refusal:
        sem.prepare(CASE, overrides=changes)
    assert sem.check(CASE, overrides=changes).refusal == str(refusal.value)


@pytest.mark.parametrize(
    "changes",
    [
        ["boundaries={}"],
        ["boundaries={sides: stacey, bottom: rigid}"],
        ["sources.0.time_function={type: ricker, frequency: 1}"],
        [forces(([1000, -500], [-1, 0]), ([2000, -500], [1, 0]))],  # a dipole
        [forces(([1000, -500], [0, 1]), ([1000, -500], [0, -1])), "sources.1.time_function.delay=0.3"],
        ["time.end=0.1"],  # no wave has reached a face
    ],
)
def test_a_mesh_that_stays_in_place_runs_without_a_word(changes):
    report = sem.check(CASE, overrides=changes)
    assert not report.refusal and not report.setup.warnings


@pytest.mark.parametrize("change", ["solver.allow_drift=true", "boundaries={all: free}"])
def test_a_drift_that_is_meant_gets_a_warning(change):
    report = sem.check(CASE, overrides=[change])
    assert not report.refusal and "will drift" in report.setup.warnings[0]


@pytest.mark.slow
def test_the_default_layer_holds_the_force_as_a_half_space_does(solver, tmp_path):
    changes = ["boundaries={}", "output.interval=0.05", *(f"solver.{key}={value}" for key, value in solver.items())]
    large = ["mesh.box={x: [-20000, 24000], z: [-20000, 0]}", "mesh.elements=[110, 50]", "boundaries={all: free}"]
    result = sem.run(CASE, output=tmp_path / "a.h5", overrides=changes)
    truth = sem.run(CASE, output=tmp_path / "b.h5", overrides=[*changes, *large])
    assert max(map(misfit, result.displacement, truth.displacement)) < 1e-3

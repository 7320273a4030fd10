"""The analytic cases pass, and they fail when the physics is wrong."""

import json
import sys

import numpy as np
import pytest

import sem
from sem.backends.selection import why_no_gpu
from sem.cli.main import main
from sem.physics import elastic
from sem.solver import forcing
from sem.validation.cases import CASES
from sem.validation.meshes import deformed_box, quadrature
from sem.validation.outcomes import CaseOutcome, ConvergenceOutcome

QUICK = ["force-2d", "moment-2d", "lamb-2d", "garvin", "modes-2d"]
ONE_THREAD = "solver.threads=1"


def validate(cases=(), *overrides, **options):
    return sem.validate(cases, overrides=[ONE_THREAD, *overrides], **{"device": "cpu"} | options)


@pytest.fixture
def program(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["sem", "validate", "--set", ONE_THREAD, *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def solver(solver):
    """Only what `validate` takes by name."""
    return {key: value for key, value in solver.items() if key != "threads"}


def test_quick_cases(solver):
    report = validate(QUICK, **solver)
    assert report.passed, str(report)
    assert [outcome.name for outcome in report.cases] == QUICK
    assert all(solver.items() <= outcome.solver.items() for outcome in report.cases)


@pytest.mark.slow
def test_every_case(solver):
    report = sem.validate(**solver)
    print(report)
    assert report.passed, str(report)
    assert len(report.cases) == len(CASES)


@pytest.mark.slow
def test_far_field_needs_the_dispersion_correction(solver):
    report = sem.validate("far-field-3d", overrides=["time.dispersion_correction=false"], **solver)
    print(report)
    assert 0.03 < report.cases[0].misfit < 0.06


def test_convergence(solver):
    report = validate(convergence=True, **solver)
    assert report.passed, str(report)
    assert not report.cases
    assert [outcome.solver["precision"] for outcome in report.convergence] == ["float64"] * 2
    assert report.convergence[0].misfits[-1] < 1e-6


def test_no_tolerance_is_above_one_percent():
    assert all(case.tolerance <= 0.01 for case in CASES.values())


@pytest.mark.parametrize("name", ["force-2d", "lamb-2d"])
def test_no_edge_is_heard(name):
    absorbing, rigid = (validate(name, f"boundaries.sides={kind}").cases[0].misfit for kind in ("stacey", "rigid"))
    assert rigid == pytest.approx(absorbing, rel=0.01)


@pytest.mark.parametrize(("dimension", "order"), [(2, 2), (3, 1)])
def test_deformed_box_keeps_its_walls(dimension, order):
    positions, volumes = quadrature(deformed_box(dimension, 2.0, 4, order), 4)
    assert volumes.min() > 0
    assert volumes.sum() == pytest.approx(2**dimension, rel=1e-12)
    assert volumes @ positions == pytest.approx(2**dimension, rel=1e-12)


def flipped_lame(gradient, moduli, stress=elastic.stress):
    return stress(gradient, [-moduli[0], moduli[1]])


def flipped_cross_term(gradient, moduli, stress=elastic.stress):
    result = stress(gradient, moduli)
    result[0][1] = moduli[1] * (gradient[0][1] - gradient[1][0])
    return result


def flipped_everything(gradient, moduli, stress=elastic.stress):
    return stress(gradient, [-modulus for modulus in moduli])


@pytest.mark.parametrize("law", [flipped_lame, flipped_cross_term, flipped_everything])
def test_a_flipped_sign_in_the_stress_fails(monkeypatch, solver, law):
    monkeypatch.setattr(elastic, "stress", law)
    report = validate(["force-2d", "garvin"], **solver)
    assert [outcome.misfit > 0.1 for outcome in report.cases] == [True, True]
    assert not report.passed


@pytest.mark.parametrize(
    ("signs", "failing"),
    [
        ([[-1, -1], [1, 1], [1, 1]], ["force-2d", "lamb-2d", "modes-2d"]),
        ([[1, 1], [-1, -1], [-1, -1]], ["moment-2d", "garvin"]),
        ([[1, 1], [1, -1], [-1, 1]], ["moment-2d"]),
    ],
    ids=["force", "moment", "shear moment"],
)
def test_a_flipped_sign_in_the_source_fails(monkeypatch, program, signs, failing):
    strengths = forcing._strengths
    monkeypatch.setattr(forcing, "_strengths", lambda *arguments: strengths(*arguments) * signs)
    code, out, _ = program(*QUICK, "--device", "cpu")
    assert code == 1
    assert f"{len(failing)} of 5 failed: {', '.join(failing)}." in out


def test_a_refused_case_fails_and_the_others_still_run():
    refused, other = validate(["modes-2d", "garvin"], "time.step=0.006").cases
    assert not refused.passed
    assert "stability limit" in str(refused)
    assert other.passed


def test_a_misfit_that_is_not_a_number_fails():
    assert not CaseOutcome("case", 0.01, 0.0, misfits={"displacement": {"R1": 0.0, "R2": np.nan}}).passed


@pytest.mark.parametrize(
    ("variable", "values", "power"), [("degree", range(2, 9), -6), ("step", [4, 2, 1], 1), ("step", [4, 2, 1], 3)]
)
def test_other_rates_fail(variable, values, power):
    assert not ConvergenceOutcome("study", variable, list(values), [value**power for value in values], {}).passed


def test_text_names_the_solver_and_plots_are_saved(program, tmp_path):
    code, out, _ = program("garvin", "--device", "cpu", "--precision", "float64", "--plots", tmp_path / "new")
    assert code == 0
    assert out.startswith("pass  garvin")
    assert "Ran on cpu" in out
    assert "segmented assembly in float64" in out
    assert (tmp_path / "new" / "garvin.displacement.png").read_bytes().startswith(b"\x89PNG")


def test_json(program):
    code, out, _ = program("force-2d", "--device", "cpu", "--json")
    (outcome,) = json.loads(out)["cases"]
    assert code == 0
    assert list(outcome["misfits"]) == ["displacement", "velocity", "acceleration"]
    assert outcome["misfit"] == max(max(row.values()) for row in outcome["misfits"].values())


def test_json_of_a_case_that_could_not_run(program):
    code, out, _ = program("garvin", "--device", "cpu", "--json", "--set", "time.step=1")
    (outcome,) = json.loads(out)["cases"]
    assert (code, outcome["passed"], outcome["misfit"]) == (1, False, None)
    assert "stability limit" in outcome["error"]


def test_list(program):
    assert [line.split()[0] for line in program("--list")[1].splitlines()] == list(CASES)
    assert [row["name"] for row in json.loads(program("--list", "--json")[1])] == list(CASES)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["garvin", "lamb2d"], "the nearest is 'lamb-2d'"),
        (["--device", "tpu"], "cuda"),
        (["--precision", "float16"], "float32"),
        (["--set", "time.ned=1"], "'end'"),
        (["--plots", __file__], "it is a file"),
    ],
)
def test_bad_input_runs_nothing(program, arguments, message):
    code, out, err = program(*arguments)
    assert (code, out) == (2, "")
    assert message in err


def test_a_missing_gpu_is_bad_input():
    if not why_no_gpu():
        pytest.skip("a GPU is present")
    with pytest.raises(sem.InputError, match="cuda was asked for"):
        validate(device="cuda")

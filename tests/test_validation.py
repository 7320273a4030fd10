"""The analytic cases pass, and they fail when the physics is wrong."""

import json
import sys
from dataclasses import replace

import numpy as np
import pytest

import sem
from sem.backends.selection import why_no_gpu
from sem.cli.main import main
from sem.physics import elastic
from sem.placement import forcing
from sem.validation.cases import CASES
from sem.validation.comparison import compare
from sem.validation.meshes import deformed_box, quadrature
from sem.validation.outcomes import CaseOutcome, ConvergenceOutcome

QUICK = ["force-2d", "moment-2d", "lamb-2d", "garvin", "modes-2d"]
QUICK_MEDIA = ["viscoelastic-2d", "acoustic-2d", "sea-floor-2d", "zinc-2d", "sh-force", "sh-moment"]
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


@pytest.mark.parametrize("names", [QUICK, QUICK_MEDIA], ids=["elastic", "other media"])
def test_quick_cases(solver, names):
    report = validate(names, **solver)
    assert report.passed, str(report)
    assert [outcome.name for outcome in report.cases] == names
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


@pytest.mark.slow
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
    monkeypatch.setattr("sem.equations.elastic.ELASTIC", elastic.ELASTIC._replace(stress=law))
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


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def exhaustive(*values):
    return pytest.param(*values, marks=[pytest.mark.slow, pytest.mark.exhaustive])


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("viscoelastic-2d", ["materials.0.qkappa=null"]),
        ("viscoelastic-2d", ["materials.0.qmu=null"]),
        ("viscoelastic-2d", ["attenuation.reference_frequency=15"]),
        ("acoustic-2d", ["materials.0.qkappa=null", "attenuation=null"]),
        ("acoustic-2d", ["sources.0.pressure=-1e5"]),
        ("sea-floor-2d", ["sources.0.pressure=-1e5"]),
        ("sea-floor-2d", ["materials.1.density=2000"]),
        ("sea-floor-2d", ["receivers.1.side=solid"]),
        ("sea-floor-2d", ["receivers.2.side=fluid"]),
        ("zinc-2d", ["materials.0.stiffness.c13=-50e9"]),
        ("sh-force", ["sources.0.force=-1e9"]),
        ("sh-force", ["boundaries.top=rigid"]),
        ("sh-moment", ["sources.0.moment_tensor.xy=-9e11"]),
        ("sh-moment", ["sources.0.moment_tensor.yz=7e11"]),
        exhaustive("viscoelastic-3d", ["materials.0.qp=null", "materials.0.qs=null", "attenuation=null"]),
        slow("viscoelastic-3d", ["materials.0.qp=15"]),
        slow("acoustic-3d", ["sources.0.pressure=-1e8"]),
        slow("sea-floor-3d", ["sources.0.pressure=-1e8"]),
        slow("tilted-shale-3d", ["materials.0.thomsen.tilt=55"]),  # from the horizontal
        exhaustive("tilted-shale-3d", ["materials.0.thomsen.azimuth=245"]),  # anticlockwise from north
        exhaustive("tilted-shale-3d", ["materials.0.thomsen.azimuth=335"]),  # anticlockwise from east
        slow("tilted-shale-3d", ["materials.0.thomsen.azimuth=295"]),  # of the lower end
        exhaustive("tilted-shale-3d", ["materials.0.thomsen.delta=-0.1"]),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_a_solver_that_is_given_another_problem_fails(name, changes):
    (outcome,) = validate(name, *changes).cases
    print(outcome)
    assert outcome.error is None
    assert outcome.misfit > 2 * outcome.tolerance


@pytest.mark.parametrize("name", ["acoustic-2d", "sea-floor-2d"])
def test_the_sign_of_the_pressure_is_judged_apart_from_the_motion(name):
    experiment = CASES[name].build()
    flipped = replace(experiment, pressure=lambda *arguments: -experiment.pressure(*arguments))
    misfits = compare(flipped, [ONE_THREAD, "solver.device=cpu"]).misfits
    assert min(misfits["pressure"].values()) > 1.9
    assert max(misfits["displacement"].values()) < CASES[name].tolerance


def test_pressure_is_compared_in_the_water_and_motion_everywhere():
    misfits = validate("sea-floor-2d").cases[0].misfits
    assert list(misfits["pressure"]) == ["R1", "R2"]
    assert list(misfits["displacement"]) == list(misfits["velocity"]) == ["R1", "R2", "R3", "R4"]


@pytest.mark.parametrize(
    ("name", "titles"), [("sh-force", {"displacement": "y"}), ("sea-floor-2d", {"pressure": "p", "velocity": "xz"})]
)
def test_plots_name_their_components(monkeypatch, tmp_path, name, titles):
    figures = {}
    monkeypatch.setattr("sem.validation.plots._save", lambda figure, path: figures.update({path.name: figure}))
    validate(name, plots=tmp_path)
    for quantity, components in titles.items():
        labels = [panel.get_title().partition(" (")[0] for panel in figures[f"{name}.{quantity}.png"].axes]
        assert [label for label in labels if label.startswith("R1")] == [f"R1, {axis}" for axis in components]


def test_a_refused_case_fails_and_the_others_still_run():
    refused, other = validate(["modes-2d", "garvin"], "time.step=0.006").cases
    assert not refused.passed
    assert "CFL limit" in str(refused)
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
    assert "CFL limit" in outcome["error"]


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

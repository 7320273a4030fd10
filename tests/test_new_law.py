"""The physics that the guide adds runs as it stands there."""

import re
from pathlib import Path

import pytest
from gradient_cases import case, gaps
from small_runs import config, cube

import sem
from sem.signal.misfit import misfit

GUIDE = Path(__file__).parent.parent / "docs" / "extending.md"
COPPER = dict.fromkeys(["c11", "c22", "c33"], 168e9) | dict.fromkeys(["c12", "c13", "c23"], 121e9)
COPPER |= dict.fromkeys(["c44", "c55", "c66"], 75e9)


def from_the_guide():
    names = {}
    for block in re.findall(r"(?s)```python\n(.*?)```", GUIDE.read_text(encoding="utf-8")):
        exec(block, names)
    return names


@pytest.mark.slow
def test_a_cubic_law_matches_the_general_one(solver):
    settings = case("zinc", "stacey", solver, dimension=3)[0] | {"materials": [{"density": 8960, "stiffness": COPPER}]}
    cubic = sem.prepare_inversion(settings, mesh=cube(3, 2), physics=[from_the_guide()["Cubic"]])
    assert cubic.setup.problem.fields[0].operator.integrand.layouts[0].law.moduli == 3
    assert gaps(cubic.gradient(), sem.gradient(settings, mesh=cube(3, 2))) < 1e-9


def test_the_guide_s_nonlinear_law_and_node_operation_act(solver):
    settings, guide = config(2, solver, time={"end": 1.0, "dispersion_correction": False}), from_the_guide()
    linear = sem.run(settings, mesh=cube(2, 6)).displacement
    for name in "Damaged", "Sprung":
        assert 0.01 < misfit(sem.run(settings, mesh=cube(2, 6), physics=[guide[name]]).displacement, linear) < 1

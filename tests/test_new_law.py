"""The law that the architecture guide adds is all that a run and its gradient need."""

import re
import textwrap
from pathlib import Path

import pytest
from gradient_cases import case, gaps
from sem.model.medium import Medium
from small_runs import cube

import sem

GUIDE = Path(__file__).parent.parent / "docs" / "architecture.md"
COPPER = dict.fromkeys(["c11", "c22", "c33"], 168e9) | dict.fromkeys(["c12", "c13", "c23"], 121e9)
COPPER |= dict.fromkeys(["c44", "c55", "c66"], 75e9)


@pytest.mark.slow
def test_a_cubic_law_matches_the_general_one(solver, monkeypatch):
    settings = case("zinc", "stacey", solver, dimension=3)[0] | {"materials": [{"density": 8960, "stiffness": COPPER}]}
    general, guide = sem.gradient(settings, mesh=cube(3, 2)), {}
    exec(textwrap.dedent(re.search(r"(?s)```python\n(.*?)```", GUIDE.read_text(encoding="utf-8"))[1]), guide)

    def rule(local):
        return [local.speeds[2], local.tensor[0, 0], local.tensor[0, 1], local.tensor[3, 3]]

    monkeypatch.setattr(Medium, "law", lambda self, general: guide["CUBIC"])
    monkeypatch.setattr(Medium, "rule", lambda self, general, for_faces=False: rule)
    assert gaps(sem.gradient(settings, mesh=cube(3, 2)), general) < 1e-9

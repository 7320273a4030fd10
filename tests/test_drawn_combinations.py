"""Features in seeded combinations, on each back end against the NumPy reference."""

import json
import subprocess

import drawn_runs
import pytest
from drawn_runs import CHOICES, build, draws, run
from full_runs import environment, launcher
from numpy_reference import Reference

import sem
from sem.signal.misfit import misfit

ONE_THREAD = {"device": "cpu", "threads": 1}
DRAWS = draws(21, seed=0)
DRAWS += [  # what that seed misses
    DRAWS[0] | {"boundary": "absorbing", "attenuation": True, "mesh": "curved", "degree": 3} | own
    for own in (
        {"medium": "sea", "dimension": 3, "levels": True, "ranks": 1, "resume": True},
        {"medium": "sea", "dimension": 2, "levels": False, "ranks": 2, "resume": False},
        {"medium": "rock", "dimension": 2, "levels": True, "ranks": 1, "resume": True},
    )
]
QUICK = next(draw for draw in DRAWS if draw["ranks"] == 1 and draw["dimension"] == 2 and draw["levels"])


def named(draw):
    return "-".join(name if value is True else str(value) for name, value in draw.items() if value is not False)


def test_every_choice_is_drawn():
    assert all({draw[name] for draw in DRAWS} == set(values) for name, values in CHOICES.items())


@pytest.mark.parametrize(
    "draw", [pytest.param(draw, id=named(draw), marks=[] if draw is QUICK else pytest.mark.slow) for draw in DRAWS]
)
def test_the_back_end_matches_the_numpy_reference(draw, solver, tmp_path):
    path, solver = str(tmp_path / "run.h5"), solver | {"threads": 1} if draw["ranks"] > 1 or draw["levels"] else solver
    if draw["levels"]:  # the automatic step would do without them, as these meshes are so coarse for their waves
        settings, mesh = build(draw, ONE_THREAD)
        draw = draw | {"step": round(2.2 * sem.prepare(settings, mesh=mesh).time_axis.step, 6)}
    if draw["ranks"] > 1:
        command = [*launcher(draw["ranks"]), drawn_runs.__file__, json.dumps([draw, solver, path])]
        done = subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr[-3000:]
    else:
        run(draw, solver, path)
    if draw["resume"]:
        assert 0 < sem.load(path).attributes["checkpoint_step"] < sem.load(path).attributes["steps"]
        run(draw, solver, path, resume=True)

    settings, mesh = build(draw, ONE_THREAD)
    simulation, result = sem.prepare(settings, mesh=mesh), sem.load(path)
    assert result.attributes["time_step"] == simulation.time_axis.step
    assert result.time_levels.any() == draw["levels"]
    expected = Reference(simulation).traces()
    worst = max(misfit(*pair) for name, own in expected.items() for pair in zip(result.traces(name), own, strict=True))
    print(f"{named(draw)}: {worst:.1e}")
    assert worst < (1e-4 if draw["precision"] == "float32" else 1e-10)

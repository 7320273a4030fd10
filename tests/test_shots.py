"""Many shots on one set-up, and a simulation that is changed and run again."""

import subprocess

import numpy as np
import pytest
from full_runs import environment, launcher
from small_runs import ROCK, config, cube
from typer.testing import CliRunner

import sem
from sem.api import prepare_shots
from sem.cli.main import app
from sem.config.loading import dump_config
from sem.signal.misfit import misfit

BOX = {"box": {"x": [0, 1000], "z": [0, 1000]}, "elements": [10, 10]}


def source(x, frequency=2):
    return {"position": [x, 600], "force": [0, 1e9], "time_function": {"type": "ricker", "frequency": frequency}}


def survey(solver=None, count=5, **changes):
    settings = config(2, solver or {"device": "cpu"}, mesh=BOX, **changes)
    del settings["sources"]
    shots = [{"sources": [source(200 + 100 * index)]} for index in range(count)]
    shots[1] |= {"name": "west", "receivers": [{"name": "own", "position": [100, 900]}]}
    return settings | {"shots": shots}


def test_each_shot_is_the_run_that_it_would_be_alone(solver, tmp_path):
    settings = survey({key: value for key, value in solver.items() if key != "threads"})
    results = sem.run_shots(settings, output=tmp_path / "line.h5")
    assert list(results) == ["0001", "west", "0003", "0004", "0005"]
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(f"line.{name}.h5" for name in results)
    assert results["west"].names == ["own"] and results["0003"].names == ["deep", "top"]
    for index, result in enumerate(results.values()):
        assert misfit(result.displacement, sem.run(sem.load_config(settings).shot(index)).displacement) < 1e-5
        assert result.config.sources[0].position[0] == 200 + 100 * index


def test_the_layer_and_the_band_serve_every_shot():
    settings = survey(count=2, boundaries={}, materials=[ROCK | {"qmu": 30}], attenuation={"reference_frequency": 2})
    settings["shots"][0]["sources"] = [source(300, 5)]
    for index, result in enumerate(sem.run_shots(settings).values()):
        alone = sem.run(
            sem.load_config(settings).shot(index),
            overrides=[f"output.interval={result.interval}", f"time.start={result.time[0]}"],
        )
        assert misfit(result.displacement, alone.displacement) < 0.005


def test_finished_shots_outlast_an_interruption(tmp_path):
    settings = survey({"device": "cpu", "threads": 1}, output={"file": tmp_path / "line.h5"})

    def stop_after_two(name, result):
        if name == "west":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as cause:
        prepare_shots(settings).run(ended=stop_after_two)
    assert "3 of 5 shots are left" in cause.value.__notes__[0]
    times = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
    assert len(times) == 2
    with pytest.raises(sem.InputError, match=r"line\.0001\.h5 holds a finished run"):
        sem.run_shots(settings)
    with pytest.raises(sem.InputError, match=r"cannot be resumed: materials\[0\].vp was 3000.0"):
        sem.run_shots(settings | {"materials": [ROCK | {"vp": 3100}]}, resume=True)
    assert [result.status for result in sem.run_shots(settings, resume=True).values()] == ["complete"] * 5
    assert times == {path: path.stat().st_mtime_ns for path in times}


def test_old_shots_all_go_before_new_ones_come(tmp_path):
    settings = survey({"device": "cpu", "threads": 1}, output={"file": tmp_path / "line.h5"})
    sem.run_shots(settings)
    settings["time"] = {"end": 1.1}

    def stop(name, result):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        prepare_shots(settings, overwrite=True).run(ended=stop)
    assert [path.name for path in tmp_path.iterdir()] == ["line.0001.h5"]
    assert all(result.config.time.end == 1.1 for result in sem.run_shots(settings, resume=True).values())


def write(folder, settings):
    (folder / "line.yaml").write_text(dump_config(sem.load_config(settings)))
    return str(folder / "line.yaml")


def test_the_commands_take_shots(tmp_path):
    path, invoke = write(tmp_path, survey()), CliRunner().invoke
    assert "5; the rows below are for the first" in invoke(app, ["check", path]).output
    said = invoke(app, ["run", path]).output
    assert said.count("Wrote") == 5 and said.count("resolution") == 1 and "Ran 5 shots" in said
    (tmp_path / "line.0004.h5").unlink()
    said = invoke(app, ["run", path, "--resume"]).output
    assert said.count("Wrote") == 1 and "Kept 4 finished shots" in said
    assert (
        invoke(app, ["plot", path]).exit_code
        == invoke(app, ["mesh", path, "-o", str(tmp_path / "m.vtu")]).exit_code
        == 0
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("shots.2.sources.0.position=[5000, 0]", r"shots\[2\].sources\[0\].position: .*outside"),
        ("shots.3.sources.0.position=[1, 2, 3]", r"shots\[3\].sources\[0\].position: has 3 entries"),
        ("shots.1.receivers.0.position=[-50, 0]", r"shots\[1\].receivers\[0\]"),
        ("shots.4.sources.0.force=[0, 1e60]", r"shots\[4\].sources .*: motion of about"),
        ("output.file=.", "this is a folder"),
        ("shots.0.name=West", r"shots\[1\].name.*also named"),
        ("shots.0.name=../up", "part of a file name"),
        ("shots.4.sources.0.time_function.frequency=60", r"shots\[4\].sources\[0\].time_function.*is too coarse"),
        ("sources=[{position: [1, 1], force: [0, 1], time_function: {type: ricker, frequency: 1}}]", "not both"),
    ],
)
def test_a_bad_shot_is_named_before_any_runs(tmp_path, change, message):
    with pytest.raises(sem.InputError, match=message):
        sem.run_shots(write(tmp_path, survey()), overrides=[change])
    assert not list(tmp_path.glob("*.h5"))


def test_each_call_points_to_the_other():
    with pytest.raises(sem.InputError, match=r"use sem\.run_shots"):
        sem.run(survey())
    with pytest.raises(sem.InputError, match=r"use sem\.run$"):
        sem.run_shots(config(2, {}, mesh=BOX))


@pytest.mark.slow
@pytest.mark.parametrize(("ranks", "count", "each"), [(2, 5, 1), (4, 2, 2)])
def test_ranks_share_the_shots_out(tmp_path, ranks, count, each):
    settings = survey(count=count)
    command = [*launcher(ranks), "-m", "sem", "run", write(tmp_path, settings)]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=200)
    assert (done.returncode, done.stdout.count("Wrote")) == (0, count), done.stderr
    for name, alone in sem.run_shots(settings).items():
        result = sem.load(tmp_path / f"line.{name}.h5")
        assert result.attributes["ranks"] == each and misfit(result.displacement, alone.displacement) < 1e-5


@pytest.mark.parametrize("boundaries", [{}, {"all": "stacey"}])
def test_a_changed_simulation_is_a_new_one_that_keeps_what_it_can(boundaries):
    settings, mesh = config(2, {"device": "cpu"}, sources=[source(400)], boundaries=boundaries), cube(2, 10)
    first = sem.prepare(settings, mesh=mesh)
    before = first.run().displacement
    changes = {
        "moved": {"sources": [source(420)]},
        "sharper": {"sources": [source(400, 6)]},
        "slower": {"materials": [ROCK | {"vs": 1500}]},
    }
    for name, sections in changes.items():
        changed = first.changed(**sections)
        assert changed.domain.topology is first.domain.topology
        assert (changed.problem is first.problem) == (name == "moved" or (name == "sharper" and bool(boundaries)))
        assert np.array_equal(changed.run().displacement, sem.run(settings | sections, mesh=mesh).displacement)
    assert np.array_equal(first.run().displacement, before)


def test_a_model_that_was_changed_in_place_is_sampled_again():
    vs, grid = np.full((4, 4), 1700.0), {"axes": ["z", "x"], "extent": {"x": [0, 1000], "z": [0, 1000]}}
    materials = [{"model": {"arrays": {"vs": vs}} | grid, "vp": 3000, "density": 2200}]
    first = sem.prepare(config(2, {}, materials=materials), mesh=cube(2, 8))
    before = first.run().displacement
    vs *= 0.98
    assert misfit(first.changed(materials=materials).run().displacement, before) > 1e-3


def test_a_mesh_file_that_is_given_again_is_read_again(tmp_path):
    section = {"file": tmp_path / "mesh.msh"}
    sem.write_mesh(cube(2, 8), section["file"])
    first = sem.prepare(config(2, {}, mesh=section))
    section["file"].unlink()
    sem.write_mesh(cube(2, 9), section["file"])
    assert len(first.changed(mesh=section).domain.mesh.cells) == 81


def test_given_relaxation_times_are_fitted_to_the_new_sources_band():
    attenuation = {"reference_frequency": 2, "relaxation_times": [0.004, 0.012, 0.04, 0.12, 0.4, 1.2]}
    settings = config(
        2, {"device": "cpu"}, sources=[source(400)], materials=[ROCK | {"qmu": 20}], attenuation=attenuation
    )
    sections, mesh = {"sources": [source(400, 6)]}, cube(2, 10)
    changed = sem.prepare(settings, mesh=mesh).changed(**sections)
    assert np.array_equal(changed.run().displacement, sem.run(settings | sections, mesh=mesh).displacement)

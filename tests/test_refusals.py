"""Input that is wrong only together with its mesh gets one clear message before any stepping."""

from dataclasses import replace

import mesh_shapes as shapes
import numpy as np
import pytest
from small_runs import ROCK, config, cube

import sem
from sem.backends import selection
from sem.model.boundaries import CONDITIONS


def grouped():
    mesh = cube(2, 4)
    faces = {"west": np.array([[0, 5], [5, 10]]), "low": np.array([[0, 5], [0, 1]]), "fault": np.array([[6, 7]])}
    return replace(mesh, regions={"lower": np.arange(8), "upper": np.arange(8, 16)}, face_groups=faces, name="m.msh")


def source(**changes):
    return [config(2, {})["sources"][0] | changes]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"materials": [ROCK | {"region": "lower"}]}, r"element 9 at \(125, 625\) \(region upper\) has no material"),
        ({"materials": [ROCK, ROCK | {"region": "upper"}]}, r"materials\[1\]: element 9 .* has two materials"),
        ({"materials": [ROCK | {"region": "uper"}]}, r"m.msh has no region 'uper'. Did you mean 'upper'"),
        ({"materials": [ROCK | {"z": [0, 300]}, ROCK | {"z": [450, 1e3]}]}, "has no material from z = 300 to 450"),
        ({"materials": [ROCK | {"z": [0, 300]}, ROCK | {"z": [310, 1e3]}]}, "no material .* 300 .* 310"),
        ({"materials": [ROCK | {"z": [0, 600]}, ROCK | {"z": [590, 1e3]}]}, "has two materials"),
        ({"materials": [ROCK, ROCK | {"z": [2e3, 3e3]}]}, r"materials\[1\]: it applies to no element"),
        (
            {"materials": [ROCK | {"z": [0, 300]}, ROCK | {"z": [300, 310]}, ROCK | {"z": [310, 1e3]}]},
            r"materials\[1\]: it holds at no GLL point",
        ),
        ({"materials": [ROCK | {"vs": {"value": 1700, "gradient": [0, -2]}}]}, r"at \(0, 1000\) it gives .* vs -300"),
        ({"boundaries": {"wset": "free"}}, "no face group 'wset'. Did you mean 'west'"),
        ({"boundaries": {"fault": "rigid"}}, "1 of its faces lie inside m.msh"),
        ({"boundaries": {"west": "rigid", "low": "free"}}, "1 of its faces are also in 'west'"),
        ({"sources": source(position=[500, 1012])}, r"sources\[0\].position: .* lies 12 m outside m.msh"),
        ({"receivers": [{"name": "R", "position": [-3, -4]}]}, r"receivers\[0\]: R at \(-3, -4\) lies 5 m outside"),
        (
            {"sources": source(position=[0, 500], force=[1, 0], moment_tensor=None), "boundaries": {"all": "rigid"}},
            "lies on a rigid boundary",
        ),
        ({"time": {"start": 0, "end": 1}}, "already reached 100% of its peak"),
        ({"sources": source(time_function={"type": "ricker", "frequency": 2, "delay": 9})}, "after the run's end"),
        ({"sources": source(time_function={"type": "table", "times": [0, 1, 10], "values": [0, 1, 1]})}, "swings to 3"),
        ({"sources": source(moment_tensor={"xx": 1e300})}, "beyond what float32 can hold"),
        ({"output": {"low_pass": 1e-300}}, "too briefly for a filter"),
        ({"output": {"interval": 0.5}}, "output.interval: it keeps frequencies up to 0.8 Hz.*low_pass: 0.8"),
        ({"output": {"interval": 1e9}}, "output.interval: .* more than the limit"),
        ({"materials": [ROCK | {"density": 2.2}]}, "density: it is 2.2, but must be in kg/m³"),
        ({"materials": [ROCK | {"vs": 1.5}]}, "vs: it is 1.5, but must be in m/s"),
        ({"materials": [ROCK | {"density": {"value": 2.2, "gradient": [0, -1e-4]}}]}, "must be in kg/m³"),
        ({"time": {"end": 1e9}}, "more than the limit"),
        ({"mesh": {"box": {"x": [0, 1], "z": [0, 1]}, "elements": [1, 1]}}, "a Mesh was passed as well"),
        ({"output": {"snapshots": [{"type": "volume", "interval": 1}]}}, "give output.file"),
        ({"output": {"file": "no.h5", "snapshots": [{"type": "slice", "z": -5, "interval": 1}]}}, "the slice misses"),
    ],
)
def test_refusal(changes, message):
    with pytest.raises(sem.InputError, match=message):
        sem.run(config(2, {}, **changes), mesh=grouped())


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({"output": {"interval": 0.2}}, "output.interval keeps frequencies up to 2 Hz"),
    ],
)
def test_doubtful_input_runs_with_a_warning(changes, warning, caplog):
    assert sem.run(config(2, {}, **changes), mesh=cube(2, 4)).status == "complete"
    assert warning in caplog.text


def test_a_low_pass_confirms_a_long_interval():
    sem.prepare(config(2, {}, output={"interval": 0.5, "low_pass": 0.8}), mesh=cube(2, 4))


def test_a_confirmed_low_density_is_taken_as_it_stands():
    light = ROCK | {"density": ROCK["density"] / 1000, "units": "SI"}
    usual, scaled = (sem.run(config(2, {}, materials=[each]), mesh=cube(2, 4)).displacement for each in (ROCK, light))
    assert np.abs(scaled / 1000 - usual).max() < 1e-4 * np.abs(usual).max()


def test_a_tangled_element_is_named_by_its_own_number():
    mesh = replace(cube(2, 4), cell_ids=np.arange(16) + 101)
    mesh.points[6] += 200
    with pytest.raises(sem.InputError, match=r"element 106 at \(425, 425\) is tangled"):
        sem.run(config(2, {}), mesh=mesh)


def test_unmerged_blocks_are_refused():
    mesh = shapes.side_by_side(cube(2, 4), shapes.moved(cube(2, 4), lambda points: points + np.array([1000, 0])))
    with pytest.raises(sem.InputError, match=r"(?i)merge"):
        sem.run(config(2, {}), mesh=mesh)


def test_the_narrower_boundary_name_wins():
    settings = config(2, {}, boundaries={"west": "free", "all": "rigid", "sides": "stacey"})
    conditions = sem.Simulation(sem.load_config(settings), grouped()).domain.boundaries.conditions
    assert dict(zip(CONDITIONS, np.bincount(conditions), strict=False)) == {"free": 2, "rigid": 8, "stacey": 6}


def test_cuda_without_a_gpu_is_an_error_and_auto_says_why(monkeypatch):
    monkeypatch.setattr(selection, "sees_gpu", lambda: True)
    monkeypatch.setattr(selection.importlib.util, "find_spec", lambda name: None)
    with pytest.raises(sem.InputError, match="cuda was asked for, but an NVIDIA GPU is present but CuPy is missing"):
        selection.choose_device(sem.load_config(config(2, {"device": "cuda"})))
    device, reason, passed_over = selection.choose_device(sem.load_config(config(2, {})))
    assert device.kind == "cpu" and passed_over
    assert "CuPy is missing" in reason


def test_default_boundaries_go_by_position_whatever_the_file_calls_its_faces():
    mesh = replace(cube(2, 4), face_groups={"bottom": np.array([[20, 21]]), "top": np.array([[0, 1]])})
    domain = sem.Simulation(sem.load_config(config(2, {}, boundaries={})), mesh).domain
    assert domain.boundaries.under("free")[0].tolist() == [12, 13, 14, 15]

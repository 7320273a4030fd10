"""A nonlinear law with state and a node operation, added from outside the package, against closed forms."""

import json
import subprocess

import added_physics
import numpy as np
import pytest
from added_physics import plastic, run, with_everything, with_friction
from full_runs import environment, launcher, stop_at, worst_difference
from small_runs import config, cube

import sem
from sem.equations.acoustic import Acoustic
from sem.equations.elastic import Elastic
from sem.physics.law import NonlinearLaw
from sem.physics.node_operation import NodeOperation, Nodes, Stage
from sem.runtime.time_loop import ChunkSizes
from sem.signal.misfit import misfit

SPEED, DENSITY, WIDTH = 1000.0, 2000.0, 10.0
IMPEDANCE = SPEED * DENSITY
ONE_THREAD = {"device": "cpu", "threads": 1}


def bar(solver, tractions, receivers, end):
    """A strip in which SH waves are plane. Its left end is loaded with smooth steps of traction, by their times."""
    steps = [
        {
            "position": [0, WIDTH / 2],
            "force": size * WIDTH,
            "time_function": {"type": "step", "sigma": 0.03, "delay": at},
        }
        for at, size in tractions.items()
    ]
    return {
        "mesh": {"box": {"x": [0, 1000], "z": [0, WIDTH]}, "elements": [100, 1]},
        "polarization": "sh",
        "materials": [{"vs": SPEED, "density": DENSITY}],
        "boundaries": {"all": "free", "xmax": "stacey"},
        "sources": steps,
        "receivers": [{"name": f"R{x}", "position": [x, WIDTH / 2]} for x in receivers],
        "time": {"start": 0, "end": end},
        "output": {"quantities": ["velocity"]},
        "solver": solver | {"allow_drift": True},
    }


def stopped_and_resumed(settings, physics, path, time):
    """Stop the run once the state matters, and finish it from its checkpoint."""
    simulation = sem.prepare(settings, physics=physics, output=path)
    simulation.chunk_sizes = ChunkSizes(chunk=64, ahead=0)
    with pytest.raises(KeyboardInterrupt):
        simulation.run(progress=stop_at(time / simulation.time_axis.step))
    assert time < sem.load(path).attributes["checkpoint_step"] * simulation.time_axis.step < time + 0.1
    return sem.run(settings, physics=physics, output=path, resume=True)


def velocity(result, receiver, time):
    return np.interp(time, result.time, result.velocity[receiver, 0])


def test_a_plastic_bar_has_a_precursor_a_slow_wave_and_unloads_elastically(solver, tmp_path):
    strength, load, hardening = 1e5, 1.5e5, 1 / 3
    slow_impedance = IMPEDANCE * np.sqrt(hardening / (1 + hardening))
    settings = bar(solver, {0.2: load, 0.8: -load}, [100, 400], 1.1)
    physics = [plastic((1, 2), strength, hardening)]
    result = stopped_and_resumed(settings, physics, tmp_path / "run.h5", 0.55)

    loaded = strength / IMPEDANCE + (load - strength) / slow_impedance
    assert velocity(result, 1, 0.75) == pytest.approx(strength / IMPEDANCE, rel=5e-3)
    assert velocity(result, 0, 0.7) == pytest.approx(loaded, rel=5e-3)
    # Without its state, the law would retrace its way and leave the bar at rest.
    assert velocity(result, 0, 1.05) == pytest.approx(loaded - load / IMPEDANCE, rel=5e-3)
    assert misfit(result.velocity, sem.run(settings, physics=physics).velocity) < 1e-4


def test_friction_sticks_and_then_slips_at_its_weakened_strength(solver, tmp_path):
    """A stuck plane bears twice the incident traction, and a slipping one passes on what its friction does not take."""
    static, dynamic = 2.4e5, 1e5
    settings = bar(solver, {0.2: 1e5, 0.5: 0.5e5}, [600], 1.45)
    physics = [with_friction(Elastic, 500, static, dynamic, 1e-3)]
    result = stopped_and_resumed(settings, physics, tmp_path / "run.h5", 1.15)

    slipping = (2 * 1.5e5 - dynamic) / (2 * IMPEDANCE)
    assert abs(result.velocity[0, 0, result.time < 1.0]).max() < 1e-6 * slipping
    assert result.velocity[0, 0, result.time > 1.35].mean() == pytest.approx(slipping, rel=5e-3)  # the drop rings
    assert misfit(result.velocity, sem.run(settings, physics=physics).velocity) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("friction", [False, True])
def test_they_combine_with_everything_and_resume_on_another_device(kernels, friction, tmp_path):
    double = {"precision": "float64"}
    whole, parts = tmp_path / "whole.h5", tmp_path / "parts.h5"
    result = run(2, ONE_THREAD | double, friction, whole)
    run(2, ONE_THREAD | double, friction, parts, stop=0.5)
    run(2, kernels | double, friction, parts, resume=True)
    assert result.time_levels.any() != friction
    assert worst_difference(parts, whole) < 1e-8

    settings, mesh, _ = with_everything(2, ONE_THREAD | double, friction)
    assert misfit(sem.run(settings, mesh=mesh).velocity, result.velocity) > 0.1


@pytest.mark.slow
def test_ranks_agree_in_three_dimensions(solver, tmp_path):
    double = {"precision": "float64", "threads": 1}
    job = {"dimension": 3, "solver": solver | double, "friction": True, "path": str(tmp_path / "ranks.h5")}
    command = [*launcher(2), added_physics.__file__, json.dumps(job | {"stop": 0.6})]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr[-3000:]
    run(**job, resume=True)
    run(3, ONE_THREAD | double, True, tmp_path / "one.h5")
    assert worst_difference(tmp_path / "ranks.h5", tmp_path / "one.h5") < 1e-8


@pytest.mark.parametrize("stage", Stage)
def test_an_operation_at_any_stage_can_pin_nodes(stage, solver):
    """An infinite mass, a spring that undoes the step and the like all come to a rigid face."""

    def pin(at):
        at.node.u = at.node.q = [0.0] * len(at.node.u)

    class Pinned(Elastic):
        def node_operations(self, length):
            positions = added_physics.geometry.positions(self.model.mesh, np.arange(36), 4)
            nodes = {"node": Nodes(self.name, np.flatnonzero(positions[1] < 1e-6))}
            late = [] if stage == Stage.AFTER_ASSEMBLY else [NodeOperation(pin, Stage.AFTER_UPDATE, nodes)]
            return [NodeOperation(pin, stage, nodes), *late]

    time = {"end": 1.0, "step": 0.004, "dispersion_correction": False}
    rigid = sem.run(config(2, solver, boundaries={"all": "free", "bottom": "rigid"}, time=time), mesh=cube(2, 6))
    pinned = sem.run(config(2, solver, boundaries={"all": "free"}, time=time), mesh=cube(2, 6), physics=[Pinned])
    assert misfit(pinned.displacement, rigid.displacement) < 1e-5


@pytest.mark.parametrize(
    ("section", "values"),
    [
        ("time", {"dispersion_correction": True}),
        ("time", {"local_stepping": True}),
        ("output", {"energy_interval": 0.1}),
        ("output", {"quantities": ["pressure"]}),
    ],
)
def test_what_needs_linear_physics_is_refused(section, values):
    settings = config(2, ONE_THREAD)
    physics = [with_friction(plastic((2, 2), 1e5, 0.3), 500, 1e5, 1e5, 1)]
    with pytest.raises(sem.InputError, match=rf"{section}\.{next(iter(values))}.*only for linear physics"):
        sem.prepare(settings | {section: settings.get(section, {}) | values}, mesh=cube(2, 6), physics=physics)


def test_a_gradient_is_refused():
    with pytest.raises(sem.InputError, match="a gradient needs linear physics, and Plastic is not"):
        sem.gradient(config(2, ONE_THREAD), mesh=cube(2, 6), physics=[plastic((2, 2), 1e5, 0.3)])


def test_a_run_cannot_go_on_with_other_physics(tmp_path):
    settings = bar(ONE_THREAD, {0.2: 1.5e5}, [100], 0.4)
    settings["time"]["dispersion_correction"] = False
    with pytest.raises(KeyboardInterrupt):
        sem.run(settings, physics=[plastic((1, 2), 1e5, 0.3)], output=tmp_path / "run.h5", progress=stop_at(1))
    for physics in [], [plastic((1, 2), 2e5, 0.3)]:
        with pytest.raises(sem.InputError, match="the physics has changed"):
            sem.run(settings, physics=physics, output=tmp_path / "run.h5", resume=True)


def test_a_misspelt_result_is_an_error():
    def forgetful(at):
        at.stres = at.stress

    class Misspelt(Elastic):
        nonlinear_law = NonlinearLaw(forgetful)

    with pytest.raises(TypeError, match="forgetful assigns to stres"):
        sem.prepare(config(2, ONE_THREAD), mesh=cube(2, 6), physics=[Misspelt])


def drag(at):
    at.node.q = [q - at.size * u for q, u in zip(at.node.q, at.node.u, strict=True)]


def with_operations(*changes):
    given = {"function": drag, "stage": Stage.BEFORE_ELEMENTS, "nodes": {"node": Nodes("solid", [362, 512])}}
    given["parameters"] = {"size": [1e9, 1e9]}

    class Added(Elastic):
        def node_operations(self, length):
            return (NodeOperation(**given | change) for change in changes)

    return [Added]


def with_law(function, *declared, **members):
    return [type("Added", (Elastic,), {"nonlinear_law": NonlinearLaw(function, *declared)} | members)]


def halve(at):
    at.stress = [[0.5 * entry for entry in row] for row in at.stress]


def halve_in_place(at):
    at.stress[0][0] *= 0.5


class Short(Elastic):
    def rule(self, anisotropic, for_faces=False):
        return lambda local: super(Short, self).rule(anisotropic, for_faces)(local)[:2]


@pytest.mark.parametrize(
    ("physics", "message"),
    [
        (lambda: with_operations({"stage": "BEFORE_ELEMENTS"}), "drag needs a stage"),
        (lambda: with_operations({"states": {"size": ()}}), "one name for two things"),
        (lambda: with_operations({"nodes": {"node": Nodes("solid", [])}}), "has no nodes"),
        (lambda: with_operations({"nodes": {"node": Nodes("elastic", [1, 2])}}), "the run has 'solid'"),
        (lambda: with_operations({"nodes": {"node": Nodes("solid", [1, -1])}}), "integers from 0 to 899"),
        (lambda: with_operations({"nodes": {"node": Nodes("solid", [1, 900])}}), "integers from 0 to 899"),
        (lambda: with_operations({"nodes": {"node": Nodes("solid", [True, False])}}), "integers from 0 to 899"),
        (lambda: with_operations({"parameters": {"size": 1.0}}), "value of 'size' for each of its 2 items"),
        (lambda: with_operations({"parameters": {"size": [1, np.nan]}}), "finite value of 'size'"),
        (lambda: with_operations({"function": lambda at: at.node.q}), "must assign its results"),
        (lambda: with_law(halve, (), {"gradient": ()}), "a name for each value"),
        (lambda: with_law(halve, "size"), "a tuple of parameters"),
        (lambda: with_law(halve, ("size",)), "must give finite values of 'size'"),
        (lambda: with_law(halve_in_place), "does not support item assignment"),
        (lambda: with_law(lambda at: float(at.time_step)), "use sqrt, exp and log"),
        (lambda: with_law(halve, is_nonlinear=lambda self, material: False), "acts in none of the materials"),
        (lambda: with_law(halve, non_linear_law=NonlinearLaw(halve)), "non_linear_law would be ignored"),
        (lambda: [type("Added", (Acoustic,), {})], "the model has no fluid"),
        (lambda: [Elastic(None, None)], "physics takes classes"),
        (lambda: [Short], "Short.rule gives 1 moduli, and its law needs 2"),
    ],
)
def test_a_mistake_in_added_physics_is_named(physics, message):
    with pytest.raises((sem.InputError, TypeError), match=message):
        sem.prepare(config(2, ONE_THREAD), mesh=cube(2, 6), physics=physics())


def test_pressure_is_refused_for_another_linear_law():
    with pytest.raises(sem.InputError, match=r"output\.quantities.*unlike Short"):
        sem.prepare(config(2, ONE_THREAD, output={"quantities": ["pressure"]}), mesh=cube(2, 6), physics=[Short])


def test_an_operation_is_traced_anew_for_each_run_and_two_may_name_their_states_alike(tmp_path):
    factor = [1.0]

    def spring(at):
        at.history = at.history + at.node.u[0] ** 2
        at.node.q = [q - factor[0] * at.size * u for q, u in zip(at.node.q, at.node.u, strict=True)]

    def traces(copies, **options):
        physics = with_operations(*[{"function": spring, "states": {"history": ()}}] * copies)
        return sem.run(config(2, ONE_THREAD), mesh=cube(2, 6), physics=physics, **options).displacement

    single, double = traces(1, output=tmp_path / "run.h5"), traces(2)
    factor[0] = 2.0
    assert misfit(traces(1), double) < 1e-5 < 1e-2 < misfit(single, double)
    with pytest.raises(sem.InputError, match="the physics has changed"):
        traces(1, output=tmp_path / "run.h5", resume=True)

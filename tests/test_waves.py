"""Laws that the waves must obey, whatever the mesh."""

import multiprocessing
import sys
from dataclasses import replace

import mesh_shapes as shapes
import numpy as np
import pytest
from small_runs import ROCK, awkward, config, cube

import sem
from sem.backends.cpu.device import max_threads
from sem.signal.misfit import misfit
from sem.validation.analytic import UniformMedium, full_space_force

RICKER = {"type": "ricker", "frequency": 3.0}


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.slow
def test_reciprocity_with_every_kind_of_boundary(solver, dimension):
    one, other = [310, 520, 730][-dimension:], [820, 140, 1000][-dimension:]

    def response(source, receiver, direction):
        settings = config(dimension, solver, boundaries={"xmin": "rigid"})
        settings["sources"] = [{"position": source, "force": np.eye(dimension)[direction], "time_function": RICKER}]
        settings["receivers"] = [{"name": "R", "position": receiver}]
        return sem.run(settings, mesh=awkward(dimension, 6)).traces()[0]

    assert misfit(response(one, other, 0)[-1], response(other, one, -1)[0]) < 2e-5


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("walls", ["free", "rigid"])
def test_a_closed_box_keeps_the_work_that_the_source_did(solver, dimension, walls):
    place, force = [430, 520, 610][-dimension:], np.array([1e6, -2e6, 3e6][-dimension:])
    settings = config(dimension, solver, boundaries={"all": walls}, time={"end": 4})
    settings["sources"] = [{"position": place, "force": force, "time_function": RICKER}]
    settings["receivers"] = [{"name": "R", "position": place}]
    settings["output"] = {"quantities": ["velocity"], "energy_interval": 0.1}
    result = sem.run(settings, mesh=awkward(dimension, 6))
    phase = (np.pi * RICKER["frequency"] * result.time) ** 2
    work = np.sum(force @ result.velocity[0] * (1 - 2 * phase) * np.exp(-phase)) * result.interval
    total = (result.energy.kinetic + result.energy.potential)[result.energy.time > 0.6]
    assert total == pytest.approx(total[0], rel=1e-5)
    assert total[0] == pytest.approx(work, rel=5e-3)


@pytest.mark.parametrize("dimension", [2, 3])
def test_stacey_boundaries_only_ever_remove_energy(solver, dimension):
    settings = config(dimension, solver, boundaries={"all": "stacey"}, output={"energy_interval": 0.05})
    settings["sources"][0]["time_function"], settings["time"] = RICKER, {"end": 2}
    energy = sem.run(settings, mesh=awkward(dimension, 6)).energy
    total = energy.kinetic + energy.potential
    assert (np.diff(total[energy.time > 0.5]) < 1e-7 * total.max()).all()
    assert total[-1] < 1e-3 * total.max()


def test_rigid_faces_do_not_move():
    settings = config(2, {}, boundaries={"top": "rigid"})
    deep, top = sem.run(settings, mesh=cube(2, 6)).traces()
    assert deep.any()
    assert not top.any()


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("kind", ["force", "moment_tensor"])
def test_a_point_on_shared_faces_counts_once_whatever_the_order_of_cells(dimension, kind):
    mesh, corner = cube(dimension, 8), np.full(dimension, 750.0)

    def traces(mesh, shift):
        settings = config(dimension, {}, time={"end": 1.0, "step": 0.003})
        settings["sources"][0]["position"] = corner + shift
        if kind == "force":
            settings["sources"][0] |= {"moment_tensor": None, "force": [1, 2, 3][:dimension]}
        settings["receivers"] = [{"name": "R", "position": corner / 3 + shift}]
        return sem.run(settings, mesh=mesh).traces()

    exact = traces(mesh, 0)
    assert misfit(traces(shapes.shuffled(mesh, np.random.default_rng(3)), 0), exact) < 1e-4
    assert misfit(traces(mesh, 0.01), exact) < (1e-3 if kind == "force" else 0.02)


def test_mirrored_cells_are_renumbered_and_counted():
    mesh = cube(3, 4)
    cells = mesh.cells.copy()
    cells[::3] = cells[::3, ::-1]
    prepared = sem.Simulation(sem.load_config(config(3, {})), replace(mesh, cells=cells))
    assert prepared.domain.mirrored == 22
    assert misfit(prepared.run().traces(), sem.run(config(3, {}), mesh=mesh).traces()) < 1e-5


def test_a_ready_ibool_gives_the_same_run():
    from sem.space.geometry import positions

    prepared = sem.Simulation(sem.load_config(config(2, {})), awkward(2, 6))
    cells = np.arange(36)
    nodes, ibool = np.unique(prepared.problem.fields[0].nodes(cells), return_inverse=True)
    coordinates = np.empty((len(nodes), 2))
    coordinates[ibool] = np.moveaxis(positions(prepared.domain.mesh, cells, 4), 0, -1)
    given = sem.run(config(2, {}), mesh=sem.mesh_from_ibool(ibool.reshape(36, 5, 5), coordinates))
    assert misfit(given.traces(), prepared.run().traces()) < 1e-4


@pytest.mark.slow
def test_strain_and_rotation_are_the_slopes_of_the_analytic_wave():
    settings = config(3, {}, boundaries={"all": "stacey"}, output={"quantities": ["strain", "rotation"]})
    force, offset, source = np.array([1.0, -2.0, 1.5]), np.array([110.0, 70.0, -95.0]), np.array([455.0, 470.0, 540.0])
    settings["sources"] = [{"position": source, "force": force, "time_function": RICKER | {"frequency": 16}}]
    settings["receivers"], settings["time"] = [{"name": "R", "position": source + offset}], {"end": 0.17}
    result = sem.run(settings, mesh=cube(3, 28))

    def wave(shift):
        def ricker(times):
            return (1 - 2 * (16 * np.pi * times) ** 2) * np.exp(-((16 * np.pi * times) ** 2))

        return full_space_force(UniformMedium(**ROCK), force, offset + shift, ricker, result.time)

    slope = np.stack([(wave(shift) - wave(-shift)) / 0.2 for shift in 0.1 * np.eye(3)], axis=1)
    strain = (slope + slope.swapaxes(0, 1))[[0, 1, 2, 1, 0, 0], [0, 1, 2, 2, 2, 1]] / 2
    rotation = (slope - slope.swapaxes(0, 1))[[2, 0, 1], [1, 2, 0]] / 2
    assert misfit(result.traces("strain")[0], strain) < 0.01
    assert misfit(result.traces("rotation")[0], rotation) < 0.01


def test_sources_add_up_and_a_table_matches_its_formula():
    times = np.linspace(-0.6, 0.6, 241)
    phase = (np.pi * RICKER["frequency"] * times) ** 2
    table = {"type": "table", "times": times, "values": (1 - 2 * phase) * np.exp(-phase), "delay": 0.2}
    first = {"position": [300, 400], "force": [1, 2], "time_function": RICKER}
    second = {"position": [600, 700], "moment_tensor": {"xz": 300}, "time_function": RICKER | {"delay": 0.2}}

    def traces(*sources):
        return sem.run(config(2, {}, sources=sources, time={"start": -0.6, "end": 1}), mesh=cube(2, 8)).traces()

    assert misfit(traces(first, second | {"time_function": table}), traces(first) + traces(second)) < 1e-4


def test_a_low_pass_on_the_source_equals_one_on_the_traces():
    def traces(on_source, on_traces):
        settings = config(2, {}, output={"low_pass": on_traces})
        settings["time"] = {"start": -1.2, "end": 1}
        settings["sources"][0] |= {"time_function": {"type": "gaussian", "sigma": 0.015}, "low_pass": on_source}
        return sem.run(settings, mesh=cube(2, 10)).traces()

    assert misfit(traces(8, None), traces(None, 8)) < 1e-4
    with pytest.raises(sem.InputError, match=r"too coarse.* low_pass: 1\d .*allow_unresolved"):
        traces(None, None)


def test_an_output_interval_gives_the_same_wave_on_round_times():
    from scipy.interpolate import CubicSpline

    fine, coarse = (sem.run(config(2, {}, output={"interval": step}), mesh=cube(2, 8)) for step in (None, 0.02))
    assert coarse.time / 0.02 == pytest.approx(np.round(coarse.time / 0.02))
    assert coarse.time[-1] == pytest.approx(1.0)
    assert misfit(coarse.traces()[..., 1:], CubicSpline(fine.time, fine.traces(), axis=-1)(coarse.time[1:])) < 3e-4


@pytest.mark.parametrize("sigma", [1e-5, 1e-3, 5e-3])
@pytest.mark.parametrize("where", ["source", "output"])
@pytest.mark.slow
def test_an_impulse_shorter_than_the_step_keeps_its_strength(sigma, where):
    def traces(sigma, step, place):
        settings = config(2, {}, time={"start": -1.2, "end": 1, "step": step}, output={"interval": 0.02})
        settings["sources"][0]["time_function"] = {"type": "gaussian", "sigma": sigma, "delay": 0.003}
        (settings["output"] if place == "output" else settings["sources"][0])["low_pass"] = 6
        return sem.run(settings, mesh=cube(2, 8)).traces()

    assert misfit(traces(sigma, 0.004, where), traces(max(sigma, 1e-3), 2e-4, "source")) < 2e-3


def test_a_late_source_leaves_the_peak_map_as_it_was():
    def peaks(*delays):
        settings = config(2, {}, time={"end": delays[-1] + 1}, output={"peak_motion": True})
        source = settings["sources"][0]
        settings["sources"] = [source | {"time_function": RICKER | {"frequency": 4, "delay": at}} for at in delays]
        result = sem.run(settings, mesh=cube(2, 8))
        return result.peak_motion.values["velocity"], result.dispersion_corrected

    early, late, both = peaks(0), peaks(20), peaks(0, 20)
    assert [corrected for _, corrected in (early, late, both)] == [True, True, True]
    assert misfit(late[0], early[0]) < 0.003
    assert misfit(both[0], early[0]) < 0.01


def _run_small(threads):
    return sem.run(config(2, {"device": "cpu", "threads": threads}), mesh=cube(2, 16)).traces()


@pytest.mark.skipif(sys.platform != "linux" or max_threads() < 2, reason="needs fork and two cores")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_runs_after_its_parent_did():
    expected = _run_small(2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.array_equal(pool.apply_async(_run_small, [2]).get(120), expected)

"""Snapshots, peak motion and energy show the waves that the traces do, and change no trace."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from earth_models import WATER, sea, sea_materials
from graded_meshes import pinched
from scipy.integrate import cumulative_trapezoid
from small_runs import config, cube

import sem
from sem.signal.misfit import misfit
from sem.signal.resampling import low_pass

CASES = Path(__file__).parent / "data" / "outputs"
MOTIONS = ["displacement", "velocity", "acceleration"]
MAPS = {"peak_motion": True, "energy_interval": 0.1, "snapshots": [{"type": "volume", "interval": 0.3}]}


def ricker(frequency, delay=0):
    return {"type": "ricker", "frequency": frequency, "delay": delay}


def run_case(name, solver, path, *overrides):
    settings = [f"solver.{key}={value}" for key, value in solver.items()]
    return sem.run(CASES / f"{name}.yaml", output=path, overrides=[*settings, *overrides])


def peak_error(result):
    """The largest relative difference between the map and the traces of receivers at its points."""
    peaks, errors = result.peak_motion, []
    points = np.linalg.norm(peaks.position - result.positions[:, None], axis=2).argmin(axis=1)
    assert np.allclose(peaks.position[points], result.positions)
    for name in set(MOTIONS) & set(result.quantities):
        traces = result.traces(name)[..., result.time <= result.config.time.end]
        errors.append(np.abs(peaks.values[name][2, points] / np.linalg.norm(traces, axis=1).max(axis=1) - 1).max())
    return max(errors)


def snapshot_error(result, series):
    """The largest difference between the snapshots and the traces at their points, over each trace's peak."""
    errors = []
    with h5py.File(result.snapshots[series]) as file:
        times, places = file["VTKHDF/Steps/Values"][:], file["VTKHDF/Points"][:, ::2]
        points = np.linalg.norm(places - result.positions[:, None], axis=2).argmin(axis=1)
        samples = np.abs(result.time[:, None] - times).argmin(axis=0)
        assert np.allclose(places[points], result.positions) and np.allclose(result.time[samples], times)
        for name, values in file["VTKHDF/PointData"].items():
            found = values[:].reshape(len(times), len(places), -1)[:, points, ::2].transpose(1, 2, 0)
            traces = result.traces(name)
            errors.append(
                (np.abs(found - traces[..., samples]).max(axis=(1, 2)) / np.abs(traces).max(axis=(1, 2))).max()
            )
    return max(errors)


def total(result):
    return result.energy.kinetic + result.energy.potential


def test_all_output_has_the_band_of_the_low_pass(solver, tmp_path):
    series = "output.snapshots=[{type: surface, interval: 0.5, quantities: [velocity, acceleration]}]"
    result = run_case("low_pass_peaks", solver, tmp_path / "a.h5", series, "output.energy_interval=0.1")
    assert peak_error(result) < 1e-3 and snapshot_error(result, "surface") < 1e-3
    assert np.linalg.norm(result.acceleration[2], axis=0).max() == pytest.approx(0.81, abs=0.01)

    changes = "output.low_pass=null", "sources.0.low_pass=1", "output.energy_interval=0.1", "time.step=0.01"
    at_source = run_case("low_pass_peaks", solver, tmp_path / "b.h5", *changes)
    expected = np.interp(result.energy.time, at_source.energy.time, total(at_source))
    assert np.abs(total(result) - expected).max() < 0.01 * expected.max()


@pytest.mark.parametrize("start", ["auto", -0.6])
def test_the_low_pass_filters_the_traces_and_keeps_their_times(start):
    settings = config(2, {"precision": "float64"}, time={"start": start, "end": 1.5, "step": 0.004})
    settings["sources"][0]["time_function"] = ricker(3)
    filtered = sem.run(settings | {"output": {"low_pass": 4}}, mesh=cube(2, 8))
    settings["time"] = settings["time"] | {"end": 3.5}
    whole = sem.run(settings, mesh=cube(2, 8))
    count = len(filtered.time)
    assert np.allclose(filtered.time, whole.time[:count], rtol=0, atol=1e-12)
    assert misfit(filtered.displacement, low_pass(whole.displacement, 0.004, 4)[..., :count]) < 1e-5


def test_the_low_pass_has_the_gains_that_the_manual_gives():
    gains = np.abs(np.fft.rfft(low_pass(np.eye(1, 4000, 2000), 0.01, 4)[0]))
    frequencies = np.fft.rfftfreq(4000, 0.01)
    assert np.abs(gains[frequencies <= 2] - 1).max() < 1e-4 and gains[frequencies >= 4].max() < 1e-4
    assert np.interp(3, frequencies, gains) == pytest.approx(0.5, abs=1e-3)


def test_the_maps_share_the_anti_aliasing_of_a_long_interval():
    def run(**output):
        settings = config(2, {}, time={"end": 1.5, "step": 0.004}, output={"peak_motion": True, **output})
        settings["sources"][0]["time_function"] = ricker(3)
        settings["receivers"] = [{"name": "A", "position": [250, 1000]}]
        return sem.run(settings, mesh=cube(2, 8))

    sparse, dense = run(interval=0.1, quantities=["velocity"]), run()
    # The band-limited curve through the samples peaks between them.
    curve = np.sinc((np.arange(-0.4, 1, 0.002)[:, None] - sparse.time) / 0.1) @ sparse.velocity[0].T
    point = np.linalg.norm(sparse.peak_motion.position - [250, 1000], axis=1).argmin()
    peak = sparse.peak_motion.values["velocity"][2, point]
    assert peak == pytest.approx(np.linalg.norm(curve, axis=1).max(), rel=0.01)
    assert peak < 0.9 * dense.peak_motion.values["velocity"][2, point]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "without"),
    [
        ("energy_turns_off_correction", "output.energy_interval=null"),
        ("peaks_turn_off_correction", "output.peak_motion=false"),
    ],
)
def test_a_late_source_keeps_the_correction(solver, name, without, tmp_path):
    result, alone = run_case(name, solver, tmp_path / "a.h5"), run_case(name, solver, tmp_path / "b.h5", without)
    step = f"time.step={result.interval / 4}", f"output.interval={result.interval}"
    fine = run_case(name, solver, tmp_path / "c.h5", *step, "output.energy_interval=0.005")
    assert result.dispersion_corrected
    for quantity in result.quantities:
        assert misfit(result.traces(quantity), alone.traces(quantity)) < (1e-4 if solver["device"] == "cuda" else 1e-30)
        assert misfit(result.traces(quantity), fine.traces(quantity)) < 3e-3
    if result.peak_motion:
        assert peak_error(result) < 1e-3
    else:
        expected = np.interp(result.energy.time, fine.energy.time, total(fine))
        assert np.abs(total(result) - expected).max() < 0.015 * expected.max()


@pytest.mark.parametrize("kind", ["rock", "levels", "water"])
def test_traces_do_not_depend_on_what_else_is_recorded(kind, tmp_path):
    settings = config(2, {"device": "cpu", "threads": 1}, boundaries={})
    mesh = pinched(2, 16) if kind == "levels" else cube(2, 8)
    settings["sources"] = [settings["sources"][0] | {"time_function": ricker(3, delay)} for delay in (0, 1.5)]
    settings["time"] = {"end": 2.2, "local_stepping": kind == "levels"}
    settings["receivers"] = settings["receivers"][:1]
    maps = MAPS
    if kind == "water":  # a long channel, whose PML would be thin if it served this receiver alone
        settings["materials"], mesh.points[:, 0] = [WATER], mesh.points[:, 0] * 4
        settings["sources"] = [{"position": [300, 400], "pressure": 1, "time_function": ricker(0.7)}]
        maps = MAPS | {"peak_motion": False}
    alone = sem.run(settings, mesh=mesh)
    settings["receivers"].append({"name": "far", "position": [mesh.points[:, 0].max(), 0]})
    settings["output"] = maps | {"quantities": ["velocity", "displacement", "strain"]}
    among = sem.run(settings, mesh=mesh, output=tmp_path / "run.h5")
    assert alone.dispersion_corrected and np.array_equal(alone.time, among.time)
    assert misfit(among.displacement[0], alone.displacement[0]) < 1e-6


def check_snapshots(solver, frequency, tmp_path):
    quantities = [*MOTIONS, "pressure"]
    settings = config(2, solver | {"allow_unresolved": True}, attenuation={"reference_frequency": frequency})
    settings["materials"] = sea_materials({}, {"qmu": 40}, {"qmu": 80})
    settings["sources"][0]["time_function"] = ricker(frequency)
    mesh = sea(2, 4)
    settings["time"] = {"end": 1 / frequency}
    series = {"type": "volume", "interval": 0.2 / frequency, "quantities": quantities}
    settings["output"] = {"quantities": quantities, "snapshots": [series]}
    points = sem.prepare(settings, mesh=mesh, output=tmp_path / "run.h5").views[0].points
    nearest = (points[np.linalg.norm(points - near, axis=1).argmin()] for near in ([380, 880], [630, 120]))
    settings["receivers"] = [{"name": f"R{n}", "position": point} for n, point in enumerate(nearest)]
    result = sem.run(settings, mesh=mesh, output=tmp_path / "run.h5")
    assert result.dispersion_corrected and snapshot_error(result, "volume") < 0.005
    assert list(result.media) == ["fluid", "solid"]


@pytest.mark.parametrize("frequency", [0.05, 4])
def test_snapshots_in_water_and_lossy_rock_agree_with_the_traces(solver, frequency, tmp_path):
    """At the low frequency, float32's rounding would show in a plain second difference."""
    check_snapshots(solver, frequency, tmp_path)


@pytest.mark.slow
def test_the_emulated_kernels_give_such_snapshots_and_peaks(emulated_gpu, tmp_path):
    check_snapshots({"device": "cuda"}, 4, tmp_path)
    assert peak_error(run_case("low_pass_peaks", {"device": "cuda"}, tmp_path / "peaks.h5", "time.end=4")) < 1e-3


@pytest.mark.parametrize("low_pass", [0.5, 1.5])
def test_rounding_of_a_static_offset_does_not_show_in_maps_of_acceleration(solver, low_pass, tmp_path):
    settings = config(2, solver, boundaries={}, time={"end": 6}, receivers=[{"name": "A", "position": [250, 1000]}])
    settings["sources"][0]["time_function"] = {"type": "step", "sigma": 0.1}
    series = {"type": "surface", "interval": 0.5, "quantities": ["acceleration"]}
    settings["output"] = {
        "quantities": ["acceleration"],
        "low_pass": low_pass,
        "peak_motion": True,
        "snapshots": [series],
    }
    result = sem.run(settings, mesh=cube(2, 4), output=tmp_path / "run.h5")
    assert peak_error(result) < 0.005 and snapshot_error(result, "surface") < 0.015


def test_snapshots_that_the_memory_cannot_hold_are_refused(monkeypatch, tmp_path):
    settings = config(2, {"device": "cpu"}, output={"snapshots": [{"type": "volume", "interval": 0.01}]})
    needed = sem.prepare(settings, mesh=cube(2, 4), output=tmp_path / "run.h5").map_bytes
    assert 30 < needed / (17**2 * 2 * 4) < 200  # the snapshots under way, at about a step apart
    monkeypatch.setattr("sem.runtime.setup.refuse_too_large", lambda *_: None)
    monkeypatch.setattr("sem.backends.cpu.device.free_memory", lambda: needed - 1)
    with pytest.raises(sem.InputError, match=r"snapshots\[0\].*Give a longer interval"):
        sem.prepare(settings, mesh=cube(2, 4), output=tmp_path / "run.h5")


def test_a_source_with_kinks_gets_maps_that_agree(tmp_path):
    triangle = {"type": "table", "times": np.linspace(0, 1, 201), "values": 1 - np.abs(np.linspace(-1, 1, 201))}
    solver = {"allow_unresolved": True}  # the acceleration of a kink is a spike
    settings = config(2, solver, time={"end": 3}, receivers=[{"name": "A", "position": [250, 1000]}])
    settings["sources"][0]["time_function"] = triangle
    series = {"type": "surface", "interval": 0.1, "quantities": MOTIONS}
    settings["output"] = {"quantities": MOTIONS, "peak_motion": True, "snapshots": [series]}
    result = sem.run(settings, mesh=cube(2, 8), output=tmp_path / "run.h5")
    assert result.dispersion_corrected and peak_error(result) < 0.01 and snapshot_error(result, "surface") < 0.01


def test_the_energy_is_the_work_of_a_late_force(solver):
    """In a closed box, with the work taken from the trace at the source."""
    place, force = [430, 610], np.array([3e8, 1e9])
    sources = [{"position": place, "force": force, "time_function": ricker(4, delay)} for delay in (0, 6)]
    settings = config(2, solver, sources=sources, boundaries={"all": "rigid"}, time={"end": 6.6})
    settings["receivers"] = [{"name": "source", "position": place}]
    settings["output"] = {"quantities": ["velocity"], "interval": 0.0005, "energy_interval": 0.02}
    result = sem.run(settings, mesh=cube(2, 8))
    squares = (np.pi * 4 * (result.time - np.array([[0], [6]]))) ** 2
    power = ((1 - 2 * squares) * np.exp(-squares)).sum(axis=0) * (force @ result.velocity[0])
    work = np.interp(result.energy.time, result.time, cumulative_trapezoid(power, result.time, initial=0))
    assert result.dispersion_corrected and np.abs(total(result) - work).max() < 0.01 * work.max()


@pytest.mark.slow
def test_the_accuracy_check_keeps_the_mesh_and_reports_the_worst_quantity():
    """Against degree 8 on a finer mesh, the errors are 18% in displacement and 48% in acceleration."""
    comparison = sem.estimate_error(
        CASES / "soft_soil.yaml", overrides=["mesh.points_per_wavelength=5", "solver.allow_unresolved=true"]
    )
    assert comparison.quantity == "acceleration" and comparison.worst.misfit == pytest.approx(0.48, abs=0.05)
    assert "In displacement, the largest misfit is 17" in str(comparison)

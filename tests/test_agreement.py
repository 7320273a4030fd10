"""Devices, strategies, places and magnitudes all give the same run."""

from dataclasses import replace

import h5py
import numpy as np
import pytest
from small_runs import awkward, config, cube

import sem
from sem.signal.misfit import misfit

QUANTITIES = ["displacement", "velocity", "acceleration", "strain", "rotation"]


def outputs(settings, mesh, path):
    """Every array of floats that a run writes."""
    result, found = sem.run(settings, mesh=mesh, output=path), {}

    def collect(name, item):
        if isinstance(item, h5py.Dataset) and item.dtype.kind == "f":
            found[name] = item[()]

    for file in path, *result.snapshots.values():
        with h5py.File(file) as opened:
            opened.visititems(collect)
    return found


def everything(mesh, solver, emulated=False):
    settings = config(mesh.dimension, solver, boundaries={"xmin": "rigid"}, time={"end": 0.1 if emulated else 1.0})
    # About five points per shortest wavelength, as in a real run. Rounding noise in float32 accelerations grows as
    # the square of any finer sampling.
    settings["sources"][0]["time_function"]["frequency"] = 0.53 * len(mesh.cells) ** (1 / mesh.dimension)
    settings["output"] = {
        "quantities": QUANTITIES,
        "energy_interval": 0.1,
        "peak_motion": True,
        "snapshots": [{"type": "slice", "z": 333, "interval": 0.2, "quantities": QUANTITIES[:3]}],
    }
    # On the source itself, a receiver reads the very momentum that the source changes.
    settings["receivers"].append({"name": "source", "position": settings["sources"][0]["position"]})
    return settings


def check_agreement(dimension, precision, solver, mesh, tmp_path, emulated=False):
    expected, found = (
        outputs(everything(mesh, chosen | {"precision": precision}, emulated), mesh, tmp_path / f"{n}.h5")
        for n, chosen in enumerate([{"device": "cpu", "threads": 1}, solver])
    )
    misfits = {name: misfit(found[name], values) for name, values in expected.items() if values.any()}
    for name in QUANTITIES:
        pairs = zip(found[f"receivers/{name}"], expected[f"receivers/{name}"], strict=True)
        misfits[f"receivers/{name}"] = max(misfit(a, b) for a, b in pairs)
    print(
        dimension,
        precision,
        solver,
        *(f"{misfits[f'receivers/{name}']:.1e}" for name in QUANTITIES),
        "worst",
        f"{max(misfits.values()):.1e}",
        max(misfits, key=misfits.get),
    )
    assert len(misfits) > 15
    assert max(misfits.values()) < {"float32": 1e-4, "float64": 1e-11}[precision], misfits


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize(("dimension", "count"), [(2, (19, 21)), (3, (5, 6, 7))])
def test_devices_strategies_and_threads_agree(solver, dimension, count, precision, tmp_path):
    check_agreement(dimension, precision, solver, awkward(dimension, count), tmp_path)


@pytest.mark.parametrize("assembly", ["atomics", pytest.param("segmented", marks=pytest.mark.slow)])
def test_the_whole_cuda_step_agrees_when_emulated(emulated_gpu, assembly, tmp_path):
    check_agreement(2, "float64", {"device": "cuda", "assembly": assembly}, awkward(2, (9, 8)), tmp_path, emulated=True)


def test_a_mesh_of_one_patch_with_no_skin(kernels):
    expected, found = (
        sem.run(config(2, chosen, boundaries={"all": "free"}), mesh=cube(2, 3)).traces()
        for chosen in ({"device": "cpu"}, kernels)
    )
    assert misfit(found, expected) < 1e-4


def test_deterministic_strategies_repeat_bit_for_bit(solver):
    if solver.get("assembly") == "atomics":
        pytest.skip("atomics add in any order")
    mesh = awkward(3, 16 if solver["device"] == "cuda" else 5)
    first, second = (sem.run(config(3, solver), mesh=mesh) for _ in range(2))
    assert first.traces().any()
    assert np.array_equal(first.traces(), second.traces())
    assert first.attributes["assembly"] == solver.get("assembly", "segmented")


@pytest.mark.parametrize("dimension", [2, 3])
def test_utm_coordinates_change_nothing(solver, dimension):
    mesh, shift = awkward(dimension, 5), np.array([512345.678, 4712345.678, 1234.5][-dimension:])
    settings, moved = config(dimension, solver), config(dimension, solver)
    for item in moved["sources"] + moved["receivers"]:
        item["position"] = item["position"] + shift
    found = sem.run(moved, mesh=replace(mesh, points=mesh.points + shift)).traces()
    error = misfit(found, sem.run(settings, mesh=mesh).traces())
    print("utm", dimension, solver, f"{error:.1e}")
    assert error < 1e-4


@pytest.mark.parametrize("moment", [1e-6, 1e22])
def test_any_moment_scales_the_same_traces(solver, moment):
    def traces(size):
        settings = config(3, solver, output={"quantities": QUANTITIES})
        settings["sources"][0]["moment_tensor"] = {"xy": size, "zz": size / 2}
        result = sem.run(settings, mesh=cube(3, 4))
        return [result.traces(name).astype(float) / size for name in QUANTITIES]

    error = max(map(misfit, traces(moment), traces(1e12)))
    print("moment", moment, solver, f"{error:.1e}")
    assert error < 1e-4


@pytest.mark.parametrize("scale", [1e-6, 1e3])
def test_a_model_of_any_size_scales_the_same_traces(solver, scale):
    def traces(size):
        settings = config(3, solver, time={"end": size, "step": 0.005 * size})
        for item in settings["sources"] + settings["receivers"]:
            item["position"] = np.multiply(item["position"], size)
        settings["sources"][0]["time_function"]["frequency"] /= size
        mesh = cube(3, 4)
        return sem.run(settings, mesh=replace(mesh, points=mesh.points * size)).traces() * size**2

    assert misfit(traces(scale), traces(1.0)) < 1e-4

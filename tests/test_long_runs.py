"""With default boundaries, energy never grows, however long the run."""

import numpy as np
import pytest
from earth_models import RICKER, ZINC, ZINC_3D, point, sea, sea_materials
from small_runs import ROCK, config, cube

import sem

LOSSY = {"qkappa": 30, "qmu": 30}


def long_run(name, dimension, solver, steps):
    settings = config(dimension, solver, boundaries={}, receivers=[], attenuation={"reference_frequency": 1.5})
    mesh = cube(dimension, 8 if dimension == 2 else 4)
    if "sea" in name:
        mesh, lossy = sea(dimension, 8 if dimension == 2 else 4), LOSSY if name == "lossy sea" else {}
        mesh.points[:, -1] += 30 * np.sin(mesh.points[:, 0] / 200) * mesh.points[:, -1] / 1000
        settings["materials"] = sea_materials({"qkappa": 30} if lossy else {}, lossy, lossy)
        settings["sources"].append(
            {"position": point(dimension, 310, 450, 880), "pressure": 3e7, "time_function": RICKER}
        )
    elif name == "zinc":
        settings["materials"] = [ZINC if dimension == 2 else ZINC_3D]
    else:
        settings["materials"] = [ROCK if name == "rock" else ROCK | {"vp": 3700}]
        settings["absorbing_layer"] = {"type": "pml"}
    settings["solver"] = solver | {"allow_unresolved": True}
    # The layer depends on the record's length, and the step on the layer.
    step = sem.Simulation(sem.load_config(settings | {"time": {"end": 1000}}), mesh).time_axis.step
    settings |= {"time": {"end": 1.02 * steps * step}, "output": {"energy_interval": steps * step / 5000}}
    simulation = sem.Simulation(sem.load_config(settings), mesh)
    assert simulation.time_axis.steps >= steps
    time, kinetic, potential = simulation.run().energy
    return simulation.layer.design.name, (kinetic + potential)[time > 1.0] / (kinetic + potential).max()


def check(name, dimension, solver, steps):
    kind, energy = long_run(name, dimension, solver, steps)
    windows = np.array([part.max() for part in np.array_split(energy, 25)])
    print(name, dimension, kind, np.log10(windows[[0, 1, 2, 6, 12, 18, 24]]).round(1))
    # Rounding in float32 leaves a floor, on which the energy wanders.
    assert (windows[1:] <= np.maximum(windows[:-1], 1e-11)).all()
    assert windows[-1] < 1e-6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("rock", 500_000),
        ("lossy sea", 100_000),
        ("zinc", 100_000),
        pytest.param("lossy sea", 500_000, marks=pytest.mark.exhaustive),
        pytest.param("zinc", 500_000, marks=pytest.mark.exhaustive),
    ],
)
def test_long_runs_in_two_dimensions(name, steps):
    check(name, 2, {"device": "cpu", "threads": 1}, steps)


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("name", ["lossy sea", "sea", "zinc", "rock", "soft rock"])
def test_long_runs_on_a_gpu(name, dimension):
    check(name, dimension, {"device": "cuda"}, 500_000 if dimension == 2 else 100_000)

"""The SCEC benchmarks LOH.1 and LOH.3, as the ready configs give them."""

from pathlib import Path

import numpy as np
import pytest
from scipy.interpolate import CubicSpline

import sem
from sem.signal.misfit import misfit
from sem.validation.analytic import Viscoelastic, layered_moment_tensor
from sem.validation.pulses import gaussian

CONFIGS = Path(__file__).parent.parent / "configs"
TIMES = 0.008 * np.arange(1126)

# The benchmarks are stated here again, so that a slip in a config shows.
LAYER, BELOW = {"vp": 4000, "vs": 2000, "density": 2600}, {"vp": 6000, "vs": 3464, "density": 2700}
QUALITIES = {"loh1": ({}, {}), "loh3": ({"qp": 120, "qs": 40}, {"qp": 155.9, "qs": 69.3})}
SIGMAS = {"loh1": 0.06, "loh3": 0.05}
MOMENT = 1e18 * np.array([[0, 1, 0], [1, 0, 0], [0, 0, 0]])
TO_RADIAL_TRANSVERSE_DOWN = np.array([[0.6, 0.8, 0], [-0.8, 0.6, 0], [0, 0, -1]])


def computed(name, folder, *overrides):
    """The velocity at receiver 10."""
    result = sem.run(CONFIGS / f"{name}.yaml", output=folder / "run.h5", overrides=overrides)
    return CubicSpline(result.time, result.traces("velocity", "R0010")[0], axis=-1)(TIMES)


def layered(name, sigma):
    pairs = zip((LAYER, BELOW), QUALITIES[name], strict=True)
    media = [Viscoelastic(**elastic, **qualities, reference_frequency=2.5) for elastic, qualities in pairs]
    rate = gaussian(sigma)
    return layered_moment_tensor(media, [1000], MOMENT, [6000, 8000, 2000], lambda t: rate(t - 6 * sigma), TIMES)


def published(name, reference):
    stored = np.load(reference / f"3d_{name}" / "reference.npz")
    traces = [stored[f"SCEC.R10.V{component}"] for component in "RTZ"]
    return TO_RADIAL_TRANSVERSE_DOWN.T @ CubicSpline(stored["time"], traces, axis=-1)(TIMES)


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.parametrize("name", SIGMAS)
def test_full_size(name, reference, tmp_path):
    velocity = computed(name, tmp_path, "solver.device=cuda")
    from_published, from_layered = (
        misfit(velocity, published(name, reference)),
        misfit(velocity, layered(name, SIGMAS[name])),
    )
    print(f"{name}: {from_published:.2%} from the published traces, {from_layered:.2%} from the layered solution")
    assert from_published < 0.06
    assert from_layered < 0.015


@pytest.mark.slow
@pytest.mark.parametrize("name", SIGMAS)
def test_a_longer_pulse_on_a_coarser_mesh(name, tmp_path):
    sigma = 2.5 * SIGMAS[name]  # and cubes of 500 m for those of 200 m
    velocity = computed(
        name,
        tmp_path,
        "solver.device=cpu",
        "mesh={box: {x: [-750, 6750], y: [-750, 8750], z: [-2500, 0]}, elements: [15, 19, 5]}",
        "materials.1.z=[-2500, -1000]",
        f"sources.0.time_function={{type: step, sigma: {sigma}, delay: {6 * sigma}}}",
    )
    from_layered = misfit(velocity, layered(name, sigma))
    print(f"{name}, coarse: {from_layered:.2%} from the layered solution")
    assert from_layered < 0.015

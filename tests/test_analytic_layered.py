"""The analytic solutions for layers and the sea floor, against their limits, physical laws and other programs."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from test_analytic import FORCE, MOMENT, ROCK, misfit, reference_traces, ricker, step
from test_analytic_unbounded import traces_from_rest

from sem.validation import pulses
from sem.validation.analytic import (
    Fluid,
    UniformMedium,
    Viscoelastic,
    acoustic_displacement,
    acoustic_pressure,
    half_space_force,
    half_space_moment_tensor,
    layered_force,
    layered_moment_tensor,
    sea_floor_displacement,
    sea_floor_pressure,
    wavenumbers,
)

WATER = Fluid(vp=1500, density=1020)
MUD = Viscoelastic(vp=1700, vs=600, density=1800, qp=30, qs=15, reference_frequency=3)
STACK = [
    UniformMedium(2000, 1000, 1900),
    Viscoelastic(3000, 1500, 2200, qkappa=60, qmu=25, reference_frequency=3),
    UniformMedium(4000, 2300, 2600),
]
TIMES = np.linspace(-0.5, 1, 76)
PULSE = pulses.gaussian(0.08)


@pytest.mark.parametrize("offset", [[-700, 150], [600, 0], [500, -400, 300], [-300, 400, 0], [0, 0, 600]])
def test_equal_layers_are_a_half_space(offset):
    force, moment = FORCE[: len(offset)], MOMENT[: len(offset), : len(offset)]
    for layered, uniform, source in (
        (layered_force, half_space_force, force),
        (layered_moment_tensor, half_space_moment_tensor, moment),
    ):
        traces = layered([ROCK] * 3, [200, 100], source, offset, step(0.08), TIMES)
        assert misfit(traces, uniform(ROCK, source, offset, step(0.08), TIMES)) < 2e-5


def test_interface_too_deep_to_be_heard_changes_nothing():
    traces = layered_force([ROCK, STACK[2]], [1e6], FORCE, [500, -400, 300], PULSE, TIMES)
    assert misfit(traces, half_space_force(ROCK, FORCE, [500, -400, 300], PULSE, TIMES)) < 2e-5


def test_surface_forces_on_layers_are_reciprocal():
    offset, other = np.array([500, -400, 0]), MOMENT[0]
    there = other @ layered_force(STACK, [150, 200], FORCE, offset, PULSE, TIMES)
    assert misfit(FORCE @ layered_force(STACK, [150, 200], other, -offset, PULSE, TIMES), there) < 1e-6


def test_moment_tensor_in_a_lossy_layer_is_a_sum_of_force_couples():
    offset, moment, arm = np.array([500, 250]), MOMENT[:2, :2], 0.1
    truth = sum(
        layered_force(STACK, [150, 200], moment @ shift / (2 * arm**2), offset - shift, PULSE, TIMES)
        for shift in arm * np.vstack([np.eye(2), -np.eye(2)])
    )
    assert misfit(layered_moment_tensor(STACK, [150, 200], moment, offset, PULSE, TIMES), truth) < 1e-5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "sigma", "losses"),
    [("3d_loh1", 0.06, [{}, {}]), ("3d_loh3", 0.05, [{"qp": 120, "qs": 40}, {"qp": 155.9, "qs": 69.3}])],
)
def test_layer_over_half_space_matches_reference_and_has_converged(reference, monkeypatch, case, sigma, losses):
    times, truth = reference_traces(reference / case, [f"SCEC.R10.V{axis}" for axis in "RTZ"])
    media = [
        Viscoelastic(4000, 2000, 2600, **losses[0], reference_frequency=2.5),
        Viscoelastic(6000, 3464, 2700, **losses[1], reference_frequency=2.5),
    ]
    moment = 1e18 * np.array([[0, 1, 0], [1, 0, 0], [0, 0, 0]])

    def velocity():
        rate = pulses.gaussian(sigma)
        traces = layered_moment_tensor(media, [1000], moment, [6000, 8000, 2000], lambda t: rate(t - 6 * sigma), times)
        return np.array([[0.6, 0.8, 0], [-0.8, 0.6, 0], [0, 0, -1]]) @ traces

    traces = velocity()
    assert misfit(traces, truth) < 0.05
    monkeypatch.setattr(wavenumbers, "SPACING", 2 * wavenumbers.SPACING)
    monkeypatch.setattr(wavenumbers, "TAPER_WIDTH", 4 * wavenumbers.TAPER_WIDTH)
    assert max(map(misfit, traces, velocity())) < 1e-5


def test_sea_floor_matches_reference(reference):
    times, truth = traces_from_rest(reference / "2d_fluid_solid_flat", ["AA.S0040.BXX", "AA.S0040.BXZ"], 50)
    # The reference's source drives a potential whose second derivative is the pressure. A third gives velocity.
    traces = sea_floor_displacement(
        WATER,
        UniformMedium(3400, 1963, 2500),
        1e9 / (4 * np.pi * WATER.vp**2),
        500,
        [3752.294 - 1575, 33.333],
        lambda t: pulses.ricker(10)(t - 0.1035, 3),
        times,
    )
    assert max(map(misfit, traces[:, 50:], truth * [[1], [-1]] / 4.45e10)) < 0.02


@pytest.mark.parametrize("offset", [[-500, 100], [300, -400, -150]])
def test_very_heavy_floor_is_a_mirror(offset):
    fluid, solid = replace(WATER, qkappa=20, reference_frequency=3), replace(ROCK, density=1e12)
    image = [*offset[:-1], offset[-1] + 2 * 150]
    for floor, unbounded in (
        (sea_floor_pressure, acoustic_pressure),
        (partial(sea_floor_displacement, side="fluid"), acoustic_displacement),
    ):
        truth = unbounded(fluid, 2, offset, PULSE, TIMES) + unbounded(fluid, 2, image, PULSE, TIMES)
        assert misfit(floor(fluid, solid, 2, 150, offset, PULSE, TIMES), truth) < 2e-5


@pytest.mark.parametrize("offset", [[-500, -150], [300, -400, -150]])
def test_fluid_follows_the_floor_but_slips_along_it(offset):
    solid, fluid = (
        sea_floor_displacement(WATER, MUD, 1, 150, offset, ricker(2.5), TIMES, side) for side in ("solid", "fluid")
    )
    assert misfit(fluid[-1], solid[-1]) < 1e-5
    assert misfit(fluid[0], solid[0]) > 0.1


@pytest.mark.parametrize("offset", [[-500, -150], [300, -400, -150]])
def test_stress_in_the_floor_balances_the_pressure(offset):
    arm, axes = 0.2, np.eye(len(offset))

    def moved(shift):
        return sea_floor_displacement(WATER, ROCK, 1, 150, offset + arm * shift, PULSE, TIMES)

    up = axes[-1]
    differences = [moved(axis) - moved(-axis) for axis in axes[:-1]]
    gradient = np.array([*differences, 3 * moved(0 * up) - 4 * moved(-up) + moved(-2 * up)]) / (2 * arm)
    traction = ROCK.shear_modulus * (gradient[-1] + gradient[:, -1])
    traction[-1] += ROCK.density * (ROCK.vp**2 - 2 * ROCK.vs**2) * np.trace(gradient)
    assert misfit(traction, -up[:, None] * sea_floor_pressure(WATER, ROCK, 1, 150, offset, PULSE, TIMES)) < 2e-5


@pytest.mark.parametrize("height", [0, 150])
def test_solid_with_almost_no_rigidity_lets_sound_through(height):
    solid, offset = UniformMedium(WATER.vp, 60, WATER.density), [500, -height - 400]
    traces = sea_floor_displacement(WATER, solid, 1, height, offset, ricker(2.5), TIMES)
    assert misfit(traces, acoustic_displacement(WATER, 1, offset, ricker(2.5), TIMES)) < 0.01


def test_source_on_the_floor_is_reciprocal_to_a_receiver_on_it():
    up = sea_floor_pressure(WATER, MUD, 1, 0, [300, -400, 80], PULSE, TIMES)
    assert misfit(sea_floor_pressure(WATER, MUD, 1, 80, [-300, 400, -80], PULSE, TIMES), up) < 1e-6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: layered_force(STACK, [100], FORCE, [1, 2, 300], PULSE, TIMES), "thickness"),
        (lambda: layered_force([ROCK], [], FORCE, [1, 2, -300], PULSE, TIMES), "above the surface"),
        (lambda: layered_force([ROCK], [], FORCE, [0, 0, 0.01], PULSE, TIMES), "too close"),
        (lambda: sea_floor_pressure(WATER, ROCK, 1, 100, [500, -101], PULSE, TIMES), "no pressure"),
        (lambda: sea_floor_displacement(WATER, ROCK, 1, -1, [500, 100], PULSE, TIMES), "below the floor"),
        (lambda: sea_floor_displacement(WATER, ROCK, 1, 1, [500, -1], PULSE, TIMES, "water"), "side"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()

"""The analytic solutions for lossy solids, fluids, SH waves and anisotropy, against facts found in other ways."""

from dataclasses import astuple, replace

import numpy as np
import pytest
from test_analytic import FORCE, MOMENT, ROCK, TIMES, gauss_rule, misfit, reference_traces, ricker, step

from sem.validation.analytic import (
    Fluid,
    TransverselyIsotropic,
    UniformMedium,
    Viscoelastic,
    acoustic_displacement,
    acoustic_pressure,
    antiplane_force,
    antiplane_moment_tensor,
    full_space_force,
    full_space_moment_tensor,
    half_space_force,
    symmetry_axis_force,
)
from sem.validation.pulses import gaussian

WATER = Fluid(vp=1500, density=1020)
LOSSY_ROCK = Viscoelastic(*astuple(ROCK), qkappa=10, qmu=20, reference_frequency=5)
OFFSETS = [[300, -400], [300, -400, 200]]
ANISOTROPIC = {
    "zinc": TransverselyIsotropic(165e9, 50e9, 62e9, 39.6e9, 7100),
    "shale": TransverselyIsotropic(34.3e9, 10.7e9, 22.7e9, 5.4e9, 2420),
    "apatite": TransverselyIsotropic(167e9, 66e9, 140e9, 66.3e9, 3200),
}


def traces_from_rest(folder, names, lead):
    """For records that begin after the wavelet does: `lead` earlier times are added, but no samples."""
    times, truth = reference_traces(folder, names)
    return times[0] + (times[-1] - times[0]) / (len(times) - 1) * np.arange(-lead, len(times)), truth


def fourier(traces, times, frequency):
    return traces @ np.exp(-2j * np.pi * frequency * times)


@pytest.mark.parametrize(("first", "shear_share"), [({"qkappa": 10, "qmu": 20}, 4 / 3), ({"qp": 10, "qs": 20}, 0)])
def test_moduli_have_constant_q_and_the_phase_speeds(first, shear_share):
    p_modulus, shear = Viscoelastic(*astuple(ROCK), **first, reference_frequency=5).moduli(
        2j * np.pi * np.array([5, 0.01, 900])
    )
    for modulus, quality in ((p_modulus - shear_share * shear, 10), (shear, 20)):
        assert modulus.real / modulus.imag == pytest.approx(quality)
    for modulus, speed in ((p_modulus, ROCK.vp), (shear, ROCK.vs)):
        assert 1 / np.sqrt(ROCK.density / modulus[0]).real == pytest.approx(speed)


@pytest.mark.parametrize("frequency", [3, 5, 9])
def test_lossy_sound_decays_and_disperses_as_kjartansson_found(frequency):
    fluid, distance, times = replace(WATER, qkappa=15, reference_frequency=5), 600, np.linspace(-0.4, 4, 900)
    exponent = np.arctan(1 / 15) / np.pi
    phase = 2 * np.pi * frequency * distance / (fluid.vp * (frequency / 5) ** exponent)
    pressure = acoustic_pressure(fluid, distance, [0, 0, distance], ricker(5), times)[0]
    ratio = fourier(pressure, times, frequency) / fourier(ricker(5)(times), times, frequency)
    assert ratio == pytest.approx(np.exp(-phase * (np.tan(np.pi * exponent / 2) + 1j)), rel=1e-5)


@pytest.mark.parametrize("offset", OFFSETS)
def test_lossy_explosion_is_lossy_sound(offset):
    """Its displacement is −∇g / (λ + 2μ), and that of sound −4π ∇g / (ρ s²)."""
    solid, fluid = (
        Viscoelastic(*astuple(ROCK), qp=12, qs=7, reference_frequency=5),
        Fluid(3000, 1, qkappa=12, reference_frequency=5),
    )
    times, laplace = np.linspace(-0.4, 4, 900), np.array(10j * np.pi)
    explosion = fourier(full_space_moment_tensor(solid, np.eye(len(offset)), offset, ricker(5), times), times, 5)
    sound = fourier(acoustic_displacement(fluid, 1, offset, lambda t: gaussian(0.05)(t, 4), times), times, 5)
    sound *= fourier(ricker(5)(times), times, 5) / fourier(gaussian(0.05)(times, 4), times, 5)
    assert misfit(explosion * solid.moduli(laplace)[0], sound * laplace**2 / (4 * np.pi)) < 1e-5


@pytest.mark.parametrize("offset", OFFSETS)
def test_high_q_is_elastic(offset):
    nearly, moment = replace(LOSSY_ROCK, qkappa=1e8, qmu=1e8), MOMENT[: len(offset), : len(offset)]
    traces, truth = (full_space_moment_tensor(medium, moment, offset, ricker(5), TIMES) for medium in (nearly, ROCK))
    assert misfit(traces, truth) < 1e-6


def test_viscoelastic_full_space_matches_reference(reference):
    class ThreeMechanisms(UniformMedium):
        """The reference's own law, which only approximates a constant Q."""

        def moduli(self, laplace):
            def relaxing(unrelaxed, strain_times):
                stress = np.array([[0.186873539567019], [0.02491998701168405], [0.003323133676931235]])
                strain = np.array(strain_times)[:, None]
                return unrelaxed * ((1 + laplace * strain) / (1 + laplace * stress)).sum(0) / (strain / stress).sum()

            bulk = self.density * self.vp**2 - 4 / 3 * self.shear_modulus
            bulk = relaxing(1.163405155 * bulk, [0.281966668348, 0.036078096639, 0.005638875613])
            shear = relaxing(1.079410149 * self.shear_modulus, [0.233016592751, 0.029944443823, 0.004283862487])
            return bulk + 4 / 3 * shear, shear

    times, truth = traces_from_rest(reference / "3d_fullspace_viscoelastic", [f"CE.1.FX{axis}" for axis in "XYZ"], 200)
    constant_q = Viscoelastic(3297.849, 2222.536, 2000, qkappa=10, qmu=20, reference_frequency=18)
    for medium, bound in ((ThreeMechanisms(3297.849, 2222.536, 2000), 5e-4), (constant_q, 0.045)):
        assert misfit(full_space_force(medium, [0, 0, 1], [500] * 3, ricker(18), times)[:, 200:], truth) < bound


def test_acoustic_line_source_matches_reference(reference):
    times, truth = traces_from_rest(reference / "2d_fullspace_acoustic", ["AA.S0001.PRE"], 800)
    fluid = Fluid(3297.849, 2000)
    pressure = acoustic_pressure(fluid, 1 / (4 * np.pi * fluid.vp**2), [500, 500], ricker(18), times)
    assert misfit(pressure[:, 800:], truth) < 0.015


def test_monopole_with_a_mean_matches_the_time_domain():
    offset, pulse = np.array([300, -400, 200]), gaussian(0.04)
    distance = np.linalg.norm(offset)
    late = TIMES - distance / WATER.vp
    assert misfit(acoustic_pressure(WATER, 7, offset, pulse, TIMES)[0], 7 * pulse(late) / distance) < 1e-6
    once = step(0.04)(late)
    twice = late * once + 0.04**2 * pulse(late)
    truth = 7 * np.outer(offset, twice / distance + once / WATER.vp) / (WATER.density * distance**2)
    assert misfit(acoustic_displacement(WATER, 7, offset, pulse, TIMES), truth) < 1e-4


def test_line_monopole_with_a_mean_matches_the_time_domain():
    angles, weights = gauss_rule(0, 3, 300)
    truth = 2 * gaussian(0.04)(TIMES[:, None] - 500 / WATER.vp * np.cosh(angles)) @ weights
    assert misfit(acoustic_pressure(WATER, 1, [300, -400], gaussian(0.04), TIMES)[0], truth) < 1e-5


def test_antiplane_force_matches_reference(reference):
    offsets = {"S0003": [0, 500], "S0008": [0, -400], "S0013": [-250, -250], "S0017": [-150, 275]}
    times, truth = reference_traces(reference / "2d_sh_force", [f"AA.{station}.BXY" for station in offsets])
    medium = UniformMedium(3000, 1732.051, 2700)
    traces = np.vstack([antiplane_force(medium, -1e10, offset, ricker(10), times, 500) for offset in offsets.values()])
    assert misfit(traces, truth) < 0.005
    # Only the first station feels the image, and its record ends as the wavelet begins.
    assert misfit(traces[0], truth[0]) < 0.04


def test_antiplane_force_is_a_line_of_point_forces():
    line = [full_space_force(LOSSY_ROCK, [0, 1, 0], [300, y, -400], ricker(4), TIMES)[1] for y in range(40, 5000, 80)]
    assert misfit(antiplane_force(LOSSY_ROCK, 1, [300, -400], ricker(4), TIMES)[0], 160 * np.sum(line, axis=0)) < 1e-5


@pytest.mark.parametrize("depth", [None, 250])
def test_antiplane_moment_is_a_sum_of_force_couples(depth):
    offset, moment, arm = np.array([300, 100]), FORCE[:2], 0.05
    truth = sum(
        antiplane_force(
            ROCK, moment @ shift / (2 * arm**2), offset - shift, ricker(5), TIMES, depth and depth - shift[1]
        )
        for shift in arm * np.vstack([np.eye(2), -np.eye(2)])
    )
    assert misfit(antiplane_moment_tensor(ROCK, moment, offset, ricker(5), TIMES, depth), truth) < 1e-5


@pytest.mark.parametrize("offset", [[0, -700], [0, 0, 700]])
def test_symmetry_axis_of_an_isotropic_solid(offset):
    p_modulus, shear = ROCK.density * ROCK.vp**2, ROCK.shear_modulus
    medium = TransverselyIsotropic(p_modulus, p_modulus - 2 * shear, p_modulus, shear, ROCK.density)
    truth = full_space_force(ROCK, 3 * np.eye(len(offset))[-1], offset, step(0.04), TIMES)
    assert misfit(symmetry_axis_force(medium, 3, offset, step(0.04), TIMES), truth) < 1e-5


@pytest.mark.parametrize("name", ANISOTROPIC)
@pytest.mark.parametrize("dimension", [2, 3])
def test_symmetry_axis_matches_a_sum_of_free_plane_waves(name, dimension):
    """Once a pulse is over, each plane wave rings with the pulse's spectrum at its own frequency."""
    medium, sigma, distance, times = ANISOTROPIC[name], 0.04, 2000, np.linspace(-0.3, 1.3, 65)
    (angles, angle_weights), (rates, rate_weights) = gauss_rule(0, np.pi / 2, 200), gauss_rule(0, 6 / sigma, 250)
    x, z = np.sin(angles), np.cos(angles)
    coupling = (medium.c13 + medium.c44) * x * z
    christoffel = [[medium.c11 * x**2 + medium.c44 * z**2, coupling], [coupling, medium.c44 * x**2 + medium.c33 * z**2]]
    moduli, polarizations = np.linalg.eigh(np.transpose(christoffel))
    slowness = np.sqrt(medium.density / moduli)
    weights = (angle_weights * (x / 2) ** (dimension - 2))[:, None] * polarizations[:, 1] ** 2 * slowness**dimension
    waves = np.tensordot(weights, np.cos((distance * z[:, None] * slowness)[..., None] * rates))
    waves *= rate_weights * rates ** (dimension - 2) * np.exp(-((sigma * rates) ** 2) / 2) / (np.pi**2 * medium.density)

    over = times > 6 * sigma
    traces = symmetry_axis_force(medium, 1, distance * np.eye(dimension)[-1], gaussian(sigma), times)
    assert misfit(traces[-1, over], np.sin(np.outer(times[over], rates)) @ waves) < 1e-5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: replace(WATER, qkappa=20), "reference_frequency"),
        (lambda: replace(LOSSY_ROCK, qp=20), "either"),
        (lambda: replace(WATER, qkappa=-1), "positive Q"),
        (lambda: Fluid(0, 1000), "not a fluid"),
        (lambda: TransverselyIsotropic(1, 2, 1, 1, 1), "strain energy"),
        (lambda: half_space_force(LOSSY_ROCK, [0, 1], [500, 0], ricker(5), TIMES), "elastic"),
        (lambda: antiplane_force(ROCK, 1, [500, 30], ricker(5), TIMES, depth=20), "above the surface"),
        (lambda: antiplane_force(ROCK, 1, [500, 0, 30], ricker(5), TIMES), "2 components"),
        (lambda: symmetry_axis_force(ANISOTROPIC["zinc"], 1, [1, 500], ricker(5), TIMES), "on the axis"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()

"""The analytic solutions against other programs' traces, textbook closed forms and each other."""

import numpy as np
import pytest
from scipy.special import erf

from sem.validation.analytic import (
    LameMode,
    UniformMedium,
    full_space_force,
    full_space_moment_tensor,
    half_space_force,
    half_space_moment_tensor,
)

ROCK = UniformMedium(vp=3000, vs=1500, density=2200)
POISSON_SOLID = UniformMedium(vp=1500 * np.sqrt(3), vs=1500, density=2200)
MEDIA = [ROCK, UniformMedium(vp=1900, vs=1500, density=2200), UniformMedium(vp=9000, vs=1500, density=2200)]
FORCE = np.array([0.6, -0.9, 1.3])
MOMENT = np.array([[1.0, 0.4, -0.7], [0.4, -0.3, 0.9], [-0.7, 0.9, 0.5]])
TIMES = np.linspace(-0.3, 1.2, 301)
SOLUTIONS = [full_space_force, half_space_force]


def ricker(frequency, delay=0.0):
    def wavelet(times):
        squared = (np.pi * frequency * (times - delay)) ** 2
        return (1 - 2 * squared) * np.exp(-squared)

    return wavelet


def step(sigma):
    return lambda times: (1 + erf(times / (np.sqrt(2) * sigma))) / 2


def misfit(values, truth):
    return np.linalg.norm(values - truth) / np.linalg.norm(truth)


def poisson_ratio(medium):
    return (medium.vp**2 - 2 * medium.vs**2) / (2 * (medium.vp**2 - medium.vs**2))


def final_offset(solution, medium, source, offset):
    return solution(medium, source, offset, step(5), np.linspace(-30, 80, 20))[:, -1]


def gauss_rule(low, high, count):
    points, weights = np.polynomial.legendre.leggauss(count)
    return low + (high - low) * (1 + points) / 2, weights * (high - low) / 2


def reference_traces(folder, names):
    with np.load(folder / "reference.npz") as data:
        return data["time"], np.array([data[name] for name in names], float)


@pytest.mark.parametrize(
    ("case", "names"),
    [
        ("2d_fullspace_force", ["AA.S0001.BXX", "AA.S0001.BXZ"]),
        ("3d_fullspace_force", ["CE.1.FXX", "CE.1.FXY", "CE.1.FXZ"]),
    ],
)
def test_full_space_matches_reference(reference, case, names):
    times, truth = reference_traces(reference / case, names)
    # These records begin at the wavelet's peak.
    lead = 200
    times = times[0] + (times[-1] - times[0]) / (len(times) - 1) * np.arange(-lead, len(times))
    upward = np.eye(len(names))[-1]
    traces = full_space_force(UniformMedium(3297.849, 2222.536, 2000), upward, [500] * len(names), ricker(18), times)
    assert max(map(misfit, traces[:, lead:], truth)) < 0.005


@pytest.mark.parametrize(("station", "distance"), [("S0001", 700), ("S0002", 1200)])
def test_lamb_matches_reference(reference, station, distance):
    times, truth = reference_traces(reference / "2d_lamb", [f"AA.{station}.BX{axis}" for axis in "XZ"])
    traces = half_space_force(UniformMedium(3200, 1847.5, 2000), [0, -1], [distance, 50], ricker(10, 0.15), times)
    assert max(map(misfit, traces, truth)) < 0.005


def test_buried_moment_tensor_matches_a_simulation_until_its_boundaries_reflect(reference):
    times, truth = reference_traces(reference / "3d_halfspace_stacey", [f"DB.X40.BX{axis}" for axis in "XYZ"])
    early = times < 30
    moment = 1e19 * np.array([[-2, 25, 4], [25, 77, 250], [4, 250, -76]])
    offset = [46660.71 - 67000, 0, 30000]
    source = step(5 / 1.628 / np.sqrt(2))
    traces = half_space_moment_tensor(UniformMedium(2800, 1500, 2300), moment, offset, source, times[early])
    assert misfit(traces, truth[:, early]) < 0.01


def test_full_space_matches_stokes_in_the_time_domain():
    offset, source = np.array([300, -400, 200]), ricker(5)
    distance = np.linalg.norm(offset)
    along = offset * (FORCE @ offset) / distance**2
    delays, weights = gauss_rule(distance / ROCK.vp, distance / ROCK.vs, 40)
    truth = (
        np.outer(3 * along - FORCE, source(TIMES[:, None] - delays) @ (delays * weights)) / distance**2
        + np.outer(along, source(TIMES - distance / ROCK.vp)) / ROCK.vp**2
        + np.outer(FORCE - along, source(TIMES - distance / ROCK.vs)) / ROCK.vs**2
    ) / (4 * np.pi * ROCK.density * distance)
    assert misfit(full_space_force(ROCK, FORCE, offset, source, TIMES), truth) < 1e-6


@pytest.mark.parametrize("medium", MEDIA)
def test_full_space_settles_to_kelvin(medium):
    offset, ratio = np.array([300, -400, 200]), poisson_ratio(medium)
    distance = np.linalg.norm(offset)
    truth = (3 - 4 * ratio) * FORCE + offset * (FORCE @ offset) / distance**2
    truth /= 16 * np.pi * medium.shear_modulus * (1 - ratio) * distance
    assert misfit(final_offset(full_space_force, medium, FORCE, offset), truth) < 1e-6


@pytest.mark.parametrize("offset", [[300, -400], [300, -400, 200]])
def test_explosion_pushes_outwards(offset):
    dimension = len(offset)
    sphere = 2 * (dimension - 1) * np.pi * np.linalg.norm(offset) ** dimension
    truth = np.array(offset) / (sphere * ROCK.density * ROCK.vp**2)
    assert misfit(final_offset(full_space_moment_tensor, ROCK, np.eye(dimension), offset), truth) < 1e-4


@pytest.mark.parametrize("medium", MEDIA)
@pytest.mark.parametrize("offset", [[600, -800, 0], [-600, 300, 500], [0, 0, 900]])
def test_half_space_settles_to_mindlin(medium, offset):
    """At zero depth these are the solutions of Boussinesq and Cerruti."""
    horizontal, depth = np.array(offset[:2]), offset[2]
    ray, softness = np.linalg.norm(offset), 1 - 2 * poisson_ratio(medium)
    green = np.eye(3) / ray + np.outer(offset, offset) / ray**3
    green[:2, :2] += softness * (np.eye(2) - np.outer(horizontal, horizontal) / (ray * (ray + depth))) / (ray + depth)
    green[:2, 2] += softness * horizontal / (ray * (ray + depth))
    green[2, :2] -= softness * horizontal / (ray * (ray + depth))
    green[2, 2] += softness / ray
    truth = green @ FORCE / (4 * np.pi * medium.shear_modulus)
    assert misfit(final_offset(half_space_force, medium, FORCE, offset), truth) < 2e-4


@pytest.mark.parametrize("offset", [[-900, 400], [0, 700], [600, -800, 500]])
def test_buried_explosion_settles_to_mogi(offset):
    """The free surface multiplies the full space's static displacement by 4(1 − ν)."""
    explosion = np.eye(len(offset))
    truth = 4 * (1 - poisson_ratio(ROCK)) * final_offset(full_space_moment_tensor, ROCK, explosion, offset)
    assert misfit(final_offset(half_space_moment_tensor, ROCK, explosion, offset), truth) < 5e-4


def test_surface_force_matches_pekeris():
    distance, sigma = 900, 0.03
    root, first = np.sqrt(3), 1 / np.sqrt(3)
    rayleigh = np.sqrt(3 + root) / 2

    def pole(time):
        return np.sqrt(3 * root + 5) / np.sqrt(rayleigh**2 - time**2)

    def body_waves(time):
        return np.sqrt(3 * root - 5) / np.sqrt(time**2 - (3 - root) / 4) - root / np.sqrt(time**2 - 0.25)

    def convolved(response, low, high):
        # Times are in S travel times. The substitution removes the square root at the Rayleigh arrival.
        points, weights = gauss_rule(np.sqrt(rayleigh - high), np.sqrt(rayleigh - low), 60)
        time = rayleigh - points**2
        lag = TIMES[:, None] - time * distance / POISSON_SOLID.vs
        rate = np.exp(-((lag / sigma) ** 2) / 2) / (np.sqrt(2 * np.pi) * sigma)
        return rate @ (response(time) * 2 * points * weights) * distance / POISSON_SOLID.vs

    truth = (
        convolved(lambda time: (6 - pole(time) + body_waves(time)) / 32, first, 1)
        + convolved(lambda time: (6 - pole(time)) / 16, 1, rayleigh)
        + 3 / 8 * step(sigma)(TIMES - rayleigh * distance / POISSON_SOLID.vs)
    ) / (np.pi * POISSON_SOLID.shear_modulus * distance)
    traces = half_space_force(POISSON_SOLID, [0, 0, 1], [0, distance, 0], step(sigma), TIMES)
    assert misfit(traces[2], truth) < 1e-6


@pytest.mark.parametrize("offset", [[-700, 150], [500, -400, 150]])
@pytest.mark.parametrize(
    ("force_solution", "moment_solution"),
    [(full_space_force, full_space_moment_tensor), (half_space_force, half_space_moment_tensor)],
)
def test_moment_tensor_is_a_sum_of_force_couples(force_solution, moment_solution, offset):
    dimension, source, arm = len(offset), step(0.05), 0.1
    moment = MOMENT[:dimension, :dimension]
    truth = sum(
        sign * force_solution(ROCK, force / (2 * arm), offset - sign * arm * axis, source, TIMES)
        for force, axis in zip(moment.T, np.eye(dimension), strict=True)
        for sign in (1, -1)
    )
    assert misfit(moment_solution(ROCK, moment, offset, source, TIMES), truth) < 1e-5


@pytest.mark.parametrize("offset", [[8, 6], [6, 6, 5]])
def test_receiver_close_to_a_moment_tensor_stays_accurate_in_a_long_record(offset):
    moment = MOMENT[: len(offset), : len(offset)]
    long, short = (half_space_moment_tensor(ROCK, moment, offset, step(0.04), times) for times in (TIMES, TIMES[:121]))
    settled = np.pad(short, [(0, 0), (0, len(TIMES) - 121)], mode="edge")
    # A line source still creeps by 2e-4 after the short record ends.
    assert misfit(long, settled) < 5e-4


@pytest.mark.parametrize("solution", SOLUTIONS)
@pytest.mark.slow
def test_line_of_point_forces_is_a_line_force(solution):
    source, times, spacing = step(0.1), np.linspace(-0.6, 0.6, 61), 160
    # The integrand is even in y, and sources further along the line are not felt within the record.
    traces = np.array(
        [
            solution(ROCK, [0.6, 0, 1.3], [-500, y, 200], source, times)[::2]
            for y in np.arange(spacing / 2, 3200, spacing)
        ]
    )
    assert misfit(2 * spacing * traces.sum(axis=0), solution(ROCK, [0.6, 1.3], [-500, 200], source, times)) < 1e-5


def test_rayleigh_speed_of_a_poisson_solid():
    assert POISSON_SOLID.rayleigh_speed == pytest.approx(POISSON_SOLID.vs * np.sqrt(2 - 2 / np.sqrt(3)))


@pytest.mark.parametrize("medium", MEDIA)
def test_surface_wave_of_a_line_force_travels_unchanged_at_the_rayleigh_speed(medium):
    times, pulses = np.linspace(-0.4, 12.6, 1301), []
    for travel_time in (8, 12):
        traces = half_space_force(medium, [0, 1], [travel_time * medium.rayleigh_speed, 0], ricker(4), times)
        pulses.append(traces[:, np.abs(times - travel_time) < 0.205])
    assert misfit(*pulses) < 0.002


@pytest.mark.parametrize("solution", SOLUTIONS)
@pytest.mark.parametrize("part", [slice(None, None, 50), slice(0, 150), slice(0, 70)])
def test_result_depends_on_neither_sampling_nor_record_length(solution, part):
    whole = solution(ROCK, [1, 1], [600, 40], ricker(5), TIMES)
    traces = solution(ROCK, [1, 1], [600, 40], ricker(5), TIMES[part])
    assert np.abs(traces - whole[:, part]).max() < 1e-5 * np.abs(whole).max()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"offset": [0, 0]}, "not zero"),
        ({"offset": [500]}, "2 or 3 components"),
        ({"offset": [500, -10]}, "above the surface"),
        ({"offset": [0.1, 0]}, "too close"),
        ({"force": [0, 0, 1]}, "source needs the shape"),
        ({"times": [0.0]}, "at least two"),
        ({"times": TIMES**3}, "even steps"),
        ({"times": TIMES[::-1]}, "even steps"),
        ({"times": TIMES + 0.3}, "at rest"),
        ({"time_function": lambda times: 1.0 * (times > 0)}, "not smooth"),
    ],
)
def test_input_without_an_accurate_answer_is_refused(change, message):
    arguments = {"force": [0, 1], "offset": [500, 10], "time_function": ricker(5), "times": TIMES}
    with pytest.raises(ValueError, match=message):
        half_space_force(ROCK, **arguments | change)


def test_impossible_media_and_modes_are_refused():
    with pytest.raises(ValueError, match="not a solid"):
        UniformMedium(vp=1500, vs=0, density=1000)
    with pytest.raises(ValueError, match="whole number"):
        LameMode(ROCK, (0, 0), 100, number=0)
    with pytest.raises(ValueError, match="different axes"):
        LameMode(ROCK, (0, 0), 100, axes=(1, -1))


@pytest.mark.parametrize("number", [1, 2, 5])
@pytest.mark.parametrize(
    ("sizes", "axes"), [([800, 800], (0, -1)), ([800, 330, 800], (0, -1)), ([800, 800, 510], (1, 0))]
)
def test_mode_solves_the_wave_equation_with_free_walls(number, sizes, axes):
    dimension = len(sizes)
    corner, identity = (130, -70, -900)[:dimension], np.eye(dimension)
    mode = LameMode(ROCK, corner, 800, number, axes)

    def gradient(field, points):
        return np.stack([(field(points + 0.05 * axis) - field(points - 0.05 * axis)) / 0.1 for axis in identity], -1)

    def stress(points):
        strain = gradient(mode.shape, points)
        pressure = ROCK.density * (ROCK.vp**2 - 2 * ROCK.vs**2) * np.einsum("pii->p", strain)
        return pressure[:, None, None] * identity + ROCK.shear_modulus * (strain + strain.swapaxes(1, 2))

    inside = corner + np.random.default_rng(0).random((50, dimension)) * sizes
    inertia = -ROCK.density * (2 * np.pi * mode.frequency) ** 2 * mode.shape(inside)
    assert misfit(np.einsum("pijj->pi", gradient(stress, inside)), inertia) < 1e-5
    for axis in range(dimension):
        for wall in (corner[axis], corner[axis] + sizes[axis]):
            traction = stress(np.where(identity[axis], wall, inside))[:, :, axis]
            assert np.abs(traction).max() < 1e-6 * np.abs(stress(inside)).max()

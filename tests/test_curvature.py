"""Runs that are too long for a flat Earth, and the travel times by which they are judged."""

from unittest import mock

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import spherical_jn
from small_runs import placed_shot

import sem
from sem.placement.curvature import EARTH_RADIUS, RAYLEIGH_CYCLES_PER_RADIAN, first_arrivals

MANTLE = {"vp": 8000, "vs": 4500, "density": 3300}
STRIP = {
    "mesh": {"extent": {"longitude": [-121, -108], "latitude": [10, 65]}, "bottom": -600e3, "frequency": 0.005},
    "materials": [MANTLE],
    "sources": [
        {
            "latitude": 20,
            "longitude": -115,
            "depth": 50e3,
            "moment_tensor": {"xy": 1e19},
            "time_function": {"type": "step", "sigma": 80},
        }
    ],
    "receivers": [{"name": "XX.FAR", "latitude": 60, "longitude": -115, "depth": 0}],
    "time": {"end": 1200},
}


@pytest.mark.parametrize(("distance", "source", "end"), [(4440e3, 50e3, 0), (500e3, 300e3, 20e3), (1e3, 10e3, 0)])
def test_times_in_a_uniform_earth_are_those_of_straight_lines(distance, source, end):
    depths = 600e3 * np.linspace(0, 1, 49) ** 1.5
    flat, curved = (
        first_arrivals(depths, np.full(48, 4500), np.array([distance]), source, np.array([end]), radius)[0]
        for radius in (np.inf, EARTH_RADIUS)
    )
    one, other = EARTH_RADIUS - source, EARTH_RADIUS - end
    chord = np.sqrt(one**2 + other**2 - 2 * one * other * np.cos(distance / EARTH_RADIUS))
    line = np.hypot(distance, source - end)
    assert flat == pytest.approx(line / 4500, rel=1e-6)
    assert flat - curved == pytest.approx((line - chord) / 4500, rel=0.05, abs=1e-4)


def test_a_head_wave_in_flat_layers():
    depths, speeds = np.array([0, 35e3, 100e3]), np.array([3500, 4500])
    found = first_arrivals(depths, speeds, np.array([50e3, 400e3]), 10e3, np.zeros(2), np.inf)
    head_wave = 400e3 / 4500 + (25e3 + 35e3) * np.sqrt(3500.0**-2 - 4500.0**-2)
    assert found == pytest.approx([np.hypot(50e3, 10e3) / 3500, head_wave])


@pytest.mark.slow
def test_times_in_the_real_earth_are_those_of_taup():
    model = pytest.importorskip("obspy.taup").TauPyModel("iasp91")
    depths, degrees = np.arange(0, 1000e3, 5e3), np.array([3.0, 10, 29])
    speeds = 1e3 * model.model.s_mod.v_mod.evaluate_below((depths[1:] + depths[:-1]) / 2e3, "p")
    found = first_arrivals(depths, speeds, np.radians(degrees) * EARTH_RADIUS, 50e3, np.zeros(3), EARTH_RADIUS)
    wanted = [model.get_travel_times(50, each, ["p", "P"])[0].time for each in degrees]
    assert found == pytest.approx(wanted, abs=0.1)


@pytest.mark.parametrize("order", [40, 160])
def test_what_a_rayleigh_wave_gains_on_a_sphere(order):
    """Lamb's spheroidal modes of a uniform Poisson solid, with a unit radius and a unit S speed."""

    def tractions(frequency):
        p, s, square = frequency / 3**0.5, frequency, order * (order + 1)
        jp, js = spherical_jn(order, [p, s])
        dp, ds = spherical_jn(order, [p, s], derivative=True) * [p, s]
        normal = (2 * square - s**2) * jp - 4 * dp, 2 * square * (ds - js)
        shear = 2 * (dp - jp), (2 * square - 2 - s**2) * js - 2 * ds
        return (normal[0] * shear[1] - normal[1] * shear[0]) / jp

    flat_wavenumber = brentq(tractions, 0.9 * order, 0.92 * order + 4) / np.sqrt(2 - 2 / 3**0.5)
    assert (flat_wavenumber - order - 0.5) / (2 * np.pi) == pytest.approx(RAYLEIGH_CYCLES_PER_RADIAN, abs=0.03)


def test_a_deep_source_gets_no_regional_allowance():
    """By the chord, S is 3.7 s late: 1.9% of its travel time, and a quarter of the shortest period."""
    settings = {
        "mesh": {"extent": {"longitude": [0, 5], "latitude": [0, 0.5]}, "bottom": -600e3, "frequency": 0.1},
        "materials": [{"vp": 6400, "vs": 3700, "density": 3000}],
        "sources": [
            {
                "longitude": 0.2,
                "latitude": 0.15,
                "depth": 550e3,
                "moment_tensor": {"xy": 1e18},
                "time_function": {"type": "ricker", "frequency": 0.04},
            }
        ],
        "receivers": [{"name": "A", "longitude": 4.5, "latitude": 0.15, "depth": 0}],
        "time": {"end": 300},
    }
    with pytest.raises(sem.InputError, match=r"would shift an arrival by 3\.[67]"):
        sem.check(settings)


def test_a_long_strip_is_refused():
    """The chord makes S 23.5 s earlier."""
    for call in sem.check, sem.run:
        with pytest.raises(sem.InputError, match=r"mesh.extent: .* 4,442 km .* curvature .* by 23\.\d s"):
            call(STRIP)


def judge(length, depth, frequency, end, geography=None, x=0, **changes):
    """A square of crust and mantle, with a source and a station in opposite corners. Its mesh is only a stand-in."""
    box = {"x": [x - length / 2, x + length / 2], "y": [-length / 2, length / 2], "z": [-depth, 0]}
    source = {"position": [x - length / 2, -length / 2, -10e3], "moment_tensor": {"xy": 1e17}, "low_pass": frequency}
    settings = {
        "geography": geography or {"latitude": 40, "longitude": 20},
        "mesh": {"box": box, "elements": [2, 2, round(depth / 10e3)]},
        "materials": [{"vp": 6000, "vs": 3500, "density": 2700, "z": [-30e3, 0]}, MANTLE | {"z": [-1e6, -30e3]}],
        "sources": [source | {"time_function": {"type": "step", "sigma": 0.05 / frequency}}],
        "receivers": [{"name": "A", "position": [x + length / 2, length / 2, 0]}],
        "time": {"end": end},
    }
    config = sem.load_config(settings | changes)
    with mock.patch("sem.placement.shot.resolved_frequency", return_value=(frequency, 0)):
        return placed_shot(config)


@pytest.mark.parametrize(
    "job", [(200e3, 50e3, 1, 150), (500e3, 300e3, 0.05, 400), (1000e3, 100e3, 0.2, 20), (1400e3, 100e3, 0.002, 600)]
)
def test_regional_runs_and_short_records_pass(job):
    assert judge(*job).receivers.names == ["A"]


@pytest.mark.parametrize(
    ("job", "changes", "message"),
    [
        ((1000e3, 100e3, 0.2, 400), {}, "curvature would shift an arrival"),
        ((1000e3, 100e3, 0.2, 400), {"receivers": [], "output": {"peak_motion": True}}, "would shift an arrival"),
        ((400e3, 50e3, 2, 200), {}, "curvature would shift an arrival"),
        ((1700e3, 100e3, 0.001, 900), {}, "surface waves by 11% of their period"),
        ((100e3, 40e3, 1, 60, {"crs": "EPSG:32631"}, 1300e3), {}, "projection's distortion shifts an arrival"),
    ],
)
def test_longer_ones_are_refused(job, changes, message):
    with pytest.raises(sem.InputError, match=message):
        judge(*job, **changes)

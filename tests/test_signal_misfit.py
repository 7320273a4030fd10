import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import erfc

from sem.signal.misfit import frequency_band, misfit, time_frequency_misfits

INTERVAL = 0.01
TIME = np.arange(1000) * INTERVAL


def station(turn=0.0, delay=0.0):
    """Three components, each a wave packet whose phase can be turned."""
    amplitudes, arrivals, frequencies = np.array([[1, 0.5, 0.1], [4, 5, 6], [3, 4, 2.5]])[..., None]
    lag = TIME - arrivals - delay
    return amplitudes * np.exp(-((lag / 0.5) ** 2)) * np.cos(2 * np.pi * frequencies * lag + turn)


@given(st.floats(-0.9, 2), st.integers(-30, 30))
def test_amplitude_change_at_any_magnitude(change, exponent):
    b = (station() * 10.0**exponent).astype(np.float32)
    a = b * np.float32(1 + change)
    assert misfit(a, b) == pytest.approx(abs(change), abs=1e-6)
    assert time_frequency_misfits(a, b, INTERVAL) == pytest.approx((abs(change), 0), abs=1e-6)


@pytest.mark.parametrize("turn", [0.1, -0.5, 1])
def test_phase_turn(turn):
    assert time_frequency_misfits(station(turn * np.pi), station(), INTERVAL) == pytest.approx((0, abs(turn)), abs=1e-4)


def test_static_offset_does_not_hide_the_waves():
    offset = erfc((5 - TIME) / 0.5) / 2
    b = station() + offset
    assert time_frequency_misfits(1.1 * b, b, INTERVAL) == pytest.approx((0.1, 0), abs=1e-9)
    assert time_frequency_misfits(b + 7, b, INTERVAL) == pytest.approx((0, 0), abs=1e-9)
    assert frequency_band(b, INTERVAL)[1] > 4
    assert time_frequency_misfits(station(0.1 * np.pi) + offset, b, INTERVAL)[1] > 0.03


def test_zero_and_broken_traces():
    zero = np.zeros((3, 1000))
    assert (misfit(zero, zero), misfit(station(), zero), misfit(zero, station())) == (0, np.inf, 1)
    assert time_frequency_misfits(zero, zero, INTERVAL) == (0, 0)
    assert time_frequency_misfits(zero, station(), INTERVAL) == (1, 0)
    assert np.isnan([misfit(zero + np.nan, station()), *time_frequency_misfits(zero + np.nan, station(), 1)]).all()
    with pytest.raises(ValueError, match="shape"):
        misfit(zero[0], zero)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_agrees_with_obspy():
    tf_misfit = pytest.importorskip("obspy.signal.tf_misfit")
    a, b = station(0.2, 0.03) + 0.2 * station(1, 0.7), station()
    low, high = frequency_band(b, INTERVAL)
    expected = [measure(a, b, INTERVAL, low, high, 48).max() for measure in (tf_misfit.em, tf_misfit.pm)]
    assert time_frequency_misfits(a, b, INTERVAL) == pytest.approx(expected, rel=1e-3)

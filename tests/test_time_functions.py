"""Time functions against their closed forms, and tables as people save them."""

import math

import numpy as np
import pytest

from sem.acquisition.time_functions import time_function
from sem.config.loading import load_config
from sem.errors import InputError


def build(**given):
    source = {"position": [0, 0], "force": [0, 1], "time_function": given}
    content = {"materials": [{"vp": 2, "vs": 1, "density": 1}], "sources": [source], "time": {"end": 1}}
    return time_function(load_config(content), 0)


def from_text(folder, text):
    path = folder / "table.txt"
    path.write_bytes(text.encode())
    return build(type="table", file=path)


def test_ricker_has_its_peak_zeros_and_spectrum():
    ricker = build(type="ricker", frequency=2.5, delay=1)
    zero = 1 / (math.sqrt(2) * math.pi * 2.5)
    np.testing.assert_allclose(ricker([1 - zero, 1, 1 + zero]), [0, 1, 0], atol=1e-14)
    times = np.arange(-10, 10, 0.01)
    assert np.fft.rfftfreq(len(times), 0.01)[np.abs(np.fft.rfft(ricker(times))).argmax()] == pytest.approx(2.5)


def test_gaussian_has_unit_area_and_step_is_its_integral():
    times = np.linspace(-1, 2, 3001)
    gaussian = build(type="gaussian", sigma=0.1, delay=0.5)(times)
    moments = [np.trapezoid(gaussian * (times - 0.5) ** power, times) for power in range(3)]
    np.testing.assert_allclose(moments, [1, 0, 0.01], atol=1e-12)
    expected = [(1 + math.erf((time - 0.5) / (0.1 * math.sqrt(2)))) / 2 for time in times]
    np.testing.assert_allclose(build(type="step", sigma=0.1, delay=0.5)(times), expected, atol=1e-14)


TIMES = np.linspace(-3, 5, 801)


@pytest.mark.parametrize(
    "given",
    [
        {"type": "ricker", "frequency": 40},
        {"type": "gaussian", "sigma": 3},
        {"type": "step", "sigma": 0.01},
        {"type": "table", "times": TIMES, "values": 1e20 * np.tanh(5 * TIMES) + 1e20},
        {"type": "table", "times": TIMES, "values": np.maximum(0, 1 - np.abs(TIMES))},
    ],
)
def test_start_end_and_resolution(given):
    function = build(**given, delay=-2)
    span = function.end - function.start
    peak = np.abs(function(np.linspace(function.start, function.end, 1001))).max()
    beyond = np.linspace(0, span, 5001)
    final = function(1e6)
    assert np.abs(function(function.start - beyond)).max() <= 1.1e-7 * peak
    assert np.abs(function(function.end + beyond) - final).max() <= 1.1e-7 * peak
    assert np.abs(function(function.start + beyond / 30)).max() > 1e-7 * peak
    assert np.abs(function(function.end - beyond / 30) - final).max() > 1e-7 * peak
    spectrum = np.abs(np.fft.rfft(np.diff(function(np.arange(-1, 2, function.resolution / span) * span - 2))))
    assert spectrum[-1] < 1e-4 * spectrum.max()


def test_a_table_keeps_smooth_data_accurate():
    ricker = build(type="ricker", frequency=1)
    uneven = np.linspace(-2, 2, 401) + np.random.default_rng(0).uniform(-0.002, 0.002, 401)
    table = build(type="table", times=uneven, values=ricker(uneven), delay=3)
    times = np.linspace(-3, 3, 1234)
    np.testing.assert_allclose(table(times + 3), ricker(times), atol=1e-6)


def test_a_table_is_zero_before_and_holds_after():
    table = build(type="table", times=[1, 2], values=[0.01, 2])
    np.testing.assert_allclose(table([0.999, 1, 1.5, 2, 50]), [0, 0.01, 1.005, 2, 2])
    assert (table.start, table.end) == (1, 2)


@pytest.mark.parametrize(
    "text",
    [
        "0 0\n0.5 1250.5\n1 -2",
        "\ufefftime,value\r\n0,0\r\n0.5,1250.5\r\n1,-2\r\n,\r\n",
        "Shot 12, 2024 survey;;\n\nt (s);F (N);\n0;0;\n0,5;1250,5;\n1;-2;\n",
        "t\tf\n0\t0\n0,5\t1250,5\n1\t−2\n",
        '"time","value"\n"0","0"\n"0,5","1250,5"\n"1","-2"\n',
        "# comment\ndt = 0.5\n  0.0D+00   0.1-100\n\n  5.d-1 1.2505D3  ! peak\n% more\n 1. -2.\n",
        "0, 0\r.5, +1250.5\r1, -2\r",
    ],
)
def test_ways_to_save_a_table(tmp_path, text):
    np.testing.assert_allclose(from_text(tmp_path, text)([0, 0.5, 1]), [0, 1250.5, -2], atol=1e-10)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "no rows of two numbers"),
        ("0 0\n", "at least 2 samples"),
        ("0 0\n1 0\n", "every value is zero"),
        ("0 0\n1 1\n2\n", "line 3: expected two"),
        ("0 0\n1 1 1\n2 0\n", "line 2: this row has 3 columns, but line 1 has 2"),
        ("0 0\n1 nan\n2 1\n", "line 2: expected two"),
        ("0 0\n1 1\nsome words\n2 0\n", "line 3: expected two"),
        ("time value\nO.0 0.0\n1 0\n2 1\n", "line 2: expected two"),
        ("time,value\nabout 0.0,0.0\n1,0\n2,1\n", "line 2: expected two"),
        ("value,time (s)\n0,0\n1,1\n", "line 1: the header puts time second"),
        ("0 ****\n1 0\n2 1\n", "line 1: expected two"),
        ("NaN NaN\n1 0\n2 1\n", "line 1: expected two"),
        ("0,0\n#N/A,1\n2,1\n", "line 2: expected two"),
        ("0;0\n1,5;\n2;1\n", "line 2: expected two"),
        ("0,0,0,0\n0,5,1,5\n", "put a semicolon"),
        ("0;0\n1;1,250\n", "line 2: the comma in '1,250' could mark decimals or thousands"),
        ("0;0\n0,5;1.250\n", "use one decimal mark"),
        ("0 0\n2 1\n\n1 0\n", "line 4: times must rise"),
        ("t v\n0 0.5\n1 1\n", "line 2: the first value, 0.5, is 50.0% of the peak"),
        ("0 0\n1e-320 1\n1e300 0\n", "too close together"),
    ],
)
def test_a_bad_table_is_refused(tmp_path, text, expected):
    with pytest.raises(InputError, match=r"sources\[0\].time_function.file") as caught:
        from_text(tmp_path, text)
    assert expected in str(caught.value)


def test_a_missing_table_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot be read"):
        build(type="table", file=tmp_path / "absent.txt")

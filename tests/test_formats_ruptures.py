"""Kinematic faults in the Standard Rupture Format."""

import time

import numpy as np
import pytest
from test_formats_samples import SRF, assert_refused, saved

from sem.formats import double_couple, read_sources


def test_terms_and_units(tmp_path):
    rupture = read_sources(saved(tmp_path, SRF))
    assert rupture.where.depth.tolist() == [1500, 2500, 2500, 2500]
    assert (rupture.where.east[1], rupture.where.north[1], rupture.where.label(1)) == (-118.1, 34.1, "line 16")
    assert rupture.areas.tolist() == [1e6, 2e6, 2e6, 2e6]
    np.testing.assert_array_equal(rupture.rigidity, [2500 * 3000**2, np.nan, np.nan, np.nan])
    assert (rupture.starts[:2].tolist(), rupture.intervals[:2].tolist()) == ([0.25, 0.75], [0.1, 0.5])
    assert rupture.offsets.tolist() == [0, 8, 11, 14, 17]
    slips = np.add.reduceat(rupture.rates, rupture.offsets[:-1]) * rupture.intervals
    np.testing.assert_allclose(slips, [0.4, 0.1, -0.2, 0.05])
    assert rupture.opening.tolist() == [False, False, False, True]
    # A fault that strikes east dips south, so its hanging wall lies up and to the south.
    opening = [[0, 0, 0], [0, 0.5, -0.5], [0, -0.5, 0.5]]
    expected = [[[0, 1, 0], [1, 0, 0], [0, 0, 0]], *double_couple(90, 45, [30, 120]), opening]
    np.testing.assert_allclose(rupture.tensors, expected, atol=1e-15)


def large(points):
    rates = ["  1.00000e+01"] * 100
    rows = "".join("".join(rates[start : start + 6]) + "\n" for start in range(0, 100, 6))
    return f"1.0\nPOINTS {points}\n" + points * f"-118 34 5 10 80 1D8 0 0.01\n90 10 100 0 0 0 0\n{rows}"


def test_version_one_over_many_chunks(tmp_path):
    text = large(1000)
    rupture = read_sources(saved(tmp_path, text))
    assert np.isnan(rupture.rigidity).all() and (rupture.rates == 0.1).all() and (rupture.areas == 1e4).all()
    assert rupture.where.label(999) == f"line {3 + 999 * 19}"
    for word in ("nan", "1_0", "inf"):
        assert_refused(read_sources, saved(tmp_path, text[:-12] + word), f"line {2 + 1000 * 19}", word)


@pytest.mark.slow
def test_a_large_fault_reads_in_seconds(tmp_path):
    path = saved(tmp_path, large(100_000))
    start = time.process_time()
    assert len(read_sources(path).rates) == 10**7
    assert time.process_time() - start < 10


@pytest.mark.parametrize(
    ("old", "new", "parts"),
    [
        ("2.0\n#", "3.0\n#", ["line 1", "version"]),
        ("2.0\n#", "1.0\n#", ["line 9", "8 numbers", "found 10"]),
        ("0.0 40.0 8", "0.0 0.4 8", ["line 9", "integrate to 40 cm", "0.4 cm"]),
        ("0.0 0.0 0 0.0", "0.0 7.0 0 0.0", ["line 13", "integrate to 0 cm"]),
        ("0.0 10.0 0.0\n", "0.0 10.0\n", ["line 16", "cut short"]),
        (SRF[SRF.index("POINTS 1") :], "", ["cut short", "3 subfaults"]),
        (SRF[SRF.index("POINTS 2") :], "", ["cut short"]),
        ("POINTS 2", "POINTS 3", ["cut short", "3 of 3"]),
        ("POINTS 2", "POINTS 1", ["line 13", "expected POINTS"]),
        ("3.0e+05", "3.0", ["line 9", "cm/s"]),
        ("e+05 2.5", "e+05 2500", ["line 9", "g/cm³"]),
        ("2.0e+10", "0", ["line 16", "area"]),
        ("-118.1 34.1 2.5", "34.1 -118.1 2.5", ["line 16", "latitude"]),
        ("75.0", "*****", ["line 11", "*****"]),
    ],
)
def test_refusals(tmp_path, old, new, parts):
    assert_refused(read_sources, saved(tmp_path, SRF.replace(old, new)), *parts)


def test_a_fault_that_does_not_slip(tmp_path):
    for text in ("1.0\nPOINTS 0\n", "1.0\nPOINTS 1\n0 0 1 0 90 1e8 0 0.1\n0 0 2 0 0 0 0\n0 0\n"):
        assert_refused(read_sources, saved(tmp_path, text), "no subfault slips")

"""Kinematic faults in the Standard Rupture Format."""

from pathlib import Path

import numpy as np
import pytest
from test_formats_samples import SRF, assert_refused, saved

from sem.io.acquisition import double_couple, read_sources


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
def test_a_large_fault_is_read(tmp_path):
    path = saved(tmp_path, large(100_000))
    assert len(read_sources(path).rates) == 10**7


@pytest.mark.parametrize(
    ("old", "new", "parts"),
    [
        ("2.0\n#", "3.0\n#", ["line 1", "version"]),
        (" 0.5 -1 -1", " 0.5", ["line 16", "start with 10 numbers", "with 8"]),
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


def slips_of(rupture):
    return np.add.reduceat(rupture.rates, rupture.offsets[:-1]) * rupture.intervals


def test_the_rows_say_whether_there_are_speeds(tmp_path):
    ten = read_sources(Path(__file__).parent / "data/v1_ten_columns.srf")
    assert ten.rigidity.tolist() == [2600 * 3000**2] * 2 and slips_of(ten) == pytest.approx([1, 1])
    eight = read_sources(saved(tmp_path, SRF.replace(" 3.0e+05 2.5", "").replace(" -1 -1", "")))
    assert np.isnan(eight.rigidity).all() and slips_of(eight) == pytest.approx([0.4, 0.1, -0.2, 0.05])


def test_a_trace_of_slip_without_rates():
    assert slips_of(read_sources(Path(__file__).parent / "data/no_rates.srf")) == pytest.approx([1])


def grid(area="1e10", plane=True, slip=100, rates="0 1000 0"):
    """Three by two subfaults, 1 km apart."""
    head = "1.0\n" + ("PLANE 1\n10 45 3 2 3.0 2.0\n0 90 1 0 1\n" if plane else "") + "POINTS 6\n"
    return head + "".join(
        f"10 {45 + 0.009 * along:.3f} {depth} 0 90 {area} 0 0.1\n0 {slip} {len(rates.split())} 0 0 0 0\n{rates}\n"
        for depth in (1.5, 2.5)
        for along in range(3)
    )


def test_the_user_says_which_to_trust(tmp_path):
    path = saved(tmp_path, grid(slip=250, rates="0 10 0"))
    assert_refused(read_sources, path, "line 6", "integrate to 1 cm", "250 cm", "trust: slip", "trust: rates")
    assert slips_of(read_sources(path, "slip")) == pytest.approx([2.5] * 6)
    assert slips_of(read_sources(path, "rates")) == pytest.approx([0.01] * 6)
    path = saved(tmp_path, grid().replace("3 0 0 0 0\n0 1000 0", "0 0 0 0 0", 2))
    assert_refused(lambda path: read_sources(path, "slip"), path, "33.3%", "no rates that could be scaled")
    assert len(read_sources(path, "rates").areas) == 4


def test_rates_for_the_rule_of_trapezoids_keep_their_slip(tmp_path):
    path = saved(tmp_path, grid(rates="500 500 500"))
    assert slips_of(read_sources(path)) == pytest.approx([1] * 6)
    assert slips_of(read_sources(path, "rates")) == pytest.approx([1.5] * 6)


def test_a_file_that_was_shortened_after_a_position(tmp_path):
    assert len(read_sources(saved(tmp_path, grid() + "10 45 3.5 0 90 1e10 0 0.1\n")).areas) == 6
    assert_refused(read_sources, saved(tmp_path, grid() + "1 2 3 4 5 6 7 8\n"), "a count above is too small")


@pytest.mark.parametrize("plane", [True, False])
def test_areas_must_fit_the_geometry(tmp_path, plane):
    assert read_sources(saved(tmp_path, grid("1.1e10", plane))).areas.tolist() == [1.1e6] * 6
    for area in ("1", "1e6", "1e8", "1e12", *(["3e10", "5e9"] if plane else [])):
        assert_refused(read_sources, saved(tmp_path, grid(area, plane)), "areas must be in cm²")


def test_one_point_with_an_area_in_square_kilometres(tmp_path):
    text = "1.0\nPOINTS 1\n10 45 2 0 90 4.0 0 0.1\n0 100 3 0 0 0 0\n0 1000 0\n"
    assert_refused(read_sources, saved(tmp_path, text), "line 3", "areas must be in cm²")

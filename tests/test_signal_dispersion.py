"""The time-dispersion correction, against oscillators whose exact responses are known in closed form."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import erfc, jv, wofz

from sem.signal.dispersion import TraceCorrection, correction_helps, source_margin, warp_source
from sem.signal.resampling import Resampler

STEP = 0.004
# From a mode that only drifts during the record up to 0.995 of the stability limit.
NATURAL = np.array([1e-4, 0.003, 0.02, 0.05, 0.1, 0.17, 0.25, 0.4, 0.8, 1.5, 1.99])[:, None] / STEP


def pulse(kind, sigma):
    """A source, and the exact u, v and a of u'' + NATURAL² u = source, as functions of time."""

    def integrals(time):
        """The unit step, the Gaussian and its first two derivatives."""
        x = time / sigma - 8
        gaussian = np.exp(-(x**2) / 2) / (sigma * np.sqrt(2 * np.pi))
        hermite = [1, -x / sigma, (x**2 - 1) / sigma**2]
        return [erfc(-x / np.sqrt(2)) / 2] + [gaussian * polynomial for polynomial in hermite]

    def source(time):
        return integrals(time)[0] if kind == "step" else -integrals(time)[3] * sigma**3 * np.sqrt(2 * np.pi)

    def exact(time):
        x, turn = time / sigma - 8, NATURAL * sigma
        # The Gaussian convolved with exp(i·NATURAL·t), in the form that cannot overflow on either side of its peak.
        tail = np.exp(-(x**2) / 2) * wofz((np.sign(x + 1e-300) * -turn + 1j * np.abs(x)) / np.sqrt(2)) / 2
        swing = np.where(x >= 0, np.exp(1j * turn * x - turn**2 / 2) - tail, tail)
        step, gaussian, slope, _ = integrals(time)
        if kind == "step":
            u, v = (step - swing.real) / NATURAL**2, swing.imag / NATURAL
        else:
            scale = -(sigma**3) * np.sqrt(2 * np.pi)
            u, v = scale * (gaussian - NATURAL * swing.imag), scale * (slope - NATURAL**2 * swing.real)
        return np.array([u, v, source(time) - NATURAL**2 * u])

    return source, exact


def leapfrog(force):
    """[derivative, oscillator, step]"""
    stiffness = NATURAL[:, 0] ** 2
    u, v = np.zeros((2, len(stiffness)))
    record = np.empty((len(force), 3, len(stiffness)))
    for n, f in enumerate(force):
        a = f - stiffness * u
        record[n] = u, v + STEP * a / 2, a
        v = v + STEP * a
        u = u + STEP * v
    return np.moveaxis(record, 0, -1)


def corrected_run(source, samples, ratio, precision=np.float64, filtered=True):
    correction = TraceCorrection(samples, ratio * STEP, STEP)
    resampler = Resampler(STEP, ratio * STEP)
    steps = resampler.inputs_needed(correction.padded)
    force = warp_source(source(np.arange(steps + source_margin(steps)) * STEP).astype(precision), STEP)
    record = leapfrog(force[:steps].astype(np.float64)).astype(precision)
    traces = (resampler.push(record) if filtered else record[..., ::ratio])[..., : correction.padded]
    return np.array([correction.apply(traces[derivative], derivative) for derivative in range(3)])


def worst_error(result, truth):
    return (np.abs(result - truth).max(axis=-1) / np.abs(truth).max(axis=-1)).max()


@pytest.mark.parametrize("kind", ["ricker", "step"])
@pytest.mark.parametrize(
    ("samples", "ratio", "filtered", "tolerance"),
    [
        (100, 1, True, 2e-9),
        (4000, 1, True, 2e-9),
        (600, 2, False, 1e-7),
        (500, 2.37, True, 2e-5),
        (900, 0.4, True, 2e-5),
    ],
)
def test_corrected_oscillators_match_their_exact_responses(kind, samples, ratio, filtered, tolerance):
    source, exact = pulse(kind, 7 * STEP)
    result = corrected_run(source, samples, ratio, filtered=filtered)
    assert worst_error(result, exact(np.arange(samples) * ratio * STEP)) < tolerance


def test_coarse_output_is_corrected_where_stepping_alone_is_far_off():
    source, exact = pulse("ricker", 20 * STEP)
    truth = exact(np.arange(400) * 10 * STEP)
    assert worst_error(leapfrog(source(np.arange(4000) * STEP))[..., ::10], truth) > 0.4
    assert worst_error(corrected_run(source, 400, 10)[:, :7], truth[:, :7]) < 1e-4


def test_single_precision_run():
    source, exact = pulse("ricker", 7 * STEP)
    result = corrected_run(source, 1000, 1, np.float32)
    assert result.dtype == np.float32
    assert worst_error(result, exact(np.arange(1000) * STEP)) < 5e-5


def test_source_that_is_still_active_at_the_end():
    early, early_exact = pulse("step", 7 * STEP)
    late, late_exact = pulse("ricker", 7 * STEP)
    time, delay = np.arange(700) * STEP, 640 * STEP
    result = corrected_run(lambda t: early(t) + late(t - delay), 700, 1)
    assert worst_error(result, early_exact(time) + late_exact(time - delay)) < 1e-8


def swelling_wave(count, frequency):
    times = np.arange(count)
    return np.cos(frequency * times + 1) * erfc(6 - times / 8) / 2


@pytest.mark.parametrize("steps", [1, 100, 3000, 50_000])
@pytest.mark.parametrize("frequency", [0, 0.05, 2 * np.pi / 10])
def test_source_margin_makes_the_injected_steps_independent_of_the_end(steps, frequency):
    source = swelling_wave(2 * steps + 1000, frequency)
    short = warp_source(source[: steps + source_margin(steps)], STEP)
    assert np.abs(short[:steps] - warp_source(source, STEP)[:steps]).max() < 1e-8


def test_step_source_stays_at_one_to_its_last_sample():
    source, _ = pulse("step", 7 * STEP)
    assert np.abs(warp_source(source(np.arange(600) * STEP), STEP)[150:] - 1).max() < 1e-9


def test_trace_correction_equals_the_bessel_series():
    trace = swelling_wave(TraceCorrection(200, STEP, STEP).padded, 0.3)
    orders, times = 2 * np.arange(len(trace)), 2 * np.arange(1, 200)[:, None]
    series = (2 * orders / times * jv(orders, times)) @ trace
    assert np.abs(TraceCorrection(200, STEP, STEP).apply(trace, 0)[1:] - series).max() < 1e-8


@given(st.integers(100, 3000), st.floats(0.5, 40), st.floats(0, 0.8))
def test_end_of_the_record_does_not_depend_on_what_follows(samples, ratio, share_of_nyquist):
    short, long = (TraceCorrection(count, ratio * STEP, STEP) for count in (samples, 2 * samples))
    trace = swelling_wave(long.padded, share_of_nyquist * np.pi * min(1, ratio / 2))
    assert np.abs(short.apply(trace[: short.padded], 0) - long.apply(trace, 0)[:samples]).max() < 2e-6


@pytest.mark.parametrize("ratio", [0.5, 1, 3.3, 25])
@pytest.mark.parametrize("magnitude", [1e-30, 1e30])
def test_offset_and_drift_survive_at_any_magnitude(ratio, magnitude):
    correction = TraceCorrection(3000, ratio * STEP, STEP)
    times = np.arange(correction.padded)
    trace = (1 + times / 3000) * erfc(6 - times / 30) / 2
    result = correction.apply((magnitude * trace).astype(np.float32), 0)
    assert np.abs(result / magnitude - trace[:3000])[500:].max() < 1e-5


@pytest.mark.parametrize("ratio", [0.5, 1, 2, 3.3, 25])
def test_late_noise_does_not_reach_the_start(ratio):
    correction = TraceCorrection(2000, ratio * STEP, STEP)
    traces = np.random.default_rng(1).standard_normal((4, correction.padded))
    traces[:, :1500] = 0
    assert np.abs(correction.apply(traces, 1)[:, :1200]).max() < 2e-6


def test_traces_are_independent_and_inputs_are_left_alone():
    correction = TraceCorrection(20_000, STEP, STEP)
    traces = np.zeros((3, 3, correction.padded), np.float32)
    traces[0, 0], traces[2, 2] = np.nan, swelling_wave(correction.padded, 0.2)
    before = traces.copy()
    result = correction.apply(traces, 2)
    np.testing.assert_array_equal(traces, before)
    np.testing.assert_allclose(result[2, 2], correction.apply(traces[2, 2], 2), atol=1e-6)
    assert not result[:, 1].any()
    assert correction.apply(traces[:0], 0).shape == (0, 3, 20_000)


def test_padding_grows_like_the_cube_root():
    assert TraceCorrection(1_000, STEP, STEP).padded <= 1_000 + 70
    assert TraceCorrection(1_000_000, STEP, STEP).padded <= 1_000_000 + 510


def test_bad_arguments_are_refused():
    correction = TraceCorrection(100, STEP, STEP)
    with pytest.raises(ValueError, match="needs traces of"):
        correction.apply(np.zeros(100), 0)
    with pytest.raises(ValueError, match="derivative"):
        correction.apply(np.zeros(correction.padded), 3)
    with pytest.raises(ValueError, match="cannot correct"):
        TraceCorrection(100, 0, STEP)


def test_correction_helps_unless_the_source_is_too_short_for_the_step():
    time = np.arange(1000) * STEP
    good = [pulse(kind, sigma * STEP)[0](time) for kind in ("ricker", "step") for sigma in (2.5, 10, 200)]
    good += [np.sin(10 * time), np.ones(1000), np.zeros(1000), good[1][50:].tolist() + [0] * 50]
    good.append(np.interp(time, [0.1, 0.2, 0.3], [0, 1, 0]))
    assert correction_helps(np.array(good), STEP)
    for bad in (pulse("ricker", STEP)[0](time), np.arange(1000) == 50, np.arange(1000) > 50):
        assert not correction_helps(np.array([good[0], bad]), STEP)

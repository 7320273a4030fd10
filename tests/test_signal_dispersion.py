"""The time-dispersion correction, against oscillators whose exact responses are known in closed form."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import erfc, jv, wofz

from sem.signal.dispersion import (
    WIDEST_BAND,
    TraceCorrection,
    correction_helps,
    look_ahead,
    source_band,
    source_margin,
    warp_source,
)
from sem.signal.field_correction import FieldCorrection, Stencil
from sem.signal.resampling import Resampler

STEP = 0.004
# From a mode that only drifts during the record up to 0.995 of the CFL limit.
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


def correct(traces, samples, derivative=0, band=WIDEST_BAND):
    return TraceCorrection(samples, derivative, band).push(traces[..., : padded(samples)])


def padded(samples):
    return samples + look_ahead(samples)


def corrected_run(source, samples, ratio, precision=np.float64, narrowed=False):
    series = source(np.arange(2 * ratio * samples + 1000) * STEP)
    band = source_band(series) if narrowed else np.inf
    resamplers = [Resampler(STEP, ratio * STEP, band=band / (2 * np.pi * STEP)) for _ in range(3)]
    count = resamplers[0].inputs_needed(samples)
    steps = padded(count)
    force = warp_source(series[: steps + source_margin(steps)].astype(precision))
    record = leapfrog(force[:steps].astype(np.float64)).astype(precision)
    return np.array([resamplers[n].push(correct(record[n], count, n, band))[..., :samples] for n in range(3)])


def worst_error(result, truth):
    return (np.abs(result - truth).max(axis=-1) / np.abs(truth).max(axis=-1)).max()


@pytest.mark.parametrize("kind", ["ricker", "step"])
@pytest.mark.parametrize(
    ("samples", "ratio", "narrowed", "tolerance"),
    [
        (100, 1, False, 2e-9),
        (4000, 1, False, 2e-9),
        (4000, 1, True, 1e-6),
        (500, 2.37, False, 2e-5),
        (900, 0.4, False, 2e-5),
        (500, 2.37, True, 1e-4),
    ],
)
def test_corrected_oscillators_match_their_exact_responses(kind, samples, ratio, narrowed, tolerance):
    source, exact = pulse(kind, 7 * STEP)
    result = corrected_run(source, samples, ratio, narrowed=narrowed)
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
    short = warp_source(source[: steps + source_margin(steps)])
    assert np.abs(short[:steps] - warp_source(source)[:steps]).max() < 1e-8


def test_step_source_stays_at_one_to_its_last_sample():
    source, _ = pulse("step", 7 * STEP)
    assert np.abs(warp_source(source(np.arange(600) * STEP))[150:] - 1).max() < 1e-9


def test_trace_correction_equals_the_bessel_series():
    trace = swelling_wave(padded(200), 0.3)
    orders, times = 2 * np.arange(len(trace)), 2 * np.arange(1, 200)[:, None]
    series = (2 * orders / times * jv(orders, times)) @ trace
    assert np.abs(correct(trace, 200)[1:] - series).max() < 1e-8


@given(st.integers(100, 3000), st.floats(0, WIDEST_BAND))
def test_end_of_the_record_does_not_depend_on_what_follows(samples, frequency):
    trace = swelling_wave(padded(2 * samples), frequency)
    assert np.abs(correct(trace, samples) - correct(trace, 2 * samples)[:samples]).max() < 2e-6


@given(st.integers(1, 3000), st.integers(1, 700), st.floats(0.01, 2))
def test_result_does_not_depend_on_how_the_steps_arrive(samples, block, band):
    traces = np.random.default_rng(samples).standard_normal((2, padded(samples)))
    correction = TraceCorrection(samples, 1, band)
    parts = [correction.push(traces[:, start : start + block]) for start in range(0, traces.shape[1], block)]
    assert np.array_equal(np.concatenate(parts, axis=1), correct(traces, samples, 1, band))


def test_many_receivers_get_what_each_gets_alone():
    traces = np.random.default_rng(2).standard_normal((500, 3, padded(900))).astype(np.float32)
    assert np.abs(correct(traces, 900, 1, 0.5)[7] - correct(traces[7], 900, 1, 0.5)).max() < 1e-5


@pytest.mark.parametrize("magnitude", [1e-30, 1e30])
def test_offset_and_drift_survive_at_any_magnitude(magnitude):
    times = np.arange(padded(3000))
    trace = (1 + times / 3000) * erfc(6 - times / 30) / 2
    result = correct((magnitude * trace).astype(np.float32), 3000)
    assert np.abs(result / magnitude - trace[:3000])[500:].max() < 1e-5


def test_late_noise_does_not_reach_the_start():
    traces = np.random.default_rng(1).standard_normal((4, padded(2000)))
    traces[:, :1500] = 0
    assert np.abs(correct(traces, 2000, 1)[:, :1200]).max() < 2e-6


def test_traces_are_independent_and_inputs_are_left_alone():
    traces = np.zeros((3, 3, padded(20_000)), np.float32)
    traces[0, 0], traces[2, 2] = np.nan, swelling_wave(padded(20_000), 0.2)
    before = traces.copy()
    result = correct(traces, 20_000, 2)
    np.testing.assert_array_equal(traces, before)
    np.testing.assert_allclose(result[2, 2], correct(traces[2, 2], 20_000, 2), atol=1e-6)
    assert not result[:, 1].any()
    assert correct(traces[:0], 20_000).shape == (0, 3, 20_000)


def test_padding_grows_like_the_cube_root():
    assert look_ahead(1_000) <= 70
    assert look_ahead(1_000_000) <= 510


def test_correction_helps_unless_the_source_is_too_short_for_the_step():
    time = np.arange(1000) * STEP
    good = [pulse(kind, sigma * STEP)[0](time) for kind in ("ricker", "step") for sigma in (2.5, 10, 200)]
    good += [np.sin(10 * time), np.ones(1000), np.zeros(1000), good[1][50:].tolist() + [0] * 50]
    good.append(np.interp(time, [0.1, 0.2, 0.3], [0, 1, 0]))
    assert correction_helps(np.array(good))
    for bad in (pulse("ricker", STEP)[0](time), np.arange(1000) == 50, np.arange(1000) > 50):
        assert not correction_helps(np.array([good[0], bad]))


@pytest.mark.parametrize("kind", ["ricker", "step"])
@pytest.mark.parametrize(("sigma", "samples"), [(5, 600), (7, 4000), (60, 4000)])
def test_the_field_at_any_step_matches_the_exact_response(kind, sigma, samples):
    source, exact = pulse(kind, sigma * STEP)
    steps = padded(samples)
    series = source(np.arange(steps + source_margin(steps)) * STEP)
    displacement = leapfrog(warp_source(series)[:steps])[0]
    increments = np.diff(displacement, prepend=0)
    correction = FieldCorrection.design(0, steps, source_band(series), 1.0, 1)
    truth = exact(np.arange(samples) * STEP)
    scales = np.abs(truth).max(axis=-1)
    for step in np.random.default_rng(1).integers(0, samples, 20):
        window = np.array(correction.window(step))
        weights = correction.weights(np.array([step]), window, list(Stencil))[:, 0] * (window >= 0)
        value = displacement[:, window] @ weights[0]
        rates = increments[:, window] @ weights[1:].T / [2 * STEP, STEP**2]
        # The worst is the acceleration of a mode that only drifts, whose speed grows without end.
        assert (np.abs([value, *rates.T] - truth[..., step]) / scales).max() < 2e-3

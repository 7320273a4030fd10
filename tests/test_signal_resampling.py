import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sem.signal.resampling import Resampler, low_pass, low_pass_reach

STEP = 0.01
RATIOS = st.one_of(st.sampled_from([0.25, 1.5, 2, 3, 8, 100]), st.floats(0.2, 30))


def waves(frequencies, times):
    return np.cos(2 * np.pi * frequencies[:, None] * times + 0.3)


@pytest.mark.parametrize(
    ("ratio", "limit", "passes", "stops"),
    [(0.37, None, 40, 50), (1.01, None, 39.6, 49.51), (2, None, 20, 25), (7.3, None, 5.47, 6.85), (1, 10, 5, 10),
     (2.5, 8, 4, 8), (5, 50, 8, 10)],
)  # fmt: skip
def test_pass_and_stop_bands(ratio, limit, passes, stops):
    resampler = Resampler(STEP, ratio * STEP, limit)
    frequencies = np.concatenate([np.linspace(0, passes, 100), np.linspace(stops, 50, 300)])
    result = resampler.push(waves(frequencies, np.arange(900) * STEP))
    times = np.arange(result.shape[-1]) * ratio * STEP
    error = np.abs(result - (frequencies <= passes)[:, None] * waves(frequencies, times))[:, times > resampler.reach]
    assert error.max() < 1e-4
    assert error[0].max() < 1e-14


@given(RATIOS, st.sampled_from([None, 3.0]), st.lists(st.integers(0, 4000), max_size=12), st.sampled_from("fd"))
def test_output_does_not_depend_on_the_blocks(ratio, limit, cuts, precision):
    signal = np.random.default_rng(0).standard_normal((5, 3, 4000)).astype(precision)
    whole = Resampler(STEP, ratio * STEP, limit).push(signal)
    resampler = Resampler(STEP, ratio * STEP, limit)
    pieces = [resampler.push(block) for block in np.split(signal, sorted(cuts), axis=-1)]
    np.testing.assert_array_equal(np.concatenate(pieces, axis=-1), whole, strict=True)
    assert whole.dtype == signal.dtype


@given(RATIOS, st.integers(1, 100))
def test_inputs_needed_is_exact(ratio, outputs):
    resampler = Resampler(STEP, ratio * STEP)
    early = resampler.push(np.ones(resampler.inputs_needed(outputs) - 1))
    assert len(early) < outputs <= len(early) + len(resampler.push(np.ones(1)))


def test_signal_is_zero_before_its_start():
    signal = np.random.default_rng(0).standard_normal(400)
    delayed = Resampler(STEP, 2.5 * STEP).push(np.concatenate([np.zeros(100), signal]))
    np.testing.assert_allclose(Resampler(STEP, 2.5 * STEP).push(signal), delayed[40:], atol=1e-12)


def test_equal_intervals_are_the_identity():
    resampler, block = Resampler(STEP, STEP), np.ones((2, 7))
    assert resampler.push(block) is block
    assert (resampler.reach, resampler.inputs_needed(7)) == (0, 7)


@pytest.mark.parametrize("magnitude", [1e-30, 1e30])
def test_extreme_magnitudes_in_single_precision(magnitude):
    signal = np.full(1000, magnitude, np.float32)
    for result in (Resampler(STEP, 3.3 * STEP).push(signal), low_pass(signal, STEP, 10)):
        assert result.dtype == np.float32
        np.testing.assert_allclose(result[100:], magnitude, rtol=2e-6)


def test_memory_does_not_grow_with_the_record():
    resampler, block = Resampler(STEP, 3.7 * STEP), np.ones((200, 100))
    tracemalloc.start()
    peaks = []
    for _ in range(2):
        for _ in range(40):
            resampler.push(block)
        peaks.append(tracemalloc.get_traced_memory()[1])
    tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]


def test_low_pass_is_the_streaming_filter_with_the_last_value_held():
    signal = np.random.default_rng(0).standard_normal((2, 300)).cumsum(axis=-1)
    resampler = Resampler(STEP, STEP, 4)
    held = np.pad(signal, ((0, 0), (0, resampler.inputs_needed(300) - 300)), mode="edge")
    np.testing.assert_allclose(low_pass(signal, STEP, 4), resampler.push(held), atol=1e-12)
    assert low_pass_reach(4) == resampler.reach
    np.testing.assert_array_equal(low_pass(signal, STEP, 60), signal)


def test_bad_arguments_are_refused():
    for arguments in [(0, 1), (1, -1), (1, np.nan), (1, 1, 0)]:
        with pytest.raises(ValueError, match="positive"):
            Resampler(*arguments)
    resampler = Resampler(STEP, 2 * STEP)
    resampler.push(np.ones((3, 5)))
    with pytest.raises(ValueError, match="channels"):
        resampler.push(np.ones((1, 5)))

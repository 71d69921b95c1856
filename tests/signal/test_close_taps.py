"""Sharp taps that come close together have a flat spectrum in every short frame, and still are not noise."""

import numpy as np
import pytest

from daswatch.signal import METHODS, denoise

AGES = np.arange(60)  # samples since a tap began
SHAPES = {
    "spikes": lambda taps, rng: taps,
    "uneven spikes": lambda taps, rng: taps * rng.standard_normal(len(taps)),
    "decaying taps": lambda taps, rng: np.convolve(taps, np.exp(-AGES / 2))[: len(taps)],
    "ringing taps": lambda taps, rng: np.convolve(taps, np.exp(-AGES / 4) * np.cos(1.3 * AGES))[: len(taps)],
    "square wave": lambda taps, rng: np.cumsum(taps) % 2,
}
EVERY_PERIOD = np.arange(2, 201)
MOST_ERROR = 1e-6  # of a noiseless trace's power
SLACK_DB = 0.5  # where there is nothing to gain, one draw of noise moves a trace a little either way

each_length = pytest.mark.parametrize("length", [256, 2500])


def taps_every(period, length, jitter, rng):
    """Give ones among zeros, with each interval off its period by up to the share `jitter`."""
    intervals = np.round(period * (1 + rng.uniform(-jitter, jitter, length))).astype(int)
    times = np.cumsum(intervals) - intervals[0]
    return np.isin(np.arange(length), times).astype(float)


def assert_unharmed(clean, snrs_db, method="wiener"):
    """Check `clean[trace, time]` as it is, and with white noise at each ratio."""
    errors = ((denoise(clean, method) - clean) ** 2).mean(axis=1) / clean.var(axis=1)
    assert errors.max() < MOST_ERROR, f"trace {errors.argmax()}"
    rng = np.random.default_rng(5)
    for snr_db in snrs_db:
        noise = rng.standard_normal(clean.shape) * clean.std(axis=1, keepdims=True) / 10 ** (snr_db / 20)
        left = denoise(clean + noise, method) - clean
        gains_db = 10 * np.log10((noise**2).sum(axis=1) / (left**2).sum(axis=1))
        assert gains_db.min() > -SLACK_DB, f"trace {gains_db.argmin()} at {snr_db} dB"


@pytest.mark.parametrize("method", METHODS)
def test_no_method_erases_taps_that_are_about_a_frame_apart(method):
    spikes = [(np.arange(2500) % period == 0) * 1.0 for period in (36, 40, 44)]
    decaying = [SHAPES["decaying taps"](taps, None) for taps in spikes]
    assert_unharmed(np.array(spikes + decaying), [40], method)


@each_length
@pytest.mark.parametrize("jitter", [0, 0.2])
@pytest.mark.parametrize("shape", SHAPES)
def test_taps_of_every_period_are_unharmed(shape, jitter, length):
    rng = np.random.default_rng(5)
    clean = [SHAPES[shape](taps_every(period, length, jitter, rng), rng) for period in EVERY_PERIOD]
    assert_unharmed(np.array(clean), [20, 40])


@each_length
def test_chirps_and_sawtooth_waves_of_every_period_are_unharmed(length):
    periods = EVERY_PERIOD[:, None]
    ages = np.arange(length) % periods
    assert_unharmed(np.cos(np.pi * ages**2 / (2 * periods)), [20, 40])
    assert_unharmed(ages * 1.0, [20, 40])


def test_a_single_spike_is_unharmed_wherever_it_is():
    assert_unharmed(np.eye(256), [20, 40])


def test_white_noise_that_is_not_gaussian_is_still_removed():
    rng = np.random.default_rng(5)
    tone = 3 * np.sin(np.arange(2500) / 9)
    heavy_tailed = tone + rng.laplace(size=2500)
    whole_numbers = np.round(tone + rng.standard_normal(2500))
    for trace in (heavy_tailed, whole_numbers):
        assert (denoise(trace) - tone).var() < 0.1 * (trace - tone).var()

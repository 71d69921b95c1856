"""With its default rule, no method lowers the signal-to-noise ratio, however clean the trace."""

import numpy as np
import pytest

from daswatch.signal import METHODS, denoise
from daswatch.simulation.shapes import band_noise
from daswatch.simulation.sounds import plant, tools

SNRS_DB = np.array([-5, 0, 5, 10, 20, 30, 40, 60])
LENGTH = 1250
# Where there is nothing to gain, one draw of noise moves a trace a little either way.
MEAN_SLACK_DB = 0.05
TRACE_SLACK_DB = 0.5

each_method = pytest.mark.parametrize("method", METHODS)
with_and_without_a_reference = pytest.mark.parametrize("reference", [True, False])
few_or_many = pytest.mark.parametrize("count", [3, pytest.param(12, marks=pytest.mark.slow)])


def gains_db(clean, method, reference, snrs_db=SNRS_DB):
    """How far the method raises each trace from each ratio, [ratio, trace]."""
    clean = clean - clean.mean(axis=1, keepdims=True)
    noise, quiet = np.random.default_rng(21).standard_normal((2, len(snrs_db), *clean.shape))
    deviation = clean.std(axis=1, keepdims=True) / 10 ** (snrs_db[:, None, None] / 20)
    found = denoise(clean + deviation * noise, method, noise=deviation * quiet if reference else None)
    return 10 * np.log10(((deviation * noise) ** 2).sum(axis=2) / ((found - clean) ** 2).sum(axis=2))


def assert_no_worse(gains):
    assert gains.mean(axis=1).min() > -MEAN_SLACK_DB
    assert gains.min() > -TRACE_SLACK_DB
    assert gains[0].mean() > 3  # doing nothing would pass the other two


def real_clips(samples, count):
    paths = sorted((samples / "clips" / "test").glob("*/*.npy"))
    arrays = [np.load(path) for path in paths[:: len(paths) // count]]
    return np.array([array[:, array.std(axis=0).argmax()] for array in arrays])


@each_method
@with_and_without_a_reference
@few_or_many
def test_simulated_taps_machines_and_vehicles(method, reference, count):
    rng = np.random.default_rng(21)
    clean = []
    for _ in range(count // 3):
        clean.append(tools.hammering(rng, 2.5, LENGTH / 2.5).wave)
        clean.append(plant.excavator(rng, 2.5, LENGTH / 2.5).wave)
        clean.append(band_noise(rng, LENGTH, 500, 8, 30, 4) * np.hanning(LENGTH))
    assert_no_worse(gains_db(np.array(clean, float), method, reference))


@each_method
@with_and_without_a_reference
@few_or_many
def test_real_street_traces(method, reference, count, samples):
    rng = np.random.default_rng(21)
    paths = sorted((samples / "street").glob("*.npy"))[-count:]
    clean = np.array([np.load(path)[2000 : 2000 + LENGTH, rng.integers(52)] for path in paths], float)
    assert_no_worse(gains_db(clean, method, reference))


@each_method
@few_or_many
def test_real_clips_with_a_reference(method, count, samples):
    assert_no_worse(gains_db(real_clips(samples, 2 * count), method, reference=True))


@each_method
def test_real_clips_without_a_reference_lose_no_more_than_their_own_hiss(method, samples):
    """These clips have white noise of their own, which nothing but a reference can tell from added noise."""
    clips = real_clips(samples, 10)
    upper_half = np.abs(np.fft.rfft(clips)[:, 64:]) ** 2 / clips.shape[1]
    removed = (clips - denoise(clips, method)).var(axis=1)
    assert (removed < upper_half.mean(axis=1)).all()


@each_method
def test_a_silent_reference_leaves_a_trace_as_it_is(method):
    trace = np.random.default_rng(21).standard_normal(300)
    np.testing.assert_allclose(denoise(trace, method, noise=np.zeros(100)), trace, atol=1e-12)


@pytest.mark.parametrize("filler", [0, np.nan])
def test_a_dropout_does_not_hide_the_noise(filler):
    tone = np.sin(np.arange(2000) / 9)
    trace = tone + 0.3 * np.random.default_rng(21).standard_normal(2000)
    trace[1500:1800] = filler
    assert (denoise(trace) - tone)[:1400].std() < 0.1

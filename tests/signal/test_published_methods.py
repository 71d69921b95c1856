"""The second paper's denoiser and its baselines, as they are printed, and their settings."""

import numpy as np
import pytest
import pywt

from daswatch.signal import denoise, selection, vmd

TIME = np.arange(1024)
HISS = np.random.default_rng(0).standard_normal(1024)


def knock(at, cycles_a_sample):
    return np.exp(-0.5 * ((TIME - at) / 30) ** 2) * np.sin(2 * np.pi * cycles_a_sample * TIME)


KNOCKS = knock(300, 0.03) + knock(700, 0.12)
NOISY = KNOCKS + 0.1 * HISS
NOISY -= NOISY.mean()


def test_kurtosis_keeps_little_of_pure_noise():
    noise = np.random.default_rng(1).standard_normal((40, 1024))
    assert selection.by_kurtosis(vmd(noise), 2000).sum(axis=1).mean() < 1.1  # one mode is always kept
    assert denoise(noise, "vmd-swttv", rule="kurtosis").var() < 0.1


def test_kurtosis_keeps_the_modes_with_knocks_and_no_others():
    result = vmd(NOISY[None])
    kept = selection.by_kurtosis(result, 2000)
    np.testing.assert_allclose(result.centres[kept], [0.03, 0.12], atol=0.005)


def thresholded(trace, sigma, wavelet, level, mode):
    approximation, *details = pywt.wavedec(trace, wavelet, level=level)
    details = [pywt.threshold(detail, sigma * np.sqrt(2 * np.log(len(trace))), mode) for detail in details]
    return pywt.waverec([approximation, *details], wavelet)


SIGMA = np.median(np.abs(pywt.dwt(NOISY, "db4", "periodization")[1])) / 0.6745


@pytest.mark.parametrize("threshold", ["hard", "soft"])
def test_plain_thresholding_is_pywavelets(threshold):
    found = denoise(NOISY, "wavelet", rule="plain", wavelet="sym6", level=4, threshold=threshold)
    np.testing.assert_allclose(found, thresholded(NOISY, SIGMA, "sym6", 4, threshold), atol=1e-10)


def test_the_papers_rule_cleans_each_kept_mode_on_its_own():
    result = vmd(NOISY[None], modes=4, alpha=1000)
    kept = result.modes[selection.by_kurtosis(result, 1000)]
    each = sum(thresholded(mode, SIGMA, "db4", 5, "soft") for mode in kept)
    together = thresholded(kept.sum(axis=0), SIGMA, "db4", 5, "soft")
    found = denoise(NOISY, "vmd-wtd", rule="kurtosis", modes=4, alpha=1000, level=5, threshold="soft")
    np.testing.assert_allclose(found, each, atol=1e-6)
    assert np.abs(found - together).max() > 0.01


def test_svd_vmd_is_an_svd_and_then_a_choice_of_modes():
    result = vmd(denoise(NOISY, "svd", rule="entropy")[None])
    expected = result.modes[selection.by_kurtosis(result, 2000)].sum(axis=0)
    np.testing.assert_allclose(denoise(NOISY, "svd-vmd", rule="kurtosis"), expected, atol=1e-6)


@pytest.mark.parametrize("rule", ["power", "kurtosis"])
@pytest.mark.parametrize("setting", [{"modes": 3}, {"alpha": 500}, {"wavelet": "coif2"}, {"level": 7}], ids=str)
def test_each_setting_changes_vmd_swttv_and_it_still_denoises(rule, setting):
    found = denoise(NOISY, "vmd-swttv", rule=rule, **setting)
    assert np.abs(found - denoise(NOISY, "vmd-swttv", rule=rule)).max() > 1e-3
    assert (found - KNOCKS).std() < 0.07

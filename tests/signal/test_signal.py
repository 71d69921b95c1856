import os
import subprocess
import sys

import numpy as np
import pytest
import pywt
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft, optimize

import daswatch
from daswatch.signal import METHODS, denoise, gasf, recurrence_plot, swttv, vmd
from daswatch.signal.modes import sweep_reference
from daswatch.signal.total_variation import total_variation

N = np.arange(1024)
BURST = np.exp(-0.5 * ((N - 512) / 100) ** 2) * np.sin(2 * np.pi * 0.0234 * N)
TONES = (
    np.sin(0.05 * N)
    + 0.5 * np.sin(0.6 * N)
    + 0.25 * np.sin(1.9 * N)
    + 0.05 * np.random.default_rng(0).standard_normal(1024)
)
VARIANTS = [(method, rule) for method, rules in METHODS.items() for rule in rules or [None]]


def at_5_db(clean, seed=0):
    noise = np.random.default_rng(seed).standard_normal((2, *clean.shape))
    noise *= np.linalg.norm(clean, axis=-1, keepdims=True) / np.linalg.norm(noise[0], axis=-1, keepdims=True) / 10**0.25
    return clean + noise[0], noise[1]


def snr_db(clean, estimate):
    return np.mean(10 * np.log10((clean**2).sum(axis=-1) / ((clean - estimate) ** 2).sum(axis=-1)))


@pytest.mark.parametrize("tau", [0, 0.05])
def test_vmd_agrees_with_vmdpy(tau):
    from vmdpy import VMD

    modes, _, centres = VMD(TONES, 2000, tau, 3, 0, 1, 1e-30)
    result = vmd(TONES, modes=3, tol=0, max_iter=len(centres) - 1, tau=tau)
    np.testing.assert_allclose(result.modes, modes, atol=3e-3)
    np.testing.assert_allclose(result.centres, centres[-1], atol=1e-5)


def test_the_vmd_kernel_equals_its_reference():
    modes, centres = np.zeros((4, 1023)), np.arange(4) / 8
    for _ in range(7):
        sweep_reference(fft.dct(TONES[:-1]), modes, centres, 500)
    result = vmd(TONES[:-1], modes=4, alpha=500, tol=0, max_iter=7)
    np.testing.assert_allclose(result.modes, fft.idct(modes), atol=1e-10)
    assert result.sweeps == 7


def test_converged_modes_are_the_input_through_their_filters():
    result = vmd(TONES, modes=3, tol=1e-20)
    q = 1 / (2000 * (N / 2048 - result.centres[:, None]) ** 2)
    np.testing.assert_allclose(result.modes, fft.idct(fft.dct(TONES) * q / (1 + q.sum(axis=0))), atol=1e-6)


@pytest.mark.parametrize(("wavelet", "level"), [("db4", 5), ("sym8", 3), ("haar", 9)])
def test_the_wavelet_transform_is_pywavelets_and_a_tight_frame_at_any_length(wavelet, level):
    taps = swttv.filter_taps(wavelet)
    theirs = pywt.swt(TONES, wavelet, level, trim_approx=True, norm=True)[::-1]
    np.testing.assert_allclose(swttv.analyse(TONES, taps, level), theirs, atol=1e-10)
    for length in (1, 7, 1001):
        np.testing.assert_allclose(
            swttv.synthesise(swttv.analyse(TONES[:length], taps, level), taps), TONES[:length], atol=1e-10
        )


@given(st.integers(2, 60), st.floats(0, 5), st.integers(0, 99), st.booleans())
def test_total_variation_equals_a_general_solver(length, weight, seed, with_ties):
    y, found = np.random.default_rng(seed).normal(0, 2, length), np.empty(length)
    y = y.round() if with_ties else y
    total_variation(y, weight, found)
    transposed = np.diff(np.eye(length), axis=0).T
    dual = optimize.lsq_linear(transposed, y, (-weight - 1e-12, weight + 1e-12), method="bvls", tol=1e-13).x
    np.testing.assert_allclose(found, y - transposed @ dual, atol=1e-6)


@given(st.floats(-6, 6), st.floats(0.1, 2), st.booleans())
def test_the_thresholds_minimise_their_penalties(p, weight, arctangent):
    x, a = np.linspace(-6, 6, 120_001), 1 / weight
    penalty = (
        2 / (a * 3**0.5) * np.arctan((1 + 2 * a * np.abs(x)) / 3**0.5) if arctangent else np.log1p(a * np.abs(x)) / a
    )
    assert swttv.shrink(p, weight / 2, a, arctangent) == pytest.approx(
        x[((p - x) ** 2 + weight * penalty).argmin()], abs=2e-4
    )


@pytest.mark.parametrize(
    ("method", "least_db"),
    [
        ("wiener", 20),
        ("vmd-swttv", 18.5),
        ("swttv", 15.5),
        ("vmd-wtd", 15),
        ("svd", 16),
        ("wavelet", 13),
        ("svd-vmd", 18.5),
    ],
)
def test_the_burst_from_5_db(method, least_db):
    assert snr_db(BURST, denoise(at_5_db(np.tile(BURST, (20, 1)))[0], method)) >= least_db


def test_the_power_rule_keeps_a_steady_machine_that_kurtosis_drops():
    clean = np.tile(np.sin(0.1 * N) + np.sin(0.9 * N), (5, 1))
    power, kurtosis = (
        snr_db(clean, denoise(at_5_db(clean)[0], "vmd-swttv", rule=rule)) for rule in ("power", "kurtosis")
    )
    assert power > kurtosis + 1


def test_real_clips_gain_with_a_reference_and_lose_nothing_without(samples):
    arrays = [np.load(path) for path in sorted((samples / "clips" / "test").glob("*/*.npy"))]
    clean = np.array([array[:, array.std(axis=0).argmax()] for array in arrays])
    noisy, quiet = at_5_db(clean := clean - clean.mean(axis=1, keepdims=True))
    assert snr_db(clean, denoise(noisy, noise=quiet)) >= 7 and snr_db(clean, denoise(noisy)) >= 5


def test_a_reference_handles_coloured_noise():
    noise = np.random.default_rng(0).standard_normal((2, 8, 1024))
    noise = fft.irfft(fft.rfft(noise) * (np.arange(513) > 40) * (np.arange(513) < 120))
    assert (
        snr_db(BURST, denoise(BURST + noise[0], noise=noise[1].ravel()))
        > 15
        > 5
        > snr_db(BURST, denoise(BURST + noise[0]))
    )


@pytest.mark.parametrize(("method", "rule"), VARIANTS)
@given(length=st.integers(1, 300), unit=st.sampled_from([1e-30, 1e-9, 1e9, 1e30]))
def test_any_length_unit_and_batch_shape(method, rule, length, unit):
    traces = at_5_db(np.tile(TONES[:length], (2, 3, 1)))[0]
    clean = denoise(traces, method, rule=rule)
    assert clean.shape == traces.shape and np.isfinite(clean).all()
    np.testing.assert_allclose(denoise(traces[1, 2] * unit, method, rule=rule) / unit, clean[1, 2], atol=1e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("method", "rule"), VARIANTS)
def test_zeros_constants_and_nan(method, rule):
    traces = np.stack(
        [np.zeros(1024), np.full(1024, 0.1), np.full(1024, np.nan), np.where(N % 300 == 5, np.inf, BURST)]
    )
    clean = denoise(traces, method, rule=rule)
    np.testing.assert_array_equal(clean[:3], traces[:3])
    np.testing.assert_array_equal(np.isnan(clean[3]), N % 300 == 5)
    assert np.nanmax(np.abs(clean[3] - BURST)) < 0.3


@pytest.mark.filterwarnings("error")
def test_vmd_and_images_of_zeros_constants_and_nan():
    traces = np.stack([np.zeros(300), np.full(300, 7), np.full(300, np.nan)]).astype(np.float32)
    modes = vmd(traces).modes
    assert modes.shape == (3, 5, 300) and modes.dtype == np.float32
    np.testing.assert_allclose(modes.sum(axis=1), traces, atol=1e-5)
    assert (gasf(traces) == -1).all() and (recurrence_plot(traces) == 0).all()
    assert gasf([3.0]).shape == (1, 1) and denoise(np.empty((0, 9))).shape == (0, 9)


PYTS = """
import sys, numpy as np
from pyts.image import GramianAngularField, RecurrencePlot
x = np.random.default_rng(0).standard_normal((3, 2500))
plots = (RecurrencePlot(*embedding).transform(x[:, :200]) for embedding in ((1, 1), (3, 4)))
np.savez(sys.argv[1], GramianAngularField(227).transform(x), *plots)"""


def test_images_agree_with_pyts(tmp_path):
    # Importing pyts compiles all of it, which takes most of a minute.
    subprocess.run(
        [sys.executable, "-c", PYTS, tmp_path / "a.npz"], env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True
    )
    fields, *plots = np.load(tmp_path / "a.npz").values()
    traces = np.random.default_rng(0).standard_normal((3, 2500))
    np.testing.assert_allclose(gasf(traces), fields, atol=1e-5)
    for theirs, (dimension, delay) in zip(plots, ((1, 1), (3, 4)), strict=True):
        theirs /= theirs.max(axis=(1, 2), keepdims=True)
        np.testing.assert_allclose(
            recurrence_plot(traces[:, :200], dimension=dimension, delay=delay), theirs, atol=1e-5
        )
    assert (recurrence_plot(traces[:, :200], None, 3, 4, threshold=0.3) == (theirs < 0.3)).mean() > 0.9999


@pytest.mark.parametrize(
    "call",
    [
        lambda: denoise(BURST, "magic"),
        lambda: denoise(BURST, rule="power"),
        lambda: denoise(BURST, modes=3),
        lambda: denoise(BURST, "svd-vmd", wavelet="db2"),
        lambda: denoise(BURST, "vmd-swttv", modes=2.5),
        lambda: denoise(BURST, "vmd-swttv", alpha=np.nan),
        lambda: denoise(BURST, "vmd-swttv", threshold="soft"),
        lambda: denoise(BURST, "swttv", wavelet="bior2.2"),
        lambda: denoise(BURST, "swttv", level=0),
        lambda: denoise(BURST, "wavelet", level=8),
        lambda: denoise(BURST, "wavelet", threshold="firm"),
        lambda: denoise(BURST, noise=[1, 2]),
        lambda: denoise([[1, 2], [3]]),
        lambda: denoise(BURST * 1j),
        lambda: vmd([]),
        lambda: vmd(BURST, modes=0),
        lambda: gasf(np.zeros(10**5), None),
        lambda: recurrence_plot(BURST, 10, dimension=20),
    ],
)
def test_what_makes_no_sense_is_refused(call):
    with pytest.raises(daswatch.DaswatchError):
        call()

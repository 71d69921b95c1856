from dataclasses import replace

import numpy as np
import pytest
import scipy.io
import writers
from helpers import noise

import daswatch
from daswatch.io.read_options import ReadOptions
from daswatch.io.traces import read_traces
from daswatch.signal import denoise

TRACE = (np.sin(np.arange(1200) / 9) + 0.3 * noise().samples[:, 0]).astype(np.float32)
SAVERS = {
    ".npy": np.save,
    ".csv": lambda path, trace: np.savetxt(path, trace, header="strain", comments=""),
    ".mat": lambda path, trace: scipy.io.savemat(path, {"x": trace, "fs": 200}),
    ".wav": lambda path, trace: scipy.io.wavfile.write(path, 200, trace),
}


@pytest.mark.parametrize("suffix", SAVERS)
def test_a_single_trace_in_any_format(suffix, tmp_path, run):
    SAVERS[suffix](tmp_path / f"in{suffix}", TRACE)
    assert (
        run("denoise", tmp_path / f"in{suffix}", "--out", tmp_path / f"out{suffix}", "--method", "vmd-swttv").status
        == 0
    )
    found = read_traces(tmp_path / f"out{suffix}", ReadOptions()).samples
    np.testing.assert_allclose(found, denoise(TRACE, "vmd-swttv")[:, None], atol=1e-5)


def test_a_recording_keeps_its_time_and_place(tmp_path, run):
    quiet = noise(seed=1)
    block = replace(quiet, samples=noise(seed=2).samples + 3 * TRACE[:, None])
    writers.optodas(tmp_path / "in.hdf5", block)
    writers.optodas(tmp_path / "quiet.hdf5", quiet)
    arguments = ["--noise", tmp_path / "quiet.hdf5", "--plot", tmp_path / "a.png"]
    assert run("denoise", tmp_path / "in.hdf5", "--out", tmp_path / "out.h5", *arguments).status == 0
    found = daswatch.read(tmp_path / "out.h5")
    assert (found.layout, found.start) == (block.layout, block.start) and (tmp_path / "a.png").exists()
    np.testing.assert_allclose(found.samples, denoise(block.samples.T, noise=quiet.samples.T).T, atol=1e-5)


def test_an_array_keeps_its_shape_and_is_never_written_over(tmp_path, run):
    np.save(tmp_path / "in.npy", np.stack([TRACE] * 3))
    run("denoise", tmp_path / "in.npy", "--axes", "channel,time", "--out", tmp_path / "out.npy")
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), np.stack([denoise(TRACE)] * 3), atol=1e-5)
    assert run("denoise", tmp_path / "in.npy", "--out", tmp_path / "in.npy").status == 2


def test_the_settings_reach_the_method(tmp_path, run):
    np.save(tmp_path / "in.npy", TRACE)
    settings = {"rule": "kurtosis", "modes": 3, "alpha": 500, "wavelet": "sym8", "level": 4, "threshold": "soft"}
    options = [f"--{name}={value}" for name, value in settings.items()]
    outcome = run("denoise", tmp_path / "in.npy", "--out", tmp_path / "out.npy", "--method", "vmd-wtd", *options)
    expected = denoise(TRACE, "vmd-wtd", **settings)
    np.testing.assert_allclose(np.load(tmp_path / "out.npy").ravel(), expected, atol=1e-5)
    assert f"Removed {(TRACE - expected).var() / TRACE.var():.1%} of the power" in outcome.err


def test_a_setting_that_the_method_lacks_is_refused(tmp_path, run):
    np.save(tmp_path / "in.npy", TRACE)
    outcome = run("denoise", tmp_path / "in.npy", "--out", tmp_path / "out.npy", "--modes", "3")
    assert outcome.status == 2
    assert "wiener has no setting modes" in outcome.err
    assert not (tmp_path / "out.npy").exists()

"""What every reader must do."""

import pickle
import warnings
from dataclasses import replace

import numpy as np
import pytest
from formats import FORMATS
from helpers import at, noise

import daswatch
from daswatch.io import recordings

# The others store one channel after another, or keep what is needed to read them at their end.
SURVIVE_A_CUT = {
    *("PRODML", "PRODML, compressed", "PRODML, Zstandard", "PRODML, Blosc", "npy", "npy, big-endian", "WAV"),
    *("TDMS", "TDMS, in segments", "CSV", "CSV with times", "Unicode text"),
}


@pytest.fixture(params=FORMATS)
def form(request):
    return FORMATS[request.param]


@pytest.fixture
def block():
    return noise()


def test_samples_and_axes_come_back(form, block, tmp_path):
    found = daswatch.read(form.write(tmp_path / "a", block), **form.read_options(block))
    np.testing.assert_allclose(found.samples, block.samples, rtol=1e-6)
    assert (found.rate_hz, found.start) == (block.rate_hz, block.start)
    assert (found.spacing_m, found.first_channel_m) == pytest.approx((block.spacing_m, block.first_channel_m))


def test_slices_add_up_to_the_whole(form, block, tmp_path, monkeypatch):
    path = form.write(tmp_path / "a", block)
    monkeypatch.setattr(recordings, "BLOCK_BYTES", 7001)
    monkeypatch.setattr(recordings, "MAX_GRAIN_BYTES", 15_000)
    blocks = list(daswatch.read_blocks(path, **form.read_options(block)))
    assert len(blocks) > 3
    np.testing.assert_allclose(np.concatenate([one.samples for one in blocks]), block.samples, rtol=1e-6)
    assert [one.start for one in blocks[1:]] == [one.end for one in blocks[:-1]]


def test_consecutive_files_are_one_recording(form, block, tmp_path):
    for k, name in enumerate(["part9", "part10", "part11"]):
        form.write(tmp_path / name, block.cut(400 * k, 400 * (k + 1)))
    before = sorted(tmp_path.iterdir())
    found = daswatch.read(tmp_path, **form.read_options(block))
    np.testing.assert_allclose(found.samples, block.samples, rtol=1e-6)
    assert found.end == at(6)
    assert sorted(tmp_path.iterdir()) == before


def test_what_is_missing_is_asked_for_by_name(form, block, tmp_path):
    path = form.write(tmp_path / "a", block)
    needed = [option for option in ("rate", "spacing") if option in form.lacks]
    if not needed:
        assert daswatch.inspect(path).files()[0]["samples"] == 1200
        return
    with pytest.raises(daswatch.UsageError, match=f"pass {' and '.join(f'--{option}' for option in needed)}$"):
        daswatch.read(path)


def first_of_the_samples(path):
    """The file itself, or the first chunk of a Zarr store."""
    return next(file for name in ("data/0.0", "strain_rate/c/0/0", "") if (file := path / name).is_file())


@pytest.mark.parametrize("name", FORMATS)
def test_a_file_that_is_cut_short_gives_its_whole_samples_or_is_named(name, tmp_path):
    form = FORMATS[name]
    block = noise()
    path = form.write(tmp_path / "cut", block)
    data = first_of_the_samples(path).read_bytes()
    kept = len(data) * 2 // 3 + 1
    if form.suffix in (".csv", ".tsv"):
        kept = data.rindex(b"\n", 0, kept) + 40
    first_of_the_samples(path).write_bytes(data[:kept])
    if name not in SURVIVE_A_CUT:
        with pytest.raises(daswatch.InputError, match=r"^\S*cut\.\w+: is (damaged or )?truncated[^\n]+$"):
            daswatch.read(path, **form.read_options(block))
        return
    with pytest.warns(daswatch.DaswatchWarning, match=r"cut\.\w+ is cut short"):
        found = daswatch.read(path, **form.read_options(block))
    assert 400 < len(found.samples) < 900 and found.start == block.start
    np.testing.assert_allclose(found.samples, block.samples[: len(found.samples)], rtol=1e-6)


def test_a_damaged_header_gives_a_result_or_a_clear_error(form, block, tmp_path):
    path = form.write(tmp_path / "a", block)
    rng, data = np.random.default_rng(0), first_of_the_samples(path).read_bytes()
    for _ in range(4):
        first = rng.integers(0, 600)
        first_of_the_samples(path).write_bytes(data[:first] + bytes(40) + data[first + 40 :])
        try:
            with warnings.catch_warnings(action="ignore"):
                assert daswatch.read(path, **form.read_options(block)).samples.ndim == 2
        except daswatch.InputError as error:
            assert str(error).startswith(str(path))


def test_nothing_is_unpickled(form, block, tmp_path, monkeypatch):
    path = form.write(tmp_path / "a", block)
    calls = []
    for name in ("load", "loads"):
        monkeypatch.setattr(pickle, name, lambda *arguments, **options: calls.append(arguments))
    daswatch.read(path, **form.read_options(block))
    assert not calls


def test_a_bad_channel_is_marked(form, block, tmp_path):
    samples = block.samples.copy()
    samples[:, 3] = 7
    found = daswatch.read(form.write(tmp_path / "a", replace(block, samples=samples)), **form.read_options(block))
    assert np.flatnonzero(found.bad_channels).tolist() == [3]

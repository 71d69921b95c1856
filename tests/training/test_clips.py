import json
import shutil
from dataclasses import replace

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.io.wavfile
import torch

import daswatch
from daswatch.datasets.clips import Clip, read_classes
from daswatch.io.hints import Hints
from daswatch.io.journal import Journal
from daswatch.models.clip_model import ARCHITECTURES, load_clip_model
from daswatch.models.grt import GRT, PAPER_GRT
from daswatch.training.clip_training import ClipOptions, fit_clips, judge, split_clips

NAMES = {"嗡嗡": 0.1, "=свист <b>": 1.5}


def tone(name, seed, length=300, rate_hz=1000):
    rng = np.random.default_rng(seed)
    return np.sin(NAMES[name] * np.arange(length) * 1000 / rate_hz + rng.uniform(0, 7)) + 0.2 * rng.standard_normal(
        length
    )


def read(folder, **hints):
    journal = Journal()
    clips = read_classes(folder, "train", Hints(**hints), journal)
    assert not journal.problems
    return clips


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Clips of every format and several lengths, some with a weak second channel."""
    root = tmp_path_factory.mktemp("clips")
    for name in NAMES:
        (root / name).mkdir()
        for k in range(2):
            np.save(root / name / f"{name}a_{k}.npy", np.stack([0.01 * tone("嗡嗡", 9), tone(name, k)], axis=1))
            np.savetxt(root / name / f"{name}b_{k}.csv", tone(name, 2 + k, 200))
            scipy.io.savemat(root / name / f"{name}c_{k}.mat", {"data": np.uint16(9000 + 999 * tone(name, 4 + k, 900))})
            scipy.io.wavfile.write(root / name / f"{name}d_{k}.wav", 2000, np.float32(tone(name, 6 + k, 600, 2000)))
    return root


def test_the_paper_preset_has_the_papers_size_and_table_6_its_own():
    assert sum(one.numel() for one in GRT(PAPER_GRT, 2500, 3).parameters()) == 4_499_267
    assert sum(one.numel() for one in GRT(replace(PAPER_GRT, patch=8, embedding=64), 2500, 3).parameters()) == 262_211


def test_train_evaluate_and_predict(folder, tmp_path, run):
    model = ["--model", tmp_path / "model"]
    assert "held-out recordings" in run("clips", "train", folder, "--out", model[1], "--rate", 1000, "--steps", 80).out
    outcome = run("clips", "evaluate", folder, *model, "--json", "--report", tmp_path / "a.html")
    summary, page = json.loads(outcome.out), (tmp_path / "a.html").read_text(encoding="utf-8")
    assert (summary["accuracy"], summary["classes"], summary["confusion"]) == (1, sorted(NAMES), [[8, 0], [0, 8]])
    assert "trained on 16 of these 16" in outcome.err
    assert page.count("data:image/png") == 2 and "嗡嗡" in page and "свист &lt;b&gt;" in page
    np.save(tmp_path / "new.npy", 1e-9 * tone("嗡嗡", 50, 5000))
    np.save(tmp_path / "flat.npy", np.zeros(300))
    outcome = run("clips", "predict", tmp_path / "new.npy", tmp_path / "flat.npy", *model, "--json")
    assert json.loads(outcome.out)["class"] == "嗡嗡" and outcome.status == 1 and "flat.npy: is constant" in outcome.err
    with pytest.raises(daswatch.ModelError, match="model for clips"):
        daswatch.load_model(model[1])


@pytest.mark.parametrize(
    "options",
    [
        *(ClipOptions(architecture, steps=2) for architecture in ARCHITECTURES if architecture != "grt-paper"),
        ClipOptions(steps=2, depth=2, feed_forward=True, fusion="weighted", denoiser="vmd-swttv"),
        ClipOptions(steps=2, fusion="sum", bilstm=False, branches=("gasf",)),
    ],
)
def test_every_network_trains_and_is_the_same_when_loaded(options, folder, tmp_path):
    clips = read(folder, rate_hz=1000)
    model, history = fit_clips(clips, [], options, torch.device("cpu"))
    model.save(tmp_path / "model")
    np.testing.assert_allclose(judge(load_clip_model(tmp_path / "model"), clips)[0], judge(model, clips)[0], atol=1e-6)
    assert len(history.loss) == 2


def test_the_paper_size_network_takes_its_own_inputs():
    spec = ClipOptions("grt-paper").spec([Clip("", "", "", np.zeros((1, 9000)), 1000)])
    traces, images = spec.inputs(tone("嗡嗡", 0, 2500)[None])
    network = spec.network(3)
    assert images.shape == (1, 2, 227, 227) and network.head(network.embed(traces, images)).shape == (1, 3)


def test_a_split_keeps_a_recordings_clips_together(folder):
    kept, held = split_clips(read(folder, rate_hz=1000), 0)
    assert not {clip.recording for clip in kept} & {clip.recording for clip in held}
    assert sorted(clip.label for clip in held) == sorted([*NAMES] * 2)


def test_one_matlab_file_of_many_clips_for_each_class(tmp_path):
    for name in NAMES:
        with h5py.File(tmp_path / f"{name}.mat", "w", userblock_size=512) as file:
            stack = np.array([np.outer(tone(name, k), [0.01, 1, 0.02]) for k in range(20)])
            file.create_dataset("data", data=stack.T).attrs["MATLAB_class"] = np.bytes_("double")
    clips = read(tmp_path, rate_hz=2000)
    assert len(clips) == 40 and {clip.label for clip in clips} == set(NAMES) and clips[0].traces.shape == (1, 300)


def test_clips_are_cut_where_the_labels_say(site, tmp_path, run):
    shutil.copy(site / "labels.csv", table := tmp_path / "labels.csv")
    table.write_text(table.read_text() + ",../up,2026-03-25T09:00:58Z,2026-03-25T09:01:01Z,594\n")
    assert run("clips", "cut", site, "--labels", table, "--out", tmp_path / "clips", "--most", 4).status == 0
    clips = read(tmp_path / "clips")
    assert {clip.label for clip in clips} >= {"background", "digging", "machinery", "../up"} and not (
        tmp_path / "up"
    ).exists()
    (odd,) = [clip for clip in clips if clip.label == "../up"]
    np.testing.assert_array_equal(np.load(odd.name), daswatch.read(site).samples[11_600:12_100, 97:])
    assert odd.rate_hz == 200


@pytest.mark.slow
def test_long_clips_that_differ_only_in_pitch_are_told_apart():
    def hums(seed):
        rng, times_s = np.random.default_rng(seed), np.arange(400) / 400
        waves = [(hz, np.sin(2 * np.pi * hz * times_s + rng.uniform(0, 7))) for hz in (40, 110) * 10]
        return [Clip("", str(hz), "", wave + rng.normal(0, 0.3, (1, 400)), 400) for hz, wave in waves]

    model, _ = fit_clips(hums(0), [], ClipOptions(steps=120, branches=("sequence",)), torch.device("cpu"))
    assert model.spec.grt.contours
    assert [model.classes[k] for k in judge(model, hums(1))[0].argmax(axis=1)] == [clip.label for clip in hums(1)]


@pytest.mark.slow
def test_the_real_clips(samples, tmp_path, run):
    run("clips", "train", samples / "clips", "--out", tmp_path / "model", "--rate", 1000, "--steps", 300)
    summary = json.loads(run("clips", "evaluate", samples / "clips", "--model", tmp_path / "model", "--json").out)
    assert np.trace(summary["confusion"]) >= 28 and summary["clips"] == 30 and not summary["warnings"]

import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.io.wavfile
import torch
from sklearn.metrics import roc_auc_score

import daswatch
from daswatch.datasets.clips import Clip, read_classes
from daswatch.io.read_options import ReadOptions
from daswatch.io.read_report import ReadReport
from daswatch.models.clip_model import ARCHITECTURES, ClipModel, ClipSpec, load_clip_model
from daswatch.models.grt import GRT, GrtSpec
from daswatch.training.clips.options import ClipOptions
from daswatch.training.clips.scores import judge, score_clips
from daswatch.training.clips.training import fit_clips, split_clips
from daswatch.training.scoring.window_scores import RATES

NAMES = {"嗡嗡": 0.1, "=свист <b>": 1.5}
# Three samples of a tone, as release 0.1.0 fed them to a network after each denoiser.
RELEASED_TRACES = {
    "wiener": [0.03566, 0.66922, -1.25942],
    "vmd-swttv": [0.0195, 0.71668, -1.28548],
    "swttv": [0.03272, 0.66477, -1.2828],
    "wavelet": [0.09349, 0.71074, -1.21559],
    "vmd-wtd": [0.05575, 0.73072, -1.3067],
    "svd": [-0.00849, 0.79835, -1.2945],
}


def tone(name, seed, length=300, rate_hz=1000):
    rng = np.random.default_rng(seed)
    return np.sin(NAMES[name] * np.arange(length) * 1000 / rate_hz + rng.uniform(0, 7)) + 0.2 * rng.standard_normal(
        length
    )


def read(folder, **read_options):
    read_report = ReadReport()
    clips = read_classes(folder, "train", ReadOptions(**read_options), read_report)
    assert not read_report.problems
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


def tones(recordings, seed=0):
    """Four clips in each recording, with so many recordings of each class."""
    return [
        Clip.of(tone(name, [seed, number, take, k]), 1000, name, f"{name} {take}")
        for number, (name, count) in enumerate(zip(NAMES, recordings, strict=True))
        for take in range(count)
        for k in range(4)
    ]


def test_the_first_releases_paper_layout_keeps_its_size():
    released = GrtSpec(image=227, patch=16, planes=3, filters=16, embedding=512, frames=0)
    assert sum(one.numel() for one in GRT(released, 2500, 3).parameters()) == 4_499_267
    assert sum(one.numel() for one in GRT(replace(released, patch=8, embedding=64), 2500, 3).parameters()) == 262_211


@pytest.mark.parametrize("method", RELEASED_TRACES)
def test_a_card_with_no_rule_denoises_as_the_first_release_did(method):
    spec = ClipSpec("cnn-dense", 1000, 300, method)
    model = ClipModel(spec.network(2), spec, ("a", "b"))
    card = model.card()
    del card["clips"]["rule"]
    loaded = ClipModel.from_card(card, model.weights())
    assert loaded.card() == card
    assert loaded.spec.inputs(tone("嗡嗡", 0)[None])[0][0, 50::100].tolist() == pytest.approx(
        RELEASED_TRACES[method], abs=1e-4
    )


def test_clips_in_memory_are_trained_on_named_and_embedded(tmp_path, run):
    model = daswatch.clips.train(tones((3, 3)), tmp_path / "model", architecture="cnn-dense", epochs=8, batch=4)
    assert (model.scores["accuracy"], model.scores["clips"], model.scores["commonest_share"]) == (1, 8, 0.5)
    low, high = model.scores["by_class"]["嗡嗡"]["recall_interval"]
    assert (low, high) == (pytest.approx(0.025 ** (1 / 4)), 1), "four clips out of four prove little"

    new = tones((1, 1), seed=1)
    assert daswatch.clips.evaluate(new, tmp_path / "model")["confusion"] == [[4, 0], [0, 4]]
    assert [row["class"] for row in daswatch.clips.predict(new, model)] == [clip.label for clip in new]
    np.save(tmp_path / "one.npy", new[0].traces[0])
    run("clips", "embeddings", tmp_path / "one.npy", "--model", tmp_path / "model", "--out", tmp_path / "one.npz")
    found = daswatch.clips.embeddings(new, model)
    assert found.values.shape == (8, 128) and found.labels == tuple(clip.label for clip in new)
    np.testing.assert_allclose(np.load(tmp_path / "one.npz")["values"], found.values[:1], atol=1e-4)
    with pytest.raises(daswatch.UsageError, match=r"Clip\.of"):
        daswatch.clips.predict(np.ones((2, 300)), model)


def test_held_out_clips_of_one_class_give_no_accuracy(tmp_path, run):
    for k, clip in enumerate(tones((3, 1))):
        (folder := tmp_path / "clips" / clip.label).mkdir(parents=True, exist_ok=True)
        np.save(folder / f"{clip.recording}x_{k}.npy", clip.traces[0])
    options = ["--rate", 1000, "--arch", "cnn-dense", "--epochs", 1, "--no-augment", "--label-smoothing", 0]
    outcome = run("clips", "train", tmp_path / "clips", "--out", tmp_path / "model", *options)
    assert "No accuracy" in outcome.out and "%" not in outcome.out and "=свист <b> cannot be scored" in outcome.err
    scores = load_clip_model(tmp_path / "model").scores
    given = {name: [rate for rate in RATES if rates[rate] is not None] for name, rates in scores["by_class"].items()}
    assert scores["accuracy"] is None and given == {"嗡嗡": ["recall"], "=свист <b>": []}


def test_a_copied_recording_is_not_held_out():
    clips = tones((1, 2))
    copies = [replace(clip, recording="copy") for clip in clips[:4]]
    assert {clip.label for clip in split_clips(clips + copies, 0)[1]} == {"=свист <b>"}


def test_the_auc_is_scikit_learns_however_narrow_the_scores_are():
    clips = tones((5, 5))
    clips[:10] = [replace(clip, label="third") for clip in clips[:10]]
    classes = (*NAMES, "third")
    own = np.array([[clip.label == name for name in classes] for clip in clips])
    scores = 1 / 3 + 1e-4 * np.random.default_rng(0).normal(own)
    summary = score_clips(SimpleNamespace(classes=classes), clips, scores)
    for number, name in enumerate(classes):
        assert summary["by_class"][name]["auc"] == pytest.approx(roc_auc_score(own[:, number], scores[:, number]))


def test_train_evaluate_and_predict(folder, tmp_path, run):
    model = ["--model", tmp_path / "model"]
    assert "held-out recordings" in run("clips", "train", folder, "--out", model[1], "--rate", 1000, "--steps", 80).out
    outcome = run("clips", "evaluate", folder, *model, "--json", "--report", tmp_path / "a.html")
    summary, page = json.loads(outcome.out), (tmp_path / "a.html").read_text(encoding="utf-8")
    assert (summary["accuracy"], summary["classes"], summary["confusion"]) == (1, sorted(NAMES), [[8, 0], [0, 8]])
    assert "trained on 12 of these 16" in outcome.err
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
        ClipOptions("grt-paper", "vmd-wtd", steps=2, batch=2, embedding=32, branches=("sequence", "recurrence")),
    ],
)
def test_every_network_trains_and_is_the_same_when_loaded(options, folder, tmp_path):
    clips = read(folder, rate_hz=1000)
    model, history = fit_clips(clips, [], options, torch.device("cpu"))
    model.save(tmp_path / "model")
    np.testing.assert_allclose(judge(load_clip_model(tmp_path / "model"), clips)[0], judge(model, clips)[0], atol=1e-6)
    assert len(history.loss) == 2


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


def test_background_keeps_to_most_and_makes_several_recordings(site, tmp_path):
    table = tmp_path / "labels.csv"
    digs = "".join(f"digging,{start},{start + 20},100\n" for start in (0, 30, 60))
    table.write_text(f"class,start,end,position_m\nbackground,,,\n{digs}cattle,100,101,300\n")
    with pytest.warns(daswatch.DaswatchWarning, match="cattle gave no clip"):
        counts = daswatch.clips.cut(site, table, tmp_path / "clips", most=6)
    assert counts == {"digging": 18, "background": 6}
    kept, held = split_clips(daswatch.clips.read(tmp_path / "clips"), 0)
    assert {clip.label for clip in held} == {"digging", "background"}
    assert len({clip.recording for clip in kept + held if clip.label == "background"}) >= 4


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

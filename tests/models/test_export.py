import json
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view

import daswatch
from daswatch.models.clip_model import ClipModel, ClipSpec
from daswatch.models.grt import COMPACT_GRT, PAPER_GRT
from daswatch.models.model import STANDARD_CLASSES
from daswatch.training.starting_point import starting_model


def exported(run, tmp_path, *arguments):
    assert run("export", *arguments, "--out", tmp_path / "m.onnx").status == 0
    onnx.checker.check_model(tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    assert b"site-packages" not in (tmp_path / "m.onnx").read_bytes()
    return session, {name: json.loads(text) for name, text in session.get_modelmeta().custom_metadata_map.items()}


@pytest.mark.parametrize("preset", ["bundled", "paper"])
def test_the_first_stage_gives_the_same_scores(run, tmp_path, preset, recording):
    model = daswatch.load_model() if preset == "bundled" else starting_model(STANDARD_CLASSES, None, preset, None, 0)
    model.save(tmp_path / "model")
    session, about = exported(run, tmp_path, tmp_path / "model")
    size = (411, 57) if preset == "bundled" else about["window"]
    levels = 20 * torch.rand(3, about["planes"], *size) ** 8
    scores = session.run(None, {"levels": levels.numpy()})[0]
    assert np.allclose(scores, model.network.eval()(levels).sigmoid().detach(), atol=1e-5)
    assert about["outputs"] == [*model.names, "any threat", "strike"][: scores.shape[1]]
    assert about["hash"] == model.hash

    part = {} if preset == "bundled" else {"from_s": 20, "to_s": 21, "to_m": 70}
    public = daswatch.levels(recording, model, padded=True, **part).values[None]
    wanted = daswatch.scores(recording, model, **part).values
    if preset == "paper":  # it takes one window at a time
        windows = sliding_window_view(public[0], about["window"], axis=(1, 2))[:, ::4, ::4]
        public = windows.reshape(about["planes"], -1, *about["window"]).swapaxes(0, 1)
    found = session.run(None, {"levels": public})[0]
    recorded = np.isfinite(wanted)
    assert recorded.mean() > 0.99 and np.ptp(wanted[0][recorded[0]]) > 1e-4
    assert np.allclose(found.swapaxes(0, 1).reshape(wanted.shape)[recorded], wanted[recorded], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "spec",
    [  # few frames and samples, since each is traced
        ClipSpec("grt", 250, 400, None, grt=replace(COMPACT_GRT, frames=10)),
        ClipSpec("grt-paper", 250, 32, None, envelope=False, grt=PAPER_GRT),
    ],
)
def test_the_second_stage_gives_the_same_scores(spec, run, tmp_path):
    model = ClipModel(spec.network(2).eval(), spec, ("digging", "background"))
    replace(daswatch.load_model(), second=model).save(tmp_path / "model")
    session, about = exported(run, tmp_path, tmp_path / "model", "--stage", "second")
    clips = np.random.default_rng(0).standard_normal((3, about["length"])) ** 3
    traces, images = model.spec.inputs(clips)
    scores = session.run(None, {"traces": traces.numpy(), "images": images.numpy()})[0]
    assert np.allclose(scores, model.judge(list(clips[:, None]))[0], atol=1e-4) and about["classes"] == list(
        model.classes
    )

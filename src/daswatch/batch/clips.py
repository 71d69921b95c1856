"""The four jobs on clips: cut, train, evaluate and predict."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from daswatch.datasets.clips import ABOUT, Clip, read_classes, read_unlabelled
from daswatch.datasets.cutting import cut_blocks, plan_cuts
from daswatch.errors import InputError, OutputError, UsageError
from daswatch.files import replacing
from daswatch.io.hints import Hints
from daswatch.io.journal import Journal
from daswatch.models.clip_model import ClipModel
from daswatch.models.devices import choose_device
from daswatch.models.folder import check_model_folder
from daswatch.training.clip_training import ClipOptions, fit_clips, judge, score_clips, split_clips
from daswatch.training.site_data import SiteData
from daswatch.training.workspace import workspace
from daswatch.types import Progress, no_progress


def cut(
    site: SiteData, out: Path, seconds: float = 2.5, most: int = 20, progress: Progress = no_progress
) -> Counter[str]:
    """Write a folder of `.npy` clips for each class, and count them. The clips of one label share a name."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise OutputError(f"{out}: is not empty; choose a new or an empty folder")
    labelled = [recording for recording, labels in site.labels.items() if labels]
    rate_hz, counts = labelled[0].layout.rate_hz, Counter[str]()
    if not 32 <= seconds * rate_hz < np.inf or most < 1:
        raise UsageError("--seconds must hold at least 32 samples, and --most must be at least 1")
    if any(abs(recording.layout.rate_hz / rate_hz - 1) > 1e-3 for recording in labelled):
        raise InputError("the recordings have different sample rates; cut each rate into a folder of its own")
    with replacing(out, parents=True) as draft:
        draft.mkdir()
        for recording in labelled:
            cuts = plan_cuts(site.labels[recording], recording.layout, seconds, most)
            for done, (one, samples) in enumerate(cut_blocks(recording.blocks(), cuts, seconds)):
                label = one.label
                folder = draft / re.sub(r'^[._]|[%/\\:*?"<>|]', lambda match: f"%{ord(match[0]):02X}", label.label)
                folder.mkdir(exist_ok=True)
                counts[label.label] += 1
                np.save(
                    folder / f"{label.start:%Y%m%dT%H%M%S}_{label.position_m:.0f}m_{counts[label.label]:05}.npy",
                    samples,
                )
                progress("Cutting", (done + 1) / len(cuts))
        if not counts:
            raise InputError(f"no label is {seconds:g} s long and clear of other classes, so there is nothing to cut")
        (draft / ABOUT).write_text(json.dumps({"rate_hz": rate_hz}))
    return counts


def train(
    folder: Path,
    out: Path,
    options: ClipOptions,
    hints: Hints,
    journal: Journal,
    report: Path | None = None,
    progress: Progress = no_progress,
) -> ClipModel:
    """Train on all but some held-out recordings, and write the model folder. It resumes if it was stopped."""
    check_model_folder(out)
    device = choose_device(options.device)
    clips = read_classes(folder, "train", hints, journal)
    kept, held = split_clips(clips, options.seed)
    fingerprints = [clip.fingerprint for clip in clips]
    with workspace(out, [options.spec(kept), options, fingerprints, [clip.label for clip in clips]]) as work:
        model, history = fit_clips(
            kept, held, options, device, work / "clips.safetensors", partial(progress, "Training")
        )
        trained_on = {
            "clips": dict(Counter(clip.label for clip in kept)),
            "options": asdict(options),
            "history": asdict(history),
        }
        model = replace(
            model, trained_on=trained_on | {"rate_hz": clips[0].rate_hz, "fingerprints": sorted(fingerprints)}
        )
        note = "clips of held-out recordings" if held else "the training clips, since no recording could be held out"
        if held and (unscored := sorted(set(model.classes) - {clip.label for clip in held})):
            note += f", with none of {', '.join(unscored)}, for which there are too few recordings"
        scores = _scored(model, held or kept, [], report, note)
        model = replace(model, scores={name: scores[name] for name in ("on", "clips", "accuracy", "confusion")})
        model.save(out)
    return model


def evaluate(
    folder: Path, model: ClipModel, hints: Hints, journal: Journal, report: Path | None = None
) -> dict[str, Any]:
    clips = read_classes(folder, "test", _with_default_rate(hints, model, journal), journal)
    known = set(model.trained_on.get("fingerprints", ()))
    seen = sum(clip.fingerprint in known for clip in clips)
    cautions = [f"the model was trained on {seen} of these {len(clips)} clips, so the scores flatter it"] * bool(seen)
    return _scored(model, clips, cautions, report, f"the clips in {folder}")


def predict(paths: list[Path], model: ClipModel, hints: Hints, journal: Journal) -> list[dict[str, Any]]:
    clips = read_unlabelled(paths, _with_default_rate(hints, model, journal), journal)
    return [
        {
            "path": clip.name,
            "class": model.classes[scores.argmax()],
            "score": round(scores.max().item(), 4),
            "scores": dict(zip(model.classes, scores.round(4).tolist(), strict=True)),
        }
        for clip, scores in zip(clips, judge(model, clips)[0], strict=True)
    ]


def _with_default_rate(hints: Hints, model: ClipModel, journal: Journal) -> Hints:
    if hints.rate_hz:
        return hints
    rate_hz = model.trained_on.get("rate_hz", model.spec.rate_hz)
    journal.assume(f"clips that state no rate are at {rate_hz:g} Hz, as in training (else pass --rate)")
    return replace(hints, rate_hz=rate_hz)


def _scored(
    model: ClipModel, clips: Sequence[Clip], cautions: list[str], report: Path | None, on: str
) -> dict[str, Any]:
    scores, embeddings = judge(model, clips)
    summary = score_clips(model, clips, scores) | {"on": on, "warnings": cautions}
    if report:
        from daswatch.reports.clips import write_clip_report

        write_clip_report(report, model, summary, [clip.label for clip in clips], embeddings)
    return summary

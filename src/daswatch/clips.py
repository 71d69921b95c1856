"""Classifying short waveforms: cut clips out of recordings, train on them, and score, name or embed others.

Every function that reads files takes the reading options as keywords, and warns of each file that it skips. A caller
that passes a `read_report` finds those files there instead, with all that was assumed.
"""

from __future__ import annotations

import json
import os
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from daswatch.datasets.clips import ABOUT, MIN_SAMPLES, Clip, read_classes, read_unlabelled
from daswatch.datasets.cutting import class_folder, cut_blocks, plan_cuts
from daswatch.errors import DaswatchWarning, InputError, OutputError, UsageError
from daswatch.files import PathLike, check_writable, replacing
from daswatch.io.pieces import Source
from daswatch.io.read_options import ReadOptions
from daswatch.io.read_report import ReadReport
from daswatch.models.clip_model import ClipModel, load_clip_model
from daswatch.models.folder import check_model_folder
from daswatch.training.clips.options import ClipOptions
from daswatch.training.clips.scores import judge, score_clips
from daswatch.training.clips.training import train_clips
from daswatch.training.data.site_data import LabelSource, SiteData
from daswatch.training.workspace import workspace
from daswatch.types import Progress, no_progress

__all__ = [
    "Clip",
    "ClipModel",
    "ClipOptions",
    "Embeddings",
    "cut",
    "embeddings",
    "evaluate",
    "load_model",
    "predict",
    "read",
    "train",
]

SAME_RATE = 1e-3  # rates that differ by less than this share are one rate, read from slightly different time stamps

load_model = load_clip_model


@dataclass(frozen=True, eq=False)
class Embeddings:
    """What a network makes of each clip: its last hidden layer, `values[clip, feature]`, and `scores[clip, class]`.

    A clip's label is empty if it has none.
    """

    values: np.ndarray
    scores: np.ndarray
    classes: tuple[str, ...]
    names: tuple[str, ...]
    labels: tuple[str, ...]


def cut(
    source: Source,
    labels: LabelSource,
    out: PathLike,
    *,
    seconds: float = 2.5,
    most: int = 20,
    progress: Progress = no_progress,
    read_report: ReadReport | None = None,
    **read_options: Any,
) -> dict[str, int]:
    """Cut clips out of labelled recordings, and return how many there are of each class, the commonest first.

    `source` is the recordings, and `labels` their label table or a list of `Label`s. `out` is a new folder, which gets
    a folder of `.npy` clips for each class. A clip lasts `seconds`, and each label gives `most` clips at most.
    """
    out = Path(out)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise OutputError(f"{out}: is not empty; choose a new or an empty folder")
    site = SiteData.open(source, labels, ReadOptions.of(read_options))
    recordings = [recording for recording, own in site.labels.items() if own]
    if not recordings:
        raise InputError("the labels are all of faults, so there is nothing to cut")
    rate_hz = recordings[0].layout.rate_hz
    if not MIN_SAMPLES <= seconds * rate_hz < np.inf:
        raise UsageError(f"--seconds must hold at least {MIN_SAMPLES} samples")
    if most < 1:
        raise UsageError("--most must be at least 1")
    if any(abs(recording.layout.rate_hz / rate_hz - 1) > SAME_RATE for recording in recordings):
        raise InputError("the recordings have different sample rates; cut each rate into a folder of its own")

    counts = Counter[str]()
    # Undated files all start at one time, and so may those of two fibres. Their numbers then tell them apart.
    numbered = len({recording.start for recording in recordings}) < len(recordings)
    with replacing(out, parents=True) as draft:
        draft.mkdir()
        for number, recording in enumerate(recordings, 1):
            prefix = f"r{number}_" if numbered else ""
            cuts = plan_cuts(site.labels[recording], recording.layout, seconds, most, seed=number)
            for done, (one, samples) in enumerate(cut_blocks(recording.blocks(), cuts, seconds), 1):
                folder = draft / class_folder(one.label.label)
                folder.mkdir(exist_ok=True)
                counts[one.label.label] += 1
                np.save(folder / f"{prefix}{one.stamp}_{counts[one.label.label]:05}.npy", samples)
                progress("Cutting", (number - 1 + done / len(cuts)) / len(recordings))
        if not counts:
            raise InputError(f"no label is {seconds:g} s long and clear of other classes, so there is nothing to cut")
        (draft / ABOUT).write_text(json.dumps({"rate_hz": rate_hz}))

    for name in sorted({label.label for label in site.all_labels} - set(counts)):
        site.read_report.notes.append(
            f"{name} gave no clip: none of its labels is {seconds:g} s long and clear of others"
        )
        if read_report is None:
            warnings.warn(site.read_report.notes[-1], DaswatchWarning, stacklevel=2)
    with _read_report(read_report) as told:
        vars(told).update(vars(site.read_report))
    return dict(counts.most_common())


def read(
    folder: PathLike,
    part: Literal["train", "test"] = "train",
    *,
    read_report: ReadReport | None = None,
    **read_options: Any,
) -> list[Clip]:
    """Read the labelled clips in `folder`. If it has the subfolders `train` and `test`, `part` says which to read."""
    if part not in ("train", "test"):
        raise UsageError(f"the part must be train or test, not {part!r}")
    with _read_report(read_report) as told:
        return read_classes(Path(folder), part, ReadOptions.of(read_options), told)


def train(
    clips: PathLike | Sequence[Clip],
    out: PathLike | None = None,
    *,
    report: PathLike | None = None,
    progress: Progress = no_progress,
    read_report: ReadReport | None = None,
    **options: Any,
) -> ClipModel:
    """Train a classifier on all but some held-out recordings. Its `scores` are those on the held-out ones.

    `clips` is a folder with a folder for each class, or a list of labelled clips. `out` is the model folder to write;
    with it, a run that was stopped goes on where it was. `report` is an HTML page to write. `options` are the fields
    of `ClipOptions`, and the reading options.
    """
    names = {field.name for field in fields(ClipOptions)}
    reading = set(ReadOptions.flags())
    if unknown := sorted(set(options) - names - reading):
        raise UsageError(f"training has no option {', '.join(unknown)}; it has {', '.join(sorted(names))}")
    chosen = ClipOptions(**{name: options.pop(name) for name in names & set(options)})
    if out is not None:
        check_model_folder(Path(out))
    if report:
        check_writable(Path(report))
    with _read_report(read_report) as told:
        labelled = _labelled(clips, "train", ReadOptions.of(options), told)

    with ExitStack() as stack:
        checkpoint = None
        if out is not None:
            job = [chosen.spec(labelled), chosen, [(clip.fingerprint, clip.label, clip.recording) for clip in labelled]]
            checkpoint = stack.enter_context(workspace(Path(out), job)) / "clips.safetensors"
        model, scored = train_clips(labelled, chosen, checkpoint, partial(progress, "Training"))
        if out is not None:
            model.save(out)
    if report:
        _write_report(report, model, model.scores, scored, judge(model, scored)[1])
    if read_report is None:
        _warn(model.scores)
    return model


def evaluate(
    clips: PathLike | Sequence[Clip],
    model: ClipModel | PathLike,
    *,
    report: PathLike | None = None,
    read_report: ReadReport | None = None,
    **read_options: Any,
) -> dict[str, Any]:
    """Score a classifier on labelled clips, as `clips evaluate --json` prints it.

    `clips` is a folder with a folder for each class, or a list of labelled clips. `model` is a classifier or its
    folder. `report` is an HTML page to write.
    """
    if report:
        check_writable(Path(report))
    model = load_clip_model(model)
    with _read_report(read_report) as told:
        reading = ReadOptions.of(read_options)
        labelled = _labelled(clips, "test", _with_default_rate(reading, model), told)
        _tell_of_default_rate(labelled, reading, model, told)
    scores, values = judge(model, labelled)
    summary = score_clips(model, labelled, scores)
    summary["on"] = f"the clips in {clips}" if isinstance(clips, str | os.PathLike) else "the clips given"
    known = set(model.trained_on.get("fingerprints", ()))
    if seen := sum(clip.fingerprint in known for clip in labelled):
        # An earlier release listed the held-out clips among the fingerprints too.
        lists_held_out = len(known) > sum(model.trained_on["clips"].values())
        used = "trained or validated" if lists_held_out else "trained"
        summary["warnings"].append(
            f"the model was {used} on {seen} of these {len(labelled)} clips, so the scores flatter it"
        )
    if report:
        _write_report(report, model, summary, labelled, values)
    if read_report is None:
        _warn(summary)
    return summary


def predict(
    clips: PathLike | Clip | Sequence[PathLike | Clip],
    model: ClipModel | PathLike,
    *,
    read_report: ReadReport | None = None,
    **read_options: Any,
) -> list[dict[str, Any]]:
    """Name each clip, as `clips predict --json` prints it: its `path`, `class`, `score` and every class's `scores`.

    `clips` is a file, a folder, a clip, or a list of these. `model` is a classifier or its folder.
    """
    with _read_report(read_report) as told:
        found = embeddings(clips, model, read_report=told, **read_options)
    return [
        {
            "path": name,
            "class": found.classes[scores.argmax()],
            "score": round(scores.max().item(), 4),
            "scores": dict(zip(found.classes, scores.round(4).tolist(), strict=True)),
        }
        for name, scores in zip(found.names, found.scores, strict=True)
    ]


def embeddings(
    clips: PathLike | Clip | Sequence[PathLike | Clip],
    model: ClipModel | PathLike,
    *,
    out: PathLike | None = None,
    read_report: ReadReport | None = None,
    **read_options: Any,
) -> Embeddings:
    """Give each clip's last hidden layer and scores as arrays, in the order of the clips.

    `clips` is a file, a folder, a clip, or a list of these. `model` is a classifier or its folder. `out` is a `.npz`
    file to write, with an array for each field of the result.
    """
    if out is not None:
        if Path(out).suffix.lower() != ".npz":
            raise UsageError(f"{out}: the name must end in .npz")
        check_writable(Path(out))
    model = load_clip_model(model)
    found: list[Clip] = []
    sources = [clips] if isinstance(clips, str | os.PathLike | Clip) else _listed(clips, (Clip, str, os.PathLike))
    with _read_report(read_report) as told:
        reading = ReadOptions.of(read_options)
        with_rate = _with_default_rate(reading, model)
        for source in sources:
            found += [source] if isinstance(source, Clip) else read_unlabelled(Path(source), with_rate, told)
        _tell_of_default_rate(found, reading, model, told)
        if not found:
            told.raise_problems()
    scores, values = judge(model, found)
    result = Embeddings(
        values, scores, model.classes, tuple(clip.name for clip in found), tuple(clip.label for clip in found)
    )
    if out is not None:
        with replacing(out) as draft, draft.open("wb") as file:
            np.savez(file, **vars(result))
    return result


@contextmanager
def _read_report(given: ReadReport | None) -> Iterator[ReadReport]:
    """Yield the caller's read report; or else a new one, whose skipped files become warnings."""
    read_report = ReadReport() if given is None else given
    yield read_report
    if given is None:
        read_report.warn()


def _warn(summary: dict[str, Any]) -> None:
    for caution in summary["warnings"]:
        warnings.warn(caution, DaswatchWarning, stacklevel=3)


def _listed(clips: Any, kinds: tuple[type, ...]) -> list[Any]:
    listed = list(clips) if np.iterable(clips) else [clips]
    if not listed:
        raise InputError("the list of clips is empty")
    for one in listed:
        if not isinstance(one, kinds):
            raise UsageError(f"a {type(one).__name__} is not a clip; make one with Clip.of(samples, rate_hz, label)")
    return listed


def _labelled(
    clips: PathLike | Sequence[Clip], part: str, read_options: ReadOptions, read_report: ReadReport
) -> list[Clip]:
    if isinstance(clips, str | os.PathLike):
        return read_classes(Path(clips), part, read_options, read_report)
    listed = _listed(clips, (Clip,))
    if bare := sum(not clip.label for clip in listed):
        raise InputError(f"{bare} of the {len(listed)} clips have no label")
    return listed


def _with_default_rate(read_options: ReadOptions, model: ClipModel) -> ReadOptions:
    return replace(read_options, rate_hz=read_options.rate_hz or model.trained_on.get("rate_hz", model.spec.rate_hz))


def _tell_of_default_rate(
    clips: Sequence[Clip], read_options: ReadOptions, model: ClipModel, read_report: ReadReport
) -> None:
    rate_hz = _with_default_rate(read_options, model).rate_hz
    if not read_options.rate_hz and any(clip.rate_hz == rate_hz for clip in clips):
        read_report.assume(f"any clip that states no rate is at {rate_hz:g} Hz, as in training (else pass --rate)")


def _write_report(
    path: PathLike, model: ClipModel, summary: dict[str, Any], clips: Sequence[Clip], values: np.ndarray
) -> None:
    from daswatch.reports.clips import write_clip_report  # matplotlib and scikit-learn are slow to import

    write_clip_report(Path(path), model, summary, [clip.label for clip in clips], values)

"""Training and scoring a classifier of clips."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from daswatch.datasets.clips import Clip
from daswatch.errors import InputError
from daswatch.models.clip_model import ClipModel
from daswatch.models.devices import choose_device
from daswatch.models.rivals import DbnLstm
from daswatch.training.clip_options import BRIEF_S, ClipOptions
from daswatch.training.clip_scores import class_numbers, judge, score_clips
from daswatch.training.loop import History, Loop, Schedule
from daswatch.training.variety import MILD, WIDE, Variety

VALIDATION_SHARE = 0.2
MAX_VALIDATED = 200  # clips, while training


def split_clips(clips: Sequence[Clip], seed: int) -> tuple[list[Clip], list[Clip]]:
    """Whole recordings are held out, up to a fifth of each class. A class of one recording gives none."""
    totals, held, taken = Counter(clip.label for clip in clips), set(), Counter[str]()
    groups: dict[str, Counter[str]] = {}
    for clip in clips:
        groups.setdefault(clip.recording, Counter())[clip.label] += 1
    for recording in np.random.default_rng(seed).permutation(sorted(groups)).tolist():
        counts = groups[recording]
        if all(
            taken[label] + count <= totals[label] * (VALIDATION_SHARE if taken[label] else 0.5)
            for label, count in counts.items()
        ):
            held.add(recording)
            taken += counts
    return [clip for clip in clips if clip.recording not in held], [clip for clip in clips if clip.recording in held]


def train_clips(
    clips: Sequence[Clip],
    options: ClipOptions,
    checkpoint: Path | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> tuple[ClipModel, list[Clip]]:
    """Train on all but some held-out recordings. Give the model with its scores, and the clips that those are on."""
    kept, held = split_clips(clips, options.seed)
    model, history = fit_clips(kept, held, options, choose_device(options.device), checkpoint, progress)
    scored = held or kept
    scores = score_clips(model, scored, judge(model, scored)[0])
    scores["on"] = "clips of held-out recordings" if held else "the training clips"
    if not held:
        scores["warnings"] = ["no recording could be held out, so the score says nothing of new clips"]
    elif scores["unscored"]:
        scores["warnings"] = [f"{', '.join(scores['unscored'])} cannot be scored: too few recordings to hold one out"]
    trained_on = {
        "clips": dict(Counter(clip.label for clip in kept)),
        "options": asdict(options),
        "history": asdict(history),
        "rate_hz": clips[0].rate_hz,
        "fingerprints": sorted(clip.fingerprint for clip in clips),
    }
    return replace(model, trained_on=trained_on, scores=scores), scored


def fit_clips(
    clips: Sequence[Clip],
    validation: Sequence[Clip],
    options: ClipOptions,
    device: torch.device,
    checkpoint: Path | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> tuple[ClipModel, History]:
    classes, spec = tuple(sorted({clip.label for clip in clips})), options.spec(clips)
    if len(classes) < 2:
        raise InputError(f"there is only the class {classes[0]!r}; training needs a folder for each of two or more")
    torch.manual_seed(options.seed)
    model = ClipModel(spec.network(len(classes)), spec, classes)
    by_class = [[spec.resampled(clip.traces, clip.rate_hz) for clip in clips if clip.label == name] for name in classes]
    watched = [replace(clip, traces=clip.traces[:1]) for clip in validation[:: len(validation) // MAX_VALIDATED + 1]]
    error_of = (
        (lambda: float(np.mean(judge(model, watched)[0].argmax(axis=1) != class_numbers(model, watched))))
        if watched
        else None
    )
    schedule, batch = options.schedule()
    variety = MILD if spec.window_s < BRIEF_S else WIDE
    return model, train_network(
        model,
        by_class,
        schedule,
        batch,
        options.seed,
        device,
        checkpoint,
        error_of if watched else None,
        progress,
        variety,
    )


def train_network(
    model: ClipModel,
    by_class: Sequence[Sequence[np.ndarray]],
    schedule: Schedule,
    batch: int,
    seed: int,
    device: torch.device | None,
    checkpoint: Path | None,
    error_of: Callable[[], float] | None,
    progress: Callable[[float], None],
    variety: Variety,
) -> History:
    """`by_class` holds each class's clips, [channel, time], at the model's rate. Every class is drawn as often."""
    network, spec, present = model.network.to(device), model.spec, np.flatnonzero([len(one) for one in by_class])

    def draw(rng: Generator, count: int) -> tuple[Tensor, Tensor, Tensor]:
        labels = present[rng.integers(len(present), size=count)]
        clips = (by_class[k][int(rng.integers(len(by_class[k])))] for k in labels.tolist())
        traces, images = spec.inputs(np.array([variety.window(rng, clip, spec.length) for clip in clips]))
        return traces.to(device), images.to(device), torch.from_numpy(labels).to(device)

    def loss_of(rng: Generator, step: int) -> Tensor:
        traces, images, labels = draw(rng, batch)
        return functional.cross_entropy(network.head(network.embed(traces, images)), labels, label_smoothing=0.05)

    if isinstance(network, DbnLstm):
        network.pretrain(draw(np.random.default_rng(seed), 512)[0])
    history = Loop(network, schedule, seed, checkpoint).run(loss_of, error_of, progress)
    network.cpu()
    return history

"""Training and scoring a classifier of clips."""

from __future__ import annotations

from collections import Counter, defaultdict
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
from daswatch.training.clips.augmentation import Augmentation
from daswatch.training.clips.batches import Batches
from daswatch.training.clips.options import OURS, ClipOptions
from daswatch.training.clips.scores import class_numbers, judge, score_clips
from daswatch.training.data.copies import recording_groups
from daswatch.training.fitting.loop import History, Loop, Schedule

VALIDATION_SHARE = 0.2
FIRST_SHARE = 0.5  # a class's first held-out recording may be this much of it, so that two recordings are enough
MAX_VALIDATED = 200  # clips at each check, so that the checks cost little beside the training
PRETRAINING_WINDOWS = 512  # for the Boltzmann machines, which then see some 25,000 frames


def split_clips(clips: Sequence[Clip], seed: int) -> tuple[list[Clip], list[Clip]]:
    """Give the clips to train on, and whole recordings to hold out: up to a fifth of each class.

    A class of one recording has none held out. Nor is a recording held out if another has a copy of one of its clips.
    """
    totals = Counter(clip.label for clip in clips)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    members: dict[int, set[str]] = defaultdict(set)
    for clip, group in zip(clips, recording_groups(clips), strict=True):
        counts[clip.recording][clip.label] += 1
        members[group].add(clip.recording)
    copied = {recording for shared in members.values() if len(shared) > 1 for recording in shared}

    held = set()
    taken = Counter[str]()
    for recording in np.random.default_rng(seed).permutation(sorted(counts)).tolist():
        fits = all(
            taken[label] + count <= totals[label] * (VALIDATION_SHARE if taken[label] else FIRST_SHARE)
            for label, count in counts[recording].items()
        )
        if fits and recording not in copied:
            held.add(recording)
            taken += counts[recording]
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
        "protocol": asdict(options.protocol()),
        "history": asdict(history),
        "rate_hz": clips[0].rate_hz,
        "fingerprints": sorted(clip.fingerprint for clip in kept),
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
    """Train on all of `clips`. The `validation` clips only draw the curve of errors, and choose nothing."""
    classes = tuple(sorted({clip.label for clip in clips}))
    if len(classes) < 2:
        raise InputError(f"there is only the class {classes[0]!r}; training needs clips of two or more")
    spec = options.spec(clips)
    torch.manual_seed(options.seed)
    model = ClipModel(spec.network(len(classes)), spec, classes)
    by_class = [[spec.resampled(clip.traces, clip.rate_hz) for clip in clips if clip.label == name] for name in classes]
    watched = [replace(clip, traces=clip.traces[:1]) for clip in validation[:: len(validation) // MAX_VALIDATED + 1]]

    def error_of() -> float:
        return float(np.mean(judge(model, watched)[0].argmax(axis=1) != class_numbers(model, watched)))

    protocol = options.protocol()
    history = train_network(
        model,
        by_class,
        protocol.schedule(len(clips)),
        protocol.batch,
        options.seed,
        device,
        checkpoint,
        error_of if len({clip.label for clip in watched}) > 1 else None,
        progress,
        protocol.augmentation(spec),
        label_smoothing=protocol.label_smoothing,
        in_epochs=bool(protocol.epochs),
    )
    return model, history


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
    augmentation: Augmentation | None,
    *,
    label_smoothing: float = OURS.label_smoothing,
    in_epochs: bool = False,
) -> History:
    """Train the model's network in place. `by_class` holds each class's clips, [channel, time], at the model's rate.

    Every class is drawn as often, unless the run is `in_epochs`: passes that take each clip once.
    """
    network = model.network.to(device)
    batches = Batches(model.spec, by_class, augmentation)

    def loss_of(rng: Generator, step: int) -> Tensor:
        traces, labels = batches.of_epoch(rng, batch, step, seed) if in_epochs else batches.balanced(rng, batch)
        inputs = (torch.from_numpy(array).to(device) for array in (traces, model.spec.images(traces)))
        logits = network.head(network.embed(*inputs))
        return functional.cross_entropy(logits, torch.from_numpy(labels).to(device), label_smoothing=label_smoothing)

    if isinstance(network, DbnLstm):
        traces, _ = batches.balanced(np.random.default_rng(seed), PRETRAINING_WINDOWS)
        network.pretrain(torch.from_numpy(traces).to(device))
    history = Loop(network, schedule, seed, checkpoint).run(loss_of, error_of, progress)
    network.cpu()
    return history

"""Training and scoring a classifier of clips."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from daswatch.datasets.clips import Clip
from daswatch.errors import InputError, UsageError
from daswatch.models.clip_model import ClipModel, ClipSpec
from daswatch.models.grt import COMPACT_GRT, PAPER_GRT
from daswatch.models.rivals import DbnLstm
from daswatch.training.loop import History, Loop, Schedule
from daswatch.training.variety import MILD, WIDE, Variety
from daswatch.training.window_scores import BINS, bins_of, with_intervals

WINDOW_S, MAX_LENGTH = 2.5, 4096
# A shorter window shows no rhythm or harmonics. Its spectrum is all there is, so it is read whole and varied less.
BRIEF_S = 1.0
VALIDATION_SHARE = 0.2
MAX_VALIDATED = 200  # clips, while training


@dataclass(frozen=True)
class ClipOptions:
    """What `clips train` can be told. None leaves a choice to the architecture."""

    architecture: str = "grt"
    denoiser: str | None = None  # a method of `denoise`, or "none"
    depth: int | None = None
    feed_forward: bool | None = None
    fusion: str | None = None
    bilstm: bool | None = None
    branches: tuple[str, ...] | None = None
    steps: int = 600
    seed: int = 0
    device: str = "auto"

    def spec(self, clips: Sequence[Clip]) -> ClipSpec:
        """A window is the usual clip, or 2.5 s if that is less. High rates are decimated until it fits."""
        paper = self.architecture == "grt-paper"
        layout = {
            name: value
            for name in ("depth", "feed_forward", "fusion", "bilstm", "branches")
            if (value := getattr(self, name)) is not None
        }
        if (layout and not self.architecture.startswith("grt")) or self.steps < 2 or self.seed < 0:
            raise UsageError(
                "--steps must be at least 2, --seed 0 or more, and only a GRT has a depth, a fusion and so on"
            )
        grt = replace(PAPER_GRT if paper else COMPACT_GRT, **layout) if self.architecture.startswith("grt") else None
        rate_hz = min(clip.rate_hz for clip in clips)
        window_s = min(WINDOW_S, float(np.median([clip.traces.shape[1] / clip.rate_hz for clip in clips])))
        rate_hz /= int(np.ceil(window_s * rate_hz / MAX_LENGTH))
        if grt and window_s < BRIEF_S:
            grt = replace(grt, contours=0)
        denoiser = self.denoiser or ("vmd-swttv" if paper else "none")
        return ClipSpec(
            self.architecture,
            rate_hz,
            max(32, round(window_s * rate_hz)),
            None if denoiser == "none" else denoiser,
            not paper,
            grt,
        )

    def schedule(self) -> tuple[Schedule, int]:
        """With the batch size."""
        if self.architecture == "grt-paper":
            return Schedule(self.steps, 1e-4, "cosine", checks=10), 50
        return Schedule(self.steps, 0.006, checks=10), 32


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
    error_of = (lambda: 1 - score_clips(model, watched, judge(model, watched)[0])["accuracy"]) if watched else None
    schedule, batch = options.schedule()
    variety = MILD if spec.window_s < BRIEF_S else WIDE
    return model, train_network(
        model, by_class, schedule, batch, options.seed, device, checkpoint, error_of, progress, variety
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


def judge(model: ClipModel, clips: Sequence[Clip]) -> tuple[np.ndarray, np.ndarray]:
    """Scores and embeddings, [clip, ...]."""
    parts = [
        model.judge([model.spec.resampled(clip.traces, clip.rate_hz) for clip in clips[first : first + 64]])
        for first in range(0, len(clips), 64)
    ]
    return np.concatenate([scores for scores, _ in parts]), np.concatenate([embeddings for _, embeddings in parts])


def score_clips(model: ClipModel, clips: Sequence[Clip], scores: np.ndarray) -> dict[str, Any]:
    """Accuracy, the confusion matrix with labels in rows, and each class's rates against the rest."""
    index = {name.casefold(): k for k, name in enumerate(model.classes)} | {
        name: k for k, name in enumerate(model.classes)
    }
    if strangers := sorted(
        {clip.label for clip in clips if clip.label not in index and clip.label.casefold() not in index}
    ):
        raise InputError(f"the model has no class {', '.join(strangers)}; it has {', '.join(model.classes)}")
    truth = np.array([index.get(clip.label, index.get(clip.label.casefold())) for clip in clips])
    confusion = np.zeros((len(model.classes),) * 2, np.int64)
    np.add.at(confusion, (truth, scores.argmax(axis=1)), 1)
    groups, by_class = np.unique([clip.recording for clip in clips], return_inverse=True)[1], {}
    groups = (groups if groups.max() >= 4 * len(model.classes) else np.arange(len(clips))) % 251
    for k, name in enumerate(model.classes):
        lead = scores[:, k] / (scores[:, k] + np.delete(scores, k, axis=1).max(axis=1))  # over a half if it wins
        counts = np.zeros((251, 2, BINS))
        np.add.at(counts, (groups, (truth == k).astype(int), bins_of(lead)), 1)
        by_class[name] = with_intervals(counts)
    accuracy = float(confusion.trace() / len(clips))
    return {
        "accuracy": accuracy,
        "clips": len(clips),
        "classes": list(model.classes),
        "confusion": confusion.tolist(),
        "by_class": by_class,
    }

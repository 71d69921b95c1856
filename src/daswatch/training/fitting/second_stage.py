"""Training the second stage on just what it will be asked about: the first stage's own candidates."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from daswatch.datasets.clips import Clip
from daswatch.detection.detector import Detector
from daswatch.detection.second_stage.analyst import Analyst, Heard
from daswatch.errors import NotExaminedError
from daswatch.models.clip_model import ClipModel, ClipSpec
from daswatch.models.grt import GrtSpec
from daswatch.models.model import Advice, Model, Thresholds
from daswatch.training.clips.augmentation import SLIGHT
from daswatch.training.clips.training import train_network
from daswatch.training.data.examples import Example
from daswatch.training.fitting.loop import Schedule
from daswatch.training.scoring.first_stage import assess
from daswatch.types import BACKGROUND, Block, Label, from_seconds

SPEC = ClipSpec("grt", 250, 1920, None, grt=GrtSpec(frames=128, fine=128, contours=16))
EAGER = Thresholds(score=0.3, evidence=6)  # so that near misses are examples too
ON_M = 18.0
CLEAR_M = 45.0
# the next liveliest channels are further examples
BATCH = 32
CHANNELS = 3


def spec_of(model: Model) -> ClipSpec:
    return model.second.spec if model.second else SPEC


def candidates(model: Model, blocks: Iterable[Block], labels: Sequence[Label]) -> list[Clip]:
    """The waveforms that a detector would ask about, each with the class that the labels give it."""
    clips: list[Clip] = []
    spec = spec_of(model)

    def keep(heard: list[Heard]) -> None:
        for one in heard:
            from_s = one.request.from_s
            place_m = one.request.place_m
            spot = Label(BACKGROUND, from_seconds(from_s), from_seconds(from_s + spec.window_s), place_m, place_m)
            if name := _class_at(spot, labels, model.threats):
                clips.append(Clip("", name, "", one.traces(CHANNELS)[:CHANNELS].astype(np.float32), spec.rate_hz))

    detector = Detector(replace(model, threat_thresholds=EAGER, advice=Advice()))
    detector.analyst = Analyst(spec, keep, model.advice.beams)
    with suppress(NotExaminedError):
        for block in blocks:
            detector.push(block)
    return clips


def does_no_harm(model: Model, examples: Sequence[Example]) -> bool:
    """Whether as many labelled threats are named rightly with the second opinion as without."""
    alone, advised = (assess(model, examples, (), advised=on).events.outcomes for on in (False, True))
    return sum(one.named for one in advised) >= sum(one.named for one in alone)


def _class_at(spot: Label, labels: Sequence[Label], threats: Sequence[str]) -> str | None:
    """None where the labels are silent, or a threat is only partly there."""
    middle_s = np.array(spot.start.timestamp() + spot.duration_s / 2)

    def covers(label: Label, reach_m: float, share: float) -> bool:
        shared_s = (min(label.end, spot.end) - max(label.start, spot.start)).total_seconds()
        return shared_s > share * spot.duration_s and abs(label.position_at(middle_s) - spot.position_m) <= reach_m

    near = [label for label in labels if label.label in threats and covers(label, CLEAR_M, 0)]
    if near:
        return near[0].label if len(near) == 1 and covers(near[0], ON_M, 0.6) else None
    quiet = (one for one in labels if one.label == BACKGROUND)
    return BACKGROUND if any(covers(one, max(ON_M, (one.width_m or 0) / 2), 0.6) for one in quiet) else None


def fit_second(
    model: Model,
    clips: Sequence[Clip],
    schedule: Schedule,
    seed: int = 0,
    device: torch.device | None = None,
    checkpoint: Path | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> ClipModel | None:
    """A second stage for `model`, starting from the one that it has. None unless every threat has an example."""
    classes = (*model.threats, BACKGROUND)
    by_class = [[clip.traces for clip in clips if clip.label == name] for name in classes]
    if not all(by_class[:-1]):
        return model.second if model.second and model.second.classes == classes else None
    torch.manual_seed(seed)
    spec = spec_of(model)
    second = ClipModel(spec.network(len(classes)), spec, classes)
    if model.second:
        kept = model.second.network.state_dict()
        if model.second.classes != classes:
            kept = {name: value for name, value in kept.items() if not name.startswith("head.")}
        second.network.load_state_dict(kept, strict=False)
    train_network(second, by_class, schedule, BATCH, seed, device, checkpoint, None, progress, SLIGHT)
    return replace(second, trained_on={"clips": dict(zip(classes, map(len, by_class), strict=True))})

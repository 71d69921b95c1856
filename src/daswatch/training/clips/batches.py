"""Batches of clips for training. A batch depends only on the seed and its step's number, so a run can resume."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from daswatch.models.clip_model import ClipSpec
from daswatch.training.clips.augmentation import Augmentation

Pick = tuple[int, int]  # a class's number, and that of one of its clips
SHUFFLING = 1  # keeps an epoch's random numbers apart from those of the step with the same number


@dataclass(frozen=True, eq=False)
class Batches:
    """`by_class` holds each class's clips, [channel, time], at the model's rate. `augmentation` is the augmentation."""

    spec: ClipSpec
    by_class: Sequence[Sequence[np.ndarray]]
    augmentation: Augmentation | None
    _prepared: dict[Pick, np.ndarray] = field(default_factory=dict, init=False)

    def balanced(self, rng: Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Draw `traces[count, time]` and their classes' numbers, with every class as likely."""
        present = np.flatnonzero([len(clips) for clips in self.by_class])
        labels = present[rng.integers(len(present), size=count)]
        windows = [self._window(rng, (k, int(rng.integers(len(self.by_class[k]))))) for k in labels.tolist()]
        return self._traces(windows), labels

    def of_epoch(self, rng: Generator, count: int, step: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Give a step's part of a shuffled pass over all the clips. The last part of a pass may be smaller."""
        picks = [(label, k) for label, clips in enumerate(self.by_class) for k in range(len(clips))]
        epoch, part = divmod(step, math.ceil(len(picks) / count))
        order = np.random.default_rng([seed, epoch, SHUFFLING]).permutation(len(picks))
        first = min(part * count, len(picks) - 2)  # batch normalisation cannot train on a lone clip
        chosen = [picks[k] for k in order[first : (part + 1) * count]]
        windows = [self._window(rng, pick) for pick in chosen]
        return self._traces(windows), np.array([label for label, _ in chosen], np.int64)

    def _window(self, rng: Generator, pick: Pick) -> np.ndarray:
        """Draw an augmented window; or else one of those that the clip is judged by, which are denoised only once."""
        label, number = pick
        clip = self.by_class[label][number]
        if self.augmentation:
            return self.augmentation.window(rng, clip, self.spec.length)
        if pick not in self._prepared:
            self._prepared[pick] = self.spec.traces(self.spec.windows(clip))
        return rng.choice(self._prepared[pick])

    def _traces(self, windows: list[np.ndarray]) -> np.ndarray:
        return self.spec.traces(np.array(windows)) if self.augmentation else np.array(windows)

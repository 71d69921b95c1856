"""What the training of a classifier of clips can be told."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from daswatch.datasets.clips import Clip
from daswatch.errors import UsageError
from daswatch.models.clip_model import ClipSpec
from daswatch.models.grt import COMPACT_GRT, PAPER_GRT
from daswatch.training.loop import Schedule

WINDOW_S, MAX_LENGTH = 2.5, 4096
# A shorter window shows no rhythm or harmonics. Its spectrum is all there is, so it is read whole and varied less.
BRIEF_S = 1.0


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

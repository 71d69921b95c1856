"""What the training of a classifier of clips can be told, and what each architecture does if it is told nothing."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from daswatch import signal
from daswatch.datasets.clips import MIN_SAMPLES, Clip
from daswatch.errors import UsageError
from daswatch.models.clip_model import ARCHITECTURES, ClipSpec
from daswatch.models.grt import COMPACT_GRT, PAPER_GRT, GrtSpec
from daswatch.training.clips.augmentation import MILD, WIDE, Augmentation
from daswatch.training.fitting.loop import Schedule

WINDOW_S = 2.5  # the second paper's
MAX_LENGTH = 4096  # samples in a window, which bounds the cost of a step
# A shorter window shows no rhythm or harmonics. Its spectrum is all there is, so it is read whole and varied less.
BRIEF_S = 1.0
STEPS = 600  # about a minute on one core for the compact GRT
CHECKS = 10  # points on the training curves
LAYOUT_OPTIONS = (
    "depth",
    "feed_forward",
    "fusion",
    "bilstm",
    "branches",
    "patch",
    "embedding",
    "recurrence_dimension",
    "recurrence_delay",
    "recurrence_threshold",
)
LEAST = {"steps": 2, "epochs": 1, "batch": 2, "decay_epochs": 0, "seed": 0}


@dataclass(frozen=True)
class Protocol:
    """How a network is trained. A run lasts `epochs` passes over the clips, or else `steps` steps."""

    optimiser: str
    learning_rate: float
    batch: int
    label_smoothing: float
    augment: bool
    max_gradient_norm: float | None
    steps: int = STEPS
    epochs: int | None = None
    decay_epochs: int = 0  # the rate falls tenfold each time that so many have passed; with 0 it falls smoothly

    def schedule(self, clips: int) -> Schedule:
        """Give the schedule for so many training clips."""
        epoch_steps = math.ceil(clips / self.batch)
        return Schedule(
            self.epochs * epoch_steps if self.epochs else self.steps,
            self.learning_rate,
            self.optimiser,
            checks=self.epochs or CHECKS,
            drop_steps=self.decay_epochs * epoch_steps,
            max_gradient_norm=self.max_gradient_norm,
        )

    def augmentation(self, spec: ClipSpec) -> Augmentation | None:
        """Give the augmentation, if there is any."""
        if not self.augment:
            return None
        return MILD if spec.window_s < BRIEF_S else WIDE


OURS = Protocol("muon", 0.006, batch=32, label_smoothing=0.05, augment=True, max_gradient_norm=1.0)
TABLE_7 = Protocol(
    "cosine", 1e-4, batch=50, label_smoothing=0.0, augment=False, max_gradient_norm=None, epochs=20, decay_epochs=2
)


@dataclass(frozen=True)
class ClipOptions:
    """The options of `clips train`. None leaves a choice to the architecture.

    `GrtSpec` describes those from `depth` to `recurrence_threshold`, and `Protocol` those from `steps` to `augment`.
    """

    architecture: str = "grt"
    denoiser: str | None = None  # a method of `denoise`, or "none"
    rule: str | None = None  # one of the denoiser's rules
    depth: int | None = None
    feed_forward: bool | None = None
    fusion: str | None = None
    bilstm: bool | None = None
    branches: Sequence[str] | None = None
    patch: int | None = None
    embedding: int | None = None
    recurrence_dimension: int | None = None
    recurrence_delay: int | None = None
    recurrence_threshold: float | None = None  # 0 shows the distances themselves
    steps: int | None = None
    epochs: int | None = None
    decay_epochs: int | None = None
    batch: int | None = None
    learning_rate: float | None = None
    label_smoothing: float | None = None
    augment: bool | None = None
    seed: int = 0
    device: str = "auto"

    def __post_init__(self) -> None:
        if self.architecture not in ARCHITECTURES:
            raise UsageError(f"--arch must be one of {', '.join(ARCHITECTURES)}, not {self.architecture!r}")
        for name, least in LEAST.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Integral) and int(value) >= least):
                raise UsageError(f"--{name.replace('_', '-')} must be a whole number of {least} or more, not {value!r}")
        if self.steps and self.epochs:
            raise UsageError("give --steps or --epochs, and not both")
        if self.learning_rate is not None and not 0 < self.learning_rate < math.inf:
            raise UsageError(f"--learning-rate must be above 0, not {self.learning_rate:g}")
        if self.label_smoothing is not None and not 0 <= self.label_smoothing < 1:
            raise UsageError(f"--label-smoothing must be from 0 to under 1, not {self.label_smoothing:g}")
        self._spec(1000.0, WINDOW_S)  # so that a wrong layout or denoiser fails before any clip is read

    @property
    def is_paper(self) -> bool:
        return self.architecture == "grt-paper"

    @property
    def is_grt(self) -> bool:
        return self.architecture.startswith("grt")

    @property
    def denoiser_name(self) -> str:
        """The denoiser that was asked for, or else the architecture's own."""
        return self.denoiser or ("vmd-swttv" if self.is_paper else "none")

    def spec(self, clips: Sequence[Clip]) -> ClipSpec:
        """Fit the network to the clips. A window is the usual clip, or 2.5 s if that is less."""
        rate_hz = min(clip.rate_hz for clip in clips)
        window_s = min(WINDOW_S, float(np.median([clip.traces.shape[1] / clip.rate_hz for clip in clips])))
        decimation = math.ceil(window_s * rate_hz / MAX_LENGTH)
        return self._spec(rate_hz / decimation, window_s)

    def protocol(self) -> Protocol:
        """Give the architecture's way of training, with the options laid over it."""
        protocol = TABLE_7 if self.is_paper else OURS
        if self.steps:  # table 7 counts in epochs, so a run of so many steps decays smoothly
            protocol = replace(protocol, epochs=None, decay_epochs=0)
        names = ("steps", "epochs", "decay_epochs", "batch", "learning_rate", "label_smoothing", "augment")
        return replace(protocol, **self._given(names))

    def _spec(self, rate_hz: float, window_s: float) -> ClipSpec:
        denoiser = self.denoiser_name
        rule = self.rule
        if rule is None and self.is_paper and "kurtosis" in signal.METHODS.get(denoiser, ()):
            rule = "kurtosis"
        return ClipSpec(
            self.architecture,
            rate_hz,
            length=max(MIN_SAMPLES, round(window_s * rate_hz)),
            denoiser=None if denoiser == "none" else denoiser,
            envelope=not self.is_paper,
            grt=self._layout(window_s),
            rule=rule,
        )

    def _layout(self, window_s: float) -> GrtSpec | None:
        changes = self._given(LAYOUT_OPTIONS)
        if not self.is_grt:
            if changes:
                raise UsageError(f"only a GRT has the option {', '.join(changes)}, and {self.architecture} is none")
            return None
        if self.branches is not None:
            changes["branches"] = tuple(dict.fromkeys(self.branches))
        if self.recurrence_threshold == 0:
            changes["recurrence_threshold"] = None
        if window_s < BRIEF_S:
            changes["contours"] = 0
        return replace(PAPER_GRT if self.is_paper else COMPACT_GRT, **changes)

    def _given(self, names: Sequence[str]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


def inapplicable_options(options: Mapping[str, Any]) -> set[str]:
    """Name the options that mean nothing to the architecture or the denoiser that `options` choose."""
    chosen = ClipOptions(options.get("architecture", ClipOptions.architecture), options.get("denoiser"))
    names: set[str] = set()
    if not chosen.is_grt:
        names.update(LAYOUT_OPTIONS)
    rules = signal.METHODS.get(chosen.denoiser_name, ())
    rule = options.get("rule")
    # A rule that no denoiser has is left to those with rules, whose refusal lists the right ones.
    is_known = any(rule in own for own in signal.METHODS.values())
    if not rules or (is_known and rule not in rules):
        names.add("rule")
    return names

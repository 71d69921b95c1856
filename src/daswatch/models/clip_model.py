"""A classifier of short waveforms, with how to feed it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.signal import resample_poly
from torch import Tensor

from daswatch import signal
from daswatch.errors import ModelError, UsageError
from daswatch.files import PathLike
from daswatch.models.folder import Weights, as_card, reading_folder, write_folder
from daswatch.models.grt import GRT, LATER_FIELDS, GrtSpec
from daswatch.models.rivals import CdilCbam, CnnDense, DbnLstm
from daswatch.signal.first_release import denoise_as_released

ARCHITECTURES = ("grt", "grt-paper", "cnn-dense", "cdil-cbam", "cdil-bilstm-cbam", "dbn-lstm")
MAX_WINDOWS = 8  # of one channel of a long clip: the loudest
MOST_PHASES = 200  # of the resampling filter, which puts a rate within a quarter of a percent
BATCH = 64  # windows that are judged at once, which bounds the memory that the paper-size network takes
RELEASED_RULE = "0.1.0"  # that of a card which names a denoiser and no rule: what the first release did
PREFIX = "clips."  # of its weights, which may share a file with the first stage's

ClipNetwork = GRT | CnnDense | CdilCbam | DbnLstm


@dataclass(frozen=True)
class ClipSpec:
    """A network's layout, and how its input is made. A window is `length` samples at `rate_hz`."""

    architecture: str
    rate_hz: float
    length: int
    denoiser: str | None
    envelope: bool = True  # whether the images are of a window's loudness, and not of its shape
    grt: GrtSpec | None = None
    rule: str | None = None  # the denoiser's; None is its default

    def __post_init__(self) -> None:
        if self.architecture not in ARCHITECTURES:
            raise UsageError(f"--arch must be one of {', '.join(ARCHITECTURES)}, not {self.architecture!r}")
        if self.denoiser and self.denoiser not in signal.METHODS:
            raise UsageError(f"--denoise must be none or one of {', '.join(signal.METHODS)}, not {self.denoiser!r}")
        if self.rule and not self.denoiser:
            raise UsageError("--rule is the denoiser's, so it needs --denoise")
        rules = signal.METHODS.get(self.denoiser or "", ())
        if self.rule not in (None, RELEASED_RULE, *rules):
            known = f"the rules {', '.join(rules)}" if rules else "no rules"
            raise UsageError(f"{self.denoiser} has {known}, not {self.rule!r}")

    @property
    def window_s(self) -> float:
        return self.length / self.rate_hz

    def network(self, classes: int) -> ClipNetwork:
        """Make an untrained network for so many classes."""
        if self.grt:
            return GRT(self.grt, self.length, classes)
        if self.architecture == "cnn-dense":
            return CnnDense(self.length, classes)
        if self.architecture == "dbn-lstm":
            return DbnLstm(classes)
        return CdilCbam(classes, bilstm="bilstm" in self.architecture)

    def resampled(self, traces: np.ndarray, rate_hz: float) -> np.ndarray:
        """Give `traces[channel, time]` at this rate, and mirrored out to at least one window."""
        finest = MOST_PHASES * math.ceil(rate_hz / self.rate_hz)  # so that a high rate is met as closely as a low one
        ratio = Fraction(self.rate_hz / rate_hz).limit_denominator(finest)
        traces = traces if ratio == 1 else resample_poly(traces, ratio.numerator, ratio.denominator, axis=1)
        return np.pad(traces, ((0, 0), (0, max(0, self.length - traces.shape[1]))), "symmetric")

    def windows(self, traces: np.ndarray) -> np.ndarray:
        """Give windows that cover `traces[channel, time]`; of a long clip, only the loudest."""
        count = math.ceil(traces.shape[1] / self.length)
        starts = np.linspace(0, traces.shape[1] - self.length, count).astype(int)
        windows = np.concatenate([traces[:, start : start + self.length] for start in starts])
        return windows[np.argsort(-windows.var(axis=1))[: MAX_WINDOWS * len(traces)]]

    def traces(self, windows: np.ndarray) -> np.ndarray:
        """Make the network's `traces[window, time]`: denoised, and of unit variance."""
        windows = windows - windows.mean(axis=1, keepdims=True)
        if self.denoiser and self.rule == RELEASED_RULE:
            windows = denoise_as_released(windows, self.denoiser)
        elif self.denoiser:
            windows = signal.denoise(windows, self.denoiser, rule=self.rule)
        return (windows / (windows.std(axis=1, keepdims=True) + 1e-30)).astype(np.float32)

    def images(self, traces: np.ndarray) -> np.ndarray:
        """Make `images[window, (field, recurrence), size, size]` of such traces. Only a GRT has any."""
        grt = self.grt
        if grt is None:
            return np.empty((len(traces), 0), np.float32)
        values = grt.image + grt.recurrence_span  # the embedding leaves fewer points than it is given values
        shown = np.abs(traces) if self.envelope else traces
        shown = np.repeat(shown, math.ceil(values / self.length), axis=1)
        plots = signal.recurrence_plot(
            shown, values, grt.recurrence_dimension, grt.recurrence_delay, grt.recurrence_threshold
        )
        return np.stack([signal.gasf(shown, grt.image), plots], axis=1)

    def inputs(self, windows: np.ndarray) -> tuple[Tensor, Tensor]:
        """Make the network's traces and images from `windows[window, time]`."""
        traces = self.traces(windows)
        return torch.from_numpy(traces), torch.from_numpy(self.images(traces))


@dataclass(frozen=True, eq=False)
class ClipModel:
    """A trained classifier. `scores` are those that its training gave, and `trained_on` says how that was done."""

    network: ClipNetwork = field(repr=False)
    spec: ClipSpec
    classes: tuple[str, ...]
    trained_on: dict[str, Any] = field(default_factory=dict, repr=False)
    scores: dict[str, Any] = field(default_factory=dict, repr=False)

    @torch.inference_mode()
    def judge(self, clips: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Give `scores[clip, class]` and `embeddings[clip, feature]` for clips of [channel, time] at its rate."""
        windows = [self.spec.windows(clip) for clip in clips]
        flat = np.concatenate(windows)
        device = next(self.network.parameters()).device
        parts = []
        for first in range(0, len(flat), BATCH):
            traces, images = self.spec.inputs(flat[first : first + BATCH])
            parts.append(self.network.embed(traces.to(device), images.to(device)))
        by_clip = torch.cat(parts).split([len(one) for one in windows])
        means = torch.stack([embeddings.mean(dim=0) for embeddings in by_clip])
        return self.network.head(means).double().softmax(dim=1).cpu().numpy(), means.cpu().numpy()

    def settings(self) -> dict[str, Any]:
        """Give the spec and the classes as the card holds them. An older model gives what it gave, and so its hash."""
        settings = {**asdict(self.spec), "classes": self.classes}
        if self.spec.grt:
            settings["grt"] = as_card(self.spec.grt, LATER_FIELDS)
        if not self.spec.denoiser or self.spec.rule == RELEASED_RULE:
            del settings["rule"]
        return settings

    def card(self) -> dict[str, Any]:
        return {"clips": {**self.settings(), "trained_on": self.trained_on, "scores": self.scores}}

    def weights(self) -> Weights:
        return self.network.state_dict(prefix=PREFIX)

    def save(self, folder: PathLike) -> None:
        write_folder(folder, self.card(), self.weights())

    @classmethod
    def from_card(cls, card: dict[str, Any], weights: Weights) -> ClipModel:
        """Build the model from a folder's card, and take its own entries out of the folder's `weights`."""
        values = dict(card["clips"])
        classes = tuple(values.pop("classes"))
        trained_on = values.pop("trained_on")
        scores = values.pop("scores")
        if grt := values["grt"]:
            values["grt"] = GrtSpec(**grt | {"branches": tuple(grt["branches"])})
        if values["denoiser"]:
            values.setdefault("rule", RELEASED_RULE)
        spec = ClipSpec(**values)
        network = spec.network(len(classes))
        own = [name for name in weights if name.startswith(PREFIX)]
        network.load_state_dict({name.removeprefix(PREFIX): weights.pop(name) for name in own})
        return cls(network.eval(), spec, classes, trained_on, scores)


def load_clip_model(folder: PathLike | ClipModel) -> ClipModel:
    """Open a classifier of clips, or the second stage of a detector's model."""
    if isinstance(folder, ClipModel):
        return folder
    with reading_folder(Path(folder)) as (card, weights):
        if "clips" not in card:
            raise ModelError(f"{folder}: is not a model for clips; make one with daswatch clips train")
        return ClipModel.from_card(card, weights)

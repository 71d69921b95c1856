"""Comparing classifiers of clips: the second paper's architectures, denoisers and ablations."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import fields, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from daswatch.datasets.clips import Clip
from daswatch.errors import InputError
from daswatch.models.devices import choose_device
from daswatch.training.clips.options import ClipOptions, inapplicable_options
from daswatch.training.clips.scores import judge
from daswatch.training.clips.training import fit_clips, split_clips
from daswatch.training.comparison.runs import Fold, Outcome, curve_of
from daswatch.training.comparison.variants import Variant
from daswatch.training.data.copies import recording_groups
from daswatch.training.data.windows import share_of_each

# The paper's own network is left to be asked for, since it takes hours on a CPU.
USUAL_ARCHITECTURES = ("grt", "cnn-dense", "cdil-cbam", "cdil-bilstm-cbam", "dbn-lstm")


class ClipStudy:
    """Labelled clips, each of which knows its recording."""

    item = "clip"
    advice = (
        "clips in one subfolder, or whose names differ only in the number at their end, are one recording, "
        "and so are recordings that hold copies of one clip"
    )

    def __init__(self, clips: Sequence[Clip]) -> None:
        self.settings: Collection[str] = {field.name for field in fields(ClipOptions)} - {"seed"}
        self.usual: Mapping[str, Sequence[str]] = {"architecture": USUAL_ARCHITECTURES}
        self.clips = clips
        self.classes = tuple(sorted({clip.label for clip in clips}))
        if len(self.classes) < 2:
            raise InputError(f"there is only the class {self.classes[0]!r}; a comparison needs two or more")
        self.truth = np.array([self.classes.index(clip.label) for clip in clips])
        self.recordings = recording_groups(clips)

    def identity(self) -> object:
        clips = [(clip.fingerprint, clip.label, clip.recording, clip.rate_hz) for clip in self.clips]
        return [clips, self.recordings.tolist()]

    def work_in(self, folder: Path) -> None:
        """The clips are in memory, so the runs share nothing on disk."""

    def counts(self) -> np.ndarray:
        counts = np.zeros((self.recordings.max() + 1, len(self.classes)), int)
        np.add.at(counts, (self.recordings, self.truth), 1)
        return counts

    def inapplicable(self, options: Mapping[str, Any]) -> Collection[str]:
        return inapplicable_options(options)

    def describe(self, variant: Variant) -> object:
        options = ClipOptions(**variant.options)
        choose_device(options.device)
        return [options.spec(self.clips), replace(options, device="auto")]

    def run(self, variant: Variant, fold: Fold, scratch: Path, progress: Callable[[float], None]) -> Outcome:
        options = ClipOptions(**variant.options, seed=fold.seed)
        is_tested = np.isin(self.recordings, fold.tested)
        untested = list(compress(self.clips, ~is_tested))
        rng = np.random.default_rng(fold.seed)
        kept, validation = (
            [side[number] for number in share_of_each(np.array([clip.label for clip in side]), variant.share, rng)]
            for side in split_clips(untested, fold.seed)
        )
        device = choose_device(options.device)
        model, history = fit_clips(kept, validation, options, device, scratch / "clips.safetensors", progress)
        scores = judge(model, list(compress(self.clips, is_tested)))[0]
        return Outcome(
            recordings=self.recordings[is_tested],
            truth=self.truth[is_tested],
            said=scores.argmax(axis=1),
            scores=scores,
            psnr_db=np.full(len(scores), np.nan),
            curve=curve_of(history),
            labelled=len(kept),
        )

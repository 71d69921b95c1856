"""From snippets to opinions: where each one's source is, and what it sounds like."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from daswatch.detection.second_stage import offsets
from daswatch.detection.second_stage.locating import Fix, locate
from daswatch.detection.second_stage.snippets import Request, Snippet, read_snippets
from daswatch.detection.second_stage.spectra import LOCATING_HZ, Spectra, Wavefront
from daswatch.detection.second_stage.traces import beam, liveliest, liveliness, own_swing
from daswatch.detection.track_record import OWN_PLACE_M, OWN_PLACE_SHARE
from daswatch.io.recordings import Recording
from daswatch.models.clip_model import ClipModel, ClipSpec
from daswatch.models.model import Model

SNIPPET_S = 7.68  # for a model with no classifier: two strikes of a dig, and a fast transform at the usual rates
UNNAMED_RATE_HZ = 156.25  # of traces that are only compared for liveliness; it carries the locating band
WIDEST_SPACING_M = 10.5  # wider, too few channels hear one source
WIDEST_CLOSE_SPACING_M = 7.0  # and too few hear one beside the cable to tell it from what another leaves behind
CHANCE_FIT = 2.25  # over the root of the number of channels; noise alone seldom matches this well
CLOSE_CHANCE_FIT = 2.7  # the same in bands that were picked for being narrow
OWN_LIVELINESS = 0.5  # a beam that is this much duller than the candidate's channel is on a pump beside it
DISPLACED_LIVELINESS = 0.95  # and one that points somewhere else must be as lively
CHANCE_LIVELINESS = 1.0  # the liveliest of several channels has this much more than a beam of the same steady sound
WORK_LIVELINESS = 4.0  # no steady motor has this much
WORK_SWING = 1.1  # nine pumps in ten have less `own_swing`, and most work has more
HIDING_M = 10.0  # a source that is further from the cable may hide another
CLOSE_M = 6.0  # what is left of a far source, once it has been taken out, seldom seems this near


@dataclass(frozen=True, eq=False)
class Opinion:
    """`scores` are for each threat class and then for background. Either part is None if nothing can be said."""

    scores: np.ndarray | None = None
    fix: Fix | None = None


@dataclass(frozen=True, eq=False)
class Heard:
    """A snippet's `channels[channel, time]`, the liveliest first, and its `beam[time]` if it was located."""

    request: Request
    channels: np.ndarray
    beam: np.ndarray | None

    def traces(self, channels: int) -> np.ndarray:
        """The beam, and so many channels."""
        return self.channels[:channels] if self.beam is None else np.vstack([self.beam, self.channels[:channels]])


Classifier = Callable[[list[Heard]], np.ndarray | None]  # gives scores, [snippet, class]


@dataclass(frozen=True, eq=False)
class Analyst:
    """Without a `classifier` and its `spec`, it only locates. With `beams`, a located source's beam is heard too."""

    spec: ClipSpec | None = None
    classifier: Classifier | None = None
    beams: bool = False

    @classmethod
    def of(cls, model: Model) -> Analyst:
        if (second := model.second_stage_in_use) is None:
            return cls()
        return cls(second.spec, partial(_classify, second), model.advice.beams)

    @property
    def duration_s(self) -> float:
        return self.spec.window_s if self.spec else SNIPPET_S

    def opinions(self, snippets: Iterable[Snippet | None]) -> list[Opinion]:
        analysed = [self._analyse(snippet) if snippet else (None, None) for snippet in snippets]
        heard = {k: one for k, (_, one) in enumerate(analysed) if one}
        scores = self.classifier(list(heard.values())) if heard and self.classifier else None
        named = {} if scores is None else dict(zip(heard, scores, strict=True))
        return [Opinion(named.get(k), fix) for k, (fix, _) in enumerate(analysed)]

    def _analyse(self, snippet: Snippet) -> tuple[Fix | None, Heard | None]:
        request = snippet.request
        spec = self.spec if request.named else None
        spectra = Spectra.of(snippet, max(LOCATING_HZ[1], spec.rate_hz / 2 if spec else 0))
        if spectra is None:
            return None, None
        length = spec.length if spec else round(UNNAMED_RATE_HZ * self.duration_s)
        channels = liveliest(spectra, request.place_m, length)
        fix, steered = _own_source(spectra, request.place_m, channels[0]) if request.located else (None, None)
        return fix, Heard(request, channels, steered if self.beams else None) if spec else None


def _classify(second: ClipModel, heard: list[Heard]) -> np.ndarray:
    """The beam and the liveliest channel err in different ways, so both are heard."""
    return second.judge([one.traces(1) for one in heard])[0]


def _own_source(spectra: Spectra, place_m: float, trace: np.ndarray) -> tuple[Fix, np.ndarray] | tuple[None, None]:
    """The fix and the beam of the candidate that sounds like `trace`.

    A distant source is heard on more channels, and so hides work beside the cable. That is sought too, and goes first.
    """
    spacing_m = np.diff(spectra.positions_m).min(initial=np.inf)
    if spacing_m > WIDEST_SPACING_M:
        return None, None
    wavefront = Wavefront.of(spectra, place_m)
    fix = locate(wavefront, place_m)
    steered = _beam_if_own(spectra, wavefront, fix, place_m, trace) if fix else None
    if fix and steered is not None and fix.origin.offset_m <= HIDING_M:
        return replace(fix, is_doubtful=own_swing(spectra, fix.origin.place_m) < WORK_SWING), steered
    if spacing_m <= WIDEST_CLOSE_SPACING_M and (hidden := _hidden_work(spectra, place_m, trace)):
        return hidden
    return (None, None) if fix is None or steered is None else (fix, steered)


def _hidden_work(spectra: Spectra, place_m: float, trace: np.ndarray) -> tuple[Fix, np.ndarray] | None:
    """The fix and the beam of work beside the cable, if there is any once the strongest source is taken out."""
    wavefront = Wavefront.close_by(spectra, place_m)
    fix = locate(wavefront, place_m, CLOSE_M)
    if fix is None or fix.fit < CLOSE_CHANCE_FIT / np.sqrt(len(spectra.positions_m)):
        return None
    is_close = fix.origin.offset_m <= HIDING_M and offsets.of_one_fix(fix.likelihood) <= CLOSE_M
    if not is_close or own_swing(spectra, fix.origin.place_m) < WORK_SWING:
        return None
    steered = _beam_if_own(spectra, wavefront, fix, place_m, trace)
    return None if steered is None else (replace(fix, is_doubtful=True), steered)


def _beam_if_own(
    spectra: Spectra, wavefront: Wavefront, fix: Fix, place_m: float, trace: np.ndarray
) -> np.ndarray | None:
    """None if the fix is chance, or is of another source than the candidate at `place_m` that sounds like `trace`."""
    apart_m = abs(fix.origin.place_m - place_m)
    is_chance = fix.fit < CHANCE_FIT / np.sqrt(len(spectra.positions_m))
    if is_chance or apart_m > OWN_PLACE_M + OWN_PLACE_SHARE * fix.origin.offset_m:
        return None
    steered = beam(spectra, wavefront, fix.origin, len(trace))
    of_beam, of_channel = liveliness(np.stack([steered, trace]))
    least = OWN_LIVELINESS * of_channel
    if fix.origin.offset_m <= HIDING_M:  # its beam adds channels that hardly hear it, and so is the duller
        least = min(least, WORK_LIVELINESS)
    if apart_m > OWN_PLACE_M:
        least = max(least, DISPLACED_LIVELINESS * of_channel - CHANCE_LIVELINESS)
    return steered if of_beam >= least else None


def read_opinions(recording: Recording, model: Model, requests: Sequence[Request]) -> list[Opinion]:
    """For requests in time order, from the recording's files."""
    analyst = Analyst.of(model)
    return analyst.opinions(read_snippets(recording, requests, analyst.duration_s))

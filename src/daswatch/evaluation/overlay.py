"""One simulated threat, laid over a copy of a fibre's own samples and given to a detector of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

import numpy as np

from daswatch.detection.detector import Detector
from daswatch.detection.tracking import Sensitivity
from daswatch.errors import NotExaminedError
from daswatch.models.model import Model
from daswatch.simulation.scene import add_threats
from daswatch.simulation.threats import Threat
from daswatch.training.scoring.event_scores import score_events
from daswatch.types import Block, Event

# The reference threats, and how fast each goes along the cable.
SPEEDS_M_S = {"footsteps": 1.2, "digging": 0.0, "machinery": 0.0}
LEAD_S = 16.0  # for the detector to learn the background
LASTING_S = 30.0
TRIAL_S = LEAD_S + LASTING_S + 2
REACH_M = 150.0  # of fibre on each side, which is all that the network and the second stage look at
STEP_S = 4.0  # of samples at a time, so that a monitor's own detectors never wait long for their turn
EARLY_S = 5.0  # an event that began longer than this before the threat is of something else


@dataclass(frozen=True)
class Trial:
    """A threat of `strength_db` over the fibre's quiet, whose track has its middle at `place_m`.

    The `seed` draws its sound, its distance from the cable and its soil.
    """

    label: str
    place_m: float
    strength_db: float
    seed: int

    @property
    def threat(self) -> Threat:
        speed_m_s = SPEEDS_M_S[self.label] * (-1) ** self.seed
        first_m = self.place_m - speed_m_s * LASTING_S / 2
        return Threat(self.label, LEAD_S, LEAD_S + LASTING_S, first_m, self.strength_db, speed_m_s)


@dataclass(frozen=True)
class Listener:
    """How the fibre is listened to. `alarms` says whether the site's rules let an event alarm."""

    model: Model
    sensitivity: Sensitivity = ()
    alarms: Callable[[Event], bool] = lambda event: True
    turn: AbstractContextManager[object] = nullcontext()  # noqa: RUF009


def is_found(trial: Trial, background: Block, quiet_db: float, listener: Listener) -> bool:
    """`background` is `TRIAL_S` of samples around the trial's place, and is left as it is."""
    threat = trial.threat
    block = add_threats(background, [threat], trial.seed, 10 ** (quiet_db / 20))
    events = [event for event in _events(_as_recorded(block, background), listener) if listener.alarms(event)]
    label = threat.as_label(block.start, TRIAL_S)
    fresh = [event for event in events if (label.start - event.start).total_seconds() < EARLY_S]
    return score_events(fresh, [label], {*listener.model.threats, trial.label}, 0).found > 0


def _as_recorded(block: Block, background: Block) -> Block:
    """A dead channel hears no threat, and whole numbers clip. Their kernels are compiled already, too."""
    samples = block.samples
    is_dead = (background.samples == background.samples[0]).all(axis=0)
    samples[:, is_dead] = background.samples[:, is_dead]
    if np.issubdtype(kind := background.samples.dtype, np.integer):
        samples = samples.round().clip(np.iinfo(kind).min, np.iinfo(kind).max - 1).astype(kind)
    return replace(block, samples=samples)


def _events(block: Block, listener: Listener) -> Sequence[Event]:
    detector = Detector(listener.model, sensitivity=listener.sensitivity, device="cpu")
    step = round(STEP_S * block.rate_hz) if not isinstance(listener.turn, nullcontext) else len(block.samples)
    events = []
    try:
        for first in range(0, len(block.samples), step):
            with listener.turn:
                events += detector.push(block.cut(first, first + step))
        with listener.turn:
            return events + detector.flush()
    except NotExaminedError:
        return []

"""What labels should teach.

A label says when a threat was there. A lesson says when it could have been known: two knocks are no threat, even if
they turn out to be the start of a dig, and nothing can be asked of the network while a lorry drowns a walker.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta

import numpy as np

from daswatch.datasets.targets import KNOCK, UNSURE
from daswatch.models.model import Model
from daswatch.simulation.audibility import FRAME_S, Audibility, AudibilityMeter
from daswatch.simulation.scene import Scene
from daswatch.simulation.threats import StagedThreat, track_label
from daswatch.types import STRIKE, THREATS, Label

STEP_S = 0.2
INNOCENT_BLOWS = 2
# Spans around the moment that a score speaks of. The network surely hears the first, and nothing past the second.
SURELY_HEARD_S = (-12.0, 0.6)
PERHAPS_HEARD_S = (-15.0, 1.4)
ONSET_S = 3.0  # a sound with no blows must be heard for this long to differ from a passing swell
AUDIBLE_DB = 2.0  # over all else in one band; a steady cadence can be found even so
CLEAR_STRIKE_DB = 7.0  # a single strike needs more
UNPLACED_M = 80.0
AFTERMATH_S = 1.0  # a threat that has stopped cannot at once be told from one that pauses
STRIKE_S = (-0.3, 0.9)  # around a strike, when it should be reported
KNOCK_S = (-1.2, 2.6)  # around a strike or a knock, when it may be: this takes in its bounce and the falling soil
TWO_STRIKES = timedelta(seconds=6)  # at the usual pace of a dig


def site_lessons(labels: Sequence[Label], model: Model) -> list[Label]:
    """A site's labels do not time each strike, so the start of every long dig is left `UNSURE`."""
    taught = []
    for label in labels:
        if model.strikes and label.label == model.strikes.label and label.end - label.start > 3 * TWO_STRIKES:
            evident = label.start + TWO_STRIKES
            taught += [replace(label.during(label.start, evident), label=UNSURE), label.during(evident, label.end)]
        else:
            taught.append(label)
    return taught


def scene_lessons(meter: AudibilityMeter) -> list[Label]:
    """Labels for `draw_targets`, in place of those of the scene that has passed through `meter`."""
    scene = meter.scene
    taught = [label for label in scene.labels if label.label not in THREATS]
    for staged in scene.staged:
        audibility = meter.measure(staged)
        taught += _threat_lessons(scene, staged, audibility)
        if staged.threat.label == "digging":
            place_m = staged.threat.position_m
            clear_s = staged.blows_s[audibility.of_blows(staged.blows_s) >= CLEAR_STRIKE_DB]
            taught += [_around(scene, STRIKE, time_s, STRIKE_S, place_m) for time_s in clear_s]
            taught += [_around(scene, KNOCK, time_s, KNOCK_S, place_m) for time_s in staged.blows_s]
        else:  # a step or a bucket's thump may well pass for a strike
            taught.append(replace(staged.threat.as_label(scene.start, scene.duration_s), label=KNOCK))
    for stray in scene.strays:  # one knock sounds like one strike, and only counting them tells
        taught += [_around(scene, KNOCK, time_s, KNOCK_S, stray.source.positions_m[0]) for time_s in stray.knocks_s]
    return taught


def _around(scene: Scene, name: str, time_s: float, span_s: tuple[float, float], place_m: float) -> Label:
    return track_label(name, scene.start, np.add(time_s, span_s), np.full(2, place_m))


def _threat_lessons(scene: Scene, staged: StagedThreat, audibility: Audibility) -> Iterator[Label]:
    """Its class while it is evident, `UNSURE` while it may be, and nothing while it is at most two knocks."""
    threat = staged.threat
    first_s = max(threat.start_s, 0)
    times_s = np.arange(first_s - AFTERMATH_S, threat.end_s + AFTERMATH_S, STEP_S)
    if needed := threat.kind.telling_blows:
        blows_s = staged.blows_s[staged.blows_s >= 0]
        audible_s = blows_s[audibility.of_blows(blows_s) >= AUDIBLE_DB]
        evident = _count(audible_s, times_s, SURELY_HEARD_S) >= needed
        possible = _count(blows_s, times_s, PERHAPS_HEARD_S) > INNOCENT_BLOWS
    else:
        audible_s = audibility.times_s[audibility.ratio_db >= AUDIBLE_DB]
        evident = _count(audible_s, times_s, SURELY_HEARD_S) * FRAME_S >= ONSET_S
        possible = np.ones(len(times_s), bool)
    evident &= times_s < threat.end_s
    width_m = threat.as_label(scene.start, scene.duration_s).width_m
    marks = [(threat.label, evident, width_m), (UNSURE, possible & ~evident, width_m)]
    if width_m:  # a machine shakes so much fibre that it cannot be placed closely
        marks.append((UNSURE, possible, UNPLACED_M))
    for name, holds, wide_m in marks:
        for first, stop in np.flatnonzero(np.diff(holds, prepend=False, append=False)).reshape(-1, 2):
            span_s = np.array([times_s[first], times_s[stop - 1] + STEP_S])
            span_m = threat.position_m + threat.speed_m_s * (span_s - threat.start_s)
            yield replace(track_label(name, scene.start, span_s, span_m), width_m=wide_m)


def _count(blows_s: np.ndarray, times_s: np.ndarray, span_s: tuple[float, float]) -> np.ndarray:
    """How many blows lie in the span around each time."""
    return np.searchsorted(blows_s, times_s + span_s[1]) - np.searchsorted(blows_s, times_s + span_s[0])

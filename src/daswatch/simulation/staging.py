"""Threats and cuts that a user stages by hand, written as `digging,at=1200,start=20,offset=5`."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from daswatch.errors import UsageError
from daswatch.simulation.activities import ACTIVITIES, usual_activity
from daswatch.simulation.threats import Threat
from daswatch.types import THREATS, Layout

CUT = "cut"
NUMBER_KEYS = {
    "at": "position_m",
    "kp": "kp",
    "start": "start_s",
    "duration": "duration_s",
    "offset": "offset_m",
    "strength": "strength_db",
    "speed": "speed_m_s",
}
# Each is far wider than any real case, and keeps the simulator's arrays small.
LIMITS = {"start": (0, 1e6), "duration": (1, 3600), "offset": (0.1, 200), "strength": (-20, 80), "speed": (-30, 30)}


@dataclass(frozen=True)
class Staging:
    """`what` is a class, an activity or a cut. The place is `position_m` of `fibre`, or the kilometre post `kp`.

    By default it starts once the detector has learnt the background, and is clear but not loud.
    """

    what: str
    position_m: float | None = None
    kp: float | None = None
    fibre: str | None = None
    start_s: float = 15.0
    duration_s: float = 30.0
    offset_m: float | None = None
    strength_db: float = 20.0
    speed_m_s: float | None = None

    @classmethod
    def parse(cls, text: str) -> Staging:
        what, *pairs = (part.strip() for part in text.split(","))
        known = dict.fromkeys((*THREATS, *ACTIVITIES, CUT))
        if what.lower() not in known:
            raise UsageError(f"--stage {text}: must begin with one of {', '.join(known)}")
        staging = cls(what.lower())
        for pair in pairs:
            key, _, value = (part.strip() for part in pair.partition("="))
            if key == "fibre":
                staging = replace(staging, fibre=value)
            else:
                number = _number(text, key, value)
                staging = replace(staging, **{NUMBER_KEYS[key]: number})  # type: ignore[arg-type]
        if (staging.position_m is None) == (staging.kp is None):
            raise UsageError(f"--stage {text}: needs one place, as at=METRES or as kp=KILOMETRES")
        return staging

    @property
    def pace_m_s(self) -> float:
        """Along the fibre; by default, the middle of the activity's range."""
        kind = ACTIVITIES.get(self.what) or usual_activity(self.what, 0)
        return sum(kind.speed_m_s) / 2 if self.speed_m_s is None else self.speed_m_s

    def check_within(self, layout: Layout, duration_s: float) -> float:
        """Its place in metres."""
        if self.position_m is None or self.fibre is not None:
            raise UsageError("--stage takes kp and fibre only with --site")
        if not layout.first_channel_m <= self.position_m <= layout.last_channel_m + layout.spacing_m:
            raise UsageError(
                f"--stage: {self.position_m:g} m is off the fibre, which ends at {layout.last_channel_m:g} m"
            )
        if self.start_s > duration_s - 1:
            raise UsageError(f"--stage: a start at {self.start_s:g} s is past the recording; raise --duration")
        return self.position_m

    def as_threat(self, layout: Layout, duration_s: float) -> Threat:
        position_m = self.check_within(layout, duration_s)
        kind = ACTIVITIES.get(self.what) or usual_activity(self.what, 0)
        if layout.rate_hz < kind.least_rate_hz:
            raise UsageError(f"--stage: {self.what} needs a --rate of {kind.least_rate_hz:g} Hz or more")
        return Threat(
            kind.label,
            self.start_s,
            min(self.start_s + self.duration_s, duration_s),
            position_m,
            self.strength_db,
            self.pace_m_s,
            self.what if self.what in ACTIVITIES else None,
            self.offset_m,
        )


def _number(text: str, key: str, value: str) -> float:
    if key not in NUMBER_KEYS:
        raise UsageError(f"--stage {text}: has no key {key!r}; it has {', '.join(NUMBER_KEYS)} and fibre")
    try:
        number = float(value)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise UsageError(f"--stage {text}: {key} must be a plain number, with a point for decimals")
    low, high = LIMITS.get(key, (-math.inf, math.inf))
    if not low <= number <= high:
        raise UsageError(f"--stage {text}: {key} must be from {low:g} to {high:g}")
    return number

"""One alarm for what is heard twice, by two fibres in one trench or by two passes of one fibre.

The alarm belongs to the pass that heard it first. An event on another pass is its *echo*, which can make it more
severe, and keeps it going when its own pass hears no more.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np

from daswatch.alarms.alarm import Alarm
from daswatch.alarms.life_cycle import Happening, Response
from daswatch.alarms.tracker import PASSING, PAUSE, RESUME, SAME_PLACE_M, SAME_SPOT_M, AlarmTracker, is_nearer
from daswatch.site.ground import SAME_TRENCH_M, are_two_passes
from daswatch.types import DATA_LOSS, Event

LONGEST_LAG = timedelta(minutes=5)  # of one fibre behind another; an alarm that is older has stopped being followed
TOGETHER = timedelta(seconds=20)  # two passes that hear one thing begin to within this time
SAME_GROUND_M = 15.0  # between two routes; it allows for two surveys of one trench


@dataclass
class Echo:
    """An event of the tracker `heard_by` that belongs to an alarm of the tracker `home`.

    Attributes:
        place_m: Where it is on its own fibre.
        shift_m: How far along the alarm's fibre the two passes disagree, through errors of the survey.
        furthest_m: Its greatest distance from its own cable, since it last asked for a person.
    """

    heard_by: AlarmTracker
    home: AlarmTracker
    alarm_id: str
    place_m: float
    shift_m: float = 0.0
    furthest_m: float = 0.0
    is_active: bool = True


@dataclass(frozen=True)
class Sighting:
    """An event as an alarm's fibre would have it, and how far apart on the ground the two are.

    `aside_m` is how far apart the two cables are there.
    """

    home: AlarmTracker
    alarm: Alarm
    apart_m: float
    aside_m: float
    shift_m: float
    end_position_m: float


class Echoes:
    """All the trackers of a site share one. `joined` has the echoes by their events' ids."""

    def __init__(self) -> None:
        self.trackers: list[AlarmTracker] = []
        self.joined: dict[str, Echo] = {}

    def add(self, tracker: AlarmTracker) -> None:
        if tracker not in self.trackers:
            self.trackers.append(tracker)
        tracker.echoes = self

    def remove(self, tracker: AlarmTracker) -> None:
        """Its fibre has left the site, so what the others hear there raises alarms of their own."""
        self.trackers = [one for one in self.trackers if one is not tracker]
        self.joined = {id: echo for id, echo in self.joined.items() if tracker not in (echo.home, echo.heard_by)}

    def alarm_of(self, event_id: str) -> str | None:
        echo = self.joined.get(event_id)
        return echo.alarm_id if echo else None

    def keeps_going(self, alarm: Alarm) -> bool:
        echoes = [self.joined[id] for id in alarm.echoes if id in self.joined]
        return any(echo.is_active and not echo.heard_by.faults([DATA_LOSS]) for echo in echoes)

    def takes(self, tracker: AlarmTracker, event: Event) -> bool:
        """Whether an event that has no alarm of its own is an echo. If so, its alarm has now heard of it."""
        if works := tracker.rules.works_over(event, tracker.doubt):
            if (echo := self.joined.get(event.id)) and (alarm := echo.home.alarms.get(echo.alarm_id)):
                echo.is_active = False
                echo.home.end_if_unheard(alarm, works.title)
            return echo is not None
        sighting = self._still_joined(tracker, event) or self._join(tracker, event)
        if sighting is None:
            return False
        self._follow(self.joined[event.id], sighting, event)
        return True

    def note_active(self, tracker: AlarmTracker, active: Collection[str]) -> None:
        """These are a tracker's open events. An alarm that only an echo kept going ends with it."""
        for id, echo in list(self.joined.items()):
            if (alarm := echo.home.alarms.get(echo.alarm_id)) is None:
                del self.joined[id]
            elif echo.heard_by is tracker and echo.is_active and id not in active:
                echo.is_active = False
                echo.home.end_if_unheard(alarm)

    def _still_joined(self, tracker: AlarmTracker, event: Event) -> Sighting | None:
        """An echo that has gone its own way is let go, and then raises an alarm of its own."""
        if (echo := self.joined.get(event.id)) is None:
            return None
        alarm = echo.home.alarms.get(echo.alarm_id)
        sighting = alarm and _sighting(tracker, event, echo.home, alarm)
        if sighting and sighting.apart_m <= SAME_PLACE_M + abs(echo.shift_m) and not _is_news(event, sighting.alarm):
            return sighting
        del self.joined[event.id]
        return None

    def _join(self, tracker: AlarmTracker, event: Event) -> Sighting | None:
        if not tracker.rules.judge(event, tracker.doubt).severity:
            return None
        candidates = self._candidates(tracker, event)
        best = min(candidates, key=lambda one: (one.alarm.label != event.label, one.apart_m), default=None)
        if best is None:
            return None
        self.joined[event.id] = Echo(tracker, best.home, best.alarm.id, event.end_position_m, best.shift_m)
        return replace(best, alarm=best.home.note_echo(best.alarm, event.id))

    def _candidates(self, tracker: AlarmTracker, event: Event) -> Iterator[Sighting]:
        for home in self.trackers:
            for alarm in home.alarms.values():
                if alarm.is_fault or not _is_in_time(event, alarm) or _is_news(event, alarm):
                    continue
                if (sighting := _sighting(tracker, event, home, alarm)) is None:
                    continue
                reach_m = _reach_m(event, alarm)
                is_other_pass = home is not tracker or are_two_passes(_apart_on_fibre_m(event, alarm), sighting.apart_m)
                if sighting.apart_m <= reach_m and is_other_pass and not self._has_an_echo(alarm, tracker, event):
                    yield sighting

    def _has_an_echo(self, alarm: Alarm, tracker: AlarmTracker, event: Event) -> bool:
        """Two events that one pass tells apart are two things."""
        echoes = [self.joined[id] for id in alarm.echoes if id in self.joined]
        apart_m = [
            abs(one.place_m - event.end_position_m) for one in echoes if one.is_active and one.heard_by is tracker
        ]
        return any(SAME_SPOT_M < one_m <= 2 * SAME_PLACE_M for one_m in apart_m)

    def _follow(self, echo: Echo, sighting: Sighting, event: Event) -> None:
        home = echo.home
        alarm = sighting.alarm
        echo.place_m = event.end_position_m
        echo.is_active = True
        has_come_nearer = is_nearer(event.offset_m, echo.furthest_m) and sighting.aside_m > SAME_TRENCH_M
        echo.furthest_m = max(event.offset_m or 0, 0 if has_come_nearer else echo.furthest_m)
        if event.offset_m is None and sighting.aside_m <= SAME_TRENCH_M:
            event = replace(event, offset_m=alarm.offset_m)
        ruling = echo.heard_by.rules.judge(event, echo.heard_by.doubt)
        place_m = round(sighting.end_position_m + echo.shift_m, 1)
        translated = replace(event, position_m=place_m, end_position_m=place_m, loudest_m=None)
        is_heard_at_home = home.is_heard(alarm) and not home.faults([DATA_LOSS])
        if not alarm.ongoing and event.end - alarm.end > PAUSE:
            home.tell(home.updated(alarm, translated, ruling), Happening.REOPENED)
        elif alarm.ongoing and not is_heard_at_home:
            home.follow(alarm, translated, ruling)
        else:
            home.raise_to(alarm, ruling, has_come_nearer)


def _is_in_time(event: Event, alarm: Alarm) -> bool:
    """A dismissed alarm takes in only what was heard at the same time as itself."""
    if alarm.life.is_closed:
        return event.start <= alarm.end and alarm.start <= event.end
    patience = LONGEST_LAG if alarm.ongoing else RESUME
    return event.start - alarm.end <= patience and alarm.start - event.end <= RESUME


def _reach_m(event: Event, alarm: Alarm) -> float:
    """How near an event must be to join. Under 0, it is something else wherever it is.

    Two passes may name one thing differently, but then they must agree well on its place and its start.
    """
    is_later = event.start - alarm.start > TOGETHER and event.id not in alarm.echoes
    if alarm.label != event.label:
        return -1 if is_later else SAME_SPOT_M
    is_answered = alarm.life.response is not Response.NONE
    return SAME_SPOT_M if alarm.life.is_closed or (is_answered and is_later and alarm.ongoing) else SAME_PLACE_M


def _is_news(event: Event, alarm: Alarm) -> bool:
    """Whether it is work where the alarm says that someone is passing. A first name is often mended within seconds."""
    is_worse = alarm.label in PASSING and event.label not in PASSING
    return is_worse and (alarm.life.response is not Response.NONE or event.end - event.opened > PAUSE)


def _last_shared_time(event: Event, alarm: Alarm) -> datetime:
    return min(event.end, alarm.end)


def _alarm_place_m(alarm: Alarm, time: datetime) -> float:
    times_s = [alarm.start.timestamp(), alarm.end.timestamp()]
    return float(np.interp(time.timestamp(), times_s, [alarm.position_m or 0, alarm.end_position_m or 0]))


def _apart_on_fibre_m(event: Event, alarm: Alarm) -> float:
    time = _last_shared_time(event, alarm)
    return float(event.position_at(time.timestamp())) - _alarm_place_m(alarm, time)


def _sighting(tracker: AlarmTracker, event: Event, home: AlarmTracker, alarm: Alarm) -> Sighting | None:
    """One fibre's files may come after the other's, so the two are compared at the last time that both have."""
    theirs = tracker.rules.route
    ours = home.rules.route
    time = _last_shared_time(event, alarm)
    event_m = float(event.position_at(time.timestamp()))
    alarm_m = _alarm_place_m(alarm, time)
    if not (theirs and ours and theirs.reaches(event_m) and ours.reaches(alarm_m)):
        return None
    then, now = theirs.points_m(np.array([event_m, event.end_position_m]))
    apart_m = float(np.linalg.norm(then - ours.points_m(np.array([alarm_m]))[0]))
    if apart_m > 2 * SAME_PLACE_M:
        return None
    travelled_m = abs(event.end_position_m - event_m)
    now_m, aside_m = ours.nearest_m(now, alarm_m, travelled_m + 2 * SAME_PLACE_M)
    shift_m = alarm_m - ours.nearest_m(then, alarm_m, 2 * SAME_PLACE_M)[0]
    return Sighting(home, alarm, max(apart_m, aside_m), aside_m, shift_m, now_m) if aside_m <= SAME_GROUND_M else None

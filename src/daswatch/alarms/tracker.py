"""Keeping one alarm for each thing that happens on a fibre, from its first event until it has ended."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from daswatch import wording
from daswatch.alarms.alarm import Alarm, Change
from daswatch.alarms.faults import Fault
from daswatch.alarms.life_cycle import Happening, Response
from daswatch.cover.findings import overlap_m
from daswatch.site.rules import NO_DOUBT, Rules, Ruling
from daswatch.types import SEVERITIES, VEHICLE, Event, Severity, iso

if TYPE_CHECKING:
    from daswatch.alarms.echoes import Echoes

RESUME = timedelta(seconds=90)  # work that starts again this soon, in the same place, is the same alarm
FORGET = timedelta(minutes=10)
SAME_PLACE_M = 30.0
SAME_SPOT_M = 12.0  # work that has moved further than this is not what the operator saw
AT_ONCE = timedelta(seconds=2)  # work that is heard for this long beside other work is not that work
MOVED_M = 15.0
DEGREE_M = 111_000.0  # of latitude; one of longitude is less
MOVED_AFTER = timedelta(seconds=4)
# A source has come markedly nearer, by more than an offset's own error, at this share of its distance and these metres.
NEARER_SHARE = 0.55
NEARER_M = 5.0
NEW_OFFSET_SHARE = 0.3  # a change of this share and these metres is worth a revision
NEW_OFFSET_M = 3.0
GROWN_M = 25.0  # a fault that hides this much more fibre has got worse
MOST_EVENTS = 200  # of an alarm's, the latest are remembered
# After a longer silence, work has begun afresh. A passing lorry hides a machine for longer than it hides blows.
PAUSE = timedelta(seconds=10)
MACHINE_PAUSE = timedelta(seconds=25)
CLOSED_HAMMERING_PAUSE = timedelta(seconds=5)  # even blows stop plainly, and nobody is watching these
OWN_PAUSES = 1.5  # and a slow dig has not begun afresh at every stroke: this many of its longest pause so far
MACHINES = ("machinery", "unknown")
PASSING = ("footsteps", VEHICLE)  # one who is found to be working is worse than these


class AlarmTracker:
    """Each new revision of an alarm goes to `on_change`.

    Attributes:
        alarms: Those that are going on or ended lately, by id, with small changes that have not been told yet.
        owners: The id of each event's alarm.
        doubt: How far the machine's clock is ahead of the data's, when one of them must be wrong.
        echoes: Joins its events to the alarms of other passes over the same ground.
    """

    def __init__(
        self,
        rules: Rules,
        model: str,
        on_change: Callable[[Change], None],
        alarms: Iterable[Alarm] = (),
        is_stored: Callable[[str], bool] = lambda id: False,
    ) -> None:
        """`is_stored` says whether an alarm of some id has been raised before."""
        self.rules = rules
        self.model = model
        self.on_change = on_change
        self.is_stored = is_stored
        self.alarms: dict[str, Alarm] = {}
        self.told: dict[str, Alarm] = {}  # each one's last revision
        self.owners: dict[str, str] = {}
        self.longest_pauses: dict[str, timedelta] = {}
        self.seen_at_m: dict[str, float | None] = {}  # where each was when a person last responded
        self.excused: set[str] = set()  # the open events that have alarmed, and are now under works
        self.doubt = NO_DOUBT
        self.echoes: Echoes | None = None
        self.active: Collection[str] = ()  # the ids of the open events
        self.adopt(alarms)
        self.active = set(self.owners)

    def adopt(self, alarms: Iterable[Alarm]) -> None:
        """Take on alarms from the store. One that was raised again in ignorance of it goes on from its revision."""
        for alarm in alarms:
            held = self.alarms.get(alarm.id)
            if held is None:
                self.alarms[alarm.id] = self.told[alarm.id] = alarm
                self.owners |= dict.fromkeys(alarm.events, alarm.id)
            elif held.revision <= alarm.revision:
                happening = Happening.CONTINUED if held.ongoing else Happening.ENDED
                self.tell(replace(held, revision=alarm.revision), happening)

    def hear(self, active: Sequence[Event], finished: Sequence[Event]) -> None:
        """Take the events that are open now, and those that have just ended."""
        for event in self._at_their_nearest([*finished, *active]):
            ruling = self.rules.judge(event, self.doubt)
            if event.id not in self.owners:
                self._meet(event, ruling)
                continue
            alarm = self.alarms[self.owners[event.id]]
            if works := self.rules.works_over(event, self.doubt):
                self._excuse(alarm, event, works.title)
                continue
            self.excused.discard(event.id)
            if alarm.ongoing:
                self.follow(alarm, event, ruling)
            elif event.end > alarm.end:  # it was ended for want of news, as across a restart, or its works have ended
                self.tell(self.updated(alarm, event, ruling), Happening.REOPENED)

    def end_all_but(self, active: Collection[str], now: datetime | None = None) -> None:
        """End the alarms that have none of these events, and forget those that ended long ago."""
        self.active = active
        self.excused &= set(active)
        if self.echoes:
            self.echoes.note_active(self, active)
        for alarm in list(self.alarms.values()):
            if alarm.ongoing:
                self.end_if_unheard(alarm)
            elif now and abs(now - alarm.end) > FORGET and not any(id in active for id in alarm.events):
                self._forget(alarm)

    def is_heard(self, alarm: Alarm) -> bool:
        """Whether an event of this fibre keeps an alarm going."""
        return any(id in self.active and id not in self.excused for id in alarm.events)

    def end_if_unheard(self, alarm: Alarm, note: str = "") -> None:
        is_echoed = self.echoes is not None and self.echoes.keeps_going(alarm)
        if alarm.ongoing and not (alarm.is_fault or self.is_heard(alarm) or is_echoed):
            self.tell(alarm, Happening.ENDED, note=note)

    def alarm_of(self, event_id: str) -> str | None:
        return self.owners.get(event_id) or (self.echoes.alarm_of(event_id) if self.echoes else None)

    def note_echo(self, alarm: Alarm, event_id: str) -> Alarm:
        if event_id not in alarm.echoes:
            alarm = self.alarms[alarm.id] = replace(alarm, echoes=[*alarm.echoes[-MOST_EVENTS:], event_id])
        return alarm

    def raise_to(self, alarm: Alarm, ruling: Ruling, has_come_nearer: bool) -> None:
        """Give an alarm the zone and the severity of a ruling, if those are worse than its own."""
        raised = alarm.in_zones(ruling.zones, list(dict.fromkeys([*alarm.present_zones, *ruling.present_zones])))
        if ruling.severity and ruling.weight > Ruling(alarm.zone, alarm.severity).weight:
            raised = replace(raised, zone=ruling.zone or alarm.zone, severity=ruling.severity)
        if _is_worse(raised, alarm) or (has_come_nearer and alarm.ongoing):
            self.tell(raised, Happening.ESCALATED)
        elif alarm.ongoing:
            self._keep(raised)

    def set_faults(self, classes: Collection[str], faults: Iterable[Fault], who: str = "", note: str = "") -> None:
        """These are all the faults of `classes` that there are now; the others have cleared."""
        cleared = self.faults(classes)
        for fault in faults:
            if alarm := next((alarm for alarm in cleared if _is_of(alarm, fault)), None):
                cleared.remove(alarm)
                self._follow_fault(alarm, fault)
            else:
                self._open_fault(fault)
        for alarm in cleared:
            self.tell(alarm, Happening.ENDED, who, note)

    def faults(self, classes: Collection[str]) -> list[Alarm]:
        """Those that are going on."""
        return [alarm for alarm in self.alarms.values() if alarm.ongoing and alarm.label in classes]

    def tell(self, alarm: Alarm, happening: Happening, who: str = "", note: str = "") -> Alarm:
        now = datetime.now(UTC)
        alarm = alarm.after(happening, now)
        entered = self._entered_by(alarm)
        if (told := self.told.get(alarm.id)) and _has_a_new_offset(alarm, told):
            alarm = replace(alarm, earlier_offset_m=told.offset_m)
        self.alarms[alarm.id] = self.told[alarm.id] = alarm
        if who:
            self.seen_at_m[alarm.id] = alarm.end_position_m
        self.on_change(Change(alarm, happening.change, now, who, note, entered))
        return alarm

    def _entered_by(self, alarm: Alarm) -> list[str]:
        """The zones that it has come into since its last revision. One that it wavers in and out of counts once."""
        told = self.told.get(alarm.id)
        if told is None:
            return alarm.zones if alarm.revision <= 1 else []
        return [name for name in alarm.zones if name not in told.zones]

    def untold(self) -> list[Alarm]:
        """Those that have only lasted longer since their last revision."""
        return [alarm for alarm in self.alarms.values() if alarm is not self.told[alarm.id]]

    def _at_their_nearest(self, events: Sequence[Event]) -> Iterator[Event]:
        """Events that share an alarm all count as near to the cable as the nearest of them."""
        nearest_m: dict[str, float] = {}
        for event in events:
            if event.offset_m is not None:
                owner = self.owners.get(event.id, event.id)
                nearest_m[owner] = min(event.offset_m, nearest_m.get(owner, event.offset_m))
        for event in events:
            offset_m = nearest_m.get(self.owners.get(event.id, event.id))
            yield event if event.offset_m in (None, offset_m) else replace(event, offset_m=offset_m)

    def _excuse(self, alarm: Alarm, event: Event, title: str) -> None:
        """Works have begun where an alarm is going on. It opens again if its event outlasts them."""
        self.excused.add(event.id)
        self.end_if_unheard(alarm, title)

    def _meet(self, event: Event, ruling: Ruling) -> None:
        if self.echoes and self.echoes.takes(self, event):
            return
        if not ruling.severity or self.is_stored(event.id):
            return
        alarm = next((alarm for alarm in self.alarms.values() if self._is_resumed_by(alarm, event)), None)
        self.owners[event.id] = alarm.id if alarm else event.id
        if alarm is None:
            new = self._new(event.id, event.label, event.start, event.end, ruling.severity, ruling.zone)
            new = replace(new, model=event.model or self.model).in_zones(ruling.zones, ruling.present_zones)
            self.tell(replace(new, events=[event.id], **self._track(event, event.position_m)), Happening.OPENED)
            return
        joined = self.updated(replace(alarm, events=[*alarm.events[-MOST_EVENTS:], event.id]), event, ruling)
        if not alarm.ongoing or (alarm.life.response is not Response.NONE and not _is_seamless(alarm, event)):
            self.tell(joined, Happening.REOPENED)
        else:
            self.tell(joined, Happening.ESCALATED if _is_worse(joined, alarm) else Happening.CONTINUED)

    def _is_resumed_by(self, alarm: Alarm, event: Event) -> bool:
        """What an operator has closed takes in nothing but itself, heard twice, and so does work that goes on."""
        if alarm.corrected and alarm.model != self.model and alarm.ongoing and _is_seamless(alarm, event):
            return True  # a new model hears what an operator has named
        if alarm.label != event.label or event.label not in self.rules.threats:
            return False
        if alarm.life.is_closed or (alarm.ongoing and alarm.end - event.start > AT_ONCE and alarm.label not in PASSING):
            return alarm.ongoing and _is_seamless(alarm, event)
        in_time = event.start - alarm.end <= RESUME and alarm.start - event.end <= RESUME
        return in_time and _apart_m(alarm, event) <= SAME_PLACE_M

    def follow(self, alarm: Alarm, event: Event, ruling: Ruling) -> None:
        """Bring an alarm that is going on up to date with its event."""
        updated = self.updated(alarm, event, ruling)
        has_paused = self._note_pause(alarm, updated.end - alarm.end)
        answered = alarm.life.response is not Response.NONE
        has_set_to_work = alarm.label in PASSING and updated.label not in PASSING
        if _is_worse(updated, alarm) or (answered and has_set_to_work):
            self.tell(updated, Happening.ESCALATED)
        elif answered and (has_paused or self._has_changed_spot(updated)):
            self.tell(updated, Happening.REOPENED)
        else:
            self._keep(updated)

    def _note_pause(self, alarm: Alarm, pause: timedelta) -> bool:
        """Whether a pause is longer than those that belong to this activity."""
        longest = self.longest_pauses.get(alarm.id, timedelta())
        least = MACHINE_PAUSE if alarm.label in MACHINES else PAUSE
        if pause < least * OWN_PAUSES:  # a longer one is a break, and no measure of its pace
            self.longest_pauses[alarm.id] = max(longest, pause)
        if alarm.label == "hammering" and alarm.life.is_closed:
            least = CLOSED_HAMMERING_PAUSE
        return pause > max(least, OWN_PAUSES * longest)

    def _has_changed_spot(self, alarm: Alarm) -> bool:
        """Digging and hammering do not travel, so in another spot they are other work."""
        seen_m = self.seen_at_m.setdefault(alarm.id, alarm.end_position_m)
        if alarm.label in (*PASSING, *MACHINES) or seen_m is None or alarm.end_position_m is None:
            return False
        return abs(alarm.end_position_m - seen_m) > SAME_SPOT_M

    def updated(self, alarm: Alarm, event: Event, ruling: Ruling) -> Alarm:
        if ruling.severity and SEVERITIES.index(ruling.severity) >= SEVERITIES.index(alarm.severity):
            is_latest = event.end >= alarm.end or ruling.severity != alarm.severity
            alarm = replace(alarm, zone=(ruling.zone if is_latest else None) or alarm.zone, severity=ruling.severity)
        alarm = alarm.in_zones(ruling.zones, alarm.present_zones if event.end < alarm.end else ruling.present_zones)
        if event.end < alarm.end:
            return alarm
        if ruling.severity and self._was_presumed_inside(alarm, event):
            alarm = replace(alarm, zone=ruling.zone or alarm.zone, severity=ruling.severity)
        first_m = event.position_m if event.id == alarm.events[0] else alarm.position_m
        label = alarm.label if alarm.corrected else event.label
        if event.offset_m is not None:
            alarm = replace(alarm, furthest_m=max(event.offset_m, alarm.furthest_m or 0))
        return replace(alarm, label=label, end=event.end, **self._track(event, first_m))

    def _was_presumed_inside(self, alarm: Alarm, event: Event) -> bool:
        """Severity never falls, but for work that is at last found to lie outside a corridor."""
        if alarm.furthest_m is not None or event.offset_m is None or alarm.events != [event.id]:
            return False
        return self.rules.judge(replace(event, offset_m=None), self.doubt).severity == alarm.severity

    def _keep(self, alarm: Alarm) -> None:
        """Small changes wait for the next revision."""
        told = self.told[alarm.id]
        moved_m = abs((alarm.end_position_m or 0) - (told.end_position_m or 0))
        if alarm.is_fault:
            moved_m = max(moved_m, abs((alarm.position_m or 0) - (told.position_m or 0)))
        if alarm.label != told.label:
            self.tell(alarm, Happening.RENAMED)
        elif (
            _has_a_new_offset(alarm, told)
            or alarm.severity != told.severity
            or alarm.zones != told.zones
            or _has_been_resurveyed(alarm, told)
            or ((moved_m >= MOVED_M or alarm.zone != told.zone) and alarm.end - told.end >= MOVED_AFTER)
        ):
            self.tell(alarm, Happening.MOVED)
        else:
            self.alarms[alarm.id] = alarm

    def _open_fault(self, fault: Fault) -> None:
        id = _hashed(f"{fault.label} {iso(fault.since)} {fault.from_m} {self.rules.fibre.name}")
        while id in self.alarms or self.is_stored(id):  # it has cleared and come back, with no data in between
            id = _hashed(id)
        zone = self.rules.zone_at(fault.from_m)
        new = self._new(id, fault.label, fault.since, max(fault.since, fault.until), fault.severity, zone)
        self.tell(self._as_of(new, fault), Happening.OPENED)

    def _as_of(self, alarm: Alarm, fault: Fault) -> Alarm:
        place = self.rules.placed(fault.from_m, fault.to_m)
        zones = self.rules.zones_between(fault.from_m, fault.to_m)
        return replace(alarm.in_zones(zones, zones), cause=fault.cause, detail=wording.encodable(fault.detail), **place)

    def _follow_fault(self, alarm: Alarm, fault: Fault) -> None:
        end = fault.until if fault.until >= alarm.start else alarm.end
        updated = self._as_of(replace(alarm, end=end), fault)
        grown_m = _length_m(updated) - _length_m(self.told[alarm.id])
        if alarm.life.response is not Response.NONE and grown_m >= GROWN_M:
            self.tell(updated, Happening.ESCALATED)
        else:
            self._keep(updated)

    def _new(self, id: str, label: str, start: datetime, end: datetime, severity: Severity, zone: str | None) -> Alarm:
        site = self.rules.site.name
        return Alarm(
            id=id, label=label, start=start, end=end, severity=severity, zone=zone, site=site, model=self.model
        )

    def _track(self, event: Event, first_m: float | None) -> dict[str, Any]:
        scores = {"score": event.score, "first_stage": event.first_stage, "second_stage": event.second_stage}
        across = {"width_m": event.width_m, "offset_m": event.offset_m}
        return self.rules.placed(first_m, event.end_position_m) | scores | across

    def _forget(self, alarm: Alarm) -> None:
        for known in (self.alarms, self.told, self.longest_pauses, self.seen_at_m):
            known.pop(alarm.id, None)
        self.owners = {event: owner for event, owner in self.owners.items() if owner != alarm.id}


def _hashed(text: str) -> str:
    return hashlib.blake2s(text.encode(), digest_size=8).hexdigest()


def _is_worse(alarm: Alarm, before: Alarm) -> bool:
    """Whether it is more severe, or markedly nearer to the cable."""
    is_more_severe = SEVERITIES.index(alarm.severity) > SEVERITIES.index(before.severity)
    return is_more_severe or is_nearer(alarm.offset_m, before.furthest_m or 0)


def is_nearer(offset_m: float | None, furthest_m: float) -> bool:
    return offset_m is not None and offset_m <= min(NEARER_SHARE * furthest_m, furthest_m - NEARER_M)


def _has_been_resurveyed(alarm: Alarm, told: Alarm) -> bool:
    """Whether its start has moved much further on the map than on the fibre, as when the route is mended."""
    moved_m = abs((alarm.position_m or 0) - (told.position_m or 0))
    for name, unit_m in (("kp", 1000), ("latitude", DEGREE_M), ("longitude", DEGREE_M)):
        now = getattr(alarm, name)
        then = getattr(told, name)
        if (now is None) != (then is None) or abs((now or 0) - (then or 0)) * unit_m >= MOVED_M + 3 * moved_m:
            return True
    return False


def _has_a_new_offset(alarm: Alarm, told: Alarm) -> bool:
    if alarm.offset_m is None or told.offset_m is None:
        return alarm.offset_m is not None
    return abs(alarm.offset_m - told.offset_m) >= max(NEW_OFFSET_M, NEW_OFFSET_SHARE * told.offset_m)


def _apart_m(alarm: Alarm, event: Event) -> float:
    """When the alarm was last heard."""
    return abs(float(event.position_at(alarm.end.timestamp())) - (alarm.end_position_m or 0))


def _is_seamless(alarm: Alarm, event: Event) -> bool:
    """Whether an event is the alarm's own activity heard again, as by a new model or across a wide machine."""
    reach_m = SAME_PLACE_M if alarm.label in MACHINES else SAME_SPOT_M
    return event.start - alarm.end <= MOVED_AFTER and _apart_m(alarm, event) <= reach_m


def _length_m(alarm: Alarm) -> float:
    return (alarm.end_position_m or 0) - (alarm.position_m or 0)


def _is_of(alarm: Alarm, fault: Fault) -> bool:
    if alarm.label != fault.label:
        return False
    if alarm.position_m is None or fault.from_m is None:
        return alarm.cause in ("", fault.cause)
    ours = (alarm.position_m, alarm.end_position_m or alarm.position_m)
    return overlap_m(ours, (fault.from_m, fault.to_m or fault.from_m)) >= -SAME_PLACE_M

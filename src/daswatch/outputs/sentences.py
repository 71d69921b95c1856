"""A message as people read it: in sentences, in the site's time, and with where to go."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from daswatch import wording
from daswatch.alarms.alarm import Alarm, headline
from daswatch.io.time_zones import time_zone
from daswatch.outputs.sender import TEST, Surroundings
from daswatch.types import SEVERITIES, Json

MAP_LINK = "https://www.google.com/maps/search/?api=1&query={:.6f},{:.6f}"  # a phone opens it in its own maps
MOVED_M = 15.0  # less is the scatter of one place
MOST_LISTED = 5  # in a summary, which must still fit a few text messages
NAMES = {"unknown": "unknown activity", "system": "a system fault", "clock": "a clock fault", "vehicle": "a vehicle"}


@dataclass(frozen=True)
class Note:
    subject: str
    text: str


def note_of(messages: Sequence[Json], surroundings: Surroundings) -> Note:
    """Of one alarm, or a summary of several. Each is told as it is now, however long its message has waited."""
    site = surroundings.site.name
    told = [(surroundings.latest(one["id"]) or Alarm.from_json(one), one) for one in messages]
    told.sort(key=lambda pair: pair[0].rank, reverse=True)
    alarm, message = told[0]
    if len(told) > 1:
        return _summary([_where_it_is(alarm) for alarm, _ in told], surroundings)
    if alarm.label == TEST:
        return Note(_one_line(f"[{site}] TEST, not an alarm"), sentence_of(alarm, message, surroundings))
    alarm = _where_it_is(alarm)
    news = "cleared" if alarm.is_fault and not alarm.ongoing else alarm.severity
    lines = [sentence_of(alarm, message, surroundings), *_links(alarm, surroundings)]
    return Note(_one_line(f"[{site}] {headline(alarm.as_json())} ({news})"), "\n".join(lines))


def sentence_of(alarm: Alarm, message: Json, surroundings: Surroundings) -> str:
    def clock(time: datetime, style: str = "%H:%M:%S") -> str:
        return time.astimezone(time_zone(surroundings.site.timezone)).strftime(style)

    if alarm.label == TEST:
        return _one_line(f"{surroundings.site.name}: {alarm.detail}")
    alarm = _where_it_is(alarm)
    has_moved = not alarm.is_fault and abs((alarm.end_position_m or 0) - (alarm.position_m or 0)) >= MOVED_M
    began = clock(alarm.start, "%H:%M:%S %Z on %Y-%m-%d")
    opening = f"{surroundings.site.name}: {alarm.severity} {'fault' if alarm.is_fault else 'alarm'}."
    if alarm.is_fault and not alarm.ongoing:
        opening = f"{surroundings.site.name}: a fault has cleared."
    elif message["change"] == "escalated":
        opening = f"{surroundings.site.name}: an alarm has got worse, and is {alarm.severity}."
    elif message["change"] == "reopened":
        opening = f"{surroundings.site.name}: {alarm.severity} alarm, which has begun again."
    place = _place(alarm, is_now=not alarm.is_fault and not has_moved, is_whole=not has_moved)
    parts = [opening, f"{_name(alarm).capitalize()}{place} began at {began}."]
    if has_moved:
        now = "It is now" if alarm.ongoing else "It was last heard"
        parts.append(f"{now}{_place(alarm, is_now=True)}, as of {clock(alarm.end)}.")
    elif not alarm.ongoing:
        parts.append(f"It {'cleared' if alarm.is_fault else 'was last heard'} at {clock(alarm.end)}.")
    if alarm.offset_m is not None:
        parts.append(f"It is about {wording.offset(alarm.offset_m)} from the cable.")
    if alarm.detail:
        parts.append(wording.sentence(alarm.detail))
    if waited_s := message.get("unacknowledged_s"):
        parts.append(f"Nobody has acknowledged it for {wording.duration(waited_s)}.")
    return _one_line(" ".join(parts))


def _summary(alarms: Sequence[Alarm], surroundings: Surroundings) -> Note:
    """`alarms` has the worst first."""
    site = surroundings.site.name
    counts = Counter(alarm.severity for alarm in alarms)
    shares = ", ".join(f"{counts[severity]} {severity}" for severity in reversed(SEVERITIES) if counts[severity])
    lines = [f"{site}: there are {len(alarms):,} more alarms and faults ({shares}). The worst come first."]
    for alarm in alarms[:MOST_LISTED]:
        state = "has cleared" if alarm.is_fault and not alarm.ongoing else f"is {alarm.severity}"
        lines.append(f"{_name(alarm).capitalize()}{_place(alarm, is_now=not alarm.is_fault)} {state}.")
    if others := alarms[MOST_LISTED:]:
        zones = Counter(alarm.zone or "no zone" for alarm in others).most_common(MOST_LISTED)
        lines.append(f"Of the other {len(others):,}, there are {', '.join(f'{n:,} in {zone}' for zone, n in zones)}.")
    text = "\n".join([*map(_one_line, lines), *_links(alarms[0], surroundings)])
    return Note(_one_line(f"[{site}] {len(alarms):,} more alarms ({shares})"), text)


def _where_it_is(alarm: Alarm) -> Alarm:
    """An alarm's `zone` is the worst along its track, and a patrol needs the one that it is in."""
    if alarm.zone in alarm.present_zones or not alarm.zones:
        return alarm
    return replace(alarm, zone=next(iter(alarm.present_zones), None))


def _name(alarm: Alarm) -> str:
    return NAMES.get(alarm.label) or alarm.label.replace("_", " ")


def _place(alarm: Alarm, is_now: bool, is_whole: bool = True) -> str:
    """With a space before it, if there is any. The zone is that of its present place."""
    position_m = alarm.end_position_m if is_now else alarm.position_m
    kp = alarm.end_kp if is_now else alarm.kp
    fibre = f"fibre {alarm.fibre}" if alarm.fibre else "the fibre"
    if position_m is None:
        return f" on {fibre}" if alarm.fibre else ""
    metres = f"{position_m:,.0f} m along {fibre}"
    place = f" at {metres}" if kp is None else f" at KP {kp:.3f} ({metres})"
    return f"{place} in {alarm.zone}" if alarm.zone and is_whole else place


def _links(alarm: Alarm, surroundings: Surroundings) -> list[str]:
    """A threat is where it was last heard, and a fault where it begins."""
    latitude = alarm.latitude if alarm.is_fault else alarm.end_latitude
    longitude = alarm.longitude if alarm.is_fault else alarm.end_longitude
    links = [] if latitude is None else [f"Map: {MAP_LINK.format(latitude, longitude)}"]
    if surroundings.console_address:
        links.append(f"Alarm: {surroundings.console_address}/#alarm/{alarm.id}")
    return links


def _one_line(text: str) -> str:
    return " ".join(wording.encodable(text).split())

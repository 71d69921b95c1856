"""The acceptance test: staged trials against the alarms that a site raised."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

from daswatch.alarms.alarm import Alarm, headline
from daswatch.datasets.tables import as_row
from daswatch.evaluation.trial_log import Pass, StagedTrial
from daswatch.site.rules import Rules
from daswatch.site.stretches import Zone
from daswatch.training.scoring.bounds import binomial_lower, poisson_upper, trials_to_reach
from daswatch.training.scoring.event_scores import score_events
from daswatch.types import COVER_FAULTS, Event, Json, Label

STEPS_ALONG = 61  # points of a track that are looked up in the zones
NEAR_M = 30.0
HEARD_SHARE = 0.3  # of its time in a zone; it is the third of the rule for events, less the rounding to steps


@dataclass(frozen=True)
class Alarming:
    """The alarm that an event raised or joined, and how far the data had got when it did."""

    alarm_id: str
    time: datetime


@dataclass(frozen=True, eq=False)
class FibreOutcome:
    """All that one fibre's recordings gave. `alarming` is by the id of each event in `events` that alarmed."""

    rules: Rules
    events: Sequence[Event]
    alarming: Mapping[str, Alarming]
    alarms: Sequence[Alarm]
    km_hours: float


@dataclass(frozen=True)
class Verdict:
    """What became of one trial. `why` says why it was missed, and `near` has the events of its first pass.

    A trial that alarmed somewhere may still be missed in some of its `zones`. `found_in` has the others.
    """

    trial: StagedTrial
    zones: Sequence[str]
    alarm_ids: Collection[str]
    near: Sequence[Event]
    delay_s: float | None = None
    error_m: float | None = None
    is_named: bool = False
    why: str = ""
    found_in: Collection[str] = ()

    @property
    def is_found(self) -> bool:
        return self.delay_s is not None

    @property
    def missed_in(self) -> list[str]:
        return [zone for zone in self.zones if zone not in self.found_in]


@dataclass(frozen=True, eq=False)
class Acceptance:
    """`requirement` is the share that must be found, with 95% confidence."""

    verdicts: Sequence[Verdict]
    fibres: Mapping[str | None, FibreOutcome]
    zones: Sequence[str]
    requirement: float

    @classmethod
    def of(
        cls, trials: Sequence[StagedTrial], fibres: Mapping[str | None, FibreOutcome], requirement: float
    ) -> Acceptance:
        site = next(iter(fibres.values())).rules.site
        zones = list(dict.fromkeys(zone.name for zone in site.zones))
        verdicts = [_verdict(trial, fibres) for trial in trials if _is_a_trial(trial, fibres)]
        return cls(verdicts, fibres, zones, requirement)

    @property
    def nuisances(self) -> list[Alarm]:
        """Every alarm that no trial explains, but for faults."""
        explained = {id for verdict in self.verdicts for id in verdict.alarm_ids}
        return [alarm for alarm in self._alarms if not alarm.is_fault and alarm.id not in explained]

    @property
    def misses(self) -> list[Verdict]:
        return [verdict for verdict in self.verdicts if not verdict.is_found or verdict.missed_in]

    @property
    def objections(self) -> list[str]:
        """What fails a site whatever its trials found."""
        site = next(iter(self.fibres.values())).rules.site
        tried = {one.fibre for verdict in self.verdicts for one in verdict.trial.passes}
        untried = [f"fibre {one.name} was not tried" for one in site.fibres if one.name and one.name not in tried]
        blind = [alarm for alarm in self._alarms if alarm.ongoing and alarm.label in COVER_FAULTS]
        return [*untried, *(f"a fault lasted to the end: {headline(alarm.as_json())}" for alarm in blind)]

    @property
    def _alarms(self) -> list[Alarm]:
        return sorted((alarm for fibre in self.fibres.values() for alarm in fibre.alarms), key=lambda one: one.start)

    def summary(self) -> Json:
        """Every figure, as `evaluate --site --json` prints it."""
        by_zone: dict[str | None, list[Verdict]] = defaultdict(list)
        for verdict in self.verdicts:
            for zone in verdict.zones or (None,):
                by_zone[zone].append(replace(verdict, delay_s=None) if zone in verdict.missed_in else verdict)
        zones = [
            {"zone": zone, **self._tally(by_zone[zone]), "classes": self._by_class(by_zone[zone])}
            for zone in self.zones
        ]
        outside = by_zone[None]
        is_passed = all(row["passed"] for row in (*zones, self._tally(self.verdicts)))
        return {
            "requirement": self.requirement,
            "passed": is_passed and not self.objections,
            "objections": self.objections,
            "all": self._tally(self.verdicts) | self._quality() | {"classes": self._by_class(self.verdicts)},
            "zones": zones,
            "outside_zones": self._tally(outside) | {"classes": self._by_class(outside)},
            "not_tried": [row["zone"] for row in zones if not row["trials"]],
            "missed": [self._as_row(verdict) for verdict in self.misses],
            "nuisances": [_as_recorded(alarm) for alarm in self.nuisances],
            "faults": [_as_recorded(alarm) for alarm in self._alarms if alarm.is_fault],
        }

    def _tally(self, verdicts: Sequence[Verdict]) -> Json:
        trials = len(verdicts)
        found = sum(verdict.is_found for verdict in verdicts)
        lower = binomial_lower(found, trials)
        more = trials_to_reach(self.requirement, found, trials)
        return {"trials": trials, "found": found, "lower_95": lower, "passed": not more, "more_trials": more}

    def _by_class(self, verdicts: Sequence[Verdict]) -> list[Json]:
        names = sorted({verdict.trial.label.label for verdict in verdicts})
        own = {name: [verdict for verdict in verdicts if verdict.trial.label.label == name] for name in names}
        return [{"class": name, **self._tally(own[name])} for name in names]

    def _quality(self) -> Json:
        found = [verdict for verdict in self.verdicts if verdict.is_found]
        figures: Json = {"named": sum(verdict.is_named for verdict in found)}
        for name in ("delay_s", "error_m"):
            values = [getattr(verdict, name) for verdict in found]
            figures[f"median_{name}"] = float(np.median(values)) if found else None
            figures[f"worst_{name}"] = max(values, default=None)
        km_hours = sum(fibre.km_hours for fibre in self.fibres.values())
        count = len(self.nuisances)
        return figures | {
            "km_hours": km_hours,
            "nuisances": count,
            "nuisances_per_km_day": 24 * count / km_hours if km_hours else None,
            "nuisances_per_km_day_upper": 24 * poisson_upper(count) / km_hours if km_hours else None,
        }

    def _as_row(self, verdict: Verdict) -> Json:
        first = verdict.trial.passes[0]
        track = {key: value for key, value in as_row(first.label).items() if value is not None}
        place = self.fibres[first.fibre].rules.placed(first.label.position_m, first.label.end_position_m)
        why = verdict.why or f"it alarmed, but not in {' or '.join(verdict.missed_in)}"
        return track | place | {"row": verdict.trial.row, "zones": list(verdict.zones), "why": why}


def _as_recorded(alarm: Alarm) -> Json:
    """Without the one field that is by the machine's clock, so that a second run gives the same report."""
    return {key: value for key, value in alarm.as_json().items() if key != "waiting_since"}


def _is_a_trial(trial: StagedTrial, fibres: Mapping[str | None, FibreOutcome]) -> bool:
    """Traffic is on trial only where a zone alarms on it. A class that the model lacks always is."""
    name = trial.label.label
    for one in trial.passes:
        rules = fibres[one.fibre].rules
        if name in rules.threats or name not in rules.classes or rules.judge(one.label).severity:
            return True
    return False


def _verdict(trial: StagedTrial, fibres: Mapping[str | None, FibreOutcome]) -> Verdict:
    """It is found if it alarmed on any pass, and its figures are of the pass that alarmed first."""
    zones = list(dict.fromkeys(name for one in trial.passes for name in _zones_of(one.label, fibres[one.fibre].rules)))
    verdicts = [_on_pass(trial, one, fibres[one.fibre], zones) for one in trial.passes]
    found = [verdict for verdict in verdicts if verdict.is_found]
    best = min(found, key=lambda verdict: verdict.delay_s or 0, default=verdicts[0])
    alarm_ids = {id for verdict in verdicts for id in verdict.alarm_ids}
    return replace(best, alarm_ids=alarm_ids, found_in={zone for verdict in found for zone in verdict.found_in})


def _zones_of(label: Label, rules: Rules) -> list[str]:
    """Those that hold half of its track or more. A walk that only grazes a zone proves nothing of it."""
    places_m = np.linspace(label.position_m, label.end_position_m, STEPS_ALONG)
    shares: dict[str, float] = defaultdict(float)
    for zone in rules.zones:
        shares[zone.name] += np.mean([zone.holds(place_m) for place_m in places_m])
        if min(places_m) <= zone.from_m and zone.to_m <= max(places_m):  # it goes right through
            shares[zone.name] = 1
    return [name for name, share in shares.items() if share >= 0.5]


def _on_pass(trial: StagedTrial, one: Pass, fibre: FibreOutcome, zones: Sequence[str]) -> Verdict:
    label = one.label
    rules = fibre.rules
    classes = {*rules.watched, label.label}
    during = [event for event in fibre.events if event.start <= label.end and event.end >= label.start]
    alarming = [replace(event, opened=fibre.alarming[event.id].time) for event in during if event.id in fibre.alarming]
    (heard,) = score_events(during, [label], classes, 0).outcomes
    (alarmed,) = score_events(alarming, [label], classes, 0).outcomes
    verdict = Verdict(trial, zones, {fibre.alarming[event.id].alarm_id for event in alarmed.events}, heard.events)
    if alarmed.found:
        error_m = _error_on_the_ground_m(alarmed.events[0], label, rules) if rules.route else alarmed.error_m
        found_in = {zone.name for zone in rules.zones if _has_alarmed_in(zone, label, alarmed.events, rules)}
        delay_s = max(0.0, alarmed.delay_s)
        return replace(verdict, delay_s=delay_s, error_m=error_m, is_named=alarmed.named, found_in=found_in)
    if alarmed.events:
        return replace(verdict, why="an alarm was raised there, but for under a third of its time, or for much longer")
    if heard.events:
        return replace(verdict, why=f"it was heard, but raised no alarm ({rules.judge(heard.events[0]).reason})")
    return replace(verdict, why="nothing was heard")


def _has_alarmed_in(zone: Zone, label: Label, events: Sequence[Event], rules: Rules) -> bool:
    """Whether events followed a trial for a third of its time in a zone, where the rules would let them alarm."""
    ends_m = np.array([label.position_m, label.end_position_m])
    if max(ends_m) < zone.from_m or zone.to_m < min(ends_m):
        return False
    shares = (ends_m.clip(zone.from_m, zone.to_m) - ends_m[0]) / np.diff(ends_m) if np.diff(ends_m)[0] else (0, 1)
    heard = 0
    for share in np.linspace(shares[0], shares[1], STEPS_ALONG):
        time = label.start + share * (label.end - label.start)
        place_m = float(label.position_at(time.timestamp()))
        heard += any(
            event.start <= time <= event.end
            and abs(event.position_at(time.timestamp()) - place_m) <= NEAR_M + (label.width_m or 0) / 2
            and rules.judge(Label(event.label, time, time, place_m, place_m)).severity
            for event in events
        )
    return heard >= HEARD_SHARE * STEPS_ALONG


def _error_on_the_ground_m(event: Event, label: Label, rules: Rules) -> float:
    """Along the cable. In a slack loop, many metres of fibre are one place."""
    assert rules.route
    times_s = np.linspace(max(event.start, label.start).timestamp(), min(event.end, label.end).timestamp(), 9)
    apart_m = rules.route.points_m(event.position_at(times_s)) - rules.route.points_m(label.position_at(times_s))
    return float(np.median(np.linalg.norm(apart_m, axis=1)))

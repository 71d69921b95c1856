"""Scoring events against labels, as an operator would count them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import numpy as np

from daswatch.training.scoring.bounds import binomial_lower, counted_share, poisson_upper
from daswatch.types import Event, Label

NEAR_M = 30.0
COVER = 1 / 3
OUTLAST_S = 20.0
STEP_S = 0.1


@dataclass(frozen=True)
class Outcome:
    """What became of one labelled threat. `events` are those near it, longest first."""

    threat: Label
    events: tuple[Event, ...]
    found: bool
    error_m: float | None = None

    @property
    def named(self) -> bool:
        return self.found and self.events[0].label == self.threat.label

    @property
    def repeats(self) -> int:
        return len(self.events) - 1 if self.found else 0

    @property
    def delay_s(self) -> float:
        """From the threat's start until an event was open."""
        return (min(event.opened for event in self.events) - self.threat.start).total_seconds()


@dataclass(frozen=True)
class EventScores:
    """Outcomes, and the nuisance events in `km_hours` of fibre. Scores of several recordings add up."""

    outcomes: list[Outcome] = field(default_factory=list)
    nuisances: list[Event] = field(default_factory=list)
    km_hours: float = 0.0

    def __add__(self, other: EventScores) -> EventScores:
        return EventScores(
            self.outcomes + other.outcomes, self.nuisances + other.nuisances, self.km_hours + other.km_hours
        )

    @property
    def found(self) -> int:
        return sum(outcome.found for outcome in self.outcomes)

    def of(self, name: str) -> EventScores:
        outcomes = [outcome for outcome in self.outcomes if outcome.threat.label == name]
        return EventScores(outcomes, [event for event in self.nuisances if event.label == name], self.km_hours)

    def summary(self) -> dict[str, float | None]:
        """Shares are of all labelled threats. A figure is None where there is nothing to measure it on."""
        threats = len(self.outcomes)
        found = [outcome for outcome in self.outcomes if outcome.found]
        km_days = self.km_hours / 24
        return {
            "threats": threats,
            "found": len(found) / threats if threats else None,
            "found_lower_95": binomial_lower(len(found), threats) if threats else None,
            "named": sum(outcome.named for outcome in found) / threats if threats else None,
            "repeats": sum(outcome.repeats for outcome in found) / threats if threats else None,
            "median_error_m": float(np.median([outcome.error_m or 0 for outcome in found])) if found else None,
            "median_delay_s": float(np.median([outcome.delay_s for outcome in found])) if found else None,
            "nuisances": len(self.nuisances),
            "km_hours": self.km_hours,
            "nuisances_per_km_day": len(self.nuisances) / km_days if km_days else None,
            "nuisances_per_km_day_upper": poisson_upper(len(self.nuisances)) / km_days if km_days else None,
        }


def score_events(
    events: Sequence[Event], labels: Sequence[Label], threats: Collection[str], km_hours: float
) -> EventScores:
    """A threat is found when threat events within 30 m cover a third of its time, and none outlasts it by 20 s.

    The longest of them names it, and the others are repeats. A threat event that is near no threat is a nuisance,
    and so is one that goes on for 20 s with no threat near it.
    """
    events = [event for event in events if event.label in threats]
    outcomes = [_outcome(label, events) for label in labels if label.label in threats]
    causes: dict[Event, list[Label]] = {event: [] for event in events}
    for outcome in outcomes:
        for event in outcome.events:
            causes[event].append(outcome.threat)
    nuisances = [event for event in events if not causes[event] or _unexplained_s(event, causes[event]) >= OUTLAST_S]
    return EventScores(outcomes, nuisances, km_hours)


def _unexplained_s(event: Event, causes: Sequence[Label]) -> float:
    """The longest stretch of an event during which none of its causes was going on."""
    explained_until = event.start
    longest = timedelta(0)
    for cause in sorted(causes, key=lambda cause: cause.start):
        longest = max(longest, cause.start - explained_until)
        explained_until = max(explained_until, cause.end)
    return max(longest, event.end - explained_until).total_seconds()


def _outcome(threat: Label, events: Sequence[Event]) -> Outcome:
    times_s = np.linspace(threat.start.timestamp(), threat.end.timestamp(), int(threat.duration_s / STEP_S) + 2)
    track_m = threat.position_at(times_s)
    covered = np.zeros(len(times_s), bool)
    near = {}
    for event in events:
        if event.start > threat.end or event.end < threat.start:
            continue
        during = (times_s >= event.start.timestamp()) & (times_s <= event.end.timestamp())
        errors_m = np.abs(event.position_at(times_s[during]) - track_m[during])
        if during.any() and np.median(errors_m) <= NEAR_M:
            near[event] = float(np.median(errors_m))
            covered |= during
    ranked = tuple(sorted(near, key=lambda event: -event.duration_s))
    excess_s = [max(event.end - threat.end, threat.start - event.start).total_seconds() for event in ranked]
    if covered.mean() < COVER or max(excess_s) >= OUTLAST_S:
        return Outcome(threat, ranked, False)
    return Outcome(threat, ranked, True, near[ranked[0]])


def describe(summary: dict[str, Any]) -> list[tuple[str, str]]:
    """A summary as lines for people."""
    lines = [("Threats", f"{summary['threats']:,}")]
    if summary["threats"]:
        for name, key in (("Found", "found"), ("Named rightly", "named")):
            lines.append((name, counted_share(round(summary[key] * summary["threats"]), summary["threats"])))
    if summary["found"]:
        lines += [
            ("Repeats", f"{summary['repeats']:.2f} a threat"),
            ("Position error", f"{summary['median_error_m']:.1f} m (median)"),
            ("Delay", f"{summary['median_delay_s']:.1f} s (median)"),
        ]
    if summary["km_hours"]:
        rate = summary["nuisances_per_km_day"]
        upper = summary["nuisances_per_km_day_upper"]
        counted = f"{summary['nuisances']:,} in {summary['km_hours']:.3g} km-hours"
        lines.append(("Nuisance events", f"{counted}: {rate:,.1f} per km per day, at most {upper:,.1f} (95%)"))
    if summary.get("unjudged"):
        lines.append(("Unjudged events", f"{summary['unjudged']:,}, where no label speaks"))
    return lines

"""Choosing how much evidence opens a threat event, by what it costs in nuisances and in missed intruders."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from daswatch.models.model import Thresholds
from daswatch.training.data.crossings import CLEAR_DB, CROSSING_S, FAINT_DB
from daswatch.training.scoring.bounds import poisson_upper
from daswatch.training.scoring.event_scores import EventScores

Curve = dict[float, EventScores]  # the scores at each level of evidence

USUAL_EVIDENCE = Thresholds().evidence
MIN_EVIDENCE = 2.0
AIM_PER_KM_DAY = 1.0  # what a control room can bear on a long line
SPARED_SHARE = 0.1  # of the clear crossings: a few fall under a lorry, and only the least evidence finds them
LEAST_UNPROVEN = 4.0  # with less evidence a format 1 model alarms on most gates, which a few minutes would not show
EVIDENCE_PER_DECADE = 12.0  # on simulated sites, each further ten times fewer nuisances took about this much more
USUAL_PER_KM_DAY = 100.0  # the usual rate with the least evidence, for when the data cannot tell
MARGIN = 1.2  # over the evidence that silenced the nuisances in validation


@dataclass(frozen=True)
class Cost:
    """What one level of evidence gives on the held-out data: nuisance events, and how many were found of each kind."""

    evidence: float
    nuisances: int
    labelled: int
    clear: int
    faint: int


@dataclass(frozen=True)
class Calibration:
    """Rates are nuisance events per km per day.

    Attributes:
        evidence: The threshold.
        wanted: The rate that the user asked for, if any.
        km_hours: How much labelled fibre was held out.
        vouched: The 95% bound on the rate that this supports.
        extrapolated: Whether the threshold is a guess at `wanted`.
        costs: The cost of each level of evidence, least first.
        trials: How many labelled threats, clear crossings and faint crossings there were.
    """

    evidence: float
    wanted: float | None
    km_hours: float
    vouched: float | None
    extrapolated: bool
    costs: Sequence[Cost]
    trials: Sequence[int]

    @classmethod
    def from_card(cls, card: dict[str, Any]) -> Calibration:
        return replace(cls(**card), costs=[Cost(**cost) for cost in card["costs"]])

    def table(self) -> list[list[str]]:
        """A heading, then the chosen level of evidence between its neighbours."""
        chosen = [cost.evidence for cost in self.costs].index(self.evidence)
        crossings = [f"{CROSSING_S:g} s crossings, {strength_db:g} dB" for strength_db in (CLEAR_DB, FAINT_DB)]
        rows = [["Evidence", "Nuisances", "Labelled threats", *crossings]]
        for cost in self.costs[max(chosen - 2, 0) : chosen + 4]:
            found = zip((cost.labelled, cost.clear, cost.faint), self.trials, strict=True)
            evidence = f"{cost.evidence:g} (chosen)" if cost.evidence == self.evidence else f"{cost.evidence:g}"
            rows.append([evidence, str(cost.nuisances), *(f"{count} of {of}" if of else "-" for count, of in found)])
        return rows

    def __str__(self) -> str:
        if self.vouched is None:
            said = "No labelled background was held out, so no nuisance rate can be vouched for."
        else:
            rate = f"{self.vouched:,.0f}" if self.vouched >= 100 else f"{self.vouched:.2g}"
            said = (
                f"{self.km_hours:.3g} km-hours of validation vouch for no lower than {rate} nuisances per km per day."
            )
        if not self.extrapolated or not self.wanted:
            return said
        needed = 24 * poisson_upper(0) / self.wanted
        return (
            f"{said} The threshold for {self.wanted:g} is extrapolated; "
            f"to vouch for it, hold out {needed:,.0f} km-hours of background."
        )


def calibrate(
    held_out: Curve, clear: Curve, faint: Curve, wanted: float | None = None, fixed: float | None = None
) -> Calibration:
    """The threshold: `fixed`, or else the one for a `wanted` nuisance rate, or else one that misses no intruders.

    `clear` and `faint` are the curves of the crossings.
    """
    costs = [
        Cost(
            evidence,
            # A stricter threshold can split one nuisance in two, so each level answers for those above it too.
            max(len(scores.nuisances) for other, scores in held_out.items() if other >= evidence),
            *(curve[evidence].found for curve in (held_out, clear, faint)),
        )
        for evidence in sorted(held_out)
    ]
    km_hours = held_out[costs[0].evidence].km_hours
    bounds = {cost.evidence: 24 * poisson_upper(cost.nuisances) / km_hours if km_hours else math.inf for cost in costs}
    ladder = [cost for cost in costs if cost.evidence >= MIN_EVIDENCE]
    proven = [cost.evidence for cost in ladder if bounds[cost.evidence] <= (wanted or AIM_PER_KM_DAY)]
    if fixed:
        evidence = fixed
    elif wanted:
        evidence = proven[0] if proven else _extrapolated(ladder, bounds, wanted)
    else:
        evidence = min([_balanced(ladder), *proven])
    return Calibration(
        evidence,
        None if fixed else wanted,
        km_hours,
        bounds[evidence] if km_hours else None,
        extrapolated=bool(wanted and not fixed and not proven),
        costs=costs,
        trials=[len(curve[evidence].outcomes) for curve in (held_out, clear, faint)],
    )


def _balanced(ladder: Sequence[Cost]) -> float:
    """The usual evidence; less if that misses clear crossings; more if that ends nuisances and misses nothing."""
    lenient = [cost for cost in ladder if LEAST_UNPROVEN <= cost.evidence <= USUAL_EVIDENCE]
    enough = (1 - SPARED_SHARE) * max(cost.clear for cost in lenient)
    usual = next(cost for cost in reversed(lenient) if cost.clear >= enough)
    best = usual
    for cost in ladder[ladder.index(usual) + 1 :]:
        if cost.labelled < usual.labelled or cost.clear < usual.clear or cost.faint < usual.faint:
            break
        if cost.nuisances < best.nuisances:
            best = cost
    return best.evidence


def _extrapolated(ladder: Sequence[Cost], bounds: dict[float, float], wanted: float) -> float:
    """A guess from how nuisances fall with evidence on simulated sites."""
    quiet = next(cost.evidence for cost in ladder if cost.nuisances == ladder[-1].nuisances)
    starts = ((MIN_EVIDENCE, USUAL_PER_KM_DAY), (quiet, bounds[quiet]))
    needed = min(evidence + EVIDENCE_PER_DECADE * math.log10(max(rate / wanted, 1)) for evidence, rate in starts)
    if quiet > ladder[0].evidence:
        needed = max(needed, MARGIN * quiet)
    return next((cost.evidence for cost in ladder if cost.evidence >= needed), ladder[-1].evidence)

"""Choosing how much evidence opens a threat event, for a nuisance rate that the user sets."""

from __future__ import annotations

import math
from dataclasses import dataclass

from daswatch.training.event_scores import EventScores, poisson_upper

# On simulated sites, each further ten times fewer nuisance events took about this much more evidence.
EVIDENCE_PER_DECADE = 12.0
MIN_EVIDENCE = 2.0
USUAL_PER_KM_DAY = 100.0  # the usual rate with the least evidence, for when the data cannot tell
MARGIN = 1.2  # over the evidence that silenced the nuisances in validation


@dataclass(frozen=True)
class Calibration:
    """Rates are nuisance events per km per day. `vouched` is the 95% bound that the validation data supports."""

    evidence: float
    wanted: float | None
    km_hours: float
    vouched: float | None
    extrapolated: bool

    def __str__(self) -> str:
        if self.vouched is None:
            said = "No labelled background was held out, so no nuisance rate can be vouched for."
            return (
                f"{said} The threshold for {self.wanted:g} per km per day is that of simulated sites."
                if self.wanted
                else said
            )
        rate = f"{self.vouched:,.0f}" if self.vouched >= 100 else f"{self.vouched:.2g}"
        said = f"{self.km_hours:.3g} km-hours of validation vouch for no lower than {rate} nuisances per km per day."
        if not self.extrapolated or not self.wanted:
            return said
        needed = 24 * poisson_upper(0) / self.wanted
        return (
            f"{said} The threshold for {self.wanted:g} is extrapolated; "
            f"to vouch for it, hold out {needed:,.0f} km-hours of background."
        )


def calibrate(curve: dict[float, EventScores], wanted: float, fixed: float | None = None) -> Calibration:
    """Unless it is `fixed`, the least evidence whose nuisance rate is known to be low enough, or else a guess."""
    km_hours = next(iter(curve.values())).km_hours
    if fixed:
        return Calibration(
            fixed, None, km_hours, curve[fixed].summary()["nuisances_per_km_day_upper"], extrapolated=False
        )
    ladder = [evidence for evidence in curve if evidence >= MIN_EVIDENCE]
    # A stricter threshold can split one nuisance in two, so each rung answers for those above it too.
    counts = {
        evidence: max(len(curve[other].nuisances) for other in ladder if other >= evidence) for evidence in ladder
    }
    bounds = {
        evidence: 24 * poisson_upper(count) / km_hours if km_hours else math.inf for evidence, count in counts.items()
    }
    if proven := [evidence for evidence in ladder if bounds[evidence] <= wanted]:
        return Calibration(proven[0], wanted, km_hours, bounds[proven[0]], extrapolated=False)
    quiet = next(evidence for evidence in ladder if counts[evidence] == counts[ladder[-1]])
    starts = ((MIN_EVIDENCE, USUAL_PER_KM_DAY), (quiet, bounds[quiet]))
    needed = min(evidence + EVIDENCE_PER_DECADE * math.log10(max(rate / wanted, 1)) for evidence, rate in starts)
    needed = max(needed, MARGIN * quiet if quiet > ladder[0] else 0)
    evidence = next((evidence for evidence in ladder if evidence >= needed), ladder[-1])
    return Calibration(evidence, wanted, km_hours, bounds[evidence] if km_hours else None, extrapolated=True)

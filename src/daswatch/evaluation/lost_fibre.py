"""Where recordings do not hear the ground. Such fibre may be quiet, and a threat that is laid over it be found."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from daswatch.cover.check import FibreCheck
from daswatch.cover.findings import Finding, Reason, Span, merged
from daswatch.cover.probe import TICK_S, probe
from daswatch.io.recordings import Recording
from daswatch.io.ticks import in_ticks
from daswatch.types import from_seconds

LOST = (Reason.CUT, Reason.IMPLAUSIBLE, Reason.STALE)  # a dead channel is constant, and takes no simulated threat
LEARNING_S = 40.0  # from the start, for the fingerprint


@dataclass(frozen=True)
class Loss:
    """A finding, and the POSIX time at which it last held."""

    finding: Finding
    until_s: float

    def holds(self, place_m: float, from_s: float, to_s: float) -> bool:
        is_here = self.finding.from_m <= place_m <= self.finding.to_m
        return is_here and self.finding.since_s < to_s and from_s < self.until_s


def losses_in(
    recordings: Sequence[Recording], periods: Sequence[tuple[datetime, datetime]], left_out: Sequence[Span]
) -> list[Loss]:
    """As the monitor's checks find them, in some periods of recordings that have one layout."""
    first_s = recordings[0].start.timestamp()
    periods_s = merged(
        [(first_s, first_s + LEARNING_S), *((start.timestamp(), end.timestamp()) for start, end in periods)]
    )
    check = FibreCheck(recordings[0].layout, left_out)
    losses: dict[tuple[Reason, Span], Loss] = {}
    for part in _parts(recordings, periods_s):
        for tick in in_ticks(part.blocks(), TICK_S):
            check.listen(probe(tick), tick.end.timestamp())
            for finding in check.findings():
                if finding.reason in LOST:
                    earlier = losses.get((finding.reason, finding.span), Loss(finding, 0))
                    losses[finding.reason, finding.span] = Loss(earlier.finding, check.now_s)
    return list(losses.values())


def _parts(recordings: Sequence[Recording], periods_s: Sequence[Span]) -> Iterator[Recording]:
    for from_s, to_s in periods_s:
        for recording in recordings:
            if recording.start.timestamp() < to_s and from_s < recording.end.timestamp():
                yield recording.between(from_seconds(from_s), from_seconds(to_s))

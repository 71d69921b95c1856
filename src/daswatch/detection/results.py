"""What a run found, and how much it looked at."""

from __future__ import annotations

from dataclasses import dataclass, field

from daswatch import wording
from daswatch.features.health import FAULTS, ChannelHealth
from daswatch.io.read_report import ReadReport, shortened
from daswatch.io.recordings import Recording
from daswatch.types import Event

SPARSE_M = 20.0  # beyond this spacing, a person between two channels is heard on neither


@dataclass(frozen=True, eq=False)
class Examined:
    """One recording, after detection."""

    recording: Recording
    events: list[Event]
    examined_s: float
    health: ChannelHealth

    @property
    def km_hours(self) -> float:
        return self.recording.layout.length_m / 1000 * self.examined_s / 3600 * self.health.usable_share

    def caveats(self) -> list[str]:
        lines = []
        layout = self.recording.layout
        for fault, fault_s in zip(FAULTS, self.health.fault_s, strict=True):
            if len(channels := self.health.channels(fault)):
                how_long = (
                    "throughout"
                    if fault_s[channels].min() > 0.9 * self.health.seen_s
                    else f"for up to {wording.duration(fault_s.max())}"
                )
                lines.append(
                    f"masked {wording.counted(len(channels), 'channel')}, {fault} {how_long}: "
                    f"{wording.ranges(channels.tolist())}"
                )
        if (left_s := self.health.seen_s - self.examined_s) > 0.5:
            lines.append(f"{wording.duration(left_s)} lies between gaps, in stretches too short to judge")
        if layout.spacing_m > SPARSE_M:
            lines.append(f"channels are {layout.spacing_m:.3g} m apart, so quiet events between them are not heard")
        return lines


@dataclass(frozen=True, eq=False)
class Coverage:
    parts: list[Examined] = field(default_factory=list)
    read_report: ReadReport = field(default_factory=ReadReport)

    @property
    def km_hours(self) -> float:
        """Without gaps and masked channels."""
        return sum(part.km_hours for part in self.parts)

    @property
    def complete(self) -> bool:
        """Whether every file could be used."""
        return not self.read_report.problems

    def summary(self) -> str:
        lengths = sorted({part.recording.layout.length_m for part in self.parts})
        fibre = " to ".join(dict.fromkeys(wording.length(length_m) for length_m in (lengths[0], lengths[-1])))
        time = wording.duration(sum(part.examined_s for part in self.parts))
        files = {piece.path for part in self.parts for piece in part.recording.pieces} - {None}
        origin = f" in {wording.counted(len(files), 'file')}" if files else ""
        return f"Examined {fibre} of fibre for {time} ({self.km_hours:.3g} km-hours){origin}."

    def caveats(self) -> list[str]:
        """What was not examined. Every file that was skipped is named."""
        prefix = len(self.parts) > 1
        masked = [f"{part.recording.name}: " * prefix + line for part in self.parts for line in part.caveats()]
        gaps = [str(gap) for gap in self.read_report.gaps]
        return [*(f"skipped {problem}" for problem in self.read_report.problems), *shortened(gaps), *shortened(masked)]

    def remarks(self) -> list[str]:
        return [*(f"Assumed: {line}" for line in self.read_report.assumptions), *shortened(self.read_report.notes)]


class Detections(list[Event]):
    """Events in the order of their starts. `coverage` says what was examined, and what was not."""

    def __init__(self, coverage: Coverage) -> None:
        events = (event for part in coverage.parts for event in part.events)
        super().__init__(sorted(events, key=lambda event: (event.start, event.position_m)))
        self.coverage = coverage

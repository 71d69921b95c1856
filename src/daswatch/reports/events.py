"""The page that `detect --report` writes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from daswatch.detection.results import Detections
from daswatch.features.grid import Rows
from daswatch.files import PathLike
from daswatch.io.recordings import Recording
from daswatch.models.model import Model
from daswatch.reports.page import Panel, band_legend, class_colours, write_page
from daswatch.reports.waterfall import MAX_PIXELS, Waterfall
from daswatch.types import Label

MAX_RECORDINGS = 12
MAX_DETAILS = 24
MAX_ROWS = 2000
PIXELS_PER_S = 6


class EventReport:
    """Collects the waterfalls while detection runs, and then writes the page."""

    def __init__(self, model: Model, recordings: Sequence[Recording]) -> None:
        self.model = model
        self.undrawn = max(0, len(recordings) - MAX_RECORDINGS)
        drawn = recordings[:MAX_RECORDINGS]
        self.waterfalls = {
            one: Waterfall(model.features, one.layout, one.start, one.end, MAX_PIXELS // len(drawn)) for one in drawn
        }

    def add(self, recording: Recording, levels: Rows) -> None:
        if recording in self.waterfalls:
            self.waterfalls[recording].add(levels)

    def write(self, path: PathLike, title: str, found: Detections, staged: Sequence[Label] = ()) -> None:
        threats = self.model.threats
        overviews = []
        details = []
        staged = [label for label in staged if label.label in threats]
        for part in found.coverage.parts:
            if (waterfall := self.waterfalls.get(part.recording)) is None:
                continue
            alarming = [event for event in part.events if event.label in threats]
            others = [event for event in part.events if event.label not in threats]
            picture = waterfall.crop()
            width = int(min((picture.end_s - picture.start_s) * PIXELS_PER_S, 12_000))
            tracks = [*others[:MAX_ROWS], *staged, *alarming[:MAX_ROWS]]
            panel = Panel.of(picture, tracks, (max(width, 2400), 880), (max(width // 110, 12), 8))
            overviews.append((part.recording.name, str(part.recording.layout), panel, width))
            for event in sorted(alarming, key=lambda event: -event.score)[:MAX_DETAILS]:
                span_s = (event.start.timestamp() - 6, min(event.end.timestamp(), event.start.timestamp() + 90) + 6)
                ends_m = sorted([event.position_m, event.end_position_m])
                picture = waterfall.crop(span_s, (ends_m[0] - 90, ends_m[1] + 90))
                details.append((event, Panel.of(picture, [event], (800, 380), (5, 5))))
        details = sorted(sorted(details, key=lambda pair: -pair[0].score)[:MAX_DETAILS], key=lambda pair: pair[0].start)
        counts = Counter(event.label for event in found)
        origin = self.model.trained_on.get("summary", "")
        write_page(
            path,
            "events.html",
            title=title,
            summary=found.coverage.summary(),
            counts={name: counts[name] for name in self.model.names},
            caveats=found.coverage.caveats(),
            notes=[f"Model {self.model.hash}. {origin}", *found.coverage.remarks()],
            colours=class_colours(self.model.names),
            threats=threats,
            bands=band_legend(self.model.features),
            staged=staged,
            overviews=overviews,
            undrawn=self.undrawn,
            details=details,
            alarming=[event for event in found if event.label in threats],
            harmless=[event for event in found if event.label not in threats],
            most_rows=MAX_ROWS,
        )

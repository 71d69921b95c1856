"""The page of `evaluate --site`, which a client can sign."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta, tzinfo

from daswatch.evaluation.acceptance import Acceptance, Verdict
from daswatch.features.stream import FeatureStream
from daswatch.files import PathLike
from daswatch.io.reading import read_spans
from daswatch.models.model import Model
from daswatch.reports.page import Panel, class_colours, local_clock, write_page
from daswatch.reports.waterfall import Waterfall
from daswatch.types import Json, iso

MOST_PICTURES = 100
LEAD_S = 15.0  # for the background that the picture is drawn against
LONGEST_S = 90.0
REACH_M = 130.0
MOST_ROWS = 100


def write_acceptance(path: PathLike, acceptance: Acceptance, summary: Json, model: Model) -> None:
    missed = acceptance.misses
    rules = next(iter(acceptance.fibres.values())).rules
    panels = [_panel_of(verdict, model, rules.local) if k < MOST_PICTURES else None for k, verdict in enumerate(missed)]
    timezone = rules.site.timezone or "UTC"
    labels = [verdict.trial.label for verdict in acceptance.verdicts]
    write_page(
        path,
        "acceptance.html",
        title=f"Acceptance test of {summary['site']}",
        summary=summary,
        misses=list(zip(summary["missed"], panels, strict=True)),
        first=labels and iso(min(label.start for label in labels)),
        last=labels and iso(max(label.end for label in labels)),
        made=iso(datetime.now(UTC)),
        origin=model.trained_on.get("summary", ""),
        clock=local_clock(timezone),
        timezone=timezone,
        colours=class_colours(model.names),
        threats=[*model.threats, *(label.label for label in labels)],
        most_rows=MOST_ROWS,
    )


def _panel_of(verdict: Verdict, model: Model, zone: tzinfo) -> Panel | None:
    first = verdict.trial.passes[0]
    label = first.label
    low_m, high_m = sorted((label.position_m, label.end_position_m))
    start = label.start - timedelta(seconds=LEAD_S)
    duration_s = LEAD_S + min(label.duration_s, LONGEST_S) + 5
    (block,) = read_spans(first.recording, start, duration_s, [(low_m - REACH_M, min(high_m, low_m + 500) + REACH_M)])
    if block is None:
        return None
    waterfall = Waterfall(model.features, block.layout, block.start, block.end)
    for levels in FeatureStream(model.features, block.layout).run([block]):
        waterfall.add(levels)
    return Panel.of(waterfall.crop(), [label, *verdict.near], (800, 380), (5, 5), zone)

"""Running a model over labelled examples, for calibration and evaluation alike."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from daswatch.datasets.targets import TARGET_ROWS, UNLABELLED
from daswatch.detection.scoring import Scorer, Scores
from daswatch.detection.second_stage.analyst import Analyst, read_opinions
from daswatch.detection.second_stage.scheduler import Scheduler
from daswatch.detection.tracking import Tracker
from daswatch.features.grid import ROW_S
from daswatch.models.model import Model
from daswatch.training.data.examples import Example
from daswatch.training.scoring.event_scores import EventScores, score_events
from daswatch.training.scoring.window_scores import WindowCounts
from daswatch.types import Event, Label

EVIDENCE_LADDER = (1.0, 2.0, 3.0, 4.5, 6.0, 8.0, 11.0, 15.0, 20.0, 27.0, 36.0, 48.0, 64.0)


@dataclass
class Assessment:
    """`curve` holds the event scores at each level of evidence. `unjudged` events lie where no label speaks."""

    evidence: float
    windows: WindowCounts
    curve: dict[float, EventScores]
    unjudged: int = 0
    homes: dict[Label, Example] = field(default_factory=dict)  # of each threat and nuisance

    @property
    def events(self) -> EventScores:
        return self.curve[self.evidence]


def assess(
    model: Model,
    examples: Sequence[Example],
    ladder: Sequence[float] = EVIDENCE_LADDER,
    progress: Callable[[float], None] = lambda share: None,
    classes: int | None = None,
    advised: bool = False,
    other_threats: Collection[str] = (),
) -> Assessment:
    """`classes` is how many the targets were drawn for, if more than the model has.

    If `advised`, the events at the model's own threshold get the second opinion, as a detector's would.
    Labels of `other_threats`, which the model has no class for, are found by an event of any threat.
    """
    own = model.threat_thresholds.evidence
    result = Assessment(own, WindowCounts(model), {evidence: EventScores() for evidence in sorted({own, *ladder})})
    members = [k for k, kind in enumerate(model.classes) if kind.threat]
    labelled = [example for example in examples if example.labels]
    done = 0
    total = sum(example.area for example in labelled)
    for example in labelled:
        sheet = example.sheet
        targets = example.targets(classes or len(model.taught))[:, :, : len(model.classes)]
        scorer = Scorer(model, sheet.first_cell, sheet.shape[1])
        extent_m = (sheet.positions_m[0], sheet.positions_m[-1])
        trackers = {
            evidence: Tracker(
                model, members, replace(model.threat_thresholds, evidence=evidence), scorer.positions_m, extent_m
            )
            for evidence in (result.curve if members else ())
        }
        if advised and members and (recording := example.recording):
            ask = partial(read_opinions, recording, model)
            Scheduler(Analyst.of(model), recording.layout, trackers[own], recording.start.timestamp(), ask)
        events: dict[float, list[Event]] = {evidence: [] for evidence in trackers}
        judged = 0
        for scores in _scores(scorer, example):
            answers = targets[_target_rows(example, scores.times_s), :: model.network.step[1]].copy()
            answers[~scores.values.any(axis=2)] = UNLABELLED  # nothing was recorded there
            result.windows.add(scores.values, answers, scores.times_s, scorer.positions_m)
            judged += int((answers[:, :, members] != UNLABELLED).any(axis=2).sum())
            for evidence, tracker in trackers.items():
                events[evidence] += tracker.push(scores)
            progress((done := done + len(scores.times_s) * model.network.step[0] * sheet.shape[1]) / total)
        for evidence, tracker in trackers.items():
            km_hours = judged * tracker.step_s * tracker.pitch_m / 3.6e6
            threats = {*model.threats, *other_threats}
            scored = score_events(events[evidence] + tracker.flush(), example.labels, threats, km_hours)
            nuisances = [event for event in scored.nuisances if _is_judged(event, example, targets[:, :, members[0]])]
            result.curve[evidence] += replace(scored, nuisances=nuisances)
            if evidence == own:
                result.unjudged += len(scored.nuisances) - len(nuisances)
                result.homes |= dict.fromkeys([*nuisances, *(outcome.threat for outcome in scored.outcomes)], example)
    return result


def _scores(scorer: Scorer, example: Example) -> Iterator[Scores]:
    for rows in example.sheet.rows(example.first, example.stop):
        yield from scorer.push(rows)
    yield from scorer.flush()


def _target_rows(example: Example, times_s: np.ndarray) -> np.ndarray:
    rows = np.rint((times_s - example.sheet.start_s) / ROW_S).astype(np.int64)
    return rows.clip(example.first, example.stop - 1) // TARGET_ROWS


def _is_judged(event: Event, example: Example, targets: np.ndarray) -> bool:
    """Whether labels cover a third of the event. An event in unlabelled fibre may well be real."""
    sheet = example.sheet
    times_s = np.linspace(event.start.timestamp(), event.end.timestamp(), 9)
    cells = (event.position_at(times_s) // sheet.cell_m - sheet.first_cell).astype(int).clip(0, sheet.shape[1] - 1)
    return bool((targets[_target_rows(example, times_s), cells] != UNLABELLED).mean() >= 1 / 3)

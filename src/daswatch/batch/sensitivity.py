"""`daswatch.sensitivity`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from daswatch.batch.site_job import FibreJob, SiteJob
from daswatch.cover.check import span_of
from daswatch.cover.findings import Span, without
from daswatch.cover.hearing import REFERENCE_DB
from daswatch.detection.detector import Detector
from daswatch.errors import UsageError
from daswatch.evaluation.lost_fibre import losses_in
from daswatch.evaluation.overlay import SPEEDS_M_S, Listener
from daswatch.evaluation.reference import Reference, measure
from daswatch.evaluation.sensitivity import StretchTests, plan_episodes, quiet_db, stretches_of, try_stretches
from daswatch.evaluation.trial_log import Pass, read_trials
from daswatch.files import PathLike, check_writable
from daswatch.io.recordings import Recording
from daswatch.io.tables import writing
from daswatch.models.model import Model
from daswatch.site.file import Site
from daswatch.site.rules import Rules
from daswatch.training.scoring.bounds import binomial_lower
from daswatch.types import Json, Progress, no_progress

TRIALS = 12  # at the reference strength, for each stretch; four of each class
MOST_TRIALS = 200_000  # in all, which is hours of work
COLUMNS = (
    *("fibre", "from_m", "to_m", "from_kp", "to_kp", "zone", "chance", "found", "trials", "lower_95", "weakest_db"),
    *(f"{label}_{figure}" for label in SPEEDS_M_S for figure in ("db", "chance")),
)


@dataclass(frozen=True)
class Wishes:
    reference_db: float
    trials: int
    stretch_m: float | None
    seed: int

    def __post_init__(self) -> None:
        if not -20 <= self.reference_db <= 80:
            raise UsageError("--reference must be between -20 and 80 dB")
        if self.trials < len(SPEEDS_M_S) or self.seed < 0 or not (self.stretch_m is None or self.stretch_m >= 10):
            raise UsageError(
                f"--trials must be {len(SPEEDS_M_S)} or more, --stretch 10 m or more, and --seed 0 or more"
            )


def sensitivity(
    source: PathLike | Sequence[PathLike],
    site: PathLike | None = None,
    *,
    labels: PathLike | None = None,
    model: Model | PathLike | None = None,
    fibre: str | None = None,
    out: PathLike | None = None,
    report: PathLike | None = None,
    reference_db: float = REFERENCE_DB,
    trials: int = TRIALS,
    stretch_m: float | None = None,
    seed: int = 0,
    progress: Progress = no_progress,
    **read_options: Any,
) -> Json:
    """What each stretch of a fibre can hear, as `sensitivity --json` prints it.

    Args:
        source: Recordings of the fibre's ordinary background, or folders of them.
        site: A site file, whose model, zones and mutes then count.
        labels: A log of staged trials in these recordings. Their strengths then set the reference.
        model: By default the site's, or else the bundled one.
        fibre: Which of the site's fibres the recordings are of, if their folders do not say.
        out: A table to write, as .csv or .jsonl.
        report: An HTML page to write.
        reference_db: The reference threat's strength over the fibre's quiet.
        trials: How many reference threats each stretch gets.
        stretch_m: By default 50 m, or a hundredth of the fibre if that is more.
        seed: It draws the threats.
        reading options: The fields of `ReadOptions`.
    """
    wishes = Wishes(reference_db, trials, stretch_m, seed)
    if out:
        writing.check_table_path(Path(out), has_route=False)
    if report:
        check_writable(Path(report))
    if fibre and not site:
        raise UsageError("--fibre needs --site")
    job = SiteJob.open(source, site or Site.of_no_file(), fibre, model, read_options)
    job.check_not_input([out, report], labels)
    staged = (
        read_trials(Path(labels), job.site, job.recordings, read_options.get("timezone"), job.fibres[0].read_report)
        if labels
        else []
    )
    passes = [one for trial in staged for one in trial.passes]
    losses: list[str] = []
    rows = [row for one in job.fibres for row in _map_fibre(one, job.model, passes, wishes, progress, losses.append)]
    summary = {
        "site": job.site.name if site else None,
        "model": job.model.hash,
        "reference_db": reference_db,
        "staged_trials": len(staged),
        "stretches": rows,
        "warnings": [
            *dict.fromkeys(losses),
            *(f"skipped {problem}" for one in job.fibres for problem in one.read_report.problems),
            *(f"no recordings were given of fibre {name}" for name in job.left_out),
        ],
        "complete": not any(one.read_report.problems for one in job.fibres),
        "assumptions": [line for one in job.fibres for line in one.read_report.assumptions],
    }
    if out:
        writing.write_rows(Path(out), rows, COLUMNS)
    if report:
        from daswatch.reports.sensitivity import write_sensitivity

        write_sensitivity(report, summary)
    return summary


def _map_fibre(
    job: FibreJob, model: Model, passes: Sequence[Pass], wishes: Wishes, progress: Progress, warn: Callable[[str], None]
) -> Iterator[Json]:
    # Works end, so they are left out; zones, mutes and ignored stretches stay.
    rules = Rules(job.rules.site.model_copy(update={"works": []}), job.rules.fibre, model.names, model.threats)
    listener = Listener(model, rules.sensitivity, lambda event: rules.judge(event).severity is not None)
    for recordings in _by_layout(job.recordings):
        layout = recordings[0].layout
        Detector(model).check(layout, max(recording.duration_s for recording in recordings))
        stretches = stretches_of((layout.first_channel_m, layout.last_channel_m), wishes.stretch_m)
        if 2 * wishes.trials * len(stretches) > MOST_TRIALS:
            raise UsageError(f"a map is limited to {MOST_TRIALS:,} trials; lower --trials, or raise --stretch")
        own = [one for one in passes if one.recording in recordings]
        episodes = plan_episodes(recordings, [one.label for one in own], wishes.trials)
        losses = losses_in(recordings, [(one.start, one.end) for one in episodes], rules.left_out)
        for loss in losses:
            warn(": ".join(filter(None, (rules.fibre.name, loss.finding.detail))) + "; nothing counts as found there")
        lost = [loss.finding.span for loss in losses]
        is_all_lost = not without([span_of(layout)], [*lost, *rules.left_out])
        level_db = quiet_db(recordings, [] if is_all_lost else [*lost, *rules.left_out])
        measured = list(filter(None, (measure(one.label, one.recording, level_db) for one in own)))
        reference = Reference(level_db, wishes.reference_db, measured)
        try_stretches(stretches, episodes, reference, listener, losses, wishes.seed, progress)
        yield from map(partial(_as_row, rules, reference), stretches)


def _by_layout(recordings: Sequence[Recording]) -> list[list[Recording]]:
    groups: list[list[Recording]] = []
    for recording in recordings:
        group = next((group for group in groups if group[0].layout.matches(recording.layout)), None)
        if group is None:
            groups.append([recording])
        else:
            group.append(recording)
    return sorted(groups, key=lambda group: group[0].layout.first_channel_m)


def _as_row(rules: Rules, reference: Reference, stretch: StretchTests) -> Json:
    from_m, to_m = stretch.span
    found = sum(was_found for _, was_found in stretch.at_reference)
    trials = len(stretch.at_reference)
    weakest_db = stretch.weakest_db
    row = {
        **_place_of(rules, stretch.span),
        "chance": round(found / trials, 3),
        "found": found,
        "trials": trials,
        "lower_95": round(binomial_lower(found, trials), 3),
        "weakest_db": None if weakest_db is None else round(weakest_db, 1),
    }
    for label in SPEEDS_M_S:
        own = [was_found for trial, was_found in stretch.at_reference if trial.label == label]
        row[f"{label}_db"] = round(reference.strength_db(label, (from_m + to_m) / 2), 1)
        row[f"{label}_chance"] = round(sum(own) / len(own), 3)
    return row


def _place_of(rules: Rules, span: Span) -> Json:
    from_kp, to_kp = (rules.route.kp_at(end_m) if rules.route else None for end_m in span)
    zone = ", ".join(rules.zones_between(span[0] + 1, span[1] - 1)) or None
    return {
        "fibre": rules.fibre.name,
        "from_m": span[0],
        "to_m": span[1],
        "from_kp": from_kp,
        "to_kp": to_kp,
        "zone": zone,
    }

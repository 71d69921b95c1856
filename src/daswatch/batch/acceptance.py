"""`daswatch.evaluate` with a site file."""

from __future__ import annotations

import hashlib
import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from daswatch.batch.detect import Detections, Means
from daswatch.batch.site_job import FibreJob, SiteJob
from daswatch.batch.site_run import SiteRun, examine_together
from daswatch.cover.check import span_of
from daswatch.cover.findings import merged, without
from daswatch.errors import UsageError
from daswatch.evaluation.acceptance import Acceptance, FibreOutcome
from daswatch.evaluation.trial_log import StagedTrial, read_trials
from daswatch.files import PathLike
from daswatch.io.read_report import ReadReport
from daswatch.models.model import Model
from daswatch.training.data.site_data import seen_by
from daswatch.types import Json, Progress

REQUIREMENT = 0.9  # with 95% confidence, as many clients ask; it takes 29 trials with no miss
MOST_REQUIRED = 0.9999
FLAGS = {"rate_hz": "--rate", "spacing_m": "--spacing", "first_channel_m": "--first-channel"}


@dataclass(frozen=True, eq=False)
class AcceptanceRun:
    acceptance: Acceptance
    summary: Json
    read_reports: Sequence[ReadReport]


@dataclass(frozen=True)
class AcceptanceTest:
    """What `evaluate` was asked for. The fields are named as its options are."""

    paths: Sequence[Path]
    labels: Path
    site: Path
    fibre: str | None
    model: Model | PathLike | None
    requirement: float
    harmless: Collection[str]
    report: PathLike | None
    read_options: dict[str, Any]

    def __post_init__(self) -> None:
        if not 0 < self.requirement <= MOST_REQUIRED:
            raise UsageError(f"--requirement must be a share of at most {MOST_REQUIRED}, such as 0.9")

    def run(self, progress: Progress) -> AcceptanceRun:
        job = SiteJob.open(self.paths, self.site, self.fibre, self.model, self.read_options)
        job.check_not_input([self.report], self.labels)
        if known := [name for name in self.harmless if name in job.model.threats]:
            raise UsageError(f"--harmless is for classes that the model lacks, and {known[0]} is one of its threats")
        trials = read_trials(
            self.labels, job.site, job.recordings, self.read_options.get("timezone"), job.fibres[0].read_report
        )
        trials = [trial for trial in trials if trial.label.label not in self.harmless]
        done = _score(job, trials, self, progress)
        if self.report:
            from daswatch.reports.acceptance import write_acceptance

            write_acceptance(self.report, done.acceptance, done.summary, job.model)
        return done

    @property
    def command(self) -> str:
        """It gives the same figures and the same page."""
        folder = None if isinstance(self.model, Model) else self.model
        options: dict[str, Any] = {"labels": self.labels, "site": self.site, "fibre": self.fibre, "model": folder}
        options |= {"requirement": self.requirement, **self.read_options, "report": self.report}
        words = ["daswatch", "evaluate", *map(str, self.paths)]
        for name, value in (*options.items(), *(("harmless", name) for name in self.harmless)):
            if value is not None:
                words += [FLAGS.get(name) or f"--{name.replace('_', '-')}", str(value)]
        return shlex.join(words)


def _score(job: SiteJob, trials: Sequence[StagedTrial], test: AcceptanceTest, progress: Progress) -> AcceptanceRun:
    runs = [SiteRun(one.plan, one.read_report, job.model, one.rules, False, Means()) for one in job.fibres]
    outcomes = examine_together(runs, progress)
    fibres = {
        run.rules.fibre.name: FibreOutcome(run.rules, run.heard, run.alarming, run.alarms, _km_hours(one, found))
        for one, run, found in zip(job.fibres, runs, outcomes, strict=True)
    }
    acceptance = Acceptance.of(trials, fibres, test.requirement)
    recordings = [recording for one in job.fibres for recording in one.recordings]
    cautions = [
        f"the model was trained on {name}, so these scores flatter it" for name in seen_by(job.model, recordings)
    ]
    cautions += [f"no recordings were given of fibre {name}" for name in job.left_out]
    cautions += [f"not examined: {line}" for found in outcomes for line in found.coverage.caveats()]
    if strangers := sorted({trial.label.label for trial in trials} - set(job.model.names)):
        cautions.append(f"the model has no class {', '.join(strangers)}; those trials count, and any alarm finds them")
    finds = Counter(id for verdict in acceptance.verdicts if verdict.is_found for id in verdict.alarm_ids)
    if shared := sum(count for count in finds.values() if count > 1):
        cautions.append(f"{shared} trials share their alarm with another, so the bounds may flatter the site")
    files = dict.fromkeys(piece.path for recording in recordings for piece in recording.pieces if piece.path)
    routes = dict.fromkeys(fibre.route for fibre in job.site.fibres if fibre.route)
    hashes = {
        "data": hash_of(files, progress),
        "labels": hash_of([test.labels]),
        "site": hash_of([job.site.path]),
        "routes": hash_of(routes) if routes else None,
        "model": job.model.hash,
    }
    about = {
        "site": job.site.name,
        "model": job.model.hash,
        "hashes": hashes,
        "command": test.command,
        "warnings": cautions,
    }
    return AcceptanceRun(acceptance, about | acceptance.summary(), [one.read_report for one in job.fibres])


def _km_hours(job: FibreJob, found: Detections) -> float:
    """Less the ignored stretches, where no nuisance could be raised."""
    spans = merged(span_of(recording.layout) for recording in job.recordings)
    left = without(spans, [(stretch.from_m, stretch.to_m) for stretch in job.rules.ignore])
    return found.coverage.km_hours * float(np.diff(left).sum() / np.diff(spans).sum())


def hash_of(paths: Iterable[Path], progress: Progress | None = None) -> str:
    """The SHA-256 of one file; or of several, that of their own hashes in hex, sorted, each on a line."""
    files = list(paths)
    digests = []
    for path in files:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
        if progress:
            progress("Hashing", len(digests) / len(files))
    if len(digests) == 1:
        return digests[0]
    return hashlib.sha256("".join(f"{digest}\n" for digest in sorted(digests)).encode()).hexdigest()

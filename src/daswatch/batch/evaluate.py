"""`daswatch.evaluate`."""

from __future__ import annotations

import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any

from daswatch.batch.acceptance import REQUIREMENT, AcceptanceTest
from daswatch.batch.site_job import as_paths
from daswatch.errors import DaswatchWarning
from daswatch.files import PathLike, check_distinct, check_writable
from daswatch.io.pieces import Source
from daswatch.io.read_options import ReadOptions
from daswatch.models.model import Model, load_model
from daswatch.training.data.site_data import SiteData
from daswatch.training.scoring.evaluation import evaluate_site
from daswatch.types import Progress, no_progress


def evaluate(
    source: Source,
    labels: PathLike,
    model: Model | PathLike | None = None,
    *,
    report: PathLike | None = None,
    harmless: Collection[str] = (),
    site: PathLike | None = None,
    fibre: str | None = None,
    requirement: float = REQUIREMENT,
    progress: Progress = no_progress,
    **read_options: Any,
) -> dict[str, Any]:
    """Scores by event and by window, as `evaluate --json` prints them. `report` names an HTML page to write.

    A labelled class that the model lacks is a threat, unless it is `harmless`. With a `site` file, it is the acceptance
    test instead: `labels` is the log of trials, alarms are scored, and each zone must find the share `requirement`.
    """
    if report:
        check_writable(Path(report))
        check_distinct([report], [labels])
    if site:
        test = AcceptanceTest(
            as_paths(source), Path(labels), Path(site), fibre, model, requirement, harmless, report, read_options
        )
        summary = test.run(progress).summary
        for caution in summary["warnings"]:
            warnings.warn(caution, DaswatchWarning, stacklevel=2)
        return summary
    evaluation = evaluate_site(
        SiteData.open(source, labels, ReadOptions.of(read_options)), load_model(model), progress, harmless
    )
    if report:
        from daswatch.reports.evaluation import write_evaluation

        write_evaluation(report, evaluation)
    evaluation.read_report.warn()
    for caution in evaluation.cautions:
        warnings.warn(caution, DaswatchWarning, stacklevel=2)
    return evaluation.summary()

"""`daswatch.evaluate`."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any

from daswatch.errors import DaswatchWarning
from daswatch.files import PathLike, check_writable
from daswatch.io.hints import Hints
from daswatch.io.pieces import Source
from daswatch.models.model import Model, load_model
from daswatch.training.evaluation import evaluate_site
from daswatch.training.site_data import SiteData
from daswatch.types import Progress, no_progress


def evaluate(
    source: Source,
    labels: PathLike,
    model: Model | PathLike | None = None,
    *,
    report: PathLike | None = None,
    progress: Progress = no_progress,
    **hints: Any,
) -> dict[str, Any]:
    """Scores by event and by window, as `evaluate --json` prints them. `report` names an HTML page to write."""
    if report:
        check_writable(Path(report))
    evaluation = evaluate_site(SiteData.open(source, labels, Hints(**hints)), load_model(model), progress)
    if report:
        from daswatch.reports.evaluation import write_evaluation

        write_evaluation(report, evaluation)
    evaluation.journal.warn()
    for caution in evaluation.cautions:
        warnings.warn(caution, DaswatchWarning, stacklevel=2)
    return evaluation.summary()

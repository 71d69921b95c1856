"""`daswatch evaluate`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from daswatch.cli.options import READING, AsJson, LabelTable, ModelFolder, Paths, with_options
from daswatch.cli.terminal import progress_bar, show, show_table, tell, tell_assumptions, tell_journal


@with_options(READING)
def evaluate(
    paths: Paths,
    labels: LabelTable,
    model: ModelFolder = None,
    as_json: AsJson = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write an HTML page with curves and mistakes.")
    ] = None,
    **hints: Any,
) -> None:
    """Score a model against a label table."""
    from daswatch.files import check_writable
    from daswatch.io.hints import Hints
    from daswatch.io.recordings import check_not_input
    from daswatch.models.model import load_model
    from daswatch.training import event_scores
    from daswatch.training.evaluation import evaluate_site
    from daswatch.training.site_data import SiteData

    if report:
        check_writable(report)
    site = SiteData.open(paths, labels, Hints(**hints))
    check_not_input([report], list(site.labels))
    tell_assumptions(site.journal)
    with progress_bar() as progress:
        evaluation = evaluate_site(site, load_model(model), progress)
    summary = evaluation.summary()
    if as_json:
        print(json.dumps(summary))
    else:
        windows = summary["windows"]
        show("By event", bold=True)
        for name, text in event_scores.describe(summary["events"]):
            show(f"  {name:<18}{text}")
        show_scores("By window", windows)
        show()
        show("Reconstruction PSNR: {:.1f} dB ({:.1f}-{:.1f})".format(windows["psnr_db"], *windows["psnr_db_interval"]))
    if report:
        from daswatch.reports.evaluation import write_evaluation

        write_evaluation(report, evaluation)
    for caution in evaluation.cautions:
        tell(f"Warning: {caution}", "yellow")
    tell_journal(site.journal)


def show_scores(heading: str, summary: dict[str, Any]) -> None:
    """Each class's rates, and the confusion matrix."""
    from daswatch.training import window_scores

    show()
    show_table((f"{heading} (95% interval)", *window_scores.RATES.values()), window_scores.describe(summary))
    show()
    rows = [
        (name, *(f"{count:,}" for count in row))
        for name, row in zip(summary["classes"], summary["confusion"], strict=True)
    ]
    show_table(("Labelled \\ judged", *summary["classes"]), rows, right=range(1, len(rows) + 1))

"""`daswatch evaluate`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from daswatch import wording
from daswatch.cli.options import READING, AsJson, LabelTable, ModelFolder, Paths, with_options
from daswatch.cli.terminal import progress_bar, show, show_table, tell, tell_assumptions, tell_read_report
from daswatch.errors import UsageError

if TYPE_CHECKING:
    from daswatch.batch.acceptance import AcceptanceTest


@with_options(READING)
def evaluate(
    paths: Paths,
    labels: LabelTable,
    model: ModelFolder = None,
    as_json: AsJson = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write an HTML page with curves and mistakes.")
    ] = None,
    harmless: Annotated[
        list[str] | None, typer.Option(metavar="CLASS", help="A class that the model lacks, and is no threat.")
    ] = None,
    site_file: Annotated[
        Path | None,
        typer.Option("--site", metavar="SITE.toml", help="Score this site's alarms, as an acceptance test."),
    ] = None,
    fibre: Annotated[str | None, typer.Option(metavar="NAME", help="Which of the site's fibres they are of.")] = None,
    requirement: Annotated[
        float, typer.Option(metavar="SHARE", help="What each zone must find, with 95% confidence.")
    ] = 0.9,
    **read_options: Any,
) -> None:
    """Score a model against a label table, or a site against its staged trials."""
    from daswatch.batch.acceptance import AcceptanceTest
    from daswatch.files import check_distinct, check_writable
    from daswatch.io.read_options import ReadOptions
    from daswatch.io.recordings import check_not_input
    from daswatch.models.model import load_model
    from daswatch.training.data.site_data import SiteData
    from daswatch.training.scoring import event_scores
    from daswatch.training.scoring.evaluation import evaluate_site

    if report:
        check_writable(report)
    spared = [name.lower() for name in harmless or ()]
    if site_file:
        _accept(
            AcceptanceTest(paths, labels, site_file, fibre, model, requirement, spared, report, read_options), as_json
        )
        return
    if fibre:
        raise UsageError("--fibre needs --site")
    site = SiteData.open(paths, labels, ReadOptions.of(read_options))
    check_distinct([report], [labels])
    check_not_input([report], list(site.labels))
    tell_assumptions(site.read_report)
    with progress_bar() as progress:
        evaluation = evaluate_site(site, load_model(model), progress, spared)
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
    tell_read_report(site.read_report)


def _accept(test: AcceptanceTest, as_json: bool) -> None:
    with progress_bar() as progress:
        done = test.run(progress)
    for read_report in done.read_reports:
        tell_assumptions(read_report)
    if as_json:
        print(json.dumps(done.summary))
    else:
        _show_acceptance(done.summary)
    for caution in done.summary["warnings"]:
        tell(f"Warning: {caution}", "yellow")
    if any(read_report.problems for read_report in done.read_reports):
        raise typer.Exit(1)


def _show_acceptance(summary: dict[str, Any]) -> None:
    def cells(name: str, label: str, row: dict[str, Any]) -> tuple[str, ...]:
        result = (
            "pass" if row["passed"] else f"{'fail' if row['trials'] else 'not tried'}; {row['more_trials']} more trials"
        )
        return name, label, f"{row['found']} of {row['trials']}", wording.at_least(row["lower_95"]), result

    whole = summary["all"]
    places = [(row["zone"], row) for row in summary["zones"]]
    if places and summary["outside_zones"]["trials"]:
        places.append(("Outside zones", summary["outside_zones"]))
    rows = []
    for name, row in (*places, ("The whole site", whole)):
        rows += [cells(name, "all", row), *(cells("", own["class"], own) for own in row["classes"])]
    show_table(("Zone", "Class", "Found", "At least (95%)", f"For {100 * summary['requirement']:g}%"), rows, (2, 3))
    show()
    if whole["found"]:
        show(
            f"The median delay is {whole['median_delay_s']:.1f} s, "
            f"and the median error {whole['median_error_m']:.1f} m."
        )
    if whole["km_hours"]:
        show(
            f"{whole['km_hours']:.3g} km-hours gave {wording.counted(whole['nuisances'], 'nuisance alarm')}: "
            f"{whole['nuisances_per_km_day']:,.1f} per km per day, "
            f"and at most {whole['nuisances_per_km_day_upper']:,.1f} (95%)."
        )
    for missed in summary["missed"]:
        show(f"Row {missed['row']}, {missed['class']} at {missed['position_m']:,.0f} m, was missed: {missed['why']}.")
    for objection in summary["objections"]:
        show(wording.sentence(objection))
    show(f"The site {'passes' if summary['passed'] else 'does not pass'}.", bold=True)


def show_scores(heading: str, summary: dict[str, Any]) -> None:
    """Each class's rates, and the confusion matrix."""
    from daswatch.training.scoring import window_scores

    show()
    show_table((f"{heading} (95% interval)", *window_scores.RATES.values()), window_scores.describe(summary))
    show()
    rows = [
        (name, *(f"{count:,}" for count in row))
        for name, row in zip(summary["classes"], summary["confusion"], strict=True)
    ]
    show_table(("Labelled \\ judged", *summary["classes"]), rows, right=range(1, len(rows) + 1))

"""`daswatch detect`."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from daswatch import wording
from daswatch.cli.options import READING, ModelFolder, Paths, with_options
from daswatch.cli.store import show_alarms
from daswatch.cli.terminal import place, progress_bar, resumable, show_table, tell, tell_assumptions
from daswatch.errors import UsageError

if TYPE_CHECKING:
    from daswatch.detection.results import Detections


@with_options(READING)
def detect(
    paths: Paths,
    model: ModelFolder = None,
    site: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A site file: give the alarms that its rules raise.")
    ] = None,
    fibre: Annotated[str | None, typer.Option(metavar="NAME", help="Which of the site's fibres they are of.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write .csv, .jsonl or, with a route, .geojson.")
    ] = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write an HTML page with the waterfall.")] = None,
    device: Annotated[str, typer.Option(metavar="NAME", help="auto, cpu or cuda.")] = "auto",
    workers: Annotated[int | None, typer.Option(metavar="N", help="Share the work among N local processes.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Share it on this Dask cluster.")] = None,
    second_opinion: Annotated[
        bool | None, typer.Option(help="Ask the second stage; by default, as the model says.")
    ] = None,
    **read_options: Any,
) -> None:
    """Find events in recordings."""
    from daswatch.datasets.tables import write_table
    from daswatch.files import check_writable
    from daswatch.io.read_options import ReadOptions
    from daswatch.io.read_report import ReadReport
    from daswatch.io.recordings import check_not_input, open_recordings
    from daswatch.io.tables import writing

    if report:
        check_writable(report)
    if scheduler:
        paths = [path.absolute() for path in paths]
    if site:
        means = {"device": device, "workers": workers, "scheduler": scheduler}
        _detect_on_site(site, fibre, paths, model, second_opinion, out, report, means, read_options)
        return
    if fibre:
        raise UsageError("--fibre needs --site")
    if out:
        writing.check_table_path(out)
    read_report = ReadReport()
    recordings = open_recordings(paths, ReadOptions.of(read_options), read_report)
    check_not_input([out, report], recordings)
    tell_assumptions(read_report)

    from daswatch.batch.detect import DetectionRun, Means
    from daswatch.models.model import load_model

    chosen = load_model(model).with_second_opinion(second_opinion)
    run = DetectionRun(
        recordings, read_report, chosen, report is not None, Means(device, workers, scheduler, out or Means.home)
    )
    with resumable() if run.means.on_cluster else progress_bar() as progress:
        found = run.examine(progress)
    if out:
        write_table(out, found)
    elif found:
        rows = [
            (
                f"{event.start:%Y-%m-%d %H:%M:%S}",
                wording.duration(round(event.duration_s, 1)),
                event.label,
                place(event),
                wording.offset(event.offset_m),
                f"{event.score:.2f}",
            )
            for event in found
        ]
        stressed = [event.label in run.model.threats for event in found]
        show_table(
            ("Start (UTC)", "Lasted", "Class", "Position", "From the cable", "Score"), rows, (1, 3, 4, 5), stressed
        )
    if report:
        run.write_report(report, found)
    tell_coverage(found)
    if not found.coverage.complete:
        raise typer.Exit(1)


def _detect_on_site(
    site_file: Path,
    name: str | None,
    paths: list[Path],
    model_folder: Path | None,
    second_opinion: bool | None,
    out: Path | None,
    report: Path | None,
    means: dict[str, Any],
    read_options: dict[str, Any],
) -> None:
    from daswatch.io.tables import writing
    from daswatch.site.file import load_site
    from daswatch.store import export

    site = load_site(site_file)
    if out:
        writing.check_table_path(out, site.has_route)

    from daswatch.batch.detect import Means
    from daswatch.batch.site_job import SiteJob
    from daswatch.batch.site_run import SiteRun, examine_together

    job = SiteJob.open(paths, site, name, model_folder, read_options, second_opinion)
    if report and len(job.fibres) > 1:
        raise UsageError("a report is of one fibre; choose it with --fibre")
    job.check_not_input([out, report])
    runs = []
    for one in job.fibres:
        tell_assumptions(one.read_report)
        own_means = Means(**means, home=out or Means.home)
        runs.append(SiteRun(one.plan, one.read_report, job.model, one.rules, report is not None, own_means))
    with resumable() if runs[0].means.on_cluster else progress_bar() as progress:
        outcomes = examine_together(runs, progress)
    alarms = sorted((alarm for run in runs for alarm in run.alarms), key=lambda one: (one.start, one.position_m or 0))
    rows = [alarm.as_json() for alarm in alarms]
    if out:
        writing.write_rows(out, export.with_local_times(rows, job.site.timezone), export.TABLES["alarms"])
    else:
        show_alarms(rows)
    tell(f"The site's rules raise {wording.counted(len(rows), 'alarm')}.")
    if report:
        runs[0].write_report(report, outcomes[0])
    for run, found in zip(runs, outcomes, strict=True):
        if run.rules.fibre.name:
            tell(f"Fibre {run.rules.fibre.name}:")
        tell_coverage(found)
    if name is None and job.left_out:
        tell(f"Not examined: no recordings were given of {', '.join(job.left_out)}.", "yellow")
    if not all(found.coverage.complete for found in outcomes):
        raise typer.Exit(1)


def tell_coverage(found: Detections) -> None:
    from daswatch.io.read_report import shortened

    for note in shortened(found.coverage.read_report.notes):
        tell(f"Note: {note}")
    counts = ", ".join(f"{count:,} {name}" for name, count in Counter(event.label for event in found).most_common())
    tell(f"Found {wording.counted(len(found), 'event')}{': ' if found else ''}{counts}.")
    tell(found.coverage.summary())
    for caveat in found.coverage.caveats():
        tell(f"Not examined: {caveat}", "yellow")

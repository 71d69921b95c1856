"""`daswatch detect`."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from daswatch import wording
from daswatch.cli.monitor import show_alarms
from daswatch.cli.options import READING, ModelFolder, Paths, with_options
from daswatch.cli.terminal import place, progress_bar, resumable, show_table, tell, tell_assumptions

if TYPE_CHECKING:
    from daswatch.detection.results import Detections


@with_options(READING)
def detect(
    paths: Paths,
    model: ModelFolder = None,
    site: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A site file: give the alarms that its rules raise.")
    ] = None,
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
    **hints: Any,
) -> None:
    """Find events in recordings."""
    from daswatch.datasets.tables import check_table_path, write_table
    from daswatch.files import check_writable
    from daswatch.io.hints import Hints
    from daswatch.io.journal import Journal
    from daswatch.io.recordings import check_not_input, open_recordings

    settings = None
    if site:
        from daswatch.alarms import export
        from daswatch.alarms.site import load_site

        settings = load_site(site)
        hints, model = (settings.source.hints if settings.source else {}) | hints, model or settings.model
    if out and settings:
        export.check_export_path(out, settings.route is not None)
    elif out:
        check_table_path(out)
    if report:
        check_writable(report)
    journal = Journal()
    recordings = open_recordings([path.absolute() for path in paths] if scheduler else paths, Hints(**hints), journal)
    check_not_input([out, report], recordings)
    tell_assumptions(journal)

    from daswatch.batch.detect import DetectionRun, Means
    from daswatch.models.model import load_model

    chosen, auditor = load_model(model).with_second_opinion(second_opinion), None
    if settings:
        from daswatch.batch.alarms import Auditor

        auditor = Auditor(settings, chosen)
    run = DetectionRun(
        recordings, journal, chosen, report is not None, auditor, Means(device, workers, scheduler, out or Means.home)
    )
    with resumable() if run.means.on_cluster else progress_bar() as progress:
        found = run.examine(progress)
    if auditor:
        alarms = [alarm.as_json() for alarm in auditor.alarms]
        export.export(out, alarms, export.TABLES["alarms"]) if out else show_alarms(alarms)
        tell(f"The site's rules raise {wording.counted(len(alarms), 'alarm')}.")
        if run.means.on_cluster:
            tell("Not examined: workers do not look for cuts or other faults.", "yellow")
    elif out:
        write_table(out, found)
    elif found:
        rows = [
            (
                f"{event.start:%Y-%m-%d %H:%M:%S}",
                wording.duration(round(event.duration_s, 1)),
                event.label,
                place(event),
                f"{event.score:.2f}",
            )
            for event in found
        ]
        stressed = [event.label in run.model.threats for event in found]
        show_table(("Start (UTC)", "Lasted", "Class", "Position", "Score"), rows, (1, 3, 4), stressed)
    if report:
        run.write_report(report, found)
    tell_coverage(found)
    if not found.coverage.complete:
        raise typer.Exit(1)


def tell_coverage(found: Detections) -> None:
    from daswatch.io.journal import shortened

    for note in shortened(found.coverage.journal.notes):
        tell(f"Note: {note}")
    counts = ", ".join(f"{count:,} {name}" for name, count in Counter(event.label for event in found).most_common())
    tell(f"Found {wording.counted(len(found), 'event')}{': ' if found else ''}{counts}.")
    tell(found.coverage.summary())
    for caveat in found.coverage.caveats():
        tell(f"Not examined: {caveat}", "yellow")

"""`daswatch inspect`."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from daswatch import wording
from daswatch.cli.options import READING, AsJson, Paths, with_options
from daswatch.cli.terminal import progress_bar, show, tell_assumptions, tell_read_report

if TYPE_CHECKING:
    from daswatch.batch.inspection import Inspection
    from daswatch.io.recordings import Recording


@with_options(READING)
def inspect(
    paths: Paths,
    as_json: AsJson = False,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the waterfall and the spectrum.")] = None,
    **read_options: Any,
) -> None:
    """Describe recordings, with their gaps and bad channels."""
    from daswatch.batch import inspection

    if plot:
        from daswatch.reports.figures import check_plot_path
        from daswatch.reports.survey import plot_survey

        check_plot_path(plot)
    result = inspection.inspect(paths, **read_options)
    read_report = result.read_report
    tell_assumptions(read_report)
    if as_json:
        for row in result.files():
            print(json.dumps(row))
    else:
        for recording in result.recordings:
            _describe(recording, result)
    if plot:
        with progress_bar() as progress:
            plot_survey(plot, result.recordings, progress)
    own = set() if as_json else {gap for recording in result.recordings for gap in recording.gaps}
    tell_read_report(replace(read_report, gaps=[gap for gap in read_report.gaps if gap not in own]))


def _describe(recording: Recording, result: Inspection) -> None:
    from daswatch.io.read_report import shortened
    from daswatch.types import iso

    layout = recording.layout
    first = recording.pieces[0]
    gaps = recording.gaps
    files = wording.counted(len({piece.name for piece in recording.pieces}), "file")
    lines = [
        ("Format", f"{first.header.format}, {first.header.dtype.name} {first.quantity.value}, {files}"),
        ("Time", f"{iso(recording.start)} to {iso(recording.end)}"),
        ("Samples", f"{recording.samples:,} at {layout.rate_hz:g} Hz ({wording.duration(recording.duration_s)})"),
        ("Channels", f"{layout.channels:,}, {layout.spacing_m:g} m apart"),
        ("Extent", f"{layout.first_channel_m:,.2f} to {layout.last_channel_m:,.2f} m"),
    ]
    lines += [("" if k else "Gaps", line) for k, line in enumerate(shortened([str(gap) for gap in gaps]) or ["none"])]
    for name, by_piece in (("Dead", result.dead), ("Saturated", result.saturated)):
        channels = sorted(
            {channel for piece in recording.pieces if piece in by_piece for channel in by_piece[piece].tolist()}
        )
        lines.append(
            (name, f"{wording.counted(len(channels), 'channel')}: {wording.ranges(channels)}" if channels else "none")
        )
    show(recording.name, bold=True)
    for name, text in lines:
        show(f"  {name:<11}{text}")

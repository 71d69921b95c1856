"""Printing: results to standard output, and all else to standard error. Users' text is never markup."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

from daswatch import wording

if TYPE_CHECKING:
    from daswatch.io.read_report import ReadReport
    from daswatch.types import Label, Progress

LOG_EVERY_S = 15.0


def printable(text: str) -> str:
    """A file's name may hold control characters, which a terminal would obey."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def tell(text: str, colour: str | None = None) -> None:
    typer.secho(printable(text), fg=colour, err=True)


def show(text: str = "", colour: str | None = None, bold: bool = False) -> None:
    typer.secho(printable(text), fg=colour, bold=bold)


def show_table(
    heads: Sequence[str], rows: Sequence[Sequence[str]], right: Sequence[int] = (), stressed: Sequence[bool] = ()
) -> None:
    """Columns that are never cut short or wrapped, so that the table can be piped. `right` are aligned right."""
    widths = [max(map(len, column)) for column in zip(heads, *rows, strict=True)]

    def line(cells: Sequence[str]) -> str:
        return "  ".join((cell.rjust if k in right else cell.ljust)(widths[k]) for k, cell in enumerate(cells)).rstrip()

    show(line(heads), bold=True)
    for k, row in enumerate(rows):
        show(line(row), "red" if stressed and stressed[k] else None)


def place(label: Label) -> str:
    moves = round(label.position_m) != round(label.end_position_m)
    return f"{label.position_m:,.0f}" + f" to {label.end_position_m:,.0f}" * moves + " m"


def span(label: Label) -> str:
    return f"{label.start:%H:%M:%S} for {wording.duration(round(label.duration_s))}"


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar for each stage of the work on a terminal; in a log, a line now and then."""
    if not sys.stderr.isatty():
        told = time.monotonic()

        def log(stage: str, share: float) -> None:
            nonlocal told
            if time.monotonic() - told > LOG_EVERY_S:
                told = time.monotonic()
                tell(f"{stage}: {share:.0%}")

        yield log
        return
    from rich import console, progress

    with progress.Progress(console=console.Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        tasks: dict[str, progress.TaskID] = {}

        def update(stage: str, share: float) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage, total=1)
            bars.update(tasks[stage], completed=share)

        yield update


@contextmanager
def resumable() -> Iterator[Progress]:
    try:
        with progress_bar() as progress:
            yield progress
    except KeyboardInterrupt:
        tell("Stopped. Run the same command again to go on from here.", "yellow")
        raise typer.Exit(130) from None


def tell_read_report(read_report: ReadReport) -> None:
    """End a command that read recordings: with status 1 if some could not be used."""
    from daswatch.io.read_report import shortened

    for note in shortened(read_report.notes) + shortened([str(gap) for gap in read_report.gaps]):
        tell(f"Note: {note}")
    for problem in dict.fromkeys(map(str, read_report.problems)):
        tell(f"Skipped {problem}", "yellow")
    if read_report.problems:
        raise typer.Exit(1)


def tell_assumptions(read_report: ReadReport) -> None:
    for assumption in read_report.assumptions:
        tell(f"Assumed: {assumption}")

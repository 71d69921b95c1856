"""`daswatch levels`, `daswatch scores` and `daswatch latents`."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import daswatch
from daswatch.cli.options import READING, ModelFolder, Paths, with_options
from daswatch.cli.terminal import progress_bar, tell, tell_assumptions, tell_read_report

if TYPE_CHECKING:
    from daswatch.batch.arrays import FibreArray

ArrayOut = Annotated[Path, Option(metavar="FILE.npz", help="The file to write.")]
EXTENT = {
    "from_s": (float, "--from-s", "S", "Begin so long after the recording's start."),
    "to_s": (float, "--to-s", "S", "End so long after the recording's start."),
    "from_m": (float, "--from-m", "M", "Begin at this position."),
    "to_m": (float, "--to-m", "M", "End at this position."),
}


@with_options(EXTENT | READING)
def levels(
    paths: Paths,
    out: ArrayOut,
    model: ModelFolder = None,
    padded: Annotated[bool, Option("--padded", help="Add the margins that the exported first stage needs.")] = False,
    **options: Any,
) -> None:
    """Write the first stage's input as an array."""
    _write(daswatch.levels, paths, model, out, padded=padded, **options)


@with_options(EXTENT | READING)
def scores(paths: Paths, out: ArrayOut, model: ModelFolder = None, **options: Any) -> None:
    """Write the first stage's score for each window as an array."""
    _write(daswatch.scores, paths, model, out, **options)


@with_options(EXTENT | READING)
def latents(paths: Paths, out: ArrayOut, model: ModelFolder = None, **options: Any) -> None:
    """Write the encoder's output as an array."""
    _write(daswatch.latents, paths, model, out, **options)


def _write(make: Callable[..., FibreArray], paths: list[Path], model: Path | None, out: Path, **options: Any) -> None:
    from daswatch.io.read_report import ReadReport

    read_report = ReadReport()
    with progress_bar() as progress:
        names, times, places = make(
            paths, model, out=out, progress=progress, read_report=read_report, **options
        ).values.shape
    tell_assumptions(read_report)
    tell(f"Wrote {out}: {names} values at each of {times:,} times and {places:,} places.")
    tell_read_report(read_report)

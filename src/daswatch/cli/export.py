"""`daswatch export`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from daswatch.cli.terminal import tell


def export(
    out: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")],
    folder: Annotated[
        Path | None, Argument(metavar="[DIR]", help="A model folder; by default the bundled one.")
    ] = None,
    stage: Annotated[str | None, Option(metavar="first|second", help="By default the first, if there is one.")] = None,
) -> None:
    """Write a model's network as ONNX."""
    from daswatch.models import export as onnx

    tell(f"Wrote the {onnx.export(folder, out, stage)} stage to {out}; its metadata says how to feed it.")

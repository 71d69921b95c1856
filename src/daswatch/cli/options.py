"""Arguments and options that several commands share."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import astuple
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from daswatch.io.read_options import ReadOptions

Command = Callable[..., None]
SiteFile = Annotated[Path, Argument(metavar="SITE.toml", help="The site file.", show_default=False)]
Paths = Annotated[list[Path], Argument(metavar="PATH...", help="Recordings, or folders of them.", show_default=False)]
ModelFolder = Annotated[
    Path | None, Option("--model", metavar="DIR", help="A model folder, instead of the bundled model.")
]
LabelTable = Annotated[Path, Option("--labels", metavar="FILE", help="The label table, as CSV or JSON Lines.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object a line.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same result.")]

READING = {name: astuple(flag) for name, flag in ReadOptions.flags().items()}


def with_options(table: Mapping[str, tuple[Any, str, str, str]]) -> Callable[[Command], Command]:
    """Give a command a shared set of options. Those that the user gives arrive in its `**` parameter."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command, eval_str=True)
        parameters = [one for one in signature.parameters.values() if one.kind is not one.VAR_KEYWORD]
        for name, (kind, flag, metavar, text) in table.items():
            annotation: Any = Annotated[kind | None, Option(flag, metavar=metavar, help=text)]
            parameters.append(
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            )

        @wraps(command)
        def run(**values: Any) -> None:
            command(**{name: value for name, value in values.items() if value is not None or name not in table})

        run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {one.name: one.annotation for one in parameters}
        return run

    return decorate

"""The `daswatch` command. Each command parses, calls the library and prints; heavy imports wait until it runs."""

from __future__ import annotations

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

import daswatch
from daswatch.cli import (
    arrays,
    clips,
    compare,
    denoise,
    detect,
    evaluate,
    export,
    inspect,
    monitor,
    sensitivity,
    simulate,
    store,
    train,
)
from daswatch.errors import DaswatchError, UsageError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    simulate.demo,
    inspect.inspect,
    detect.detect,
    simulate.simulate,
    train.train,
    train.tune,
    evaluate.evaluate,
    compare.compare,
    sensitivity.sensitivity,
    monitor.monitor,
    store.alarms,
    store.changes,
    store.report,
    monitor.accept,
    store.backup,
    export.export,
    arrays.levels,
    arrays.scores,
    arrays.latents,
    denoise.denoise,
):
    app.command()(command)
app.add_typer(clips.app, name="clips")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"daswatch {daswatch.__version__}")
        raise typer.Exit


@app.callback()
def root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Find footsteps, digging, hammering, machinery and vehicles along a buried optical fibre."""


def main(arguments: list[str] | None = None) -> None:
    """Exits with 0 when done, 1 when some input could not be used, and 2 on wrong usage."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name in any script, on a terminal in any locale
    # PyTorch and SciPy make a million objects that live for ever. Sweeping them costs a second a command.
    gc.set_threshold(200_000)
    atexit.register(_skip_last_sweep)
    try:
        app(arguments, prog_name="daswatch")
    except DaswatchError as error:
        _fail(str(error), 2 if isinstance(error, UsageError) else 1)
    except MemoryError:
        _fail("there is not enough memory for this input", 1)


def _skip_last_sweep() -> None:
    if "triton" not in sys.modules:  # it would list its objects as leaks
        gc.freeze()


def _fail(message: str, status: int) -> None:
    from daswatch.cli.terminal import tell

    for line in message.splitlines():
        tell(f"Error: {line}", "red")
    sys.exit(status)

"""`daswatch compare`."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import daswatch
from daswatch.cli.clips import CLIP_TRAINING
from daswatch.cli.options import READING, with_options
from daswatch.cli.terminal import resumable, show, show_table, tell, tell_assumptions, tell_read_report
from daswatch.cli.train import TRAINING, parse_bands
from daswatch.errors import UsageError

NOT_SETTINGS = ("nuisance_per_km_day", "evidence", "harmless", "seed")
SETTINGS: dict[str, tuple[Any, str, str, str]] = {
    name: option for name, option in (TRAINING | CLIP_TRAINING).items() if name not in NOT_SETTINGS
} | {
    "start_from": (str, "--from", "DIR|bundled|scratch", "The model to start from; by default scratch."),
    "batch": (int, "--batch", "N", "Crops, windows or clips in each step."),
    "share": (float, "--share", "SHARE", "The share of the training labels to use, such as 0.02."),
}
# On the command line a number is text too, so that it may hold several values.
LISTED = {name: (str if option[0] in (int, float) else option[0], *option[1:]) for name, option in SETTINGS.items()}


@with_options(LISTED | {"harmless": TRAINING["harmless"]} | READING)
def compare(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Recordings; without --labels, folders of clips.")],
    out: Annotated[Path, Option(metavar="DIR", help="A folder for the tables and plots.")],
    labels: Annotated[Path | None, Option(metavar="FILE", help="The recordings' label table.")] = None,
    variant: Annotated[
        list[str] | None,
        Option(metavar="'NAME: OPTIONS'", help="Such as 'control: --alpha 1 --batch 50'. May be repeated."),
    ] = None,
    seeds: Annotated[int, Option(metavar="N", help="How many times to repeat the cross-validation.")] = 3,
    folds: Annotated[int, Option(metavar="N", help="How many parts to deal the recordings into.")] = 3,
    seed: Annotated[int, Option(metavar="N", help="The first of the seeds.")] = 0,
    only: Annotated[
        list[str] | None, Option(metavar="CLASS", help="Learn this class against all the rest. May be repeated.")
    ] = None,
    **options: Any,
) -> None:
    """Compare ways to train, by cross-validation over recordings and seeds.

    Give any setting several values, such as --method supervised,sslae --share 0.02,1, to compare every combination.
    """
    from daswatch.io.read_report import ReadReport
    from daswatch.reports.comparison import HEADS, table

    settings = {name: _values(name, text) if name in SETTINGS else text for name, text in options.items()}
    variants = dict(map(_variant, variant or ()))
    if len(variants) < len(variant or ()):
        raise UsageError("each --variant needs a name of its own")
    read_report = ReadReport()
    with resumable() as progress:
        comparison = daswatch.compare(
            paths,
            out,
            labels,
            variants=variants,
            seeds=seeds,
            folds=folds,
            seed=seed,
            only=only or (),
            progress=progress,
            read_report=read_report,
            **settings,
        )
    tell_assumptions(read_report)
    show(str(comparison))
    show_table(HEADS, table(comparison), right=range(1, len(HEADS)))
    show("Each ± is a 95% interval over seeds and recordings. A gain is paired with the first variant of its share.")
    tell(f"Wrote the tables and plots to {out}.")
    tell_read_report(read_report)


def _values(name: str, text: str | bool | list[str]) -> Any:
    kind, flag, *_ = SETTINGS[name]
    if not isinstance(text, str):
        return text
    if name == "bands":
        return parse_bands(text)
    try:
        return [kind(value.strip()) for value in text.split(",")]
    except ValueError:
        numbers = "whole numbers" if kind is int else "numbers"
        raise UsageError(f"{flag} takes {numbers} with commas between them, not {text!r}") from None


def _variant(text: str) -> tuple[str, dict[str, Any]]:
    """A switch such as --on/--off has two flags, of which the second means False."""
    title, colon, rest = text.partition(":")
    flags = {flag: name for name, option in SETTINGS.items() for flag in option[1].split("/")}
    settings: dict[str, Any] = {}
    try:
        words = [part for word in shlex.split(rest) for part in (word.split("=", 1) if word[:2] == "--" else [word])]
        while words:
            flag = words.pop(0)
            name = flags[flag]
            kind, both, *_ = SETTINGS[name]
            if kind is bool:
                settings[name] = flag == both.split("/")[0]
            elif kind == list[str]:
                settings.setdefault(name, []).append(words.pop(0))
            else:
                settings[name] = _values(name, words.pop(0))
        if not colon or not title.strip():
            raise ValueError(text)
    except UsageError:
        raise
    except ValueError, LookupError:
        raise UsageError(f"--variant takes a name and settings, like 'control: --alpha 1', not {text!r}") from None
    return title.strip(), settings

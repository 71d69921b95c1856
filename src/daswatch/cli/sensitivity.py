"""`daswatch sensitivity`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

import daswatch
from daswatch import wording
from daswatch.cli.options import READING, AsJson, ModelFolder, Paths, Seed, with_options
from daswatch.cli.terminal import progress_bar, show_table, tell


@with_options(READING)
def sensitivity(
    paths: Paths,
    site: Annotated[Path | None, Option(metavar="SITE.toml", help="Use this site's model, zones and mutes.")] = None,
    fibre: Annotated[str | None, Option(metavar="NAME", help="Which of the site's fibres they are of.")] = None,
    labels: Annotated[Path | None, Option(metavar="FILE", help="Staged trials, which then set the reference.")] = None,
    model: ModelFolder = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write .csv or .jsonl.")] = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Write an HTML page with the map.")] = None,
    reference: Annotated[float, Option(metavar="DB", help="The reference threat, over the fibre's quiet.")] = 20,
    trials: Annotated[int, Option(metavar="N", help="Reference threats for each stretch.")] = 12,
    stretch: Annotated[float | None, Option(metavar="M", help="By default 50, or a hundredth of the fibre.")] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
    **read_options: Any,
) -> None:
    """Map what each stretch of a fibre can hear, from its own recordings."""
    given = {"labels": labels, "model": model, "fibre": fibre, "out": out, "report": report}
    wishes = {"reference_db": reference, "trials": trials, "stretch_m": stretch, "seed": seed}
    options: dict[str, Any] = given | wishes | read_options
    with progress_bar() as progress:
        summary = daswatch.sensitivity(paths, site, progress=progress, **options)
    for assumption in summary["assumptions"]:
        tell(f"Assumed: {assumption}")
    if as_json:
        print(json.dumps(summary))
    elif not out:
        heads = ("Stretch", "Zone", "Found", "Chance", "At least (95%)", "Weakest found")
        rows = summary["stretches"]
        show_table(heads, list(map(_cells, rows)), (0, 2, 3, 4, 5), [row["chance"] < 2 / 3 for row in rows])
    if not summary["staged_trials"]:
        tell("These threats are simulated, and poor coupling cannot be seen without staged trials (--labels).")
    for warning in summary["warnings"]:
        tell(f"Warning: {warning}", "yellow")
    if not summary["complete"]:
        raise Exit(1)


def _cells(row: dict[str, Any]) -> list[str]:
    return [
        ", ".join(filter(None, [row["fibre"], f"{row['from_m']:,.0f} to {row['to_m']:,.0f} m"])),
        row["zone"] or "",
        f"{row['found']} of {row['trials']}",
        f"{row['chance']:.0%}",
        wording.at_least(row["lower_95"]),
        "none" if row["weakest_db"] is None else f"{row['weakest_db']:.0f} dB",
    ]

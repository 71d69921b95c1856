"""The page of `daswatch sensitivity`."""

from __future__ import annotations

from itertools import groupby

from daswatch.evaluation.overlay import LASTING_S, SPEEDS_M_S
from daswatch.evaluation.sensitivity import STRONGEST_DB
from daswatch.files import PathLike
from daswatch.reports.page import write_page
from daswatch.types import Json

GOOD = 0.9  # the usual requirement
POOR = 0.67  # under this, the monitor calls a stretch deaf


def write_sensitivity(path: PathLike, summary: Json) -> None:
    rows = [row | {"grade": _grade(row["chance"])} for row in summary["stretches"]]
    write_page(
        path,
        "sensitivity.html",
        title=f"What {summary['site'] or 'the fibre'} can hear",
        summary=summary,
        fibres=[(name, list(own)) for name, own in groupby(rows, lambda row: row["fibre"])],
        found=sum(row["found"] for row in rows),
        trials=sum(row["trials"] for row in rows),
        poor_m=sum(row["to_m"] - row["from_m"] for row in rows if row["grade"] == "poor"),
        labels=list(SPEEDS_M_S),
        lasting_s=LASTING_S,
        strongest_db=STRONGEST_DB,
    )


def _grade(chance: float) -> str:
    if chance >= GOOD:
        return "good"
    return "fair" if chance >= POOR else "poor"

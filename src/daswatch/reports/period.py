"""The page of `daswatch report`."""

from __future__ import annotations

from daswatch.files import PathLike
from daswatch.reports.page import local_clock, write_page
from daswatch.types import Json

MOST_ROWS = 300  # of a table; the JSON has them all


def write_period(path: PathLike, summary: Json) -> None:
    outages = sorted(summary["outages"], key=lambda outage: -outage["km_hours"])[:MOST_ROWS]
    floods = sorted(summary["floods"], key=lambda flood: -flood["alarms"])[:MOST_ROWS]
    write_page(
        path,
        "period.html",
        title=f"Report of {summary['site']}",
        report=summary,
        outages=sorted(outages, key=lambda outage: outage["since"]),
        floods=sorted(floods, key=lambda flood: flood["since"]),
        most_rows=MOST_ROWS,
        clock=local_clock(summary["timezone"]),
    )

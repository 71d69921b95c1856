"""`daswatch alarms`, `changes`, `report` and `backup`, which read a site's store."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import daswatch
from daswatch import wording
from daswatch.cli.options import AsJson, SiteFile
from daswatch.cli.terminal import show, show_table, tell


def alarms(
    site: SiteFile,
    as_json: AsJson = False,
    since: Annotated[str | None, Option(metavar="TIME", help="Only those that started at or after this.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Only those that started before this.")] = None,
    zone: Annotated[str | None, Option(metavar="NAME", help="Only those in this zone.")] = None,
    label: Annotated[str | None, Option("--class", metavar="NAME", help="Only those of this class.")] = None,
    state: Annotated[str | None, Option(metavar="NAME", help="open, acknowledged, dismissed or ended.")] = None,
    fibre: Annotated[str | None, Option(metavar="NAME", help="Only those of this fibre.")] = None,
    cover: Annotated[bool, Option("--cover", help="The ledger: which metres were examined when.")] = False,
    events: Annotated[bool, Option("--events", help="Every recorded event, alarming or not.")] = False,
    rejected: Annotated[bool, Option("--rejected", help="The messages that an output refused for good.")] = False,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write .csv, .jsonl or .geojson.")] = None,
) -> None:
    """List, filter and export the alarms in a site's store."""
    from daswatch.io.tables import writing
    from daswatch.site.file import load_site
    from daswatch.store import export
    from daswatch.store.store import Filter, Store, Table

    settings = load_site(site)
    wanted = Filter.parse(settings.timezone, since, until, zone, label, state, fibre)
    if out:
        writing.check_table_path(out, settings.has_route and not cover)
    table: Table = "events" if events else "alarms"
    columns = export.TABLES["cover" if cover else table] + (("output", "reason") if rejected else ())
    with Store(settings.store) as store:
        refused = store.rejected()
        rows = store.cover(wanted) if cover else refused if rejected else store.every(table, wanted)
        if out and not (cover or rejected):
            writing.write_rows(out, export.exported(store, table, wanted, settings.timezone), columns)
        elif out:
            writing.write_rows(out, rows, columns)
        elif as_json:
            for row in rows:
                print(json.dumps(row))
        elif cover:
            _show_cover(list(rows))
        else:
            show_alarms(list(rows), "reason" if events or rejected else "state")
    if refused and not rejected:
        tell(f"{wording.counted(len(refused), 'message')} could not be delivered; see --rejected.", "yellow")


def changes(
    site: SiteFile,
    as_json: AsJson = False,
    since: Annotated[str | None, Option(metavar="TIME", help="Only those made at or after this.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Only those made before this.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write .csv or .jsonl.")] = None,
) -> None:
    """List who changed a site's settings, works, users and model."""
    from daswatch.io.tables import writing
    from daswatch.site.file import load_site
    from daswatch.store import export
    from daswatch.store.store import Filter, Store

    settings = load_site(site)
    wanted = Filter.parse(settings.timezone, since, until)
    if out:
        writing.check_table_path(out, has_route=False)
    with Store(settings.store) as store:
        rows = store.changes(wanted)
    if out:
        writing.write_rows(out, rows, export.TABLES["changes"])
    elif as_json:
        for row in rows:
            print(json.dumps(row))
    else:
        lines = [(_to_the_second(row["time"]), row["who"], row["subject"], row["what"]) for row in rows]
        show_table(("Time (UTC)", "Who", "Subject", "What"), lines)


def report(
    site: SiteFile,
    since: Annotated[str, Option(metavar="TIME", help="The start of the month or the shift.", show_default=False)],
    out: Annotated[Path, Option(metavar="FILE", help="Write .html, or every figure as .json.", show_default=False)],
    until: Annotated[str | None, Option(metavar="TIME", help="Its end; by default, now.")] = None,
) -> None:
    """Report on a month or a shift: what was watched, what alarmed, and what was silenced or changed."""
    summary = daswatch.report(site, since, until, out)
    tell(
        f"{wording.at_least(summary['watched_share'], 2)} of fibre-hours were watched, with "
        f"{wording.counted(len(summary['outages']), 'outage')} and {wording.counted(summary['alarms'], 'alarm')}."
    )


def backup(
    site: SiteFile, out: Annotated[Path, Option(metavar="DIR", help="A new or empty folder.", show_default=False)]
) -> None:
    """Copy a whole site, even while its monitor runs."""
    copy = daswatch.backup(site, out)
    tell(f"Copied the site, but not its recordings or its environment's secrets. The copy's site file is {copy}.")


def show_alarms(rows: list[dict[str, Any]], last: str = "state") -> None:
    def place(row: dict[str, Any]) -> str:
        ends = dict.fromkeys(f"{row[key]:,.0f}" for key in ("position_m", "end_position_m") if row[key] is not None)
        metres = f"{' to '.join(ends)} m" if ends else None
        aside = row.get("offset_m") and f"{wording.offset(row['offset_m'])} away"
        posts = dict.fromkeys(f"{row[key]:.3f}" for key in ("kp", "end_kp") if row.get(key) is not None)
        post = f"KP {' to '.join(posts)}" if posts else None
        return ", ".join(filter(None, [row.get("fibre"), post, metres, aside]))

    lines = [
        (
            _to_the_second(row["start"]),
            row["class"],
            place(row),
            row["zone"] or "",
            row.get("severity", ""),
            row[last] or "",
            row["id"],
        )
        for row in rows
    ]
    if lines:
        show_table(("Start (UTC)", "Class", "Position", "Zone", "Severity", last.capitalize(), "Id"), lines, right=(2,))
    else:
        show("None.")


def _show_cover(rows: list[dict[str, Any]]) -> None:
    lines = [
        (
            _to_the_second(row["since"]),
            _to_the_second(row["until"]),
            ", ".join(filter(None, [row["fibre"], f"{row['from_m']:,.0f} to {row['to_m']:,.0f} m"])),
            row["state"].replace("_", " ") + (f", watched from {row['watched_from']}" if row["watched_from"] else ""),
        )
        for row in rows
    ]
    if lines:
        show_table(("From (UTC)", "Until", "Stretch", "State"), lines, right=(2,))
    else:
        show("The ledger has nothing of that time, so no fibre is known to have been examined then.")


def _to_the_second(time: str) -> str:
    return time[:19].replace("T", " ")

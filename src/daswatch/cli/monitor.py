"""`daswatch monitor` and `daswatch alarms`."""

from __future__ import annotations

import json
import logging
import os
import signal
import time
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from daswatch import wording
from daswatch.cli.options import AsJson
from daswatch.cli.terminal import printable, show, show_table, tell
from daswatch.extras import require

if TYPE_CHECKING:
    from daswatch.monitor.service import Monitor

SiteFile = Annotated[Path, Argument(metavar="SITE.toml", help="The site file.", show_default=False)]


class _Lines(logging.Formatter):
    converter = time.gmtime  # type: ignore[assignment]

    def formatMessage(self, record: logging.LogRecord) -> str:
        return f"{self.formatTime(record, '%Y-%m-%dT%H:%M:%SZ')} {record.levelname:<7} {printable(record.message)}"


def monitor(
    site: SiteFile,
    check: Annotated[bool, Option("--check", help="Only check the site file.")] = False,
    device: Annotated[str | None, Option(metavar="NAME", help="auto, cpu or cuda, instead of the site file's.")] = None,
) -> None:
    """Watch a live fibre, and raise alarms."""
    os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")  # a reader's lock would make the interrogator's write fail
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # between blocks, idle threads must leave the cores to others
    from daswatch.alarms.site import load_site

    settings = load_site(site)
    settings = settings.model_copy(update={"device": device or settings.device})
    from daswatch.monitor.service import Monitor

    service = Monitor(settings)
    if settings.console:
        require("console", "[console]")
        from daswatch.console import app

        app.check(settings, settings.console)
    if check:
        tell(f"{site}: no mistakes found.")
    else:
        serve(service)


def serve(service: Monitor, print_link: bool = False) -> None:
    """Run until a signal comes, with the log on standard error."""
    handler, log = logging.StreamHandler(), logging.getLogger("daswatch")
    handler.setFormatter(_Lines())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: service.stop.set())
    with service, ExitStack() as stack:
        stack.callback(log.removeHandler, handler)
        if service.site.console:
            from daswatch.console.app import serving

            address, access = stack.enter_context(serving(service, service.site.console))
            if print_link:
                show(f"Open {address}/sign-in#key={access.keys[0].key}&name=Demo", bold=True)
        service.run()


def alarms(
    site: SiteFile,
    as_json: AsJson = False,
    since: Annotated[str | None, Option(metavar="TIME", help="Only those that started at or after this.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Only those that started before this.")] = None,
    zone: Annotated[str | None, Option(metavar="NAME", help="Only those in this zone.")] = None,
    label: Annotated[str | None, Option("--class", metavar="NAME", help="Only those of this class.")] = None,
    state: Annotated[str | None, Option(metavar="NAME", help="open, acknowledged, dismissed or ended.")] = None,
    events: Annotated[bool, Option("--events", help="Every recorded event, alarming or not.")] = False,
    rejected: Annotated[bool, Option("--rejected", help="The messages that an output refused for good.")] = False,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write .csv, .jsonl or .geojson.")] = None,
) -> None:
    """List, filter and export the alarms in a site's store."""
    from daswatch.alarms import export
    from daswatch.alarms.site import load_site
    from daswatch.alarms.store import Filter, Store, Table

    settings = load_site(site)
    wanted = Filter.parse(settings.timezone, since, until, zone, label, state)
    if out:
        export.check_export_path(out, settings.route is not None)
    store = Store(settings.store)
    table: Table = "events" if events else "alarms"
    refused = store.rejected()
    rows = refused if rejected else store.every(table, wanted)
    if out:
        export.export(out, rows, export.TABLES[table] + ("output", "reason") * rejected)
    elif as_json:
        for row in rows:
            print(json.dumps(row))
    else:
        show_alarms(list(rows), "reason" if events or rejected else "state")
    if refused and not rejected:
        tell(f"{wording.counted(len(refused), 'message')} could not be delivered; see --rejected.", "yellow")


def show_alarms(rows: list[dict[str, Any]], last: str = "state") -> None:
    def place(row: dict[str, Any]) -> str:
        ends = dict.fromkeys(f"{row[key]:,.0f}" for key in ("position_m", "end_position_m") if row[key] is not None)
        return " to ".join(ends) + " m" * bool(ends)

    lines = [
        (
            row["start"][:19].replace("T", " "),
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

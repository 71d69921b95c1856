"""`daswatch monitor` and `accept`."""

from __future__ import annotations

import ctypes
import getpass
import logging
import os
import platform
import signal
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from daswatch import wording
from daswatch.cli.options import SiteFile
from daswatch.cli.terminal import printable, show, show_table, tell
from daswatch.errors import OutputError, UsageError

if TYPE_CHECKING:
    from daswatch.monitor.service import Monitor
    from daswatch.monitor.settings import Settings
    from daswatch.site.file import Site

M_ARENA_MAX = -8  # from glibc's malloc.h


class _Lines(logging.Formatter):
    converter = time.gmtime  # type: ignore[assignment]

    def formatMessage(self, record: logging.LogRecord) -> str:
        return f"{self.formatTime(record, '%Y-%m-%dT%H:%M:%SZ')} {record.levelname:<7} {printable(record.message)}"


def monitor(
    site: SiteFile,
    check: Annotated[bool, Option("--check", help="Only check the site file, and list what it watches.")] = False,
    test_outputs: Annotated[
        bool, Option("--test-outputs", help="Only send a test message through each output.")
    ] = False,
    report: Annotated[Path | None, Option(metavar="FILE", help="Where --check draws the route and zones.")] = None,
    device: Annotated[str | None, Option(metavar="NAME", help="auto, cpu or cuda, instead of the site file's.")] = None,
) -> None:
    """Watch a live fibre, and raise alarms."""
    if check and test_outputs:
        raise UsageError("give either --check or --test-outputs")
    if report and not check:
        raise UsageError("--report needs --check")
    os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")  # a reader's lock would make the interrogator's write fail
    if platform.libc_ver()[0] == "glibc":
        # With a heap for each thread, the samples that pass between them leave a gigabyte unused at 100 km.
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)
    from daswatch.site.file import load_site

    settings = load_site(site)
    if test_outputs:
        _test_outputs(settings)
        return
    from daswatch.console.hosting import check_console, check_keys
    from daswatch.monitor.service import Monitor
    from daswatch.sources.kinds import missing_folders

    service = Monitor(settings, device=device)
    if check and (missing := missing_folders(settings)):
        raise missing[0]
    check_console(settings)
    if check:
        check_keys(settings)
        _review(service, report)
    else:
        serve(service)


def _test_outputs(site: Site) -> None:
    from daswatch.outputs.kinds import check_outputs
    from daswatch.outputs.trial import try_outputs

    if not site.outputs:
        raise site.mistake("outputs", "there are none to test")
    check_outputs(site)
    failures = 0
    for outcome in try_outputs(site):
        show(f"{outcome.output}: {outcome.what}", None if outcome.worked else "red")
        failures += not outcome.worked
    if failures:
        raise Exit(1)


def _show_register_map(settings: Settings) -> None:
    from daswatch.outputs import registers

    show()
    show("Modbus, counted from 0. Coils mirror the discrete inputs, and holding registers the input registers.")
    heads = ("What", "In alarm (discrete input)", "Watched (discrete input)", "Input registers")
    show_table(heads, list(registers.map_of(settings.site, settings.addresses)))
    for line in registers.legend():
        show(line)


def _review(service: Monitor, report: Path | None) -> None:
    from daswatch.batch.site_run import with_stored_works
    from daswatch.monitor.settings import rules_for
    from daswatch.reports.site_plan import write_plan
    from daswatch.site import review

    rules_by_fibre = rules_for(with_stored_works(service.site, service.model, datetime.now(UTC)), service.model)
    lines = [effect for rules in rules_by_fibre for effect in review.effects(rules)]
    first = 0 if any(line.fibre for line in lines) else 1
    show_table(("Fibre", "Where", "Name", "What", "When")[first:], [line[first:] for line in lines])
    if any(output.modbus for output in service.site.outputs):
        _show_register_map(service.settings)
    doubts = dict.fromkeys(doubt for rules in rules_by_fibre for doubt in review.doubts(rules, datetime.now(UTC)))
    doubts |= dict.fromkeys(review.shared_ground_doubts(rules_by_fibre, service.settings.ground))
    for doubt in doubts:
        tell(doubt)
    page = report or service.site.beside_store("plan.html")
    try:
        write_plan(page, rules_by_fibre, list(doubts))
        tell(f"The route and the zones are drawn in {page}.")
    except OutputError as error:
        if report:
            raise
        tell(f"{error}; give --report to draw the route and the zones elsewhere.", "yellow")
    asked = f" There {'is' if len(doubts) == 1 else 'are'} {wording.counted(len(doubts), 'question')} above."
    tell(f"{service.site.path}: no mistakes found.{asked if doubts else ''}")


def serve(service: Monitor, print_link: bool = False) -> None:
    """Run until a signal comes, with the log on standard error."""
    from daswatch.console.hosting import ConsoleHost

    handler = logging.StreamHandler()
    log = logging.getLogger("daswatch")
    handler.setFormatter(_Lines())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: service.stop.set())
    with service, ExitStack() as stack:
        stack.callback(log.removeHandler, handler)
        console = stack.enter_context(ConsoleHost(service))
        if print_link and console.access:
            show(f"Open {console.address}/sign-in#key={console.access.keys[0].key}&name=Demo", bold=True)
        service.run()


def accept(
    site: SiteFile,
    fibre: Annotated[str | None, Option(metavar="NAME", help="Which fibre, if the site has several.")] = None,
    by: Annotated[str | None, Option(metavar="NAME", help="Who says so; by default, this account's name.")] = None,
) -> None:
    """Take a fibre as it now is, after a repair or a change of range."""
    from daswatch.monitor import acceptance
    from daswatch.site.file import load_site

    settings = load_site(site)
    acceptance.request(settings, settings.fibre(fibre), by or getpass.getuser())
    tell("The monitor will learn the fibre anew: at once if it is running, and otherwise when it next starts.")

"""The report of a shift, as a page."""

import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse

from daswatch.history.report import report
from daswatch.monitor.service import Monitor

MOST_HOURS = 31 * 24  # it is made in the monitor's own process; `daswatch report` takes any period
PAGE_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"


def routes(monitor: Monitor) -> APIRouter:
    router = APIRouter()

    @router.get("/report")
    def handover(hours: Annotated[float, Query(gt=0, le=MOST_HOURS)] = 12) -> HTMLResponse:
        """The page of `daswatch report`, for the last hours."""
        until = monitor.works.now or datetime.now(UTC)
        monitor.service.save(may_salvage=False)
        with tempfile.TemporaryDirectory() as folder:
            page = Path(folder, "report.html")
            report(monitor.site, until - timedelta(hours=hours), until, page)
            return HTMLResponse(page.read_bytes(), headers={"Content-Security-Policy": PAGE_POLICY})

    return router

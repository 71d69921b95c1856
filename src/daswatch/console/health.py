"""How the monitor is doing: for the page, for a load balancer and for Prometheus."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from daswatch.alarms.faults import is_a_fault
from daswatch.monitor.fibre import MonitoredFibre
from daswatch.monitor.service import Monitor
from daswatch.types import COVER_FAULTS, SEVERITIES, SYSTEM, Json

# The worst first. A site shows the worst of its fibres' states.
SOURCE_STATES = ("stuck", "silent", "waiting", "receiving", "ended", "none")
BLINDING = (*COVER_FAULTS, SYSTEM)


def fibre_health(monitor: Monitor, fibre: MonitoredFibre) -> Json:
    source = fibre.source
    if source is None or source.ended:
        state = "ended" if source else "none"
    elif monitor.is_stuck(fibre):
        state = "stuck"
    elif fibre.is_silent:
        state = "silent"
    else:
        state = "receiving" if fibre.examined_s else "waiting"
    with monitor.service.lock:
        examiners = [fibre.watcher.examiners.get(run) for run in fibre.account.present_runs]
        entries = fibre.account.ledger.present
    reports = [examiner.health for examiner in examiners if examiner and examiner.health]
    return {
        "name": fibre.name,
        "source": state,
        "trouble": fibre.refusal or (source.trouble if source else ""),
        "lag_s": round(source.backlog_s, 1) if source else 0,
        "silent_s": round(time.monotonic() - fibre.heard, 1),
        "channels": sum(report.layout.channels for report in reports),
        "dead_channels": sum(int(report.bad.sum()) for report in reports),
        "unwatched_m": round(sum(one.span[1] - one.span[0] for one in entries if is_a_fault(one)), 1),
    }


def health(monitor: Monitor) -> Json:
    service = monitor.service
    fibres = [fibre_health(monitor, fibre) for fibre in monitor.fibres]
    worst = min(fibres, key=lambda fibre: SOURCE_STATES.index(fibre["source"]))
    refused: dict[str, int] = service.read(monitor.store.count_rejected, {})
    return {
        "source": "stuck" if monitor.stuck else "silent" if worst["source"] == "stuck" else worst["source"],
        "trouble": worst["trouble"],
        "lag_s": max(fibre["lag_s"] for fibre in fibres),
        "silent_s": max(fibre["silent_s"] for fibre in fibres),
        **{key: sum(fibre[key] for fibre in fibres) for key in ("channels", "dead_channels", "unwatched_m")},
        "fibres": fibres,
        "outputs": [
            {"name": one.name, "error": one.error, "waiting": one.waiting, "rejected": refused.get(one.name, 0)}
            for one in service.workers
        ],
        "store": str(service.trouble or monitor.evidence.trouble),
        "model": monitor.model.hash,
    }


class _Figures(Collector):
    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor

    def collect(self) -> Iterator[Metric]:
        monitor = self.monitor
        now = health(monitor)
        examined_s = sum(fibre.examined_s for fibre in monitor.fibres)
        busy_s = sum(fibre.busy_s for fibre in monitor.fibres)
        yield CounterMetricFamily("daswatch_examined_seconds", "Data examined.", examined_s)
        yield CounterMetricFamily("daswatch_busy_seconds", "Time spent examining it.", busy_s)
        yield GaugeMetricFamily("daswatch_source_up", "Whether data is coming.", now["source"] == "receiving")
        yield GaugeMetricFamily("daswatch_lag_seconds", "Data waiting to be examined.", now["lag_s"])
        yield GaugeMetricFamily("daswatch_dead_channels", "Channels that are masked.", now["dead_channels"])
        unwatched = GaugeMetricFamily("daswatch_unwatched_metres", "Fibre that is under a fault.", labels=["fibre"])
        for fibre in now["fibres"]:
            unwatched.add_metric([fibre["name"] or ""], fibre["unwatched_m"])
        yield unwatched
        alarms = GaugeMetricFamily("daswatch_alarms_waiting", "Alarms that need an operator.", labels=["severity"])
        counts = monitor.service.read(monitor.store.count_waiting, Counter[str]())
        for severity in SEVERITIES:
            alarms.add_metric([severity], counts[severity])
        yield alarms
        for name, text, value in (
            ("up", "Whether the last message was taken.", lambda one: not one["error"]),
            ("waiting", "Messages not yet delivered.", lambda one: one["waiting"]),
            ("rejected", "Messages set aside.", lambda one: one["rejected"]),
        ):
            outputs = GaugeMetricFamily(f"daswatch_output_{name}", text, labels=["number", "output"])
            for k, one in enumerate(now["outputs"], start=1):
                outputs.add_metric([str(k), one["name"]], value(one))
            yield outputs


def routes(monitor: Monitor) -> APIRouter:
    router, registry = APIRouter(), CollectorRegistry()
    registry.register(_Figures(monitor))
    ProcessCollector(registry=registry)

    @router.get("/healthz")
    def alive() -> Response:
        """503 if a thread has stopped, and "degraded" while some fibre is not watched. It needs no key."""
        if monitor.is_broken:
            return JSONResponse({"status": "stuck"}, 503)
        is_blind = any(alarm.ongoing and alarm.label in BLINDING for alarm in monitor.service.alarms)
        return JSONResponse({"status": "degraded" if is_blind else "ok"})

    @router.get("/metrics")
    def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return router

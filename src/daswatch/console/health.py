"""How the monitor is doing: for a load balancer and for Prometheus."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from daswatch.monitor.overview import overview_of
from daswatch.monitor.service import Monitor
from daswatch.types import COVER_FAULTS, SEVERITIES, SYSTEM

BLINDING = (*COVER_FAULTS, SYSTEM)


class _Figures(Collector):
    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor

    def collect(self) -> Iterator[Metric]:
        monitor = self.monitor
        overview = overview_of(monitor)
        health = overview.health
        examined_s = sum(fibre.examined_s for fibre in overview.fibres)
        busy_s = sum(fibre.busy_s for fibre in overview.fibres)
        yield CounterMetricFamily("daswatch_examined_seconds", "Data examined.", examined_s)
        yield CounterMetricFamily("daswatch_busy_seconds", "Time spent examining it.", busy_s)
        yield GaugeMetricFamily("daswatch_source_up", "Whether data is coming.", health.source == "receiving")
        yield GaugeMetricFamily("daswatch_lag_seconds", "Data waiting to be examined.", health.lag_s)
        yield GaugeMetricFamily("daswatch_dead_channels", "Channels that are masked.", health.dead_channels)
        unwatched = GaugeMetricFamily("daswatch_unwatched_metres", "Fibre that is under a fault.", labels=["fibre"])
        for fibre in health.fibres:
            unwatched.add_metric([fibre.name or ""], fibre.unwatched_m)
        yield unwatched
        alarms = GaugeMetricFamily("daswatch_alarms_waiting", "Alarms that need an operator.", labels=["severity"])
        counts = monitor.service.read(monitor.store.count_waiting, Counter[str]())
        for severity in SEVERITIES:
            alarms.add_metric([severity], counts[severity])
        yield alarms
        for name, text, value in (
            ("up", "Whether the last message was taken.", lambda one: not one.error),
            ("waiting", "Messages not yet delivered.", lambda one: one.waiting),
            ("rejected", "Messages set aside.", lambda one: one.rejected),
        ):
            outputs = GaugeMetricFamily(f"daswatch_output_{name}", text, labels=["number", "output"])
            for k, one in enumerate(health.outputs, start=1):
                outputs.add_metric([str(k), one.name], value(one))
            yield outputs


def routes(monitor: Monitor) -> APIRouter:
    router = APIRouter()
    registry = CollectorRegistry()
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

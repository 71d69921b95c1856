"""How the monitor is doing: for the page, for a load balancer and for Prometheus."""

from __future__ import annotations

import time
from collections.abc import Iterator

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from daswatch.alarms.alarm import SEVERITIES
from daswatch.alarms.store import Json
from daswatch.monitor.service import Monitor


def health(monitor: Monitor) -> Json:
    source, lanes = monitor.source, monitor.lanes
    features = [stream for one in lanes.live if (stream := one.lane.detector.features)]
    refused = dict(monitor.store.database.rows("SELECT output, count(*) FROM rejected GROUP BY output"))
    if source is None or source.ended:
        state = "ended" if source else "none"
    else:
        state = "silent" if monitor.silent else "receiving" if lanes.examined_s else "waiting"
    return {
        "source": "stuck" if monitor.stuck else state,
        "trouble": lanes.refusal or (source.trouble if source else ""),
        "lag_s": round(source.backlog_s, 1) if source else 0,
        "silent_s": round(time.monotonic() - monitor.heard, 1),
        "channels": sum(stream.energies.layout.channels for stream in features),
        "dead_channels": sum(int(stream.energies.health.bad.sum()) for stream in features),
        "outputs": [
            {"name": one.name, "error": one.error, "waiting": one.waiting, "rejected": refused.get(one.name, 0)}
            for one in monitor.couriers
        ],
        "store": str(monitor.desk.trouble or monitor.evidence.trouble),
        "model": lanes.model.hash,
    }


class _Figures(Collector):
    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor

    def collect(self) -> Iterator[Metric]:
        monitor, now = self.monitor, health(self.monitor)
        yield CounterMetricFamily("daswatch_examined_seconds", "Data examined.", monitor.lanes.examined_s)
        yield CounterMetricFamily("daswatch_busy_seconds", "Time spent examining it.", monitor.busy_s)
        yield GaugeMetricFamily("daswatch_source_up", "Whether data is coming.", now["source"] == "receiving")
        yield GaugeMetricFamily("daswatch_lag_seconds", "Data waiting to be examined.", now["lag_s"])
        yield GaugeMetricFamily("daswatch_dead_channels", "Channels that are masked.", now["dead_channels"])
        alarms = GaugeMetricFamily("daswatch_alarms_waiting", "Alarms that need an operator.", labels=["severity"])
        counts = monitor.store.count_waiting()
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
        """503 if the monitor's loop has stopped. It needs no key, so it says no more."""
        return JSONResponse({"status": "stuck"}, 503) if monitor.stuck else JSONResponse({"status": "ok"})

    @router.get("/metrics")
    def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return router

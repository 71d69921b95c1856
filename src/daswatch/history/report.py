"""`daswatch.report`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from daswatch.errors import UsageError
from daswatch.files import PathLike, check_writable, replacing
from daswatch.history import alarm_figures
from daswatch.history.watch import Outage, watch_of
from daswatch.io.time_zones import time_zone
from daswatch.site.file import Site, load_site
from daswatch.site.route import Route
from daswatch.store import period
from daswatch.store.store import Filter, Store
from daswatch.types import Json, from_seconds, iso

METRE_SECONDS_A_KM_HOUR = 3.6e6
MOST_WAITING = 100


def report(
    site: PathLike | Site, since: str | datetime, until: str | datetime | None = None, out: PathLike | None = None
) -> Json:
    """How a site was watched in some period, what alarmed, and what was silenced or changed.

    Args:
        site: The site file. Its monitor may be running.
        since: The start of the period. A time with no offset is the site's.
        until: Its end, which is by default and at the latest now.
        out: A page to write as .html, or all the figures as .json.
    """
    settings = load_site(site)
    if out:
        if Path(out).suffix.lower() not in (".html", ".htm", ".json"):
            raise UsageError(f"{out}: the name must end in .html or .json")
        check_writable(Path(out))
    wanted = Filter.parse(settings.timezone, str(since), str(until) if until else None)
    now = datetime.now(UTC)
    if wanted.since is None or wanted.since >= min(wanted.until or now, now):
        raise UsageError("--since must be before --until, and before now")
    with Store(settings.store) as store:
        summary = _summary(settings, store, wanted.since, min(wanted.until or now, now))
    if out and Path(out).suffix.lower() == ".json":
        with replacing(out) as draft:
            draft.write_text(json.dumps(summary, indent=1) + "\n")
    elif out:
        from daswatch.reports.period import write_period

        write_period(out, summary)
    return summary


def _summary(site: Site, store: Store, since: datetime, until: datetime) -> Json:
    span_s = (since.timestamp(), until.timestamp())
    routes = {fibre.name: site.route_of(fibre) for fibre in site.fibres}
    alarms = period.alarms(store, *span_s)
    spots = alarm_figures.worst_spots(alarms, time_zone(site.timezone))
    return {
        "site": site.name,
        "timezone": site.timezone or "UTC",
        "since": iso(since),
        "until": iso(until),
        "made": iso(datetime.now(UTC)),
        **_watch(site, store, span_s, routes),
        "alarms": len(alarms),
        "by_zone_and_class": alarm_figures.by_zone_and_class(alarms),
        "time_to_acknowledge": alarm_figures.answering(alarms),
        "floods": alarm_figures.floods(alarms),
        "nuisance_spots": [spot | _posts(routes.get(spot["fibre"]), spot["from_m"], spot["to_m"]) for spot in spots],
        "works": sorted(_works(site, store, since, until), key=lambda works: works["start"]),
        "silenced": period.silenced(store, *span_s),
        "changes": store.changes(Filter(since, until)),
        "notes": period.notes(store, *span_s),
        "waiting": [alarm.as_json() for alarm in store.waiting(MOST_WAITING)],
        "waiting_count": store.count_waiting().total(),
    }


def _watch(site: Site, store: Store, span_s: tuple[float, float], routes: dict[str | None, Route | None]) -> Json:
    """A fibre that has left the site file, or has come to it, counts as unwatched for the rest of the period."""
    ledger = period.ledger(store, *span_s)
    fibres: list[Json] = []
    outages = []
    for key in dict.fromkeys([*(fibre.name or "" for fibre in site.fibres), *ledger["fibre"].unique()]):
        name = key or None
        known = [(from_m, to_m) for from_m, to_m in store.fact(f"fibre {key}", {}).get("heard", [])]
        known = known or _planned_extent(site, name, routes.get(name))
        watch = watch_of(ledger[ledger["fibre"] == key], *span_s, known)
        about = {
            "fibre": name,
            "length_m": watch.length_m,
            "noisy_km_hours": watch.noisy_area / METRE_SECONDS_A_KM_HOUR,
        }
        fibres.append(about | _share(watch.watched_area, watch.whole_area))
        outages += [_as_row(outage, name, routes.get(name)) for outage in watch.outages]
    areas = (METRE_SECONDS_A_KM_HOUR * sum(one[key] for one in fibres) for key in ("watched_km_hours", "km_hours"))
    return {**_share(*areas), "fibres": fibres, "outages": sorted(outages, key=lambda outage: outage["since"])}


def _planned_extent(site: Site, name: str | None, route: Route | None) -> list[tuple[float, float]]:
    """For a fibre that has never been heard: all that the site file says of it."""
    ends_m = route.distances_m[[0, -1]].tolist() if route else []
    ends_m += [end_m for zone in site.zones if zone.fibre in (None, name) for end_m in (zone.from_m, zone.to_m)]
    for fibre in site.fibres:
        if fibre.name == name and fibre.to_m is not None:
            ends_m += [fibre.from_m or 0, fibre.to_m]
    return [(min(ends_m), max(ends_m))] if ends_m else []


def _share(watched_area: float, whole_area: float) -> Json:
    return {
        "watched_share": min(watched_area / whole_area, 1.0) if whole_area else 0.0,
        "watched_km_hours": watched_area / METRE_SECONDS_A_KM_HOUR,
        "km_hours": whole_area / METRE_SECONDS_A_KM_HOUR,
    }


def _as_row(outage: Outage, fibre: str | None, route: Route | None) -> Json:
    return {
        "fibre": fibre,
        "state": outage.state,
        "since": iso(from_seconds(outage.start_s)),
        "until": iso(from_seconds(outage.end_s)),
        "duration_s": outage.end_s - outage.start_s,
        "from_m": outage.span[0],
        "to_m": outage.span[1],
        **_posts(route, *outage.span),
        "km_hours": outage.area / METRE_SECONDS_A_KM_HOUR,
        "detail": outage.detail,
        "watched_from": outage.watched_from,
    }


def _posts(route: Route | None, from_m: float, to_m: float) -> Json:
    return {"from_kp": route.kp_at(from_m) if route else None, "to_kp": route.kp_at(to_m) if route else None}


def _works(site: Site, store: Store, since: datetime, until: datetime) -> Iterator[Json]:
    """Those that operators added, and those that the site file now has."""
    place = {"fibre", "from_m", "to_m", "from_kp", "to_kp", "classes"}
    for added in store.works():
        if added.start < until and added.end > since:
            about = added.model_dump(include={*place, "reason", "shelved", "by", "ended_by"})
            yield about | {"start": iso(added.start), "end": iso(added.end)}
    for works in site.works:
        start, end = (site.instant(time).astimezone(UTC) for time in (works.start, works.end))
        if start < until and end > since:
            about = {"reason": works.name, "shelved": False, "by": site.path.name, "ended_by": None}
            yield works.model_dump(include=place) | about | {"start": iso(start), "end": iso(end)}

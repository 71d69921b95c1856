"""Settings as plain values by name, so that the log of changes can say what an edit did. It holds no secret."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from daswatch.site.file import Site
from daswatch.site.tables import Table
from daswatch.types import Json

Summary = dict[str, Json]  # the keys and values of each thing, by what it is called

OWN_TABLES = {"path", "source", "listed_fibres", "zones", "works", "ignore", "outputs", "console"}


def summary_of(site: Site) -> Summary:
    return numbered(_things(site))


def numbered(things: Iterable[tuple[str, Json]]) -> Summary:
    """Things that share a name are told apart by their order."""
    summary: Summary = {}
    counts = Counter[str]()
    for name, values in things:
        counts[name] += 1
        summary[name if counts[name] == 1 else f"{name} ({counts[name]})"] = json.loads(json.dumps(values, default=str))
    return summary


def differences(before: Summary, after: Summary) -> Iterator[str]:
    """A sentence for each thing that was removed, added or changed."""
    for name in before:
        if name not in after:
            yield f"removed {name}: {listed(before[name])}"
    for name, values in after.items():
        if name not in before:
            yield f"added {name}: {listed(values)}"
        elif values != (old := before[name]):
            changed = [key for key in old | values if old.get(key) != values.get(key)]
            parts = [f"{key} from {_shown(old.get(key))} to {_shown(values.get(key))}" for key in changed]
            yield f"changed {name}: {', '.join(parts)}"


def listed(values: Json) -> str:
    return ", ".join(f"{key} = {_shown(value)}" for key, value in values.items())


def mark_of(secret: str | bytes) -> str:
    """It shows that something has changed, and is too short to help anyone to guess it."""
    data = secret.encode(errors="replace") if isinstance(secret, str) else secret
    return hashlib.blake2s(data, digest_size=2).hexdigest()


def _things(site: Site) -> Iterator[tuple[str, Json]]:
    given = partial(_given, site.path.absolute().parent)
    yield "the site", given(site, OWN_TABLES)
    for fibre in site.fibres:
        name = f"fibre {_shown(fibre.name)}" if fibre.name else "the fibre"
        if site.listed_fibres:
            yield name, given(fibre, {"name", "source"})
        if fibre.source:
            yield f"the source of {name}", given(fibre.source)
        if route := site.route_of(fibre):
            laid = np.hstack([values for values in vars(route).values() if values is not None])
            ends_m = route.distances_m[[0, -1]].round(1).tolist()
            yield f"the route of {name}", {"ends_m": ends_m, "checksum": mark_of(laid.round(6).tobytes())}
    for zone in site.zones:
        hours = {"schedule": [one.text for one in zone.schedule]} if zone.schedule else {}
        yield f"zone {_shown(zone.name)}", given(zone, {"name", "schedule"}) | hours
    for kind, stretches in (("works", site.works), ("ignored stretch", site.ignore)):
        for stretch in stretches:
            yield f"{kind} {_shown(stretch.name)}" if stretch.name else kind, given(stretch, {"name"})
    for output in site.outputs:
        address = {"address_checksum": mark_of(output.where)}  # the path of a webhook may be its password
        template = {"template_checksum": mark_of(output.template)} if output.template else {}
        yield f"output {output.title}", given(output, {output.kind, "template"}) | address | template
    if site.console:
        tiles = {"tiles": mark_of(site.console.tiles)} if site.console.tiles else {}
        yield "the console", given(site.console) | tiles


def _given(folder: Path, table: Table, leave_out: set[str] | None = None) -> Json:
    values = table.model_dump(exclude=leave_out, exclude_defaults=True, exclude_none=True, by_alias=True)
    # A path is given from the site file's folder, so that moving the whole site changes nothing.
    return {key: _from(folder, value) if isinstance(value, Path) else value for key, value in values.items()}


def _from(folder: Path, path: Path) -> Path:
    return path.relative_to(folder) if path.is_relative_to(folder) else path


def _shown(value: Any) -> str:
    return "its default" if value is None else json.dumps(value, ensure_ascii=False)

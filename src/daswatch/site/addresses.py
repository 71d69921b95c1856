"""The number that Modbus knows each zone and fibre by. A file beside the store remembers them, so none ever moves."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from itertools import count

from daswatch.errors import OutputError, SiteError
from daswatch.files import replacing
from daswatch.site.file import Site
from daswatch.site.stretches import MOST_ADDRESSES

MOST_FIBRES = 90  # the room that the register map has for them


@dataclass(frozen=True)
class Addresses:
    """By name; the one fibre of a site that lists none is "". Those that have left the site keep their numbers."""

    zones: dict[str, int] = field(default_factory=dict)
    fibres: dict[str, int] = field(default_factory=dict)


def addresses_of(site: Site) -> Addresses:
    """Number what is new, and remember it. A site with no Modbus server needs none."""
    if not any(output.modbus for output in site.outputs):
        return Addresses()
    path = site.beside_store("addresses.json")
    try:
        saved = json.loads(path.read_bytes()) if path.exists() else vars(Addresses())
        known = Addresses(
            *({name: int(number) for name, number in saved[kind].items()} for kind in ("zones", "fibres"))
        )
    except OSError, ValueError, TypeError, KeyError, AttributeError:
        raise SiteError(f"{path}: cannot be read; restore it, or delete it and check the register map anew") from None
    zones = _numbered(_with_given(site, known.zones), [zone.name for zone in site.zones])
    fibres = _numbered(known.fibres, [fibre.name or "" for fibre in site.fibres])
    if max(zones.values(), default=0) >= MOST_ADDRESSES or max(fibres.values()) >= MOST_FIBRES:
        raise site.mistake("outputs", f"Modbus has room for {MOST_ADDRESSES:,} zones and {MOST_FIBRES} fibres")
    addresses = Addresses(zones, fibres)
    if addresses != known:
        try:
            with replacing(path) as draft:
                draft.write_text(json.dumps(vars(addresses), indent=1) + "\n")
        except OutputError as error:
            raise site.mistake("outputs", f"the Modbus addresses cannot be remembered: {error}") from error
    return addresses


def _with_given(site: Site, known: dict[str, int]) -> dict[str, int]:
    """A zone may be given the address of one that has left the site, as when it is renamed."""
    given = {zone.name: zone.address for zone in site.zones if zone.address is not None}
    present = {zone.name for zone in site.zones}
    holders = {number: name for name, number in known.items() if name in present and name not in given}
    for zone in site.zones:
        if zone.address in holders:
            cause = (
                f"{zone.address} is already the address of {holders[zone.address]!r}; choose another, or give it one"
            )
            raise site.mistake(f"{zone.key}.address", cause)
    return {name: number for name, number in known.items() if number not in given.values()} | given


def _numbered(known: dict[str, int], names: list[str]) -> dict[str, int]:
    taken = set(known.values())
    free = (number for number in count() if number not in taken)
    return known | {name: next(free) for name in dict.fromkeys(names) if name not in known}

"""The Modbus register map. Addresses count from 0, and a 32-bit value has its high word first."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from daswatch.alarms.alarm import Alarm
from daswatch.outputs.state import Snapshot, Spot
from daswatch.site.addresses import Addresses
from daswatch.site.file import Site
from daswatch.site.stretches import MOST_ADDRESSES
from daswatch.types import SEVERITIES

# Control rooms are wired to these numbers, so new classes only ever go at the ends of these lists.
CLASS_CODES = ("footsteps", "digging", "hammering", "machinery", "unknown", "vehicle", "fibre_cut")
OTHER_CLASS = 99  # one that a site's own model has
FAULT_BITS = (
    *("fibre_cut", "dead_stretch", "data_loss", "unwatched", "fibre_changed"),
    *("clock", "falling_behind", "disk_full", "output_down", "system", "deaf_stretch"),
)

# Discrete inputs. A zone's own address says whether it is in alarm.
WATCHED_INPUTS = MOST_ADDRESSES
OUTSIDE_INPUT = 2 * MOST_ADDRESSES
FAULT_INPUT = OUTSIDE_INPUT + 1
INPUTS = OUTSIDE_INPUT + 16

# Registers.
COUNTER = 0
FAULTS = 1
OUTSIDE_BLOCK = 10
FIBRE_BLOCKS = 100
ZONE_BLOCKS = 1000
BLOCK = 10
REGISTERS = ZONE_BLOCKS + BLOCK * MOST_ADDRESSES
UNKNOWN_16 = 0xFFFF
UNKNOWN_32 = 0x80000000


class Row(NamedTuple):
    """One line of the printed map."""

    what: str
    in_alarm: str
    watched: str
    registers: str


@dataclass(frozen=True, eq=False)
class Image:
    """All that a client can read."""

    inputs: np.ndarray
    registers: np.ndarray

    @classmethod
    def blank(cls) -> Image:
        return cls(np.zeros(INPUTS, bool), np.zeros(REGISTERS, np.uint16))

    @classmethod
    def of(cls, snapshot: Snapshot, worst: Mapping[str | None, Alarm]) -> Image:
        image = cls.blank()
        addresses = snapshot.addresses
        is_fresh = not snapshot.is_stale
        image.registers[COUNTER] = snapshot.counter % 2**16
        image.registers[FAULTS] = _bits_of(snapshot.faults)
        image.inputs[FAULT_INPUT] = bool(snapshot.faults) or not is_fresh
        image.inputs[OUTSIDE_INPUT] = None in worst
        all_watched = is_fresh and all(fibre.is_watched for fibre in snapshot.fibres.values())
        image._put(OUTSIDE_BLOCK, _block_of(worst.get(None), all_watched, addresses))
        for name, fibre in snapshot.fibres.items():
            words = [_bits_of(fibre.faults), fibre.is_watched and is_fresh, *_words_of(fibre.unwatched_m)]
            image._put(FIBRE_BLOCKS + BLOCK * addresses.fibres[name], words)
        for name, is_watched in snapshot.zones_watched.items():
            address = addresses.zones[name]
            image.inputs[address] = name in worst
            image.inputs[WATCHED_INPUTS + address] = is_watched and is_fresh
            image._put(ZONE_BLOCKS + BLOCK * address, _block_of(worst.get(name), is_watched and is_fresh, addresses))
        return image

    def _put(self, first: int, words: list[int]) -> None:
        self.registers[first : first + len(words)] = words


def map_of(site: Site, addresses: Addresses) -> Iterator[Row]:
    def block(first: int, size: int = BLOCK) -> str:
        return f"{first} to {first + size - 1}"

    yield Row("Counter", "", "", str(COUNTER))
    yield Row("Any fault", str(FAULT_INPUT), "", str(FAULTS))
    yield Row("Outside zones", str(OUTSIDE_INPUT), "", block(OUTSIDE_BLOCK))
    for fibre in site.fibres:
        number = addresses.fibres[fibre.name or ""]
        yield Row(f"Fibre {number} {fibre.name or ''}".strip(), "", "", block(FIBRE_BLOCKS + BLOCK * number, 4))
    for name in sorted({zone.name for zone in site.zones}, key=addresses.zones.__getitem__):
        address = addresses.zones[name]
        yield Row(f"Zone {name}", str(address), str(WATCHED_INPUTS + address), block(ZONE_BLOCKS + BLOCK * address))


def legend() -> list[str]:
    return [
        "A zone's registers are: in alarm, watched, severity, class, metres of fibre (2), KP in metres (2), "
        "metres from the cable, and fibre.",
        "A fibre's registers are: faults, watched, and metres that are not watched (2).",
        "Severities: " + ", ".join(f"{code} {name}" for code, name in enumerate(SEVERITIES, start=1)) + ".",
        "Classes: " + ", ".join(f"{code} {name}" for code, name in enumerate(CLASS_CODES, start=1)) + ", 99 other.",
        "Bits of faults: " + ", ".join(f"{bit} {name}" for bit, name in enumerate(FAULT_BITS)) + ".",
    ]


def _block_of(alarm: Alarm | None, is_watched: bool, addresses: Addresses) -> list[int]:
    spot = Spot.of(alarm)
    place = [*_words_of(spot.position_m), *_words_of(None if spot.kp is None else 1000 * spot.kp)]
    if alarm is None:
        return [False, is_watched, 0, 0, *place, UNKNOWN_16, UNKNOWN_16]
    severity = SEVERITIES.index(alarm.severity) + 1
    code = CLASS_CODES.index(alarm.label) + 1 if alarm.label in CLASS_CODES else OTHER_CLASS
    offset_m = UNKNOWN_16 if alarm.offset_m is None else round(alarm.offset_m)
    return [True, is_watched, severity, code, *place, offset_m, addresses.fibres.get(alarm.fibre or "", UNKNOWN_16)]


def _words_of(value: float | None) -> list[int]:
    """As a signed whole number of 32 bits."""
    return list(divmod(UNKNOWN_32 if value is None else round(value) % 2**32, 2**16))


def _bits_of(faults: Collection[str]) -> int:
    return sum(1 << bit for bit, name in enumerate(FAULT_BITS) if name in faults)

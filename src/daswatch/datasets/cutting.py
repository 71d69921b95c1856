"""Cutting labelled clips out of recordings."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
from numpy.random import Generator

from daswatch.datasets.targets import HALO_M
from daswatch.types import BACKGROUND, Block, Label, Layout

REACH_M = 12.0  # a label's place is seldom surer than this, so the loudest channel may be this far from it
MAX_CHANNELS = 11  # keeps the files small where channels are dense
# Background this near in both time and place is much alike, so it must not be split between training and testing.
ALIKE_S = 30.0
ALIKE_M = 200.0
PLACES_TRIED = 20  # for each background clip, to find one that is clear of every track
JITTER_SAMPLES = 2  # a block that begins later than this follows a gap


@dataclass(frozen=True, eq=False)
class Cut:
    """Where one clip is to be cut. Clips that belong together share a `stamp`: the time and place that they began."""

    label: Label
    start: datetime
    channels: np.ndarray
    stamp: str


def class_folder(name: str) -> str:
    """Escape what a folder's name cannot hold, or what would hide the folder, as a URL does."""
    return re.sub(r'^[._]|[%/\\:*?"<>|]', lambda match: f"%{ord(match[0]):02X}", name)


def plan_cuts(labels: Sequence[Label], layout: Layout, seconds: float, most: int, seed: int = 0) -> list[Cut]:
    """Plan up to `most` clips along each label, in order of time, without overlap and clear of other classes."""
    rng = np.random.default_rng(seed)
    cuts = []
    for label in labels:
        rivals = [one for one in labels if one.label not in (BACKGROUND, label.label)]
        fitting = int(label.duration_s / seconds)
        stamps: dict[tuple[float, float], str] = {}
        for slot in np.linspace(0, fitting, min(fitting, most), endpoint=False).astype(int).tolist():
            start = label.start + timedelta(seconds=slot * seconds)
            place_m = _clear_place(label, start, seconds, rivals, layout, rng)
            if place_m is None:
                continue
            if label.label == BACKGROUND:
                from_edge_m = place_m - label.position_m + (label.width_m or 0) / 2
                stretch = (slot * seconds // ALIKE_S, from_edge_m // ALIKE_M)
                stamp = stamps.setdefault(stretch, _stamp(start, place_m))
            else:
                stamp = _stamp(label.start, label.position_m)
            cuts.append(Cut(label, start, _channels_near(place_m, layout), stamp))
    return sorted(cuts, key=lambda cut: cut.start)


def _stamp(time: datetime, place_m: float) -> str:
    return f"{time:%Y%m%dT%H%M%S}_{place_m:.0f}m"


def _clear_place(
    label: Label, start: datetime, seconds: float, rivals: Sequence[Label], layout: Layout, rng: Generator
) -> float | None:
    """Find where on a label a clip hears no other class: on its track, or for background anywhere in its width."""
    times_s = start.timestamp() + np.array([0, seconds / 2, seconds])
    places_m = label.position_at(times_s[1:2])
    if label.label == BACKGROUND:
        places_m = places_m + rng.uniform(-0.5, 0.5, PLACES_TRIED) * (label.width_m or 0)
        places_m = places_m.clip(layout.first_channel_m, layout.last_channel_m)
    for rival in rivals:
        if rival.start.timestamp() < times_s[-1] and rival.end > start:
            distances_m = np.abs(rival.position_at(times_s) - places_m[:, None]).min(axis=1)
            places_m = places_m[distances_m >= max(HALO_M, (rival.width_m or 0) / 2)]
    return float(places_m[0]) if len(places_m) else None


def _channels_near(place_m: float, layout: Layout) -> np.ndarray:
    distances_m = np.abs(layout.positions_m - place_m)
    near = np.flatnonzero(distances_m <= max(REACH_M, distances_m.min()))
    return near[:: -(-len(near) // MAX_CHANNELS)]


def cut_blocks(blocks: Iterable[Block], cuts: Sequence[Cut], seconds: float) -> Iterator[tuple[Cut, np.ndarray]]:
    """Yield each cut with its samples, [time, channel], in one pass. A cut that meets a gap is left out."""
    waiting = deque(cuts)
    filling: dict[Cut, list[np.ndarray]] = {}
    for block in blocks:
        count = round(seconds * block.rate_hz)
        while waiting and waiting[0].start < block.end:
            filling[waiting.popleft()] = []
        for cut, parts in list(filling.items()):
            held = sum(map(len, parts))
            first = round((cut.start - block.start).total_seconds() * block.rate_hz) + held
            if first < -JITTER_SAMPLES:
                del filling[cut]
                continue
            parts.append(block.samples[max(first, 0) :][: count - held, cut.channels])
            if held + len(parts[-1]) == count:
                yield cut, np.concatenate(filling.pop(cut))

"""Cutting labelled clips out of recordings."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from daswatch.datasets.targets import HALO_M
from daswatch.types import BACKGROUND, Block, Label, Layout

REACH_M = 12.0
MAX_CHANNELS = 11


@dataclass(frozen=True, eq=False)
class Cut:
    label: Label
    start: datetime
    channels: np.ndarray


def plan_cuts(labels: Sequence[Label], layout: Layout, seconds: float, most: int, seed: int = 0) -> list[Cut]:
    """Up to `most` clips along each track, without overlap; and as many of background, clear of every track."""
    rng, cuts = np.random.default_rng(seed), []
    events = [label for label in labels if label.label != BACKGROUND]
    for label in labels:
        fitting = int(label.duration_s / seconds)
        wanted = (
            most * max(1, len(events) // len({one.label for one in events} or [0]))
            if label.label == BACKGROUND
            else most
        )
        for k in np.linspace(0, fitting, min(fitting, wanted), endpoint=False).astype(int).tolist():
            start = label.start + timedelta(seconds=k * seconds)
            times_s = start.timestamp() + np.array([0, seconds / 2, seconds])
            place_m = label.position_at(times_s)[1]
            if label.label == BACKGROUND:
                place_m = np.clip(
                    place_m + rng.uniform(-0.5, 0.5) * (label.width_m or 0),
                    layout.first_channel_m,
                    layout.last_channel_m,
                )
            rivals = (
                one
                for one in events
                if one.label != label.label and one.start.timestamp() < times_s[2] and one.end > start
            )
            if not any(np.abs(one.position_at(times_s) - place_m).min() < HALO_M for one in rivals):
                distances_m = np.abs(layout.positions_m - place_m)
                near = np.flatnonzero(distances_m <= max(REACH_M, distances_m.min()))
                cuts.append(Cut(label, start, near[:: -(-len(near) // MAX_CHANNELS)]))
    return sorted(cuts, key=lambda cut: cut.start)


def cut_blocks(blocks: Iterable[Block], cuts: Sequence[Cut], seconds: float) -> Iterator[tuple[Cut, np.ndarray]]:
    """The samples of each cut, [time, channel], in one pass. A cut that meets a gap is left out."""
    waiting, filling = deque(cuts), dict[Cut, list[np.ndarray]]()
    for block in blocks:
        count = round(seconds * block.rate_hz)
        while waiting and waiting[0].start < block.end:
            filling[waiting.popleft()] = []
        for cut, parts in list(filling.items()):
            held = sum(map(len, parts))
            first = round((cut.start - block.start).total_seconds() * block.rate_hz) + held
            if first < -2:
                del filling[cut]
                continue
            parts.append(block.samples[max(first, 0) :][: count - held, cut.channels])
            if held + len(parts[-1]) == count:
                yield cut, np.concatenate(filling.pop(cut))

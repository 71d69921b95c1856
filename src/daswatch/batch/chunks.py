"""A recording cut into stretches of time for workers, and the tasks that each stretch makes.

The background has a long memory, so it is the one thing that is followed in sequence. A worker filters a stretch and
keeps its energies. The client follows the background through their half-second means, and hands the worker the state
to score from. Only candidates come back, to one tracker, whose snippets a worker then reads and analyses.
"""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numba
import numpy as np
import torch

from daswatch.batch.chunk_checks import Lost, ProbedTick, blank_lost
from daswatch.cover.probe import TICK_S, probe
from daswatch.detection import state
from daswatch.detection.scoring import Scorer, Scores
from daswatch.detection.second_stage.analyst import Opinion, read_opinions
from daswatch.detection.second_stage.snippets import Request
from daswatch.engine.reports import masked_between
from daswatch.errors import DaswatchError
from daswatch.features.energy import BandEnergies, for_kernel
from daswatch.features.filters import FilterBank
from daswatch.features.grid import ROW_S, FeatureSpec, Rows
from daswatch.features.health import ChannelHealth
from daswatch.features.level_kernel import TICK_ROWS
from daswatch.features.levels import Levels
from daswatch.io.read_report import ReadReport
from daswatch.io.recordings import Recording
from daswatch.io.ticks import in_ticks
from daswatch.models.model import Model
from daswatch.types import Layout, from_seconds

ENERGY_BYTES = 800e6  # that a worker holds for one chunk
SHORTEST_S = 60
LONGEST_S = 600
SETTLE_S = 3.0  # for the filters
NO_END = 2**62


@dataclass(frozen=True, eq=False)
class Chunk:
    """It answers for the rows `first` to `stop`. Its `recording` starts earlier, to give the network its context."""

    recording: Recording
    first: int
    stop: int

    @property
    def is_last(self) -> bool:
        return self.stop == NO_END


@dataclass(frozen=True, eq=False)
class Summary:
    """What the client needs of a chunk: (first row, stop, mean energy) for each tick or part of one."""

    ticks: list[tuple[int, int, np.ndarray]]
    scale: float
    health: ChannelHealth
    problems: list[DaswatchError]
    probed: list[ProbedTick]


def context_rows(model: Model) -> int:
    return math.ceil(model.network.window[0] / TICK_ROWS) * TICK_ROWS


def plan_chunks(recording: Recording, model: Model, workers: int) -> list[Chunk]:
    """No join lies near a gap, and each chunk decimates in step with a single run."""
    layout = recording.layout
    gaps = recording.gaps
    bank = FilterBank.design(model.features, layout.rate_hz)
    most_s = ENERGY_BYTES * ROW_S / (4 * bank.bands * layout.channels)
    length_s = int(np.clip(min(most_s, recording.duration_s / (4 * workers)), SHORTEST_S, LONGEST_S))
    lead = timedelta(seconds=context_rows(model) * ROW_S + SETTLE_S)
    group_s = bank.factor / layout.rate_hz
    runs = zip(
        [recording.start, *(gap.end for gap in gaps)], [*(gap.start for gap in gaps), recording.end], strict=True
    )
    joins: list[tuple[int, datetime]] = [(-NO_END, recording.start)]
    earliest_s = recording.start.timestamp() + length_s
    for start, end in runs:
        first_s = math.ceil(max(earliest_s, (start + lead).timestamp() + 1))
        for time_s in range(first_s, int(end.timestamp() - length_s / 3), length_s):
            groups = (from_seconds(time_s) - lead - start).total_seconds() // group_s
            joins.append((round(time_s / ROW_S), start + timedelta(seconds=groups * group_s)))
            earliest_s = time_s + length_s
    chunks = []
    for (first, begin), stop in zip(joins, [*(row for row, _ in joins[1:]), NO_END], strict=True):
        end = recording.end if stop == NO_END else from_seconds(stop * ROW_S + 2 * group_s)
        chunks.append(Chunk(Recording(recording.between(begin, end).pieces, ReadReport()), first, stop))
    return chunks


def _one_core() -> None:
    """Dask counts a task as one thread."""
    numba.set_num_threads(1)
    torch.set_num_threads(1)


def filter_chunk(chunk: Chunk, spec: FeatureSpec, probing: bool = False) -> tuple[list[Rows], Summary]:
    """With `probing`, it goes tick by tick and measures each for the checks of the fibre."""
    _one_core()
    recording = replace(chunk.recording, read_report=ReadReport())
    energies = BandEnergies(spec, recording.layout)
    before = None
    probed = []
    kept: list[Rows] = []
    own_from = from_seconds(chunk.first * ROW_S) if chunk.first > -NO_END else recording.start
    for block in in_ticks(recording.blocks(), TICK_S) if probing else recording.blocks():
        at_its_start = energies.health.report() if probing else None
        lead = max(0, round((own_from - block.start).total_seconds() * block.rate_hz))
        kept += energies.push(block.cut(0, lead))
        if before is None and lead < len(block.samples):
            before = energies.health.report()
        kept += energies.push(block.cut(lead))
        if probing and chunk.first <= round(block.start.timestamp() / ROW_S) < chunk.stop:
            measured = probe(replace(block, samples=for_kernel(block.samples)))
            masked = masked_between(at_its_start, energies.health.report())
            probed.append(ProbedTick(block.start.timestamp(), block.end.timestamp(), measured, masked))
    health = energies.health.report()
    health = replace(
        health, seen_s=health.seen_s - (before or health).seen_s, fault_s=health.fault_s - (before or health).fault_s
    )
    ticks: dict[int, list[Rows]] = {}
    for rows in kept:
        for part in rows.between(chunk.first, chunk.stop).split(TICK_ROWS):
            ticks.setdefault(part.first // TICK_ROWS, []).append(part)
    means = [_mean(parts) for parts in ticks.values()]
    return kept, Summary(means, energies.scale, health, recording.read_report.problems, probed)


def _mean(parts: list[Rows]) -> tuple[int, int, np.ndarray]:
    """A tick with a gap in it teaches the background nothing, as in a single run."""
    rows = parts[-1].stop - parts[0].first
    total = np.sum([part.values.sum(axis=0) for part in parts], axis=0)
    return (
        parts[0].first,
        parts[-1].stop,
        total * np.float32(1 / rows if rows == sum(len(part.values) for part in parts) else np.nan),
    )


def score_chunk(
    filtered: tuple[list[Rows], Summary],
    span: tuple[int, int],
    layout: Layout,
    model: Model,
    background: bytes | None,
    gain: float,
    lost: Lost,
) -> list[Scores]:
    """`background` is the state of `Levels` where the context starts, for energies that are `gain` times these."""
    _one_core()
    levels = Levels(model.features, layout)
    first, stop = span
    if background:
        state.load(levels, background)
    scorer = Scorer(model, levels.first_cell, len(levels.members), sparse=True)
    scores = []
    for rows in (one.between(first - context_rows(model), stop) for one in filtered[0]):
        if len(rows.values):
            energy = rows.values * np.float32(gain)  # a copy, since Dask may run a task twice
            blank_lost(
                energy, rows.first, lost[max(0, bisect_right(lost, [rows.first]) - 1) : bisect_left(lost, [rows.stop])]
            )
            scores += [one for part in levels.push(Rows(rows.first, energy)) for one in scorer.push(part)]
    if stop == NO_END:
        scores += [*(one for part in levels.flush() for one in scorer.push(part)), *scorer.flush()]
    own = [np.rint(one.times_s / ROW_S) + model.network.lag > first for one in scores]
    return [
        replace(one, times_s=one.times_s[kept], values=one.values[kept]) for one, kept in zip(scores, own, strict=True)
    ]


def listen(recording: Recording, model: Model, requests: list[Request]) -> dict[Request, Opinion]:
    _one_core()
    return dict(zip(requests, read_opinions(recording, model, requests), strict=True))

"""Choosing which tracks get a snippet, and passing the opinions on to them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from daswatch.detection.second_stage import sources
from daswatch.detection.second_stage.analyst import Analyst, Opinion
from daswatch.detection.second_stage.locating import Fix
from daswatch.detection.second_stage.snippets import Request, SnippetCutter, Take
from daswatch.detection.tracking import Candidate, Tracker
from daswatch.features.grid import ROW_S
from daswatch.features.levels import WARM_UP_ROWS
from daswatch.types import Block, Layout

TURN_ROWS = 40  # snippets are ordered, and opinions given, every two seconds of data
MOST_A_TURN = 2  # which bounds the cost in a flood
MOST_BYTES = 64 * 2**20  # of the snippets that are being recorded, at four bytes a sample, unless one alone is more

# A track is known by where and when it started. `from_s` is when its last snippet did, and `due_s` when that is whole.
DOSSIER = np.dtype(
    [
        *((name, np.float64) for name in ("start_s", "start_m", "from_s", "place_m", "due_s")),
        *((name, np.bool_) for name in ("named", "located", "unanswered")),
        ("sources", sources.SOURCE, 2),
    ]
)

Ask = Callable[[Sequence[Request]], Sequence[Opinion]]


class Scheduler:
    """Steps along with `tracker`, for a recording that starts at `start_s`, and gets its opinions from `ask`."""

    STATE: tuple[str, ...] = ("dossiers", "ready_s")

    def __init__(self, analyst: Analyst, layout: Layout, tracker: Tracker, start_s: float, ask: Ask) -> None:
        self.cutter = SnippetCutter(layout, analyst.duration_s)
        self.can_name = analyst.classifier is not None
        self.tracker = tracker
        self.ask = ask
        turns = math.ceil(analyst.duration_s / ROW_S / TURN_ROWS) + 1
        self.most = min(MOST_A_TURN * turns, max(1, MOST_BYTES // self.cutter.snippet_bytes))
        self.ready_s = start_s + (WARM_UP_ROWS + 2) * ROW_S  # the warm-up's scores come when its samples may be gone
        self.dossiers = np.zeros(0, DOSSIER)
        tracker.on_step = self.step

    @property
    def waiting(self) -> list[Request]:
        """The snippets that have been ordered, and are not yet whole."""
        return [_request(dossier) for dossier in self.dossiers[np.isfinite(self.dossiers["due_s"])]]

    def step(self, time_s: float) -> None:
        if round(time_s / ROW_S) % TURN_ROWS or not (self.tracker.count or len(self.dossiers)):
            return
        now_s = time_s + self.tracker.lag_s
        self._deliver(now_s)
        if now_s >= self.ready_s:
            self._order(now_s + ROW_S / 2)

    def _deliver(self, now_s: float) -> None:
        indices = self.tracker.indices()
        is_alive = np.array([_key(dossier) in indices for dossier in self.dossiers], bool)
        # A snippet whose candidate has gone still tells whether its place is suspect.
        is_telling = self.dossiers["named"] & np.isfinite(self.dossiers["due_s"]) & (self.tracker.advice.suspect < 1)
        self.dossiers = self.dossiers[is_alive | is_telling]
        self.tracker.suspects.forget_old(now_s)
        due = np.flatnonzero(self.dossiers["due_s"] <= now_s)
        due = due[np.argsort(self.dossiers["from_s"][due], kind="stable")]
        opinions = self.ask([_request(dossier) for dossier in self.dossiers[due]]) if len(due) else []
        for k, opinion in zip(due, opinions, strict=True):
            dossier = self.dossiers[k]
            dossier["due_s"] = np.inf
            if opinion.scores is not None:
                self.tracker.suspects.note(dossier["place_m"], now_s, opinion.scores[-1] > self.tracker.advice.suspect)
            if (index := indices.get(_key(dossier))) is None:
                continue
            if dossier["named"]:
                dossier["unanswered"] = opinion.scores is None
                self.tracker.advise(index, opinion.scores)
            if opinion.fix and self.tracker.heard_s(index) > dossier["from_s"] + self.cutter.duration_s / 2:
                self._take_fix(dossier, index, opinion.fix, now_s)

    def _take_fix(self, dossier: np.void, index: int, fix: Fix, now_s: float) -> None:
        if sources.take(dossier["sources"], fix, now_s):
            followed = dossier["sources"][sources.FOLLOWED]
            self.tracker.place(index, followed["place_m"], followed["offset_m"], now_s)

    def _order(self, from_s: float) -> None:
        """A snippet starts at the newest sample that its candidate's score has seen."""
        numbers = {_key(dossier): k for k, dossier in enumerate(self.dossiers)}
        due_s = from_s + self.cutter.duration_s
        idle = [
            one
            for one in self.tracker.candidates(self.cutter.duration_s / 2, self.can_name)
            if one.key not in numbers or np.isinf(self.dossiers["due_s"][numbers[one.key]])
        ]

        def turn_of(one: Candidate) -> tuple[bool, float]:
            """What may yet alarm or be renamed goes first, and then whatever has waited longest."""
            return not one.to_name, self.dossiers["from_s"][numbers[one.key]] if one.key in numbers else -np.inf

        for one in sorted(idle, key=turn_of)[: min(MOST_A_TURN, self.most - len(self.waiting))]:
            if one.key not in numbers:
                new = np.array((*one.key, 0, 0, 0, False, False, False, sources.unknown()), DOSSIER)
                self.dossiers = np.append(self.dossiers, new)
            dossier = self.dossiers[numbers.get(one.key, -1)]
            dossier["from_s"] = from_s
            dossier["place_m"] = one.place_m
            dossier["due_s"] = due_s
            dossier["named"] = one.to_name
            dossier["located"] = one.to_locate
            if one.to_name and not dossier["unanswered"]:  # or it would wait for ever where nothing can be said
                self.tracker.await_opinion(one.index, due_s + TURN_ROWS * ROW_S)


class LiveScheduler(Scheduler):
    """Records its snippets as the blocks go by, since keeping all of a long fibre would cost as much as detecting."""

    STATE = (*Scheduler.STATE, "takes")

    def __init__(self, analyst: Analyst, layout: Layout, tracker: Tracker, start_s: float) -> None:
        super().__init__(analyst, layout, tracker, start_s, self._analyse)
        self.analyst = analyst
        self.takes = [Take() for _ in range(self.most)]
        self.block: Block | None = None  # the one whose scores are being tracked
        self.recording: list[Take] | None = None  # the takes of the snippets that wait; each step may change them

    def step(self, time_s: float) -> None:
        super().step(time_s)
        self.recording = None

    def close(self) -> None:
        """Once the block's scores have been tracked, since the caller may then reuse its buffer."""
        if self.recording is None:
            waiting = self.waiting
            self.recording = [self._take_of(request, waiting) for request in waiting]
            for take in self.takes:
                if take.filled and take not in self.recording:
                    take.begin(None)
        for take in self.recording:
            self._recorded(take)
        self.block = None

    def _take_of(self, request: Request, waiting: Sequence[Request]) -> Take:
        take = next((take for take in self.takes if take.is_of(request)), None)
        if take is None:
            take = next(take for take in self.takes if not any(map(take.is_of, waiting)))
            take.begin(request)
        return take

    def _recorded(self, take: Take) -> Take:
        if self.block:
            self.cutter.record(take, self.block)
        return take

    def _analyse(self, requests: Sequence[Request]) -> list[Opinion]:
        waiting = self.waiting
        snippets = (self.cutter.snippet(one, self._recorded(self._take_of(one, waiting))) for one in requests)
        return self.analyst.opinions(snippets)


def _key(dossier: np.void) -> tuple[float, float]:
    return float(dossier["start_s"]), float(dossier["start_m"])


def _request(dossier: np.void) -> Request:
    return Request(*(dossier[name].item() for name in Request._fields))

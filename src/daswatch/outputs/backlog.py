"""The messages that one output has still to send: in order within each alarm, and otherwise the worst first."""

from __future__ import annotations

import heapq
import threading
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from daswatch.alarms.life_cycle import ASKING
from daswatch.outputs.selection import rank_of
from daswatch.types import Json


@dataclass(eq=False)
class Line:
    """The waiting messages of one alarm.

    Attributes:
        order: Among lines that are equally urgent, the lowest goes first.
        urgency: Its worst severity, and whether it asks for a person.
        failures: How often it has failed. The lines that have failed least go first, so that none can starve another.
        ticket: Only the entry of a heap that has this number stands for it.
    """

    id: str
    order: int
    messages: deque[Json] = field(default_factory=deque)
    urgency: tuple[int, bool] = (0, False)
    failures: int = 0
    ticket: int = -1
    is_ready: bool = False


class Entry(NamedTuple):
    key: tuple[float, ...]
    ticket: int
    line: Line


class Backlog:
    """Any thread may add. One thread takes a line, and gives it back with `release`."""

    def __init__(self) -> None:
        self.lines: dict[str, Line] = {}
        self.ready: list[Entry] = []  # a heap, by urgency
        self.resting: list[Entry] = []  # a heap, by when each is due on the monotonic clock
        self.numbers = count()
        self.news = threading.Condition()
        self.size = 0

    def add(self, messages: Iterable[Json]) -> None:
        with self.news:
            for message in messages:
                is_new = message["id"] not in self.lines
                line = self.lines.setdefault(message["id"], Line(message["id"], next(self.numbers)))
                line.messages.append(message)
                line.urgency = max(line.urgency, _urgency_of(message))
                self.size += 1
                if is_new or line.is_ready:
                    self._make_ready(line)
            self.news.notify()

    def take(self) -> Line | None:
        """The most urgent line that is not resting."""
        with self.news:
            while self.resting and self.resting[0].key[0] <= time.monotonic():
                entry = heapq.heappop(self.resting)
                if entry.ticket == entry.line.ticket:
                    self._make_ready(entry.line)
            while self.ready:
                entry = heapq.heappop(self.ready)
                if entry.ticket == entry.line.ticket:
                    entry.line.ticket = -1
                    entry.line.is_ready = False
                    return entry.line
            return None

    def messages_of(self, line: Line) -> list[Json]:
        with self.news:
            return list(line.messages)

    def release(self, line: Line, done: int = 0, rest_s: float = 0) -> None:
        """The first `done` of its messages are finished with. The others may go again after `rest_s`."""
        with self.news:
            for _ in range(done):
                line.messages.popleft()
            self.size -= done
            if not line.messages:
                del self.lines[line.id]
                return
            if done:
                line.failures = 0
                line.urgency = max(map(_urgency_of, line.messages))
            if rest_s > 0:
                line.ticket = next(self.numbers)
                heapq.heappush(self.resting, Entry((time.monotonic() + rest_s,), line.ticket, line))
            else:
                self._make_ready(line)

    def wake(self, line: Line) -> None:
        """End a line's rest, and forgive its failures."""
        with self.news:
            line.failures = 0
            self._make_ready(line)

    def wait(self, timeout_s: float) -> None:
        """Until a message is added."""
        with self.news:
            self.news.wait(timeout_s)

    def _make_ready(self, line: Line) -> None:
        rank, is_asking = line.urgency
        line.ticket = next(self.numbers)
        line.is_ready = True
        heapq.heappush(self.ready, Entry((line.failures, -rank, -is_asking, line.order), line.ticket, line))


def _urgency_of(message: Json) -> tuple[int, bool]:
    return rank_of(message), message["change"] in ASKING

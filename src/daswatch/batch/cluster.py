"""Detection on a Dask cluster, with the events of a single run."""

from __future__ import annotations

import json
import logging
import os
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import dask
from distributed import Client, Future, KilledWorker, LocalCluster

from daswatch.batch.chunks import Chunk, Summary, filter_chunk, listen, plan_chunks, score_chunk
from daswatch.batch.follower import Follower
from daswatch.detection import state
from daswatch.detection.results import Examined
from daswatch.detection.scoring import Scores
from daswatch.detection.taps import around
from daswatch.detection.tracking import Sensitivity
from daswatch.errors import DaswatchError, InputError, NotExaminedError, UsageError
from daswatch.files import replacing
from daswatch.io.recordings import Recording
from daswatch.models.model import Model
from daswatch.training.workspace import workspace
from daswatch.types import Event, Progress

AHEAD = 2  # chunks being filtered, for each worker
URGENT = 10**9  # in priority, more than the number of chunks
SAVE_S = 5.0
TIMES = ("start", "end", "opened")


@contextmanager
def connected(workers: int | None, scheduler: str | None) -> Iterator[Client]:
    with ExitStack() as stack:
        if scheduler is None:
            stack.callback(_restore_environment, dict(os.environ))  # Dask sets the workers' variables in this process
            # Dask's own setting gives memory back so eagerly that every array costs page faults.
            environment = {"MALLOC_TRIM_THRESHOLD_": 2**30, "MALLOC_MMAP_THRESHOLD_": 2**25}
            stack.enter_context(
                dask.config.set(
                    {f"distributed.nanny.pre-spawn-environ.{name}": value for name, value in environment.items()}
                )
            )
            loopback: dict[str, Any] = {
                "host": "127.0.0.1",
                "dashboard_address": "127.0.0.1:0",
                "scheduler_kwargs": {"dashboard": False},
            }
            cluster = stack.enter_context(
                LocalCluster(n_workers=workers, threads_per_worker=1, silence_logs=logging.CRITICAL, **loopback)
            )
        try:
            client = stack.enter_context(
                Client(scheduler or cluster, timeout=15, set_as_default=False, direct_to_workers=scheduler is None)
            )
        except (OSError, ValueError) as error:
            raise UsageError(f"--scheduler {scheduler}: no Dask scheduler answers there") from error
        try:
            yield client
        except KilledWorker as error:
            raise InputError("one stretch killed several workers in turn; they may need more memory") from error


def _restore_environment(saved: dict[str, str]) -> None:
    for name in os.environ.keys() - saved.keys():
        del os.environ[name]
    os.environ.update(saved)


class ClusterRun:
    """Work that is done is kept in a folder beside `home` until the run ends, so an interrupted one resumes."""

    def __init__(self, recordings: list[Recording], model: Model, sensitivity: Sensitivity, home: Path) -> None:
        if any(piece.path is None for recording in recordings for piece in recording.pieces):
            raise UsageError("workers read files themselves, so they cannot take samples that are in memory")
        self.recordings, self.model, self.sensitivity, self.home = recordings, model, sensitivity, home

    def run(self, client: Client, progress: Progress) -> Iterator[Examined | DaswatchError]:
        """What each recording gave, and whatever could not be used."""
        progress("Waiting for a worker", 0)
        client.wait_for_workers(1)
        files = [
            [(str(piece.path), piece.path and piece.path.stat().st_mtime_ns) for piece in one.pieces]
            + [str(one.start), one.layout]
            for one in self.recordings
        ]
        with workspace(self.home, [self.model.hash, self.sensitivity, files], "detecting") as folder:
            if not (folder / "workers").exists():  # the joins must stay where they were
                with replacing(folder / "workers") as draft:
                    draft.write_text(str(sum(client.nthreads().values())))
            planned = int((folder / "workers").read_text())
            books = [
                _Progress(folder / str(k), Follower(one, self.model, self.sensitivity))
                for k, one in enumerate(self.recordings)
            ]
            plans = [plan_chunks(one, self.model, planned) for one in self.recordings]
            todo = [(book, chunk) for book, plan in zip(books, plans, strict=True) for chunk in plan[book.chunks :]]
            for done, _ in enumerate(self._work(client, deque(todo)), start=sum(map(len, plans)) - len(todo) + 1):
                progress("Detecting", done / sum(map(len, plans)))
            for book in books:
                yield from map(InputError, dict.fromkeys(book.problems))
                try:
                    yield book.follower.finish(book.events)
                except NotExaminedError as error:
                    yield NotExaminedError(f"{book.follower.recording.name}: {error}")

    def _work(self, client: Client, todo: deque[tuple[_Progress, Chunk]]) -> Iterator[None]:
        """Chunks go through three queues in order. What is furthest on comes first, and workers are kept fed."""
        filtering: deque[tuple[_Progress, Chunk, Future, Future]] = deque()
        scoring: deque[tuple[_Progress, Chunk, Summary, list[Any], Future]] = deque()
        listening: deque[tuple[_Progress, Chunk, Summary, list[Any], list[Scores], Future | None]] = deque()
        submit, first_stage = partial(client.submit, pure=False), replace(self.model, second=None)
        while todo or filtering or scoring or listening:
            room = AHEAD * max(1, sum(client.nthreads().values()))
            while todo and len(filtering) < room:
                book, chunk = todo.popleft()
                filtered = submit(filter_chunk, chunk, self.model.features, priority=len(todo))
                filtering.append((book, chunk, filtered, submit(itemgetter(1), filtered, priority=3 * URGENT)))
            waited = listening[0][-1] if listening else None
            if listening and (not waited or waited.done() or len(listening) >= room or not (filtering or scoring)):
                book, chunk, told, resume, scores, verdicts = listening.popleft()
                events = book.follower.track(told, scores, verdicts.result() if verdicts else {}, resume)
                book.add(events, told.problems, chunk.is_last)
                yield
            elif filtering and len(scoring) < room and not (scoring and scoring[0][-1].done()):
                book, chunk, filtered, summary = filtering.popleft()
                *start, resume = book.follower.follow(chunk, told := summary.result())
                span, layout = (chunk.first, chunk.stop), chunk.recording.layout
                scored = submit(score_chunk, filtered, span, layout, first_stage, *start, priority=URGENT + len(todo))
                scoring.append((book, chunk, told, resume, scored))
                del filtered, summary  # so that the worker can drop its energies
            else:
                book, chunk, told, resume, scored = scoring.popleft()
                scores, verdicts = scored.result(), None
                if (taps := book.follower.taps_in(scores)) and (second := self.model.second):
                    part = around(book.follower.recording, taps, second.spec.window_s)
                    verdicts = submit(listen, part, second, taps, priority=2 * URGENT)
                listening.append((book, chunk, told, resume, scores, verdicts))


class _Progress:
    """One recording's events so far, in a file that only grows, and a checkpoint that says how much of it counts."""

    def __init__(self, stem: Path, follower: Follower) -> None:
        self.follower, self.log, self.checkpoint = follower, stem.with_suffix(".jsonl"), stem.with_suffix(".state")
        self.chunks, self.size, self.written, self.saved = 0, 0, 0, -SAVE_S
        self.events: list[Event] = []
        self.problems: list[str] = []
        if self.checkpoint.exists():
            tree, arrays = state.unpack(self.checkpoint.read_bytes())
            state.restore(follower, tree["root"], arrays).go_back()
            self.chunks, self.size, self.problems = tree["chunks"], tree["size"], tree["problems"]
            rows = map(json.loads, self.log.read_bytes()[: self.size].splitlines())
            self.events = [Event(**row | {name: datetime.fromisoformat(row[name]) for name in TIMES}) for row in rows]
            self.written = len(self.events)

    def add(self, events: list[Event], problems: list[DaswatchError], last: bool) -> None:
        self.events += events
        self.problems += map(str, problems)
        self.chunks += 1
        if last or time.monotonic() - self.saved > SAVE_S:
            with self.log.open("ab") as file:
                file.truncate(self.size)
                self.size += file.write(
                    "".join(json.dumps(vars(one), default=str) + "\n" for one in self.events[self.written :]).encode()
                )
            with replacing(self.checkpoint) as draft:
                draft.write_bytes(
                    state.pack({"chunks": self.chunks, "size": self.size, "problems": self.problems}, self.follower)
                )
            self.written, self.saved = len(self.events), time.monotonic()

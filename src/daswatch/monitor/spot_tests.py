"""Keeping the live map of sensitivity honest: now and then, a simulated threat is laid over a copy of a few channels.

The copy goes to a detector of its own, whose events are only counted. So a test can never raise an alarm or be stored.
"""

from __future__ import annotations

import logging
import math
import time
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field

import numpy as np

from daswatch.engine.examiner import Examiner
from daswatch.evaluation.overlay import REACH_M, SPEEDS_M_S, TRIAL_S, Listener, Trial, is_found
from daswatch.io.reading import join_blocks, within
from daswatch.types import Block, Json

EVERY_S = 300.0  # of data
MOST_BUSY_SHARE = 0.03  # of the time that the fibre's own examination has taken
MOST_BYTES = 32 * 2**20  # of a copy; a fibre that is sampled more densely gets a shorter one
# A test is as strong as the map says is found half the time, and the correction steps against its outcome.
FIRST_STEP_DB = 3.0
LEAST_STEP_DB = 0.5
MOST_CORRECTION_DB = 30.0

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Copy:
    """The samples that are being gathered for one test."""

    run: int
    trial: Trial
    quiet_db: float
    reach_m: float
    blocks: list[Block] = field(default_factory=list)


class SpotTests:
    """Only the fibre's own thread calls `follow`.

    Attributes:
        correction_db: How much stronger than the noise suggests a threat must be, by these tests, to be found.
        model: The hash of the model that they were made with.
    """

    def __init__(self, tester: Executor) -> None:
        self.tester = tester
        self.model = ""
        self.made = 0
        self.found = 0
        self.correction_db = 0.0
        self.spent_s = 0.0
        self.begun_s = -math.inf  # of the fibre's examined time
        self.copy: Copy | None = None
        self.running: Future[None] | None = None

    def as_json(self) -> Json:
        return {name: getattr(self, name) for name in ("model", "made", "found", "correction_db")}

    def resume(self, saved: Json) -> None:
        vars(self).update(saved)

    def follow(self, examiner: Examiner, tick: Block, listener: Listener, examined_s: float, busy_s: float) -> None:
        if listener.model.hash != self.model:
            self.resume({"model": listener.model.hash, "made": 0, "found": 0, "correction_db": 0.0})
        if self.copy and examined_s - self.begun_s > EVERY_S:  # its run has ended
            self.copy = None
        is_idle = self.copy is None and (self.running is None or self.running.done())
        if is_idle and examined_s - self.begun_s >= EVERY_S and self.spent_s <= MOST_BUSY_SHARE * busy_s:
            self.copy = self._plan(examiner, tick)
            self.begun_s = examined_s if self.copy else self.begun_s
        if (copy := self.copy) is None or copy.run != examiner.run:
            return
        if copy.blocks and abs((tick.start - copy.blocks[-1].end).total_seconds()) > 0.05:
            copy.blocks.clear()
        copy.blocks.append(within(tick, copy.trial.place_m - copy.reach_m, copy.trial.place_m + copy.reach_m))
        if sum(block.duration_s for block in copy.blocks) >= TRIAL_S:
            self.copy = None
            self.running = self.tester.submit(self._test, copy, listener)

    def _plan(self, examiner: Examiner, tick: Block) -> Copy | None:
        """Every third test is of the stretch that hears worst, and the others of one drawn by lot."""
        hearing = examiner.check.hearing
        if not hearing.is_ready:
            return None
        weakest_db = hearing.weakest_db()
        known = np.flatnonzero(np.isfinite(weakest_db))
        if not len(known):
            return None
        rng = np.random.default_rng([self.made, round(tick.start.timestamp())])
        stretch = known[weakest_db[known].argmax()] if self.made % 3 == 2 else rng.choice(known)
        place_m = float(hearing.edges_m[stretch : stretch + 2].mean())
        label = str(rng.choice(list(SPEEDS_M_S)))
        trial = Trial(label, place_m, float(weakest_db[stretch]) + self.correction_db, int(rng.integers(2**31)))
        bytes_per_m = TRIAL_S * tick.rate_hz * tick.samples.itemsize / tick.spacing_m
        return Copy(examiner.run, trial, hearing.quiet_db, min(REACH_M, MOST_BYTES / bytes_per_m / 2))

    def _test(self, copy: Copy, listener: Listener) -> None:
        started = time.monotonic()
        try:
            background = join_blocks(copy.blocks)
            was_found = background is not None and is_found(copy.trial, background, copy.quiet_db, listener)
        except Exception as error:  # whatever it is, it must not cost the fibre its watch
            log.warning("A spot test of the fibre's hearing failed: %r", error)
            return
        finally:
            self.spent_s += time.monotonic() - started
        self.made += 1
        self.found += was_found
        step_db = max(FIRST_STEP_DB / math.sqrt(self.made), LEAST_STEP_DB)
        corrected_db = self.correction_db + (-step_db if was_found else step_db)
        self.correction_db = float(np.clip(corrected_db, -MOST_CORRECTION_DB, MOST_CORRECTION_DB))

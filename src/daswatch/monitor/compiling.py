"""When numba last worked on a kernel. A thread that waits for that is slow, but not stuck."""

from __future__ import annotations

import math
import time

from numba.core import event


class CompileClock(event.Listener):
    """A kernel is compiled when it is first needed, which may be hours in. numba compiles on one thread at a time."""

    under_way = 0
    ended = -math.inf

    @property
    def last(self) -> float:
        """By `time.monotonic`."""
        return time.monotonic() if self.under_way else self.ended

    def on_start(self, _: event.Event) -> None:
        self.under_way += 1

    def on_end(self, _: event.Event) -> None:
        self.ended = time.monotonic()
        self.under_way -= 1


COMPILE_CLOCK = CompileClock()
event.register("numba:compile", COMPILE_CLOCK)

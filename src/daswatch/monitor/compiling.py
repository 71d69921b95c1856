"""When numba last worked on a kernel. A thread that waits for that is slow, but not stuck."""

from __future__ import annotations

import math
import time

from numba.core import event


class CompileClock(event.Listener):
    """`last` is by `time.monotonic`. A kernel is compiled when it is first needed, which may be hours in."""

    last = -math.inf

    def on_start(self, _: event.Event) -> None:
        self.last = time.monotonic()

    def on_end(self, _: event.Event) -> None:
        self.last = time.monotonic()


COMPILE_CLOCK = CompileClock()
event.register("numba:compile", COMPILE_CLOCK)

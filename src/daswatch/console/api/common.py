"""What several routes share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from fastapi import Depends, Query, Request

from daswatch.console.access import User
from daswatch.errors import UsageError
from daswatch.limits import MAX_LENGTH_M

MOST_LINES = 1500

Metres = Annotated[float, Query(ge=-MAX_LENGTH_M, le=MAX_LENGTH_M)]
Seconds = Annotated[float, Query(ge=0, le=1e11)]


def _user(request: Request) -> User:
    return request.state.user


Who = Annotated[User, Depends(_user)]


@dataclass(frozen=True)
class View:
    """A waterfall of `lines` lines of `pixels` pixels, in which a line stands for `step` rows of 50 ms."""

    from_m: Metres
    to_m: Metres
    pixels: Annotated[int, Query(ge=1, le=4096)] = 1000
    lines: Annotated[int, Query(ge=1, le=MOST_LINES)] = 600
    step: Annotated[int, Query(ge=1, le=60)] = 2

    @property
    def span_m(self) -> tuple[float, float]:
        if self.to_m <= self.from_m:
            raise UsageError("to_m must be above from_m")
        return self.from_m, self.to_m

    def rows(self, stop_row: int, first_row: int = 0) -> np.ndarray:
        """The numbers of the rows in each line, [line, k], for the last whole lines between two rows."""
        stop = stop_row // self.step
        first = min(stop, max(stop - self.lines, first_row // self.step))
        return np.arange(first * self.step, stop * self.step).reshape(-1, self.step)

"""What a user must be told about the reading of their input."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import NoReturn

from daswatch import wording
from daswatch.errors import DaswatchError, DaswatchWarning, InputError
from daswatch.types import iso

MAX_LINES = 12
SAME_MOMENT = timedelta(seconds=1)  # a file may be moved by this much to follow the one before it


@dataclass(frozen=True)
class Gap:
    """Time that has no samples, after the file named `after`. If `is_cut`, that file was cut short."""

    start: datetime
    end: datetime
    after: str
    is_cut: bool = field(default=False, compare=False)

    @property
    def duration_s(self) -> float:
        return (self.end - self.start).total_seconds()

    def __str__(self) -> str:
        length = f" of {wording.duration(self.duration_s)}" if self.duration_s else ""
        where = f"where {self.after} is cut short" if self.is_cut else f"after {self.after}"
        return f"gap{length} from {iso(self.start)}, {where}"


@dataclass
class ReadReport:
    """`notes` are overlaps, duplicates and changes of layout. `problems` are what could not be used."""

    assumptions: list[str] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[DaswatchError] = field(default_factory=list)
    _cuts: dict[str, int] = field(default_factory=dict, repr=False)  # each cut file's place among the gaps

    def assume(self, assumption: str) -> None:
        if assumption not in self.assumptions:
            self.assumptions.append(assumption)

    def add_gap(self, gap: Gap) -> None:
        """The loss at the end of a file and the wait for the next are one gap."""
        known = self._cuts.get(gap.after)
        if known is not None and abs(self.gaps[known].start - gap.start) < SAME_MOMENT:
            self.gaps[known] = replace(gap, is_cut=True)
            return
        if gap.is_cut:
            self._cuts[gap.after] = len(self.gaps)
        self.gaps.append(gap)

    def forget_losses(self) -> None:
        """For a reader that goes on for ever, and has told of them."""
        self.problems = []
        self.gaps = []
        self._cuts = {}

    def raise_problems(self) -> NoReturn:
        """For when nothing could be used."""
        first = self.problems[0]
        others = len(self.problems) - 1
        if not others:
            raise first
        causes = [str(problem).partition(": ")[2] for problem in self.problems]
        if len(set(causes)) == 1:
            raise type(first)(f"{first} (and the same for {others} more)")
        kind = type(first) if len({type(problem) for problem in self.problems}) == 1 else InputError
        raise kind("\n".join(shortened([str(problem) for problem in self.problems])))

    def warn(self) -> None:
        """Tell a Python caller what was left out."""
        for problem in self.problems:
            warnings.warn(f"skipped {problem}", DaswatchWarning, stacklevel=3)
        for gap in self.gaps:
            if gap.is_cut:
                warnings.warn(str(gap), DaswatchWarning, stacklevel=3)


def shortened(lines: list[str], most: int = MAX_LINES) -> list[str]:
    return lines if len(lines) <= most else [*lines[: most - 1], f"and {len(lines) - most + 1:,} more like these"]

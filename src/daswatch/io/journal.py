"""What a user must be told about the reading of their input."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field
from datetime import datetime
from typing import NoReturn

from daswatch import wording
from daswatch.errors import DaswatchError, DaswatchWarning, InputError
from daswatch.types import iso

MAX_LINES = 12


@dataclass(frozen=True)
class Gap:
    start: datetime
    end: datetime
    after: str

    @property
    def duration_s(self) -> float:
        return (self.end - self.start).total_seconds()

    def __str__(self) -> str:
        return f"gap of {wording.duration(self.duration_s)} from {iso(self.start)}, after {self.after}"


@dataclass
class Journal:
    """`notes` are overlaps, duplicates and changes of layout. `problems` are what could not be used."""

    assumptions: list[str] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[DaswatchError] = field(default_factory=list)

    def assume(self, assumption: str) -> None:
        if assumption not in self.assumptions:
            self.assumptions.append(assumption)

    def raise_problems(self) -> NoReturn:
        """For when nothing could be used."""
        first, others = self.problems[0], len(self.problems) - 1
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


def shortened(lines: list[str], most: int = MAX_LINES) -> list[str]:
    return lines if len(lines) <= most else [*lines[: most - 1], f"and {len(lines) - most + 1:,} more like these"]

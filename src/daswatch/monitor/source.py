"""What the monitor needs of a live source."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from typing import Any

from daswatch.types import Block


class LiveSource(ABC):
    """`ended` is set by a source that has no more to give, and `trouble` is why it may be silent."""

    repeats = False  # whether, after a restart, it gives again what came after its last bookmark
    ended = False
    trouble = ""

    def __init__(self, name: str, stop: threading.Event) -> None:
        self.name, self.stop = name, stop

    @abstractmethod
    def read(self, wait_s: float) -> Block | None:
        """The next block, which the caller may keep; None if none comes in time."""

    @abstractmethod
    def patience_s(self) -> float:
        """How long a silence is still normal."""

    @property
    def backlog_s(self) -> float:
        """How much data is waiting to be read."""
        return 0.0

    @property
    def behind(self) -> bool:
        return False

    def bookmark(self) -> Any:
        """JSON that says what has been read."""
        return None

    def resume(self, bookmark: Any) -> None:  # noqa: B027
        """Go on from a bookmark."""

    def close(self) -> None:  # noqa: B027
        """Let go of sockets and threads."""

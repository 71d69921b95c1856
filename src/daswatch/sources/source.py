"""What the monitor needs of a live source."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from daswatch.io.timeline import Segment
from daswatch.types import Block


@dataclass(frozen=True)
class Delivery:
    """A block as it came.

    Attributes:
        file: Tells its file from every other, if a restart may bring it again.
        arrived: When it came by the machine's clock, if its timestamp should be near that.
        is_backlog: Whether more was waiting behind it.
    """

    block: Block
    segment: Segment
    file: str = ""
    arrived: datetime | None = None
    is_backlog: bool = False

    @classmethod
    def of(cls, block: Block) -> Delivery:
        """As a packet of a stream whose time is its own."""
        return cls(block, Segment(block.layout, block.start, len(block.samples), file_s=block.duration_s))


class LiveSource(ABC):
    """`ended` is set by a source that has no more to give, and `trouble` is why it may be silent."""

    ended = False
    trouble = ""

    def __init__(self, name: str, stop: threading.Event) -> None:
        self.name = name
        self.stop = stop

    @abstractmethod
    def read(self, wait_s: float) -> Delivery | None:
        """The next delivery, which the caller may keep; None if none comes in time."""

    @abstractmethod
    def patience_s(self) -> float:
        """How long a silence is still normal."""

    def usual_wait_s(self) -> float:
        """A longer silence is worth showing, though it may not yet be a fault."""
        return self.patience_s()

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

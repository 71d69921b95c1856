"""The thread of an output, of whatever kind, and how it is doing."""

from __future__ import annotations

import hashlib
import json
import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import UTC, datetime

from daswatch import wording
from daswatch.outputs.sender import Surroundings
from daswatch.site.destinations import Output
from daswatch.types import Json

FIRST_RETRY_S = 0.25
LAST_RETRY_S = 5.0
REMIND_S = 600.0
LONGEST_ERROR = 300  # characters
FORERUNNER_S = 12.0  # a little more than a message may take

log = logging.getLogger(__name__)


class OutputWorker(threading.Thread, ABC):
    """It never waits for the store.

    Attributes:
        key: Its name in the store.
        failure: Why it has been failing since `failing_since`.
        added_s: When it was first used, in POSIX time.
        forerunners: Workers that it replaces, which must first let go of their ports and connections.
    """

    def __init__(self, output: Output, surroundings: Surroundings, recipient: str = "") -> None:
        super().__init__(name=f"{output.title} to {recipient}" if len(output.to) > 1 else output.title, daemon=True)
        self.output = output
        self.surroundings = surroundings
        self.key = key_of(output, recipient)
        self.stop = threading.Event()
        self.failure: str | None = None
        self.failing_since: datetime | None = None
        self.has_succeeded = False  # since the start
        self.reminded = -REMIND_S
        self.added_s = time.time()
        self.forerunners: Sequence[OutputWorker] = ()

    @property
    def role(self) -> str:
        """Only an output with the same role can take the place of another."""
        if self.output.is_a_server:
            return self.output.kind
        if self.output.unacknowledged_s:
            return "escalation"
        return "command" if self.output.is_a_command else "message"

    @property
    def error(self) -> str | None:
        return self.failure

    @property
    def down_since(self) -> datetime | None:
        return self.failing_since

    @property
    def waiting(self) -> int:
        """How many messages it has still to send."""
        return 0

    @property
    def is_busy(self) -> bool:
        """Whether it is about to deliver something."""
        return False

    def run(self) -> None:
        for forerunner in self.forerunners:
            if forerunner.output.kind == self.output.kind:
                forerunner.join(FORERUNNER_S)
        self.forerunners = ()
        self.work()

    @abstractmethod
    def work(self) -> None:
        """Until `stop` is set."""

    @abstractmethod
    def add(self, messages: Sequence[Json]) -> None:
        """From any thread."""

    def note_success(self) -> None:
        if self.failure:
            log.info("%s is up again", self.name)
        self.failure = None
        self.failing_since = None
        self.has_succeeded = True

    def note_failure(self, cause: str) -> None:
        cause = wording.encodable(cause[:LONGEST_ERROR])
        if self.failure is None or time.monotonic() - self.reminded > REMIND_S:
            self.reminded = time.monotonic()
            log.warning("%s is down, with %d waiting; it will be retried: %s", self.name, self.waiting, cause)
        self.failure = cause
        self.failing_since = self.failing_since or datetime.now(UTC)


def key_of(output: Output, recipient: str) -> str:
    """Outputs that share an address differ in what they are sent, and need a queue each."""
    where = [output.kind, output.address, output.topic, [recipient] if recipient else []]
    manner = [output.unacknowledged_s, output.zones, output.changes, output.template]
    if output.unacknowledged_s:  # what it has passed over may be due under other filters
        manner.append(output.min_severity)
    own = [*where, *manner] if any(manner) else where
    return hashlib.blake2s(json.dumps(own).encode(), digest_size=8).hexdigest()

"""Delivering one output's messages, each at least once. One that fails never holds up those of other alarms."""

from __future__ import annotations

import json
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from daswatch import wording
from daswatch.outputs import selection
from daswatch.outputs.backlog import Backlog, Line
from daswatch.outputs.sender import HEARTBEAT, NotTakenError, RejectedError, Sender, WaitError
from daswatch.outputs.worker import FIRST_RETRY_S, LAST_RETRY_S, LONGEST_ERROR, OutputWorker
from daswatch.types import Json, iso

IDLE_S = 0.1
SLOW = timedelta(seconds=30)  # a message that takes longer shows its output as down
LAST_LONE_RETRY_S = 60.0  # for a message that fails while others are taken
GIVE_UP_AFTER = timedelta(hours=24)  # such a message is then set aside
REJECTIONS_IN_A_ROW = 3  # this many say that the fault is the receiver's, and not the messages'

log = logging.getLogger(__name__)

Done = Callable[[OutputWorker, Json, str | None], None]  # is told a message, and why it was rejected if it was


@dataclass
class Setback:
    """The first message of a line has not been taken.

    Attributes:
        taken: How many messages the output had delivered when this one last failed.
        is_lone: Whether it has failed again after another was taken.
    """

    cause: str
    taken: int
    since: datetime = field(default_factory=lambda: datetime.now(UTC))
    rest_s: float = FIRST_RETRY_S
    is_lone: bool = False


@dataclass(frozen=True)
class Parcel:
    """The first `count` messages of a line, for which `message` stands."""

    line: Line
    count: int
    message: Json


class MessageWorker(OutputWorker):
    def __init__(self, sender: Sender, on_done: Done) -> None:
        super().__init__(sender.output, sender.surroundings, sender.recipient)
        self.sender = sender
        self.on_done = on_done
        self.backlog = Backlog()
        self.flood = selection.FloodGate()
        self.setbacks: dict[Line, Setback] = {}
        self.taken = 0
        self.rejections = 0  # in a row
        self.pause_s = 0.0  # of the whole output, after its last failure
        self.sending_since: datetime | None = None
        self.beaten = -float("inf")
        self.rests_until = 0.0  # on the monotonic clock; a connection is not tried again before then

    @property
    def waiting(self) -> int:
        return self.backlog.size

    @property
    def is_busy(self) -> bool:
        return not self.error and (bool(self.backlog.ready) or self.sending_since is not None)

    @property
    def error(self) -> str | None:
        if self.failure:
            return self.failure
        if (since := self.sending_since) and datetime.now(UTC) - since > SLOW:
            return "it has not answered yet"
        lone = [setback for setback in list(self.setbacks.values()) if setback.is_lone]
        return (
            f"it takes other messages, but not those of {wording.counted(len(lone), 'alarm')}: {lone[0].cause}"
            if lone
            else None
        )

    @property
    def down_since(self) -> datetime | None:
        times = [self.failing_since, self.sending_since, *(setback.since for setback in list(self.setbacks.values()))]
        return min(filter(None, times), default=None) if self.error else None

    def add(self, messages: Sequence[Json]) -> None:
        wanted = []
        for message in messages:
            if selection.is_wanted(self.output, message):
                wanted.append(message)
            else:
                self.on_done(self, message, None)
        self.backlog.add(wanted)

    def work(self) -> None:
        try:
            while not self.stop.is_set():
                if parcels := self._next_parcels():
                    self._deliver(parcels)
                else:
                    self._idle()
        finally:
            with suppress(Exception):  # whatever a network library raises, nothing more can be done
                self.sender.close()

    def _next_parcels(self) -> list[Parcel]:
        """One; or in a flood, all that wait for a person."""
        parcels: list[Parcel] = []
        while line := self.backlog.take():
            if not parcels and self.output.is_for_people and self.flood.holds_back(line.urgency[0]):
                self.backlog.release(line)
                break
            if parcel := self._parcel_of(line):
                parcels.append(parcel)
                if not (self.output.is_for_people and self.flood.is_flooded):
                    break
        return parcels

    def _parcel_of(self, line: Line) -> Parcel | None:
        """If nothing of the line is to be sent now, it is given back."""
        messages = self.backlog.messages_of(line)
        first = messages[0]
        if self.output.unacknowledged_s:
            if selection.has_been_answered(first, self.surroundings.latest(line.id)):
                self._finish(Parcel(line, 1, first))
                return None
            if (due_in_s := selection.escalates_in_s(self.output, first)) > 0:
                self.backlog.release(line, rest_s=due_in_s)
                return None
            escalated = {"unacknowledged_s": self.output.unacknowledged_s}
            messages = [one | escalated for one in messages if one["waiting_since"] == first["waiting_since"]]
        if self.output.is_a_command and selection.is_outdated(self.output, first, self.surroundings):
            log.info("%s is not sent the %s of alarm %s, which no longer holds", self.name, first["change"], line.id)
            self._finish(Parcel(line, 1, first))
            return None
        if not self.output.is_for_people:
            return Parcel(line, 1, messages[0])
        # A person needs one note of an alarm, however many revisions have waited. Its opening is the news.
        return Parcel(line, len(messages), messages[0] if first["change"] == "opened" else messages[-1])

    def _deliver(self, parcels: list[Parcel]) -> None:
        try:
            self._send([parcel.message for parcel in parcels])
        except RejectedError as error:
            self._set_aside(parcels, self._cause_of(error))
        except NotTakenError as error:
            self._set_back(parcels, self._cause_of(error))
        except Exception as error:  # whatever a network library raises, the message must wait and not be lost
            for parcel in parcels:
                self.backlog.release(parcel.line)
            self.stop.wait(self._failed(error))
        else:
            if self.output.is_for_people:
                self.flood.note_sent(max(parcel.line.urgency[0] for parcel in parcels))
            for parcel in parcels:
                self._finish(parcel)
            self._succeeded()

    def _send(self, messages: Sequence[Json]) -> None:
        """A file's name may hold bytes that are no text, and that no receiver would take."""
        self.sending_since = datetime.now(UTC)
        try:
            self.sender.send(json.loads(wording.encodable(json.dumps(messages, ensure_ascii=False))))
        except (ValueError, KeyError, TypeError) as error:
            if isinstance(error, OSError):  # as a certificate that cannot be verified is
                raise
            raise NotTakenError(f"the message could not be put into words: {error!r}") from error
        finally:
            self.sending_since = None

    def _finish(self, parcel: Parcel, rejection: str | None = None) -> None:
        for message in self.backlog.messages_of(parcel.line)[: parcel.count]:
            self.on_done(self, message, rejection)
        self.setbacks.pop(parcel.line, None)
        self.backlog.release(parcel.line, parcel.count)

    def _set_aside(self, parcels: list[Parcel], cause: str) -> None:
        for parcel in parcels:
            log.error("%s rejected a message of alarm %s, which is set aside: %s", self.name, parcel.line.id, cause)
            self._finish(parcel, cause)
        self.rejections += 1
        if self.rejections >= REJECTIONS_IN_A_ROW:
            self.note_failure(f"it rejects every message: {cause}")

    def _set_back(self, parcels: list[Parcel], cause: str) -> None:
        """Either these messages or the receiver may be at fault, so the others are tried before they are again."""
        pause_s = 0.0
        for parcel in parcels:
            setback = self.setbacks.setdefault(parcel.line, Setback(cause, self.taken))
            others_were_taken = setback.taken < self.taken
            if others_were_taken and datetime.now(UTC) - setback.since > GIVE_UP_AFTER:
                self._set_aside([parcel], cause)
                continue
            setback.is_lone |= others_were_taken
            setback.cause = cause
            setback.taken = self.taken
            if setback.is_lone:
                setback.rest_s = min(2 * setback.rest_s, LAST_LONE_RETRY_S)
            else:
                pause_s = pause_s or self._failed(NotTakenError(cause))
                setback.rest_s = pause_s
            parcel.line.failures += 1
            self.backlog.release(parcel.line, rest_s=setback.rest_s)
        if len(self.setbacks) > 1:  # one message alone says nothing against the receiver, so nothing else waits for it
            self.backlog.wait(pause_s)

    def _idle(self) -> None:
        """A heartbeat is never queued, since a late one would be a lie."""
        period_s = self.output.heartbeat_s
        try:
            if time.monotonic() >= self.rests_until:
                if self.sender.idle() and not self.waiting:
                    self.note_success()
                if period_s and time.monotonic() - self.beaten >= period_s and (pulse := self.surroundings.pulse()):
                    self.beaten = time.monotonic()
                    self._send([{"id": HEARTBEAT, "class": HEARTBEAT, "changed": iso(datetime.now(UTC)), **pulse}])
                    self._succeeded()
        except WaitError as error:
            self.stop.wait(self._failed(error))
        except Exception as error:  # as for a message
            self.rests_until = time.monotonic() + self._failed(error)
        self.backlog.wait(IDLE_S)

    def _succeeded(self) -> None:
        self.taken += 1
        self.rejections = 0
        if self.pause_s:
            for line, setback in self.setbacks.items():
                if not setback.is_lone:
                    setback.rest_s = FIRST_RETRY_S
                    self.backlog.wake(line)
        self.pause_s = 0.0
        self.note_success()

    def _failed(self, error: Exception) -> float:
        """How long the whole output is to pause."""
        self.note_failure(self._cause_of(error))
        self.pause_s = min(max(2 * self.pause_s, FIRST_RETRY_S), LAST_RETRY_S)
        return max(self.pause_s, error.wait_s) if isinstance(error, WaitError) else self.pause_s

    def _cause_of(self, error: Exception) -> str:
        return wording.encodable(self.sender.without_secrets(str(error) or type(error).__name__)[:LONGEST_ERROR])

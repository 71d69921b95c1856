"""Delivering the outbox: a thread for each output, at least once and in order."""

from __future__ import annotations

import hashlib
import json
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from daswatch.alarms.alarm import SEVERITIES
from daswatch.alarms.desk import Desk
from daswatch.alarms.senders import HEARTBEAT, SENDERS, RejectedError, secrets_of
from daswatch.alarms.site import Output, Site
from daswatch.alarms.store import Json
from daswatch.errors import StoreError
from daswatch.types import iso

FIRST_RETRY_S, LAST_RETRY_S = 0.25, 5.0
REMIND_S = 600.0

log = logging.getLogger(__name__)

Pulse = Callable[[], Json | None]  # what a heartbeat says; None while the monitor is stuck


def check_secrets(site: Site) -> None:
    for k, output in enumerate(site.outputs, start=1):
        try:
            secrets_of(output)
        except KeyError as error:  # the name is not quoted, in case a secret was written in its place
            raise site.mistake(
                f"outputs[{k}].{error.args[0]}", "names an environment variable that is not set"
            ) from None


class Courier(threading.Thread):
    def __init__(self, output: Output, desk: Desk, pulse: Pulse, stop: threading.Event) -> None:
        self.output, self.desk, self.pulse, self.stop = output, desk, pulse, stop
        super().__init__(name=f"{output.kind} {output.address.netloc}", daemon=True)  # a path may hold a token
        where = [output.kind, output.address, output.topic, output.to]
        self.key = hashlib.blake2s(json.dumps(where).encode(), digest_size=8).hexdigest()
        self.secrets = secrets_of(output)
        self.send = SENDERS[output.kind](output, self.secrets)
        self.done = 0
        self.error: str | None = None
        self.reminded = self.beaten = -REMIND_S

    @property
    def waiting(self) -> int:
        return self.desk.sendable - self.done

    def run(self) -> None:
        retry_s = FIRST_RETRY_S
        while not self.stop.is_set():
            try:
                self._deliver() if self.waiting else self._idle()
                retry_s = FIRST_RETRY_S
            except Exception as error:  # whatever a network library raises, the message must wait and not be lost
                self._failed(error)
                self.stop.wait(retry_s)
                retry_s = min(2 * retry_s, LAST_RETRY_S)
        self.desk.store.database.close()

    def _deliver(self) -> None:
        database, number, rejection = self.desk.store.database, self.done + 1, None
        unsaved = [change.as_json() for change in self.desk.unsaved if change.number == number]
        row = database.one("SELECT body FROM outbox WHERE number = ?", [number])
        for message in [json.loads(row[0])] if row else unsaved:
            if SEVERITIES.index(message["severity"]) >= SEVERITIES.index(self.output.min_severity):
                try:
                    self.send(message)
                except RejectedError as error:
                    rejection = (self.name, number, time.time(), str(error), json.dumps(message))
                    log.error(
                        "%s rejected a message of alarm %s, which is set aside: %s", self.name, message["id"], error
                    )
                self._succeeded()
        self.done = number
        with suppress(StoreError), database.transaction() as db:  # if this fails, the message is only sent twice
            db.executemany("REPLACE INTO rejected VALUES (?, ?, ?, ?, ?)", [rejection] if rejection else [])
            db.execute(
                "UPDATE outputs SET done = min(?, (SELECT max(number) FROM history)) WHERE key = ?", (number, self.key)
            )

    def _idle(self) -> None:
        """A heartbeat is never queued, since a late one would be a lie."""
        period_s = self.output.heartbeat_s
        if period_s and time.monotonic() - self.beaten >= period_s and (pulse := self.pulse()):
            self.beaten = time.monotonic()
            self.send({"id": HEARTBEAT, "class": HEARTBEAT, "changed": iso(datetime.now(UTC)), **pulse})
            self._succeeded()
        with self.desk.news:
            self.desk.news.wait_for(lambda: self.waiting, 0.2)

    def _succeeded(self) -> None:
        if self.error:
            log.info("%s is up again", self.name)
        self.error = None

    def _failed(self, error: Exception) -> None:
        cause = str(error) or type(error).__name__
        for secret in (*self.secrets.values(), self.output.address.path[1:], self.output.address.query):
            cause = cause.replace(repr(secret)[1:-1], "...") if len(secret) > 3 else cause
        if self.error is None or time.monotonic() - self.reminded > REMIND_S:
            self.reminded = time.monotonic()
            log.warning("%s is down, with %d waiting; it will be retried: %s", self.name, self.waiting, cause[:200])
        self.error = cause[:200]


def couriers_for(site: Site, desk: Desk, pulse: Pulse, stop: threading.Event) -> list[Courier]:
    """An output that is new takes over what a removed one had not sent, so that mending an address loses nothing."""
    couriers = [Courier(output, desk, pulse, stop) for output in site.outputs]
    done, keys = dict(desk.store.database.rows("SELECT key, done FROM outputs")), {one.key for one in couriers}
    orphaned = min((number for key, number in done.items() if key not in keys), default=desk.number)
    for courier in couriers:
        courier.done = done.get(courier.key, orphaned)
    if couriers:
        with suppress(StoreError), desk.store.database.transaction() as db:
            db.execute("DELETE FROM outputs")
            db.executemany("REPLACE INTO outputs VALUES (?, ?)", [(one.key, one.done) for one in couriers])
    return couriers

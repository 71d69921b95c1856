"""The store's log of who changed the settings, the works, the users and the model, when, and how."""

from __future__ import annotations

import logging
import time
from typing import Literal

from daswatch.monitor.alarm_service import AlarmService
from daswatch.site.summary import Summary, differences
from daswatch.store.batch import LoggedChange

Subject = Literal["settings", "works", "users", "model"]

log = logging.getLogger(__name__)


class ChangeLog:
    """Entries are stored with the service's next save."""

    def __init__(self, service: AlarmService) -> None:
        self.service = service
        self.known: dict[Subject, Summary] = {}

    def add(self, who: str, subject: Subject, what: str) -> None:
        log.info("%s: %s", who, what)
        with self.service.lock:
            self.service.pending.logged.append(LoggedChange(time.time(), who, subject, what))

    def note(self, who: str, subject: Subject, summary: Summary) -> None:
        """Log how a subject differs from when it was last noted, even if the monitor was stopped meanwhile."""
        fact = f"logged {subject}"
        with self.service.lock:
            before = self.known.get(subject)
            if before is None:
                before = self.service.read(lambda: self.service.store.fact(fact, {}), {})
            self.known[subject] = self.service.pending.facts[fact] = summary
            for what in differences(before, summary):
                self.service.pending.logged.append(LoggedChange(time.time(), who, subject, what))
                log.log(logging.INFO if before else logging.DEBUG, "%s: %s", who, what)

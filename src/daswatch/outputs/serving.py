"""The thread of a SCADA server, which is started again for as long as it fails."""

from __future__ import annotations

import asyncio
import logging
from abc import abstractmethod
from collections.abc import AsyncIterator

from daswatch.alarms.alarm import Alarm
from daswatch.outputs.state import Snapshot, worst_by_zone
from daswatch.outputs.worker import LAST_RETRY_S, OutputWorker

LOOK_S = 0.05

log = logging.getLogger(__name__)


class ServerWorker(OutputWorker):
    default_port: int

    @property
    def host_and_port(self) -> tuple[str, int]:
        return str(self.output.address.hostname), self.output.address.port or self.default_port

    def work(self) -> None:
        while not self.stop.is_set():
            try:
                asyncio.run(self.serve())
            except Exception as error:  # whatever the library raises, the control room must get its server back
                self.note_failure(str(error) or type(error).__name__)
                self.stop.wait(LAST_RETRY_S)

    @abstractmethod
    async def serve(self) -> None:
        """Listen, and show each of `snapshots` until there are no more."""

    async def snapshots(self) -> AsyncIterator[Snapshot]:
        """Each new one, and the last one again when it goes stale."""
        self.note_success()
        log.info("Serving %s", self.name)
        shown = None
        was_stale = False
        while not self.stop.is_set():
            snapshot = self.surroundings.snapshot
            if snapshot and (snapshot is not shown or snapshot.is_stale != was_stale):
                shown = snapshot
                was_stale = snapshot.is_stale
                yield snapshot
            await self.rest()

    async def rest(self) -> None:
        await asyncio.sleep(LOOK_S)

    def worst_in(self, snapshot: Snapshot) -> dict[str | None, Alarm]:
        return worst_by_zone(snapshot.standing, self.added_s, self.output.min_severity)

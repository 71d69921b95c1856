"""Saving to the store at intervals, and keeping an eye on it and on its disk."""

from __future__ import annotations

import os
import shutil
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from daswatch.alarms.faults import Fault
from daswatch.errors import StoreFullError
from daswatch.monitor.alarm_service import AlarmService
from daswatch.monitor.evidence import MIN_FREE_BYTES, Evidence
from daswatch.store.salvage import damaged_copies
from daswatch.types import DISK_FULL, SYSTEM

LOOP_S = 0.1
SAVE_S = 2.0
TIDY_S = 60.0
SALVAGE_SHOWN_S = 10.0
RESERVE_BYTES = 8 * 2**20  # given back when the disk fills, so that alarms can still be stored


class StoreKeeper:
    """`run` needs a thread of its own, since a store may be slow to answer or may have to be salvaged."""

    def __init__(self, service: AlarmService, evidence: Evidence, reserve: Path) -> None:
        self.service = service
        self.evidence = evidence
        self.reserve = reserve
        self.database = service.store.database
        self.salvage_shown = 0.0  # until then, on the monotonic clock
        self.disk_faults: list[Fault] = []

    def run(self, stop: threading.Event) -> None:
        saved = tidied = -TIDY_S
        while not stop.is_set():
            clock = time.monotonic()
            is_urgent = not self.service.trouble and (self.service.pending.delivered or self.database.damage)
            if is_urgent or clock - saved >= SAVE_S:
                saved = clock
                with suppress(OSError):
                    self._save()
            if clock - tidied >= TIDY_S and not self.service.trouble:
                tidied = clock
                self.evidence.writer.submit(self.evidence.tidy)
            stop.wait(LOOP_S)

    def faults(self, now: datetime) -> Iterable[Fault]:
        own = {fault.label: Fault(fault.label, now, now, fault.detail, cause=fault.cause) for fault in self.disk_faults}
        if (trouble := self.service.trouble) and self._is_full():
            own[DISK_FULL] = Fault(DISK_FULL, now, now, f"the disk is full, and the store cannot be written: {trouble}")
        elif trouble:
            detail = f"the store cannot be written, so alarms are held in memory and still sent: {trouble}"
            own[SYSTEM] = Fault(SYSTEM, now, now, detail, cause="store")
        return own.values()

    def _is_full(self) -> bool:
        is_low = any(fault.label == DISK_FULL for fault in self.disk_faults)
        return is_low or isinstance(self.service.trouble, StoreFullError)

    def _save(self) -> None:
        self._check_the_disk()
        if not self.service.save():
            if self._is_full():
                self.reserve.unlink(missing_ok=True)
        elif not self.reserve.exists() and shutil.disk_usage(self.reserve.parent).free > 2 * MIN_FREE_BYTES:
            self.reserve.write_bytes(os.urandom(RESERVE_BYTES))
        self._check_the_disk()

    def _check_the_disk(self) -> None:
        store = self.database.path
        now = datetime.now(UTC)
        faults = []
        if self.service.was_salvaged:
            self.service.was_salvaged = False
            self.salvage_shown = time.monotonic() + SALVAGE_SHOWN_S
        if kept := damaged_copies(store.resolve()):
            detail = f"the store was damaged, and has been salvaged; move {kept[-1]} elsewhere to end this fault"
            faults.append(Fault(SYSTEM, now, now, detail, cause="store"))
        elif time.monotonic() < self.salvage_shown:
            faults.append(Fault(SYSTEM, now, now, f"{store} had gone, and has been written again", cause="store"))
        if shutil.disk_usage(store.parent).free < MIN_FREE_BYTES:
            faults.append(Fault(DISK_FULL, now, now, f"the disk of {store} is full, so no evidence is kept"))
        self.disk_faults = faults

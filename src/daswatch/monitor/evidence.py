"""A waterfall and a raw clip around each alarm, and the disk budget that they live under."""

from __future__ import annotations

import json
import logging
import shutil
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from PIL import Image

from daswatch.alarms.alarm import Alarm
from daswatch.alarms.store import Store
from daswatch.errors import OutputError, StoreError
from daswatch.features.grid import ROW_S
from daswatch.files import replacing
from daswatch.io.formats.prodml import write_prodml
from daswatch.io.reading import join_blocks
from daswatch.monitor.recent import Recent, channels_between
from daswatch.reports.waterfall import Picture, as_image
from daswatch.types import FIBRE_CUT, Block

BEFORE_S, AFTER_S = 20.0, 30.0  # before an alarm's start, and after it was raised
MOST_S = 90.0
REACH_M, MOST_CHANNELS = 160.0, 220
CLIP_BYTES, MOST_CAPTURES = 32 * 2**20, 8
DRAFT_AFTER_S = (0.0, 8.0)  # an operator does not wait for the whole clip
MIN_FREE_BYTES = 64 * 2**20

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Capture:
    recent: Recent
    place_m: float
    since_s: float
    saves_s: list[float]  # the times at which it is still to be written
    blocks: list[Block] = field(default_factory=list)

    def gather(self) -> None:
        layout = self.recent.layout
        most = int(np.clip(CLIP_BYTES / (4 * layout.rate_hz * (BEFORE_S + AFTER_S)), 8, MOST_CHANNELS))
        reach_m = min(REACH_M, 4 * most)  # at high rates the clip narrows, so that its channels stay close
        channels = channels_between(layout, self.place_m - reach_m, self.place_m + reach_m, most)
        self.blocks += self.recent.samples(self.blocks[-1].end.timestamp() if self.blocks else self.since_s, channels)


class Evidence:
    """Files are written by a thread of their own, so that a slow disk does not hold up detection."""

    def __init__(self, store: Store, folder: Path, budget_bytes: float) -> None:
        self.store, self.folder, self.budget_bytes = store, folder, budget_bytes
        self.captures: dict[str, Capture] = {}
        self.seen: set[str] = set()
        self.writer = ThreadPoolExecutor(1, "evidence")
        self.trouble = ""
        for leftover in folder.glob(".*"):  # of a monitor that was killed while writing
            shutil.rmtree(leftover, ignore_errors=True)

    def clip(self, id: str) -> Path:
        return self.folder / f"{id}.h5"

    def waterfall(self, id: str) -> Path:
        return self.folder / f"{id}.png"

    def follow(self, alarms: Iterable[Alarm], recent: Recent, now_s: float) -> None:
        """After each tick: start on the alarms of this lane that have no evidence yet, and go on with the others."""
        layout, alarms = recent.layout, list(alarms)
        self.seen &= {alarm.id for alarm in alarms}
        for alarm in alarms:
            place_m = alarm.end_position_m
            if alarm.id in self.seen or place_m is None or (alarm.is_fault and alarm.label != FIBRE_CUT):
                continue
            here = layout.first_channel_m - 1 <= place_m <= layout.last_channel_m + 1
            if here and len(self.captures) < MOST_CAPTURES and -1 < now_s - alarm.end.timestamp() < MOST_S:
                self.seen.add(alarm.id)
                if alarm.ongoing and not (self.store.evidence(alarm.id) or {}).get("whole"):
                    since_s = max(alarm.start.timestamp() - BEFORE_S, now_s + AFTER_S - MOST_S)
                    saves_s = [now_s + after_s for after_s in (*DRAFT_AFTER_S, AFTER_S)]
                    self.captures[alarm.id] = Capture(recent, place_m, since_s, saves_s)
        for id, capture in list(self.captures.items()):
            if capture.recent is recent:
                if now_s < capture.saves_s[-1] + 2:
                    capture.gather()
                if now_s >= capture.saves_s[0] and recent.row is not None:
                    capture.saves_s = [time_s for time_s in capture.saves_s if time_s > now_s]
                    self._save(id, capture)

    def finish(self, recent: Recent | None = None) -> None:
        """Write what there is of one lane's captures, or of all."""
        for id, capture in list(self.captures.items()):
            if recent in (None, capture.recent):
                capture.saves_s = []
                self._save(id, capture)

    def close(self) -> None:
        self.finish()
        self.writer.submit(self.store.database.close)
        self.writer.shutdown()

    def _save(self, id: str, capture: Capture) -> None:
        if not capture.saves_s:
            del self.captures[id]
        if blocks := list(capture.blocks):
            first, stop = (round(time_s / ROW_S) for time_s in (capture.since_s, blocks[-1].end.timestamp()))
            picture = capture.recent.picture(first, stop, capture.place_m - REACH_M, capture.place_m + REACH_M)
            blank = int(picture.rgb.any(axis=(1, 2)).argmax())
            picture = replace(picture, rgb=picture.rgb[blank:], start_s=picture.start_s + blank * ROW_S)
            self.writer.submit(
                self._write, id, blocks, picture, {"whole": not capture.saves_s, "place_m": capture.place_m}
            )

    def _write(self, id: str, blocks: list[Block], picture: Picture, about: dict[str, float]) -> None:
        try:
            if shutil.disk_usage(self.folder.parent).free < MIN_FREE_BYTES:
                raise OutputError("the disk is nearly full")
            clip = join_blocks(blocks) or blocks[0]
            with replacing(self.clip(id), parents=True) as draft:
                write_prodml(draft, clip, clip.spacing_m, f"The fibre around alarm {id}")
            with replacing(self.waterfall(id)) as draft:
                Image.fromarray(as_image(picture.rgb)).save(draft)
            edges = {name: round(getattr(picture, name), 3) for name in ("start_s", "end_s", "from_m", "to_m")}
            body = (
                edges
                | {
                    "clip_start_s": clip.start.timestamp(),
                    "clip_end_s": clip.end.timestamp(),
                    "clip_m": [clip.first_channel_m, clip.layout.last_channel_m],
                }
                | about
            )
            size = self.clip(id).stat().st_size + self.waterfall(id).stat().st_size
            with self.store.database.transaction() as db:
                db.execute("REPLACE INTO evidence VALUES (?, ?, ?)", (id, size, json.dumps(body)))
            self.trouble = ""
        except Exception as error:  # nobody waits on this thread, so this is the only place to say it
            log.error("The evidence of alarm %s could not be kept: %s", id, error)
        self.tidy()

    def tidy(self) -> None:
        """Keep to the budget. The oldest evidence goes first, and then the oldest events; alarms never go."""
        database = self.store.database
        try:
            self.store.drop_delivered()
            used, free, size = (
                database.one(f"PRAGMA {name}")[0] for name in ("page_count", "freelist_count", "page_size")
            )
            stored = (used - free) * size
            excess = stored + database.one("SELECT total(bytes) FROM evidence")[0] - self.budget_bytes
            if stored > self.budget_bytes / 2 and excess > 0:
                with database.transaction() as db:
                    db.execute(
                        "DELETE FROM events WHERE id IN (SELECT id FROM events ORDER BY start LIMIT 20000) AND "
                        "body LIKE '%\"alarm\": null%'"
                    )
            spare = (
                database.rows(
                    "SELECT id, bytes FROM evidence JOIN alarms ON id = alarm WHERE NOT ongoing AND NOT labelled "
                    "ORDER BY attention > 0, start"
                )
                if excess > 0
                else []
            )
            for id, size in spare:
                if excess > 0:
                    self.clip(id).unlink(missing_ok=True)
                    self.waterfall(id).unlink(missing_ok=True)
                    with database.transaction() as db:
                        db.execute("DELETE FROM evidence WHERE alarm = ?", [id])
                    excess -= size
            if excess > 0 and not self.trouble:
                log.warning("The store is over its disk budget, with nothing left that may be dropped")
            self.trouble = "over budget" * (excess > 0)
        except (StoreError, OSError) as error:
            log.debug("The store could not be tidied: %s", error)

"""A waterfall for every alarm, and a raw clip for as many as memory allows, the worst first."""

from __future__ import annotations

import logging
import shutil
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from PIL import Image

from daswatch.alarms.alarm import Alarm
from daswatch.errors import OutputError, StoreError
from daswatch.features.grid import ROW_S
from daswatch.files import replacing
from daswatch.io.formats.prodml import write_prodml
from daswatch.io.reading import join_blocks
from daswatch.monitor.clips import AFTER_S, BEFORE_S, REACH_M, Clip
from daswatch.monitor.recent import Recent
from daswatch.reports.waterfall import Picture, as_image
from daswatch.store import retention
from daswatch.store.store import Store
from daswatch.types import FIBRE_CUT, Block, Json

MOST_S = 90.0
CLIPS_BYTES = 256 * 2**20  # that are being gathered or are waiting to be written
DRAFT_AFTER_S = (0.0, 8.0)  # an operator does not wait for the whole clip
MOST_QUEUED_DRAFTS = 16  # in a flood, the disk's time goes to what is final
MIN_FREE_BYTES = 64 * 2**20

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Capture:
    """`saves_s` are the POSIX times at which it is still to be written."""

    alarm: Alarm
    recent: Recent
    place_m: float
    since_s: float
    saves_s: list[float]
    clip: Clip | None = None
    has_been_saved: bool = False


class Evidence:
    """Files are written by a thread of their own, so that a slow disk does not hold up detection."""

    def __init__(self, store: Store, folder: Path, budget_bytes: float) -> None:
        self.store = store
        self.folder = folder
        self.budget_bytes = budget_bytes
        self.captures: dict[str, Capture] = {}
        self.seen: dict[str | None, set[str]] = {}  # the ids of each fibre's alarms
        self.writer = ThreadPoolExecutor(1, "evidence")
        self.queued: dict[object, int] = {}  # the bytes of each write that is waiting
        self.trouble = ""
        for leftover in folder.glob(".*"):  # of a monitor that was killed while writing
            shutil.rmtree(leftover, ignore_errors=True)

    def clip(self, id: str) -> Path:
        return self.folder / f"{id}.h5"

    def waterfall(self, id: str) -> Path:
        return self.folder / f"{id}.png"

    def follow(
        self, alarms: Iterable[Alarm], recent: Recent, now_s: float, first_signs_m: Callable[[], list[float]] = list
    ) -> None:
        """After each tick of a run: start on its fibre's alarms that have no evidence, and go on with the others."""
        if recent.is_short:
            recent.candidates.follow(first_signs_m(), now_s)
        for alarm in sorted(self._unseen(list(alarms), recent, now_s), key=lambda alarm: alarm.rank, reverse=True):
            self._begin(alarm, recent, now_s)
        own = [capture for capture in self.captures.values() if capture.recent is recent]
        for capture in sorted(own, key=lambda capture: capture.alarm.rank, reverse=True):
            if capture.clip:
                capture.clip.gather(recent.samples)
            if now_s >= capture.saves_s[0] and recent.row is not None:
                capture.saves_s = [time_s for time_s in capture.saves_s if time_s > now_s]
                self._save(capture)

    def finish(self, recent: Recent | None = None) -> None:
        """Write what there is of one run's captures, or of all."""
        for capture in list(self.captures.values()):
            if recent in (None, capture.recent):
                capture.saves_s = []
                self._save(capture)

    def close(self) -> None:
        self.finish()
        self.writer.shutdown()

    def tidy(self) -> None:
        try:
            fits = retention.tidy(self.store.database, self.budget_bytes, self._delete)
        except (StoreError, OSError) as error:
            log.debug("The store could not be tidied: %s", error)
            return
        if not fits and not self.trouble:
            log.warning("The store is over its disk budget, with nothing left that may be dropped")
        self.trouble = "" if fits else "over budget"

    def _unseen(self, alarms: list[Alarm], recent: Recent, now_s: float) -> Iterable[Alarm]:
        if not alarms:
            return
        seen = self.seen.setdefault(alarms[0].fibre, set())
        seen &= {alarm.id for alarm in alarms}
        for alarm in alarms:
            place_m = alarm.end_position_m
            if alarm.id in seen or place_m is None or (alarm.is_fault and alarm.label != FIBRE_CUT):
                continue
            is_here = recent.layout.first_channel_m - 1 <= place_m <= recent.layout.last_channel_m + 1
            if is_here and -1 < now_s - alarm.end.timestamp() < MOST_S:
                seen.add(alarm.id)
                if not self._has_evidence(alarm):
                    yield alarm

    def _has_evidence(self, alarm: Alarm) -> bool:
        """From before a restart."""
        if not self.waterfall(alarm.id).exists():
            return False
        with suppress(StoreError):
            return not alarm.ongoing or bool((self.store.evidence(alarm.id) or {}).get("whole"))
        return True

    def _begin(self, alarm: Alarm, recent: Recent, now_s: float) -> None:
        place_m = alarm.end_position_m or 0
        since_s = max(alarm.start.timestamp() - BEFORE_S, now_s + AFTER_S - MOST_S)
        capture = Capture(alarm, recent, place_m, since_s, [now_s + after_s for after_s in (*DRAFT_AFTER_S, AFTER_S)])
        clip = recent.candidates.adopt(place_m, since_s) or Clip.around(recent.layout, place_m, since_s)
        if self._make_room(alarm, clip.bytes_for(capture.saves_s[-1] - since_s, recent.sample_bytes)):
            capture.clip = clip
        self.captures[alarm.id] = capture

    def _make_room(self, alarm: Alarm, wanted_bytes: float) -> bool:
        """The clips of lesser alarms are cut short for a worse one, and a cut always gets its own."""
        clipped = sorted((one for one in self.captures.values() if one.clip), key=lambda one: one.alarm.rank)
        sizes = [
            one.clip.bytes_for(one.saves_s[-1] - one.since_s, one.recent.sample_bytes) for one in clipped if one.clip
        ]
        excess = sum(sizes) + sum(list(self.queued.values())) + wanted_bytes - CLIPS_BYTES
        for capture, size in zip(clipped, sizes, strict=True):
            if excess > 0 and capture.alarm.rank[0] < alarm.rank[0]:
                capture.saves_s = []
                self._save(capture)
                excess -= size
        return excess <= 0 or not clipped or alarm.label == FIBRE_CUT

    def _save(self, capture: Capture) -> None:
        is_whole = not capture.saves_s
        if is_whole:
            del self.captures[capture.alarm.id]
        elif capture.has_been_saved and len(self.queued) > MOST_QUEUED_DRAFTS:
            return
        recent = capture.recent
        if recent.row is None:
            return
        capture.has_been_saved = True
        blocks = list(capture.clip.blocks) if capture.clip else []
        first = min(round(capture.since_s / ROW_S), recent.row - 1)
        picture = recent.picture(first, recent.row, capture.place_m - REACH_M, capture.place_m + REACH_M)
        blank = int(picture.rgb.any(axis=(1, 2)).argmax())
        picture = replace(picture, rgb=picture.rgb[blank:], start_s=picture.start_s + blank * ROW_S)
        ticket = object()
        self.queued[ticket] = sum(block.samples.nbytes for block in blocks) if is_whole else 0
        self.writer.submit(
            self._write, ticket, capture.alarm.id, blocks, picture, {"whole": is_whole, "place_m": capture.place_m}
        )

    def _write(self, ticket: object, id: str, blocks: list[Block], picture: Picture, about: Json) -> None:
        try:
            if shutil.disk_usage(self.folder.parent).free < MIN_FREE_BYTES:
                raise OutputError("the disk is nearly full")
            with replacing(self.waterfall(id), parents=True) as draft:
                Image.fromarray(as_image(picture.rgb)).save(draft)
            about |= {name: round(getattr(picture, name), 3) for name in ("start_s", "end_s", "from_m", "to_m")}
            size = self.waterfall(id).stat().st_size
            if clip := join_blocks(blocks):
                with replacing(self.clip(id)) as draft:
                    write_prodml(draft, clip, f"The fibre around alarm {id}")
                about["clip_start_s"] = clip.start.timestamp()
                about["clip_end_s"] = clip.end.timestamp()
                about["clip_m"] = [clip.first_channel_m, clip.layout.last_channel_m]
                size += self.clip(id).stat().st_size
            self.store.add_evidence(id, size, about)
        except Exception as error:  # nobody waits on this thread, so this is the only place to say it
            log.error("The evidence of alarm %s could not be kept: %s", id, error)
        del self.queued[ticket]
        if not self.queued:
            self.tidy()

    def _delete(self, id: str) -> None:
        self.clip(id).unlink(missing_ok=True)
        self.waterfall(id).unlink(missing_ok=True)

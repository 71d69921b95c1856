"""Retraining in a process of its own while monitoring goes on, and keeping the models that come of it."""

from __future__ import annotations

import json
import logging
import multiprocessing
import shutil
import threading
from collections import Counter
from datetime import UTC, datetime
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, Self

from daswatch.console import browsing
from daswatch.console.archive import Archive, stand_back
from daswatch.console.label_book import LabelBook
from daswatch.datasets.tables import COLUMNS, csv_lines
from daswatch.errors import DaswatchError, UsageError
from daswatch.files import replacing
from daswatch.models.model import load_model
from daswatch.monitor.service import Monitor
from daswatch.training.retraining import retrain
from daswatch.types import Json, iso

log = logging.getLogger(__name__)


def _work(
    pipe: Connection, old: Path | None, files: list[str], table: Path, out: Path, options: dict[str, Any]
) -> None:
    stand_back()
    try:
        pipe.send(retrain(load_model(old), files, table, out, lambda *progress: pipe.send(progress), **options))
    except DaswatchError as error:
        pipe.send(str(error))


class Workshop:
    """Each model is a folder named by its hash, with its comparison in a JSON file beside it."""

    def __init__(self, monitor: Monitor, labels: LabelBook, archive: Archive) -> None:
        self.monitor, self.labels, self.archive = monitor, labels, archive
        self.folder, self.lock = monitor.site.beside_store("models"), threading.Lock()
        self.process: BaseProcess | None = None
        self.training: Json | None = None
        self.error: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self.process:
            self.process.terminate()

    def own_labels(self) -> list[Json]:
        """Those of the table that the site file names."""
        console = self.monitor.site.console
        return self.archive.ask(browsing.labels_in, console.labels) if console and console.labels else []

    def all_labels(self) -> list[Json]:
        return [*self.own_labels(), *self.labels.drawn(), *self.labels.from_verdicts()]

    def models(self) -> list[Json]:
        """The newest first."""
        found = [json.loads(path.read_bytes()) for path in self.folder.glob("*.json")]
        return sorted(found, key=lambda one: one["trained"], reverse=True)

    def start(self, who: str, steps: int) -> None:
        with self.lock:
            if self.training:
                raise UsageError("a model is already being trained")
            drawn, verdicts = [*self.own_labels(), *self.labels.drawn()], self.labels.from_verdicts()
            spans_s = [[datetime.fromisoformat(row[name]).timestamp() for name in ("start", "end")] for row in drawn]
            files = self.archive.ask(browsing.files_near, spans_s) if drawn else []
            names = {Path(file).name for file in files}  # a watched folder's old files get deleted
            rows = [row for row in drawn if Path(row.get("file", "")).name in names] + verdicts
            if not rows:
                raise UsageError("there is nothing to learn from yet; judge some alarms, or label a recording")
            with replacing(table := self.folder / "labels.csv", parents=True) as draft:
                draft.write_text("".join(csv_lines(COLUMNS[:7], rows)), encoding="utf-8", newline="")
            context = multiprocessing.get_context("spawn")
            options = self.monitor.site.hints | {"steps": steps, "simulated_scenes": min(150, steps)}
            files += list(dict.fromkeys(row["file"] for row in verdicts))
            ours, theirs = context.Pipe(duplex=False)
            self.process = context.Process(
                target=_work,
                args=(theirs, self.archive.shelf.model, files, table, self.folder / "new", options),
                daemon=True,
            )
            self.process.start()
            theirs.close()
            self.monitor.changes.add(who, "model", f"began to train a model on {len(rows)} labels")
            self.training, self.error = {"stage": "Starting", "share": 0}, None
            about = {
                "by": who,
                "labels": Counter(row["class"] for row in rows),
                "without_recording": len(drawn) + len(verdicts) - len(rows),
            }
            threading.Thread(target=self._follow, args=(ours, about), daemon=True).start()

    def _follow(self, pipe: Connection, about: Json) -> None:
        try:
            while isinstance(message := pipe.recv(), tuple):
                self.training = {"stage": message[0], "share": round(message[1], 3)}
            if isinstance(message, str):
                raise UsageError(message)
            if not (home := self.folder / message["hash"]).exists():
                shutil.move(self.folder / "new", home)
            with replacing(home.with_suffix(".json")) as draft:
                draft.write_text(json.dumps(message | about | {"trained": iso(datetime.now(UTC))}, indent=1))
            log.info(
                "Trained model %s%s",
                message["hash"],
                f", which is refused: {message['refused']}" * bool(message["refused"]),
            )
        except (DaswatchError, OSError, EOFError) as error:
            self.error = str(error) or "the training process ended early; it may have run out of memory"
            log.error("Retraining failed: %s", self.error)
        finally:
            self.training = None

    def use(self, hash: str, who: str) -> None:
        made = next((one for one in self.models() if one["hash"] == hash), None)
        if made is None and hash != self.monitor.settings.model.hash:
            raise UsageError("there is no such model")
        if made and made["refused"]:
            raise UsageError(f"this model is refused: {made['refused']}")
        self.monitor.use_model(load_model(self.monitor.model_folder(hash)), who)

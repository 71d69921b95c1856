"""Retraining in a process of its own while monitoring goes on, and keeping the models that come of it."""

from __future__ import annotations

import json
import logging
import multiprocessing
import shutil
import signal
import threading
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field

from daswatch.console import browsing
from daswatch.console.archive import stand_back
from daswatch.console.labelling import Labelling
from daswatch.datasets.tables import COLUMNS
from daswatch.errors import DaswatchError, OutputError, UsageError
from daswatch.files import replacing
from daswatch.io.tables.writing import csv_text
from daswatch.models.model import load_model
from daswatch.monitor.service import Monitor
from daswatch.training.retraining import retrain
from daswatch.types import Json, iso

STOPPED = "was stopped with the monitor, and gave no model. Train again, and it goes on from where it was."
KILLED = -9
STOPPING_S = 5.0
MOST_SCENES = 150

log = logging.getLogger(__name__)


def _work(
    pipe: Connection, old: Path | None, files: list[str], table: Path, out: Path, options: dict[str, Any]
) -> None:
    stand_back()
    try:
        pipe.send(retrain(load_model(old), files, table, out, lambda *progress: pipe.send(progress), **options))
    except DaswatchError as error:
        pipe.send(str(error))


class TrainingProgress(BaseModel):
    stage: str
    share: float


class TrainedModel(BaseModel, serialize_by_alias=True):
    """`scores` has those of the `old` and the `new` model on each set of examples."""

    hash: str
    trained: str
    refused: str | None
    by: str = ""
    began_from: str = Field("", alias="from")
    labels: dict[str, int] = {}
    without_recording: int = 0
    scores: dict[str, dict[str, dict[str, int]]] = {}


class Retrainer:
    """Each model is a folder named by its hash, with its comparison in a JSON file beside it."""

    def __init__(self, monitor: Monitor, labelling: Labelling) -> None:
        self.monitor = monitor
        self.labelling = labelling
        self.folder = monitor.site.beside_store("models")
        self.failure = self.folder / "failure.txt"  # it is written as training begins, and removed if that ends well
        self.lock = threading.Lock()  # held from the start of a training to its end
        self.process: BaseProcess | None = None
        self.follower: threading.Thread | None = None
        self.training: TrainingProgress | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self.process and self.follower:
            self.process.terminate()
            self.follower.join(STOPPING_S)

    @property
    def error(self) -> str | None:
        """Why the last training gave no model, even if that was before a restart."""
        with suppress(FileNotFoundError):
            return None if self.training else self.failure.read_text(encoding="utf-8")
        return None

    def models(self) -> list[TrainedModel]:
        """The newest first."""
        found = [TrainedModel.model_validate_json(path.read_bytes()) for path in self.folder.glob("*.json")]
        return sorted(found, key=lambda one: one.trained, reverse=True)

    def start(self, who: str, steps: int) -> None:
        if not self.lock.acquire(blocking=False):
            raise UsageError("a model is already being trained")
        try:
            self._start(who, steps)
        except BaseException:
            self.training = None
            self.lock.release()
            raise

    def _start(self, who: str, steps: int) -> None:
        archive = self.labelling.archive
        lessons = self.labelling.lessons()
        if not lessons.rows:
            raise UsageError("there is nothing to learn from yet; judge some alarms, or label a recording")
        files = archive.ask(browsing.files_near, lessons.in_recordings) if lessons.in_recordings else []
        self.training = TrainingProgress(stage="Starting", share=0)
        table = self.folder / "labels.csv"
        _write(table, "".join(csv_text(COLUMNS[:7], lessons.rows)))
        _write(self.failure, f"The training that {who} began {STOPPED}")
        options = self.monitor.site.read_options | {"steps": steps, "simulated_scenes": min(MOST_SCENES, steps)}
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe(duplex=False)
        arguments = (theirs, archive.shelf.model, files, table, self.folder / "new", options)
        self.process = context.Process(target=_work, args=arguments, daemon=True)
        self.process.start()
        theirs.close()
        self.monitor.changes.add(who, "model", f"began to train a model on {len(lessons.rows)} labels")
        counts = Counter(row["class"] for row in lessons.rows)
        about = {"by": who, "labels": counts, "without_recording": lessons.without_recording}
        self.follower = threading.Thread(target=self._follow, args=(self.process, ours, about), daemon=True)
        self.follower.start()

    def _follow(self, process: BaseProcess, pipe: Connection, about: Json) -> None:
        try:
            while isinstance(message := pipe.recv(), tuple):
                self.training = TrainingProgress(stage=message[0], share=round(message[1], 3))
            if isinstance(message, str):
                raise UsageError(message)
            self._keep(message | about | {"trained": iso(datetime.now(UTC))})
        except EOFError:
            process.join()
            self._fail(about["by"], _ending_of(process.exitcode))
        except (DaswatchError, OSError) as error:
            self._fail(about["by"], f"failed: {error}")
        finally:
            self.training = None
            self.lock.release()

    def _keep(self, comparison: Json) -> None:
        if not (home := self.folder / comparison["hash"]).exists():
            shutil.move(self.folder / "new", home)
        _write(home.with_suffix(".json"), json.dumps(comparison, indent=1))
        self.failure.unlink(missing_ok=True)
        refusal = f", which is refused: {comparison['refused']}" if comparison["refused"] else ""
        log.info("Trained model %s%s", comparison["hash"], refusal)

    def _fail(self, who: str, ending: str) -> None:
        sentence = f"The training that {who} began {ending}"
        log.error("%s", sentence)
        with suppress(OutputError):
            _write(self.failure, sentence)

    def use(self, hash: str, who: str) -> None:
        made = next((one for one in self.models() if one.hash == hash), None)
        if made is None and hash != self.monitor.settings.model.hash:
            raise UsageError("there is no such model")
        if made and made.refused:
            raise UsageError(f"this model is refused: {made.refused}")
        self.monitor.use_model(load_model(self.monitor.model_folder(hash)), who)


def _write(path: Path, text: str) -> None:
    with replacing(path, parents=True) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def _ending_of(exit_code: int | None) -> str:
    """`multiprocessing` gives the negative of the signal that ended a process."""
    if exit_code == -signal.SIGTERM:
        return STOPPED
    if exit_code == KILLED:
        return "was killed, as happens when the machine runs out of memory."
    return "failed; the monitor's log says why."

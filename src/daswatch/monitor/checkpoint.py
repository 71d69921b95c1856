"""The file from which a monitor resumes: its source's bookmark, and each lane's state at that moment."""

from __future__ import annotations

import json
import logging
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

from daswatch.alarms.lane import Lane
from daswatch.detection import state
from daswatch.errors import DaswatchError
from daswatch.files import replacing
from daswatch.monitor.source import LiveSource
from daswatch.types import Layout

log = logging.getLogger(__name__)


def save(path: Path, source: LiveSource, lanes: Sequence[Lane]) -> None:
    index = {
        "source": type(source).__name__,
        "bookmark": source.bookmark(),
        "layouts": [asdict(one.layout) for one in lanes],
    }
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as file:
        file.writestr("index.json", json.dumps(index))
        for k, lane in enumerate(lanes):
            file.writestr(f"{k}.lane", state.pack({}, lane))
            file.writestr(f"{k}.detector", lane.detector.save_state())


def restore(path: Path, source: LiveSource, new_lane: Callable[[Layout], Lane]) -> None:
    """It holds nothing that cannot be learnt again, so a damaged one is only reported."""
    for leftover in path.parent.glob(f".{path.name[:40]}.*/{path.name}"):  # of a monitor that was killed while saving
        leftover.unlink()
        leftover.parent.rmdir()
    if not path.exists():
        return
    try:
        with zipfile.ZipFile(path) as file:
            index = json.loads(file.read("index.json"))
            if index["source"] != type(source).__name__:
                return
            source.resume(index["bookmark"])
            for k, layout in enumerate(index["layouts"]):
                state.load(lane := new_lane(Layout(**layout)), file.read(f"{k}.lane"))
                lane.detector.restore_state(file.read(f"{k}.detector"))
    except (OSError, ValueError, KeyError, TypeError, zipfile.BadZipFile, DaswatchError) as error:
        log.warning("%s: %s; the background will be learnt afresh", path, error)

"""Noticing new and changed files, by looking: a network share sends no notifications."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from daswatch.io.pieces import NOTES

UNFINISHED = re.compile(r".*\.(part|partial|tmp|temp|filepart|crdownload|lock)", re.IGNORECASE)
LOOK_SHARE = 0.01  # of the time may go to looking at every file again

Stamp = tuple[int, int]  # size, and time of last change in ns


class Listing:
    """`stamps` holds each file by its path within the folder."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.stamps: dict[str, Stamp] = {}
        self.folders: dict[str, int] = {}
        self.next_look = 0.0

    def refresh(self, watched: Collection[str]) -> None:
        """Look into the folders that have changed, at the `watched` files, and now and then at everything.

        Raises OSError, and forgets nothing, if the folder is out of reach.
        """
        if (started := time.monotonic()) >= self.next_look:
            self.stamps, self.folders = self._list("", {}, {}, {})
            self.next_look = started + (time.monotonic() - started) / LOOK_SHARE
            return
        for folder, changed_ns in list(self.folders.items()):
            with suppress(FileNotFoundError):
                if (self.root / folder).stat().st_mtime_ns != changed_ns:
                    self._list(folder, self.stamps, self.folders, self.stamps)
        for name in watched:
            try:
                self.stamps[name] = _stamp((self.root / name).stat())
            except FileNotFoundError:
                self.stamps.pop(name, None)

    def _list(
        self, folder: str, stamps: dict[str, Stamp], folders: dict[str, int], known: Collection[str]
    ) -> tuple[dict[str, Stamp], dict[str, int]]:
        folders[folder] = (self.root / folder).stat().st_mtime_ns
        with os.scandir(self.root / folder) as entries:
            for entry in entries:
                if (name := folder + entry.name) in known or f"{name}/" in folders:
                    continue
                with suppress(OSError):  # it has just been moved, or is not ours to read
                    if entry.is_dir(follow_symlinks=False) and not entry.name.startswith((".", "__")):
                        self._list(f"{name}/", stamps, folders, known)
                    elif entry.is_file() and not NOTES.fullmatch(entry.name) and not UNFINISHED.fullmatch(entry.name):
                        stamps[name] = _stamp(entry.stat())
        return stamps, folders


def _stamp(status: os.stat_result) -> Stamp:
    return status.st_size, status.st_mtime_ns

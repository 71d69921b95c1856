"""Noticing new and changed files, by looking: a network share sends no notifications."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from daswatch.io.pieces import NOTES, walk

UNFINISHED = re.compile(r".*\.(part|partial|tmp|temp|filepart|crdownload|lock)", re.IGNORECASE)
WHOLE_LOOK_SHARE = 0.01  # of the time may go to looking at every file again
NEWS_LOOK_SHARE = 0.1  # and this much to listing the folders that have changed

Stamp = tuple[int, int]  # size, and time of last change in ns


def is_wanted(name: str, pattern: str) -> bool:
    """Whether a file's path within a watched folder matches the source's `files`."""
    return pattern == "*" or PurePosixPath(name).match(pattern)


def wanted_files(paths: Sequence[Path], pattern: str) -> list[Path]:
    """What a source with these `files` would read of some files and folders."""
    if pattern == "*":
        return list(paths)
    files = (file for path in paths for file in (walk(path) if path.is_dir() else [path]))
    return [file for file in files if is_wanted(file.as_posix(), pattern)]


class Listing:
    """`stamps` holds each file by its path within the folder."""

    def __init__(self, root: Path, pattern: str = "*") -> None:
        self.root = root
        self.pattern = pattern
        self.stamps: dict[str, Stamp] = {}
        self.folders: dict[str, int] = {}  # the time of each one's last change
        self.next_whole_look = 0.0
        self.next_news_look = 0.0

    def refresh(self, watched: Collection[str]) -> set[str]:
        """The files that have come, changed or gone.

        It looks into the folders that have changed, at the `watched` files, and now and then at everything.
        Raises OSError, and forgets nothing, if the folder is out of reach.
        """
        started = time.monotonic()
        if started >= self.next_whole_look:
            before = self.stamps
            folders: dict[str, int] = {}
            self.stamps = self._list("", folders, known=())
            self.folders = folders
            self.next_whole_look = started + (time.monotonic() - started) / WHOLE_LOOK_SHARE
            return {name for name, _ in before.items() ^ self.stamps.items()}
        found: dict[str, Stamp] = {}
        if started >= self.next_news_look:
            for folder, changed_ns in list(self.folders.items()):
                with suppress(FileNotFoundError):
                    if (self.root / folder).stat().st_mtime_ns != changed_ns:
                        found |= self._list(folder, self.folders, known=self.stamps)
            self.next_news_look = started + (time.monotonic() - started) / NEWS_LOOK_SHARE
        gone = set()
        for name in watched:
            try:
                found[name] = _stamp((self.root / name).stat())
            except FileNotFoundError:
                if self.stamps.pop(name, None):
                    gone.add(name)
        changed = {name for name, stamp in found.items() if self.stamps.get(name) != stamp}
        self.stamps |= found
        return changed | gone

    def _list(self, folder: str, folders: dict[str, int], known: Collection[str]) -> dict[str, Stamp]:
        folders[folder] = (self.root / folder).stat().st_mtime_ns
        stamps: dict[str, Stamp] = {}
        with os.scandir(self.root / folder) as entries:
            for entry in entries:
                name = folder + entry.name
                if name in known or f"{name}/" in folders:
                    continue
                with suppress(OSError):  # it has just been moved, or is not ours to read
                    if entry.is_dir(follow_symlinks=False) and not entry.name.startswith((".", "__")):
                        stamps |= self._list(f"{name}/", folders, known)
                    elif entry.is_file() and _may_be_a_recording(entry.name) and is_wanted(name, self.pattern):
                        stamps[name] = _stamp(entry.stat())
        return stamps


def _may_be_a_recording(name: str) -> bool:
    return not NOTES.fullmatch(name) and not UNFINISHED.fullmatch(name)


def _stamp(status: os.stat_result) -> Stamp:
    return status.st_size, status.st_mtime_ns

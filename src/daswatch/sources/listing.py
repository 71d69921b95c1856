"""Noticing new and changed files, by looking: a network share sends no notifications."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from stat import S_ISDIR

from daswatch.io.formats import is_zarr
from daswatch.io.pieces import NOTES, files_in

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
    files = (file for path in paths for file in files_in(path))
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
                found[name] = _stamp(self.root / name)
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
                    is_folder = entry.is_dir(follow_symlinks=False)
                    is_store = is_folder and (entry.name.endswith(".zarr") or is_zarr(Path(entry)))
                    if is_store or entry.is_file():
                        if _may_be_a_recording(entry.name) and is_wanted(name, self.pattern):
                            stamps[name] = _stamp(entry)
                    elif is_folder and not entry.name.startswith((".", "__")):
                        stamps |= self._list(f"{name}/", folders, known)
        return stamps


def _may_be_a_recording(name: str) -> bool:
    return not NOTES.fullmatch(name) and not UNFINISHED.fullmatch(name)


def _stamp(file: Path | os.DirEntry[str]) -> Stamp:
    """A Zarr store changes with any of the files in it."""
    status = file.stat()
    if not S_ISDIR(status.st_mode):
        return status.st_size, status.st_mtime_ns
    parts = [status, *(part.stat() for part in Path(file).rglob("*"))]
    return sum(part.st_size for part in parts), max(part.st_mtime_ns for part in parts)

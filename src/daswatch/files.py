"""Writing results so that a failure never costs the old ones."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from daswatch.errors import OutputError, UsageError

PathLike = str | os.PathLike[str]
Stamp = tuple[int, ...] | None  # it changes whenever its file does, and is None while there is no file


def stamp_of(path: Path) -> Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


def check_writable(path: Path) -> None:
    """Fail now rather than after the work is done."""
    if path.is_dir():
        raise OutputError(f"{path}: is a folder; give the name of a file")
    if not path.parent.is_dir():
        raise OutputError(f"{path}: the folder {path.parent} does not exist")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise OutputError(f"{path}: no permission to write there")


def check_distinct(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None]) -> None:
    """A slip of the hand must not write results over a label table or a site's own files."""
    read = [Path(path) for path in inputs if path and Path(path).is_file()]
    for output in (Path(path) for path in outputs if path):
        if output.exists() and any(output.samefile(path) for path in read):
            raise UsageError(f"{output}: is one of the files that this reads; choose another name for the results")


@contextmanager
def replacing(path: PathLike, parents: bool = False) -> Iterator[Path]:
    """A path to write a file or a folder to, which takes the place of `path` once it is whole."""
    target = Path(path).resolve()
    try:
        if target.exists() and not (target.is_file() or target.is_dir()):
            yield target  # a pipe or a device, which must stay what it is
            return
        if parents:
            target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=f".{target.name[:40]}.", dir=target.parent) as scratch:
            draft = Path(scratch, target.name)
            yield draft
            for file in filter(Path.is_file, draft.rglob("*")) if draft.is_dir() else [draft]:
                with file.open("r+b") as written:
                    os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            if target.is_dir() and draft.is_dir():
                target.rename(Path(scratch, f"old-{target.name}"))
            draft.replace(target)
    except OSError as error:
        raise OutputError(f"{path}: cannot be written: {error.strerror or error}") from error

"""A folder beside the output that keeps a job's work and checkpoints until the job is done."""

from __future__ import annotations

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from daswatch.errors import OutputError


@contextmanager
def workspace(out: Path, job: object, doing: str = "training") -> Iterator[Path]:
    """What an interrupted run left is kept only if `job`, a description of all its inputs, is the same."""
    root = out.resolve().with_name(f".{out.resolve().name}.{doing}")
    folder = root / hashlib.sha256(json.dumps(job, default=repr).encode()).hexdigest()[:16]
    try:
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(root / "lock", timeout=0):
            for stale in root.iterdir():
                if stale.is_dir() and stale != folder:
                    shutil.rmtree(stale)
            folder.mkdir(exist_ok=True)
            yield folder
        shutil.rmtree(root)
    except Timeout:
        raise OutputError(f"{out}: another run is {doing} into it") from None
    except OSError as error:
        raise OutputError(f"{root}: cannot hold the work in progress: {error.strerror or error}") from error

"""Reading the next block while the last is examined, so that neither the disk nor a core waits for the other."""

from __future__ import annotations

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing


def read_ahead[Item](items: Generator[Item]) -> Generator[Item]:
    """The same items, none of which may be None. Another thread makes each while the caller has the one before."""
    with closing(items), ThreadPoolExecutor(1, "read ahead") as reader:
        coming = reader.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = reader.submit(next, items, None)
            yield item

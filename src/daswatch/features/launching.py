"""Launching numba's parallel kernels from any thread."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import cache, wraps

import numba

_launching = threading.Lock()


def from_any_thread[**Arguments](kernel: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """Without OpenMP or TBB, numba aborts the process if two threads launch kernels at once. They then take turns."""

    @wraps(kernel, updated=())
    def launch(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> None:
        if not _must_take_turns():
            return kernel(*arguments, **keywords)
        with _launching:
            return kernel(*arguments, **keywords)

    return launch


@cache
def _must_take_turns() -> bool:
    numba.get_num_threads()  # which makes numba choose its threading layer
    return bool(numba.threading_layer() == "workqueue")

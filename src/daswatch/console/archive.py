"""The process that reads recordings for the console, so that a large or damaged file cannot hold up detection."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, Self

import numba
import torch

from daswatch.console.shelf import Shelf
from daswatch.errors import ConflictError, InputError
from daswatch.monitor.service import Monitor

# Each request that waits holds one of the server's 40 threads, which the live view needs too.
MOST_WAITING = 8
PATIENCE_S = 240.0  # the queue of doubts may take minutes on a busy machine


def stand_back() -> None:
    """Make this process a helper: on one core, behind detection, and gone when the monitor is."""
    if hasattr(os, "nice"):  # Windows has none
        os.nice(10)
    torch.set_num_threads(1)
    numba.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if parent := multiprocessing.parent_process():

        def leave() -> None:
            parent.join()
            os._exit(1)

        threading.Thread(target=leave, daemon=True).start()


class Archive:
    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self.pool = self._new_pool()
        self.places = threading.Semaphore(MOST_WAITING)
        self.replacing = threading.Lock()

    @staticmethod
    def _new_pool() -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), stand_back)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.pool.terminate_workers()

    @property
    def shelf(self) -> Shelf:
        return Shelf.of(self.monitor.site, self.monitor.model_folder(self.monitor.model.hash))

    def ask[Result](self, job: Callable[..., Result], *arguments: Any) -> Result:
        """Run a function of `browsing`."""
        if not self.places.acquire(blocking=False):
            raise ConflictError("the recordings are still being read for earlier requests; their share may have hung")
        pool = self.pool
        try:
            return pool.submit(job, self.shelf, *arguments).result(PATIENCE_S)
        except TimeoutError:
            self._replace(pool)
            raise InputError("the recordings could not be read in time; their share may have hung") from None
        except BrokenProcessPool, CancelledError:
            self._replace(pool)
            raise InputError("reading the recordings was stopped, by a damaged file or for want of memory") from None
        finally:
            self.places.release()

    def _replace(self, pool: ProcessPoolExecutor) -> None:
        with self.replacing:
            if pool is self.pool:
                self.pool = self._new_pool()
                pool.kill_workers()

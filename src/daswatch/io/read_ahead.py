"""Reading the next block while the last is examined, so that neither the disk nor a core waits for the other."""

from __future__ import annotations

import threading
from collections.abc import Generator, Iterable
from concurrent.futures import Future
from contextlib import closing
from queue import SimpleQueue

from daswatch.io.pieces import Piece

LAST_READ_S = 1.0  # a caller that stops waits this long for the read that is under way, since that may have stalled


def read_ahead[Item](items: Generator[Item], pieces: Iterable[Piece]) -> Generator[Item]:
    """`items`, which are read from `pieces`, and made ahead if those are all raw.

    Others may need h5py's lock, which the caller holds if it is itself in a loop over an HDF5 group.
    """
    return on_a_thread(items) if all(piece.header.is_raw for piece in pieces) else items


def on_a_thread[Item](items: Generator[Item]) -> Generator[Item]:
    """The same items, none of which may be None. Another thread makes each while the caller has the one before."""
    orders: SimpleQueue[Future[Item | None] | None] = SimpleQueue()

    def read() -> None:
        with closing(items):
            while order := orders.get():
                try:
                    order.set_result(next(items, None))
                except BaseException as error:  # it is raised on the caller's thread
                    order.set_exception(error)

    def order_next() -> Future[Item | None]:
        order: Future[Item | None] = Future()
        orders.put(order)
        return order

    # Python would wait for an executor's thread at exit, so Ctrl-C could not end a read from a stalled share.
    reader = threading.Thread(target=read, name="read ahead", daemon=True)
    reader.start()
    try:
        coming = order_next()
        while (item := coming.result()) is not None:
            coming = order_next()
            yield item
    finally:
        orders.put(None)
        reader.join(LAST_READ_S)

"""A simulated interrogator that plays a scene in real time, into a folder or on a socket."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

import zmq

from daswatch.errors import OutputError, UsageError
from daswatch.files import replacing
from daswatch.io.formats.prodml import write_prodml
from daswatch.io.optodas import header_message, packet_message
from daswatch.io.ticks import in_ticks
from daswatch.sources.replay import paced
from daswatch.types import Block

FILE_S = 2.0
PACKET_S = 0.1


def write_files(blocks: Iterable[Block], folder: Path, speed: float, stop: threading.Event) -> Iterator[Block]:
    """Yields each block once its file is there."""
    for block in paced(in_ticks(blocks, FILE_S), speed, stop):
        if (path := folder / f"simulated_{block.start:%Y%m%dT%H%M%S}.h5").exists():
            raise OutputError(f"{path}: is there already; choose a new folder")
        with replacing(path, parents=True) as draft:
            write_prodml(draft, block, "Simulated by daswatch")
        yield block


def publish(blocks: Iterable[Block], address: str, speed: float, stop: threading.Event) -> Iterator[Block]:
    """Yields each block once it is sent. As an interrogator does, it greets each subscriber with the header."""
    with zmq.Context() as context, context.socket(zmq.XPUB) as socket:
        socket.linger = 2000
        header = b""
        try:
            socket.bind(address)
        except zmq.ZMQError as error:
            raise UsageError(f"cannot publish on {address}: {error}") from error
        for block in paced(in_ticks(blocks, PACKET_S), speed, stop):
            while socket.poll(0):  # the greeting is held back until the subscription has been read
                socket.recv()
            if header != (header := header_message(block)):
                socket.setsockopt(zmq.XPUB_WELCOME_MSG, header)
                socket.send(header)
            socket.send(packet_message(block), copy=False)
            yield block

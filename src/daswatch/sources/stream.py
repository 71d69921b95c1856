"""An ASN OptoDAS interrogator's ZeroMQ stream as a live source."""

from __future__ import annotations

import logging
import threading
import time
from collections import deque
from datetime import UTC, datetime

import zmq

from daswatch.errors import InputError
from daswatch.io.optodas import StreamHeader
from daswatch.io.timeline import Segment
from daswatch.sources.source import Delivery, LiveSource
from daswatch.types import Block

MOST_BYTES = 400 * 2**20  # beyond this, the oldest samples are dropped, and the gap raises data_loss
MOST_BLOCKS = 200_000
BEHIND_S = 10.0
RECONNECT_S = 5.0

log = logging.getLogger(__name__)


class StreamSource(LiveSource):
    """A thread takes every message as it comes, so that the wait for detection is bounded in bytes."""

    def __init__(
        self, address: str, spacing_m: float | None, first_channel_m: float | None, stop: threading.Event
    ) -> None:
        super().__init__(address, stop)
        self.overrides = (spacing_m, first_channel_m)
        self.header: StreamHeader | None = None
        self.deliveries: deque[Delivery] = deque()
        self.bytes = 0
        self.arrived = threading.Condition()
        self.closed = threading.Event()
        self.thread: threading.Thread | None = None

    def read(self, wait_s: float) -> Delivery | None:
        if self.thread is None:
            self.thread = threading.Thread(target=self._receive, name="receiver", daemon=True)
            self.thread.start()
        with self.arrived:
            if self.arrived.wait_for(lambda: self.deliveries, wait_s):
                return self._take()
        if not self.thread.is_alive() and not self.closed.is_set():
            self.thread = None  # the next read starts another
            raise RuntimeError("the thread that receives the stream has died")
        return None

    def patience_s(self) -> float:
        return max(5, 3 * self.header.samples / self.header.stretches[0].rate_hz) if self.header else 30

    @property
    def backlog_s(self) -> float:
        header = self.header
        return self.bytes / (header.channels * header.dtype.itemsize * header.stretches[0].rate_hz) if header else 0

    @property
    def behind(self) -> bool:
        return self.backlog_s > BEHIND_S or self.bytes > MOST_BYTES / 2

    def close(self) -> None:
        self.closed.set()
        if self.thread:
            self.thread.join()

    def _take(self) -> Delivery:
        delivery = self.deliveries.popleft()
        self.bytes -= delivery.block.samples.nbytes
        return delivery

    def _delivery(self, block: Block, header: StreamHeader) -> Delivery:
        count = len(block.samples)
        segment = Segment(block.layout, block.start, count, "packet", header.switch, block.duration_s, header.stretches)
        return Delivery(block, segment, arrived=datetime.now(UTC))

    def _receive(self) -> None:
        """ZeroMQ reconnects by itself, but not from a link that died quietly; and only a new one gets the header."""
        with zmq.Context() as context:
            while not self.closed.is_set():
                with context.socket(zmq.SUB) as socket:
                    socket.linger = 0
                    socket.maxmsgsize = MOST_BYTES
                    socket.ipv6 = "[" in self.name
                    socket.subscribe(b"")
                    socket.connect(self.name)
                    heard = time.monotonic()
                    while not self.closed.is_set() and time.monotonic() - heard < (
                        self.patience_s() if self.header else RECONNECT_S
                    ):
                        if socket.poll(100) and self._decode(socket.recv(copy=False).buffer):
                            heard = time.monotonic()

    def _decode(self, message: memoryview) -> bool:
        try:
            if header := StreamHeader.parse(message, *self.overrides):
                self.header = header
                return True
            if self.header is None:
                self.trouble = "data comes, but no header"
                return False
            blocks = self.header.blocks(message)
        except InputError as error:
            if self.trouble != str(error):
                log.warning("%s: %s", self.name, error)
            self.trouble = str(error)
            return False
        with self.arrived:
            self.trouble = ""
            self.deliveries += (self._delivery(block, self.header) for block in blocks)
            self.bytes += sum(block.samples.nbytes for block in blocks)
            while self.bytes > MOST_BYTES or len(self.deliveries) > MOST_BLOCKS:
                self._take()
            self.arrived.notify()
        return True

"""A read-only Modbus TCP server. It answers to every unit id."""

from __future__ import annotations

import ipaddress
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from pymodbus.constants import ExcCodes
from pymodbus.pdu import ModbusPdu, PDUexception
from pymodbus.server import ModbusTcpServer
from pymodbus.server.requesthandler import ServerRequestHandler
from pymodbus.simulator import DataType, SimData, SimDevice

from daswatch.network import listen
from daswatch.outputs.registers import INPUTS, REGISTERS, Image
from daswatch.outputs.serving import ServerWorker
from daswatch.site.destinations import Output
from daswatch.types import Json

# Some masters can read only coils and holding registers, so those mirror the inputs.
BIT_READS = (1, 2)
REGISTER_READS = (3, 4)
SILENCE_S = 600.0  # a master that has gone without a word must not keep its place for ever

log = logging.getLogger(__name__)
logging.getLogger("pymodbus").addHandler(logging.NullHandler())


class GuardedConnection(ServerRequestHandler):
    server: GuardedServer

    def callback_connected(self) -> None:
        super().callback_connected()
        peer = ipaddress.ip_address(self.transport.get_extra_info("peername")[0])
        allowed = self.server.output.allow
        if allowed and not any(peer in network for network in allowed):
            if peer != self.server.last_refused:
                log.warning("%s refused %s, which is not in its allow list", self.server.output.title, peer)
            self.server.last_refused = peer
            self.close()

    async def handle_request(self, pdu: ModbusPdu, addr: tuple[Any, ...] | None = None) -> None:
        if pdu.function_code in (*BIT_READS, *REGISTER_READS):
            await super().handle_request(pdu, addr)
        else:
            refusal = PDUexception(
                pdu.dev_id, pdu.function_code, ExcCodes.ILLEGAL_FUNCTION, transaction_id=pdu.transaction_id
            )
            self.server_send(refusal, addr)


class GuardedServer(ModbusTcpServer):
    output: Output
    last_refused: object = None

    def callback_new_connection(self) -> ServerRequestHandler:
        return GuardedConnection(self, None, None, None)


class ModbusServer(ServerWorker):
    default_port = 502
    image: Image | None = None

    def add(self, messages: Sequence[Json]) -> None:
        """Modbus has only state."""

    async def serve(self) -> None:
        listen(*self.host_and_port).close()  # the library does not say why it cannot
        bits = [SimData(0, values=[False] * INPUTS, datatype=DataType.BITS)]
        registers = [SimData(0, count=REGISTERS, datatype=DataType.REGISTERS)]
        device = SimDevice(0, (bits, bits, registers, registers), action=self._answer)
        server = GuardedServer(device, address=self.host_and_port, max_silence=SILENCE_S)
        server.output = self.output
        await server.serve_forever(background=True)
        try:
            async for snapshot in self.snapshots():
                if snapshot.addresses.fibres:  # one from before this server was added has none
                    self.image = Image.of(snapshot, self.worst_in(snapshot))
        finally:
            await server.shutdown()

    async def _answer(
        self, function: int, first: int, address: int, count: int, words: list[int], written: object
    ) -> ExcCodes | None:
        """Bring the library's `words` up to date for one request. Bits lie in them 16 to a word, the lowest first."""
        if (image := self.image) is None:
            return ExcCodes.DEVICE_BUSY  # zeros would say that nothing is in alarm
        if function in BIT_READS:
            words[: INPUTS // 16] = np.packbits(image.inputs, bitorder="little").view("<u2").tolist()
        else:
            words[address : address + count] = image.registers[address : address + count].tolist()
        return None

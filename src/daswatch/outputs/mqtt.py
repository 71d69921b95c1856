"""MQTT at QoS 1, on a connection that is kept, so that the broker can say when the monitor has gone."""

from __future__ import annotations

import hashlib
import json
import socket
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from daswatch.outputs.sender import (
    HEARTBEAT,
    TIMEOUT_S,
    NotTakenError,
    RejectedError,
    Sender,
    Surroundings,
    tls_context,
)
from daswatch.site.destinations import Output
from daswatch.types import Json

PROTOCOLS = {"5": paho.MQTTv5, "3.1.1": paho.MQTTv311}
REJECTIONS = {0x95, 0x99}  # packet too large; payload format invalid
UNSUPPORTED_PROTOCOL = 0x84
KEEP_ALIVE_S = 20  # the broker publishes the will after half as long again without a word
STATUS = "status"


class NoAnswerError(ConnectionError):
    """`reason` is what the broker said in place of the answer, if anything."""

    def __init__(self, reason: ReasonCode | None) -> None:
        super().__init__(f"the broker's answer: {reason or 'none'}")
        self.reason = reason


class Mqtt(Sender):
    """The library's loop runs on the worker's thread, and a failed client is dropped with all that it had queued."""

    def __init__(self, output: Output, surroundings: Surroundings, recipient: str = "") -> None:
        super().__init__(output, surroundings, recipient)
        self.client: paho.Client | None = None
        self.answers: deque[ReasonCode] = deque()
        self.status = ""  # as last published on this connection
        # An output that gets only some alarms may share its topic with another, and must not speak for that one.
        default_topic = "" if output.unacknowledged_s or output.zones else f"{output.topic}/{STATUS}"
        self.status_topic = default_topic if output.status_topic is None else output.status_topic
        if surroundings.is_a_test:
            self.status_topic = ""

    def send(self, messages: Sequence[Json]) -> None:
        (message,) = messages
        topic = f"{self.output.topic}/{HEARTBEAT}" if message["class"] == HEARTBEAT else self.output.topic
        client = self._connected()
        try:
            self._publish(client, topic, json.dumps(message))
        except NoAnswerError as error:
            is_for_good = error.reason is not None and error.reason.value in REJECTIONS
            raise (RejectedError if is_for_good else NotTakenError)(str(error)) from None

    def idle(self) -> bool:
        before = self.client
        client = self._connected()
        status = "online" if self.surroundings.pulse() else "offline"
        if self.status_topic and status != self.status:
            self.status = status
            with suppress(NoAnswerError):  # a broker that does not allow the status may still take alarms
                self._publish(client, self.status_topic, self._status(status), retain=True)
        return client is not before

    def close(self) -> None:
        if self.client and self.status_topic:
            with suppress(OSError):
                self._publish(self.client, self.status_topic, self._status("offline"), retain=True)
        self._disconnect()

    def _status(self, status: str) -> str:
        return json.dumps({"id": STATUS, "class": STATUS, "site": self.surroundings.site.name, STATUS: status})

    def _connected(self) -> paho.Client:
        if self.client and self.client.loop(0) == paho.MQTT_ERR_SUCCESS and self.client.is_connected():
            return self.client
        try:
            return self._connect(self.output.protocol or "5")
        except NoAnswerError as error:
            # A broker that knows only 3.1.1 says so, or just hangs up.
            is_a_refusal = error.reason and error.reason.packetType == paho.PacketTypes.CONNACK
            if self.output.protocol or (error.reason and is_a_refusal and error.reason.value != UNSUPPORTED_PROTOCOL):
                raise
        return self._connect("3.1.1")

    def _connect(self, protocol: str) -> paho.Client:
        self._disconnect()
        output = self.output
        client = paho.Client(
            CallbackAPIVersion.VERSION2, self._client_id(), protocol=PROTOCOLS[protocol], reconnect_on_failure=False
        )
        client.on_connect = client.on_publish = client.on_disconnect = lambda *told: self.answers.append(told[3])
        client.username_pw_set(output.username, self.secrets.get("password_env"))
        if self.status_topic:
            client.will_set(self.status_topic, self._status("offline"), qos=1, retain=True)
        if is_secure := output.address.scheme == "mqtts":
            client.tls_set_context(tls_context(output))
        client.connect(str(output.address.hostname), output.address.port or (8883 if is_secure else 1883), KEEP_ALIVE_S)
        self.client = client
        self.status = ""
        self.answers.clear()
        try:
            self._await(client, paho.PacketTypes.CONNACK)
        except NoAnswerError:
            self._disconnect()
            raise
        return client

    def _client_id(self) -> str:
        """Every broker takes 23 letters and digits. It would drop a running monitor for a test with the same id."""
        own = f"{socket.gethostname()} {self.surroundings.site.store} {self.output.model_dump_json()}"
        id = self.output.client_id or f"daswatch{hashlib.blake2s(ascii(own).encode(), digest_size=5).hexdigest()}"
        return f"{id}test" if self.surroundings.is_a_test else id

    def _publish(self, client: paho.Client, topic: str, payload: str, retain: bool = False) -> None:
        self.answers.clear()
        client.publish(topic, payload, qos=1, retain=retain)
        self._await(client, paho.PacketTypes.PUBACK)

    def _await(self, client: paho.Client, packet: int) -> None:
        deadline = time.monotonic() + TIMEOUT_S
        while not self.answers and time.monotonic() < deadline and client.loop(0.2) == paho.MQTT_ERR_SUCCESS:
            pass
        reason = self.answers.popleft() if self.answers else None
        if reason is None or reason.packetType != packet:
            self._disconnect()
            raise NoAnswerError(reason)
        if reason.is_failure:
            raise NoAnswerError(reason)

    def _disconnect(self) -> None:
        if client := self.client:
            self.client = None
            client.disconnect()

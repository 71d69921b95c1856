"""A read-only OPC UA server, with the site's state under Objects/daswatch and an event for each revision."""

from __future__ import annotations

import hmac
import logging
import math
import socket
from collections import deque
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from asyncua import Node, Server, ua
from asyncua.crypto.permission_rules import User, UserRole
from cryptography import x509
from cryptography.hazmat.primitives.serialization import load_der_private_key, load_pem_private_key

from daswatch import wording
from daswatch.alarms.alarm import Alarm, headline
from daswatch.network import listen
from daswatch.outputs.selection import is_wanted
from daswatch.outputs.sender import Surroundings, secrets_of
from daswatch.outputs.serving import ServerWorker
from daswatch.outputs.state import Snapshot, Spot
from daswatch.site.destinations import Output
from daswatch.types import Json

NAMESPACE = "urn:daswatch"
ROOT = "daswatch"
LONE_FIBRE = "fibre"  # the name of the one fibre of a site that lists none
SEVERITY_NUMBERS = {"low": 200, "medium": 500, "high": 800, "critical": 1000}  # OPC UA's run from 1 to 1000
MOST_EVENTS = 10_000  # that wait while the server starts
POLICIES = [
    ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt,
    ua.SecurityPolicyType.Aes128Sha256RsaOaep_SignAndEncrypt,
    ua.SecurityPolicyType.Aes256Sha256RsaPss_SignAndEncrypt,
]
TYPES = {
    bool: ua.VariantType.Boolean,
    int: ua.VariantType.UInt32,
    float: ua.VariantType.Double,
    str: ua.VariantType.String,
}

Path = tuple[str, ...]  # of browse names, below the root
Value = bool | int | float | str

logging.getLogger("asyncua").addHandler(logging.NullHandler())


class Doorkeeper:
    """Lets in the one user, or anyone if the output names none. Nobody may change anything."""

    def __init__(self, output: Output) -> None:
        self.wanted = [output.username or "", secrets_of(output).get("password_env", "")]

    def get_user(
        self, iserver: object, username: str | None = None, password: str | None = None, certificate: object = None
    ) -> User | None:
        given = [username or "", password or ""]
        matches = [
            hmac.compare_digest(one.encode(), other.encode()) for one, other in zip(self.wanted, given, strict=True)
        ]
        return User(UserRole.User) if all(matches) or not self.wanted[0] else None


class OpcUaServer(ServerWorker):
    default_port = 4840

    def __init__(self, output: Output, surroundings: Surroundings) -> None:
        super().__init__(output, surroundings)
        self.revisions: deque[Json] = deque(maxlen=MOST_EVENTS)
        self.nodes: dict[Path, Node] = {}
        self.shown: dict[Path, str] = {}  # each variable's value, as text, so that NaN equals itself

    def add(self, messages: Sequence[Json]) -> None:
        self.revisions += [message for message in messages if is_wanted(self.output, message)]

    async def serve(self) -> None:
        listen(*self.host_and_port).close()  # before the seconds that the standard's nodes take to make
        self.server = await self._new_server()
        self.namespace = await self.server.register_namespace(NAMESPACE)
        root = await self.server.nodes.objects.add_object_with_id(
            self._id_of(()), ua.QualifiedName(ROOT, self.namespace)
        )
        self.nodes = {(): root}
        self.shown = {}
        properties = [(name, TYPES[type(value)]) for name, value in _event_values({}, None).items()]
        event_type = await self.server.create_custom_event_type(self.namespace, "AlarmEventType", properties=properties)
        self.emitters = [
            await self.server.get_event_generator(event_type.nodeid, node.nodeid)
            for node in (self.server.nodes.server, root)
        ]
        if snapshot := self.surroundings.snapshot:
            await self._show(snapshot)
        async with self.server:
            async for snapshot in self.snapshots():
                await self._show(snapshot)

    async def rest(self) -> None:
        while self.revisions:
            message = self.revisions.popleft()
            for emitter in self.emitters:
                event = emitter.event
                event.Severity = SEVERITY_NUMBERS[message["severity"]]
                event.SourceName = wording.encodable(message["zone"] or message["site"])
                for name, value in _event_values(message, Alarm.from_json(message)).items():
                    setattr(event, name, value)
                text = wording.encodable(f"{headline(message)}: {message['change']}")
                await emitter.trigger(datetime.fromisoformat(message["changed"]), text)
        await super().rest()

    async def _new_server(self) -> Server:
        output = self.output
        server = Server(user_manager=Doorkeeper(output))
        await server.init()
        host, port = self.host_and_port
        server.set_endpoint(f"opc.tcp://{f'[{host}]' if ':' in host else host}:{port}{output.address.path}")
        server.set_server_name(f"daswatch, {self.surroundings.site.name}")
        server.set_identity_tokens([ua.UserNameIdentityToken if output.username else ua.AnonymousIdentityToken])
        server.set_security_policy(POLICIES if output.certificate else [ua.SecurityPolicyType.NoSecurity])
        uris = []
        if output.certificate and output.private_key:
            await server.load_certificate(output.certificate.read_bytes(), _format_of(output.certificate.read_bytes()))
            await server.load_private_key(
                output.private_key.read_bytes(), None, _format_of(output.private_key.read_bytes())
            )
            uris = _uris_of(server.iserver.certificate)
        # Clients refuse a server whose name is not the one in its certificate.
        await server.set_application_uri(uris[0] if uris else f"urn:{socket.gethostname()}:daswatch")
        return server

    async def _show(self, snapshot: Snapshot) -> None:
        values = dict(self._values_of(snapshot))
        wanted = {path[:depth] for path in values for depth in range(len(path) + 1)}
        for path in sorted(self.nodes.keys() - wanted, key=len, reverse=True):  # of zones and fibres that have gone
            await self.server.delete_nodes([self.nodes.pop(path)])
            self.shown.pop(path, None)
        for path, value in values.items():
            variant = ua.Variant(value, TYPES[type(value)])
            if path not in self.nodes:
                parent = await self._object_at(path[:-1])
                self.nodes[path] = await parent.add_variable_with_id(self._id_of(path), self._name_of(path), variant)
            if self.shown.get(path) != repr(value):
                self.shown[path] = repr(value)
                stamped = ua.DataValue(variant, SourceTimestamp=datetime.now(UTC))
                await self.server.write_attribute_value(self.nodes[path].nodeid, stamped)

    def _values_of(self, snapshot: Snapshot) -> Iterator[tuple[Path, Value]]:
        worst = self.worst_in(snapshot)
        is_fresh = not snapshot.is_stale
        all_watched = all(fibre.is_watched for fibre in snapshot.fibres.values())
        places = [(("Zones", name), worst.get(name), is_watched) for name, is_watched in snapshot.zones_watched.items()]
        yield ("Counter",), snapshot.counter % 2**32
        yield ("Faults",), ", ".join(sorted(snapshot.faults))
        for path, alarm, is_watched in (*places, (("Outside",), worst.get(None), all_watched)):
            state = {**_alarm_values(alarm), "Watched": is_watched and is_fresh}
            state["Severity"] = alarm.severity if alarm else ""
            state["InAlarm"] = alarm is not None  # last, so that a client that it wakes finds the rest in place
            yield from (((*path, name), value) for name, value in state.items())
        for name, fibre in snapshot.fibres.items():
            yield ("Fibres", name or LONE_FIBRE, "Watched"), fibre.is_watched and is_fresh
            yield ("Fibres", name or LONE_FIBRE, "UnwatchedM"), float(fibre.unwatched_m)
            yield ("Fibres", name or LONE_FIBRE, "Faults"), ", ".join(sorted(fibre.faults))

    async def _object_at(self, path: Path) -> Node:
        if path not in self.nodes:
            parent = await self._object_at(path[:-1])
            self.nodes[path] = await parent.add_object_with_id(self._id_of(path), self._name_of(path))
        return self.nodes[path]

    def _id_of(self, path: Path) -> ua.NodeId:
        """It is made of names, so it stays the same when zones are added."""
        escaped = (name.replace("%", "%25").replace("/", "%2F") for name in path)
        return ua.NodeId("/".join([ROOT, *escaped]), self.namespace)

    def _name_of(self, path: Path) -> ua.QualifiedName:
        return ua.QualifiedName(path[-1], self.namespace)


def _alarm_values(alarm: Alarm | None) -> dict[str, Value]:
    """What is not known is empty text or NaN."""
    spot = Spot.of(alarm)
    numbers = {"PositionM": spot.position_m, "Kp": spot.kp, "Latitude": spot.latitude, "Longitude": spot.longitude}
    numbers["OffsetM"] = alarm.offset_m if alarm else None
    texts = {"AlarmId": alarm.id, "Class": alarm.label, "Fibre": alarm.fibre or ""} if alarm else {}
    known: dict[str, Value] = {name: math.nan if value is None else float(value) for name, value in numbers.items()}
    return {"AlarmId": "", "Class": "", "Fibre": "", **texts, **known}


def _event_values(message: Json, alarm: Alarm | None) -> dict[str, Value]:
    keys = {"Zone": "zone", "Change": "change", "State": "state", "Detail": "detail"}
    texts = {name: wording.encodable(message.get(key) or "") for name, key in keys.items()}
    return {**_alarm_values(alarm), **texts, "Revision": message.get("revision", 0)}


def check_certificate(output: Output) -> None:
    """Raises OSError or ValueError if the files cannot be used."""
    if output.certificate and output.private_key:
        certificate = output.certificate.read_bytes()
        key = output.private_key.read_bytes()
        load = x509.load_pem_x509_certificate if _format_of(certificate) == "pem" else x509.load_der_x509_certificate
        load_key = load_pem_private_key if _format_of(key) == "pem" else load_der_private_key
        if load(certificate).public_key() != load_key(key, None).public_key():
            raise ValueError("private_key is not the certificate's")


def _format_of(content: bytes) -> str:
    return "pem" if b"-----BEGIN" in content else "der"


def _uris_of(certificate: Any) -> list[str]:
    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except x509.ExtensionNotFound:
        return []
    return list(names.get_values_for_type(x509.UniformResourceIdentifier))

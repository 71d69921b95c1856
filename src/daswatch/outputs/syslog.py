"""Syslog, with a line of the Common Event Format."""

from __future__ import annotations

import re
import socket
import ssl
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from daswatch.alarms.alarm import headline
from daswatch.outputs.sender import HEARTBEAT, TIMEOUT_S, VERSION, NotTakenError, Sender, Surroundings, tls_context
from daswatch.site.destinations import Output
from daswatch.types import Json

SEVERITIES = {"low": (3, 5), "medium": (5, 4), "high": (8, 2), "critical": (10, 1)}  # in CEF, and in syslog
REFUSAL_S = 0.05  # a refusal from a server nearby comes well within this
# Under TLS 1.3, a server refuses a client only after the handshake. One that accepts it usually sends a ticket.
LEAST_WELCOME_S = 0.25
MOST_WELCOME_S = 3.0


class Syslog(Sender):
    """Syslog has no receipt, so this listens briefly for a refusal instead. Only a connection with TLS is kept."""

    def __init__(self, output: Output, surroundings: Surroundings, recipient: str = "") -> None:
        super().__init__(output, surroundings, recipient)
        self.host = str(output.address.hostname)
        self.port = output.address.port or (6514 if output.address.scheme == "tls" else 514)
        self.link: ssl.SSLSocket | None = None

    def send(self, messages: Sequence[Json]) -> None:
        (message,) = messages
        line = as_cef(message).encode()
        scheme = self.output.address.scheme
        if scheme == "udp":
            self._send_a_datagram(line)
        elif scheme == "tcp":
            with socket.create_connection((self.host, self.port), TIMEOUT_S) as link:
                _send(link, line + b"\n")
        else:
            self._send_with_tls(b"%d %b\n" % (len(line) + 1, line))  # RFC 5425 frames a message by its length

    def idle(self) -> bool:
        with suppress(OSError):
            if self.link and _is_open(self.link, 0):
                return False
        self.close()
        return False

    def close(self) -> None:
        if link := self.link:
            self.link = None
            with link, suppress(OSError, ValueError):
                link.settimeout(1)
                link.unwrap()

    def _send_a_datagram(self, line: bytes) -> None:
        family, kind, _, _, peer = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as link:
            link.connect(peer)
            try:
                link.send(line)
            except OSError as error:  # as for one that is too long
                raise NotTakenError(str(error)) from error
            _is_open(link, REFUSAL_S)

    def _send_with_tls(self, frame: bytes) -> None:
        self.idle()
        try:
            _send(self.link or self._connect(), frame)
        except OSError:
            self.close()
            raise

    def _connect(self) -> ssl.SSLSocket:
        plain = socket.create_connection((self.host, self.port), TIMEOUT_S)
        self.link = link = tls_context(self.output).wrap_socket(plain, server_hostname=self.host)
        started = time.monotonic()
        while True:
            if not _is_open(link, REFUSAL_S):
                raise ConnectionError("the server hung up after the handshake; it may want a client certificate")
            is_welcome = link.version() != "TLSv1.3" or (link.session and link.session.has_ticket)
            if time.monotonic() - started > (LEAST_WELCOME_S if is_welcome else MOST_WELCOME_S):
                return link


def _send(link: socket.socket, data: bytes) -> None:
    link.settimeout(TIMEOUT_S)
    link.sendall(data)
    deadline = time.monotonic() + TIMEOUT_S
    while _unacknowledged_bytes(link):
        if link.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) or time.monotonic() > deadline:
            raise ConnectionError("the server has hung up, or has stopped answering")
        time.sleep(0.005)
    _is_open(link, REFUSAL_S)  # a server that hangs up with the message unread resets the connection


def _is_open(link: socket.socket, wait_s: float) -> bool:
    """Raises if the other side has refused."""
    link.settimeout(wait_s)
    try:
        return bool(link.recv(1024))
    except TimeoutError, BlockingIOError, ssl.SSLWantReadError:
        return True


def _unacknowledged_bytes(link: socket.socket) -> bool:
    """Whether TCP still holds some, as it does when the server has vanished. Only Linux says."""
    if sys.platform != "linux":
        return False
    import fcntl
    import termios

    return any(fcntl.ioctl(link, termios.TIOCOUTQ, bytes(4)))


def as_cef(message: Json) -> str:
    """RFC 5424, facility local0, around a line of the Common Event Format."""

    def escaped(value: object, special: str) -> str:
        text = re.sub(rf"([\\{special}])", r"\\\1", str(value))
        return "".join(char if char.isprintable() else " " for char in text)

    def milliseconds(name: str) -> int | None:
        return round(1000 * datetime.fromisoformat(message[name]).timestamp()) if name in message else None

    cef_severity, syslog_severity = SEVERITIES.get(message.get("severity", ""), (0, 6))
    title = HEARTBEAT if message["class"] == HEARTBEAT else headline(message)
    head = ("CEF:0", "daswatch", "daswatch", VERSION, message["class"], title, cef_severity)
    pairs = {"externalId": message["id"], "rt": milliseconds("changed"), "start": milliseconds("start")}
    pairs |= {"act": message.get("change"), "dlat": message.get("latitude"), "dlong": message.get("longitude")}
    pairs |= {"msg": message.get("detail") or None}
    custom = {
        "cs1": "site",
        "cs2": "zone",
        "cs3": "state",
        "cs4": "fibre",
        "cn1": "revision",
        "cfp1": "position_m",
        "cfp2": "score",
        "cfp3": "offset_m",
        "cfp4": "kp",
    }
    for key, name in custom.items():
        if message.get(name) is not None:
            pairs |= {key: message[name], f"{key}Label": name}
    extension = " ".join(f"{key}={escaped(value, '=')}" for key, value in pairs.items() if value is not None)
    line = "|".join([*(escaped(part, "|") for part in head), extension])
    return f"<{128 + syslog_severity}>1 {message['changed']} {socket.gethostname()} daswatch - - - {line}"

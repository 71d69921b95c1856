"""What every kind of message output has in common."""

from __future__ import annotations

import os
import re
import ssl
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from urllib.parse import unquote, urlsplit

from daswatch.alarms.alarm import Alarm
from daswatch.outputs.state import Snapshot
from daswatch.site.destinations import Output
from daswatch.site.file import Site
from daswatch.types import Json

VERSION = version("daswatch")
USER_AGENT = f"daswatch/{VERSION}"
TIMEOUT_S = 10.0
HEARTBEAT = "heartbeat"
TEST = "test"  # the class and the change of a message from --test-outputs
SHORTEST_TOKEN = 7  # characters
SECRET_KEYS = ("secret_env", "token_env", "password_env", "notify_env")


class RejectedError(Exception):
    """The receiver will never take this message."""


class NotTakenError(Exception):
    """The receiver did not take this message. It may take others, and it may take this one later."""


class WaitError(Exception):
    """Nothing is to be sent to this receiver for `wait_s`."""

    def __init__(self, cause: str, wait_s: float) -> None:
        super().__init__(cause)
        self.wait_s = wait_s


@dataclass
class Surroundings:
    """What an output may need to know of its monitor, which keeps it up to date.

    Attributes:
        latest: An alarm as it is now, by its id.
        going_on: The alarms that are.
        pulse: What a heartbeat says; None while the monitor is stuck.
        console_address: Where people find the console, if there is one.
        is_a_test: Whether this is `--test-outputs`, beside which a monitor may be running.
    """

    site: Site
    latest: Callable[[str], Alarm | None] = lambda id: None
    pulse: Callable[[], Json | None] = lambda: None
    going_on: Callable[[], Sequence[Alarm]] = list
    console_address: str = ""
    snapshot: Snapshot | None = None
    is_a_test: bool = False

    def picture_of(self, id: str) -> Path:
        return self.site.beside_store("evidence") / f"{id}.png"


class Sender(ABC):
    """One thread uses it. Any error but those above says that the receiver cannot be reached at all."""

    def __init__(self, output: Output, surroundings: Surroundings, recipient: str = "") -> None:
        self.output = output
        self.surroundings = surroundings
        self.recipient = recipient
        self.secrets = secrets_of(output)

    @abstractmethod
    def send(self, messages: Sequence[Json]) -> None:
        """Return once the other side has taken them. Only outputs for people are given more than one, to sum up."""

    def idle(self) -> bool:
        """Look after a connection that is kept. True if the receiver has just been heard from."""
        return False

    def close(self) -> None:  # noqa: B027
        """Let go of any connection."""

    def without_secrets(self, text: str) -> str:
        """Any long part of an address may be a token, and a receiver may quote it alone."""
        address = urlsplit(self.output.webhook or "")
        private = f"{address.path}?{address.query} {self.secrets.get('notify_env', '').partition('://')[2]}"
        parts = [part for part in re.split(r"[/?&=#:@ ]|\{\w+\}", private) if len(part) >= SHORTEST_TOKEN]
        for secret in (*self.secrets.values(), address.path[1:], *parts, *map(unquote, parts)):
            if len(secret) > 3:
                text = text.replace(secret, "...").replace(repr(secret)[1:-1], "...")
        return text


def secrets_of(output: Output) -> dict[str, str]:
    """Raises KeyError, with the key, if its variable is not set."""
    secrets = {}
    for key in SECRET_KEYS:
        if name := getattr(output, key):
            if not (value := os.environ.get(name, "").strip("\r\n")):
                raise KeyError(key)
            secrets[key] = value
    return secrets


def tls_context(output: Output) -> ssl.SSLContext:
    """It trusts only `ca_file`, if there is one."""
    context = ssl.create_default_context(cafile=output.ca_file)
    if output.certificate:
        context.load_cert_chain(output.certificate, output.private_key, password="")  # else OpenSSL would prompt
    return context

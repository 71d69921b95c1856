"""Sending a marked test message through each output, whatever its filters say. Nothing is stored."""

from __future__ import annotations

import errno
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from filelock import FileLock, Timeout

from daswatch.alarms.alarm import Alarm, Change
from daswatch.network import listen
from daswatch.outputs.kinds import senders_of, server_of
from daswatch.outputs.sender import TEST, Sender, Surroundings
from daswatch.site.destinations import Output
from daswatch.site.file import Site
from daswatch.types import Json

DETAIL = "This is a TEST of daswatch's outputs, and not an alarm. Nothing needs to be done."


@dataclass(frozen=True)
class Outcome:
    output: str
    worked: bool
    what: str


def try_outputs(site: Site) -> Iterator[Outcome]:
    surroundings = Surroundings(site, is_a_test=True)
    for output in site.outputs:
        if output.is_a_server:
            yield _try_to_listen(output, surroundings)
        else:
            yield from (_try_to_send(sender, _message(site, output)) for sender in senders_of(output, surroundings))


def _message(site: Site, output: Output) -> Json:
    now = datetime.now(UTC)
    alarm = Alarm(id=f"{TEST}-{secrets.token_hex(4)}", revision=1, label=TEST, start=now, end=now, severity="low")
    alarm = replace(alarm, site=site.name, detail=DETAIL, zone=output.zones[0] if output.zones else None)
    return Change(alarm, TEST, now).as_json()


def _try_to_send(sender: Sender, message: Json) -> Outcome:
    output = sender.output
    name = f"{output.title} to {sender.recipient}" if sender.recipient else output.title
    try:
        sender.send([message])
    except Exception as error:  # whatever a network library raises, it is what the user wants to know
        return Outcome(name, False, f"failed: {sender.without_secrets(str(error) or type(error).__name__)}")
    finally:
        sender.close()
    return Outcome(
        name, True, "sent, but syslog gives no receipt, so look for it there" if output.syslog else "delivered"
    )


def _try_to_listen(output: Output, surroundings: Surroundings) -> Outcome:
    """A server has no messages, and a test must never put a zone in alarm."""
    try:
        listen(*server_of(output, surroundings).host_and_port).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE and _is_monitored(surroundings.site):
            return Outcome(output.title, True, "not tried, as the running monitor has this port; poll its counter")
        return Outcome(output.title, False, f"cannot listen: {error.strerror}")
    return Outcome(output.title, True, "can listen; it is a server, so nothing was sent")


def _is_monitored(site: Site) -> bool:
    try:
        with FileLock(site.lock_path, timeout=0):
            return False
    except Timeout, OSError:
        return True

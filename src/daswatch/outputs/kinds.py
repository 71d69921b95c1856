"""From a site's `[[outputs]]` to the senders and servers that they name. A library loads only if it is used."""

from __future__ import annotations

from collections import Counter
from importlib import import_module

from daswatch.errors import UsageError
from daswatch.extras import require
from daswatch.outputs.delivery import Done, MessageWorker
from daswatch.outputs.sender import Sender, Surroundings, secrets_of, tls_context
from daswatch.outputs.serving import ServerWorker
from daswatch.outputs.worker import OutputWorker
from daswatch.site.destinations import Output
from daswatch.site.file import Site

# The module and the class of each kind.
HOMES = {
    "webhook": ("webhook", "Webhook"),
    "mqtt": ("mqtt", "Mqtt"),
    "syslog": ("syslog", "Syslog"),
    "email": ("email", "Email"),
    "notify_env": ("notify", "Notify"),
    "modbus": ("modbus", "ModbusServer"),
    "opcua": ("opcua", "OpcUaServer"),
}


def senders_of(output: Output, surroundings: Surroundings) -> list[Sender]:
    """One for each recipient."""
    return [_class_of(output)(output, surroundings, recipient) for recipient in dict.fromkeys(output.to or [""])]


def server_of(output: Output, surroundings: Surroundings) -> ServerWorker:
    return _class_of(output)(output, surroundings)


def workers_of(surroundings: Surroundings, site: Site, on_done: Done) -> list[OutputWorker]:
    """None is started yet."""
    workers: list[OutputWorker] = []
    for output in site.outputs:
        if output.is_a_server:
            workers.append(server_of(output, surroundings))
        else:
            workers += [MessageWorker(sender, on_done) for sender in senders_of(output, surroundings)]
    shared = Counter(worker.key for worker in workers)
    for k, worker in enumerate(workers):  # two that differ only in their severity, or not at all
        if shared[worker.key] > 1:
            worker.key += f" {worker.output.min_severity}"
            worker.key += " again" * sum(one.key.startswith(worker.key) for one in workers[:k])
    return workers


def check_outputs(site: Site) -> None:
    """All that can be checked without a word to anyone."""
    zones = {zone.name for zone in site.zones}
    for k, output in enumerate(site.outputs, start=1):
        if strange := [name for name in output.zones or () if name not in zones]:
            raise site.mistake(f"outputs[{k}].zones", f"the site has no zone {strange[0]!r}")
        try:
            secrets_of(output)
        except KeyError as error:  # the name is not quoted, in case a secret was written in its place
            raise site.mistake(
                f"outputs[{k}].{error.args[0]}", "names an environment variable that is not set"
            ) from None
        try:
            _check_files(output)
        except UsageError:
            raise
        except (OSError, ValueError, TypeError) as error:
            cause = getattr(error, "strerror", None) or error
            raise site.mistake(f"outputs[{k}]", f"its certificates or its key cannot be used: {cause}") from error
        if output.notify_env:
            try:
                senders_of(output, Surroundings(site))
            except ValueError as error:
                raise site.mistake(f"outputs[{k}].notify_env", error) from None


def _check_files(output: Output) -> None:
    if output.is_a_server:
        require("scada", f"an output with {output.kind}")
    if output.opcua:
        from daswatch.outputs.opcua import check_certificate

        check_certificate(output)
    elif output.ca_file or output.certificate:
        tls_context(output)


def _class_of(output: Output) -> type:
    module, name = HOMES[output.kind]
    return getattr(import_module(f"daswatch.outputs.{module}"), name)

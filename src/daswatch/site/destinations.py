"""The tables of a site file that say where alarms go: outputs, and the console."""

from __future__ import annotations

import json
from typing import Annotated, Literal, Self
from urllib.parse import SplitResult, urlsplit

from pydantic import BeforeValidator, Field, IPvAnyNetwork, ValidationInfo, field_validator, model_validator

from daswatch.network import is_loopback
from daswatch.site import templates
from daswatch.site.tables import AnyCaseSeverity, Positive, SitePath, Table, as_list, checked_address

SCHEMES = {
    "webhook": ("http", "https"),
    "mqtt": ("mqtt", "mqtts"),
    "syslog": ("tcp", "udp", "tls"),
    "email": ("smtp", "smtps"),
    "modbus": ("tcp",),
    "opcua": ("opc.tcp",),
}
TLS_SCHEMES = ("https", "mqtts", "tls", "smtp", "smtps")
MESSAGE_KEYS = {"unacknowledged_s", "zones"}
TLS_KEYS = {"ca_file", "certificate", "private_key"}
SIGN_IN_KEYS = {"username", "password_env"}
TEMPLATE_KEYS = {"template", "content_type", "method"}
# The keys of each kind of output, besides its address and `min_severity`.
KEYS = {
    "webhook": {*MESSAGE_KEYS, *TLS_KEYS, *TEMPLATE_KEYS, "changes", "secret_env", "token_env", "heartbeat_s"},
    "mqtt": {*MESSAGE_KEYS, *TLS_KEYS, *SIGN_IN_KEYS, "topic", "status_topic", "client_id", "protocol", "heartbeat_s"},
    "syslog": {*MESSAGE_KEYS, *TLS_KEYS, "heartbeat_s"},
    "email": {*MESSAGE_KEYS, *TLS_KEYS, *SIGN_IN_KEYS, "sender", "to"},
    "notify_env": MESSAGE_KEYS,
    "modbus": {"allow"},
    "opcua": {*SIGN_IN_KEYS, "certificate", "private_key"},
}
SERVERS = ("modbus", "opcua")  # these serve the site's state, and the others send messages

Mailbox = Annotated[str, Field(pattern=r"^[^@\s,<>]+@[^@\s,<>]+$")]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")]
ChangeName = Literal[
    "opened",
    "moved",
    "renamed",
    "continued",
    "escalated",
    "reopened",
    "ended",
    "acknowledged",
    "corrected",
    "dismissed",
    "undone",
    "noted",
]


class Output(Table):
    webhook: str | None = None
    mqtt: str | None = None
    syslog: str | None = None
    email: str | None = None
    notify_env: Variable | None = None
    modbus: str | None = None
    opcua: str | None = None

    min_severity: AnyCaseSeverity = "low"
    zones: Annotated[list[str], BeforeValidator(as_list), Field(min_length=1)] | None = None
    unacknowledged_s: Annotated[Positive, Field(le=7 * 86400)] | None = None
    heartbeat_s: Annotated[Positive, Field(ge=0.2)] | None = None

    secret_env: Variable | None = None
    token_env: Variable | None = None
    username: str | None = None
    password_env: Variable | None = None
    ca_file: SitePath | None = None
    certificate: SitePath | None = None
    private_key: SitePath | None = None
    allow: Annotated[list[IPvAnyNetwork], BeforeValidator(as_list)] = Field(default_factory=list)

    template: str | None = None
    content_type: Annotated[str, Field(pattern=r"^[ -~]+$")] | None = None
    method: Annotated[Literal["POST", "PUT", "GET"], BeforeValidator(lambda text: str(text).upper())] = "POST"
    changes: Annotated[list[ChangeName], BeforeValidator(as_list), Field(min_length=1)] | None = None

    topic: Annotated[str, Field(pattern=r"^[^+#\x00-\x1f]+$")] = "daswatch/alarms"
    status_topic: Annotated[str, Field(pattern=r"^[^+#\x00-\x1f]*$")] | None = None  # empty for none
    client_id: Annotated[str, Field(pattern=r"^[ -~]+$")] | None = None
    protocol: Annotated[Literal["5", "3.1.1"], BeforeValidator(str)] | None = None

    sender: Mailbox | None = Field(None, alias="from")
    to: Annotated[list[Mailbox], BeforeValidator(as_list)] = Field(default_factory=list)

    @field_validator(*SCHEMES)
    @classmethod
    def _an_address(cls, text: str, info: ValidationInfo) -> str:
        address = checked_address(text, SCHEMES[str(info.field_name)])
        if info.field_name == "webhook":
            templates.check_fields(text)
            if "{" in address.netloc:
                raise ValueError("may have fields in its path and its query, but not in its host")
        elif address.path.strip("/") and info.field_name != "opcua":
            raise ValueError("takes no path; give the topic as topic" if info.field_name == "mqtt" else "takes no path")
        return text

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        if stray := self.model_fields_set - {self.kind, "min_severity"} - KEYS[self.kind]:
            raise ValueError(f"{min(stray).replace('sender', 'from')} is not a key of {self.kind} outputs")
        if self.email and not (self.sender and self.to):
            raise ValueError("email needs from and to")
        if self.password_env and not self.username:
            raise ValueError("password_env needs a username")
        if self.private_key and not self.certificate:
            raise ValueError("private_key needs a certificate")
        if (self.ca_file or self.certificate) and not self.opcua and self.address.scheme not in TLS_SCHEMES:
            raise ValueError(f"certificates need an address with TLS, and {self.address.scheme}:// has none")
        return self

    @model_validator(mode="after")
    def _a_server_is_guarded(self) -> Self:
        is_exposed = self.is_a_server and not is_loopback(str(self.address.hostname))
        if self.modbus and is_exposed and not self.allow:
            raise ValueError(
                'beyond this machine, modbus needs the addresses that may connect, as allow = ["10.0.0.5"]'
            )
        if self.opcua and is_exposed and not (self.certificate and self.username):
            raise ValueError("beyond this machine, opcua needs certificate, private_key, username and password_env")
        if self.opcua and (
            bool(self.certificate) != bool(self.private_key) or (self.username and not self.password_env)
        ):
            raise ValueError("for opcua, certificate goes with private_key, and username with password_env")
        return self

    @model_validator(mode="after")
    def _a_template_is_sound(self) -> Self:
        if self.content_type and self.template is None:
            raise ValueError("content_type needs a template")
        if "{token}" in f"{self.webhook}{self.template}" and not self.token_env:
            raise ValueError("the field {token} needs token_env")
        if self.method == "GET" and self.template:
            raise ValueError("a GET has no body; put the fields in the address, and leave out template")
        if self.heartbeat_s and self.is_a_command:
            raise ValueError("heartbeat_s would set off whatever the template commands; give it an output of its own")
        try:
            templates.check_fields(self.template or "")
            if self.template and "json" in self.body_type:
                json.loads(templates.fill_body(self.template, {}, self.body_type))
        except json.JSONDecodeError as error:
            raise ValueError(f"template is not JSON: {error}") from None
        except ValueError as error:
            raise ValueError(f"template {error}") from None
        return self

    @property
    def kind(self) -> str:
        return self._one_of(KEYS)

    @property
    def is_a_server(self) -> bool:
        return self.kind in SERVERS

    @property
    def is_for_people(self) -> bool:
        return self.kind in ("email", "notify_env")

    @property
    def is_a_command(self) -> bool:
        """Whether it is a webhook with a form of its own, as a camera or a relay needs."""
        return self.template is not None or self.method == "GET" or bool(templates.FIELD.search(self.webhook or ""))

    @property
    def body_type(self) -> str:
        return self.content_type or templates.content_type_of("{}" if self.template is None else self.template)

    @property
    def title(self) -> str:
        """For logs and pages. It leaves out the address's path, which may hold a token."""
        return f"notify {self.notify_env}" if self.notify_env else f"{self.kind} {self.address.netloc}"

    @property
    def where(self) -> str:
        return getattr(self, self.kind)

    @property
    def address(self) -> SplitResult:
        return urlsplit(self.where)


class Console(Table):
    port: Annotated[int, Field(strict=True, ge=0, le=65535)] = 8750
    host: str = "127.0.0.1"
    certificate: SitePath | None = None
    private_key: SitePath | None = None
    public_url: str | None = None
    tiles: str | None = None
    tiles_credit: str = ""
    recordings: Annotated[list[SitePath], BeforeValidator(as_list)] = Field(default_factory=list)
    labels: SitePath | None = None

    @field_validator("public_url", "tiles")
    @classmethod
    def _a_page(cls, text: str) -> str:
        checked_address(text, SCHEMES["webhook"])
        return text

    @model_validator(mode="after")
    def _safe(self) -> Self:
        if (self.certificate is None) != (self.private_key is None):
            raise ValueError("certificate and private_key go together")
        return self

    def address_at(self, port: int) -> str:
        """Where people find it, when it listens on `port`."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return (self.public_url or f"{'https' if self.certificate else 'http'}://{host}:{port}").rstrip("/")

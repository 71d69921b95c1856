"""A webhook: each message as JSON, or in the form that its template gives."""

from __future__ import annotations

import asyncio
import hashlib
import hmac
import json
import time
from collections.abc import Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime

import httpx

from daswatch.alarms.alarm import Alarm
from daswatch.outputs.selection import zone_for
from daswatch.outputs.sender import (
    TIMEOUT_S,
    USER_AGENT,
    NotTakenError,
    RejectedError,
    Sender,
    Surroundings,
    WaitError,
    tls_context,
)
from daswatch.outputs.sentences import sentence_of
from daswatch.site import templates
from daswatch.site.destinations import Output
from daswatch.types import Json

# These say that the receiver is misconfigured or busy, and nothing against the message.
RETRIED_STATUSES = {401, 403, 404, 405, 407, 408, 421, 425, 429}
BUSY_STATUSES = {429, 503}
MOST_REDIRECTS = 3
LONGEST_RETRY_AFTER_S = 3600.0
MOST_REPLY_BYTES = 300  # of a refusal, which is enough for its reason
REPLY_S = 1.0


class Webhook(Sender):
    """Only the event loop can put one limit on a whole request, however slowly its reply drips."""

    def __init__(self, output: Output, surroundings: Surroundings, recipient: str = "") -> None:
        super().__init__(output, surroundings, recipient)
        self.tls = tls_context(output)
        self.loop = asyncio.Runner()

    def send(self, messages: Sequence[Json]) -> None:
        (message,) = messages
        try:
            self.loop.run(asyncio.wait_for(self._exchange(*self._request_of(message)), TIMEOUT_S))
        except TimeoutError, httpx.ReadTimeout:
            raise NotTakenError(f"no whole answer came within {TIMEOUT_S:g} s") from None
        except (httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError) as error:
            raise NotTakenError(str(error) or "the connection was dropped") from error

    def close(self) -> None:
        self.loop.close()

    def _request_of(self, message: Json) -> tuple[httpx.URL, bytes]:
        output = self.output
        if not output.is_a_command:
            return httpx.URL(output.where), json.dumps(message).encode()
        values = message | {"sentence": sentence_of(Alarm.from_json(message), message, self.surroundings)}
        values |= {"zone": zone_for(output, message) or message["zone"], "token": self.secrets.get("token_env")}
        address = httpx.URL(templates.fill_address(output.where, values))
        if output.template is not None:
            return address, templates.fill_body(output.template, values, output.body_type).encode()
        return address, b"" if output.method == "GET" else json.dumps(message).encode()

    def _headers(self, body: bytes) -> dict[str, str]:
        headers = {"User-Agent": USER_AGENT}
        if body:
            headers["Content-Type"] = self.output.body_type
        if secret := self.secrets.get("secret_env"):
            now = str(int(time.time()))
            signature = hmac.new(secret.encode(), f"{now}.".encode() + body, hashlib.sha256).hexdigest()
            headers |= {"X-Daswatch-Timestamp": now, "X-Daswatch-Signature": f"sha256={signature}"}
        if (token := self.secrets.get("token_env")) and "{token}" not in f"{self.output.webhook}{self.output.template}":
            headers["Authorization"] = f"Bearer {token}"
        return headers

    async def _exchange(self, address: httpx.URL, body: bytes) -> None:
        """Redirects follow RFC 9110, section 15.4, but a message and its secrets never go to another host."""
        was_found = False  # whether a 302 led here
        # No proxy or .netrc is picked up from the environment. Failing to connect takes less than the whole limit.
        timeout = httpx.Timeout(None, connect=0.8 * TIMEOUT_S)
        async with httpx.AsyncClient(timeout=timeout, trust_env=False, verify=self.tls) as client:
            for _ in range(MOST_REDIRECTS + 1):
                async with client.stream(
                    self.output.method, address, content=body, headers=self._headers(body)
                ) as reply:
                    status = reply.status_code
                    is_a_page = status in (405, 501) or "html" in reply.headers.get("Content-Type", "")
                    if was_found and is_a_page and not reply.has_redirect_location:
                        raise RejectedError(
                            "HTTP status 302 led to a page, such as a sign-in, so it may not be delivered"
                        )
                    if reply.is_success or status == 303:  # a 303 points to the result of a request that was acted on
                        return
                    if not reply.has_redirect_location:
                        raise await self._refusal(reply)
                    target = address.join(reply.headers["Location"])
                if not _is_the_same_server(address, target):
                    cause = f"HTTP status {status} points to another server, {target.host}, which is not followed"
                    raise RejectedError(cause) if status == 302 else NotTakenError(cause)
                address = target
                was_found = status == 302
        raise (RejectedError if was_found else NotTakenError)(f"HTTP status {status} comes again and again")

    async def _refusal(self, reply: httpx.Response) -> Exception:
        status = reply.status_code
        said = b""
        with suppress(TimeoutError, httpx.HTTPError):
            async with asyncio.timeout(REPLY_S):
                async for part in reply.aiter_bytes():
                    if len(said := said + part) >= MOST_REPLY_BYTES:
                        break
        reason = " ".join(self.without_secrets(said.decode(errors="replace")).split())[:MOST_REPLY_BYTES]
        cause = f"HTTP status {status}: {reason}" if reason else f"HTTP status {status}"
        if status in BUSY_STATUSES:
            wait_s = _retry_after_s(reply.headers.get("Retry-After", ""))
            return WaitError(cause, wait_s) if wait_s else NotTakenError(cause)
        is_for_good = reply.is_client_error and status not in RETRIED_STATUSES
        return RejectedError(cause) if is_for_good else NotTakenError(cause)


def _is_the_same_server(address: httpx.URL, target: httpx.URL) -> bool:
    is_an_upgrade = (address.scheme, address.port, target.scheme, target.port) == ("http", None, "https", None)
    return target.host == address.host and (
        is_an_upgrade or (target.scheme, target.port) == (address.scheme, address.port)
    )


def _retry_after_s(text: str) -> float:
    """The header holds seconds or a date."""
    try:
        wait_s = int(text) if text.isdecimal() else parsedate_to_datetime(text).timestamp() - time.time()
    except ValueError:
        return 0.0
    return min(max(wait_s, 0.0), LONGEST_RETRY_AFTER_S)

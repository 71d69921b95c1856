"""E-mail. Each recipient has a sender and a queue of their own, so one who is refused costs the others nothing."""

from __future__ import annotations

import hashlib
import smtplib
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from email import policy
from email.message import EmailMessage
from email.utils import format_datetime

from daswatch.network import is_loopback
from daswatch.outputs.sender import NotTakenError, RejectedError, Sender, WaitError, tls_context
from daswatch.outputs.sentences import note_of
from daswatch.types import Json

GREETING_S = 60.0  # some servers make every client wait, to put off spam
FINAL_DOT_S = 600.0  # RFC 5321, section 4.5.3.2.6; giving up sooner makes duplicates
QUIT_S = 2.0
# A wrong password that is tried often gets the account locked, so the wait doubles between these.
FIRST_SIGN_IN_WAIT_S = 60.0
LAST_SIGN_IN_WAIT_S = 1800.0
PICTURE_WAIT_S = 3.0  # an alarm's first waterfall is written just after it opens
NEEDS_SIGN_IN = 530
TOO_LARGE = 552


class Email(Sender):
    sign_in_wait_s = FIRST_SIGN_IN_WAIT_S

    def send(self, messages: Sequence[Json]) -> None:
        picture = self._picture_of(messages[0]) if len(messages) == 1 else None
        try:
            self._send(self._mail_of(messages, picture))
        except RejectedError:
            if picture is None:
                raise
            self._send(self._mail_of(messages, None))  # a server may refuse its size, or any attachment

    def _send(self, mail: EmailMessage) -> None:
        with closing(self._connect()) as server:
            self._sign_in(server)
            _wait_for_replies(server, FINAL_DOT_S)
            try:
                server.send_message(mail, self.output.sender, [self.recipient])
            except smtplib.SMTPRecipientsRefused as error:
                raise _refusal(*error.recipients[self.recipient]) from None
            except smtplib.SMTPSenderRefused as error:
                if error.smtp_code != TOO_LARGE:
                    raise
                raise _refusal(error.smtp_code, error.smtp_error) from None
            except smtplib.SMTPDataError as error:
                raise _refusal(error.smtp_code, error.smtp_error) from None
            except smtplib.SMTPServerDisconnected as error:
                raise NotTakenError(str(error)) from None
            with suppress(OSError):  # the mail has been taken, whatever happens now
                _wait_for_replies(server, QUIT_S)
                server.quit()

    def _mail_of(self, messages: Sequence[Json], picture: bytes | None) -> EmailMessage:
        note = note_of(messages, self.surroundings)
        revisions = " ".join(f"{message['id']}.{message['revision']}" for message in messages)
        mail = EmailMessage(policy.SMTP.clone(cte_type="7bit"))
        mail["Subject"] = note.subject.replace("=?", "= ?")  # a name must not be decoded as an encoded word
        mail["From"] = self.output.sender
        mail["To"] = ", ".join(self.output.to)
        mail["Date"] = format_datetime(datetime.now(UTC))
        if len(messages) > 1:
            revisions = hashlib.blake2s(revisions.encode(), digest_size=8).hexdigest()
        if delay_s := self.output.unacknowledged_s:  # or it would be dropped as a repeat of the first mail
            revisions += f".after{delay_s:.0f}"
        mail["Message-ID"] = f"<{revisions}@daswatch>"
        mail["Auto-Submitted"] = "auto-generated"
        mail.set_content(note.text)
        if picture:
            mail.add_attachment(picture, "image", "png", disposition="inline", filename="waterfall.png")
        return mail

    def _picture_of(self, message: Json) -> bytes | None:
        path = self.surroundings.picture_of(message["id"])
        due_s = datetime.fromisoformat(message["changed"]).timestamp() + PICTURE_WAIT_S
        has_one = bool(message["events"]) or message["class"] == "fibre_cut"
        while has_one and not path.exists() and 0 < due_s - time.time() <= PICTURE_WAIT_S:
            time.sleep(0.05)
        with suppress(OSError):
            return path.read_bytes()
        return None

    def _connect(self) -> smtplib.SMTP:
        address = self.output.address
        host = str(address.hostname)
        if address.scheme == "smtps":
            return smtplib.SMTP_SSL(host, address.port or 465, timeout=GREETING_S, context=tls_context(self.output))
        return smtplib.SMTP(host, address.port or 25, timeout=GREETING_S)

    def _sign_in(self, server: smtplib.SMTP) -> None:
        output = self.output
        server.ehlo_or_helo_if_needed()
        if is_loopback(str(output.address.hostname)):
            wants_tls = server.has_extn("starttls") and bool(output.username)
        else:
            wants_tls = server.has_extn("starttls") or bool(output.username)
        if output.address.scheme == "smtp" and (wants_tls or output.ca_file or output.certificate):
            server.starttls(
                context=tls_context(output)
            )  # it fails if the server has none, so nothing goes in the clear
        if not output.username:
            return
        try:
            server.login(output.username, self.secrets.get("password_env", ""))
        except smtplib.SMTPAuthenticationError as error:
            wait_s = self.sign_in_wait_s
            self.sign_in_wait_s = min(2 * wait_s, LAST_SIGN_IN_WAIT_S)
            raise WaitError(f"authentication failed with SMTP status {error.smtp_code}", wait_s) from None
        self.sign_in_wait_s = FIRST_SIGN_IN_WAIT_S


def _wait_for_replies(server: smtplib.SMTP, timeout_s: float) -> None:
    if server.sock:
        server.sock.settimeout(timeout_s)


def _refusal(status: int, reply: bytes | str) -> Exception:
    said = reply.decode(errors="replace") if isinstance(reply, bytes) else reply
    cause = f"SMTP status {status}: {' '.join(said.split())}"
    return RejectedError(cause) if status >= 500 and status != NEEDS_SIGN_IN else NotTakenError(cause)

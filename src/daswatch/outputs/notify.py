"""Phones and chat, through any of Apprise's services."""

from __future__ import annotations

import re
from collections.abc import Sequence

import apprise

from daswatch.outputs.sender import TIMEOUT_S, NotTakenError, Sender, Surroundings
from daswatch.outputs.sentences import note_of
from daswatch.site.destinations import Output
from daswatch.types import Json

LONGEST_S = 3 * TIMEOUT_S  # a service may need a sign-in, and a request for each target
MENTION = re.compile(r"<(?=[!@#])|@(?=everyone|here|channel)")  # in a name, these would call a whole chat
KINDS = {
    "critical": apprise.NotifyType.FAILURE,
    "high": apprise.NotifyType.FAILURE,
    "medium": apprise.NotifyType.WARNING,
}


class Notify(Sender):
    """Raises ValueError if its variable holds no URL that Apprise knows."""

    def __init__(self, output: Output, surroundings: Surroundings, recipient: str = "") -> None:
        super().__init__(output, surroundings, recipient)
        # With no image, a message makes nobody fetch anything from Apprise's own site.
        asset = apprise.AppriseAsset(app_id="daswatch", app_desc="daswatch", image_url_mask="", image_url_logo="")
        self.services = apprise.Apprise(asset=asset)
        if not self.services.add(self.secrets["notify_env"]):
            raise ValueError("names a variable that holds no URL that Apprise knows")
        if len(self.services) > 1:
            raise ValueError("names a variable with several URLs; give each an output, so that each is retried alone")

    def send(self, messages: Sequence[Json]) -> None:
        note = note_of(messages, self.surroundings)
        result = self.services.notify(
            MENTION.sub(r"\g<0> ", note.text),
            MENTION.sub(r"\g<0> ", note.subject),
            KINDS.get(messages[0]["severity"], apprise.NotifyType.INFO),
            body_format=apprise.NotifyFormat.TEXT,
            interpret_escapes=False,
            timeout=LONGEST_S,
        )
        if not result:
            raise NotTakenError("; ".join(entry.message for entry in result.logs()) or "the service did not take it")

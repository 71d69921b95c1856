"""The starts that instruments and tools write as text."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

from daswatch.errors import InputError

NO_FIX_BEFORE = 1971  # a clock that was never set stands at its zero: 1904 in LabVIEW, and 1970 elsewhere


def stated_time(text: str) -> datetime:
    """ISO 8601, or day first as Silixa writes it. It has a zone only if the text has one."""
    plain = re.sub(r"\s*\(?UTC\)?$", "Z", text.strip())
    plain = re.sub(r"^(\d\d)/(\d\d)/(\d{4})", r"\3-\2-\1", plain)
    try:
        return datetime.fromisoformat(plain)
    except ValueError:
        raise InputError(f"gives its start as {text!r}, which is not a time like 2026-03-14T09:00:00Z") from None


def first_set_clock(texts: Iterable[str]) -> datetime | None:
    """The time on the first of some clocks that had been set, such as a GPS and then the computer's own."""
    for text in texts:
        with suppress(InputError):
            if (time := stated_time(text)).year >= NO_FIX_BEFORE:
                return time
    return None

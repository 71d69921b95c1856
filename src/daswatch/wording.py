"""Quantities as people say them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.3g} s"
    if seconds < 7200:
        return f"{seconds / 60:.3g} min"
    return f"{seconds / 3600:.1f} h" if seconds < 72 * 3600 else f"{seconds / 86400:,.0f} days"


def length(metres: float) -> str:
    return f"{metres:,.0f} m" if metres < 2000 else f"{metres / 1000:,.1f} km"


def encodable(text: str) -> str:
    """A file's name may hold bytes that are no text, which Python keeps in a form that cannot be written."""
    return text.encode(errors="replace").decode()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def ranges(numbers: Sequence[int], most: int = 6) -> str:
    """Sorted numbers as `3, 7-9, 20`."""
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    text = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:most])
    return text + (", ..." if len(runs) > most else "")


def offset(offset_m: float | None) -> str:
    """A distance from the cable, which is never surer than a metre; nothing if it is unknown."""
    return "" if offset_m is None else f"{max(offset_m, 1):.0f} m"

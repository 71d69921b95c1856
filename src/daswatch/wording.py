"""Quantities as people say them."""

from __future__ import annotations

import math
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


def at_least(share: float, decimals: int = 1) -> str:
    """As a percentage that is rounded down, so that 99.96% never reads as all."""
    return f"{math.floor(share * 10 ** (decimals + 2) + 1e-9) / 10**decimals:.{decimals}f}%"


def figure(value: float) -> str:
    """To three digits, or whole if it has more."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 4):.3g}"


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."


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

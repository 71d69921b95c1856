"""Numbers in any country's convention. What could be read in two ways is refused."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence

NUMBER = re.compile(r"([+-]?[\d.,]*\d[\d.,]*(?:e[+-]?\d+)?)(?:m|s)?", re.IGNORECASE)
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # such a mark could be of either kind
CELLS_JUDGED = 200  # nearly always show the mark, which spares looking at the rest
SPACES_WITHIN = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}\b)|\s(?=[ms]$)")


def _digits(cell: str) -> str | None:
    cell = unicodedata.normalize("NFKC", cell)
    match = NUMBER.fullmatch(SPACES_WITHIN.sub("", cell).replace("\u2212", "-"))
    return match[1] if match else None


def is_number(cell: str) -> bool:
    return _digits(cell) is not None


def could_be_thousands(cell: str) -> bool:
    return bool(GROUPED.fullmatch(_digits(cell) or ""))


def shown_decimal_mark(cells: Iterable[str]) -> str | None:
    """1,200 or 1.200 could be either; a cell like 12,5 or 1,200.5 settles it. None if no cell does, or they differ."""
    marks = set()
    for digits in filter(None, map(_digits, cells)):
        found = re.findall("[.,]", digits)
        if found and found.count(found[-1]) == 1 and not GROUPED.fullmatch(digits):
            marks.add(found[-1])
    return marks.pop() if len(marks) == 1 else None


def decimal_mark_of_samples(cells: Sequence[str], delimiter: str = "") -> str | None:
    """Where no cell shows it, a mark that only some cells have is one of thousands. None if no cell has any."""
    if shown := shown_decimal_mark(cells[:CELLS_JUDGED]) or shown_decimal_mark(cells):
        return shown
    marks = [mark[0] for cell in cells if (mark := re.search("[.,]", cell))]
    if delimiter == "," and set(marks) != {","}:
        return "."
    if not marks:
        return None
    return marks[0] if len(marks) == sum(map(bool, cells)) else {".": ",", ",": "."}[marks[0]]


def number(cell: str, decimal: str | None) -> float:
    """`decimal` is the table's decimal mark, if that is known."""
    digits = _digits(cell)
    if digits is None:
        raise ValueError(f"{cell!r} is not a number")
    marks = re.findall("[.,]", digits)
    if not GROUPED.fullmatch(digits):
        decimal = marks[-1] if marks and marks.count(marks[-1]) == 1 else None
    elif decimal is None:
        raise ValueError(
            f"{cell!r} could be a decimal or have a thousands mark; write it without the mark or with fewer decimals"
        )
    whole, _, fraction = digits.rpartition(decimal) if decimal and decimal in digits else (digits, "", "")
    if not re.fullmatch(r"[+-]?(\d*|\d{1,3}([.,]\d{3})+)(e[+-]?\d+)?", whole, re.IGNORECASE):
        raise ValueError(f"{cell!r} is not a number")
    return float(re.sub("[.,]", "", whole) + (f".{fraction}" if fraction else ""))

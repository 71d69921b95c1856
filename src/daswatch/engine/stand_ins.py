"""Which of a fibre's lost ground is still watched, by another fibre or by another pass of its own."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from daswatch.cover.findings import HEARD, Reason, Span, merged, without
from daswatch.cover.ledger import Part
from daswatch.site.ground import SharedGround

NOT_LOST = {*HEARD, Reason.IGNORED, Reason.AWAITED}


class StandIns:
    """All the fibres of a site share one.

    Attributes:
        heard: The metres of each fibre that are being examined, by its name.
    """

    def __init__(self, ground: SharedGround) -> None:
        self.ground = ground
        self.heard: dict[str | None, list[Span]] = {}

    def mark(self, fibre: str | None, parts: Sequence[Part]) -> list[Part]:
        """Take note of a fibre's present parts, and split those that are lost by what watches their ground."""
        self.heard[fibre] = merged(part.span for part in parts if part.finding.reason in HEARD - {Reason.NOISY})
        marked: list[Part] = []
        for part in parts:
            marked += [part] if part.finding.reason in NOT_LOST else self._split(fibre, part)
        return sorted(marked, key=lambda part: part.span)

    def left_unwatched(self, fibre: str | None, span: Span, within: Mapping[str | None, Sequence[Span]]) -> list[Span]:
        """What is left of a lost span, if only the metres that are `within` these of each fibre may stand in."""
        left = [span]
        for other, spans in within.items():
            heard = without(spans, without(spans, self.heard.get(other, ())))
            left = without(left, [shared.span for shared in self.ground.beside(fibre, span, other, heard)])
        return left

    def _split(self, fibre: str | None, part: Part) -> Iterator[Part]:
        unwatched = [part.span]
        for other, heard in self.heard.items():
            shared = [one for span in unwatched for one in self.ground.beside(fibre, span, other, heard)]
            for one in shared:
                name = "this fibre" if other == fibre else other
                where = f"{name}, {one.other_span[0]:,.0f} to {one.other_span[1]:,.0f} m"
                yield replace(part, span=one.span, watched_from=where)
            unwatched = without(unwatched, [one.span for one in shared])
        yield from (replace(part, span=span) for span in unwatched)

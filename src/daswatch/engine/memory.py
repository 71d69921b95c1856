"""What has been learnt of a fibre. It outlives runs, gaps, changes of layout and restarts."""

from __future__ import annotations

import copy
import io
import json
import zipfile
from collections.abc import Sequence
from dataclasses import asdict

from daswatch.cover.check import FibreCheck, span_of
from daswatch.cover.findings import Span, overlap_m
from daswatch.detection import state
from daswatch.io.timeline import MOST_RUNS, Placement
from daswatch.types import Layout


class FibreMemory:
    """The latest check of each layout that the fibre has been heard in, the newest last.

    `known_cut_m` is where an alarm says that the fibre is cut, for when nothing else is remembered of it.
    """

    def __init__(self, left_out: Sequence[Span]) -> None:
        self.left_out = left_out
        self.checks: list[FibreCheck] = []
        self.known_cut_m: float | None = None

    def check_for(self, placement: Placement) -> FibreCheck:
        """For a new run. Late files and other fibres teach the memory nothing."""
        layout = placement.layout
        check = FibreCheck(layout, self.left_out)
        if placement.foreign:
            return check
        if same := [one for one in self.checks if one.layout.matches(layout)]:
            check = copy.deepcopy(same[-1])
        elif others := [one for one in self.checks if overlap_m(span_of(one.layout), span_of(layout)) > 0]:
            check.inherit(others[-1])
        elif self.known_cut_m is not None:
            check.presume_cut(self.known_cut_m)
        if not placement.late:
            self.keep(check)
        return check

    def keep(self, check: FibreCheck) -> None:
        others = [one for one in self.checks if not one.layout.matches(check.layout)]
        self.checks = [*others[1 - MOST_RUNS :], check]

    def leave_out(self, left_out: Sequence[Span], in_use: Sequence[FibreCheck]) -> list[FibreCheck]:
        """Go on with other stretches left out. Returns the checks that take the place of those `in_use`."""
        self.left_out = left_out
        successors = {}
        for check in {*self.checks, *in_use}:
            check.unwatched = left_out
            successors[check] = check.as_now_watched()
        self.checks = [successors[check] for check in self.checks]
        return [successors[check] for check in in_use]

    def pack(self) -> bytes:
        return pack_checks(self.checks)

    def unpack(self, packed: bytes) -> None:
        self.checks = unpack_checks(packed, self.left_out)


def pack_checks(checks: Sequence[FibreCheck]) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("layouts.json", json.dumps([asdict(check.layout) for check in checks]))
        for k, check in enumerate(checks):
            archive.writestr(str(k), state.pack({}, check))
    return file.getvalue()


def unpack_checks(packed: bytes, left_out: Sequence[Span]) -> list[FibreCheck]:
    checks = []
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        for k, layout in enumerate(json.loads(archive.read("layouts.json"))):
            saved = FibreCheck(Layout(**layout), left_out)
            state.load(saved, archive.read(str(k)))
            checks.append(saved.as_now_watched())
    return checks

"""All that the console can teach a model: drawn labels, the site file's own table, and operators' verdicts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np

from daswatch.alarms.alarm import Alarm
from daswatch.alarms.life_cycle import Response
from daswatch.console import browsing
from daswatch.console.archive import Archive
from daswatch.console.browsing import Placed
from daswatch.console.kept_samples import Clip, KeptSamples
from daswatch.console.label_store import LabelStore, id_of
from daswatch.datasets.tables import as_row
from daswatch.errors import DaswatchError
from daswatch.monitor.service import Monitor
from daswatch.types import BACKGROUND, Json, Label, from_seconds

FALSE_WIDTH_M = 60.0
FALSE_MARGIN = timedelta(seconds=3)
NEAR_M = 30.0
STEPS = 200  # along a track, to find the part of it that a clip has


@dataclass(frozen=True)
class KnownLabel:
    """`recording` is None if its file is gone. `clip` is where its samples are kept, if they are."""

    label: Label
    fibre: str | None
    recording: str | None
    id: str | None = None
    clip: Clip | None = None

    @property
    def file(self) -> str:
        """From which it is taught."""
        return str(self.clip.path) if self.clip else self.label.file

    def as_json(self) -> Json:
        return as_row(self.label) | {
            "id": self.id,
            "fibre": self.fibre,
            "recording": self.recording,
            "kept": bool(self.clip),
        }


@dataclass(frozen=True)
class KnownLabels:
    labels: list[KnownLabel]
    problems: list[str]


@dataclass(frozen=True)
class Lessons:
    """`rows` is a label table, `in_recordings` those of its labels that need the site's own files."""

    rows: list[Json]
    in_recordings: list[Label]
    without_recording: int


class Labelling:
    def __init__(self, monitor: Monitor, archive: Archive) -> None:
        self.monitor = monitor
        self.archive = archive
        self.label_store = LabelStore(monitor.site.beside_store("labels.csv"), monitor.site.beside_store("samples"))
        self.doubts: list[Json] | None = None

    def add(self, label: Label, recording: str) -> KnownLabel:
        placed = self.archive.ask(browsing.place, recording, label)
        self.archive.ask(browsing.keep_samples, recording, placed.label, self.label_store.samples)
        self.label_store.add(placed.label, placed.fibre)
        return _as_drawn(placed.label, placed.fibre, recording, KeptSamples(self.label_store.samples))

    def placed(self) -> KnownLabels:
        """Each label with its recording. If the recordings cannot be read, those that were drawn are still given."""
        contents = self.label_store.read()
        console = self.monitor.site.console
        drawn = {one.number: one.row for one in contents.entries if one.label}
        others = {one.number: one.row for one in contents.entries if not one.label}
        problems = list(contents.problems)
        homes: dict[int, str] = {}
        written: list[Placed] = []
        try:
            if drawn:
                homes, faults = self.archive.ask(browsing.homes_of, replace(contents.table, rows=drawn))
                problems += faults
            if others:
                written, faults = self.archive.ask(browsing.place_rows, replace(contents.table, rows=others))
                problems += faults
            if console and console.labels:
                own, faults = self.archive.ask(browsing.place_table, console.labels)
                written += own
                problems += faults
        except DaswatchError as error:
            problems.append(str(error))
        kept = KeptSamples(self.label_store.samples)
        labels = [KnownLabel(one.label, one.fibre, one.recording) for one in written]
        labels += [
            _as_drawn(one.label, one.fibre, homes.get(one.number), kept) for one in contents.entries if one.label
        ]
        return KnownLabels(labels, problems)

    def lessons(self) -> Lessons:
        """A label is taught from its kept samples if it has any, since the recordings may be gone by then."""
        known = [*self.placed().labels, *self.from_verdicts()]
        usable = [one for one in known if one.clip or one.recording]
        threats = [one for one in known if one.label.label != BACKGROUND]
        labels = [replace(one.label, file=one.file) for one in usable]
        labels += [label for one in usable if one.label.label == BACKGROUND for label in _threats_within(one, threats)]
        in_recordings = [one.label for one in usable if not one.clip]
        return Lessons(list(map(as_row, dict.fromkeys(labels))), in_recordings, len(known) - len(usable))

    def from_verdicts(self) -> list[KnownLabel]:
        """Only a false alarm becomes background. One that was real, or whose class was corrected, is an example."""
        labels = []
        for alarm in self.monitor.store.labelled():
            evidence = self.monitor.store.evidence(alarm.id) or {}
            path = self.monitor.evidence.clip(alarm.id).absolute()
            if "clip_m" not in evidence or not path.exists():
                continue
            clip = Clip(path, evidence["clip_start_s"], evidence["clip_end_s"], *evidence["clip_m"])
            if label := _part_in(clip, _taught_by(alarm)):
                labels.append(KnownLabel(label, alarm.fibre, None, clip=clip))
        return labels

    def queue(self, is_again: bool, limit: int) -> list[Json]:
        """What has been labelled or judged is taken out before the queue is cut to its length."""
        if self.doubts is None or not is_again:
            self.doubts = self.archive.ask(browsing.doubts)
        labels = self.placed().labels
        alarms = [(alarm.fibre, _taught_by(alarm)) for alarm in self.monitor.store.labelled()]
        left = []
        for row in self.doubts:
            track = _track_of(row)
            own = [one.label for one in labels if one.recording == row["recording"]]
            own += [label for fibre, label in alarms if row["fibre"] in (None, fibre)]
            if not any(_meet(label, track) for label in own):
                left.append(row)
            if len(left) == limit:
                break
        return left


def _as_drawn(label: Label, fibre: str | None, recording: str | None, kept: KeptSamples) -> KnownLabel:
    return KnownLabel(label, fibre, recording, id_of(label, fibre), kept.of(label, fibre))


def _part_in(clip: Clip, label: Label) -> Label | None:
    times_s = np.linspace(max(clip.from_s, label.start.timestamp()), min(clip.to_s, label.end.timestamp()), STEPS)
    places_m = label.position_at(times_s)
    inside_s = times_s[(clip.from_m <= places_m) & (places_m <= clip.to_m)]
    if not len(inside_s) or inside_s[-1] <= inside_s[0]:
        return None
    return label.during(from_seconds(inside_s[0]), from_seconds(inside_s[-1]))


def _taught_by(alarm: Alarm) -> Label:
    label = Label(alarm.label, alarm.start, alarm.end, alarm.position_m or 0, alarm.end_position_m or 0)
    if alarm.life.response is not Response.FALSE_ALARM:
        return label
    start = label.start - FALSE_MARGIN
    return replace(label, label=BACKGROUND, start=start, end=label.end + FALSE_MARGIN, width_m=FALSE_WIDTH_M)


def _threats_within(background: KnownLabel, threats: Sequence[KnownLabel]) -> Iterator[Label]:
    """A background row speaks of all but the other rows of its file, so its file must have those too."""
    quiet = background.label
    for one in threats:
        is_elsewhere = one.recording and background.recording and one.recording != background.recording
        if one.fibre != background.fibre or is_elsewhere or not _meet(quiet, one.label):
            continue
        if background.clip is None:
            if one.clip:  # or it is in the recording already
                yield replace(one.label.during(quiet.start, quiet.end), file=background.file)
        elif part := _part_in(background.clip, one.label):
            yield replace(part, file=background.file)


def _track_of(row: Json) -> Label:
    start, end = (datetime.fromisoformat(row[name]) for name in ("start", "end"))
    return Label(row["class"], start, end, row["position_m"], row["end_position_m"])


def _meet(label: Label, track: Label) -> bool:
    ours = sorted([label.position_m, label.end_position_m])
    theirs = sorted([track.position_m, track.end_position_m])
    apart_m = max(ours[0] - theirs[1], theirs[0] - ours[1])
    is_at_once = max(label.start, track.start) < min(label.end, track.end)
    return is_at_once and apart_m <= max(NEAR_M, (label.width_m or 0) / 2)

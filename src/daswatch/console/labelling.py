"""All that the console can teach a model: drawn labels, the site file's own table, and operators' verdicts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from daswatch.alarms.alarm import Alarm
from daswatch.alarms.life_cycle import Response
from daswatch.console import browsing
from daswatch.console.archive import Archive
from daswatch.console.browsing import Placed
from daswatch.console.label_book import LabelBook, id_of
from daswatch.datasets.tables import as_row
from daswatch.errors import DaswatchError
from daswatch.monitor.service import Monitor
from daswatch.types import BACKGROUND, Json, Label, from_seconds

FALSE_WIDTH_M = 60.0
FALSE_MARGIN = timedelta(seconds=3)
NEAR_M = 30.0
QUEUE_LENGTH = 60


@dataclass(frozen=True)
class KnownLabel:
    """`recording` is None if its file is gone. `clip` is where its samples are kept, if they are."""

    label: Label
    fibre: str | None
    recording: str | None
    id: str | None = None
    clip: str | None = None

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
        self.book = LabelBook(monitor.site.beside_store("labels.csv"), monitor.site.beside_store("samples"))
        self.doubts: list[Json] | None = None

    def add(self, label: Label, recording: str) -> KnownLabel:
        placed = self.archive.ask(browsing.place, recording, label)
        clip = self.book.clip(placed.label, placed.fibre)
        if not clip.exists():
            self.archive.ask(browsing.keep_samples, recording, placed.label, clip)
        self.book.add(placed.label, placed.fibre)
        return self._as_drawn(placed.label, placed.fibre, recording)

    def placed(self) -> KnownLabels:
        """Each label with its recording. If the recordings cannot be read, those that were drawn are still given."""
        contents = self.book.read()
        console = self.monitor.site.console
        drawn = [(one.label, one.fibre) for one in contents.entries if one.label]
        others = {one.number: one.row for one in contents.entries if not one.label}
        problems = list(contents.problems)
        homes: Sequence[str | None] = [None] * len(drawn)
        written: list[Placed] = []
        try:
            if contents.entries:
                homes = self.archive.ask(browsing.homes_of, drawn)
                written, faults = self.archive.ask(browsing.place_rows, self.book.path, others, contents.decimal)
                problems += faults
            if console and console.labels:
                own, faults = self.archive.ask(browsing.place_table, console.labels)
                written += own
                problems += faults
        except DaswatchError as error:
            problems.append(str(error))
        labels = [KnownLabel(one.label, one.fibre, one.recording) for one in written]
        labels += [self._as_drawn(label, fibre, home) for (label, fibre), home in zip(drawn, homes, strict=True)]
        return KnownLabels(labels, problems)

    def lessons(self) -> Lessons:
        """A label is taught from its kept samples if it has any, since the recordings may be gone by then."""
        known = self.placed().labels
        in_recordings = [one.label for one in known if one.recording and not one.clip]
        kept = [replace(one.label, file=one.clip) for one in known if one.clip]
        threats = [one for one in known if one.label.label != BACKGROUND]
        beside = [label for one in known if one.label.label == BACKGROUND for label in _threats_within(one, threats)]
        labels = dict.fromkeys([*in_recordings, *kept, *beside, *self.from_verdicts()])
        return Lessons(list(map(as_row, labels)), in_recordings, sum(not (one.clip or one.recording) for one in known))

    def from_verdicts(self) -> list[Label]:
        """Only a false alarm becomes background. One that was real, or whose class was corrected, is an example."""
        labels = []
        for alarm in self.monitor.store.labelled():
            evidence = self.monitor.store.evidence(alarm.id) or {}
            clip = self.monitor.evidence.clip(alarm.id)
            if "clip_m" not in evidence or not clip.exists():
                continue
            label = replace(_taught_by(alarm), file=str(clip.absolute()))
            start, end = (from_seconds(evidence[name]) for name in ("clip_start_s", "clip_end_s"))
            if max(start, label.start) < min(end, label.end):
                label = label.during(start, end)
                from_m, to_m = evidence["clip_m"]
                if all(from_m <= place_m <= to_m for place_m in (label.position_m, label.end_position_m)):
                    labels.append(label)
        return labels

    def queue(self, is_again: bool) -> list[Json]:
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
            if len(left) == QUEUE_LENGTH:
                break
        return left

    def _as_drawn(self, label: Label, fibre: str | None, recording: str | None) -> KnownLabel:
        clip = self.book.clip(label, fibre)
        return KnownLabel(label, fibre, recording, id_of(label, fibre), str(clip.absolute()) if clip.exists() else None)


def _taught_by(alarm: Alarm) -> Label:
    label = Label(alarm.label, alarm.start, alarm.end, alarm.position_m or 0, alarm.end_position_m or 0)
    if alarm.life.response is not Response.FALSE_ALARM:
        return label
    start = label.start - FALSE_MARGIN
    return replace(label, label=BACKGROUND, start=start, end=label.end + FALSE_MARGIN, width_m=FALSE_WIDTH_M)


def _threats_within(background: KnownLabel, threats: Sequence[KnownLabel]) -> Iterator[Label]:
    """A background row speaks of all but the other rows of its file, so its file must have those too."""
    quiet = background.label
    from_m, to_m = browsing.kept_span_m(quiet)
    for one in threats:
        label = one.label
        is_on_its_fibre = one.fibre == background.fibre and one.recording in (background.recording, None)
        has_a_home = background.clip or (one.clip and one.recording and background.recording)
        if has_a_home and is_on_its_fibre and _meet(quiet, label):
            label = label.during(quiet.start, quiet.end)
            first_m, last_m = (min(max(end_m, from_m), to_m) for end_m in (label.position_m, label.end_position_m))
            yield replace(label, position_m=first_m, end_position_m=last_m, file=background.clip or quiet.file)


def _track_of(row: Json) -> Label:
    start, end = (datetime.fromisoformat(row[name]) for name in ("start", "end"))
    return Label(row["class"], start, end, row["position_m"], row["end_position_m"])


def _meet(label: Label, track: Label) -> bool:
    ours = sorted([label.position_m, label.end_position_m])
    theirs = sorted([track.position_m, track.end_position_m])
    apart_m = max(ours[0] - theirs[1], theirs[0] - ours[1])
    is_at_once = max(label.start, track.start) < min(label.end, track.end)
    return is_at_once and apart_m <= max(NEAR_M, (label.width_m or 0) / 2)

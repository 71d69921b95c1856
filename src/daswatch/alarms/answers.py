"""What a person says of an alarm, and what comes of it when another has spoken first."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from daswatch.alarms.alarm import Alarm
from daswatch.alarms.life_cycle import JUDGING, Happening, Response, after
from daswatch.alarms.tracker import AlarmTracker
from daswatch.errors import ConflictError, UsageError
from daswatch.types import Json

ACTIONS = {
    "acknowledge": Happening.ACKNOWLEDGED,
    "correct": Happening.CORRECTED,
    "false_alarm": Happening.CLOSED_AS_FALSE,
    "real": Happening.CLOSED_AS_REAL,
    "undo": Happening.UNDONE,
    "note": Happening.NOTED,
}


@dataclass(frozen=True)
class Answer:
    """`action` is one of `ACTIONS`, `label` is for a correction, and `seen` is the revision that the person saw."""

    action: str
    who: str
    note: str = ""
    label: str = ""
    seen: int | None = None

    @property
    def happening(self) -> Happening:
        return ACTIONS[self.action]

    def has_missed(self, revision: int) -> bool:
        return self.seen is not None and self.seen < revision


def give(answer: Answer, alarm: Alarm, tracker: AlarmTracker, history: Sequence[Json]) -> Alarm:
    """Saying the same twice makes no new revision. The alarm's `history` is needed only to undo a correction."""
    happening = answer.happening
    if happening is not Happening.NOTED and answer.has_missed(alarm.asked_revision):
        raise ConflictError("this alarm has got worse or begun afresh since you saw it; look at it again")
    answered = _with_its_class(alarm, answer, tracker, history)
    if answered == alarm and after(alarm.life, happening, alarm.is_fault) == alarm.life:
        return tracker.tell(alarm, Happening.NOTED, answer.who, answer.note) if answer.note else alarm
    has_a_judgement = alarm.life.is_closed or alarm.corrected
    if happening in JUDGING and has_a_judgement and answer.has_missed(alarm.judged_revision):
        wished = f"corrected to {answer.label}" if happening is Happening.CORRECTED else happening.value
        remark = f"would have had it {wished}, but someone had just judged it"
        tracker.tell(alarm, Happening.NOTED, answer.who, f"{answer.note} ({remark})" if answer.note else remark)
        raise ConflictError(f"someone has just {_judgement_of(alarm)}; see its history, and act again to overrule them")
    return tracker.tell(answered, happening, answer.who, answer.note)


def _with_its_class(alarm: Alarm, answer: Answer, tracker: AlarmTracker, history: Sequence[Json]) -> Alarm:
    if answer.happening is Happening.CORRECTED:
        classes = tracker.rules.classes
        if alarm.is_fault or answer.label not in classes:
            raise UsageError(f"only an event's class can be corrected, to one of {', '.join(classes)}")
        return replace(alarm, label=answer.label, corrected=True)
    if answer.happening is Happening.UNDONE and alarm.corrected:
        return replace(alarm, label=_models_class(history) or alarm.label, corrected=False)
    return alarm


def _models_class(history: Sequence[Json]) -> str | None:
    """The last class that the alarm had while no correction stood."""
    label = None
    is_corrected = False
    for row in history:
        is_corrected = row["change"] == Happening.CORRECTED or (is_corrected and row["change"] != Happening.UNDONE)
        label = label if is_corrected else row["class"]
    return label


def _judgement_of(alarm: Alarm) -> str:
    if not alarm.life.is_closed:
        return f"corrected this to {alarm.label}"
    return "closed this as real" if alarm.life.response is Response.REAL else "closed this as a false alarm"

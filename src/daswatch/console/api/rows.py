"""The records that the API gives. The manual explains the keys of an alarm, and the columns of a label or an event."""

from pydantic import BaseModel, ConfigDict, Field

from daswatch.types import Severity


class Row(BaseModel):
    """A row of an earlier release may lack the keys that have a default."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)


class Track(Row):
    label: str = Field(alias="class")
    start: str
    end: str
    position_m: float | None
    end_position_m: float | None
    width_m: float | None = None
    fibre: str | None = None


class FoundTrack(Track):
    id: str
    score: float
    offset_m: float | None = None


class LiveEvent(FoundTrack):
    file: str


class PlacedTrack(FoundTrack):
    zone: str | None
    latitude: float | None
    longitude: float | None
    end_latitude: float | None = None
    end_longitude: float | None = None
    kp: float | None = None
    end_kp: float | None = None
    model: str


class EventRow(PlacedTrack):
    alarm: str | None
    reason: str | None


class AlarmRow(PlacedTrack):
    revision: int
    asked_revision: int
    judged_revision: int
    site: str
    severity: Severity
    state: str
    ongoing: bool
    acknowledged: bool
    verdict: str | None
    corrected: bool
    waiting_since: str | None = None
    zones: list[str] = []
    present_zones: list[str] = []
    furthest_m: float | None
    earlier_offset_m: float | None
    cause: str
    detail: str
    events: list[str]
    echoes: list[str] = []
    first_stage: dict[str, float]
    second_stage: dict[str, float]


class AnsweredAlarm(AlarmRow):
    answered_by: str | None
    notes: str


class Revision(Row):
    """`verdict` and `offset_m` are the alarm's after this change."""

    revision: int
    time: str
    change: str
    state: str
    label: str = Field(alias="class")
    who: str
    note: str
    verdict: str | None
    offset_m: float | None


class Evidence(Row):
    """The edges of the waterfall and of any raw clip. Times are POSIX seconds."""

    whole: bool = False
    place_m: float
    start_s: float
    end_s: float
    from_m: float
    to_m: float
    clip_start_s: float | None = None
    clip_end_s: float | None = None
    clip_m: tuple[float, float] | None = None


class AlarmInFull(AlarmRow):
    history: list[Revision]
    evidence: Evidence | None


class Waveform(Row):
    start_s: float
    end_s: float
    position_m: float
    top_hz: float
    low: list[float]
    high: list[float]


class LabelRow(Track):
    """`recording` is None once its file is gone, and `kept` says whether the console has its samples."""

    id: str | None
    file: str
    recording: str | None
    kept: bool


class Doubt(LiveEvent):
    recording: str
    doubt: float


class RecordingRow(Row):
    id: str
    name: str
    fibre: str | None
    files: int
    start: str
    end: str
    from_m: float
    to_m: float
    spacing_m: float


class Recordings(Row):
    recordings: list[RecordingRow]
    problems: list[str]
